"""Writing to the terminal. Nothing in a user's text can act as a control code or as markup."""

import json
import math
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from normnet.wording import printable


def show(lines: Iterable[str]) -> None:
    print("\n".join(map(printable, lines)), flush=True)


def warn(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def step(line: str) -> None:
    """Say what is starting, if a person is watching."""
    if sys.stderr.isatty():
        warn(line)


@contextmanager
def working(line: str) -> Iterator[Callable[[str], None]]:
    """A spinner, if a person is watching. Yields a function that changes its text."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(printable(line))) as status:
        yield lambda line: status.update(Text(printable(line)))


def option(flag: str, values: Iterable[str]) -> str:
    """An option to paste into a shell."""
    return " ".join(f"{flag} {shlex.quote(value)}" for value in values)


def as_json(value: Any, indent: int | None = 2) -> str:
    """Strict JSON: a number that is not finite is null."""
    return json.dumps(_finite(value), indent=indent, default=str)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
