"""A network's inputs: what is derived from each column, as `Features` and as the kernel's `Rows`.

Each column is stored once, scaled. Categories and piecewise-linear functions are lookup tables, which take
one number per row however many levels or knots they have. A sparse matrix's ramps are further sparse columns.
Every input levels off at the ends of the training range.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import csc_array, hstack, vstack

from normnet.fit.data.lookups import HEIGHT, INDICATOR_SCALE, Axis, Lookup, dummies, ramps
from normnet.fit.data.scaling import SAMPLE, Scaling, learn_scaling
from normnet.model import Column, Features
from normnet.solver.rows import INTERPOLATES, Rows

_CELLS = 1 << 16  # scaled at a time
_FENCE_ROWS = 2000  # that quartiles are taken from
_DAY = 86_400.0
_PERIODS = (_DAY, 7 * _DAY, 365.2425 * _DAY)  # a date's cycles
_CYCLE_PIECES = 12  # at least, for a cycle: it has no linear input
_SAME_PHASE = 1e-5  # quarters of a cycle within which all dates are at one place in it, as at midnight
_RANK_PIECES = 40  # at most, for an ordered category: most then have a knot at each level


@dataclass(frozen=True, eq=False)
class Design:
    features: Features  # one per network input; `source` is the column's place in the table
    rows: Rows
    n_sparse_ramps: int = 0  # so many of the last columns of sparse rows are ramps

    def take(self, inputs: np.ndarray) -> Self:
        n_ramps = int(np.count_nonzero(inputs >= len(self.features) - self.n_sparse_ramps))
        return type(self)(self.features.take(inputs), self.rows.take(inputs), n_ramps)

    @property
    def ramps(self) -> np.ndarray:
        """The inputs that are the ramps of curves. Those of one curve are neighbours, in order."""
        rows = self.rows
        count = self.n_sparse_ramps + np.count_nonzero(rows.tables[rows.table, INTERPOLATES])
        return len(rows.picked) - self.n_sparse_ramps + np.arange(count)

    def signs(self, direction: np.ndarray) -> np.ndarray:
        """For each input, the direction in which the score must move with it, given that of each column."""
        return direction[self.features.source] * ~self.features.is_flag


@dataclass(frozen=True, eq=False)
class Encoding:
    """The training rows as numbers, from which designs with any knots are made. It never sees the target.

    The stored matrix holds the direct inputs (lines first, then tails and flags for gaps), then
    each category's code, then each date's place in its cycles.
    """

    stored: Features  # one per column of the stored matrix
    rows: Rows  # which picks the direct inputs
    numbers: np.ndarray  # the columns that have a line
    n_levels: tuple[int, ...]  # of each category
    scaling: Scaling
    ordered: np.ndarray  # the categories whose levels have an order that dummies would lose
    monotone: np.ndarray  # the columns that must act in one direction
    cells: Any  # the table as numbers, of which the training rows are `cells[order]`
    order: np.ndarray
    _lookups: dict[tuple[int, int | None, bool], Lookup | None] = field(default_factory=dict)  # made so far

    @property
    def columns(self) -> np.ndarray:
        """The table's columns that vary."""
        return np.unique(self.stored.source)

    def leverage(self) -> np.ndarray:
        """For each row, 1 plus the squared z-score of its most unusual number, flag or level."""
        largest, X = np.zeros(len(self.rows.dense)), self.rows.direct()
        if self.rows.is_sparse:
            return 1 + largest
        spread = np.einsum("ij,ij->j", X, X) / len(X) + 1e-30
        for i in range(0, len(X), SAMPLE):
            largest[i : i + SAMPLE] = (np.square(X[i : i + SAMPLE]) / spread).max(axis=1, initial=0)
        for codes in (
            self.rows.dense[:, len(self.rows.picked) :][:, : len(self.n_levels)].T.astype(np.intp) + 1
        ):
            counts = np.bincount(codes)
            largest = np.maximum(largest, len(codes) / (counts[codes] * len(counts)))
        return 1 + largest

    def design(
        self,
        columns: np.ndarray,
        knots: Any = 0,
        most_levels: int | None = None,
        fence: float = 0.0,
        ranks: bool = False,
    ) -> Design:
        """The inputs from these columns, with up to `knots` ramps for each number, or a count per column.

        Each category keeps the dummies of its `most_levels` commonest levels. With a `fence`, the line of
        a column with ramps stops so many interquartile ranges beyond its quartiles, and they carry its tails.
        An ordered category gets ramps of its rank in place of dummies with `ranks`, or if it is monotone.
        """
        source, n_direct = self.stored.source, len(self.rows.picked)
        wanted = np.flatnonzero(np.isin(source, columns))
        direct, codes, cycles = np.split(
            wanted, np.searchsorted(wanted, [n_direct, n_direct + len(self.n_levels)])
        )
        counts = np.broadcast_to(knots, len(self.scaling.center))[source]
        is_ranked = np.isin(source[codes], self.monotone) | (ranks & np.isin(source[codes], self.ordered))
        lined = direct[(direct < len(self.numbers)) & (counts[direct] > 0)]
        keys: list[tuple[int, Any, bool]] = [(j, counts[j], True) for j in lined]
        keys += [(j, max(counts[j], _CYCLE_PIECES), True) for j in cycles]
        keys += [(j, _RANK_PIECES, True) for j in codes[is_ranked]]
        keys += [(j, most_levels, False) for j in codes[~is_ranked]]
        for key in keys:
            if key not in self._lookups:
                self._lookups[key] = self._lookup(*key)
        lookups = [lookup for key in keys if (lookup := self._lookups[key]) is not None]
        rows, lines = self.rows.take(direct), self.stored.take(direct)
        curved = [j for j in lined if self._lookups[j, counts[j], True] is not None]
        features = [x.features for x in lookups]
        if rows.is_sparse and lookups:
            pieces = hstack([x.positions for x in lookups], format="csc")
            rows = Rows.of(hstack([rows.direct(), pieces.tocsr()], format="csr"), rows.data.dtype)
            return Design(Features.join([lines, *features]), rows, pieces.shape[1])
        if fence and curved:
            rows, lines = _fenced(rows, lines, np.searchsorted(direct, curved), fence)
        if lookups:
            _, positions, interpolates, low, height = zip(*lookups, strict=True)
            n_cells = [len(part) for part in features]
            stacked = np.column_stack(positions)
            rows = rows.with_tables(
                stacked, n_cells, interpolates, np.concatenate(low), np.repeat(height, n_cells)
            )
        return Design(Features.join([lines, *features]), rows)

    def _lookup(self, j: int, count: Any, interpolates: bool) -> Lookup | None:
        """Stored column j's ramps or dummies, or None if it has too few values to need them."""
        source, period = int(self.stored.source[j]), float(self.stored.period[j])
        if j < len(self.numbers):
            curve = ramps(self._axis(j), count, source)
            curve = curve._replace(positions=curve.positions.astype(self.rows.dense.dtype))
            return curve if len(curve.features) > 1 else None
        z, fill = self.rows.dense[:, j], self.stored.fill[j]
        if not interpolates:
            return dummies(z, self.n_levels[j - len(self.rows.picked)], count, source)
        if not period:  # a rank, in which a gap stands at the middle level
            fill = np.quantile(z[z >= 0], 0.5, method="lower")
            z = np.where(z < 0, fill, z)
        ends = np.array([z.min(), z.max()], np.float64)
        if np.ptp(ends) < _SAME_PHASE:
            return None
        height = HEIGHT * (_seen_twice(self.scaling, source, period) if period else 1.0)
        raw = self.stored.center[j] + self.stored.scale[j] * ends
        return ramps(Axis(z, fill, ends, raw), count, source, period, height)

    def _axis(self, j: int) -> Axis:
        """All the values of line j's column, in order."""
        stored, source = self.stored, self.stored.source[j]
        raw = np.union1d(self.scaling.below[source], self.scaling.above[source])
        if not self.rows.is_sparse:
            # Centring and float32 would merge the small values of a column that spans many powers of ten.
            unit = 2.0 ** np.round(np.log2(self.scaling.scale[source]))
            fill, x = stored.center[j] + stored.scale[j] * stored.fill[j], self.cells[self.order, source]
            return Axis(np.nan_to_num(x.astype(np.float64), nan=fill) / unit, fill / unit, raw / unit, raw)
        own = np.append(j, np.flatnonzero(stored.is_knot & (stored.source == source)))  # with its tails
        parts, values = stored.take(own), self._by_column[:, own]
        values = values @ csc_array(np.ones((len(own), 1), values.dtype))
        raw = np.union1d(raw, parts.center[:1].clip(raw[0], raw[-1]))  # where the stored value is 0
        scaled = ((raw[:, None].clip(parts.low, parts.high) - parts.center) / parts.scale).sum(axis=1)
        return Axis(values, stored.fill[j], scaled, raw)

    @cached_property
    def _by_column(self) -> Any:
        return self.rows.direct().tocsc()


