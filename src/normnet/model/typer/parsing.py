"""A whole column as numbers or dates, under one stated convention."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from datetime import date, time, timedelta
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from normnet.model import cells
from normnet.model.typer.dates import ZONED, read_date
from normnet.model.typer.sources import Source
from normnet.model.typer.spellings import CLOCK, GROUP_MARKS, NUMBER_GAPS, read_number, tidy
from normnet.model.typer.units import MINUTES, Cell, unify

CONVENTIONS = {"number": (".", ","), "date": ("dmy", "mdy")}
RARE_CONVENTIONS = {"number": (), "date": ("m.d.y", "ymd")}  # as in 01.31.2024 and 24-01-31
_DIGIT = re.compile("[0-9]")
_DIGITS = re.compile(rf"(?:(?<![^\W\d])[.,])?\d(?:[\d.,{GROUP_MARKS}]*\d)?(?:[eE][-+]?\d+)?")
_MOST_PATTERNS = 200


class Parsed(NamedTuple):
    values: np.ndarray  # one per row
    unit: str | None = None
    misfits: np.ndarray | None = None  # the rows that could not be read, if there are any


def read_cell(cell: Any, kind: str, convention: str) -> Cell | None:
    """A cell that is not a gap as a number or a date, or None if it is not one."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    if isinstance(cell, str):
        return (read_number if kind == "number" else read_date)(tidy(cell), convention)
    if kind == "date":
        moment = getattr(cell, "start_time", cell)  # a pandas Period stands for its start
        if not isinstance(moment, date | np.datetime64):
            return None
        return cells.seconds(moment), ZONED if getattr(moment, "tzinfo", None) else ""
    if isinstance(cell, time):
        return 3600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6, CLOCK
    if isinstance(cell, timedelta | np.timedelta64):
        return cells.duration(cell), CLOCK
    return (cells.number(cell), None) if isinstance(cell, Number | np.bool_) else None


def read_anyhow(cell: Any, kind: str) -> Cell | None:
    """A cell under the first convention that fits it, or None."""
    conventions = (*CONVENTIONS[kind], *RARE_CONVENTIONS[kind])
    return next(filter(None, (read_cell(cell, kind, x) for x in conventions)), None)


def is_gap(cell: Any, gaps: Collection[str]) -> bool:
    return tidy(cell) in gaps if isinstance(cell, str) else cells.is_missing(cell)


def parse(
    source: Source, kind: str, convention: str, gaps: Sequence[str], unit: str | None, thorough: bool = False
) -> Parsed | None:
    """The column's values. If a cell does not fit, None or, if `thorough`, a result that names all such rows.

    `gaps` are more words for a gap. `unit` is the one that the column is known to have, if any.
    """
    typed = source.typed
    if typed is not None and (typed.dtype.kind == "M") == (kind == "date"):
        if kind == "date":
            return Parsed(cells.as_seconds(typed), ZONED if source.is_zoned else "")
        if typed.dtype.kind == "m":
            return Parsed(cells.as_seconds(typed), CLOCK)
        return Parsed(typed.astype(np.float64, copy=False))
    words = {*NUMBER_GAPS, *gaps}
    if source.text is not None and not thorough:
        first = (cell for cell in source.text.slice(0, 3).to_pylist() if not is_gap(cell, words))
        if not all(read_cell(cell, kind, convention) for cell in first):
            return None  # a wrong convention mostly fails at once
        if (cast := cast_text(source, kind, convention, gaps)) is not None:
            return Parsed(cast, "")
    key = kind, convention, tuple(gaps), unit, thorough
    if key not in source.parsed:
        source.parsed[key] = _parse_each(source, kind, convention, words, unit, thorough)
    return source.parsed[key]


def patterns(source: Source, kind: str, convention: str, unit: str | None) -> tuple[str, ...]:
    """How text that is not plain is written, with # for a number's digits, or for each of a date's.

    A time is written as a date is. For a typed duration it is the name of its tick.
    """
    if (typed := source.typed) is not None:
        return np.datetime_data(typed.dtype)[:1] if typed.dtype.kind == "m" else ()
    if source.text is not None and cast_text(source, kind, convention, ()) is not None:
        return ()
    digits, count = (_DIGIT, 0) if kind == "date" or unit in (CLOCK, MINUTES) else (_DIGITS, 1)
    texts = (cell.strip(" ") for cell in source.distinct[0] if isinstance(cell, str) and "\0" not in cell)
    found = Counter(digits.sub("#", text, count) for text in texts if text not in NUMBER_GAPS)
    return tuple(sorted(sorted(found, key=lambda x: (-found[x], x))[:_MOST_PATTERNS]))


def cast_text(source: Source, kind: str, convention: str, gaps: Sequence[str]) -> np.ndarray | None:
    """Arrow text by Arrow's own cast, which takes the commonest spellings at speed; or None."""
    import pyarrow as pa
    import pyarrow.compute as pc

    def cast(text: Any) -> np.ndarray:
        if (is_word := pc.is_in(text, pa.array([*NUMBER_GAPS, *gaps], text.type))).true_count:
            text = pc.if_else(is_word, None, text)
        if convention == ",":
            text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
        if kind == "number":
            return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
        return cells.as_seconds(text.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False))

    key = kind, convention if kind == "number" else "", tuple(gaps)
    if key not in source.parsed:
        try:
            cast(source.text.slice(0, 16))  # a cast that fails still visits every cell, slowly
            source.parsed[key] = cast(source.text)
        except pa.ArrowInvalid:
            source.parsed[key] = None
    return source.parsed[key]


def _parse_each(
    source: Source, kind: str, convention: str, gaps: Collection[str], known: str | None, thorough: bool
) -> Parsed | None:
    different, codes = source.distinct
    read: list[Cell | None] = []
    for cell in different:
        read.append((np.nan, None) if is_gap(cell, gaps) else read_cell(cell, kind, convention))
        if read[-1] is None and not thorough:
            return None
    if kind == "number":
        read = unify(read, known)
    units = Counter(cell[1] for cell in read if cell and cell[1] is not None)
    unit = max(units, key=units.__getitem__, default=None)
    fits = np.array([cell is not None and cell[1] in (unit, None) for cell in read])
    values = np.array([cell[0] if cell else np.nan for cell in read])[codes]
    if fits.all():
        return Parsed(values, unit)
    return Parsed(values, unit, np.flatnonzero(~fits[codes])) if thorough else None
