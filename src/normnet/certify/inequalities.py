"""Upper bounds on the mean of independent losses in [0, 1]. Each fails with probability at most delta."""

import zlib
from collections.abc import Callable
from math import log, log1p, sqrt
from typing import Any

import numpy as np

from normnet.certify.checks import probability, unit_losses

MAX_BET = 0.99  # a bet of 1 could lose everything on one row
FEW_RUNS = 6  # of equal losses in a row


def least(holds: Callable[[float], bool], low: float = 0.0) -> float:
    """The least q in [low, 1] from which `holds` is true, or 1. Rounding errs upwards."""
    high = 1.0
    while high - low > max(1e-9 * high, 1e-15):
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def kl(p: float, q: float) -> float:
    """The divergence of a coin with bias p from one with bias q, for 0 < q < 1."""
    heads = p * log(p / q) if p > 0 else 0.0
    return heads + ((1 - p) * (log1p(-p) - log1p(-q)) if p < 1 else 0.0)


def kl_inverse(p: float, divergence: float) -> float:
    """The largest q with kl(p, q) <= divergence."""
    return least(lambda q: kl(p, q) > divergence, p)


def kl_bound(losses: Any, delta: float = 0.05) -> float:
    """Hoeffding's bound in its relative-entropy form. It uses only the mean."""
    z = unit_losses(losses)
    return occam_bound(float(z.mean()), len(z), 0, delta)


def occam_bound(empirical: float, n: int, bits: float, delta: float = 0.05) -> float:
    """Holds at once for every word of a prefix-free code that was fixed before the n rows were seen."""
    if not (0 <= empirical <= 1 and n >= 1 and bits >= 0):
        raise ValueError(f"need 0 <= empirical <= 1, n >= 1 and bits >= 0, not {empirical}, {n}, {bits}")
    return kl_inverse(empirical, (bits * log(2) - log(probability("delta", delta))) / n)


def bernstein_bound(losses: Any, delta: float = 0.05) -> float:
    """Maurer and Pontil's empirical Bernstein bound. One loss has no variance, and gives 1."""
    z, surprise = unit_losses(losses), log(2 / probability("delta", delta))
    n = len(z)
    if n < 2:
        return 1.0
    return min(1.0, float(z.mean()) + sqrt(2 * z.var(ddof=1) * surprise / n) + 7 * surprise / (3 * (n - 1)))


def binomial_bound(losses: Any, delta: float = 0.05) -> float:
    """Clopper and Pearson's exact bound, for losses that can only be 0 or 1."""
    from scipy.special import bdtr

    z, delta = unit_losses(losses), probability("delta", delta)
    if not ((z == 0) | (z == 1)).all():
        raise ValueError("the binomial bound needs losses that can only be 0 or 1; use method='betting'")
    errors = int(z.sum())
    return least(lambda q: bdtr(errors, len(z), q) <= delta)


def betting_bound(losses: Any, delta: float = 0.05) -> float:
    """Waudby-Smith and Ramdas's betting bound, on the losses shuffled once, so they may come sorted."""
    z = unit_losses(losses)
    bound = bet_in_order(z[shuffled(z)], probability("delta", delta))
    if np.count_nonzero(z[1:] != z[:-1]) < FEW_RUNS:
        # Sorted 0s and 1s have too few checksums to seed a random order. The kl bound needs no order.
        return max(bound, kl_bound(z, delta))
    return max(bound, float(z.mean()))  # the gambler can win early, on rows that lost less than the rest


def shuffled(values: np.ndarray) -> np.ndarray:
    """A repeatable random order. Its seed is a checksum of the values: one fixed seed would put every
    sorted sample in the same lucky or unlucky order, and a seed of the caller's could be shopped for."""
    with np.errstate(over="ignore"):
        seed = zlib.crc32(values.astype(np.float32).tobytes())
    return np.random.default_rng(seed).permutation(len(values))


def bet_in_order(z: np.ndarray, delta: float) -> float:
    """The least mean against which a gambler multiplies their wealth by 1/delta (Ville's inequality).

    The order must not depend on the values. Each bet sees only the losses before it.
    """
    n, goal = len(z), -log(delta)
    seen = np.arange(2.0, n + 2)
    means = (0.5 + z.cumsum()) / seen
    variances = (0.25 + np.square(z - means).cumsum()) / seen
    bets = np.minimum(MAX_BET, np.sqrt(2 * goal / n / np.append(0.25, variances[:-1])))
    # Newton's method, aimed just past the goal. Only a mean that reached the goal is ever returned.
    proved, q = 1.0, min(1.0, means[-1] + sqrt(2 * goal * variances[-1] / n))
    gains, wealth = means, variances  # spent, and reused: fresh memory costs as much as the arithmetic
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
