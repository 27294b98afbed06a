"""Changes that can take a plain network out of a local minimum. Each returns a new start, or None."""

import numpy as np

from normnet.network import Network, is_homogeneous
from normnet.solver.search import best_units, unit_values, with_constant
from normnet.solver.trainer import Trainer


def _parameters(network: Network) -> tuple[list[np.ndarray], list[np.ndarray]]:
    return [np.array(x) for x in network.weights], [np.array(x) for x in network.biases]


def with_new_unit(trainer: Trainer) -> Network | None:
    """Add the unit that best matches the residuals, on an unused unit of each layer. None if one is full."""
    network, problem, shape = trainer.network, trainer.problem, trainer.shape
    live = network.live_units()[1:-1]
    if any(mask.all() for mask in live):
        return None
    X = with_constant(problem.rows.matrix(problem.order), shape.bias)
    residuals = trainer.residuals() * problem.unit_weights[problem.order, None]
    depth = len(live)
    w = best_units(X, residuals[None], activation=shape.activation, depth=depth).weights[0]
    h = unit_values(X, w, shape.activation, depth)
    out = h @ residuals / max(h @ h, 1e-300) / 2
    # Homogeneous units may share their size among the layers; constrained ones need room in the ball.
    share = float(np.abs(out).max() or 1.0) ** (1 / (depth + 1)) if is_homogeneous(shape.activation) else 0.2
    (weights, biases), slots = _parameters(network), [int(np.argmin(mask)) for mask in live]
    weights[0][slots[0]] = share * w[: network.n_inputs]
    biases[0][slots[0]] = share * w[-1] * shape.bias
    for k in range(1, depth):
        weights[k][slots[k], slots[k - 1]] = share
    weights[-1][:, slots[-1]] = out / share**depth
    return network.with_parameters(weights, biases)


def with_units_merged(trainer: Trainer) -> Network | None:
    """Merge the two first-layer units that are most alike, which lowers a product of norms."""
    network, live = trainer.network, np.flatnonzero(trainer.network.live_units()[1])
    if len(live) < 2:
        return None
    weights, biases = _parameters(network)
    incoming = np.column_stack([weights[0], biases[0]])[live]
    lengths = np.linalg.norm(incoming, axis=1)
    outgoing = weights[1][:, live] * lengths
    agreement = (1 + incoming @ incoming.T / np.outer(lengths, lengths)) * np.sign(outgoing.T @ outgoing)
    np.fill_diagonal(agreement, -np.inf)
    pair = list(np.unravel_index(agreement.argmax(), agreement.shape))
    shares = np.linalg.norm(outgoing[:, pair], axis=0)
    merged, (kept, gone) = (shares / shares.sum() / lengths[pair]) @ incoming[pair], live[pair]
    size = lengths[pair].mean()
    weights[0][kept], biases[0][kept] = size * merged[:-1], size * merged[-1]
    weights[1][:, kept] = outgoing[:, pair].sum(axis=1) / size
    weights[0][gone] = biases[0][gone] = weights[1][:, gone] = 0
    return network.with_parameters(weights, biases)


def deepened(shallow: Network, deep: Network) -> Network | None:
    """Write a network with one hidden layer in the shape of `deep`. None if that is too narrow.

    Each output's positive terms pass through one unit of every later layer, and its negative terms another.
    """
    channels = np.vstack([np.maximum(shallow.weights[1], 0), np.maximum(-shallow.weights[1], 0)])
    signs = np.hstack([np.eye(shallow.n_outputs), -np.eye(shallow.n_outputs)])
    used = np.flatnonzero(channels.any(axis=1))
    if not 0 < len(used) <= min(deep.hidden[1:]):
        return None
    weights, biases = [0 * x for x in deep.weights], [0 * x for x in deep.biases]
    weights[0], biases[0], biases[-1] = shallow.weights[0], shallow.biases[0], shallow.biases[1]
    weights[1][: len(used)] = channels[used]
    for weight in weights[2:-1]:
        weight[: len(used), : len(used)] = np.eye(len(used))
    weights[-1][:, : len(used)] = signs[:, used]
    return deep.with_parameters(weights, biases)
