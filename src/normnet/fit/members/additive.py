"""The additive member: good on noisy tables, many weak columns and categories with thousands of levels."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from normnet.fit.data import Data
from normnet.fit.data.folds import Fold
from normnet.fit.members.inputs import Inputs
from normnet.fit.members.member import Scorer
from normnet.fit.synthetic import Blend
from normnet.solver.linear import InputMatrix


@dataclass(frozen=True)
class AdditiveMember:
    """The additive model that `Inputs` hold. It learns its own penalties, so nothing is left to tune."""

    weight: float = 1.0
    kind: ClassVar[str] = "additive"
    cost: ClassVar[float] = 0.0
    copies: ClassVar[int] = 1

    def validate(self, inputs: Inputs, fold: Fold, noise: float) -> list[np.ndarray]:
        return [inputs.additive_scores[fold.held_out]]

    def tuned(self, data: Data, sample: Data, losses: np.ndarray, noise: float, weight: float) -> Self:
        return replace(self, weight=weight)

    def fit(self, inputs: Inputs, rng: np.random.Generator) -> Scorer:
        return additive_scorer(inputs)


def additive_scorer(inputs: Inputs) -> Scorer:
    assert inputs.additive is not None
    design, coefficients = inputs.additive.design, inputs.additive.fit.coefficients[:, inputs.fold]

    def scores(blend: Blend) -> np.ndarray:
        return InputMatrix(blend.design(design).rows, coefficients.shape[1]).times(coefficients)

    return scores
