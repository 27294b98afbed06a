"""The network's inputs: what is derived from each column, as `Features` and as the kernel's `Rows`.

Each column is stored once, scaled. Dummies and piecewise-linear pieces are expanded from the stored
matrix batch by batch, so they take no memory.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import vstack

from normnet.fit.scaling import SAMPLE, learn_scaling
from normnet.model import Column, Features
from normnet.solver.rows import Rows

_CELLS = 1 << 16  # scaled at a time
_INDICATOR_SCALE = 0.5  # a balanced dummy has variance 1, and a rare one is not blown up
_DAY = 86_400.0
_CYCLES = ((_DAY, 12), (7 * _DAY, 7), (365.2425 * _DAY, 12))  # a date's periods, and the pieces in each
_MOST_SKEWED = 256  # beyond so many skewed columns, their pieces would cost more than they gain
_HEIGHT = 0.7  # of a piece: a lower one needs a larger weight, so the penalty favours straight lines


@dataclass(frozen=True, eq=False)
class Design:
    features: Features  # one per network input; `source` is the column's place in the table
    rows: Rows
    stored: Features  # one per column of the stored matrix
    skewed: Any = ()  # the columns whose bulk a few large values squeeze together

    def take(self, inputs: np.ndarray) -> Self:
        return replace(self, features=self.features.take(inputs), rows=self.rows.take(inputs))

    def with_knots(self, count: int, columns: np.ndarray | None = None) -> Self:
        """Up to `count` pieces for each numeric input (of `columns`, if given)."""
        if count == 0 or self.rows.is_sparse:
            return self
        numeric = self.rows.picked[~self.stored.is_flag[self.rows.picked]]
        numeric = numeric if columns is None else numeric[np.isin(self.stored.source[numeric], columns)]
        return self._with_pieces([(int(j), count) for j in numeric])

    def straightened(self, but: Any = ()) -> Self:
        """With a few pieces for each skewed column, whose effect a straight line would miss."""
        skewed = np.setdiff1d(np.intersect1d(self.skewed, self.features.source), but)
        return self.with_knots(4, skewed) if 0 < len(skewed) <= _MOST_SKEWED else self

    def _with_pieces(self, wanted: list[tuple[int, int]]) -> Self:
        """For each stored column, so many pieces between its quantiles."""
        parts = [self._pieces(j, np.linspace(0, 1, count + 1)) for j, count in wanted]
        return self._extended([part for part in parts if len(part[0]) > 1])

    def _pieces(self, j: int, levels: Any) -> tuple[Features, np.ndarray, np.ndarray]:
        z = np.sort(self.rows.dense[:SAMPLE, j].astype(np.float64))
        knots = np.unique(z[np.rint(np.multiply(levels, len(z) - 1)).astype(int)])
        knots = knots[np.append(True, np.diff(knots) > 1e-4)]  # float32 cannot resolve a narrower piece
        start, width = knots[:-1], np.diff(knots)
        ends = np.searchsorted(z, knots, side="right")
        inside = np.diff(np.append(0, z.cumsum())[ends]) - start * np.diff(ends)
        mean = (inside / width + len(z) - ends[1:]) / len(z)
        gain, low, high = _HEIGHT / width, -mean * _HEIGHT, (1 - mean) * _HEIGHT
        shift = low - start * gain
        center, scale = self.stored.center[j], self.stored.scale[j]
        raw = center + scale * knots
        features = Features.of(
            np.full(len(start), self.stored.source[j]),
            period=self.stored.period[j],
            low=raw[:-1],
            high=raw[1:],
            center=center + scale * (start + mean * width),
            scale=scale / gain,
            fill=np.clip(shift, low, high),
            is_knot=True,
        )
        return features, np.full(len(start), j), np.column_stack([gain, shift, low, high])

    def _dummies(self, j: int, n_levels: int) -> tuple[Features, np.ndarray, np.ndarray]:
        codes, levels = self.rows.dense[:SAMPLE, j].astype(int), np.arange(n_levels)
        share = np.bincount(codes + 1, minlength=n_levels + 1)[1:] / len(codes)
        low, high = -share / _INDICATOR_SCALE, (1 - share) / _INDICATOR_SCALE
        source = np.full(n_levels, self.stored.source[j])
        features = Features.of(source, level=levels, center=share, scale=_INDICATOR_SCALE, fill=low)
        return features, np.full(n_levels, j), np.column_stack([0 * low, levels, low, high])

    def _extended(self, parts: list[tuple[Features, np.ndarray, np.ndarray]]) -> Self:
        rows = self.rows._replace(
            source=np.concatenate([self.rows.source, *(part[1] for part in parts)], dtype=np.int32),
            pieces=np.concatenate(
                [self.rows.pieces, *(part[2] for part in parts)], dtype=self.rows.pieces.dtype
            ),
        )
        return replace(self, features=Features.join([self.features, *(part[0] for part in parts)]), rows=rows)


def learn_design(
    values: Any,
    columns: tuple[Column, ...],
    rows: np.ndarray,
    weights: np.ndarray,
    standardize: bool,
    dtype: Any,
) -> Design:
    """The inputs for `values[rows]`. Without `standardize`, numbers pass unchanged but for their gaps."""
    scaled, missing, skewed = learn_scaling(values, rows, weights)
    varies = ~scaled.is_flag if standardize else np.ones(len(columns), bool)
    kind = np.array([column.kind for column in columns])
    numeric = np.flatnonzero((kind != "category") & varies)
    linear = scaled.take(numeric) if standardize else Features.of(numeric, fill=scaled.center[numeric])
    gappy = np.flatnonzero((missing > 0) & (missing < 1 - 1e-9))
    gap, size = missing[gappy], _INDICATOR_SCALE
    flags = Features.of(gappy, low=0, high=0, center=gap, scale=size, fill=(1 - gap) / size)
    direct = Features.join([linear, flags])
    categories = np.flatnonzero((kind == "category") & varies)
    dates = np.flatnonzero((kind == "date") & varies & standardize)
    cycles = [
        (j, *cycle) for j in dates for cycle in _CYCLES if 3 * cycle[0] < scaled.high[j] - scaled.low[j]
    ]
    source, period, counts = np.array(cycles, np.float64).reshape(-1, 3).T
    phases = Features.of(source, period=period, center=period / 2, scale=period / 4)
    stored = Features.join([direct, Features.of(categories, fill=-1), phases])

    matrix = Rows.of(_store(values, rows, stored, dtype), dtype)
    design = Design(
        direct, matrix._replace(picked=matrix.picked[: len(direct)]), stored, np.flatnonzero(skewed)
    )
    dummies = [design._dummies(len(direct) + k, len(columns[j].levels)) for k, j in enumerate(categories)]
    wanted = [(len(stored) - len(phases) + k, int(count)) for k, count in enumerate(counts)]
    return design._extended(dummies)._with_pieces(wanted)


def _store(values: Any, rows: np.ndarray, stored: Features, dtype: Any) -> Any:
    if hasattr(values, "tocsr"):
        blocks = np.array_split(rows, 1 + values.nnz // (8 * _CELLS))
        return vstack([stored(values[block]).astype(dtype) for block in blocks], format="csr")
    matrix, step = np.empty((len(rows), len(stored)), dtype), max(16, _CELLS // values.shape[1])
    for i in range(0, len(rows), step):
        matrix[i : i + step] = stored(values[rows[i : i + step]])
    return matrix
