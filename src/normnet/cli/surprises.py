"""Counts of the cells in new rows that are unlike any that the model learnt from, and their drift."""

from collections import Counter
from math import inf
from typing import Any

import numpy as np

from normnet.export import SavedModel
from normnet.model import Predictor, Table
from normnet.model.table import UNSEEN, expects_levels
from normnet.report.drift import NO_HISTOGRAMS, Drift, distances, move_lines
from normnet.wording import listed, plural


class Surprises:
    def __init__(self, saved: SavedModel) -> None:
        # For a column without the training rows' range, the model's own limits serve.
        predictor, ranges = saved.predictor, saved.notes.get("ranges", {})
        self.n_rows, self._drift = 0, Drift(predictor, saved.histograms)
        self._columns = predictor.columns
        limits = [ranges.get(x.name) or _limits(predictor, k) for k, x in enumerate(predictor.columns)]
        self._low, self._high = np.reshape(limits, (-1, 2)).T
        self._is_category = np.array([column.kind == "category" for column in self._columns], bool)
        self._range = "the training rows' range" if ranges else "the range that the model responds to"
        self._counts: dict[str, Counter[str]] = {
            kind: Counter() for kind in ("unseen", "out_of_range", "missing")
        }
        self._examples: dict[str, str] = {}
        self._n_blank, self._first_blank = 0, 0

    def count(self, table: Table, values: np.ndarray, rows: np.ndarray) -> None:
        """`rows` are the numbers that the rows have in their file."""
        self.n_rows += len(values)
        self._drift.count(values)
        if self._columns and len(blank := rows[np.isnan(values).all(axis=1)]):
            self._n_blank, self._first_blank = self._n_blank + len(blank), self._first_blank or blank[0]
        unseen = (values == UNSEEN) & expects_levels(self._columns)
        outside = ((values < self._low) | (values > self._high)) & ~self._is_category
        for counts, flags in zip(self._counts.values(), (unseen, outside, np.isnan(values)), strict=True):
            counts.update(
                {x.name: int(n) for x, n in zip(self._columns, flags.sum(axis=0), strict=True) if n}
            )
        for k in np.flatnonzero(unseen.any(axis=0)):
            name = self._columns[k].name
            source = table.source((table.names or []).index(name))
            self._examples.setdefault(name, str(source.cell(int(unseen[:, k].argmax()))))

    def counts(self) -> dict[str, Any]:
        by_column = {kind: dict(counts) for kind, counts in self._counts.items()}
        return {
            "n_rows": self.n_rows,
            "n_blank": self._n_blank,
            **by_column,
            "drift": distances(self._drift.moves()),
        }

    def sentences(self) -> list[str]:
        headings = {
            "unseen": "Unseen categories (new, or too rare in training)",
            "out_of_range": f"Outside {self._range}",
            "missing": "Gaps",
        }
        lines = [
            f"{headings[kind]}: {listed(self._item(kind, name, n) for name, n in counts.most_common())}."
            for kind, counts in self._counts.items()
            if counts
        ]
        if self._n_blank:
            lines.append(
                f"Predicted from nothing but gaps: {plural(self._n_blank, 'row')}, first row "
                f"{self._first_blank}. If that is a note and not data, --skip-row leaves it out."
            )
        moves = self._drift.moves()
        return [*lines, *([NO_HISTOGRAMS] if moves is None else move_lines(moves))]

    def _item(self, kind: str, name: str, n: int) -> str:
        example = f" (such as {self._examples[name][:40]!r})" if kind == "unseen" else ""
        return f"{plural(n, 'row')} of {name}{example}"


def _limits(predictor: Predictor, k: int) -> tuple[float, float]:
    """Return the values of column k below and above which the model's predictions are level."""
    features = predictor.features
    own = (features.source == k) & ~features.is_flag & (features.period == 0)
    return (features.low[own].min(), features.high[own].max()) if own.any() else (-inf, inf)
