"""Saying how to install an optional dependency that is absent."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(name: str) -> Iterator[None]:
    """Around imports that need the package `name`, which normnet's extra of that name installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != name:
            raise
        raise ModuleNotFoundError(f"this needs {name}: pip install 'normnet[{name}]'", name=name) from None
