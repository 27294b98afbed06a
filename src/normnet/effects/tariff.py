"""The table of effects as a sheet. For an additive model it holds all that a prediction needs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from normnet.effects.cycles import DAY
from normnet.effects.study import Output, Study
from normnet.effects.table import column_effects
from normnet.effects.variables import Variable
from normnet.explain.rows import scores_without_offset
from normnet.model import LabelledRows
from normnet.model.table import UNSEEN
from normnet.storage import SavedModel

_LEVEL = 0.95

Line = dict[str, Any]


def tariff(saved: SavedModel, rows: LabelledRows, roles: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The sheet's columns, as docs/effects.md lists them. `roles` may name an "exposure" and an "offset"."""
    study = Study(saved, rows, saved.positive)
    own, lines = _Additive(study) if study.is_additive else None, []
    if own:
        lines += [line for output in study.outputs for line in own.heading(output, roles)]
    for variable in sorted(
        (x for x in study.variables if x.is_used or x.varies), key=lambda x: x.column.position
    ):
        lines += _lines(study, variable, own if variable.is_used else None)
    order = {output.name: k for k, output in enumerate(study.outputs)}
    lines.sort(key=lambda line: order[line["output"]])
    sheet = {
        name: [line.get(name) for line in lines]
        for name in ("output", "column", "kind", "value", "x", "period", "weight", "model_effect")
    }
    estimates = np.array([line.get("estimate", [np.nan] * 3) for line in lines]).reshape(-1, 3).T
    names = ["estimated_effect", "lower_95", "upper_95"]
    if saved.predictor.family.link.ratio:
        names = ["model_factor", "estimated_factor", *names[1:]]
        with np.errstate(over="ignore"):
            estimates = np.exp([np.array(sheet["model_effect"], np.float64), *estimates])
    sheet |= {
        name: [y if y == y else None for y in x.tolist()] for name, x in zip(names, estimates, strict=True)
    }
    sheet["left_out"], optional = [line.get("left_out") for line in lines], ("output", "period", "left_out")
    return {name: x for name, x in sheet.items() if name not in optional or any(y is not None for y in x)}


def _lines(study: Study, variable: Variable, own: "_Additive | None") -> Iterator[Line]:
    """A variable's estimates and, given the additive model, the other values that a prediction may need."""
    reference = variable.reference()
    grid = np.unique(np.append(variable.grid(), reference))
    found = list(column_effects(study, variable, grid, reference, _LEVEL))
    extra = own.other_cells(variable, grid) if own else grid[:0]
    cells = np.append(grid, extra)
    places = _places(variable, cells)
    for k, output in enumerate(study.outputs):
        estimated = found[k * len(grid) : (k + 1) * len(grid)]
        effects = own.effects(variable, cells, output) if own else [model for _, model, _ in estimated]
        shared = {"output": output.name, "column": variable.column.name}
        lines = [shared | place | {"model_effect": x} for place, x in zip(places, effects, strict=True)]
        for line, (row, _, left_out) in zip(lines, estimated, strict=False):
            line["weight"] = float(f"{row.weight:.12g}")
            line["left_out"] = None if study.is_additive else round(left_out, 6)
            line |= {"estimate": row[3:6]} if row.upper < np.inf else {}
        for line in lines[len(grid) :]:
            if line["kind"] == "point":
                line |= {"kind": "knot"} | ({"value": None} if variable.cycle else {})
        yield from sorted(lines, key=lambda line: line.get("x", np.inf))
        if own and not variable.has_levels:
            yield from (shared | line for line in own.slopes(variable, cells, output))


def _places(variable: Variable, cells: np.ndarray) -> list[Line]:
    """Each cell's kind, its label and, on a scale, its number. A date counts days from 1970."""
    unit, cycle, places = DAY if variable.column.kind == "date" else 1.0, variable.cycle, []
    for cell, label in zip(cells.tolist(), variable.labels(cells), strict=True):
        place: Line = {"kind": "missing", "value": label}
        if cell == cell and variable.column.kind == "category":
            place["kind"] = "other" if cell == UNSEEN else "level"
        elif cell == cell:
            place |= {"kind": "point", "x": (cell % cycle.period if cycle else cell) / unit}
        places.append(place | {"period": cycle.period / unit if cycle else None})
    return places


