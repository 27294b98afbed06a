"""What a model predicted for some rows and what happened, beside a constant and a linear model."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from normnet.explain.rows import scores_without_offset, weights_and_offset
from normnet.model import LabelledRows, Predictor, cells
from normnet.model.families import Family, Squared
from normnet.model.survival import Outcomes
from normnet.report.follow_up import FollowUp, usual_time
from normnet.report.formulas import Observed
from normnet.report.metrics import RMSE, STANDARDS, Standards


@dataclass(frozen=True, eq=False)
class Outcome:
    """Targets and predictions, row by row. Predictions are (rows, outputs), or (rows, classes)."""

    family: Family
    classes: tuple[str, ...] | None
    actual: np.ndarray  # numbers (rows, outputs), labels as text, or times and events
    predicted: np.ndarray
    constant: np.ndarray
    weights: np.ndarray
    linear: np.ndarray | None = None
    offset: np.ndarray | None = None
    groups: np.ndarray | None = None  # each row's group, by name
    positive: str | None = None  # of two classes, the one that the report is about
    baselines: np.ndarray | None = None  # for survival, the `Baseline` of the model that predicted each row
    linear_baselines: np.ndarray | None = None
    at: float | None = None  # for survival, the time that risks were asked for

    @property
    def standards(self) -> Standards:
        return STANDARDS[self.family.name]

    @property
    def has_exposure(self) -> bool:
        return self.offset is not None and self.family.link.takes_exposure

    @property
    def exposure(self) -> np.ndarray:
        """Each row's exposure, which is 1 if there is none."""
        return np.exp(self.observed.offset[:, 0] * self.has_exposure)

    @cached_property
    def time(self) -> float | None:
        """For survival, the time that risks are for."""
        check_time(self.at, self.family.is_censored)
        return (self.at or usual_time(self.actual)) if self.family.is_censored else None

    @property
    def has_entry(self) -> bool:
        return self.family.is_censored and bool((Outcomes.of(self.actual).entry > 0).any())

    @cached_property
    def observed(self) -> Observed:
        y = self.actual if self.classes is None else _indicators(self.actual, self.classes)
        subject = self.classes.index(self.positive) if self.classes and self.positive is not None else 0
        offset = np.zeros((len(y), 1)) if self.offset is None else self.offset[:, :1]
        if self.classes and subject == 0:
            offset = -offset  # it was added to the log odds of the other class
        follow_up = None if self.time is None else FollowUp(y, self.time, ~np.isnan(self._model_risks))
        return Observed(y, self.family, self.weights, offset, subject, follow_up)

    @cached_property
    def rivals(self) -> dict[str, np.ndarray]:
        """The predictions of the model and its baselines. A survival score is followed by its risk."""
        given = {"model": self.predicted, "linear": self.linear, "constant": self.constant}
        rivals = {name: predicted for name, predicted in given.items() if predicted is not None}
        if follow_up := self.observed.follow_up:
            risks = {
                "model": self._model_risks,
                "linear": self._risks(self.linear, self.linear_baselines),
                "constant": np.full(len(self.actual), follow_up.mean(follow_up.had_event, self.weights)),
            }
            for name, scores in rivals.items():
                rivals[name] = np.column_stack([scores, np.where(follow_up.counted, risks[name], 0)])
        return rivals

    @cached_property
    def _model_risks(self) -> np.ndarray:
        return self._risks(self.predicted, self.baselines)

    def _risks(self, scores: Any, baselines: np.ndarray | None) -> np.ndarray:
        """Each row's chance of the event within `time` of its entry, or NaN if its model has none."""
        risks = np.full(len(self.actual), np.nan)
        for baseline in set(() if baselines is None else baselines):
            own = baselines == baseline
            rows = Outcomes.of(self.actual[own])
            ends = rows.entry.clip(min=0)[:, None] + self.time
            risks[own] = 1 - baseline.survival(scores[own, 0], ends, rows.stratum, rows.entry)[:, 0]
        return risks

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The rows of several folds as one outcome. A fold's model may lack some of the classes."""
        fullest = max(parts, key=lambda part: len(part.classes or ()))
        if fullest.classes is not None:
            classes = tuple(dict.fromkeys(x for part in (fullest, *parts) for x in part.classes or ()))
            parts = [part._with_classes(classes) for part in parts]
        names = [name for name, value in vars(fullest).items() if isinstance(value, np.ndarray)]
        joined: Any = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        positive = fullest.positive if len(parts[0].classes or ()) == 2 else None
        return replace(parts[0], family=fullest.family, positive=positive, **joined)

    def _with_classes(self, classes: tuple[str, ...]) -> Self:
        spread = _indicators(np.array(self.classes, object), classes)
        linear = None if self.linear is None else self.linear @ spread
        predicted, constant = self.predicted @ spread, self.constant @ spread
        return replace(self, classes=classes, predicted=predicted, constant=constant, linear=linear)


