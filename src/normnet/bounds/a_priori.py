"""The residual paper's a priori bounds on the error of its estimators.

These are not certificates, since they need the target's Barron norm and a global minimiser. The setting is
that of `generalization`, with x in [0, 1]^d, a target in [0, 1], and a skip stream wider than d. Noise is
i.i.d. and centred, with P(|noise| > t) <= c exp(-t^2 / (2 sigma^2)) for t >= tau. Gaussian noise meets the
defaults c = 2 and tau = 0.
"""

from math import sqrt

from normnet.bounds.approximation import approximation_bound, reference_norm
from normnet.bounds.generalization import deviation
from normnet.bounds.rademacher import Psi, from_psi, rho
from normnet.bounds.strength import given_or_least, lambda_times_psi, least_cap, penalty_strength
from normnet.checks import at_least


def a_priori_bound(
    barron: float, *, n: int, d: int, depth: int, width: int, delta: float = 0.05, lam: float | None = None
) -> float:
    """Bound the risk of the minimiser of (2.12) when there is no noise (Theorem 2.5).

    Parameters
    ----------
    barron : float
        The target's Barron norm.
    n : int
        The number of rows.
    d : int
        The number of inputs, counting the constant one.
    depth : int
        The number of residual blocks, the paper's L.
    width : int
        The number of units in each block, the paper's m.
    delta : float, default 0.05
        The chance that the bound fails.
    lam : float, optional
        The paper's lambda. It defaults to the least that the theorem allows.

    Returns
    -------
    float
        The bound on the expected loss.

    Examples
    --------
    >>> round(a_priori_bound(1.0, n=10**9, d=5, depth=50, width=100), 3)
    0.026
    """
    return _a_priori(barron, n, d, depth, width, delta, lam, cap=1.0)


def noisy_a_priori_bound(
    barron: float,
    *,
    n: int,
    d: int,
    depth: int,
    width: int,
    sigma: float,
    c: float = 2.0,
    tau: float = 0.0,
    delta: float = 0.05,
    lam: float | None = None,
    cap: float | None = None,
) -> float:
    """Bound the error of the minimiser of (2.16) when the targets are noisy (Theorem 2.6).

    Parameters
    ----------
    barron : float
        The target's Barron norm.
    n : int
        The number of rows.
    d : int
        The number of inputs, counting the constant one.
    depth : int
        The number of residual blocks, the paper's L.
    width : int
        The number of units in each block, the paper's m.
    sigma : float
        The scale of the noise's tail; for Gaussian noise, its standard deviation.
    c : float, default 2.0
        The constant in the bound on the noise's tail.
    tau : float, default 0.0
        The size from which the bound on the noise's tail holds.
    delta : float, default 0.05
        The chance that the bound fails.
    lam : float, optional
        The paper's lambda. It defaults to the least that the theorem allows.
    cap : float, optional
        The paper's B: each loss is capped at B^2. It defaults to `least_cap`.

    Returns
    -------
    float
        The bound on the mean squared distance to the noise-free target.

    Examples
    --------
    >>> round(noisy_a_priori_bound(1.0, n=10**9, d=5, depth=50, width=100, sigma=0.1), 3)
    0.039
    """
    cap = given_or_least("cap", cap, least_cap(n, sigma, tau))
    return _a_priori(barron, n, d, depth, width, delta, lam, cap) + 2 * capping_error(n, sigma, c)


def capping_error(n: int, sigma: float, c: float = 2.0) -> float:
    """Bound how far capping the loss at `least_cap` or more changes the risk (Lemma 2.12).

    Parameters
    ----------
    n : int
        The number of rows.
    sigma : float
        The scale of the noise's tail; for Gaussian noise, its standard deviation.
    c : float, default 2.0
        The constant in the bound on the noise's tail.

    Returns
    -------
    float

    Examples
    --------
    >>> capping_error(10_000, sigma=0.5)
    0.04
    """
    at_least(1, n=n)
    at_least(0, sigma=sigma, c=c)
    return c * (4 * sigma**2 + 1) / sqrt(n)


def general_a_priori_bound(
    norm: float, psi: Psi, *, n: int, risk: float = 0.0, delta: float = 0.05, lam: float | None = None
) -> Psi:
    """Bound the risk of the minimiser of (4.4), from any one reference network (Theorem 4.3).

    Parameters
    ----------
    norm : float
        The reference network's norm.
    psi : float or Rate
        The norm's constant, from `paper_psi` or `sharp_psi`.
    n : int
        The number of rows.
    risk : float, default 0.0
        The reference network's risk.
    delta : float, default 0.05
        The chance that the bound fails.
    lam : float, optional
        The paper's lambda. It defaults to the least that the theorem allows.

    Returns
    -------
    float or Rate
        A `Rate` if `psi` is one.

    Examples
    --------
    >>> round(general_a_priori_bound(2.0, psi=3.0, n=10**6, risk=0.01), 3)
    0.107
    """
    at_least(0, norm=norm, risk=risk)
    rest = risk + 4 * deviation(14, n, delta)
    return from_psi(
        psi, lambda psi: (norm + 1) * (4 * psi + lambda_times_psi(psi, lam) + 2) / sqrt(n) + rest, "(4.5)"
    )


def _a_priori(
    barron: float, n: int, d: int, depth: int, width: int, delta: float, lam: float | None, cap: float
) -> float:
    """Return the terms that Theorems 2.5 and 2.6 share."""
    chance = 4 * cap**2 * deviation(14, n, delta)
    per_norm = (12 * cap * rho(d) + 2 * cap**2) / sqrt(n) + penalty_strength(n=n, d=d, lam=lam, cap=cap)
    estimation = (reference_norm("weighted_path", barron) + 1) * per_norm
    return approximation_bound(barron, width=width, depth=depth) + estimation + chance
