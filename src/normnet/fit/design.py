"""A network's inputs: what is derived from each column, as `Features` and as the kernel's `Rows`.

Each column is stored once, scaled. Categories and piecewise-linear functions are lookup tables, which take
one number per row however many levels or knots they have.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import vstack

from normnet.fit.scaling import SAMPLE, Scaling, learn_scaling
from normnet.model import Column, Features
from normnet.solver.rows import INTERPOLATES, Rows

_CELLS = 1 << 16  # scaled at a time
_INDICATOR_SCALE = 0.5  # a balanced dummy has variance 1, and a rare one is not blown up
_MARGIN = 1.0  # standard deviations that a line goes on past the training range, if no wild value is there
_FENCE_ROWS = 2000  # that quartiles are taken from
_DAY = 86_400.0
_PERIODS = (_DAY, 7 * _DAY, 365.2425 * _DAY)  # a date's cycles
_CYCLE_PIECES = 12  # at least, for a cycle: it has no linear input
_HEIGHT = 1.2  # of a ramp, beside a line's standard deviation of 1: it sets which the penalty favours


class _Lookup(NamedTuple):
    """One table of `Rows`, with the features that its cells stand for."""

    features: Features
    positions: np.ndarray
    interpolates: bool
    low: np.ndarray
    height: float


@dataclass(frozen=True, eq=False)
class Design:
    features: Features  # one per network input; `source` is the column's place in the table
    rows: Rows

    def take(self, inputs: np.ndarray) -> Self:
        return replace(self, features=self.features.take(inputs), rows=self.rows.take(inputs))

    @property
    def n_lines(self) -> int:
        """How many of the first inputs are a column as it is."""
        direct = np.s_[: len(self.rows.picked)]
        return int(np.count_nonzero(~(self.features.is_knot | self.features.is_flag)[direct]))

    @property
    def ramps(self) -> np.ndarray:
        """The inputs that are ramps of a lookup table."""
        return len(self.rows.picked) + np.flatnonzero(self.rows.tables[self.rows.table, INTERPOLATES])

    def signs(self, direction: np.ndarray) -> np.ndarray:
        """For each input, the direction in which the score must move with it, given that of each column."""
        return direction[self.features.source] * ~self.features.is_flag


@dataclass(frozen=True, eq=False)
class Encoding:
    """The training rows as numbers, from which designs with any knots are made. It never sees the target.

    The stored matrix holds the direct inputs (numbers first, then flags for gaps and wild values), then
    each category's code, then each date's place in its cycles.
    """

    stored: Features  # one per column of the stored matrix
    rows: Rows  # which picks the direct inputs
    numbers: np.ndarray  # the columns that have a line
    n_levels: tuple[int, ...]  # of each category
    scaling: Scaling
    _lookups: dict[tuple[int, int | None], _Lookup | None] = field(default_factory=dict)  # those made so far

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
        self, columns: np.ndarray, knots: Any = 0, most_levels: int | None = None, fence: float = 0.0
    ) -> Design:
        """The inputs from these columns, with up to `knots` ramps for each number, or a count per column.

        Each category keeps the dummies of its `most_levels` commonest levels. With a `fence`, the line of
        a column with ramps stops so many interquartile ranges beyond its quartiles, and they carry its tails.
        """
        source, n_direct = self.stored.source, len(self.rows.picked)
        wanted = np.flatnonzero(np.isin(source, columns))
        direct, codes, cycles = np.split(
            wanted, np.searchsorted(wanted, [n_direct, n_direct + len(self.n_levels)])
        )
        counts = np.broadcast_to(0 if self.rows.is_sparse else knots, len(self.scaling.low))[source]
        keys: list[tuple[int, Any]] = [
            (j, counts[j]) for j in direct[(direct < len(self.numbers)) & (counts[direct] > 0)]
        ]
        keys += [(j, max(counts[j], _CYCLE_PIECES)) for j in cycles]
        keys += [(j, most_levels) for j in codes]
        for j, size in keys:
            if (j, size) not in self._lookups:
                self._lookups[j, size] = (
                    self._dummies(j, self.n_levels[j - n_direct], size)
                    if j in codes
                    else self._ramps(j, size)
                )
        lookups = [lookup for key in keys if (lookup := self._lookups[key]) is not None]
        rows, lines = self.rows.take(direct), self.stored.take(direct)
        curved = [j for j, size in keys if j < len(self.numbers) and self._lookups[j, size] is not None]
        if fence and curved:
            rows, lines = _fenced(rows, lines, np.searchsorted(direct, curved), fence)
        if lookups:
            features, positions, interpolates, low, height = zip(*lookups, strict=True)
            n_cells = [len(part) for part in features]
            stacked = np.column_stack(positions)
            rows = rows.with_tables(
                stacked, n_cells, interpolates, np.concatenate(low), np.repeat(height, n_cells)
            )
        return Design(Features.join([lines, *(x.features for x in lookups)]), rows)

    def _ramps(self, j: int, count: int) -> _Lookup | None:
        """Ramps between quantiles of stored column j, or None if a straight line is all that it can be."""
        z = self.rows.dense[:, j]
        values, counts = np.unique(z[:SAMPLE], return_counts=True)
        # A repeated value counts as the root of its rows, so that a mostly zero column still gets knots.
        mass = np.sqrt(counts).cumsum()
        chosen = np.searchsorted(mass, np.linspace(0, mass[-1], count + 1)[1:-1])
        inner = values if len(values) <= count + 1 else values[chosen]
        knots = np.unique(np.append(inner, [z.min(), z.max()])).astype(np.float64)
        knots = knots[np.append(True, np.diff(knots) > 1e-5)]  # float32 cannot resolve a narrower ramp
        if len(knots) < (2 if self.stored.period[j] else 3):
            return None
        cells = np.arange(len(knots))
        positions = np.interp(z, knots, cells).astype(z.dtype)
        mean = (positions[:1000, None] - cells[:-1]).clip(0, 1).mean(axis=0)
        center, scale = self.stored.center[j], self.stored.scale[j]
        raw = center + scale * knots
        features = Features.of(
            np.full(len(mean), self.stored.source[j]),
            period=self.stored.period[j],
            low=raw[:-1],
            high=raw[1:],
            center=raw[:-1] + mean * np.diff(raw),
            scale=np.diff(raw) / _HEIGHT,
            fill=_HEIGHT * ((np.interp(self.stored.fill[j], knots, cells) - cells[:-1]).clip(0, 1) - mean),
            is_knot=True,
        )
        return _Lookup(features, positions, True, -_HEIGHT * mean, _HEIGHT)

    def _dummies(self, j: int, n_levels: int, most: int | None) -> _Lookup:
        codes = self.rows.dense[:, j].astype(np.int64)  # -1 for a gap or a level that was not kept
        share = np.bincount(codes + 1, minlength=n_levels + 1)[1:] / len(codes)
        levels = np.sort(np.argsort(-share, kind="stable")[:most])
        cell = np.full(n_levels + 1, len(levels), self.rows.dense.dtype)
        cell[levels] = np.arange(len(levels))
        low = -share[levels] / _INDICATOR_SCALE
        source = np.full(len(levels), self.stored.source[j])
        features = Features.of(source, level=levels, center=share[levels], scale=_INDICATOR_SCALE, fill=low)
        return _Lookup(features, cell[codes], False, low, 1 / _INDICATOR_SCALE)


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
) -> Encoding:
    """The encoding of `values[rows]`. Without `standardize`, numbers pass unchanged but for their gaps.

    A date that must act in one `direction` gets no cycles.
    """
    s = learn_scaling(values, rows, weights)
    varies = s.low < s.high if standardize else np.ones(len(columns), bool)
    kind = np.array([column.kind for column in columns])
    j = np.flatnonzero((kind != "category") & varies)
    if standardize:
        low = s.low - _MARGIN * s.scale * (s.wild_low == s.low)
        high = s.high + _MARGIN * s.scale * (s.wild_high == s.high)
        numbers = Features.of(j, low=low[j], high=high[j], center=s.center[j], scale=s.scale[j])
        wild = _wild_flags(s, j)
    else:
        numbers, wild = Features.of(j, fill=s.center[j]), Features.of([])
    j = np.flatnonzero((s.missing > 0) & (s.missing < 1 - 1e-9))
    gap, size = s.missing[j], _INDICATOR_SCALE
    direct = Features.join(
        [numbers, wild, Features.of(j, low=0, high=0, center=gap, scale=size, fill=(1 - gap) / size)]
    )
    categories = [j for j in np.flatnonzero((kind == "category") & varies) if columns[j].levels]
    dates = np.flatnonzero((kind == "date") & varies & standardize & (direction == 0))
    cycles = [(j, period) for j in dates for period in _PERIODS if 3 * period < s.high[j] - s.low[j]]
    source, period = np.array(cycles, np.float64).reshape(-1, 2).T
    phases = Features.of(source, period=period, center=period / 2, scale=period / 4)
    stored = Features.join([direct, Features.of(categories, fill=-1), phases])
    matrix = Rows.of(_store(values, rows, stored, dtype), dtype)
    n_levels = tuple(len(columns[j].levels) for j in categories)
    return Encoding(stored, matrix._replace(picked=matrix.picked[: len(direct)]), numbers.source, n_levels, s)


def _wild_flags(s: Scaling, numeric: np.ndarray) -> Features:
    """A ramp across each gap before wild values. It takes their effect, so that they move nothing else."""
    below, above = (
        numeric[s.wild_low[numeric] < s.low[numeric]],
        numeric[s.wild_high[numeric] > s.high[numeric]],
    )
    low, high = np.append(s.wild_low[below], s.high[above]), np.append(s.low[below], s.wild_high[above])
    tame = np.append(s.low[below], s.high[above])
    scale = (high - low) * _INDICATOR_SCALE
    return Features.of(np.append(below, above), low=low, high=high, center=tame, scale=scale, is_knot=True)


def _store(values: Any, rows: np.ndarray, stored: Features, dtype: Any) -> Any:
    if hasattr(values, "tocsr"):
        blocks = np.array_split(rows, 1 + values.nnz // (8 * _CELLS))
        return vstack([stored(values[block]).astype(dtype) for block in blocks], format="csr")
    matrix, step = np.empty((len(rows), len(stored)), dtype), max(16, _CELLS // values.shape[1])
    for i in range(0, len(rows), step):
        matrix[i : i + step] = stored(values[rows[i : i + step]])
    return matrix
