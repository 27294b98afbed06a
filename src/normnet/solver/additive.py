"""An additive model whose ridge penalties are learnt from the rows, solved for several folds at once.

Every coefficient has a Gaussian prior. Its variance is the product of a factor for its block (one column's
line, curve or levels) and a factor for its kind (lines, levels, each octave of wiggliness). MacKay's evidence
updates learn both, between steps of preconditioned conjugate gradients. A step is two passes over the rows.
Arrays of coefficients are (1 + inputs, folds, outputs), and arrays of scores (rows, folds, outputs).
"""

from typing import NamedTuple

import numpy as np

from normnet.solver.curve_basis import CURVE, LEVEL, LINE, CurveBasis
from normnet.solver.linear import InputMatrix
from normnet.solver.problem import Problem
from normnet.solver.ridge import Ridge

_ROUNDS, _LEAST_ROUNDS = 14, 7  # of evidence updates
_AMPLE_ROWS = 50.0  # per input, at which half of the spare rounds are taken: the prior matters less and less
_STEPS, _LAST_STEPS = 4, 12  # of conjugate gradients at most, between updates and after the last
_CONVERGED = 0.3, 3e-5  # the gain in log likelihood at which the steps stop: in all, and per row
_POOLING = 2.0  # degrees of freedom with which a block's variance is pulled towards that of its kind
_NEW_CURVATURE = (1, 4, 8)  # rounds that measure the loss's curvature again, where it varies
_CURVES = 2  # the last round without curves, so that they take only what straight lines cannot
# The round that looks for lines which only work together, such as a difference of near copies. It follows
# the first curves, or two huge slopes that cancel would stand in for one column's kink.
_RESCUE = 4
_NONE = 1e-20  # a variance that leaves a coefficient at 0
_FIRST_SHARE = 0.3  # of the variance to explain, that the blocks of a kind start with between them
_MARGIN = 0.4  # times the columns per row, by which the least variance of a wide classifier's slopes grows
_WIDE_COST = 2e10  # multiplications that may go on giving each column of a wide table its own variance
_LONGEST_MOVE = 6.0  # of any score in one step, since under a link Newton's method can overshoot


class AdditiveFit(NamedTuple):
    coefficients: np.ndarray  # the intercept first
    scores: np.ndarray  # on all rows, with the offsets


def fit_additive(
    problem: Problem, weights: np.ndarray, allowed: np.ndarray, line: np.ndarray, rise: np.ndarray
) -> AdditiveFit:
    """Fit one model for each column of `weights` (rows, folds), which count rows of evidence.

    `allowed` (inputs, folds) says which inputs each may use. `line` and `rise` are as in `CurveBasis`.
    """
    solver = _Solver(problem, weights, CurveBasis(problem.rows, problem.weights, line, rise))
    prior = _Prior(solver.basis, problem, allowed, solver.score_variance(), weights.sum(axis=0))
    refreshes = _WIDE_COST / max(1, sum(ridge.cost for ridge in solver.ridges))
    rows_per_input = weights.sum(axis=0).mean() / (1 + problem.rows.n_inputs)
    rounds = _LEAST_ROUNDS + round((_ROUNDS - _LEAST_ROUNDS) / (1 + rows_per_input / _AMPLE_ROWS))
    for k in range(rounds):
        if k in _NEW_CURVATURE and not problem.family.is_quadratic:
            solver.measure_curvature()
        solver.set_prior(prior)
        solver.descend(_STEPS if k < rounds - 1 else _LAST_STEPS)
        if k < rounds - 1:
            by_block = k >= rounds - 2 - refreshes
            prior.update(solver.squares(), solver.freedom, solver.n_scores, by_block)
        if k == _RESCUE:
            prior.widen(solver.clear_slopes())
        if k == _CURVES:
            prior.admit_curves(solver.score_variance())
    flat = solver.theta.reshape(len(solver.theta), -1)
    coefficients = solver.basis.to_inputs(flat).reshape(solver.theta.shape)
    return AdditiveFit(coefficients, solver.scores)


