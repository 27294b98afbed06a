"""Estimates of effects that are free of the model's shrinkage and of its choice of columns.

Splines and levels of all the columns are fitted twice, without a penalty: on top of the model's scores
("guided"), and alone ("plain"). The guided fit gives the estimate, since it keeps the steps and interactions
that the model found. The plain fit gives the variance, since it has memorised no row and no group. The
distance between the two counts as a further error, because nothing checks the model's finer detail.
"""

from typing import NamedTuple

import numpy as np

from normnet.effects import variance
from normnet.effects.objective import Objective, Point, inverse_of, least_ridge, newton
from normnet.effects.variables import Basis, Variable

# A spline has this many terms times the fourth root of the independent rows, which is more than would
# predict best, so that its bias is small beside the interval.
_SPLINE_TERMS, _MOST_SPLINE_TERMS = 1.1, 8
_MOST_LEVELS = 200  # of one category have a term each; the rarer ones share one
_ROWS_PER_LINE = 4  # the informative rows that each term of the controls needs, for lines and levels
_ROWS_PER_CURVE = 10  # and for curves
_MOST_TERMS, _MOST_CELLS = 600, 1 << 28  # of the controls, for time and memory
_PRIOR_VARIANCE = 6.25  # of a correction to a logarithm, which keeps it finite where a level has no event
_OPEN = 0.9  # an effect is not determined if the ridge, and not the rows, gives this share of its variance
_TOLERANCE, _CLASSICAL_TOLERANCE = 1e-3, 1e-16  # Newton's method stops so many squared standard errors away
_DIRECTION_CELLS = 1 << 22  # rows times values, for which variances are computed at a time


class Estimate(NamedTuple):
    """What to add to the model's effect at each value, and the half width of the interval around that."""

    shift: np.ndarray
    width: np.ndarray


class _Stage:
    """The plain and the guided fit of one design, each from its own earlier scores."""

    def __init__(self, refit: "Refit", design: np.ndarray, plain: np.ndarray, guided: np.ndarray) -> None:
        objective = refit.objective
        start = objective.at(guided)
        information = start.information(design)
        self.design, self.ridge = design, least_ridge(information) + refit.prior

        def invert(point: Point) -> np.ndarray:
            found = information if objective.family.is_quadratic else point.information(design)
            return inverse_of(found, self.ridge)

        # The plain fit starts from the model's projection on the design, which is also its prior's centre.
        inverse = inverse_of(information, least_ridge(information))
        projection = inverse @ (design.T @ start.hessian_times((guided - plain)[:, None])[:, 0])
        settings = invert, self.ridge, refit.tolerance
        inverse = inverse_of(information, self.ridge)
        move, self.plain = newton(objective, design, plain + design @ projection, inverse, *settings)
        self.coefficients, self.inverse = projection + move, invert(self.plain)
        self.correction, self.guided = newton(objective, design, guided, inverse, *settings)
        self.leverage = variance.leverages(self.plain, design, self.inverse, refit.members)