def _seen_twice(scaling: Scaling, column: Any, period: Any) -> Any:
    """The share of a date's cycle that the rows pass through twice. Only that tells it from a trend."""
    return np.clip((scaling.above[column, 0] - scaling.below[column, 0]) / period - 1, 0, 1)


def _fenced(rows: Rows, lines: Features, which: np.ndarray, fence: float) -> tuple[Rows, Features]:
    """The direct inputs, with `which` of them clipped at their fences and standardised again."""
    X = np.array(rows.direct())
    sample = np.sort(X[:_FENCE_ROWS, which].astype(np.float64), axis=0)
    # As for knots, a repeated value counts for less, so that a mostly zero column has a spread.
    mass = np.cumsum(np.where(np.diff(sample, axis=0, prepend=-np.inf) > 0, 1.0, 0.1), axis=0)
    first, third = (
        sample[np.argmax(mass >= share * mass[-1], axis=0), np.arange(len(which))] for share in (0.25, 0.75)
    )
    reach = np.where(third > first, fence * (third - first), np.inf)
    low, high = first - reach, third + reach
    clipped = sample.clip(low, high)
    mean, spread = clipped.mean(axis=0), np.where(np.ptp(clipped, axis=0) > 0, clipped.std(axis=0), 1.0)
    X[:, which] = (X[:, which].clip(low, high) - mean) / spread
    fields = {name: np.array(values) for name, values in lines.arrays().items()}
    center, scale = lines.center[which], lines.scale[which]
    fields["low"][which] = np.maximum(lines.low[which], center + scale * low)
    fields["high"][which] = np.minimum(lines.high[which], center + scale * high)
    fields["center"][which], fields["scale"][which] = center + scale * mean, scale * spread
    fields["fill"][which] = (np.clip(0, low, high) - mean) / spread
    return Rows.of(X, X.dtype), Features(**fields)


