"""Sums of networks: joining several parts into one network, and taking its linear part out again."""

from collections.abc import Sequence

import numpy as np

from normnet.network.activations import NEGATIVE_SLOPES, Activation, activation_of
from normnet.network.architectures import PlainNetwork
from normnet.network.chain import Network

_TOLERANCE = 1e-12  # two units count as opposite if they differ by no more than rounding

_Affine = tuple[np.ndarray, np.ndarray]  # one layer's weight and bias


def add_networks(parts: Sequence[PlainNetwork], coefficients: Sequence[float] | None = None) -> PlainNetwork:
    """One network that computes the sum of `coefficients[k] * parts[k](X)`.

    The parts' hidden units stand side by side, in the order given, and the sum of the linear parts comes
    last. A part with fewer layers than the deepest passes each output z through the remaining layers as two
    units, z and -z. That needs ReLU in every layer, or leaky ReLU in every layer.

    Parameters
    ----------
    parts : sequence of PlainNetwork
        They share their inputs and outputs, and those with hidden layers share their activation.
    coefficients : sequence of float, optional
        One for each part, 1 by default. A part whose coefficient is 0 is left out.

    Returns
    -------
    PlainNetwork
        As deep as the deepest part that is kept.

    Examples
    --------
    >>> line, hinge = PlainNetwork([[[2.0]]]), PlainNetwork([[[1.0]], [[1.0]]])
    >>> add_networks([line, hinge], [1, 10])([[-1], [1]]).ravel()
    array([-2., 12.])
    """
    if coefficients is None:
        coefficients = [1.0] * len(parts)
    _check_parts(parts, coefficients)
    terms = [(float(c), part) for c, part in zip(coefficients, parts, strict=True) if c != 0]
    intercept, slopes = np.zeros(parts[0].n_outputs), np.zeros((parts[0].n_outputs, parts[0].n_inputs))
    chains, activations = [], set()
    for coefficient, part in terms:
        intercept += coefficient * part.biases[-1]
        if part.hidden:
            hidden = [(layer.weight, layer.bias) for layer in part.layers[:-1]]
            chains.append((hidden, coefficient * part.weights[-1]))
            activations.add(part.activation)
        else:
            slopes += coefficient * part.weights[0]
    if not chains:
        return PlainNetwork([slopes], [intercept], activation_of(parts[0].activation, 0))
    if len(activations) > 1:
        raise ValueError(f"the parts must share one activation, but they have {sorted(activations, key=str)}")
    activation, depth = activations.pop(), max(len(hidden) for hidden, _ in chains)
    if slopes.any():
        chains.append(([], slopes))
    chains = [_deepen(hidden, last, depth, activation) for hidden, last in chains]
    layers = [[hidden[k] for hidden, _ in chains] for k in range(depth)]
    weights = [np.vstack([weight for weight, _ in layers[0]])]
    weights += [_block_diagonal([weight for weight, _ in layer]) for layer in layers[1:]]
    biases = [np.concatenate([bias for _, bias in layer]) for layer in layers]
    return PlainNetwork([*weights, np.hstack([last for _, last in chains])], [*biases, intercept], activation)


def split_linear(network: Network, bounds: np.ndarray | None = None) -> tuple[PlainNetwork, Network]:
    """The linear part of a network and the rest, whose outputs add up to the network's.

    The linear part holds the intercept and every pair of units z and -z that `add_networks` made, also
    after the units have been rescaled. If there is no such pair, its weights are zero.

    Parameters
    ----------
    network : PlainNetwork or ResidualNetwork
    bounds : ndarray of shape (2, inputs), optional
        The least and greatest value of each input. With them, the linear part also holds every unit that
        is on, or off, for all such inputs, and the two parts add up to the network only within these bounds.

    Returns
    -------
    linear : PlainNetwork
        It has one matrix.
    rest : Network
        It has the same inputs and layers as `network`, and no intercept or dead units.

    Examples
    --------
    >>> line, hinge = PlainNetwork([[[2.0]]]), PlainNetwork([[[1.0]], [[1.0]]])
    >>> linear, rest = split_linear(add_networks([line, hinge]))
    >>> linear.weights, rest.hidden
    ([array([[2.]])], (1,))
    """
    weights, biases = network.weights, network.biases
    last = np.array(weights[-1])
    affine = np.zeros((network.n_outputs, network.n_inputs + 1))
    affine[:, -1] = biases[-1]
    if len(weights) == 1:
        affine[:, :-1], last = last, np.zeros_like(last)
    elif isinstance(network, PlainNetwork) and network.activation in NEGATIVE_SLOPES:
        gain = 1 + NEGATIVE_SLOPES[str(network.activation)] ** len(network.hidden)
        units, rows = _relayed_units(network)
        for i, j, ratio in _opposite_rows(rows):
            outgoing, opposite = last[:, units[i]], last[:, units[j]]
            if np.allclose(outgoing, -ratio * opposite, rtol=_TOLERANCE, atol=0):
                affine += gain * np.outer(outgoing, rows[i])
                last[:, units[[i, j]]] = 0
        if bounds is not None:
            units, rows = _linear_units(network, bounds)
            affine += last[:, units] @ rows
            last[:, units] = 0
    rest, kept = network.with_parameters([*weights[:-1], last], [*biases[:-1], None]).compact()
    first = np.zeros((len(rest.weights[0]), network.n_inputs))
    first[:, kept] = rest.weights[0]
    linear = PlainNetwork([affine[:, :-1]], [affine[:, -1]], activation_of(network.activation, 0))
    return linear, rest.with_parameters([first, *rest.weights[1:]], rest.biases)


