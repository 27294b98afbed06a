"""The names of a text table's columns, from a header of one or two rows."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import accumulate, zip_longest
from typing import NamedTuple

from normnet.cli.files.layout import is_figure
from normnet.model.typer.spellings import NUMBER_GAPS, fold

_SURE = 3  # columns that must be unlike their data in a row, for it to be refused as a second header
_LONG = 20  # below so many rows, it says nothing that a label occurs only once
_NUMBERED = re.compile(r" \(\d+\)$")  # the ending that tells a column without a name from its neighbour


class Header(NamedTuple):
    names: list[str]  # empty for a column that is not part of the table
    aliases: Sequence[Sequence[str]] = ()  # for each column, other names that a user or a model may give it


def find_header(head: list[list[str]], wanted: Sequence[str]) -> int:
    """Return the header's index in `head`.

    It is the row with the most wanted names, and the fullest if several tie. If no row has such a name, it is
    the first row that is mostly filled.
    """
    names = {fold(x) for name in wanted for x in (name, _NUMBERED.sub("", name))}
    filled = [sum(map(bool, row)) for row in head]
    hits = [len(names.intersection(cell.casefold() for cell in row)) for row in head]
    first_full = next(i for i, count in enumerate(filled) if 2 * count > max(filled))
    # A name far below the first full row is a value, not the header.
    named = [i for i in range(len(head)) if hits[i] and (2 * filled[i] > max(filled) or i < first_full)]
    return max(named, key=lambda i: (hits[i], filled[i]), default=first_full)


def name_columns(row: list[str], above: list[str], below: list[str]) -> Header:
    """Name each column by `row`. Where that is blank or repeated, a second header row completes it.

    The second row is `above` or `below`, and the other is empty. A column that is still without a name is
    called after the last named one, as in "Travel (2)".
    """
    upper, lower = (above, row) if above else (row, below)
    upper, lower = ((x + [""] * len(row))[: len(row)] for x in (upper, lower))
    spread = list(accumulate(upper, lambda before, cell: cell or before, initial=""))[1:]
    joined = [" ".join(dict.fromkeys(filter(None, x))) for x in zip(spread, lower, strict=True)]
    names, counts, uses = list(row), Counter(joined), Counter(row)
    is_title = sum(map(bool, above)) < 2 or any(map(is_figure, above))
    for j in _shared_names(row):
        if (below and lower[j]) or (row[j] and uses[row[j]] > 1 and counts[joined[j]] == 1):
            names[j] = joined[j]
        elif not row[j] and not is_title:
            names[j] = upper[j]
    # A heading that one of its columns needs names them all. The last one may not reach to the row's end.
    needed = {spread[j] for j, name in enumerate(row) if name and uses[name] > 1} - {"", spread[-1]}
    names = [joined[j] if above and row[j] and spread[j] in needed else x for j, x in enumerate(names)]
    return Header(
        _after_neighbours(names), list(zip(joined, upper, lower, _after_neighbours(row), strict=True))
    )


def _shared_names(row: list[str]) -> list[int]:
    """The columns whose cell does not name them alone: it is blank, repeated, or heads some blank ones."""
    counts, following = Counter(row), [*row[1:], "end"]
    return [j for j, name in enumerate(row) if not name or counts[name] > 1 or not following[j]]


def _after_neighbours(names: list[str]) -> list[str]:
    found, last = [], None
    for j, name in enumerate(names):
        last = j if name else last
        found.append(name if name or last is None else f"{names[last]} ({j - last + 1})")
    return found


def continues_header(row: list[str], body: list[list[str]], wanted: Sequence[str]) -> bool:
    """Whether the body's first row names the columns that the header leaves blank or repeats."""
    counts, second = Counter(row), (body[0] if body else []) + [""] * len(row)
    unnamed = [j for j in range(1, len(row)) if not row[j] or counts[row[j]] > 1]
    if not any(second[j] for j in unnamed):
        return False
    only_joined = set(map(fold, name_columns(row, [], second).names)) - set(map(fold, _after_neighbours(row)))
    if only_joined.intersection(map(fold, wanted)):
        return True
    # A name may be a year, or the very label that ticks its column, so the other columns must tell.
    shared, likeness = set(_shared_names(row)), _likeness(body, ())
    alone = [x for j, x in enumerate(likeness) if j not in shared]
    is_spanned = "blank" in alone and all(second[j] for j in unnamed)
    return "data" not in alone and (is_spanned or "word" in likeness)


def is_second_header(body: list[list[str]], missing: Collection[str]) -> bool:
    """Whether the first row is unlike the data in several columns and like it in none, as questions are."""
    likeness = Counter(_likeness(body, missing))
    return not likeness["data"] and likeness["word"] + likeness["new"] * (len(body) > _LONG) >= _SURE


def _likeness(body: list[list[str]], missing: Collection[str]) -> list[str]:
    """For each column, how the first row's cell compares with those below it, or "" if that says nothing.

    It is like the "data", a "word" above figures, a "new" label above repeated ones, or "blank" above a
    full column.
    """
    found, gaps = [], {*NUMBER_GAPS, *missing}
    for first, *rest in zip_longest(*body, fillvalue=""):
        counts = Counter(cell for cell in rest if cell not in gaps)
        if first in gaps:
            found.append("blank" if not first and rest and all(rest) else "")
        elif first in counts or is_figure(first):
            found.append("data")
        elif counts and all(map(is_figure, counts)):
            found.append("word")
        else:
            found.append("new" if counts and min(counts.values()) > 1 else "")
    return found


def starts_with_units(body: list[list[str]]) -> bool:
    """Whether a row such as `-,%,$` stands above figures. Its dashes would pass for gaps."""
    texts = ["".join(row) for row in body[:2]]
    return len(texts) == 2 and not any(map(str.isalnum, texts[0])) and any(map(str.isdigit, texts[1]))


def is_data(row: list[str], width: int) -> bool:
    """Whether a first row is numbers, other than the 0, 1, 2, ... that pandas writes for names."""
    is_numeric = all(re.fullmatch(r"[-+.,\deE]*|nan", cell) for cell in row)
    return len(row) == width and is_numeric and row != list(map(str, range(width)))


def has_row_names(header: list[str], body: list[list[str]]) -> bool:
    """Whether the rows start with a name that has no cell in the header, as R writes them."""
    one_longer = all(len(row) == len(header) + 1 for row in body) and any(row[-1] for row in body)
    return one_longer and len({row[0] for row in body}) == len(body)
