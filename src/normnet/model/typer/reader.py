"""Columns as numbers, each in the spelling that its own cells, its neighbours or the training table prove."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from normnet.model.typer.column import Column
from normnet.model.typer.dates import ZONED
from normnet.model.typer.parsing import CONVENTIONS, RARE_CONVENTIONS, Parsed, parse, patterns, read_anyhow
from normnet.model.typer.sources import Source
from normnet.model.typer.spellings import BOOLEAN, CLOCK, read_number
from normnet.model.typer.units import MINUTES, SCALED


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

    BARE_UNITS: tuple[str, ...] = (BOOLEAN, SCALED)  # those that a column of bare numbers also takes

    def __init__(self, given: Mapping[str, str | None] | None = None, as_trained: bool = True) -> None:
        """`given` holds the user's convention for each kind of column.

        If `as_trained` is true, the training table's convention may settle a column with two readings.
        """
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
        for k, readings in unsettled.items():  # last, since the other columns' spellings may settle these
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

    def learnt(self, column: Column, source: Source) -> Column:
        """The column as it was read from this source, with the spellings that an export needs."""
        read = self.as_read(column)
        if read.kind == "category":
            return read
        return replace(read, spellings=patterns(source, read.kind, read.convention, read.unit))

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

    def last_resort(self, column: Column, source: Source, row: int, readings: dict[str, np.ndarray]) -> str:
        """The convention for a column that nothing else settles. Its `readings` differ at `row`."""
        if column.kind == "number" and not points_may_group(readings):
            return "."  # as in Python itself
        if column.kind == "number":
            doubt, fix = "whose point could mark thousands", "pandas.read_csv(..., thousands='.')"
        else:
            doubt, fix = f"which {date_doubt(readings)}", "pandas.to_datetime(column, format=...)"
        raise ValueError(
            f"column {column.name!r} holds {column.kind}s such as {source.cell(row)!r}, {doubt}: "
            f"convert it first, as with {fix}"
        )

    def _readings(self, column: Column, source: Source) -> dict[str, Parsed]:
        """The column under each convention that fits it, or under just one if they agree or none fits."""
        if source.typed is not None and (typed := parse(source, column.kind, "", (), None)):
            self._check_unit(column, typed)
            return {"": typed}
        unit = column.unit or self._units.get(column)

        def under(conventions: Sequence[str], thorough: bool = False) -> dict[str, Parsed]:
            tried = {x: parse(source, column.kind, x, column.gaps, unit, thorough) for x in conventions}
            return {x: parsed for x, parsed in tried.items() if parsed}

        usual, rare = CONVENTIONS[column.kind], RARE_CONVENTIONS[column.kind]
        expected = self._given.get(column.kind) or column.convention
        if column in self._chosen:
            fitting = under([self._chosen[column]])
        else:
            fitting = (expected in rare and under([expected])) or under(usual) or under(rare)
            if rare and fitting and not expected:
                fitting |= _if_closer(under(["ymd"]), fitting)
        if not fitting:
            tried = under([self._chosen[column]] if column in self._chosen else usual, thorough=True)
            return {"": min(tried.values(), key=lambda x: np.size(x.misfits))}  # type: ignore[arg-type]
        (choice, reading), *others = fitting.items()
        self._check_unit(column, reading)
        if not others:
            self._choose(column, choice)
        elif not all(np.array_equal(reading.values, x.values, equal_nan=True) for _, x in others):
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
        """Choose among the conventions that fit a column: the user's, the trained one or its neighbours'."""
        trained, agreed = column.convention if self._as_trained else "", self._agreed(column.kind)
        hints = [agreed, trained] if column.kind in self._respelt else [trained, agreed]
        choice = next((x for x in [self._given.get(column.kind), *hints] if x in readings), None)
        if choice is None:
            values = {x: reading.values for x, reading in readings.items()}
            choice = self.last_resort(
                column, source, int(np.argmax(np.ptp([*values.values()], 0) > 0)), values
            )
        self._choose(column, choice)
        return choice

    def _check_unit(self, column: Column, reading: Parsed) -> None:
        unit = reading.unit
        if unit is None or np.isnan(reading.values).all():
            return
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
        if column.unit in (None, unit) or (column.unit, unit) == (MINUTES, CLOCK):
            return
        if not column.unit and unit in self.BARE_UNITS:
            return
        # Without its sign, 12 could be 12% or 1200%, and 12K or twelve. Any other unit may be left off.
        if unit or column.unit in ("%", "K", "k", "M", "B"):
            raise ValueError(f"column {name!r} has {_in(unit)}, but the model learnt {_in(column.unit)}")


def points_may_group(readings: dict[str, np.ndarray]) -> bool:
    """Whether numbers such as 1.234 stand beside several such as 845, and would be far below them."""
    values, is_marked = readings["."], np.abs(readings["."] - readings[","]) > 0
    bare = np.unique(np.abs(values[~is_marked & ~np.isnan(values)]))
    return bool((bare >= 100).sum() >= 3 and np.median(np.abs(values[is_marked])) < np.median(bare) / 10)


def date_doubt(readings: dict[str, np.ndarray]) -> str:
    """What is unclear about a date that has these readings."""
    starts = [{"d": "day", "m": "month", "y": "year"}[order[0]] for order in readings]
    return f"could start with the {' or the '.join(starts)}"


def _if_closer(rare: dict[str, Parsed], usual: dict[str, Parsed]) -> dict[str, Parsed]:
    """The year-first reading, if it has far fewer years than the usual one, and so casts doubt on it.

    Read day first, the dates 24-01-01 to 24-01-31 would be spread over thirty years.
    """
    if "ymd" not in rare:
        return {}
    return rare if _n_years(next(iter(usual.values()))) > max(12, 2 * _n_years(rare["ymd"])) else {}


def _n_years(dates: Parsed) -> int:
    seconds = dates.values[~np.isnan(dates.values)].astype("datetime64[s]")
    return len(np.unique(seconds.astype("datetime64[Y]")))


def _in(unit: str | None) -> str:
    return f"numbers in {unit!r}" if unit else "bare numbers"


def _problem(column: Column, source: Source, reading: Parsed) -> str:
    cell = source.cell(np.min(reading.misfits))  # type: ignore[arg-type]
    if read_anyhow(cell, column.kind):
        return f"is not written like the column's other {column.kind}s"
    return f"is not a {column.kind}"


def gap_numbers(column: Column) -> list[float]:
    """The numbers that stand for a gap in the column: the word -999 also covers -999.0."""
    if column.kind != "number":
        return []
    return [read[0] for word in column.gaps if (read := read_number(word, ".")) and not read[1]]


def _without_codes(column: Column, values: np.ndarray) -> np.ndarray:
    """The values, with NaN for those that stand for a gap."""
    if not column.gaps or not (codes := gap_numbers(column)):
        return values
    return np.where(np.isin(values, codes), np.nan, values)
