"""Checks on the arguments that every guarantee shares."""

from math import isclose
from numbers import Integral, Real
from typing import Any

import numpy as np


def probability(name: str, value: Any) -> float:
    """Return `value` as a float, or raise `ValueError` unless it lies strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must be a number strictly between 0 and 1, not {value!r}")
    return float(value)


def count(name: str, value: Any) -> int:
    """Return `value` as an int, or raise `ValueError` unless it is a whole number from 1 up."""
    if not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number, at least 1, not {value!r}")
    return int(value)


def unit_losses(losses: Any) -> np.ndarray:
    """Return `losses` as a vector, or raise `ValueError` unless all lie in [0, 1]."""
    z = np.asarray(losses, dtype=np.float64)
    if z.ndim != 1 or len(z) == 0:
        raise ValueError(f"losses must be a vector with at least one entry, not shape {z.shape}")
    if not 0 <= z.min() <= z.max() <= 1:
        raise ValueError("every loss must lie in [0, 1], and none may be NaN: cap and rescale them")
    return z


def is_round(value: float, digits: int = 3) -> bool:
    """Return whether `value` has at most `digits` significant digits, as a typed number would."""
    return isclose(float(f"{value:.{digits}g}"), value, rel_tol=1e-6)


def is_from_rows(ends: Any, values: np.ndarray) -> bool:
    """Return whether one of `ends` is not round and equals exactly one of `values`."""
    return ends is not None and any(not is_round(end) and np.sum(values == end) == 1 for end in ends)
