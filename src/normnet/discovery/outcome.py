"""Models of the target, scored on rows that they were not trained on, with and without a cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from joblib import delayed

from normnet.fit.additive import Additive
from normnet.fit.data import Data
from normnet.fit.data.folds import make_folds
from normnet.fit.selection.concave import concave_selection, smooth_design, universal_threshold
from normnet.fit.stacking import stack
from normnet.model import dense
from normnet.network import Network
from normnet.solver.linear import InputMatrix
from normnet.solver.parallel import run_jobs
from normnet.solver.problem import make_shape
from normnet.solver.trainer import Trainer

FOLDS = 5
_FIRST_TESTED = 2  # the first fold on which a direction is tested; it is learnt from the folds before it
_KNOTS, _ROWS_PER_KNOT = 12, 12  # of an additive curve
_PIECES = 3000  # in all the curves together
_SHAPE = make_shape((32, 32), "path", "plain", "relu", 1)
_STEPS, _MOST_STEPS = 20, 10_000  # a network's, per square root of the rows
_NETWORK_COLUMNS = 64  # at most: taking out each one costs passes through the whole network
_ALPHA = 0.1  # a network's, in units of noise / sqrt(rows)
_DONORS = 8  # rows whose values of a cluster stand in for a row's own

Donors = Callable[[np.ndarray, int], np.ndarray]


@dataclass(frozen=True, eq=False)
class _Network:
    """One fold's network, with its inputs and scores on the fold's held-out rows."""

    network: Network
    source: np.ndarray  # each input's column
    inputs: np.ndarray
    scores: np.ndarray

    @classmethod
    def fit(cls, train: Data, rows: np.ndarray, columns: np.ndarray, noise: float, seed: int) -> "_Network":
        design, rng = smooth_design(train, columns), train.settings.rng("discovery", seed)
        problem = train.problem(design, scaled=True)
        trainer = Trainer(problem, _SHAPE, _SHAPE.draw(problem, rng), rng)
        alpha = _ALPHA * noise / np.sqrt(train.n) * _SHAPE.relative_alpha
        steps, batch = min(_STEPS * train.n**0.5, _MOST_STEPS), int(np.clip(train.n // 16, 64, 256))
        # The penalty starts low, since it could kill a random network.
        for strength, share, hold in ((alpha / 5, 0.3, 1.0), (alpha, 0.7, 0.25)):
            trainer.set_penalty(strength)
            trainer.train(round(share * steps), 0.015, batch, hold)
        network, inputs = trainer.network, dense(trainer.problem.rows.matrix(rows))
        return cls(network, design.features.source[trainer.inputs], inputs, network(inputs))

    def effect(self, columns: np.ndarray, rows: np.ndarray, donors: Donors) -> np.ndarray | float:
        """The scores less their mean when `columns` take the donors' values."""
        own = np.isin(self.source, columns)
        if not own.any():
            return 0.0
        swapped, total = self.inputs.copy(), np.zeros(self.scores.shape)
        for donor in donors(rows, _DONORS):
            swapped[:, own] = self.inputs[:, own][donor]
            total += self.network(swapped)
        return self.scores - total / _DONORS