class _Prior:
    """The coefficients' variances (1 + inputs, folds), as `relative` times `shared[kind]`."""

    def __init__(
        self, basis: CurveBasis, problem: Problem, allowed: np.ndarray, total: np.ndarray, n: np.ndarray
    ) -> None:
        self.kind, self._block, factor = basis.kind, basis.block, problem.factor
        self._starts = np.flatnonzero(np.append(True, np.diff(basis.block) > 0))
        self._in_kind = 1.0 * (basis.kind == np.arange(basis.kind.max() + 1)[:, None])
        self._in_kind[:, 0] = 0  # the intercept is free
        # A forced input has a wide prior of its own, and a penalty factor narrows the prior.
        self._forced = np.append(False, factor == 0)
        self._given = np.vstack(
            [np.ones(len(total)), allowed / np.where(factor > 0, factor, 1)[:, None] ** 2]
        )
        self._own, self._wide = np.ones((len(self._starts), len(total))), total
        self._n_blocks = np.count_nonzero(self._given[self._starts], axis=0)
        self.shared = np.full((len(self._in_kind), len(total)), _NONE)
        self.shared[:CURVE] = _FIRST_SHARE * total / self._n_blocks
        # With more columns than rows the evidence cannot tell weak signal from noise, and could drift to 0.
        self._least_line = total / self._n_blocks * (self._n_blocks / (self._n_blocks + n)) ** 3
        if problem.family.has_labels:
            # Such labels can always be separated, and the widest margin needs large scores.
            self._least_line *= np.hypot(1, _MARGIN * self._n_blocks / n)

    @property
    def relative(self) -> np.ndarray:
        relative = self._own[self._block] * self._given
        forced = self._forced & (self.kind < CURVE)
        relative[forced] = np.maximum(relative[forced], self._wide / self.shared[self.kind[forced]])
        return relative

    def admit_curves(self, left: np.ndarray) -> None:
        """Give the curves a first variance, from the variance that the scores have `left` to explain."""
        octaves = 0.5 ** np.arange(len(self.shared) - CURVE)[:, None]
        self.shared[CURVE:] = _FIRST_SHARE * octaves * left / self._n_blocks

    def widen(self, squares: np.ndarray) -> None:
        """Make the direct inputs' variances at least these (inputs, folds)."""
        own = self._own[1 : 1 + len(squares)]
        np.maximum(own, squares / self.shared[LINE], out=own)

    def update(self, squares: np.ndarray, freedom: np.ndarray, n_scores: int, by_block: bool) -> None:
        """One evidence update: a variance becomes its coefficients' squares over their degrees of freedom."""
        relative = np.maximum(self.relative, 1e-300)
        pooled = self._in_kind @ (squares / relative) + 0.5 * self.shared
        self.shared = np.maximum(pooled / (self._in_kind @ freedom + 0.5), _NONE)
        self.shared[LINE] = np.maximum(self.shared[LINE], self._least_line)
        if by_block:
            sizes = squares / np.maximum(self.shared[self.kind] * self._given, 1e-300)
            pooling = _POOLING / n_scores
            self._own = (np.add.reduceat(sizes, self._starts) + pooling) / (
                np.add.reduceat(freedom, self._starts) + pooling
            )


