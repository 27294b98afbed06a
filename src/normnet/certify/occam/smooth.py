"""A start for Occam's search without knots, which cost more bits than the hidden units that replace them."""

import numpy as np

from normnet.model.families import Squared
from normnet.network import Network
from normnet.solver.problem import Problem, make_shape
from normnet.solver.rows import Rows
from normnet.solver.trainer import Trainer

_WIDTHS = (32, 16)
_ALPHAS = (1e-5, 1e-4, 4e-4)  # of the path norm, in turn; the last leaves some hundreds of weights
_STEPS, _RATE, _BATCH = 1500, 0.02, 128  # at each alpha


def smooth_network(design: np.ndarray, scores: np.ndarray) -> Network:
    """A small sparse network of these inputs, which are about standardised, that imitates the scores."""
    center, spread = scores.mean(axis=0), float(scores.std(axis=0).max()) or 1.0
    problem = Problem.of(
        Rows.of(design, np.float32), (scores - center) / spread, np.ones(len(scores)), Squared()
    )
    shape, rng = make_shape(_WIDTHS, "path", "plain", "relu", 1), np.random.default_rng(0)
    trainer = Trainer(problem, shape, shape.draw(problem, rng), rng)
    for alpha in _ALPHAS:
        trainer.set_penalty(alpha)
        trainer.train(_STEPS, _RATE, _BATCH, hold=0.2 if alpha == _ALPHAS[-1] else 1.0)
    weights, biases = trainer.network.weights, trainer.network.biases
    weights[-1], biases[-1] = spread * weights[-1], spread * biases[-1] + center
    return trainer.network.with_parameters(weights, biases)
