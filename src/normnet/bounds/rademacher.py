"""Bounds on the Rademacher complexity of networks whose norm is bounded.

They assume ReLU, one output, and n rows with every |x_k| <= 1. `d` counts the constant input, and a norm must
count the intercept. Each norm has a constant psi such that the class {norm <= Q} has Rademacher complexity at
most Q psi / sqrt(n).
"""

from collections.abc import Callable
from math import e, inf, log, sqrt
from typing import TypeVar

from normnet.bounds.rate import Rate
from normnet.checks import at_least, check_choice

TABLE_NORMS = ("weighted_path", "path", "spectral", "variational")


Psi = TypeVar("Psi", float, Rate)


def rho(d: int) -> float:
    """Return sqrt(2 log(2d)), the psi of linear functions under the l1 norm (Lemma 3.5).

    Parameters
    ----------
    d : int
        The number of inputs, counting the constant one.

    Returns
    -------
    float

    Examples
    --------
    >>> round(rho(5), 3)
    2.146
    """
    at_least(1, d=d)
    return sqrt(2 * log(2 * d))


def paper_psi(
    norm: str, *, d: int, depth: int | None = None, width: int | None = None, n: int | None = None
) -> float | Rate:
    """Return the residual paper's psi for one of the four norms of its Table 1.

    Parameters
    ----------
    norm : {"weighted_path", "path", "spectral", "variational"}
        Which norm of Table 1.
    d : int
        The number of inputs, counting the constant one.
    depth : int, optional
        The paper's L. The "path" and "variational" norms need it.
    width : int, optional
        The paper's m. The "spectral" and "variational" norms need it.
    n : int, optional
        The number of rows. The "spectral" and "variational" norms need it.

    Returns
    -------
    float or Rate
        The spectral and variational norms give a `Rate`, and so does every result computed from one.

    Examples
    --------
    >>> round(paper_psi("path", d=5, depth=2), 3)
    8.584
    """
    check_choice("norm", norm, TABLE_NORMS)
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
    """Return a psi that is smaller than the paper's and holds for smaller norms.

    It holds for the collapsed norms too. docs/papers.md derives it.

    Parameters
    ----------
    d : int
        The number of inputs, counting the constant one.
    depth : int, optional
        The number of hidden layers or blocks.

    Returns
    -------
    float
        Without `depth`, sqrt(2 log(4d)), for `weighted_path_norm(factor=2)` at any depth. With it, sqrt(2
        log(2^(depth+2) d)), for `path_norm`.

    Examples
    --------
    >>> round(sharp_psi(d=5), 3), round(sharp_psi(d=5, depth=2), 3)
    (2.448, 2.96)
    """
    at_least(1, d=d)
    at_least(0, depth=depth or 0)
    return sqrt(2 * (((depth or 0) + 2) * log(2) + log(d)))


def rademacher_bound(norm: float, *, n: int, d: int) -> float:
    """Bound the Rademacher complexity of a ball of the weighted path norm (Theorem 2.10).

    Parameters
    ----------
    norm : float
        The largest weighted path norm in the class.
    n : int
        The number of rows.
    d : int
        The number of inputs, counting the constant one.

    Returns
    -------
    float
        The bound, which holds at any depth and width.

    Examples
    --------
    >>> round(rademacher_bound(2.0, n=10_000, d=5), 3)
    0.129
    """
    return general_rademacher_bound(norm, 3 * rho(d), n=n)


def general_rademacher_bound(norm: float, psi: Psi, *, n: int) -> Psi:
    """Bound the Rademacher complexity of a ball of any norm by norm psi / sqrt(n) (Assumption 4.1).

    Parameters
    ----------
    norm : float
        The largest norm in the class.
    psi : float or Rate
        The norm's constant, from `paper_psi` or `sharp_psi`.
    n : int
        The number of rows.

    Returns
    -------
    float or Rate
        A `Rate` if `psi` is one.

    Examples
    --------
    >>> general_rademacher_bound(2.0, psi=3.0, n=10_000)
    0.06
    """
    at_least(0, norm=norm)
    at_least(1, n=n)
    return from_psi(psi, lambda psi: norm * psi / sqrt(n), "(4.2)")


def from_psi(psi: Psi, formula: Callable[[float], float], equation: str) -> Psi:
    """Return `formula(psi)`: a bound if `psi` is a number, and a `Rate` if it is one."""
    if isinstance(psi, Rate):
        return Rate(formula(psi.order), f"{equation} with psi = {psi.formula}", psi.caveat)
    at_least(0, psi=psi)
    return formula(psi)


def power_of_two(depth: int) -> float:
    """Return 2^depth, or infinity where that overflows."""
    return 2.0**depth if depth < 1024 else inf


def _given(norm: str, name: str, value: int | None, least: int) -> int:
    """Return an argument that this norm's psi needs, after checking it."""
    if value is None:
        raise ValueError(f"the {norm} norm's psi needs `{name}`")
    at_least(least, **{name: value})
    return value
