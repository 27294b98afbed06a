"""Families: all that depends on the kind of target, from its checks and link to its loss and metric.

Everywhere here `y` and `scores` have shape (rows, outputs). Scores are on the link's scale and include any
offset. A class is a row of indicators, or one indicator where there are two classes.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from normnet.model.links import Identity, Link, Log, LogHazard, Logit, MultinomialLogit, Sorted
from normnet.model.survival import RiskSets

Derivatives = tuple[np.ndarray, np.ndarray]  # the gradient and the curvature, each like the scores

_TINY = 1e-9  # stands in for a rate or probability of 0, whose logarithm is infinite
_EXP_LIMIT = 30.0  # scores beyond it are clipped inside exp, so that a wild one stays finite


@dataclass(frozen=True)
class Family(ABC):
    """The interface of every family. Other code asks these questions, and never which family it has.

    A subclass's fields are its parameters.
    """

    name: ClassVar[str]
    metric: ClassVar[str]  # what `error` returns
    link: ClassVar[Link] = Identity()
    task: ClassVar[str] = "regression"  # as summaries print it
    has_dispersion: ClassVar[bool] = True  # whether the noise has a scale that must be estimated
    has_labels: ClassVar[bool] = False  # whether `y` holds indicators of classes
    is_censored: ClassVar[bool] = False  # whether `y` holds times and events, as in `model.survival`
    is_quadratic: ClassVar[bool] = False  # whether the curvature is 1 everywhere
    is_smooth: ClassVar[bool] = True  # if not, `derivatives` are those of a smoothed loss
    is_robust: ClassVar[bool] = False  # whether the target is standardised by its median and quartiles

    @property
    def quantiles(self) -> tuple[float, ...]:
        """The levels of the quantiles that the scores estimate, if they are quantiles."""
        return ()

    @property
    def variance_power(self) -> float:
        """The noise's variance is in proportion to the mean to this power."""
        return 0.0

    def n_scores(self, n_columns: int) -> int:
        """How many scores a row gets, if the target has so many columns."""
        return n_columns

    def n_targets(self, n_scores: int) -> int:
        """How many targets so many scores predict. Each takes an offset of its own."""
        return n_scores

    def check(self, y: np.ndarray) -> None:  # noqa: B027
        """Raise `ValueError` if the family cannot have these targets."""

    @abstractmethod
    def loss(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Each row's loss, summed over the outputs: half the deviance, where there is one."""

    def mean_loss(self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> float:
        """The loss of weighted rows, over their total weight."""
        return float(np.average(self.loss(y, scores), weights=weights))

    @abstractmethod
    def derivatives(self, y: np.ndarray, scores: np.ndarray) -> Derivatives:
        """The loss's gradient in each score, and a positive curvature for Newton's method."""

    def hessian_times(self, y: np.ndarray, derivatives: Derivatives, move: np.ndarray) -> np.ndarray:
        """Each row's Hessian times a `move` (..., rows, outputs) of its scores."""
        return derivatives[1] * move

    @abstractmethod
    def best_constant(
        self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | float = 0.0
    ) -> np.ndarray:
        """The score per output that, added to `offset`, has the least mean loss or is a good start."""

    def row_by_row(
        self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray
    ) -> tuple["Family", np.ndarray, np.ndarray]:
        """A family, targets and scores with the same gradient, where no row's loss depends on another row."""
        return self, y, scores

    def error(self, mean_loss: np.ndarray) -> np.ndarray:
        """A mean loss as the `metric` that users read."""
        return mean_loss

    def error_unit(self, scale: np.ndarray) -> float:
        """What turns the `error` of a target that was divided by `scale` into the user's units, or else 1."""
        return 1.0


@dataclass(frozen=True)
class Squared(Family):
    """Half the squared error."""

    name: ClassVar[str] = "squared"
    metric: ClassVar[str] = "RMSE"
    is_quadratic: ClassVar[bool] = True

    def loss(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return 0.5 * np.square(scores - y).sum(axis=1)

    def derivatives(self, y: np.ndarray, scores: np.ndarray) -> Derivatives:
        return scores - y, np.ones_like(scores)

    def best_constant(
        self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | float = 0.0
    ) -> np.ndarray:
        return np.average(y - offset, axis=0, weights=weights)

    def error(self, mean_loss: np.ndarray) -> np.ndarray:
        return np.sqrt(2 * mean_loss)

    def error_unit(self, scale: np.ndarray) -> float:
        return float(scale[0]) if len(scale) == 1 else 1.0


@dataclass(frozen=True)
class Huber(Family):
    """Squared within `width` of the target, and linear beyond."""

    width: float = 0.5
    name: ClassVar[str] = "huber"
    metric: ClassVar[str] = "Huber loss"
    is_robust: ClassVar[bool] = True

    def loss(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        gap = np.abs(scores - y)
        inside = np.minimum(gap, self.width)
        return (inside * (gap - inside / 2)).sum(axis=1)

    def derivatives(self, y: np.ndarray, scores: np.ndarray) -> Derivatives:
        curvature = self.width / np.maximum(np.abs(scores - y), self.width)
        return curvature * (scores - y), curvature

    def best_constant(
        self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | float = 0.0
    ) -> np.ndarray:
        return np.quantile(y - offset, 0.5, axis=0, weights=weights, method="inverted_cdf")


@dataclass(frozen=True)
class Capped(Squared):
    """The residual paper's (2.16): the squared loss, with an error beyond `width` counting as `width`."""

    width: float = 1.0
    name: ClassVar[str] = "capped"
    is_quadratic: ClassVar[bool] = False

    def loss(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return 0.5 * np.square(np.minimum(np.abs(scores - y), self.width)).sum(axis=1)

    def derivatives(self, y: np.ndarray, scores: np.ndarray) -> Derivatives:
        return np.where(np.abs(scores - y) < self.width, scores - y, 0.0), np.ones_like(scores)


@dataclass(frozen=True)
class Tweedie(Family):
    """A log link, and a variance in proportion to the mean to the `power`, from 1 to 2."""

    power: float = 1.5
    name: ClassVar[str] = "tweedie"
    link: ClassVar[Link] = Log()
    metric: ClassVar[str] = "half deviance"

    @property
    def variance_power(self) -> float:
        return self.power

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

    def derivatives(self, y: np.ndarray, scores: np.ndarray) -> Derivatives:
        scores, a, b = scores.clip(-_EXP_LIMIT, _EXP_LIMIT), 1 - self.power, 2 - self.power
        observed, expected = y * np.exp(a * scores), np.exp(b * scores)
        return expected - observed, b * expected - a * observed

    def best_constant(
        self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | float = 0.0
    ) -> np.ndarray:
        exposure = np.exp(offset + np.zeros_like(y))
        rate = (weights @ (y * exposure ** (1 - self.power))) / (weights @ exposure ** (2 - self.power))
        return np.log(np.where(rate > 0, rate, _TINY))

    def error_unit(self, scale: np.ndarray) -> float:
        return float(np.mean(scale ** (2 - self.power)))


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
    link: ClassVar[Link] = Sorted()
    metric: ClassVar[str] = "pinball loss"
    is_smooth: ClassVar[bool] = False
    is_robust: ClassVar[bool] = True

    @property
    def quantiles(self) -> tuple[float, ...]:
        return self.levels

    def n_scores(self, n_columns: int) -> int:
        return len(self.levels)

    def n_targets(self, n_scores: int) -> int:
        return 1

    def loss(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return ((y - scores) * (np.array(self.levels) - (y < scores))).sum(axis=1)

    def derivatives(self, y: np.ndarray, scores: np.ndarray) -> Derivatives:
        """Of the loss smoothed by a logistic kernel, whose bandwidth follows the residuals."""
        residuals = y - scores
        levels, spread = np.array(self.levels), np.abs(residuals - np.median(residuals, axis=0))
        spread = np.maximum(np.median(spread, axis=0), 0.2 * spread.mean(axis=0) + _TINY)  # most may be tied
        bandwidth = spread * len(y) ** -0.25
        below = _expit(-residuals / bandwidth)
        # Few rows show the density in a tail, so it counts as at least half of a logistic one.
        density = np.maximum(
            (below * (1 - below)).mean(axis=0) / bandwidth, levels * (1 - levels) / spread / 2
        )
        return below - levels, np.broadcast_to(density, scores.shape)

    def best_constant(
        self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | float = 0.0
    ) -> np.ndarray:
        residuals = np.broadcast_to(y - offset, (len(y), len(self.levels)))
        return np.quantile(residuals, self.levels, axis=0, weights=weights, method="inverted_cdf").diagonal()

    def error(self, mean_loss: np.ndarray) -> np.ndarray:
        return mean_loss / len(self.levels)

    def error_unit(self, scale: np.ndarray) -> float:
        return float(scale[0])


@dataclass(frozen=True)
class Logistic(Family):
    """Two classes: the score is the log odds of the second."""

    name: ClassVar[str] = "logistic"
    link: ClassVar[Link] = Logit()
    metric: ClassVar[str] = "log loss"
    task: ClassVar[str] = "classification"
    has_labels: ClassVar[bool] = True
    has_dispersion: ClassVar[bool] = False

    def check(self, y: np.ndarray) -> None:
        if not np.isin(y, (0, 1)).all():
            raise ValueError(f"loss {self.name!r} needs y of 0 and 1")

    def loss(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return (np.logaddexp(0, scores) - y * scores).sum(axis=1)

    def derivatives(self, y: np.ndarray, scores: np.ndarray) -> Derivatives:
        chance = _expit(scores)
        return chance - y, chance * (1 - chance)

    def best_constant(
        self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | float = 0.0
    ) -> np.ndarray:
        rate = np.average(y, axis=0, weights=weights).astype(np.float64).clip(_TINY, 1 - _TINY)
        return np.log(rate / (1 - rate)) - np.average(offset + np.zeros(y.shape), axis=0, weights=weights)


@dataclass(frozen=True)
class Softmax(Logistic):
    """Several classes, with a score for each."""

    name: ClassVar[str] = "softmax"
    link: ClassVar[Link] = MultinomialLogit()

    def loss(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return -(y * _log_softmax(scores)).sum(axis=1)

    def derivatives(self, y: np.ndarray, scores: np.ndarray) -> Derivatives:
        chance = np.exp(_log_softmax(scores))
        return chance - y, chance * (1 - chance)

    def hessian_times(self, y: np.ndarray, derivatives: Derivatives, move: np.ndarray) -> np.ndarray:
        chance = derivatives[0] + y
        return chance * (move - (chance * move).sum(axis=-1, keepdims=True))

    def best_constant(
        self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | float = 0.0
    ) -> np.ndarray:
        rate = np.maximum(np.average(y, axis=0, weights=weights), _TINY)
        return np.log(rate) - np.average(offset + np.zeros(y.shape), axis=0, weights=weights)


@dataclass(frozen=True)
class Cox(Family):
    """Censored times: the score is a log relative hazard.

    The partial likelihood compares rows, so `loss` and `derivatives` take those that they are given as the
    whole cohort, with equal weights. `mean_loss` and `row_by_row` take other weights.
    """

    name: ClassVar[str] = "cox"
    metric: ClassVar[str] = "partial likelihood"
    link: ClassVar[Link] = LogHazard()
    task: ClassVar[str] = "survival"
    has_dispersion: ClassVar[bool] = False
    is_censored: ClassVar[bool] = True

    def n_scores(self, n_columns: int) -> int:
        return 1

    def loss(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return RiskSets(y, np.ones(len(y))).row_losses(scores[:, 0])

    def mean_loss(self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> float:
        return RiskSets(y, weights).loss(scores[:, 0])

    def derivatives(self, y: np.ndarray, scores: np.ndarray) -> Derivatives:
        family, events, exposed = self.row_by_row(y, scores, np.ones(len(y)))
        return family.derivatives(events, exposed)

    def row_by_row(
        self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray
    ) -> tuple[Family, np.ndarray, np.ndarray]:
        """Poisson events, whose exposure is the baseline hazard that each row lived through."""
        return Events(), y[:, 1:2], scores + RiskSets(y, weights).log_exposure(scores[:, 0])[:, None]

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


REGRESSION_LOSSES = _by_name(Squared, Huber, Poisson, Gamma, Tweedie, Quantile)  # what `loss` may name
FAMILIES = REGRESSION_LOSSES | _by_name(Capped, Logistic, Softmax, Cox)
_USUAL = {family.link.name: family for family in (Squared(), Poisson(), Logistic(), Softmax())}


def with_link(family: Family, link: str | None) -> Family:
    """Return the family if it has the link of this name, and otherwise that link's usual family."""
    if link is None or link == family.link.name:
        return family
    if link not in _USUAL:
        raise ValueError(f"link must be one of {list(_USUAL)}, not {link!r}; or give a family")
    return _USUAL[link]


def _expit(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x.clip(-_EXP_LIMIT, _EXP_LIMIT)))


def _log_softmax(scores: np.ndarray) -> np.ndarray:
    shifted = scores - scores.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
