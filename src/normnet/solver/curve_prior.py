"""The prior of an additive model's curves: each is smooth to its own degree, but for a few steps.

A component's estimate, with all else held fixed, is a z-score: its true value plus standard normal noise. So
a curve's marginal likelihood is cheap for a whole grid of sizes and degrees of smoothness, and its shrinkage
is the posterior mean over that grid. The grid's own prior is learnt from the other curves.
Arrays are (curves, folds, components, outputs), or a part of that.
"""

import numpy as np
from scipy.special import softmax

from normnet.solver.curve_basis import CurveBasis

SIZES = 4.0 ** np.arange(17)  # the first component's variance, over its noise's
SIZE_CHANCES = 1 / (1 + np.arange(len(SIZES))) / (1 / (1 + np.arange(len(SIZES)))).sum()
_POWERS = np.array([0.25, 0.5, 1.0, 1.5])  # of the spectrum: 0.5 is a random walk, and 1 a cubic spline
_POWER_CHANCES = np.array([0.03, 0.07, 0.5, 0.4])
_SPLINE = 2  # the power beside which steps are looked for
_STRAIGHT = 0.5  # the chance that a column has no curve
_POOLING = 3.0  # the count of curves that these chances are worth, beside those that were seen
_STEPS = 4  # in one curve at most; more make a random walk
_FIRST_STEP = 2  # the first update that looks for steps; until then other columns' curves could pass for one
_STEP_PRICE = 3.5  # in log likelihood, beyond the choice of its place
_SETTLED = 0.05  # the relative change in degrees of freedom at which the prior is learnt
_LEAST = 1e-5  # variance of a component, over its noise's, so that the prior has an inverse


