"""Table files as people save them: bytes -> rows of text -> a sheet -> typed columns."""

from normnet.cli.files.columns import ColumnReader
from normnet.cli.files.opening import open_sheet
from normnet.cli.files.sheet import Block, Sheet

__all__ = ["Block", "ColumnReader", "Sheet", "open_sheet"]
