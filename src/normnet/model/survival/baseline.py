"""The baseline hazard, and the survival curves that it gives with a model's scores."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from normnet.model.survival.outcomes import as_numbers, in_order
from normnet.model.survival.strata import Strata
from normnet.network import frozen

_BLOCK = 1 << 20  # rows times steps that are summed at once
_ROUNDING = 1e-9  # a curve that lands this near a quantile's level has reached it


@dataclass(frozen=True, eq=False)
class Baseline:
    """The cumulative hazard of a row whose score is 0, as a step function of time in each stratum.

    Its methods take the rows' `scores`, their `strata` as `Predictor.read_strata` gives them, and `given`: a
    time, for all rows or for each, that they are known to have reached without the event.

    Attributes
    ----------
    times : ndarray
        The times at which it steps up, increasing within each stratum. It is 0 before the first, and level
        after the last.
    log_hazards : ndarray
        The logarithm of its value from each of those times on.
    stratum : ndarray or None
        The stratum of each step, in increasing order, if there are strata.
    strata : Strata or None
        The columns and labels that make the strata.
    has_entry : bool
        Whether some training rows entered after time 0.

    Examples
    --------
    >>> baseline = Baseline(np.array([1.0, 2.0]), np.log(np.log([2, 4])))
    >>> baseline.survival(np.zeros(1), [0.5, 1, 3])
    array([[1.  , 0.5 , 0.25]])
    """

    times: np.ndarray
    log_hazards: np.ndarray
    stratum: np.ndarray | None = None
    strata: Strata | None = None
    has_entry: bool = False

    def __post_init__(self) -> None:
        vars(self).update(times=frozen(self.times), log_hazards=frozen(self.log_hazards))
        if self.times.ndim != 1 or not self.times.shape == self.log_hazards.shape == self._owners.shape:
            raise ValueError("a baseline needs one hazard, and any stratum, for each of its times")

    @cached_property
    def _owners(self) -> np.ndarray:
        return np.zeros(self.times.shape, np.int64) if self.stratum is None else self.stratum

    def steps(self, stratum: int) -> slice:
        """Return where a stratum's steps lie in `times` and `log_hazards`."""
        return slice(*np.searchsorted(self._owners, [stratum, stratum + 1]))

    def thinned(self, most: int) -> Self:
        """Return the baseline with at most so many steps in each stratum.

        Steps are merged while the log hazard stays within 1 / (most - 1) of its whole range. A survival
        probability is then too high by at most that distance over e.
        """
        kept = np.ones(len(self.times), bool)
        for own in map(self.steps, np.flatnonzero(np.bincount(self._owners) > most).tolist()):
            logs, kept[own] = self.log_hazards[own], False
            kept[own.start + np.searchsorted(logs, np.linspace(logs[0], logs[-1], most))] = True
        stratum = None if self.stratum is None else self.stratum[kept]
        return replace(self, times=self.times[kept], log_hazards=self.log_hazards[kept], stratum=stratum)

    def survival(self, scores: np.ndarray, times: Any, strata: Any = None, given: Any = None) -> np.ndarray:
        """Return the chance (rows, times) of no event by each time. A matrix gives each row its own times.

        It is NaN in a stratum that training lacked.
        """
        times, strata = np.atleast_2d(_read_times("times", times)), self._read_strata(strata)[:, None]
        end, start = self._log_hazard(times, strata), self._log_hazard_by(given, strata[:, 0], len(scores))
        with np.errstate(all="ignore"):
            since = np.where(end > start[:, None], end + np.log1p(-np.exp(start[:, None] - end)), -np.inf)
            curves = np.exp(-np.exp(scores[:, None] + since))
        return curves if self.strata is None else np.where(strata < len(self.strata.codes), curves, np.nan)

    def quantile(self, scores: np.ndarray, share: float, strata: Any = None, given: Any = None) -> np.ndarray:
        """Return the first time by which the event has that chance of having happened, or inf if none is."""
        strata = self._read_strata(strata)
        start = self._log_hazard_by(given, strata, len(scores))
        needed = np.logaddexp(start, np.log(-np.log1p(-share)) - _ROUNDING - scores)
        step = np.searchsorted(in_order(self._owners, self.log_hazards), in_order(strata, needed), "right")
        return np.where(np.append(self._owners, -1)[step] == strata, np.append(self.times, 0)[step], np.inf)

    def restricted_mean(
        self, scores: np.ndarray, horizon: float, strata: Any = None, given: Any = None
    ) -> np.ndarray:
        """Return the area under each row's curve from time 0 to the horizon."""
        means, strata = np.empty(len(scores)), np.broadcast_to(self._read_strata(strata), len(scores))
        given = None if given is None else _read_given(given, len(scores))
        order = np.argsort(strata, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1) if len(order) else ():
            stratum = strata[rows[0]]
            times = self.times[self.steps(stratum)]
            starts = np.append(0, times[times < horizon])
            for block in np.array_split(rows, 1 + len(rows) * len(starts) // _BLOCK):
                curves = self.survival(
                    scores[block], starts, stratum, None if given is None else given[block]
                )
                means[block] = curves @ np.diff(starts, append=horizon)
        return means

    def _read_strata(self, strata: Any) -> np.ndarray:
        if strata is None and self.stratum is not None:
            raise ValueError("this baseline has strata, so it needs the rows' strata too")
        return np.atleast_1d(0 if strata is None else strata)

    def _log_hazard(self, times: np.ndarray, strata: np.ndarray) -> np.ndarray:
        step = np.searchsorted(in_order(self._owners, self.times), in_order(strata, times), "right")
        return np.where(
            np.append(-1, self._owners)[step] == strata, np.append(0, self.log_hazards)[step], -np.inf
        )

    def _log_hazard_by(self, given: Any, strata: np.ndarray, n_rows: int) -> np.ndarray:
        return np.array([-np.inf]) if given is None else self._log_hazard(_read_given(given, n_rows), strata)


def _read_times(name: str, values: Any) -> np.ndarray:
    times = as_numbers(name, values)
    if times.ndim > 2 or not (times >= 0).all():
        raise ValueError(f"{name} must be a list of numbers, with none negative or missing")
    return times


def _read_given(given: Any, n_rows: int) -> np.ndarray:
    """Any negative time, such as `Outcomes.entry` may hold, comes before every event."""
    times = as_numbers("given", given)
    if times.shape not in ((), (n_rows,)) or np.isnan(times).any():
        raise ValueError(f"given must be one time, or one for each of the {n_rows} rows, with none missing")
    return np.broadcast_to(times, n_rows)
