"""Partial dependence: the mean prediction as one column is varied and the others stay as they are."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from normnet.effects.cycles import SplitDates
from normnet.effects.study import Study
from normnet.explain.explanation import cell_texts
from normnet.explain.rows import sample_rows, scores_without_offset, weights_and_offset
from normnet.model import Column, LabelledRows, dense
from normnet.report.findings import only_gaps
from normnet.storage import SavedModel
from normnet.wording import nearest, plural

NAMED_LEVELS = 60  # more labels than this cannot be read in one picture
_READ_ROWS, _READ_CELLS = 20_000, 4_000_000  # for the grid and the rug
_BAND_ROWS = 100_000
_AVERAGED_ROWS = 200
_PREDICTIONS = 100_000  # for one effect, so that a category of many levels is averaged over fewer rows
_GRID, _RUG = 40, 200
_SERIES = 4  # the outputs that are drawn
_LEVEL = 0.95


class Effect(NamedTuple):
    """One column's partial dependence. `mean`, `low` and `high` are (values, outputs or classes)."""

    column: Column
    title: str
    grid: np.ndarray  # the column's values; a NaN at the end stands for a gap
    labels: list[str] | None  # for the values, unless they lie on a scale
    mean: np.ndarray
    low: np.ndarray  # with `high`, the band of the output that moves most; NaN elsewhere
    high: np.ndarray
    shown: list[int]  # the outputs to draw: those that move most
    rug: np.ndarray  # quantiles of the column, or with `labels` the share of the rows at each value
    is_cycle: bool = False  # whether the values are a date's hours, weekdays or months


class Varied(NamedTuple):
    """Typical rows, with one column set to each value of a grid."""

    scores: np.ndarray  # (values, rows, outputs)
    weights: np.ndarray


