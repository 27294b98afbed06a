"""The sorted scores of calibration rows, and the order statistic that gives a coverage."""

from bisect import bisect_left
from dataclasses import dataclass
from fractions import Fraction
from math import ceil, e, inf
from typing import Self

import numpy as np

from normnet.checks import check_probability
from normnet.model import Predictor

_KEPT_SCORES = 1000  # evenly spaced, so that thinning adds at most 0.1% of coverage


def conformal_rank(n: int, coverage: float, delta: float | None = None) -> int:
    """Return which of `n` sorted calibration scores is the radius of a split conformal interval.

    Parameters
    ----------
    n : int
        The number of scores.
    coverage : float
        The probability that a new score is at most the radius.
    delta : float, optional
        If given, the coverage holds with probability 1 - `delta` over the scores, and not on average.

    Returns
    -------
    int
        The rank, counted from 1. Above `n`, only an infinite radius is valid.

    Examples
    --------
    >>> conformal_rank(100, 0.9), conformal_rank(100, 0.9, delta=0.05)
    (91, 96)
    """
    coverage = check_probability("coverage", coverage)
    if delta is None:
        return ceil((n + 1) * _as_typed(coverage))
    from scipy.special import bdtrc

    delta = check_probability("delta", delta)
    return 1 + bisect_left(range(n), True, key=lambda k: bdtrc(k, n, coverage) <= delta)


def _as_typed(coverage: float) -> Fraction:
    """Return the exact decimal that was meant. In floats, 100 * 0.55 exceeds 55."""
    return Fraction(f"{coverage:.15g}")


@dataclass(frozen=True, eq=False)
class Ranking:
    """The sorted scores of `n` independent units (rows or groups), thinned to a bounded number.

    Attributes
    ----------
    scores : ndarray
        Rising. A regression's score is its largest error in units of `width`, and a classifier's is
        1 minus the probability of the true class. A row that cannot be covered scores infinity.
    ranks : ndarray
        How many units score at most `scores[i]`. A row counts as its share of its group.
    n : int
        The number of units.
    width : Predictor or None
        For a regression, the model of the error's size below and above the prediction.
    row_ranks : ndarray or None
        How many rows score at most `scores[i]`, if that was recorded.

    Examples
    --------
    >>> Ranking.of(np.arange(1.0, 20), np.ones(19)).radius(0.9, None, grouped=False)
    18.0
    """

    scores: np.ndarray
    ranks: np.ndarray
    n: int
    width: Predictor | None
    row_ranks: np.ndarray | None = None

    @classmethod
    def of(cls, scores: np.ndarray, shares: np.ndarray, width: Predictor | None = None) -> Self:
        """Rank rows that each count as a share of their group (Lee, Barber and Willett's rule)."""
        if len(scores) == 0:
            return cls(np.zeros(0), np.zeros(0), 0, width, np.zeros(0))
        order = np.argsort(scores)
        ranks = np.cumsum(shares[order]).round(6)  # so that 3 thirds make a whole group
        n = round(ranks[-1])
        ranks[-1] = n
        kept = np.arange(len(ranks))
        if len(ranks) > 2 * _KEPT_SCORES:
            # The top scores are spaced ever closer, for coverages such as 99.99%.
            even, top = np.linspace(0, n, _KEPT_SCORES + 1), np.geomspace(1, n, _KEPT_SCORES // 2).round()
            kept = np.union1d(np.searchsorted(ranks, n - np.append(even, top)), kept[-1:])
        return cls(scores[order][kept], ranks[kept], n, width, kept + 1.0)

    def needed(self, coverage: float, delta: float | None, grouped: bool, candidates: int = 1) -> float:
        """Return how many units the radius must cover. `candidates` share delta, or else the miss rate."""
        if delta is None:
            miss = (1 - _as_typed(check_probability("coverage", coverage))) / candidates
            return float((self.n + 1) * (1 - miss))
        risk = check_probability("delta", delta) / candidates
        # A group's coverage is not 0 or 1. By Bentkus, its sum has at most e times the binomial tail.
        return conformal_rank(self.n, coverage, risk / e if grouped else risk)

    def radius(self, coverage: float, delta: float | None, grouped: bool, candidates: int = 1) -> float:
        """Return the least kept score that covers `needed` units, or infinity if there are too few."""
        at = np.searchsorted(self.ranks, self.needed(coverage, delta, grouped, candidates))
        return float(self.scores[at]) if at < len(self.scores) else inf

    def rows_within(self, radius: float) -> float:
        """Return how many of the ranked rows score at most `radius`."""
        assert self.row_ranks is not None
        at = np.searchsorted(self.scores, radius, side="right")
        return float(self.row_ranks[at - 1]) if at else 0.0
