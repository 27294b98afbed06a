"""Learn each numeric column's clipping range, centre and scale."""

from typing import Any, NamedTuple

import numpy as np

from normnet.predictor import Features

SAMPLE = 20_000  # rows that quantiles are taken from
_CELLS = 1 << 20  # examined at a time
_MARGIN = 0.5  # how far beyond the bulk of a column, as a share of its span, the network extrapolates


class Scaling(NamedTuple):
    features: Features  # one per column; a constant column has low == high
    missing: np.ndarray  # each column's share of gaps
    skewed: np.ndarray  # whether a few large values squeeze the rest of it together


def learn_scaling(values: Any, rows: np.ndarray, weights: np.ndarray) -> Scaling:
    """From `values[rows]`, whose order is random, with these weights."""
    if hasattr(values, "tocsr"):
        return _sparse(values[rows], weights)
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
    low = np.maximum(np.minimum(bottom - _MARGIN * span, least), bottom - 2 * span)
    high = np.minimum(np.maximum(top + _MARGIN * span, most), top + 2 * span)
    # In units of the span, so that neither an offset nor a huge or tiny scale costs precision.
    unit = np.where(span > 0, span, 1.0)
    x = (np.clip(x, low[:, None], high[:, None]) - bottom[:, None]) / unit[:, None]
    missing = gaps @ share if gaps.any() else np.zeros(len(x))
    x[gaps] = 0
    mean = np.nan_to_num(x @ share / (1 - missing), posinf=0)
    x -= mean[:, None]
    x[gaps] = 0
    deviation = np.sqrt(np.square(x) @ share) * unit
    quartiles = ranked(0.75 * last) - ranked(0.25 * last)
    skewed = (quartiles > 0) & (deviation > 1.5 * quartiles)
    return low, high, bottom + mean * unit, np.where(deviation > 0, deviation, 1.0), missing, skewed


def _sparse(X: Any, weights: np.ndarray) -> Scaling:
    """Zeros stay zeros: no centring. Scaling by the stored values' size keeps rare columns from dominating."""
    d, x = X.shape[1], np.nan_to_num(X.data.astype(np.float64))
    share = np.repeat(weights / weights.sum(), np.diff(X.indptr)) * (x != 0)
    density = np.bincount(X.indices, share, d)

    def per_stored(cells: np.ndarray) -> np.ndarray:
        return np.bincount(X.indices, share * cells, d) / np.where(density > 0, density, 1)

    typical = np.exp(per_stored(np.log(np.abs(x) + (x == 0))))  # a geometric mean shrugs off an outlier
    limit = 30 * typical * (density > 0)
    x = np.clip(x, -limit[X.indices], limit[X.indices])
    size = np.sqrt(per_stored(x * x) * (density[density > 0].mean() if density.any() else 1))
    features = Features.of(np.arange(d), low=-limit, high=limit, scale=np.where(size > 0, size, 1.0))
    return Scaling(features, np.zeros(d), np.zeros(d, bool))
