"""What the trees and the kernel share: they average the targets of nearby rows, under any family."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from normnet.fit import policy
from normnet.fit.data.design import Design
from normnet.fit.members.additive import additive_scorer
from normnet.fit.members.inputs import Inputs, coordinates, local_rows
from normnet.fit.members.member import Scorer
from normnet.fit.synthetic import Blend

Smoother = Callable[[np.ndarray], np.ndarray]  # from coordinates to averages of the working response


class Working(NamedTuple):
    """A sample of the training rows as a weighted least-squares problem: one step of Fisher scoring.

    The step starts from the best constant, so that it estimates means. A robust loss tells only on which
    side of the start a far target lies, so its step starts from the additive model.
    """

    inputs: Inputs
    design: Design
    points: np.ndarray
    response: np.ndarray
    weights: np.ndarray  # with mean 1

    @classmethod
    def of(cls, inputs: Inputs, knots: int) -> Self:
        data, design = inputs.data, inputs.design(knots)
        target, link = data.fitted.target, data.fitted.target.family.link
        rows = np.flatnonzero(data.weights)[: local_rows(design)]
        y = target.values[rows].astype(np.float64)
        if target.family.is_robust:
            gradient, curvature = target.family.derivatives(
                y, inputs.additive_scores[rows].astype(np.float64)
            )
            response = -gradient / curvature
        else:
            start = data.intercept + (0 * y if target.offsets is None else target.offsets[rows])
            mean = link.mean(start)
            response, curvature = (
                (y - mean) / (link.slope(mean) + 1e-30),
                target.family.derivatives(mean, start)[1],
            )
        weights = data.weights[rows] * curvature.mean(axis=1) + 1e-30
        weights, response = (weights / weights.mean()).astype(np.float32), response.astype(np.float32)
        return cls(inputs, design, coordinates(design, rows), response, weights)

    def held_out_scores(self, rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The scores of these real rows, with their offsets, where the smoother gives these `steps`."""
        target = self.inputs.data.fitted.target
        if target.family.is_robust:
            return self.inputs.additive_scores[rows] + steps
        return self._from_constant(steps) + (0 if target.offsets is None else target.offsets[rows])

    def scorer(self, smoother: Smoother) -> Scorer:
        def scores(blend: Blend) -> np.ndarray:
            design, size = blend.design(self.design), policy.BLOCK_ROWS
            blocks = (coordinates(design, np.s_[i : i + size]) for i in range(0, len(blend), size))
            steps = np.vstack([smoother(block) for block in blocks])
            if self.inputs.data.fitted.target.family.is_robust:
                return additive_scorer(self.inputs)(blend) + steps
            return self._from_constant(steps)

        return scores

    def _from_constant(self, steps: np.ndarray) -> np.ndarray:
        """The step is taken in the mean, where it is exact, and not in the score."""
        link, start = self.inputs.data.fitted.target.family.link, self.inputs.data.intercept[None]
        if link.has_unit:
            return start + steps
        constant, share = link.mean(start), policy.LOCAL_SHRINKAGE
        most = 1 if self.inputs.data.classifies else np.inf
        mean = share * constant + (1 - share) * (constant + link.slope(constant) * steps).clip(0, most)
        return start + link.contrasts(link.forward(mean) - link.forward(constant))
