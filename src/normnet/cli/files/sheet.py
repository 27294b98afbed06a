"""Where the table is in a file: its header, its data rows, and their numbers as a spreadsheet shows them."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cache, cached_property, reduce
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normnet.cli.files import header as headers
from normnet.cli.files.header import Header
from normnet.cli.files.layout import Lines, closing_rows, filled_rows, is_figure, marked_notes
from normnet.cli.files.rows import Note, text_rows, workbook_rows
from normnet.cli.files.statistical import StatisticalFile, find_format
from normnet.cli.files.strays import Strays
from normnet.cli.options import FileOptions
from normnet.model.typer.sources import Source
from normnet.model.typer.spellings import fold, tidy
from normnet.report.words import listed, nearest, plural

STREAMED, WHOLE = 1 << 21, 1 << 24  # characters per block; each block costs a call per column

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_HEAD = 50  # the header is among this many filled rows
_ROW_INDEX = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__")


_Arrays = tuple[np.ndarray, dict[str, pa.Array]]


class Block(NamedTuple):
    rows: np.ndarray  # each row's number in the file, from 1
    cells: dict[str, Source]  # by column name
    arrays: dict[str, pa.Array]  # the same cells as the file has them: text, or Parquet's own types

    @classmethod
    def of(cls, rows: np.ndarray, arrays: dict[str, pa.Array]) -> "Block":
        return cls(rows, {name: Source.of(name, array) for name, array in arrays.items()}, arrays)


class Sheet(ABC):
    """A table in a file. Its rows can be read once."""

    separator: str | None = None

    def __init__(self, header: Header, note: Note) -> None:
        self.note = note
        self.strays = Strays()  # whoever reads the rows must check these
        self.value_labels: dict[
            str, dict[Any, str]
        ] = {}  # by column: what the file says that each code means
        self.places: dict[str, int] = {}
        self.repeated = [name for name, count in Counter(header.names).items() if name and count > 1]
        for place, name in enumerate(header.names):
            if name := name or ("" if place else "Unnamed: 0"):
                self.places[f"{name} (column {place + 1})" if name in self.places else name] = place
        self._aliases = header.aliases
        self._unused = set(filter(_ROW_INDEX.fullmatch, self.places))
        if self.repeated:
            note(f"Names are repeated, so later ones get their column's number: {listed(self.repeated)}.")

    @property
    def names(self) -> list[str]:
        """The names of the data's columns, without row names or empty columns, which `find` still finds."""
        return [name for name in self.places if name not in self._unused]

    @cached_property
    def _by_folded_name(self) -> dict[str, str]:
        found: dict[str, str] = {}
        others = [
            (x, name) for name, j in self.places.items() if self._aliases for x in self._aliases[j] if x
        ]
        for pairs in (others, [(name, name) for name in self.places]):  # a column's own name comes first
            spelt = {(fold(alias), name) for alias, name in pairs}
            counts = Counter(key for key, _ in spelt)
            found |= {key: name for key, name in spelt if counts[key] == 1}
        return found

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
    def _arrays(self, names: Sequence[str], levels: Collection[str]) -> Iterator[_Arrays]: ...

    def blocks(self, names: Sequence[str], levels: Collection[str] = ()) -> Iterator[Block]:
        """Yield the named columns, in blocks of at least one row.

        A row whose label is among `levels` is data, even if it looks like a total, such as "Average".
        """
        return (Block.of(*block) for block in self._arrays(names, levels))

    def may_hold_dates(self, name: str) -> bool:
        return True

    def whole(self, names: Sequence[str]) -> Block:
        """The named columns in one block."""
        blocks = list(self._arrays(names, ()))
        if not blocks:
            self.strays.check()
            raise ValueError("it has no rows below the names of its columns")
        arrays = {name: pa.concat_arrays([cells.pop(name) for _, cells in blocks]) for name in names}
        return Block.of(np.concatenate([rows for rows, _ in blocks]), arrays)


