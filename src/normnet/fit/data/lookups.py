"""One stored column as many inputs: ramps between its knots, or a dummy for each of its levels."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array

from normnet.fit.data.scaling import SAMPLE
from normnet.model import Features

INDICATOR_SCALE = 0.5  # a balanced dummy has variance 1, and a rare one is not blown up
HEIGHT = 1.2  # of a ramp, beside a line's standard deviation of 1: it sets which the penalty favours
_NARROWEST = 1e-5  # ramp, in standard deviations or, nearer to 0 than one, as a share of its place
_NEAREST = 1e-7  # standard deviations from 0, within which ramps get no narrower
_CENTRING_ROWS = 1000  # that a ramp's mean is taken from


class Lookup(NamedTuple):
    """One table of `Rows`, with the features that its cells stand for."""

    features: Features
    positions: Any  # for sparse rows, the ramps themselves
    interpolates: bool
    low: np.ndarray
    height: float


class Axis(NamedTuple):
    """A column's stored values, which are linear in its raw ones between the points `scaled` and `raw`."""

    values: Any  # a vector, or a sparse matrix of one column
    fill: float  # the value that stands for a gap
    scaled: np.ndarray
    raw: np.ndarray


def ramps(axis: Axis, count: int, source: int, period: float = 0.0, height: float = HEIGHT) -> Lookup:
    """About `count` ramps between the values' quantiles. The axis's points are knots too."""
    is_sparse = not isinstance(axis.values, np.ndarray)
    z = axis.values.data if is_sparse else axis.values
    knots, raw = _knots(z, axis, count)
    cells = np.arange(len(knots))

    def along(positions: Any) -> np.ndarray:
        return (np.asarray(positions)[..., None] - cells[:-1]).clip(0, 1)

    positions: Any = np.interp(z, knots, cells).astype(z.dtype)
    if is_sparse:  # each ramp is 0 where its column is, and so stays sparse
        zero = along(np.interp(0, knots, cells))
        own = csc_array(height * (along(positions) - zero), dtype=z.dtype)
        shape = axis.values.shape[0], len(zero)
        positions = csc_array((own.data, axis.values.indices[own.indices], own.indptr), shape)
    else:
        zero = along(positions[:_CENTRING_ROWS]).mean(axis=0)
    features = Features.of(
        np.full(len(zero), source),
        period=period,
        low=raw[:-1],
        high=raw[1:],
        center=np.where(zero < 1, raw[:-1] + zero * np.diff(raw), raw[1:]),
        scale=np.diff(raw) / height,
        fill=height * (along(np.interp(axis.fill, knots, cells)) - zero),
        is_knot=True,
    )
    return Lookup(features, positions, True, -height * zero, height)


def _knots(z: np.ndarray, axis: Axis, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The knots as stored values, and as raw ones."""
    inner, counts = np.unique(z[:SAMPLE], return_counts=True)
    if len(inner) > count + 1:
        # A repeated value counts as the root of its rows, so that a mostly zero column still gets knots.
        mass = np.sqrt(counts).cumsum()
        inner = inner[np.searchsorted(mass, np.linspace(0, mass[-1], count + 1)[1:-1])]
    gaps = np.minimum(np.abs(inner[:, None] - axis.scaled).min(axis=1), np.diff(inner, prepend=-np.inf))
    is_wide = gaps > _NARROWEST * np.abs(inner).clip(_NEAREST, 1)
    inner = inner[is_wide & (inner > axis.scaled[0]) & (inner < axis.scaled[-1])]
    raw, above = (np.interp(x, axis.scaled, axis.raw) for x in (inner, np.nextafter(inner, np.inf)))
    # Digits that storing has made uncertain are dropped, so that a knot at 25 does not read 24.9999999.
    power = np.ceil(np.log10(1.1 * (above - raw) + 1e-14 * np.abs(raw) + 1e-300))
    rounded = [round(x, k) for x, k in zip(raw.tolist(), (-power).astype(int).tolist(), strict=True)]
    knots = np.union1d(inner, axis.scaled)
    tidy = np.union1d(rounded, axis.raw)
    return knots, tidy if len(tidy) == len(knots) else np.interp(knots, axis.scaled, axis.raw)


def dummies(codes: np.ndarray, n_levels: int, most: int | None, source: int) -> Lookup:
    """For the `most` commonest levels. A code is -1 for a gap, or for a level that was not kept."""
    index = codes.astype(np.int64)
    share = np.bincount(index + 1, minlength=n_levels + 1)[1:] / len(index)
    levels = np.sort(np.argsort(-share, kind="stable")[:most])
    cell = np.full(n_levels + 1, len(levels), codes.dtype)
    cell[levels] = np.arange(len(levels))
    low = -share[levels] / INDICATOR_SCALE
    features = Features.of(
        np.full(len(levels), source), level=levels, center=share[levels], scale=INDICATOR_SCALE, fill=low
    )
    return Lookup(features, cell[index], False, low, 1 / INDICATOR_SCALE)
