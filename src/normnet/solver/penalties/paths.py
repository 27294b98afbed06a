"""The path norms: the sum over all paths of gain^(activations passed) * prod |weights|.

A path starts at an input or at a bias; the output's intercept is free. Two sweeps through the absolute
weights give the value and every slope.
"""

import math

import numpy as np

from normnet.network.packed import ACTIVATED, FAN_IN, FAN_OUT, IN, OUT, SKIP, START
from normnet.solver.compiled import inner
from normnet.solver.penalties.penalty import Terms

_CEILING = 1e18  # on a unit's mass, so that the product of two is finite in float32


@inner
def path_slopes(theta: np.ndarray, table: np.ndarray, terms: Terms, slope: np.ndarray) -> float:
    _sweep_backward(theta, table, terms)
    correction = _price_inputs(table, terms)
    return _sweep_forward(theta, table, terms, slope) + correction


@inner
def _sweep_backward(theta: np.ndarray, table: np.ndarray, terms: Terms) -> None:
    outward, last, real = terms.outward, len(table) - 1, theta.dtype.type
    for h in range(table[last, FAN_OUT]):
        outward[table[last, OUT] + h] = 1
    for k in range(last, -1, -1):
        width, gain = table[k, FAN_OUT], terms.gain if table[k, ACTIVATED] else 1.0
        ahead = outward[table[k, OUT] :]
        for r in range(1, table[k, FAN_IN] + 1):
            weights, total = theta[table[k, START] + r * width :], real(0)
            for h in range(width):
                total += abs(weights[h]) * ahead[h]
            bypass = outward[table[k + 1, OUT] + r - 1] if k < last and table[k + 1, SKIP] else 0.0
            outward[table[k, IN] + r] = min(gain * total + bypass, _CEILING)


@inner
def _price_inputs(table: np.ndarray, terms: Terms) -> float:
    """Set each input's price per unit of path mass. Returns what the concave term adds to its tangent."""
    mass, column = terms.mass, terms.column
    price, outward = terms.inward[table[0, IN] + 1 :], terms.outward[table[0, IN] + 1 :]
    for g in range(len(mass)):
        mass[g] = 0.0
    for j in range(len(column)):
        mass[column[j]] += outward[j]
    correction = 0.0
    for j in range(len(column)):
        ratio = mass[column[j]] / terms.epsilon
        price[j] = terms.factor[j] * (terms.alpha + terms.mu / (1.0 + ratio))
        if terms.mu > 0 and ratio > 0:
            correction += (
                terms.mu * terms.factor[j] * outward[j] * (math.log1p(ratio) / ratio - 1 / (1 + ratio))
            )
    return correction


@inner
def _sweep_forward(theta: np.ndarray, table: np.ndarray, terms: Terms, slope: np.ndarray) -> float:
    inward, last, real = terms.inward, len(table) - 1, theta.dtype.type
    for k in range(last + 1):
        width, gain = table[k, FAN_OUT], terms.gain if table[k, ACTIVATED] else 1.0
        reach, ahead = inward[table[k, OUT] :], terms.outward[table[k, OUT] :]
        inward[table[k, IN]] = terms.alpha if k < last else 0.0
        for h in range(width):
            reach[h] = inward[table[k - 1, IN] + 1 + h] if table[k, SKIP] else 0.0
        for r in range(table[k, FAN_IN] + 1):
            start = table[k, START] + r * width
            weights, slopes = theta[start:], slope[start:]
            behind = real(min(gain * inward[table[k, IN] + r], _CEILING))
            for h in range(width):
                slopes[h] = behind * ahead[h]
                reach[h] += behind * abs(weights[h])
    total = 0.0
    for h in range(table[last, FAN_OUT]):
        total += inward[table[last, OUT] + h]
    return total
