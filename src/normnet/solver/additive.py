"""An additive model whose ridge penalties are learnt from the rows, solved for several folds at once.

Every coefficient has a Gaussian prior. A line's or level's variance is the product of a factor for its column
and a factor for its kind, which MacKay's evidence updates learn. `CurvePrior` learns the curves'. The updates
alternate with steps of preconditioned conjugate gradients. A step is two passes over the rows.
Arrays of coefficients are (1 + inputs, folds, outputs), and arrays of scores (rows, folds, outputs).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from normnet.solver.additive_state import AdditiveState
from normnet.solver.curve_basis import Curves
from normnet.solver.evidence import log_bayes_factors
from normnet.solver.monotone import make_monotone
from normnet.solver.problem import Problem

_LINE, _LEVEL = range(2)  # the kinds of coefficient that share a variance
_ROUNDS, _LEAST_ROUNDS = 14, 7  # of evidence updates
_AMPLE_ROWS = 50.0  # per input, at which half of the spare rounds are taken: the prior matters less and less
_STEPS, _LAST_STEPS = 4, 12  # of conjugate gradients at most, between updates and after the last
_POOLING = 2.0  # degrees of freedom with which a term's variance is pulled towards that of its kind
_CURVATURE_ROUNDS = (1, 3, 5, 8)  # that measure the loss's curvature again, where it varies
_FIRST_CURVE_ROUND = 3  # curves start late, so that they take only what straight lines cannot
# The round that looks for lines which only work together, such as a difference of near copies. It follows
# the first curves, or two huge slopes that cancel would stand in for one column's kink.
_JOINT_LINES_ROUND = 4
_EXTRA_FREEDOM = 1.0  # is added to each kind's degrees of freedom, which shrinks pure noise to about 0
_PSEUDO_EVENTS = 4.0  # small events that are spread over the rows whose count or amount is 0
_ZERO_VARIANCE = 1e-20  # a variance that leaves a coefficient at 0
_FIRST_SHARE = 0.3  # of the variance to explain, that the terms of a kind start with between them
_MARGIN = 0.4  # times the columns per row, by which the least variance of a wide classifier's slopes grows
_WIDE_COST = 2e10  # multiplications that may go on giving each column of a wide table its own variance


class AdditiveFit(NamedTuple):
    coefficients: np.ndarray  # the intercept first
    scores: np.ndarray  # on all rows, with the offsets
    evidence: np.ndarray  # (1 + inputs, folds): the log Bayes factor of each term, at its first input
    precision: np.ndarray  # (direct inputs, folds): of each coefficient, if the others were known
    knot_precision: np.ndarray  # (curves, knots, folds): of the mean residual near each knot
    knot_shares: np.ndarray  # (curves, knots): of the rows


def fit_additive(
    problem: Problem,
    weights: np.ndarray,
    allowed: np.ndarray,
    curves: Curves,
    signs: np.ndarray,
    groups: np.ndarray | None,
) -> AdditiveFit:
    """Fit one model for each column of `weights` (rows, folds), which count rows of evidence.

    `allowed` (inputs, folds) says which inputs each may use, and `signs` in which direction, if any, the
    scores must move with each input's column. The rows' `groups` only lower the evidence.
    """
    state, factor = AdditiveState(_without_zeros(problem), weights, curves), problem.factor
    given = np.vstack([np.ones(weights.shape[1]), allowed / np.where(factor > 0, factor, 1)[:, None] ** 2])
    prior = _Prior(state, given)
    refreshes = _WIDE_COST / max(1, sum(ridge.cost for ridge in state.ridges))
    rows_per_input = state.n.mean() / (1 + problem.rows.n_inputs)
    rounds = _LEAST_ROUNDS + round((_ROUNDS - _LEAST_ROUNDS) / (1 + rows_per_input / _AMPLE_ROWS))
    for k in range(rounds):
        if k in _CURVATURE_ROUNDS and not problem.family.is_quadratic:
            state.measure_curvature()
        if k == _FIRST_CURVE_ROUND and len(curves.places):
            state.admit_curves(given[curves.places[:, 0]])
        state.set_prior(prior.relative, prior.shared[prior.kind], prior.shared[_LINE])
        state.descend(_STEPS if k < rounds - 1 else _LAST_STEPS)
        if k < rounds - 1:
            prior.update(state, by_term=k >= rounds - 2 - refreshes)
        if k == _JOINT_LINES_ROUND:
            prior.widen(state.clear_slopes())
    if signs.any():
        make_monotone(state, signs)
    evidence = np.where(given > 0, log_bayes_factors(state, groups), -np.inf)
    if problem.family.quantiles:
        state.recentre()
    shares = curves.masses(state.sums(problem.weights[:, None] / problem.weights.sum()))[:, :, 0]
    return AdditiveFit(
        state.to_inputs(state.theta),
        state.scores,
        evidence,
        state.information[1 : state.n_direct] / state.dispersion,
        state.masses / state.dispersion,
        shares,
    )


def _without_zeros(problem: Problem) -> Problem:
    """Under a log link, the problem with a little in place of each 0, as in Firth's correction.

    Otherwise the score of a region with no event could fall without end, far below what its rows show.
    """
    y = problem.targets
    if not problem.family.link.takes_exposure or y.all() or not y.any():
        return problem
    exposure = np.ones_like(y) if problem.offsets is None else np.exp(problem.offsets)
    least, small = np.quantile(y[y > 0], [0, 0.25], method="lower")
    added = np.minimum(_PSEUDO_EVENTS * small * exposure / exposure.sum(axis=0), least / 2)
    filled = np.where(y > 0, y, added)
    filled *= (problem.weights @ y) / (problem.weights @ filled)
    return replace(problem, targets=filled.astype(y.dtype))


class _Prior:
    """The variances (1 + inputs, folds) of lines and levels, as `relative` times `shared[kind]`."""

    def __init__(self, state: AdditiveState, given: np.ndarray) -> None:
        self.kind = np.where(state.is_level, _LEVEL, _LINE)
        self._term, self._starts = state.term, state.starts
        is_counted = ~state.is_ramp & (state.term > 0)  # the intercept is free
        self._in_kind = 1.0 * np.array([is_counted & ~state.is_level, state.is_level])
        # A forced input has a wide prior of its own, and a penalty factor narrows the prior.
        self._forced = np.append(False, state.problem.factor == 0) & is_counted
        self._given, total = given * ~state.is_ramp[:, None], state.score_variance()
        self._own, self._wide = np.ones((len(self._starts), len(total))), total
        n_terms = np.count_nonzero(given[self._starts], axis=0)
        self.shared = np.tile(_FIRST_SHARE * total / n_terms, (2, 1))
        # With more columns than rows the evidence cannot tell weak signal from noise, and could drift to 0.
        self._least_line = total / n_terms * (n_terms / (n_terms + state.n)) ** 3
        if state.problem.family.has_labels:
            # Such labels can always be separated, and the widest margin needs large scores.
            self._least_line *= np.hypot(1, _MARGIN * n_terms / state.n)

    @property
    def relative(self) -> np.ndarray:
        relative, forced = self._own[self._term] * self._given, self._forced
        relative[forced] = np.maximum(relative[forced], self._wide / self.shared[self.kind[forced]])
        return relative

    def widen(self, squares: np.ndarray) -> None:
        """Make the direct inputs' variances at least these (inputs, folds)."""
        own = self._own[1 : 1 + len(squares)]
        np.maximum(own, squares / self.shared[_LINE], out=own)

    def update(self, state: AdditiveState, by_term: bool) -> None:
        """One evidence update: a variance becomes its coefficients' squares over their degrees of freedom."""
        squares = np.square(state.theta).sum(axis=2) / state.n_scores * (self._given > 0)
        pooled = self._in_kind @ (squares / np.maximum(self.relative, 1e-300)) + 0.5 * self.shared
        freedom = self._in_kind @ state.freedom + 0.5 + _EXTRA_FREEDOM
        self.shared = np.maximum(pooled / freedom, _ZERO_VARIANCE)
        self.shared[_LINE] = np.maximum(self.shared[_LINE], self._least_line)
        if by_term:
            sizes = squares / np.maximum(self.shared[self.kind] * self._given, 1e-300)
            pooling = _POOLING / state.n_scores
            self._own = (np.add.reduceat(sizes, self._starts) + pooling) / (
                np.add.reduceat(state.freedom, self._starts) + pooling
            )
