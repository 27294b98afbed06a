"""Training under a user's norm on the last layer, whose proximal step is taken in NumPy."""

from dataclasses import replace
from typing import Any

import numpy as np

from normnet.norms import Norm, group_norm, l1_norm
from normnet.solver.kernel import LINEARISE, SHRINK, Sample
from normnet.solver.problem import Shape
from normnet.solver.trainer import Trainer


def with_last_norm(shape: Shape, norm: Any, n_inputs: int, n_outputs: int) -> Shape:
    """Return the shape with this norm on its last layer, after trying the norm on one matrix."""
    if norm is None:
        return shape
    if not isinstance(norm, Norm):
        raise ValueError(f"last_norm must be a normnet.norms.Norm, not {type(norm).__name__}")
    if shape.penalty.constraint is None:
        raise ValueError("with last_norm, penalty must be 'connection', 'node' or a list of them")
    matrix = np.random.default_rng(0).normal(size=(n_outputs, (n_inputs, *shape.hidden)[-1]))
    step = norm.dual(matrix.copy()) / 2
    shrunk = np.asarray(norm.prox(matrix.copy(), step))
    if shrunk.shape != matrix.shape:
        raise ValueError(f"last_norm's prox turned a matrix of shape {matrix.shape} into {shrunk.shape}")
    # Moreau's decomposition: what the step removes has the dual norm `step`, and is aligned with the rest.
    found = norm.dual(matrix - shrunk), np.sum((matrix - shrunk) * shrunk)
    if not np.allclose(found, [step, step * norm.value(shrunk)], rtol=1e-3, atol=0):
        raise ValueError("last_norm's value, prox and dual do not belong to one norm")
    return replace(shape, last_norm=norm)


class LastNormTrainer(Trainer):
    """A trainer whose penalty has the shape's `last_norm` in place of the last layer's own norm."""

    def compact(self) -> None:
        """Keep every unit in its place, since the norm may treat each one differently."""

    def run(self, tasks: int, rates: np.ndarray, sample: Sample, size: int) -> float:
        norm, state, penalty = self.shape.last_norm, self.state, 0.0
        assert norm is not None
        weights, direction, steps, slopes = (
            self.blocks(vector)[-1][1:].T for vector in (state.theta, state.mean, state.step, state.slope)
        )
        for rate in rates[:, None]:
            if tasks & LINEARISE:
                # The penalty is proportional to the last layer's norm, so one factor converts all its slopes.
                terms, own = self.terms, (group_norm if self.terms.grouped[-1] else l1_norm)(weights)
                ratio = float(norm.value(weights.copy())) / own if own else 1.0
                self.terms = terms._replace(alpha=terms.alpha * ratio)
                penalty = super().run(LINEARISE, rate, sample, size)
                self.terms = terms
                slopes /= ratio
            before = weights.copy()
            super().run(tasks & ~LINEARISE, rate, sample, size)
            if tasks & SHRINK and steps.all():
                step = 1 / np.mean(1 / steps)  # a proximal step needs one size for the whole matrix
                weights[:] = norm.prox(before - step * direction, step * slopes[0, 0])
        return penalty
