"""Censored times: reading them, Cox's partial likelihood, survival curves and Harrell's concordance.

Everywhere here `y` has shape (rows, 2): each row's time, and 1 if its event happened then or 0 if it was
censored. `scores` is a vector of log relative hazards.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from normnet.network import frozen

_FORMS = 'a record array as scikit-survival makes it, or a frame or dict with "time" and "event"'
_LOG_TINY = -600.0  # a row's hazard, as a share of the highest, is at least exp of this
_BASELINE_STEPS = 1024  # a saved baseline has at most this many


def read_outcomes(y: Any) -> np.ndarray:
    """Return a user's survival target as (rows, 2) times and events, or raise `ValueError`."""
    time, event = (
        _as_numbers(name, column) for name, column in zip(("time", "event"), _columns(y), strict=True)
    )
    if time.ndim != 1 or time.shape != event.shape:
        raise ValueError(f"y needs one time and one event per row, not shapes {time.shape} and {event.shape}")
    checks = {
        "time must be a finite number": (time, np.isfinite(time)),
        "time cannot be negative": (time, time >= 0),
        "event must be True or 1 where it happened, and False or 0 where the row was censored": (
            event,
            (event == 0) | (event == 1),
        ),
    }
    for rule, (values, is_valid) in checks.items():
        if not is_valid.all():
            row = int(np.argmin(is_valid))
            raise ValueError(f"y's {rule}, but row {row} (from 0) has {values[row]:g}")
    return np.column_stack([time + 0.0, event + 0.0])  # adding 0 turns -0.0 into 0.0


def is_censored(y: Any) -> bool:
    """Whether y can only be meant as a survival target: it names a time and an event, or is a record pair."""
    names = _names(y)
    return {"time", "event"} <= set(names) or (isinstance(y, np.ndarray) and len(names) == 2)


def _names(y: Any) -> list[Any]:
    if isinstance(y, np.ndarray):
        return list(y.dtype.names or ())
    return list(y if isinstance(y, dict) else getattr(y, "columns", ()))


