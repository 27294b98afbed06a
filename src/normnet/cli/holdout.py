"""Which rows `normnet fit` trains on, and which it measures the error on."""

from typing import NamedTuple

import numpy as np

from normnet.cli.dataset import Dataset
from normnet.cli.timeline import forward_splits
from normnet.estimators.copies import copies
from normnet.model import cells

_SHARE, _MOST = 0.2, 20_000  # more rows than that would hardly sharpen the figures
FOLDS = 5


class Split(NamedTuple):
    """Positions of rows. Of a set of copies, `test` holds one, since the others are no new evidence."""

    train: np.ndarray
    test: np.ndarray


def hold_out(data: Dataset, share: float | None, seed: int) -> Split:
    """Hold out the latest rows if time orders them, and else a random share of groups or different rows."""
    if data.timeline is not None:
        start = 1 - (share or min(_SHARE, _MOST / len(data.y)))
        return Split(*forward_splits(data.timeline.times, data.groups, [start])[0])
    order = _draw_order(data, seed)
    n_units = int(order.max()) + 1
    wanted = share * n_units if share else min(_SHARE * n_units, _MOST)
    return _split(data, order, order < np.clip(round(wanted), 1, n_units - 2))


def outer_folds(data: Dataset, seed: int) -> list[Split]:
    """The folds of --all-rows. If time orders the rows, they go forwards through the later half."""
    if data.timeline is not None:
        starts = np.linspace(0.5, 1, FOLDS, endpoint=False).tolist()
        return [Split(*pair) for pair in forward_splits(data.timeline.times, data.groups, starts)]
    order = _draw_order(data, seed)
    return [_split(data, order, order % FOLDS == fold) for fold in range(FOLDS)]


def _split(data: Dataset, order: np.ndarray, is_held: np.ndarray) -> Split:
    test = np.flatnonzero(is_held)
    if data.groups is None:
        test = np.sort(test[np.unique(order[test], return_index=True)[1]])
    return Split(np.flatnonzero(~is_held), test)


def _draw_order(data: Dataset, seed: int) -> np.ndarray:
    """Each row's place when the groups, or the sets of copies, are shuffled."""
    units = _copies(data) if data.groups is None else cells.distinct(data.groups)[1]
    if units.max() + 1 < FOLDS:
        raise ValueError(
            f"the rows are copies of only {units.max() + 1}; it takes at least {FOLDS} that differ"
        )
    return np.random.default_rng(seed).permutation(units.max() + 1)[units]


def _copies(data: Dataset) -> np.ndarray:
    y = cells.distinct(data.y)[1]
    more = [
        x
        for x in (data.numbers.offset, data.numbers.events, data.numbers.values.get("entry"))
        if x is not None
    ]
    return copies(data.rows().table, np.column_stack([y, *more]) if more else y)
