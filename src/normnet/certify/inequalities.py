"""Upper bounds on the mean of independent losses in [0, 1]. Each fails with probability at most delta."""

import zlib
from collections.abc import Callable
from math import log, log1p, sqrt
from typing import Any

import numpy as np

from normnet.checks import check_probability

MAX_BET = 0.99  # a bet of 1 could lose everything on one row
FEW_RUNS = 6  # losses whose value changes fewer times than this count as sorted


def least(holds: Callable[[float], bool], low: float = 0.0) -> float:
    """Return the least q in [low, 1] from which `holds` is true, or 1, by bisection that errs upwards."""
    high = 1.0
    while high - low > max(1e-9 * high, 1e-15):
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def kl(p: float, q: float) -> float:
    """Return the Kullback-Leibler divergence of Bernoulli(p) from Bernoulli(q), for 0 < q < 1."""
    heads = p * log(p / q) if p > 0 else 0.0
    return heads + ((1 - p) * (log1p(-p) - log1p(-q)) if p < 1 else 0.0)


def kl_inverse(p: float, divergence: float) -> float:
    """Return the largest q with kl(p, q) <= divergence."""
    return least(lambda q: kl(p, q) > divergence, p)


def kl_bound(losses: Any, delta: float = 0.05) -> float:
    """Bound the expected loss by Hoeffding's inequality in its relative-entropy form, from the mean alone.

    Parameters
    ----------
    losses : array-like of shape (n,)
        Independent losses in [0, 1].
    delta : float, default 0.05
        The chance that the bound fails.

    Returns
    -------
    float
        The upper bound on the expected loss.

    Examples
    --------
    >>> round(kl_bound([0] * 90 + [1] * 10), 3)
    0.189
    """
    z = unit_losses(losses)
    return occam_bound(float(z.mean()), len(z), 0, delta)


def occam_bound(empirical: float, n: int, bits: float, delta: float = 0.05) -> float:
    """Bound the expected loss of a predictor by its training loss and the length of its code word.

    The bound holds at once for every word of a prefix-free code that was fixed before the rows were seen.

    Parameters
    ----------
    empirical : float
        The predictor's mean loss on the rows, in [0, 1].
    n : int
        The number of independent rows.
    bits : float
        The length of the predictor's code word.
    delta : float, default 0.05
        The chance that the bound fails.

    Returns
    -------
    float
        The upper bound on the expected loss.

    Examples
    --------
    >>> round(occam_bound(0.1, n=10_000, bits=500), 3)
    0.197
    """
    if not (0 <= empirical <= 1 and n >= 1 and bits >= 0):
        raise ValueError(f"need 0 <= empirical <= 1, n >= 1 and bits >= 0, not {empirical}, {n}, {bits}")
    return kl_inverse(empirical, (bits * log(2) - log(check_probability("delta", delta))) / n)


def bernstein_bound(losses: Any, delta: float = 0.05) -> float:
    """Bound the expected loss by Maurer and Pontil's empirical Bernstein inequality.

    Parameters
    ----------
    losses : array-like of shape (n,)
        Independent losses in [0, 1].
    delta : float, default 0.05
        The chance that the bound fails.

    Returns
    -------
    float
        The upper bound on the expected loss. A single loss has no variance, and gives 1.

    Examples
    --------
    >>> round(bernstein_bound([0] * 90 + [1] * 10), 3)
    0.269
    """
    z, log_term = unit_losses(losses), log(2 / check_probability("delta", delta))
    n = len(z)
    if n < 2:
        return 1.0
    return min(1.0, float(z.mean()) + sqrt(2 * z.var(ddof=1) * log_term / n) + 7 * log_term / (3 * (n - 1)))


def binomial_bound(losses: Any, delta: float = 0.05) -> float:
    """Bound an error rate exactly, by Clopper and Pearson's method.

    Parameters
    ----------
    losses : array-like of shape (n,)
        Independent losses that can only be 0 or 1.
    delta : float, default 0.05
        The chance that the bound fails.

    Returns
    -------
    float
        The upper bound on the expected loss.

    Examples
    --------
    >>> round(binomial_bound([0] * 90 + [1] * 10), 3)
    0.164
    """
    from scipy.special import bdtr

    z, delta = unit_losses(losses), check_probability("delta", delta)
    if not ((z == 0) | (z == 1)).all():
        raise ValueError("the binomial bound needs losses that can only be 0 or 1; use method='betting'")
    errors = int(z.sum())
    return least(lambda q: bdtr(errors, len(z), q) <= delta)


