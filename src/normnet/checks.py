"""Checks of arguments. Each raises a `ValueError` that names the argument."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def check_number(
    name: str, value: Any, least: float = 0.0, *, whole: bool = False, strict: bool = False
) -> Any:
    """Return the value if it is a finite number of at least `least`, or above it if `strict`."""
    valid = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (valid and np.isfinite(value) and (value > least if strict else value >= least)):
        kind, limit = "a whole number" if whole else "a finite number", "above" if strict else "of at least"
        raise ValueError(f"{name} must be {kind} {limit} {least:g}, not {value!r}")
    return value


def at_least(least: float, **values: float) -> None:
    """Check numbers that may be infinite, as those in a bound may."""
    for name, value in values.items():
        if not value >= least:  # NaN fails too
            raise ValueError(f"{name} must be at least {least:.7g}, not {value!r}")


def check_probability(name: str, value: Any) -> float:
    """Return the value as a float, if it lies strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must be a number strictly between 0 and 1, not {value!r}")
    return float(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {tuple(choices)}, not {value!r}")


def check_hidden(hidden: Any) -> tuple[int, ...]:
    """Return the hidden layers' widths as a tuple. A single number stands for one layer."""
    widths = (hidden,) if isinstance(hidden, Integral) else hidden
    if not isinstance(widths, tuple | list | np.ndarray):
        raise ValueError(f"hidden must be a tuple of layer widths such as (64, 32), not {hidden!r}")
    return tuple(int(check_number("each width in hidden", width, 1, whole=True)) for width in widths)


def check_finite(name: str, values: Any) -> np.ndarray:
    """Return the values as float64, or raise an error that locates the first NaN or infinity."""
    try:
        array = np.asarray(values)
        if array.dtype.kind == "c":
            raise ValueError("Complex data not supported")
        if array.dtype.kind in "Mm":
            raise ValueError("it holds dates or durations")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None
    bad = ~np.isfinite(array)
    if bad.any():
        kind = "NaN" if np.isnan(array[bad][0]) else "infinity"
        raise ValueError(
            f"{name} contains {kind}, first at position {np.argwhere(np.atleast_1d(bad))[0].tolist()}"
        )
    return array


def check_size(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(f"X must have 2 dimensions, not shape {shape}")
    if 0 in shape:
        kind = "sample(s)" if shape[0] == 0 else "feature(s)"
        raise ValueError(f"X is empty: found 0 {kind} (shape={shape}) while a minimum of 1 is required.")


def check_matrix(X: Any) -> Any:
    """Return X as finite float64 rows, dense or CSR."""
    X = X.tocsr().astype(np.float64) if hasattr(X, "tocsr") else check_finite("X", X)
    if hasattr(X, "tocsr"):
        check_finite("X", X.data)
    check_size(X.shape)
    return X


def check_length(name: str, values: np.ndarray, n: int) -> None:
    if values.ndim == 0 or len(values) != n:
        found = len(values) if values.ndim else "no length"
        raise ValueError(f"inconsistent numbers of samples: X has {n} rows, but {name} has {found}")


def check_targets(y: Any, n: int, name: str = "y") -> np.ndarray:
    """Return y as finite numbers of shape (n, outputs)."""
    targets = check_finite(name, y)
    check_length(name, targets, n)
    if targets.ndim > 2 or targets.size == 0:
        raise ValueError(f"{name} must be a vector or have a column per output, not shape {targets.shape}")
    return targets.reshape(n, -1)


def check_weights(sample_weight: Any, n: int) -> np.ndarray:
    """Return a weight for each row. A single number is every row's weight, and the default is 1."""
    if sample_weight is None:
        return np.ones(n)
    weights = check_finite("sample_weight", sample_weight)
    weights = np.full(n, weights) if weights.ndim == 0 else weights
    check_length("sample_weight", weights, n)
    if weights.size != n or (weights < 0).any():
        raise ValueError("sample_weight must have one weight for each row, which is not negative")
    if not weights.any():
        raise ValueError("every weight in sample_weight is zero, so no row is left")
    return weights.ravel()


def draw_seed(random_state: Any) -> int:
    """Return a seed from an int, a NumPy generator or None. NumPy's global state is never read or changed."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    return int(check_number("random_state", random_state, whole=True))
