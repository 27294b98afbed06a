"""Histograms of the training columns, which new rows are compared with to find drift."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import floor, log10
from typing import Any, Self

import numpy as np

from normnet.model.predictor import Predictor
from normnet.model.table import UNSEEN, Column, Table

FEWEST = 5  # rows, or groups, in any range or label that is saved, so that none points to one of them
# The tails are cut finely, so that a few rows in other units already stand out.
_QUANTILES = np.array([0, 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1])
_ROUNDING = 1e-13  # values that differ by a smaller share, as 0.1 + 0.2 and 0.3 do, are the same
_MOST_CELLS = 1 << 22  # that are read at once
_CELLS_PER_ENTRY, _FEWEST_SAMPLED = 10, 2000  # size the sample of a sparse matrix's rows


@dataclass(frozen=True)
class Histogram:
    """How many training rows had each range of a column's values, or each of its common labels.

    Attributes
    ----------
    name : str
        The column's name.
    edges : tuple of float
        For numbers and dates, the round values between the ranges. None is a training value.
    labels : tuple of str
        For a category, the labels of at least five rows, or groups.
    counts : tuple of int
        The rows in each range or with each label, and last those with a gap. A category has one more count
        before the last: the rows whose label is so rare that they stand for those with an unseen one.
    weighted_counts : tuple of float
        The same by sample weight, with the weights scaled to a mean of 1. It is empty if they were equal.
    n_rows : int
        The rows that were counted: those of positive weight or, of a very sparse matrix, a sample.
    group_size : float
        The mean size of a row's group, which is 1 without groups.
    correlation : float
        How alike the column is within a group, from 0 to 1.
    """

    name: str
    edges: tuple[float, ...]
    labels: tuple[str, ...]
    counts: tuple[int, ...]
    weighted_counts: tuple[float, ...]
    n_rows: int
    group_size: float = 1.0
    correlation: float = 0.0

    @classmethod
    def of(
        cls,
        column: Column,
        x: np.ndarray,
        weights: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> Self:
        """Count a column's values `x`, as `Predictor.read` gives them. `groups` are numbered from 0."""
        edges, labels = tuple[float, ...](), tuple[str, ...]()
        if column.kind == "category":
            common, bins = _label_bins(x, len(column.levels), groups)
            labels, n_bins = tuple(column.levels[code] for code in common), len(common) + 2
        else:
            edges = _edges(x, groups)
            bins, n_bins = range_bins(edges, x), len(edges) + 2
        counts, weighted = tuple(np.bincount(bins, minlength=n_bins)[:n_bins].tolist()), ()
        if weights is not None:
            weighted = tuple(np.bincount(bins, weights / weights.mean(), n_bins)[:n_bins].round(2).tolist())
        clustering = () if groups is None else _clustering(bins, groups, column.kind != "category")
        return cls(column.name, edges, labels, counts, weighted, len(x), *clustering)

    def effective_rows(self, n_rows: int) -> float:
        """How many independent rows tell as much as `n_rows` in groups like the training ones."""
        return n_rows / (1 + (min(n_rows, self.group_size) - 1) * self.correlation)


