"""The sparsity paper's results for plain networks, other than those on the effective noise.

`r` is on that paper's scale: the SUM of squares + r * the last layer's norm, with inner norms at most 1.
"""

from math import inf, log, sqrt
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from normnet.bounds.checks import at_least
from normnet.bounds.noise import class_size, effective_noise_rate
from normnet.bounds.rate import Rate
from normnet.network import Network, PlainNetwork
from normnet.norms import group_norm


def prediction_error(network: Network, X: Any, target: ArrayLike) -> float:
    """The mean over rows of the squared 2-norm of `target` - network(X).

    Against the noise-free function this is the paper's err; against new responses it estimates its risk.
    """
    outputs, values = network(X), np.asarray(target, dtype=np.float64)
    values = values[:, None] if values.ndim == 1 else values
    if values.shape != outputs.shape:
        raise ValueError(f"the network gives shape {outputs.shape} but the target has {np.shape(target)}")
    return float(np.square(values - outputs).sum(axis=1).mean())


def oracle_bound(norm: float, *, r: float, n: int, error: float = 0.0, mean_noise: ArrayLike = 0.0) -> float:
    """Theorem 1: the err of a GLOBAL minimiser of (3) or (6), if `r` is at least the effective noise.

    `norm` and `error` are the last layer's norm and the err of any one feasible network; no `error` gives
    Corollary 1. With a free intercept, give each output's `mean_noise`, and centre the noise for `r`.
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
    """Theorem 1 in full: the err of ANY feasible fit, at any `r`.

    `fit_norm` is the fit's last-layer norm, and `excess_objective` its objective less that of the network
    that `norm` and `error` describe. An intercept must be the best one for the fit's other weights.
    """
    at_least(0, r=r, effective_noise=effective_noise, fit_norm=fit_norm)
    at_least(-inf, excess_objective=excess_objective)
    reference = oracle_bound(norm, r=(r + effective_noise) / 2, n=n, error=error, mean_noise=mean_noise)
    return reference + (max(0.0, excess_objective) - (r - effective_noise) * fit_norm) / n


def risk_rate(
    X: Any, norm: float, *, hidden: tuple[int, ...], outputs: int = 1, penalty: str = "connection"
) -> Rate:
    """Proposition 3: the fit's risk above (1 + b) times that of a true network with last-layer `norm`."""
    at_least(0, norm=norm)
    noise = effective_noise_rate(X, hidden=hidden, outputs=outputs, penalty=penalty)
    return Rate(noise.order * norm / np.shape(X)[0], f"{noise.formula} norm/n")


def entropy_rate(
    X: Any, radius: float, *, hidden: tuple[int, ...], outputs: int = 1, penalty: str = "connection"
) -> Rate:
    """Lemma 1: the log of the number of balls of this `radius` that cover the feasible inner layers."""
    size, weights = class_size(X, hidden, outputs, penalty)
    if not radius > 0:
        raise ValueError(f"radius must be positive, not {radius!r}")
    balls = size / radius**2
    s = "v_inf^2 l" if penalty == "connection" else "v_2^2 l width"
    return Rate(balls * log(weights / balls + 2) if balls else 0.0, f"(s/t^2) log(p t^2/s + 2), s = {s}")


def lipschitz_bound(first: PlainNetwork, second: PlainNetwork, X: ArrayLike) -> np.ndarray:
    """Proposition 4: for each row, the 2-norm between two feasible networks' last hidden layers."""
    differences = _inner_differences(first, second)
    frobenius = sqrt(sum(np.square(difference).sum() for difference in differences))
    return sqrt(len(differences)) * frobenius * np.linalg.norm(np.asarray(X, dtype=np.float64), axis=-1)


def sup_lipschitz_bound(first: PlainNetwork, second: PlainNetwork, X: ArrayLike) -> np.ndarray:
    """As `lipschitz_bound` in the sup norm, in place of Proposition 4's second display, which is false."""
    rows = sum(np.abs(x).sum(axis=1).max(initial=0.0) for x in _inner_differences(first, second))
    return rows * np.abs(np.asarray(X, dtype=np.float64)).max(axis=-1)


def r_from_sum_form(r: float, product: float, *, depth: int) -> float:
    """The r at which a non-zero solution of (5), with this `product` of layer norms, solves (3) and (4)."""
    at_least(0, r=r, depth=depth)
    if not product > 0:
        raise ValueError(f"product must be positive, not {product!r}: zero solves (5) locally at every r")
    return r * product ** (-depth / (depth + 1))


def r_from_sum_constraint(r: float, *, depth: int) -> float:
    """The r at which (3) or (6) fits what inner norms that SUM to 1 fit at `r`, for homogeneous units."""
    at_least(0, r=r, depth=depth)
    return r * float(depth) ** depth


def sum_form_r_max_bound(r_max: float, y: ArrayLike, *, depth: int) -> float:
    """An r above which zero solves (5), from the `r_max` above which it solves (3)."""
    at_least(0, r_max=r_max, depth=depth)
    power, odd = depth / (depth + 1), 2 * depth + 1
    return 2 / odd * (2 * depth / odd * float(np.square(y).sum())) ** power * (r_max / 2) ** (1 - power)


def _inner_differences(first: PlainNetwork, second: PlainNetwork) -> list[np.ndarray]:
    networks = (first, second)
    if not all(isinstance(network, PlainNetwork) for network in networks):
        raise TypeError("Proposition 4 is about plain networks")
    if first.activation != second.activation or (first.n_inputs, first.hidden) != (
        second.n_inputs,
        second.hidden,
    ):
        raise ValueError(f"the networks must have one shape and activation, not {first} and {second}")
    for layer in (*first.layers[:-1], *second.layers[:-1]):
        if layer.bias.any():
            raise ValueError("Proposition 4 has no biases; put a column of ones in X instead")
        if group_norm(layer.weight) > 1 + 1e-9:
            raise ValueError("Proposition 4 needs inner layers of norm at most 1; see `normalize_inner`")
    return [a - b for a, b in zip(first.weights[:-1], second.weights[:-1], strict=True)]
