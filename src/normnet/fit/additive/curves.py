"""A design's piecewise-linear curves: where their ramps are, and how to make a fitted one simpler."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from normnet.fit.data.design import Design
from normnet.model import Features
from normnet.solver.curve_basis import Curves


def find_curves(design: Design) -> Curves:
    """The design's ramps by curve, with the direct inputs that read the same columns."""
    features, ramps = design.features, design.ramps
    source, period = features.source[ramps], features.period[ramps]
    is_first = (np.diff(source, prepend=-1) != 0) | (np.diff(period, prepend=-1) != 0)
    places = _padded(1 + ramps, is_first.cumsum() - 1, is_first.sum())
    source, period, valid = source[is_first], period[is_first], places > 0
    inputs = np.maximum.accumulate(places, axis=1) - 1  # padded with the last
    low, high, center, scale = (getattr(features, x)[inputs] for x in ("low", "high", "center", "scale"))
    knots = np.column_stack([low[:, 0], high])

    curve_of = np.full(features.source.max(initial=0) + 1, -1)
    curve_of[source[period == 0]] = np.flatnonzero(period == 0)
    direct = np.flatnonzero(~features.is_flag[: ramps[0] if len(ramps) else 0])
    direct = direct[curve_of[features.source[direct]] >= 0]
    direct = direct[np.argsort(curve_of[features.source[direct]], kind="stable")]
    lines = _padded(1 + direct, curve_of[features.source[direct]], len(places))
    start, stop, unit = (x[lines - 1][:, None] for x in (features.low, features.high, features.scale))
    rises = np.diff(knots[:, :, None].clip(start, stop), axis=1) / unit * (lines > 0)[:, None]

    trend = np.where(period > 0, curve_of[source], -1)
    periods = np.ptp(knots, axis=1)[trend] / np.where(period > 0, period, np.inf)
    height = np.where(valid, (high - low) / scale, 1)
    return Curves(places, knots, (low - center) / scale * valid, height, lines, rises, trend, periods)


def _padded(values: np.ndarray, row: np.ndarray, n_rows: int) -> np.ndarray:
    """The values in their rows, which are in increasing order, and then zeros."""
    place = np.arange(len(row)) - np.searchsorted(row, row)
    padded = np.zeros((n_rows, place.max(initial=0) + 1), values.dtype)
    padded[row, place] = values
    return padded


@dataclass(frozen=True, eq=False)
class Curve:
    """A function of one column that is linear between its knots and level beyond them."""

    source: int
    period: float
    knots: np.ndarray  # in the column's own units
    heights: np.ndarray  # (knots, outputs)
    shares: np.ndarray  # of the rows, that lie nearest to each knot
    if_missing: float  # the value that stands in for a gap

    @classmethod
    def of(cls, ramps: Features, coefficients: np.ndarray, shares: np.ndarray) -> Self:
        """The sum of neighbouring ramps times their coefficients."""
        bottom, top = ((end - ramps.center) / ramps.scale for end in (ramps.low, ramps.high))
        rises = (top - bottom)[:, None] * coefficients
        heights = bottom @ coefficients + np.vstack([0 * rises[:1], rises.cumsum(axis=0)])
        if_missing = ramps.low[0] + (ramps.fill - bottom) @ ramps.scale
        knots = np.append(ramps.low, ramps.high[-1])
        return cls(int(ramps.source[0]), float(ramps.period[0]), knots, heights, shares, if_missing)

    @property
    def variance(self) -> float:
        return float(self.shares @ np.square(self.heights - self.shares @ self.heights).mean(axis=1))

    @property
    def rises(self) -> np.ndarray:
        """The coefficients (ramps, outputs) of `features`."""
        return np.diff(self.heights, axis=0)

    def features(self) -> Features:
        """A ramp from 0 to 1 between each two knots."""
        low, high = self.knots[:-1], self.knots[1:]
        fill = ((self.if_missing - low) / (high - low)).clip(0, 1)
        source = np.full(len(low), self.source)
        return Features.of(
            source,
            period=self.period,
            low=low,
            high=high,
            center=low,
            scale=high - low,
            fill=fill,
            is_knot=True,
        )

    def simplified(self, tolerance: float) -> Self:
        """The curve through few of its knots, within a mean squared `tolerance` (Douglas-Peucker)."""
        if self.variance <= tolerance:
            return replace(
                self, knots=self.knots[:1], heights=(self.shares @ self.heights)[None], shares=np.ones(1)
            )
        kept = np.zeros(len(self.knots), bool)
        kept[[0, -1]] = True
        while True:
            through = np.column_stack(
                [np.interp(self.knots, self.knots[kept], y[kept]) for y in self.heights.T]
            )
            shift = self.shares @ (self.heights - through)
            errors = self.shares * np.square(self.heights - through).mean(axis=1)
            if errors.sum() - np.square(shift).mean() <= tolerance or kept.all():
                return replace(
                    self, knots=self.knots[kept], heights=self.heights[kept] + shift, shares=self.shares[kept]
                )
            kept[np.argmax(np.where(kept, -1, errors))] = True
