"""Learn each numeric column's range, the part of it that its line covers, and its centre and scale."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

SAMPLE = 20_000  # rows that quantiles are taken from
_CELLS = 1 << 18  # examined at a time
_TRIMMED = 0.1  # the share of a column's different values, at each end, that is left out of its bulk
# How far the line, and each piece after it, may reach past the bulk, in spans of the bulk. The first is 14
# standard deviations of a normal column. It bounds a row's leverage, and few ordinary columns exceed it.
_REACHES = (5.0, 40.0, 320.0, np.inf)
_SPARSE_REACH = 30.0  # the same for a sparse column's line, in typical stored values
_SPARSE_ROWS = 8192  # examined at a time
_DENSE = 0.3  # a sparse matrix's column that is fuller than this, or has gaps, is centred


class Scaling(NamedTuple):
    """Arrays with an entry per column.

    A line runs from `below[:, 0]` to `above[:, 0]`. Their further entries are the knots of the tails, out to
    the least and the greatest value. Most columns have no tails, and then all entries are equal.
    """

    below: np.ndarray
    above: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    missing: np.ndarray  # the share of gaps
    skewed: np.ndarray  # whether a few large values squeeze the rest together
    is_binary: np.ndarray  # whether it has at most two different values


def learn_scaling(values: Any, rows: np.ndarray, weights: np.ndarray, tails: bool = True) -> Scaling:
    """The scaling of `values[rows]`, whose order is random. Without `tails`, lines cover the whole range."""
    if hasattr(values, "tocsr"):
        return _mixed(values, rows, weights, tails)
    step = max(1, _CELLS // len(rows))
    blocks = (
        np.ascontiguousarray(values[:, j : j + step].T, np.float64) for j in range(0, values.shape[1], step)
    )
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        parts = [_dense(block.take(rows, axis=1), weights, tails) for block in blocks]
    return Scaling(*map(np.concatenate, zip(*parts, strict=True)))


def _dense(x: np.ndarray, weights: np.ndarray, tails: bool) -> Scaling:
    """x is (columns, rows)."""
    gaps, share = np.isnan(x), weights / weights.sum()
    least, most = np.nan_to_num(np.fmin.reduce(x, axis=1)), np.nan_to_num(np.fmax.reduce(x, axis=1))
    ordered = np.sort(np.column_stack([x[:, :SAMPLE], least, most]), axis=1)
    count = (~np.isnan(ordered)).sum(axis=1)
    ordered = np.fmin(ordered, most[:, None])  # gaps sort last
    rank = np.cumsum(np.diff(ordered, axis=1, prepend=ordered[:, :1]) > 0, axis=1, dtype=np.int32)
    below, above = _ends(ordered, rank, tails)
    low, high = below[:, 0], above[:, 0]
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
    return Scaling(below, above, low + mean * unit, scale, missing, skewed, rank[:, -1] < 2)


def _ends(ordered: np.ndarray, rank: np.ndarray, tails: bool) -> tuple[np.ndarray, np.ndarray]:
    """For each sorted row of `ordered`, its last value within each reach below its bulk, and above it.

    The bulk counts different values and not rows, so that a code such as 999 lies outside it however often
    it occurs, and the non-zero values of a column that is mostly 0 lie inside.
    """
    top = rank[:, -1:]
    trimmed = np.minimum(2 + (_TRIMMED * top).astype(np.int32), (top - 1) // 2)

    def at(places: np.ndarray) -> np.ndarray:
        return np.take_along_axis(ordered, places[:, None], axis=1)

    first, last = at((rank < trimmed).sum(axis=1)), at((rank <= top - trimmed).sum(axis=1) - 1)
    span = np.where((last > first) & tails, last - first, np.inf)
    below = [at((ordered < first - reach * span).sum(axis=1)) for reach in _REACHES]
    above = [at((ordered <= last + reach * span).sum(axis=1) - 1) for reach in _REACHES]
    return np.hstack(below), np.hstack(above)


def _mixed(X: Any, rows: np.ndarray, weights: np.ndarray, tails: bool) -> Scaling:
    n, d = len(rows), X.shape[1]
    counts, gaps = _column_sums(X, rows, np.ones(n), lambda x, _: (x != 0, np.isnan(x)))
    gappy = np.flatnonzero(gaps)[:100]  # centring each costs n numbers
    dense = np.union1d(np.flatnonzero(counts > _DENSE * n), gappy)
    limit, scale = _sparse(X, rows, weights)
    below, above = np.zeros((2, d, len(_REACHES)))
    for i in range(0, n, _SPARSE_ROWS):
        block = X[rows[i : i + _SPARSE_ROWS]]
        np.fmin.at(below[:, -1], block.indices, block.data.astype(np.float64))
        np.fmax.at(above[:, -1], block.indices, block.data.astype(np.float64))
    for ends in (below, above):
        ends[:, :-1] = (ends[:, -1].clip(-limit, limit) if tails else ends[:, -1])[:, None]
    total = (below + above)[:, -1]  # which is the only stored value, if there is but one
    others = _column_sums(X, rows, np.ones(n), lambda x, j: ((x != 0) & (x != total[j]),))[0]
    scaling = Scaling(below, above, np.zeros(d), scale, np.zeros(d), np.zeros(d, bool), others == 0)
    if len(dense):
        part = learn_scaling(X[:, dense][rows].toarray(), np.arange(n), weights, tails)
        for whole, own in zip(scaling, part, strict=True):
            whole[dense] = own
    return scaling


def _sparse(X: Any, rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's limit and scale. The scale is its stored values', so a rare one is not blown up."""

    def logs(x: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, ...]:
        stored = np.abs(x) > 0
        return stored, np.log(np.where(stored, np.abs(x), 1))

    def squares(x: np.ndarray, column: np.ndarray) -> tuple[np.ndarray, ...]:
        return (np.minimum(np.abs(np.nan_to_num(x)) / typical[column], _SPARSE_REACH) ** 2,)

    density, total = _column_sums(X, rows, weights / weights.sum(), logs)
    used = density > 0
    typical = np.exp(total / np.where(used, density, 1))  # a geometric mean shrugs off an outlier
    power = _column_sums(X, rows, weights / weights.sum(), squares)[0] / np.where(used, density, 1)
    size = typical * np.sqrt(power * density.sum() / max(used.sum(), 1))
    return _SPARSE_REACH * typical * used, np.where(size > 0, size, 1.0)


def _column_sums(X: Any, rows: np.ndarray, weights: np.ndarray, terms: Callable[..., Any]) -> np.ndarray:
    """Weighted sums of each of `terms(stored values, their columns)`, a block of rows at a time."""
    sums: Any = 0.0
    for i in range(0, len(rows), _SPARSE_ROWS):
        block = X[rows[i : i + _SPARSE_ROWS]]
        share = np.repeat(weights[i : i + _SPARSE_ROWS], np.diff(block.indptr))
        found = terms(block.data.astype(np.float64), block.indices)
        sums = sums + np.array([np.bincount(block.indices, share * term, X.shape[1]) for term in found])
    return sums
