"""Figures in a table that are probably not quantities: totals, identifiers, and codes for a missing value."""

import re
from collections import defaultdict
from collections.abc import Mapping
from math import isclose

import numpy as np

from normnet.cli import terminal
from normnet.wording import listed

_ROUNDING = 1e-4  # how far a printed total may be from the sum of its printed parts
_REPEATS = 3  # a far value that occurs less often is an outlier, not a code
_MOST_CODES = 3  # the most codes at one end of a column, as with a survey's 97, 98 and 99
_NINES = re.compile(r"-?9+[6-9](?:\.9+)?|-9")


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
    """The few least and greatest values that repeat and are set apart, with their counts."""
    if all(np.count_nonzero(values == end(values)) < _REPEATS for end in (np.fmin.reduce, np.fmax.reduce)):
        return []
    values = np.sort(values[~np.isnan(values)])
    different, counts = np.unique(values, return_counts=True)
    found = []
    for ends in (np.arange(len(different)), np.arange(len(different))[::-1]):
        for k in range(min(_MOST_CODES, len(different) - 2), 0, -1):
            low, high = np.sort(different[ends[[k, -1]]])
            rest = values[values.searchsorted(low) : values.searchsorted(high, "right")]
            codes = different[ends[:k]]
            is_plausible = k == 1 or all(_NINES.fullmatch(f"{code:.15g}") for code in codes)
            if is_plausible and counts[ends[:k]].min() >= _REPEATS and _is_far(codes[-1], rest):
                found += [(float(different[i]), int(counts[i])) for i in ends[:k]]
                break
    return found


def _is_far(code: float, rest: np.ndarray) -> bool:
    """Whether a value is well beyond the sorted others. One such as 999 or -1 need not be as far."""
    low, high = np.quantile(rest, [0.01, 0.99])
    gap, is_nines = min(abs(code - rest[0]), abs(code - rest[-1])), _NINES.fullmatch(f"{code:.15g}")
    if is_nines and gap > max(2, (high - low) / 4):
        return True
    if code == 0 or not ((rest > rest[0]) & (rest < rest[-1])).any():
        return False
    is_only_negative = code <= -1 and rest[0] >= 0 and (gap > 2 or high > 20 or (rest % 1).any())
    return bool(gap > 1.5 * (high - low) > 0 or is_only_negative)


def refuse_totals(name: str, y: np.ndarray, rows: np.ndarray) -> None:
    """Raise a ValueError if the target ends with its sum, or is made of runs that each do."""
    is_total = abs(y[-1]) > 3 * np.abs(y[:-1]).max() and isclose(y[-1], y[:-1].sum(), rel_tol=_ROUNDING)
    if totals := list(map(str, rows[[-1] if is_total else _subtotals(y)])):
        raise ValueError(
            f"row {totals[0]} looks like the total of {name!r} in the rows above it; "
            f"to leave totals out, add {terminal.option('--skip-row', totals)}"
        )


def _subtotals(y: np.ndarray) -> list[int]:
    """Return the rows that sum the run before them, if y is only such runs and their sums differ."""
    ends, running, largest = [], 0.0, 0.0
    for i, value in enumerate(y.tolist()):
        if abs(value) > largest and isclose(value, running, rel_tol=_ROUNDING):
            ends.append(i)
            running = largest = 0.0
        else:
            running, largest = running + value, max(largest, abs(value))
    return ends if len(set(y[ends])) > 1 and ends[-1] == len(y) - 1 else []
