"""Ridge regression with Laplace's kernel: good at smooth, local detail in small tables."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky, solve_triangular

from normnet.fit import policy
from normnet.fit.data import Data
from normnet.fit.data.folds import Fold
from normnet.fit.members.inputs import Inputs, coordinates
from normnet.fit.members.local import Smoother, Working
from normnet.fit.members.member import Scorer

_JITTER = 0.01  # on the diagonal, which lets copies of a row be centres


@dataclass(frozen=True)
class KernelMember:
    """A sum of exp(-distance) about some of the rows, in a metric that is learnt from the fit's gradient."""

    knots: int = 0  # that the ranks of a number are measured by
    ridge: float = 0.1
    weight: float = 1.0
    kind: ClassVar[str] = "kernel"
    cost: ClassVar[float] = 500.0
    copies: ClassVar[int] = 1

    def validate(self, inputs: Inputs, fold: Fold, noise: float) -> list[np.ndarray]:
        working = Working.of(inputs, self.knots)
        steps = _regression(working, policy.KERNEL_RIDGES)(coordinates(working.design, fold.held_out))
        return [
            working.held_out_scores(fold.held_out, x) for x in np.hsplit(steps, len(policy.KERNEL_RIDGES))
        ]

    def tuned(self, data: Data, sample: Data, losses: np.ndarray, noise: float, weight: float) -> Self:
        return replace(self, ridge=policy.KERNEL_RIDGES[int(losses.argmin())], weight=weight)

    def fit(self, inputs: Inputs, rng: np.random.Generator) -> Scorer:
        working = Working.of(inputs, self.knots)
        return working.scorer(_regression(working, (self.ridge,)))


def _regression(working: Working, ridges: tuple[float, ...]) -> Smoother:
    """The fits at these ridges side by side, by Nystroem's method with the first rows as centres."""
    count = policy.kernel_centres(working.inputs.data)
    points, response, weights = (x[: policy.ROWS_PER_CENTRE * count] for x in working[2:])
    scales = _scales(points[:count], response[:count], weights[:count])
    centres, root = points[:count] * scales, np.sqrt(weights)[:, None]
    factor = cholesky(_gram(centres) + _JITTER * np.eye(len(centres)), lower=True).astype(np.float32)
    whitened = solve_triangular(
        factor, (root * _kernel(points * scales, centres)).T, lower=True, check_finite=False
    )
    gram, moments = whitened @ whitened.T, whitened @ (root * response)
    solved = np.hstack([_solve(gram + ridge * np.eye(len(gram)), moments) for ridge in ridges])
    coefficients = solve_triangular(factor.T, solved, check_finite=False)
    return lambda new: _kernel(new * scales, centres) @ coefficients


def _scales(points: np.ndarray, response: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A factor for each coordinate: the size of a pilot fit's gradient, as in recursive feature machines."""
    scales = _normalised(points, np.ones(points.shape[1], np.float32))
    for _ in range(policy.METRIC_ROUNDS):
        scaled = points * scales
        kernel = _gram(scaled)
        coefficients = _solve(kernel + np.diag(_JITTER + KernelMember.ridge / weights), response)
        slopes = (kernel / np.maximum(-np.log(kernel + 1e-30), 0.01)).astype(np.float32)
        np.fill_diagonal(slopes, 0)
        squares = sum(
            np.square(slopes @ (c * scaled) - (slopes @ c) * scaled) for c in coefficients.T[:, :, None]
        )
        scales = _normalised(points, scales * np.sqrt(np.mean(squares, axis=0) + 1e-20))
    return scales


def _normalised(points: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """The scales at which two rows are typically half a unit apart."""
    distances = np.linalg.norm(np.diff(points * scales, axis=0), axis=1)
    return scales / (2 * np.median(distances[distances > 0])) if distances.any() else scales


def _gram(points: np.ndarray) -> np.ndarray:
    """In double precision, since the root of a rounding error would set copies of a row apart."""
    return _kernel(points.astype(np.float64), points.astype(np.float64))


def _kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    squares = a @ (-2 * b.T)
    squares += np.square(a).sum(axis=1)[:, None]
    squares += np.square(b).sum(axis=1)
    np.sqrt(np.maximum(squares, 0, out=squares), out=squares)
    return np.exp(np.negative(squares, out=squares), out=squares)


def _solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    return cho_solve(cho_factor(matrix, check_finite=False), right, check_finite=False).astype(np.float32)
