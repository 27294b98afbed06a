"""Cox's partial likelihood with Efron's ties, its derivatives, and the baseline hazard that goes with it."""

from collections.abc import Callable

import numpy as np

from normnet.model.survival.baseline import Baseline
from normnet.model.survival.outcomes import Outcomes, in_order

_LOG_TINY = -600.0  # a row's hazard, as a share of the highest, is at least exp of this


class RiskSets:
    """Who is at risk at each event, sorted once so that each later sum costs O(rows).

    The strata's event times are laid end to end in `times`, and a row is at risk at one run of them.
    `counts` says how many tied events a row stands for in Efron's approximation; the default is one each.
    The events at one time share their weight equally, as in R's `coxph`.
    """

    def __init__(self, y: np.ndarray, weights: np.ndarray, counts: np.ndarray | None = None) -> None:
        time, self.event, entry, stratum = Outcomes.of(y)
        self.weights, self._is_stratified = weights, y.shape[1] > 3
        self._has_entry = bool((entry > 0).any())
        if self._is_stratified:
            time, entry = in_order(stratum, time), in_order(stratum, entry)
        keys = np.unique(time[self.event * weights > 0])
        self.times, self.stratum = keys, np.zeros(len(keys), np.int64)
        if self._is_stratified:
            self.times, self.stratum = keys.imag, keys.real.astype(np.int64)
        self._reached = np.searchsorted(keys, time, side="right")  # event times up to the row's own
        self._missed = np.searchsorted(keys, entry, side="right") if y.shape[1] > 2 else None  # before entry
        self.event_weights = self._per_time(self._reached, weights * self.event)
        ties = self._per_time(self._reached, (weights > 0 if counts is None else counts) * self.event)
        ties = np.maximum(np.rint(ties), 1).astype(np.int64)
        # Efron's approximation has a term for each tied event, with a growing share of the tied rows gone.
        self._term_time = np.repeat(np.arange(len(ties)), ties)
        place = np.arange(ties.sum()) - (np.cumsum(ties) - ties)[self._term_time]
        self._gone = place / ties[self._term_time]
        self._term_weights = (self.event_weights / ties)[self._term_time]

    def _per_time(self, places: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.bincount(places, values, len(self.times) + 1)[1:]

    def _add_terms(self, values: np.ndarray) -> np.ndarray:
        """The sum of the terms' values at each event time, after a 0 for the rows that reach none."""
        return np.bincount(self._term_time + 1, values, len(self.times) + 1)

    def _at_own_event(self, values: np.ndarray) -> np.ndarray:
        """For each row with an event, the mean of the terms' values at its time, and else 0."""
        means = self._add_terms(self._term_weights * values) / np.append(1, self.event_weights)
        return self.event * means[self._reached]

    def at_risk(self, values: np.ndarray) -> np.ndarray:
        """For each event time, the sum of `values` over the rows that are at risk then."""
        if (missed := self._missed) is None:
            return np.cumsum(self._per_time(self._reached, values)[::-1])[::-1]
        return _without_cancelling(
            lambda x: np.cumsum((self._per_time(self._reached, x) - self._per_time(missed, x))[::-1])[::-1],
            values,
        )

    def _per_term(self, values: np.ndarray) -> np.ndarray:
        """For each term, the sum of `values` over its risk set, less its share of the tied events'."""
        tied = self._per_time(self._reached, values * self.event)
        return self.at_risk(values)[self._term_time] - self._gone * tied[self._term_time]

    def _per_row(self, values: np.ndarray) -> np.ndarray:
        """For each row, the sum of the values of the terms that it is part of: `_per_term` transposed."""

        def lived_through(rises: np.ndarray) -> np.ndarray:
            totals = np.cumsum(rises)
            return totals[self._reached] - (0 if self._missed is None else totals[self._missed])

        rises = self._add_terms(values)
        whole = lived_through(rises) if self._missed is None else _without_cancelling(lived_through, rises)
        return whole - self.event * self._add_terms(values * self._gone)[self._reached]

    def _hazards(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The rows' weighted hazards and the terms' sums of them, over the highest hazard, and its log."""
        top = float(scores[self.weights > 0].max())
        hazards = self.weights * np.exp((scores.astype(np.float64) - top).clip(_LOG_TINY, 0))
        least = 0.0 if self._missed is None else 1e-30 * hazards.sum()  # what rounding can take away
        return hazards, np.maximum(self._per_term(hazards), least), top

    def loss(self, scores: np.ndarray) -> float:
        """Minus the log partial likelihood, over the total weight."""
        return float(self.weights @ self.row_losses(scores)) / self.weights.sum()

    def row_losses(self, scores: np.ndarray) -> np.ndarray:
        """Each event's term of `loss`, and 0 for a censored row. Tied events share their denominators."""
        _, sums, top = self._hazards(scores)
        return self._at_own_event(np.log(sums)) - self.event * (scores - top)

    def log_exposure(self, scores: np.ndarray) -> np.ndarray:
        """The logarithm of the baseline hazard that each row lived through, adjusted for ties.

        The gradient of `loss` in a row's score is its share of the weight times exp(score + this) - event,
        which is that of a Poisson loss. It is -inf for a row that was at risk at no event.
        """
        _, sums, top = self._hazards(scores)
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(self._per_row(self._term_weights / sums), 0)) - top

    def hessian_times(self, scores: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """The Hessian in the scores of the total weighted loss, times `moves` (rows, k)."""
        return self._centred(scores, moves, with_events=False)

    def score_residuals(self, scores: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """Each row's weighted part in the total loss's gradient in the coefficients of `inputs` (rows, k).

        They are minus R's weighted score residuals.
        """
        return self._centred(scores, inputs, with_events=True)

    def _centred(self, scores: np.ndarray, inputs: np.ndarray, with_events: bool) -> np.ndarray:
        """Each row's inputs less its risk sets' means, summed over its expected less any actual events."""
        hazards, sums, _ = self._hazards(scores)
        rises, result = self._term_weights / sums, np.empty(inputs.shape, order="F")
        exposure = self._per_row(rises)
        for k, x in enumerate(inputs.T):
            means = self._per_term(hazards * x) / sums
            result[:, k] = hazards * (x * exposure - self._per_row(rises * means))
            if with_events:
                result[:, k] -= self.weights * (self.event * x - self._at_own_event(means))
        return result

    def baseline(self, scores: np.ndarray) -> Baseline:
        """The cumulative hazard at a score of 0, with Efron's ties, as in R's `survfit`."""
        _, sums, top = self._hazards(scores)
        rises = np.log(self._add_terms(self._term_weights / sums)[1:]) - top
        each = np.split(rises, np.flatnonzero(np.diff(self.stratum)) + 1)
        log_hazards = np.concatenate([np.logaddexp.accumulate(own) for own in each])
        stratum = self.stratum if self._is_stratified else None
        return Baseline(self.times, log_hazards, stratum, has_entry=self._has_entry)

    def kaplan_meier(self) -> np.ndarray:
        """The Kaplan-Meier estimate of the share without an event just after each time, without strata."""
        return np.cumprod(np.maximum(1 - self.event_weights / self.at_risk(self.weights), 0))


def _without_cancelling(differences: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    """Apply a function that subtracts running sums, without losing small values beside large ones.

    The values' leading digits lie on a grid on which every sum is exact. Their other digits are added apart.
    """
    size = 4 * np.abs(values).sum()
    leading = (values + size) - size
    return differences(leading) + differences(values - leading)
