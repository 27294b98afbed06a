"""A fitted model with some labelled rows, from which any column's effect on any output is estimated."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from normnet.effects.cycles import SplitDates
from normnet.effects.objective import Multinomial, Objective
from normnet.effects.refit import Estimate, Question, Refit
from normnet.effects.variables import Variable
from normnet.explain.parts import Parts
from normnet.explain.rows import sample_rows, scores_without_offset, weights_and_offset
from normnet.model import Column, LabelledRows, dense
from normnet.model.families import Logistic, Quantile
from normnet.model.kinds import REASONS
from normnet.storage import SavedModel

_TYPICAL_ROWS = 1000  # over which the model's effect is averaged, where it interacts
_MOST_LINEAR_PRODUCTS = 1e11  # rows times squared terms; a larger linear model is treated like any other
_PREDICTIONS = 50_000  # for one effect, so that many values are averaged over fewer rows


class Output(NamedTuple):
    """One number per row that effects act on: a score, a quantile, or the log odds between some classes."""

    name: Any  # None if the model has no other
    place: int  # among the scores or, for a classifier, among the classes
    rivals: tuple[int, ...] = ()  # the classes that it is compared with


class Curves(NamedTuple):
    """The model's mean effect at each value, against other values."""

    mean: np.ndarray
    variance: np.ndarray  # of that mean, since it is taken over a sample of the rows
    left_out: float  # the share of the variance of the rows' own effects that their mean does not show


