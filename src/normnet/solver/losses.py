"""Each family's loss derivative, compiled for the kernel. `model.families` defines the losses."""

import math
from dataclasses import astuple
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from normnet.solver.compiled import inner

if TYPE_CHECKING:  # kept out of the kernel's checksum, so that a change to a family compiles nothing
    from normnet.model.families import Family

SQUARED, HUBER, CAPPED, TWEEDIE, QUANTILE, LOGISTIC, SOFTMAX, GIVEN = range(8)
_KINDS = {
    "squared": SQUARED,
    "huber": HUBER,
    "capped": CAPPED,
    "tweedie": TWEEDIE,
    "poisson": TWEEDIE,
    "gamma": TWEEDIE,
    "quantile": QUANTILE,
    "logistic": LOGISTIC,
    "softmax": SOFTMAX,
}
_EXP_LIMIT = 30.0  # keeps float32 clear of overflow and of denormal numbers


class Loss(NamedTuple):
    """A family as numbers. Under the kind GIVEN, the targets are themselves the derivatives."""

    kind: int
    parameters: np.ndarray  # one per output

    @classmethod
    def of(cls, family: "Family", n_outputs: int) -> "Loss":
        return cls(_KINDS[family.name], np.zeros(n_outputs) + np.ravel(astuple(family) or 0.0))


@inner
def differentiate(loss: Loss, z: np.ndarray, y: np.ndarray, weight: float, slope: np.ndarray) -> None:
    """Fill `slope` with `weight` times the derivative of one row's loss in its scores `z`."""
    if loss.kind == SOFTMAX:
        top, total = z[0], 0.0
        for j in range(len(y)):
            top = max(top, z[j])
        for j in range(len(y)):
            slope[j] = _exp(z[j] - top)
            total += slope[j]
        for j in range(len(y)):
            slope[j] = weight * (slope[j] / total - y[j])
    else:
        for j in range(len(y)):
            slope[j] = weight * _derivative(loss.kind, loss.parameters[j], z[j], y[j])


@inner
def _derivative(kind: int, parameter: float, z: float, y: float) -> float:
    if kind == SQUARED:
        return z - y
    if kind == LOGISTIC:
        return 1.0 / (1.0 + _exp(-z)) - y
    if kind == HUBER:
        return max(-parameter, min(z - y, parameter))
    if kind == CAPPED:
        return z - y if abs(z - y) < parameter else 0.0
    if kind == TWEEDIE:
        return _exp((2.0 - parameter) * z) - y * _exp((1.0 - parameter) * z)
    if kind == QUANTILE:
        return 1.0 - parameter if y < z else -parameter
    return y


@inner
def _exp(z: float) -> float:
    return math.exp(max(-_EXP_LIMIT, min(z, _EXP_LIMIT)))