class Dependence:
    """Computes effects on a sample of `rows`. With their targets, the bands are confidence bands.

    In its `predictor`, each cycle of a date is a column of its own.
    """

    def __init__(self, saved: SavedModel, rows: LabelledRows) -> None:
        self.dates, self.positive = SplitDates(saved.predictor), saved.positive
        self.predictor = predictor = self.dates.predictor
        values = self.dates.widen(saved.predictor.read(rows.table))
        n, most = values.shape[0], int(np.clip(_READ_CELLS // max(values.shape[1], 1), 1000, _READ_ROWS))
        weights, offset = weights_and_offset(predictor, n, rows.weights, rows.offset)
        chosen, self.weights = sample_rows(weights, most)
        self.values, self.offset = dense(values[chosen]), offset[chosen]
        self.scores = scores_without_offset(predictor, self.values) + self.offset
        if predictor.has_exposure:  # effects are drawn per unit of exposure, so each row counts by its own
            sizes = self.weights * np.exp(self.offset[:, 0])
            self.weights, self.offset = sizes / sizes.sum(), self.offset - self.offset[:, :1]
        self._places = {column.name: k for k, column in enumerate(predictor.columns)}
        self._only_gaps, self._study = only_gaps(predictor), None
        if rows.y is not None:
            is_sampled = np.isin(np.arange(n), sample_rows(weights, _BAND_ROWS)[0])
            study = Study(saved, replace(rows, weights=weights * is_sampled))
            self._study = None if study.lacks_events else study

    @property
    def band(self) -> str:
        """What the band covers."""
        if self._study is None:
            return "the spread of 80% of the rows' own curves, not a confidence interval"
        rows = plural(len(self._study.y), "row")
        return f"approximate {_LEVEL:.0%} pointwise confidence band, re-estimated from {rows}"

    def measure(self, target: str | None = None) -> str:
        """What the height of an effect is, such as "mean predicted price"."""
        classes = self.predictor.classes
        if self.predictor.family.is_censored:
            return "mean log relative hazard"
        if self.predictor.has_exposure:
            return f"predicted rate of {target}" if target else "predicted rate"
        if classes is None:
            return f"mean predicted {target}" if target else "mean prediction"
        return "mean probability" + (f" of {classes[self.positive]}" if len(classes) == 2 else "")

    def place(self, name: str) -> int:
        """The named column's index among those that the predictor reads."""
        if name not in self._places:
            raise ValueError(
                f"the model does not use a column {name!r}{nearest(str(name), list(self._places))}"
            )
        return self._places[name]

    def effects(self, names: list[str]) -> list[Effect]:
        """The named columns' effects, with each date's cycles after its trend."""
        places = [k for name in names for k in np.flatnonzero(self.dates.parents == self.place(name))]
        is_read = np.isin(places, self.predictor.features.source)  # a date may act by its cycles alone
        return [self.effect(self.predictor.columns[k].name) for k in np.array(places, int)[is_read]]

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
            if self._study is None:
                ends = self._spread(curves[..., main], weights)
            else:
                ends = self._confidence(self._study, k, grid, varied.scores, main) @ weights
            low[:, main], high[:, main] = ends
        column, title, is_cycle = self.predictor.columns[k], self.dates.title(k), self.dates.periods[k] > 0
        return Effect(column, title, grid, labels, mean, low, high, shown, rug, is_cycle)

    def grid(self, k: int) -> tuple[np.ndarray, list[str] | None, np.ndarray]:
        """The values to give column k, their labels unless they lie on a scale, and the rug."""
        column, cells = self.predictor.columns[k], self.values[:, k]
        is_gap = np.isnan(cells)
        filled, weights = cells[~is_gap], self.weights[~is_gap]
        seen, gap = np.unique(filled), [np.nan] if is_gap.any() else []
        if cycle := self.dates.cycle(k, self.values):
            shares: np.ndarray = np.bincount(cycle.nearest(filled), weights, len(cycle.labels))
            shown = shares > 0 if shares.any() else np.ones(len(shares), bool)
            return cycle.moments[shown], list(np.array(cycle.labels)[shown]), shares[shown]
        if self._only_gaps[k] or (not len(seen) and column.kind != "category"):
            shares = np.array([weights.sum(), 1 - weights.sum()])
            return (
                np.array([np.median(filled) if len(seen) else 0, np.nan]),
                ["(filled)", "(missing)"],
                shares,
            )
        if column.kind == "category" or (len(seen) <= 2 and column.kind == "number"):
            values = np.union1d(seen, np.arange(len(column.levels)))
            grid = np.concatenate([values, gap])
            shares = np.bincount(np.searchsorted(values, cells), self.weights, len(grid))
            return grid, cell_texts(column, grid).tolist(), shares
        shares = np.linspace(0.01, 0.99, _RUG)
        rug = np.quantile(filled, shares, weights=weights, method="inverted_cdf")
        if rug[0] < rug[-1]:
            seen = seen[(rug[0] <= seen) & (seen <= rug[-1])]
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
        return Varied(self.dates.varied(typical[rows], k, grid) + self.offset[rows], weights)

    def response(self, scores: np.ndarray) -> np.ndarray:
        """Predictions or probabilities from scores (values, rows, outputs)."""
        return self.predictor.response(scores.reshape(-1, scores.shape[-1])).reshape(*scores.shape[:2], -1)

    def shown(self, mean: np.ndarray) -> list[int]:
        """The outputs worth drawing: the subject of two classes, or else the four that move most."""
        if self.predictor.family.link.is_log_odds:
            return [self.positive]
        return sorted(np.argsort(-np.ptp(mean, axis=0), kind="stable")[:_SERIES].tolist())

    def _spread(self, curves: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The outer deciles of the rows' curves (values, rows), each moved to the mean's level."""
        levels = curves.mean(axis=0)
        levelled = curves - levels + levels @ weights
        ends = np.quantile(levelled, [0.1, 0.9], axis=1, weights=weights, method="inverted_cdf")
        return ends if self.predictor.classes is None else ends.clip(0, 1)

    def _confidence(self, study: Study, k: int, grid: np.ndarray, scores: np.ndarray, j: int) -> np.ndarray:
        """The rows' curves (2, values, rows) of output j, with its score at each end of its interval."""
        shift, width = study.estimator(study.variables[k], grid, None, _LEVEL)(study.against_rest(j))[1]
        width[np.isinf(width)] = np.nan
        # Two classes have one score, with which the first of them falls.
        sign, output = (1 if j else -1, 0) if self.predictor.family.link.is_log_odds else (1, j)
        ends = np.array([scores, scores])
        ends[..., output] += sign * np.array([shift - width, shift + width])[..., None]
        if self.predictor.family.link.sorts:  # a quantile's band may cross the other quantiles
            return ends[..., j]
        return np.array([self.response(end)[..., j] for end in ends])
