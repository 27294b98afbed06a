"""How well a residual network approximates a target, and how the four norms of Table 1 compare.

The setting is that of `a_priori`.
"""

from math import sqrt
from typing import NamedTuple

from normnet.bounds.rademacher import TABLE_NORMS, power_of_two
from normnet.bounds.rate import Rate
from normnet.checks import at_least, check_choice


def approximation_bound(barron: float, *, width: int, depth: int = 1) -> float:
    """Bound the mean squared error of the best network of a given size (Theorems 2.7 and 3.1).

    Parameters
    ----------
    barron : float
        The target's Barron norm.
    width : int
        The number of units in each block, the paper's m.
    depth : int, default 1
        The number of residual blocks, the paper's L.

    Returns
    -------
    float

    Examples
    --------
    >>> approximation_bound(1.0, width=100, depth=4)
    0.04
    """
    at_least(0, barron=barron)
    at_least(1, width=width, depth=depth)
    return 16 * barron**2 / (depth * width)


def reference_norm(norm: str, barron: float, *, width: int = 1, depth: int = 1) -> float:
    """Bound a norm of the network whose error `approximation_bound` bounds.

    Parameters
    ----------
    norm : {"weighted_path", "path", "spectral", "variational"}
        Which norm of Table 1.
    barron : float
        The target's Barron norm.
    width : int, default 1
        The number of units in each block, the paper's m.
    depth : int, default 1
        The number of residual blocks, the paper's L.

    Returns
    -------
    float

    Examples
    --------
    >>> reference_norm("weighted_path", barron=2.0)
    24.0
    """
    check_choice("norm", norm, TABLE_NORMS)
    at_least(0, barron=barron)
    at_least(1, width=width, depth=depth)
    factors = (12, 4, 16 * (depth * width) ** 1.5, 4 * sqrt(width))
    return factors[TABLE_NORMS.index(norm)] * barron


class TableRates(NamedTuple):
    """One column of Table 1: the rates of the generalization gap and of the estimator's risk."""

    a_posteriori: Rate
    a_priori: Rate


def table_rates(norm: str, *, n: int, depth: int, width: int) -> TableRates:
    """Return the rates that the residual paper's Table 1 gives for one norm.

    Parameters
    ----------
    norm : {"weighted_path", "path", "spectral", "variational"}
        Which norm of Table 1.
    n : int
        The number of rows.
    depth : int
        The number of residual blocks, the paper's L.
    width : int
        The number of units in each block, the paper's m.

    Returns
    -------
    TableRates
        The `a_posteriori` and `a_priori` rates, each a `Rate`.

    Examples
    --------
    >>> table_rates("path", n=10_000, depth=3, width=10).a_posteriori.formula
    '2^L/sqrt(n)'
    """
    check_choice("norm", norm, TABLE_NORMS)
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
