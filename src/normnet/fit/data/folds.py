"""Training and validation weights for each fold."""

from typing import NamedTuple

import numpy as np

from normnet.fit import policy
from normnet.fit.data import Data


class Fold(NamedTuple):
    number: int
    train: Data
    held_out: np.ndarray  # the canonical rows that it is validated on
    weights: np.ndarray  # theirs
    rows: np.ndarray  # the same rows, as the caller numbers them


def make_folds(data: Data) -> list[Fold]:
    """The caller's splits if there are any, and else as many random folds as the policy asks for."""
    splits, n = data.settings.splits, data.n_independent
    if isinstance(splits, list):
        return _given_folds(data, splits)
    if splits is not None and splits > n:
        raise ValueError(f"cv={splits} folds need as many distinct rows or groups, but there are {n}")
    parts, used = policy.n_folds(data) if splits is None else (splits, splits)
    if data.classifies and data.settings.scorer is not None and splits is None:
        # Most scorers of labels need every class in every fold.
        targets = data.scaled.target.values
        rarest = int(min(targets.sum(axis=0).min(), (1 - targets).sum(axis=0).min()))
        parts, used = min(parts, max(rarest, 2)), min(used, max(rarest, 2))
    part = _deal(data, min(parts, n))
    folds = []
    for k in range(used if n > 1 else 0):
        held_out, rows = np.flatnonzero(part == k), np.unique(data.rows.row[part[data.rows.slot] == k])
        folds.append(
            Fold(k, data.weighted(data.weights * (part != k)), held_out, data.weights[held_out], rows)
        )
    return folds


def _given_folds(data: Data, splits: list[tuple[np.ndarray, np.ndarray]]) -> list[Fold]:
    folds, whole = [], data.rows.weights()
    for k, split in enumerate(splits):
        train, validation = (
            data.weights * (data.rows.weights(np.bincount(rows, minlength=data.values.shape[0])) / whole)
            for rows in split
        )
        if train.any() and validation.any():
            held_out = np.flatnonzero(validation)
            folds.append(Fold(k, data.weighted(train), held_out, validation[held_out], split[1]))
    if not folds:
        raise ValueError("cv gives no split with rows of positive weight on both sides")
    return folds


def _deal(data: Data, parts: int) -> np.ndarray:
    """Each row's part. Rows or groups are sorted by their target and dealt, so that the parts are alike."""
    rng, targets = data.settings.rng("folds"), data.scaled.target.values
    unit = data.units()
    key = np.bincount(unit, targets @ np.arange(1.0, targets.shape[1] + 1)) / np.bincount(unit)
    order = np.lexsort((rng.random(len(key)), key))
    hands = rng.permuted(np.tile(np.arange(parts), (-(-len(key) // parts), 1)), axis=1)
    if data.classifies:
        hands.sort(axis=1)  # in strict turn, two rows of a rare class never share a part
    part = np.empty(len(key), np.int64)
    part[order] = hands.ravel()[: len(key)]
    return part[unit]
