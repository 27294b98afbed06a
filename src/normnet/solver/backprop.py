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
from normnet.solver.simd import across, broadcast, if_above, lanes, load, splat, store

_RELU, _LEAKY, _TANH, _NONE = range(4)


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
        elif _is_lone_output(table, k):
            _lone_forward(theta[table[k, START] :], table[k, FAN_IN], batch)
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
        _finish_deltas(k, width, activation[k] if table[k, ACTIVATED] else _NONE, batch, grad[first:], add)
        if k == 0:
            first_backward(rows, width, batch, grad, add)
            return
        weights, into = theta[first + width :], grad[first + width :]
        if _is_lone_output(table, k):
            _lone_backward(weights, fan_in, batch, into, add)
            continue
        start, previous_stride, delta = batch.start[k - 1], batch.stride[k - 1], deltas[batch.start[k] :]
        values, previous_delta = batch.units[start:], deltas[start : start + size * previous_stride]
        matmul(into, values, delta, (fan_in, size, width), (width, 1, previous_stride, stride), add)
        is_skipped = k + 1 < len(table) and table[k + 1, SKIP] != 0
        for at in range(0, len(previous_delta) if is_skipped else 0, lanes(previous_delta)):
            store(previous_delta, at, load(deltas, batch.start[k + 1] + at))
        for r in range(fan_in):
            for h in range(width):
                batch.transposed[np.uint64(h * fan_in + r)] = weights[np.uint64(r * width + h)]
        shape, strides = (size, width, fan_in), (previous_stride, stride, 1, fan_in)
        matmul(previous_delta, delta, batch.transposed, shape, strides, is_skipped)


@inner
def _is_lone_output(table: np.ndarray, k: int) -> bool:
    """Whether this is a last layer of one unit, on which `matmul` would use one lane of each vector."""
    return k == len(table) - 1 and table[k, FAN_OUT] == 1 and not table[k, SKIP]


@inner
def _lone_forward(weights: np.ndarray, fan_in: int, batch: Batch) -> None:
    values, out = batch.units[batch.start[-2] :], batch.units[batch.start[-1] :]
    stride, out_stride, bias = batch.stride[-2], batch.stride[-1], weights[0]
    for i in range(len(batch.rows)):
        total = splat(out, 0.0)
        for r in range(0, fan_in, lanes(out)):
            total = total + load(values, i * stride + r) * load(weights, 1 + r, fan_in - r)
        out[np.uint64(i * out_stride)] = bias + across(total)


@inner
def _lone_backward(weights: np.ndarray, fan_in: int, batch: Batch, grad: np.ndarray, add: bool) -> None:
    values, previous_delta = batch.units[batch.start[-2] :], batch.deltas[batch.start[-2] :]
    delta, stride, out_stride = batch.deltas[batch.start[-1] :], batch.stride[-2], batch.stride[-1]
    for r in range(0, fan_in, lanes(grad)):
        weight, total = load(weights, r, fan_in - r), load(grad, r, fan_in - r) if add else splat(grad, 0.0)
        for i in range(len(batch.rows)):
            own = broadcast(delta, i * out_stride)
            total = total + own * load(values, i * stride + r)
            store(previous_delta, i * stride + r, own * weight)
        store(grad, r, total, fan_in - r)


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
def _finish_deltas(k: int, width: int, activation: int, batch: Batch, grad: np.ndarray, add: bool) -> None:
    """Multiply layer k's deltas by its activation's derivative, and sum them into its biases' `grad`."""
    values, deltas, stride = batch.units[batch.start[k] :], batch.deltas[batch.start[k] :], batch.stride[k]
    zero, leak = splat(grad, 0.0), splat(grad, 0.0 if activation == _RELU else LEAK)
    for h in range(0, width, lanes(grad)):
        total = load(grad, h, width - h) if add else zero
        for at in range(h, len(batch.rows) * stride, stride):
            delta, value = load(deltas, at), load(values, at)
            if activation != _NONE:
                is_tanh = activation == _TANH
                delta = (
                    delta - delta * value * value if is_tanh else if_above(value, zero, delta, leak * delta)
                )
                store(deltas, at, delta)
            total = total + delta
        store(grad, h, total, width - h)
