"""Weights for the members, from their predictions of rows that they were not trained on."""

import numpy as np
from scipy.optimize import nnls

from normnet.fit import policy
from normnet.model.families import Family

_GAIN, _CLEARLY = 0.01, 2.5  # the precision of a member's own gain, and the standard errors that it must pass
_STEPS = 8


def stack(
    family: Family,
    y: np.ndarray,
    base: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray,
    most_gain: float = np.inf,
) -> np.ndarray:
    """The weights w >= 0 at which base + (scores - base) @ w has the least loss, with small ones set to 0.

    `y` and `base`, the best constant's scores, are (rows, outputs), and `scores` (rows, outputs, members).
    `weights` count rows. The w need not add up to 1, which calibrates the sum. A timid member is first
    scaled up, by at most `most_gain`.
    """
    moves, kept = scores - base[:, :, None], np.ones(scores.shape[2], bool)
    gains = np.array([_gain(family, y, base, moves[:, :, [k]], weights) for k in range(len(kept))])
    gains = np.minimum(gains, most_gain)
    moves *= gains
    while True:
        found = np.zeros(len(kept))
        found[kept] = _newton(
            family,
            y,
            base,
            moves[:, :, kept],
            weights,
            policy.EQUAL_WEIGHTS * np.eye(kept.sum()) + policy.UNIT_SUM,
        )[0]
        small = kept & (found < policy.LEAST_WEIGHT * found.sum())
        if not small.any():
            return gains * found
        kept &= found > found[small].min()


def _gain(family: Family, y: np.ndarray, base: np.ndarray, moves: np.ndarray, weights: np.ndarray) -> float:
    """How many times larger one member's scores should be: 1, unless they are clearly too timid.

    A ridge fit to more columns than rows is, since most of a new row lies outside the training rows' span.
    """
    found, precision = _newton(family, y, base, moves, weights, np.full((1, 1), _GAIN))
    excess = max(float(found[0]) - 1, 0.0)
    return 1 + max(0.0, excess - _CLEARLY**2 / max(excess * float(precision[0, 0]), 1e-300))


def _newton(
    family: Family,
    y: np.ndarray,
    base: np.ndarray,
    moves: np.ndarray,
    weights: np.ndarray,
    prior: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The weights under a prior of this precision about equal shares, and their precision after the rows."""
    count = moves.shape[2]
    flat = moves.reshape(-1, count)
    found = equal = np.full(count, 1 / count)
    for _ in range(_STEPS):
        gradient, curvature = family.derivatives(y, base + moves @ found)
        dispersion = 1.0
        if family.has_dispersion:
            dispersion = (weights @ np.square(gradient)).sum() / (weights @ curvature).sum() + 1e-20
        bent = family.hessian_times(y, (gradient, curvature), np.moveaxis(moves, 2, 0))
        hessian = (weights[:, None] * bent).reshape(count, -1) @ flat
        hessian = hessian + dispersion * prior + 1e-12 * np.diag(np.abs(hessian.diagonal()))
        slope = flat.T @ (weights[:, None] * gradient).ravel() + dispersion * prior @ (found - equal)
        root = np.linalg.cholesky(hessian)
        before, found = found, nnls(root.T, np.linalg.solve(root, hessian @ found - slope))[0]
        if (found - before) @ hessian @ (found - before) < 0.02 * dispersion:
            break
    return found, hessian / dispersion
