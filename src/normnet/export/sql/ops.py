"""The array operations as SQL expressions.

A matrix is an object array of one row. Each entry is a constant, an `Expression` or a `Tabulated` value.
Whatever follows from constants and one tabulated value is computed here, by NumPy, and not by the engine.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from normnet.export.outputs import NEUTRAL
from normnet.export.sql.dialects import Dialect
from normnet.network.arrays import ELEMENTWISE, Knots, Ops

_GROUP = 50  # terms in one pair of brackets: engines limit an expression's depth and a function's arguments
_TEMPLATES = {
    "add": "({0} + {1})",
    "subtract": "({0} - {1})",
    "multiply": "({0} * {1})",
    "divide": "({0} / {1})",
    "wrap": "({0} - FLOOR({0} / {1}) * {1})",
    "exp": "CASE WHEN {0} < -700 THEN 0 ELSE EXP({0}) END",  # to PostgreSQL an underflow is an error
    "tanh": "TANH({0})",
    "indicator": "CASE WHEN {0} = {1} THEN 1 ELSE 0 END",
    "equal": "({0} = {1})",
    "less_equal": "({0} <= {1})",
    "or": "({0} OR {1})",
    "is_missing": "({0} IS NULL)",
    "where": "CASE WHEN {0} THEN {1} ELSE {2} END",
}


@dataclass(frozen=True, eq=False)
class Expression:
    """A format string and its arguments, each an expression or finished SQL."""

    template: str
    arguments: tuple["Expression | str", ...]
    is_column: bool = False  # whether it must get a name at once, as it reads a table that later steps lack


@dataclass(frozen=True, eq=False)
class Tabulated:
    """A value for each of a list of cases, such as a category's levels. `choose` turns values into SQL."""

    values: np.ndarray
    choose: Callable[[np.ndarray], "Expression | str"]

    @cached_property
    def expression(self) -> Expression | str:
        return self.choose(self.values)


def matrix(entries: Sequence[Any]) -> np.ndarray:
    """The entries as a matrix of this back end."""
    return np.fromiter(entries, object, len(entries))[None]


class SqlOps(Ops):
    """The back end for one `dialect`. `expressions` holds each one once, after those that it reads."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.expressions: dict[tuple[Any, ...], Expression] = {}
        self._templates = _TEMPLATES | {
            "minimum": dialect.least + "({0}, {1})",
            "maximum": dialect.greatest + "({0}, {1})",
        }

    def expression(self, template: str, *arguments: Expression | str, is_column: bool = False) -> Expression:
        """The one expression with this template and these arguments."""
        new = Expression(template, arguments, is_column)
        return self.expressions.setdefault((template, *arguments), new)

    def sql(self, entry: Any) -> Expression | str:
        """Any entry of a matrix as an argument of an expression."""
        if isinstance(entry, Tabulated):
            return entry.expression
        return entry if isinstance(entry, Expression) else self.dialect.literal(entry)

    def apply(self, function: str, *operands: Any) -> np.ndarray:
        rows = np.broadcast_arrays(*(np.asarray(operand, object).ravel() for operand in operands))
        return matrix([self._apply(function, *entries) for entries in zip(*rows, strict=True)])

    def reduce(self, function: str, x: np.ndarray) -> np.ndarray:
        entries = [self.sql(entry) for entry in x[0]]
        if function == "sum":
            return matrix([self._join("", " + ", entries)])
        largest = self._join(self.dialect.greatest, ", ", entries)
        if function == "max":
            return matrix([largest])
        cases = " ".join(f"WHEN {{{k + 1}}} THEN {k}" for k in range(len(entries)))
        index, indices = (
            self.expression(f"CASE {{0}} {cases} END", largest, *entries),
            np.arange(len(entries)),
        )
        return matrix([Tabulated(indices, partial(self._by_interval, index, indices))])

    def take(self, x: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return x[:, columns]

    def concat(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        return np.hstack(parts)

    def linear(self, x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
        sums = []
        for row, constant in zip(weight, bias, strict=True):
            terms = [
                self.sql(x[0, j]) if row[j] == 1 else self._product(row[j], x[0, j]) for j in row.nonzero()[0]
            ]
            if terms and constant:
                terms.append(self.sql(constant))
            sums.append(self._join("", " + ", terms) if terms else constant)
        return matrix(sums)

    def search(self, knots: Knots, x: np.ndarray) -> np.ndarray:
        found = []
        for entry, start, stop in zip(x[0], knots.starts[:-1], knots.starts[1:], strict=True):
            own = knots.values[start:stop]
            if isinstance(entry, Tabulated):
                found.append(
                    Tabulated(start + own.searchsorted(entry.values, side="right") - 1, entry.choose)
                )
            else:
                found.append(
                    Tabulated(np.arange(start, stop), partial(self._by_interval, self.sql(entry), own))
                )
        return matrix(found)

    def lookup(self, table: np.ndarray, index: np.ndarray) -> np.ndarray:
        return matrix([Tabulated(table[entry.values], entry.choose) for entry in index[0]])

    def _apply(self, function: str, *entries: Any) -> Any:
        if function == "where" and isinstance(entries[0], bool | np.bool_):
            return entries[1] if entries[0] else entries[2]
        if len(entries) == 2 and entries[1] == NEUTRAL.get(function):
            return entries[0]
        if function == "equal" and entries[1] != entries[1]:  # nothing equals NaN
            return False
        choosers = {entry.choose for entry in entries if isinstance(entry, Tabulated)}
        if len(choosers) <= 1 and not any(isinstance(entry, Expression) for entry in entries):
            result = ELEMENTWISE[function](*(getattr(entry, "values", entry) for entry in entries))
            return Tabulated(result, choosers.pop()) if choosers else result.item()
        return self.expression(self._templates[function], *map(self.sql, entries))

    def _product(self, weight: float, entry: Any) -> Expression:
        return self.expression("{0} * {1}", self.sql(weight), self.sql(entry))

    def _join(self, function: str, separator: str, terms: Sequence[Expression | str]) -> Expression:
        """function(term, term, ...), nested so that no brackets hold too many."""
        if len(terms) > _GROUP:
            groups = [terms[i : i + _GROUP] for i in range(0, len(terms), _GROUP)]
            return self._join(function, separator, [self._join(function, separator, x) for x in groups])
        inside = separator.join(f"{{{k}}}" for k in range(len(terms)))
        return self.expression(f"{function if len(terms) > 1 else ''}({inside})", *terms)

    def _by_interval(self, x: Expression | str, knots: np.ndarray, values: np.ndarray) -> Expression | str:
        """values[k] where k is the last knot that is at most x, by a binary search."""
        changes = np.append(True, values[1:] != values[:-1])
        knots, values = knots[changes], values[changes]
        literals = [self.dialect.literal(value) for value in values]

        def tree(start: int, stop: int) -> str:
            if stop - start == 1:
                return f"{{{start + 1}}}"
            middle = (start + stop) // 2
            knot = self.dialect.literal(knots[middle])
            return f"CASE WHEN {{0}} < {knot} THEN {tree(start, middle)} ELSE {tree(middle, stop)} END"

        return self.expression(tree(0, len(values)), x, *literals) if len(values) > 1 else literals[0]
