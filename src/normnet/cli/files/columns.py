"""Cells to typed columns: numbers as float64, dates as datetime64, and categories as str or None.

Fitting decides each column's kind from all its cells; predicting takes the kinds from the model. Either way
the spelling (decimal mark, order of day and month) is whichever the file's own cells prove.
"""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normnet.cli.files.arrays import (
    CONVENTIONS,
    READERS,
    Reading,
    is_date,
    is_mostly,
    is_text,
    read_text,
    try_cast,
    typed_values,
    unwrapped,
)
from normnet.cli.files.rows import fold, tidy
from normnet.cli.files.sheet import Block, Sheet
from normnet.cli.files.spellings import BOOLEAN, CLOCK, read_number
from normnet.cli.options import FileOptions
from normnet.model import Column, cells
from normnet.report.words import listed

GAPS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N")
# These could be real labels, so they are gaps only among numbers and dates.
_NUMBER_GAPS = ("None", "none", "na", "NAN", "n.a.", "-", "--", "\u2013", "\u2014", ".", "?", "#NV")
_SPREADSHEET_ERRORS = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")

_QUESTIONS = {
    "number": "could have a decimal mark or a thousands mark; say which with --decimal . or --decimal ,",
    "date": "could start with the day or the month; say which with --dates dmy or --dates mdy",
}


@dataclass(frozen=True)
class Spelling:
    """How a training file was written. It is stored with the model, to settle what a new file leaves open."""

    separator: str | None = None
    conventions: dict[str, str] = field(default_factory=dict)  # by kind
    units: dict[str, str] = field(default_factory=dict)  # by column, where there is one
    missing: Sequence[str] = ()


