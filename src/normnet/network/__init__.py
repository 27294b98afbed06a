"""Plain and residual networks as immutable values."""

from normnet.network.architectures import PlainNetwork, ResidualNetwork
from normnet.network.chain import ACTIVATIONS, LEAK, Layer, Network, derivative, frozen

__all__ = [
    "ACTIVATIONS",
    "LEAK",
    "Layer",
    "Network",
    "PlainNetwork",
    "ResidualNetwork",
    "derivative",
    "frozen",
]
