"""One batch forward and backward through either architecture.

Activations are stored unit by unit, (units, batch), so every loop and product runs along the batch
however narrow the network has become. A constant unit before each layer carries its bias.
"""

import math
from typing import NamedTuple

import numpy as np

from normnet.network import LEAK
from normnet.network.packed import ACTIVATED, FAN_IN, FAN_OUT, IN, OUT, SKIP, START
from normnet.solver.blas import product
from normnet.solver.compiled import inner
from normnet.solver.rows import Rows, first_backward, first_forward

ACTIVATION_CODES = {"relu": 0, "leaky_relu": 1, "tanh": 2}
_LEAKY, _TANH = 1, 2


class Batch(NamedTuple):
    """Scratch space for one batch."""

    rows: np.ndarray
    weights: np.ndarray
    targets: np.ndarray  # (outputs, batch)
    losses: np.ndarray
    inputs: np.ndarray
    units: np.ndarray  # (units, batch); it starts as ones, and the constant units stay so
    deltas: np.ndarray

    @classmethod
    def allocate(cls, table: np.ndarray, rows: Rows, size: int) -> "Batch":
        dtype, n_units = rows.dense.dtype, table[0, IN]
        n_inputs = table[0, FAN_OUT] if rows.is_sparse else (rows.n_inputs + 2) * size
        lengths = size, table[-1, FAN_OUT] * size, size, n_inputs, n_units * size, n_units * size
        return cls(np.zeros(size, np.int64), *(_aligned_ones(length, dtype) for length in lengths))


def _aligned_ones(length: int, dtype: np.dtype) -> np.ndarray:
    """Starting on a cache line, so that no vector load straddles two."""
    padded = np.ones(length + 16, dtype)
    start = -padded.ctypes.data % 64 // dtype.itemsize
    return padded[start : start + length]


@inner
def forward(theta: np.ndarray, table: np.ndarray, activation: int, rows: Rows, batch: Batch) -> None:
    size, units = len(batch.rows), batch.units
    for k in range(len(table)):
        width, skip = table[k, FAN_OUT], table[k, SKIP] != 0
        out = units[table[k, OUT] * size : (table[k, OUT] + width) * size]
        if k == 0:
            first_forward(rows, batch.rows, theta, width, batch.inputs, out)
        else:
            if skip:
                _copy(units[(table[k - 1, IN] + 1) * size :], out)
            shape = width, table[k, FAN_IN] + 1, size
            product(out, theta[table[k, START] :], True, units[table[k, IN] * size :], False, shape, skip)
        if table[k, ACTIVATED]:
            _activate(out, activation)


@inner
def backward(
    theta: np.ndarray,
    table: np.ndarray,
    activation: int,
    rows: Rows,
    batch: Batch,
    grad: np.ndarray,
    add: bool,
) -> None:
    """From the outputs' deltas to `grad`, which is overwritten unless `add`."""
    size, units, deltas = len(batch.rows), batch.units, batch.deltas
    for k in range(len(table) - 1, 0, -1):
        fan_in, width, start, first = (
            table[k, FAN_IN],
            table[k, FAN_OUT],
            table[k, START],
            table[k, IN] * size,
        )
        delta, behind = deltas[table[k, OUT] * size :], deltas[first + size : first + (fan_in + 1) * size]
        product(grad[start:], units[first:], False, delta, True, (fan_in + 1, size, width), add)
        bypassed = k + 1 < len(table) and table[k + 1, SKIP] != 0
        if bypassed:
            _copy(deltas[table[k + 1, OUT] * size :], behind)
        product(behind, theta[start + width :], False, delta, False, (fan_in, width, size), bypassed)
        if table[k - 1, ACTIVATED]:
            _chain(behind, units[first + size :], activation)
    first_backward(
        rows, batch.rows, deltas[table[0, OUT] * size :], table[0, FAN_OUT], batch.inputs, grad, add
    )


@inner
def _copy(source: np.ndarray, into: np.ndarray) -> None:
    for i in range(len(into)):
        into[i] = source[i]


@inner
def _activate(z: np.ndarray, activation: int) -> None:
    leak = z.dtype.type(LEAK if activation == _LEAKY else 0.0)
    if activation == _TANH:
        for i in range(len(z)):
            z[i] = math.tanh(z[i])
    else:
        for i in range(len(z)):
            z[i] = z[i] if z[i] > 0 else leak * z[i]


@inner
def _chain(delta: np.ndarray, value: np.ndarray, activation: int) -> None:
    """Multiply by the activation's derivative, found from its value."""
    leak = delta.dtype.type(LEAK if activation == _LEAKY else 0.0)
    if activation == _TANH:
        for i in range(len(delta)):
            delta[i] -= delta[i] * value[i] * value[i]
    else:
        for i in range(len(delta)):
            delta[i] = delta[i] if value[i] > 0 else leak * delta[i]
