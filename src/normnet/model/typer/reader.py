"""Columns as numbers, each in the spelling that its own cells, its neighbours or the training table prove."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from normnet.model import cells
from normnet.model.typer.column import Column
from normnet.model.typer.parsing import CONVENTIONS, SCALED, Parsed, parse, read_cell
from normnet.model.typer.sources import Source
from normnet.model.typer.spellings import BOOLEAN, CLOCK, ZONED, read_number


class Misfit(NamedTuple):
    """The cells of one column that cannot be read."""

    column: Column
    source: Source
    rows: np.ndarray  # from 0
    problem: str  # completes "the first cell ..."


class Reader:
    """Reads a table, whole or a block of rows at a time, holding each column to one spelling throughout.

    The command line subclasses it to word the errors with its own options.
    """

    def __init__(self, given: Mapping[str, str | None] | None = None, as_trained: bool = True) -> None:
        """`given` holds the user's convention for each kind. `as_trained` lets the training table's count."""
        self._given, self._as_trained = given or {}, as_trained
        self._chosen: dict[Column, str] = {}
        self._units: dict[Column, str] = {}
        self._used: dict[str, set[str]] = {kind: set() for kind in CONVENTIONS}
        self._respelt: set[str] = set()  # the kinds in which some column is spelt unlike in training

    def read(self, columns: Sequence[Column], sources: Sequence[Source], out: np.ndarray) -> None:
        """Fill `out`, of shape (rows, columns), with the cells as numbers (see `Column`)."""
        misfits, unsettled = [], {}
        for k, (column, source) in enumerate(zip(columns, sources, strict=True)):
            if column.kind == "category":
                different, codes = source.distinct
                column.matcher.codes(different).take(codes, out=out[:, k], mode="wrap")
                continue
            readings = self._readings(column, source)
            reading = next(iter(readings.values()))
            out[:, k] = _without_codes(column, reading.values)
            if reading.misfits is not None:
                misfits.append(Misfit(column, source, reading.misfits, _problem(column, source, reading)))
            elif np.isinf(reading.values).any():
                misfits.append(Misfit(column, source, np.flatnonzero(np.isinf(out[:, k])), "is infinite"))
            elif len(readings) > 1:
                unsettled[k] = readings
        if misfits:
            self.refuse_cells(misfits)
        for k, readings in unsettled.items():  # now that the other columns have had their say
            reading = readings[self._settle(columns[k], sources[k], readings)]
            out[:, k] = _without_codes(columns[k], reading.values)

    def as_read(self, column: Column) -> Column:
        """The column with the convention, unit and zone that its cells had."""
        if column.kind == "category":
            return column
        convention, unit = self._chosen.get(column) or self._agreed(column.kind), self._units.get(column)
        if column.kind == "date":
            return replace(column, convention=convention, zoned=None if unit is None else unit == ZONED)
        return replace(column, convention=convention, unit=unit or "")

    def refuse_cells(self, misfits: list[Misfit]) -> None:
        """Raise the error for cells that cannot be read."""
        lines = []
        for column, source, rows, problem in misfits[:10]:
            if problem == "is infinite":
                raise ValueError(f"column {column.name!r} holds infinity; use NaN for a missing value")
            others = (
                f" (and so on in rows {rows[1:20].tolist()}, {len(rows):,} in all)" if len(rows) > 1 else ""
            )
            lines.append(
                f"column {column.name!r} holds {column.kind}s, but row {rows[0]} (from 0) is "
                f"{source.cell(rows[0])!r}, which {problem}{others}"
            )
        fix = "make such cells missing values or, before fitting, give the column a categorical type"
        raise ValueError(f"{'; '.join(lines)}: {fix}")

    def last_resort(self, column: Column, source: Source, row: int, readings: list[np.ndarray]) -> str:
        """The convention for a column that nothing else settles. Its `readings` differ at `row`."""
        if column.kind == "number":
            return "."  # as in Python itself
        raise ValueError(
            f"column {column.name!r} holds dates such as {source.cell(row)!r}, which could start with the "
            "day or the month: convert it first, as with pandas.to_datetime(column, dayfirst=True)"
        )

    def _readings(self, column: Column, source: Source) -> dict[str, Parsed]:
        """The column under each convention that fits it, or under just one if they agree or none fits."""
        if column.exact and source.typed is None:
            return {"": _read_exactly(column, source)}
        choices = [self._chosen[column]] if column in self._chosen else CONVENTIONS[column.kind]
        rules = column.gaps, column.unit or self._units.get(column)
        fitting = {x: parsed for x in choices if (parsed := parse(source, column.kind, x, *rules))}
        if not fitting:
            tried = (parse(source, column.kind, x, *rules, thorough=True) for x in choices)
            return {"": min(filter(None, tried), key=lambda x: 0 if x.misfits is None else len(x.misfits))}
        (choice, reading), *others = fitting.items()
        if reading.unit is not None and not np.isnan(reading.values).all():
            self._check_unit(column, reading.unit)
        if source.typed is not None:
            return {choice: reading}
        if not others:
            self._choose(column, choice)
        elif not np.array_equal(reading.values, others[0][1].values, equal_nan=True):
            return fitting
        return {choice: reading}

    def _agreed(self, kind: str) -> str:
        return min(self._used[kind]) if len(self._used[kind]) == 1 else ""

    def _choose(self, column: Column, choice: str) -> None:
        self._chosen[column] = choice
        self._used[column.kind].add(choice)
        if column.convention not in ("", choice):
            self._respelt.add(column.kind)

    def _settle(self, column: Column, source: Source, readings: dict[str, Parsed]) -> str:
        """For a column that fits two conventions: the user's, the training table's, or its neighbours'."""
        is_respelt = column.kind in self._respelt
        trained, agreed = column.convention if self._as_trained else "", self._agreed(column.kind)
        choice = self._given.get(column.kind) or (agreed or trained if is_respelt else trained or agreed)
        if not choice:
            first, second = (reading.values for reading in readings.values())
            choice = self.last_resort(
                column, source, int(np.argmax(abs(first - second) > 0)), [first, second]
            )
        self._choose(column, choice)
        return choice

    def _check_unit(self, column: Column, unit: str) -> None:
        name, before = column.name, self._units.setdefault(column, unit)
        if column.kind == "date":
            if column.zoned is not None and column.zoned != (unit == ZONED):
                new, old = ("with", "without") if unit else ("without", "with")
                raise ValueError(
                    f"column {name!r} has times {new} a time zone, but the model learnt times {old} one, so "
                    "the hours may not match: give them as they were in training"
                )
            return
        if unit != before and {unit, before} != {"", SCALED}:
            raise ValueError(f"column {name!r} changes from {_in(before)} to {_in(unit)}")
        if column.unit in (None, unit) or unit in (BOOLEAN, CLOCK) or (unit == SCALED and not column.unit):
            return
        # Without its sign, 12 could be 12% or 1200%, and 12K or twelve. Any other unit may be left off.
        if unit or column.unit in ("%", "K", "k", "M", "B"):
            raise ValueError(f"column {name!r} has {_in(unit)}, but the model learnt {_in(column.unit)}")


