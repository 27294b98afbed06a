"""The loss of one score per row, with the derivatives that estimates and their variances need."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve

from normnet.model import dense
from normnet.model.families import Family
from normnet.model.survival import RiskSets

_NEWTON_STEPS = 60
_LONGEST_STEP = 3.0  # in a coefficient, where the scores are logarithms
_JITTER = 1e-11  # of each term's own information is added to it, so that collinear terms can be solved for
_BLOCK = 1 << 20  # cells of the design that are weighted at a time
_SHARED_CURVATURE = 0.05  # the share of a smoothed loss's mean curvature that every row has
_BANDWIDTH_POWER = 0.4  # He, Pan, Tan and Zhou's rate for smoothed quantile regression


@dataclass(frozen=True, eq=False)
class Objective:
    """A family's weighted loss, as a function of a vector of scores."""

    family: Family
    y: np.ndarray
    weights: np.ndarray
    bandwidth: float = 0.0  # over which a robust loss is smoothed, since its own curvature is 0 or infinite
    is_expected: bool = True  # whether the curvature is Fisher's, and not that of the targets as observed

    def n_informative(self, scores: np.ndarray) -> int:
        """Twice the rows on the rarer side of a constant, so about twice the events where they are rare.

        Unequal weights count as fewer rows, by Kish's formula.
        """
        is_below = self.at(np.full(len(scores), scores.mean())).gradient < 0
        share = (*self.family.quantiles, is_below.mean())[0]
        return int(2 * min(share, 1 - share) * self.weights.sum() ** 2 / (self.weights @ self.weights))

    def for_each_score(self, design: np.ndarray) -> Any:
        """The design of all the scores, from that of one."""
        return design

    def smoothed(self, scores: np.ndarray, n_terms: int) -> "Objective":
        """The objective with a bandwidth that holds enough of these scores' residuals for so many terms."""
        if not self.family.is_robust:
            return self
        residuals, level = self.y[:, 0] - scores, (*self.family.quantiles, 0.5)[0]
        tail, n = min(level, 1 - level), len(scores)
        reach = tail * min(0.9, ((n_terms + np.log(n)) / (n * tail)) ** _BANDWIDTH_POWER)
        low, high = np.quantile(residuals, [level - reach, level + reach])
        bandwidth = max((high - low) / 2, reach * float(np.abs(residuals).mean()), 1e-9)  # ties have no width
        return Objective(self.family, self.y, self.weights, bandwidth)

    @cached_property
    def _risk_sets(self) -> RiskSets:
        return RiskSets(self.y, self.weights)

    def _derivatives(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's gradient and curvature, times its weight."""
        family, y, column = self.family, self.y, scores[:, None]
        if self.bandwidth:
            b = self.bandwidth
            losses = [family.loss(y, column + step * b) for step in (-1.5, -1, -0.5, 0.5, 1, 1.5)]
            curvature = np.maximum(losses[0] - losses[2] - losses[3] + losses[5], 0) / (2 * b**2)
            curvature += _SHARED_CURVATURE * (curvature.mean() - curvature) + 1e-12
            return self.weights * (losses[4] - losses[1]) / (2 * b), self.weights * curvature
        family, y, column = family.row_by_row(y, column, self.weights)
        gradient, curvatures = family.derivatives(y, column)
        if self.is_expected and family.variance_power > 1:
            curvatures = family.derivatives(family.link.mean(column), column)[1]
        return self.weights * gradient[:, 0], self.weights * curvatures[:, 0]

    def at(self, scores: np.ndarray) -> "Point":
        gradient, curvature = self._derivatives(scores)
        return Point(scores, gradient, curvature, self._risk_sets if self.family.is_censored else None)


class Multinomial(Objective):
    """Several classes at once. The scores are each later class's log odds against the first, end to end."""

    def for_each_score(self, design: np.ndarray) -> Any:
        return sparse.csc_array(sparse.block_diag([sparse.csc_array(design)] * (self.y.shape[1] - 1)))

    def at(self, scores: np.ndarray) -> "Point":
        chances = self.family.link.inverse(np.pad(scores.reshape(-1, len(self.y)).T, ((0, 0), (1, 0))))
        gradient, curvature = (self.weights * x[:, 1:].T for x in (chances - self.y, chances))
        coupling = _Classes(gradient[..., None], curvature[..., None], chances.T[1:, :, None])
        return Point(scores, gradient.ravel(), curvature.ravel(), coupling)


class _Classes(NamedTuple):
    """How a row's scores act together, as `RiskSets` says for a cohort's. Arrays are (classes, rows, 1)."""

    gradient: np.ndarray
    curvature: np.ndarray
    chances: np.ndarray

    def hessian_times(self, scores: np.ndarray, moves: np.ndarray) -> np.ndarray:
        each = moves.reshape(*self.chances.shape[:2], -1)
        return (self.curvature * (each - (self.chances * each).sum(axis=0))).reshape(moves.shape)

    def score_residuals(self, scores: np.ndarray, moves: np.ndarray) -> np.ndarray:
        return (self.gradient * moves.reshape(*self.chances.shape[:2], -1)).sum(axis=0)


class Point(NamedTuple):
    """The objective at some scores. A `move` is a matrix, whose columns are changes in those scores."""

    scores: np.ndarray
    gradient: np.ndarray
    curvature: np.ndarray
    coupling: RiskSets | _Classes | None  # where one score's gradient depends on the others

    def hessian_times(self, move: np.ndarray) -> np.ndarray:
        if self.coupling:
            return self.coupling.hessian_times(self.scores, move)
        return self.curvature[:, None] * move

    def centred(self, move: np.ndarray) -> np.ndarray:
        """The move less the part that a baseline hazard absorbs."""
        return self.hessian_times(move) / (self.curvature[:, None] + 1e-100) if self.coupling else move

    def influence(self, move: np.ndarray) -> np.ndarray:
        """Each row's own part in the loss's slope along the move."""
        if self.coupling:
            return self.coupling.score_residuals(self.scores, move)
        return self.gradient[:, None] * move

    def information(self, design: Any) -> np.ndarray:
        """The Hessian in the coefficients of a design."""
        if self.coupling:
            step = max(8 * _BLOCK // design.shape[0], 1)
            parts = (dense(design[:, j : j + step]) for j in range(0, design.shape[1], step))
            return np.hstack([design.T @ self.hessian_times(part) for part in parts])
        total, root = np.zeros((design.shape[1],) * 2), np.sqrt(self.curvature)[:, None]
        for rows in row_blocks(design):
            block = design[rows] * root[rows]
            total += block.T @ block
        return total


def row_blocks(matrix: np.ndarray) -> list[slice]:
    step = max(_BLOCK // max(matrix.shape[1], 1), 256)
    return [np.s_[start : start + step] for start in range(0, len(matrix), step)]


def inverse_of(information: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """The inverse of the information with `ridge` added to its diagonal."""
    scale = 1 / np.sqrt(information.diagonal().clip(0) + ridge)
    scaled = (information + np.diag(ridge)) * scale * scale[:, None]
    return cho_solve(cho_factor(scaled), np.diag(scale)) * scale[:, None]


def least_ridge(information: np.ndarray) -> np.ndarray:
    """A ridge that only settles what the rows leave open, even for a term that is 0 in every row."""
    diagonal = information.diagonal()
    return _JITTER * (diagonal.clip(0) + diagonal.mean()) + 1e-100


def newton(
    objective: Objective,
    design: Any,
    scores: np.ndarray,
    inverse: np.ndarray,
    invert: Callable[[Point], np.ndarray],
    ridge: np.ndarray,
    tolerance: float,
) -> tuple[np.ndarray, Point]:
    """Minimise the objective of `scores + design @ b`, plus `ridge @ b**2 / 2`. Return b and its point.

    `inverse` stands for the inverse Hessian for as long as the steps shrink quickly. Then `invert` renews it.
    """
    coefficients, point, last_gain = np.zeros(design.shape[1]), objective.at(scores), np.inf
    for _ in range(_NEWTON_STEPS):
        slope = design.T @ point.gradient + ridge * coefficients
        if slope @ inverse @ slope <= tolerance:
            break
        if slope @ inverse @ slope > last_gain / 4:
            inverse = invert(point)
        step = -inverse @ slope
        last_gain = -slope @ step
        if not objective.family.link.has_unit:
            step /= max(1.0, np.abs(step).max() / _LONGEST_STEP)
        move, start = design @ step, point.scores
        for size in 0.5 ** np.arange(20):  # until the step stops near the lowest point of its line, or before
            point = objective.at(start + size * move)
            if move @ point.gradient + (ridge * step) @ (coefficients + size * step) <= -(slope @ step) / 4:
                break
        coefficients += size * step
    return coefficients, point
