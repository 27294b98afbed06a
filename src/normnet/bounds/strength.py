"""The strength of the penalty and the cap on the loss that the bounds in `a_priori` require."""

from math import log, sqrt

from normnet.bounds.rademacher import rho
from normnet.checks import at_least


def least_cap(n: int, sigma: float, tau: float = 0.0) -> float:
    """Return the least cap B that Theorem 2.6 allows. Each loss is capped at B^2.

    Parameters
    ----------
    n : int
        The number of rows.
    sigma : float
        The scale of the noise's tail; for Gaussian noise, its standard deviation.
    tau : float, default 0.0
        The size from which the bound on the noise's tail holds.

    Returns
    -------
    float

    Examples
    --------
    >>> round(least_cap(1000, sigma=0.1), 3)
    1.263
    """
    at_least(1, n=n)
    at_least(0, sigma=sigma, tau=tau)
    return 1 + max(tau, sigma * sqrt(log(n)))


def least_lambda(d: int, cap: float = 1.0) -> float:
    """Return the least lambda that Theorem 2.5 allows, or Theorem 2.6 at the given cap.

    Parameters
    ----------
    d : int
        The number of inputs, counting the constant one.
    cap : float, default 1.0
        The paper's B: each loss is capped at B^2. Without noise it is 1.

    Returns
    -------
    float

    Examples
    --------
    >>> round(least_lambda(d=5), 3)
    4.311
    """
    at_least(1, cap=cap)
    return 4 + 2 * cap / (3 * rho(d))


def penalty_strength(*, n: int, d: int, lam: float | None = None, cap: float = 1.0) -> float:
    """Return the factor of the weighted path norm in (2.12), or in (2.16) at the given cap.

    Parameters
    ----------
    n : int
        The number of rows.
    d : int
        The number of inputs, counting the constant one.
    lam : float, optional
        The paper's lambda. It defaults to the least that the theorem allows.
    cap : float, default 1.0
        The paper's B: each loss is capped at B^2. Without noise it is 1.

    Returns
    -------
    float
        The `r` to pass to `normnet.solve`.

    Examples
    --------
    >>> round(penalty_strength(n=10_000, d=5), 3)
    0.278
    """
    at_least(1, n=n)
    return 3 * given_or_least("lam", lam, least_lambda(d, cap)) * cap * rho(d) / sqrt(n)


def general_penalty_strength(psi: float, *, n: int, lam: float | None = None) -> float:
    """Return the factor of the norm in (4.4), for any norm whose psi is known.

    Parameters
    ----------
    psi : float
        The norm's constant, from `paper_psi` or `sharp_psi`.
    n : int
        The number of rows.
    lam : float, optional
        The paper's lambda. It defaults to the least that the theorem allows.

    Returns
    -------
    float

    Examples
    --------
    >>> general_penalty_strength(2.0, n=10_000)
    0.1
    """
    at_least(1, n=n)
    return lambda_times_psi(psi, lam) / sqrt(n)


def lambda_times_psi(psi: float, lam: float | None) -> float:
    """Return lambda * psi, where lambda defaults to the least that Theorem 4.3 allows."""
    if not psi > 0:
        raise ValueError(f"psi must be positive, not {psi!r}")
    return given_or_least("lam", lam, 4 + 2 / psi) * psi


def given_or_least(name: str, value: float | None, least: float) -> float:
    """Return `value`, or `least` if it is None. A value below `least` is refused."""
    if value is None:
        return least
    at_least(least * (1 - 1e-6), **{name: value})  # the least value is usually typed rounded
    return max(value, least)
