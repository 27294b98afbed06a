"""Backward elimination under a ridge penalty: for many weak columns, or a given count of them."""

from collections.abc import Sequence

import numpy as np

from normnet.fit.data import Data
from normnet.fit.training import learning_rate, one_layer
from normnet.solver.trainer import Trainer


def eliminate(data: Data, columns: np.ndarray, counts: Sequence[int]) -> list[np.ndarray]:
    """At most each of `counts` (decreasing) of these columns, dropping the weakest few at a time."""
    if len(columns) <= counts[-1]:
        return [columns] * len(counts)
    # Far fewer rows than columns can support no more than a linear ranking.
    design = data.design(columns, scaled=True).straightened()
    trainer = one_layer(data, design, 0 if len(columns) > 4 * data.n else 32, data.settings.rng(2))
    source = design.features.source
    trainer.aim(1e-4, ridge=min(2.0 / data.n, 0.02))
    trainer.train(int(np.clip(data.n // 2, 200, 3000)), learning_rate(trainer), 128, hold=0.7)
    found = []
    for count in counts:
        while len(columns) > count:
            columns = _strongest(data, trainer, source[trainer.inputs], max(count, int(0.7 * len(columns))))
            live = [np.ones(size, bool) for size in trainer.sizes]
            trainer.keep([np.isin(source[trainer.inputs], columns), *live[1:]])
            trainer.train(int(np.clip(data.n // 10, 40, 500)), learning_rate(trainer), 128)
        found.append(columns)
    return found


def _strongest(data: Data, trainer: Trainer, source: np.ndarray, count: int) -> np.ndarray:
    """Whole groups, by their effect on the outputs, while they fit in `count` columns."""
    group, factor = data.settings.group, data.settings.factor[source]
    power = np.where(factor > 0, _squared_effects(trainer) / np.maximum(factor, 1e-12) ** 2, np.inf)
    present, sizes = np.unique(group[source]), np.bincount(group)
    ranked = present[np.argsort(-np.bincount(group[source], power)[present], kind="stable")]
    ranked = ranked[sizes[ranked] <= count]
    return np.unique(source[np.isin(group[source], ranked[np.cumsum(sizes[ranked]) <= count])])


def _squared_effects(trainer: Trainer) -> np.ndarray:
    """Each input's variance times the mean squared gradient of the outputs in it."""
    first, *later = trainer.blocks(trainer.state.theta)
    rows, order = trainer.problem.rows, trainer.problem.order
    X = rows.matrix(order[: 20_000 if rows.is_sparse else 500])
    variance = (X * X).mean(axis=0) - np.square(X.mean(axis=0))
    if not later:
        return variance * np.square(first[1:]).sum(axis=1)
    active, out = (X @ first[1:] + first[0] > 0).astype(first.dtype), later[0][1:]
    together = (active.T @ active) * (out @ out.T) / len(active)
    return variance * ((first[1:] @ together) * first[1:]).sum(axis=1)
