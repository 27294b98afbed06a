"""Writing to the terminal. Nothing in a user's text can act as a control code or as markup."""

import json
import math
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from textwrap import wrap
from typing import Any

from normnet.report.words import printable

_WIDTH = 100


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


def paragraph(text: str, indent: str = "") -> list[str]:
    """Wrapped lines. `indent` starts the first, and as many spaces the rest."""
    layout: dict[str, Any] = {"initial_indent": indent, "subsequent_indent": " " * len(indent)}
    return wrap(printable(text), _WIDTH, break_long_words=False, break_on_hyphens=False, **layout)


def paragraphs(texts: Iterable[str], indent: str = "") -> list[str]:
    return [line for text in texts for line in paragraph(text, indent)]


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table whose first and last cells are text, with figures between them."""
    from rich.cells import cell_len

    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        gaps = [" " * (width - cell_len(cell)) for width, cell in zip(widths, row, strict=True)]
        figures = (gap + cell for gap, cell in zip(gaps[1:-1], row[1:-1], strict=True))
        lines.append("  ".join(["", row[0] + gaps[0], *figures, row[-1]]).rstrip())
    return lines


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
