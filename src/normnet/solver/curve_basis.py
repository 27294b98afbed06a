"""Coordinates for an additive model's curves: uncorrelated components, from the smoothest to the wiggliest.

Arrays have a row for each curve, padded to the longest. A curve with K ramps has K + 1 knots.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from normnet.solver.rows import SOURCE, Rows

_BENDS = 10.0 ** -np.arange(-1, 3.1, 0.5)  # shares of the range at which a warp may turn logarithmic
_RANK_SHARE = 0.3  # of a curve's axis that goes by rank, so that a tight cluster of rows can have a shape
_SLOPE = 0.3  # the prior's spread of a whole curve's slope, beside 1 for the change in slope along it
_LEAST_MASS = 1e-4  # of a knot's even share, which it keeps even if no row is near it


class Curves(NamedTuple):
    """Where each curve's ramps are among the coefficients, in which the intercept has place 0."""

    places: np.ndarray  # (curves, ramps); 0 pads
    knots: np.ndarray  # (curves, knots), in the column's own units; the last one pads
    low: np.ndarray  # (curves, ramps): a ramp's value at its start
    height: np.ndarray  # and its rise; 1 pads
    lines: np.ndarray  # (curves, lines): the places of its column's line and tails; 0 pads
    rises: np.ndarray  # (curves, ramps, lines): how much each of those rises along each ramp
    trend: np.ndarray  # for a date's cycle, the curve of the same date; otherwise -1
    periods: np.ndarray  # for a date's cycle, how many of them the rows span

    def at_knots(self, sums: np.ndarray) -> np.ndarray:
        """Values of the rows, shared out among the nearest knots (curves, knots, k).

        `sums` (1 + inputs, k) are their inner products with the inputs.
        """
        past = (sums[self.places] - self.low[:, :, None] * sums[0]) / self.height[:, :, None]
        past *= self.places[:, :, None] > 0
        shared = np.zeros((len(past), past.shape[1] + 1, past.shape[2]))
        shared[:, 0], shared[:, 1:] = sums[0], past
        shared[:, :-1] -= past
        return shared

    def masses(self, sums: np.ndarray) -> np.ndarray:
        """`at_knots` for weights. Every knot gets a little."""
        least = _LEAST_MASS * sums[0] / self.knots.shape[1]
        return (np.maximum(self.at_knots(sums), 0) + least) * self.is_knot[:, :, None]

    @property
    def is_knot(self) -> np.ndarray:
        return np.column_stack([np.ones(len(self.places), bool), self.places > 0])


class CurveBasis:
    """The Demmler-Reinsch basis of each curve, under a prior on how much its slope changes.

    The components have variance 1 over the weighted rows, and are uncorrelated with each other and with their
    column's line and tails. They take the ramps' places among the coefficients.

    Attributes
    ----------
    heights : (curves, knots, components)
    spectrum : (curves, components), the prior's variances over the first one's; 0 pads.
    steps : (curves, ramps, components), the coordinates of a step along each ramp.
    """

    def __init__(self, curves: Curves, rows: Rows, weights: np.ndarray, sums: np.ndarray) -> None:
        """`sums` are the inputs' sums under the rows' `weights`."""
        self.curves, self._valid = curves, curves.places > 0
        self._places = curves.places[self._valid]
        self._shares = curves.masses(sums[:, None])[:, :, 0] / sums[0]
        gram = _gram(self._shares, _overlaps(curves, rows, weights) / sums[0])
        fixed = np.pad(curves.rises.cumsum(axis=1), [(0, 0), (1, 0), (0, 1)])
        fixed[:, :, -1] = 1
        root = _prior_root(_axis(curves, self._shares)) * curves.is_knot[:, :, None]
        weighted = fixed.mT @ gram
        root -= fixed @ (np.linalg.pinv(weighted @ fixed, 1e-13, hermitian=True) @ (weighted @ root))
        values, vectors = np.linalg.eigh(root.mT @ gram @ root)
        values, vectors = values[:, ::-1], vectors[:, :, ::-1]
        is_real = (values > np.maximum(1e-11 * values[:, :1], 1e-16)) & self._valid
        values = np.where(is_real, values, np.inf)
        self.heights = root @ (vectors / np.sqrt(values)[:, None])
        self.spectrum = np.where(is_real, values, 0) / values[:, :1]
        self.steps = (gram @ self.heights)[:, :0:-1].cumsum(axis=1)[:, ::-1]
        self._ramps = np.diff(self.heights, axis=1) * (self._valid / curves.height)[:, :, None]
        self._intercepts = self.heights[:, 0] - (curves.low[:, None] @ self._ramps)[:, 0]

    def information(self, masses: np.ndarray) -> np.ndarray:
        """About each component's sum of squares (curves, k, components), for other `Curves.masses`."""
        squares = np.square(self.heights)
        return np.maximum(masses.mT @ squares / (self._shares[:, None] @ squares + 1e-300), 1e-30)

    def gather(self, coordinates: np.ndarray) -> np.ndarray:
        """The curves' part (curves, components, ...) of an array with a row per coefficient."""
        own = coordinates[self.curves.places]
        own[~self._valid] = 0
        return own

    def scatter(self, own: np.ndarray, coordinates: np.ndarray) -> None:
        """The reverse of `gather`, in place."""
        coordinates[self._places] = own[self._valid]

    def to_inputs(self, coordinates: np.ndarray) -> np.ndarray:
        """The inputs' coefficients (1 + inputs, k) that these coordinates stand for."""
        coefficients, own = coordinates.copy(), self.gather(coordinates)
        self.scatter(self._ramps @ own, coefficients)
        coefficients[0] += self._intercepts.ravel() @ own.reshape(-1, own.shape[2])
        return coefficients

    def from_inputs(self, gradient: np.ndarray) -> np.ndarray:
        """A gradient in the inputs' coefficients as one in the coordinates: the transpose of `to_inputs`."""
        own = self._ramps.mT @ gradient[self.curves.places] + self._intercepts[:, :, None] * gradient[0]
        self.scatter(own, gradient)
        return gradient