def open_sheet(
    path: Path,
    options: FileOptions,
    wanted: Sequence[str],
    note: Note,
    block_size: int = WHOLE,
    default_header: Sequence[str] | None = None,
) -> Sheet:
    """Open a table file as a sheet.

    The `wanted` names help to tell the header from titles. `default_header` names the columns of a file that
    holds only numbers.
    """
    with open(path, "rb") as file:
        opening = file.read(64)
    if opening.startswith(b"PAR1") or path.suffix.lower() == ".parquet":
        return _ParquetSheet(path, options, note, block_size)
    if kind := find_format(path, opening):
        return _StatisticalSheet(StatisticalFile(path, kind, options.encoding), options, note, block_size)
    if opening.startswith(b"PK\x03\x04") or path.suffix.lower() in WORKBOOKS:
        return _TextSheet(
            workbook_rows(path, options, wanted, note), None, options, wanted, note, default_header
        )
    return _TextSheet(*text_rows(path, options, block_size, note), options, wanted, note, default_header)


class _TypedSheet(Sheet):
    """A file whose columns have names and types of their own."""

    def __init__(self, stored: list[str], options: FileOptions, note: Note, block_size: int) -> None:
        self._stored, self._skip, self._block_size = stored, options.skip_rows, block_size
        super().__init__(Header([tidy(name) for name in stored]), note)
        if self.repeated:
            raise ValueError(f"its columns' names must differ, but {listed(self.repeated)} is repeated")

    @abstractmethod
    def _batches(self, stored: list[str], size: int) -> Iterator[pa.RecordBatch]: ...

    def _arrays(self, names: Sequence[str], levels: Collection[str]) -> Iterator[_Arrays]:
        stored = [self._stored[self.places[name]] for name in names]
        n_read, size = 0, max(self._block_size // (8 * len(names) + 8), 1)
        for batch in self._batches(stored or self._stored[:1], size):
            rows = np.arange(n_read + 1, (n_read := n_read + len(batch)) + 1)
            kept = ~np.isin(rows, self._skip)
            batch = batch if kept.all() else _without(batch, np.flatnonzero(~kept).tolist())
            if len(batch):
                yield rows[kept], {name: batch[key] for name, key in zip(names, stored, strict=True)}


class _ParquetSheet(_TypedSheet):
    def __init__(self, path: Path, options: FileOptions, note: Note, block_size: int) -> None:
        from pyarrow.parquet import ParquetFile

        self._file = ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)
        super().__init__(self._file.schema_arrow.names, options, note, block_size)

    def may_hold_dates(self, name: str) -> bool:
        return not pa.types.is_nested(self._file.schema_arrow.types[self.places[name]])

    def _batches(self, stored: list[str], size: int) -> Iterator[pa.RecordBatch]:
        return self._file.iter_batches(size, columns=stored, use_threads=False)


class _StatisticalSheet(_TypedSheet):
    def __init__(self, file: StatisticalFile, options: FileOptions, note: Note, block_size: int) -> None:
        super().__init__(file.names, options, note, block_size)
        self._file, self.value_labels = file, {tidy(name): x for name, x in file.value_labels.items()}

    def _batches(self, stored: list[str], size: int) -> Iterator[pa.RecordBatch]:
        whole = self._file.columns(stored)  # to read a part, the library would go through all before it
        return (whole.slice(start, size) for start in range(0, len(whole), size))


def _without(batch: pa.RecordBatch, rows: list[int]) -> pa.RecordBatch:
    """The batch without these rows. Arrow's own filter does not take string views."""
    ends = zip([-1, *rows], [*rows, len(batch)], strict=True)
    return pa.concat_batches([batch[before + 1 : after] for before, after in ends])


