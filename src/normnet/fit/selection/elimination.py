"""Backward elimination: down to a given count of columns, the weakest few at a time."""

from dataclasses import replace

import numpy as np

from normnet.fit import policy
from normnet.fit.additive import Additive
from normnet.fit.data import Data
from normnet.fit.selection.concave import one_layer, smooth_design
from normnet.fit.training import learning_rate
from normnet.solver.trainer import Trainer

_KEPT = 0.7  # the share of the columns that each round keeps
_ALPHA = 0.2  # in units of noise / sqrt(rows); without it a network ranks columns by the noise that they fit
_CLOSE = 12  # columns about the cut, whose effects are measured exactly
_SAMPLE = 256  # rows that the columns' effects are measured on, if they are dense


def eliminate(data: Data, columns: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of these columns, ranked under a ridge penalty, which suits weak ones."""
    if _counted(data, columns) <= count:
        return columns
    design = smooth_design(data, columns)
    # Far fewer rows than columns can support no more than a linear ranking.
    trainer = one_layer(
        data, design, 0 if len(columns) > 4 * data.n else 32, data.settings.rng("elimination")
    )
    noise = trainer.problem.residuals().std() / np.sqrt(data.n)
    trainer.set_penalty(1e-4 + (_ALPHA * noise if trainer.shape.hidden else 0), ridge=min(2.0 / data.n, 0.02))
    trainer.train(int(np.clip(data.n // 2, 200, 3000)), learning_rate(trainer), 128, hold=0.7)
    missed = _missed_variances(data, columns, trainer)
    while (left := _counted(data, columns)) > count:
        source = design.features.source[trainer.inputs]
        columns = _keep_strongest(data, trainer, source, missed, max(count, int(_KEPT * left)))
        trainer.train(int(np.clip(data.n // 10, 40, 500)), learning_rate(trainer), 128)
    return columns


def _missed_variances(data: Data, columns: np.ndarray, trainer: Trainer) -> np.ndarray:
    """The variance of each column's additive effect that a network with few knots and levels leaves."""
    target = data.scaled.target._replace(offsets=trainer.scores(np.arange(len(data.weights))))
    rest = replace(data, scaled=data.scaled._replace(target=target))
    return Additive.of([rest], [columns], policy.additive_knots(data, columns)).variances(0)


def _counted(data: Data, columns: np.ndarray) -> int:
    """A text and its words count as one column."""
    return len(np.unique(data.settings.parent[columns]))


def _keep_strongest(
    data: Data, trainer: Trainer, source: np.ndarray, missed: np.ndarray, count: int
) -> np.ndarray:
    """Remove all but `count` columns from the trainer, in whole groups, and return those kept.

    `source` is the column of each of the trainer's inputs. `missed` is, for each column, the variance of
    its effect that the trainer cannot see.
    """
    columns, column = np.unique(source, return_inverse=True)
    if _counted(data, columns) <= count:
        return columns
    group, factor = data.settings.group[data.settings.parent], data.settings.factor[columns]
    variances = _effect_variances(trainer, column, count) + missed[columns]
    power = np.where(factor > 0, variances / np.maximum(factor, 1e-12) ** 2, np.inf)
    present, sizes = np.unique(group[columns]), np.bincount(group[np.unique(data.settings.parent)])
    ranked = present[np.argsort(-np.bincount(group[columns], power)[present], kind="stable")]
    ranked = ranked[sizes[ranked] <= count]
    kept = np.isin(group, ranked[np.cumsum(sizes[ranked]) <= count])
    trainer.keep_inputs(kept[source])
    return columns[kept[columns]]


def _effect_variances(trainer: Trainer, column: np.ndarray, count: int) -> np.ndarray:
    """How much each column moves the scores. Those near the cut after `count` are measured by removal.

    The gradient overrates a wiggly effect, but removing a column takes a pass over the rows.
    """
    n_columns = column.max() + 1
    if trainer.problem.rows.is_sparse:  # a sample of its rows would miss most columns
        return _squared_effects(trainer, column)
    if n_columns <= _CLOSE:
        variances, close = np.zeros(n_columns), np.arange(n_columns)
    else:
        variances = _squared_effects(trainer, column)
        close = np.argsort(-variances)[max(0, count - _CLOSE // 2) : count + _CLOSE // 2]
    rows, block = trainer.problem.order[:_SAMPLE], trainer.blocks(trainer.state.theta)[0]
    scores, whole, means = trainer.scores(rows), block.copy(), trainer.problem.rows.matrix(rows).mean(axis=0)
    for j in close:
        own = np.flatnonzero(column == j)
        block[0] += means[own] @ block[1 + own]  # which holds the column's inputs at their means
        block[1 + own] = 0
        variances[j] = (trainer.scores(rows) - scores).var(axis=0).sum()
        block[:] = whole
    return variances


def _squared_effects(trainer: Trainer, column: np.ndarray) -> np.ndarray:
    """For each column, the mean square of its centred inputs times the outputs' gradient in them."""
    network, rows, order = trainer.network, trainer.problem.rows, trainer.problem.order
    X = rows.matrix(order[: 20_000 if rows.is_sparse else int(np.clip(10**7 // rows.n_inputs, 16, _SAMPLE))])
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (X.shape[0], network.n_outputs))
    first, deltas = network.weights[0], network.backward(network.activations(X), signs)[0]
    if rows.is_sparse:  # an input is mostly 0, so its gradient is taken to be independent of it
        variance = (X * X).mean(axis=0) - np.square(X.mean(axis=0))
        squared_slopes = ((deltas.T @ deltas @ first) * first).sum(axis=0) / len(deltas)
        return np.bincount(column, variance * squared_slopes)
    effects, by_column = ((deltas @ first) * (X - X.mean(axis=0))).T, np.argsort(column, kind="stable")
    starts = np.searchsorted(column[by_column], np.arange(column.max() + 1))
    return np.square(np.add.reduceat(effects[by_column], starts)).mean(axis=1)
