"""Norms of single matrices: a network's layers, and a table of inputs."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from normnet.network import Network


class Norm(NamedTuple):
    """Any norm N of a matrix (outputs, inputs), for the `last_norm` of `solve` and `effective_noise`.

    Attributes
    ----------
    value : callable
        `value(W)` is N(W).
    prox : callable
        `prox(W, t)` is the matrix V that minimises |V - W|^2 / 2 + t N(V).
    dual : callable
        `dual(Z)` is the largest inner product of Z with a matrix whose norm is 1.

    Examples
    --------
    >>> lasso = Norm(l1_norm, lambda W, t: W - W.clip(-t, t), lambda Z: np.abs(Z).max())
    >>> lasso.prox(np.array([[3.0, -1.0]]), 2)
    array([[1., 0.]])
    """

    value: Callable[[np.ndarray], float]
    prox: Callable[[np.ndarray, float], np.ndarray]
    dual: Callable[[np.ndarray], float]


def l1_norm(matrix: ArrayLike) -> float:
    """Return the sum of a matrix's absolute entries, the norm of the connection-sparse estimator.

    Parameters
    ----------
    matrix : array-like of shape (outputs, inputs)
        A layer's weights.

    Returns
    -------
    float

    Examples
    --------
    >>> l1_norm([[3, -1], [-4, 0]])
    8.0
    """
    return float(np.abs(np.asarray(matrix, dtype=np.float64)).sum())


def group_norm(matrix: ArrayLike) -> float:
    """Return the sum of the 2-norms of a matrix's columns, the norm of the node-sparse estimator.

    A column holds one node's outgoing weights.

    Parameters
    ----------
    matrix : array-like of shape (outputs, inputs)
        A layer's weights.

    Returns
    -------
    float

    Examples
    --------
    >>> group_norm([[3, -1], [-4, 0]])
    6.0
    """
    return float(np.hypot.reduce(np.atleast_2d(np.asarray(matrix, dtype=np.float64)), initial=0.0).sum())


def row_group_norm(matrix: ArrayLike) -> float:
    """Return the sum of the 2-norms of a matrix's rows, as used in the spectral complexity.

    Parameters
    ----------
    matrix : array-like of shape (outputs, inputs)
        A layer's weights.

    Returns
    -------
    float

    Examples
    --------
    >>> row_group_norm([[3, -4], [-1, 0]])
    6.0
    """
    return group_norm(np.atleast_2d(np.asarray(matrix)).T)


def operator_norm(matrix: ArrayLike) -> float:
    """Return a matrix's largest singular value.

    Parameters
    ----------
    matrix : array-like of shape (outputs, inputs)
        A layer's weights.

    Returns
    -------
    float

    Examples
    --------
    >>> operator_norm([[3, 0], [0, -4]])
    4.0
    """
    return float(np.linalg.svdvals(np.atleast_2d(np.asarray(matrix, dtype=np.float64))).max(initial=0.0))


LAYER_NORMS: dict[str, Callable[[ArrayLike], float]] = {"connection": l1_norm, "node": group_norm}


def norm_per_layer(norm: str | Sequence[str], n_layers: int) -> list[str]:
    """Return one of the names in `LAYER_NORMS` for each layer, given one name for all or a name for each.

    Parameters
    ----------
    norm : {"connection", "node"} or sequence of them
    n_layers : int
        The number of weight matrices.

    Returns
    -------
    list of str
    """
    names = [norm] * n_layers if isinstance(norm, str) else list(norm)
    if len(names) != n_layers or not set(names) <= set(LAYER_NORMS):
        raise ValueError(f"norm must be 'connection', 'node' or {n_layers} of them, not {norm!r}")
    return names


def layer_norms(
    network: Network, norm: str | Sequence[str] = "connection", *, intercept: bool = False
) -> np.ndarray:
    """Return the norm of each of a network's matrices, with its bias as one more column.

    Parameters
    ----------
    network : Network
        A plain or residual network, such as an estimator's `network_`.
    norm : {"connection", "node"} or sequence of them, default "connection"
        The l1 norm or the group norm, for all matrices or for each.
    intercept : bool, default False
        Whether to count the output's bias.

    Returns
    -------
    ndarray of shape (n_layers,)
        The sparsity paper's penalties (4) and (5) are the product and the sum of these.

    Examples
    --------
    >>> from normnet import PlainNetwork
    >>> layer_norms(PlainNetwork([[[3, -1], [-4, 0]], [[1, -4]]]))
    array([8., 5.])
    """
    matrices = with_bias_columns(network, intercept)
    names = norm_per_layer(norm, len(matrices))
    return np.array([LAYER_NORMS[name](matrix) for name, matrix in zip(names, matrices, strict=True)])


def with_bias_columns(network: Network, intercept: bool) -> list[np.ndarray]:
    """Return each layer's matrix with its bias as the last column. Unless `intercept`, the last bias is 0."""
    if not isinstance(network, Network):
        raise TypeError(f"expected a network, such as a model's `network_`, not {type(network).__name__}")
    matrices = [np.column_stack([layer.weight, layer.bias]) for layer in network.layers]
    matrices[-1][:, -1] *= intercept
    return matrices


class InputNorms(NamedTuple):
    """The norms of a table of inputs, as `input_norms` returns them.

    Attributes
    ----------
    v_inf : float
        The root mean square of the rows' largest absolute entries.
    v_2 : float
        The root mean square of the rows' 2-norms.
    max_column : float
        The largest 2-norm of a column.
    """

    v_inf: float
    v_2: float
    max_column: float


def input_norms(X: Any, *, constant: bool = False) -> InputNorms:
    """Return the norms of a table of inputs that enter the bounds on the effective noise.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n, d)
        The inputs.
    constant : bool, default False
        Whether to measure them as if they also had a column of ones.

    Returns
    -------
    InputNorms
        The root mean squares of the rows' sup norms (`v_inf`) and 2-norms (`v_2`), and the largest 2-norm of
        a column (`max_column`).

    Examples
    --------
    >>> input_norms([[3, 4]])
    InputNorms(v_inf=4.0, v_2=5.0, max_column=4.0)
    """
    sparse = hasattr(X, "tocsr")
    X = X.tocsr().astype(np.float64) if sparse else np.asarray(X, dtype=np.float64)
    if X.ndim != 2 or X.shape[0] == 0:
        raise ValueError(f"X must be a matrix with at least one row, not of shape {X.shape}")
    squares = X.multiply(X) if sparse else X * X
    n, ones = X.shape[0], float(constant)
    columns = np.append(np.asarray(squares.sum(axis=0)), n * ones)
    if not np.isfinite(columns).all():
        raise ValueError("X holds NaN or infinite numbers")
    peaks = np.zeros(n) if X.shape[1] == 0 else squares.max(axis=1)
    peaks = np.maximum(peaks.toarray() if hasattr(peaks, "toarray") else peaks, ones)
    return InputNorms(*(float(np.sqrt(x)) for x in (peaks.mean(), columns.sum() / n, columns.max())))