def betting_bound(losses: Any, delta: float = 0.05) -> float:
    """Bound the expected loss by Waudby-Smith and Ramdas's betting method.

    Parameters
    ----------
    losses : array-like of shape (n,)
        Independent losses in [0, 1]. They are shuffled first, so they may come sorted.
    delta : float, default 0.05
        The chance that the bound fails.

    Returns
    -------
    float
        The upper bound on the expected loss.

    Examples
    --------
    >>> betting_bound(np.linspace(0, 0.2, 1000)) < kl_bound(np.linspace(0, 0.2, 1000))
    True
    """
    z = unit_losses(losses)
    bound = bet_in_order(z[shuffled(z)], check_probability("delta", delta))
    if np.count_nonzero(z[1:] != z[:-1]) < FEW_RUNS:
        # Sorted 0s and 1s have too few checksums to seed a random order. The kl bound needs no order.
        return max(bound, kl_bound(z, delta))
    return max(bound, float(z.mean()))  # the bets can win early, on rows with unusually low losses


def shuffled(values: np.ndarray) -> np.ndarray:
    """Return a repeatable random permutation of the values' positions.

    Its seed is a checksum of the values. One fixed seed would put every sorted sample in the same order, and
    a caller who chose the seed could try many and keep the best bound.
    """
    with np.errstate(over="ignore"):
        seed = zlib.crc32(values.astype(np.float32).tobytes())
    return np.random.default_rng(seed).permutation(len(values))


def bet_in_order(z: np.ndarray, delta: float) -> float:
    """Return the betting bound for losses `z` in the given order, which must not depend on their values.

    It is the least mean against which the bets multiply their wealth by 1 / delta (Ville's inequality). Each
    bet depends only on the losses before it.
    """
    n, goal = len(z), -log(delta)
    seen = np.arange(2.0, n + 2)
    means = (0.5 + z.cumsum()) / seen
    variances = (0.25 + np.square(z - means).cumsum()) / seen
    bets = np.minimum(MAX_BET, np.sqrt(2 * goal / n / np.append(0.25, variances[:-1])))
    # Newton's method, aimed just past the goal. Only a mean that reached the goal is ever returned.
    proved, q = 1.0, min(1.0, means[-1] + sqrt(2 * goal * variances[-1] / n))
    gains, wealth = means, variances  # reuse the buffers: allocating costs as much as the arithmetic
    for _ in range(50):
        np.multiply(bets, np.subtract(q, z, out=gains), out=gains)
        np.log1p(gains, out=wealth).cumsum(out=wealth)
        rows = int(wealth.argmax()) + 1
        excess = wealth[rows - 1] - goal
        proved = min(proved, q) if excess >= 0 else proved
        if 0 <= excess < 1e-6 or (q == 1 and excess < 0):
            break
        q = min(1.0, max(0.0, q - (excess - 1e-7) / np.sum(bets[:rows] / (1 + gains[:rows]))))
    return float(proved)


HOLD_OUT_BOUNDS: dict[str, Callable[[Any, float], float]] = {
    "betting": betting_bound,
    "kl": kl_bound,
    "bernstein": bernstein_bound,
    "binomial": binomial_bound,
}


def unit_losses(losses: Any) -> np.ndarray:
    """Return `losses` as a vector, or raise `ValueError` unless all lie in [0, 1]."""
    z = np.asarray(losses, dtype=np.float64)
    if z.ndim != 1 or len(z) == 0:
        raise ValueError(f"losses must be a vector with at least one entry, not shape {z.shape}")
    if not 0 <= z.min() <= z.max() <= 1:
        raise ValueError("every loss must lie in [0, 1], and none may be NaN: cap and rescale them")
    return z
