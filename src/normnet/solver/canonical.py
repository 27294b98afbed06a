"""The training rows in an order and form that depend only on their contents.

Each canonical row is one independent case, and they are sorted by a hash. So shuffling changes nothing,
weight 2 is a repeated row, and no copy lies on both sides of a split. `repeats.py` counts the cases.
"""

from typing import Any, NamedTuple

import numpy as np

from normnet.model.hashing import hash_rows, scramble
from normnet.solver.repeats import cases_in_repeats, cases_in_weights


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
    """The rows of positive weight as cases: copies are merged, and a table of counts is written out."""
    keys = scramble(hash_rows(values)) + hash_rows(y, *([] if groups is None else [groups]))
    row = np.flatnonzero(weights)
    row = row[np.lexsort((weights[row], keys[row]))]
    _, first, counts = np.unique(keys[row], return_index=True, return_counts=True)
    source, share = row[first], weights[row]
    if counts.max() == 1 and np.ptp(share) == 0:
        return Canonical(row, np.arange(len(row)), share)
    different = values[source], y[source], None if groups is None else groups[source]
    if counts.max() > 1:
        cases = cases_in_repeats(*different, counts)
    else:
        counts = cases = cases_in_weights(*different, share)
        row, share = np.repeat(row, cases), np.repeat(share / cases, cases)
    # Each set of identical entries is cut into equal runs, one for each of its cases.
    place = np.arange(len(row)) - np.repeat(np.cumsum(counts) - counts, counts)
    case = place * np.repeat(cases, counts) // np.repeat(counts, counts)
    keys = keys[row] + scramble(case.astype(np.uint64))
    order = np.argsort(keys, kind="stable")
    return Canonical(row[order], np.unique(keys[order], return_inverse=True)[1], share[order])
