"""The matrix of a network's inputs as a linear operator, computed by the kernel's first layer."""

import numpy as np

from normnet.model.families import Squared
from normnet.network import PlainNetwork
from normnet.solver.kernel import GRADIENT
from normnet.solver.losses import GIVEN
from normnet.solver.problem import Problem, make_shape
from normnet.solver.rows import Rows
from normnet.solver.trainer import Trainer


class InputMatrix:
    """Products of the matrix [1, inputs] and its transpose with `width` vectors at once."""

    def __init__(self, rows: Rows, width: int) -> None:
        n = len(rows.dense)
        problem = Problem.of(rows, np.zeros((n, width), rows.dense.dtype), np.ones(n), Squared())
        zero = PlainNetwork([np.zeros((width, rows.n_inputs))])
        shape = make_shape((), "path", "plain", "relu", 1)
        self._trainer = Trainer(problem, shape, zero, np.random.default_rng(0))
        self._trainer.loss = self._trainer.loss._replace(kind=GIVEN)

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """(1 + inputs, width) to (rows, width)."""
        self._trainer.state.theta[:] = coefficients.ravel()
        return self._trainer.scores()

    def transposed_times(self, vectors: np.ndarray) -> np.ndarray:
        """(rows, width) to (1 + inputs, width)."""
        trainer = self._trainer
        trainer.problem.targets[:] = vectors
        trainer.pass_over(trainer.problem.order, GRADIENT)
        return len(vectors) * trainer.state.grad.reshape(-1, vectors.shape[1]).astype(np.float64)
