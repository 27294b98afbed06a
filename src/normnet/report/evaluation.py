"""Measure a model on some rows, beside a constant and a linear model that learnt from the same rows."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from normnet.explain.rows import scores_without_offset, weights_and_offset
from normnet.model import LabelledRows, Predictor, cells
from normnet.model.families import Family, Squared
from normnet.report.errors import Bin, Errors, Measurement
from normnet.report.metrics import RMSE, STANDARDS, Metric, Observed, Standards, Statistic, rarer_class

_BLOCKS = 40  # jackknife blocks; a standard error is then itself known to about a ninth
_BINS = 10
_ROWS_PER_BIN = 10  # the fewest rows in a bin, so that a small hold-out has fewer bins


@dataclass(frozen=True, eq=False)
class Outcome:
    """Targets and predictions, row by row. Predictions are (rows, outputs), or (rows, classes)."""

    family: Family
    classes: tuple[str, ...] | None
    actual: np.ndarray  # numbers (rows, outputs), labels as text, or times and events (rows, 2)
    predicted: np.ndarray
    constant: np.ndarray
    weights: np.ndarray
    linear: np.ndarray | None = None
    exposure: np.ndarray | None = None  # exp(offset), under a log link
    groups: np.ndarray | None = None  # each row's group, by name
    baselines: np.ndarray | None = None  # for survival, the `Baseline` of the model that predicted each row

    @property
    def standards(self) -> Standards:
        return STANDARDS[self.family.name]

    @property
    def observed(self) -> Observed:
        if self.classes is None:
            return Observed(self.actual, self.family)
        return Observed(_indicators(self.actual, self.classes), self.family)

    @classmethod
    def join(cls, parts: Sequence["Outcome"]) -> "Outcome":
        """The rows of several folds as one outcome. A fold's model may lack some of the classes."""
        fullest = max(parts, key=lambda part: len(part.classes or ()))
        if fullest.classes is not None:
            classes = tuple(dict.fromkeys(x for part in (fullest, *parts) for x in part.classes or ()))
            parts = [part._with_classes(classes) for part in parts]
        names = [name for name, value in vars(fullest).items() if isinstance(value, np.ndarray)]
        joined: Any = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return replace(parts[0], family=fullest.family, **joined)

    def _with_classes(self, classes: tuple[str, ...]) -> "Outcome":
        spread = _indicators(np.array(self.classes, object), classes)
        linear = None if self.linear is None else self.linear @ spread
        predicted, constant = self.predicted @ spread, self.constant @ spread
        return replace(self, classes=classes, predicted=predicted, constant=constant, linear=linear)

    def errors(self, measured_on: str) -> Errors:
        """Every metric of the family with its standard errors, and observed against expected in bins."""
        jackknife, observed = _Jackknife(self.weights, self.groups), self.observed
        metrics = {x.name: self._measure(x, observed, jackknife) for x in self.standards.metrics}
        plain = metrics[self.standards.plain.name]
        linear = None if self.linear is None else plain.linear
        figures = (plain.name, plain.model, linear, plain.constant, len(self.actual), measured_on)
        return Errors(*figures, tuple(metrics.values()), *self.bins())

    def _measure(self, metric: Metric, observed: Observed, jackknife: "_Jackknife") -> Measurement:
        figures, replicates = {}, {}
        for name, predicted in self._rivals().items():
            figures[name], replicates[name] = jackknife(metric.prepare(observed, predicted))
            figures[f"{name}_se"] = _standard_error(replicates[name])
            if name != "model":
                figures[f"{name}_difference_se"] = _standard_error(replicates["model"] - replicates[name])
        return Measurement(metric.name, **figures)

    def _rivals(self) -> dict[str, np.ndarray]:
        rivals = {"model": self.predicted, "linear": self.linear, "constant": self.constant}
        return {name: predicted for name, predicted in rivals.items() if predicted is not None}

    def bins(self) -> tuple[tuple[Bin, ...], str | None]:
        """Up to ten bins of equal weight by the model's prediction, and what their figures are."""
        if self.standards.bins is None:
            return (), None
        counted, what = self._binned_outputs()
        actual = (self.observed.y * counted).sum(axis=1)
        expected = {name: (predicted * counted).sum(axis=1) for name, predicted in self._rivals().items()}
        exposure = np.ones(len(actual)) if self.exposure is None else self.exposure
        n_bins = int(np.clip(len(actual) // _ROWS_PER_BIN, 1, _BINS))
        # Single precision, so that equal rates stay equal after a division by the exposure.
        rates, sizes = (expected["model"] / exposure).astype(np.float32), self.weights * exposure
        edges = np.quantile(rates, np.arange(1, n_bins) / n_bins, weights=sizes, method="inverted_cdf")
        which, bins = np.searchsorted(edges, rates), []
        for k in np.unique(which[sizes > 0]):
            rows = np.flatnonzero((which == k) & (sizes > 0))
            weights, size = self.weights[rows], sizes[rows].sum()
            means = {name: float(weights @ values[rows] / size) for name, values in expected.items()}
            mean = float(weights @ actual[rows] / size)
            residuals = weights * (actual[rows] - mean * exposure[rows]) / size
            se = _standard_error_of_sum(residuals, None if self.groups is None else self.groups[rows])
            bins.append(Bin(len(rows), mean, se, **{"linear": np.nan, **means}))
        return tuple(bins), what

    def _binned_outputs(self) -> tuple[np.ndarray, str]:
        """Indicators of the outputs that are compared with what happened, and a name for their sum."""
        if self.classes is None:
            return np.ones(1), "mean" if self.exposure is None else "rate"
        if len(self.classes) > 2:
            likeliest = np.eye(len(self.classes))[self.predicted.argmax(axis=1)]
            return likeliest, "probability of the likeliest class"
        k = rarer_class(self.observed.y)
        return np.eye(2)[k], f"probability of {self.classes[k]}"


class _Jackknife:
    """Evaluates a statistic on all rows, and again without each of some random blocks of whole groups."""

    def __init__(self, weights: np.ndarray, groups: np.ndarray | None) -> None:
        units = np.arange(len(weights)) if groups is None else np.unique(groups, return_inverse=True)[1]
        self.blocks = np.random.default_rng(0).permutation(units.max() + 1)[units] % _BLOCKS
        self.weights = weights

    def __call__(self, statistic: Statistic) -> tuple[float, np.ndarray]:
        with np.errstate(divide="ignore", invalid="ignore"):
            without = [statistic(self.weights * (self.blocks != k)) for k in range(self.blocks.max() + 1)]
            values = np.array([statistic(self.weights), *without])
        values[~np.isfinite(values)] = np.nan
        return float(values[0]), values[1:]


def _standard_error(replicates: np.ndarray) -> float:
    return float(np.sqrt((len(replicates) - 1) * replicates.var())) if len(replicates) > 1 else np.nan


def _standard_error_of_sum(residuals: np.ndarray, groups: np.ndarray | None) -> float:
    if groups is not None:
        residuals = np.bincount(np.unique(groups, return_inverse=True)[1], residuals)
    n = len(residuals)
    return float(np.sqrt(residuals @ residuals * n / (n - 1))) if n > 1 else np.nan


def targets(predictor: Predictor, rows: LabelledRows) -> np.ndarray:
    """Return the rows' y as numbers (rows, outputs) or as labels in text."""
    sample = rows.coded(predictor)
    if predictor.classes is None:
        return sample.y
    # A class is spelt as the model spells it, and a label that it never learnt as it was given.
    labels = _labels(predictor.classes)[sample.y]
    labels[sample.y < 0] = _labels(np.ravel(rows.y)[sample.y < 0])
    return labels


def family_targets(predictor: Predictor, rows: LabelledRows) -> np.ndarray:
    """Return y as the predictor's family takes it, with classes as indicators."""
    actual = targets(predictor, rows)
    if predictor.classes is None:
        return actual
    return _indicators(actual, _labels(predictor.classes))[:, -predictor.network.n_outputs :]


def _labels(values: np.ndarray) -> np.ndarray:
    return np.array([cells.label(value) for value in values], object)


def _indicators(labels: np.ndarray, classes: Any) -> np.ndarray:
    return (labels[:, None] == np.array(classes, object)).astype(np.float64)


def outcome_of(predictor: Predictor, rows: LabelledRows, train: LabelledRows | None = None) -> Outcome:
    """The predictor's outcome on `rows`, beside the best constant for `train`, or else for `rows`."""
    table, n, actual = rows.table, len(rows), targets(predictor, rows)
    weights, offset = weights_and_offset(predictor, n, rows.weights, rows.offset)
    has_exposure = rows.offset is not None and predictor.family.link.takes_exposure
    return Outcome(
        predictor.family,
        None if predictor.classes is None else tuple(_labels(predictor.classes)),
        actual,
        _predictions(predictor, table, offset),
        predictor.response(_best_constant(predictor, train or rows) + offset),
        weights,
        exposure=np.exp(offset[:, 0]) if has_exposure else None,
        groups=rows.group_labels,
        baselines=None if predictor.baseline is None else np.full(n, predictor.baseline, object),
    )


def _predictions(predictor: Predictor, X: Any, offset: np.ndarray) -> np.ndarray:
    return predictor.response(scores_without_offset(predictor, predictor.read(X)) + offset)


def _best_constant(predictor: Predictor, rows: LabelledRows) -> np.ndarray:
    y = family_targets(predictor, rows)
    # Huber's best constant is the median, but its models are judged by the squared error.
    family = Squared() if STANDARDS[predictor.family.name].metrics[0] is RMSE else predictor.family
    return family.best_constant(y, *weights_and_offset(predictor, len(y), rows.weights, rows.offset))


def compare(model: Any, test: LabelledRows, train: LabelledRows) -> Outcome:
    """The fitted estimator's outcome on `test`, beside those of baselines fitted to `train`.

    The linear model is penalised and cross-validated, with the same loss and preprocessing.
    """
    of_loss = {name: x for name, x in model.get_params().items() if name in ("loss", "power", "quantile")}
    # With selection=False it would be solved in float64, for which the kernel is compiled a second time.
    linear = type(model)(
        hidden=(), knots=0, selection="all", n_jobs=model.n_jobs, verbose=False, random_state=0, **of_loss
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the model is a constant")  # expected of a baseline
        linear.fit(**train.arguments())
    return replace(
        outcome_of(model.predictor_, test, train), linear=outcome_of(linear.predictor_, test).predicted
    )