class _Additive:
    """An additive model's own scores, before any limit, as one column leaves the row of all references."""

    def __init__(self, study: Study) -> None:
        self._study, self._predictor = study, replace(study.predictor, y_low=-np.inf, y_high=np.inf)
        self._row = np.array([[x.reference() for x in study.variables if x.is_used]])

    def _scores(self, values: np.ndarray, output: Output) -> np.ndarray:
        return self._study.score(output, scores_without_offset(self._predictor, values))

    def heading(self, output: Output, roles: Mapping[str, Any]) -> Iterator[Line]:
        """The base, with what the sum of the effects is; the roles that add to it; and its limits."""
        predictor, shared = self._study.predictor, {"output": output.name}
        meaning = predictor.family.link.scale
        if predictor.classes is not None:
            meaning = (
                f"log odds of {predictor.classes[output.place]} against {predictor.classes[output.rivals[0]]}"
            )
        base = float(self._scores(self._row, output)[0])
        yield shared | {"column": "(base)", "kind": "base", "value": meaning, "model_effect": base}
        for kind, text in (("exposure", "add its logarithm"), ("offset", "add it")):
            if roles.get(kind):
                yield shared | {"column": roles[kind], "kind": kind, "value": text}
        for kind, limits in (("lowest", predictor.y_low), ("highest", predictor.y_high)):
            if np.isfinite(limit := limits[0 if output.rivals else output.place]):
                yield shared | {"column": "(limit)", "kind": kind, "model_effect": float(limit)}
        if least := predictor.least_probability:
            yield shared | {"column": "(limit)", "kind": "least probability", "x": least}

    def effects(self, variable: Variable, cells: np.ndarray, output: Output) -> list[float]:
        values = np.repeat(self._row, len(cells) + 1, axis=0)
        values[1:, variable.place] = cells
        scores = self._scores(values, output)
        return (scores[1:] - scores[0]).tolist()

    def other_cells(self, variable: Variable, grid: np.ndarray) -> np.ndarray:
        """The levels, or the knots, that the grid lacks, and a gap."""
        column, features = variable.column, self._predictor.features
        bends = (features.source == variable.place) & ~features.is_flag
        cells = np.append(features.low[bends], features.high[bends])
        if column.word:  # an empty text has no words, so it takes the line for "no"
            return np.setdiff1d([0.0, 1.0], grid)
        if column.kind == "category":
            cells = np.append(np.arange(len(column.levels)), UNSEEN)
        elif variable.cycle:
            period = variable.cycle.period
            cells = np.append(cells, [0, period]).clip(0, np.nextafter(period, 0))
            grid = grid % period
        cells = np.unique(np.append(cells[np.isfinite(cells)], np.nan))
        return cells[~np.where(np.isnan(cells), np.isnan(grid).any(), np.isin(cells, grid))]

    def slopes(self, variable: Variable, cells: np.ndarray, output: Output) -> Iterator[Line]:
        """The slope beyond each end of a column that has a line without a limit there."""
        features, filled = self._predictor.features, cells[~np.isnan(cells)]
        own, step = features.source == variable.place, np.ptp(filled) or 1.0
        unit = DAY if variable.column.kind == "date" else 1.0
        ends = {"below": (features.low, filled.min(), -step), "above": (features.high, filled.max(), step)}
        for side, (limits, end, beyond) in ends.items():
            if np.isinf(limits[own]).any() and not variable.column.word:
                near, far = self.effects(variable, np.array([end, end + beyond]), output)
                yield {"kind": f"slope {side}", "model_effect": (far - near) / beyond * unit}