def learn_histograms(
    predictors: Sequence[Predictor], table: Table, weights: np.ndarray, groups: np.ndarray | None
) -> tuple[Histogram, ...]:
    """A histogram of each column of the training table that any of the predictors reads."""
    columns = list({x.name: x for predictor in predictors for x in predictor.columns}.values())
    rows = np.flatnonzero(weights)
    sizes = None if groups is None else np.bincount(groups[rows])
    if table.is_sparse:  # a column is counted as a dense one, so a sample keeps the work in proportion
        most = max(_FEWEST_SAMPLED, _CELLS_PER_ENTRY * table.matrix.nnz // max(len(columns), 1))
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:most])
    unequal = weights[rows] if np.ptp(weights[rows]) else None
    groups = None if groups is None else np.unique(groups[rows], return_inverse=True)[1]
    step, histograms = max(1, len(columns) if table.is_sparse else _MOST_CELLS // len(weights)), []
    for j in range(0, len(columns), step):
        part = columns[j : j + step]
        values = table.values(part, [x.position for x in part])
        vectors = _vectors(values if len(rows) == len(weights) else values[rows])
        histograms += [Histogram.of(*pair, unequal, groups) for pair in zip(part, vectors, strict=True)]
    size = 1.0 if sizes is None else float(sizes @ sizes / sizes.sum())  # a sample's groups are smaller
    return tuple(replace(x, group_size=size) for x in histograms)


def range_bins(edges: Sequence[float], x: np.ndarray) -> np.ndarray:
    """Each value's range, counted from 0. A gap comes after the last range."""
    return np.searchsorted([*edges, np.inf], x)


def _vectors(values: Any) -> Iterator[np.ndarray]:
    """Each column of a dense or sparse matrix."""
    if not hasattr(values, "tocsc"):
        yield from (np.ascontiguousarray(x, np.float64) for x in values.T)
        return
    values = values.tocsc()
    for start, end in zip(values.indptr, values.indptr[1:], strict=False):
        yield np.bincount(values.indices[start:end], values.data[start:end], values.shape[0])


def _edges(x: np.ndarray, groups: np.ndarray | None) -> tuple[float, ...]:
    """Round numbers near the quantiles, each between two values, and with several rows on either side."""
    n = np.count_nonzero(~np.isnan(x))
    ordered, first, last = np.sort(x)[:n], FEWEST, n - FEWEST
    if groups is not None:
        members = groups[np.argsort(x)[:n]]
        first, last = _rows_to_cover(members), n - _rows_to_cover(members[::-1])
    if first > n:
        return ()
    # A cut is the count of rows below an edge. An end value that many rows share gets one outside it too.
    steps = np.flatnonzero(np.diff(ordered) > _ROUNDING * abs(ordered[1:])) + 1
    low = [0] if ordered[0] == ordered[first - 1] else []
    high = [n] if ordered[last] == ordered[-1] else []
    cuts = np.concatenate([low, steps[(first <= steps) & (steps <= last)], high]).astype(np.int64)
    if not len(cuts):
        return ()
    edges, previous = [], -FEWEST
    margin = np.ptp(ordered[cuts.clip(max=n - 1)]) / len(cuts) or max(abs(ordered[0]), 1.0)
    for cut in cuts[np.searchsorted((cuts[1:] + cuts[:-1]) / 2, n * _QUANTILES)].tolist():
        if cut >= previous + FEWEST:
            below = ordered[cut - 1] if cut else ordered[0] - margin
            edges.append(_round_between(float(below), float(ordered[cut] if cut < n else below + margin)))
            previous = cut
    return tuple(edges)


def _rows_to_cover(members: np.ndarray) -> int:
    """How many of the first rows it takes to meet `FEWEST` groups: one more than all, if they cannot."""
    starts = np.sort(np.unique(members, return_index=True)[1])
    return 1 + int(starts[FEWEST - 1] if len(starts) >= FEWEST else len(members))


def _round_between(low: float, high: float) -> float:
    """A number of few digits in the middle half of an interval, so that rounding moves no value past it."""
    return round(low / 2 + high / 2, -floor(log10(max(high / 2 - low / 2, 1e-300))))


def _label_bins(x: np.ndarray, n_levels: int, groups: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The common levels, and each row's bin: its common level, unseen, a gap, or else one that is dropped.

    Training rows have fewer unseen labels than new rows do, since the levels were learnt from them. So a row
    counts as unseen if its label would be, or nearly, had its group been left out (Good and Turing's idea).
    """
    codes = np.nan_to_num(x, nan=n_levels + 1).astype(np.int64)
    codes[x == UNSEEN] = n_levels
    n_rows = n_groups = np.bincount(codes, minlength=n_levels + 2)
    elsewhere = n_rows[codes] - 1
    if groups is not None:
        pairs, pair, own = np.unique(groups * len(n_rows) + codes, return_inverse=True, return_counts=True)
        n_groups, elsewhere = (
            np.bincount(pairs % len(n_rows), minlength=len(n_rows)),
            n_rows[codes] - own[pair],
        )
    common = np.flatnonzero(n_groups[:n_levels] >= FEWEST)
    places = np.full(len(n_rows), len(common) + 2)
    places[[*common, n_levels, n_levels + 1]] = np.arange(len(common) + 2)
    return common, np.where((elsewhere <= 2) & (codes < n_levels), len(common), places[codes])


def _clustering(bins: np.ndarray, groups: np.ndarray, is_ordered: bool) -> tuple[float, float]:
    """The mean size of a row's group, and the largest intraclass correlation of the bins or their ranks."""
    n, sizes, counts = len(bins), np.bincount(groups), np.bincount(bins)
    if len(sizes) == n:
        return 1.0, 0.0
    pairs, together = np.unique(groups * len(counts) + bins, return_counts=True)
    group, own = np.divmod(pairs, len(counts))
    within = np.bincount(own, together * (1 - together / sizes[group]), len(counts))
    total = counts * (1 - counts / n)
    ranks = (np.cumsum(counts) - counts / 2) / n
    for score in (ranks[bins], abs(ranks - 0.5)[bins]) if is_ordered else ():
        means = np.bincount(groups, score) / sizes
        within, total = (
            np.append(within, np.square(score - means[groups]).sum()),
            np.append(total, n * score.var()),
        )
    varies = total > 1e-9  # if nothing does, the groups may each be all alike
    left = min(within[varies] / total[varies], default=0.0) * (n - 1) / (n - len(sizes))
    size = float(sizes @ sizes / n)
    # Few groups can look alike by luck, so the design effect is raised by two of its standard errors.
    effect = (1 + (size - 1) * max(1 - left, 0)) * (1 + np.sqrt(8 * size / n))
    return size, float(min((effect - 1) / (size - 1), 1))
