"""Checks on the arguments that every guarantee shares."""

from math import isclose
from numbers import Integral, Real
from typing import Any

import numpy as np


def probability(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must be a number strictly between 0 and 1, not {value!r}")
    return float(value)


def count(name: str, value: Any) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number, at least 1, not {value!r}")
    return int(value)


def unit_losses(losses: Any) -> np.ndarray:
    z = np.asarray(losses, dtype=np.float64)
    if z.ndim != 1 or len(z) == 0:
        raise ValueError(f"losses must be a vector with at least one entry, not shape {z.shape}")
    if not 0 <= z.min() <= z.max() <= 1:
        raise ValueError("every loss must lie in [0, 1], and none may be NaN: cap and rescale them")
    return z


def is_round(value: float, digits: int = 3) -> bool:
    """Whether a person could have typed it, rather than computed it from data."""
    return isclose(float(f"{value:.{digits}g}"), value, rel_tol=1e-6)


def is_from_rows(ends: Any, values: np.ndarray) -> bool:
    """Whether a range has an end that no person would type, and that exactly one of the values reaches."""
    return ends is not None and any(not is_round(end) and np.sum(values == end) == 1 for end in ends)
