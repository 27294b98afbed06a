"""The table of effects: a few values of each column against a reference, with confidence intervals."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from normnet.effects.study import Study
from normnet.effects.variables import Variable
from normnet.explain.explanation import cell_texts
from normnet.model import Column, LabelledRows
from normnet.storage import SavedModel
from normnet.wording import aligned, nearest, number, paragraph, printable

_NUMBER = Column("", 0)
_NEGLIGIBLE_SHARE = 0.005  # of an effect: the interactions are not mentioned if they leave out less


class EffectRow(NamedTuple):
    """The effect of one value of a column against its reference, on the link's scale.

    Attributes
    ----------
    column : str
    value : float or str
        A number, a level, a date in text, or "(missing)".
    weight : float
        The rows, weight or exposure at this level, or nearest to this number.
    effect, lower, upper : float
        The estimate and its interval. All are 0 at the reference. Where the rows do not determine the
        effect, it is the model's own and the interval is infinite.
    """

    column: str
    value: Any
    weight: float
    effect: float
    lower: float
    upper: float


class OutputRow(NamedTuple):
    """An `EffectRow` of a model with several classes, quantiles or targets. `output` says which one."""

    column: str
    value: Any
    weight: float
    effect: float
    lower: float
    upper: float
    output: Any


@dataclass(frozen=True, repr=False)
class EffectTable:
    """Each column's estimated effects. `print` shows them as ratios where the link allows.

    Attributes
    ----------
    rows : list of EffectRow
        With several classes, quantiles or targets, each row has a last field, `output`.
    model_effects : list of float
        For each row, the fitted model's own effect, which is shrunk, and is 0 for a dropped column.
    reference : dict
        Each column's reference value.
    interaction : dict
        For each column, the share of its effect in the model that the average over the rows leaves out.
    dropped : tuple of str
        The columns that the model does not use.
    level : float
        The intervals' confidence level.
    ratio : str or None
        What exp(effect) is called, such as "odds ratio".
    title, unit, assumptions : str
        What the effects act on, what `weight` counts, and what the intervals rest on.
    """

    rows: list[Any]
    model_effects: list[float]
    reference: dict[str, Any]
    interaction: dict[str, float]
    dropped: tuple[str, ...]
    level: float
    ratio: str | None
    title: str
    unit: str
    assumptions: str

    def __repr__(self) -> str:
        head = ["", self.unit, self.ratio or "effect", f"{100 * self.level:g}% interval", "in the model", ""]
        top, *body = aligned([head, *map(self._cells, self.rows, self.model_effects)])
        lines = [*paragraph(self.title), "", top]
        blocks = groupby(zip(self.rows, body, strict=True), lambda pair: (pair[0].column, *pair[0][6:]))
        for (column, *output), block in blocks:
            notes = [f"for {name}" for name in output] + ["not in the model"] * (column in self.dropped)
            if self.interaction[column] >= _NEGLIGIBLE_SHARE:
                notes.append(f"an average, which leaves out {self.interaction[column]:.0%} of its effect")
            lines += [printable(column + (f" ({'; '.join(notes)})" if notes else "")), *(x for _, x in block)]
        return "\n".join([*lines, "", *paragraph(self.assumptions)])

    def _cells(self, row: EffectRow, own: float) -> list[str]:
        figures = np.array([row.effect, row.lower, row.upper, own])
        with np.errstate(over="ignore"):
            effect, lower, upper, model = map(number, np.exp(figures) if self.ratio else figures)
        value = row.value if isinstance(row.value, str) else cell_texts(_NUMBER, np.array([row.value]))[0]
        weight = f"{row.weight:,.0f}" if row.weight % 1 == 0 else number(row.weight)
        interval = f"{lower} to {upper}" if row.upper < np.inf else "not determined"
        if row.value == self.reference[row.column]:
            interval, model = "reference", ""
        return [value, weight, effect, interval, model, ""]


def effects(
    saved: SavedModel, rows: LabelledRows, at: Any = None, reference: Any = None, level: float = 0.95
) -> EffectTable:
    """Estimate every column's effects from these rows. The estimators' `effects` describes the arguments."""
    if isinstance(level, bool) or not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must be a number between 0 and 1, such as 0.95, not {level!r}")
    study = Study(saved, rows)
    _check(study)
    variables = sorted((x for x in study.variables if x.varies), key=lambda x: x.column.position)
    grids, references = _given(at, variables, "at"), _given(reference, variables, "reference")
    found, shown, interaction = [], {}, {}
    for variable in variables:
        name, (base, *others) = variable.column.name, references.get(variable, [variable.reference()])
        if others:
            raise ValueError(f"reference must give {name!r} one value, not {1 + len(others)}")
        grid = np.unique(np.append(grids[variable] if variable in grids else variable.grid(), base))
        listed = list(column_effects(study, variable, grid, base, level))
        found += [(row, own) for row, own, _ in listed]
        shown[name], interaction[name] = values_of(variable, np.array([base]))[0], max(x[2] for x in listed)
    weight = "rows" if rows.weights is None else "weight"
    return EffectTable(
        rows=[row for row, _ in found],
        model_effects=[own for _, own in found],
        reference=shown,
        interaction=interaction,
        dropped=tuple(x.column.name for x in variables if not x.is_used),
        level=float(level),
        ratio=saved.predictor.family.link.ratio,
        title=_title(study),
        unit="exposure" if study.has_exposure else weight,
        assumptions=_assumptions(study),
    )


def _check(study: Study) -> None:
    family = study.predictor.family
    if study.groups is not None and not np.ptp(study.groups):
        raise ValueError("groups names a single group, so no rows are independent of the rest")
    if study.lacks_events:
        raise ValueError("y has no events: every row (of positive weight) is censored")
    if not family.has_labels:
        family.check(study.y)
    elif absent := np.delete(np.asarray(study.predictor.classes), np.unique(study.y)).tolist():
        raise ValueError(f"y has no row of the class {absent[0]!r}, so its odds cannot be estimated")


def column_effects(
    study: Study, variable: Variable, grid: np.ndarray, reference: float, level: float
) -> Iterator[tuple[Any, float, float]]:
    """The rows for an increasing grid, each with the model's own effect and the share that it leaves out."""
    estimate, name = study.estimator(variable, grid, reference, level), variable.column.name
    values, weights = values_of(variable, grid), variable.weights_near(grid).tolist()
    is_other = ~np.isclose(grid, reference, rtol=0, atol=0, equal_nan=True)
    for output in study.outputs:
        curves, (shift, width) = estimate(output)
        effect = curves.mean + shift
        figures = np.where(is_other, [effect, effect - width, effect + width, curves.mean], 0.0)
        for value, weight, (*ends, own) in zip(values, weights, figures.T.tolist(), strict=True):
            row = EffectRow(name, value, weight, *ends)
            yield row if output.name is None else OutputRow._make([*row, output.name]), own, curves.left_out


