"""Fit chosen columns by a recipe: at one alpha, along a path of them, or down to a size."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from normnet.fit import pruning
from normnet.fit.data import Data
from normnet.fit.design import Design
from normnet.fit.settings import Recipe
from normnet.model import Predictor
from normnet.network import Network, PlainNetwork
from normnet.solver.checks import make_shape
from normnet.solver.losses import SQUARED
from normnet.solver.papers import default_skip_width
from normnet.solver.penalties.penalty import PATHS, PRODUCT, SUM
from normnet.solver.problem import Problem, Shape
from normnet.solver.trainer import Trainer

_TRIMMED = (0.08, 0.025, 0.005, 0.0)  # shares of the path mass to try dropping
_TRIM_COST = (1.05, 1.003)  # the objective's allowed rise: less if a whole column goes
_RELAXED = 0.1  # the share of alpha that a pruned network is refitted with
_SIZES = [round(3 * 1.35**k) for k in range(60, -1, -1)]  # pruning passes through these


def learning_rate(trainer: Trainer) -> float:
    """Adam moves every weight alike, so a unit with many inputs needs a lower rate."""
    inputs = 1 if trainer.problem.rows.is_sparse else max(trainer.sizes[0], 1)
    return min(0.02, 0.2 / np.sqrt(inputs)) * min(1.0, (2000 / len(trainer.problem.order)) ** 0.25)


def nothing_learnt(problem: Problem) -> np.ndarray:
    """The residuals of the best constant."""
    constant = PlainNetwork([np.zeros((len(problem.intercept), 0))], [problem.intercept])
    shape, rng = make_shape((), "path", "plain", "relu", 1), np.random.default_rng(0)
    return Trainer(problem.take(np.empty(0, int)), shape, constant, rng).record().residuals


def one_layer(data: Data, design: Design, width: int, rng: np.random.Generator) -> Trainer:
    """A fresh network to select columns with. It is linear at width 0, or if the user's model is."""
    problem, settings = data.problem(design, scaled=True), data.settings
    linear = width == 0 or (settings.hidden == () and settings.architecture == "plain")
    shape = make_shape(() if linear else (width,), "path", "plain", "relu", 1)
    return Trainer(problem, shape, shape.draw(problem, rng), rng)


def exchange_rate(shape: Shape) -> float:
    """Roughly the alpha of this penalty that shrinks as much as alpha = 1 does under the path norm."""
    penalty, depth = shape.penalty, len(shape.hidden)
    if penalty.form == PATHS:
        return penalty.gain ** -(depth if shape.architecture == "plain" else 1)
    if penalty.form == SUM or (penalty.form == PRODUCT and penalty.power < 1):
        return 1.0
    return 10.0**-depth  # K disjoint paths have path norm K, but a product of K^(depth + 1)


def shape_for(data: Data, columns: np.ndarray, recipe: Recipe) -> Shape:
    """A residual network has the paper's skip width when it is solved exactly, and else a moderate one."""
    exact, n_outputs = data.settings.exact, data.fitted.target.values.shape[1]
    n_inputs = len(data.design(columns).features) if exact else int(np.clip(len(columns), 15, 31))
    return data.settings.shape(recipe.hidden, default_skip_width(n_inputs, n_outputs))


