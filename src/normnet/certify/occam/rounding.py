"""Quantisation of a draft's weights to small integers, with a grid for each layer."""

from collections.abc import Sequence

import numpy as np

from normnet.certify.occam.blueprint import Blueprint, CodedLayer
from normnet.certify.occam.curvature import ForwardPass, Objective, from_matrices, matrices
from normnet.certify.occam.draft import LARGEST, Draft
from normnet.network import Network, PlainNetwork, ResidualNetwork, is_homogeneous
from normnet.network.rescale import rescale_units


class Rounding:
    """Rounds one draft at any choice of `exponents`, the base-2 logs of the layers' grid steps."""

    def __init__(self, draft: Draft, objective: Objective) -> None:
        self.draft = draft
        self._network = _equalised(draft)
        forward = ForwardPass.of(self._network, draft.design)
        self._matrices = matrices(self._network)
        self._feedback = [_feedback(h) for h in forward.values[:-1]]
        self._means = [h.mean(axis=0) for h in forward.values[:-1]]
        # A step s adds s^2 h / 24 to the loss where the curvature is h, and halving it costs log(2) / n
        # on about the same scale. The sum is least at s^2 = 12 / (n h).
        curvatures = zip(forward.diagonal(objective), self._matrices, strict=True)
        steps = [np.sqrt(12 / objective.n_units / max(_mean_where(h, x != 0), 1e-300)) for h, x in curvatures]
        largest = [np.abs(x).max(initial=0) or 1 for x in self._matrices]
        self.exponents = np.rint(np.log2(np.minimum(steps, largest))).astype(int)

    def __call__(self, exponents: Sequence[int]) -> tuple[Blueprint, np.ndarray]:
        """Return the blueprint, without its link and cap, and its scores on the draft's rows."""
        parts = zip(self._matrices, exponents, self._feedback, self._means, strict=True)
        rounded = [_round_layer(np.ldexp(matrix, -e), feedback, mean) for matrix, e, feedback, mean in parts]
        integers, kept = from_matrices(self._network, rounded).compact()
        layers = [_coded(x.weight, x.bias, int(e)) for x, e in zip(integers.layers, exponents, strict=True)]
        inputs = tuple(self.draft.inputs[k] for k in kept)
        blueprint = Blueprint(
            inputs, tuple(layers), isinstance(integers, ResidualNetwork), integers.activation
        )
        return blueprint, blueprint.network()(self.draft.design[:, kept])


def _mean_where(values: np.ndarray, mask: np.ndarray) -> float:
    return float(values[mask].mean()) if mask.any() else 1.0


def _equalised(draft: Draft) -> Network:
    """Rescale the network so that all units of a layer have outgoing weights of one length.

    One grid then suits the whole layer. That length is a power of 2, so the weights into a single output cost
    only one bit each, their sign.
    """
    network = draft.network
    if not isinstance(network, PlainNetwork) or not is_homogeneous(network.activation) or not network.hidden:
        return network
    scales = [np.ones(network.n_outputs)]
    hidden = ForwardPass.of(network, draft.design).values[1:-1]
    for weight, h in zip(network.weights[:0:-1], hidden[::-1], strict=True):
        lengths = np.linalg.norm(weight * scales[-1][:, None], axis=0)
        lengths[lengths == 0] = 1
        size = np.sqrt(np.mean((h * lengths) ** 2)) if h.size else 1
        scales.append(lengths / 2 ** np.rint(np.log2(size or 1)))
    return rescale_units(network, scales[:0:-1])


def _feedback(h: np.ndarray) -> np.ndarray:
    """Return the matrix whose row j says how the later weights best compensate for an error in weight j.

    This is the error feedback of Frantar et al.'s GPTQ.
    """
    centered = h - h.mean(axis=0)
    covariance = centered.T @ centered / len(h)
    covariance += np.diag(0.02 * covariance.diagonal() + 1e-9 * (np.trace(covariance) or 1))
    factor = np.linalg.cholesky(np.linalg.inv(covariance)).T
    return factor / factor.diagonal()[:, None]


def _round_layer(matrix: np.ndarray, feedback: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Round column by column, passing each error to the later columns and the bias. Zeros stay zero."""
    weight, is_used = matrix[:, :-1].T.copy(), matrix[:, :-1].T != 0
    for j, used in enumerate(is_used):
        rounded = np.rint(weight[j]) * used
        weight[j + 1 :] -= feedback[j, j + 1 :, None] * (weight[j] - rounded)
        weight[j] = rounded
    bias = np.rint(matrix[:, -1] + (matrix[:, :-1] - weight.T) @ mean)
    return np.column_stack([weight.T, bias]).clip(-LARGEST, LARGEST)


def _coded(weight: np.ndarray, bias: np.ndarray, exponent: int) -> CodedLayer:
    """Return the integer layer, with the power of 2 that all its weights share factored out."""
    rounded = weight.astype(np.int64)
    shared = int(np.bitwise_or.reduce(np.abs(rounded), axis=None, initial=0))
    shift = max(0, (shared & -shared).bit_length() - 1)
    return CodedLayer(rounded >> shift, bias.astype(np.int64), exponent, shift)
