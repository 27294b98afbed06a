"""Learn each numeric column's clipping range, centre and scale."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from normnet.model import Features

SAMPLE = 20_000  # rows that quantiles are taken from
_CELLS = 1 << 20  # examined at a time
# In spans of a column's bulk: the network extrapolates so far beyond it, or as far as the fence if a
# training value lies out there.
_MARGIN, _FENCE, _LONGEST_TAIL = 0.5, 2.0, 15.0
_SPARSE_FENCE, _SPARSE_ROWS = 30.0, 8192  # in typical stored values; rows examined at a time
_DENSE = 0.3  # a sparse matrix's column that is fuller than this, or has gaps, is treated as dense


class Scaling(NamedTuple):
    features: Features  # one per column; a constant column has low == high
    missing: np.ndarray  # each column's share of gaps
    skewed: np.ndarray  # whether a few large values squeeze the rest of it together


def learn_scaling(values: Any, rows: np.ndarray, weights: np.ndarray) -> Scaling:
    """From `values[rows]`, whose order is random, with these weights."""
    if hasattr(values, "tocsr"):
        return _mixed(values, rows, weights)
    step = max(1, _CELLS // len(rows))
    blocks = (
        np.ascontiguousarray(values[:, j : j + step].T, np.float64) for j in range(0, values.shape[1], step)
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        parts = [_dense(block.take(rows, axis=1), weights) for block in blocks]
    low, high, center, scale, missing, skewed = map(np.concatenate, zip(*parts, strict=True))
    features = Features.of(np.arange(len(low)), low=low, high=high, center=center, scale=scale)
    return Scaling(features, missing, skewed)


def _dense(x: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """x is (columns, rows)."""
    gaps, share = np.isnan(x), weights / weights.sum()
    ordered = np.sort(x[:, :SAMPLE], axis=1)
    last = np.maximum((~gaps[:, :SAMPLE]).sum(axis=1) - 1, 0)

    def ranked(rank: np.ndarray) -> np.ndarray:
        return np.take_along_axis(ordered, rank.astype(int)[:, None], axis=1)[:, 0]

    # The bulk leaves out one value in a thousand at each end, and at least one. An outlier is clipped.
    spare = np.where(last >= 9, 1 + last // 1000, 0)
    least, most = np.nan_to_num(np.fmin.reduce(x, axis=1)), np.nan_to_num(np.fmax.reduce(x, axis=1))
    bottom, top = ranked(spare), ranked(last - spare)
    bottom, top = np.where(top > bottom, bottom, least), np.where(top > bottom, top, most)
    span = top - bottom
    quartiles = ranked(0.75 * last) - ranked(0.25 * last)
    # A long tail, as of incomes or areas, makes still larger values credible. For a normal column this is 1.
    tail = np.clip(np.nan_to_num(span / quartiles, posinf=1) / 5, 1, _LONGEST_TAIL)
    middle, stretch = ranked(last / 2), 1 + 20 / (last + 1)  # a few rows show little of a column's range
    below, above = (
        stretch * span * np.where(3 * side > span, tail, 1) for side in (middle - bottom, top - middle)
    )
    low = np.clip(least, bottom - _FENCE * below, bottom - _MARGIN * below)
    high = np.clip(most, top + _MARGIN * above, top + _FENCE * above)
    # In units of the span, so that neither an offset nor a huge or tiny scale costs precision.
    unit = np.where(span > 0, span, 1.0)
    x = (np.clip(x, low[:, None], high[:, None]) - bottom[:, None]) / unit[:, None]
    missing = gaps @ share if gaps.any() else np.zeros(len(x))
    x[gaps] = 0
    mean = np.nan_to_num(x @ share / (1 - missing), posinf=0)
    x -= mean[:, None]
    x[gaps] = 0
    deviation = np.sqrt(np.square(x) @ share) * unit
    skewed = (quartiles > 0) & (deviation > 1.5 * quartiles)
    return low, high, bottom + mean * unit, np.where(deviation > 0, deviation, 1.0), missing, skewed


def _mixed(X: Any, rows: np.ndarray, weights: np.ndarray) -> Scaling:
    n, d = len(rows), X.shape[1]
    counts, gaps = _column_sums(X, rows, np.ones(n), lambda x, _: (x != 0, np.isnan(x)))
    full = counts > _DENSE * n
    gappy = np.flatnonzero(gaps)[:100]  # centring each costs n numbers
    dense = np.union1d(np.flatnonzero(full), gappy)
    fields, missing = (
        {name: np.array(x) for name, x in _sparse(X, rows, weights).arrays().items()},
        np.zeros(d),
    )
    if len(dense):
        part = learn_scaling(X[:, dense][rows].toarray(), np.arange(n), weights)
        missing[dense] = part.missing
        for name in ("low", "high", "center", "scale"):
            fields[name][dense] = getattr(part.features, name)
    return Scaling(Features(**fields), missing, np.zeros(d, bool))


def _sparse(X: Any, rows: np.ndarray, weights: np.ndarray) -> Features:
    """No centring, so zeros stay. Scaling by the stored values' size keeps rare columns from dominating."""

    def logs(x: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, ...]:
        stored = np.abs(x) > 0
        return stored, np.log(np.where(stored, np.abs(x), 1))

    def squares(x: np.ndarray, column: np.ndarray) -> tuple[np.ndarray, ...]:
        return (np.minimum(np.abs(np.nan_to_num(x)) / typical[column], _SPARSE_FENCE) ** 2,)

    density, total = _column_sums(X, rows, weights / weights.sum(), logs)
    used = density > 0
    typical = np.exp(total / np.where(used, density, 1))  # a geometric mean shrugs off an outlier
    power = _column_sums(X, rows, weights / weights.sum(), squares)[0] / np.where(used, density, 1)
    size = typical * np.sqrt(power * density.sum() / max(used.sum(), 1))
    limit = _SPARSE_FENCE * typical * used
    return Features.of(np.arange(len(limit)), low=-limit, high=limit, scale=np.where(size > 0, size, 1.0))


def _column_sums(X: Any, rows: np.ndarray, weights: np.ndarray, terms: Callable[..., Any]) -> np.ndarray:
    """Weighted sums of each of `terms(stored values, their columns)`, a block of rows at a time."""
    sums: Any = 0.0
    for i in range(0, len(rows), _SPARSE_ROWS):
        block = X[rows[i : i + _SPARSE_ROWS]]
        share = np.repeat(weights[i : i + _SPARSE_ROWS], np.diff(block.indptr))
        found = terms(block.data.astype(np.float64), block.indices)
        sums = sums + np.array([np.bincount(block.indices, share * term, X.shape[1]) for term in found])
    return sums
