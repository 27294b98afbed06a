"""What the user fixed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from zlib import crc32

import numpy as np

from normnet.model.families import Family
from normnet.solver.problem import Shape, make_shape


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
    training: dict[str, Any] = field(default_factory=dict)  # the checked entries of that parameter
    teacher: tuple[Any, ...] | None = None  # its members, if `best_params_` gave them
    effort: float = 1.0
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
    def teaches(self) -> bool:
        """Whether the model is distilled from a teacher, and not trained on the real targets alone."""
        is_open = self.alpha == "cv" and self.alphas is None and not self.training.get("relaxed")
        return self.teacher is not None or (is_open and self.standardize and not self.exact)

    @property
    def has_additive_part(self) -> bool:
        """Whether a student with an additive part is still of the kind and shape that was asked for."""
        is_open = self.penalty in ("path", "weighted_path") and self.activation in ("relu", "leaky_relu")
        is_free = self.hidden == () or (self.hidden is None and is_open)
        return self.teaches and self.architecture == "plain" and is_free

    def with_groups(self, columns: Any = ()) -> np.ndarray:
        """A mask of these columns and the forced ones, with the rest of their groups but for any kept out."""
        chosen = np.append(columns, np.flatnonzero(self.factor == 0)).astype(np.int64)
        return np.isin(self.group, self.group[chosen]) & np.isfinite(self.factor)

    def shape(self, hidden: tuple[int, ...], skip_width: int = 1) -> Shape:
        return make_shape(hidden, self.penalty, self.architecture, self.activation, skip_width)

    def rng(self, purpose: str, *numbers: int) -> np.random.Generator:
        """A random stream of its own for each purpose, so that no result depends on the order of the jobs."""
        return np.random.default_rng([self.seed, crc32(purpose.encode()), *numbers])
