"""How much each column moves the predictions."""

from typing import Any

import numpy as np

from normnet.model import Predictor, dense
from normnet.network import ACTIVATIONS, Network, derivative


def importances(predictor: Predictor, values: Any) -> np.ndarray:
    """Each column's share of the root mean square of (gradient x centred input), summed over its inputs.

    For a linear model that is |coefficient| x standard deviation. `values` holds every training column.
    """
    shares, positions = np.zeros(predictor.n_columns), [column.position for column in predictor.columns]
    if not len(predictor.features):
        return shares
    inputs = dense(predictor.features(values[:, positions]))
    # Random signs add the outputs' effects in quadrature, in one backward pass.
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(inputs), predictor.network.n_outputs))
    effects = _input_gradient(predictor.network, inputs, signs) * (inputs - inputs.mean(axis=0))
    order = np.argsort(predictor.features.source, kind="stable")
    used, starts = np.unique(predictor.features.source[order], return_index=True)
    sizes = np.linalg.norm(np.add.reduceat(effects.T[order], starts), axis=1)
    # A column in use never scores exactly 0, even if none of these rows shows its effect.
    shares[np.take(positions, used)] = np.maximum(sizes, 1e-12 * (sizes.max() or 1.0))
    return shares / shares.sum()


def _input_gradient(network: Network, inputs: np.ndarray, delta: np.ndarray) -> np.ndarray:
    units = [inputs]
    for weight, bias, activated, skip in network.layers:
        z = units[-1] @ weight.T + bias + (units[-2] if skip else 0)
        units.append(ACTIVATIONS[network.activation](z) if activated else z)
    bypass: Any = 0.0
    for (weight, _, activated, skip), h in zip(network.layers[::-1], units[::-1], strict=False):
        if activated:
            delta = delta * derivative(network.activation, h)
        delta, bypass = delta @ weight + bypass, delta if skip else 0.0
    return delta
