"""SQL for the patterns in which training wrote a column's numbers or dates, such as "$(#)" and "## Jan ####".

What a pattern means is found by filling it in and asking normnet's own reader.
"""

import re
from datetime import datetime, timedelta

import numpy as np

from normnet.export.sql.dialects import Dialect
from normnet.model import Column
from normnet.model.typer.parsing import CONVENTIONS, parse
from normnet.model.typer.sources import Source

_EPOCH, _DAY = datetime(1970, 1, 1), 86_400
_HALF_DAY = re.compile(r"# ?[ap]\.? ?m", re.IGNORECASE)

Cases = list[tuple[str, str, str]]  # templates of the text: a condition, and two results if it holds


def affix_cases(engine: Dialect, column: Column) -> Cases:
    """For each way to write a number: the text of its digits, and the factor that the rest stands for."""
    cases = []
    for pattern in sorted(column.spellings, key=lambda x: ("#" in x, -len(x))):
        before, digits, after = pattern.partition("#")
        if pattern == "#" or np.isnan(factor := _value(column, pattern.replace("#", "1", 1))):
            continue
        if not digits:  # such as an accountant's "$-"
            cases.append((f"{{0}} = {_quoted(engine, pattern)}", "'1'", engine.literal(factor)))
            continue
        core = f"SUBSTR({{0}}, {len(before) + 1}, LENGTH({{0}}) - {len(pattern) - 1})"
        ends = f"SUBSTR({{0}}, 1, {len(before)}) || '#' || SUBSTR({{0}}, LENGTH({{0}}) + 1 - {len(after)})"
        fits = f"LENGTH({{0}}) >= {len(pattern)} AND {ends} = {_quoted(engine, pattern)}"
        cases.append((fits, core, engine.literal(factor)))
    return cases


def field_cases(engine: Dialect, column: Column) -> Cases:
    """For each way to write a date or a time: its day in ISO 8601, and its seconds since that day's start.

    The conditions read {1}, the text with # for each digit.
    """
    found = {x: _fields(engine, column, x) for x in column.spellings if "#" in x}
    return [(f"{{1}} = {_quoted(engine, x)}", *fields) for x, fields in found.items() if fields]


def _fields(engine: Dialect, column: Column, pattern: str) -> tuple[str, str] | None:
    """A field's meaning is what one more of it adds."""
    runs = list(re.finditer("#+", pattern))

    def value(raised: re.Match[str] | None) -> float:
        numbers = (2 + 2000 * (len(x[0]) == 4) + (x is raised) for x in runs)
        return _value(column, re.sub("#+", lambda x: str(next(numbers)).zfill(len(x[0])), pattern))

    start = value(None)
    steps = [round(value(run) - start, 6) for run in runs]
    if np.isnan(steps).any() or re.search(r":##.*[-+]####$", pattern):  # that zone is two fields in one
        return None
    moment, terms, is_date = _EPOCH + timedelta(seconds=start), [], column.kind == "date"
    year, month, day = (f"'{x}'" for x in moment.date().isoformat().split("-"))
    rest = start % _DAY if is_date else start
    for run, step in zip(runs, steps, strict=True):
        text = f"SUBSTR({{0}}, {run.start() + 1}, {len(run[0])})"
        padded, number = text if len(run[0]) > 1 else f"'0' || {text}", f"CAST({text} AS INTEGER)"
        if not is_date or step < _DAY:
            number += " % 12" * (step == 3600 and bool(_HALF_DAY.search(pattern)))
            terms.append(f"{number} * {engine.literal(step)}")
            rest -= step * (2002 if len(run[0]) == 4 else 2)
        elif step == _DAY:
            day = padded
        elif step <= 31 * _DAY:
            month = padded
        elif step < 365 * _DAY:
            month = f"SUBSTR('01040710', 2 * {number} - 1, 2)"
        else:
            year = text if len(run[0]) == 4 else f"CASE WHEN {number} < 30 THEN '20' ELSE '19' END || {text}"
    return f"{year} || '-' || {month} || '-' || {day}", " + ".join([*terms, engine.literal(round(rest, 6))])


def _value(column: Column, text: str) -> float:
    """What the column's reader makes of the text, or NaN."""
    source = Source(column.name, coded=([text], np.zeros(1, np.int64)))
    parsed = parse(source, column.kind, column.convention or CONVENTIONS[column.kind][0], (), column.unit)
    fits = parsed and (column.kind == "date" or parsed.unit in (None, "", column.unit))
    return float(parsed.values[0]) if parsed and fits else np.nan


def _quoted(engine: Dialect, text: str) -> str:
    return engine.literal(text).replace("{", "{{").replace("}", "}}")
