"""A predictor's forward pass, compiled, for large batches. It agrees with NumPy's to rounding.

The kernel sees one list of nodes: the direct inputs, the tables' arguments, and then every layer's units. It
holds each node's values for a block of rows side by side, so that each step is a vector operation across
rows, and it visits only the non-zero weights. The tables are read a row at a time, in vectors across units.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from normnet.model import Features, Predictor
from normnet.model.encoders import FirstLayer
from normnet.network.activations import NEGATIVE_SLOPES, activation_of, is_homogeneous
from normnet.solver.compiled import entry
from normnet.solver.simd import VECTOR_BYTES, aligned_zeros, broadcast, lanes, load, store

_ROWS = 256  # in a block: enough to repay each loop's start, and few enough for the nodes to stay in cache
_CHUNK = 1 << 17  # numbers handed to the kernel at a time, which also keeps Ctrl-C prompt
_LANES = VECTOR_BYTES // 8
_UNROLL = 4  # weights applied in one pass over a block
# In units of one multiplication of a dense matrix product, roughly: a weight in the kernel, and a node in
# NumPy, which passes over it several times.
_WEIGHT_COST, _NODE_COST = 4, 100


class _Inputs(NamedTuple):
    """The `Features` of the direct inputs and of the tables' arguments."""

    source: np.ndarray
    period: np.ndarray
    level: np.ndarray
    low: np.ndarray
    high: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    fill: np.ndarray


class _Tables(NamedTuple):
    """The encoders. Encoder e feeds `width[e]` units from `first_unit[e]` on, in whole vectors."""

    knots: np.ndarray
    starts: np.ndarray  # of each encoder's knots
    first_unit: np.ndarray
    width: np.ndarray
    offset: np.ndarray  # of each encoder's entries
    entries: np.ndarray  # for each knot, its units' values and then their slopes
    sums: np.ndarray  # scratch: one row's total for each unit


class _Units(NamedTuple):
    """Each unit's incoming weights and their nodes, as a compressed sparse row matrix."""

    starts: np.ndarray
    nodes: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    negative_slope: np.ndarray  # 1 for a unit without an activation


def is_faster(predictor: Predictor) -> bool:
    """Whether the kernel should beat NumPy, which is better at tanh and at wide, dense layers."""
    network, first = predictor.network, predictor.first_layer
    if not is_homogeneous(network.activation) and network.hidden:
        return False
    matrices = [first.weight, first.table_weight, *network.weights[1:]]
    in_numpy = sum(matrix.size + _NODE_COST * matrix.shape[1] for matrix in matrices)
    return _WEIGHT_COST * sum(map(np.count_nonzero, matrices)) < in_numpy


