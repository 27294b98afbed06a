"""Partial dependence: the mean prediction as one column is varied and the others stay as they are."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from normnet.explain.explanation import cell_texts
from normnet.explain.rows import sample_rows, scores_without_offset, weights_and_offset
from normnet.model import Column, LabelledRows, dense
from normnet.report import bands
from normnet.report.evaluation import family_targets
from normnet.report.findings import only_gaps
from normnet.report.metrics import rarer_class
from normnet.report.summary import used_columns
from normnet.report.words import nearest, plural
from normnet.storage import SavedModel

NAMED_LEVELS = 60  # more labels than this cannot be read in one picture
_READ_ROWS, _READ_CELLS = 20_000, 4_000_000  # for the grid, the rug and the band
_AVERAGED_ROWS = 200
_PREDICTIONS = 100_000  # for one effect, so that a category of many levels is averaged over fewer rows
_GRID, _RUG = 40, 200
_SERIES = 4  # the outputs that are drawn
_Z = 1.96
_NUDGE = 1e-3  # the change in a score by which the slope of the response is measured
_DRAWN_CYCLES = 6  # the most turns of a day, week or year that the grid can follow


class Effect(NamedTuple):
    """One column's partial dependence. `mean`, `low` and `high` are (values, outputs or classes)."""

    column: Column
    grid: np.ndarray  # the column's values; a NaN at the end stands for a gap
    labels: list[str] | None  # for the values, unless they lie on a scale
    mean: np.ndarray
    low: np.ndarray  # with `high`, the band of the output that moves most; NaN elsewhere
    high: np.ndarray
    shown: list[int]  # the outputs to draw: those that move most
    rug: np.ndarray  # quantiles of the column, or with `labels` the share of the rows at each value


class Varied(NamedTuple):
    """Typical rows, with one column set to each value of a grid."""

    scores: np.ndarray  # (values, rows, outputs)
    weights: np.ndarray
    rows: np.ndarray  # their places in `Dependence.values`


