"""How hot loops are compiled: once, cached on disk, without the GIL, and unable to allocate."""

from collections.abc import Callable
from typing import Any

from numba import njit

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",  # no division checks, so that loops vectorise
    "fastmath": {"nsz", "arcp", "contract", "reassoc", "afn"},  # NaN and infinity still propagate
    "_nrt": False,  # no allocator and no reference counts
    "no_cfunc_wrapper": True,
}


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only compiled code calls."""
    return njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def entry(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and cache it with everything that it calls."""
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Numba found no writable folder, neither beside the source nor in the user's home
        return njit(**_OPTIONS)(function)
