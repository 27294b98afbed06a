"""The decorators that compile hot loops. The code is cached on disk, releases the GIL and cannot allocate."""

import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit
from numba.core import event
from numba.core.caching import FunctionCache

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",  # no division checks, so that loops vectorise
    "fastmath": {"nsz", "arcp", "contract", "reassoc", "afn"},  # NaN and infinity still propagate
    "_nrt": False,  # no allocator and no reference counts
    "no_cfunc_wrapper": True,
}
_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^(?:from|import) (normnet[\w.]*)(?: import (\([^)]*|.*))?", re.MULTILINE)


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only compiled code calls.

    It is always inlined. Otherwise the process that compiles would call its stand-alone copy, which rounds
    differently from the copy in the cache, and one seed would give two models.
    """
    return njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


class _Notice(event.Listener):
    """Prints why the first fit is slow. Numba sends this event only if its cache has nothing."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func is self.function:
            floats = "float32" if "float32" in str(started.data["args"]) else "float64"
            print(f"normnet: compiling its {floats} solver, once; it takes about 10 seconds", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


class _OptionalCache(FunctionCache):
    """Numba's cache, except that a damaged, unreadable or unwritable file only costs a compilation."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:  # a damaged pickle can raise nearly anything
            self._forget()
            return None

    def save_overload(self, *arguments: Any) -> None:
        try:
            super().save_overload(*arguments)
        except Exception:
            self._forget()  # the index is written first, and must not point to an older file

    def _forget(self) -> None:
        """Write an empty index, if the folder allows it."""
        with suppress(OSError):
            self.flush()


def source_files(module: str, root: Path = _ROOT) -> list[Path]:
    """Return the files of a module and of all of normnet's modules that it imports, directly or not."""
    files, names = set(), [module]
    while names:
        stem = root.joinpath(*names.pop().split("."))
        for file in (stem / "__init__.py", stem.with_suffix(".py")):
            if file not in files and file.is_file():
                files.add(file)
                for source, imported in _IMPORT.findall(file.read_text("utf-8")):
                    names += [source, *(f"{source}.{name}" for name in re.findall(r"\w+", imported))]
    return sorted(files)


def checksum(module: str, root: Path = _ROOT) -> str:
    """Return a checksum of the module's `source_files`."""
    return f"{zlib.crc32(b''.join(file.read_bytes() for file in source_files(module, root))):08x}"


def entry(function: Callable[..., Any], announce: bool = True) -> Any:
    """Compile a function that Python calls, and cache it with everything that it calls."""
    # Numba names the cache after the function and checks only that function's own file for changes.
    function.__qualname__ += f"_{checksum(function.__module__)}"
    if announce:
        event.register("numba:compile", _Notice(function))
    compiled = njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # Numba found no writable folder, beside the source or in the user's home
        compiled._cache = _OptionalCache(function)  # as `cache=True` does with Numba's own class
    return compiled
