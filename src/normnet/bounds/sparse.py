"""The sparsity paper's bounds on the prediction error of plain networks.

`r` is on that paper's scale: the objective is the sum (not the mean) of squares + r * the last layer's norm,
with inner norms of at most 1.
"""

from math import inf
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normnet.bounds.noise import effective_noise_rate
from normnet.bounds.rate import Rate
from normnet.checks import at_least
from normnet.network import Network


def prediction_error(network: Network, X: Any, target: ArrayLike) -> float:
    """Return the mean over rows of the squared 2-norm of `target` - network(X).

    Parameters
    ----------
    network : Network
        The network to measure.
    X : array-like or sparse matrix of shape (n, d)
        The inputs.
    target : array-like of shape (n,) or (n, outputs)
        The values to compare its outputs with.

    Returns
    -------
    float
        Against the noise-free function, this is the paper's err. Against new responses, it estimates the
        risk.

    Examples
    --------
    >>> from normnet import PlainNetwork
    >>> prediction_error(PlainNetwork([[[2]]]), [[1], [2]], target=[2, 6])
    2.0
    """
    outputs, values = network(X), np.asarray(target, dtype=np.float64)
    values = values[:, None] if values.ndim == 1 else values
    if values.shape != outputs.shape:
        raise ValueError(f"the network gives shape {outputs.shape} but the target has {np.shape(target)}")
    return float(np.square(values - outputs).sum(axis=1).mean())


def oracle_bound(norm: float, *, r: float, n: int, error: float = 0.0, mean_noise: ArrayLike = 0.0) -> float:
    """Bound the err of a global minimiser of (3) or (6) (Theorem 1, or Corollary 1 if `error` is 0).

    Parameters
    ----------
    norm : float
        The last layer's norm in any one feasible network, the reference.
    r : float
        The strength of the penalty. It must be at least the effective noise.
    n : int
        The number of rows.
    error : float, default 0.0
        The reference network's `prediction_error` against the noise-free function.
    mean_noise : float or array-like of shape (outputs,), default 0.0
        With a free intercept, each output's mean noise. The effective noise is then that of the centred
        noise.

    Returns
    -------
    float

    Examples
    --------
    >>> oracle_bound(2.0, r=50.0, n=1000)
    0.2
    """
    at_least(0, norm=norm, r=r, error=error)
    at_least(1, n=n)
    return error + 2 * r * norm / n + float(np.square(mean_noise).sum())


def local_oracle_bound(
    norm: float,
    *,
    r: float,
    n: int,
    effective_noise: float,
    fit_norm: float,
    excess_objective: float,
    error: float = 0.0,
    mean_noise: ArrayLike = 0.0,
) -> float:
    """Bound the err of any feasible fit at any `r`, by the argument of Theorem 1.

    If the fit has an intercept, it must be the best one for the fit's other weights.

    Parameters
    ----------
    norm : float
        The last layer's norm in any one feasible network, the reference.
    r : float
        The strength of the penalty.
    n : int
        The number of rows.
    effective_noise : float
        The effective noise, or an upper bound on it.
    fit_norm : float
        The last layer's norm in the fit.
    excess_objective : float
        The fit's objective minus that of the reference network.
    error : float, default 0.0
        The reference network's `prediction_error` against the noise-free function.
    mean_noise : float or array-like of shape (outputs,), default 0.0
        With a free intercept, each output's mean noise. The effective noise is then that of the centred
        noise.

    Returns
    -------
    float

    Examples
    --------
    >>> local_oracle_bound(2.0, r=50.0, n=1000, effective_noise=50.0, fit_norm=1.5, excess_objective=0.0)
    0.2
    """
    at_least(0, r=r, effective_noise=effective_noise, fit_norm=fit_norm)
    at_least(-inf, excess_objective=excess_objective)
    reference = oracle_bound(norm, r=(r + effective_noise) / 2, n=n, error=error, mean_noise=mean_noise)
    return reference + (max(0.0, excess_objective) - (r - effective_noise) * fit_norm) / n


def risk_rate(
    X: Any, norm: float, *, hidden: tuple[int, ...], outputs: int = 1, penalty: str = "connection"
) -> Rate:
    """Return the rate at which the fit's risk exceeds (1 + b) times the true network's (Proposition 3).

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n, d)
        The inputs.
    norm : float
        The last layer's norm in the true network.
    hidden : tuple of int
        The number of units in each hidden layer.
    outputs : int, default 1
        The number of outputs.
    penalty : {"connection", "node"}, default "connection"
        The norm of the layers.

    Returns
    -------
    Rate

    Examples
    --------
    >>> risk_rate(np.ones((100, 3)), 2.0, hidden=(8,)).formula
    'v_inf sqrt(n l log(2mnp)^3) norm/n'
    """
    at_least(0, norm=norm)
    noise = effective_noise_rate(X, hidden=hidden, outputs=outputs, penalty=penalty)
    return Rate(noise.order * norm / np.shape(X)[0], f"{noise.formula} norm/n")
