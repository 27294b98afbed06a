"""The best additive model in which some columns act in one direction only, under the priors already learnt.

It is found by projected gradient steps with momentum. Each column's constraints are met in the metric of its
own Hessian, by non-negative least squares, so a few steps are enough.
"""

import numpy as np
from scipy.optimize import nnls

from normnet.solver.additive_state import AdditiveState

_STEPS = 60  # at most
_MOMENTUM = 0.6  # correlated columns zigzag without it
_PATIENCE = 3  # steps in a row that gain little, after which they stop


def make_monotone(state: AdditiveState, signs: np.ndarray) -> None:
    """Move the state there. `signs` has the direction of each input, or 0."""
    constraints = _Constraints(state, np.append(0, signs))
    last, quiet = np.zeros_like(state.theta), 0
    for k in range(_STEPS):
        gradient, before = state.gradient + state.prior_gradient(state.theta), state.theta.copy()
        target = constraints.nearest(before + _MOMENTUM * last - constraints.solve(gradient))
        gain = state.step(target - before, gradient, least=0 if k else 1, most=1)
        last = (state.theta - before) * (k > 0)
        quiet = quiet + 1 if k and state.is_enough(_PATIENCE * gain) else 0
        if quiet == _PATIENCE:
            return


class _Constraints:
    """A block for each constrained curve with its line and tails, and for each other constrained input.

    Arrays are (blocks, constraints, ...), and a constraint says that a rise must not be negative.
    """

    def __init__(self, state: AdditiveState, signs: np.ndarray) -> None:
        self._state, curves = state, state.curves
        own = signs[curves.places[:, 0]] != 0
        self._direct = np.flatnonzero(signs[: state.n_direct])
        single = np.setdiff1d(self._direct, curves.lines[own])[:, None]
        size, n_lines = curves.rises.shape[1:]
        ramps = np.vstack([curves.places[own], np.zeros((len(single), size), int)])
        lines = np.vstack([curves.lines[own], np.pad(single, [(0, 0), (0, n_lines - 1)])])
        self._places = np.hstack([ramps, lines])
        rises = np.zeros((len(ramps), size, size + n_lines))
        if state.curve_prior is not None:
            rises[: own.sum(), :, :size] = np.diff(state.curve_prior.basis.heights[own], axis=1)
        rises[: own.sum(), :, size:], rises[own.sum() :, 0, size] = curves.rises[own], 1
        rises[: own.sum()] *= (curves.places[own] > 0)[:, :, None]
        self._rises = rises * signs[self._places][:, None]

        # The constrained inputs leave the ridge block, so that the metric links no two blocks.
        variance = state.variance[self._direct]
        self._gains = (variance / (1 + variance * state.information[self._direct]))[:, :, None]
        for f, ridge in enumerate(state.ridges):
            ridge.set_prior(state.variance[1 : state.n_direct, f] * (signs[1 : state.n_direct] == 0), 1.0)
        probes = np.zeros((*state.theta.shape[:2], size))
        probes[self._places] = self._rises.mT[:, :, None]
        probes[0] = 0
        self._moves = self.solve(probes)[self._places].swapaxes(1, 2)  # (blocks, folds, places, constraints)
        self._moves *= (self._places > 0)[:, None, :, None]
        gram = self._rises[:, None] @ self._moves
        self._sizes = np.sqrt(np.diagonal(gram, axis1=2, axis2=3).clip(1e-300))
        gram = gram / self._sizes[..., None] / self._sizes[:, :, None]
        self._roots = np.linalg.cholesky(gram + 1e-9 * np.eye(size))
        self._inverse_roots = np.linalg.inv(self._roots)

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        solved = self._state.solve(gradient)
        solved[self._direct] = self._gains * gradient[self._direct]
        return solved

    def nearest(self, theta: np.ndarray) -> np.ndarray:
        """The nearest coordinates that meet the constraints. It overwrites its argument."""
        slack = self._rises[:, None] @ theta[self._places].swapaxes(1, 2) / self._sizes[..., None]
        multipliers, targets = np.zeros_like(slack), -self._inverse_roots @ slack
        for b, f, m in zip(*np.nonzero((slack < 0).any(axis=2)), strict=True):
            multipliers[b, f, :, m] = nnls(self._roots[b, f].T, targets[b, f, :, m], maxiter=10_000)[0]
        theta[self._places] += (self._moves @ (multipliers / self._sizes[..., None])).swapaxes(1, 2)
        return theta
