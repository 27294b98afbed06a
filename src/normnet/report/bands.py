"""How well the rows determine one column's effect: a spline correction to the model, with standard errors."""

from typing import NamedTuple

import numpy as np

from normnet.model.families import Events, Family
from normnet.model.survival import RiskSets

_NEWTON_STEPS = 12
_KNOT_GROWTH = 1 / 3  # above the 1/5 that is best for accuracy, so that the bias is small beside the band
_MOST_KNOTS = 16
_PRIOR_VARIANCE = 4.0  # of a correction to a logarithm, which keeps it finite where a class never occurs
_ROWS_PER_CONTROL = 20  # each other column that is adjusted for needs this many rows
_MOST_CONTROLS = 20


class Evidence(NamedTuple):
    """Labelled rows, and a model's scores for them."""

    family: Family
    y: np.ndarray
    scores: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None  # each row's group, as a number
    optimism: float  # the model's validation loss over its loss on these rows, and at least 1


def as_events(evidence: Evidence) -> Evidence | None:
    """Evidence of times and events in its Poisson form, with the baseline held fixed. None without events."""
    y, scores = evidence.y, evidence.scores
    if not y[:, 1].any():
        return None
    exposure = RiskSets(y, evidence.weights).log_exposure(scores[:, 0])
    return evidence._replace(family=Events(), y=y[:, 1:], scores=scores + exposure[:, None])


def spline_basis(evidence: Evidence, cells: np.ndarray, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Linear B-splines with knots at quantiles, and a flag for gaps: at the cells and on the grid."""
    filled = cells[~np.isnan(cells)]
    n_rows = len(filled)
    if not evidence.family.has_dispersion:
        n_rows *= 4 * evidence.y.var(axis=0).mean()  # a rare class carries less information per row
    n_knots = int(np.clip(n_rows**_KNOT_GROWTH, 2, _MOST_KNOTS))
    # The shares crowd towards the ends, where the rows are sparse and a penalised model is furthest off.
    knots = np.unique(np.quantile(filled, 0.5 - 0.49 * np.cos(np.linspace(0, np.pi, n_knots))))

    def basis(x: np.ndarray) -> np.ndarray:
        hats = [np.where(np.isnan(x), 0, np.interp(x, knots, peak)) for peak in np.eye(len(knots))]
        return np.column_stack([*hats, np.isnan(x)])

    return basis(cells), basis(grid)


def level_basis(cells: np.ndarray, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An indicator of each value on the grid and one of any other: at the cells and on the grid."""
    matches = (cells[:, None] == grid) | (np.isnan(cells)[:, None] & np.isnan(grid))
    return np.column_stack([matches, ~matches.any(axis=1)]).astype(np.float64), np.eye(
        len(grid), len(grid) + 1
    )


def controls(others: np.ndarray) -> np.ndarray:
    """The first few of the other numeric columns, standardised, with 0 for a gap."""
    others = others[:, : min(_MOST_CONTROLS, len(others) // _ROWS_PER_CONTROL)]
    others = others[:, ~np.isnan(others).all(axis=0)]
    centred = np.nan_to_num(others - np.nanmean(others, axis=0))
    return centred / np.maximum(centred.std(axis=0), 1e-300)


def correction(
    evidence: Evidence, output: int, basis: np.ndarray, on_grid: np.ndarray, adjusted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit what the model's scores miss, on a column's `basis` and linearly on the `adjusted` columns.

    Returns the correction to one output's score on the grid, and its standard error. That is the larger of
    the usual one and the sandwich estimate by groups. Both are NaN at a value that no row has.
    """
    family, weights = evidence.family, evidence.weights / evidence.weights.mean()
    design, scores = np.hstack([basis, adjusted]), evidence.scores.copy()
    is_logarithm = family.link in ("log", "logistic", "softmax")
    coefficients = np.zeros(design.shape[1])
    for _ in range(_NEWTON_STEPS):
        gradient, curvature = (x[:, output] for x in family.derivatives(evidence.y, scores))
        dispersion = 1.0
        if family.has_dispersion:
            dispersion = (weights**2 @ gradient**2) / (weights @ curvature)
        ridge = dispersion / _PRIOR_VARIANCE if is_logarithm else 1e-9 * (weights @ curvature) / len(design)
        information = (design.T * (weights * curvature)) @ design + max(ridge, 1e-300) * np.eye(
            design.shape[1]
        )
        inverse = np.linalg.pinv(information, hermitian=True)
        step = -inverse @ (design.T @ (weights * gradient) + ridge * coefficients)
        if is_logarithm:
            step /= max(1.0, np.abs(step).max())
        coefficients += step
        scores[:, output] += design @ step
        if step @ information @ step <= 1e-3 * dispersion:
            break
    grid = np.pad(on_grid, ((0, 0), (0, adjusted.shape[1])))
    influence = (design @ (inverse @ grid.T)) * (weights * gradient)[:, None]
    if evidence.groups is not None:
        influence = np.column_stack([np.bincount(evidence.groups, column) for column in influence.T])
    usual = dispersion * np.einsum("gi,ij,gj->g", grid, inverse, grid)
    variance = np.maximum(usual, np.square(influence).sum(axis=0))
    variance *= evidence.optimism * len(design) / max(len(design) - design.any(axis=0).sum(), 1)
    is_seen = np.where(on_grid @ basis.sum(axis=0) > 0, 1.0, np.nan)
    return grid @ coefficients * is_seen, np.sqrt(variance) * is_seen
