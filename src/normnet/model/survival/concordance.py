"""Harrell's concordance, in O(n log n)."""

import numpy as np

from normnet.model.survival.outcomes import Outcomes, in_order


class Concordance:
    """Harrell's concordance of some scores, as a function of the rows' weights.

    A pair counts if one row had its event while the other was at risk in the same stratum; two events at one
    time are no pair. It weighs the product of its rows' weights, and is half right if their scores are equal.
    """

    def __init__(self, y: np.ndarray, scores: np.ndarray) -> None:
        time, event, entry, stratum = Outcomes.of(y)
        self._ranks, self._events = np.unique(scores, return_inverse=True)[1], np.flatnonzero(event)
        # An event's rivals are the rows that leave after it, less those that have not yet entered.
        leaving = 2 * np.unique(time, return_inverse=True)[1] - event  # at one time, the censored leave last
        self._leave_later = self._rivals(stratum, leaving, leaving[self._events] + 1)
        self._enter_later = self._rivals(stratum, entry, time[self._events]) if entry.max() > 0 else None

    def _rivals(self, stratum: np.ndarray, values: np.ndarray, least: np.ndarray) -> tuple[np.ndarray, ...]:
        """An order of the rows, and each event's range in it: its stratum's rows of at least its `least`."""
        order, own = np.lexsort((values, stratum)), stratum[self._events]
        start = np.searchsorted(in_order(stratum, values)[order], in_order(own, least))
        return order, start, np.searchsorted(stratum[order], own, "right")

    def __call__(self, weights: np.ndarray) -> float:
        """The share of the pairs in which the earlier event has the higher score, or NaN if there is none."""
        weights = weights / weights.max()
        right, pairs = self._count(weights, *self._leave_later)
        early_right, early = self._count(weights, *self._enter_later) if self._enter_later else (0.0, 0.0)
        return (right - early_right) / (pairs - early) if pairs - early > 1e-12 * pairs else np.nan

    def _count(
        self, weights: np.ndarray, order: np.ndarray, start: np.ndarray, end: np.ndarray
    ) -> tuple[float, float]:
        """The weight of the rightly ordered pairs of an event and a row in its range, and of all of them."""
        own_weights, own_ranks = weights[self._events], self._ranks[self._events]
        weights, ranks = weights[order], self._ranks[order]
        sums = _sums_before(weights)
        pairs, lower = own_weights @ (sums[end] - sums[start]), 0.0
        # A wavelet matrix. From the highest bit of the ranks down, the rows with a 0 there move to the front,
        # and [start, end) follows the rivals whose rank has so far agreed with the event's own.
        for bit in reversed(range(int(ranks.max()).bit_length())):
            is_zero, is_above = (ranks >> bit) & 1 == 0, (own_ranks >> bit) & 1 == 1
            zeros, sums = _sums_before(is_zero), _sums_before(weights * is_zero)
            lower += (own_weights * is_above) @ (sums[end] - sums[start])
            start, end = (np.where(is_above, zeros[-1] + x - zeros[x], zeros[x]) for x in (start, end))
            moved = np.concatenate([np.flatnonzero(is_zero), np.flatnonzero(~is_zero)])
            weights, ranks = weights[moved], ranks[moved]
        sums = _sums_before(weights)
        return float(lower + own_weights @ (sums[end] - sums[start]) / 2), float(pairs)


def _sums_before(values: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(values))
