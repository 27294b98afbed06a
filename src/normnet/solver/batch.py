"""The kernel's scratch space for one batch of rows."""

from typing import NamedTuple

import numpy as np

from normnet.network.packed import FAN_IN, FAN_OUT
from normnet.solver.rows import N_CELLS, Rows
from normnet.solver.simd import aligned_zeros, padded


class Batch(NamedTuple):
    """Layer k's values are a (rows, stride[k]) matrix at `start[k]` of `units`, and likewise its deltas."""

    rows: np.ndarray
    weights: np.ndarray
    start: np.ndarray
    stride: np.ndarray  # a layer's width, padded to whole vectors
    cells: np.ndarray  # (rows, tables): where each row's cell is in `lookup`
    units: np.ndarray
    deltas: np.ndarray
    inputs: np.ndarray  # (rows, direct inputs)
    shares: np.ndarray  # (rows, tables): how far each row lies into its cell
    lookup: np.ndarray  # for every table, the first layer's sums at each cell's start
    lookup_grad: np.ndarray
    transposed: np.ndarray  # one layer's weights

    @classmethod
    def allocate(cls, table: np.ndarray, rows: Rows, size: int) -> "Batch":
        dtype = rows.dense.dtype
        stride = padded(table[:, FAN_OUT], dtype)
        ends = size * np.cumsum(stride)
        n_inputs = 0 if rows.is_sparse else size * len(rows.picked)
        n_lookup = (1 + int((rows.tables[:, N_CELLS] + 2).sum())) * stride[0]
        n_transposed = (table[1:, FAN_IN] * table[1:, FAN_OUT]).max(initial=0)
        lengths = ends[-1], ends[-1], n_inputs, size * len(rows.tables), n_lookup, n_lookup, n_transposed
        buffers = aligned_zeros(lengths, dtype)
        numbers, cells = np.zeros(size, np.int64), np.zeros(size * len(rows.tables), np.int64)
        return cls(numbers, np.zeros(size, dtype), ends - size * stride, stride, cells, *buffers)
