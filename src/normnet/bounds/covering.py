"""The sparsity paper's Lipschitz bounds on the inner layers, and the metric entropy that follows."""

from math import log, sqrt
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normnet.bounds.noise import class_size
from normnet.bounds.rate import Rate
from normnet.network import PlainNetwork
from normnet.norms import group_norm


def entropy_rate(
    X: Any, radius: float, *, hidden: tuple[int, ...], outputs: int = 1, penalty: str = "connection"
) -> Rate:
    """Return the rate of the log of the number of balls that cover the feasible inner layers (Lemma 1).

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n, d)
        The inputs.
    radius : float
        The radius of the balls.
    hidden : tuple of int
        The number of units in each hidden layer.
    outputs : int, default 1
        The number of outputs.
    penalty : {"connection", "node"}, default "connection"
        The norm of the layers.

    Returns
    -------
    Rate

    Examples
    --------
    >>> entropy_rate(np.ones((100, 3)), 0.1, hidden=(8,)).formula
    '(s/t^2) log(p t^2/s + 2), s = v_inf^2 l'
    """
    size, weights = class_size(X, hidden, outputs, penalty)
    if not radius > 0:
        raise ValueError(f"radius must be positive, not {radius!r}")
    balls = size / radius**2
    s = "v_inf^2 l" if penalty == "connection" else "v_2^2 l width"
    return Rate(balls * log(weights / balls + 2) if balls else 0.0, f"(s/t^2) log(p t^2/s + 2), s = {s}")


def lipschitz_bound(first: PlainNetwork, second: PlainNetwork, X: ArrayLike) -> np.ndarray:
    """Bound the 2-norm of the difference between two networks' last hidden layers (Proposition 4).

    Parameters
    ----------
    first, second : PlainNetwork
        Two networks of one shape, whose inner layers have no biases and norms of at most 1.
    X : array-like of shape (n, d)
        The inputs.

    Returns
    -------
    ndarray of shape (n,)
        The bound for each row.

    Examples
    --------
    >>> first, second = PlainNetwork([[[1, 0]], [[1]]]), PlainNetwork([[[0.5, 0]], [[1]]])
    >>> lipschitz_bound(first, second, [[3, 4]])
    array([2.5])
    """
    differences = _inner_differences(first, second)
    frobenius = sqrt(sum(np.square(difference).sum() for difference in differences))
    return sqrt(len(differences)) * frobenius * np.linalg.norm(np.asarray(X, dtype=np.float64), axis=-1)


def sup_lipschitz_bound(first: PlainNetwork, second: PlainNetwork, X: ArrayLike) -> np.ndarray:
    """Bound the sup norm of the difference between two networks' last hidden layers.

    This replaces the second display of Proposition 4, which is false.

    Parameters
    ----------
    first, second : PlainNetwork
        Two networks of one shape, whose inner layers have no biases and norms of at most 1.
    X : array-like of shape (n, d)
        The inputs.

    Returns
    -------
    ndarray of shape (n,)
        The bound for each row.

    Examples
    --------
    >>> first, second = PlainNetwork([[[1, 0]], [[1]]]), PlainNetwork([[[0.5, 0]], [[1]]])
    >>> sup_lipschitz_bound(first, second, [[3, 4]])
    array([2.])
    """
    rows = sum(np.abs(x).sum(axis=1).max(initial=0.0) for x in _inner_differences(first, second))
    return rows * np.abs(np.asarray(X, dtype=np.float64)).max(axis=-1)


def _inner_differences(first: PlainNetwork, second: PlainNetwork) -> list[np.ndarray]:
    """Return the differences of the inner matrices, after checking Proposition 4's assumptions."""
    networks = (first, second)
    if not all(isinstance(network, PlainNetwork) for network in networks):
        raise TypeError("Proposition 4 is about plain networks")
    if first.activation != second.activation or (first.n_inputs, first.hidden) != (
        second.n_inputs,
        second.hidden,
    ):
        raise ValueError(f"the networks must have one shape and activation, not {first} and {second}")
    for layer in (*first.layers[:-1], *second.layers[:-1]):
        if layer.bias.any():
            raise ValueError("Proposition 4 has no biases; put a column of ones in X instead")
        if group_norm(layer.weight) > 1 + 1e-9:
            raise ValueError("Proposition 4 needs inner layers of norm at most 1; see `normalize_inner`")
    return [a - b for a, b in zip(first.weights[:-1], second.weights[:-1], strict=True)]
