"""What differs between the SQL engines: literals, how typed columns are read, and limits."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Dialect:
    """One engine. Each template takes an expression as {0}."""

    name: str  # as SQLGlot knows it
    number: str  # a template that reads a number or boolean as a double, with NULL for a gap
    date: str  # a template that reads a date as its seconds since 1970
    infinity: str
    double_suffix: str = ""  # makes a literal with an exponent a double
    least: str = "LEAST"
    greatest: str = "GREATEST"
    # Ends each step of the query, so that the engine does not paste its expressions into every later use.
    barrier: str = ""
    max_columns: float = math.inf
    max_joins: float = math.inf

    def identifier(self, name: str) -> str:
        """The name, quoted."""
        from sqlglot import exp

        if not isinstance(name, str) or not name:
            raise ValueError(f"a table or column needs a name that is text and not empty, not {name!r}")
        return exp.to_identifier(_without_nul(name), quoted=True).sql(self.name)

    def literal(self, value: Any) -> str:
        """Text, a boolean, an integer or a double as SQL. NaN is NULL."""
        if isinstance(value, str):
            from sqlglot import exp

            return exp.Literal.string(_without_nul(value)).sql(self.name)
        if isinstance(value, bool | np.bool_):
            return "TRUE" if value else "FALSE"
        if isinstance(value, int | np.integer):
            return str(value)
        if math.isnan(value):
            return "NULL"
        if math.isinf(value):
            return self.infinity if value > 0 else f"-{self.infinity}"
        text = repr(float(value) + 0.0)
        return (text if "e" in text else f"{text.removesuffix('.0')}e0") + self.double_suffix


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}")
    return text


def _checked(condition: str, value: str, expected: str) -> str:
    """An SQLite template that fails on a cell of another type, which would else be read as 0 or a gap.

    A SELECT has no way to raise an error, but the error for a bad JSON path quotes that path.
    """
    failure = f"JSON_EXTRACT('[]', 'expected {expected}, not ' || {{0}})"
    return f"CASE WHEN {condition} THEN {value} WHEN {{0}} <> '' THEN {failure} END"


DIALECTS = {
    "duckdb": Dialect(
        "duckdb",
        number="NULLIF(CAST({0} AS DOUBLE), 'NaN')",
        date="EPOCH({0})",
        infinity="CAST('Infinity' AS DOUBLE)",
    ),
    "sqlite": Dialect(
        "sqlite",
        number=_checked("CAST({0} AS NUMERIC) = {0}", "CAST({0} AS REAL)", "a number"),
        date=_checked(
            "JULIANDAY({0}) IS NOT NULL",
            "ROUND((JULIANDAY({0}) - 2440587.5) * 86400, 3)",  # it counts whole milliseconds
            "an ISO 8601 date",
        ),
        infinity="9e999",
        least="MIN",
        greatest="MAX",
        barrier="LIMIT -1 OFFSET 0",
        max_columns=2000,
        max_joins=63,
    ),
    "postgres": Dialect(
        "postgres",
        # A boolean cannot be cast to a double, and only a cast to text is valid for every type.
        number="CASE {0}::text WHEN 'true' THEN 1 WHEN 'false' THEN 0 "
        "ELSE NULLIF({0}::text::float8, 'NaN') END",
        date="EXTRACT(EPOCH FROM {0})::float8",
        infinity="'Infinity'::float8",
        double_suffix="::float8",
        barrier="OFFSET 0",
        max_columns=1600,
    ),
}
DIALECTS["postgresql"] = DIALECTS["postgres"]