class _Solver:
    """The coefficients in the basis's coordinates, their scores, and the loss's derivatives there."""

    def __init__(self, problem: Problem, weights: np.ndarray, basis: CurveBasis) -> None:
        (n, n_folds), m = weights.shape, problem.targets.shape[1]
        self.problem, self.basis, self._n_direct = problem, basis, 1 + len(problem.rows.picked)
        self.n_scores = m - 1 if problem.family.link.is_relative else m  # that are free to differ
        self._matrix = InputMatrix(problem.rows, n_folds * m)
        self._targets = np.repeat(problem.targets, n_folds, axis=0)
        self._weights, self._n = weights[:, :, None].astype(problem.dtype), weights.sum(axis=0)
        self.theta = np.zeros((1 + problem.rows.n_inputs, n_folds, m))
        self.theta[0] = [problem.weighted(column).intercept for column in weights.T]
        self.scores = np.zeros((n, n_folds, m), problem.dtype) + self.theta[0].astype(problem.dtype)
        if problem.offsets is not None:
            self.scores += problem.offsets[:, None]
        self.freedom = np.zeros(self.theta.shape[:2])
        self._differentiate()
        self.measure_curvature()

    def _differentiate(self) -> None:
        both = self.problem.family.derivatives(self._targets, self.scores.reshape(self._targets.shape))
        self.gradient, self.curvature = (self._weights * x.reshape(self.scores.shape) for x in both)
        self._derivatives = both

    def _transposed_times(self, vectors: np.ndarray) -> np.ndarray:
        return self._matrix.transposed_times(vectors.reshape(len(vectors), -1))

    def measure_curvature(self) -> None:
        """Set the preconditioner's data: exact for the lines, and the diagonal for curves and levels."""
        rows, is_level = self.problem.rows, self.basis.kind == LEVEL
        X = rows.direct()
        self.ridges = [
            Ridge(X, x + 1e-9 * w)
            for x, w in zip(
                self.curvature.mean(axis=2).T.astype(np.float64), self._weights[:, :, 0].T, strict=True
            )
        ]
        totals = self._transposed_times(self.curvature).reshape(self.theta.shape)
        low, height = (x[is_level[self._n_direct :], None, None] for x in (rows.low, rows.height))
        self._diagonal = self.basis.variance[:, None, None] * totals[0]
        self._diagonal[is_level] = np.maximum(height * (totals[is_level] - low * totals[0]), 0)
        self._not_shared = np.ones(
            (len(is_level), 1)
        )  # the intercept takes each level's share of its freedom
        self._not_shared[is_level] += (low / height)[:, 0]

    def score_variance(self) -> np.ndarray:
        """Per fold, the variance that the scores would have if they explained the targets."""
        return _dot(self.gradient, self.gradient) / (_dot(self.curvature, self.curvature) + 1e-300) + 1e-12

    def dispersion(self) -> np.ndarray:
        """Per fold, the variance of the loss's gradient over its curvature: 1 for labels."""
        if not self.problem.family.has_dispersion:
            return np.ones(len(self._n))
        left = np.maximum(self._n - self.freedom.sum(axis=0), 0.05 * self._n)
        squares = _dot(self.gradient, self.gradient / np.maximum(self._weights, 1e-30))
        return (
            squares / self.curvature.sum(axis=(0, 2), dtype=np.float64).clip(1e-300) * self._n / left + 1e-14
        )

    def squares(self) -> np.ndarray:
        return np.square(self.theta).sum(axis=2) / self.n_scores

    def clear_slopes(self) -> np.ndarray:
        """The squares (direct inputs, folds) of the unpenalised slopes that are far beyond noise, and else 0.

        Evidence updates are local: from a narrow prior they never find large slopes that nearly cancel.
        """
        gradient = self._transposed_times(self.gradient).reshape(self.theta.shape)[: self._n_direct]
        squares, threshold = np.zeros((self._n_direct - 1, len(self._n))), 2 * np.log(self._n_direct) + 10
        for f, ridge in enumerate(self.ridges):
            if found := ridge.least_squares(self.theta[1 : self._n_direct, f], gradient[:, f]):
                sizes = np.square(found[0]).mean(axis=1)
                squares[:, f] = np.where(sizes > threshold * self._dispersion[f] * found[1], sizes, 0)
        return squares

    def set_prior(self, prior: _Prior) -> None:
        """Adopt the prior's variances, and find each coefficient's degrees of freedom under them."""
        self._dispersion, relative = self.dispersion(), prior.relative
        scale = prior.shared / self._dispersion
        self._variance = (relative * scale[prior.kind])[:, :, None]
        self._precision = np.divide(
            1, self._variance, out=np.zeros_like(self._variance), where=self._variance > 0
        )
        self._precision[0] = 0
        alone = self._diagonal * self._variance
        self._gain = self._variance / (1 + alone)
        self.freedom = (alone / (1 + alone)).mean(axis=2) * self._not_shared
        self.freedom[0] = 1
        for f, ridge in enumerate(self.ridges):
            freedom = ridge.set_prior(relative[1 : self._n_direct, f], scale[0, f])
            self.freedom[1 : self._n_direct, f] = np.maximum(freedom, 0)

    def descend(self, steps: int) -> None:
        """Polak-Ribiere conjugate gradients, with one Newton step along each direction."""
        direction, before, length = (
            np.zeros_like(self.theta),
            np.zeros_like(self.theta),
            np.ones(len(self._n)),
        )
        for _ in range(steps):
            gradient = self.basis.from_inputs(self._transposed_times(self.gradient)).reshape(self.theta.shape)
            gradient += self._precision * self.theta
            solved = self._gain * gradient
            for f, ridge in enumerate(self.ridges):
                solved[: self._n_direct, f] = ridge.solve(gradient[: self._n_direct, f])
            direction = (
                np.maximum(0, _dot(solved, gradient - before) / (length + 1e-300))[:, None] * direction
                - solved
            )
            before, length = gradient, _dot(solved, gradient)
            coefficients = self.basis.to_inputs(direction.reshape(len(direction), -1))
            move = self._matrix.times(coefficients).reshape(self.scores.shape)
            slope = -_dot(gradient, direction)
            step = slope / (
                self._curvature_along(move) + _dot(direction, self._precision * direction) + 1e-300
            )
            if not self.problem.family.link.has_unit:
                reach = np.abs(move * (self._weights > 0)).max(axis=0).max(axis=1)
                step = np.sign(step) * np.minimum(np.abs(step), _LONGEST_MOVE / (reach + 1e-30))
            self.theta += step[:, None] * direction
            self.scores += step[:, None].astype(move.dtype) * move
            self._differentiate()
            if np.all(step * slope / 2 < (_CONVERGED[0] + _CONVERGED[1] * self._n) * self._dispersion):
                return

    def _curvature_along(self, move: np.ndarray) -> np.ndarray:
        bent = self.problem.family.hessian_times(
            self._targets, self._derivatives, move.reshape(self._targets.shape)
        )
        return np.maximum(_dot(self._weights * bent.reshape(move.shape), move), 0)


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The inner product for each fold."""
    return np.einsum("ifm,ifm->f", a, b).astype(np.float64)
