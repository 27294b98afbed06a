"""The norms of both papers, in float64. Each `log_` version stays finite at any depth.

Biases. Neither paper has any, so a bias is read as a weight on a constant input of 1: the path norms count
the paths that start at it, and the layer norms see it as one more column of its matrix. The output's bias is
the intercept, which fitting leaves free. It is LEFT OUT unless `intercept=True`, which a bound on the whole
function needs. With several outputs, the path norms sum over the paths to all of them.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from normnet.network import Network, PlainNetwork


def l1_norm(matrix: ArrayLike) -> float:
    """The sum of absolute entries: the connection-sparse estimator's norm."""
    return float(np.abs(np.asarray(matrix, dtype=np.float64)).sum())


def group_norm(matrix: ArrayLike) -> float:
    """The sum of the COLUMNS' 2-norms, a node's outgoing weights: the node-sparse estimator's norm."""
    return float(np.hypot.reduce(np.atleast_2d(np.asarray(matrix, dtype=np.float64)), initial=0.0).sum())


def row_group_norm(matrix: ArrayLike) -> float:
    """The sum of the ROWS' 2-norms, as in the spectral complexity."""
    return group_norm(np.atleast_2d(np.asarray(matrix)).T)


def operator_norm(matrix: ArrayLike) -> float:
    """The largest singular value."""
    return float(np.linalg.svdvals(np.atleast_2d(np.asarray(matrix, dtype=np.float64))).max(initial=0.0))


LAYER_NORMS: dict[str, Callable[[ArrayLike], float]] = {"connection": l1_norm, "node": group_norm}


def norm_per_layer(norm: str | Sequence[str], n_layers: int) -> list[str]:
    """One of `LAYER_NORMS`' names for each layer, from one name for all or from a name each."""
    names = [norm] * n_layers if isinstance(norm, str) else list(norm)
    if len(names) != n_layers or not set(names) <= set(LAYER_NORMS):
        raise ValueError(f"norm must be 'connection', 'node' or {n_layers} of them, not {norm!r}")
    return names


def layer_norms(
    network: Network, norm: str | Sequence[str] = "connection", *, intercept: bool = False
) -> np.ndarray:
    """Each matrix's "connection" (l1) or "node" (group) norm, its bias being one more column.

    The sparsity paper's penalties (4) and (5) are the product and the sum of these.
    """
    matrices = _with_bias_columns(network, intercept)
    names = norm_per_layer(norm, len(matrices))
    return np.array([LAYER_NORMS[name](matrix) for name, matrix in zip(names, matrices, strict=True)])


class InputNorms(NamedTuple):
    """The sizes of a design that enter the bounds on the effective noise."""

    v_inf: float  # root mean square of the rows' largest absolute entries
    v_2: float  # root mean square of the rows' 2-norms
    max_column: float  # the largest 2-norm of a column


def input_norms(X: Any, *, constant: bool = False) -> InputNorms:
    """The norms of dense or sparse rows; with `constant`, as if they also had a column of ones."""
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


def path_norm(network: Network, *, collapsed: bool = False, intercept: bool = False) -> float:
    """The l1 path norm: the sum over all paths of the product of their absolute weights."""
    return weighted_path_norm(network, 1, collapsed=collapsed, intercept=intercept)


def log_path_norm(network: Network, *, collapsed: bool = False, intercept: bool = False) -> float:
    """The natural log of `path_norm`."""
    return log_weighted_path_norm(network, 1, collapsed=collapsed, intercept=intercept)


def weighted_path_norm(
    network: Network, factor: float = 3, *, collapsed: bool = False, intercept: bool = False
) -> float:
    """The path norm with a `factor` for every ReLU that a path passes; the residual paper's (2.10) has 3.

    `collapsed` multiplies out the skip stream before taking absolute values. That is the same norm of an
    equivalent wider network, so every bound holds for it, and it is never larger. Its cost is quadratic
    in the number of units. It changes nothing for a plain network.
    """
    try:
        with np.errstate(over="raise", under="raise"):
            return float(_masses(network, factor, collapsed, intercept, _ORDINARY)[-1].sum())
    except FloatingPointError:  # some layer has left float64's range, although the total may not
        return _exp(log_weighted_path_norm(network, factor, collapsed=collapsed, intercept=intercept))


def log_weighted_path_norm(
    network: Network, factor: float = 3, *, collapsed: bool = False, intercept: bool = False
) -> float:
    """The natural log of `weighted_path_norm`."""
    return float(np.logaddexp.reduce(_masses(network, factor, collapsed, intercept, _LOGARITHMIC)[-1]))


def neuron_path_norms(
    network: Network, factor: float = 3, *, collapsed: bool = False, log: bool = False
) -> list[np.ndarray]:
    """For each hidden layer or block, the weighted path norm of each unit: the residual paper's (3.4)."""
    masses = _masses(network, factor, collapsed, False, _LOGARITHMIC)
    units = [mass for mass, layer in zip(masses, network.layers, strict=True) if layer.activated]
    with np.errstate(over="ignore"):
        return units if log else [np.exp(mass) for mass in units]


def spectral_complexity(network: Network, *, intercept: bool = False) -> float:
    """prod_l op(W_l) (sum_l (row_group_norm(W_l) / op(W_l))^(2/3))^(3/2) of a plain network.

    With biases, it is that of `bias_free_matrices`.
    """
    return _exp(log_spectral_complexity(network, intercept=intercept))


