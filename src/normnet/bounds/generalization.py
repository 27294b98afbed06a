"""Bounds on the gap between a network's risk and its training loss.

They assume the setting of `rademacher`, i.i.d. rows, y in [0, 1], and the loss (clip(f, 0, 1) - y)^2. Each
holds with probability 1 - `delta` for all networks at once, however they were trained.
"""

from math import ceil, inf, log, sqrt

from normnet.bounds.rademacher import Psi, from_psi, rho
from normnet.checks import at_least, check_probability


def uniform_deviation(rademacher: float, *, n: int, delta: float = 0.05, value_range: float = 1.0) -> float:
    """Bound the largest |E h - mean h| over a class of functions h (Theorem 2.9).

    Parameters
    ----------
    rademacher : float
        The Rademacher complexity of the class.
    n : int
        The number of rows.
    delta : float, default 0.05
        The chance that the bound fails.
    value_range : float, default 1.0
        The width of the interval that holds the functions' values.

    Returns
    -------
    float

    Examples
    --------
    >>> round(uniform_deviation(0.01, n=10_000), 3)
    0.079
    """
    at_least(0, rademacher=rademacher, value_range=value_range)
    return 2 * rademacher + 2 * value_range * deviation(4, n, delta)


def a_posteriori_gap(norm: float, *, n: int, d: int, delta: float = 0.05) -> float:
    """Bound |risk - training loss| by a network's weighted path norm (Theorem 2.11).

    Parameters
    ----------
    norm : float
        The network's weighted path norm, with its intercept.
    n : int
        The number of rows.
    d : int
        The number of inputs, counting the constant one.
    delta : float, default 0.05
        The chance that the bound fails.

    Returns
    -------
    float

    Examples
    --------
    >>> round(a_posteriori_gap(2.0, n=10**6, d=5), 3)
    0.09
    """
    return general_gap(norm, 3 * rho(d), n=n, delta=delta)


def general_gap(norm: float, psi: Psi, *, n: int, delta: float = 0.05) -> Psi:
    """Bound |risk - training loss| by any norm whose psi is known (Theorem 4.2).

    Parameters
    ----------
    norm : float
        The network's norm.
    psi : float or Rate
        The norm's constant, from `paper_psi` or `sharp_psi`.
    n : int
        The number of rows.
    delta : float, default 0.05
        The chance that the bound fails.

    Returns
    -------
    float or Rate
        A `Rate` if `psi` is one.

    Examples
    --------
    >>> round(general_gap(2.0, psi=3.0, n=10**6), 3)
    0.048
    """
    at_least(0, norm=norm)
    chance = 2 * deviation(7, n, delta)
    return from_psi(psi, lambda psi: 2 * (norm + 1) * (2 * psi + 1) / sqrt(n) + chance, "(4.3)")


def sharp_gap(norm: float, psi: float, *, n: int, delta: float = 0.05) -> float:
    """Bound risk - training loss from above only, more tightly than `general_gap`.

    Choose the norm and its `psi` before seeing the data.

    Parameters
    ----------
    norm : float
        The network's norm.
    psi : float
        The norm's constant, such as `sharp_psi`.
    n : int
        The number of rows.
    delta : float, default 0.05
        The chance that the bound fails.

    Returns
    -------
    float
        4 Q psi / sqrt(n) + sqrt(log(Q (Q+1) / delta) / (2n)), with Q = max(1, ceil(norm)).

    Examples
    --------
    >>> round(sharp_gap(2.0, psi=3.0, n=10**6), 3)
    0.026
    """
    at_least(0, norm=norm, psi=psi)
    at_least(1, n=n)
    check_probability("delta", delta)
    q = inf if norm == inf else float(max(1, ceil(norm)))
    return 4 * q * psi / sqrt(n) + sqrt((log(q) + log(q + 1) - log(delta)) / (2 * n))


def deviation(events: int, n: int, delta: float) -> float:
    """Return sqrt(2 log(events / delta) / n), the concentration term of every theorem."""
    at_least(1, n=n)
    check_probability("delta", delta)
    return sqrt(2 * log(events / delta) / n)
