"""What the user fixed, and the recipe that tuning completes from it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from normnet.solver.checks import make_shape
from normnet.solver.problem import Shape


@dataclass(frozen=True)
class Recipe:
    """How to fit chosen columns at a given alpha. With those two and a seed it fixes the model."""

    hidden: tuple[int, ...]
    knots: int = 0
    steps: int = 1000
    ridge: float = 0.0
    twins: bool = False  # train the two halves of each layer as networks of their own, then join them
    relaxed: bool = False  # refit the weights that the penalty kept, with little shrinkage
    temperature: float = 1.0  # divides a classifier's scores
    size: int | None = None  # prune to at most this many weights, relaxed


@dataclass(frozen=True, eq=False)
class Settings:
    """The estimator's parameters, checked. None leaves a choice to tuning."""

    alpha: str | float
    alphas: np.ndarray | None
    penalty: Any
    architecture: str
    activation: str
    loss: str
    hidden: tuple[int, ...] | None
    knots: int | None
    standardize: bool
    selects: bool  # whether selection is on
    columns: np.ndarray | None  # the selection, if it is given
    max_features: int | None
    max_weights: int | None
    group: np.ndarray  # per column: its feature group, numbered from 0
    factor: np.ndarray  # per column
    false_alarm: float
    noise_level: float | None
    training: dict[str, Any] = field(default_factory=dict)  # fields of `Recipe` that are fixed
    seed: int = 0
    n_jobs: int | None = None
    splits: list[tuple[np.ndarray, np.ndarray]] | int | None = None  # the caller's rows, or a count of folds
    scorer: Callable[[Any, np.ndarray], float] | None = None  # of a predictor on those rows; higher is better

    @property
    def exact(self) -> bool:
        """With the additions off, the objective is minimised to convergence, as by `solve`."""
        return not self.selects and self.knots == 0 and self.max_weights is None and self.max_features is None

    def companions(self, columns: Any = ()) -> np.ndarray:
        """A mask of these columns and the forced ones, with the rest of their groups but for any kept out."""
        chosen = np.append(columns, np.flatnonzero(self.factor == 0)).astype(np.int64)
        return np.isin(self.group, self.group[chosen]) & np.isfinite(self.factor)

    def shape(self, hidden: tuple[int, ...], skip_width: int = 1) -> Shape:
        return make_shape(hidden, self.penalty, self.architecture, self.activation, skip_width)

    def rng(self, *purpose: int) -> np.random.Generator:
        """A stream of its own for each purpose, so that no result depends on the order of the jobs."""
        return np.random.default_rng([self.seed, *purpose])
