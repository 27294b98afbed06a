"""A network as one flat vector and a table of integers: the form that compiled code reads.

Each layer is a row-major (1 + fan_in, fan_out) block whose first row is the bias, so a unit's outgoing
weights are contiguous. Units are numbered too: every layer's outputs, each preceded by a constant unit,
and last of all the network's inputs, preceded by theirs.
"""

from collections.abc import Sequence

import numpy as np

from normnet.network.chain import Layer, Network

# Columns of the layer table. IN numbers the constant before a layer's inputs, OUT its first own unit.
FAN_IN, FAN_OUT, START, STOP, IN, OUT, ACTIVATED, SKIP = range(8)


def layer_table(layers: Sequence[Layer]) -> np.ndarray:
    """Return a row of integers for each layer, with the columns that are named above."""
    rows, start, unit = [], 0, 0
    source = sum(len(layer.bias) + 1 for layer in layers)
    for weight, _, activated, skip in layers:
        fan_out, fan_in = weight.shape
        stop = start + (fan_in + 1) * fan_out
        rows.append((fan_in, fan_out, start, stop, source, unit + 1, activated, skip))
        start, source, unit = stop, unit, unit + fan_out + 1
    return np.array(rows, dtype=np.int64)


def blocks(vector: np.ndarray, table: np.ndarray) -> list[np.ndarray]:
    """Return a (1 + fan_in, fan_out) view of the vector for each layer."""
    return [vector[row[START] : row[STOP]].reshape(row[FAN_IN] + 1, row[FAN_OUT]) for row in table.tolist()]


def pack(network: Network) -> np.ndarray:
    """Return the network's biases and weights as one flat vector."""
    return np.concatenate([part for x in network.layers for part in (x.bias, x.weight.T.ravel())])


def as_layers(parts: list[np.ndarray], like: Network) -> list[Layer]:
    """Return `blocks` as layers with the activations and skips of `like`'s, without copies or checks."""
    return [Layer(part[1:].T, part[0], *layer[2:]) for part, layer in zip(parts, like.layers, strict=True)]


def unpack(parts: list[np.ndarray], like: Network) -> Network:
    """Return the network of `like`'s kind whose biases and weights are the given `blocks`."""
    return like.with_parameters([part[1:].T for part in parts], [part[0] for part in parts])