def values_of(variable: Variable, grid: np.ndarray) -> list[Any]:
    """Numbers as they are, and anything else as text."""
    is_number, labels = variable.column.kind == "number" and not variable.column.word, variable.labels(grid)
    return [x if is_number and x == x else label for x, label in zip(grid.tolist(), labels, strict=True)]


def _given(given: Any, variables: list[Variable], parameter: str) -> dict[Variable, Any]:
    """The cells that `at` or `reference` gives to variables, which it names or finds by their positions."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise ValueError(f"{parameter} must be a dict by column, not {given!r}")
    known: dict[Any, Variable] = {x.column.position: x for x in reversed(variables)}
    known |= {x.column.name: x for x in variables}
    found = {}
    for key, values in given.items():
        variable = known.get(key if isinstance(key, Integral) and str(key) not in known else str(key))
        if variable is None:
            hint = nearest(str(key), [x.column.name for x in variables])
            raise ValueError(f"{parameter} names {key!r}, which is not a column that varies in X{hint}")
        found[variable] = variable.read(values, parameter)
    return found


def _title(study: Study) -> str:
    family, classes, output = study.predictor.family, study.predictor.classes, study.outputs[0]
    subject = f"the {family.link.scale}"
    if classes is not None:
        first = "each class" if output.name is not None else classes[output.place]
        subject = f"the odds of {first} against {classes[output.rivals[0]]}"
    elif family.quantiles:
        subject = "each quantile" if output.name is not None else f"the {family.quantiles[0]:g} quantile"
    elif study.has_exposure:
        subject = "the rate"
    elif family.link.multiplies:
        subject = family.link.multiplies
    return f"Effects on {subject}, with the other columns held fixed"


def _assumptions(study: Study) -> str:
    units = "rows" if study.groups is None else "groups"
    text = (
        "The estimates are refitted without the model's shrinkage. Each interval is approximate, holds for "
        f"its own value alone, and assumes independent {units}. None shows that a column is a cause."
    )
    if study.is_linear:
        text = f"The intervals are those of a linear model. They assume its form, and independent {units}."
    if any(column.word for column in study.predictor.columns):
        text += " The words were picked from many, so the training rows overstate them; new rows do not."
    return text
