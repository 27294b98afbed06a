"""Figures in a table that are probably not data: totals, and codes for a missing value."""

from collections import defaultdict
from collections.abc import Mapping
from math import isclose

import numpy as np

from normnet.cli import terminal
from normnet.report.words import listed

_ROUNDING = 1e-4  # how far a printed total may be from the sum of its printed parts
_REPEATS = 3  # a far value that occurs less often is an outlier, not a code


def missing_codes(numbers: Mapping[str, np.ndarray]) -> list[str]:
    """A sentence for each value, such as -999, that stands far from a column's other values many times."""
    found = defaultdict(list)
    for name, values in numbers.items():
        for code, count in _far_ends(values):
            found[f"{code:.15g}"].append(f"{name} ({count:,} rows)")
    return [
        f"{code} stands far from the other values of {listed(columns)}. If it means a gap, add "
        f"{terminal.option('--missing', [code])}"
        for code, columns in found.items()
    ]


def _far_ends(values: np.ndarray) -> list[tuple[float, int]]:
    """The least and the greatest value, with their counts, if they repeat and are set apart."""
    ends = [(x, int(np.count_nonzero(values == x))) for x in (np.fmin.reduce(values), np.fmax.reduce(values))]
    found = []
    for end, count in ends:
        if count < _REPEATS or end == 0:
            continue
        rest = values[(values != end) & ~np.isnan(values)]
        if len(np.unique(rest[:10_000])) < 3:
            continue
        low, high = np.quantile(rest, [0.01, 0.99])
        gap = np.abs(rest - end).min()
        is_only_negative = end <= -1 and rest.min() >= 0 and (gap > 2 or (rest % 1).any())
        if gap > 1.5 * (high - low) > 0 or is_only_negative:
            found.append((float(end), count))
    return found


def refuse_totals(name: str, y: np.ndarray, rows: np.ndarray) -> None:
    """Raise a ValueError if the target ends with its sum, or is made of runs that each do."""
    is_total = abs(y[-1]) > 3 * np.abs(y[:-1]).max() and isclose(y[-1], y[:-1].sum(), rel_tol=_ROUNDING)
    if totals := list(map(str, rows[[-1] if is_total else _subtotals(y)])):
        raise ValueError(
            f"row {totals[0]} looks like the total of {name!r} in the rows above it; "
            f"to leave totals out, add {terminal.option('--skip-row', totals)}"
        )


def _subtotals(y: np.ndarray) -> list[int]:
    """Where runs end with their sum, if y is nothing but such runs, and not one run repeated."""
    ends, running, largest = [], 0.0, 0.0
    for i, value in enumerate(y.tolist()):
        if abs(value) > largest and isclose(value, running, rel_tol=_ROUNDING):
            ends.append(i)
            running = largest = 0.0
        else:
            running, largest = running + value, max(largest, abs(value))
    return ends if len(set(y[ends])) > 1 and ends[-1] == len(y) - 1 else []
