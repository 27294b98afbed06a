"""Learn each numeric column's range, wild values, centre and scale."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

SAMPLE = 20_000  # rows that quantiles are taken from
_CELLS = 1 << 18  # examined at a time
_GAP = 3.0  # values are wild beyond a gap of so many times the span of the values before it
_WILD_SHARE = 0.1  # of a column's different values that can be wild at each end
_SPARSE_FENCE, _SPARSE_ROWS = 30.0, 8192  # in typical stored values; rows examined at a time
_DENSE = 0.3  # a sparse matrix's column that is fuller than this, or has gaps, is treated as dense


class Scaling(NamedTuple):
    """Arrays with an entry per column. A constant column has low == high."""

    low: np.ndarray  # the least and greatest values that are not wild
    high: np.ndarray
    wild_low: np.ndarray  # the nearest wild values, or the same as `low` and `high` if there are none
    wild_high: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    missing: np.ndarray  # the share of gaps
    skewed: np.ndarray  # whether a few large values squeeze the rest together


def learn_scaling(values: Any, rows: np.ndarray, weights: np.ndarray) -> Scaling:
    """The scaling of `values[rows]`, whose order is random, with these weights."""
    if hasattr(values, "tocsr"):
        return _mixed(values, rows, weights)
    step = max(1, _CELLS // len(rows))
    blocks = (
        np.ascontiguousarray(values[:, j : j + step].T, np.float64) for j in range(0, values.shape[1], step)
    )
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        parts = [_dense(block.take(rows, axis=1), weights) for block in blocks]
    return Scaling(*map(np.concatenate, zip(*parts, strict=True)))


def _dense(x: np.ndarray, weights: np.ndarray) -> Scaling:
    """x is (columns, rows)."""
    gaps, share = np.isnan(x), weights / weights.sum()
    least, most = np.nan_to_num(np.fmin.reduce(x, axis=1)), np.nan_to_num(np.fmax.reduce(x, axis=1))
    ordered = np.sort(np.column_stack([x[:, :SAMPLE], least, most]), axis=1)
    count = (~np.isnan(ordered)).sum(axis=1)
    ordered = np.fmin(ordered, most[:, None])  # gaps sort last
    high, wild_high = _last_tame(ordered, count)
    low, wild_low = (-end for end in _last_tame(-ordered[:, ::-1], count))
    # In units of the span, so that neither an offset nor a huge or tiny scale costs precision.
    unit = np.where(high > low, high - low, 1.0)
    x = (np.clip(x, low[:, None], high[:, None]) - low[:, None]) / unit[:, None]
    missing = gaps @ share if gaps.any() else np.zeros(len(x))
    x[gaps] = 0
    mean = np.nan_to_num(x @ share / (1 - missing), posinf=0)
    x -= mean[:, None]
    x[gaps] = 0
    deviation = np.sqrt(np.square(x) @ share) * unit
    quartiles = np.take_along_axis(ordered, np.column_stack([count // 4, 3 * count // 4]), axis=1)
    spread = quartiles[:, 1] - quartiles[:, 0]
    skewed = (spread > 0) & (deviation > 1.5 * spread)
    scale = np.where(deviation > 0, deviation, 1.0)
    return Scaling(low, high, wild_low, wild_high, low + mean * unit, scale, missing, skewed)


def _last_tame(ordered: np.ndarray, count: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each sorted row of `ordered`, the values before and after its first wide gap, or its last twice.

    Different values are counted and not rows, so that a code such as 999 is wild however often it occurs,
    and the non-zero values of a column that is mostly 0 are not.
    """
    steps = np.diff(ordered, axis=1)
    rank = np.cumsum(steps > 0, axis=1, dtype=np.int32)  # of the value after each step, from 0
    n_different = rank[:, -1:] + 1
    first = np.argmax(rank > (_WILD_SHARE * n_different).astype(np.int32), axis=1)
    bottom = np.take_along_axis(ordered, first[:, None], axis=1)
    in_tail = rank >= np.maximum(3, n_different - np.maximum(2, _WILD_SHARE * n_different))
    is_gap = in_tail & (steps > _GAP * (ordered[:, :-1] - bottom))
    found, at = is_gap.any(axis=1), is_gap.argmax(axis=1)
    found &= at + 1 > count / 2
    rows = np.arange(len(ordered))
    return ordered[rows, np.where(found, at, -1)], ordered[rows, np.where(found, at + 1, -1)]


def _mixed(X: Any, rows: np.ndarray, weights: np.ndarray) -> Scaling:
    n, d = len(rows), X.shape[1]
    counts, gaps = _column_sums(X, rows, np.ones(n), lambda x, _: (x != 0, np.isnan(x)))
    gappy = np.flatnonzero(gaps)[:100]  # centring each costs n numbers
    dense = np.union1d(np.flatnonzero(counts > _DENSE * n), gappy)
    limit, scale = _sparse(X, rows, weights)
    scaling = Scaling(-limit, limit, -limit, limit.copy(), np.zeros(d), scale, np.zeros(d), np.zeros(d, bool))
    if len(dense):
        part = learn_scaling(X[:, dense][rows].toarray(), np.arange(n), weights)
        for whole, own in zip(scaling, part, strict=True):
            whole[dense] = own
    return scaling


def _sparse(X: Any, rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's limit and scale. The scale is its stored values', so a rare one is not blown up."""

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
    return _SPARSE_FENCE * typical * used, np.where(size > 0, size, 1.0)


def _column_sums(X: Any, rows: np.ndarray, weights: np.ndarray, terms: Callable[..., Any]) -> np.ndarray:
    """Weighted sums of each of `terms(stored values, their columns)`, a block of rows at a time."""
    sums: Any = 0.0
    for i in range(0, len(rows), _SPARSE_ROWS):
        block = X[rows[i : i + _SPARSE_ROWS]]
        share = np.repeat(weights[i : i + _SPARSE_ROWS], np.diff(block.indptr))
        found = terms(block.data.astype(np.float64), block.indices)
        sums = sums + np.array([np.bincount(block.indices, share * term, X.shape[1]) for term in found])
    return sums
