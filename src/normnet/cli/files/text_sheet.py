"""The table in delimited text or a workbook: its header, its data rows, and their numbers in the file."""

from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normnet.cli.files import header as headers
from normnet.cli.files.layout import Lines, closing_rows, filled_rows, is_figure, marked_notes
from normnet.cli.files.rows import Note
from normnet.cli.files.sheet import Arrays, Sheet
from normnet.cli.options import FileOptions
from normnet.model.typer.spellings import tidy
from normnet.wording import listed, plural

_HEAD = 50  # the header is among this many filled rows


def _as_names(row: list[str]) -> list[str]:
    return [" ".join(tidy(name).splitlines()) for name in row]


class TextSheet(Sheet):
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
        below = first.take(np.s_[at + 1 :])
        end = next((j for j in range(self._needed, len(row)) if not below.has_cells(j)), len(row))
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
        self._choose_nameless(row, first.take(np.s_[at + 1 :]), end)

    def _choose_nameless(self, row: list[str], rows: Lines, end: int) -> None:
        """Of the columns that the header's `row` leaves blank, use those before `end` that hold data."""
        labels = [cell for cell in rows.take(np.s_[:_HEAD]).column(0) if cell]
        if not row[0] and len(set(labels)) < len(labels) and not any(map(is_figure, labels)):
            self._unused.clear()  # labels that repeat are no row names
        nameless = {name: j for name, j in self.places.items() if not row[j]}
        self._unused |= {name for name, j in nameless.items() if j >= end or not rows.has_cells(j)}
        if kept := [name for name in nameless if name not in self._unused]:
            self.note(f"Columns without a name of their own are called {listed(map(repr, kept))}.")
        used = {self.places[name] for name in self.names}
        if unused := [str(j + 1) for j in range(len(row)) if j not in used and rows.has_cells(j)]:
            self.note(f"Not used, for having no name: column {listed(unused)}.")

    def _arrays(self, names: Sequence[str], levels: Collection[str]) -> Iterator[Arrays]:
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
