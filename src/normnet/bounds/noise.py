"""Upper bounds on the sparsity paper's effective noise (8). `normnet.effective_noise` estimates it."""

from math import log, sqrt
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normnet.bounds.rate import Rate
from normnet.checks import at_least, check_choice, check_probability
from normnet.norms import LAYER_NORMS, input_norms


def effective_noise_bound(
    X: Any,
    sigma: float,
    *,
    depth: int,
    outputs: int = 1,
    penalty: str = "connection",
    delta: float = 0.05,
    noise: str = "gaussian",
    bias: bool = False,
    intercept: bool = False,
) -> float:
    """Bound the effective noise with probability 1 - `delta` (Proposition 2, with constants).

    The bound is 2 sigma M sqrt(2 log(2^(depth+1) outputs d / delta)), where M is the largest 2-norm of a
    column of X, times sqrt(outputs) for "node". It holds for ReLU, leaky ReLU and tanh at any widths;
    docs/papers.md derives it.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n, d)
        The inputs.
    sigma : float
        The scale of the noise. If it is an estimate, the result is a heuristic.
    depth : int
        The number of hidden layers.
    outputs : int, default 1
        The number of outputs.
    penalty : {"connection", "node"}, default "connection"
        The norm of the layers. For a mix, give that of the last layer.
    delta : float, default 0.05
        The chance that the bound fails.
    noise : {"gaussian", "symmetric", "centered"}, default "gaussian"
        What is known of the noise u, beyond its independence across rows.

        - "gaussian": it is i.i.d. normal, with a standard deviation of at most `sigma`.
        - "symmetric": it is symmetric, with E exp(t u) <= exp(t^2 sigma^2 / 2).
        - "centered": it meets the same moment condition, without symmetry.
    bias : bool, default False
        Whether the first layer has a bias, which adds a constant input.
    intercept : bool, default False
        Whether the fit has a free intercept. For Gaussian noise this changes nothing.

    Returns
    -------
    float

    Examples
    --------
    >>> round(effective_noise_bound(np.ones((100, 3)), sigma=1.0, depth=1), 1)
    66.2
    """
    check_choice("noise", noise, ("gaussian", "symmetric", "centered"))
    at_least(0, sigma=sigma, depth=depth)
    at_least(1, outputs=outputs)
    check_probability("delta", delta)
    sizes = input_norms(X, constant=bias)
    n, d = np.shape(X)
    shift = 0.0
    if intercept and noise != "gaussian":  # half of delta goes to bounding the mean noise
        delta /= 2
        shift = sizes.v_inf * sqrt(2 * n * log(2 * outputs / delta))
    peak = sizes.max_column * sqrt(2 * ((depth + 1) * log(2) + log(outputs * max(d + bias, 1) / delta)))
    symmetrized = sqrt(2) if noise == "centered" else 1
    return 2 * sigma * (symmetrized * peak + shift) * _output_factor(penalty, outputs)


def effective_noise_ceiling(X: ArrayLike, u: ArrayLike, *, penalty: str = "connection") -> float:
    """Bound the effective noise of one given noise vector, with certainty.

    It holds for ReLU and at least one hidden layer, since each unit lies between 0 and the row's largest
    |x_k|. It grows in proportion to n, so it is too loose for choosing r.

    Parameters
    ----------
    X : array-like of shape (n, d)
        The inputs.
    u : array-like of shape (n,) or (n, outputs)
        The noise.
    penalty : {"connection", "node"}, default "connection"
        The norm of the layers.

    Returns
    -------
    float

    Examples
    --------
    >>> effective_noise_ceiling([[1, 0], [0, 2]], u=[0.5, -1])
    4.0
    """
    peaks = np.abs(np.asarray(X, dtype=np.float64)).max(axis=1, initial=0.0)
    noise = np.asarray(u, dtype=np.float64)
    if len(noise) != len(peaks):
        raise ValueError(f"X has {len(peaks)} rows but u has {len(noise)}")
    noise = noise.reshape(len(noise), -1)
    one_sided = np.maximum(peaks @ np.maximum(noise, 0), peaks @ np.maximum(-noise, 0))
    return 2 * float(one_sided.max()) * _output_factor(penalty, noise.shape[1])


def effective_noise_rate(
    X: Any, *, hidden: tuple[int, ...], outputs: int = 1, penalty: str = "connection"
) -> Rate:
    """Return the rate of the effective noise that Proposition 2 prints.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n, d)
        The inputs.
    hidden : tuple of int
        The number of units in each hidden layer.
    outputs : int, default 1
        The number of outputs.
    penalty : {"connection", "node"}, default "connection"
        The norm of the layers.

    Returns
    -------
    Rate
        It holds for sub-Gaussian noise, with probability 1 - 1/n.

    Examples
    --------
    >>> effective_noise_rate(np.ones((100, 3)), hidden=(8,)).formula
    'v_inf sqrt(n l log(2mnp)^3)'
    """
    size, weights = class_size(X, hidden, outputs, penalty)
    n = np.shape(X)[0]
    order = sqrt(n * size * log(2 * outputs * n * weights) ** 3) * _output_factor(penalty, outputs)
    text = "v_inf sqrt(n l log(2mnp)^3)" if penalty == "connection" else "v_2 sqrt(m n l width log(2mnp)^3)"
    return Rate(order, text)


def class_size(X: Any, hidden: tuple[int, ...], outputs: int, penalty: str) -> tuple[float, int]:
    """Return two factors of the paper's rates: v_inf^2 l (or v_2^2 l width), and the number of weights."""
    check_choice("penalty", penalty, LAYER_NORMS)
    if len(hidden) == 0:
        raise ValueError("the paper's rates need at least one hidden layer")
    at_least(1, outputs=outputs, hidden=min(hidden))
    sizes = input_norms(X)
    widths = (np.shape(X)[1], *hidden, outputs)
    per_layer = sizes.v_inf**2 if penalty == "connection" else sizes.v_2**2 * max(hidden)
    return per_layer * len(hidden), int(np.dot(widths[:-1], widths[1:]))


def _output_factor(penalty: str, outputs: int) -> float:
    check_choice("penalty", penalty, LAYER_NORMS)
    return sqrt(outputs) if penalty == "node" else 1.0
