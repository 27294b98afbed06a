"""Divide rows by each of a pricing model's main columns, to compare what was observed and expected."""

from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np

from normnet.model import Column, dense
from normnet.model.histograms import Histogram, range_bins
from normnet.report.drift import value_name
from normnet.report.metrics import STANDARDS
from normnet.report.summary import main_effects
from normnet.storage import SavedModel

_COLUMNS = 30  # the most important ones
_LABELS = 30  # the commonest ones
_THINNEST = 0.005  # the least share of the training rows in the first or the last range


class Segments(NamedTuple):
    """One column's ranges or labels, and each row's index among them."""

    names: list[str]
    codes: np.ndarray


class Segmenter:
    """Divides blocks of rows at the edges of the model's histograms or, if it has none, the first block's."""

    def __init__(self, saved: SavedModel) -> None:
        predictor = saved.predictor
        self._columns = {x.name: (k, x) for k, x in enumerate(predictor.columns)}
        is_pricing = STANDARDS[predictor.family.name].bins == "rate"
        names = main_effects(saved)[:_COLUMNS] if is_pricing else []
        self._histograms = {x.name: x for x in saved.histograms or ()}
        self._codes: dict[str, list[np.ndarray]] = {name: [] for name in names}
        self._ends = {name: np.full((2, _LABELS + 2), np.nan) for name in names}  # each range's own values

    def add(self, values: Any) -> Self:
        """Add some rows, as `Predictor.read` gives them."""
        for name, parts in self._codes.items():
            k, column = self._columns[name]
            x = dense(values[:, [k]])[:, 0]
            if name not in self._histograms:
                self._histograms[name] = Histogram.of(column, x)
            parts.append(_divide(column, self._histograms[name], x))
            np.fmin.at(self._ends[name][0], parts[-1], x)
            np.fmax.at(self._ends[name][1], parts[-1], x)
        return self

    def segments(self) -> dict[str, Segments]:
        """Each column's segments of all the rows so far."""
        return {name: Segments(self._names(name), np.concatenate(x)) for name, x in self._codes.items()}

    def _names(self, name: str) -> list[str]:
        column = self._columns[name][1]
        if column.word:
            return ["no", "yes"]
        if column.kind == "category":
            return [*_commonest(self._histograms[name]), "other labels", "missing"]
        ranges = [np.unique(ends[~np.isnan(ends)]) for ends in self._ends[name].T]
        return [" to ".join(value_name(column, x, 6) for x in ends) or "missing" for ends in ranges]


def _commonest(histogram: Histogram) -> list[str]:
    return [histogram.labels[k] for k in sorted(np.argsort(histogram.counts[:-2], kind="stable")[-_LABELS:])]


def _divide(column: Column, histogram: Histogram, x: np.ndarray) -> np.ndarray:
    """Each value's segment. The other labels, and then the gaps, come last."""
    if column.word:
        return x.astype(np.uint8)
    if column.kind != "category":
        below = np.cumsum(histogram.counts[:-2])
        is_inner = np.minimum(below, sum(histogram.counts[:-1]) - below) >= _THINNEST * histogram.n_rows
        return range_bins(list(compress(histogram.edges, is_inner)), x).astype(np.uint8)
    labels = _commonest(histogram)
    places = np.full(len(column.levels) + 2, len(labels), np.uint8)  # ends with a gap, then an unseen label
    places[column.matcher.codes(labels).astype(int)], places[-2] = np.arange(len(labels)), len(labels) + 1
    return places[np.nan_to_num(x, nan=-2).astype(int)]
