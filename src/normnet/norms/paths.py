"""The path norms of a network. The package's docstring says how they count biases."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normnet.checks import check_number
from normnet.network import Layer, Network, PlainNetwork
from normnet.network.arrays import Ops
from normnet.network.chain import path_masses
from normnet.norms.matrices import with_bias_columns


def path_norm(network: Network, *, collapsed: bool = False, intercept: bool = False) -> float:
    """Return the l1 path norm: the sum over all paths of the product of their absolute weights.

    Parameters
    ----------
    network : Network
        A plain or residual network, such as an estimator's `network_`.
    collapsed : bool, default False
        Whether to multiply out the skip stream first, as in `weighted_path_norm`.
    intercept : bool, default False
        Whether to count the output's bias.

    Returns
    -------
    float

    Examples
    --------
    >>> path_norm(PlainNetwork([[[3, -1], [-4, 0]], [[1, -4]]]))
    20.0
    """
    return weighted_path_norm(network, 1, collapsed=collapsed, intercept=intercept)


def log_path_norm(network: Network, *, collapsed: bool = False, intercept: bool = False) -> float:
    """Return the natural log of `path_norm`, which stays finite where that overflows.

    Parameters
    ----------
    network : Network
        A plain or residual network, such as an estimator's `network_`.
    collapsed : bool, default False
        Whether to multiply out the skip stream first, as in `weighted_path_norm`.
    intercept : bool, default False
        Whether to count the output's bias.

    Returns
    -------
    float

    Examples
    --------
    >>> round(log_path_norm(PlainNetwork([[[10]]] * 400)))
    921
    """
    return log_weighted_path_norm(network, 1, collapsed=collapsed, intercept=intercept)


def weighted_path_norm(
    network: Network, factor: float = 3, *, collapsed: bool = False, intercept: bool = False
) -> float:
    """Return the path norm with a `factor` for every activation that a path passes.

    Parameters
    ----------
    network : Network
        A plain or residual network, such as an estimator's `network_`.
    factor : float, default 3
        The factor for each activation on a path. The residual paper's (2.10) has 3.
    collapsed : bool, default False
        Whether to multiply out a residual network's skip stream before taking absolute values. That gives the
        same norm of an equivalent wider network, so every bound holds for it, and it is never larger. Its
        cost is quadratic in the number of units. It changes nothing for a plain network.
    intercept : bool, default False
        Whether to count the output's bias.

    Returns
    -------
    float

    Examples
    --------
    >>> weighted_path_norm(PlainNetwork([[[3, -1], [-4, 0]], [[1, -4]]]))
    60.0
    """
    try:
        with np.errstate(over="raise", under="raise"):
            return float(_masses(network, factor, collapsed, intercept, _Sizes())[-1].sum())
    except FloatingPointError:  # some layer has left float64's range, although the total may not
        return exp_or_inf(log_weighted_path_norm(network, factor, collapsed=collapsed, intercept=intercept))


def log_weighted_path_norm(
    network: Network, factor: float = 3, *, collapsed: bool = False, intercept: bool = False
) -> float:
    """Return the natural log of `weighted_path_norm`, which stays finite where that overflows.

    Parameters
    ----------
    network : Network
        A plain or residual network, such as an estimator's `network_`.
    factor : float, default 3
        The factor for each activation on a path. The residual paper's (2.10) has 3.
    collapsed : bool, default False
        Whether to multiply out the skip stream first, as in `weighted_path_norm`.
    intercept : bool, default False
        Whether to count the output's bias.

    Returns
    -------
    float

    Examples
    --------
    >>> round(log_weighted_path_norm(PlainNetwork([[[10]]] * 400)))
    1359
    """
    return float(np.logaddexp.reduce(log_masses(network, factor, collapsed, intercept)[-1]))


def neuron_path_norms(
    network: Network, factor: float = 3, *, collapsed: bool = False, log: bool = False
) -> list[np.ndarray]:
    """Return the weighted path norm of each hidden unit, as in the residual paper's (3.4).

    Parameters
    ----------
    network : Network
        A plain or residual network, such as an estimator's `network_`.
    factor : float, default 3
        The factor for each activation on a path. The residual paper's (2.10) has 3.
    collapsed : bool, default False
        Whether to multiply out the skip stream first, as in `weighted_path_norm`.
    log : bool, default False
        Whether to return the natural logs.

    Returns
    -------
    list of ndarray
        A vector for each hidden layer or block.

    Examples
    --------
    >>> neuron_path_norms(PlainNetwork([[[3, -1], [-4, 0]], [[1, -4]]]))
    [array([12., 12.])]
    """
    masses = log_masses(network, factor, collapsed)
    units = [mass for mass, layer in zip(masses, network.layers, strict=True) if layer.activated]
    with np.errstate(over="ignore"):
        return units if log else [np.exp(mass) for mass in units]


def log_masses(
    network: Network, factor: float, collapsed: bool = False, intercept: bool = False
) -> list[np.ndarray]:
    """Return, for each layer, the log of the weighted sum over the paths that end at each of its units."""
    return _masses(network, factor, collapsed, intercept, LogSizes())


def exp_or_inf(logarithm: float) -> float:
    """Return exp(logarithm), or infinity where that overflows."""
    with np.errstate(over="ignore"):
        return float(np.exp(logarithm))


class _Sizes(Ops):
    """The back end for a vector of path masses. It avoids BLAS, which need not report an overflow."""

    multiply: np.ufunc = np.multiply
    add: np.ufunc = np.add

    def absolute(self, values: ArrayLike) -> np.ndarray:
        return np.abs(values)

    def apply(self, function: str, *operands: Any) -> np.ndarray:
        return getattr(self, function)(*operands)

    def linear(self, x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
        return self.add(self.add.reduce(self.multiply(weight, x), axis=1), bias)


class LogSizes(_Sizes):
    """The same back end, with every number held as its log."""

    multiply, add = np.add, np.logaddexp

    def absolute(self, values: ArrayLike) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(np.abs(values))


def _masses(
    network: Network, factor: float, collapsed: bool, intercept: bool, ops: _Sizes
) -> list[np.ndarray]:
    """Return, for each layer, the weighted sum over the paths that end at each of its units."""
    check_number("factor", factor, strict=True)
    matrices = with_bias_columns(network, intercept)
    sources = ops.absolute(np.ones(network.n_inputs))

    def follow(sources: np.ndarray, parts: list[np.ndarray], like: Sequence[Layer]) -> list[np.ndarray]:
        sizes = map(ops.absolute, parts)
        layers = [Layer(x[:, :-1], x[:, -1], *layer[2:]) for x, layer in zip(sizes, like, strict=True)]
        return path_masses(ops, layers, ops.absolute(factor), sources)

    if not collapsed or isinstance(network, PlainNetwork):
        return follow(sources, matrices, network.layers)
    stream = matrices[0]  # the skip stream as a linear map of the inputs, the units so far, and the constant
    masses = [np.empty(0)]  # the collapsed network has no units in its skip stream
    for W, U in zip(matrices[1:-1:2], matrices[2:-1:2], strict=True):
        [units] = follow(sources, [_compose(W, stream)], network.layers[1:2])
        stream = np.column_stack([stream[:, :-1], U[:, :-1], stream[:, -1] + U[:, -1]])
        sources = np.append(sources, units)
        masses += [units, np.empty(0)]
    return masses + follow(sources, [_compose(matrices[-1], stream)], network.layers[-1:])


def _compose(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """Return the affine map `outer` after `inner`. Each has its bias as the last column."""
    product = outer[:, :-1] @ inner
    product[:, -1] += outer[:, -1]
    return product
