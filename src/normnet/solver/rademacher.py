"""A Monte Carlo estimate of the Rademacher complexity, to set beside its bounds."""

from typing import Any, NamedTuple

import numpy as np

from normnet.solver import checks
from normnet.solver.search import best_units, with_constant

_SIGNS = 1 << 22  # drawn at a time


class Estimate(NamedTuple):
    """A mean over random draws, with its standard error."""

    mean: float
    standard_error: float


def rademacher_complexity(
    X: Any,
    norm: float = 1.0,
    *,
    factor: float = 3,
    bias: bool = False,
    draws: int = 200,
    random_state: Any = None,
) -> Estimate:
    """Estimate E sup mean_i xi_i f(x_i) over residual networks with `weighted_path_norm(f, factor) <= norm`.

    For each draw of signs xi it takes the better of the best input, which is exact, and the best ReLU unit
    that a local search finds. Deeper units are not searched, so it errs LOW: it shows how loose
    `bounds.rademacher_bound` can be at most, and bounds nothing. `bias` adds a constant input.
    """
    X = with_constant(checks.check_matrix(X), bias)
    checks.check_number("norm", norm)
    checks.check_number("factor", factor, strict=True)
    checks.check_number("draws", draws, 2, whole=True)
    rng, n = np.random.default_rng(checks.draw_seed(random_state)), X.shape[0]
    stride, peaks = max(1, _SIGNS // n), []
    for first in range(0, draws, stride):
        signs = rng.choice([-1.0, 1.0], (min(stride, draws - first), n, 1))
        linear, unit = (best_units(X, signs, depth=depth).values for depth in (0, 1))
        peaks.append(np.maximum(linear, unit / factor))
    values = norm * np.concatenate(peaks) / n
    return Estimate(float(values.mean()), float(values.std(ddof=1) / np.sqrt(draws)))
