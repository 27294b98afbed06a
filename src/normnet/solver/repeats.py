"""How many independent cases each different row of a table stands for.

Identical rows may be copies of one case, or cases that happen to agree. Copies that are taken for cases are
validated on themselves. Cases that are taken for copies are validated without being learnt, which matters
only if they are many or the model needs them. So each set is one case, unless chance explains it or it is
too heavy to hold out whole.
"""

from fractions import Fraction
from itertools import pairwise
from math import isclose
from typing import Any

import numpy as np

from normnet.model.hashing import hash_rows, scramble

_BLOCKS = 32  # a wider table's columns are compared in this many blocks
_CHANCE = 0.1  # chance explains a set of rows if it predicts this share of them
_GRID = 0.25  # inputs lie on a grid if independent columns predict this share of their rows
_NESTED = 0.02  # the same, with room for a column that another determines
_MANY = 10  # more repeats than stacking or resampling usually makes
_HEAVY = 0.2  # the share of a mean's variance that one case may not exceed
_PURE = 0.9  # y is a function of the inputs if this share of the rows has no rival with another y
_TILED = 16  # so many counts share a factor by chance less than once in 10,000 tables
_MOST_CASES = 100_000  # that a table of counts is expanded to
_LIGHTEST = 1_000_000  # the largest count that the lightest row is tried as


def cases_in_repeats(values: Any, y: np.ndarray, groups: np.ndarray | None, counts: np.ndarray) -> np.ndarray:
    """The cases behind each of these different rows, which occur `counts` times."""
    cells, fractions = _cells(values, groups)
    inputs, outcome = cells.sum(axis=0), hash_rows(y)
    # A factor that all counts share comes from stacking the whole table.
    cases = counts // (np.gcd.reduce(counts) if len(counts) >= _TILED else 1)
    expected = _expected(outcome, inputs, cases)
    for cell in cells:
        expected = np.maximum(expected, _expected(cell, inputs - cell + outcome, cases))
    is_heavy = (cases >= _MANY) & (cases**2 > _HEAVY * (cases @ cases))
    is_chance = is_heavy | (expected >= _CHANCE * cases)

    # Where the inputs fix y, as in a price list, no row has a near twin to show what chance does.
    alike = _totals(inputs, counts)
    is_own = np.array([_totals(cell, counts) == alike for cell in cells])
    is_coded = (is_own.sum(axis=0) <= 1) & ~(is_own & fractions).any(axis=0)  # a key, but no measurement
    is_on_grid = is_coded & (_share_expected(cells, counts) >= _GRID)
    is_chance |= is_coded & (np.median(cases) >= _MANY)
    if np.mean(alike == counts) >= _PURE:
        return np.where(is_on_grid, counts, np.where(is_chance, cases, 1))
    is_chance |= is_on_grid & (len(np.unique(outcome)) ** 2 <= cases.sum())  # y is on a grid too
    return np.where(is_chance, cases, 1)


def cases_in_weights(
    values: Any, y: np.ndarray, groups: np.ndarray | None, weights: np.ndarray
) -> np.ndarray:
    """The cases behind each row of a table that has no repeats: one, unless it is a table of counts.

    Such a table lists each outcome of each input once, where single cases would have repeated.
    """
    ones = np.ones(len(weights), np.int64)
    twins = _expected(hash_rows(y), hash_rows(values, *([] if groups is None else [groups])), ones)
    if np.average(twins.clip(max=1), weights=weights) < 0.5:
        return ones
    if np.average(_share_expected(_cells(values, groups)[0], ones), weights=weights) < _NESTED:
        return ones
    counts = _least_counts(weights / weights.min())
    counts *= min(1.0, max(_MOST_CASES, 2 * len(counts)) / counts.sum())
    return np.maximum(1, counts.astype(np.float32)).astype(np.int64)


def _least_counts(ratios: np.ndarray) -> np.ndarray:
    """The smallest whole numbers in these ratios to the lightest, or else the ratios themselves."""
    lightest = 1
    for ratio in np.unique(ratios).tolist():
        count = Fraction(ratio * lightest).limit_denominator(_LIGHTEST // lightest)
        if not isclose(count, ratio * lightest, rel_tol=1e-14):
            return ratios
        lightest *= count.denominator
    return np.rint(ratios * lightest)


def _cells(values: Any, groups: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each block of columns, and whether it holds a fraction, in shape (blocks, rows)."""
    edges = np.linspace(0, values.shape[1], min(values.shape[1], _BLOCKS) + 1).astype(int)
    blocks = [values[:, a:b] for a, b in pairwise(edges)]
    blocks += [] if groups is None else [groups]
    hashes = np.array([hash_rows(block) for block in blocks])
    fractions = hashes != [hash_rows(np.rint(block)) for block in blocks]
    return scramble(hashes + np.arange(1, len(blocks) + 1, dtype=np.uint64)[:, None]), fractions


def _totals(keys: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each row, the sum of the counts of all rows with its key."""
    place = np.unique(keys, return_inverse=True)[1]
    return np.bincount(place, counts)[place]


def _expected(part: np.ndarray, rest: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each row's count as the other rows predict it, if one part of a row is independent of the rest.

    This is the missing cell of a 2 x 2 table, as in capture and recapture.
    """
    same_part, same_rest = _totals(part, counts) - counts, _totals(rest, counts) - counts
    return same_part * same_rest / np.maximum(counts.sum() - counts - same_part - same_rest, 1)


def _share_expected(cells: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The share of the rows with each row's inputs that independent columns would give."""
    n = counts.sum()
    chance = np.prod([_totals(cell, counts) / n for cell in cells], axis=0)
    return n * chance / _totals(cells.sum(axis=0), counts)
