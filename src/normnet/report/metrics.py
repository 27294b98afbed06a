"""The measures of accuracy that each field reads, and the table that picks them by family."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from normnet.model.families import FAMILIES, Family
from normnet.model.survival import Concordance, RiskSets

_TINY = 1e-15  # stands in for a probability or an expected count of 0, whose logarithm is infinite

# A metric's value as a function of the rows' weights. Standard errors come from varying the weights.
Statistic = Callable[[np.ndarray], float]


class Observed(NamedTuple):
    """What happened in each row. A class is a row of indicators, all 0 if the model never learnt it."""

    y: np.ndarray  # (rows, outputs or classes)
    family: Family


@dataclass(frozen=True)
class Metric:
    """A measure of accuracy. `prepare` takes the targets and the predictions, and returns its `Statistic`."""

    name: str
    meaning: str  # completes "The <name> is ..."
    prepare: Callable[[Observed, np.ndarray], Statistic]
    form: Literal["number", "fraction", "percent"] = "number"


def _mean_of(values: np.ndarray, counted: Any = 1.0) -> Statistic:
    """The weighted mean of one value per row, over the rows where `counted` is 1."""
    counted = np.broadcast_to(counted, values.shape).astype(np.float64)
    values = values * counted
    return lambda weights: (weights @ values) / (weights @ counted)


def _rmse(observed: Observed, predicted: np.ndarray) -> Statistic:
    mean_square = _mean_of(np.square(predicted - observed.y).mean(axis=1))
    return lambda weights: np.sqrt(mean_square(weights))


def _mae(observed: Observed, predicted: np.ndarray) -> Statistic:
    return _mean_of(np.abs(predicted - observed.y).mean(axis=1))


def _r2(observed: Observed, predicted: np.ndarray) -> Statistic:
    y, squares = observed.y - observed.y.mean(axis=0), np.square(predicted - observed.y)
    y_squares = np.square(y)

    def statistic(weights: np.ndarray) -> float:
        spread = weights @ y_squares - np.square(weights @ y) / weights.sum()
        return np.mean(1 - (weights @ squares) / spread)

    return statistic


def _deviance(observed: Observed, predicted: np.ndarray) -> Statistic:
    return _mean_of(2 * observed.family.loss(observed.y, np.log(np.maximum(predicted, _TINY))))


def _observed_over_expected(observed: Observed, predicted: np.ndarray) -> Statistic:
    actual, expected = observed.y.sum(axis=1), predicted.sum(axis=1)
    return lambda weights: (weights @ actual) / (weights @ expected)


def _pinball(observed: Observed, predicted: np.ndarray) -> Statistic:
    return _mean_of(observed.family.error(observed.family.loss(observed.y, predicted)))


def _share_below(observed: Observed, predicted: np.ndarray) -> Statistic:
    return _mean_of((observed.y <= predicted).mean(axis=1))


def _log_loss(observed: Observed, chances: np.ndarray) -> Statistic:
    of_the_truth = (observed.y * chances).sum(axis=1)
    return _mean_of(-np.log(np.maximum(of_the_truth, _TINY)), observed.y.any(axis=1))


def _error_rate(observed: Observed, chances: np.ndarray) -> Statistic:
    return _mean_of(1.0 - observed.y[np.arange(len(chances)), chances.argmax(axis=1)])


def _area_under_roc(hits: np.ndarray, others: np.ndarray) -> float:
    return others @ (np.cumsum(hits) - hits / 2) / (hits.sum() * others.sum())


def _average_precision(hits: np.ndarray, others: np.ndarray) -> float:
    found = np.cumsum(hits)
    return hits @ (found / np.maximum(found + np.cumsum(others), 1e-300)) / hits.sum()


def _ranking(area: Callable[[np.ndarray, np.ndarray], float], of_rarer: bool = False) -> Any:
    """A metric of how well each class's probability ranks its rows above the rest, averaged over classes.

    `area` takes the weight of the class's rows and of the others at each different probability, from the
    highest down. Of two classes only one is scored: the rarer if `of_rarer`, and otherwise the second.
    """

    def prepare(observed: Observed, chances: np.ndarray) -> Statistic:
        y = observed.y
        classes = [k for k in range(y.shape[1]) if 0 < y[:, k].sum() < len(y)]
        if y.shape[1] == 2 and classes:
            classes = [rarer_class(y) if of_rarer else 1]
        ranks = {k: np.unique(-chances[:, k], return_inverse=True)[1] for k in classes}
        bins = [(2 * rank + (y[:, k] == 0), 2 * rank.max() + 2) for k, rank in ranks.items()]

        def statistic(weights: np.ndarray) -> float:
            areas = [area(*np.bincount(where, weights, size).reshape(-1, 2).T) for where, size in bins]
            defined = [value for value in areas if np.isfinite(value)]
            return float(np.mean(defined)) if defined else np.nan

        return statistic

    return prepare


def _concordance(observed: Observed, scores: np.ndarray) -> Statistic:
    return Concordance(observed.y, scores[:, 0])


def _likelihood_gain(observed: Observed, scores: np.ndarray) -> Statistic:
    y = observed.y

    def statistic(weights: np.ndarray) -> float:
        if not weights @ y[:, 1]:
            return np.nan
        risk_sets = RiskSets(y, weights)
        gain = risk_sets.loss(np.zeros(len(y))) - risk_sets.loss(scores[:, 0])
        return gain * weights.sum() / (weights @ y[:, 1])

    return statistic


def rarer_class(indicators: np.ndarray) -> int:
    """Which of two classes has fewer rows; the second if they have as many."""
    return int(indicators[:, 1].sum() <= indicators[:, 0].sum())


RMSE = Metric("RMSE", "the root mean squared error, in the target's units; lower is better", _rmse)
MAE = Metric("MAE", "the mean absolute error, in the target's units; lower is better", _mae)
R2 = Metric("R2", "the share of the target's variance that is explained; 1 is perfect", _r2, "fraction")
DEVIANCE = Metric("deviance", "the mean deviance of the fitted distribution; lower is better", _deviance)
BALANCE = Metric(
    "observed / expected",
    "the observed total over the predicted total; 1 is right",
    _observed_over_expected,
    "fraction",
)
PINBALL = Metric("pinball loss", "the loss that the true quantile makes least; lower is better", _pinball)
BELOW = Metric(
    "share below",
    "the share of targets at or below the prediction, which should match the (mean) quantile level",
    _share_below,
    "percent",
)
LOG_LOSS = Metric(
    "log loss",
    "the mean of minus the logarithm of the probability given to the true class; lower is better",
    _log_loss,
)
AUC = Metric(
    "AUC",
    "the chance that a row of a class is ranked above a row outside it; 0.5 is guessing and 1 is perfect",
    _ranking(_area_under_roc),
    "fraction",
)
AVERAGE_PRECISION = Metric(
    "average precision",
    "the area under the precision-recall curve of the rarer of two classes, or its mean over several classes;"
    " 1 is perfect",
    _ranking(_average_precision, of_rarer=True),
    "fraction",
)
ERROR_RATE = Metric(
    "error rate", "the share of rows whose likeliest class is wrong; lower is better", _error_rate, "percent"
)
CONCORDANCE = Metric(
    "concordance",
    "Harrell's C: the chance that, of two rows, the one with the higher predicted hazard has its event first;"
    " 0.5 is guessing and 1 is perfect",
    _concordance,
    "fraction",
)
LIKELIHOOD_GAIN = Metric(
    "likelihood gain",
    "the rise in the log partial likelihood over equal hazards, per event; higher is better",
    _likelihood_gain,
    "fraction",
)


class Standards(NamedTuple):
    """How one family's models are judged and described."""

    metrics: tuple[Metric, ...]  # the headline rests on the first
    plain: Metric  # the error that `Errors.model`, `linear` and `constant` hold
    pictures: tuple[str, ...]  # keys of `normnet.report.plots.PICTURES`
    constant: str  # what the best constant predicts
    bins: Literal["probability", "rate"] | None = None  # what observed and expected are compared by
    linear: str = "a weighted sum of the columns"  # what the linear model is


_CLASSES = Standards(
    (LOG_LOSS, AUC, AVERAGE_PRECISION, ERROR_RATE),
    ERROR_RATE,
    ("calibration", "roc", "confusion"),
    "the classes' shares",
    "probability",
)
_BY_LINK = {
    "identity": Standards((RMSE, MAE, R2), RMSE, ("scatter",), "the average"),
    "log": Standards((DEVIANCE, BALANCE, RMSE), RMSE, ("deciles",), "the average", "rate"),
    "sorted": Standards((PINBALL, BELOW), PINBALL, ("quantiles",), "the overall quantile"),
    "logistic": _CLASSES,
    "softmax": _CLASSES._replace(pictures=("calibration", "confusion")),
}
_SURVIVAL = Standards(
    (CONCORDANCE, LIKELIHOOD_GAIN),
    CONCORDANCE,
    ("kaplan-meier",),
    "the same hazard for every row",
    linear="Cox's model with a weighted sum of the columns",
)

# By the family's name.
STANDARDS = {name: _BY_LINK[family.link.name] for name, family in FAMILIES.items()} | {"cox": _SURVIVAL}
METRICS = {metric.name: metric for standards in STANDARDS.values() for metric in standards.metrics}
