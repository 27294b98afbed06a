"""Which activation each hidden layer has: one name for all of them, or a tuple with a name for each."""

from typing import Any

import numpy as np

from normnet.network.arrays import ACTIVATIONS, LEAK

Activation = str | tuple[str, ...]

NEGATIVE_SLOPES = {"relu": 0.0, "leaky_relu": LEAK}  # of the activations that are linear on each side of 0


def checked_activation(activation: Any, depth: int) -> Activation:
    """Return the activation of `depth` hidden layers as one name if they all share it, or else as a tuple."""
    names = tuple(activation) if isinstance(activation, list | tuple | np.ndarray) else (activation,)
    if not all(isinstance(name, str) and name in ACTIVATIONS for name in names):
        raise ValueError(
            f"activation must be one of {tuple(ACTIVATIONS)}, or a list with one of them for each hidden "
            f"layer, not {activation!r}"
        )
    if not isinstance(activation, str) and len(names) != depth:
        raise ValueError(f"activation names {len(names)} hidden layers, but the network has {depth}")
    if len(set(names)) > 1:
        return tuple(map(str, names))
    return str(names[0]) if names else "relu"


def activation_of(activation: Activation, layer: int) -> str:
    """Return the name of the activation that follows the matrix with this index."""
    return activation if isinstance(activation, str) else activation[layer]


def activation_names(activation: Activation) -> tuple[str, ...]:
    """Return the names that occur."""
    return (activation,) if isinstance(activation, str) else tuple(activation)


def is_homogeneous(activation: Activation) -> bool:
    """Return whether f(c z) = c f(z) for c > 0 in every layer, so that scale can move between layers."""
    return all(name in NEGATIVE_SLOPES for name in activation_names(activation))


def derivative(activation: str, value: np.ndarray) -> np.ndarray:
    """Return an activation's derivative, from its value."""
    if activation == "tanh":
        return 1 - value * value
    return np.maximum(value > 0, value.dtype.type(NEGATIVE_SLOPES[activation]))
