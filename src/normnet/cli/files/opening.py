"""Opening a table file as the sheet that suits its format."""

from collections.abc import Sequence
from pathlib import Path

from normnet.cli.files.rows import Note, text_rows, workbook_rows
from normnet.cli.files.sheet import Sheet
from normnet.cli.files.statistical import StatisticalFile, find_format
from normnet.cli.files.text_sheet import TextSheet
from normnet.cli.files.typed_sheets import ParquetSheet, StatisticalSheet
from normnet.cli.options import FileOptions

STREAMED, WHOLE = 1 << 21, 1 << 24  # characters per block; each block costs a call per column

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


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
        return ParquetSheet(path, options, note, block_size)
    if kind := find_format(path, opening):
        return StatisticalSheet(StatisticalFile(path, kind, options.encoding), options, note, block_size)
    if opening.startswith(b"PK\x03\x04") or path.suffix.lower() in WORKBOOKS:
        return TextSheet(
            workbook_rows(path, options, wanted, note), None, options, wanted, note, default_header
        )
    return TextSheet(*text_rows(path, options, block_size, note), options, wanted, note, default_header)
