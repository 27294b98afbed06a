"""Numbers, lists and names as they read in a sentence, and lines of text for a terminal."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from math import floor, isfinite, log10
from textwrap import wrap
from typing import Any

_WIDTH = 100


def number(value: float, digits: int = 3) -> str:
    """About `digits` significant digits, without an exponent at everyday sizes: 0.0123, 4.50, 48,213."""
    if value == 0 or not isfinite(value):
        return f"{value:g}"
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.{digits - 1}e}"
    return f"{value:,.{max(0, digits - 1 - floor(log10(abs(value))))}f}"


def percent(share: float) -> str:
    """A share as a percentage with one decimal."""
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[str], limit: int = 8) -> str:
    """'a, b and c', or the first few and a count of the rest."""
    words = list(items)
    if len(words) > limit:
        words = [*words[:limit], f"{len(words) - limit:,} more"]
    return " and ".join([", ".join(words[:-1]), words[-1]] if len(words) > 1 else words)


def nearest(name: str, names: Sequence[str]) -> str:
    """A clause that suggests the nearest names, to end a message about one that was not found."""
    by_folded = {known.casefold(): known for known in names}
    near = [by_folded[match] for match in get_close_matches(name.casefold(), by_folded, n=3)]
    if near:
        return f"; did you mean {' or '.join(map(repr, near))}?"
    return f"; it has {listed(map(repr, names))}" if names else ""


def printable(text: str) -> str:
    """Text with its control characters spelt out, so that a name cannot command a terminal or a page."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\u00a0\u3000" else ascii(c)[1:-1] for c in text)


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
