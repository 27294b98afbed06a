"""What the user fixed, and the members that a model is the sum of."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from normnet.model.families import Family
from normnet.solver.problem import Shape, make_shape


@dataclass(frozen=True)
class Member:
    """One term of the model, and how to fit it. With alpha, the columns and a seed, it fixes that term."""

    hidden: tuple[int, ...] = ()
    knots: int = 0
    steps: int = 1000
    kind: str = "network"  # or "additive", solved exactly; or "boosted": that and a network on its residuals
    weight: float = 1.0  # multiplies its scores' distance from the best constant
    alpha_ratio: float = 1.0  # its alpha over the model's
    columns: tuple[int, ...] | None = None  # those of the model's columns that it reads; None is all
    copies: int = 1  # networks from different random starts, which are averaged
    beside_additive: bool = False  # it leaves rare levels and long tails to an additive part
    ridge: float = 0.0
    relaxed: bool = False  # refit the weights that the penalty kept, with little shrinkage
    sparse: bool = False  # prune for as long as an information criterion improves, relaxed
    temperature: float = 1.0  # divides a classifier's scores
    size: int | None = None  # prune to at most this many weights, relaxed

    @property
    def cost(self) -> float:
        """Roughly the time that one copy takes to train, in steps of a network without knots."""
        return self.steps * (1.5 if self.knots else 1.0) * (2.0 if self.sparse else 1.0)


@dataclass(frozen=True, eq=False)
class Settings:
    """The estimator's parameters, checked. None leaves a choice to the policy or to validation."""

    alpha: str | float
    alphas: np.ndarray | None
    penalty: Any
    architecture: str
    activation: Any  # a name, or a list with one per hidden layer
    family: Family | None  # a classifier's follows from its classes
    hidden: tuple[int, ...] | None
    knots: int | None
    standardize: bool
    selects: bool  # whether selection is on
    columns: np.ndarray | None  # the selection, if it is given
    max_features: int | None
    max_weights: int | None
    group: np.ndarray  # per column: its feature group, numbered from 0
    factor: np.ndarray  # per column: multiplies its penalty
    direction: np.ndarray  # per column: 1 or -1 if the score may only rise or fall with it, else 0
    parent: np.ndarray  # per column: the table's column that it is, or is a word of
    false_alarm: float
    noise_level: float | None
    training: dict[str, Any] = field(default_factory=dict)  # fields of `Member` that are fixed
    members: tuple[Member, ...] = ()  # a whole plan, from `best_params_`
    seed: int = 0
    n_jobs: int | None = None
    splits: list[tuple[np.ndarray, np.ndarray]] | int | None = None  # the caller's rows, or a count of folds
    scorer: Callable[[Any, np.ndarray], float] | None = None  # of a predictor on those rows; higher is better

    @property
    def exact(self) -> bool:
        """With the additions off, the objective is minimised to convergence, as by `solve`."""
        budgeted = self.max_weights is not None or self.max_features is not None
        return not self.selects and self.knots == 0 and not budgeted and not self.direction.any()

    @property
    def can_sum(self) -> bool:
        """Whether a sum of members is still a network of the kind, shape and size that was asked for."""
        if self.exact or self.architecture != "plain" or self.max_weights is not None:
            return False
        if self.training.keys() & {"size", "relaxed", "temperature"}:
            return False
        is_open = self.penalty in ("path", "weighted_path") and self.activation in ("relu", "leaky_relu")
        return self.hidden == () or (self.hidden is None and is_open)

    @property
    def has_additive_part(self) -> bool:
        """The additive part learns its own penalties, so it has no place where the user gives alpha."""
        return self.can_sum and self.standardize and self.alpha == "cv" and self.alphas is None

    def with_groups(self, columns: Any = ()) -> np.ndarray:
        """A mask of these columns and the forced ones, with the rest of their groups but for any kept out."""
        chosen = np.append(columns, np.flatnonzero(self.factor == 0)).astype(np.int64)
        return np.isin(self.group, self.group[chosen]) & np.isfinite(self.factor)

    def shape(self, hidden: tuple[int, ...], skip_width: int = 1) -> Shape:
        return make_shape(hidden, self.penalty, self.architecture, self.activation, skip_width)

    def rng(self, *purpose: int) -> np.random.Generator:
        """A random stream of its own for each purpose, so that no result depends on the order of the jobs."""
        return np.random.default_rng([self.seed, *purpose])
