"""The losses by which out-of-fold scores are compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from normnet.fit import policy
from normnet.fit.data import Data
from normnet.fit.data.folds import Fold
from normnet.model.families import Family


@dataclass(frozen=True, eq=False)
class Validation:
    """The held-out rows of all the folds, one fold after another. Scores are theirs, with their offsets."""

    folds: Sequence[Fold]

    @property
    def data(self) -> Data:
        return self.folds[0].train

    @cached_property
    def rows(self) -> np.ndarray:
        return np.concatenate([fold.held_out for fold in self.folds])

    @cached_property
    def y(self) -> np.ndarray:
        return self.data.fitted.target.values[self.rows].astype(np.float64)

    @cached_property
    def weights(self) -> np.ndarray:
        """The rows' weights, which add up to 1."""
        weights = np.concatenate([fold.weights for fold in self.folds])
        return weights / weights.sum()

    @cached_property
    def constant(self) -> np.ndarray:
        """The scores of each fold's best constant."""
        offsets, counts = self.data.fitted.target.offsets, [len(fold.held_out) for fold in self.folds]
        intercepts = np.repeat([fold.train.intercept for fold in self.folds], counts, axis=0)
        return intercepts if offsets is None else intercepts + offsets[self.rows]

    def losses(self, scores: np.ndarray) -> np.ndarray:
        """Each row's loss."""
        losses = self.data.fitted.target.family.loss(self.y, scores.astype(np.float64))
        return np.minimum(losses, policy.WORST_LOG_LOSS) if self.data.classifies else losses

    def compared(self, scores: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The models' losses (models, rows), and weights that discount the rows which all of them miss."""
        losses = np.array([self.losses(x) for x in scores])
        return losses, self.robust_weights(np.minimum(losses.min(axis=0), self.losses(self.constant)))

    def robust_weights(self, losses: np.ndarray) -> np.ndarray:
        """The rows' weights, less for those whose loss is an outlier."""
        usual, weights = np.sort(losses)[: max(1, len(losses) - 1 - len(losses) // 100)].mean(), self.weights
        if usual > 0 and not self.data.classifies:
            excess = np.maximum(1, losses / (policy.OUTLIER_LOSS * usual))
            weights = weights / np.maximum(np.sqrt(excess), excess / 10)  # a far outlier counts for nothing
        return weights / weights.sum()

    def standard_error(self, values: np.ndarray, weights: np.ndarray) -> float:
        """Of the weighted mean of a value per row. With groups, their rows count together."""
        deviations = weights * (values - weights @ values)
        if self.data.groups is not None:
            deviations = np.bincount(self.data.groups[self.rows], deviations)
        return float(np.linalg.norm(deviations))

    def noise(self, scores: np.ndarray) -> float:
        """The root mean square of the loss's gradient on the standardised data, without its outliers."""
        target = self.data.scaled.target
        squares = np.square(target.family.derivatives(target.values[self.rows], scores)[0], dtype=np.float64)
        return float(np.sqrt(self.robust_weights(squares.sum(axis=1)) @ squares.sum(axis=1)))

    def dispersion(self, scores: np.ndarray) -> float:
        """The loss that one unit of log likelihood stands for: the noise's variance, for the squared loss."""
        return dispersion(self.data.fitted.target.family, self.y, scores, self.compared([scores])[1])

    def error(self, scores: np.ndarray, excess: float = 0.0) -> tuple[float, float]:
        """The error in the user's units at `excess` more loss than these scores, and its standard error."""
        target, losses = self.data.fitted.target, self.losses(scores) + excess
        if target.family.metric == "RMSE":
            losses /= self.y.shape[1]
        mean = self.weights @ losses + np.array([0, self.standard_error(losses, self.weights)])
        error, above = target.error_unit * target.family.error(mean)
        return error, above - error


def dispersion(family: Family, y: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> float:
    """The mean square of the loss's gradient over its mean curvature, or 1 if the noise has no scale."""
    if not family.has_dispersion:
        return 1.0
    gradient, curvature = family.derivatives(y, scores.astype(np.float64))
    return float((weights @ np.square(gradient)).sum() / (weights @ curvature).sum())
