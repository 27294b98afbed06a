"""The effective noise and r_max, on the scale of `solve`'s r."""

from typing import Any

import numpy as np

from normnet import checks
from normnet.network import PlainNetwork
from normnet.norms import Norm
from normnet.solver.last_norm import with_last_norm
from normnet.solver.papers import solve
from normnet.solver.parallel import one_blas_thread
from normnet.solver.penalties.penalty import JOINT_BALL, SPECTRAL, SUM
from normnet.solver.problem import Shape, make_shape
from normnet.solver.search import best_units, dual_norm, unit_values, with_constant


def critical_strengths(X: Any, vectors: np.ndarray, shape: Shape, **effort: Any) -> np.ndarray:
    """Return, for each of `vectors` (count, n, outputs), the least r at which zero beats every single unit.

    The scale is the sum of squares + r * penalty. X includes any constant input.
    """
    penalty, residual = shape.penalty, shape.architecture == "residual"
    depth = min(len(shape.hidden), 1) if residual else len(shape.hidden)
    norms: dict[str, Any] = {"euclidean": penalty.grouped[-1], "l2_ball": penalty.form == SPECTRAL}
    units = best_units(X, vectors, activation=shape.activation, depth=depth, **norms, **effort)
    if penalty.form == SPECTRAL:  # each layer of a one-unit network adds 1 to the sum in (4.7)
        return 2 * units.values / (depth + 1) ** 1.5
    if penalty.form == SUM or penalty.power < 1:
        # The sum of norms is concave along a ray, so the unit's size matters beside its correlation.
        unit = np.array([unit_values(X, w, shape.activation, depth) for w in units.weights])
        unit -= unit.mean(axis=1, keepdims=True) * shape.intercept
        c, q, k = units.values, np.square(unit).sum(axis=1), 2 * depth + 1
        return 2 * c / k * (2 * depth * c / (k * np.maximum(q, 1e-300))) ** (depth / (depth + 1))
    values = 2 * units.values / (penalty.gain**depth * penalty.scale)
    if residual:  # the skip stream also carries each input straight to the output
        values = np.maximum(values, 2 * best_units(X, vectors, depth=0).values)
    return values


def _single_unit_noise(X: Any, u: np.ndarray, shape: Shape, norm: Norm, search: dict[str, Any]) -> float:
    """Twice the largest dual norm that one unit reaches, in any place of the last hidden layer."""
    depth, places = len(shape.hidden), np.eye(shape.hidden[-1])
    if shape.penalty.form == JOINT_BALL and depth > 1:
        return 0.0  # the search below would leave the one ball that the layers share
    best = 0.0
    for euclidean in (False, True):
        found = best_units(
            X, u[None], activation=shape.activation, depth=depth, euclidean=euclidean, **search
        )
        sums = u.T @ unit_values(X, found.weights[0], shape.activation, depth)
        best = max(best, *(float(norm.dual(np.outer(sums, place))) for place in places))
    return 2 * best / shape.penalty.scale


def effective_noise(
    X: Any,
    u: Any,
    *,
    penalty: Any = "connection",
    last_norm: Norm | None = None,
    hidden: Any = (32,),
    architecture: str | None = None,
    activation: Any = "relu",
    constraint: str = "each",
    bias: bool = False,
    intercept: bool = False,
    random_state: Any = 0,
) -> float:
    """Return the sparsity paper's effective noise r*, on the scale of `solve`'s `r`.

    It is twice the largest inner product of the noise with a network whose penalty is 1. For the node penalty
    it is the exact dual norm, which Theorem 1 needs and which is at most the paper's sqrt(m) form.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n, inputs)
        The inputs.
    u : array-like of shape (n,) or (n, outputs)
        The noise.
    penalty, last_norm, hidden, architecture, activation, constraint, bias, intercept
        The network and its penalty, as in `solve`.
    random_state : int or numpy.random.Generator, default 0
        The seed of the search.

    Returns
    -------
    float
        It is exact without hidden layers. Otherwise it comes from a local search, and so is a lower bound.

    Examples
    --------
    >>> round(effective_noise([[1, -2], [1, 0], [1, 1], [1, 3]], [1, -1, -1, 1]), 3)
    4.0
    """
    X = checks.check_matrix(X)
    u = checks.check_targets(u, X.shape[0], "u")
    u = u - u.mean(axis=0) * intercept
    architecture = architecture or ("residual" if penalty == "weighted_path" else "plain")
    shape = make_shape(hidden, penalty, architecture, activation, 1, constraint, bias, intercept)
    shape = with_last_norm(shape, last_norm, X.shape[1], u.shape[1])
    seed, small = checks.draw_seed(random_state), X.shape[0] * X.shape[1] < 1e6
    effort = {"starts": 32, "steps": 100, "random_starts": 32} if small else {"starts": 4, "steps": 30}
    search: dict[str, Any] = {"rng": np.random.default_rng(seed), **effort}
    with one_blas_thread():
        if last_norm is None:
            r = float(critical_strengths(with_constant(X, bias), u[None], shape, **search)[0])
        elif shape.hidden:
            r = _single_unit_noise(with_constant(X, bias), u, shape, last_norm, search)
        else:
            r = 2 * float(last_norm.dual((X.T @ u).T))
    is_deep = len(shape.hidden) > 1 and shape.penalty.constraint == "each"
    if is_deep or (last_norm and shape.hidden):
        # Several units can then beat every single one, and each fitted network gives a lower bound.
        options = {"penalty": penalty, "last_norm": last_norm, "hidden": hidden, "activation": activation}
        options |= {"constraint": constraint, "bias": bias, "intercept": intercept, "random_state": seed}
        probe = 0.8 * r if r > 1e-9 else 0.01 * float(np.abs(u).sum() * abs(X).max())
        for _ in range(8):
            *inner, last = solve(X, u, r=probe, **options).network.layers
            weights, biases = [x.weight for x in inner], [x.bias for x in inner]
            units = PlainNetwork([*weights, np.eye(last.weight.shape[1])], [*biases, None], activation)(X)
            sums, is_grouped = units.T @ u, shape.penalty.grouped[-1]
            reached = 2 * float(last_norm.dual(sums.T) if last_norm else dual_norm(sums, is_grouped).max())
            if reached <= 1.001 * r:
                break
            r, probe = reached, 0.95 * reached
    return r / X.shape[0] if architecture == "residual" else r


def r_max(X: Any, y: Any, **options: Any) -> float:
    """Return the least `r` at which `solve` gives the zero network, where a path of fits can start.

    It is `effective_noise` with y in place of the noise.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n, inputs)
        The inputs.
    y : array-like of shape (n,) or (n, outputs)
        The targets.
    **options
        The keyword arguments of `effective_noise`, such as `penalty`, `hidden` and `intercept`.

    Returns
    -------
    float
        It is exact without hidden layers. Otherwise it is a lower bound, so start a path somewhat above it.

    Examples
    --------
    >>> r_max([[1.0], [2.0]], [1.0, 1.0], hidden=())
    6.0
    """
    return effective_noise(X, checks.check_targets(y, checks.check_matrix(X).shape[0]), **options)
