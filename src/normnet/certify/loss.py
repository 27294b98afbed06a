"""The losses that can be certified. They lie in [0, 1], since an unbounded loss has no general bound."""

from dataclasses import dataclass, replace
from math import isclose
from numbers import Real
from typing import Any, Literal, Self

import numpy as np

from normnet.model import LabelledRows, Predictor
from normnet.model.families import Family

_KEPT = 0.98  # the share of the training rows' total loss that a default cap leaves as it is
_SURPRISE = 3.0  # a label's cap is this far above the rarest class's log loss: at a twentieth of its rate


@dataclass(frozen=True)
class BoundedLoss:
    """A loss from 0 to 1. Below, e is a prediction's error, or its Euclidean length for several outputs.

    Attributes
    ----------
    kind : {"error", "capped", "range", "fitted"}
        "error" is 1 for a wrong class and 0 otherwise. "capped" is min(e^2 / scale^2, 1). "range" is
        e^2 / scale^2, with predictions clipped to `y_range`. "fitted" is min(L / scale, 1), where L is the
        log loss, deviance or pinball loss that the model was fitted for.
    scale : float
        The cap, or the largest error that the range allows.
    y_range : (float, float) or None
        The lowest and the highest possible target.
    family : Family or None
        For "fitted", the model's family.

    Examples
    --------
    >>> BoundedLoss("capped", 2.0)(np.zeros((2, 1)), np.array([[1.0], [5.0]]))
    array([0.25, 1.  ])
    """

    kind: Literal["error", "capped", "range", "fitted"]
    scale: float = 1.0
    y_range: tuple[float, float] | None = None
    family: Family | None = None

    @classmethod
    def of(cls, predictor: Predictor, y_range: Any, cap: Any, fitted: Self | None = None) -> Self:
        """Return the loss that `certify`'s arguments ask for, or else `fitted`, or raise `ValueError`."""
        if predictor.classes is not None:
            if y_range is not None or cap is not None:
                raise ValueError("a classifier is certified on its error rate, and takes no y_range or cap")
            return cls("error")
        if fitted is not None and y_range is None and cap is None:
            return fitted
        if (y_range is None) == (cap is None):
            raise ValueError(
                "a regression needs either y_range=(low, high), which y can never leave, or cap=, the size "
                "at which errors stop counting (the training targets' standard deviation is a fair one): "
                "the error of an unbounded y has no bound"
            )
        if cap is not None:
            if not isinstance(cap, Real) or not 0 < float(cap) < np.inf:
                raise ValueError(f"cap must be a positive, finite number, not {cap!r}")
            return cls("capped", float(cap))
        ends = np.asarray(y_range, dtype=np.float64)
        if ends.shape != (2,) or not 0 < ends[1] - ends[0] < np.inf:
            raise ValueError(f"y_range must be two finite numbers (low, high), low < high, not {y_range!r}")
        low, high = ends.tolist()
        return cls("range", (high - low) * predictor.network.n_outputs**0.5, (low, high))

    @property
    def name(self) -> str:
        """What the mean of this loss is called."""
        if self.family is None:
            return {"error": "error rate", "capped": "capped RMSE", "range": "RMSE"}[self.kind]
        return "deviance" if self.family.variance_power else self.family.metric

    def in_units(self, mean_loss: float) -> float:
        """Return a mean loss as the figure that `name` names."""
        return self.scale * (mean_loss if self.kind in ("error", "fitted") else mean_loss**0.5)

    def check_targets(self, y: np.ndarray) -> None:
        """Raise `ValueError` if a target lies outside `y_range`, or is impossible for the family."""
        if self.family is not None and not self.family.has_labels and y.any():
            self.family.check(y)
        if self.y_range is not None and (y.min() < self.y_range[0] or y.max() > self.y_range[1]):
            raise ValueError(
                f"y runs from {y.min():g} to {y.max():g}, outside y_range={self.y_range}; "
                "declare a range that y can never leave, or use cap= instead"
            )

    def confine(self, predictor: Predictor) -> Predictor:
        """Return the predictor with its predictions clipped to `y_range`, or itself if they already are."""
        if self.y_range is None:
            return predictor
        ends = np.array(self.y_range)
        if predictor.family.link.takes_exposure:
            ends = np.log(np.maximum(ends, np.finfo(float).tiny))
            ends[0] = -np.inf if self.y_range[0] <= 0 else ends[0]
        if (predictor.y_low >= ends[0]).all() and (predictor.y_high <= ends[1]).all():
            return predictor
        return replace(predictor, y_low=predictor.y_low.clip(*ends), y_high=predictor.y_high.clip(*ends))

    def errors(self, response: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return each row's error in units of `scale`, before any cap."""
        if self.kind == "error":
            return (response.argmax(axis=1) != y).astype(np.float64)
        with np.errstate(over="ignore"):
            if self.family is not None:
                return np.sqrt(fitted_losses(self.family, response, y) / self.scale)
            return _lengths((response - y) / self.scale)

    def __call__(self, response: np.ndarray, y: np.ndarray) -> np.ndarray:
        return losses_of(self.errors(response, y))


def fitted_losses(family: Family, response: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return each row's log loss, deviance or pinball loss. An unknown class has an infinite one."""
    with np.errstate(divide="ignore", invalid="ignore"):
        if family.has_labels:
            return -np.log(response[np.arange(len(y)), y].clip(max=1) * (y >= 0))
        losses = family.loss(y, family.link.forward(response)).clip(min=0)
    return 2 * losses if family.variance_power else family.error(losses)


def constant_response(predictor: Predictor, rows: LabelledRows, offset: Any = None) -> np.ndarray:
    """Return the predictions of a constant that is fitted to these coded rows as the model was to its own."""
    family, y = predictor.family, rows.family_targets(predictor.network.n_outputs)
    shift: Any = 0.0 if offset is None else predictor.read_offset(offset, len(y))
    with np.errstate(over="ignore", invalid="ignore"):
        scores = family.best_constant(y, rows.masses, shift) + shift + np.zeros((len(y), 1))
        for _ in range(10 if family.has_labels and offset is not None else 0):  # Newton's steps from there
            gradient, curvature = (rows.masses @ x for x in family.derivatives(y, scores))
            scores -= np.clip(gradient / (curvature + 1e-300) / (1 + (y.shape[1] > 1)), -1, 1)
    return predictor.response(scores)


def has_own_loss(family: Family) -> bool:
    """Return whether the family's models are judged by another loss than the squared error."""
    return bool(family.has_labels or family.variance_power or family.quantiles)


def default_cap(predictor: Predictor, rows: LabelledRows) -> float:
    """Return the cap on the fitted loss that suits these training rows, or 0 if there is no such loss."""
    if not has_own_loss(predictor.family):
        return 0.0
    losses = fitted_losses(predictor.family, constant_response(predictor, rows), rows.y)
    losses = losses[np.isfinite(losses) & (rows.masses > 0)]
    cap = losses.max(initial=0) + _SURPRISE if predictor.family.has_labels else gentle_cap(losses)
    return float(f"{cap:.2g}")


def gentle_cap(losses: np.ndarray) -> float:
    """Return the least of the losses that, as a cap, leaves nearly all of their total.

    A lower cap would hide the rare large losses, and so favour a model that never predicts a claim.
    """
    ordered = np.append(0, np.sort(losses))
    kept = ordered.cumsum() + ordered * np.arange(len(ordered))[::-1]
    return float(ordered[np.argmax(kept >= _KEPT * kept[-1])])


def losses_of(errors: np.ndarray) -> np.ndarray:
    """Return the losses of errors given in units of the loss's scale. An error of NaN has loss 1."""
    return np.fmin(errors, 1.0) ** 2


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.abs(vectors[:, 0]) if vectors.shape[1] == 1 else np.linalg.norm(vectors, axis=1)


def is_round(value: float, digits: int = 3) -> bool:
    """Return whether `value` has at most `digits` significant digits, as a typed number would."""
    return isclose(float(f"{value:.{digits}g}"), value, rel_tol=1e-6)


def is_from_rows(ends: Any, values: np.ndarray) -> bool:
    """Return whether one of `ends` is not round and equals exactly one of `values`."""
    return ends is not None and any(not is_round(end) and np.sum(values == end) == 1 for end in ends)
