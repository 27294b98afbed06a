"""Rescalings of a ReLU network's weights that leave its function unchanged.

Norms are those of `norms.layer_norms`. The first layer's bias counts as one more input column, and the
intercept is left alone.
"""

import warnings
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from normnet.network.activations import is_homogeneous
from normnet.network.architectures import PlainNetwork
from normnet.network.chain import Network
from normnet.norms import layer_norms, norm_per_layer

N = TypeVar("N", bound=Network)

_MAX_SWEEPS = 20_000


def rescale_units(network: N, scales: Sequence[ArrayLike]) -> N:
    """Multiply each unit's incoming weights and bias by a scale, and divide its outgoing weights by it.

    Parameters
    ----------
    network : Network
        A ReLU or leaky ReLU network.
    scales : sequence of float or array-like
        For each hidden layer or block, a positive number, or one for each unit.

    Returns
    -------
    Network
        A network of the same kind, with the same function.

    Examples
    --------
    >>> rescale_units(PlainNetwork([[[1]], [[6]]]), [2]).weights
    [array([[2.]]), array([[3.]])]
    """
    _check_homogeneous(network)
    if len(scales) != len(network.hidden):
        raise ValueError(f"{len(network.hidden)} hidden layers need as many scales, not {len(scales)}")
    weights, biases = network.weights, network.biases
    hidden = [k for k, layer in enumerate(network.layers) if layer.activated]
    for k, values in zip(hidden, scales, strict=True):
        scale = np.broadcast_to(np.asarray(values, dtype=np.float64), biases[k].shape)
        if not (scale > 0).all():
            raise ValueError("scales must be positive")
        weights[k], biases[k] = scale[:, None] * weights[k], scale * biases[k]
        weights[k + 1] = weights[k + 1] / scale
    return network.with_parameters(weights, biases)


def normalize_inner(network: PlainNetwork, norm: str | Sequence[str] = "connection") -> PlainNetwork:
    """Rescale a network so that every inner layer has norm 1.

    This turns a solution of the sparsity paper's (4) into one of (3).

    Parameters
    ----------
    network : PlainNetwork
        A ReLU or leaky ReLU network with no biases but its first layer's and its intercept.
    norm : {"connection", "node"} or sequence of them, default "connection"
        The l1 norm or the group norm, for all matrices or for each.

    Returns
    -------
    PlainNetwork
        The same function. Its last layer's norm is the product of the original norms.

    Examples
    --------
    >>> normalize_inner(PlainNetwork([[[2]], [[8]]])).weights
    [array([[1.]]), array([[16.]])]
    """
    logs = _log_layer_norms(network, norm)
    return _intercept_only(network) if logs is None else _scale_layers(network, -logs[:-1])


def balance_layers(network: PlainNetwork, norm: str | Sequence[str] = "connection") -> PlainNetwork:
    """Rescale a network so that all layers have one norm, as solutions of (5) do (Proposition 1).

    Parameters
    ----------
    network : PlainNetwork
        A ReLU or leaky ReLU network with no biases but its first layer's and its intercept.
    norm : {"connection", "node"} or sequence of them, default "connection"
        The l1 norm or the group norm, for all matrices or for each.

    Returns
    -------
    PlainNetwork
        The same function. Each layer's norm is the geometric mean of the original norms.

    Examples
    --------
    >>> balance_layers(PlainNetwork([[[2]], [[8]]])).weights
    [array([[4.]]), array([[4.]])]
    """
    logs = _log_layer_norms(network, norm)
    return _intercept_only(network) if logs is None else _scale_layers(network, logs.mean() - logs[:-1])


