"""The measures of accuracy that each field reads, and the table that picks them by family."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from normnet.model.families import FAMILIES
from normnet.report import formulas
from normnet.report.formulas import Observed, Statistic


@dataclass(frozen=True)
class Metric:
    """A measure of accuracy. `prepare` takes the targets and the predictions, and returns its `Statistic`."""

    name: str
    meaning: str  # completes "The <name> is ..."
    prepare: Callable[[Observed, np.ndarray], Statistic]
    form: Literal["number", "fraction", "percent", "difference"] = "number"
    needs_one_score: bool = False
    has_subject: bool = False  # whether it depends on the positive class, or on the time that risks are for


RMSE = Metric("RMSE", "the root mean squared error, in the target's units; lower is better", formulas.rmse)
MAE = Metric("MAE", "the mean absolute error, in the target's units; lower is better", formulas.mae)
R2 = Metric(
    "R2", "the share of the target's variance that is explained; 1 is perfect", formulas.r2, "fraction"
)
DEVIANCE = Metric(
    "deviance", "the mean deviance of the fitted distribution; lower is better", formulas.deviance
)
BALANCE = Metric(
    "observed / expected",
    "the observed total over the predicted total; 1 is right",
    formulas.observed_over_expected,
    "fraction",
)
PINBALL = Metric(
    "pinball loss", "the loss that the true quantile makes least; lower is better", formulas.pinball
)
BELOW = Metric(
    "share below",
    "the share of targets at or below the prediction, which should match the (mean) quantile level",
    formulas.share_below,
    "percent",
)
LOG_LOSS = Metric(
    "log loss",
    "the mean of minus the logarithm of the probability given to the true class; lower is better",
    formulas.log_loss,
)
AUC = Metric(
    "AUC",
    "the chance that a row of a class is ranked above a row outside it; 0.5 is guessing and 1 is perfect",
    formulas.ranking(formulas.area_under_roc),
    "fraction",
)
AVERAGE_PRECISION = Metric(
    "average precision",
    "the area under the precision-recall curve of the class in question, or its mean over several classes;"
    " 1 is perfect",
    formulas.ranking(formulas.average_precision),
    "fraction",
    has_subject=True,
)
ERROR_RATE = Metric(
    "error rate",
    "the share of rows whose likeliest class is wrong; lower is better",
    formulas.error_rate,
    "percent",
)
CONCORDANCE = Metric(
    "concordance",
    "Harrell's C: the chance that, of two rows, the one with the higher predicted hazard has its event first;"
    " 0.5 is guessing and 1 is perfect",
    formulas.concordance,
    "fraction",
)
LIKELIHOOD_GAIN = Metric(
    "likelihood gain",
    "the rise in the log partial likelihood over equal hazards, per event; higher is better",
    formulas.likelihood_gain,
    "fraction",
)
GINI = Metric(
    "Gini index",
    "twice the area between the diagonal and the Lorenz curve, which adds up the target against the exposure"
    " in order of the predicted rate; 0 is guessing and higher is better",
    formulas.gini,
    "fraction",
)
SLOPE = Metric(
    "calibration slope",
    "the coefficient of the model's score when it is refitted to these rows; 1 is right, and less means that"
    " the predictions are too extreme",
    formulas.slope,
    "fraction",
    needs_one_score=True,
)
INTERCEPT = Metric(
    "calibration intercept",
    "what must be added to every score to fit these rows; 0 is right, and more means that the predictions"
    " are too low",
    formulas.intercept,
    "difference",
    has_subject=True,
    needs_one_score=True,
)
BRIER = Metric(
    "Brier score",
    "the mean squared error of the predicted risk, with weights that allow for censoring; lower is better",
    formulas.brier,
    has_subject=True,
)
RISK_RATIO = Metric(
    "observed / expected risk",
    "Kaplan and Meier's estimate of the risk over the mean predicted risk; 1 is right",
    formulas.risk_ratio,
    "fraction",
    has_subject=True,
)


class Standards(NamedTuple):
    """How one family's models are judged and described."""

    metrics: tuple[Metric, ...]  # the headline rests on the first
    plain: Metric  # the error that `Errors.model`, `linear` and `constant` hold
    pictures: tuple[str, ...]  # keys of `normnet.report.pictures.PICTURES`
    constant: str  # what the best constant predicts
    bins: Literal["probability", "rate", "risk"] | None = None  # what observed and expected are compared by
    linear: str = "a weighted sum of the columns"  # what the linear model is


_CLASSES = Standards(
    (LOG_LOSS, AUC, AVERAGE_PRECISION, ERROR_RATE, SLOPE, INTERCEPT),
    ERROR_RATE,
    ("calibration", "roc", "confusion"),
    "the classes' shares",
    "probability",
)
_BY_LINK = {
    "identity": Standards((RMSE, MAE, R2, SLOPE, INTERCEPT), RMSE, ("scatter",), "the average"),
    "log": Standards(
        (DEVIANCE, BALANCE, RMSE, GINI, SLOPE, INTERCEPT), RMSE, ("deciles", "lorenz"), "the average", "rate"
    ),
    "sorted": Standards((PINBALL, BELOW), PINBALL, ("quantiles",), "the overall quantile"),
    "logistic": _CLASSES,
    "softmax": _CLASSES._replace(pictures=("calibration", "confusion")),
}
_SURVIVAL = Standards(
    (CONCORDANCE, LIKELIHOOD_GAIN, SLOPE, BRIER, RISK_RATIO),
    CONCORDANCE,
    ("kaplan-meier", "calibration"),
    "the same hazard for every row",
    "risk",
    "Cox's model with a weighted sum of the columns",
)

# By the family's name.
STANDARDS = {name: _BY_LINK[family.link.name] for name, family in FAMILIES.items()} | {"cox": _SURVIVAL}
METRICS = {metric.name: metric for standards in STANDARDS.values() for metric in standards.metrics}
