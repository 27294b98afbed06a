"""An additive model in the making, for several folds at once, and its steps towards the posterior's mode.

Arrays of coefficients are (1 + inputs, folds, outputs), and arrays of scores (rows, folds, outputs).
"""

import numpy as np

from normnet.solver.curve_basis import CurveBasis, Curves
from normnet.solver.curve_prior import CurvePrior
from normnet.solver.cycles import trend_or_cycle
from normnet.solver.linear import InputMatrix
from normnet.solver.problem import Problem
from normnet.solver.ridge import Ridge

_ENOUGH = 0.3  # the gain in log likelihood at which the steps stop
_ENOUGH_PER_ROW = 3e-5  # and more for each row, since no prediction would show it
_LONGEST_MOVE = 6.0  # of any score in one step, since under a link Newton's method can overshoot
_LEAST_LEFT = 0.05  # the share of the rows' degrees of freedom that is always left to the noise


class AdditiveState:
    """The coefficients `theta`, with the curves' in their basis; their scores; and the loss's derivatives.

    A term is one direct input, one category's levels or one curve. Variances are in units of the dispersion.
    """

    def __init__(self, problem: Problem, weights: np.ndarray, curves: Curves) -> None:
        (n, n_folds), m, rows = weights.shape, problem.targets.shape[1], problem.rows
        self.problem, self.curves, self.n = problem, curves, weights.sum(axis=0)
        self.n_scores = m - 1 if problem.family.link.is_relative else m  # that are free to differ
        self.curve_prior: CurvePrior | None = None
        ramps = curves.places[curves.places > 0]
        self.is_ramp = np.isin(np.arange(1 + rows.n_inputs), ramps)
        self.n_direct = int(ramps.min(initial=1 + len(rows.picked)))
        self.is_level = ~self.is_ramp & (np.arange(1 + rows.n_inputs) >= self.n_direct)
        is_first = np.append(~self.is_ramp[: 1 + len(rows.picked)], rows.cell == 0)
        is_first[curves.places[:, 0]] = True
        self.starts, self.term = np.flatnonzero(is_first), is_first.cumsum() - 1

        self._matrix = InputMatrix(rows, n_folds * m)
        self._direct = rows.direct()
        if len(rows.picked) >= self.n_direct:  # sparse rows hold their ramps too
            self._direct = self._direct[:, : self.n_direct - 1]
        self._targets = np.repeat(problem.targets, n_folds, axis=0)
        self.weights = weights[:, :, None].astype(problem.dtype)
        self.theta = np.zeros((1 + rows.n_inputs, n_folds, m))
        self.theta[0] = [problem.weighted(column).intercept for column in weights.T]
        self.scores = np.zeros((n, n_folds, m), problem.dtype) + self.theta[0].astype(problem.dtype)
        if problem.offsets is not None:
            self.scores += problem.offsets[:, None]
        self.freedom = np.zeros(self.theta.shape[:2])  # of the intercept, the lines and the levels
        self._given: dict[int, np.ndarray] | None = None
        self._differentiate()
        self.at_constant = self.slopes, self.curvature
        self.measure_curvature()

    def _differentiate(self) -> None:
        both = self.problem.family.derivatives(self._targets, self.scores.reshape(self._targets.shape))
        if self.problem.family.link.takes_exposure:
            # Gamma's loss is straight far above a target, and a row without curvature would be left there.
            both = both[0], np.maximum(both[1], both[0] / _LONGEST_MOVE)
        self.slopes, self.curvature = (self.weights * x.reshape(self.scores.shape) for x in both)
        self._derivatives = both
        self._gradient: np.ndarray | None = None

    def sums(self, vectors: np.ndarray) -> np.ndarray:
        """Each input's inner products with `vectors` (rows, ...), after their plain sums."""
        flat = vectors.reshape(len(vectors), -1)
        is_usual = flat.shape[1] == self.theta[0].size
        matrix = self._matrix if is_usual else InputMatrix(self.problem.rows, flat.shape[1])
        return matrix.transposed_times(flat).reshape(-1, *vectors.shape[1:])

    def to_inputs(self, theta: np.ndarray) -> np.ndarray:
        """The inputs' coefficients that these coordinates stand for."""
        if self.curve_prior is None:
            return theta
        return self.curve_prior.basis.to_inputs(theta.reshape(len(theta), -1)).reshape(theta.shape)

    def from_inputs(self, sums: np.ndarray) -> np.ndarray:
        """The transpose of `to_inputs`. It may overwrite its argument."""
        if self.curve_prior is None:
            return sums
        return self.curve_prior.basis.from_inputs(sums.reshape(len(sums), -1)).reshape(sums.shape)

    @property
    def gradient(self) -> np.ndarray:
        """The loss's, without the prior."""
        if self._gradient is None:
            self._input_gradient = self.sums(self.slopes)
            self._gradient = self.from_inputs(self._input_gradient.copy())
        return self._gradient

    def measure_curvature(self) -> None:
        """Find the Hessian among the direct inputs, and its diagonal, `information`, for everything."""
        rows, is_level = self.problem.rows, self.is_level
        by_row = self.curvature.sum(axis=2).T.astype(np.float64) / self.n_scores
        self.ridges = [
            Ridge(self._direct, x + 1e-9 * w) for x, w in zip(by_row, self.weights[:, :, 0].T, strict=True)
        ]
        sums = self.sums(self.curvature)
        low, height = (x[is_level[1 + len(rows.picked) :], None, None] for x in (rows.low, rows.height))
        self._levels = np.maximum(height * (sums[is_level] - low * sums[0]), 0)  # for each output
        self.not_shared = np.ones((len(is_level), 1))  # the intercept takes each level's share of its freedom
        self.not_shared[is_level] += (low / height)[:, 0]
        self._sums = sums.sum(axis=2) / self.n_scores
        self.masses, self.information = self.curves.masses(self._sums), np.zeros_like(self.freedom)
        self.information[1 : self.n_direct] = np.column_stack([ridge.diagonal for ridge in self.ridges])
        self.information[is_level] = self._levels.sum(axis=2) / self.n_scores
        self._inform_curves()

    def _inform_curves(self) -> None:
        if self.curve_prior is not None:
            self._components = self.curve_prior.basis.information(self.masses)
            self.curve_prior.basis.scatter(self._components.mT, self.information)

    def admit_curves(self, allowed: np.ndarray) -> None:
        """Let the curves move from now on. `allowed` (curves, folds) multiplies their variances."""
        weights = self.curvature.sum(axis=(1, 2)) / self.n_scores
        basis = CurveBasis(self.curves, self.problem.rows, weights, self._sums.sum(axis=1))
        self.curve_prior, self._gradient = CurvePrior(basis, allowed, self.n_scores), None
        self._inform_curves()
        noise = np.sqrt(self._measure_dispersion())[:, None]
        self._given = trend_or_cycle(
            basis, self.problem.rows, self.slopes / noise, self.curvature, self.n_scores
        )

    def score_variance(self) -> np.ndarray:
        """Per fold, the variance that the scores would have if they explained the targets."""
        return dot(self.slopes, self.slopes) / (dot(self.curvature, self.curvature) + 1e-300) + 1e-12

    @property
    def _left(self) -> np.ndarray:
        """Per fold, the share of the rows' degrees of freedom that the model leaves."""
        used = self.freedom.sum(axis=0) + (0 if self.curve_prior is None else self.curve_prior.freedom)
        return np.maximum(1 - used / self.n, _LEAST_LEFT)

    def recentre(self) -> None:
        """Take the intercept that suits new rows: the best for about the scores that each has if left out.

        A quantile needs that, since smoothing its loss moves it outwards, and fitting its rows inwards.
        """
        leverage = np.minimum(1 / self._left - 1, 1)  # beyond which the approximation fails
        pulls = np.divide(*self._derivatives).reshape(self.scores.shape) * leverage[:, None]
        for f, left_out in enumerate((self.scores + pulls).swapaxes(0, 1)):
            shift = self.problem.family.best_constant(self.problem.targets, self.weights[:, f, 0], left_out)
            self.theta[0, f] += shift
            self.scores[:, f] += shift

    def _measure_dispersion(self) -> np.ndarray:
        """Per fold, the variance of the loss's gradient over its curvature: 1 for labels."""
        if not self.problem.family.has_dispersion:
            return np.ones(len(self.n))
        squares = dot(self.slopes, self.slopes / np.maximum(self.weights, 1e-30))
        return squares / self.curvature.sum(axis=(0, 2), dtype=np.float64).clip(1e-300) / self._left + 1e-14

    def z_scores(self) -> np.ndarray:
        """Each coordinate's estimate over its standard error, without its prior and given the others."""
        information = self.information[:, :, None]
        noise = np.sqrt(np.where(information > 0, information, np.inf) * self.dispersion[:, None])
        gradient = self.gradient.copy()
        if self.curve_prior is not None:
            # Residuals count for less near a knot where they are large, or an outlier would pass for a step.
            squares = self.curves.masses(self.sums(np.square(self.slopes)).sum(axis=2) / self.n_scores)
            excess = np.maximum(squares / (self.masses * self.dispersion + 1e-300), 1)
            at_knots = self.curves.at_knots(self._input_gradient.reshape(len(gradient), -1))
            at_knots /= np.sqrt(excess).repeat(gradient.shape[2], axis=2)
            basis = self.curve_prior.basis
            basis.scatter(basis.heights.mT @ at_knots, gradient.reshape(len(gradient), -1))
        return (self.theta * information - gradient) / noise

    def clear_slopes(self) -> np.ndarray:
        """The squares (direct inputs, folds) of the unpenalised slopes that are far beyond noise, and else 0.

        Evidence updates are local: from a narrow prior they never find large slopes that nearly cancel.
        """
        squares, threshold = np.zeros((self.n_direct - 1, len(self.n))), 2 * np.log(self.n_direct) + 10
        for f, ridge in enumerate(self.ridges):
            slopes, gradient = self.theta[1 : self.n_direct, f], self.gradient[: self.n_direct, f]
            if found := ridge.least_squares(slopes, gradient):
                sizes = np.square(found[0]).mean(axis=1)
                squares[:, f] = np.where(sizes > threshold * self.dispersion[f] * found[1], sizes, 0)
        return squares

    def set_prior(self, relative: np.ndarray, shared: np.ndarray, of_lines: np.ndarray) -> None:
        """Give lines and levels the variances `relative * shared`, and learn the curves' prior anew."""
        self.dispersion = self._measure_dispersion()
        self.variance = relative * shared / self.dispersion
        self._precision = np.divide(1, self.variance, out=np.zeros_like(relative), where=self.variance > 0)
        self._precision[0] = 0
        variance = self.variance[self.is_level, :, None]
        self._level_gain = variance / (1 + self._levels * variance)
        self.freedom[self.is_level] = (self._levels * self._level_gain).mean(axis=2)
        self.freedom *= self.not_shared
        self.freedom[0] = 1
        for f, ridge in enumerate(self.ridges):
            freedom = ridge.set_prior(relative[1 : self.n_direct, f], of_lines[f] / self.dispersion[f])
            self.freedom[1 : self.n_direct, f] = np.maximum(freedom, 0)
        if self.curve_prior is not None and not self.curve_prior.is_settled:
            self.curve_prior.learn(self._of_curves(self.z_scores()), self._components, self._given or {})
            self._given = None

    def _of_curves(self, coordinates: np.ndarray) -> np.ndarray:
        assert self.curve_prior is not None
        return self.curve_prior.basis.gather(coordinates).swapaxes(1, 2)

    def prior_gradient(self, theta: np.ndarray) -> np.ndarray:
        """The prior's precision times `theta`."""
        product = self._precision[:, :, None] * theta
        if (prior := self.curve_prior) is not None:
            prior.basis.scatter(prior.precision_times(self._of_curves(theta)).swapaxes(1, 2), product)
        return product

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        """The preconditioner: the inverse Hessian within the direct inputs, each curve and each level."""
        solved = np.zeros_like(gradient)
        if gradient.shape == self.theta.shape:  # otherwise it is a constraint's, which has no levels
            solved[self.is_level] = self._level_gain * gradient[self.is_level]
        for f, ridge in enumerate(self.ridges):
            solved[: self.n_direct, f] = ridge.solve(gradient[: self.n_direct, f])
        if (prior := self.curve_prior) is not None:
            prior.basis.scatter(prior.solve(self._of_curves(gradient)).swapaxes(1, 2), solved)
        return solved

    def descend(self, steps: int) -> None:
        """Polak-Ribiere conjugate gradients."""
        direction, before, length = np.zeros_like(self.theta), np.zeros_like(self.theta), np.ones(len(self.n))
        for _ in range(steps):
            gradient = self.gradient + self.prior_gradient(self.theta)
            solved = self.solve(gradient)
            turn = np.maximum(0, dot(solved, gradient - before) / (length + 1e-300))
            direction, before, length = turn[:, None] * direction - solved, gradient, dot(solved, gradient)
            if self.is_enough(self.step(direction, gradient)):
                return

    def is_enough(self, gain: np.ndarray) -> bool:
        return bool(np.all(gain < (_ENOUGH + _ENOUGH_PER_ROW * self.n) * self.dispersion))

    def step(
        self, direction: np.ndarray, gradient: np.ndarray, least: float = -np.inf, most: float = np.inf
    ) -> np.ndarray:
        """One Newton step along the direction, of a length within these limits. Returns about its gain."""
        coefficients = self.to_inputs(direction)
        move = self._matrix.times(coefficients.reshape(len(direction), -1)).reshape(self.scores.shape)
        bent = self.problem.family.hessian_times(
            self._targets, self._derivatives, move.reshape(self._targets.shape)
        )
        curvature = np.maximum(dot(self.weights * bent.reshape(move.shape), move), 0)
        slope = -dot(gradient, direction)
        length = slope / (curvature + dot(direction, self.prior_gradient(direction)) + 1e-300)
        if not self.problem.family.link.has_unit:
            reach = np.abs(move * (self.weights > 0)).max(axis=0).max(axis=1)
            length = np.sign(length) * np.minimum(np.abs(length), _LONGEST_MOVE / (reach + 1e-30))
        length = length.clip(least, most)
        self.theta += length[:, None] * direction
        self.scores += length[:, None].astype(move.dtype) * move
        self._differentiate()
        return length * slope / 2


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The inner product for each fold."""
    return np.einsum("ifm,ifm->f", a, b).astype(np.float64)
