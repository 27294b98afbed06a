"""How much each column moves the predictions."""

from typing import Any

import numpy as np

from normnet.model import Predictor, dense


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
    network = predictor.network
    gradient = network.backward(network.activations(inputs), signs)[0] @ network.weights[0]
    effects = gradient * (inputs - inputs.mean(axis=0))
    order = np.argsort(predictor.features.source, kind="stable")
    used, starts = np.unique(predictor.features.source[order], return_index=True)
    sizes = np.linalg.norm(np.add.reduceat(effects.T[order], starts), axis=1)
    # A column in use never scores exactly 0, even if none of these rows shows its effect.
    shares[np.take(positions, used)] = np.maximum(sizes, 1e-12 * (sizes.max() or 1.0))
    return shares / shares.sum()