def log_spectral_complexity(network: Network, *, intercept: bool = False) -> float:
    """The natural log of `spectral_complexity`."""
    matrices = bias_free_matrices(network, intercept=intercept)
    operators = np.array([operator_norm(matrix) for matrix in matrices])
    if not operators.all():
        return -np.inf
    ratios = np.array([row_group_norm(matrix) for matrix in matrices]) / operators
    return float(np.log(operators).sum() + 1.5 * np.log(np.sum(ratios ** (2 / 3))))


def variational_norm(network: Network, *, intercept: bool = False) -> float:
    """sqrt(path norm) times the mean over layers of sum_j sqrt(in_j out_j), for a plain network.

    in_j and out_j are the path norms into and out of unit j. With biases, it is that of `bias_free_matrices`.
    """
    return _exp(log_variational_norm(network, intercept=intercept))


def log_variational_norm(network: Network, *, intercept: bool = False) -> float:
    """The natural log of `variational_norm`."""
    matrices = bias_free_matrices(network, intercept=intercept)
    mirrored = [np.eye(network.n_outputs), *(matrix.T for matrix in matrices[:0:-1])]
    into, out_of = (_masses(PlainNetwork(x), 1, False, False, _LOGARITHMIC) for x in (matrices, mirrored))
    through = np.concatenate(into) + np.concatenate(out_of[::-1])
    return float(np.logaddexp.reduce(into[-1]) / 2 + np.logaddexp.reduce(through / 2) - np.log(len(matrices)))


def bias_free_matrices(network: Network, *, intercept: bool = False) -> list[np.ndarray]:
    """A plain network's matrices in the papers' form, without biases.

    If there are biases, the inputs end in a 1, and one more unit per layer carries it to the last bias.
    The path norm is unchanged and, for ReLU and leaky ReLU, so is the function (less its intercept).
    """
    matrices = _with_bias_columns(network, intercept)
    if not isinstance(network, PlainNetwork):
        raise TypeError("this is defined for plain networks only; measure a residual one by its path norms")
    last = max((k for k, matrix in enumerate(matrices) if matrix[:, -1].any()), default=-1)
    carrying = [np.vstack([x, np.eye(1, x.shape[1], x.shape[1] - 1)]) for x in matrices[: max(last, 0)]]
    return carrying + [x if k == last else x[:, :-1] for k, x in enumerate(matrices) if k >= last]


class _Arithmetic(NamedTuple):
    """How non-negative numbers are held, multiplied and added."""

    absolute: Callable[[Any], np.ndarray]
    times: np.ufunc
    plus: np.ufunc


def _log_abs(values: ArrayLike) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(np.abs(values))


def _exp(logarithm: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.exp(logarithm))


_ORDINARY = _Arithmetic(np.abs, np.multiply, np.add)
_LOGARITHMIC = _Arithmetic(_log_abs, np.add, np.logaddexp)


def _with_bias_columns(network: Network, intercept: bool) -> list[np.ndarray]:
    if not isinstance(network, Network):
        raise TypeError(f"expected a network, such as a model's `network_`, not {type(network).__name__}")
    matrices = [np.column_stack([layer.weight, layer.bias]) for layer in network.layers]
    matrices[-1][:, -1] *= intercept
    return matrices


def _masses(
    network: Network, factor: float, collapsed: bool, intercept: bool, arithmetic: _Arithmetic
) -> list[np.ndarray]:
    """For each layer, the weighted sum over the paths that end at each of its units."""
    if not 0 < factor < np.inf:
        raise ValueError(f"factor must be a positive number, not {factor!r}")
    matrices = _with_bias_columns(network, intercept)
    if collapsed and not isinstance(network, PlainNetwork):
        return _collapsed_masses(matrices, factor, arithmetic)
    masses = [arithmetic.absolute(np.ones(network.n_inputs))]
    for matrix, layer in zip(matrices, network.layers, strict=True):
        mass = _follow(matrix, masses[-1], factor if layer.activated else 1, arithmetic)
        masses.append(arithmetic.plus(mass, masses[-2]) if layer.skip else mass)
    return masses[1:]


def _collapsed_masses(matrices: list[np.ndarray], factor: float, arithmetic: _Arithmetic) -> list[np.ndarray]:
    """As `_masses` for a residual network, with nothing for the skip stream, which no longer exists."""
    stream = matrices[0]  # the skip stream as a linear map of the inputs, the units so far, and the constant
    sources = arithmetic.absolute(np.ones(stream.shape[1] - 1))
    masses = [np.empty(0)]
    for W, U in zip(matrices[1:-1:2], matrices[2:-1:2], strict=True):
        units = _follow(_compose(W, stream), sources, factor, arithmetic)
        stream = np.column_stack([stream[:, :-1], U[:, :-1], stream[:, -1] + U[:, -1]])
        sources = np.append(sources, units)
        masses += [units, np.empty(0)]
    return [*masses, _follow(_compose(matrices[-1], stream), sources, 1, arithmetic)]


def _compose(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """One affine map after another, each with its bias as the last column."""
    product = outer[:, :-1] @ inner
    product[:, -1] += outer[:, -1]
    return product


def _follow(matrix: np.ndarray, mass: np.ndarray, factor: float, arithmetic: _Arithmetic) -> np.ndarray:
    """factor |matrix| (mass, 1)."""
    absolute, times, plus = arithmetic
    return times(absolute(factor), plus.reduce(times(absolute(matrix), np.append(mass, absolute(1))), axis=1))
