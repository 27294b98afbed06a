"""A date's daily, weekly and yearly cycles, as columns of their own beside its trend."""

import calendar
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from normnet.explain.rows import scores_without_offset
from normnet.model import Predictor

DAY = 86_400.0
_FIRST_MONDAY = 4 * DAY  # of 1970
_CELLS = 1 << 22  # that are scored at a time


class Cycle(NamedTuple):
    """A period in seconds, and the moments within it at which its effect is shown."""

    name: str
    period: float
    moments: np.ndarray
    labels: tuple[str, ...]

    @classmethod
    def of(cls, period: float, cells: np.ndarray) -> "Cycle":
        """The cycle of this period. Its weekdays are taken at the cells' usual time of day."""
        name = cycle_name(period)
        if period <= DAY:
            hours = np.arange(24)
            return cls(name, period, 3600.0 * hours, tuple(f"{hour:02}:00" for hour in hours))
        if period <= 7 * DAY:
            times = np.sort(cells[~np.isnan(cells)] % DAY)
            monday = _FIRST_MONDAY + (times[len(times) // 2] if len(times) else 0)
            return cls(name, period, monday + DAY * np.arange(7), tuple(calendar.day_name))
        return cls(name, period, (np.arange(12) + 0.5) * period / 12, tuple(calendar.month_name[1:]))

    def nearest(self, cells: np.ndarray) -> np.ndarray:
        """For each cell, the index of its hour, weekday or month. A gap gets the number of moments."""
        start = _FIRST_MONDAY if DAY < self.period <= 7 * DAY else 0.0
        places = (cells - start) % self.period // (self.period / len(self.moments))
        return np.nan_to_num(places, nan=len(self.moments)).astype(np.int64)

    def label(self, cells: np.ndarray) -> np.ndarray:
        """Each cell's weekday, month or hour."""
        return np.array([*self.labels, "(missing)"], object)[self.nearest(cells)]


def cycle_name(period: float) -> str:
    """What the cycle of so many seconds is called."""
    return "time of day" if period <= DAY else "weekday" if period <= 7 * DAY else "time of year"


class SplitDates:
    """A predictor in which each cycle of a date reads a copy of that date, so that it can be varied alone.

    The copies come last, with names such as "sold (weekday)". The date's own column keeps its trend.
    """

    def __init__(self, predictor: Predictor) -> None:
        features, count = predictor.features, len(predictor.columns)
        is_cyclic, source = features.period > 0, features.source.copy()
        pairs = np.column_stack([features.source, features.period])[is_cyclic]
        cycles, which = np.unique(pairs, axis=0, return_inverse=True)
        source[is_cyclic] = count + which.ravel()
        self.parents = np.append(np.arange(count), cycles[:, 0]).astype(np.int64)
        self.periods = np.append(np.zeros(count), cycles[:, 1])
        dates = zip([predictor.columns[k] for k in self.parents[count:]], cycles[:, 1], strict=True)
        copies = [replace(x, name=f"{x.name} ({cycle_name(period)})", parent=x.name) for x, period in dates]
        self.predictor = predictor
        if copies:
            columns = (*predictor.columns, *copies)
            self.predictor = replace(predictor, columns=columns, features=replace(features, source=source))

    def widen(self, values: Any) -> Any:
        """Rows as the original predictor reads them, with the copies added."""
        return values[:, self.parents] if self.periods.any() else values

    def title(self, k: int) -> str:
        """Column k's name, which says so if it is the trend of a date that has cycles too."""
        return self.predictor.columns[k].name + " (trend)" * bool((self.parents == k).sum() > 1)

    def cycle(self, k: int, values: Any) -> Cycle | None:
        """The cycle that column k of these widened rows stands for, if any."""
        return Cycle.of(self.periods[k], values[:, k]) if self.periods[k] else None

    def varied(self, values: np.ndarray, k: int, grid: np.ndarray) -> np.ndarray:
        """Scores (grid, rows, outputs) of widened rows, with column k set to each value and no offset."""
        siblings, scores = self.parents == self.parents[k], []
        for some in np.array_split(grid, min(1 + len(grid) * values.size // _CELLS, len(grid))):
            block, cells = np.tile(values, (len(some), 1)), np.repeat(some, len(values))
            block[:, k] = cells
            block[np.ix_(np.isnan(cells), siblings)] = np.nan  # a missing date has no weekday either
            scores.append(scores_without_offset(self.predictor, block))
        return np.concatenate(scores).reshape(len(grid), len(values), -1)
