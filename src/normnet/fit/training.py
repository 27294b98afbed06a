"""A network in training, with the inputs that it reads."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from normnet.fit import policy
from normnet.fit.data import Data
from normnet.fit.data.design import Design
from normnet.fit.parts import Part
from normnet.network import Network
from normnet.solver.papers import default_skip_width
from normnet.solver.problem import Problem, Shape
from normnet.solver.trainer import Trainer


def learning_rate(trainer: Trainer) -> float:
    rows = trainer.problem.rows
    return policy.learning_rate(
        len(trainer.problem.order), rows.reads_per_row if rows.is_sparse else rows.n_inputs
    )


def requested_shape(data: Data, design: Design, hidden: tuple[int, ...]) -> Shape:
    """The kind of network that the user's parameters describe.

    A residual one has the paper's skip width when it is solved exactly, and else a moderate one.
    """
    n_outputs, source = data.fitted.target.values.shape[1], design.features.source
    n_inputs = len(source) if data.settings.exact else int(np.clip(len(np.unique(source)), 15, 31))
    return data.settings.shape(hidden, default_skip_width(n_inputs, n_outputs))


@dataclass
class Training:
    """A trainer and its inputs. Each stage of training takes a share of `steps`."""

    design: Design
    trainer: Trainer
    steps: int
    ridge: float = 0.0
    rate: float = 1.0  # times the usual learning rate
    n_real: int | None = None  # rows that set the batch's size, where the others are synthetic

    @classmethod
    def start(
        cls,
        design: Design,
        problem: Problem,
        shape: Shape,
        steps: int,
        rng: np.random.Generator,
        init: Network | None = None,
        standardised: bool = True,
    ) -> Self:
        """From `init`, or else from a random network."""
        x_size, y_size = (np.ones(1), 1.0) if standardised else problem.sizes(intercept=True)
        solved = None if init else _least_squares(problem, shape, x_size)
        trainer = Trainer(problem, shape, init or solved or shape.draw(problem, rng, x_size, y_size), rng)
        scales = trainer.blocks(trainer.state.rate_scale)
        scales[0][1:] /= x_size[:, None]
        scales[-1] *= y_size
        if solved:
            scales[0][1:] = np.maximum(scales[0][1:], np.abs(solved.weights[0].T) / 2)
        elif init is None and shape.hidden and design.features.is_knot.any():
            _thin_first_layer(trainer, rng)
        return cls(design, trainer, steps)

    def constrain(self, direction: np.ndarray, is_warm: bool = False) -> None:
        """Make the outputs monotone in each of the table's columns that has a direction."""
        signs = self.design.signs(direction)
        if signs.any():
            self.trainer.constrain(signs, is_warm)

    def copy(self) -> Self:
        return replace(self, trainer=self.trainer.copy())

    def part(self) -> Part:
        return Part(self.design.features.take(self.trainer.inputs), self.trainer.network)

    @property
    def offsets(self) -> np.ndarray:
        """What is added to the outputs, for every row. Writing to it changes the task."""
        assert self.trainer.problem.offsets is not None
        return self.trainer.problem.offsets

    def outputs(self, rows: np.ndarray) -> np.ndarray:
        """The network's scores of these rows, without their offsets."""
        scores = self.trainer.scores(rows)
        return scores if self.trainer.problem.offsets is None else scores - self.offsets[rows]

    @property
    def source(self) -> np.ndarray:
        """The column of each input that is still read."""
        return self.design.features.source[self.trainer.inputs]

    @property
    def batch(self) -> int:
        rows, n = self.design.rows, self.n_real or len(self.trainer.problem.order)
        size = policy.batch_size(n, rows.n_inputs, rows.reads_per_row)
        # A small linear model can afford the precision of large batches.
        return size if self.trainer.shape.hidden else max(size, min(1024, 8000 // (rows.n_inputs + 1)))

    def train(self, alpha: float, share: float, hold: float = 0.3, rate: float = 1.0) -> None:
        """Take this share of the steps, at `rate` times the learning rate."""
        self.trainer.set_penalty(alpha, ridge=self.ridge)
        steps = max(1, round(share * self.steps))
        self.trainer.train(steps, rate * self.rate * learning_rate(self.trainer), self.batch, hold)

    def converge(self, alpha: float) -> None:
        """Take all the steps. Alpha rises to its value, since it could kill a random network."""
        self.train(alpha / 10, 0.15, hold=1.0)
        self.train(alpha / 3, 0.15, hold=1.0)
        self.train(alpha, 0.7, hold=0.2)

    def settle(self) -> None:
        """Take a few large batches, which leave exact zeros where the penalty wants them."""
        self.trainer.train(8, learning_rate(self.trainer) / 15, None, hold=0.7, cap=8 * self.batch)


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


def _thin_first_layer(trainer: Trainer, rng: np.random.Generator) -> None:
    """Leave each unit of a random first layer with a few columns, at the same variance."""
    weights, column = trainer.blocks(trainer.state.theta)[0][1:], trainer.problem.column
    n_columns = column.max(initial=0) + 1
    share = min(1.0, policy.COLUMNS_PER_UNIT / n_columns)
    weights *= (rng.random((n_columns, weights.shape[1])) < share)[column] / np.sqrt(share)