class Ensemble:
    """For each split: an additive model of all columns, one of the selected columns, and a network on those.

    `scores` is their weighted sum on the held-out rows, and 0 on any others.
    """

    def __init__(
        self, trains: Sequence[Data], held_out: Sequence[np.ndarray], selected: Sequence[np.ndarray]
    ) -> None:
        data, count = trains[0], len(trains)
        self.held_out = held_out
        knots = min(_KNOTS, data.n // _ROWS_PER_KNOT, _PIECES // len(data.usable))
        knots *= knots > 1 and not data.scaled.encoding.rows.is_sparse
        self.additive = Additive.of([*trains, *trains], [*[data.usable] * count, *selected], knots)
        self.sizes = sum(self.additive.variances(k) for k in range(2 * count)) + np.zeros(len(data.columns))
        jobs = {}
        for k, (train, rows, columns) in enumerate(zip(trains, held_out, selected, strict=True)):
            if len(columns):
                order = np.argsort(-self.additive.variances(count + k)[columns], kind="stable")
                gradient = _gradient(train, self.additive.fit.scores[:, count + k])
                noise = np.sqrt(np.average(np.square(gradient).mean(axis=1), weights=train.weights))
                strongest = np.sort(columns[order[:_NETWORK_COLUMNS]])
                jobs[k] = delayed(_Network.fit)(train, rows, strongest, noise, k)
        self.networks = dict(zip(jobs, run_jobs(list(jobs.values()), data.settings.n_jobs), strict=True))
        self.base = np.zeros(data.scaled.target.values.shape)
        self.members = np.zeros((*self.base.shape, 3))
        for k, rows in enumerate(held_out):
            self.base[rows] = self.members[rows, :, 2] = trains[k].intercept
            self.members[rows, :, :2] = self.additive.fit.scores[rows][:, [k, count + k]].transpose(0, 2, 1)
            if k in self.networks:
                self.members[rows, :, 2] = self.networks[k].scores
        self.weights = np.full(3, 1 / 3)
        source = self.additive.design.features.source
        order = np.argsort(source, kind="stable")
        self._inputs = np.split(order, np.searchsorted(source[order], np.arange(1, len(data.columns))))

    def effect(self, columns: np.ndarray, donors: Donors) -> np.ndarray:
        """The part of the held-out rows' scores that is due to these columns."""
        inputs, count = np.sort(np.concatenate([self._inputs[j] for j in columns])), len(self.held_out)
        own = self.additive.fit.coefficients[1 + inputs]
        own = self.weights[0] * own[:, :count] + self.weights[1] * own[:, count:]
        own = own.reshape(len(inputs), -1)
        matrix = InputMatrix(self.additive.design.rows.take(inputs), own.shape[1])
        terms = matrix.times(np.vstack([np.zeros(own.shape[1]), own])).reshape(len(self.base), count, -1)
        effect = np.zeros(self.base.shape)
        for k, rows in enumerate(self.held_out):
            effect[rows] = terms[rows, k]
            if k in self.networks and self.weights[2]:
                effect[rows] += self.weights[2] * self.networks[k].effect(columns, rows, donors)
        return effect


class Outcome:
    """The regression of the target on the columns.

    `crossed` predicts every row from the other folds. `forward` predicts the later folds from the earlier
    ones, selection included. Only its effects can be tested on the rows that it predicts: if each fold's
    effect were learnt from all the others, then the folds' statistics would be correlated.
    """

    def __init__(self, data: Data) -> None:
        self.data, folds = data, make_folds(data)
        held_out = [fold.held_out for fold in folds]
        number = np.empty(len(data.weights), np.int64)
        for k, rows in enumerate(held_out):
            number[rows] = k
        earlier = [data.weighted(data.weights * (number < k)) for k in range(_FIRST_TESTED, len(folds))]
        jobs = [delayed(concave_selection)(x, universal_threshold(x)) for x in (data, *earlier)]
        whole, *stages = run_jobs(jobs, data.settings.n_jobs)
        self.columns, self.with_runners_up = whole.columns, whole.with_runners_up
        self.crossed = Ensemble([fold.train for fold in folds], held_out, [whole.columns] * len(folds))
        self.forward = Ensemble(earlier, held_out[_FIRST_TESTED:], [stage.columns for stage in stages])
        base, members = self.crossed.base, self.crossed.members
        target = data.scaled.target
        weights = stack(target.family, target.values.astype(np.float64), base, members, data.weights)
        self.crossed.weights = self.forward.weights = weights
        self.scores = base + (members - base[:, :, None]) @ weights

    def without(self, columns: np.ndarray, donors: Donors) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's expected target without these columns, its residual, and the loss's curvature."""
        target = self.data.scaled.target
        y = target.values.astype(np.float64)
        gradient, curvature = target.family.derivatives(y, self.scores - self.crossed.effect(columns, donors))
        return y + gradient, -gradient, curvature


def _gradient(data: Data, scores: np.ndarray) -> np.ndarray:
    return data.scaled.target.family.derivatives(data.scaled.target.values, scores)[0]
