"""Train one network member: at one alpha, and down to a size."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from normnet.fit import policy, pruning
from normnet.fit.data import Data
from normnet.fit.design import Design
from normnet.fit.parts import Part, as_predictor
from normnet.fit.settings import Member
from normnet.model import Predictor
from normnet.network import Network
from normnet.solver.papers import default_skip_width
from normnet.solver.problem import Problem, Shape, make_shape
from normnet.solver.trainer import Trainer

_RELAXED = 0.1  # the share of alpha that a pruned network is refitted with
_PATIENCE = 20.0  # how much worse the information criterion may get before pruning stops
_SIZES = [round(3 * 1.35**k) for k in range(60, -1, -1)]  # pruning to a size passes through these


def learning_rate(trainer: Trainer) -> float:
    rows = trainer.problem.rows
    return policy.learning_rate(
        len(trainer.problem.order), rows.reads_per_row if rows.is_sparse else rows.n_inputs
    )


def one_layer(data: Data, design: Design, width: int, rng: np.random.Generator) -> Trainer:
    """A fresh network to select columns with. It is linear at width 0, or if the user's model is."""
    problem, settings = data.problem(design, scaled=True), data.settings
    linear = width == 0 or (settings.hidden == () and settings.architecture == "plain")
    shape = make_shape(() if linear else (width,), "path", "plain", "relu", 1)
    return Trainer(problem, shape, shape.draw(problem, rng), rng)


def smooth_design(data: Data, columns: np.ndarray, curved: Any = (), knots: int = 0) -> Design:
    """Standardised inputs for selecting: a few ramps for each skewed column, and `knots` for the `curved`."""
    encoding, counts = data.scaled.encoding, np.zeros(len(data.columns), np.int64)
    skewed = columns[encoding.scaling.skewed[columns]]
    counts[skewed] = policy.skewed_knots(data, skewed)
    counts[np.asarray(curved, np.int64)] = knots
    return encoding.design(columns, counts, policy.NETWORK_LEVELS)


def design_for(data: Data, columns: np.ndarray, member: Member) -> Design:
    """A network member's inputs. Beside an additive part, it leaves the rare levels to that."""
    levels, fence = (policy.network_levels(data), policy.FENCE) if member.beside_additive else (None, 0.0)
    return data.fitted.encoding.design(columns, member.knots, levels, fence)


def shape_for(data: Data, design: Design, member: Member) -> Shape:
    """A residual network has the paper's skip width when it is solved exactly, and else a moderate one."""
    n_outputs, source = data.fitted.target.values.shape[1], design.features.source
    n_inputs = len(source) if data.settings.exact else int(np.clip(len(np.unique(source)), 15, 31))
    return data.settings.shape(member.hidden, default_skip_width(n_inputs, n_outputs))


