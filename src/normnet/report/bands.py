"""How well the rows determine one column's effect: a spline correction to the model, with standard errors."""

from typing import NamedTuple

import numpy as np

from normnet.model.families import Family

_NEWTON_STEPS = 12
# The number of knots grows as this power of the rows. It is above the 1/5 that is best for accuracy, so that
# the bias is small beside the band.
_KNOT_GROWTH = 1 / 3
_MOST_KNOTS = 16
# The prior variance of a correction to a logarithm. It keeps the correction finite where a class never
# occurs.
_PRIOR_VARIANCE = 4.0
_ROWS_PER_CONTROL = 20  # each other column that is adjusted for needs this many rows
_MOST_CONTROLS = 20
_ROWS_PER_CURVE = 60  # and this many, if its parabola and its product with the column are adjusted for too
_REACH = 4.0  # standard deviations, at which a control is clipped so that no row decides its curve


class Evidence(NamedTuple):
    """Labelled rows, and a model's scores for them."""

    family: Family
    y: np.ndarray
    scores: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None  # each row's group, as a number
    optimism: float  # the model's validation loss over its loss on these rows, and at least 1


def as_events(evidence: Evidence) -> Evidence | None:
    """Return survival evidence in Poisson form, with the baseline held fixed, or None if it has no events."""
    y, scores = evidence.y, evidence.scores
    if not y[:, 1].any():
        return None
    family, events, exposed = evidence.family.row_by_row(y, scores, evidence.weights)
    return evidence._replace(family=family, y=events, scores=exposed)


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
    return (centred / np.maximum(centred.std(axis=0), 1e-300)).clip(-_REACH, _REACH)


def control_terms(cells: np.ndarray, x: np.ndarray, lines: np.ndarray, is_scale: bool) -> np.ndarray:
    """Return the controls `lines`, their parabolas and, if `is_scale`, their products with x's rank.

    The rank is that among `cells`. Without the parabolas and the products, the band would trust the model's
    curves and interactions in a correlated column.
    """
    curved = lines[..., : len(cells) // _ROWS_PER_CURVE]
    terms = [lines, curved**2]
    if is_scale:
        filled = np.sort(cells[~np.isnan(cells)])
        below = filled.searchsorted(x) + filled.searchsorted(x, side="right")
        terms.append(np.where(np.isnan(x), 0, below / len(filled) - 1)[..., None] * curved)
    joined = np.concatenate(terms, axis=-1)
    return joined / np.sqrt(max(joined.shape[-1], 1))  # together they have one function's prior variance


def correction(
    evidence: Evidence, output: int, design: np.ndarray, grid: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit what one output's scores miss, as a weighted sum of the functions in `design` (rows, functions).

    Returns the correction where the functions have the values `grid`, and its standard error. That is the
    larger of the usual one and the sandwich estimate by groups.
    """
    family, weights = evidence.family, evidence.weights / evidence.weights.mean()
    scores = evidence.scores.copy()
    is_logarithm = not family.link.has_unit
    coefficients = np.zeros(design.shape[1])
    for _ in range(_NEWTON_STEPS):
        gradient, curvature = (x[:, output] for x in family.derivatives(evidence.y, scores))
        dispersion = evidence.optimism
        if family.has_dispersion:
            dispersion *= (weights**2 @ gradient**2) / (weights @ curvature)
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
    influence = (design @ (inverse @ grid.T)) * (weights * gradient)[:, None]
    if evidence.groups is not None:
        influence = np.column_stack([np.bincount(evidence.groups, column) for column in influence.T])
    usual = dispersion * np.einsum("gi,ij,gj->g", grid, inverse, grid)
    variance = np.maximum(usual, evidence.optimism * np.square(influence).sum(axis=0))
    variance *= len(design) / max(len(design) - design.any(axis=0).sum(), 1)
    shift = grid @ coefficients
    if not family.is_smooth:  # its derivatives are smoothed, which pushes a quantile outwards
        shift += family.best_constant(evidence.y, weights, scores)[output]
    return shift, np.sqrt(variance)
