"""Plain and residual networks as immutable values."""

from normnet.network.activations import Activation, activation_of, derivative, is_homogeneous
from normnet.network.architectures import PlainNetwork, ResidualNetwork
from normnet.network.arrays import ACTIVATIONS, LEAK
from normnet.network.chain import Layer, Network, frozen
from normnet.network.sums import add_networks, split_linear

__all__ = [
    "ACTIVATIONS",
    "LEAK",
    "Activation",
    "Layer",
    "Network",
    "PlainNetwork",
    "ResidualNetwork",
    "activation_of",
    "add_networks",
    "derivative",
    "frozen",
    "is_homogeneous",
    "split_linear",
]