def optimal_rescaling(
    network: PlainNetwork, norm: str | Sequence[str] = "connection", *, tolerance: float = 1e-8
) -> PlainNetwork:
    """Rescale each unit so that both the product and the sum of the layer norms are least.

    The problem is convex in the logs of the scales, and is solved by sweeps over the layers.

    Parameters
    ----------
    network : PlainNetwork
        A ReLU or leaky ReLU network with no biases but its first layer's and its intercept.
    norm : {"connection", "node"} or sequence of them, default "connection"
        The l1 norm or the group norm, for all matrices or for each.
    tolerance : float, default 1e-08
        The sweeps end when no log of a scale changes by more than this.

    Returns
    -------
    PlainNetwork
        The same function, with balanced layers and with zeros for its dead units. `normalize_inner` of it is
        feasible for (3) or (6).

    Examples
    --------
    >>> layer_norms(optimal_rescaling(PlainNetwork([[[3, -1], [-4, 0]], [[1, -4]]]))).round(3)
    array([6., 6.])
    """
    _log_layer_norms(network, norm)
    network = balance_layers(_without_dead_weights(network), norm)
    if not network.hidden:
        return network
    names = norm_per_layer(norm, len(network.layers))
    matrices = [np.column_stack([network.weights[0], network.biases[0]]), *map(np.array, network.weights[1:])]
    for _ in range(_MAX_SWEEPS):
        if _sweep(matrices, names) <= tolerance:
            break
    else:
        warnings.warn(f"rescaling had not converged after {_MAX_SWEEPS} sweeps", RuntimeWarning, stacklevel=2)
    weights, biases = [matrices[0][:, :-1], *matrices[1:]], [matrices[0][:, -1], *network.biases[1:]]
    return balance_layers(network.with_parameters(weights, biases), norm)


def _sweep(matrices: list[np.ndarray], names: list[str]) -> float:
    """Lower the sum of the norms in place, a hidden layer at a time, and return the largest |log scale|."""
    largest = 0.0
    for k in range(len(matrices) - 1):
        into, out_of = matrices[k], matrices[k + 1]
        outgoing = np.linalg.norm(out_of, 1 if names[k + 1] == "connection" else 2, axis=0)
        if names[k] == "connection":
            incoming, power = np.abs(into).sum(axis=1), 1 / 2
        else:  # the square root of each column's squares lies below its tangent, which is minimised instead
            columns = np.linalg.norm(into, axis=0)
            incoming, power = into**2 @ (1 / np.where(columns > 0, columns, 1)), 1 / 3
        live = (incoming > 0) & (outgoing > 0)
        scale = np.divide(outgoing, incoming, out=np.ones(len(into)), where=live) ** power
        into *= scale[:, None]
        out_of /= scale
        largest = max(largest, np.abs(np.log(scale)).max(initial=0.0))
    return largest


def _check_homogeneous(network: Network) -> None:
    if not is_homogeneous(network.activation) and network.hidden:
        raise ValueError("rescaling changes the function of a network with tanh; it needs ReLU or leaky ReLU")


def _log_layer_norms(network: PlainNetwork, norm: str | Sequence[str]) -> np.ndarray | None:
    """Check that the network can be rescaled. Return its log layer norms, or None if a layer is zero."""
    if not isinstance(network, PlainNetwork):
        raise TypeError(f"expected a PlainNetwork, not {type(network).__name__}; path norms ignore rescaling")
    _check_homogeneous(network)
    if any(bias.any() for bias in network.biases[1:-1]):
        raise ValueError(
            "with biases past the first layer, scale cannot move freely between layers; "
            "`norms.bias_free_matrices` gives an equivalent network without them"
        )
    norms = layer_norms(network, norm)
    return np.log(norms) if norms.all() else None


def _scale_layers(network: PlainNetwork, inner_logs: np.ndarray) -> PlainNetwork:
    """Multiply the inner layers by exp(`inner_logs`), and divide the last by the product of those."""
    factors = np.exp([*inner_logs, -inner_logs.sum()])
    weights = [factor * weight for factor, weight in zip(factors, network.weights, strict=True)]
    return network.with_parameters(weights, [factors[0] * network.biases[0], *network.biases[1:]])


def _intercept_only(network: PlainNetwork) -> PlainNetwork:
    weights = [np.zeros_like(weight) for weight in network.weights]
    return network.with_parameters(weights, [*[None] * len(network.hidden), network.biases[-1]])


def _without_dead_weights(network: PlainNetwork) -> PlainNetwork:
    live = network.live_units()
    weights = [weight * np.outer(live[k + 1], live[k]) for k, weight in enumerate(network.weights)]
    return network.with_parameters(weights, [bias * live[k + 1] for k, bias in enumerate(network.biases)])
