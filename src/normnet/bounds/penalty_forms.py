"""Conversions of the penalty's strength `r` between the sparsity paper's problems (3) to (6)."""

import numpy as np
from numpy.typing import ArrayLike

from normnet.checks import at_least


def r_from_sum_form(r: float, product: float, *, depth: int) -> float:
    """Return the r at which a non-zero solution of (5) also solves (3) and (4).

    Parameters
    ----------
    r : float
        The strength of the penalty in (5).
    product : float
        The product of that solution's layer norms.
    depth : int
        The number of hidden layers.

    Returns
    -------
    float

    Examples
    --------
    >>> r_from_sum_form(1.0, product=4.0, depth=1)
    0.5
    """
    at_least(0, r=r, depth=depth)
    if not product > 0:
        raise ValueError(f"product must be positive, not {product!r}: zero solves (5) locally at every r")
    return r * product ** (-depth / (depth + 1))


def r_from_sum_constraint(r: float, *, depth: int) -> float:
    """Return the r at which (3) or (6) gives the same fit as a constraint on the sum of the inner norms.

    It holds for ReLU and leaky ReLU.

    Parameters
    ----------
    r : float
        The strength of the penalty when the inner norms sum to at most 1.
    depth : int
        The number of hidden layers.

    Returns
    -------
    float

    Examples
    --------
    >>> r_from_sum_constraint(1.0, depth=3)
    27.0
    """
    at_least(0, r=r, depth=depth)
    return r * float(depth) ** depth


def sum_form_r_max_bound(r_max: float, y: ArrayLike, *, depth: int) -> float:
    """Return an r above which the zero network solves (5).

    Parameters
    ----------
    r_max : float
        The r above which the zero network solves (3), such as `normnet.r_max`.
    y : array-like of shape (n,) or (n, outputs)
        The targets.
    depth : int
        The number of hidden layers.

    Returns
    -------
    float

    Examples
    --------
    >>> round(sum_form_r_max_bound(8.0, y=[1, -1, 2], depth=1), 3)
    2.667
    """
    at_least(0, r_max=r_max, depth=depth)
    power, odd = depth / (depth + 1), 2 * depth + 1
    return 2 / odd * (2 * depth / odd * float(np.square(y).sum())) ** power * (r_max / 2) ** (1 - power)