def network_outputs(predictor: Predictor, values: np.ndarray) -> np.ndarray:
    """The outputs (n, outputs) of a ReLU or leaky ReLU network, for the dense numbers that `read` gives."""
    first = FirstLayer(predictor.columns, predictor.features, predictor.network.layers[0], _gets_table)
    inputs, tables = _inputs(first), _tables(first)
    units = _units(predictor, first, len(inputs.source))
    # The padding keeps one row's entries of different nodes out of the same set of the processor's cache.
    nodes = np.zeros((len(inputs.source) + len(units.bias), _ROWS + 8))
    total, index = np.zeros(_ROWS), np.zeros((len(first.encoders), _ROWS + 8), np.uint64)
    outputs = np.empty((len(values), predictor.network.n_outputs))
    step = _ROWS * max(1, _CHUNK // (_ROWS * max(1, values.shape[1])))
    for i in range(0, len(values), step):
        columns = np.array(values[i : i + step].T, np.float64, order="C")
        _forward(columns, inputs, tables, units, nodes, total, index, outputs[i : i + step])
    return outputs


def _gets_table(weights: np.ndarray) -> bool:
    """Whether a table is faster than inputs with these weights. Costs are in the time of one weight."""
    units = np.flatnonzero(weights.any(axis=1))
    return bool(len(units) and np.count_nonzero(weights) + 4 * weights.shape[1] > 50 + 2 * np.ptp(units))


def _inputs(first: FirstLayer) -> _Inputs:
    features = first.direct if first.tables is None else Features.join([first.direct, first.tables.arguments])
    return _Inputs(*(getattr(features, name) for name in _Inputs._fields))


def _tables(first: FirstLayer) -> _Tables:
    encoders = first.encoders
    lengths = np.array([len(x.knots) for x in encoders], np.int64)
    low = np.array([x.units[0] for x in encoders], np.int64) // _LANES * _LANES
    width = np.array([x.units[-1] for x in encoders], np.int64) // _LANES * _LANES + _LANES - low
    offset = np.append(0, np.cumsum(2 * lengths * width))
    entries, sums = aligned_zeros([offset[-1], len(first.bias) + _LANES], np.dtype(np.float64))
    for e, encoder in enumerate(encoders):
        block = entries[offset[e] : offset[e + 1]].reshape(lengths[e], 2, width[e])
        block[:, :, encoder.units - low[e]] = np.stack([encoder.values, encoder.slopes], axis=1)
    knots = np.concatenate([np.zeros(0), *(x.knots for x in encoders)])
    return _Tables(knots, np.append(0, lengths.cumsum()), low, width, offset, entries, sums)


def _units(predictor: Predictor, first: FirstLayer, n_inputs: int) -> _Units:
    network, arguments = predictor.network, np.zeros((len(first.bias), n_inputs - len(first.direct)))
    matrices = [np.hstack([first.weight, arguments]), *network.weights[1:]]
    first_node = np.cumsum([0, *(matrix.shape[1] for matrix in matrices)])
    nodes, weights, slopes = [], [], []
    for k, (matrix, layer) in enumerate(zip(matrices, network.layers, strict=True)):
        for unit, row in enumerate(matrix):
            used = np.flatnonzero(row)
            sources, factors = first_node[k] + used, row[used]
            if layer.skip:
                sources, factors = np.append(sources, first_node[k - 1] + unit), np.append(factors, 1.0)
            if k == 0 and first.encoders:  # the tables leave their sum in the unit's own node
                sources, factors = np.append(sources, n_inputs + unit), np.append(factors, 1.0)
            padding = -len(sources) % _UNROLL
            nodes.append(np.append(sources, sources[:1].repeat(padding)))
            weights.append(np.append(factors, np.zeros(padding)))
        slope = NEGATIVE_SLOPES[activation_of(network.activation, k)] if layer.activated else 1.0
        slopes += [slope] * len(matrix)
    starts = np.cumsum([0, *map(len, nodes)])
    bias = np.concatenate(network.biases)
    return _Units(starts, np.concatenate(nodes), np.concatenate(weights), bias, np.array(slopes))


@partial(entry, announce=False)  # it compiles in about a second
def _forward(
    columns: np.ndarray,
    inputs: _Inputs,
    tables: _Tables,
    units: _Units,
    nodes: np.ndarray,
    total: np.ndarray,
    index: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """Fill `outputs` for the rows of the transposed table `columns`. The three before it are scratch."""
    n_inputs, n_encoders = len(inputs.source), len(tables.starts) - 1
    for start in range(0, len(outputs), _ROWS):
        n = min(_ROWS, len(outputs) - start)

        for j in range(n_inputs):
            x, node = columns[inputs.source[j], start : start + n], nodes[j]
            period, level, fill = inputs.period[j], inputs.level[j], inputs.fill[j]
            low, high, center, scale = inputs.low[j], inputs.high[j], inputs.center[j], inputs.scale[j]
            v = x
            if period > 0:
                v = total[:n]
                for r in range(n):
                    v[r] = x[r] % period
            for r in range(n):
                value = np.float64(v[r] == level) if level >= 0 else v[r]
                value = (min(max(value, low), high) - center) / scale
                node[r] = fill if np.isnan(x[r]) else value

        for e in range(n_encoders):
            x, first, count = nodes[n_inputs - n_encoders + e], tables.starts[e], tables.starts[e + 1]
            knots, count, knot = tables.knots[first:count], count - first, index[e]
            for r in range(n):
                knot[r] = 0
            while count > 1:  # a binary search without branches, of all the rows in step
                half = np.uint64(count // 2)
                for r in range(n):
                    further = knot[r] + half
                    knot[r] = further if knots[further] <= x[r] else knot[r]
                count -= count // 2
            for r in range(n):
                x[r] -= knots[knot[r]]

        sums = tables.sums
        for r in range(n if n_encoders else 0):
            for e in range(n_encoders):
                width, beyond = tables.width[e], broadcast(nodes[n_inputs - n_encoders + e], r)
                place, unit = tables.offset[e] + 2 * width * np.int64(index[e, r]), tables.first_unit[e]
                for h in range(0, width, lanes(sums)):
                    value = load(tables.entries, place + h) + beyond * load(tables.entries, place + width + h)
                    store(sums, unit + h, load(sums, unit + h) + value)
            for u in range(len(sums) - _LANES):
                nodes[n_inputs + u, r], sums[u] = sums[u], 0.0

        for u in range(len(units.bias)):
            bias, slope, node = units.bias[u], units.negative_slope[u], nodes[n_inputs + u]
            for r in range(n):
                total[r] = bias
            for k in range(units.starts[u], units.starts[u + 1], _UNROLL):
                at, w = units.nodes[k:], units.weights[k:]
                h0, h1, h2, h3 = nodes[at[0]], nodes[at[1]], nodes[at[2]], nodes[at[3]]
                w0, w1, w2, w3 = w[0], w[1], w[2], w[3]
                for r in range(n):
                    total[r] += w0 * h0[r] + w1 * h1[r] + w2 * h2[r] + w3 * h3[r]
            for r in range(n):
                node[r] = max(total[r], slope * total[r])

        for k in range(outputs.shape[1]):
            node = nodes[len(nodes) - outputs.shape[1] + k]
            for r in range(n):
                outputs[start + r, k] = node[r]
