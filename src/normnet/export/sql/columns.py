"""Reading a table's columns in SQL, as `Predictor.read` does in Python."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

import numpy as np

from normnet.export.labels import Labels
from normnet.export.sql.dialects import Dialect
from normnet.export.sql.ops import Expression, SqlOps, Tabulated
from normnet.export.sql.patterns import Cases, affix_cases, field_cases
from normnet.model import Column
from normnet.model.table import UNSEEN
from normnet.model.typer.spellings import BOOLEAN, CLOCK, GROUP_MARKS, NUMBER_GAPS
from normnet.model.typer.units import MINUTES, SCALED

SOURCE = "source"  # the alias of the user's table
_MOST_CASES = 12  # a value that sets apart more labels than these is found by a join, not by a CASE
_MOST_ROWS = 1000  # in one VALUES list: SQLite misjudges the size of a longer one, and does not index it
_TICKS = {"ms": 10**3, "us": 10**6, "ns": 10**9}  # in a second
_WHEN_GAP = "WHEN COALESCE(LOWER({0}), '') IN ({1}) THEN NULL"


class Category:
    """Turns a value for each of a category's codes into SQL. Long lists go in a table named `name`."""

    def __init__(self, ops: SqlOps, column: Column, name: str) -> None:
        self._ops, self.name = ops, name
        engine, labels = ops.dialect, Labels(column)
        text = _text(engine, column.name, labels.kind)
        key, codes = text, {label: code for label, code in labels.codes.items() if "\0" not in label}
        gaps = labels.gaps
        if labels.are_caseless:  # then spellings that training never had are found too
            text, gaps = f"TRIM({text})", [gap.strip(" ") for gap in gaps]
            key = engine.lower.format(text)
            codes = {
                label.strip(" ").encode().lower().decode(): code for label, code in reversed(codes.items())
            }
        self.label = _named(ops, f"CASE WHEN {text} IN ({_listed(engine, gaps)}) THEN NULL ELSE {key} END")
        self._labels, self._codes = list(codes), np.array(list(codes.values()), np.int64)
        # The cases are the levels, then a gap, then an unseen label.
        self.code = Tabulated(np.append(np.arange(len(column.levels)), [np.nan, UNSEEN]), self._choose)
        self._joined: list[np.ndarray] = []
        self._is_listed = np.zeros(len(codes), bool)

    def table(self) -> str | None:
        """The definition of the table to join, if any value needs it."""
        if not self._joined:
            return None
        literal, listed = self._ops.dialect.literal, np.flatnonzero(self._is_listed)
        values = np.column_stack(self._joined)[self._codes[listed]].tolist()
        rows = [
            ", ".join(map(literal, [self._labels[i], *row])) for i, row in zip(listed, values, strict=True)
        ]
        parts = "\n  UNION ALL ".join(
            "SELECT * FROM (VALUES\n    (" + "),\n    (".join(rows[i : i + _MOST_ROWS]) + ")) AS part"
            for i in range(0, len(rows), _MOST_ROWS)
        )
        names = ", ".join(f"c{k}" for k in range(len(self._joined)))
        # SQLite indexes the labels only if they are declared to be text.
        typed = (
            f"SELECT CAST(label AS TEXT) AS label, {names} FROM {self.name}_rows {self._ops.dialect.barrier}"
        )
        return f"{self.name}_rows(label, {names}) AS (\n  {parts}\n),\n{self.name} AS ({typed.rstrip()})"

    def _choose(self, values: np.ndarray) -> Expression | str:
        ops, literal = self._ops, self._ops.dialect.literal
        gap, unseen = map(literal, values[-2:])
        differs = values[self._codes] != values[-1]
        if np.count_nonzero(values[:-2] != values[-1]) > _MOST_CASES:
            found = f"COALESCE({self.name}.c{len(self._joined)}, {unseen})"
            template = f"CASE WHEN {{0}} IS NULL THEN {gap} ELSE {found} END"
            self._joined.append(values)
            self._is_listed |= differs
            return ops.expression(template, self.label, is_column=True)
        labels = defaultdict(list)
        for i in np.flatnonzero(differs):
            labels[literal(values[self._codes[i]])].append(literal(self._labels[i]))
        cases = "".join(f"WHEN {{0}} IN ({{{k + 1}}}) THEN {value} " for k, value in enumerate(labels))
        template = f"CASE WHEN {{0}} IS NULL THEN {gap} {cases}ELSE {unseen} END"
        return ops.expression(template, self.label, *map(", ".join, labels.values()))


def read_as_is(ops: SqlOps, name: str) -> Expression:
    """One of the user's columns, unchanged."""
    return _named(ops, _cell(ops.dialect, name))


