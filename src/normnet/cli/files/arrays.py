"""One Arrow array of cells as float64, under a stated convention."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from normnet.cli.files.spellings import read_date, read_number
from normnet.model import cells

READERS: dict[str, Callable[[str, str], tuple[float, str] | None]] = {
    "number": read_number,
    "date": read_date,
}
CONVENTIONS = {"number": (".", ","), "date": ("dmy", "mdy")}


class Reading(NamedTuple):
    values: np.ndarray
    unit: str = ""
    first_bad: int | None = None  # the first cell that could not be read; then there are no values


def is_text(array: pa.Array) -> bool:
    return str(array.type) in ("string", "large_string", "string_view")


def is_date(array: pa.Array) -> bool:
    return pa.types.is_timestamp(array.type) or pa.types.is_date(array.type)


def try_cast(array: pa.Array, target: pa.DataType) -> pa.Array | None:
    try:
        array.slice(0, 16).cast(target)  # a cast that fails still visits every cell, slowly
        return array.cast(target)
    except pa.ArrowInvalid:
        return None


def unwrapped(name: str, array: pa.Array) -> pa.Array:
    if pa.types.is_nested(array.type) or "binary" in str(array.type):
        raise ValueError(
            f"column {name!r} holds {array.type}, not numbers, dates or text; --drop leaves it out"
        )
    array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
    return array.cast(pa.string()) if is_text(array) or pa.types.is_time(array.type) else array


def typed_values(array: pa.Array, kind: str) -> np.ndarray | None:
    """Parquet's own numbers and dates as float64, or None for cells that must be read as text."""
    if is_text(array) or is_date(array) != (kind == "date"):
        return None
    if pa.types.is_temporal(array.type):
        return cells.as_seconds(array.to_numpy(zero_copy_only=False))
    return array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def read_text(present: pa.Array, kind: str, convention: str) -> Reading:
    """Text without gap words under one convention. Arrow's casts take the commonest spellings at speed."""
    for i, text in enumerate(present.slice(0, 3).to_pylist()):  # a wrong convention mostly fails at once
        if text is not None and READERS[kind](text, convention) is None:
            return Reading(np.empty(0), first_bad=i)
    plain = present
    if convention == ",":
        plain = pc.replace_substring(pc.replace_substring(present, ".", "?"), ",", ".")
    typed = try_cast(plain, pa.float64() if kind == "number" else pa.timestamp("us"))
    if typed is not None:
        return Reading(typed_values(typed, kind))  # type: ignore[arg-type]
    encoded = present.dictionary_encode()
    codes = encoded.indices.fill_null(len(encoded.dictionary)).to_numpy()
    values, units = [], []
    for code, text in enumerate(encoded.dictionary):  # in order of first appearance
        read = READERS[kind](text.as_py(), convention)
        if read is None:
            return Reading(np.empty(0), first_bad=int(np.argmax(codes == code)))
        values.append(read[0])
        units.append(read[1])
    unit = Counter(units).most_common(1)[0][0]
    if len(set(units)) > 1:
        return Reading(
            np.empty(0), first_bad=int(np.argmax(np.append(np.array(units) != unit, False)[codes]))
        )
    return Reading(np.array([*values, np.nan])[codes], unit)


def is_mostly(kind: str, counts: dict[str, int]) -> bool:
    """Whether the column is meant to be of this kind, so that a cell that is not must be reported."""
    read = {
        text: result
        for text in counts
        for convention in CONVENTIONS[kind]
        if (result := READERS[kind](text, convention))
    }
    if len(read) < 20:  # 1st, 2nd and 3rd are labels, not numbers in three units
        unit = max((unit for _, unit in read.values()), key=[x[1] for x in read.values()].count, default="")
        read = {text: result for text, result in read.items() if result[1] in (unit, "")}
    most_rows = sum(counts[text] for text in read) > 0.9 * sum(counts.values())
    return 2 * len(read) > len(counts) or (most_rows and len(read) > 1)
