"""A Monte Carlo estimate of the Rademacher complexity, to set beside its bounds."""

from typing import Any, NamedTuple

import numpy as np

from normnet import checks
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
    """Estimate the Rademacher complexity of the residual networks whose weighted path norm is at most `norm`.

    That is E sup_f mean_i xi_i f(x_i), for random signs xi. For each draw of the signs it takes the better of
    the best input, which is exact, and the best ReLU unit that a local search finds. Deeper units are not
    searched, so the estimate errs low. It shows how loose `bounds.rademacher_bound` can be at most, and is
    not a bound itself.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n, inputs)
        The inputs.
    norm : float, default 1.0
        The largest weighted path norm.
    factor : float, default 3
        The norm's factor for each activation on a path.
    bias : bool, default False
        Whether to add a constant input.
    draws : int, default 200
        The number of draws of the signs, at least 2.
    random_state : int or numpy.random.Generator, optional
        The seed of the signs.

    Returns
    -------
    Estimate
        The `mean` over the draws, and its `standard_error`.

    Examples
    --------
    >>> rademacher_complexity([[0.5]], norm=4.0)
    Estimate(mean=2.0, standard_error=0.0)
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
