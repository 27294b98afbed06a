"""A penalty's derivatives, and the proximal step on the penalty linearised with them."""

import math

import numpy as np

from normnet.network.packed import FAN_OUT, START, STOP
from normnet.solver.compiled import inner
from normnet.solver.penalties.layers import layer_slopes, length, multiplier
from normnet.solver.penalties.paths import path_slopes
from normnet.solver.penalties.penalty import BALLS, JOINT_BALL, PATHS, SPECTRAL, Terms


@inner
def linearise(theta: np.ndarray, table: np.ndarray, terms: Terms, slope: np.ndarray) -> float:
    """Fill `slope` with the derivative in each |weight| (or in its node's 2-norm); return the value."""
    if terms.form == PATHS:
        return path_slopes(theta, table, terms, slope)
    return layer_slopes(theta, table, terms, slope)


@inner
def add_ridge(theta: np.ndarray, table: np.ndarray, terms: Terms, grad: np.ndarray) -> None:
    """Add the ridge term's gradient to `grad`."""
    ridge = theta.dtype.type(terms.ridge)
    for k in range(len(table)):
        start = table[k, START] + table[k, FAN_OUT]
        weights, into = theta[start : table[k, STOP]], grad[start:]
        for i in range(len(weights)):
            into[i] += ridge * weights[i]


@inner
def shrink(
    theta: np.ndarray,
    table: np.ndarray,
    terms: Terms,
    direction: np.ndarray,
    step: np.ndarray,
    slope: np.ndarray,
) -> None:
    """Move by -step * direction, then soft-threshold by step * slope, or project where constrained."""
    last, real = len(table) - 1, theta.dtype.type
    if terms.form == SPECTRAL:
        _shrink_units(theta, table, direction, step, slope)
        return
    for k in range(last + 1):
        if terms.grouped[k]:
            _share_steps(step[table[k, START] : table[k, STOP]], table[k, FAN_OUT])
    for i in range(len(theta)):
        theta[i] -= step[i] * direction[i]
    scale = 1.0
    for k in range(last + 1):
        if k == last:
            scale = 1.0
        elif terms.form == BALLS or (terms.form == JOINT_BALL and k == 0):
            scale = multiplier(theta, table, terms, step, slope, k, k + 1 if terms.form == BALLS else last)
        start, stop = table[k, START], table[k, STOP]
        weights, steps, slopes, times = theta[start:stop], step[start:stop], slope[start:stop], real(scale)
        if terms.grouped[k]:
            _threshold_nodes(weights, steps, slopes, scale, table[k, FAN_OUT])
        else:
            for i in range(len(weights)):
                cut = times * steps[i] * slopes[i]
                weights[i] -= max(-cut, min(weights[i], cut))


@inner
def _shrink_units(
    theta: np.ndarray, table: np.ndarray, direction: np.ndarray, step: np.ndarray, slope: np.ndarray
) -> None:
    """Take the proximal step on the sum over units of the 2-norm of slope * incoming weights.

    In those scaled weights a unit has one step size, the harmonic mean of its weights' own.
    """
    for k in range(len(table)):
        width, stop = table[k, FAN_OUT], table[k, STOP]
        for first in range(table[k, START], table[k, START] + width):
            count, total, squares = 0, 1e-300, 0.0
            for i in range(first, stop, width):
                if step[i] > 0 and slope[i] > 0:
                    count += 1
                    total += 1.0 / step[i] / slope[i] / slope[i]
            shared = count / total
            for i in range(first, stop, width):
                own = shared / slope[i] / slope[i] if step[i] > 0 and slope[i] > 0 else step[i]
                theta[i] -= own * direction[i]
                squares += (1.0 * slope[i] * theta[i]) * (1.0 * slope[i] * theta[i])
            kept = 1.0 - shared / math.sqrt(squares) if squares > shared * shared else 0.0
            for i in range(first, stop, width):
                theta[i] *= kept if slope[i] > 0 else 1.0


@inner
def _share_steps(step: np.ndarray, width: int) -> None:
    """Give each node's outgoing weights one step size, the harmonic mean of those that are not frozen."""
    for start in range(0, len(step), max(width, 1)):
        steps, count, total = step[start : start + width], 0, 0.0
        for h in range(width):
            if steps[h] > 0:
                count += 1
                total += 1.0 / steps[h]
        for h in range(width):
            if steps[h] > 0:
                steps[h] = count / total


@inner
def _threshold_nodes(
    theta: np.ndarray, step: np.ndarray, slope: np.ndarray, scale: float, width: int
) -> None:
    """Shorten each node's outgoing weights by scale * step * slope, or set them to zero."""
    for start in range(0, len(theta), max(width, 1)):
        weights, cut = theta[start : start + width], 0.0
        for h in range(width):
            cut = max(cut, scale * step[start + h] * slope[start])
        size = length(weights, True)
        kept = 1.0 - cut / size if size > cut else 0.0
        for h in range(width):
            weights[h] *= kept
