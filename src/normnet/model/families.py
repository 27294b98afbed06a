"""Families: all that depends on the kind of target, from its checks and link to its loss and metric.

Everywhere here `y` and `scores` have shape (rows, outputs). Scores are on the link's scale and include any
offset. A class is a row of indicators, or one indicator where there are two classes.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

_TINY = 1e-9  # stands in for a rate or probability of 0, whose logarithm is infinite
_EXP_LIMIT = 30.0  # scores beyond it are clipped inside exp, so that a wild one stays finite


@dataclass(frozen=True)
class Family:
    """The squared loss, and the interface of every other family. Subclasses' fields are their parameters."""

    name: ClassVar[str] = "squared"
    link: ClassVar[str] = "identity"
    metric: ClassVar[str] = "RMSE"  # what `error` returns
    has_dispersion: ClassVar[bool] = True  # whether the noise has a scale that must be estimated

    def check(self, y: np.ndarray) -> None:
        """Raise `ValueError` if the family cannot have these targets."""

    def loss(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Each row's loss, summed over the outputs: half the deviance, where there is one."""
        return 0.5 * np.square(scores - y).sum(axis=1)

    def derivatives(self, y: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The loss's gradient in each score, and a positive curvature for Newton's method."""
        return scores - y, np.ones_like(scores)

    def best_constant(
        self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | float = 0.0
    ) -> np.ndarray:
        """The score per output that, added to `offset`, has the least mean loss or is a good start."""
        return np.average(y - offset, axis=0, weights=weights)

    def error(self, mean_loss: np.ndarray) -> np.ndarray:
        """A mean loss as the `metric` that users read."""
        return np.sqrt(2 * mean_loss)


@dataclass(frozen=True)
class Huber(Family):
    """Squared within `width` of the target, and linear beyond."""

    width: float = 0.5
    name: ClassVar[str] = "huber"
    metric: ClassVar[str] = "Huber loss"

    def loss(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        gap = np.abs(scores - y)
        inside = np.minimum(gap, self.width)
        return (inside * (gap - inside / 2)).sum(axis=1)

    def derivatives(self, y: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        curvature = self.width / np.maximum(np.abs(scores - y), self.width)
        return curvature * (scores - y), curvature

    def best_constant(
        self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | float = 0.0
    ) -> np.ndarray:
        return np.quantile(y - offset, 0.5, axis=0, weights=weights, method="inverted_cdf")

    def error(self, mean_loss: np.ndarray) -> np.ndarray:
        return mean_loss


@dataclass(frozen=True)
class Capped(Family):
    """The residual paper's (2.16): the squared loss, with an error beyond `width` counting as `width`."""

    width: float = 1.0
    name: ClassVar[str] = "capped"

    def loss(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return 0.5 * np.square(np.minimum(np.abs(scores - y), self.width)).sum(axis=1)

    def derivatives(self, y: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.where(np.abs(scores - y) < self.width, scores - y, 0.0), np.ones_like(scores)


@dataclass(frozen=True)
class Tweedie(Family):
    """A log link, and a variance in proportion to the mean to the `power`, from 1 to 2."""

    power: float = 1.5
    name: ClassVar[str] = "tweedie"
    link: ClassVar[str] = "log"
    metric: ClassVar[str] = "half deviance"

    def check(self, y: np.ndarray) -> None:
        if self.power == 2 and y.min() <= 0:
            raise ValueError(
                f"the gamma loss needs y > 0, but y holds {y.min():g}; 'tweedie' below power 2 allows 0"
            )
        if y.min() < 0 or not y.any():
            found = f"holds {y.min():g}" if y.any() else "is 0 in every row"
            raise ValueError(f"loss {self.name!r} needs y >= 0, and not all zero, but y {found}")

    def loss(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        scores, log_y = scores.clip(max=10 * _EXP_LIMIT), np.log(np.where(y > 0, y, 1))
        if self.power == 1:
            return (np.exp(scores) - y + y * (log_y - scores)).sum(axis=1)
        if self.power == 2:
            return (y * np.exp(-scores) - 1 + scores - log_y).sum(axis=1)
        a, b = 1 - self.power, 2 - self.power
        return (y**b / (a * b) - y * np.exp(a * scores) / a + np.exp(b * scores) / b).sum(axis=1)

    def derivatives(self, y: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores, a, b = scores.clip(-_EXP_LIMIT, _EXP_LIMIT), 1 - self.power, 2 - self.power
        observed, expected = y * np.exp(a * scores), np.exp(b * scores)
        return expected - observed, b * expected - a * observed

    def best_constant(
        self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | float = 0.0
    ) -> np.ndarray:
        exposure = np.exp(offset + np.zeros_like(y))
        rate = (weights @ (y * exposure ** (1 - self.power))) / (weights @ exposure ** (2 - self.power))
        return np.log(np.where(rate > 0, rate, _TINY))

    def error(self, mean_loss: np.ndarray) -> np.ndarray:
        return mean_loss


@dataclass(frozen=True)
class Poisson(Tweedie):
    """Counts: Tweedie's power 1."""

    power: float = 1.0
    name: ClassVar[str] = "poisson"


@dataclass(frozen=True)
class Gamma(Tweedie):
    """Positive amounts: Tweedie's power 2."""

    power: float = 2.0
    name: ClassVar[str] = "gamma"


@dataclass(frozen=True)
class Quantile(Family):
    """The pinball loss, with an output for each of the increasing `levels`. `y` may be one column."""

    levels: tuple[float, ...] = (0.5,)
    name: ClassVar[str] = "quantile"
    link: ClassVar[str] = "sorted"
    metric: ClassVar[str] = "pinball loss"

    def loss(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return ((y - scores) * (np.array(self.levels) - (y < scores))).sum(axis=1)

    def derivatives(self, y: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the loss smoothed by a logistic kernel, whose bandwidth follows the residuals."""
        residuals = y - scores
        bandwidth = np.maximum(np.median(np.abs(residuals), axis=0) * len(y) ** -0.25, _TINY)
        below = _expit(-residuals / bandwidth)
        density = np.maximum((below * (1 - below)).mean(axis=0), 0.02) / bandwidth
        return below - np.array(self.levels), np.broadcast_to(density, scores.shape)

    def best_constant(
        self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | float = 0.0
    ) -> np.ndarray:
        residuals = np.broadcast_to(y - offset, (len(y), len(self.levels)))
        return np.quantile(residuals, self.levels, axis=0, weights=weights, method="inverted_cdf").diagonal()

    def error(self, mean_loss: np.ndarray) -> np.ndarray:
        return mean_loss / len(self.levels)


@dataclass(frozen=True)
class Logistic(Family):
    """Two classes: the score is the log odds of the second."""

    name: ClassVar[str] = "logistic"
    link: ClassVar[str] = "logistic"
    metric: ClassVar[str] = "log loss"
    has_dispersion: ClassVar[bool] = False

    def check(self, y: np.ndarray) -> None:
        if not np.isin(y, (0, 1)).all():
            raise ValueError(f"loss {self.name!r} needs y of 0 and 1")

    def loss(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return (np.logaddexp(0, scores) - y * scores).sum(axis=1)

    def derivatives(self, y: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chance = _expit(scores)
        return chance - y, chance * (1 - chance)

    def best_constant(
        self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | float = 0.0
    ) -> np.ndarray:
        rate = np.average(y, axis=0, weights=weights).astype(np.float64).clip(_TINY, 1 - _TINY)
        return np.log(rate / (1 - rate)) - np.average(offset + np.zeros(y.shape), axis=0, weights=weights)

    def error(self, mean_loss: np.ndarray) -> np.ndarray:
        return mean_loss


@dataclass(frozen=True)
class Softmax(Logistic):
    """Several classes, with a score for each."""

    name: ClassVar[str] = "softmax"
    link: ClassVar[str] = "softmax"

    def loss(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return -(y * _log_softmax(scores)).sum(axis=1)

    def derivatives(self, y: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chance = np.exp(_log_softmax(scores))
        return chance - y, chance * (1 - chance)

    def best_constant(
        self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | float = 0.0
    ) -> np.ndarray:
        rate = np.maximum(np.average(y, axis=0, weights=weights), _TINY)
        return np.log(rate) - np.average(offset + np.zeros(y.shape), axis=0, weights=weights)


@dataclass(frozen=True)
class Cox(Family):
    """Censored times: the score is a log relative hazard.

    The partial likelihood is no sum of the rows' own losses, so `model.survival.RiskSets` computes it.
    """

    name: ClassVar[str] = "cox"
    metric: ClassVar[str] = "partial likelihood"
    has_dispersion: ClassVar[bool] = False

    def loss(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        raise ValueError("a survival model has no loss for a single row")

    def derivatives(self, y: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raise ValueError("a survival model has no loss for a single row")

    def best_constant(
        self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | float = 0.0
    ) -> np.ndarray:
        return np.zeros(1)  # the baseline absorbs any constant


@dataclass(frozen=True)
class Events(Poisson):
    """The Poisson loss of event indicators, on which Cox's model is trained. Its noise has no free scale."""

    has_dispersion: ClassVar[bool] = False


def _by_name(*families: type[Family]) -> dict[str, type[Family]]:
    return {family.name: family for family in families}


REGRESSION_LOSSES = _by_name(Family, Huber, Poisson, Gamma, Tweedie, Quantile)  # what `loss` may name
FAMILIES = REGRESSION_LOSSES | _by_name(Capped, Logistic, Softmax, Cox)


def _expit(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x.clip(-_EXP_LIMIT, _EXP_LIMIT)))


def _log_softmax(scores: np.ndarray) -> np.ndarray:
    shifted = scores - scores.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
