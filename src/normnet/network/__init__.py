"""Plain and residual networks as immutable values."""

from normnet.network.architectures import PlainNetwork, ResidualNetwork
from normnet.network.arrays import ACTIVATIONS, LEAK
from normnet.network.chain import Layer, Network, derivative, frozen
from normnet.network.sums import add_networks, split_linear

__all__ = [
    "ACTIVATIONS",
    "LEAK",
    "Layer",
    "Network",
    "PlainNetwork",
    "ResidualNetwork",
    "add_networks",
    "derivative",
    "frozen",
    "split_linear",
]
