"""Reading a file for a saved model, a block of rows at a time, as `predict` and `evaluate` do."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from normnet.cli.files import Block, ColumnReader, Sheet, open_sheet
from normnet.cli.files.columns import for_files
from normnet.cli.files.opening import STREAMED
from normnet.cli.options import FileOptions
from normnet.export import SavedModel
from normnet.model import Column, Predictor, Table
from normnet.model.typer.sources import Source
from normnet.wording import listed, nearest, plural


class TypedBlock(NamedTuple):
    """Some rows, with their numbers and dates parsed."""

    raw: Block
    inputs: dict[str, Source]  # by the model's names
    others: dict[str, Source]  # by the file's names

    @property
    def rows(self) -> np.ndarray:
        """The rows' numbers in the file."""
        return self.raw.rows

    def table(self, part: np.ndarray | None = None) -> Table:
        """The model's columns in the rows at these positions, or in all."""
        part = np.arange(len(self.rows)) if part is None else part
        # A model of no columns still counts the rows.
        return Table({name: source.take(part) for name, source in self.inputs.items()} or {"": part})


class ModelReader:
    """An open file. `saved` is the model as it reads this file's blocks, and `offsets` the file's columns."""

    def __init__(
        self,
        saved: SavedModel,
        file: Path,
        options: FileOptions,
        offsets: Mapping[str, Column],
        wanted: Sequence[str],
        notes: list[str],
    ) -> None:
        columns = tuple(for_files(column, options) for column in saved.predictor.columns)
        self._predictor = predictor = replace(saved.predictor, columns=columns)
        names = [*(column.name for column in (*_needed(predictor), *offsets.values())), *wanted]
        unnamed = None if predictor.by_name else [f"x{j}" for j in range(predictor.n_columns)]
        self.sheet = sheet = open_sheet(file, options, names, notes.append, STREAMED, unnamed)
        for name, labels in saved.notes.get("value_labels", {}).items():  # an export may have only the codes
            sheet.value_labels.setdefault(sheet.match(name) or name, labels)
        separator = saved.notes.get("spelling", {}).get("separator", sheet.separator)
        self._reader = ColumnReader(sheet, options, separator == sheet.separator)
        self.offsets = {role: _found(sheet, role, for_files(x, options)) for role, x in offsets.items()}
        self.saved, self.options = replace(saved, predictor=replace(predictor, by_name=True)), options
        self.n_rows = 0

    def blocks(self, others: Mapping[str, Column], copied: Sequence[str] = ()) -> Iterator[TypedBlock]:
        """Each block, with the model's columns and the `others` typed, and those in `copied` as they are."""
        sheet = self.sheet
        columns = _locate(self._predictor, sheet, [*copied, *others])
        levels = {level for column in _needed(self._predictor) for level in column.levels}
        if others and self._predictor.classes is not None:
            levels.update(map(str, self._predictor.classes))
        blocks = sheet.blocks(list(dict.fromkeys([*columns, *others, *copied])), levels)
        for block in blocks:
            try:
                typed = (
                    self._reader.typed(block, columns),
                    self._reader.typed(block, others) if others else {},
                )
            except ValueError:
                self._name_all_strays(blocks, {**others, **columns})
                raise
            self.n_rows += len(block.rows)
            yield TypedBlock(block, *typed)
        sheet.strays.check()
        if not self.n_rows:
            raise ValueError("it has no rows below the names of its columns")

    def _name_all_strays(self, blocks: Iterator[Block], columns: dict[str, Column]) -> None:
        """After one stray row, read on to the end, so that the error names them all."""
        if self.sheet.strays.count:
            for block in blocks:
                with suppress(ValueError):
                    self._reader.typed(block, columns)
            self.sheet.strays.check()


def check_offsets(predictor: Predictor, offsets: Mapping[str, Column]) -> None:
    if predictor.has_offset and not offsets:
        raise ValueError("the model was fitted with an offset: name its column with --offset or --exposure")
    if offsets and not predictor.has_offset:
        raise ValueError("the model was fitted without an offset, so it takes no --offset or --exposure")
    if "exposure" in offsets and not predictor.family.link.takes_exposure:
        raise ValueError("--exposure is for a model with a log link; give this one's offset with --offset")


def _found(sheet: Sheet, role: str, column: Column) -> Column:
    """The exposure or offset column, under the name that this file has for it."""
    name = sheet.match(column.name)
    if name is None:
        raise ValueError(
            f"it has no column {column.name!r}, which the model needs as its {role}; --{role} names another"
        )
    return replace(column, name=name)


def _needed(predictor: Predictor) -> tuple[Column, ...]:
    return (*predictor.table_columns, *predictor.strata_columns)


def _locate(predictor: Predictor, sheet: Sheet, ids: list[str]) -> dict[str, Column]:
    """The model's columns, by their names in the file."""
    others = [name for name in sheet.names if name not in ids]
    # A model of an array calls its columns x0, x1, ... A file that has x1 but no x0 may count from 1, so its
    # names cannot be trusted to mean the same columns.
    if predictor.by_name or sheet.match("x0") or set(others) == {x.name for x in _needed(predictor)}:
        return _by_name(predictor, sheet)
    names = sheet.names if len(sheet.names) == predictor.n_columns else others
    if len(names) != predictor.n_columns:
        raise ValueError(
            f"it has {plural(len(names), 'column')}, but the model was fitted on {predictor.n_columns} "
            "without names; give exactly those in order, or name them x0, x1, ..."
        )
    sheet.note("The model's columns have no names, so they were taken in order.")
    return {names[column.position]: column for column in _needed(predictor)}


def _by_name(predictor: Predictor, sheet: Sheet) -> dict[str, Column]:
    found = {sheet.match(column.name): column for column in _needed(predictor)}
    absent = [column.name for column in _needed(predictor) if sheet.match(column.name) is None]
    if len(absent) == 1 or (absent and len(sheet.names) == 1):
        sheet.find(absent[0])  # raises, with its own hint
    if absent:
        spare = [name for name in sheet.names if name not in found]
        raise ValueError(
            f"it lacks {listed(map(repr, absent))}, which the model needs{nearest(absent[0], spare)}"
        )
    if len(found) < len(_needed(predictor)):
        raise ValueError("the model has columns whose names differ only in case or spacing, and it lacks one")
    return {name: column for name, column in found.items() if name is not None}
