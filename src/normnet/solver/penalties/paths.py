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
    """Fill `slope` with the penalty's derivative in each absolute weight, and return its value."""
    _sweep_backward(theta, table, terms)
    correction = _weigh_inputs(table, terms)
    return _sweep_forward(theta, table, terms, slope) + correction


@inner
def _sweep_backward(theta: np.ndarray, table: np.ndarray, terms: Terms) -> None:
    """Fill `terms.outward` with the path mass from each unit to the outputs."""
    outward, last, real = terms.outward, len(table) - 1, theta.dtype.type
    for h in range(table[last, FAN_OUT]):
        outward[table[last, OUT] + h] = 1
    for k in range(last, -1, -1):
        width, gain = table[k, FAN_OUT], terms.gain if table[k, ACTIVATED] else 1.0
        outgoing = outward[table[k, OUT] :]
        for r in range(1, table[k, FAN_IN] + 1):
            weights, total = theta[table[k, START] + r * width :], real(0)
            for h in range(width):
                total += abs(weights[h]) * outgoing[h]
            skipped = outward[table[k + 1, OUT] + r - 1] if k < last and table[k + 1, SKIP] else 0.0
            outward[table[k, IN] + r] = min(gain * total + skipped, _CEILING)


@inner
def _weigh_inputs(table: np.ndarray, terms: Terms) -> float:
    """Set each input's penalty per unit of path mass. Return what the concave term adds to its tangent."""
    mass, column = terms.mass, terms.column
    strength, outward = terms.inward[table[0, IN] + 1 :], terms.outward[table[0, IN] + 1 :]
    for g in range(len(mass)):
        mass[g] = 0.0
    for j in range(len(column)):
        mass[column[j]] += outward[j]
    correction = 0.0
    for j in range(len(column)):
        ratio = mass[column[j]] / terms.epsilon
        strength[j] = terms.factor[j] * (terms.alpha + terms.mu / (1.0 + ratio))
        if terms.mu > 0 and ratio > 0:
            correction += (
                terms.mu * terms.factor[j] * outward[j] * (math.log1p(ratio) / ratio - 1 / (1 + ratio))
            )
    return correction


@inner
def _sweep_forward(theta: np.ndarray, table: np.ndarray, terms: Terms, slope: np.ndarray) -> float:
    """Fill `terms.inward` with the penalised mass that reaches each unit, and `slope`. Return the total."""
    inward, last, real = terms.inward, len(table) - 1, theta.dtype.type
    for k in range(last + 1):
        width, gain = table[k, FAN_OUT], terms.gain if table[k, ACTIVATED] else 1.0
        reached, outgoing = inward[table[k, OUT] :], terms.outward[table[k, OUT] :]
        inward[table[k, IN]] = terms.alpha if k < last else 0.0
        for h in range(width):
            reached[h] = inward[table[k - 1, IN] + 1 + h] if table[k, SKIP] else 0.0
        for r in range(table[k, FAN_IN] + 1):
            start = table[k, START] + r * width
            weights, slopes = theta[start:], slope[start:]
            incoming = real(min(gain * inward[table[k, IN] + r], _CEILING))
            for h in range(width):
                slopes[h] = incoming * outgoing[h]
                reached[h] += incoming * abs(weights[h])
    total = 0.0
    for h in range(table[last, FAN_OUT]):
        total += inward[table[last, OUT] + h]
    return total
