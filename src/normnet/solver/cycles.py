"""Telling a date's cycle from its trend.

Over a few periods either can imitate the other, and priors that were learnt one at a time would share the
effect between them. So their first variances come from the pair's joint marginal likelihood.
"""

import numpy as np
from scipy.linalg import lapack

from normnet.solver.curve_basis import CurveBasis
from normnet.solver.rows import Rows

_SAMPLE = 5000  # rows that the likelihood is taken on
_SIZES = 8.0 ** np.arange(1, 8)[:, None]  # as `curve_prior.SIZES`


def trend_or_cycle(
    basis: CurveBasis, rows: Rows, slopes: np.ndarray, curvature: np.ndarray, n_scores: int
) -> dict[int, np.ndarray]:
    """For each such curve, its components' variances (folds, components) over their noise's.

    `slopes` and `curvature` (rows, folds, outputs) are the loss's, before any curve is fitted.
    """
    curves, size, found = basis.curves, basis.spectrum.shape[1], {}
    knots, weights = np.arange(size + 1), curvature.sum(axis=2, dtype=np.float64) / n_scores
    for cycle in np.flatnonzero((curves.trend >= 0) & (curves.periods < size)):
        trend = curves.trend[cycle]
        fixed = [np.ones(size + 1), np.append(0, curves.rises[trend, :, 0].cumsum())]
        terms = [(trend, x) for x in (*fixed, *basis.heights[trend].T)]
        terms += [(cycle, x) for x in basis.heights[cycle].T]
        X = np.column_stack([np.interp(rows.positions[:_SAMPLE, curve], knots, x) for curve, x in terms])
        none, spectrum = np.zeros(size), basis.spectrum[trend]
        trends = [none, *(_SIZES * spectrum), *(_SIZES * np.sqrt(spectrum))]
        choices = np.array([[a, b] for a in trends for b in (none, *(_SIZES * basis.spectrum[cycle]))])
        odds = min(curves.periods[cycle] - 1, 1)  # of a cycle, beforehand: the share that was seen twice
        best = []
        for own, slope in zip(weights.T, slopes[:_SAMPLE].swapaxes(0, 1), strict=True):
            total = own[:_SAMPLE].sum() + 1e-300
            likelihoods, left = _log_likelihoods(X / np.sqrt(total), own[:_SAMPLE], slope, choices, n_scores)
            k = np.argmax(likelihoods + np.log(odds) * (choices[:, 1, 0] > 0))
            best.append(choices[k] * (left[k] * own.sum() / total))
        found[trend], found[cycle] = np.swapaxes(best, 0, 1)
    return found


def _log_likelihoods(
    X: np.ndarray, weights: np.ndarray, slopes: np.ndarray, variances: np.ndarray, n_scores: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each choice of `variances` of X's coefficients, with the share that it leaves as noise.

    X's first two columns have no prior. The noise is learnt with each choice, since a strong season that
    counted as noise would hide how closely it repeats.
    """
    gram, moments = X.T * weights @ X, X.T @ slopes
    explained = gram[2:, :2] @ np.linalg.pinv(gram[:2, :2])
    gram, moments = gram[2:, 2:] - explained @ gram[:2, 2:], moments[2:] - explained @ moments[:2]
    total, found = np.sum(np.square(slopes).sum(axis=1) / (weights + 1e-300)) + 1e-300, []
    for root in np.sqrt(variances.reshape(len(variances), -1, 1)):
        factor = lapack.dpotrf(root * gram * root.T + np.eye(len(root)), lower=True)[0]
        seen = lapack.dtrtrs(factor, root * moments, lower=True)[0]
        found.append([max(1 - np.square(seen).sum() / total, 1e-9), np.log(factor.diagonal()).sum()])
    left, prices = np.transpose(found)
    return -total / 2 * np.log(left) - n_scores * prices, left
