"""The training rows in an order and form that depend only on their contents.

Equal rows are merged into one of greater weight, and rows are sorted by a hash. So shuffling changes
nothing, weight 2 is exactly a repeated row, and no duplicate lies on both sides of a split.
"""

from typing import Any, NamedTuple

import numpy as np

from normnet.model.hashing import hash_rows, scramble

_MOST_COPIES = 2_000_000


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
    patterns = hash_rows(values)
    keys = scramble(patterns) + hash_rows(y, *([] if groups is None else [groups]))
    row = np.flatnonzero(weights)
    row = row[np.argsort(keys[row])]
    merged = Canonical(row, np.append(0, np.cumsum(keys[row][1:] != keys[row][:-1])), weights[row])
    source, counts = merged.source, _as_counts(weights[row], all_distinct=merged.slot[-1] + 1 == len(row))
    total = len(row) if counts is None else int(counts.sum())
    if total < 1.02 * len(source) or not _repeats_by_chance(values, source, patterns[source], total):
        return merged
    # Such repeats are independent evidence. Merged, each pattern would be validated without being learnt.
    row = row if counts is None else np.repeat(row, counts)
    row = row[np.random.default_rng(0).permutation(total)]
    return Canonical(
        row, np.arange(total), weights[row] if counts is None else np.full(total, weights.sum() / total)
    )


def _as_counts(weights: np.ndarray, all_distinct: bool) -> np.ndarray | None:
    """Whole weights count rows if they are small or the table lists each row once; a survey's do not."""
    if (weights % 1).any() or weights.max() > _MOST_COPIES:
        return None
    counts = weights.astype(np.int64)
    counts //= np.gcd.reduce(counts)
    plausible = (all_distinct or counts.mean() <= 10) and counts.sum() <= _MOST_COPIES
    return counts if plausible else None


def _repeats_by_chance(values: Any, distinct: np.ndarray, patterns: np.ndarray, total: int) -> bool:
    """Whether equal inputs come with different targets, or independent rows would often coincide."""
    if len(np.unique(patterns)) < 0.9 * len(distinct):
        return True
    sample = values[distinct[:1000]]
    if hasattr(sample, "tocsr"):
        sample = sample[:, np.unique(sample.indices)[:1000]].toarray()
    coincide, pairs = float(total), max(len(sample) * (len(sample) - 1), 1)
    for column in sample.T:
        counts = np.unique(column, return_counts=True)[1]
        coincide *= float(np.sum(counts * (counts - 1))) / pairs
        if coincide < 0.05:
            return False
    return True
