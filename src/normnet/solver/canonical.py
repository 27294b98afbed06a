"""The training rows in an order and form that depend only on their contents.

Equal rows are merged into one of greater weight, and rows are sorted by a hash. So shuffling changes
nothing, weight 2 is exactly a repeated row, and no duplicate lies on both sides of a split.
"""

from typing import Any, NamedTuple

import numpy as np

from normnet.model.hashing import hash_rows, scramble

_COPIES = (500, 100_000)  # the fewest and most rows that a table of counts stands for
_MANY = 10  # repeats of the typical row: more than stacking or resampling a table usually makes


class Canonical(NamedTuple):
    """Entry e gives weight `share[e]` of the caller's row `row[e]` to canonical row `slot[e]`."""

    row: np.ndarray
    slot: np.ndarray
    share: np.ndarray

    @property
    def source(self) -> np.ndarray:
        """For each canonical row, one of the caller's rows that equals it."""
        return self.row[np.append(True, np.diff(self.slot) > 0)]

    def weights(self, counts: np.ndarray | None = None) -> np.ndarray:
        """The canonical rows' weights, if each of the caller's rows is taken `counts` times."""
        return np.bincount(self.slot, self.share if counts is None else self.share * counts[self.row])


def canonical(values: Any, y: np.ndarray, weights: np.ndarray, groups: np.ndarray | None) -> Canonical:
    """The rows of positive weight, with copies merged unless the table's rows repeat by chance."""
    patterns = hash_rows(values)
    keys = scramble(patterns) + hash_rows(y, *([] if groups is None else [groups]))
    row = np.flatnonzero(weights)
    row = row[np.argsort(keys[row])]
    merged = Canonical(row, np.append(0, np.cumsum(keys[row][1:] != keys[row][:-1])), weights[row])
    source, counts = merged.source, np.ones(len(row), np.int64)
    if len(row) >= 1.02 * len(source):
        is_lookup = _is_few_codes(values[source[:1000]], np.bincount(merged.slot))
        if not (is_lookup or _repeats_by_chance(values, y, source, patterns[source], len(row))):
            return merged
    elif np.ptp(weights[row]) > 0 and _is_table_of_counts(values, y, source, patterns[source]):
        counts = _counts(weights[row])
    else:
        return merged
    # Such repeats are independent evidence. Merged, each pattern would be validated without being learnt.
    order = np.random.default_rng(0).permutation(counts.sum())
    return Canonical(
        np.repeat(row, counts)[order], np.arange(len(order)), np.repeat(weights[row] / counts, counts)[order]
    )


def _is_few_codes(sample: Any, counts: np.ndarray) -> bool:
    """Whether the rows are whole numbers only, and most are drawn many times and unequally often.

    A price list is like that. Its columns depend on each other, so twins are likelier than they suggest.
    """
    if hasattr(sample, "tocsr") or np.nan_to_num(sample % 1).any():
        return False
    if sum(len(np.unique(column)) > len(sample) / 2 for column in sample.T) > 1:
        return False  # a list has one key, where measurements differ from row to row in many columns
    return bool(np.median(counts) >= _MANY and np.ptp(counts) > 0)


def _repeats_by_chance(values: Any, y: np.ndarray, rows: np.ndarray, patterns: np.ndarray, n: int) -> bool:
    """Whether n independent rows could plausibly have had only these different `rows` among them."""
    if _repeat(patterns):  # the targets are noisy, so they must be coarse enough to agree by chance too
        return _repeat(hash_rows(y[rows]))
    return _twins_by_chance(values[rows[:1000]], n, max(0.05, (n / len(rows) - 1) / 3))


def _repeat(hashes: np.ndarray) -> bool:
    return len(np.unique(hashes)) < 0.9 * len(hashes)


def _is_table_of_counts(values: Any, y: np.ndarray, rows: np.ndarray, patterns: np.ndarray) -> bool:
    """Whether these different rows list each input's outcomes once, where single cases would repeat."""
    if hasattr(values, "tocsr") or not _repeat(patterns):
        return False
    return _twins_by_chance(np.column_stack([values[rows[:1000]], y[rows[:1000]]]), len(rows), 0.25)


def _counts(weights: np.ndarray) -> np.ndarray:
    """How many cases each row of a table of counts stands for, if the lightest is one. It has no unit."""
    ratios = (weights / weights.min()).astype(np.float32).astype(np.float64)
    total = np.clip(ratios.sum(), _COPIES[0], max(_COPIES[1], 2 * len(ratios)))
    return np.maximum(1, np.rint(ratios * (total / ratios.sum()))).astype(np.int64)


def _twins_by_chance(sample: Any, n: int, least: float) -> bool:
    """Whether, among n independent rows with the sample's columns, a row has `least` twins on average."""
    if hasattr(sample, "tocsr"):
        sample = sample[:, np.unique(sample.indices)[:1000]].toarray()
    if sample.shape[1] == 1 and not np.nan_to_num(sample % 1).any():
        return True  # a lone code: each of its values is in the sample once, however often it is drawn
    twins, pairs = float(n), max(len(sample) * (len(sample) - 1), 1)
    for column in sample.T:
        counts = np.unique(column, return_counts=True)[1]
        twins *= float(np.sum(counts * (counts - 1))) / pairs
        if twins < least:
            return False
    return True
