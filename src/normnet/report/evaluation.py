"""How good a model is, beside a constant and a linear model that learnt from the same rows."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from normnet.certify.sample import Sample
from normnet.model import Predictor, Table, cells


class Rows(NamedTuple):
    X: Any
    y: Any
    groups: Any = None


@dataclass(frozen=True)
class Errors:
    metric: str  # "RMSE" or "error rate"
    model: float
    linear: float | None
    constant: float
    n_rows: int
    measured_on: str  # completes "measured on ..."


class Outcome(NamedTuple):
    """Row by row: numbers (rows, outputs), or labels as text."""

    actual: np.ndarray
    predicted: np.ndarray
    constant: np.ndarray | None = None
    linear: np.ndarray | None = None

    @property
    def is_regression(self) -> bool:
        return self.actual.dtype.kind == "f"

    @classmethod
    def join(cls, parts: Sequence["Outcome"]) -> "Outcome":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def errors(self, measured_on: str) -> Errors:
        metric = "RMSE" if self.is_regression else "error rate"
        linear = None if self.linear is None else self._error(self.linear)
        constant = self._error(_best_constant(self.actual) if self.constant is None else self.constant)
        return Errors(metric, self._error(self.predicted), linear, constant, len(self.actual), measured_on)

    def _error(self, predicted: np.ndarray) -> float:
        if self.is_regression:
            return float(np.sqrt(np.mean((predicted - self.actual) ** 2)))
        return float(np.mean(predicted != self.actual))


def targets(predictor: Predictor, X: Any, y: Any) -> np.ndarray:
    """y, checked against X, as an `Outcome` holds it."""
    sample = Sample.of(predictor, X, y)
    if predictor.classes is None:
        return sample.y
    # A class is spelt as the model spells it, and a label that it never learnt as it was given.
    labels = _labels(predictor.classes)[sample.y]
    labels[sample.y < 0] = _labels(np.ravel(y)[sample.y < 0])
    return labels


def _labels(values: np.ndarray) -> np.ndarray:
    return np.array([cells.label(value) for value in values], object)


def outcome_of(predictor: Predictor, rows: Rows) -> Outcome:
    table = Table.of(rows.X)
    return Outcome(targets(predictor, table, rows.y), _predictions(predictor, table))


def _predictions(predictor: Predictor, X: Any) -> np.ndarray:
    response = predictor.response(predictor.scores(predictor.read(X)))
    return response if predictor.classes is None else _labels(predictor.classes)[response.argmax(axis=1)]


def _best_constant(y: np.ndarray) -> np.ndarray:
    if y.dtype.kind == "f":
        return y.mean(axis=0, keepdims=True)
    different, inverse = cells.distinct(y)
    return np.array([different[np.bincount(inverse).argmax()]], object)


def compare(model: Any, test: Rows, train: Rows) -> Outcome:
    """The fitted estimator's predictions for `test`, beside those of baselines fitted to `train`.

    The linear model is a cross-validated lasso (logistic for classes) on the same preprocessing.
    """
    outcome = outcome_of(model.predictor_, test)
    linear = type(model)(
        hidden=(), knots=0, selection=False, n_jobs=model.n_jobs, verbose=False, random_state=0
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the model is a constant")  # of the baseline, that is no news
        linear.fit(train.X, train.y, groups=train.groups)
    constant = _best_constant(targets(model.predictor_, train.X, train.y))
    return outcome._replace(
        constant=constant.repeat(len(outcome.actual), axis=0), linear=_predictions(linear.predictor_, test.X)
    )
