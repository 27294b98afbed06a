"""One column's piecewise-linear effect: making it simpler, or monotone."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression

from normnet.model import Features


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
    def of(cls, ramps: Features, coefficients: np.ndarray, positions: np.ndarray) -> Self:
        """The sum of neighbouring ramps times their coefficients, for rows at these `positions`."""
        bottom, top = ((end - ramps.center) / ramps.scale for end in (ramps.low, ramps.high))
        rises = (top - bottom)[:, None] * coefficients
        heights = bottom @ coefficients + np.vstack([0 * rises[:1], rises.cumsum(axis=0)])
        # The half keeps a knot that no sampled row is near from counting for nothing.
        counts = np.bincount(np.rint(positions).astype(np.intp), minlength=len(heights)) + 0.5
        if_missing = ramps.low[0] + (ramps.fill - bottom) @ ramps.scale
        knots = np.append(ramps.low, ramps.high[-1])
        return cls(
            int(ramps.source[0]), float(ramps.period[0]), knots, heights, counts / counts.sum(), if_missing
        )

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

    def monotone_slopes(self, slope: float, direction: int) -> np.ndarray:
        """The slopes of the monotone function nearest to this curve plus a line of this slope."""
        total = self.heights[:, 0] + slope * (self.knots - self.knots[0])
        nearest = isotonic_regression(total, weights=self.shares, increasing=direction > 0).x
        return np.diff(nearest) / np.diff(self.knots)
