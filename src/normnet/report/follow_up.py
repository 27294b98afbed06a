"""Who had the event within a given time, when censoring hides that for some rows."""

import numpy as np

from normnet.model.survival import Outcomes


class FollowUp:
    """The first `time` of each row's follow-up, which starts when the row enters the study.

    Only the rows that are `counted` take part: the others are in a stratum for which a model has no risks.
    """

    def __init__(self, y: np.ndarray, time: float, counted: np.ndarray) -> None:
        lengths, is_event = _lengths(y), Outcomes.of(y).event == 1
        self.counted = counted
        self.had_event = is_event & (lengths <= time)
        self._is_lost = ~is_event & (lengths < time)
        self._ends = np.unique(np.minimum(lengths, time), return_inverse=True)[1]

    def mean(self, values: np.ndarray, weights: np.ndarray) -> float:
        """The mean of values that depend on `had_event`, by inverse probability of censoring weights.

        A row that is lost passes its weight to those that are followed for longer, so the mean of
        `had_event` is Kaplan and Meier's. It is NaN if the last rows are lost, with none to pass it to.
        """
        weights = weights * self.counted
        lost = np.bincount(self._ends, weights * self._is_lost)
        later = np.append(np.cumsum(np.bincount(self._ends, weights)[:0:-1])[::-1], 0)
        if lost[later == 0].any() or not weights.any():
            return np.nan
        growth = np.append(1, np.cumprod(1 + lost / np.where(later > 0, later, 1)))
        return (weights * growth[self._ends] * ~self._is_lost) @ values / weights.sum()


def _lengths(y: np.ndarray) -> np.ndarray:
    outcomes = Outcomes.of(y)
    return outcomes.time - outcomes.entry.clip(min=0)


def usual_time(y: np.ndarray) -> float:
    """The median follow-up, rounded down to two digits: a time that half of the rows reach."""
    lengths = _lengths(y)
    median = float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0
    step = 10 ** (np.floor(np.log10(median)) - 1)
    return float(f"{np.floor(median / step + 1e-9) * step:.2g}")
