"""Extremely randomised trees: good at logical rules and at near copies of a row."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from normnet.fit import policy
from normnet.fit.data import Data
from normnet.fit.data.folds import Fold
from normnet.fit.members.inputs import Inputs, coordinates
from normnet.fit.members.local import Smoother, Working
from normnet.fit.members.member import Scorer
from normnet.solver.forest import grow_tree, predict_forest


@dataclass(frozen=True)
class TreesMember:
    """A forest. Its trees are deep, and its weight in the teacher is its only shrinkage."""

    knots: int = 0  # that the ranks of a number are measured by
    copies: int = 1  # of a small forest
    weight: float = 1.0
    kind: ClassVar[str] = "trees"
    cost: ClassVar[float] = 300.0

    def validate(self, inputs: Inputs, fold: Fold, noise: float) -> list[np.ndarray]:
        working = Working.of(inputs, self.knots)
        forest = _forest(working, inputs.data.settings.rng("trees", fold.number))
        return [working.held_out_scores(fold.held_out, forest(coordinates(working.design, fold.held_out)))]

    def tuned(self, data: Data, sample: Data, losses: np.ndarray, noise: float, weight: float) -> Self:
        return replace(self, copies=policy.copies(data, policy.FORESTS, weight), weight=weight)

    def fit(self, inputs: Inputs, rng: np.random.Generator) -> Scorer:
        working = Working.of(inputs, self.knots)
        return working.scorer(_forest(working, rng))


def _forest(working: Working, rng: np.random.Generator) -> Smoother:
    data = working.inputs.data
    leaf = round(policy.LEAF_ROWS * data.n / data.n_informative)
    sample = working.points, working.response, working.weights
    trees = [grow_tree(*sample, leaf, policy.TRIED_INPUTS, rng) for _ in range(policy.TREES)]
    return partial(predict_forest, trees)
