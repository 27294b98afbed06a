"""What differs between the SQL engines: literals, how typed columns are read, and limits."""

import math
from dataclasses import dataclass
from string import ascii_lowercase, ascii_uppercase
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Dialect:
    """One engine. Each template takes an expression as {0}."""

    name: str
    is_number: str  # whether a cell's type is one that `number` reads
    number: str  # such a cell as a double, with NULL for a gap
    parse_number: str  # text as a double, or else an error
    parse_clock: str  # the text of a time of day or a duration, as seconds
    parse_date: str  # ISO 8601 text as seconds since 1970
    failure: str  # raises an error that quotes the text
    lower: str  # text with its ASCII letters in lower case, and no other changed
    bytewise: str  # the collation under which only equal texts are equal
    infinity: str
    # A cell as text. The one for numbers drops a decimal's zeros, and the one for dates is in UTC.
    text: str = "CAST({0} AS TEXT)"
    number_text: str = text
    date_text: str = text
    double_suffix: str = ""  # makes a literal with an exponent a double
    least: str = "LEAST"
    greatest: str = "GREATEST"
    # Ends each step of the query, so that the engine does not paste its expressions into every later use.
    barrier: str = ""
    max_columns: float = math.inf
    max_joins: float = math.inf
    max_name_bytes: int | None = None  # the engine cuts a longer name
    ignores_case: bool = True  # in quoted names

    def identifier(self, name: str) -> str:
        """The name, quoted."""
        if not isinstance(name, str) or not name:
            raise ValueError(f"a table or column needs a name that is text and not empty, not {name!r}")
        return _quoted(name, '"')

    def name_key(self, name: str) -> bytes:
        """What two names share if the engine cannot tell them apart."""
        kept = str(name).encode()[: self.max_name_bytes].decode(errors="ignore").encode()
        return kept.lower() if self.ignores_case else kept  # as in the engines, only ASCII is folded

    def literal(self, value: Any) -> str:
        """Text, a boolean, an integer or a double as SQL. NaN is NULL."""
        if isinstance(value, str):
            if self.name == "postgres" and "\\" in value:  # a setting decides what a bare backslash means
                return "E" + _quoted(value.replace("\\", "\\\\"), "'")
            return _quoted(value, "'")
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


def _quoted(text: str, quote: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}")
    return quote + text.replace(quote, 2 * quote) + quote


# A SELECT in SQLite has no way to raise an error, but the error for a bad JSON path quotes that path.
_SQLITE_FAILURE = "JSON_EXTRACT('[]', {0})"
# A time without a zone must not be cast to one with a zone, which would take the session's.
_EPOCH = (
    "CAST(CASE WHEN {0} ~ '.*:.*([-+Z]|UTC|[A-Z]T).*' THEN EXTRACT(EPOCH FROM CAST({0} AS TIMESTAMPTZ)) "
    "ELSE EXTRACT(EPOCH FROM CAST({0} AS TIMESTAMP)) END AS FLOAT8)"
)
_INTERVAL = "CAST(EXTRACT(EPOCH FROM CAST({0} AS INTERVAL)) AS FLOAT8)"


def _checked(condition: str, value: str, expected: str) -> str:
    """An SQLite template that fails on other text, which would else be read as 0 or a gap."""
    failure = _SQLITE_FAILURE.format(f"'expected {expected}, not ' || {{0}}")
    return f"CASE WHEN {condition} THEN {value} ELSE {failure} END"


DIALECTS = {
    "duckdb": Dialect(
        "duckdb",
        is_number="TYPEOF({0}) NOT SIMILAR TO '(VARCHAR|ENUM|TIME|INTERVAL).*'",
        number="NULLIF(CAST({0} AS DOUBLE), 'NaN')",
        parse_number="CAST({0} AS DOUBLE)",
        parse_clock=_INTERVAL,
        parse_date=_EPOCH,
        failure="ERROR({0})",
        lower=f"TRANSLATE({{0}}, '{ascii_uppercase}', '{ascii_lowercase}')",
        bytewise="C",
        infinity="CAST('Infinity' AS DOUBLE)",
        number_text="CASE WHEN TYPEOF({0}) LIKE 'DECIMAL%' AND {0}::TEXT LIKE '%.%' "
        "THEN {0}::TEXT::DOUBLE::TEXT ELSE {0}::TEXT END",
        date_text="CASE WHEN TYPEOF({0}) = 'TIMESTAMP WITH TIME ZONE' "
        "THEN MAKE_TIMESTAMP(EPOCH_US({0}::TEXT::TIMESTAMPTZ))::TEXT ELSE {0}::TEXT END",
    ),
    "sqlite": Dialect(
        "sqlite",
        is_number="TYPEOF({0}) IN ('real', 'integer')",
        number="CAST({0} AS REAL)",
        parse_number=_checked("CAST({0} AS NUMERIC) = {0}", "CAST({0} AS REAL)", "a number"),
        parse_clock=_checked(
            "{0} LIKE '__:%' AND TIME({0}) IS NOT NULL",
            "ROUND((JULIANDAY({0}) - JULIANDAY('00:00')) * 86400, 3)",
            "a time of day",
        ),
        parse_date=_checked(
            "JULIANDAY({0}) IS NOT NULL",
            "ROUND((JULIANDAY({0}) - 2440587.5) * 86400, 3)",  # it counts whole milliseconds
            "an ISO 8601 date",
        ),
        failure=_SQLITE_FAILURE,
        lower="LOWER({0})",
        bytewise="BINARY",
        infinity="9e999",
        least="MIN",
        greatest="MAX",
        barrier="LIMIT -1 OFFSET 0",
        max_columns=2000,
        max_joins=63,
    ),
    "postgres": Dialect(
        "postgres",
        is_number="PG_TYPEOF({0}) IN ('float8'::regtype, 'float4', 'int8', 'int4', 'int2', 'numeric')",
        number="NULLIF({0}::text::float8, 'NaN')",  # only a cast to text is valid for every type
        parse_number="CAST({0} AS float8)",
        parse_clock=_INTERVAL,
        parse_date=_EPOCH,
        failure="CAST({0} AS float8)",
        lower="LOWER({0})",
        bytewise='"C"',
        infinity="'Infinity'::float8",
        number_text="CASE WHEN PG_TYPEOF({0}) = 'numeric'::regtype AND {0}::text LIKE '%.%' "
        "THEN {0}::text::float8::text ELSE {0}::text END",
        # JSON has dates in ISO 8601 whatever the session's DateStyle.
        date_text="CASE WHEN PG_TYPEOF({0}) = 'timestamptz'::regtype "
        "THEN TO_JSON({0}::text::timestamptz AT TIME ZONE 'UTC') ELSE TO_JSON({0}) END #>> '{{}}'",
        double_suffix="::float8",
        barrier="OFFSET 0",
        max_columns=1600,
        max_name_bytes=63,
        ignores_case=False,
    ),
}
DIALECTS["postgresql"] = DIALECTS["postgres"]