def _overlaps(curves: Curves, rows: Rows, weights: np.ndarray) -> np.ndarray:
    """For each ramp, the weighted sum of r (1 - r), where r is how far along it a row lies, from 0 to 1."""
    overlaps, valid = np.zeros(curves.places.shape), curves.places > 0
    if rows.is_sparse:
        ramps = rows.direct()[:, curves.places[valid] - 1]
        along = (ramps.data - curves.low[valid][ramps.indices]) / curves.height[valid][ramps.indices]
        ramps.data = along * (1 - along)
        overlaps[valid] = weights @ ramps
        return overlaps
    for k, source in enumerate(rows.tables[: len(overlaps), SOURCE]):
        along, cell = np.modf(rows.positions[:, source])
        sums = np.bincount(cell.astype(np.intp), weights * along * (1 - along), curves.knots.shape[1])
        overlaps[k] = sums[:-1]
    return overlaps


def _gram(shares: np.ndarray, overlaps: np.ndarray) -> np.ndarray:
    """The mean products of the functions that are 1 at one knot and 0 at the others."""
    k, gram = np.arange(shares.shape[1]), np.zeros((*shares.shape, shares.shape[1]))
    gram[:, k[1:], k[:-1]] = gram[:, k[:-1], k[1:]] = overlaps
    gram[:, k, k] = shares - gram.sum(axis=2)
    return gram


def _axis(curves: Curves, shares: np.ndarray) -> np.ndarray:
    """The knots' places, from 0 to 1, on the axis along which the curve should be smooth.

    That is the column itself or a logarithm of it, whichever is nearest to a normal distribution.
    """
    has_line = curves.lines[:, :1] > 0
    widths = np.where(has_line, curves.rises[:, :, 0], np.diff(curves.knots))
    x = _from_widths(widths)[:, None]
    bends = _BENDS[:, None]
    warps = np.concatenate([np.log(x + bends), -np.log(1 - x + bends)], axis=1)
    weights = np.sqrt(shares)[:, None]
    normal = ndtri((shares.cumsum(axis=1) - shares / 2) / (shares.sum(axis=1, keepdims=True) + 1e-9))
    warps -= (warps * weights).sum(axis=2, keepdims=True) / weights.sum(axis=2, keepdims=True)
    likeness = (warps * weights * normal[:, None]).sum(axis=2) / np.sqrt((warps**2 * weights).sum(axis=2))
    best = warps[np.arange(len(x)), likeness.argmax(axis=1) * has_line[:, 0]]
    warped, valid = np.diff(_from_widths(np.diff(best))), curves.places > 0
    warped = np.where(valid & (widths == 0), warped.max(axis=1, keepdims=True), warped)  # the tails
    return _from_widths(warped + _RANK_SHARE * valid / valid.sum(axis=1, keepdims=True))


def _from_widths(widths: np.ndarray) -> np.ndarray:
    """The points from 0 to 1 whose distances are in these proportions."""
    points = np.pad(widths.cumsum(axis=1), [(0, 0), (1, 0)])
    return points / points[:, -1:]


def _prior_root(axis: np.ndarray) -> np.ndarray:
    """The knots' heights (curves, knots, ramps) for a slope, and for a change of slope at each inner knot."""
    widths = np.diff(axis)
    sizes = np.column_stack([np.full(len(axis), _SLOPE), np.sqrt((widths[:, 1:] + widths[:, :-1]) / 2)])
    root = np.maximum(axis[:, :, None] - axis[:, None, :-1], 0)
    # Each change turns the curve about its middle, so that neither end is favoured.
    root[:, :, 1:] -= axis[:, :, None] * (1 - axis[:, None, 1:-1])
    return root * sizes[:, None]