def _check_parts(parts: Sequence[PlainNetwork], coefficients: Sequence[float]) -> None:
    if len(parts) == 0 or len(parts) != len(coefficients):
        raise ValueError(f"expected parts with a coefficient each, not {len(parts)} and {len(coefficients)}")
    for part in parts:
        if not isinstance(part, PlainNetwork):
            raise TypeError(f"only a PlainNetwork can be added, not a {type(part).__name__}")
        if (part.n_inputs, part.n_outputs) != (parts[0].n_inputs, parts[0].n_outputs):
            raise ValueError(f"the parts must share their inputs and outputs, unlike {parts[0]} and {part}")


def _deepen(
    hidden: list[_Affine], last: np.ndarray, depth: int, activation: Activation
) -> tuple[list[_Affine], np.ndarray]:
    """The same function as `hidden` layers and the `last` matrix, with `depth` hidden layers."""
    extra = depth - len(hidden)
    if not extra:
        return hidden, last
    if activation not in NEGATIVE_SLOPES:
        raise ValueError(f"with activation {activation!r} the parts must be equally deep")
    used = last.any(axis=1)
    pairs = np.vstack([last[used], -last[used]])
    zeros, outputs = np.zeros(len(pairs)), np.eye(len(last))[:, used]
    relays = [(np.eye(len(pairs)), zeros)] * (extra - 1)
    # After k layers the two units differ by (1 + slope ** k) z.
    gain = 1 + NEGATIVE_SLOPES[str(activation)] ** extra
    return [*hidden, (pairs, zeros), *relays], np.hstack([outputs, -outputs]) / gain


def _block_diagonal(blocks: list[np.ndarray]) -> np.ndarray:
    matrix, row, column = np.zeros(np.sum([block.shape for block in blocks], axis=0)), 0, 0
    for block in blocks:
        matrix[row : row + block.shape[0], column : column + block.shape[1]] = block
        row, column = row + block.shape[0], column + block.shape[1]
    return matrix


def _relayed_units(network: PlainNetwork) -> tuple[np.ndarray, np.ndarray]:
    """The last hidden units that only pass on one first-layer unit, and its weights and bias, to scale."""
    first = network.layers[0]
    origin, scale = np.arange(len(first.bias)), np.ones(len(first.bias))
    for weight, bias, _, _ in network.layers[1:-1]:
        if not weight.size:
            return np.zeros(0, np.int64), np.zeros((0, network.n_inputs + 1))
        relays = (np.count_nonzero(weight, axis=1) == 1) & (bias == 0)
        source = weight.argmax(axis=1)
        origin, scale = origin[source], np.where(relays, weight.max(axis=1).clip(0) * scale[source], 0)
    rows = scale[:, None] * np.column_stack([first.weight, first.bias])[origin]
    units = np.flatnonzero(rows.any(axis=1))
    return units, rows[units]


def _linear_units(network: PlainNetwork, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The last hidden units that are linear in inputs within the bounds, and their weights and bias."""
    first, (low, high) = network.layers[0], np.column_stack([bounds, np.ones(2)])
    rows, is_linear = np.column_stack([first.weight, first.bias]), np.ones(len(first.bias), bool)

    def never_negative(rows: np.ndarray) -> np.ndarray:
        least = rows * np.select([rows > 0, rows < 0], [low, high])
        return least.sum(axis=1) >= -_TOLERANCE * np.abs(least).sum(axis=1, where=np.isfinite(least))

    for k, (weight, bias, _, _) in enumerate(network.layers[:-1]):
        if k:
            rows, is_linear = weight @ rows, np.count_nonzero(weight[:, ~is_linear], axis=1) == 0
            rows[:, -1] += bias
        is_on = never_negative(rows)
        is_linear &= is_on | never_negative(-rows)
        rows[~is_on] *= NEGATIVE_SLOPES[str(network.activation)]
    return np.flatnonzero(is_linear), rows[is_linear]


def _opposite_rows(rows: np.ndarray) -> list[tuple[int, int, float]]:
    """Each (i, j, ratio) with rows[j] = -ratio * rows[i] and a positive ratio."""
    lengths = np.abs(rows).sum(axis=1)
    directions = rows / lengths[:, None]
    # One projection rules out nearly all pairs, so that few rows are compared in full.
    projection = directions @ np.cos(np.arange(rows.shape[1]))
    candidates = np.argwhere(np.triu(np.abs(projection[:, None] + projection) <= _TOLERANCE, 1))
    return [
        (i, j, lengths[j] / lengths[i])
        for i, j in candidates.tolist()
        if np.allclose(directions[i], -directions[j], rtol=_TOLERANCE, atol=0)
    ]
