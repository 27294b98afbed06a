"""How an additive model goes on past the training range: at the slope that each effect has at its end.

The slope is shrunk by its uncertainty, so a plateau stays level and a clear trend goes on.
"""

import numpy as np

from normnet.fit.data.design import Design
from normnet.fit.data.scaling import Scaling
from normnet.model import Features
from normnet.solver.additive import AdditiveFit
from normnet.solver.curve_basis import Curves

_SPANS = 3.0  # a trend goes on for so many spans of its column, at most
_LOPSIDED = 1.5  # under a link, a tail that is more times longer than the other one gets less of that
_ERRORS = 2.5  # standard errors within which a slope is no slope, and two slopes are alike


def continuation(
    design: Design, curves: Curves, fit: AdditiveFit, fold: int, scaling: Scaling, has_unit: bool
) -> tuple[Features, np.ndarray]:
    """An input for each end of a column where a trend goes on, and their coefficients (inputs, outputs)."""
    direct, coefficients = design.features.take(np.arange(len(fit.precision))), fit.coefficients[:, fold]
    ends = np.stack([scaling.below[:, -1], scaling.above[:, -1]])
    span = ends[1] - ends[0]
    slopes, reach = np.zeros((*ends.shape, coefficients.shape[1])), np.tile(_SPANS * span, (2, 1))
    own = coefficients[1 : 1 + len(direct)]
    straight = _shrunk(own, 1 / (fit.precision[:, fold, None] + 1e-300)) / direct.scale[:, None]
    for side, limit in enumerate((direct.low, direct.high)):
        is_last = (limit == ends[side, direct.source]) & ~direct.is_flag & ~scaling.is_binary[direct.source]
        slopes[side, direct.source[is_last]] = straight[is_last]
    for k in np.flatnonzero(curves.lines[:, 0]):
        rises = curves.height[k, :, None] * coefficients[curves.places[k]]
        rises = (rises + curves.rises[k] @ coefficients[curves.lines[k]])[curves.places[k] > 0]
        heights, column = (
            np.vstack([0 * rises[:1], rises.cumsum(axis=0)]),
            direct.source[curves.lines[k, 0] - 1],
        )
        x, precision = (y[: len(heights)] for y in (curves.knots[k], fit.knot_precision[k, :, fold]))
        x = (x - x[0]) / span[column]
        for side, order in enumerate((np.s_[:], np.s_[::-1])):
            slope = _first_slope(x[order], heights[order], precision[order])
            slopes[side, column] = slope / span[column]
            reach[side, column] *= _persistence(heights[order], slope * (1 - 2 * side))
    if not has_unit:
        # A long tail's end is soon passed by far, and an error there would be exponentiated.
        sides = np.abs(ends - scaling.center) + 1e-300
        reach *= np.square(np.minimum(sides, _LOPSIDED * sides[::-1]) / sides)
    goes_on = slopes.any(axis=2) & (ends + reach > ends)  # an input without a width would be a flag
    is_top, source = np.nonzero(goes_on)
    end, reach = ends[goes_on], reach[goes_on]
    low, high = np.where(is_top, end, end - reach), np.where(is_top, end + reach, end)
    features = Features.of(source, low=low, high=high, center=end, scale=span[source])
    return features, slopes[goes_on] * span[source, None]


def _first_slope(x: np.ndarray, heights: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """A curve's slope at its first knot, from stretches that start there and halve in length.

    The longest that agrees with all shorter ones may yet hide a bend. So unless it is the whole curve, the
    next one gives the slope.
    """
    between = ((x[1:-1] - x[:-2]) / (x[2:] - x[:-2]))[:, None]
    roughness = np.square(heights[1:-1] - (1 - between) * heights[:-2] - between * heights[2:])
    # A staircase's stairs are noise about its trend. The few largest bends are the curve's shape.
    noise = 1 / (precision[:, None] + 1e-300) + np.sort(roughness, axis=0)[int(0.8 * (len(roughness) - 1))]
    counts = np.unique(np.ceil((len(x) - 1) / 2.0 ** np.arange(12)).astype(int))[::-1] + 1
    weights = (np.arange(len(x)) < counts[:, None])[:, :, None] / noise
    offsets = (x - x[0])[:, None]
    offsets = offsets - (weights * offsets).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    variances = 1 / ((weights * offsets**2).sum(axis=1) + 1e-300)
    slopes = (weights * offsets * heights).sum(axis=1) * variances
    differs = np.square(slopes[:, None] - slopes) > _ERRORS**2 * variances
    longest = (differs & np.triu(np.ones((len(counts),) * 2, bool))[:, :, None]).any(axis=1).argmin(axis=0)
    outputs, chosen = np.arange(len(longest)), np.minimum(longest + (longest > 0), len(counts) - 1)
    return _shrunk(slopes[chosen, outputs], variances[chosen, outputs])


def _persistence(heights: np.ndarray, slope: np.ndarray) -> float:
    """The share of its full reach for which a curve's first slope goes on.

    It is 1 for a line, and less after a sudden steep end or in a curve that has often turned.
    """
    k = np.abs(slope).argmax()
    run = np.max(np.sign(slope[k]) * (heights[:, k] - heights[0, k]))
    one_way = run / (np.abs(np.diff(heights[:, k])).sum() + 1e-300)
    return min(1.0, float(one_way**2 * run / (abs(slope[k]) + 1e-300)))


def _shrunk(slope: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """0 within `_ERRORS` standard errors of it, and nearly the whole slope at twice that."""
    return slope * (1 - np.square(variance / np.maximum(np.square(slope / _ERRORS), variance)))
