"""Refit a model's scores to new rows by one or two coefficients: the calibration slope and intercept."""

from collections.abc import Callable

import numpy as np

from normnet.model.families import Family

_CONVERGED = 1e-3  # the longest Newton step that may be left; where classes separate, it never gets so short


def refitted_coefficient(
    family: Family, y: np.ndarray, design: np.ndarray, offset: np.ndarray, weights: np.ndarray
) -> Callable[[np.ndarray], float]:
    """The first coefficient of a linear model of the family, as a function of weights near `weights`.

    It is fitted once. Other weights move it by one Newton step, which is all that a jackknife needs.
    """
    from scipy.optimize import approx_fprime, minimize

    def scores(coefficients: np.ndarray) -> np.ndarray:
        return offset + design @ coefficients[:, None]

    def residuals(coefficients: np.ndarray, weights: np.ndarray) -> np.ndarray:
        independent, targets, shifted = family.row_by_row(y, scores(coefficients), weights)
        return independent.derivatives(targets, shifted)[0][:, 0]

    def loss(coefficients: np.ndarray) -> float:
        return family.mean_loss(y, scores(coefficients), weights) / unit

    def gradient(coefficients: np.ndarray) -> np.ndarray:
        return (weights * residuals(coefficients, weights)) @ design / (weights.sum() * unit)

    start = np.zeros(design.shape[1])
    with np.errstate(all="ignore"):
        unit = abs(family.mean_loss(y, offset, weights)) or 1.0
        best = minimize(loss, start, jac=gradient, options={"gtol": 1e-7, "maxiter": 50}).x
        hessian = approx_fprime(best, gradient, 1e-6).reshape(len(best), -1)
        if not (
            np.linalg.det(hessian) > 0 and abs(np.linalg.solve(hessian, gradient(best))).max() < _CONVERGED
        ):
            return lambda _: np.nan
    leverage, own = design @ np.linalg.inv(hessian)[0] / unit, residuals(best, weights)

    def coefficient(weights: np.ndarray) -> float:
        # A censored row's residual depends on who else is at risk.
        now = residuals(best, weights) if family.is_censored else own
        return best[0] - weights @ (leverage * now) / weights.sum()

    return coefficient
