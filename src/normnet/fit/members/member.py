"""What every member of a teacher can do."""

from collections.abc import Callable
from typing import ClassVar, Protocol, Self

import numpy as np

from normnet.fit.data import Data
from normnet.fit.data.folds import Fold
from normnet.fit.members.inputs import Inputs
from normnet.fit.synthetic import Blend

Scorer = Callable[[Blend], np.ndarray]  # a fitted member: its scores (rows, outputs), without offsets


class Member(Protocol):
    """One way to learn a table. A member is a frozen dataclass, whose fields `best_params_` lists."""

    kind: ClassVar[str]

    @property
    def weight(self) -> float:
        """In the teacher, it multiplies the distance of the member's scores from the best constant."""

    @property
    def cost(self) -> float:
        """Roughly how long a fit takes, in a network's steps, so that the longest jobs can start first."""

    @property
    def copies(self) -> int:
        """How many fits with different random numbers are averaged."""

    def validate(self, inputs: Inputs, fold: Fold, noise: float) -> list[np.ndarray]:
        """The scores of the fold's held-out rows, with offsets, at each strength of its penalty in turn.

        `noise` is the size of the residuals that a good model leaves. It may stop once its loss has turned.
        """

    def tuned(self, data: Data, sample: Data, losses: np.ndarray, noise: float, weight: float) -> Self:
        """The member as it is fitted to all the `data`, given its loss at each strength on the `sample`."""

    def fit(self, inputs: Inputs, rng: np.random.Generator) -> Scorer:
        """One copy, fitted to all rows."""