def check_time(at: float | None, is_survival: bool) -> None:
    """Raise `ValueError` unless `at` is None, or a time that risks can be measured at."""
    if at is not None and not is_survival:
        raise ValueError("a time to measure risks at is only for a survival model")
    if at is not None and not 0 < at < np.inf:
        raise ValueError(f"the time to measure risks at must be a positive number, not {at!r}")


def outcome_of(
    predictor: Predictor,
    rows: LabelledRows,
    train: LabelledRows | None = None,
    positive: int = 1,
    scores: np.ndarray | None = None,
) -> Outcome:
    """The predictor's outcome on `rows`, beside the best constant for `train`, or else for `rows`.

    `positive` is the index of one of two classes. `scores`, which hold no offset, save reading the table.
    """
    weights, offset = weights_and_offset(predictor, len(rows), rows.weights, rows.offset)
    if scores is None:
        scores = scores_without_offset(predictor, predictor.read(rows.table))
    known = train or rows
    y = known.coded(predictor).family_targets(predictor.network.n_outputs)
    # Huber's best constant is the median, but its models are judged by the squared error.
    family = Squared() if STANDARDS[predictor.family.name].metrics[0] is RMSE else predictor.family
    constant = family.best_constant(y, *weights_and_offset(predictor, len(y), known.weights, known.offset))
    classes = None if predictor.classes is None else tuple(_labels(predictor.classes))
    return Outcome(
        predictor.family,
        classes,
        targets(predictor, rows),
        predictor.response(scores + offset),
        predictor.response(constant + offset),
        weights,
        offset=None if rows.offset is None else offset,
        groups=rows.group_labels,
        positive=classes[positive] if classes and len(classes) == 2 else None,
        baselines=None if predictor.baseline is None else np.full(len(rows), predictor.baseline, object),
    )


def compare(model: Any, test: LabelledRows, train: LabelledRows, positive: int = 1) -> Outcome:
    """The fitted estimator's outcome on `test`, beside those of baselines fitted to `train`.

    The linear model is penalised and cross-validated, with the same loss and preprocessing.
    """
    shared = ("loss", "power", "quantile", "strata")
    of_loss = {name: x for name, x in model.get_params().items() if name in shared}
    # With selection=False it would be solved in float64, for which the kernel is compiled a second time.
    linear = type(model)(
        hidden=(), knots=0, selection="all", n_jobs=model.n_jobs, verbose=False, random_state=0, **of_loss
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the model is a constant")  # expected of a baseline
        linear.fit(**train.for_refit(model.predictor_))
    theirs = outcome_of(replace(linear.predictor_, classes=model.predictor_.classes), test)
    ours = outcome_of(model.predictor_, test, train, positive)
    return replace(ours, linear=theirs.predicted, linear_baselines=theirs.baselines)


def targets(predictor: Predictor, rows: LabelledRows) -> np.ndarray:
    """Return the rows' y as numbers (rows, outputs) or as labels in text."""
    sample = rows.coded(predictor)
    if predictor.classes is None:
        return sample.y
    # A class is spelt as the model spells it, and a label that it never learnt as it was given.
    labels = _labels(predictor.classes)[sample.y]
    labels[sample.y < 0] = _labels(np.ravel(rows.y)[sample.y < 0])
    return labels


def _labels(values: np.ndarray) -> np.ndarray:
    return np.array([cells.label(value) for value in values], object)


def _indicators(labels: np.ndarray, classes: Any) -> np.ndarray:
    return (labels[:, None] == np.array(classes, object)).astype(np.float64)
