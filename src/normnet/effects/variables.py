"""A column as a table of effects sees it: the values to show, and the terms that describe its effect."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from normnet.effects.cycles import Cycle
from normnet.explain.explanation import cell_texts
from normnet.model import Column, Table, dense
from normnet.wording import nearest

MISSING = "(missing)"
_SHOWN_SHARES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])  # the quantiles that are shown, once rounded
_FEW_VALUES = 8  # a number with no more values than this shows them all
_SPLINE_REACH = 3.0  # a spline stops this many times the range of the middle 98% beyond it


class Basis(NamedTuple):
    """A column's terms: first its line or its levels and a flag for gaps, and then any curves."""

    terms: Callable[[np.ndarray], np.ndarray]  # from cells to a matrix (cells, `n_terms`)
    n_plain: int
    n_terms: int
    reaches: Callable[[np.ndarray], np.ndarray]  # whether the rows say anything of these values


@dataclass(frozen=True, eq=False)
class Variable:
    """A column of some rows, or one cycle of a date."""

    column: Column
    matrix: Any  # dense or CSC, in which `place` holds the cells
    place: int
    weights: np.ndarray  # each row's weight, times its exposure if it has one
    is_used: bool  # whether the model reads it, in which case `matrix` holds the model's columns
    cycle: Cycle | None = None
    longest_period: float = 0.0  # among a date's cycles. Its trend bends more slowly, or it would mimic one.
    is_control: bool = True  # whether other effects are adjusted for it; not if the fit excluded it

    @property
    def cells(self) -> np.ndarray:
        return dense(self.matrix[:, self.place : self.place + 1])[:, 0]

    @cached_property
    def _totals(self) -> tuple[np.ndarray, np.ndarray]:
        """The different values in increasing order, with any gap last, and the weight of each."""
        cells = self.cells
        if self.cycle:
            cells = np.append(self.cycle.moments, np.nan)[self.cycle.nearest(cells)]
        values, index = np.unique(cells, return_inverse=True)
        return values, np.bincount(index, self.weights)

    @property
    def varies(self) -> bool:
        return len(self._totals[0]) > 1

    @property
    def has_levels(self) -> bool:
        return self.column.kind == "category" or self.cycle is not None

    def _quantiles(self, shares: np.ndarray) -> np.ndarray:
        values, totals = self._totals
        reached = np.cumsum(totals[~np.isnan(values)])
        return values[np.searchsorted(reached, shares * reached[-1] * (1 - 1e-12))]

    def reference(self) -> float:
        """The commonest level, or the median. A cycle's levels are alike in size, so it takes the first."""
        values, totals = self._totals
        if self.cycle or np.isnan(values[0]):
            return float(values[0])
        if self.has_levels:
            return float(values[np.argmax(totals * (values >= 0))])
        return float(self._quantiles(np.array(0.5)))

    def grid(self) -> np.ndarray:
        """Every level, or a few round values that span most of the rows. A NaN at the end is a gap."""
        values = self._totals[0]
        if self.has_levels or len(values) <= _FEW_VALUES:
            return values
        filled, gap = values[~np.isnan(values)], values[np.isnan(values)]
        shown = np.unique(self._quantiles(_SHOWN_SHARES))
        if len(shown) < 3:  # one value fills most of the rows, so the others are spread among themselves
            shown = np.union1d(shown, np.quantile(filled, _SHOWN_SHARES, method="inverted_cdf"))
        rounded = _round_dates(shown) if self.column.kind == "date" else _round_numbers(shown, filled)
        rounded = np.where((filled[0] <= rounded) & (rounded <= filled[-1]), rounded, shown)
        return np.append(rounded[shown != self.reference()], gap)

    def weights_near(self, grid: np.ndarray) -> np.ndarray:
        """The weight of the rows at each level, or of those that are nearest to each number."""
        values, totals = self._totals
        if self.has_levels:
            places = np.searchsorted(values, grid).clip(max=len(values) - 1)
            return totals[places] * np.isclose(values[places], grid, rtol=0, equal_nan=True)
        filled = grid[~np.isnan(grid)]
        places = np.searchsorted(filled[:-1] / 2 + filled[1:] / 2, values)
        return np.bincount(np.where(np.isnan(values), len(filled), places), totals, len(grid))[: len(grid)]

    def labels(self, grid: np.ndarray) -> list[str]:
        return list(self.cycle.label(grid) if self.cycle else cell_texts(self.column, grid))

    def read(self, given: Any, parameter: str) -> np.ndarray:
        """A user's values, as cells."""
        name, listed = self.column.name, list(given) if np.ndim(given) else [given]
        if not listed:
            raise ValueError(f"{parameter} gives no value for {name!r}")
        if self.cycle:
            known = dict(zip(self.cycle.labels, self.cycle.moments, strict=True))
            cells = np.array([known.get(x, -1.0) for x in listed])
        else:
            named = {MISSING: None} | ({"no": 0, "yes": 1} if self.column.word else {})
            listed = [named.get(x, x) if isinstance(x, str) else x for x in listed]
            column = replace(self.column, unit=None, zoned=None, word="", parent="")  # bare values will do
            try:
                cells = Table({name: np.array(listed, object)}).values([column], [0])[:, 0]
            except ValueError as error:
                raise ValueError(f"{parameter} cannot be read: {error}") from None
        if self.has_levels and (cells < 0).any():
            level = str(listed[np.argmax(cells < 0)])
            hint = nearest(level, self.cycle.labels if self.cycle else self.column.levels)
            raise ValueError(f"{parameter} names {level!r}, which is not a level of {name!r}{hint}")
        return cells

    def basis(self, size: int | None, most_levels: int | None) -> Basis:
        """A natural cubic spline of up to `size` terms, or a bare line if that is None.

        A category has a term for each of its commonest levels but the first. A cycle has sines and cosines.
        """
        values, totals = self._totals
        if self.cycle:
            return _cycle_basis(self.cycle, values, size)
        if self.has_levels:
            return _level_basis(values[np.argsort(-totals, kind="stable")][:most_levels], len(values))
        if size and self.longest_period:
            span = np.fmax.reduce(values) - values[0]
            size = int(np.fmin(np.fmax(span / self.longest_period, 1), size))
        return _spline_basis(*np.unique(self.cells, return_counts=True), size)


