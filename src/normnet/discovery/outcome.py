"""Models of the target, scored on rows that they were not trained on, with and without a cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from joblib import delayed

from normnet.fit import policy
from normnet.fit.additive import Additive
from normnet.fit.data import Data
from normnet.fit.folds import make_folds
from normnet.fit.selection import concave_selection, universal_threshold
from normnet.fit.settings import Member
from normnet.fit.stacking import stack
from normnet.fit.training import Fit, design_for
from normnet.network import Network
from normnet.solver.linear import InputMatrix
from normnet.solver.parallel import run_jobs

FOLDS = 5
_FIRST_TESTED = 2  # the first fold on which a direction is tested; it is learnt from the folds before it
_KNOTS = 12  # the most knots of an additive curve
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
        member = Member(policy.widths(train), 0, policy.steps(train))
        fit = Fit.start(train, design_for(train, columns, member), member, train.settings.rng(20, seed))
        fit.converge(_ALPHA * noise / np.sqrt(train.n) * policy.alpha_unit(train, member))
        network, inputs = fit.trainer.network, fit.trainer.problem.rows.matrix(rows)
        inputs = inputs.toarray() if hasattr(inputs, "toarray") else inputs
        return cls(network, fit.source, inputs, network(inputs))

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
        knots = min(_KNOTS, policy.additive_knots(data, data.usable))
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
        target, base, members = data.scaled.target, self.crossed.base, self.crossed.members
        counts = data.weights * (data.n_effective / data.weights.sum())
        self.crossed.weights = stack(target.family, 1.0 * target.values, base, members, counts, free_sum=True)
        self.forward.weights = self.crossed.weights
        self.scores = base + (members - base[:, :, None]) @ self.crossed.weights

    def without(self, columns: np.ndarray, donors: Donors) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's expected target without these columns, its residual, and the loss's curvature."""
        target = self.data.scaled.target
        y = target.values.astype(np.float64)
        gradient, curvature = target.family.derivatives(y, self.scores - self.crossed.effect(columns, donors))
        return y + gradient, -gradient, curvature


def _gradient(data: Data, scores: np.ndarray) -> np.ndarray:
    return data.scaled.target.family.derivatives(data.scaled.target.values, scores)[0]