def read_number(ops: SqlOps, column: Column, size: float = 0.0) -> Expression:
    """A column of numbers, booleans or durations, or of their text as it was written in training.

    `size` is about the largest of the training values.
    """
    engine, name = ops.dialect, partial(_named, ops) if column.spellings else str
    cell, text = _cell(engine, column.name), name(f"TRIM({_text(engine, column.name)})")
    typed = name(f"CASE WHEN {engine.is_number.format(cell)} THEN {engine.number.format(cell)} END")
    if ticks := next((_TICKS[x] for x in column.spellings if x in _TICKS), None):
        # pandas writes a duration as a count of its ticks, which only their size tells from seconds.
        unit = (
            f"CASE WHEN MAX(ABS({{0}})) OVER () > {engine.literal(size * ticks**0.5)} THEN {ticks} ELSE 1 END"
        )
        typed = ops.expression("{0} / {1}", typed, ops.expression(unit, typed, is_column=True))
    cases = [
        _WHEN_GAP.format("{0}", "{3}"),
        "WHEN LOWER({0}) IN ('true', 'false') THEN CAST(LOWER({0}) = 'true' AS INTEGER)",
    ]
    other, factor = text, ""
    if column.unit in (CLOCK, MINUTES):
        cases += [f"WHEN {fits} THEN {seconds}" for fits, _, seconds in field_cases(engine, column)]
        other, digits = _masked(ops, text) if len(cases) > 2 else text, "{0}"
        if column.unit == CLOCK:
            cases.append(f"WHEN {{0}} LIKE '%:%' OR {{0}} LIKE '%day%' THEN {engine.parse_clock}")
    else:
        digits = "{1}"
        if affixes := affix_cases(engine, column):
            other = ops.expression(_chosen(affixes, 1, "{0}"), text, is_column=True)
            factor = f" * {_chosen(affixes, 2, '1')}"
        if column.unit and column.unit not in (BOOLEAN, SCALED):
            digits = f"REPLACE({digits}, {{4}}, '{'e-2' if column.unit == '%' else ''}')"
        for mark in GROUP_MARKS if column.spellings else " " * bool(column.unit):
            digits = f"REPLACE({digits}, {engine.literal(mark)}, '')"
    if column.convention:
        point, mark = (",", ".") if column.convention == "," else (".", ",")
        is_grouped = f"{digits} LIKE '%{mark}___' OR {digits} LIKE '%{mark}___{point}%'"
        digits = f"CASE WHEN {is_grouped} THEN REPLACE({digits}, '{mark}', '') ELSE {digits} END"
        digits = f"REPLACE({digits}, ',', '.')" if point == "," else digits
    template = (
        f"COALESCE({{2}}, CASE {' '.join(cases)} ELSE {engine.parse_number.format(digits)}{factor} END)"
    )
    arguments = text, other, typed, _gap_words(engine, column), engine.literal(column.unit or "")
    return ops.expression(template, *arguments, is_column=True)


def read_date(ops: SqlOps, column: Column) -> Expression:
    """A column of dates or timestamps, or of their text as training wrote it, as seconds since 1970."""
    engine = ops.dialect
    text = _named(ops, f"TRIM({_text(engine, column.name, 'date')})")
    iso = ops.expression(_as_iso(column.convention), text)
    seconds: Expression | str = "0"
    if fields := field_cases(engine, column):
        mask = _masked(ops, text)
        iso = ops.expression(_chosen(fields, 1, "{2}"), text, mask, iso)
        seconds = ops.expression(_chosen(fields, 2, "0"), text, mask, is_column=True)
    # Each engine has its own way to misread other text, such as '2020', '12:30' or '01/02/03'.
    when_iso = "WHEN {0} LIKE '____-__-__%' THEN " + engine.parse_date + " + {2}" * bool(fields)
    failure = engine.failure.format("'expected an ISO 8601 date, not ' || {0}")
    template = f"CASE {_WHEN_GAP} {when_iso} ELSE {failure} END"
    return ops.expression(template, iso, _gap_words(engine, column), seconds)


def _chosen(cases: Cases, result: int, default: str) -> str:
    return f"CASE {' '.join(f'WHEN {case[0]} THEN {case[result]}' for case in cases)} ELSE {default} END"


def _masked(ops: SqlOps, text: Expression | str) -> Expression:
    """The text with # for each digit."""
    template = "REPLACE(" * 10 + "{0}" + "".join(f", '{digit}', '#')" for digit in range(10))
    return ops.expression(template, text, is_column=True)


def _as_iso(convention: str) -> str:
    """A template that turns 31.01.2024 into ISO 8601, and 31/1/2024 or 1/31/2024 as in training."""
    shapes = [(".", 2, 2, convention != "m.d.y")]
    if convention in ("dmy", "mdy"):
        shapes += [("/", first, second, convention == "dmy") for first in (1, 2) for second in (1, 2)]
    cases = []
    for mark, first, second, is_day_first in shapes:
        year = first + second + 3
        parts = [
            f"'-{'0' * (2 - n)}' || SUBSTR({{0}}, {at}, {n})" for at, n in ((1, first), (first + 2, second))
        ]
        month, day = reversed(parts) if is_day_first else parts
        iso = f"SUBSTR({{0}}, {year}, 4) || {month} || {day} || SUBSTR({{0}}, {year + 4})"
        cases.append(f"WHEN {{0}} LIKE '{'_' * first}{mark}{'_' * second}{mark}____%' THEN {iso}")
    return f"CASE {' '.join(cases)} ELSE {{0}} END"


def _gap_words(engine: Dialect, column: Column) -> str:
    return _listed(engine, (word.lower() for word in (*NUMBER_GAPS, *column.gaps)))


def _text(engine: Dialect, name: str, kind: str = "category") -> str:
    """A column's cells as text, which compares byte by byte whatever the column's own collation."""
    template = {"number": engine.number_text, "date": engine.date_text}.get(kind, engine.text)
    return f"({template.format(_cell(engine, name))}) COLLATE {engine.bytewise}"


def _cell(engine: Dialect, name: str) -> str:
    # Without the alias, SQLite would take the name of a column that is absent for a string.
    return f"{SOURCE}.{engine.identifier(name)}"


def _listed(engine: Dialect, texts: Iterable[str]) -> str:
    return ", ".join(engine.literal(text) for text in dict.fromkeys(texts) if "\0" not in text) or "NULL"


def _named(ops: SqlOps, sql: str) -> Expression:
    return ops.expression("{0}", sql, is_column=True)