class ColumnReader:
    """Reads a sheet's blocks in turn, and holds each column to one spelling from the first to the last."""

    def __init__(self, sheet: Sheet, options: FileOptions, trained: Spelling | None = None) -> None:
        self._sheet, self._trained = sheet, trained
        self._given = {"number": options.decimal, "date": options.dates}
        self._missing = (*options.missing, *(trained.missing if trained else ()))
        self._gaps = pa.array([*GAPS, *_NUMBER_GAPS, *_SPREADSHEET_ERRORS, *self._missing])
        self._gap_values = [x[0] for word in self._missing if (x := read_number(word, ".")) and not x[1]]
        self._chosen: dict[str, str] = {}  # by column
        self._used: dict[str, set[str]] = {kind: set() for kind in CONVENTIONS}
        self._units: dict[str, str] = {}
        self._gap_words: set[str] = set()

    def spelling(self) -> Spelling:
        units = {name: unit for name, unit in self._units.items() if unit}
        return Spelling(self._sheet.separator, self._agreed(), units, self._missing)

    def _agreed(self) -> dict[str, str]:
        return {kind: min(used) for kind, used in self._used.items() if len(used) == 1}

    def infer(self, block: Block, labels: Collection[str | None] = ()) -> dict[str, np.ndarray]:
        """Every column of the block, as the kind that its cells show; those in `labels` as categories."""
        kinds = {name: "category" if name in labels else self._kind(name, block) for name in block.cells}
        columns = self._read(block, {name: Column(name, 0, kind) for name, kind in kinds.items()})  # type: ignore[arg-type]
        if words := sorted(self._gap_words - {""}):
            self._sheet.note(f"Read as gaps: {listed(map(repr, words))}.")
        return columns

    def read(self, block: Block, columns: Mapping[str, Column]) -> dict[str, np.ndarray]:
        """The model's columns, keyed in `columns` by the file's names and in the result by the model's."""
        return {columns[name].name: values for name, values in self._read(block, columns).items()}

    def _kind(self, name: str, block: Block) -> str:
        array = block.cells[name]
        if not is_text(array):
            return (
                "date" if is_date(array) else "category" if pa.types.is_dictionary(array.type) else "number"
            )
        present = self._without_gaps(array)
        if try_cast(present, pa.float64()) is not None:
            return "number"
        counted = pc.value_counts(present.drop_null())
        spread = np.unique(np.linspace(0, len(counted) - 1, 500).astype(int))  # enough to tell
        counts = {tidy(x["values"]): x["counts"] for x in counted.take(spread).to_pylist()}
        return next((kind for kind in READERS if is_mostly(kind, counts)), "category")

    def _without_gaps(self, array: pa.Array) -> pa.Array:
        is_gap = pc.is_in(array, self._gaps)
        return pc.if_else(is_gap, None, array) if is_gap.true_count else array

    def _read(self, block: Block, columns: Mapping[str, Column]) -> dict[str, np.ndarray]:
        result, unsettled = {}, {}
        for name, column in columns.items():
            array = unwrapped(name, block.cells[name])
            if column.kind == "category":
                result[name] = self._labels(array, column.levels)
            elif (values := typed_values(array, column.kind)) is not None:
                result[name] = values
            elif len(readings := self._readings(name, column, array.cast(pa.string()), block)) == 1:
                (result[name],) = readings.values()
            else:
                unsettled[name] = readings
        for name, readings in unsettled.items():  # now that the other columns have had their say
            result[name] = readings[self._settle(name, columns[name].kind, readings, block)]
        return {
            name: self._finish(name, result[name], column.kind, block) for name, column in columns.items()
        }

    def _finish(self, name: str, values: np.ndarray, kind: str, block: Block) -> np.ndarray:
        if kind == "category":
            return values
        if np.isinf(values).any():
            i = int(np.isinf(values).argmax())
            cell = str(block.cells[name][i].as_py())
            raise ValueError(
                f"row {block.rows[i]}, column {name!r}: {cell!r} is infinite; empty the cell for a gap"
            )
        if kind == "number":  # --missing -999 also means -999.0
            return np.where(np.isin(values, self._gap_values), np.nan, values) if self._gap_values else values
        return np.round(values * 1e6).astype("datetime64[us]")

    def _labels(self, array: pa.Array, levels: Sequence[str]) -> np.ndarray:
        encoded = array.dictionary_encode()
        texts = [cells.label(cell) or "" for cell in encoded.dictionary.to_pylist()]
        known = {_loosely(level): level for level in levels}
        if len(known) < len(levels):  # as with AA and Aa: the spelling is the meaning
            known = {}
        exact, gaps = set(levels), {*GAPS, *self._missing}
        self._gap_words.update(gaps.intersection(texts) - exact)
        labels = [
            text if text in exact else None if text in gaps else known.get(_loosely(text), tidy(text))
            for text in texts
        ]
        return np.array([*labels, None], object)[encoded.indices.fill_null(len(labels)).to_numpy()]

    def _readings(self, name: str, column: Column, array: pa.Array, block: Block) -> dict[str, np.ndarray]:
        """The column under each convention that fits it, or under just one if they agree."""
        present, kind = self._without_gaps(array), column.kind
        if present.null_count:
            self._gap_words.update(array.filter(present.is_null()).drop_null().unique().to_pylist())
        choices = [self._chosen[name]] if name in self._chosen else CONVENTIONS[kind]
        tried = {choice: read_text(present, kind, choice) for choice in choices}
        fitting = {choice: reading for choice, reading in tried.items() if reading.first_bad is None}
        if not fitting:
            raise self._bad_cell(name, kind, present, tried, block)
        (choice, reading), *others = fitting.items()
        if present.null_count < len(present):
            self._check_unit(name, column, reading.unit)
        if not others:
            self._choose(name, kind, choice)
        elif not np.array_equal(reading.values, others[0][1].values, equal_nan=True):
            return {choice: reading.values for choice, reading in fitting.items()}
        return {choice: reading.values}

    def _choose(self, name: str, kind: str, choice: str) -> str:
        self._chosen[name] = choice
        self._used[kind].add(choice)
        return choice

    def _settle(self, name: str, kind: str, readings: dict[str, np.ndarray], block: Block) -> str:
        """For a column that fits two conventions: the user's, the other columns', or the training file's."""
        choice = self._given[kind] or self._agreed().get(kind)
        if choice is None and self._trained and self._trained.separator == self._sheet.separator:
            choice = self._trained.conventions.get(kind)
        first, second = readings.values()
        i = int(np.argmax(np.abs(first - second) > 0))
        cell = block.cells[name][i].as_py()
        if choice is None and kind == "number" and "." in cell and not self._may_group(first, second):
            choice = "."
        if choice is None:
            raise ValueError(f"row {block.rows[i]}, column {name!r}: {cell!r} {_QUESTIONS[kind]}")
        return self._choose(name, kind, choice)

    def _may_group(self, first: np.ndarray, second: np.ndarray) -> bool:
        """Whether points may mark thousands: between semicolons, or with 1.234 beside 845 between tabs."""
        has_hundreds = bool((np.abs(first[first == second]) >= 100).any())
        return self._sheet.separator == ";" or (has_hundreds and self._sheet.separator not in (",", None))

    def _check_unit(self, name: str, column: Column, unit: str) -> None:
        before = self._units.setdefault(name, unit)
        if unit != before:
            raise ValueError(f"column {name!r} changes from {_with(before)} to {_with(unit)}")
        trained = self._trained.units.get(column.name, "") if self._trained else unit
        # Without its sign, 12 could be 12% or 1200%. Any other unit may be left off.
        is_implied = not unit and trained != "%"
        if unit != trained and not is_implied and unit not in (BOOLEAN, CLOCK):
            raise ValueError(f"column {name!r} has {_with(unit)}, but the model learnt {_with(trained)}")

    def _bad_cell(
        self, name: str, kind: str, present: pa.Array, tried: dict[str, Reading], block: Block
    ) -> ValueError:
        i = max(reading.first_bad or 0 for reading in tried.values())
        cell, row = present[i].as_py(), block.rows[i]
        problem = f"is not a {kind}"
        if any(READERS[kind](cell, choice) for choice in CONVENTIONS[kind]):
            problem = f"is not written like the column's other {kind}s"
        fixes = [
            f"--missing {shlex.quote(cell[:60])} reads it as a gap",
            f"--skip-row {row} leaves the row out",
        ]
        if self._trained is None:
            fixes.append(f"--category {shlex.quote(name)} reads the column as labels")
        return ValueError(f"row {row}, column {name!r}: {cell[:60]!r} {problem}; {'; '.join(fixes)}")


def _with(unit: str) -> str:
    return f"numbers in {unit!r}" if unit else "bare numbers"


def _loosely(label: str) -> str:
    """A label whatever its case and spacing, and 1.0 as 1."""
    folded = fold(label)
    return folded[:-2] if folded[-2:] in (".0", ",0") and folded[:-2].lstrip("-").isdigit() else folded