def _as_names(row: list[str]) -> list[str]:
    return [" ".join(tidy(name).splitlines()) for name in row]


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
        rest = filled_rows(blocks, options.skip_rows)
        first = next(rest, None)
        if first is None:
            raise ValueError("it is empty")
        head = [first.row(i) for i in range(min(len(first.numbers), _HEAD))]
        at = headers.find_header(head, wanted)
        row, body = _as_names(head[at]), head[at + 1 :]
        above = _as_names(head[at - 1]) if at and first.numbers[at - 1] + 1 == first.numbers[at] else []
        if at:
            note(f"The names of the columns are in row {first.numbers[at]}; the rows above it are not data.")
        if default_header is not None and headers.is_data(row, len(default_header)):
            row, at = list(default_header), at - 1
        elif separator != "," and headers.has_row_names(row, body):
            row = ["", *row]
        self._width, self._needed = len(row), max((j for j, name in enumerate(row) if name), default=0) + 1
        # Past the last name, the first empty column ends the table. Any cells beyond it are remarks.
        has_cells = cache(first.take(np.s_[at + 1 :]).has_cells)
        end = next((j for j in range(self._needed, len(row)) if not has_cells(j)), len(row))
        if headers.continues_header(row[:end], body, wanted):
            header, at, body = headers.name_columns(row, [], _as_names(body[0])), at + 1, body[1:]
            note(f"The header goes on in row {first.numbers[at]}.")
        else:
            header = headers.name_columns(row, above, [])
        if len(row) > 1 and headers.starts_with_units(body):
            at, body = at + 1, body[1:]
            note(f"Left out row {first.numbers[at]}, which holds only signs, as a row of units does.")
        super().__init__(header, note)
        if headers.is_second_header(body, options.missing):
            number = int(first.numbers[at + 1])
            self.strays.add("", [number], f"row {number} looks like a second row of the header")
        self._first_row = first.numbers[at] + 1 if at >= 0 else None
        self._body = chain([first.take(np.s_[at + 1 :])], rest)
        labels = [cell for cell in first.take(np.s_[at + 1 : at + 1 + _HEAD]).column(0) if cell]
        if not row[0] and len(set(labels)) < len(labels) and not any(map(is_figure, labels)):
            self._unused.clear()  # labels that repeat are no row names
        nameless = {name: j for name, j in self.places.items() if not row[j]}
        self._unused |= {name for name, j in nameless.items() if j >= end or not has_cells(j)}
        if kept := [name for name in nameless if name not in self._unused]:
            note(f"Columns without a name of their own are called {listed(map(repr, kept))}.")
        used = {self.places[name] for name in self.names}
        if unused := [str(j + 1) for j in range(len(row)) if j not in used and has_cells(j)]:
            note(f"Not used, for having no name: column {listed(unused)}.")

    def _arrays(self, names: Sequence[str], levels: Collection[str]) -> Iterator[_Arrays]:
        previous, n_empty = self._first_row if self._width == 1 else None, 0
        for rows in self._data_rows(levels):
            if not len(rows.numbers):
                continue
            span = np.arange(previous or rows.numbers[0], previous := rows.numbers[-1] + 1)
            span = span[~np.isin(span, self._skip)]
            n_empty += len(span) - len(rows.numbers) if self._width > 1 else 0
            rows = self._without_ragged(rows)
            cells = {name: rows.cells_at(self.places[name]) for name in names}
            if self._width == 1:  # with one column, an empty row is a gap
                at = pc.index_in(span, pa.array(rows.numbers))
                yield span, {name: column.take(at) for name, column in cells.items()}
            elif len(rows.numbers):
                yield rows.numbers, cells
        if n_empty:
            self.note(f"Left out {plural(n_empty, 'empty row')} between the others.")

    def _data_rows(self, levels: Collection[str]) -> Iterator[Lines]:
        """The body without its notes, or the totals at its end."""
        held = [next(self._body)]
        for rows in self._body:
            if len(held) == 2:
                yield self._without(held[0], marked_notes(held[0], self._width, levels))
            held = [held[-1], rows]
        if len(held) == 2 and len(held[1].numbers) > _HEAD:
            yield self._without(held[0], marked_notes(held[0], self._width, levels))
            held = held[1:]
        # If the last block is short, the totals and notes may begin in the block before it.
        last = reduce(Lines.joined, held)
        left_out = marked_notes(last, self._width, levels) | closing_rows(last, self._width, levels)
        yield self._without(last, left_out)

    def _without(self, rows: Lines, reasons: dict[int, str]) -> Lines:
        for i in sorted(reasons)[:_HEAD]:
            self.note(f"Left out row {rows.numbers[i]}, which {reasons[i]}.")
        self._skip = (*self._skip, *rows.numbers[list(reasons)])
        return rows.take(~np.isin(np.arange(len(rows.numbers)), list(reasons)))

    def _without_ragged(self, rows: Lines) -> Lines:
        ragged = (rows.lengths < self._needed) | (rows.reach > self._width)
        if ragged.any():
            i = int(ragged.argmax())
            cause = (
                f"row {rows.numbers[i]} has {plural(int(rows.lengths[i]), 'cell')} but the header has "
                f"{self._width}, split at {self.separator!r}"
            )
            if rows.reach[i] > self._width:
                cause += " (a cell that holds the separator needs quotes)"
            self.strays.add("", rows.numbers[ragged].tolist(), cause)
        return rows.take(~ragged)
