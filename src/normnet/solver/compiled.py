"""How hot loops are compiled: once, cached on disk, without the GIL, and unable to allocate."""

import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit
from numba.core import event

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",  # no division checks, so that loops vectorise
    "fastmath": {"nsz", "arcp", "contract", "reassoc", "afn"},  # NaN and infinity still propagate
    "_nrt": False,  # no allocator and no reference counts
    "no_cfunc_wrapper": True,
}
_FILES: set[str] = set()  # that hold compiled functions


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only compiled code calls.

    It is always inlined. Else the process that compiles would call its stand-alone copy, which rounds
    differently from the copy in the cache, and one seed would give two models.
    """
    _FILES.add(function.__code__.co_filename)
    return njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


class _Notice(event.Listener):
    """Says why the first fit is slow. Numba sends this event only if its cache has nothing."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func is self.function:
            print("normnet: compiling its solver, once; this takes about 10 seconds", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


def entry(function: Callable[..., Any], announce: bool = True) -> Any:
    """Compile a function that Python calls, and cache it with everything that it calls."""
    # Numba names the cache after the function and checks only that function's own file for changes.
    sources = b"".join(Path(file).read_bytes() for file in sorted(_FILES) if Path(file).is_file())
    function.__qualname__ += f"_{zlib.crc32(sources):08x}"
    if announce:
        event.register("numba:compile", _Notice(function))
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Numba found no writable folder, neither beside the source nor in the user's home
        return njit(**_OPTIONS)(function)
