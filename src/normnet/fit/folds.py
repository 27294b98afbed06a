"""Training and validation weights for each fold."""

from typing import NamedTuple

import numpy as np

from normnet.fit.data import Data

_MOST_VALIDATION_ROWS = 30_000


class Fold(NamedTuple):
    train: Data
    validation: Data
    rows: np.ndarray  # the caller's validation rows


def make_folds(data: Data) -> list[Fold]:
    """The caller's splits if there are any. Else fewer folds as rows grow, and one split for large tables."""
    splits, n = data.settings.splits, data.n_independent
    if isinstance(splits, list):
        size = max(data.rows.row.max(), *(rows.max(initial=0) for split in splits for rows in split)) + 1
        pairs = [[data.rows.weights(np.bincount(rows, minlength=size)) for rows in split] for split in splits]
        folds = [
            Fold(data.weighted(train), data.weighted(validation), split[1])
            for (train, validation), split in zip(pairs, splits, strict=True)
            if train.any() and validation.any()
        ]
        if not folds:
            raise ValueError("cv gives no split with rows of positive weight on both sides")
        return folds
    if splits is not None:
        if splits > n:
            raise ValueError(f"cv={splits} folds need as many distinct rows or groups, but there are {n}")
        parts, used = splits, splits
    elif n < 1000:
        parts = used = min(n, 6 if n < 200 else 4)
    else:
        parts, used = (5, 2) if n < 5000 else (max(6, data.n // _MOST_VALIDATION_ROWS), 1)
    if data.classifies and data.settings.scorer is not None and splits is None:
        # Most scorers of labels need every class in every fold.
        targets = data.scaled.target.values
        rarest = int(min(targets.sum(axis=0).min(), (1 - targets).sum(axis=0).min()))
        parts, used = min(parts, max(rarest, 2)), min(used, max(rarest, 2))
    part = _deal(data, min(parts, n))
    return [
        Fold(
            data.weighted(data.weights * (part != k)),
            data.weighted(data.weights * (part == k)),
            _rows(data, part == k),
        )
        for k in range(used if n > 1 else 0)
    ]


def _rows(data: Data, chosen: np.ndarray) -> np.ndarray:
    return np.unique(data.rows.row[chosen[data.rows.slot]])


def _deal(data: Data, parts: int) -> np.ndarray:
    """Each row's part. Rows or groups are sorted by their target and dealt, so that the parts are alike."""
    rng, targets = data.settings.rng(0), data.scaled.target.values
    unit = data.units()
    key = np.bincount(unit, targets @ np.arange(1.0, targets.shape[1] + 1)) / np.bincount(unit)
    order = np.lexsort((rng.random(len(key)), key))
    hands = rng.permuted(np.tile(np.arange(parts), (-(-len(key) // parts), 1)), axis=1)
    if data.classifies:
        hands.sort(axis=1)  # in strict turn, two rows of a rare class never share a part
    part = np.empty(len(key), np.int64)
    part[order] = hands.ravel()[: len(key)]
    return part[unit]
