"""Which of a model's columns have moved: two-sample tests of new rows against the training histograms.

A column's share of the false alarms is split among tests of each range of its values or each label, of its
gaps, and of its location and spread. They treat the training rows as a sample too, so they hold at any size.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from normnet.model import Column, Predictor
from normnet.model.histograms import FEWEST, Histogram
from normnet.model.table import stored_by_column
from normnet.wording import aligned, percent

NO_HISTOGRAMS = (
    "The model has no summaries of its training columns, so drift cannot be measured. Models from before "
    "normnet 0.3.0 lack them, and a new fit has them."
)
NO_MOVES = "No column that the model uses has moved by more than chance explains."
_LISTED = 15
_FALSE_ALARM = 0.05  # the chance of naming any column, on rows like the training ones
_NEGLIGIBLE = 0.02  # a smaller distance is not named, although millions of rows can prove it


class Move(NamedTuple):
    """How a column has moved."""

    p_value: float  # corrected for all the tests of the column
    distance: float  # the largest change in the share of rows in any range of values, or set of labels
    change: str  # the clearest change, in words


class Drift:
    """Counts new rows, a block at a time, in the bins of a model's histograms."""

    def __init__(self, predictor: Predictor, histograms: Sequence[Histogram] | None) -> None:
        by_name = {histogram.name: histogram for histogram in histograms or ()}
        self.is_measurable = histograms is not None and all(x.name in by_name for x in predictor.columns)
        self._columns = [(column, by_name[column.name]) for column in predictor.columns if self.is_measurable]
        # A category is counted by its codes, with the unseen one first.
        self._edges = [
            np.append(np.arange(len(x.levels)) - 0.5 if x.kind == "category" else histogram.edges, np.inf)
            for x, histogram in self._columns
        ]
        self._counts = [np.zeros(len(edges) + 1, np.int64) for edges in self._edges]

    def count(self, values: Any) -> None:
        """Add some rows, as `Predictor.read` gives them."""
        if not self.is_measurable:
            return
        for x, edges, counts in zip(stored_by_column(values), self._edges, self._counts, strict=True):
            counts += np.diff(np.sort(x).searchsorted(edges, side="right"), prepend=0, append=len(x))
            counts[edges.searchsorted(0)] += values.shape[0] - len(x)  # the zeros that are not stored

    def moves(self) -> dict[str, Move] | None:
        """The columns that have moved, the furthest first, or None if there are no histograms."""
        if not self.is_measurable:
            return None
        moved = []
        for (column, histogram), counts in zip(self._columns, self._counts, strict=True):
            if not counts.any():
                raise ValueError("X has no rows")
            # New rows may be like the training rows one by one, or like those that their weights stand for.
            compare = _compare_labels if column.kind == "category" else _compare_ranges
            readings = filter(None, (histogram.counts, histogram.weighted_counts))
            moves = [compare(column, histogram, np.array(x) / histogram.n_rows, counts) for x in readings]
            if all(
                x.p_value < _FALSE_ALARM / len(self._columns) and x.distance >= _NEGLIGIBLE for x in moves
            ):
                moved.append((column.header, moves[0]))
        furthest: dict[str, Move] = {}
        for name, move in sorted(moved, key=lambda item: -item[1].distance):
            furthest.setdefault(name, move)  # a text has a column for each of its words
        return furthest


def distances(moves: dict[str, Move] | None) -> dict[str, float] | None:
    """How far each column has moved."""
    return None if moves is None else {name: round(move.distance, 4) for name, move in moves.items()}


def move_lines(moves: dict[str, Move]) -> list[str]:
    """The furthest moves as lines of text, which are none if nothing has moved."""
    rows = [[name, percent(move.distance), move.change] for name, move in moves.items()]
    rest = [f"  and {len(rows) - _LISTED:,} more, which --json lists"] if len(rows) > _LISTED else []
    heading = "Columns that have moved since training, with the share of rows that moved:"
    return [heading, *aligned(rows[:_LISTED]), *rest] if rows else []


def _compare_ranges(column: Column, histogram: Histogram, old: np.ndarray, counts: np.ndarray) -> Move:
    """Compare every run of neighbouring bins, the gaps, and the ranks."""
    new, n_ranges = counts / counts.sum(), len(counts) - 1
    n_old, n_new = histogram.effective_rows(histogram.n_rows), histogram.effective_rows(counts.sum())
    starts, ends = np.triu_indices(n_ranges + 1, 1)
    starts, ends = np.append(n_ranges, starts), np.append(n_ranges + 1, ends)
    before, after = (total[ends] - total[starts] for total in np.cumsum([[0, *old], [0, *new]], axis=1))
    # A fifth of the level goes to the gaps, two to the ranges, and one each to the location and the spread.
    p_values = 5 * p_of_shares(before, n_old, after, n_new)
    p_values[1:] *= len(starts) / 2
    p_value = min(p_values.min(), 5 * _p_of_ranks(old * n_old, new * n_new))
    k = _change_to_name(after - before + 1e-9 * (ends - starts), p_values)  # of equal ranges, the widest
    limits = [-np.inf, *histogram.edges, np.inf]
    k = 0 if ends[k] - starts[k] == n_ranges else k  # a change in all the ranges together is one in the gaps
    where = _range_name(column, limits[starts[k]], limits[ends[k]]) if k else "missing"
    change = _in_words(where, before[k], after[k])
    if column.kind == "date" and ends[k] == n_ranges and after[k] > 0.5 > 10 * before[k]:
        change += ", as is usual for later rows"
    return Move(float(p_value), float(abs(after - before).max()), change)


