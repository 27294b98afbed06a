"""The training rows in an order and form that depend only on their contents.

Equal rows are merged into one of greater weight, and rows are sorted by a hash. So shuffling changes
nothing, weight 2 is exactly a repeated row, and no duplicate lies on both sides of a split.
"""

from typing import Any, NamedTuple

import numpy as np

from normnet.predictor import hash_rows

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
    keys = hash_rows(values, y, *([] if groups is None else [groups]))
    row = np.flatnonzero(weights)
    row = row[np.argsort(keys[row])]
    merged = Canonical(row, np.append(0, np.cumsum(keys[row][1:] != keys[row][:-1])), weights[row])
    totals = merged.weights()
    if not _repeats_by_chance(values, merged.source, totals.sum()):
        return merged
    # Such repeats are independent evidence. Merged, each pattern would be validated without being learnt.
    share = weights[row]
    if (share == np.rint(share)).all() and share.sum() <= max(_MOST_COPIES, len(row)):
        row = np.repeat(row, share.astype(np.int64))
    shuffled = row[np.random.default_rng(0).permutation(len(row))]
    return Canonical(
        shuffled, np.arange(len(row)), np.ones(len(row)) if len(row) > len(share) else weights[shuffled]
    )


def _repeats_by_chance(values: Any, rows: np.ndarray, total: float) -> bool:
    """Whether the columns take so few values that independent rows would often coincide."""
    if total < 1.5 * len(rows) or values.shape[1] > 30:
        return False
    sample = values[rows[:2000]]
    levels = [
        len(np.unique(column)) for column in (sample.toarray() if hasattr(sample, "tocsr") else sample).T
    ]
    return bool(max(levels) <= max(12, len(rows) / 2) and np.log(levels).sum() <= np.log(10 * total))
