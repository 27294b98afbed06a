"""Estimates of effects that are free of the model's shrinkage and of its choice of columns.

Splines and levels of all the columns are fitted twice, without a penalty: on top of the model's scores
("guided"), and alone ("plain"). The guided fit gives the estimate, since it keeps the steps and interactions
that the model found. The plain fit gives the variance, since it has memorised no row and no group. The
distance between the two counts as a further error, because nothing checks the model's finer detail.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from normnet.effects import variance
from normnet.effects.controls import Controls
from normnet.effects.objective import Objective, Point, inverse_of, least_ridge, newton
from normnet.effects.variables import Variable
from normnet.model import dense

_PRIOR_VARIANCE = 6.25  # of a correction to a logarithm, which keeps it finite where a level has no event
_MOST_FROM_RIDGE = 0.9  # an effect counts as undetermined if the ridge gives more of its variance
_TOLERANCE, _LINEAR_TOLERANCE = 1e-3, 1e-16  # Newton's method stops so many squared standard errors away
_DIRECTION_CELLS = 1 << 22  # rows times values, for which variances are computed at a time


class Question(NamedTuple):
    """The effect of setting a variable to each value of `grid`, in place of the values `against`."""

    variable: Variable
    grid: np.ndarray
    against: np.ndarray
    shares: np.ndarray  # of the values `against`
    model: np.ndarray  # the model's own answer
    model_variance: np.ndarray  # of that answer, which is a mean over a sample of the rows
    picks: np.ndarray  # 1 for the objective's score that is asked about, and 0 for any other
    is_level: bool  # whether it asks for the level of the mean prediction, and not for a difference


class Estimate(NamedTuple):
    """What to add to the model's effect at each value, and the half width of the interval around that."""

    shift: np.ndarray
    width: np.ndarray


class _Stage:
    """The plain and the guided fit of one design, each from its own earlier scores."""

    def __init__(self, refit: "Refit", design: Any, plain: np.ndarray, guided: np.ndarray) -> None:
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
        self.rank = (1 - self.ridge * self.inverse.diagonal()).sum()
        if not refit.is_textbook:
            self.leverage = variance.leverages(self.plain, design, self.inverse, refit.members)


class Refit:
    """Estimates any variable's effect on one score. `variables` come in the order of their claim as controls.

    If `is_linear`, the terms are those of a linear model, and so are the intervals.
    """

    def __init__(
        self,
        objective: Objective,
        variables: list[Variable],
        rows: np.ndarray | slice,
        scores: np.ndarray,
        offset: np.ndarray,
        groups: np.ndarray | None,
        is_linear: bool,
    ) -> None:
        family, self._is_linear = objective.family, is_linear
        self.members, self.is_textbook = variance.membership(groups), is_linear and not family.is_robust
        self._controls = Controls(
            variables, objective, objective.n_informative(scores), rows, groups, is_linear
        )
        self.objective = objective.smoothed(scores, self._controls.design.shape[1])
        self._noise, start = 1.0, self.objective.at(scores)
        if family.has_dispersion:
            self._noise = start.gradient @ start.gradient / (objective.weights @ start.curvature) + 1e-20
        self.prior = 0.0 if is_linear or family.link.has_unit else self._noise / _PRIOR_VARIANCE
        self.tolerance = self._noise * (_LINEAR_TOLERANCE if is_linear else _TOLERANCE)
        self._shared = _Stage(self, objective.for_each_score(self._controls.design), offset, scores)

    def estimate(self, question: Question, level: float) -> Estimate:
        """Estimate an effect from the shared stage, and from one more if that lacks some of its terms."""
        basis, places = self._controls.find(question.variable)
        shared, design = self._shared, self._controls.design
        count, stages = places.stop - places.start, [shared]
        slopes = np.zeros((shared.design.shape[1], 0))
        if count < basis.n_terms:
            terms = basis.terms(question.variable.cells[self._controls.rows])[:, count:]
            extra = dense(self.objective.for_each_score(terms))
            slopes = shared.inverse @ (shared.design.T @ shared.plain.hessian_times(extra))
            extra = extra - shared.design @ slopes  # the controls are partialled out
            stages.append(_Stage(self, extra, shared.plain.scores, shared.guided.scores))

        def contrasts(own: np.ndarray, others: Any) -> list[tuple[_Stage, np.ndarray]]:
            """Each stage, with its design's rows at these values of the variable's and the other terms."""
            first = np.zeros((len(own), design.shape[1])) + others
            first[:, places] = own[:, :count]
            first, rest = (np.kron(question.picks, x) for x in (first, own[:, count:]))
            return list(zip(stages, (first, rest - first @ slopes), strict=False))

        on_grid = basis.terms(question.grid)
        pairs = contrasts(on_grid - question.shares @ basis.terms(question.against), 0.0)
        distance = question.model + sum(c @ (stage.correction - stage.coefficients) for stage, c in pairs)
        if question.is_level and self._controls.has_intercept:
            pairs = contrasts(on_grid, self._row_shares(places) @ design)
        shift = sum(c @ stage.correction for stage, c in pairs)
        solved = [(stage, c @ stage.inverse) for stage, c in pairs]
        width, from_ridge = self._width(solved, level), sum(np.square(u) @ stage.ridge for stage, u in solved)
        if self._is_linear:
            shift = shift - distance  # the plain fit itself
        else:
            doubt = np.square(distance) + question.model_variance + self._noise * from_ridge
            width = np.sqrt(np.square(width) + variance.critical(level) ** 2 * doubt)
        whole = sum((u * c).sum(axis=1) for (_, u), (_, c) in zip(solved, pairs, strict=True))
        is_known = basis.reaches(question.grid) & (from_ridge <= _MOST_FROM_RIDGE * whole) & (width < np.inf)
        is_known &= question.shares @ basis.reaches(question.against) > 0.5
        return Estimate(np.where(is_known, shift, 0.0), np.where(is_known, width, np.inf))

    def _row_shares(self, places: slice) -> np.ndarray:
        """Each row's share in the mean prediction's change, with the terms at `places` held at their mean.

        It is taken halfway through the correction, which makes it right to the second order.
        """
        shared, link = self._shared, self.objective.family.link
        own = shared.design[:, places] @ shared.coefficients[places]
        scores = shared.guided.scores - shared.design @ shared.correction / 2 - (own - own.mean())
        pull = self.objective.weights * (link.slope(link.mean(scores[:, None]))[:, 0] + 1e-300)
        return pull / pull.sum()

    def _width(self, solved: list[tuple[_Stage, np.ndarray]], level: float) -> np.ndarray:
        """The half widths that the noise alone gives, from each stage's contrasts times its inverse."""
        stages, point = [stage for stage, _ in solved], solved[-1][0].plain
        if self.is_textbook:
            width = partial(variance.textbook_width, rank=round(sum(stage.rank for stage in stages)))
        else:
            leverage = [sum(stage.leverage[k] for stage in stages) for k in (0, 1)]
            width = partial(variance.robust_width, leverage=leverage)
        step, widths = max(_DIRECTION_CELLS // len(point.scores), 1), []
        for start in range(0, len(solved[0][1]), step):
            direction: Any = sum((u[start : start + step] @ stage.design.T).T for stage, u in solved)
            widths.append(width(self.objective, point, direction, self.members, level))
        return np.concatenate(widths)
