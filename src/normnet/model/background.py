"""A small summary of the training table, which explanations compare each row with."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Self

import numpy as np

from normnet.model.predictor import Predictor
from normnet.model.table import Column, Table, dense

_ROWS = 32  # rows in the background; an explanation's time grows in proportion to them
_ROWS_PER_SLICE = 5  # no value is the mean of fewer training rows
_MARGINAL_CUTS = 1 / (1 + np.exp(-np.sinh(np.linspace(-3, 3, 63))))  # quantiles, closest in the tails
_CELLS = 500_000  # cells that are read from the training table, which takes a tenth of a second
_SAMPLED = (256, 100_000)  # the fewest and the most rows that are read, whatever their width


@dataclass(frozen=True, eq=False)
class Background:
    """Up to 32 made-up rows with about the distributions and correlations of the training columns.

    Each column is summarised alone: numbers by the means of equal slices of their sorted values, and
    categories and gaps by their shares. The columns are then paired in the order of a Gaussian copula's
    draws. Every draw mixes all the rows that were read, so none stands for a row or a small cluster.

    Attributes
    ----------
    positions : ndarray of int
        The columns' places in the training table.
    values : ndarray of shape (rows, columns)
        As `Predictor.read` gives them, except that a category is an index into `levels`.
    levels : tuple of tuple of str
        For each column, the labels that `values` refers to.
    words : tuple of str
        For each column, its `Column.word`. It is empty if no column has one.
    marginals : tuple of ndarray of shape (2, values)
        For each column, its values in finer slices or all its levels, and the share of the rows that each
        has. They hold what is too rare for the rows.
    """

    positions: np.ndarray
    values: np.ndarray
    levels: tuple[tuple[str, ...], ...]
    words: tuple[str, ...] = ()
    marginals: tuple[np.ndarray, ...] = ()

    @classmethod
    def of(
        cls, predictor: Predictor, others: Sequence[Predictor], table: Table, weights: np.ndarray
    ) -> Self | None:
        """Summarise the training table's columns that `predictor` or any of the `others` reads.

        Returns None if the table has fewer than five rows, too few to hide one.
        """
        used = {(x.position, x.word): x for model in (*others, predictor) for x in model.columns}
        columns = [used[key] for key in sorted(used)]
        rng = np.random.default_rng(0)
        rows, weights = _sample(weights, int(np.clip(_CELLS // max(len(columns), 1), *_SAMPLED)), rng)
        n_rows = min(_ROWS, len(rows) // _ROWS_PER_SLICE)
        if not n_rows:
            return None
        weights, sample = _capped(weights, 1 / (_ROWS_PER_SLICE * n_rows)), _read(table, columns, rows)
        index = {key: j for j, key in enumerate(sorted(used))}
        own = [index[column.position, column.word] for column in predictor.columns]
        scores = predictor.scores(sample[:, own], 0.0 if predictor.has_offset else None)
        values, ranks, levels = np.empty((n_rows, len(columns))), np.empty(sample.shape), []
        marginals = []
        for j, column in enumerate(columns):
            cells = sample[:, j]
            # Levels have no order of their own. By their mean score, equal steps cover all their effects.
            keys = _ranks_by_mean(cells, scores[:, 0]) if column.kind == "category" else cells
            order = np.argsort(keys, kind="stable")
            ranks[order, j] = _midranks(keys[order])
            if column.kind == "category":
                known = cells >= 0
                codes, cells[known] = np.unique(cells[known], return_inverse=True)
                levels.append(tuple(column.levels[int(code)] for code in codes))
                middles = np.searchsorted(np.cumsum(weights[order]), (np.arange(n_rows) + 0.5) / n_rows)
                values[:, j], (different, level) = (
                    cells[order[middles]],
                    np.unique(cells, return_inverse=True),
                )
                marginals.append(np.array([different, np.bincount(level, weights)]))
            else:
                levels.append(())
                values[:, j] = _slice_means(cells[order], weights[order], n_rows)
                marginals.append(_fine_slices(cells[order], weights[order]))
        draws = rng.standard_normal((n_rows, len(rows))) * np.sqrt(weights) @ (ranks - weights @ ranks)
        places = draws.argsort(axis=0, kind="stable").argsort(axis=0)
        positions, words = np.array([x.position for x in columns], np.int64), tuple(x.word for x in columns)
        values = np.take_along_axis(values, places, axis=0)
        return cls(positions, values, tuple(levels), words if any(words) else (), tuple(marginals))

    def read(self, predictor: Predictor) -> np.ndarray | None:
        """The rows as `predictor.read` would give them, or None if it reads a column that they lack."""
        places = self._places(predictor)
        if -1 in places:
            return None
        values = np.empty((len(self.values), len(places)))
        for k, (column, j) in enumerate(zip(predictor.columns, places, strict=True)):
            values[:, k] = self._as_read(column, j, self.values[:, j])
        return values

    def read_marginals(self, predictor: Predictor) -> list[tuple[np.ndarray, np.ndarray]]:
        """The values and shares of each of the predictor's columns. An older model file has none."""
        places = zip(predictor.columns, self._places(predictor), strict=True) if self.marginals else ()
        return [(self._as_read(x, j, self.marginals[j][0]), self.marginals[j][1]) for x, j in places]

    def _places(self, predictor: Predictor) -> list[int]:
        """Where each of the predictor's columns is here, or -1."""
        keys = zip_longest(self.positions.tolist(), self.words, fillvalue="")
        index = {key: j for j, key in enumerate(keys)}
        return [index.get((column.position, column.word), -1) for column in predictor.columns]

    def _as_read(self, column: Column, j: int, cells: np.ndarray) -> np.ndarray:
        """Cells of column j, with each index into its `levels` turned into the column's own."""
        cells, known = cells.copy(), cells >= 0
        if self.levels[j]:
            cells[known] = column.matcher.codes(list(self.levels[j]))[cells[known].astype(int)]
        return cells


