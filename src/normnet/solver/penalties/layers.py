"""The sparsity paper's penalties, built from one norm per layer.

A layer's norm is l1 (connection-sparse) or the sum of each node's outgoing 2-norm (node-sparse). The
first layer's bias is the constant input's row; the output's intercept is free.
"""

import math

import numpy as np

from normnet.network.packed import FAN_IN, FAN_OUT, START
from normnet.solver.compiled import inner
from normnet.solver.penalties.penalty import BALLS, PRODUCT, SUM, Terms


@inner
def _factor(table: np.ndarray, terms: Terms, k: int, r: int) -> float:
    """Return the factor of row r of layer k in that layer's norm. Row 0 holds the biases."""
    if r == 0:
        return 1.0 if k < len(table) - 1 else 0.0
    return terms.factor[r - 1] if k == 0 else 1.0


@inner
def length(row: np.ndarray, grouped: bool) -> float:
    """Return the row's 2-norm if `grouped`, and else its l1 norm."""
    total = 0.0
    for h in range(len(row)):
        total += row[h] * row[h] if grouped else abs(row[h])
    return math.sqrt(total) if grouped else total


@inner
def layer_slopes(theta: np.ndarray, table: np.ndarray, terms: Terms, slope: np.ndarray) -> float:
    """Fill `slope` with the penalty's derivatives, and return its value.

    A constrained layer gets the derivatives of its own norm, which `multiplier` then scales.
    """
    norms, last = terms.norms, len(table) - 1
    for k in range(last + 1):
        norms[k], width = 0.0, table[k, FAN_OUT]
        for r in range(table[k, FAN_IN] + 1):
            start = table[k, START] + r * width
            norms[k] += _factor(table, terms, k, r) * length(theta[start : start + width], terms.grouped[k])
    total, product = 0.0, 1.0
    for k in range(last + 1):
        product *= norms[k]
    for k in range(last + 1):
        derivative = 1.0 if terms.form >= BALLS and k < last else terms.alpha
        if terms.form == PRODUCT:
            derivative *= terms.power * max(product, 1e-30) ** (terms.power - 1.0)
            for j in range(last + 1):
                derivative *= 1.0 if j == k else norms[j]
        if terms.form == SUM or k == last:
            total += derivative * norms[k] / terms.power
        width = table[k, FAN_OUT]
        for r in range(table[k, FAN_IN] + 1):
            slopes, value = slope[table[k, START] + r * width :], derivative * _factor(table, terms, k, r)
            for h in range(width):
                slopes[h] = value
    return total


@inner
def multiplier(
    theta: np.ndarray,
    table: np.ndarray,
    terms: Terms,
    step: np.ndarray,
    slope: np.ndarray,
    first: int,
    stop: int,
) -> float:
    """Return the least threshold that brings the summed norm of layers [first, stop) down to 1.

    That norm is convex and piecewise linear in the threshold, so Newton's method ends on the answer.
    """
    threshold = 0.0
    for _ in range(100):
        norm, rate = 0.0, 0.0
        for k in range(first, stop):
            size = max(table[k, FAN_OUT], 1) if terms.grouped[k] else 1
            for i in range(table[k, START], table[k + 1, START], size):
                left = length(theta[i : i + size], terms.grouped[k]) - threshold * step[i] * slope[i]
                if left > 0:
                    norm += slope[i] * left
                    rate += slope[i] * step[i] * slope[i]
        if not (norm > 1.0 + 1e-13 and rate > 0):
            break
        threshold += (norm - 1.0) / rate
    return threshold
