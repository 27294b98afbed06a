"""Divide rows by each of a pricing model's main columns, to compare what was observed and expected."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from normnet.model import Column, dense
from normnet.model.histograms import Histogram, range_bins
from normnet.report.drift import range_name
from normnet.report.metrics import STANDARDS
from normnet.report.summary import used_columns
from normnet.storage import SavedModel

_COLUMNS = 30  # the most important ones
_LABELS = 30  # the commonest ones


class Segments(NamedTuple):
    """One column's ranges or labels, and each row's index among them."""

    names: list[str]
    codes: np.ndarray


class Segmenter:
    """Divides blocks of rows at the edges of the model's histograms or, if it has none, the first block's."""

    def __init__(self, saved: SavedModel) -> None:
        predictor = saved.predictor
        places = {column.name: k for k, column in enumerate(predictor.columns) if not column.word}
        is_pricing = STANDARDS[predictor.family.name].bins == "rate"
        main = [x for x in used_columns(saved) if is_pricing and x.name in places][:_COLUMNS]
        self._columns = {places[x.name]: predictor.columns[places[x.name]] for x in main}
        self._histograms = {x.name: x for x in saved.histograms or ()}
        self._parts: dict[str, list[Segments]] = {x.name: [] for x in main}

    def add(self, values: Any) -> "Segmenter":
        """Add some rows, as `Predictor.read` gives them."""
        for k, column in self._columns.items():
            x = dense(values[:, [k]])[:, 0]
            if column.name not in self._histograms:
                self._histograms[column.name] = Histogram.of(column, x)
            self._parts[column.name].append(_divide(column, self._histograms[column.name], x))
        return self

    def segments(self) -> dict[str, Segments]:
        """Each column's segments of all the rows so far."""
        parts = self._parts.items()
        return {name: Segments(x[0].names, np.concatenate([part.codes for part in x])) for name, x in parts}


def _divide(column: Column, histogram: Histogram, x: np.ndarray) -> Segments:
    if column.kind != "category":
        names = [range_name(column, *ends) for ends in pairwise([-np.inf, *histogram.edges, np.inf])]
        return Segments([*names, "missing"], range_bins(histogram.edges, x).astype(np.uint8))
    commonest: Sequence[int] = sorted(np.argsort(histogram.counts[:-2], kind="stable")[-_LABELS:])
    names = [histogram.labels[k] for k in commonest]
    places = np.full(len(column.levels) + 1, len(names), np.uint8)  # the last is for an unseen label
    places[column.matcher.codes(names).astype(int)] = np.arange(len(names))
    codes = np.where(np.isnan(x), len(names) + 1, places[np.nan_to_num(x, nan=-1).astype(int)])
    return Segments([*names, "other labels", "missing"], codes.astype(np.uint8))