class Study:
    """The rows of positive weight, as a variable for each column of the training table that they hold.

    `variables` has the model's columns first, in the order of `dates.predictor`. Of two classes, the effects
    are on the odds of the one at index `subject`.
    """

    def __init__(self, saved: SavedModel, rows: LabelledRows, subject: int = 1) -> None:
        self.saved, self._subject, self.dates = saved, subject, SplitDates(saved.predictor)
        self.predictor = predictor = self.dates.predictor
        values, y = self.dates.widen(saved.predictor.read(rows.table)), rows.coded(predictor).y
        weights, offset = weights_and_offset(predictor, len(rows), rows.weights, rows.offset)
        if predictor.classes is not None:
            weights = weights * (y >= 0)  # a label that the model never learnt has no odds
        kept: Any = np.s_[:] if weights.all() else np.flatnonzero(weights)
        self.values, self.y, self.weights, self.offset = values[kept], y[kept], weights[kept], offset[kept]
        self.groups = None if rows.groups is None else rows.groups[kept]
        self.scores = self._in_order(scores_without_offset(predictor, self.values)) + self.offset
        self.has_exposure = predictor.has_exposure
        self.sizes = self.weights * (np.exp(self.offset[:, 0]) if self.has_exposure else 1)
        self.variables = [*self._used(), *self._dropped(rows, kept)]
        self._refits: dict[Output | None, Refit] = {}
        self.lacks_events = predictor.family.is_censored and not self.y[:, 1].any()

    def _in_order(self, scores: np.ndarray) -> np.ndarray:
        return np.sort(scores) if self.predictor.family.link.sorts else scores

    def _used(self) -> list[Variable]:
        matrix, dates, variables = _by_column(self.values), self.dates, []
        for k, column in enumerate(self.predictor.columns):
            longest = dates.periods[dates.parents == k].max(initial=0) if column.kind == "date" else 0.0
            cycle = dates.cycle(k, matrix)
            variables.append(Variable(column, matrix, k, self.sizes, True, cycle, longest))
        return variables

    def _dropped(self, rows: LabelledRows, kept: Any) -> list[Variable]:
        """The training table's other columns, with those that follow the model's score most closely first."""
        saved, table = self.saved, rows.table
        baseline, is_unused = saved.predictor.baseline, ~saved.predictor.support
        if baseline and baseline.strata:  # each has a baseline hazard of its own, and so no ratio
            is_unused[[column.position for column in baseline.strata.columns]] = False
        unused = np.flatnonzero(is_unused).tolist()
        places = dict(zip(unused, unused, strict=True))
        if saved.predictor.by_name and table.names is not None:
            found, names = {name: j for j, name in enumerate(table.names)}, saved.feature_names
            places = {j: found[names[j]] for j in unused if names and names[j] in found}
        if not places:
            return []
        learnt = rows.typed().table.learnt or ()
        columns: list[Column] = [replace(learnt[place], position=j) for j, place in places.items()]
        if saved.feature_names:
            columns = [replace(x, name=saved.feature_names[x.position]) for x in columns]
        matrix, reasons = _by_column(table.values(columns, [*places.values()])[kept]), saved.column_reasons
        is_offered = [reasons is None or REASONS[reasons[j]] != "excluded" for j in places]
        order = np.argsort(-_correlation_sizes(matrix, self.scores[:, 0]), kind="stable").tolist()
        variables = [
            Variable(columns[k], matrix, k, self.sizes, False, is_control=is_offered[k]) for k in order
        ]
        return [x for x in variables if x.column.levels or not x.has_levels]  # an ID has no levels

    @cached_property
    def _parts(self) -> Parts:
        return Parts(self.predictor)

    @property
    def is_additive(self) -> bool:
        return not len(self._parts.interacting)

    @cached_property
    def is_linear(self) -> bool:
        """Whether the model is linear and has no penalty."""
        predictor, params = self.predictor, self.saved.params
        bends = predictor.features.is_knot & (predictor.features.period == 0)
        has_curves = params.get("knots") not in (0, None) and bends.any()
        is_large = len(self.y) * len(predictor.features) ** 2 > _MOST_LINEAR_PRODUCTS
        return params.get("alpha") == 0 and not (predictor.network.hidden or has_curves or is_large)

    @cached_property
    def outputs(self) -> list[Output]:
        """The outputs of a table. Classes are compared with the first, or the subject with the other one."""
        predictor, count = self.predictor, self.predictor.network.n_outputs
        if predictor.classes is not None and count == 1:
            return [self.against_rest(self._subject)]
        if predictor.classes is not None:
            return [Output(name, k, (0,)) for k, name in enumerate(predictor.classes.tolist()) if k]
        names = predictor.family.quantiles or range(count)
        return [Output(name if count > 1 else None, k) for k, name in enumerate(names)]

    def against_rest(self, j: int) -> Output:
        """Output j of the predictions. For a class, it is the log odds against all the others."""
        n_classes = 0 if self.predictor.classes is None else len(self.predictor.classes)
        return Output(None, j, tuple(k for k in range(n_classes) if k != j))

    def score(self, output: Output, scores: np.ndarray) -> np.ndarray:
        """The output, from scores (..., the model's outputs)."""
        if not output.rivals:
            return scores[..., output.place if scores.shape[-1] > 1 else 0]
        if self.predictor.family.link.is_log_odds:
            return scores[..., 0] if output.place else -scores[..., 0]
        scores = np.broadcast_to(scores, (*scores.shape[:-1], self.scores.shape[1]))
        return scores[..., output.place] - logsumexp(scores[..., output.rivals], axis=-1)

    def _unit(self, output: Output) -> float:
        """The scale on which the model was fitted, which is that of the family's own parameters."""
        return float(self.predictor.y_scale[output.place]) if self.predictor.family.link.has_unit else 1.0

    def _rows(self, output: Output) -> Any:
        return np.isin(self.y, (output.place, *output.rivals)) if output.rivals else np.s_[:]

    def _refit(self, output: Output | None) -> Refit:
        """The refit of one output or, for None, of all the classes at once."""
        family, outputs = self.predictor.family, [output] if output else self.outputs
        rows, unit = self._rows(output) if output else np.s_[:], self._unit(outputs[0])
        y, weights = self.y[rows], self.weights[rows] / self.weights[rows].mean()
        scores = np.hstack([self.score(x, self.scores)[rows] for x in outputs]) / unit
        offset = np.hstack([self.score(x, self.offset)[rows] for x in outputs]) / unit
        groups = None if self.groups is None else self.groups[rows]
        if output is None:
            y = np.eye(len(outputs) + 1)[y]
        elif output.rivals:
            family, y = Logistic(), (y == output.place)[:, None].astype(np.float64)
        elif family.quantiles:
            family, y = Quantile((family.quantiles[output.place],)), y / unit
        elif not family.is_censored:
            y = y[:, [output.place]] / unit
        is_plain = groups is None and not np.ptp(weights)
        # The textbook sandwich takes the observed curvature, and every other variance the expected one.
        kind, is_expected = Objective if output else Multinomial, is_plain or not self.is_linear
        objective = kind(family, y, weights, is_expected=is_expected)
        return Refit(objective, self._controls(), rows, scores, offset, groups, self.is_linear)

    def _controls(self) -> list[Variable]:
        """The variables that effects are adjusted for: the model's by importance, and then the others."""
        shares = (
            np.zeros(self.predictor.n_columns) if self.saved.importances is None else self.saved.importances
        )
        controls = [x for x in self.variables if x.is_control]
        return sorted(controls, key=lambda x: -shares[x.column.position] if x.is_used else 1.0)

    def estimator(
        self, variable: Variable, grid: np.ndarray, reference: float | None, level: float
    ) -> Callable[[Output], tuple[Curves, Estimate]]:
        """A function from an output to the model's effect on it at each value, and the rows' correction.

        Without a reference, the correction is to the level of the mean score, as a band needs it.
        """
        are_rows_alike = self.is_additive and not self._parts.has_finish
        count = 1 if are_rows_alike and reference is not None else _PREDICTIONS // len(grid)
        typical, shares = sample_rows(self.sizes, int(np.clip(count, 1, _TYPICAL_ROWS)))
        if reference is None:
            against, scores = (variable.cells[typical], shares), self._varied(variable, grid, typical)
            baseline = self.scores[typical]
        else:
            against = np.array([reference]), np.ones(1)
            varied = self._varied(variable, np.append(grid, reference), typical)
            scores, baseline = varied[:-1], varied[-1]

        def estimate(output: Output) -> tuple[Curves, Estimate]:
            changes = self.score(output, scores) - self.score(output, baseline)
            curves = _curves(changes, shares, variable.weights_near(grid), len(self.sizes), reference is None)
            unit = self._unit(output)
            is_joint = self.is_linear and self.predictor.family.link.is_relative and reference is not None
            key = None if is_joint else output
            picks = np.eye(len(self.outputs))[output.place - 1] if is_joint else np.ones(1)
            if key not in self._refits:
                self._refits[key] = self._refit(key)
            model = curves.mean / unit, curves.variance / unit**2
            question = Question(variable, grid, *against, *model, picks, reference is None)
            shift, width = self._refits[key].estimate(question, level)
            return curves, Estimate(unit * shift, unit * width)

        return estimate

    def _varied(self, variable: Variable, grid: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """These rows' scores (values, rows, outputs), with the variable set to each value."""
        if not variable.is_used:
            return np.broadcast_to(self.scores[rows], (len(grid), *self.scores[rows].shape))
        varied = self.dates.varied(dense(self.values[rows]), variable.place, grid)
        return self._in_order(varied) + self.offset[rows]


def _curves(
    changes: np.ndarray, shares: np.ndarray, sizes: np.ndarray, n_rows: int, is_level: bool
) -> Curves:
    """Summarise the changes (values, rows) of rows that have these shares, at values of these sizes."""
    mean, sizes = changes @ shares, (sizes + 1e-300) / (sizes + 1e-300).sum()
    centred = changes - sizes @ changes
    apart = np.square(centred - (centred @ shares)[:, None]) @ shares
    spread = apart if is_level else np.square(changes - mean[:, None]) @ shares
    whole = sizes @ np.square(centred) @ shares
    left_out = float(sizes @ apart / whole) if whole > 1e-20 * np.square(changes).max() else 0.0
    return Curves(mean, spread * (shares @ shares) * (1 - len(shares) / n_rows), left_out)


def _correlation_sizes(matrix: Any, scores: np.ndarray) -> np.ndarray:
    """For each column, a multiple of the size of its correlation with the scores. Sparse ones stay sparse."""
    if not hasattr(matrix, "tocsc"):
        matrix = np.nan_to_num(matrix - np.fmin.reduce(matrix))
    ones = np.ones(len(scores))
    squares = matrix.power(2) if hasattr(matrix, "tocsc") else np.square(matrix)
    spread = np.sqrt(np.maximum(ones @ squares - np.square(ones @ matrix) / len(ones), 1e-30))
    centred = (scores - scores.mean()) / (np.ptp(scores) or 1)
    return np.round(np.abs(centred @ matrix) / spread, 9)  # so that ties stay ties


def _by_column(values: Any) -> Any:
    return values.tocsc() if hasattr(values, "tocsc") else np.asfortranarray(values, np.float64)