class Dependence:
    """Computes effects on a sample of `rows`. With their targets, the bands are confidence bands."""

    def __init__(self, saved: SavedModel, rows: LabelledRows) -> None:
        self.predictor = predictor = saved.predictor
        values = predictor.read(rows.table)
        n, most = values.shape[0], int(np.clip(_READ_CELLS // max(values.shape[1], 1), 1000, _READ_ROWS))
        weights, offset = weights_and_offset(predictor, n, rows.weights, rows.offset)
        chosen, self.weights = sample_rows(weights, most)
        self.values, self.offset = dense(values[chosen]), offset[chosen]
        self.scores = scores_without_offset(predictor, self.values) + self.offset
        self._places = {column.name: k for k, column in enumerate(predictor.columns)}
        self._numeric = [self._places[x.name] for x in used_columns(saved) if x.kind != "category"]
        self._only_gaps = only_gaps(predictor)
        self.evidence = None
        if rows.y is not None:
            y = family_targets(predictor, rows)[chosen]
            groups = None if rows.groups is None else rows.groups[chosen]
            optimism = self._optimism(saved, y)
            self.evidence = bands.Evidence(predictor.family, y, self.scores, self.weights, groups, optimism)
            if predictor.family.is_censored:
                self.evidence = bands.as_events(self.evidence)

    @property
    def band(self) -> str:
        """What the band covers."""
        if self.evidence is None:
            return "the spread of 80% of the rows' own curves, not a confidence interval"
        # A quantile's standard error needs the noise's density, whose estimate costs some coverage.
        level = 95 if self.predictor.family.is_smooth else 90
        rows = plural(len(self.values), "row")
        return f"approximate {level}% pointwise confidence band, re-estimated from {rows}"

    def measure(self, target: str | None = None) -> str:
        """What the height of an effect is, such as "mean predicted price"."""
        classes = self.predictor.classes
        if self.predictor.family.is_censored:
            return "mean log relative hazard"
        if classes is None:
            return f"mean predicted {target}" if target else "mean prediction"
        return "mean probability" + (f" of {classes[self.rarer]}" if len(classes) == 2 else "")

    @cached_property
    def rarer(self) -> int:
        """Which of two classes is the less likely in these rows."""
        return rarer_class(self.weights[:, None] * self.predictor.response(self.scores))

    def _optimism(self, saved: SavedModel, y: np.ndarray) -> float:
        """By what factor a model that has seen these rows understates their noise, and at least 1."""
        family, path = self.predictor.family, saved.path
        if path is None or path.metric != family.metric:
            return 1.0
        here = float(family.error(self.weights @ family.loss(y, self.scores)))
        ratio = path.errors[path.best] / here if here > 0 else 1.0
        # The other metrics already scale as a variance does.
        is_in_units = family.metric in ("RMSE", "pinball loss")
        return float(np.fmax(ratio**2 if is_in_units else ratio, 1.0))

    def place(self, name: str) -> int:
        """The named column's index among those that the predictor reads."""
        if name not in self._places:
            raise ValueError(
                f"the model does not use a column {name!r}{nearest(str(name), list(self._places))}"
            )
        return self._places[name]

    def effect(self, name: str) -> Effect:
        """The named column's effect, with its band."""
        k = self.place(name)
        grid, labels, rug = self.grid(k)
        varied = self.varied(k, grid)
        curves, weights = self.response(varied.scores), varied.weights
        mean = np.einsum("grk,r->gk", curves, weights)
        shown = self.shown(mean)
        main = max(shown, key=lambda j: np.ptp(mean[:, j]))
        low, high = np.full((2, *mean.shape), np.nan)
        if labels is None or len(labels) <= NAMED_LEVELS:
            if self.evidence is None:
                ends = self._spread(curves[..., main], weights)
            else:
                ends = self._confidence(self.evidence, k, grid, labels is None, varied, main) @ weights
            # The first of two classes falls as the score rises, so the ends may come in either order.
            low[:, main], high[:, main] = np.sort(ends, axis=0)
        return Effect(self.predictor.columns[k], grid, labels, mean, low, high, shown, rug)

    def grid(self, k: int) -> tuple[np.ndarray, list[str] | None, np.ndarray]:
        """The values to give column k, their labels unless they lie on a scale, and the rug."""
        column, cells = self.predictor.columns[k], self.values[:, k]
        is_gap = np.isnan(cells)
        filled, weights = cells[~is_gap], self.weights[~is_gap]
        seen, gap = np.unique(filled), [np.nan] if is_gap.any() else []
        if self._only_gaps[k] or (not len(seen) and column.kind != "category"):
            shares = np.array([weights.sum(), 1 - weights.sum()])
            return np.array([seen[0] if len(seen) else 0, np.nan]), ["(filled)", "(missing)"], shares
        if column.kind == "category" or (len(seen) <= 2 and column.kind == "number"):
            values = np.union1d(seen, np.arange(len(column.levels)))
            grid = np.concatenate([values, gap])
            shares = np.bincount(np.searchsorted(values, cells), self.weights, len(grid))
            return grid, cell_texts(column, grid).tolist(), shares
        shares = np.linspace(0.01, 0.99, _RUG)
        rug = np.quantile(filled, shares, weights=weights, method="inverted_cdf")
        if len(seen) > _GRID:
            # Quantiles follow the rows, and even steps fill the stretches between them.
            seen = np.union1d(rug[:: _RUG // _GRID], np.linspace(rug[0], rug[-1], _GRID // 2))
        return np.concatenate([seen, gap]), None, np.unique(rug)

    def varied(self, k: int, grid: np.ndarray, fixed: dict[int, float] | None = None) -> Varied:
        """Score typical rows with column k at each value, and the `fixed` columns at theirs."""
        rows, weights, typical = np.arange(len(self.values)), self.weights, self.values.copy()
        for j, value in {k: grid[len(grid) // 2], **(fixed or {})}.items():
            typical[:, j] = value
        most = int(np.clip(_PREDICTIONS // len(grid), 4, _AVERAGED_ROWS))
        if len(rows) > most:
            # Even steps through the rows, in the order of what the other columns give, make a typical sample.
            others = scores_without_offset(self.predictor, typical) + self.offset
            order = np.argsort(others[:, 0], kind="stable")
            rows = order[np.searchsorted(np.cumsum(weights[order]), (np.arange(most) + 0.5) / most)]
            weights = np.full(most, 1 / most)
        typical, scores, cycle = typical[rows], [], self._averaged_cycle(k, grid)
        for some in np.array_split(grid, 1 + len(grid) * typical.size // _READ_CELLS):
            values = np.tile(typical, (len(some), 1))
            values[:, k] = np.repeat(some, len(rows))
            if cycle:  # each row moves by whole cycles, so it keeps its own weekday and hour
                away = np.tile(self.values[rows, k], len(some)) - values[:, k]
                values[:, k] += np.nan_to_num((away + cycle / 2) % cycle - cycle / 2)
            scores.append(scores_without_offset(self.predictor, values))
        stacked = np.concatenate(scores).reshape(len(grid), len(rows), -1)
        return Varied(stacked + self.offset[rows], weights, rows)

    def _averaged_cycle(self, k: int, grid: np.ndarray) -> float:
        """The longest of date k's periods that is too short to draw on the grid, or 0."""
        features, filled = self.predictor.features, grid[~np.isnan(grid)]
        periods = features.period[features.source == k]
        span = np.ptp(filled) if len(filled) else 0.0
        return float(periods[_DRAWN_CYCLES * periods < span].max(initial=0))

    def response(self, scores: np.ndarray) -> np.ndarray:
        """Predictions or probabilities from scores (values, rows, outputs)."""
        return self.predictor.response(scores.reshape(-1, scores.shape[-1])).reshape(*scores.shape[:2], -1)

    def shown(self, mean: np.ndarray) -> list[int]:
        """The outputs worth drawing: the rarer of two classes, or else the four that move most."""
        if self.predictor.family.link.is_log_odds:
            return [self.rarer]
        return sorted(np.argsort(-np.ptp(mean, axis=0), kind="stable")[:_SERIES].tolist())

    def _spread(self, curves: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The outer deciles of the rows' curves (values, rows), each moved to the mean's level."""
        levels = curves.mean(axis=0)
        levelled = curves - levels + levels @ weights
        ends = np.quantile(levelled, [0.1, 0.9], axis=1, weights=weights, method="inverted_cdf")
        return ends if self.predictor.classes is None else ends.clip(0, 1)

    def _confidence(
        self, evidence: bands.Evidence, k: int, grid: np.ndarray, is_scale: bool, varied: Varied, j: int
    ) -> np.ndarray:
        """The rows' curves (2, values, rows) of output j, with the score's correction at each of its ends."""
        cells, scores = self.values[:, k], varied.scores
        if self._only_gaps[k]:
            cells = np.where(np.isnan(cells), np.nan, grid[0])
        basis, on_grid = (
            bands.spline_basis(evidence, cells, grid) if is_scale else bands.level_basis(cells, grid)
        )
        lines = bands.controls(self.values[:, [other for other in self._numeric if other != k]])
        output = min(j, scores.shape[-1] - 1)  # two classes have one score

        def moved(shift: np.ndarray | float) -> np.ndarray:
            shifted = scores.copy()
            shifted[..., output] += np.reshape(shift, (-1, 1))
            return self.response(shifted)[..., j]

        # A change in another column's effect moves the mean through the rows whose response can move.
        pull = (np.abs(moved(_NUDGE) - moved(0.0)) + 1e-300) * varied.weights
        typical = np.broadcast_to(lines[varied.rows], (*pull.shape, lines.shape[1]))
        terms = bands.control_terms(cells, grid[:, None], typical, is_scale)
        centres = np.einsum("gr,grt->gt", pull / pull.sum(axis=1, keepdims=True), terms)
        design = np.hstack([basis, bands.control_terms(cells, cells, lines, is_scale)])
        shift, se = bands.correction(evidence, output, design, np.hstack([on_grid, centres]))
        shift[on_grid @ basis.sum(axis=0) == 0] = np.nan  # no row has that value
        return np.array([moved(shift - _Z * se), moved(shift + _Z * se)])