class Refit:
    """Estimates any variable's effect on one score. `variables` come in the order of their claim as controls.

    If `is_classical`, the terms are those of a linear model, and so are the intervals.
    """

    def __init__(
        self,
        objective: Objective,
        variables: list[Variable],
        rows: np.ndarray,
        scores: np.ndarray,
        offset: np.ndarray,
        groups: np.ndarray | None,
        is_classical: bool,
    ) -> None:
        family = objective.family
        self._rows, self._groups, self._is_classical = rows, groups, is_classical
        self.members = variance.membership(groups)
        self._n_informative = _informative_rows(objective, scores)
        design, self._controls = self._design(
            [x for x in variables if x.is_control], len(scores), family.is_censored
        )
        self.objective = objective.smoothed(scores, design.shape[1])
        start = self.objective.at(scores)
        self.noise = 1.0
        if family.has_dispersion:
            self.noise = start.gradient @ start.gradient / (objective.weights @ start.curvature) + 1e-20
        self.prior = 0.0 if is_classical or family.link.has_unit else self.noise / _PRIOR_VARIANCE
        self.tolerance = self.noise * (_CLASSICAL_TOLERANCE if is_classical else _TOLERANCE)
        self._shared = _Stage(self, design, offset, scores)

    def _basis(self, variable: Variable) -> Basis:
        if self._is_classical:
            return variable.basis(None, None)
        n = self._n_informative
        if self._groups is not None:  # rows of one group that share their value are one observation of it
            n = min(n, len(np.unique(np.nan_to_num(variable.cells[self._rows]) + 1j * self._groups)))
        return variable.basis(int(np.clip(_SPLINE_TERMS * n**0.25, 1, _MOST_SPLINE_TERMS)), _MOST_LEVELS)

    def _design(
        self, variables: list[Variable], n_rows: int, has_baseline: bool
    ) -> tuple[np.ndarray, dict[Variable, tuple[Basis, slice]]]:
        """An intercept and as many terms as the rows can carry: all lines and levels before any curve."""
        most = min(_MOST_TERMS, _MOST_CELLS // n_rows)
        room = np.inf if self._is_classical else min(self._n_informative // _ROWS_PER_LINE, most)
        bases, taken, total = {}, {}, 0
        for variable in variables:
            if total < room:
                bases[variable] = self._basis(variable)
                taken[variable] = bases[variable].n_plain
                # One large category must not crowd out the columns after it.
                taken[variable] = int(
                    min(taken[variable], max((room - total) // 2, 1) if room < np.inf else room)
                )
                total += taken[variable]
        room = min(self._n_informative // _ROWS_PER_CURVE, most)
        for variable, basis in bases.items():
            if total + basis.n_terms - taken[variable] <= room:
                total, taken[variable] = total + basis.n_terms - taken[variable], basis.n_terms
        design, controls, start = np.zeros((n_rows, 1 + total), order="F"), {}, 1
        design[:, 0] = not has_baseline
        for variable, basis in bases.items():
            places = np.s_[start : start + taken[variable]]
            design[:, places] = basis.terms(variable.cells[self._rows])[:, : taken[variable]]
            controls[variable], start = (basis, places), places.stop
        return design, controls

    def estimate(
        self,
        variable: Variable,
        grid: np.ndarray,
        against: tuple[np.ndarray, np.ndarray],
        model: tuple[np.ndarray, np.ndarray],
        level: float,
        pull: np.ndarray | None = None,
    ) -> Estimate:
        """Estimate the effect of setting the variable to each value of `grid`, in place of other values.

        `against` holds those other values and their shares. `model` holds the model's own effects and their
        sampling variances. With `pull`, a weight for each row, the result is not for a difference but for the
        level of the rows' mean score.
        """
        shared = self._shared
        basis, places = self._controls.get(variable) or (self._basis(variable), np.s_[0:0])
        count, on_grid = places.stop - places.start, basis.terms(grid)
        own = on_grid - against[1] @ basis.terms(against[0])
        contrast = np.zeros((len(grid), shared.design.shape[1]))
        contrast[:, places] = own[:, :count]
        stages, contrasts = [shared], [contrast]
        if (
            count < basis.n_terms
        ):  # its other terms get a stage of their own, with the controls partialled out
            extra = basis.terms(variable.cells[self._rows])[:, count:]
            slopes = shared.inverse @ (shared.design.T @ shared.plain.hessian_times(extra))
            stages.append(
                _Stage(self, extra - shared.design @ slopes, shared.plain.scores, shared.guided.scores)
            )
            contrasts.append(own[:, count:] - contrast @ slopes)
        pairs = list(zip(stages, contrasts, strict=True))
        distance = model[0] + sum(c @ (stage.correction - stage.coefficients) for stage, c in pairs)
        if pull is not None and shared.design[0, 0]:
            contrast[:] = pull @ shared.design / pull.sum()
            contrast[:, places] = on_grid[:, :count]
            if len(stages) > 1:
                contrasts[1][:] = on_grid[:, count:] - contrast @ slopes
        shift = sum(c @ stage.correction for stage, c in pairs)
        solved = [(stage, c @ stage.inverse) for stage, c in pairs]
        from_ridge = sum(np.square(u) @ stage.ridge for stage, u in solved)
        whole = sum((u * c).sum(axis=1) for (_, u), c in zip(solved, contrasts, strict=True))
        width = self._width(solved, level)
        if self._is_classical:
            shift = shift - distance
        else:
            doubt = np.square(distance) + model[1] + self.noise * from_ridge
            width = np.sqrt(np.square(width) + variance.critical(level) ** 2 * doubt)
        is_known = (
            basis.reaches(grid)
            & (against[1] @ basis.reaches(against[0]) > 0.5)
            & (from_ridge <= _OPEN * whole)
        )
        return Estimate(np.where(is_known, shift, 0.0), np.where(is_known, width, np.inf))

    def _width(self, solved: list[tuple[_Stage, np.ndarray]], level: float) -> np.ndarray:
        point, widths = solved[-1][0].plain, []
        leverage = tuple(sum(stage.leverage[k] for stage, _ in solved) for k in range(2))
        rank = round(sum((1 - stage.ridge * stage.inverse.diagonal()).sum() for stage, _ in solved))
        step = max(_DIRECTION_CELLS // len(point.scores), 1)
        for start in range(0, len(solved[0][1]), step):
            direction = sum((u[start : start + step] @ stage.design.T).T for stage, u in solved)
            if self._is_classical and not self.objective.bandwidth:
                widths.append(
                    variance.classical_width(self.objective, point, direction, rank, self.members, level)
                )
            else:
                widths.append(
                    variance.robust_width(self.objective, point, direction, leverage, self.members, level)
                )
        return np.concatenate(widths)


def _informative_rows(objective: Objective, scores: np.ndarray) -> int:
    """Twice the rows on the rarer side of a constant: about twice the events, where events are rare."""
    family, weights = objective.family, objective.weights
    if family.quantiles:
        share = min(family.quantiles[0], 1 - family.quantiles[0])
    else:
        is_below = objective.derivatives(np.full(len(scores), scores.mean()))[0] < 0
        share = min(is_below.mean(), 1 - is_below.mean())
    return int(2 * share * weights.sum() ** 2 / (weights @ weights))
