"""Two ways to choose columns.

A concave penalty at the noise level finds a few columns that matter a lot, exactly. Backward elimination
under a ridge penalty finds many that each matter a little, or the best of a given number.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from normnet.solver.checks import make_shape
from normnet.solver.problem import Problem
from normnet.solver.trainer import Trainer
from normnet.tuning import screening
from normnet.tuning.data import Data
from normnet.tuning.training import learning_rate, nothing_learnt

# The concave term's strength rises through these shares of its threshold: a steeper rise drops columns
# before their interactions are learnt. From _TRUSTED on, the threshold follows the residuals.
_RAMP, _TRUSTED = (0.03, 0.06, 0.09, 0.13, 0.18, 0.25, 0.35, 0.5, 0.7, 1.0), 0.25
_BEND = 0.1  # the path mass at which a column's price has halved, in standard deviations of y
CONVEX_SHARE = 0.1  # the plain path penalty's strength beside the concave term's
_NOISE_FLOOR = 0.1  # of the constant model's residuals: minibatch noise hides anything finer
_MOST_ROWS = 30_000  # that a threshold is computed for, for the same reason
_MOST_INPUTS = 500  # more are screened first, and return if the residuals ask for them
_STEPS = 120


def universal_threshold(data: Data) -> float:
    """sqrt(2 log(2d) / n): about the largest correlation of any input with noise."""
    return float(np.sqrt(2 * np.log(2 * max(len(data.scaled.design.features), 1)) / _effective_rows(data)))


def least_threshold(data: Data) -> float:
    return float(np.sqrt(2 * np.log(2 * max(len(data.scaled.design.features), 1)) / _MOST_ROWS))


def _effective_rows(data: Data) -> float:
    return min(data.weights.sum() ** 2 / np.square(data.weights).sum(), data.n_independent, _MOST_ROWS)


class Selected(NamedTuple):
    columns: np.ndarray
    generous: np.ndarray  # with the runners-up too, which may be noisy copies that help to predict
    strength: float  # the concave term's, at the end


def concave_selection(data: Data, threshold: float) -> Selected:
    """`threshold` is the concave term's strength if the noise had size 1."""
    rng, columns = data.settings.rng(1), data.usable
    everything = data.design(columns, scaled=True)
    whole, source = data.problem(everything, scaled=True), everything.features.source
    marginal = _evidence(whole, nothing_learnt(whole))
    if len(source) > _MOST_INPUTS:
        forced = np.where(data.settings.factor[source] == 0, np.inf, 0)
        columns = np.unique(source[np.argsort(-marginal - forced)[:_MOST_INPUTS]])
    columns, residuals, strength = _ramp(data, columns, 0, threshold, rng)

    def suspects(scores: np.ndarray, count: int) -> np.ndarray:
        """Columns left out whose evidence would be rare in noise."""
        scores = scores * ~np.isin(source, columns)
        top = np.argsort(-scores)[:count]
        return source[top[scores[top] > np.sqrt(2 * np.log(40 * len(source)) * data.n / data.n_independent)]]

    # A column that was screened out, or whose effect needs knots, still shows in the residuals.
    missed = suspects(_evidence(whole, residuals), 20)
    if len(missed):
        columns = np.union1d(columns, missed)
        columns, _, strength = _ramp(data, columns, 8 if len(columns) <= 40 else 0, threshold, rng)
    generous = np.concatenate([columns, missed, suspects(marginal, max(10, len(columns)))])
    return Selected(with_companions(data, columns), with_companions(data, generous), strength)


def _evidence(problem: Problem, residuals: np.ndarray) -> np.ndarray:
    rows = problem.order[: screening.ROWS]
    return screening.evidence(problem.rows.matrix(rows), residuals[None, : len(rows)])[0]


def _start(
    data: Data, columns: np.ndarray, knots: int, width: int, rng: np.random.Generator
) -> tuple[Trainer, np.ndarray]:
    """A fresh network, and the column of each of its inputs."""
    design, settings = data.design(columns, knots, scaled=True), data.settings
    problem = data.problem(design, scaled=True)
    linear = width == 0 or (settings.hidden == () and settings.architecture == "plain")
    shape = make_shape(() if linear else (width,), "path", "plain", "relu", 1)
    return Trainer(problem, shape, shape.draw(problem, rng), rng), design.features.source


def _ramp(
    data: Data, columns: np.ndarray, knots: int, threshold: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """The columns that survive, the residuals, and the last strength."""
    trainer, source = _start(data, columns, knots, 64, rng)
    batch = int(np.clip(data.n // 32, 128, 512))
    noise = spread = _size(nothing_learnt(trainer.problem))
    for share in (*_RAMP, 1.0):
        strength = share * threshold * noise
        trainer.aim(CONVEX_SHARE * strength, strength, _BEND)
        trainer.train(_STEPS, 0.02, batch, hold=0.5 if share == 1 else 1.0)
        if share > _RAMP[1]:
            trainer.train(8, 0.01, None, hold=1.0, cap=8192)
        trainer.compact()
        if share >= _TRUSTED:
            noise = max(_size(trainer.record().residuals), _NOISE_FLOOR * spread)
    return np.unique(source[trainer.inputs]), trainer.record().residuals, strength


def _size(residuals: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(residuals))))


def with_companions(data: Data, columns: np.ndarray) -> np.ndarray:
    """These columns, the rest of their groups, and the forced ones."""
    group, usable = data.settings.group, data.usable
    forced = np.flatnonzero(data.settings.factor == 0)
    return usable[np.isin(group[usable], group[np.append(columns, forced).astype(np.int64)])]


def eliminate(data: Data, columns: np.ndarray, counts: Sequence[int]) -> list[np.ndarray]:
    """At most each of `counts` (decreasing) of these columns, dropping the weakest few at a time."""
    if len(columns) <= counts[-1]:
        return [columns] * len(counts)
    # Far fewer rows than columns can support no more than a linear ranking.
    trainer, source = _start(data, columns, 0, 0 if len(columns) > 4 * data.n else 32, data.settings.rng(2))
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
    """Whole groups, by the 2-norm of their weights, while they fit in `count` columns."""
    group, factor = data.settings.group, data.settings.factor[source]
    weights = trainer.blocks(trainer.state.theta)[0][1:] * trainer.masses()[1][1]
    power = np.where(factor > 0, np.square(weights).sum(axis=1) / np.maximum(factor, 1e-12) ** 2, np.inf)
    present, sizes = np.unique(group[source]), np.bincount(group)
    ranked = present[np.argsort(-np.bincount(group[source], power)[present], kind="stable")]
    ranked = ranked[sizes[ranked] <= count]
    return np.unique(source[np.isin(group[source], ranked[np.cumsum(sizes[ranked]) <= count])])
