"""Where the table is in a file: its header, its data rows, and their numbers as a spreadsheet shows them."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normnet.cli.files.rows import PADDING, Note, fold, text_rows, tidy, workbook_rows
from normnet.cli.options import FileOptions
from normnet.report.words import listed, nearest, plural

STREAMED, WHOLE = 1 << 21, 1 << 24  # characters per block; each block costs a call per column

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_HEAD = 50  # the header is among this many filled rows
_ROW_INDEX = re.compile(r"Unnamed: \d+|__index_level_\d+__")
_TOTAL = re.compile(r"((grand )?(totals?|sum)|summe|gesamt|totale|totaal|average|mean)\s*:?", re.IGNORECASE)


class Block(NamedTuple):
    rows: np.ndarray  # each row's number in the file, from 1
    cells: dict[str, pa.Array]  # by column name: text, or Parquet's own types


class Sheet(ABC):
    """A table in a file. Its rows can be read once."""

    separator: str | None = None

    def __init__(self, header: Sequence[str], note: Note) -> None:
        self.note = note
        self.places: dict[str, int] = {}
        self.repeated = [name for name, count in Counter(header).items() if name and count > 1]
        for place, name in enumerate([header[0] or "Unnamed: 0", *header[1:]] if header else []):
            if name:
                self.places[f"{name} (column {place + 1})" if name in self.places else name] = place
        if self.repeated:
            note(f"Names are repeated, so later ones get their column's number: {listed(self.repeated)}.")

    @property
    def names(self) -> list[str]:
        """Those of the data. A column of row names can still be asked for, as pandas calls it."""
        return [name for name in self.places if not _ROW_INDEX.fullmatch(name)]

    @cached_property
    def _by_folded_name(self) -> dict[str, str]:
        counts = Counter(map(fold, self.places))
        return {fold(name): name for name in self.places if counts[fold(name)] == 1}

    def match(self, name: str) -> str | None:
        """The file's spelling of a column's name, whatever the letter case and spacing."""
        return name if name in self.places else self._by_folded_name.get(fold(name))

    def find(self, name: str) -> str:
        found = self.match(name)
        if found is not None:
            return found
        if len(self.names) == 1:
            hint = f"; its only column is {self.names[0][:80]!r}, so --separator may be needed"
        elif self.names and all(re.fullmatch(r"[-+.,\de]+", known) for known in self.names):
            hint = "; its first row holds numbers where the names of the columns should be"
        else:
            hint = nearest(name, self.names)
        raise ValueError(f"it has no column {name!r}{hint}")

    def find_all(self, given: Sequence[str]) -> list[str]:
        """The columns that a repeatable option names, each alone or in a list with commas."""
        return [
            self.find(name)
            for entry in given
            for name in ([entry] if self.match(entry) else entry.split(","))
        ]

    @abstractmethod
    def blocks(self, names: Sequence[str], levels: Collection[str] = ()) -> Iterator[Block]:
        """The named columns, in blocks of at least one row. `levels` are data, though they be "Average"."""

    def whole(self, names: Sequence[str]) -> Block:
        blocks = list(self.blocks(names))
        if not blocks:
            raise ValueError("it has no rows below the names of its columns")
        cells = {name: pa.concat_arrays([block.cells.pop(name) for block in blocks]) for name in names}
        return Block(np.concatenate([block.rows for block in blocks]), cells)


def open_sheet(
    path: Path,
    options: FileOptions,
    wanted: Sequence[str],
    note: Note,
    block_size: int = WHOLE,
    default_header: Sequence[str] | None = None,
) -> Sheet:
    """`wanted` names help to tell the header from titles. `default_header` serves a file of bare numbers."""
    with open(path, "rb") as file:
        opening = file.read(4)
    if opening == b"PAR1" or path.suffix.lower() == ".parquet":
        return _ParquetSheet(path, options, note, block_size)
    if opening == b"PK\x03\x04" or path.suffix.lower() in WORKBOOKS:
        return _TextSheet(
            workbook_rows(path, options, wanted, note), None, options, wanted, note, default_header
        )
    return _TextSheet(*text_rows(path, options, block_size, note), options, wanted, note, default_header)


class _ParquetSheet(Sheet):
    def __init__(self, path: Path, options: FileOptions, note: Note, block_size: int) -> None:
        from pyarrow.parquet import ParquetFile

        self._file = ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)
        self._skip, self._block_size = options.skip_rows, block_size
        self._stored = self._file.schema_arrow.names
        super().__init__([tidy(name) for name in self._stored], note)
        if self.repeated:
            raise ValueError(f"its columns' names must differ, but {listed(self.repeated)} is repeated")

    def blocks(self, names: Sequence[str], levels: Collection[str] = ()) -> Iterator[Block]:
        stored = [self._stored[self.places[name]] for name in names]
        n_read, size = 0, max(self._block_size // (8 * len(names) + 8), 1)
        for batch in self._file.iter_batches(size, columns=stored or self._stored[:1], use_threads=False):
            rows = np.arange(n_read + 1, (n_read := n_read + len(batch)) + 1)
            kept = ~np.isin(rows, self._skip)
            batch = batch if kept.all() else batch.filter(kept)
            if len(batch):
                yield Block(rows[kept], {name: batch[key] for name, key in zip(names, stored, strict=True)})


class _Rows(NamedTuple):
    """Filled rows of trimmed text: row i is cells[starts[i] : starts[i] + lengths[i]]."""

    numbers: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    reach: np.ndarray  # the length without trailing empty cells
    cells: pa.Array

    def take(self, which: np.ndarray | slice) -> "_Rows":
        return _Rows(
            self.numbers[which], self.starts[which], self.lengths[which], self.reach[which], self.cells
        )

    def row(self, i: int) -> list[str]:
        return self.cells.slice(self.starts[i], self.lengths[i]).to_pylist()


def _filled_rows(blocks: Iterator[pa.Array], skip: Sequence[int]) -> Iterator[_Rows]:
    n_read = 0
    for block in blocks:
        numbers = np.arange(n_read + 1, (n_read := n_read + len(block)) + 1)
        cells = pc.utf8_trim(block.flatten(), PADDING)
        offsets = block.offsets.to_numpy()
        filled = np.append(-1, np.flatnonzero(pc.binary_length(cells).to_numpy()))
        reach = filled[np.searchsorted(filled, offsets[1:]) - 1] + 1 - offsets[:-1]
        rows = _Rows(numbers, offsets[:-1], np.diff(offsets), reach, cells)
        kept = (reach > 0) & ~np.isin(numbers, skip)
        if kept.any():
            yield rows.take(kept)


def _find_header(head: list[list[str]], wanted: Sequence[str]) -> int:
    """The fullest row among those with most of the wanted names; else the first that is mostly filled."""
    names = set(map(fold, wanted))
    filled = [sum(map(bool, row)) for row in head]
    hits = [len(names.intersection(cell.casefold() for cell in row)) for row in head]
    first_full = next(i for i, count in enumerate(filled) if 2 * count > max(filled))
    # A name far below the first full row is a value, not the header.
    named = [i for i in range(len(head)) if hits[i] and (2 * filled[i] > max(filled) or i < first_full)]
    return max(named, key=lambda i: (hits[i], filled[i]), default=first_full)


class _TextSheet(Sheet):
    def __init__(
        self,
        blocks: Iterator[pa.Array],
        separator: str | None,
        options: FileOptions,
        wanted: Sequence[str],
        note: Note,
        default_header: Sequence[str] | None,
    ) -> None:
        self.separator, self._skip = separator, options.skip_rows
        rest = _filled_rows(blocks, options.skip_rows)
        first = next(rest, None)
        if first is None:
            raise ValueError("it is empty")
        head = [first.row(i) for i in range(min(len(first.numbers), _HEAD))]
        at = _find_header(head, wanted)
        header, body = [" ".join(tidy(name).splitlines()) for name in head[at]], head[at + 1 :]
        if at:
            note(f"The names of the columns are in row {first.numbers[at]}; the rows above it are left out.")
        if default_header is not None and _is_data(header, len(default_header)):
            header, at = list(default_header), at - 1
        elif separator != "," and _has_row_names(header, body):
            header = ["", *header]
        if len(header) > 1 and _starts_with_units(body):
            at, body = at + 1, body[1:]
            note(f"Left out row {first.numbers[at]}, which holds only signs, as a row of units does.")
        super().__init__(header, note)
        self._width, self._needed = len(header), max(self.places.values(), default=0) + 1
        self._first_row = first.numbers[at] + 1 if at >= 0 else None
        self._body = chain([first.take(np.s_[at + 1 :])], rest)
        used = {j for row in body for j, cell in enumerate(row[: self._width]) if cell}
        if unnamed := sorted(used.difference(self.places[name] for name in self.names)):
            note(f"Not used, for having no name: column {listed(str(j + 1) for j in unnamed)}.")

    def blocks(self, names: Sequence[str], levels: Collection[str] = ()) -> Iterator[Block]:
        previous, n_empty = self._first_row if self._width == 1 else None, 0
        for rows in self._without_totals(levels):
            if not len(rows.numbers):
                continue
            span = np.arange(previous or rows.numbers[0], previous := rows.numbers[-1] + 1)
            span = span[~np.isin(span, self._skip)]
            self._check_lengths(rows)
            cells = {name: rows.cells.take(rows.starts + self.places[name]) for name in names}
            if self._width > 1:
                n_empty += len(span) - len(rows.numbers)
                yield Block(rows.numbers, cells)
            else:  # with one column, an empty row is a gap
                at = pc.index_in(span, pa.array(rows.numbers))
                yield Block(span, {name: column.take(at) for name, column in cells.items()})
        if n_empty:
            self.note(f"Left out {plural(n_empty, 'empty row')} between the others.")

    def _without_totals(self, levels: Collection[str]) -> Iterator[_Rows]:
        last = next(self._body)
        for rows in self._body:
            yield last
            last = rows
        kept = np.ones(len(last.numbers), bool)
        for i in range(len(kept) - 1, 0, -1):
            if (label := _total_label(last, i)) and label not in levels:
                self.note(f"Left out row {last.numbers[i]}, which is labelled {label!r}.")
                self._skip, kept[i] = (*self._skip, last.numbers[i]), False
            elif last.reach[i] > 1 or self._width == 1:  # a footnote may follow the totals, but no data
                break
        yield last.take(kept)

    def _check_lengths(self, rows: _Rows) -> None:
        ragged = (rows.lengths < self._needed) | (rows.reach > self._width)
        if ragged.any():
            i = int(ragged.argmax())
            cause = "a cell that holds the separator needs quotes, and " * bool(rows.reach[i] > self._width)
            raise ValueError(
                f"row {rows.numbers[i]} has {plural(int(rows.lengths[i]), 'cell')} but the header has "
                f"{self._width}, split at {self.separator!r}; {cause}--skip-row {rows.numbers[i]} drops it"
            )


def _total_label(rows: _Rows, i: int) -> str | None:
    """Row i's first filled cell, if it is a word like "Total" that no other row has there."""
    place, label = next((j, cell) for j, cell in enumerate(rows.row(i)) if cell)
    if not _TOTAL.fullmatch(label):
        return None
    column = rows.cells.take((rows.starts + place)[rows.lengths > place])
    return label if column.to_pylist().count(label) == 1 else None


def _starts_with_units(body: list[list[str]]) -> bool:
    """Whether a row such as `-,%,$` stands above figures. Its dashes would pass for gaps."""
    texts = ["".join(row) for row in body[:2]]
    return len(texts) == 2 and not any(map(str.isalnum, texts[0])) and any(map(str.isdigit, texts[1]))


def _is_data(row: list[str], width: int) -> bool:
    """Whether a first row is numbers, other than the 0, 1, 2, ... that pandas writes for names."""
    is_numeric = all(re.fullmatch(r"[-+.,\deE]*|nan", cell) for cell in row)
    return len(row) == width and is_numeric and row != list(map(str, range(width)))


def _has_row_names(header: list[str], body: list[list[str]]) -> bool:
    """R writes each row's name, and no cell above them."""
    one_longer = all(len(row) == len(header) + 1 for row in body) and any(row[-1] for row in body)
    return one_longer and len({row[0] for row in body}) == len(body)
