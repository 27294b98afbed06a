"""Rademacher complexities, and the gaps between risk and training loss that follow from them.

Throughout: ReLU, one output, n i.i.d. rows with every |x_k| <= 1, y in [0, 1], and the loss
(clip(f, 0, 1) - y)^2. `d` counts the constant input, and a norm must count the intercept. A class
{norm <= Q} has Rademacher complexity at most Q psi / sqrt(n). Each gap holds with probability 1 - `delta`
for all networks at once, however they were trained.
"""

from collections.abc import Callable
from math import ceil, e, inf, log, sqrt
from typing import TypeVar

from normnet.bounds.checks import at_least, one_of, probability
from normnet.bounds.rate import Rate

TABLE_NORMS = ("weighted_path", "path", "spectral", "variational")

Psi = TypeVar("Psi", float, Rate)


def rho(d: int) -> float:
    """sqrt(2 log(2d)), the psi of linear functions under the l1 norm (Lemma 3.5)."""
    at_least(1, d=d)
    return sqrt(2 * log(2 * d))


def paper_psi(
    norm: str, *, d: int, depth: int | None = None, width: int | None = None, n: int | None = None
) -> float | Rate:
    """The residual paper's psi for one of the four norms of its Table 1.

    "path" needs `depth`, the paper's L; "spectral" needs `width` and `n`; "variational" needs all three.
    Those last two come as a `Rate`, and so does every result computed from them.
    """
    one_of(TABLE_NORMS, norm=norm)
    at_least(1, d=d)
    if norm == "weighted_path":
        return 3 * rho(d)
    if norm == "path":
        return power_of_two(_given(norm, "depth", depth, 0)) * rho(d)
    width, n = _given(norm, "width", width, 1), _given(norm, "n", n, 2)
    if norm == "spectral":
        return Rate(12 * log(n) * rho(width), "12 log(n) sqrt(2 log(2m))", "it omits the size of the inputs")
    depth = _given(norm, "depth", depth, 2)
    order = depth * log(n) * sqrt((depth - 2) * log(width) + log(8 * e * d))
    return Rate(order, "L log(n) sqrt((L-2) log(m) + log(8ed))", "the paper quotes it without proof")


def sharp_psi(d: int, depth: int | None = None) -> float:
    """A smaller psi than the paper's, for smaller norms; docs/papers.md derives it.

    Without `depth`: sqrt(2 log(4d)), for `weighted_path_norm(factor=2)` at any depth. With `depth` hidden
    layers or blocks: sqrt(2 log(2^(depth+2) d)), for `path_norm`. Both hold for the collapsed norms too.
    """
    at_least(1, d=d)
    at_least(0, depth=depth or 0)
    return sqrt(2 * (((depth or 0) + 2) * log(2) + log(d)))


def rademacher_bound(norm: float, *, n: int, d: int) -> float:
    """Theorem 2.10: the complexity of {weighted path norm <= `norm`}, whatever the depth and the widths."""
    return general_rademacher_bound(norm, 3 * rho(d), n=n)


def general_rademacher_bound(norm: float, psi: Psi, *, n: int) -> Psi:
    """Assumption 4.1: norm psi / sqrt(n)."""
    at_least(0, norm=norm)
    at_least(1, n=n)
    return from_psi(psi, lambda psi: norm * psi / sqrt(n), "(4.2)")


def uniform_deviation(rademacher: float, *, n: int, delta: float = 0.05, value_range: float = 1.0) -> float:
    """Theorem 2.9: the largest |E h - mean h| over a class whose values span at most `value_range`."""
    at_least(0, rademacher=rademacher, value_range=value_range)
    return 2 * rademacher + 2 * value_range * deviation(4, n, delta)


def a_posteriori_gap(norm: float, *, n: int, d: int, delta: float = 0.05) -> float:
    """Theorem 2.11: |risk - training loss| for a network of weighted path norm `norm`."""
    return general_gap(norm, 3 * rho(d), n=n, delta=delta)


def general_gap(norm: float, psi: Psi, *, n: int, delta: float = 0.05) -> Psi:
    """Theorem 4.2: |risk - training loss| for any norm with a `psi`."""
    at_least(0, norm=norm)
    chance = 2 * deviation(7, n, delta)
    return from_psi(psi, lambda psi: 2 * (norm + 1) * (2 * psi + 1) / sqrt(n) + chance, "(4.3)")


def sharp_gap(norm: float, psi: float, *, n: int, delta: float = 0.05) -> float:
    """risk - training loss <= 4 Q psi / sqrt(n) + sqrt(log(Q (Q+1) / delta) / (2n)), Q = max(1, ceil(norm)).

    One-sided, and below Theorem 4.2's gap. Choose the norm and its `psi` before seeing the data.
    """
    at_least(0, norm=norm, psi=psi)
    at_least(1, n=n)
    probability(delta)
    q = inf if norm == inf else float(max(1, ceil(norm)))
    return 4 * q * psi / sqrt(n) + sqrt((log(q) + log(q + 1) - log(delta)) / (2 * n))


def deviation(events: int, n: int, delta: float) -> float:
    """sqrt(2 log(events / delta) / n), the term that every theorem pays for chance."""
    at_least(1, n=n)
    probability(delta)
    return sqrt(2 * log(events / delta) / n)


def from_psi(psi: Psi, formula: Callable[[float], float], equation: str) -> Psi:
    """`formula(psi)`, which is a bound only if `psi` is one."""
    if isinstance(psi, Rate):
        return Rate(formula(psi.order), f"{equation} with psi = {psi.formula}", psi.caveat)
    at_least(0, psi=psi)
    return formula(psi)


def power_of_two(depth: int) -> float:
    return 2.0**depth if depth < 1024 else inf


def _given(norm: str, name: str, value: int | None, least: int) -> int:
    if value is None:
        raise ValueError(f"the {norm} norm's psi needs `{name}`")
    at_least(least, **{name: value})
    return value