def _least_squares(problem: Problem, shape: Shape, x_size: np.ndarray) -> Network | None:
    """A start for a small linear regression, which Adam would take long to reach on collinear columns."""
    rows, d = problem.order[:20_000], problem.rows.n_inputs
    linear = shape.architecture == "plain" and not shape.hidden and problem.loss.kind == SQUARED
    if not linear or problem.rows.is_sparse or not 0 < d <= min(200, len(rows) // 2):
        return None
    X, share = problem.rows.matrix(rows) / x_size, problem.weights[rows] / problem.weights[rows].sum()
    X -= (center := share @ X)
    weights = np.linalg.solve((X.T * share) @ X + 1e-6 * np.eye(d), (X.T * share) @ problem.targets[rows]).T
    return shape.build([weights / x_size], [share @ problem.targets[rows] - weights @ center])


@dataclass
class Fit:
    """A network in training, with what turns it into a predictor."""

    data: Data
    design: Design
    recipe: Recipe
    trainer: Trainer
    dust: float  # a path mass too small to move any prediction

    @classmethod
    def start(
        cls, data: Data, columns: np.ndarray, recipe: Recipe, init: Network | None = None, draw: int = 0
    ) -> "Fit":
        design, shape = data.design(columns, recipe.knots), shape_for(data, columns, recipe)
        problem, rng = data.problem(design), data.settings.rng(3, draw)
        x_size, y_size = (np.ones(1), 1.0) if data.settings.standardize else problem.sizes(intercept=True)
        solved = None if init else _least_squares(problem, shape, x_size)
        trainer = Trainer(problem, shape, init or solved or shape.draw(problem, rng, x_size, y_size), rng)
        paces = trainer.blocks(trainer.state.pace)
        paces[0][1:] /= x_size[:, None]
        paces[-1] *= y_size
        if solved:
            paces[0][1:] = np.maximum(paces[0][1:], np.abs(solved.weights[0].T) / 2)
        return cls(data, design, recipe, trainer, 1e-8 * y_size / x_size.max(initial=1e-300))

    def copy(self, effort: float = 1.0, **changes: Any) -> "Fit":
        """`effort` scales the steps that the copy takes, and `changes` alter its recipe."""
        recipe = replace(self.recipe, steps=max(1, round(effort * self.recipe.steps)), **changes)
        return replace(self, recipe=recipe, trainer=self.trainer.copy())

    def predictor(self) -> Predictor:
        design = self.design.take(self.trainer.inputs)
        return self.data.predictor(design, self.trainer.network, self.recipe.temperature)

    @property
    def n_weights(self) -> int:
        """As the predictor would count them, once the trainer is compacted."""
        knots = self.design.features.n_knots(self.trainer.inputs)
        return int(np.count_nonzero(self.trainer.state.theta)) + knots

    @property
    def n_columns(self) -> int:
        return len(set(self.design.features.source[self.trainer.inputs].tolist()))

    @property
    def _batch(self) -> int:
        n = len(self.trainer.problem.order)
        size = 64 if n < 3000 else 128 if n < 100_000 and not self.design.rows.is_sparse else 256
        # A small linear model can afford the precision of large batches.
        return size if self.recipe.hidden else max(size, min(1024, 8000 // (self.trainer.sizes[0] + 1)))

    def train(self, alpha: float, share: float, hold: float = 0.3, pace: float = 1.0) -> None:
        """Take this share of the recipe's steps."""
        self.trainer.aim(alpha, ridge=self.recipe.ridge)
        steps = max(1, round(share * self.recipe.steps))
        self.trainer.train(steps, pace * learning_rate(self.trainer), self._batch, hold)

    def converge(self, alpha: float) -> None:
        """The recipe's whole training. Alpha rises to its value, since it could kill a random network."""
        self.train(alpha / 10, 0.15, hold=1.0)
        self.train(alpha / 3, 0.15, hold=1.0)
        self.train(alpha, 0.7, hold=0.2)

    def settle(self) -> None:
        """Full batches, capped on large tables, zero the weights that only minibatch noise kept alive."""
        cap = int(np.clip(self.recipe.steps * self._batch / 300, 512, 8192))
        self.trainer.train(16, learning_rate(self.trainer) / 10, None, hold=0.7, cap=cap)
        # Layers that shrink together lower each other's thresholds, and so never quite reach zero.
        pruning.drop(self.trainer, np.flatnonzero(pruning.carried(self.trainer) < self.dust))

    def finish(self) -> None:
        """From a network trained at its alpha to the model that the recipe describes."""
        alpha = self.trainer.alpha
        self.trim()
        if self.recipe.size is not None:
            deque(self.prune(alpha, self.recipe.size), maxlen=0)
        elif self.recipe.relaxed:
            self._relax(alpha)

    def trim(self) -> None:
        """Most weights of a noisily trained network carry almost no path mass: drop them, mend the rest.

        On a table with little noise a light path can matter, so if the objective rises, fewer are dropped.
        """
        self.trainer.compact()
        whole, carried, columns = self.trainer, pruning.carried(self.trainer), self.n_columns
        weakest = np.argsort(carried)[: np.isfinite(carried).sum()]
        mass, before = np.cumsum(carried[weakest]), self._objective()
        for share in _TRIMMED if whole.alpha > 0 and len(mass) else (0.0,):
            self.trainer = whole.copy()
            pruning.drop(self.trainer, weakest[mass < share * mass[-1:].sum()])
            self.train(whole.alpha, 0.08, hold=0.2, pace=0.2)
            self.settle()
            if self._objective() <= _TRIM_COST[self.n_columns < columns] * before:
                break

    def _objective(self) -> float:
        return sum(self.trainer.evaluate(cap=max(2000, self.recipe.steps)))

    def prune(self, alpha: float, size: int) -> Iterator[int]:
        """Shrink step by step to `size` weights, relaxing what remains. Yields each size reached."""
        count = self.n_weights
        for target in [*(rung for rung in _SIZES if size < rung < count), size]:
            if self.n_weights > target:
                pruning.merge_parallel_units(self.trainer)
            while (count := self.n_weights) > target and self.trainer.sizes[0]:
                carried = pruning.carried(self.trainer)
                alive = np.flatnonzero((self.trainer.state.theta != 0) & np.isfinite(carried))
                # A dropped weight may take others with it, so go most of the way and count again.
                surplus = max(1, int(0.7 * len(alive) * (1 - target / count)))
                pruning.drop(self.trainer, alive[np.argsort(carried[alive])[:surplus]])
            self._relax(alpha)
            yield target

    def _relax(self, alpha: float) -> None:
        pruning.drop(self.trainer)
        self.train(alpha * _RELAXED, 0.15, hold=0.2, pace=0.5)
        self.trainer.compact()