def _in(unit: str | None) -> str:
    return f"numbers in {unit!r}" if unit else "bare numbers"


def _problem(column: Column, source: Source, reading: Parsed) -> str:
    cell = source.cell(np.min(reading.misfits))  # type: ignore[arg-type]
    if not column.exact and any(read_cell(cell, column.kind, x) for x in CONVENTIONS[column.kind]):
        return f"is not written like the column's other {column.kind}s"
    return f"is not a {column.kind}"


def _read_exactly(column: Column, source: Source) -> Parsed:
    different, codes = source.distinct
    values, fits = np.zeros(len(different)), np.ones(len(different), bool)
    for i, cell in enumerate(different):
        try:
            values[i] = cells.number(cell) if column.kind == "number" else cells.seconds(cell)
        except (TypeError, ValueError):
            fits[i] = False
    return Parsed(values[codes], None, None if fits.all() else np.flatnonzero(~fits[codes]))


def gap_numbers(column: Column) -> list[float]:
    """The numbers that stand for a gap in the column: the word -999 also covers -999.0."""
    if column.kind != "number" or column.exact:
        return []
    return [read[0] for word in column.gaps if (read := read_number(word, ".")) and not read[1]]


def _without_codes(column: Column, values: np.ndarray) -> np.ndarray:
    """The values, with NaN for those that stand for a gap."""
    if not column.gaps or not (codes := gap_numbers(column)):
        return values
    return np.where(np.isin(values, codes), np.nan, values)