def _compare_labels(column: Column, histogram: Histogram, shares: np.ndarray, counts: np.ndarray) -> Move:
    """Compare the share of each label, of the unseen labels together, and of the gaps."""
    new = counts / counts.sum()
    n_old, n_new = histogram.effective_rows(histogram.n_rows), histogram.effective_rows(counts.sum())
    # Only an upper limit is known for the share of a rare or unseen label, so only a rise can show.
    old = np.minimum(new, FEWEST * histogram.group_size / histogram.n_rows)
    codes = column.matcher.codes(list(histogram.labels)).astype(np.int64)
    old[1 + codes], old[0], old[-1] = shares[:-2], min(new[0], shares[-2]), shares[-1]
    # The labels share half of the level by their pooled counts, which is fair however many there may be.
    allowed = (old * n_old + new * n_new) / (n_old + n_new) / 2
    allowed[[0, -1]] = 1 / 4
    p_values = p_of_shares(old, n_old, new, n_new) / np.maximum(allowed, 1e-300)
    changes = new - old
    k = _change_to_name(changes, p_values)
    where = ["an unseen label", *map(repr, column.levels), "missing"][k]
    distance = max(changes[changes > 0].sum(), -changes[changes < 0].sum())
    limit = "at most " if k < len(new) - 1 and k - 1 not in codes and old[k] else ""
    return Move(float(p_values.min()), float(distance), _in_words(where, old[k], new[k], limit))


def _change_to_name(changes: np.ndarray, p_values: np.ndarray) -> int:
    """The largest change among those that are beyond chance. A rise counts more: it says where rows went."""
    sizes = np.maximum(1.5 * changes, -changes) + (p_values <= max(p_values.min(), _FALSE_ALARM))
    return int(np.argmax(sizes))


def _range_name(column: Column, low: float, high: float) -> str:
    """A range between two of a histogram's edges, in words. An end may be infinite."""
    if column.word and (low > 0 or high < 1):
        return f"{'with' if low > 0 else 'without'} the word {column.word!r}"
    ends = [value_name(column, x) for x in (low, high) if np.isfinite(x)]
    if len(ends) != 1:
        return " to ".join(ends)
    words = ("before", "after") if column.kind == "date" else ("below", "above")
    return f"{words[high == np.inf]} {ends[0]}"


def value_name(column: Column, value: float, digits: int = 12) -> str:
    """A number or a date, as `Predictor.read` gives it, in words."""
    if column.kind == "date":
        return str(np.datetime64(int(value), "s").astype("datetime64[D]"))
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:,.{digits}g}"


def _in_words(where: str, before: float, after: float, limit: str = "") -> str:
    return f"{where} in {percent(after)} of the rows, against {limit}{percent(before)} in training"


def p_of_shares(first: Any, n_first: float, second: Any, n_second: float) -> np.ndarray:
    """Two-sided p-values that shares of two samples are equal: the G-test with Yates's correction.

    It is close to Fisher's exact test far into the tails, and takes sizes that are not whole numbers.
    """
    pooled = (first * n_first + second * n_second) / (n_first + n_second)
    excess = (first - pooled) * n_first
    excess = np.sign(excess) * np.maximum(abs(excess) - 0.5, 0)
    expected = np.array(
        [pooled * n_first, (1 - pooled) * n_second, (1 - pooled) * n_first, pooled * n_second]
    )
    observed = expected + np.array([excess, excess, -excess, -excess])
    ratios = np.maximum(observed, 1e-300) / np.maximum(expected, 1e-300)
    return _normal_tails(np.sqrt(np.maximum(2 * (observed * np.log(ratios)).sum(axis=0), 0)))


def _p_of_ranks(old: np.ndarray, new: np.ndarray) -> float:
    """The lesser p-value of Wilcoxon's and of Ansari and Bradley's test, on the counts other than gaps.

    There is no correction for ties, which errs towards silence where a normal approximation would be poor.
    """
    old, new = old[:-1], new[:-1]
    if min(old.sum(), new.sum()) < 1:
        return 1.0
    ends = 2 * np.append(0, np.cumsum(old + new)) / (old + new).sum() - 1  # pooled ranks, from -1 to 1
    # Each bin's mean of the rank and of twice its size. Untied, both would have a variance of 1 / 3.
    scores = np.diff([ends**2 / 2, ends * abs(ends)]) / np.maximum(np.diff(ends), 1e-12)
    difference = abs(scores @ (new / new.sum() - old / old.sum())).max()
    return float(_normal_tails(difference / np.sqrt((1 / old.sum() + 1 / new.sum()) / 3)))


def _normal_tails(z: Any) -> np.ndarray:
    """An upper bound on the chance that a normal variable is beyond -z or z, within 4% from z = 2 on."""
    return np.minimum(np.exp(-(z**2) / 2) * np.sqrt(8 / np.pi) / (z + np.sqrt(z**2 + 8 / np.pi)), 1.0)
