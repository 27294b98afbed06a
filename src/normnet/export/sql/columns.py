"""Reading a table's typed columns in SQL, as `Predictor.read` does in Python."""

from collections import defaultdict

import numpy as np

from normnet.export.outputs import level_codes
from normnet.export.sql.ops import Expression, SqlOps, Tabulated
from normnet.model import Column
from normnet.model.table import UNSEEN

SOURCE = "source"  # the alias of the user's table
_MOST_CASES = 12  # a value that sets apart more labels than these is found by a join, not by a CASE
_MOST_ROWS = 1000  # in one VALUES list: SQLite misjudges the size of a longer one, and does not index it


class Category:
    """Turns a value for each of a category's codes into SQL. Long lists go in a table named `name`."""

    def __init__(self, ops: SqlOps, column: Column, name: str) -> None:
        self._ops, self.name = ops, name
        codes = level_codes(column)
        gaps = [label for label, code in codes.items() if code == len(column.levels)]
        codes = {label: code for label, code in codes.items() if code < len(column.levels)}
        text = f"CAST({_qualified(ops, column.name)} AS TEXT)"
        words = ", ".join(map(ops.dialect.literal, gaps)) or "NULL"
        self.label = ops.expression(
            "CASE WHEN {0} IN ({1}) THEN NULL ELSE {0} END", text, words, is_column=True
        )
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


def read_column(ops: SqlOps, template: str, name: str) -> Expression:
    """An expression of one of the user's columns."""
    return ops.expression(template, _qualified(ops, name), is_column=True)


def _qualified(ops: SqlOps, name: str) -> str:
    # Without the alias, SQLite would take the name of a column that is absent for a string.
    return f"{SOURCE}.{ops.dialect.identifier(name)}"
