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
_CHANCE_SHARE = 0.1  # chance explains a set of rows if it predicts this share of them
_GRID_SHARE = 0.25  # inputs lie on a grid if independent columns predict this share of their rows
_LOOSE_GRID_SHARE = 0.02  # the same, with room for a column that another determines
_MANY_REPEATS = 10  # more repeats than stacking or resampling usually makes
_HEAVY_SHARE = 0.2  # the share of a mean's variance that one case may not exceed
_FIXED_Y_SHARE = 0.9  # the inputs determine y if this share of the rows have inputs with only one y
_LEAST_FOR_GCD = 16  # so many counts share a factor by chance less than once in 10,000 tables
_MOST_CASES = 100_000  # that a table of counts is expanded to
_MOST_DENOMINATOR = 1_000_000  # the largest count that the lightest row is tried as


def cases_in_repeats(values: Any, y: np.ndarray, groups: np.ndarray | None, counts: np.ndarray) -> np.ndarray:
    """The cases behind each of these different rows, which occur `counts` times."""
    cells, fractions = _block_hashes(values, groups)
    inputs, outcome = cells.sum(axis=0), hash_rows(y)
    # A factor that all counts share comes from stacking the whole table.
    cases = counts // (np.gcd.reduce(counts) if len(counts) >= _LEAST_FOR_GCD else 1)
    expected = _expected_counts(outcome, inputs, cases)
    for cell in cells:
        expected = np.maximum(expected, _expected_counts(cell, inputs - cell + outcome, cases))
    is_heavy = (cases >= _MANY_REPEATS) & (cases**2 > _HEAVY_SHARE * (cases @ cases))
    is_chance = is_heavy | (expected >= _CHANCE_SHARE * cases)

    # If the inputs determine y, no two rows differ in one part alone, so the expected counts above are 0.
    # Repeats are then put down to chance if the inputs are discrete: at most one block identifies the row,
    # as a product code does, and that block holds no fractions, as a measurement would.
    same_inputs = _same_key_totals(inputs, counts)
    is_key = np.array([_same_key_totals(cell, counts) == same_inputs for cell in cells])
    is_discrete = (is_key.sum(axis=0) <= 1) & ~(is_key & fractions).any(axis=0)
    is_discrete |= len(np.unique(inputs)) ** 2 <= cases.sum()  # so few are settings, such as doses
    is_on_grid = is_discrete & (_share_by_chance(cells, counts) >= _GRID_SHARE)
    is_chance |= is_discrete & (np.median(cases) >= _MANY_REPEATS)
    if np.mean(same_inputs == counts) >= _FIXED_Y_SHARE:
        return np.where(is_on_grid, counts, np.where(is_chance, cases, 1))
    # Inputs that come with several outcomes are shared by different cases, which agree if y has few values.
    is_chance |= (is_on_grid | (same_inputs > counts)) & (len(np.unique(outcome)) ** 2 <= cases.sum())
    return np.where(is_chance, cases, 1)


def cases_in_weights(
    values: Any, y: np.ndarray, groups: np.ndarray | None, weights: np.ndarray
) -> np.ndarray:
    """The cases behind each row of a table that has no repeats: one, unless it is a table of counts.

    Such a table lists each outcome of each input once, where single cases would have repeated.
    """
    ones = np.ones(len(weights), np.int64)
    twins = _expected_counts(hash_rows(y), hash_rows(values, *([] if groups is None else [groups])), ones)
    if np.average(twins.clip(max=1), weights=weights) < 0.5:
        return ones
    cells = _block_hashes(values, groups)[0]
    if np.average(_share_by_chance(cells, ones), weights=weights) < _LOOSE_GRID_SHARE:
        return ones
    counts = _least_counts(weights / weights.min())
    counts *= min(1.0, max(_MOST_CASES, 2 * len(counts)) / counts.sum())
    return np.maximum(1, counts.astype(np.float32)).astype(np.int64)


def _least_counts(ratios: np.ndarray) -> np.ndarray:
    """The smallest whole numbers in these ratios to the lightest, or else the ratios themselves."""
    lightest = 1
    for ratio in np.unique(ratios).tolist():
        count = Fraction(ratio * lightest).limit_denominator(_MOST_DENOMINATOR // lightest)
        if not isclose(count, ratio * lightest, rel_tol=1e-14):
            return ratios
        lightest *= count.denominator
    return np.rint(ratios * lightest)


def _block_hashes(values: Any, groups: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each block of columns, and whether it holds a fraction, in shape (blocks, rows)."""
    edges = np.linspace(0, values.shape[1], min(values.shape[1], _BLOCKS) + 1).astype(int)
    blocks = [values[:, a:b] for a, b in pairwise(edges)]
    blocks += [] if groups is None else [groups]
    hashes = np.array([hash_rows(block) for block in blocks])
    fractions = hashes != [hash_rows(np.rint(block)) for block in blocks]
    return scramble(hashes + np.arange(1, len(blocks) + 1, dtype=np.uint64)[:, None]), fractions


def _same_key_totals(keys: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each row, the sum of the counts of all rows with its key."""
    place = np.unique(keys, return_inverse=True)[1]
    return np.bincount(place, counts)[place]


def _expected_counts(part: np.ndarray, rest: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each row's count as the other rows predict it, if one part of a row is independent of the rest.

    This is the missing cell of a 2 x 2 table, as in capture and recapture.
    """
    same_part, same_rest = _same_key_totals(part, counts) - counts, _same_key_totals(rest, counts) - counts
    return same_part * same_rest / np.maximum(counts.sum() - counts - same_part - same_rest, 1)


def _share_by_chance(cells: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The share of the rows with each row's inputs that independent columns would give."""
    n = counts.sum()
    chance = np.prod([_same_key_totals(cell, counts) / n for cell in cells], axis=0)
    return n * chance / _same_key_totals(cells.sum(axis=0), counts)
