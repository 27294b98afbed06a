"""A permutation test of "no column matters", which also estimates the effective noise."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from normnet.fit.data import Data
from normnet.fit.noise import critical_strengths
from normnet.fit.selection import screening
from normnet.fit.selection.concave import one_layer, smooth_design
from normnet.solver.problem import make_shape
from normnet.solver.search import with_constant

_CELLS = 1 << 22  # of permuted targets at a time
_REFINED_CELLS = 60_000  # in a table small enough to refine every draw's r_max by ascent
_BY_CHANCE = 20  # noise passes for a relation with the columns in about one table of so many
_ONE_LAYER = make_shape((1,), "path", "plain", "relu", 1)


class Verdict(NamedTuple):
    significant: bool
    decisive: bool  # y is well clear of every permutation
    noise: float  # the effective noise on alpha's scale, if the noise were as large as y's spread
    spread: float


def permutation_test(data: Data, columns: np.ndarray, given: np.ndarray) -> Verdict:
    """Rank y among permutations of it, by r_max and by the strongest one-column evidence.

    y and the permutations are treated alike, so if y is independent of X and the rows (or groups of equal
    size) are exchangeable, it ranks in the top `false_alarm` share with at most that probability. What the
    `given` columns explain is taken out of y first, which makes that level approximate.

    Rows are not exchangeable if their exposure, weight or follow-up depends on X, since the noise's size then
    does too. There y must also stand out among random changes of its residuals' signs, which keep the sizes.
    """
    data = data.given_only(given)
    rng = data.settings.rng("permutations")
    problem = data.problem(smooth_design(data, columns), scaled=True)
    rows = screening.rows_of(problem)
    scores = problem.intercept + np.zeros(problem.targets[problem.order].shape)
    if len(given):
        adjusted = one_layer(data, smooth_design(data, given), 16, rng)
        adjusted.set_penalty(0.1 / np.sqrt(data.n_independent))
        adjusted.train(800, 0.02, 128)
        scores = adjusted.scores()
    elif problem.offsets is not None:
        scores += problem.offsets[problem.order]
    gradient, curvature = problem.family.derivatives(problem.targets[rows], scores[: len(rows)])
    weights = problem.weights[rows, None] / np.sqrt(np.mean(np.square(problem.weights[rows])))
    gradient, curvature = weights * gradient, weights * np.broadcast_to(curvature, gradient.shape)

    def centred(vectors: np.ndarray) -> np.ndarray:
        """As a new intercept would leave them."""
        totals = vectors.sum(axis=-2, keepdims=True)
        return (vectors - curvature * (totals / curvature.sum(axis=0))).astype(problem.dtype)

    X, residuals = problem.rows.matrix(rows), centred(-gradient)
    groups = None if data.groups is None else data.units(rows)
    verdict = _rank(data, X, residuals, lambda: _permuted(residuals, groups, rng), with_sizes=True)
    sizes = np.hstack([weights, scores[: len(rows)]])
    if not (verdict.significant and _depends_on(X, sizes)):
        return verdict
    units = data.units(rows)

    def flipped() -> np.ndarray:
        return centred(residuals * rng.choice([-1, 1], units.max() + 1)[units, None])

    return _rank(data, X, residuals, flipped, with_sizes=False)


def _depends_on(X: Any, values: np.ndarray) -> bool:
    """Whether any column of `values` visibly depends on X."""
    ranks = rankdata(values, axis=0).T[np.ptp(values, axis=0) > 0, :, None] / len(values)
    return bool(len(ranks) and screening.evidence(X, ranks).max() ** 2 > 2 * np.log(_BY_CHANCE * X.shape[1]))


def _rank(
    data: Data, X: Any, residuals: np.ndarray, draw: Callable[[], np.ndarray], with_sizes: bool
) -> Verdict:
    """How the residuals stand among draws of what they could have been without any effect."""
    level = data.settings.false_alarm
    count, stride = max(100, int(np.ceil(2 / level))), max(1, _CELLS // residuals.size)
    effort = {"starts": 1, "steps": 4 if np.prod(X.shape) <= _REFINED_CELLS else 0}
    inputs, parts = with_constant(X), []
    for first in range(0, count, stride):
        vectors = np.array([draw() if k else residuals for k in range(first, min(count, first + stride))])
        strongest = screening.evidence(X, vectors, with_sizes).max(axis=1)
        parts.append([critical_strengths(inputs, vectors, _ONE_LAYER, **effort), strongest])
    statistics = np.concatenate(parts, axis=1)
    middle = np.median(statistics, axis=1, keepdims=True)
    width = np.median(np.abs(statistics - middle), axis=1, keepdims=True)
    scores = ((statistics - middle) / (width + 1e-6 * middle + 1e-30)).max(axis=0)
    # Rounding must not break a tie in y's favour.
    significant = np.mean(scores >= scores[0] - 1e-3) <= level
    decisive = scores[0] > scores[1:].max() + 1
    noise = np.quantile(statistics[0, 1:], 1 - level) / (2 * np.sqrt(len(residuals) * data.n_effective))
    return Verdict(bool(significant), bool(decisive), float(noise), float(np.sqrt(np.mean(residuals**2))))


def _permuted(values: np.ndarray, groups: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """With groups, their means change places, and the rows' departures from them move within each group."""
    if groups is None:
        return values[rng.permutation(len(values))]
    sizes = np.bincount(groups)
    means = np.column_stack([np.bincount(groups, column) for column in values.T]) / sizes[:, None]
    within, shuffled = np.empty_like(values), np.lexsort((rng.random(len(groups)), groups))
    within[np.argsort(groups, kind="stable")] = (values - means[groups])[shuffled]
    moved = within + means[rng.permutation(len(sizes))][groups]
    return (moved - moved.mean(axis=0)).astype(values.dtype)
