"""Single cells as gaps, labels, numbers and ISO dates. `typer` builds on these."""

from datetime import UTC, date, datetime, timedelta
from itertools import count
from typing import Any

import numpy as np

_SLOTS = 1 << 14  # of the hash table of objects' addresses; it stays in the cache


def is_missing(cell: Any) -> bool:
    """Whether a cell is None, NaN, NaT, pandas' NA or blank text."""
    if cell is None or isinstance(cell, str):
        return cell is None or not cell.strip()
    if isinstance(cell, float | int):
        return cell != cell
    return type(cell).__name__ == "NAType" or bool(np.any(cell != cell))


def label(cell: Any) -> str | None:
    """A category's text. 1, 1.0 and "1" are one label, since a gap turns integers into floats."""
    if is_missing(cell):
        return None
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return str(cell)


def number(cell: Any) -> float:
    return np.nan if is_missing(cell) else float(cell)


def seconds(cell: Any) -> float:
    """Seconds since 1970 in UTC, from a date or its ISO 8601 text. A time without a zone counts as UTC."""
    if is_missing(cell):
        return np.nan
    if isinstance(cell, np.datetime64):
        return float(as_seconds(np.asarray(cell)))
    moment = datetime.fromisoformat(cell.strip()) if isinstance(cell, str) else cell
    if not isinstance(moment, date):
        raise ValueError(f"{cell!r} is not a date")
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def duration(cell: timedelta | np.timedelta64) -> float:
    """A Python or NumPy duration in seconds."""
    return cell.total_seconds() if isinstance(cell, timedelta) else float(as_seconds(np.asarray(cell)))


def as_seconds(times: np.ndarray) -> np.ndarray:
    """A datetime64 or timedelta64 array in seconds, with NaN for NaT."""
    span = times - np.datetime64(0, "s") if times.dtype.kind == "M" else times
    return span / np.timedelta64(1, "s")


def with_quiet_gaps(values: np.ndarray) -> np.ndarray:
    """The array, or a copy if a gap in it is an unusual NaN. R's NA is one, and makes NumPy warn or err."""
    if values.dtype.kind != "f":
        return values
    gaps = np.isnan(values)
    is_plain = values[gaps].tobytes() == np.full(np.count_nonzero(gaps), np.nan, values.dtype).tobytes()
    return values if is_plain else np.where(gaps, np.nan, values)


def distinct(cells: np.ndarray, name: str = "y") -> tuple[list[Any], np.ndarray]:
    """The different cells, and each row's index among them, so that each is read once."""
    if cells.ndim != 1:
        raise TypeError(f"{name!r} holds several values in each cell")
    if cells.dtype.kind != "O":
        values, inverse = np.unique(cells, return_inverse=True)
        return as_list(values), inverse
    if len(cells) < _SLOTS:
        return _distinct_objects(cells.tolist(), name)
    # A frame's rows mostly share a few objects. Comparing addresses is ten times faster than hashing cells.
    addresses, rows = np.frombuffer(cells.tobytes(), np.intp), np.arange(len(cells))
    slots, first = (addresses >> 4) & (_SLOTS - 1), np.full(_SLOTS, len(cells) - 1)
    np.minimum.at(first, slots, rows)
    is_read = addresses.take(first).take(slots) != addresses
    is_read[first] = True
    read = np.flatnonzero(is_read)
    different, found = _distinct_objects(cells[read].tolist(), name)
    codes = found[read.searchsorted(first)].take(slots)
    codes[read] = found
    return different, codes


def _distinct_objects(rows: list[Any], name: str) -> tuple[list[Any], np.ndarray]:
    try:
        places = dict(zip(dict.fromkeys(rows), count()))
    except TypeError as error:
        message = f"each argument must be a string, a date or a number, but {name!r} holds an {error}"
        raise TypeError(message) from None
    return list(places), np.fromiter(map(places.__getitem__, rows), np.int64, len(rows))


def as_list(cells: np.ndarray) -> list[Any]:
    """An array's cells as Python values. Times stay NumPy's, since `tolist` makes some of them integers."""
    return list(cells) if cells.dtype.kind in "Mm" else cells.tolist()
