"""Fit chosen columns by a recipe: at one alpha, along a path of them, or down to a size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from normnet.network import Network, PlainNetwork
from normnet.penalties.penalty import PATHS, PRODUCT, SUM
from normnet.predictor import Predictor
from normnet.solver.checks import make_shape
from normnet.solver.problem import Problem, Shape
from normnet.solver.trainer import Trainer
from normnet.tuning.data import Data
from normnet.tuning.design import Design
from normnet.tuning.settings import Recipe

_RELAXED = 0.1  # the share of alpha that a pruned network is refitted with
_SIZES = np.unique(np.rint(3 * 1.35 ** np.arange(60))).astype(int)[::-1]  # pruning passes through these


def learning_rate(trainer: Trainer) -> float:
    """Adam moves every weight alike, so a unit with many inputs needs a lower rate."""
    inputs = 1 if trainer.problem.rows.is_sparse else max(trainer.sizes[0], 1)
    return min(0.02, 0.2 / np.sqrt(inputs)) * min(1.0, (2000 / len(trainer.problem.order)) ** 0.25)


def nothing_learnt(problem: Problem) -> np.ndarray:
    """The residuals of the best constant."""
    constant = PlainNetwork([np.zeros((len(problem.intercept), 0))], [problem.intercept])
    shape, rng = make_shape((), "path", "plain", "relu", 1), np.random.default_rng(0)
    return Trainer(problem.take(np.empty(0, int)), shape, constant, rng).record().residuals


def exchange_rate(shape: Shape) -> float:
    """Roughly the alpha of this penalty that shrinks as much as alpha = 1 does under the path norm."""
    penalty, depth = shape.penalty, len(shape.hidden)
    if penalty.form == PATHS:
        return penalty.gain ** -(depth if shape.architecture == "plain" else 1)
    if penalty.form == SUM or (penalty.form == PRODUCT and penalty.power < 1):
        return 1.0
    return 10.0**-depth  # K disjoint paths have path norm K, but a product of K^(depth + 1)


def shape_for(data: Data, columns: np.ndarray, recipe: Recipe) -> Shape:
    skip_width = int(np.clip(len(columns) + 1, 16, 32)) + data.fitted.target.values.shape[1]
    return data.settings.shape(recipe.hidden, skip_width)


@dataclass
class Fit:
    """A network in training, with what turns it into a predictor."""

    data: Data
    design: Design
    recipe: Recipe
    trainer: Trainer

    @classmethod
    def start(
        cls,
        data: Data,
        columns: np.ndarray,
        recipe: Recipe,
        shape: Shape | None = None,
        init: Network | None = None,
    ) -> "Fit":
        design, shape = data.design(columns, recipe.knots), shape or shape_for(data, columns, recipe)
        problem, rng = data.problem(design), data.settings.rng(3)
        x_size, y_size = (np.ones(1), 1.0) if data.settings.standardize else problem.sizes(intercept=True)
        trainer = Trainer(problem, shape, init or shape.draw(problem, rng, x_size, y_size), rng)
        paces = trainer.blocks(trainer.state.pace)
        paces[0][1:] /= x_size[:, None]
        paces[-1] *= y_size
        return cls(data, design, recipe, trainer)

    def copy(self) -> "Fit":
        return Fit(self.data, self.design, self.recipe, self.trainer.copy())

    def predictor(self) -> Predictor:
        design = self.design.take(self.trainer.inputs)
        return self.data.predictor(design, self.trainer.network, self.recipe.temperature)

    @property
    def _batch(self) -> int:
        n = len(self.trainer.problem.order)
        return 64 if n < 3000 else 128 if n < 100_000 and not self.design.rows.is_sparse else 256

    def train(self, alpha: float, share: float, hold: float = 0.3, pace: float = 1.0) -> None:
        """Take this share of the recipe's steps."""
        self.trainer.aim(alpha, ridge=self.recipe.ridge)
        steps = max(1, round(share * self.recipe.steps))
        self.trainer.train(steps, pace * learning_rate(self.trainer), self._batch, hold)

    def settle(self, effort: float = 1.0) -> None:
        """Full batches zero the weights that only minibatch noise kept alive."""
        cap = int(np.clip(self.recipe.steps * self._batch * effort / 200, 512, 8192))
        self.trainer.train(round(12 + 24 * effort), learning_rate(self.trainer) / 3, None, hold=0.7, cap=cap)
        self.trainer.compact()

    def walk(self, alphas: Sequence[float], first: float, later: float) -> Iterator[float]:
        """Visit each alpha from the network at the one before, with these shares of the steps."""
        for i, alpha in enumerate(alphas):
            self.train(alpha, later if i else first, pace=0.7 if i else 1.0)
            self.trainer.compact()
            yield alpha

    def converge(self, alpha: float) -> None:
        """The recipe's whole training. Alpha rises to its value, since it could kill a random network."""
        self.train(alpha / 10, 0.15, hold=1.0)
        self.train(alpha / 3, 0.15, hold=1.0)
        self.train(alpha, 0.7, hold=0.2)
        self.settle()

    def prune(self, alpha: float, size: int) -> Iterator[int]:
        """Shrink step by step to `size` weights, refitting what remains. Yields each size reached."""
        count = self.predictor().n_weights
        for target in [*_SIZES[(_SIZES < count) & (_SIZES > size)].tolist(), size]:
            self._cut_to(target)
            self.trainer.state.pace[self.trainer.state.theta == 0] = 0
            self.train(alpha * _RELAXED, 0.15, hold=0.2, pace=0.5)
            self.trainer.compact()
            yield target

    def pruned_at_once(self) -> "Fit":
        """Within the user's `max_weights`, by the cheapest means."""
        size = self.data.settings.max_weights
        if size is None:
            return self
        fit = replace(self.copy(), recipe=replace(self.recipe, steps=self.recipe.steps // 4))
        list(fit.prune(self.trainer.alpha, size))
        return fit

    def _cut_to(self, size: int) -> None:
        while (count := self.predictor().n_weights) > size and self.trainer.sizes[0]:
            self._drop_weakest(1 - size / count)

    def _drop_weakest(self, share: float) -> None:
        """Zero this share of the weights: those that carry the least path mass."""
        trainer = self.trainer
        theta = trainer.state.theta
        carried = np.abs(theta) * trainer.path_slopes()
        trainer.blocks(carried)[-1][0] = np.inf  # the intercept
        alive = np.flatnonzero((theta != 0) & np.isfinite(carried))
        theta[alive[np.argsort(carried[alive])[: max(1, int(share * len(alive) * 0.7))]]] = 0
        trainer.compact()