def learn_encoding(
    values: Any,
    columns: tuple[Column, ...],
    rows: np.ndarray,
    weights: np.ndarray,
    standardize: bool,
    direction: np.ndarray,
    dtype: Any,
    straight: bool = False,
) -> Encoding:
    """The encoding of `values[rows]`. Without `standardize`, numbers pass unchanged but for their gaps.

    A date that must act in one `direction` gets no cycles. If `straight`, lines never level off.
    """
    s = learn_scaling(values, rows, weights, tails=standardize and not straight)
    varies = s.below[:, -1] < s.above[:, -1] if standardize else np.ones(len(columns), bool)
    kind = np.array([column.kind for column in columns])
    j = np.flatnonzero((kind != "category") & varies)
    if standardize:
        low, high = (-np.inf, np.inf) if straight else (s.below[j, 0], s.above[j, 0])
        numbers = Features.of(j, low=low, high=high, center=s.center[j], scale=s.scale[j])
    else:
        numbers = Features.of(j, fill=s.center[j])
    tails = [_tails(j, s.below[j]), _tails(j, s.above[j])]
    j = np.flatnonzero((s.missing > 0) & (s.missing < 1 - 1e-9))
    gap, size = s.missing[j], INDICATOR_SCALE
    direct = Features.join(
        [numbers, *tails, Features.of(j, low=0, high=0, center=gap, scale=size, fill=(1 - gap) / size)]
    )
    categories = [j for j in np.flatnonzero((kind == "category") & varies) if columns[j].levels]
    dates = np.flatnonzero((kind == "date") & varies & standardize & (direction == 0))
    cycles = [(j, period) for j in dates for period in _PERIODS if _seen_twice(s, j, period)]
    source, period = np.array(cycles, np.float64).reshape(-1, 2).T
    phases = Features.of(source, period=period, center=period / 2, scale=period / 4)
    stored = Features.join([direct, Features.of(categories, fill=-1), phases])
    matrix = Rows.of(_store(values, rows, stored, dtype), dtype)
    n_levels = tuple(len(columns[j].levels) for j in categories)
    matrix = matrix._replace(picked=matrix.picked[: len(direct)])
    ordered = np.array([j for j in categories if columns[j].ordered and len(columns[j].levels) > 2])
    monotone = np.flatnonzero(direction)
    return Encoding(stored, matrix, numbers.source, n_levels, s, ordered, monotone, values, rows)


def _tails(columns: np.ndarray, knots: np.ndarray) -> Features:
    """A ramp from 0 between each two of a column's knots, which run outwards from the end of its line.

    Far values can then have any effect, and a stray one moves no other.
    """
    j, k = np.nonzero(np.diff(knots))
    inner, outer = knots[j, k], knots[j, k + 1]
    low, high = np.minimum(inner, outer), np.maximum(inner, outer)
    scale = (high - low) * INDICATOR_SCALE
    return Features.of(columns[j], low=low, high=high, center=inner, scale=scale, is_knot=True)


def _store(values: Any, rows: np.ndarray, stored: Features, dtype: Any) -> Any:
    if hasattr(values, "tocsr"):
        blocks = np.array_split(rows, 1 + values.nnz // (8 * _CELLS))
        return vstack([stored(values[block]).astype(dtype) for block in blocks], format="csr")
    matrix, step = np.empty((len(rows), len(stored)), dtype), max(16, _CELLS // values.shape[1])
    for i in range(0, len(rows), step):
        matrix[i : i + step] = stored(values[rows[i : i + step]])
    return matrix
