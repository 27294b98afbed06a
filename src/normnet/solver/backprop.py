"""One batch forward and backward through either architecture."""

import math
from functools import cache

import numpy as np

from normnet.network import LEAK, Activation, activation_of
from normnet.network.packed import ACTIVATED, FAN_IN, FAN_OUT, SKIP, START
from normnet.solver.batch import Batch
from normnet.solver.compiled import inner
from normnet.solver.first_layer import first_backward, first_forward
from normnet.solver.matmul import matmul
from normnet.solver.rows import Rows
from normnet.solver.simd import lanes, load, splat, store

_RELU, _LEAKY, _TANH = range(3)


@cache
def activation_codes(activation: Activation, n_layers: int) -> np.ndarray:
    """Return the kernel's number for the activation after each layer but the last."""
    codes = {"relu": _RELU, "leaky_relu": _LEAKY, "tanh": _TANH}
    return np.array([codes[activation_of(activation, k)] for k in range(n_layers - 1)], np.int64)


@inner
def forward(theta: np.ndarray, table: np.ndarray, activation: np.ndarray, rows: Rows, batch: Batch) -> None:
    """Compute every layer's values for the batch's rows, into `batch.units`."""
    size, units = len(batch.rows), batch.units
    for k in range(len(table)):
        width, stride, start = table[k, FAN_OUT], batch.stride[k], batch.start[k]
        out = units[start : start + size * stride]
        if k == 0:
            first_forward(rows, theta, width, batch)
        else:
            weights = theta[table[k, START] :]
            for h in range(0, stride, lanes(out)):
                bias = load(weights, h, width - h)
                for at in range(h, len(out), stride):
                    store(out, at, bias + load(units, batch.start[k - 2] + at) if table[k, SKIP] else bias)
            shape, strides = (size, table[k, FAN_IN], width), (stride, batch.stride[k - 1], 1, width)
            matmul(out, units[batch.start[k - 1] :], weights[width:], shape, strides, True)
        if table[k, ACTIVATED]:
            _activate(out, activation[k])


@inner
def backward(
    theta: np.ndarray,
    table: np.ndarray,
    activation: np.ndarray,
    rows: Rows,
    batch: Batch,
    grad: np.ndarray,
    add: bool,
) -> None:
    """Backpropagate the outputs' deltas. The gradient is added to `grad` if `add`, and else replaces it."""
    size, deltas = len(batch.rows), batch.deltas
    for k in range(len(table) - 1, -1, -1):
        fan_in, width, stride, first = table[k, FAN_IN], table[k, FAN_OUT], batch.stride[k], table[k, START]
        delta = deltas[batch.start[k] :]
        for h in range(0, width, lanes(grad)):
            total = load(grad, first + h, width - h) if add else splat(grad, 0.0)
            for i in range(size):
                total = total + load(delta, i * stride + h)
            store(grad, first + h, total, width - h)
        if k == 0:
            first_backward(rows, width, batch, grad, add)
            return
        start, previous_stride = batch.start[k - 1], batch.stride[k - 1]
        values, previous_delta = batch.units[start:], deltas[start : start + size * previous_stride]
        matmul(
            grad[first + width :],
            values,
            delta,
            (fan_in, size, width),
            (width, 1, previous_stride, stride),
            add,
        )
        is_skipped = k + 1 < len(table) and table[k + 1, SKIP] != 0
        for at in range(0, len(previous_delta) if is_skipped else 0, lanes(previous_delta)):
            store(previous_delta, at, load(deltas, batch.start[k + 1] + at))
        weights = theta[first + width :]
        for r in range(fan_in):
            for h in range(width):
                batch.transposed[np.uint64(h * fan_in + r)] = weights[np.uint64(r * width + h)]
        matmul(
            previous_delta,
            delta,
            batch.transposed,
            (size, width, fan_in),
            (previous_stride, stride, 1, fan_in),
            is_skipped,
        )
        if table[k - 1, ACTIVATED]:
            _times_derivative(previous_delta, values, activation[k - 1])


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
def _times_derivative(delta: np.ndarray, value: np.ndarray, activation: int) -> None:
    """Multiply by the activation's derivative, found from its value."""
    leak = delta.dtype.type(LEAK if activation == _LEAKY else 0.0)
    if activation == _TANH:
        for i in range(len(delta)):
            delta[i] -= delta[i] * value[i] * value[i]
    else:
        for i in range(len(delta)):
            delta[i] = delta[i] if value[i] > 0 else leak * delta[i]
