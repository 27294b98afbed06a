"""The inverse links: from scores (rows, outputs) to predictions or class probabilities, in any back end."""

from collections.abc import Callable

import numpy as np

from normnet.network.arrays import Matrix, Ops

_LOG_MAX = 700.0  # exp overflows float64 above 709


def _exp(ops: Ops, scores: Matrix) -> Matrix:
    return ops.apply("exp", ops.apply("minimum", scores, _LOG_MAX))


def _softmax(ops: Ops, scores: Matrix) -> Matrix:
    odds = ops.apply("exp", ops.apply("subtract", scores, ops.reduce("max", scores)))
    return ops.apply("divide", odds, ops.reduce("sum", odds))


def _logistic(ops: Ops, scores: Matrix) -> Matrix:
    """The one score is the log odds of the second class, so the first class scores 0."""
    return _softmax(ops, ops.apply("multiply", ops.take(scores, np.array([0, 0])), np.array([0.0, 1.0])))


INVERSE_LINKS: dict[str, Callable[[Ops, Matrix], Matrix]] = {
    "identity": lambda ops, scores: scores,
    "log": _exp,
    "logistic": _logistic,
    "softmax": _softmax,
    "sorted": lambda ops, scores: ops.sort(scores),  # so that quantiles never cross
}
