"""Pruning by Hassibi and Stork's Optimal Brain Surgeon, with a refit after each round."""

from collections.abc import Iterator

import numpy as np

from normnet.certify.occam.blueprint import layer_role
from normnet.certify.occam.curvature import ForwardPass, Objective, from_matrices, matrices
from normnet.certify.occam.draft import Draft
from normnet.network import Network
from normnet.solver.surgeon import Surgeon

_PRUNED_SHARE = 0.25  # the share of the bits that each round of pruning aims to remove
_RIDGE = 2.0  # in units of the prior that the weights' own size suggests
_SURGERY_DAMPING = 0.05  # without it, pruning would rescale a unit to zero, which looks free but kills it
_INPUT_COST = 3.0  # naming and scaling an input takes about the bits of this many weights
_FIRST_STEPS, _STEPS = 8, 3  # Gauss-Newton steps in the first refit, and in each later one


def pruned_drafts(draft: Draft, objective: Objective, most: int) -> Iterator[Draft]:
    """Yield ever smaller refitted drafts, from at most `most` weights down to a constant."""
    while draft.network.n_weights > most:
        draft = _prune_by_diagonal(draft, objective, max(most, int(0.7 * draft.network.n_weights)))
    ridges, steps = _ridges(draft.network, objective.n_units), _FIRST_STEPS
    while True:
        free = _FreeWeights(draft.network)
        weights, curvature = _refit(free, draft.design, objective, free.ridge(ridges), steps)
        yield draft.with_network(free.network(weights))
        if not draft.inputs:
            return
        weights = _prune(weights, curvature, free.take(_savings(draft)))
        draft, steps = draft.with_network(free.network(weights)), _STEPS


def _ridges(network: Network, n_units: int) -> dict[str, float]:
    """Return a ridge penalty for each role of layer, from a Gaussian prior as wide as its weights.

    The penalty keeps the weights small, because large ones take more bits.
    """
    roles = [layer_role(k, len(network.layers)) for k in range(len(network.layers))]
    ridges = {}
    for role in roles:
        weights = np.concatenate(
            [x[x != 0] for x, its in zip(network.weights, roles, strict=True) if its == role]
        )
        ridges[role] = _RIDGE * len(weights) / (n_units * max(weights @ weights, 1e-200))
    return ridges


class _FreeWeights:
    """A network's non-zero weights, and its intercepts, as one vector."""

    def __init__(self, network: Network) -> None:
        self._like, self._matrices = network, matrices(network)
        masks = [matrix != 0 for matrix in self._matrices]
        masks[-1][:, -1] = True
        self.places = [np.nonzero(mask) for mask in masks]
        self.start = self.take(self._matrices)

    def take(self, per_layer: list[np.ndarray]) -> np.ndarray:
        """Return the free weights' entries of matrices shaped like the network's, as one vector."""
        return np.concatenate([matrix[at] for matrix, at in zip(per_layer, self.places, strict=True)])

    def network(self, weights: np.ndarray) -> Network:
        """Return the network that has these free weights."""
        joined = [np.zeros_like(matrix) for matrix in self._matrices]
        parts = np.split(weights, np.cumsum([len(rows) for rows, _ in self.places])[:-1])
        for matrix, at, part in zip(joined, self.places, parts, strict=True):
            matrix[at] = part
        return from_matrices(self._like, joined)

    def ridge(self, per_role: dict[str, float]) -> np.ndarray:
        """Return the ridge penalty of each free weight, which is 0 for the intercepts."""
        ridges = [
            np.full(x.shape, per_role[layer_role(k, len(self.places))]) for k, x in enumerate(self._matrices)
        ]
        ridges[-1][:, -1] = 0
        return self.take(ridges)

    def derivatives(self, forward: ForwardPass, objective: Objective) -> tuple[np.ndarray, np.ndarray]:
        """Return the smooth loss's gradient and its Gauss-Newton matrix."""
        backward, probes = map(forward.backward, objective.gradients(forward.scores))
        inputs = forward.inputs()
        gradient = self.take([delta.T @ h for delta, h in zip(backward, inputs, strict=True)])
        layers = zip(probes, inputs, self.places, strict=True)
        jacobian = np.vstack(
            [probe.T.copy()[rows] * h.T.copy()[columns] for probe, h, (rows, columns) in layers]
        )
        return gradient, jacobian @ jacobian.T


def _refit(
    free: _FreeWeights, design: np.ndarray, objective: Objective, ridge: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Refit the free weights by Levenberg-Marquardt steps. Return them and the last curvature matrix."""
    damping = 1e-3

    def evaluate(weights: np.ndarray) -> tuple[float, ForwardPass]:
        forward = ForwardPass.of(free.network(weights), design)
        return objective.smooth(forward.scores) + ridge @ weights**2 / 2, forward

    weights = free.start
    value, forward = evaluate(weights)
    for _ in range(steps):
        gradient, curvature = free.derivatives(forward, objective)
        diagonal = curvature.diagonal() + ridge
        diagonal[diagonal == 0] = 1
        np.fill_diagonal(curvature, diagonal * (1 + 1e-6))
        for _ in range(4):
            step = np.linalg.solve(curvature + np.diag(damping * diagonal), gradient + ridge * weights)
            lower, moved = evaluate(weights - step)
            damping *= 0.2 if lower < value else 10
            if lower < value:
                weights, value, forward = weights - step, lower, moved
                break
    return weights, curvature


def _prune(weights: np.ndarray, curvature: np.ndarray, savings: np.ndarray) -> np.ndarray:
    """Zero, one by one, the weights that add least loss per bit saved, adjusting the others to compensate."""
    inverse = np.linalg.inv(curvature + np.diag(_SURGERY_DAMPING * curvature.diagonal()))
    return Surgeon(weights, inverse).remove(savings, savings, _PRUNED_SHARE * len(weights))


def _savings(draft: Draft) -> list[np.ndarray]:
    """Estimate the bits saved by removing each weight, in units of one weight's bits.

    A weight saves its own bits, and its share of those of the unit or input that it reads.
    """
    savings, upstream = [], np.array([_INPUT_COST + len(x.level) for x in draft.inputs])
    for matrix in matrices(draft.network):
        links = matrix != 0
        shares = 1 + np.append(upstream, 0) / np.maximum(links.sum(axis=0), 1)
        savings.append(np.tile(shares, (len(matrix), 1)))
        upstream = links @ shares
    savings[-1][:, -1] = 0
    return savings


def _prune_by_diagonal(draft: Draft, objective: Objective, keep: int) -> Draft:
    """Keep the `keep` most salient weights by the curvature's diagonal, where the full matrix is too big."""
    forward, joined = ForwardPass.of(draft.network, draft.design), matrices(draft.network)
    saliencies = [x**2 * curvature for x, curvature in zip(joined, forward.diagonal(objective), strict=True)]
    saliencies[-1][:, -1] = np.inf
    least = np.sort(np.concatenate([saliency.ravel() for saliency in saliencies]))[-keep - 1]
    for matrix, saliency, h in zip(joined, saliencies, forward.inputs(), strict=True):
        removed = matrix * (saliency <= least)
        matrix -= removed
        matrix[:, -1] += (removed @ h.mean(axis=0)) * (saliency[:, -1] > least)
    return draft.with_network(from_matrices(draft.network, joined))
