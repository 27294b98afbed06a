"""The losses, each defined once by its value and its derivative in a network's output z.

squared   (z - y)^2 / 2, summed over outputs
huber     as squared within `width` of y, and linear beyond
capped    min((z - y)^2, width^2) / 2
poisson   exp(z) - y z + y log y - y: half the deviance
logistic  cross entropy of one log odds
softmax   cross entropy of a score per class
"""

import math
from typing import NamedTuple

import numpy as np

from normnet.solver.compiled import inner

NAMES = ("squared", "huber", "capped", "poisson", "logistic", "softmax")
SQUARED, HUBER, CAPPED, POISSON, LOGISTIC, SOFTMAX = range(len(NAMES))
_EXP_LIMIT = 30.0  # keeps float32 clear of overflow and of denormal numbers


class Loss(NamedTuple):
    kind: int = SQUARED
    width: float = 0.0

    @classmethod
    def named(cls, name: str, width: float = 0.0) -> "Loss":
        return cls(NAMES.index(name), float(width))

    def intercept(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The best constant output, or for the robust losses a good start."""
        if self.kind == HUBER:
            return np.quantile(targets, 0.5, axis=0, weights=weights, method="inverted_cdf")
        mean = np.average(targets, axis=0, weights=weights)
        if self.kind in (POISSON, SOFTMAX):
            return np.log(np.maximum(mean, 1e-9))
        if self.kind == LOGISTIC:
            return np.log(np.maximum(mean, 1e-9) / np.maximum(1 - mean, 1e-9))
        return mean


@inner
def differentiate(
    loss: Loss, z: np.ndarray, y: np.ndarray, size: int, slope: np.ndarray, value: np.ndarray, measure: bool
) -> None:
    """Fill `slope` with dloss/dz and, to `measure`, `value` with the rows' losses. z, y: (outputs, size)."""
    if loss.kind == SOFTMAX:
        _softmax(z, y, size, slope, value, measure)
        return
    if loss.kind == SQUARED:
        for i in range(len(z)):
            slope[i] = z[i] - y[i]
    else:
        for i in range(len(z)):
            slope[i] = _derivative(loss, z[i], y[i])
    if measure:
        for i in range(size):
            total = 0.0
            for j in range(i, len(z), size):
                total += _value(loss, z[j], y[j])
            value[i] = total


@inner
def _derivative(loss: Loss, z: float, y: float) -> float:
    if loss.kind == HUBER:
        return max(-loss.width, min(z - y, loss.width))
    if loss.kind == CAPPED:
        return z - y if abs(z - y) < loss.width else 0.0
    odds = math.exp(max(-_EXP_LIMIT, min(z, _EXP_LIMIT)))
    return odds - y if loss.kind == POISSON else odds / (1.0 + odds) - y


@inner
def _value(loss: Loss, z: float, y: float) -> float:
    z, y = float(z), float(y)
    gap = abs(z - y)
    if loss.kind == POISSON:
        return math.exp(z) - y * z + (y * math.log(y) - y if y > 0 else 0.0)
    if loss.kind == LOGISTIC:
        return max(z, 0.0) + math.log1p(math.exp(-abs(z))) - y * z
    if loss.kind == SQUARED or not gap > loss.width:
        return 0.5 * gap * gap
    return loss.width * (gap - 0.5 * loss.width) if loss.kind == HUBER else 0.5 * loss.width * loss.width


@inner
def _softmax(
    z: np.ndarray, y: np.ndarray, size: int, slope: np.ndarray, value: np.ndarray, measure: bool
) -> None:
    for i in range(size):
        top = z[i]
        for j in range(i, len(z), size):
            top = max(top, z[j])
        total = 0.0
        for j in range(i, len(z), size):
            gap = z[j] - top
            slope[j] = math.exp(gap) if gap > -_EXP_LIMIT else 0.0
            total += slope[j]
        matched = 0.0
        for j in range(i, len(z), size):
            slope[j] = slope[j] / total - y[j]
            matched += y[j] * (z[j] - top)
        if measure:
            value[i] = math.log(total) - matched
