"""The residual paper's estimators and their a priori bounds.

These are not certificates: they need the target's Barron norm and a GLOBAL minimiser. The setting is that of
`generalization`, with x in [0, 1]^d, a target in [0, 1], and a skip stream wider than d. The network has
`depth` blocks of `width` units. `lam` is the paper's lambda and `cap` its B; each defaults to the least that
the theorem allows. Noise is i.i.d. and centred, with P(|noise| > t) <= c exp(-t^2 / (2 sigma^2)) for
t >= tau; Gaussian noise meets the defaults c = 2, tau = 0.
"""

from math import log, sqrt
from typing import NamedTuple

from normnet.bounds.checks import at_least, one_of
from normnet.bounds.generalization import TABLE_NORMS, Psi, deviation, from_psi, power_of_two, rho
from normnet.bounds.rate import Rate


def least_cap(n: int, sigma: float, tau: float = 0.0) -> float:
    """The least B of Theorem 2.6; the loss is capped at B^2."""
    at_least(1, n=n)
    at_least(0, sigma=sigma, tau=tau)
    return 1 + max(tau, sigma * sqrt(log(n)))


def least_lambda(d: int, cap: float = 1.0) -> float:
    """The least lambda of Theorem 2.5, or of Theorem 2.6 given its `cap`."""
    at_least(1, cap=cap)
    return 4 + 2 * cap / (3 * rho(d))


def penalty_strength(*, n: int, d: int, lam: float | None = None, cap: float = 1.0) -> float:
    """The factor of the weighted path norm in (2.12), or in (2.16) given its `cap`: the `r` of `solve`."""
    at_least(1, n=n)
    return 3 * _allowed("lam", lam, least_lambda(d, cap)) * cap * rho(d) / sqrt(n)


def approximation_bound(barron: float, *, width: int, depth: int = 1) -> float:
    """Theorems 2.7 and 3.1: some network of this size has at most this mean squared error."""
    at_least(0, barron=barron)
    at_least(1, width=width, depth=depth)
    return 16 * barron**2 / (depth * width)


def reference_norm(norm: str, barron: float, *, width: int = 1, depth: int = 1) -> float:
    """A bound on one of Table 1's norms for the network of `approximation_bound`."""
    one_of(TABLE_NORMS, norm=norm)
    at_least(0, barron=barron)
    at_least(1, width=width, depth=depth)
    factors = (12, 4, 16 * (depth * width) ** 1.5, 4 * sqrt(width))
    return factors[TABLE_NORMS.index(norm)] * barron


def a_priori_bound(
    barron: float, *, n: int, d: int, depth: int, width: int, delta: float = 0.05, lam: float | None = None
) -> float:
    """Theorem 2.5: the risk of the minimiser of (2.12), without noise."""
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
    """Theorem 2.6: the mean squared distance from the minimiser of (2.16) to the noise-free target."""
    cap = _allowed("cap", cap, least_cap(n, sigma, tau))
    return _a_priori(barron, n, d, depth, width, delta, lam, cap) + 2 * capping_error(n, sigma, c)


def capping_error(n: int, sigma: float, c: float = 2.0) -> float:
    """Lemma 2.12: how far a cap of `least_cap` or more moves the risk."""
    at_least(1, n=n)
    at_least(0, sigma=sigma, c=c)
    return c * (4 * sigma**2 + 1) / sqrt(n)


def general_penalty_strength(psi: float, *, n: int, lam: float | None = None) -> float:
    """The factor of the norm in (4.4)."""
    at_least(1, n=n)
    return _lambda_psi(psi, lam) / sqrt(n)


def general_a_priori_bound(
    norm: float, psi: Psi, *, n: int, risk: float = 0.0, delta: float = 0.05, lam: float | None = None
) -> Psi:
    """Theorem 4.3: the risk of the minimiser of (4.4), from the `norm` and `risk` of any one network."""
    at_least(0, norm=norm, risk=risk)
    rest = risk + 4 * deviation(14, n, delta)
    return from_psi(
        psi, lambda psi: (norm + 1) * (4 * psi + _lambda_psi(psi, lam) + 2) / sqrt(n) + rest, "(4.5)"
    )


class TableRates(NamedTuple):
    """One column of Table 1."""

    a_posteriori: Rate
    a_priori: Rate


def table_rates(norm: str, *, n: int, depth: int, width: int) -> TableRates:
    """The orders that Table 1 gives for one of its four norms."""
    one_of(TABLE_NORMS, norm=norm)
    at_least(1, n=n, depth=depth, width=width)
    one, doubling = (1.0, "1"), (power_of_two(depth), "2^L")
    (gap, gap_text), (excess, excess_text) = {
        "weighted_path": (one, one),
        "path": (doubling, doubling),
        "spectral": (one, ((depth * width) ** 1.5, "(Lm)^1.5")),
        "variational": ((depth**1.5, "L^1.5"), (depth**1.5 * sqrt(width), "L^1.5 sqrt(m)")),
    }[norm]
    caveat = "constants and logarithms are dropped"
    return TableRates(
        Rate(gap / sqrt(n), f"{gap_text}/sqrt(n)", caveat),
        Rate(1 / (depth * width) + excess / sqrt(n), f"1/(Lm) + {excess_text}/sqrt(n)", caveat),
    )


def _a_priori(
    barron: float, n: int, d: int, depth: int, width: int, delta: float, lam: float | None, cap: float
) -> float:
    chance = 4 * cap**2 * deviation(14, n, delta)
    per_norm = (12 * cap * rho(d) + 2 * cap**2) / sqrt(n) + penalty_strength(n=n, d=d, lam=lam, cap=cap)
    estimation = (reference_norm("weighted_path", barron) + 1) * per_norm
    return approximation_bound(barron, width=width, depth=depth) + estimation + chance


def _lambda_psi(psi: float, lam: float | None) -> float:
    if not psi > 0:
        raise ValueError(f"psi must be positive, not {psi!r}")
    return _allowed("lam", lam, 4 + 2 / psi) * psi


def _allowed(name: str, value: float | None, least: float) -> float:
    if value is None:
        return least
    at_least(least * (1 - 1e-6), **{name: value})  # the least value is usually typed rounded
    return max(value, least)