def _sample(weights: np.ndarray, most: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Up to `most` different rows and their weights, by systematic sampling in proportion to weight."""
    rows = np.flatnonzero(weights)
    if len(rows) <= most:
        return rows, weights[rows]
    ends = np.cumsum(weights)
    points = (np.arange(most) + rng.random(most)) * (ends[-1] / most)
    return np.unique(np.searchsorted(ends, points).clip(max=rows[-1]), return_counts=True)


def _capped(weights: np.ndarray, cap: float) -> np.ndarray:
    """Weights that sum to 1, with the largest lowered to `cap`, so that no row fills a slice alone."""
    descending = np.sort(weights)[::-1].astype(np.float64)
    # Entry k is the scale that the other weights need if the k largest are capped. The largest entry is the
    # one at which the weights sum to 1.
    scales = (1 - cap * np.arange(len(weights))) / np.cumsum(descending[::-1])[::-1]
    return np.minimum(weights * scales.max(), cap)


def _read(table: Table, columns: list[Column], rows: np.ndarray) -> np.ndarray:
    if table.is_sparse:
        return dense(table.values(columns, [column.position for column in columns])[rows])
    positions, places = np.unique([column.position for column in columns], return_inverse=True)
    sample = Table({j: table.source(j).take(rows) for j in positions.tolist()})
    return sample.values(columns, places.tolist()) if columns else np.empty((len(rows), 0))


def _ranks_by_mean(codes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each row, its level's rank by the mean score of that level's rows."""
    level = np.unique(codes, return_inverse=True)[1]
    return (np.bincount(level, scores) / np.bincount(level)).argsort(kind="stable").argsort()[level]


def _midranks(ordered: np.ndarray) -> np.ndarray:
    """The ranks of sorted values, with ties and gaps each sharing their mean rank."""
    starts = np.flatnonzero((ordered[1:] != ordered[:-1]) & ~np.isnan(ordered[:-1])) + 1
    edges = np.concatenate([[0], starts, [len(ordered)]])
    return np.repeat((edges[:-1] + edges[1:]) / 2, np.diff(edges))


def _fine_slices(ordered: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The means and shares of slices of sorted numbers, and of the gaps. No slice splits equal numbers."""
    n = np.count_nonzero(~np.isnan(ordered))
    at_cuts = ordered[(_MARGINAL_CUTS * n).astype(int)]
    starts = [0] if n >= _ROWS_PER_SLICE else []
    for cut in map(int, np.union1d(ordered.searchsorted(at_cuts), ordered.searchsorted(at_cuts, "right"))):
        if starts and starts[-1] + _ROWS_PER_SLICE <= cut <= n - _ROWS_PER_SLICE:
            starts.append(cut)
    if n < len(ordered):  # too few numbers for a slice count as gaps
        starts.append(int(n) if starts else 0)
    shares = np.add.reduceat(weights, starts)
    return np.array([np.add.reduceat(weights * ordered, starts) / shares, shares])


def _slice_means(ordered: np.ndarray, weights: np.ndarray, n: int) -> np.ndarray:
    """The means of equal slices of sorted numbers, and then NaN for the gaps' share of the n slices."""
    filled = ~np.isnan(ordered)
    ordered, weights, means = ordered[filled], weights[filled], np.full(n, np.nan)
    n_slices = min(round(n * weights.sum()), len(ordered) // _ROWS_PER_SLICE)
    if n_slices:
        middle, mass = ordered[len(ordered) // 2], np.concatenate([[0], np.cumsum(weights)])
        sums = np.concatenate([[0], np.cumsum(weights * (ordered - middle))])
        edges = np.linspace(0, mass[-1], n_slices + 1)
        means[:n_slices] = middle + np.diff(np.interp(edges, mass, sums)) / np.diff(edges)
    return means
