"""A sheet's cells through `normnet.model.typer`, with errors that name the file's rows and the options."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from normnet.cli.files.layout import is_figure
from normnet.cli.files.sheet import Block, Sheet
from normnet.cli.options import FileOptions
from normnet.model import Column, cells
from normnet.model.typer.guessing import Kind, infer_kind
from normnet.model.typer.reader import Misfit, Reader, date_doubt, points_may_group
from normnet.model.typer.sources import Source
from normnet.model.typer.spellings import CLOCK, GAPS, NUMBER_GAPS
from normnet.wording import listed


class ColumnReader(Reader):
    """Reads a sheet's blocks in turn. `as_trained` says that the training file had the same separator."""

    BARE_UNITS = (*Reader.BARE_UNITS, CLOCK)  # a workbook gives its durations as bare seconds

    def __init__(self, sheet: Sheet, options: FileOptions, as_trained: bool = False) -> None:
        super().__init__({"number": options.decimal, "date": options.dates}, as_trained)
        self._sheet, self._missing = sheet, tuple(options.missing)
        self._is_fitting = False
        self._rows = np.empty(0, np.int64)

    def infer(
        self, block: Block, labels: Collection[str | None] = (), target: str | None = None
    ) -> tuple[dict[str, Column], dict[str, Source]]:
        """Each column's rules and typed cells. Its cells decide its kind, unless it is among `labels`."""
        self._is_fitting = True
        columns: dict[str, Column] = {}
        for name, source in block.cells.items():
            kind: Kind = "category"
            if name not in labels and not self._is_all_labelled(name, source):
                # In a file, a word that occurs once among numbers is likely a stray row.
                kind = infer_kind(source, None, self._missing, "none" if name == target else "repeated")
            gaps = (*self._missing, *self._sheet.gaps.get(name, ()))
            columns[name] = Column(name, len(columns), kind, gaps=gaps)
        typed = self.typed(block, columns)
        words = {x for name in columns for x in _gap_words(columns[name], block.cells[name], typed[name])}
        if words:
            self._sheet.note(f"Read as gaps: {listed(map(repr, sorted(words)))}.")
        return {name: self.learnt(column, block.cells[name]) for name, column in columns.items()}, typed

    def _is_all_labelled(self, name: str, source: Source) -> bool:
        """Whether the file has a label for each value. A quantity may have a few, such as "90 or over"."""
        labels = self._sheet.value_labels.get(name, {})
        return bool(labels) and set(map(cells.label, source.distinct[0])) <= {None, *self._missing, *labels}

    def _labelled(self, name: str, column: Column, source: Source) -> Source:
        """A category's cells with the file's labels for their codes, unless the model learnt the codes."""
        if not (labels := self._sheet.value_labels.get(name)):
            return source.encoded()
        different, codes = source.distinct
        kept = {*column.gaps, *set(column.levels).difference(labels.values())}
        texts = [(cells.label(x) or "").removesuffix(".0") for x in different]
        spelt = [x if text in kept else labels.get(text, x) for x, text in zip(different, texts, strict=True)]
        if name not in self._sheet.ordinal:
            return Source(name, coded=(spelt, codes % len(different))).encoded()
        order = sorted(range(len(different) - 1), key=different.__getitem__)
        ranks = np.append(np.argsort(order), -1).astype(np.int64)
        return Source(name, coded=([spelt[k] for k in order], ranks[codes]), is_ordered=True)

    def _coded(self, name: str, source: Source) -> Source:
        """A quantity's cells with the codes for any labels, unless a label could be taken for a number."""
        codes = {x: code for code, x in self._sheet.value_labels.get(name, {}).items() if not is_figure(x)}
        if not codes or source.array is not None:
            return source
        different, places = source.distinct
        return Source(source.name, coded=([codes.get(x, x) for x in different[:-1]], places))

    def typed(self, block: Block, columns: Mapping[str, Column]) -> dict[str, Source]:
        """The cells with numbers and dates parsed. `columns` is keyed by the file's names for them."""
        self._rows = block.rows
        parsed = {name: column for name, column in columns.items() if column.kind != "category"}
        values = np.empty((len(block.rows), len(parsed)), order="F")
        self.read(list(parsed.values()), [self._coded(name, block.cells[name]) for name in parsed], values)
        self._sheet.strays.check()
        typed = {}
        for (name, column), x in zip(parsed.items(), values.T, strict=True):
            array = x if column.kind == "number" else np.round(x * 1e6).astype("datetime64[us]")
            typed[name] = Source(name, array, is_zoned=bool(self.as_read(column).zoned))
        return {
            column.name: typed[name] if name in typed else self._labelled(name, column, block.cells[name])
            for name, column in columns.items()
        }

    def refuse_cells(self, misfits: list[Misfit]) -> None:
        for column, source, rows, problem in misfits:
            found, numbers = [str(source.cell(row)) for row in rows[:1000]], self._rows[rows].tolist()
            cause = f"row {numbers[0]}, column {source.name!r}: {found[0][:60]!r} {problem}"
            self._sheet.strays.add(source.name, numbers, cause)
            words = [word for word in found if len(word) <= 60]
            self._sheet.strays.suggest(words, column.name if self._is_fitting else None)
        self._sheet.strays.check()

    def last_resort(self, column: Column, source: Source, row: int, readings: dict[str, np.ndarray]) -> str:
        cell = str(source.cell(row))
        if column.kind == "date":
            doubt, option = date_doubt(readings), "--dates"
        elif self._has_decimal_points(cell, readings):
            return "."
        else:
            doubt, option = "could have a decimal mark or a thousands mark", "--decimal"
        choices = " or ".join(f"{option} {choice}" for choice in readings)
        where = f"row {self._rows[row]}, column {source.name!r}"
        raise ValueError(f"{where}: {cell!r} {doubt}; say which with {choices}")

    def _has_decimal_points(self, cell: str, readings: dict[str, np.ndarray]) -> bool:
        """Whether the separator and the column settle that `cell`, such as 1.234 or 1,234, is English."""
        values, separator = readings["."], self._sheet.separator
        has_hundreds = bool((np.abs(values[values == readings[","]]) >= 100).any())  # such as 845
        if separator in (",", None):
            return not points_may_group(readings) if "." in cell else has_hundreds
        return "." in cell and separator != ";" and not has_hundreds


def for_files(column: Column, options: FileOptions) -> Column:
    """A model's column with this run's --missing."""
    return replace(column, gaps=(*column.gaps, *options.missing))


def _gap_words(column: Column, source: Source, typed: Source) -> set[str]:
    """The words in a column that were read as gaps."""
    if source.text is None:
        return set()
    if typed.array is None:
        return {*GAPS, *column.gaps}.intersection(typed.distinct[0]) - {""}
    found = source.text.filter(np.isnan(typed.array)).unique().to_pylist()
    return {*NUMBER_GAPS, *column.gaps}.intersection(found) - {""}
