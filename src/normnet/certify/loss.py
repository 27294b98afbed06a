"""The losses that can be certified. They lie in [0, 1], since an unbounded loss has no general bound."""

from dataclasses import dataclass, replace
from math import isclose
from numbers import Real
from typing import Any, Literal, Self

import numpy as np

from normnet.model import LabelledRows, Predictor

_SLICES = 512


@dataclass(frozen=True)
class BoundedLoss:
    """A loss from 0 to 1. Below, e is a prediction's error, or its Euclidean length for several outputs.

    Attributes
    ----------
    kind : {"error", "capped", "range"}
        "error" is 1 for a wrong class and 0 otherwise. "capped" is min(e^2 / scale^2, 1). "range" is
        e^2 / scale^2, with predictions clipped to `y_range`.
    scale : float
        The cap, or the largest error that the range allows.
    y_range : (float, float) or None
        The lowest and the highest possible target.

    Examples
    --------
    >>> BoundedLoss("capped", 2.0)(np.zeros((2, 1)), np.array([[1.0], [5.0]]))
    array([0.25, 1.  ])
    """

    kind: Literal["error", "capped", "range"]
    scale: float = 1.0
    y_range: tuple[float, float] | None = None

    @classmethod
    def of(cls, predictor: Predictor, y_range: Any, cap: Any) -> Self:
        """Return the loss that `certify`'s arguments ask for, or raise `ValueError`."""
        if predictor.classes is not None:
            if y_range is not None or cap is not None:
                raise ValueError("a classifier is certified on its error rate, and takes no y_range or cap")
            return cls("error")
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

    def check_targets(self, y: np.ndarray) -> None:
        """Raise `ValueError` if a target lies outside `y_range`."""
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
            return _lengths((response - y) / self.scale)

    def __call__(self, response: np.ndarray, y: np.ndarray) -> np.ndarray:
        return losses_of(self.errors(response, y))

    def of_best_constant(self, sample: LabelledRows) -> float:
        """Return the observed loss of the best prediction that ignores X."""
        weights = sample.masses
        if self.kind == "error":
            return max(0.0, 1 - float(np.bincount(sample.y + 1, weights).max()))
        y = sample.y
        center = weights @ y if self.kind == "range" else _capped_center(y, weights, self.scale)
        return sample.mean(self(center, y))


def losses_of(errors: np.ndarray) -> np.ndarray:
    """Return the losses of errors given in units of the loss's scale. An error of NaN has loss 1."""
    return np.fmin(errors, 1.0) ** 2


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.abs(vectors[:, 0]) if vectors.shape[1] == 1 else np.linalg.norm(vectors, axis=1)


def _capped_center(y: np.ndarray, weights: np.ndarray, cap: float) -> np.ndarray:
    """Return the constant of least capped loss. With several outputs, it is only a local minimum."""
    center = np.array([_capped_center_of_one(column, weights, cap) for column in y.T])
    for _ in range(20 if y.shape[1] > 1 else 0):
        near = weights * (_lengths((y - center) / cap) < 1)
        center = near @ y / near.sum() if near.any() else y[0]
    return center


def _capped_center_of_one(y: np.ndarray, weights: np.ndarray, cap: float) -> float:
    """Return the best constant for one output. It is the mean of a window of width 2 `cap`, so try each."""
    # Sorting the values alone is several times faster. Far outliers would swamp the running sums.
    weights = weights[np.argsort(y)] if weights.min() < weights.max() else weights
    y = np.sort(y)
    median = y[len(y) // 2]
    y = ((y - median) / cap).clip(-1e6, 1e6)
    # Sums over slices of the sorted targets. The loss is flat near its minimum, so windows made of whole
    # slices are precise enough.
    starts = np.arange(0, len(y), 1 + len(y) // _SLICES)
    weighted = weights * y
    sums = np.zeros((3, len(starts) + 1))
    for row, terms in zip(sums, (weights, weighted, weighted * y), strict=True):
        np.add.reduceat(terms, starts).cumsum(out=row[1:])
    some = y[starts]
    changes = np.sort(np.concatenate([some - 1, some + 1]))  # where a slice enters or leaves the window
    middles = (changes[1:] + changes[:-1]) / 2
    first, last = some.searchsorted(middles - 1), some.searchsorted(middles + 1)
    mass, total, squares = sums.take(last, axis=1) - sums.take(first, axis=1)
    means = total / np.maximum(mass, 1e-300)
    return float(median + cap * means[np.argmin(squares - total * means - mass)])


def is_round(value: float, digits: int = 3) -> bool:
    """Return whether `value` has at most `digits` significant digits, as a typed number would."""
    return isclose(float(f"{value:.{digits}g}"), value, rel_tol=1e-6)


def is_from_rows(ends: Any, values: np.ndarray) -> bool:
    """Return whether one of `ends` is not round and equals exactly one of `values`."""
    return ends is not None and any(not is_round(end) and np.sum(values == end) == 1 for end in ends)
