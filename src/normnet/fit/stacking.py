"""Weights for the members, from their predictions of rows that they were not trained on."""

import numpy as np
from scipy.optimize import nnls

from normnet.fit import policy
from normnet.model.families import Family

# The prior's precisions: of each weight about an equal share, and of their sum about 1.
_EACH, _SUM, _EXACT_SUM = 10.0, 40.0, 1e7
_STEPS = 8


def stack(
    family: Family, y: np.ndarray, base: np.ndarray, scores: np.ndarray, weights: np.ndarray, free_sum: bool
) -> np.ndarray:
    """The weights w >= 0 at which base + (scores - base) @ w has the least loss, with small ones set to 0.

    `y` and `base`, the best constant's scores, are (rows, outputs), and `scores` (rows, outputs, members).
    `weights` count rows. With `free_sum` the w need not add up to 1, which calibrates the sum.
    """
    moves, kept = scores - base[:, :, None], np.ones(scores.shape[2], bool)
    while True:
        found = np.zeros(len(kept))
        found[kept] = _newton(family, y, base, moves[:, :, kept], weights, _SUM if free_sum else _EXACT_SUM)
        small = kept & (found < policy.LEAST_WEIGHT * found.sum())
        if not small.any():
            return found if free_sum or not found.any() else found / found.sum()
        kept &= found > found[small].min()


def _newton(
    family: Family,
    y: np.ndarray,
    base: np.ndarray,
    moves: np.ndarray,
    weights: np.ndarray,
    sum_precision: float,
) -> np.ndarray:
    count = moves.shape[2]
    flat, prior = moves.reshape(-1, count), _EACH * np.eye(count) + sum_precision
    found = equal = np.full(count, 1 / count)
    for _ in range(_STEPS):
        gradient, curvature = family.derivatives(y, base + moves @ found)
        dispersion = 1.0
        if family.has_dispersion:
            dispersion = (weights @ np.square(gradient)).sum() / (weights @ curvature).sum() + 1e-20
        hessian = (flat * (weights[:, None] * curvature).reshape(-1, 1)).T @ flat
        if family.link == "softmax":  # the variance of the moves under the classes' probabilities
            chances = gradient + y
            means = np.einsum("im,imk->ik", chances, moves)
            hessian = (flat * (weights[:, None] * chances).reshape(-1, 1)).T @ flat - (
                means.T * weights
            ) @ means
        hessian = hessian + dispersion * prior + 1e-12 * np.diag(np.abs(hessian.diagonal()))
        slope = flat.T @ (weights[:, None] * gradient).ravel() + dispersion * prior @ (found - equal)
        root = np.linalg.cholesky(hessian)
        before, found = found, nnls(root.T, np.linalg.solve(root, hessian @ found - slope))[0]
        if (found - before) @ hessian @ (found - before) < 0.02 * dispersion:
            break
    return found
