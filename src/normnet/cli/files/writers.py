"""Blocks of results, written as they come. A file appears only once it is whole."""

import csv
import io
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from datetime import date, datetime, time
from itertools import chain
from math import isfinite
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from normnet.cli import terminal
from normnet.cli.files.opening import WORKBOOKS
from normnet.export import atomic_write

# A spreadsheet would run a cell that starts like this, unless it is a number or a lone sign.
_FORMULA, _HARMLESS = r"^[=+\-@\t\r]", r"^[-+]([0-9.,]+([eE][-+]?[0-9]+)?)?$"
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"
_EXACT = 10**15  # Excel keeps 15 digits of a number


def check_format(out: Path | None, option: str = "--out") -> None:
    """Refuse a file whose suffix names a format that is not written."""
    suffix = out.suffix.lower() if out else ""
    if suffix != ".xlsx" and suffix in (*WORKBOOKS, ".json", ".gz", ".bz2", ".zst", ".zip"):
        raise ValueError(f"{option} writes .csv, .tsv, .xlsx or .parquet, not {suffix}")


def write_table(columns: Mapping[str, Any], out: Path | None) -> None:
    """Write named columns as `write_blocks` does. Each holds one type, with None for a gap."""
    write_blocks(iter([pa.table(dict(columns))]), out)


def write_blocks(blocks: Iterator[pa.Table], out: Path | None) -> None:
    """CSV on standard output, or the format that `out`'s suffix names."""
    first, suffix = next(blocks), out.suffix.lower() if out else ""
    with nullcontext(sys.stdout.buffer) if out is None else atomic_write(out) as stream:
        if suffix == ".parquet":
            _write_parquet(first, blocks, stream)
        elif suffix == ".xlsx":
            _write_workbook(first, blocks, stream)
        else:
            _write_text(first, blocks, stream, "\t" if suffix == ".tsv" else ",")
        stream.flush()


def _write_parquet(first: pa.Table, rest: Iterator[pa.Table], stream: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(stream, first.schema) as writer:
        for block in chain([first], rest):
            writer.write_table(block)


def _write_workbook(first: pa.Table, rest: Iterator[pa.Table], stream: IO[bytes]) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with TemporaryDirectory() as folder:  # the rows wait there, and not in memory
        options = {"constant_memory": True, "tmpdir": folder, "remove_timezone": True, "use_zip64": True}
        book = Workbook(stream, options)
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, first.num_columns - 1, 18)
        styles = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", time: "hh:mm:ss"}
        formats = {kind: book.add_format({"num_format": style}) for kind, style in styles.items()}
        rows = (
            row for block in chain([first], rest) for row in zip(*block.to_pydict().values(), strict=True)
        )
        for i, row in enumerate(chain([first.column_names], rows)):
            for j, cell in enumerate(row):
                if _write_cell(sheet, i, j, cell, formats):
                    raise ValueError(
                        f"row {i + 1:,} of the results does not fit an Excel sheet, which holds 1,048,576 "
                        "rows, 16,384 columns and 32,767 characters in a cell; write .csv or .parquet"
                    )
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None  # the system's own error, such as a full disk


def _write_cell(sheet: Any, i: int, j: int, cell: Any, formats: dict[Any, Any]) -> int:
    """Write a cell as its own type, and return 0 if it fits. Text never becomes a formula or a link."""
    if cell is None or cell != cell:
        return 0
    if isinstance(cell, bool):
        return int(sheet.write_boolean(i, j, cell))
    if (isinstance(cell, float) and isfinite(cell)) or (isinstance(cell, int) and abs(cell) < _EXACT):
        return int(sheet.write_number(i, j, cell))
    kind = next((kind for kind in (datetime, date, time) if isinstance(cell, kind)), None)
    if kind and getattr(cell, "year", 1900) >= 1900:  # Excel has no earlier dates
        return int(sheet.write_datetime(i, j, cell, formats[kind]))
    return int(sheet.write_string(i, j, str(cell)))


def _write_text(first: pa.Table, rest: Iterator[pa.Table], stream: IO[bytes], separator: str) -> None:
    from pyarrow.csv import WriteOptions, write_csv

    header, to_terminal = io.StringIO(), stream.isatty()
    names = _as_text(pa.array(first.column_names), to_terminal).to_pylist()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(names)
    stream.write(header.getvalue().encode())
    for block in chain([first], rest):
        safe = pa.table([_as_text(column, to_terminal) for column in block.columns], block.column_names)
        text = pa.BufferOutputStream()
        write_csv(safe, text, WriteOptions(include_header=False, delimiter=separator))
        stream.write(text.getvalue())


def _as_text(cells: Any, to_terminal: bool) -> Any:
    """Text that would act as a formula gets the apostrophe that marks it as text."""
    if "string" not in str(cells.type):
        return cells
    cells = cells.cast(pa.string())
    risky = pc.and_not(pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _HARMLESS))
    cells = pc.if_else(risky, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
    return pc.replace_substring_regex(cells, _CONTROL, "\ufffd") if to_terminal else cells


def write_json(blocks: Iterator[pa.Table], closing: Callable[[], dict[str, Any]]) -> None:
    """One JSON object on standard output: "predictions", and then what `closing` knows at the end."""
    before = '{"predictions": [\n'
    for block in blocks:
        for row in block.to_pylist():
            sys.stdout.write(before + terminal.as_json(row, indent=None))
            before = ",\n"
    print("\n],", terminal.as_json(closing(), indent=None)[1:])