class CurvePrior:
    """`allowed` (curves, folds) multiplies each curve's variance. `n_scores` outputs are free to differ."""

    def __init__(self, basis: CurveBasis, allowed: np.ndarray, n_scores: int) -> None:
        self.basis, self._n_scores = basis, n_scores
        (n_curves, n_folds), size = allowed.shape, basis.spectrum.shape[1]
        self._allowed = allowed[:, :, None] * (basis.spectrum > 0)[:, None]
        grid = basis.spectrum[:, None, None] ** _POWERS[:, None, None] * SIZES[:, None]
        self._grid = np.pad(grid.reshape(n_curves, -1, size), [(0, 0), (1, 0), (0, 0)])  # first, no curve
        self._kept = self._grid / (1 + self._grid)
        self._prices = n_scores / 2 * np.log1p(self._grid).sum(axis=2)[:, None]
        self._posterior = np.zeros((n_curves, n_folds, self._grid.shape[1]))
        self._steps = np.zeros((n_curves, n_folds, size, _STEPS))  # times their standard deviations
        self._variance, self._root, self._turn = np.zeros((n_curves, n_folds, size)), np.ones(1), 0
        self._freedom, self._look_again, self.is_settled = np.zeros(allowed.shape), True, False

    def learn(self, z: np.ndarray, information: np.ndarray, given: dict[int, np.ndarray]) -> None:
        """Fit the prior to the components' z-scores, whose noise has the variance 1 / `information`.

        Some curves' variances may be `given`.
        """
        chances, root = self._log_chances(), np.sqrt(information)[..., None]
        self._steps *= root / self._root
        before = self._variance + np.square(self._steps).sum(axis=3)
        n_steps = self._n_steps
        rest = self._without_steps(z, information, chances) if self._turn >= _FIRST_STEP else z
        # A step that was found may have hidden a smaller one, in any curve.
        self._look_again = self._turn < _FIRST_STEP or self._n_steps > n_steps
        self._posterior = softmax(chances + self._likelihoods(rest), axis=2) * (self._allowed[:, :, :1] > 0)
        kept = self._posterior @ self._kept
        variance = self._allowed * kept / np.maximum(1 - kept, 1 / SIZES[-1])
        # Correlated curves all see the same residual and would overreact in turn, so each goes half way.
        before = np.maximum(before - np.square(self._steps).sum(axis=3), self._variance)
        variance = np.sqrt((1 + before) * (1 + variance)) - 1
        for curve, own in given.items():
            variance[curve] = own * self._allowed[curve]
        self._variance, self._root, self._turn = variance * (self._allowed > 0) + _LEAST, root, self._turn + 1
        self._prior, self._marginal = (_Inverse(self._variance + x, self._steps) for x in (0, 1))
        freedom = (1 - self._marginal.diagonal()).sum(axis=2)
        moved = np.abs(freedom - self._freedom).sum(axis=0) / (freedom.sum(axis=0) + len(freedom))
        self.is_settled = moved.max() < _SETTLED and not self._look_again
        self._freedom = freedom

    @property
    def _n_steps(self) -> int:
        return int(self._steps.any(axis=2).sum())

    @property
    def freedom(self) -> np.ndarray:
        """The curves' degrees of freedom in each fold."""
        return self._freedom.sum(axis=0)

    def precision_times(self, theta: np.ndarray) -> np.ndarray:
        return self._root * self._prior.times(self._root * theta)

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        """The posterior's covariance times `gradient`."""
        gradient = gradient / self._root
        return (gradient - self._marginal.times(gradient)) * ((self._allowed > 0)[..., None] / self._root)

    def _likelihoods(self, z: np.ndarray) -> np.ndarray:
        """The log likelihood of each point of the grid, over that of no curve."""
        return np.square(z).sum(axis=3) @ self._kept.mT / 2 - self._prices

    def _log_chances(self) -> np.ndarray:
        """The grid's prior for each curve, from how the others turned out."""
        others = np.maximum(self._posterior.sum(axis=0) - self._posterior, 0)
        curved = others[:, :, 1:].reshape(*others.shape[:2], len(_POWERS), len(SIZES))
        sizes = curved.sum(axis=2) + _POOLING * (1 - _STRAIGHT) * SIZE_CHANCES
        powers = curved.sum(axis=3) + _POOLING * _POWER_CHANCES
        both = (powers / powers.sum(axis=2, keepdims=True))[..., None] * sizes[:, :, None]
        straight = others[:, :, :1] + _POOLING * _STRAIGHT
        return np.log(np.concatenate([straight, both.reshape(*others.shape[:2], -1)], axis=2))

    def _without_steps(self, z: np.ndarray, information: np.ndarray, chances: np.ndarray) -> np.ndarray:
        """Choose one of each curve's steps anew, or none, and return z less all its steps.

        The step is chosen together with the smoothness, since a wiggly curve would hide it.
        """
        slot, m, had_step = self._turn % _STEPS, self._n_scores, self._steps.any(axis=(2, 3))
        heights = self._steps.mT @ self._marginal.times(z)
        self._steps[..., slot] = 0
        z = z - self._steps @ heights
        t, f = np.nonzero((had_step | self._look_again) & (self._allowed[:, :, 0] > 0))
        n_sizes = np.searchsorted(SIZES, np.square(z[t, f]).sum(axis=(1, 2)).max(initial=0)) + 1
        splines = np.append(0, 1 + _SPLINE * len(SIZES) + np.arange(len(SIZES))[:n_sizes])
        smooth, left = (chances + self._likelihoods(z))[t, f], 1 - self._kept[t[:, None], splines]
        atoms = self.basis.steps[t].mT * np.sqrt(information[t, f])[:, :, None]
        # For each spline and each ramp: a step's estimate times its precision, and that precision.
        seen = (left[:, None] * z[t, f].mT[:, :, None]) @ atoms[:, None]
        precision = left @ np.square(atoms) + 1e-300
        ratios = np.maximum(np.square(seen).sum(axis=1) / precision / m, 1)
        best = ratios.max(axis=2)
        price = _STEP_PRICE + np.log(np.count_nonzero(self.basis.curves.places[t], axis=1, keepdims=True))
        stepped = smooth[:, splines] + m / 2 * (best - 1 - np.log(best)) - price
        i = np.flatnonzero(stepped.max(axis=1) > smooth.max(axis=1))
        g = stepped[i].argmax(axis=1)
        k = ratios[i, g].argmax(axis=1)
        atom, ratio, precision = atoms[i, :, k], best[i, g, None], precision[i, g, k, None]
        self._steps[t[i], f[i], :, slot] = atom * np.sqrt((ratio - 1) / precision)
        z[t[i], f[i]] -= atom[:, :, None] * (seen[i, :, g, k] / precision * (1 - 1 / ratio))[:, None]
        return z


class _Inverse:
    """The inverse of diag(variance) + steps @ steps', by Woodbury's identity."""

    def __init__(self, variance: np.ndarray, steps: np.ndarray) -> None:
        self._inverse, self._stepped = 1 / variance[..., None], np.nonzero(steps.any(axis=(2, 3)))
        steps, inverse = steps[self._stepped], self._inverse[self._stepped]
        self._factor = steps
        if not len(steps):
            return
        # An orthogonal factorisation, since the steps may be a million times larger than the rest.
        both = np.concatenate([steps * np.sqrt(inverse), np.tile(np.eye(_STEPS), (len(steps), 1, 1))], axis=1)
        self._factor = np.linalg.qr(both).Q[:, :-_STEPS] * np.sqrt(inverse)

    def times(self, vectors: np.ndarray) -> np.ndarray:
        product = self._inverse * vectors
        if len(self._factor):
            product[self._stepped] -= self._factor @ (self._factor.mT @ vectors[self._stepped])
        return product

    def diagonal(self) -> np.ndarray:
        diagonal = self._inverse[..., 0].copy()
        diagonal[self._stepped] -= np.square(self._factor).sum(axis=2)
        return diagonal
