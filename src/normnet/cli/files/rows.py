"""Delimited text and workbooks as rows of text cells, a block at a time. No cell is interpreted here."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from itertools import accumulate, chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from normnet.cli.options import FileOptions
from normnet.model.typer.spellings import fold
from normnet.wording import listed, nearest

Note = Callable[[str], None]

_SAMPLE_BYTES = 1 << 20
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 40, 20_000  # enough to tell the separator
_DECIMAL_COMMA = re.compile(r"\D{0,4}[\d.\s]+,\d+\D{0,12}")
_SEPARATORS = [",", ";", "\t", "|"]
# Left to choose among all code pages, the detector takes a table with one "ñ" for Russian.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]


def text_rows(
    path: Path, options: FileOptions, block_size: int, note: Note
) -> tuple[Iterator[pa.Array], str]:
    """Blocks of about `block_size` characters, and the separator."""
    with pa.input_stream(str(path)) as stream:  # unpacks .gz, .bz2 and .zst
        sample = stream.read(_SAMPLE_BYTES)
    encoding = _encoding(sample, options, note)
    lines = sample.decode(encoding, "replace").replace("\0", "").lstrip("\ufeff").splitlines()
    separator = options.separator or _separator(lines[:-1] if len(sample) == _SAMPLE_BYTES else lines)
    return _blocks(path, encoding, separator, block_size), separator


def _encoding(sample: bytes, options: FileOptions, note: Note) -> str:
    from chardet import detect

    if options.encoding:
        try:
            return codecs.lookup(options.encoding).name
        except LookupError:
            raise ValueError(f"--encoding {options.encoding!r} is not a known encoding") from None
    encoding = detect(sample, max_bytes=_SAMPLE_BYTES - 4, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise ValueError("it is not CSV, Parquet or a workbook; if it is text, name its --encoding")
    if encoding == "Windows-1252":
        note("Read as Western European text (cp1252). If letters look wrong, name the --encoding.")
    return "utf-8" if encoding == "ascii" else encoding  # other letters may follow the sample


def _separator(lines: list[str]) -> str:
    from clevercsv import Detector

    filled = [line for line in lines if line.strip()][:_SAMPLE_LINES]
    sample = "\n".join(filled[: sum(size < _SAMPLE_CHARACTERS for size in accumulate(map(len, filled))) + 2])
    dialect = Detector().detect(sample, delimiters=_SEPARATORS)
    if dialect is None:
        raise ValueError("it is not clear what separates the cells; name it with --separator")
    return dialect.delimiter or ","  # a single column has none


def _blocks(path: Path, encoding: str, separator: str, block_size: int) -> Iterator[pa.Array]:
    csv.field_size_limit(1 << 24)
    n_read = 0
    with io.TextIOWrapper(pa.input_stream(str(path)), encoding) as stream:
        try:
            while lines := stream.readlines(block_size):
                lines[0] = lines[0].lstrip("\ufeff")
                block = _split(lines, stream, separator, n_read)
                n_read += len(block)
                yield block
        except UnicodeError:
            raise ValueError(
                f"not all of it is {encoding} text; name its --encoding, such as cp1252"
            ) from None


def _split(lines: list[str], rest: IO[str], separator: str, n_read: int) -> pa.Array:
    """The rows that start in `lines`. A quoted cell with line breaks may run on into `rest`."""
    reader = csv.reader(chain(lines, rest), delimiter=separator, skipinitialspace=True)
    cells, offsets = list[str](), [0]  # a list per row would keep the garbage collector busy
    try:
        while (start := reader.line_num) < len(lines):
            row = next(reader)
            if reader.line_num > start + 1 and _swallows_rows(row, separator):
                raise csv.Error
            cells += row
            offsets.append(len(cells))
    except csv.Error:
        raise ValueError(f"row {n_read + len(offsets)} opens a quote that it does not close") from None
    return pa.ListArray.from_arrays(offsets, pa.array(cells, pa.string()))


def _swallows_rows(row: list[str], separator: str) -> bool:
    """Whether a cell's every further line has a whole row's separators, as after a stray quote."""
    for cell in row:
        counts = [line.count(separator) for line in cell.split("\n")[1:-1]]
        if counts and min(counts) == max(counts) >= max(len(row) - 1, 1):
            return True
    return False


def workbook_rows(path: Path, options: FileOptions, wanted: Sequence[str], note: Note) -> Iterator[pa.Array]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    with open(path, "rb") as file:  # the library cannot tell which cells of an ODS file are merged
        knows_merges = path.suffix.lower() != ".ods" and b"opendocument" not in file.read(100)
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = [x.name for x in book.sheets_metadata if x.visible == SheetVisibleEnum.Visible]
            if options.sheet is not None and options.sheet not in book.sheet_names:
                raise ValueError(f"it has no sheet {options.sheet!r}{nearest(options.sheet, names)}")
            asked = names if options.sheet is None else [options.sheet]
            sheet = _choose(
                (book.get_sheet_by_name(x, load_merged_cells=knows_merges) for x in asked), wanted
            )
    except CalamineError as error:
        raise ValueError(f"it cannot be read as a workbook: {error}") from None
    if sheet is None:
        return
    if options.sheet is None and len(names) > 1:
        note(f"Read the sheet {sheet.name!r}. --sheet picks among {listed(map(repr, names))}.")
    rows = sheet.to_python(skip_empty_area=False)
    _fill_down(rows, sheet.merged_cell_ranges if knows_merges else ())
    # Beside text with decimal commas, a stored 1.234 could pass for 1234.
    is_mixed = any(isinstance(x, str) and _DECIMAL_COMMA.fullmatch(x) for row in rows for x in row)
    yield pa.array([[_as_text(x, is_mixed) for x in row] for row in rows], pa.list_(pa.string()))


def _fill_down(rows: list[list[Any]], merged: Sequence[Any]) -> None:
    """Copy a cell that is merged down a column into each of its rows that has other cells."""
    for (top, j), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            if j < len(row) and any(cell != "" for cell in row):
                row[j] = rows[top][j]


def _choose(sheets: Iterator[Any], wanted: Sequence[str]) -> Any:
    """The first sheet with all the wanted names in one of its top rows, or else the first with cells."""
    names, first = set(map(fold, wanted)), None
    for sheet in sheets:
        for row in sheet.to_python(nrows=_SAMPLE_LINES):
            filled = {fold(_as_text(cell)) for cell in row} - {""}
            if len(filled) > 1 and names <= filled:
                return sheet
            first = first or sheet
    return first


def _as_text(cell: Any, with_exponent: bool = False) -> str:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        return text + "e0" if with_exponent and text[-4:-3] == "." else text
    return str(cell)
