"""Links: how scores (rows, outputs) relate to predictions or probabilities, and what they are called."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from normnet.network.arrays import NUMPY, Matrix, Ops

_LOG_MAX = 700.0  # exp overflows float64 above 709
_TINY = 1e-300  # stands in for a mean of 0, whose logarithm is infinite


@dataclass(frozen=True)
class Link(ABC):
    """The interface of every link. Other code asks these questions, and never which link it has."""

    name: ClassVar[str]  # what `Predictor.link` gives
    scale: ClassVar[str]  # what the scores are, such as "log odds"
    ratio: ClassVar[str | None] = None  # what exp of a difference between scores is called, if anything
    multiplies: ClassVar[str | None] = None  # what a rise in the score multiplies, in a row's reasons
    takes_exposure: ClassVar[bool] = False  # whether the prediction is exp(score), so exp(offset) scales it
    is_relative: ClassVar[bool] = False  # whether only the differences between a row's scores count
    is_log_odds: ClassVar[bool] = False  # whether one score gives the probabilities of two classes
    sorts: ClassVar[bool] = False  # whether a row's scores are put in increasing order

    @property
    def has_unit(self) -> bool:
        """Whether the scores have the target's unit. Otherwise they are logarithms."""
        return self.ratio is None

    @abstractmethod
    def forward(self, mean: np.ndarray) -> np.ndarray:
        """The scores at which `mean` gives these values."""

    @abstractmethod
    def inverse(self, scores: Matrix, ops: Ops = NUMPY) -> Matrix:
        """Predictions (rows, outputs) or probabilities (rows, classes), in any back end."""

    def mean(self, scores: np.ndarray) -> np.ndarray:
        """The inverse with a column for each score, as a family's `y` has."""
        return self.inverse(scores)

    def slope(self, mean: np.ndarray) -> np.ndarray:
        """The derivative of each mean in its own score."""
        return np.ones_like(mean)

    def contrasts(self, scores: np.ndarray) -> np.ndarray:
        """The scores (..., outputs) less any part that changes no prediction."""
        return scores - scores.mean(axis=-1, keepdims=True) if self.is_relative else scores

    def step_to_total(self, total: np.ndarray, mean: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """A shift of every row's scores that takes `weights @ mean` towards `total`."""
        return np.clip((total - weights @ mean) / (weights @ self.slope(mean) + _TINY), -1, 1)


class Identity(Link):
    """The score is the prediction."""

    name, scale = "identity", "prediction"

    def forward(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def inverse(self, scores: Matrix, ops: Ops = NUMPY) -> Matrix:
        return scores


class Sorted(Identity):
    """The scores are quantiles, which are sorted so that they never cross."""

    name, sorts = "sorted", True

    def inverse(self, scores: Matrix, ops: Ops = NUMPY) -> Matrix:
        return ops.sort(scores)


class LogHazard(Identity):
    """The score is a log relative hazard, and is itself what a survival model predicts."""

    scale, ratio, multiplies = "log relative hazard", "hazard ratio", "the hazard"


class Log(Link):
    """The score is the logarithm of the prediction."""

    name, scale, ratio, multiplies = "log", "log of the mean", "rate ratio", "the prediction"
    takes_exposure = True

    def forward(self, mean: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(mean, 0))

    def inverse(self, scores: Matrix, ops: Ops = NUMPY) -> Matrix:
        return ops.apply("exp", ops.apply("minimum", scores, _LOG_MAX))

    def slope(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def step_to_total(self, total: np.ndarray, mean: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return _log_ratio(total, weights @ mean)


class MultinomialLogit(Link):
    """A score for each class: the logarithm of its probability, plus any number that the classes share."""

    name, scale, ratio, is_relative = "softmax", "class score", "odds ratio", True

    def forward(self, mean: np.ndarray) -> np.ndarray:
        return Log().forward(mean)

    def inverse(self, scores: Matrix, ops: Ops = NUMPY) -> Matrix:
        odds = ops.apply("exp", ops.apply("subtract", scores, ops.reduce("max", scores)))
        return ops.apply("divide", odds, ops.reduce("sum", odds))

    def slope(self, mean: np.ndarray) -> np.ndarray:
        return mean * (1 - mean)

    def step_to_total(self, total: np.ndarray, mean: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return _log_ratio(total, weights @ mean)  # Newton's steps, each blind to the others, would overshoot


class Logit(Link):
    """One score: the log odds of the second of two classes."""

    name, scale, ratio, is_log_odds = "logistic", "log odds", "odds ratio", True

    def forward(self, mean: np.ndarray) -> np.ndarray:
        return Log().forward(mean) - Log().forward(1 - mean)

    def inverse(self, scores: Matrix, ops: Ops = NUMPY) -> Matrix:
        both = ops.apply("multiply", ops.take(scores, np.array([0, 0])), np.array([0.0, 1.0]))
        return MultinomialLogit().inverse(both, ops)

    def mean(self, scores: np.ndarray) -> np.ndarray:
        return self.inverse(scores)[:, 1:]

    def slope(self, mean: np.ndarray) -> np.ndarray:
        return mean * (1 - mean)


def _log_ratio(wanted: Any, found: Any) -> np.ndarray:
    return np.log(np.maximum(wanted, _TINY) / np.maximum(found, _TINY)).clip(-5, 5)
