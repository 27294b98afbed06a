"""Blocks of results, written as they come. A file appears only once it is whole."""

import csv
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from normnet.cli import terminal
from normnet.cli.files.sheet import WORKBOOKS
from normnet.export import atomic_write

# A spreadsheet would run a cell that starts like this, unless it is a number or a lone sign.
_FORMULA, _HARMLESS = r"^[=+\-@\t\r]", r"^[-+]([0-9.,]+([eE][-+]?[0-9]+)?)?$"
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"


def check_format(out: Path | None) -> None:
    if out is not None and out.suffix.lower() in (*WORKBOOKS, ".json", ".gz", ".bz2", ".zst", ".zip"):
        raise ValueError(f"--out writes .csv, .tsv or .parquet, not {out.suffix}")


def write_blocks(blocks: Iterator[pa.Table], out: Path | None) -> None:
    """CSV on standard output, or the format that `out`'s suffix names."""
    first, suffix = next(blocks), out.suffix.lower() if out else ""
    with nullcontext(sys.stdout.buffer) if out is None else atomic_write(out) as stream:
        if suffix == ".parquet":
            _write_parquet(first, blocks, stream)
        else:
            _write_text(first, blocks, stream, "\t" if suffix == ".tsv" else ",")
        stream.flush()


def _write_parquet(first: pa.Table, rest: Iterator[pa.Table], stream: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(stream, first.schema) as writer:
        for block in chain([first], rest):
            writer.write_table(block)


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
