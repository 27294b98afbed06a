"""Plain and residual networks as immutable values."""

from normnet.network.architectures import PlainNetwork, ResidualNetwork
from normnet.network.chain import ACTIVATIONS, LEAK, Layer, Network, derivative, frozen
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
