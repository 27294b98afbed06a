"""The residual paper's constructions, which turn a two-layer network into a smaller or a deeper one.

Each takes a ReLU `PlainNetwork` with one hidden layer and one output, f(x) = sum_j a_j relu(b_j . x + c_j),
and keeps its intercept.
"""

import numpy as np

from normnet.checks import check_number
from normnet.network.architectures import PlainNetwork, ResidualNetwork


def two_layer_parts(network: PlainNetwork) -> tuple[np.ndarray, np.ndarray, float]:
    """Return a two-layer network's outer weights a_j, its rows (b_j, c_j), and its intercept."""
    plain = isinstance(network, PlainNetwork) and network.activation == "relu"
    if not (plain and len(network.hidden) == 1 and network.n_outputs == 1):
        raise ValueError(f"expected a ReLU PlainNetwork with one hidden layer and one output, not {network}")
    first, last = network.layers
    return last.weight[0], np.column_stack([first.weight, first.bias]), float(last.bias[0])


def sample_units(
    network: PlainNetwork, width: int, random_state: int | np.random.Generator | None = None
) -> PlainNetwork:
    """Approximate a two-layer network by a random sample of its units (Theorem 3.1).

    Units are drawn with replacement, in proportion to their path norms.

    Parameters
    ----------
    network : PlainNetwork
        A ReLU network with one hidden layer and one output.
    width : int
        The number of units to draw.
    random_state : int or Generator, optional
        The seed of the draws.

    Returns
    -------
    PlainNetwork
        It has the same path norm P. Where every |x_k| <= 1, its expected squared error is at most P^2 /
        `width`.

    Examples
    --------
    >>> sample_units(PlainNetwork([[[3, -1], [-4, 0]], [[1, -4]]]), width=5, random_state=0).hidden
    (5,)
    """
    check_number("width", width, 1, whole=True)
    outer, inner, intercept = _unit_length(network)
    total = np.abs(outer).sum()
    if total == 0:
        return PlainNetwork([np.zeros((width, network.n_inputs)), np.zeros(width)], [None, [intercept]])
    drawn = np.random.default_rng(random_state).choice(len(outer), width, p=np.abs(outer) / total)
    weights = [inner[drawn, :-1], np.sign(outer[drawn]) * total / width]
    return PlainNetwork(weights, [inner[drawn, -1], [intercept]])


def to_residual(network: PlainNetwork, blocks: int) -> ResidualNetwork:
    """Write a two-layer network as a residual network with the same function (Theorem 2.7).

    The skip stream holds the inputs and a running sum.

    Parameters
    ----------
    network : PlainNetwork
        A ReLU network with one hidden layer and one output.
    blocks : int
        The number of blocks, among which the units are divided.

    Returns
    -------
    ResidualNetwork
        Its weighted path norm is 3 times the path norm of `network`.

    Examples
    --------
    >>> to_residual(PlainNetwork([[[3, -1], [-4, 0]], [[1, -4]]]), blocks=2).hidden
    (1, 1)
    """
    check_number("blocks", blocks, 1, whole=True)
    outer, inner, intercept = two_layer_parts(network)
    outers, inners = _split_evenly(outer, blocks), _split_evenly(inner, blocks)
    d = network.n_inputs
    total = np.eye(1, d + 1, d)
    W = [np.column_stack([rows[:, :-1], np.zeros(len(rows))]) for rows in inners]
    U = [total.T * weights for weights in outers]
    biases = [None, *(bias for rows in inners for bias in (rows[:, -1], None)), [intercept]]
    return ResidualNetwork(np.eye(d + 1, d), W, U, total, biases)


def to_deep_plain(network: PlainNetwork, depth: int) -> PlainNetwork:
    """Write a two-layer network as a deep plain network (Appendix A.1, corrected).

    Each hidden layer holds a copy of x, its share of the units, and two sums of the earlier units. One sum is
    of the units with positive weights and one of the others, because a ReLU cannot carry a sign.

    Parameters
    ----------
    network : PlainNetwork
        A ReLU network with one hidden layer and one output.
    depth : int
        The number of matrices, at least 2.

    Returns
    -------
    PlainNetwork
        It has the same path norm, and the same function where x >= 0.

    Examples
    --------
    >>> to_deep_plain(PlainNetwork([[[3, -1], [-4, 0]], [[1, -4]]]), depth=3)([[1, 1]]).round(6)
    array([[2.]])
    """
    check_number("depth", depth, 2, whole=True)
    outer, inner, intercept = _unit_length(network)
    total = np.abs(outer).sum()
    # Splitting each unit's share evenly between its two sides keeps every operator norm near 1.
    roots = np.sign(outer) * np.sqrt(np.abs(outer) / (total or 1))
    shares, rows = _split_evenly(roots, depth - 1), _split_evenly(np.abs(roots)[:, None] * inner, depth - 1)
    d, k = network.n_inputs, shares.shape[1]
    fresh, sums = slice(d, d + k), slice(d + k, None)
    layers, biases = np.zeros((depth - 1, d + k + 2, d + k + 2)), np.zeros((depth - 1, d + k + 2))
    layers[:, :d, :d] = np.eye(d)
    layers[:, fresh, :d], biases[:, fresh] = rows[..., :-1], rows[..., -1]
    layers[1:, sums, sums] = np.eye(2)
    layers[1:, sums, fresh] = np.maximum(np.stack([shares[:-1], -shares[:-1]], axis=1), 0)
    output = total * np.concatenate([np.zeros(d), shares[-1], [1, -1]])
    return PlainNetwork([layers[0, :, :d], *layers[1:], output], [*biases, [intercept]])


def _unit_length(network: PlainNetwork) -> tuple[np.ndarray, np.ndarray, float]:
    """Return `two_layer_parts`, rescaled so that every row has an l1 norm of 1."""
    outer, inner, intercept = two_layer_parts(network)
    lengths = np.abs(inner).sum(axis=1)
    return outer * lengths, inner / np.where(lengths > 0, lengths, 1)[:, None], intercept


def _split_evenly(units: np.ndarray, n_groups: int) -> np.ndarray:
    """Split the units into `n_groups` equal groups along a new first axis, padded with zeros."""
    each = -(-len(units) // n_groups)
    padding = np.zeros((n_groups * each - len(units), *units.shape[1:]))
    return np.concatenate([units, padding]).reshape(n_groups, each, *units.shape[1:])