def _columns(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The time and the event: by their names or, of two other columns, with the Boolean one as the event."""
    names = _names(y)
    if "time" in names and "event" in names:
        return np.asarray(y["time"]), np.asarray(y["event"])
    if len(names) == 2:
        first, second = (np.asarray(y[name]) for name in names)
        if (first.dtype == bool) != (second.dtype == bool):
            return (second, first) if first.dtype == bool else (first, second)
    found = f"it has the columns {names[:10]}" if names else f"it is a plain {type(y).__name__}"
    raise ValueError(f"a survival target y must be {_FORMS}, but {found}")


def _as_numbers(name: str, column: np.ndarray) -> np.ndarray:
    if column.dtype.kind in "mMc":
        raise ValueError(f"y's {name} holds {column.dtype}: give plain numbers, such as a count of days")
    try:
        return column.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y's {name} must hold a number in every row: {error}") from None


def as_records(time: Any, event: Any) -> np.ndarray:
    """Return times and events as a record array, which `read_outcomes` takes and rows can be picked from."""
    records = np.empty(len(time), [("event", bool), ("time", np.float64)])
    records["event"], records["time"] = event, time
    return records


class RiskSets:
    """Who is at risk at each event, sorted once so that each later sum costs O(rows).

    `counts` says how many tied events a row stands for in Efron's approximation; the default is one each.
    The events at one time share their weight equally, as in R's `coxph`.
    """

    def __init__(self, y: np.ndarray, weights: np.ndarray, counts: np.ndarray | None = None) -> None:
        self.weights, self.event = weights, y[:, 1]
        self.times = np.unique(y[self.event * weights > 0, 0])
        self._reached = np.searchsorted(self.times, y[:, 0], side="right")  # event times up to the row's own
        self.event_weights = self._at_each_time(weights * self.event)
        ties = self._at_each_time((weights > 0 if counts is None else counts) * self.event)
        ties = np.maximum(np.rint(ties), 1).astype(np.int64)
        # Efron's approximation has a term for each tied event, with a growing share of the tied rows gone.
        self._term_time = np.repeat(np.arange(len(ties)), ties)
        self._gone = (np.arange(ties.sum()) - (np.cumsum(ties) - ties)[self._term_time]) / ties[
            self._term_time
        ]
        self._term_weights = (self.event_weights / ties)[self._term_time]

    def _at_each_time(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._reached, values, len(self.times) + 1)[1:]

    def at_risk(self, values: np.ndarray) -> np.ndarray:
        """For each event time, the sum of `values` over the rows whose own time is no earlier."""
        return np.cumsum(self._at_each_time(values)[::-1])[::-1]

    def _hazards(self, scores: np.ndarray) -> tuple[np.ndarray, float]:
        """Each row's weight times its hazard over the highest hazard, and the logarithm of that one."""
        top = float(scores[self.weights > 0].max())
        return self.weights * np.exp((scores.astype(np.float64) - top).clip(_LOG_TINY, 0)), top

    def _denominators(self, hazards: np.ndarray) -> np.ndarray:
        tied = self._at_each_time(hazards * self.event)
        return self.at_risk(hazards)[self._term_time] - self._gone * tied[self._term_time]

    def loss(self, scores: np.ndarray) -> float:
        """Minus the log partial likelihood with Efron's ties, over the total weight."""
        return float(self.weights @ self.row_losses(scores)) / self.weights.sum()

    def row_losses(self, scores: np.ndarray) -> np.ndarray:
        """Each event's term of `loss`, and 0 for a censored row. Tied events share their denominators."""
        hazards, top = self._hazards(scores)
        terms = self._term_weights * np.log(self._denominators(hazards))
        shared = np.append(0, np.bincount(self._term_time, terms, len(self.times)) / self.event_weights)
        return self.event * (shared[self._reached] - (scores - top))

    def log_exposure(self, scores: np.ndarray) -> np.ndarray:
        """Each row's log cumulative baseline hazard at its own time, adjusted for ties as Efron does.

        The gradient of `loss` in a row's score is its share of the weight times exp(score + this) - event,
        which is that of a Poisson loss. It is -inf for a row that was censored before the first event.
        """
        hazards, top = self._hazards(scores)
        rises, count = self._term_weights / self._denominators(hazards), len(self.times)
        cumulative = np.append(0, np.cumsum(np.bincount(self._term_time, rises, count)))
        missed = np.append(0, np.bincount(self._term_time, rises * self._gone, count))
        with np.errstate(divide="ignore"):
            return np.log(cumulative[self._reached] - self.event * missed[self._reached]) - top

    def baseline(self, scores: np.ndarray) -> "Baseline":
        """Breslow's estimate of the cumulative hazard at a score of 0."""
        hazards, top = self._hazards(scores)
        return Baseline.of(self.times, np.log(np.cumsum(self.event_weights / self.at_risk(hazards))) - top)

    def kaplan_meier(self) -> np.ndarray:
        """The Kaplan-Meier estimate of the share without an event, just after each of `times`."""
        return np.cumprod(np.maximum(1 - self.event_weights / self.at_risk(self.weights), 0))


@dataclass(frozen=True, eq=False)
class Baseline:
    """The cumulative hazard of a row whose score is 0, as a step function of time.

    Attributes
    ----------
    times : ndarray
        The increasing times at which it steps up. It is 0 before the first, and level after the last.
    log_hazards : ndarray
        The logarithm of its value from each of those times on.

    Examples
    --------
    >>> baseline = Baseline(np.array([1.0, 2.0]), np.log(np.log([2, 4])))
    >>> baseline.survival(np.zeros(1), [0.5, 1, 3])
    array([[1.  , 0.5 , 0.25]])
    """

    times: np.ndarray
    log_hazards: np.ndarray

    def __post_init__(self) -> None:
        vars(self).update(times=frozen(self.times), log_hazards=frozen(self.log_hazards))
        if self.times.ndim != 1 or self.times.shape != self.log_hazards.shape:
            raise ValueError("a baseline needs one hazard for each of its times")

    @classmethod
    def of(cls, times: np.ndarray, log_hazards: np.ndarray) -> Self:
        """Return the baseline with these steps. Of many, it keeps those that best preserve the curves.

        Steps are merged while the log hazard stays within 1 / 1023 of its whole range. A survival
        probability is then too high by at most that distance over e.
        """
        if len(times) <= _BASELINE_STEPS:
            return cls(times, log_hazards)
        levels = np.linspace(log_hazards[0], log_hazards[-1], _BASELINE_STEPS)
        kept = np.unique(np.searchsorted(log_hazards, levels))
        return cls(times[kept], log_hazards[kept])

    def survival(self, scores: np.ndarray, times: Any) -> np.ndarray:
        """The chance (rows, times) that a row with each score has had no event by each time."""
        asked = np.atleast_1d(_as_numbers("times", np.asarray(times)))
        if asked.ndim != 1 or not (asked >= 0).all():
            raise ValueError("times must be a list of numbers, with none negative or missing")
        log_hazards = np.append(-np.inf, self.log_hazards)[np.searchsorted(self.times, asked, side="right")]
        with np.errstate(over="ignore"):
            return np.exp(-np.exp(scores[:, None] + log_hazards))


class Concordance:
    """Harrell's concordance of some scores, as a function of the rows' weights. A call costs O(n log n).

    A pair counts if one row had its event while the other was still at risk; two events at one time are no
    pair. It weighs the product of its rows' weights, and it is half right if their scores are equal.
    """

    def __init__(self, y: np.ndarray, scores: np.ndarray) -> None:
        self._order = np.lexsort((y[:, 1], -y[:, 0]))  # the latest first, and at one time the censored first
        y = y[self._order]
        self._ranks = np.unique(scores, return_inverse=True)[1][self._order]
        self._events = np.flatnonzero(y[:, 1])
        starts = np.flatnonzero(np.append(True, (y[1:] != y[:-1]).any(axis=1)))
        self._n_rivals = starts[np.searchsorted(starts, self._events, side="right") - 1]

    def __call__(self, weights: np.ndarray) -> float:
        """The share of the pairs in which the earlier event has the higher score, or NaN if there is none."""
        weights, ranks = weights[self._order] / weights.max(), self._ranks
        own_weights, own_ranks = weights[self._events], ranks[self._events]
        pairs = own_weights @ _sums_before(weights)[self._n_rivals]
        # A wavelet matrix. From the highest bit of the ranks down, the rows with a 0 there move to the front,
        # and [start, end) follows the rivals whose rank has so far agreed with the event's own.
        start, end, lower = np.zeros_like(self._n_rivals), self._n_rivals, 0.0
        for bit in reversed(range(int(ranks.max()).bit_length())):
            is_zero, is_above = (ranks >> bit) & 1 == 0, (own_ranks >> bit) & 1 == 1
            zeros, sums = _sums_before(is_zero), _sums_before(weights * is_zero)
            lower += (own_weights * is_above) @ (sums[end] - sums[start])
            start, end = (np.where(is_above, zeros[-1] + x - zeros[x], zeros[x]) for x in (start, end))
            moved = np.concatenate([np.flatnonzero(is_zero), np.flatnonzero(~is_zero)])
            weights, ranks = weights[moved], ranks[moved]
        sums = _sums_before(weights)
        return float((lower + own_weights @ (sums[end] - sums[start]) / 2) / pairs) if pairs else np.nan


def _sums_before(values: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(values))
