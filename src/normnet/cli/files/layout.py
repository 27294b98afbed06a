"""Which rows of a text table are its data, its totals and its notes."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normnet.model.typer.parsing import read_anyhow
from normnet.model.typer.spellings import NUMBER_GAPS, PADDING

_TOTAL = re.compile(
    r"(?i)(?:(?:grand |overall |sub-? ?)?totals?(?: g[eé]n[eé]ral| geral| \(.*\)| (?:for|of|all)\b.*)?"
    r"|sum|summe|(?:ins)?gesamt(?:ergebnis|summe)?|totale|totaal|average|avg|mean|median|minimum|maximum"
    r"|std?\.? ?dev\.?|standard deviation)\s*:?"
)
# These labels mark a row as a total only if it is set off from the data, or beside another total.
_STATISTIC = re.compile(r"(?i)(?:all|overall|min|max|count|n|sd|std)\s*:?")
_FOOTNOTE_MARK = re.compile(r"(?:\(?[a-z\d]\)|\[\w\]|#+) \D|\(\d+ rows?\b")
_NOTE = (  # how a note starts: with a word and a colon, or with a footnote's mark
    r"(?i)^(?:(?:data )?sources?|(?:foot)?notes?|n\.?b\.?|key|legend|quellen?|fuentes?)\s*\d*\s*:"
    r"|^[*†‡©¹²³]+\s*[^\s*\d]{2}"
)
_DIGIT = re.compile(r"\d")
_CLOSING = 1000  # the most rows of totals and notes below a table
_COMPARED = 200  # rows of data that a note is compared with
_LEGEND = 3  # the most cells in a line of a legend: a code, its label and a description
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

    def cells_at(self, j: int) -> pa.Array:
        """Column j, with a null for a row that ends before it."""
        return self.cells.take(pa.array(self.starts + j, mask=self.lengths <= j))

    def has_cells(self, j: int) -> bool:
        return bool(pc.sum(pc.binary_length(self.cells_at(j))).as_py())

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


def marked_notes(rows: Lines, width: int, levels: Collection[str]) -> dict[int, str]:
    """The rows, wherever they are, that hold nothing but a text such as "Source: ..." or "* Estimated"."""
    lone = np.flatnonzero((rows.reach == 1) & (width > 1))
    texts = rows.cells.take(rows.starts[lone])
    marked = lone[pc.match_substring_regex(texts, _NOTE).to_numpy(zero_copy_only=False)]
    return {i: _IS_NOTE for i in marked.tolist() if rows.row(i)[0] not in levels}


def closing_rows(rows: Lines, width: int, levels: Collection[str]) -> dict[int, str]:
    """The totals, footnotes and legends below the data, each with what it is. `levels` are data.

    Of the last rows that could be such, it returns the first that clearly is, and all that follow it.
    """
    ending = _Ending(rows, width, levels)
    last = len(rows.numbers) - 1
    doubtful = [*takewhile(ending.may_be_closing, range(last, max(last - _CLOSING, 0), -1))][::-1]
    texts = {i: _filled(rows, i)[0][1] for i in doubtful}
    has_total = any(map(_TOTAL.fullmatch, texts.values()))
    start = next((i for i in doubtful if ending.is_closing(i, doubtful[0], has_total)), last + 1)
    return {
        i: f"is labelled {text!r}" if _TOTAL.fullmatch(text) or _STATISTIC.fullmatch(text) else _IS_NOTE
        for i, text in texts.items()
        if i >= start
    }


class _Ending:
    """Compares a table's last rows with its data."""

    def __init__(self, rows: Lines, width: int, levels: Collection[str]) -> None:
        self.rows, self.width, self.levels, self.column = rows, width, levels, cache(rows.column)
        sample = rows.take(np.s_[: max(1, min(_COMPARED, len(rows.numbers) // 2))])
        sizes = [len(_filled(sample, i)) for i in range(len(sample.numbers))] or [width]
        self.usual_size, self.least_size = np.median(sizes), min(sizes)
        self.holds_figures = cache(lambda j: _are_figures(sample.column(j)))

    def may_be_closing(self, i: int) -> bool:
        """Whether the row is labelled as a total, or is text that fills little of the table."""
        filled = _filled(self.rows, i)
        j, text = filled[0]
        if _TOTAL.fullmatch(text) or _STATISTIC.fullmatch(text):
            return text not in self.levels and self.column(j).count(text) == 1
        words = [(k, cell) for k, cell in filled if _is_text(cell)]
        if not words or self.width == 1:  # a figure alone may be part of a note above it
            return _is_marked(text) or (len(filled) == 1 and self.width > 2)
        if self.rows.lengths[i] != self.width:  # as when a sentence's commas split it
            return len(filled) <= _LEGEND or _is_marked(text) or len(text.split()) > 2
        if 2 * len(filled) <= self.usual_size or len(filled) == 1:
            return True
        has_value = any(is_figure(cell) and self.holds_figures(k) for k, cell in filled[1:])
        is_short = len(filled) < self.usual_size and len(filled) <= _LEGEND
        return not has_value and (is_short or any(self.holds_figures(k) for k, _ in words))

    def is_closing(self, i: int, end: int, has_total: bool) -> bool:
        """Whether a row that may be closing is clearly no data. The rows before `end` are data."""
        filled, is_set_off = _filled(self.rows, i), self.rows.numbers[i] > self.rows.numbers[i - 1] + 1
        if _TOTAL.fullmatch(first := filled[0][1]) or _STATISTIC.fullmatch(first):
            return bool(has_total or is_set_off)
        if not (words := [cell for cell in filled if _is_text(cell[1])]):
            return False
        j, text = words[-1]
        above = self.rows.take(np.s_[:end]).column(j)
        is_listed = 1 < len(filled) < self.least_size and i < len(self.rows.numbers) - 1
        if text in self.levels or text in above:
            return bool(is_set_off and is_listed)
        if is_set_off or _is_marked(first):
            return True
        if len(filled) == 1:
            return (self.rows.lengths[i] == 1 and " " in text) or _is_unlike(text, above[-1000:])
        # A legend pairs a code with text that its column never has. One stray word may be a faulty row.
        is_sentence = len(text.split()) > 2 or (self.rows.lengths[i] != self.width and len(first.split()) > 2)
        is_new = self.holds_figures(j) or 2 * len(set(above)) <= len(above) or _is_unlike(text, above[-1000:])
        return (is_sentence or is_listed) and is_new


def _filled(rows: Lines, i: int) -> list[tuple[int, str]]:
    return [(j, cell) for j, cell in enumerate(rows.row(i)) if cell]


def _is_marked(text: str) -> bool:
    return bool(re.match(_NOTE, text) or _FOOTNOTE_MARK.match(text))


def _is_text(cell: str) -> bool:
    return _is_marked(cell) or not (cell in NUMBER_GAPS or is_figure(cell))


def _are_figures(cells: list[str]) -> bool:
    known = [cell for cell in cells if cell not in NUMBER_GAPS][:20]
    return bool(known) and all(map(is_figure, known))


def _is_unlike(text: str, above: list[str]) -> bool:
    """Whether text has more words than any cell above it, or stands below figures or codes with digits."""
    filled = list(filter(None, above))
    is_wordy = len(text.split()) > 1 + max((len(cell.split()) for cell in filled), default=1)
    is_among_figures = " " in text and all(map(is_figure, filled[-20:]))
    is_among_codes = not _DIGIT.search(text) and all(map(_DIGIT.search, filled))
    return is_wordy or (bool(filled) and (is_among_figures or is_among_codes))


def is_figure(text: str) -> bool:
    """Whether a cell is a date or a number. "1 Provisional" is the start of a footnote, not a number."""
    number = read_anyhow(text, "number")
    if number is None:
        return bool(read_anyhow(text, "date"))
    return len(number[1] or "") < 6 or " " not in text
