"""Split conformal intervals and sets, as a value that needs NumPy alone."""

from bisect import bisect_left
from dataclasses import dataclass
from fractions import Fraction
from math import ceil, e, inf
from typing import Any

import numpy as np

from normnet.certify.checks import probability
from normnet.model import Predictor, dense


def conformal_rank(n: int, coverage: float, delta: float | None = None) -> int:
    """Which of n sorted scores is the radius, from 1. Above n, only an infinite radius is valid.

    Coverage holds on average over the n scores, or with probability 1 - `delta` over them.
    """
    coverage = probability("coverage", coverage)
    if delta is None:
        return ceil(_needed(n, coverage))
    from scipy.special import bdtrc

    delta = probability("delta", delta)
    return 1 + bisect_left(range(n), True, key=lambda k: bdtrc(k, n, coverage) <= delta)


def _needed(n: int, coverage: float) -> Fraction:
    """(n + 1) * coverage exactly, for the decimal that was meant: in floats, 100 * 0.55 exceeds 55."""
    return (n + 1) * Fraction(f"{coverage:.15g}")


@dataclass(frozen=True, eq=False)
class Ranking:
    """The sorted scores of `n` units (rows or groups), thinned to a bounded number.

    `ranks[i]` units score at most `scores[i]`, a row counting as its share of its group.
    A regression's score is its largest error in units of `width`; a classifier's is 1 - probability.
    """

    scores: np.ndarray
    ranks: np.ndarray
    n: int
    width: Predictor | None

    def radius(self, coverage: float, delta: float | None, grouped: bool) -> float:
        needed: float
        if grouped and delta is None:
            needed = float(_needed(self.n, probability("coverage", coverage)))
        else:
            # A group's coverage is not 0 or 1. Bentkus: its sum has at most e times the binomial tail.
            risk = probability("delta", delta) / e if grouped else delta
            needed = conformal_rank(self.n, coverage, risk)
        at = np.searchsorted(self.ranks, needed)
        return float(self.scores[at]) if at < len(self.scores) else inf


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """Intervals or sets around `model`'s predictions. Their coverage is an average over new rows."""

    model: Predictor
    plain: Ranking  # every calibration row, at one width
    scaled: Ranking | None  # widths learnt on some of the rows, and the scores of the others
    n_rows: int
    n_groups: int | None

    def margin(self, coverage: float = 0.9, delta: float | None = None) -> tuple[Predictor | None, float]:
        """The width model (None for a classifier) and the radius that multiplies it, possibly infinite.

        The choice between the two rankings depends on their sizes alone, so it costs no coverage.
        """
        for ranking in filter(None, (self.scaled, self.plain)):
            radius = ranking.radius(coverage, delta, self.n_groups is not None)
            if radius < inf:
                break
        return ranking.width, radius

    def predict_interval(self, X: Any, coverage: float = 0.9, delta: float | None = None) -> np.ndarray:
        """Lower and upper ends (n, 2), or (n, outputs, 2) that cover all outputs at once."""
        values = self.model.read(X)
        return self.interval(values, self.model.response(self.model.scores(values)), coverage, delta)

    def interval(
        self, values: Any, response: np.ndarray, coverage: float = 0.9, delta: float | None = None
    ) -> np.ndarray:
        """`predict_interval` for a caller who already has `model.read(X)` and the response to it."""
        width, radius = self.margin(coverage, delta)
        if width is None:
            raise ValueError("a classifier has no intervals: use predict_set")
        below, above = widths(width, values, response)
        ends = np.stack([response - radius * below, response + radius * above], axis=-1)
        return ends[:, 0] if self.model.flat else ends

    def predict_set(self, X: Any, coverage: float = 0.9, delta: float | None = None) -> np.ndarray:
        """Flags (n, classes) for the labels in each row's set, which always holds the likeliest."""
        if self.model.classes is None:
            raise ValueError("a regression has no prediction sets: use predict_interval")
        chances = self.model.predict_proba(X)
        included = 1 - chances <= self.margin(coverage, delta)[1]
        included[np.arange(len(chances)), chances.argmax(axis=1)] = True
        return included

    def __repr__(self) -> str:
        groups = "" if self.n_groups is None else f" in {self.n_groups} groups"
        return f"Calibration({self.n_rows} rows{groups})"


def width_inputs(positions: np.ndarray, values: Any, response: np.ndarray) -> np.ndarray:
    """Columns `positions`, in rising order, of [response | values]."""
    outputs = response.shape[1]
    chosen = dense(values[:, positions[positions >= outputs] - outputs])
    return np.hstack([response[:, positions[positions < outputs]], chosen])


def widths(width: Predictor, values: Any, response: np.ndarray) -> list[np.ndarray]:
    """The unit of error below and above each prediction: the two halves of `width`'s outputs."""
    positions = np.array([column.position for column in width.columns], dtype=np.int64)
    return np.hsplit(width.response(width.scores(width_inputs(positions, values, response))), 2)