def _least_squares(problem: Problem, shape: Shape, x_size: np.ndarray) -> Network | None:
    """A start for a small linear regression, which Adam would take long to reach on collinear columns."""
    rows, d = problem.order[:20_000], problem.rows.n_inputs
    linear = shape.architecture == "plain" and not shape.hidden and problem.family.is_quadratic
    if (
        not linear
        or problem.offsets is not None
        or problem.rows.is_sparse
        or not 0 < d <= min(200, len(rows) // 2)
    ):
        return None
    X, share = problem.rows.matrix(rows) / x_size, problem.weights[rows] / problem.weights[rows].sum()
    X -= (center := share @ X)
    weights = np.linalg.solve((X.T * share) @ X + 1e-6 * np.eye(d), (X.T * share) @ problem.targets[rows]).T
    return shape.build([weights / x_size], [share @ problem.targets[rows] - weights @ center])


@dataclass
class Fit:
    """A network member in training, with what turns it into a predictor."""

    data: Data
    design: Design
    member: Member
    trainer: Trainer
    negligible: float  # a path mass too small to move any prediction

    @classmethod
    def start(
        cls,
        data: Data,
        design: Design,
        member: Member,
        rng: np.random.Generator,
        init: Network | None = None,
        offsets: np.ndarray | None = None,
    ) -> "Fit":
        """From `init`, or else from a random network. `offsets` replace the data's, for a boosted member."""
        shape, problem = shape_for(data, design, member), data.problem(design)
        if offsets is not None:
            problem = replace(problem, offsets=np.ascontiguousarray(offsets))
        x_size, y_size = (np.ones(1), 1.0) if data.settings.standardize else problem.sizes(intercept=True)
        solved = None if init else _least_squares(problem, shape, x_size)
        trainer = Trainer(problem, shape, init or solved or shape.draw(problem, rng, x_size, y_size), rng)
        scales = trainer.blocks(trainer.state.rate_scale)
        scales[0][1:] /= x_size[:, None]
        scales[-1] *= y_size
        if solved:
            scales[0][1:] = np.maximum(scales[0][1:], np.abs(solved.weights[0].T) / 2)
        elif init is None and member.knots and member.hidden:
            _thin_first_layer(trainer, rng)
        signs = design.signs(data.settings.direction)
        if signs.any():
            trainer.constrain(signs, is_warm=init is not None)
        return cls(data, design, member, trainer, 1e-8 * y_size / x_size.max(initial=1e-300))

    def copy(self, effort: float = 1.0, **changes: Any) -> "Fit":
        """`effort` scales the steps that the copy takes, and `changes` alter its member."""
        member = replace(self.member, steps=max(1, round(effort * self.member.steps)), **changes)
        return replace(self, member=member, trainer=self.trainer.copy())

    def part(self) -> Part:
        return Part(self.design.features.take(self.trainer.inputs), self.trainer.network)

    def predictor(self) -> Predictor:
        return as_predictor(self.data, self.part(), self.member.temperature)

    @property
    def source(self) -> np.ndarray:
        """The column of each input that is still read."""
        return self.design.features.source[self.trainer.inputs]

    @property
    def n_weights(self) -> int:
        """As the predictor would count them, once the trainer is compacted."""
        return int(np.count_nonzero(self.trainer.state.theta)) + self.design.features.n_knots(
            self.trainer.inputs
        )

    @property
    def n_columns(self) -> int:
        return len(np.unique(self.source))

    @property
    def _batch(self) -> int:
        rows = self.design.rows
        size = policy.batch_size(len(self.trainer.problem.order), rows.n_inputs, rows.reads_per_row)
        # A small linear model can afford the precision of large batches.
        return size if self.member.hidden else max(size, min(1024, 8000 // (rows.n_inputs + 1)))

    def train(self, alpha: float, share: float, hold: float = 0.3, rate: float = 1.0) -> None:
        """Take this share of the member's steps, at `rate` times the usual learning rate."""
        self.trainer.set_penalty(alpha, ridge=self.member.ridge)
        steps = max(1, round(share * self.member.steps))
        if self.member.sparse:
            rate *= policy.SPARSE_RATE
        self.trainer.train(steps, rate * learning_rate(self.trainer), self._batch, hold)

    def converge(self, alpha: float) -> None:
        """Most of the member's training. Alpha rises to its value, since it could kill a random network."""
        self.train(alpha / 10, 0.15, hold=1.0)
        self.train(alpha / 3, 0.15, hold=1.0)
        self.train(alpha, 0.55, hold=0.25)

    def finish(self, weight: float = 1.0) -> None:
        """From a network trained at its alpha to the one that the member describes."""
        alpha = self.trainer.alpha
        self.trim(weight)
        if self.member.size is not None:
            deque(self.prune(alpha, self.member.size), maxlen=0)
        if self.member.sparse:
            self._prune_by_criterion(alpha)
        elif self.member.relaxed and self.member.size is None:
            self._relax(alpha)

    def trim(self, weight: float = 1.0) -> None:
        """Drop the many weights that only minibatch noise keeps alive, and mend the rest by training.

        A network with a small `weight` in the model can lose more.
        """
        alpha = self.trainer.alpha
        for share in (0.07, 0.08) if alpha > 0 else ():
            pruning.drop_least_salient(self.trainer, policy.pruning_allowance(self.data) / max(weight, 0.1))
            self.train(alpha, share, hold=0.2, rate=0.25)
        self.settle()

    def settle(self) -> None:
        """A few large batches, which leave exact zeros where the penalty wants them."""
        self.trainer.train(8, learning_rate(self.trainer) / 15, None, hold=0.7, cap=8 * self._batch)
        # Layers that shrink together lower each other's thresholds, and so never quite reach zero.
        pruning.drop(self.trainer, np.flatnonzero(pruning.path_masses(self.trainer) < self.negligible))

    def prune(self, alpha: float, size: int) -> Iterator[int]:
        """Shrink step by step to `size` weights, relaxing what remains. Yields each size reached."""
        count = self.n_weights
        for target in [*(rung for rung in _SIZES if size < rung < count), size]:
            if self.n_weights > target:
                pruning.merge_parallel_units(self.trainer)
            while (count := self.n_weights) > target and self.trainer.sizes[0]:
                masses = pruning.path_masses(self.trainer)
                alive = np.flatnonzero((self.trainer.state.theta != 0) & np.isfinite(masses))
                # A dropped weight may take others with it, so go most of the way and count again.
                surplus = max(1, int(0.7 * len(alive) * (1 - target / count)))
                pruning.drop(self.trainer, alive[np.argsort(masses[alive])[:surplus]])
            self._relax(alpha)
            yield target

    def criterion(self) -> float:
        """The deviance on the training rows, plus a price for each weight. A heuristic."""
        n, loss, count = self.data.n * self.trainer.sizes[-1], self.trainer.evaluate()[0], self.n_weights
        deviance = (
            n * np.log(loss + 1e-12) if self.trainer.problem.family.has_dispersion else 2 * self.data.n * loss
        )
        return deviance + policy.PRICE_OF_A_WEIGHT * count * n / max(n - count - 1, 1)

    def _prune_by_criterion(self, alpha: float) -> None:
        """Shrink to the size with the least `criterion` among those that keep every column."""
        columns, least, best = self.n_columns, self.criterion(), self.trainer.copy()
        for _ in self.prune(alpha, 1):
            score = self.criterion()
            if self.n_columns < columns or score > least + _PATIENCE:
                break
            if score < least:
                least, best = score, self.trainer.copy()
        self.trainer = best

    def _relax(self, alpha: float) -> None:
        pruning.drop(self.trainer)
        self.train(alpha * _RELAXED, 0.15, hold=0.2, rate=0.4)
        self.trainer.compact()


def _thin_first_layer(trainer: Trainer, rng: np.random.Generator) -> None:
    """Leave each unit of a random first layer with a few columns, at the same variance."""
    weights, column = trainer.blocks(trainer.state.theta)[0][1:], trainer.problem.column
    n_columns = column.max(initial=0) + 1
    share = min(1.0, policy.COLUMNS_PER_UNIT / n_columns)
    weights *= (rng.random((n_columns, weights.shape[1])) < share)[column] / np.sqrt(share)
