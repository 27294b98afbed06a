"""From a fit's residuals to the half width of a confidence interval.

To first order, an estimate errs by the sum of the rows' gradients, each times that row's entry in the
estimate's `direction`. The widths are for a matrix with a direction in each column.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import stdtrit

from normnet.effects.objective import Objective, Point, row_blocks

_TINY = 1e-300
# The correlation within a group that the degrees of freedom assume. The variance itself assumes none.
_WORKING_CORRELATION = 0.25
_LEAST_FREEDOM = 0.5  # with fewer degrees of freedom, the rows say nothing of the noise


def membership(groups: np.ndarray | None) -> Any:
    """A sparse matrix (groups, rows) that sums within groups, or None without groups."""
    if groups is None:
        return None
    index = np.unique(groups, return_inverse=True)[1]
    return csr_array((np.ones(len(index)), (index, np.arange(len(index)))))


def critical(level: float, freedom: Any = np.inf) -> Any:
    """Student's two-sided critical value."""
    return np.where(freedom >= _LEAST_FREEDOM, stdtrit(np.maximum(freedom, 0.1), (1 + level) / 2), np.inf)


def leverages(point: Point, design: np.ndarray, inverse: np.ndarray, members: Any) -> tuple[Any, Any]:
    """The share of a row's noise that the design fits, and the share of a noise common to a group."""
    if point.coupling:
        design = point.centred(design)

    def squares(matrix: np.ndarray) -> np.ndarray:
        parts = [np.einsum("ij,ij->i", matrix[rows] @ inverse, matrix[rows]) for rows in row_blocks(matrix)]
        return np.concatenate(parts)

    own = point.curvature * squares(design)
    if members is None:
        return own, 0.0
    weighted = members.multiply(point.curvature).tocsr()
    return own, squares(weighted @ design) / (members @ point.curvature + _TINY)


def robust_width(
    objective: Objective, point: Point, direction: np.ndarray, members: Any, level: float, leverage: list[Any]
) -> np.ndarray:
    """The wider of two: from the family's own variance, and from the spread of the units' residuals.

    The second is the sandwich with each unit's residual restored for its leverage (HC2, and about CR2 for
    groups). Its degrees of freedom are a lower bound on Bell and McCaffrey's.
    """
    curvature, weights = point.curvature[:, None], objective.weights[:, None]
    centred = point.centred(direction)
    influence, shares = point.influence(direction), curvature * np.square(centred)
    variances, fitted = weights * shares, leverage[0][:, None]
    noise, freedom = 1.0, np.inf
    if objective.family.has_dispersion:
        left = (1 - leverage[0]).clip(0)
        noise = point.gradient @ point.gradient / (left @ (weights * curvature)[:, 0] + _TINY)
        freedom = left.sum()
    pooled = critical(level, freedom) * np.sqrt(noise * variances.sum(axis=0) + _TINY)
    if members is not None:
        total = members @ shares + _TINY
        common = np.square(members @ (curvature * centred)) / (members @ curvature + _TINY) / total
        fitted = common * leverage[1][:, None] + (1 - common) * (members @ (fitted * shares)) / total
        fitted = np.maximum(fitted, total / total.sum(axis=0))
        shared = np.square(members @ (np.sqrt(weights * curvature) * centred))
        influence, variances = members @ influence, members @ variances + _WORKING_CORRELATION * shared
    restored = 1 / np.maximum(1 - fitted, 1e-8)
    variances /= variances.sum(axis=0) + _TINY
    freedom = 1 / ((np.square(variances) * restored).sum(axis=0) + _TINY)
    spread = np.sqrt((np.square(influence) * restored).sum(axis=0) + _TINY)
    return np.maximum(pooled, critical(level, freedom) * spread)


def textbook_width(
    objective: Objective, point: Point, direction: np.ndarray, members: Any, level: float, rank: int
) -> np.ndarray:
    """The textbook interval of a linear model with `rank` coefficients.

    With groups or unequal weights it is the sandwich with Stata's factor (CR1 or HC1), and Student's t.
    """
    family, n = objective.family, len(objective.y)
    if n - rank < 1:
        return np.full(direction.shape[1], np.inf)
    if members is None and not np.ptp(objective.weights):
        variance = np.einsum("ij,ij->j", direction, point.hessian_times(direction))
        if family.has_dispersion and family.variance_power != 1:  # Pearson's estimate; Poisson's is 1
            variance *= (np.square(point.gradient) / point.curvature).sum() / (n - rank)
        return critical(level, n - rank if family.is_quadratic else np.inf) * np.sqrt(variance.clip(0))
    influence = point.influence(direction)
    if members is not None:
        influence = members @ influence
    units = len(influence)
    variance = np.square(influence).sum(axis=0) * units / max(units - 1, 1) * (n - 1) / (n - rank)
    return critical(level, n - rank if members is None else units - 1) * np.sqrt(variance + _TINY)