def _round_numbers(shown: np.ndarray, filled: np.ndarray) -> np.ndarray:
    """Each value to a step of 1, 2 or 5 times a power of ten, below its distance to any neighbour."""
    gaps = np.diff(shown)
    room = 0.75 * np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    power = 10 ** np.floor(np.log10(room))
    step = power * np.select([room >= 5 * power, room >= 2 * power], [5, 2], 1)
    if not (filled % 1).any():
        step = np.maximum(step, 1)
    steps = np.round(shown / step).clip(np.ceil(filled[0] / step), np.floor(filled[-1] / step))
    return np.array([float(f"{x:.14g}") + 0.0 for x in steps * step])


def _round_dates(shown: np.ndarray) -> np.ndarray:
    """Each moment to the start of the longest unit of the calendar that keeps them apart."""
    moments = shown.astype("datetime64[s]")
    starts = (moments.astype(f"datetime64[{unit}]").astype("datetime64[s]") for unit in "YMDhm")
    return next((x.astype(np.float64) for x in starts if len(np.unique(x)) == len(shown)), shown)


def _level_basis(levels: np.ndarray, n_levels: int) -> Basis:
    """Dummies for all `levels` but the first, and one for the rest if there are more."""
    order = np.argsort(levels)
    n_terms = len(levels) - (len(levels) == n_levels)

    def place(cells: np.ndarray) -> np.ndarray:
        found = order[np.searchsorted(levels[order], cells).clip(max=len(levels) - 1)]
        return np.where(np.isclose(levels[found], cells, rtol=0, equal_nan=True), found, len(levels))

    def terms(cells: np.ndarray) -> np.ndarray:
        return (place(cells)[:, None] == np.arange(1, n_terms + 1)).astype(np.float64)

    return Basis(terms, n_terms, n_terms, lambda cells: place(cells) < len(levels))


def _cycle_basis(cycle: Cycle, seen: np.ndarray, size: int | None) -> Basis:
    """Harmonics, of which three tell all seven weekdays apart. A gap counts as the cycle's mean."""
    frequencies = np.arange(1, max(3, (size or 0) // 2) + 1) * 2 * np.pi / cycle.period

    def terms(cells: np.ndarray) -> np.ndarray:
        angles = (cells % cycle.period)[:, None] * frequencies
        return np.nan_to_num(np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(len(cells), -1))

    def reaches(cells: np.ndarray) -> np.ndarray:
        return np.isin(cycle.nearest(cells), cycle.nearest(seen)) & ~np.isnan(cells)

    return Basis(terms, 2 * len(frequencies), 2 * len(frequencies), reaches)


def _spline_basis(values: np.ndarray, counts: np.ndarray, size: int | None) -> Basis:
    from scipy.interpolate import CubicSpline

    is_gap = np.isnan(values)
    has_gaps, values, counts = bool(is_gap.any()), values[~is_gap], counts[~is_gap]
    if not len(values):
        return _level_basis(np.array([np.nan]), 1)
    # A repeated value counts as the root of its rows, so that a column that is mostly zero still gets knots.
    mass = np.sqrt(counts).cumsum()
    first, middle, last = values[np.searchsorted(mass, np.array([0.01, 0.5, 0.99]) * mass[-1])]
    low, high, knots = -np.inf, np.inf, values[:0]
    if size is not None:
        reach = _SPLINE_REACH * (last - first) or np.inf
        low, high = max(values[0], first - reach), min(values[-1], last + reach)
        inner = values[np.searchsorted(mass, np.arange(1, size) / size * mass[-1])]
        inner = values if len(values) <= size + 1 else inner
        knots = np.unique(np.append(inner, [low, high]).clip(low, high))
    scale = (last - first) / 2 or np.ptp(values) or 1.0
    # Each curve is 1 at its own inner knot, and 0 at the other knots.
    peaks = np.eye(len(knots))[:, 1:-1]
    curves = CubicSpline((knots - middle) / scale, peaks, bc_type="natural") if peaks.size else None
    # A value with more rows than lie between two knots, as zero often has, may stand apart from the curve.
    is_crowded = size is not None and counts.max() > max(counts.sum() / (size + 1), 1)
    spikes, n_plain = values[[counts.argmax()] * int(is_crowded and len(values) > len(knots))], 1 + has_gaps

    def terms(cells: np.ndarray) -> np.ndarray:
        gaps = np.isnan(cells)
        z = np.where(gaps, 0, (cells.clip(low, high) - middle) / scale)
        bends = curves(z) if curves else np.zeros((len(z), 0))
        return np.column_stack([z, *[gaps] * has_gaps, bends, cells[:, None] == spikes])

    def reaches(cells: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(cells), has_gaps, (low <= cells) & (cells <= high))

    return Basis(terms, n_plain, n_plain + peaks.shape[1] + len(spikes), reaches)
