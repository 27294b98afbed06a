"""Which rows of a text table are its header, its data, its totals and its notes."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normnet.model.typer.parsing import read_anyhow
from normnet.model.typer.spellings import PADDING, fold

_TOTAL = re.compile(
    r"(?i)(?:(?:grand |overall |sub-? ?)?totals?(?: g[eé]n[eé]ral| geral| \(.*\)| (?:for|of|all)\b.*)?"
    r"|sum|summe|(?:ins)?gesamt(?:ergebnis|summe)?|totale|totaal|average|avg|mean|median|minimum|maximum"
    r"|std?\.? ?dev\.?|standard deviation)\s*:?"
)
# These labels mark a row as a total only if it is set off from the data, or beside another total.
_STATISTIC = re.compile(r"(?i)(?:all|overall|min|max|count|n|sd|std)\s*:?")
_FOOTNOTE_MARK = re.compile(r"(?:\(?[a-z\d]\)|\[\w\]|#+) \D|\(\d+ rows?\b")
_NOTE = (  # how a note starts: with a word and a colon, or with a footnote's mark
    r"(?i)^(?:(?:data )?sources?|(?:foot)?notes?|n\.?b\.?|quellen?|fuentes?)\s*\d*\s*:"
    r"|^[*†‡©¹²³]+\s*[^\s*\d]{2}"
)
_DIGIT = re.compile(r"\d")
_CLOSING = 100  # the most rows of totals and notes below a table
_IS_NOTE = "is a note and not data"


class Lines(NamedTuple):
    """Filled rows of trimmed text: row i is cells[starts[i] : starts[i] + lengths[i]]."""

    numbers: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    reach: np.ndarray  # the length without trailing empty cells
    cells: pa.Array

    def take(self, which: np.ndarray | slice) -> "Lines":
        return Lines(
            self.numbers[which], self.starts[which], self.lengths[which], self.reach[which], self.cells
        )

    def joined(self, more: "Lines") -> "Lines":
        more = more._replace(starts=more.starts + len(self.cells))
        numbers, starts, lengths, reach = map(np.concatenate, zip(self[:4], more[:4], strict=True))
        return Lines(numbers, starts, lengths, reach, pa.concat_arrays([self.cells, more.cells]))

    def column(self, j: int) -> list[str]:
        return self.cells.take((self.starts + j)[self.lengths > j]).to_pylist()

    def row(self, i: int) -> list[str]:
        return self.cells.slice(self.starts[i], self.lengths[i]).to_pylist()


def filled_rows(blocks: Iterator[pa.Array], skip: Sequence[int]) -> Iterator[Lines]:
    n_read = 0
    for block in blocks:
        numbers = np.arange(n_read + 1, (n_read := n_read + len(block)) + 1)
        cells = pc.utf8_trim(block.flatten(), PADDING)
        offsets = block.offsets.to_numpy()
        filled = np.append(-1, np.flatnonzero(pc.binary_length(cells).to_numpy()))
        reach = filled[np.searchsorted(filled, offsets[1:]) - 1] + 1 - offsets[:-1]
        rows = Lines(numbers, offsets[:-1], np.diff(offsets), reach, cells)
        kept = (reach > 0) & ~np.isin(numbers, skip)
        if kept.any():
            yield rows.take(kept)


def find_header(head: list[list[str]], wanted: Sequence[str]) -> int:
    """Return the header's index in `head`.

    It is the row with the most wanted names, and the fullest if several tie. If no row has such a name, it is
    the first row that is mostly filled.
    """
    names = set(map(fold, wanted))
    filled = [sum(map(bool, row)) for row in head]
    hits = [len(names.intersection(cell.casefold() for cell in row)) for row in head]
    first_full = next(i for i, count in enumerate(filled) if 2 * count > max(filled))
    # A name far below the first full row is a value, not the header.
    named = [i for i in range(len(head)) if hits[i] and (2 * filled[i] > max(filled) or i < first_full)]
    return max(named, key=lambda i: (hits[i], filled[i]), default=first_full)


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


def marked_notes(rows: Lines, width: int, levels: Collection[str]) -> dict[int, str]:
    """The rows, wherever they are, that hold nothing but a text such as "Source: ..." or "* Estimated"."""
    lone = np.flatnonzero((rows.reach == 1) & (width > 1))
    texts = rows.cells.take(rows.starts[lone])
    marked = lone[pc.match_substring_regex(texts, _NOTE).to_numpy(zero_copy_only=False)]
    return {i: _IS_NOTE for i in marked.tolist() if rows.row(i)[0] not in levels}


def closing_rows(rows: Lines, width: int, levels: Collection[str]) -> dict[int, str]:
    """The totals and footnotes below the last row of data, each with what it is. `levels` are data."""
    column, last = cache(rows.column), len(rows.numbers) - 1
    found: dict[int, str] = {}
    doubtful: list[tuple[int, int, str]] = []  # such as rows of one text cell, which may be data with gaps
    for i in range(last, max(last - _CLOSING, 0), -1):
        filled = [(j, cell) for j, cell in enumerate(rows.row(i)) if cell]
        j, text = filled[0]
        is_cut = rows.lengths[i] != width  # as when a sentence's commas split it
        is_data_like = not is_cut and 2 * len(filled) > width and any(_is_figure(x) for _, x in filled)
        if (
            text in levels
            or column(j).count(text) > 1
            or (_is_figure(text) and not _FOOTNOTE_MARK.match(text))
        ):
            break
        if _TOTAL.fullmatch(text):
            found[i] = f"is labelled {text!r}"
        elif (re.match(_NOTE, text) or _FOOTNOTE_MARK.match(text)) and not is_data_like:
            found[i] = _IS_NOTE
        elif width > 1 and (
            len(filled) == 1 or (is_cut and len(text.split()) > 2) or _STATISTIC.fullmatch(text)
        ):
            doubtful.append((i, j, text))
        else:
            break
    end = min([*found, *(i for i, _, _ in doubtful)], default=0)
    for i, j, text in reversed(doubtful):
        is_set_off = rows.numbers[i] > rows.numbers[i - 1] + 1 or i - 1 in found
        if _STATISTIC.fullmatch(text):
            if is_set_off or any(reason != _IS_NOTE for reason in found.values()):
                found[i] = f"is labelled {text!r}"
        elif (
            is_set_off or (rows.lengths[i] == 1 and " " in text) or _is_unlike(text, column(j)[:end][-1000:])
        ):
            found[i] = _IS_NOTE
    return found


def _is_unlike(text: str, above: list[str]) -> bool:
    """Whether text has more words than any cell above it, or stands below figures or codes with digits."""
    filled = list(filter(None, above))
    is_wordy = len(text.split()) > 1 + max((len(cell.split()) for cell in filled), default=1)
    is_among_figures = " " in text and all(map(_is_figure, filled[-20:]))
    is_among_codes = not _DIGIT.search(text) and all(map(_DIGIT.search, filled))
    return is_wordy or (bool(filled) and (is_among_figures or is_among_codes))


def _is_figure(text: str) -> bool:
    """Whether a cell is a date or a number. "1 Provisional" is the start of a footnote, not a number."""
    number = read_anyhow(text, "number")
    if number is None:
        return bool(read_anyhow(text, "date"))
    return len(number[1] or "") < 6 or " " not in text
