"""Whether a column is meant to hold numbers, dates or labels. These rules are heuristics."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from math import isnan
from typing import Any, Literal

import numpy as np

from normnet.model.typer.dates import is_period
from normnet.model.typer.parsing import cast_text, is_gap, read_anyhow
from normnet.model.typer.sources import Source
from normnet.model.typer.spellings import NUMBER_GAPS
from normnet.model.typer.units import SCALED, Cell, unify

Kind = Literal["number", "category", "date"]
Mixing = Literal["any", "repeated", "none"]
Sample = dict[Any, float]  # different cells that are not gaps, each with its count of rows

# How many different cells are read to recognise a column of words, and to decide any other column's kind.
_GLANCE, _SAMPLE = 20, 400
_FEW = 12  # up to so many different cells, each in several rows, can be a list of choices
# A column with more units than this holds labels, such as "12 Oak Road" and "3 Mill Lane".
_MOST_UNITS = 4
_PADDED = re.compile(r"^\s*0\d+\s*$")
_MAY_READ = re.compile(r"\d|true|false|inf|-", re.IGNORECASE)
_LETTERED = re.compile(r"[A-Z].*\d.*|\d+[A-Z]+")
_ONE_LETTER = re.compile(r"[A-Za-z]\d+|\d+(?![kKmM])[A-Za-z]")
_CODE = re.compile(r"\d+[A-Za-z]*")


def infer_kind(
    source: Source, counts: np.ndarray | None = None, gaps: Sequence[str] = (), mixing: Mixing = "any"
) -> Kind:
    """What a column is meant to hold, so that a cell that is something else can be reported.

    Row i counts `counts[i]` times, and `gaps` are more words for a gap. `mixing` says which words,
    beside a few different numbers, make a column of labels: "any", only "repeated" ones, or "none".
    """
    if source.is_categorical:
        return "category"
    if source.typed is not None:
        return "date" if source.typed.dtype.kind == "M" else "number"
    if source.text is not None and _is_plain_numbers(source, gaps):
        return "number"
    glance = _sample(source, counts, gaps, _GLANCE)
    if glance and not _readable(glance, "number") and not _readable(glance, "date"):
        return "category"
    sample = _sample(source, counts, gaps, _SAMPLE)
    # A cell such as 10.03.04 could be a time of day, but is a date if the whole column allows it.
    dates, numbers = _readable(sample, "date"), _readable(sample, "number")
    kind: Kind = "date" if dates and len(dates) >= len(numbers) else "number"
    read = dates if kind == "date" else _in_a_usual_unit(numbers)
    if mixing != "none" and (_are_codes(numbers, sample) or _are_choices(read, sample, mixing)):
        return "category"
    n_read = sum(sample[cell] for cell in read)
    if sample and 2 * len(read) <= len(sample) and (len(read) < 2 or n_read <= 0.9 * sum(sample.values())):
        return "category"
    is_whole = kind == "number" and all(value % 1 == 0 for value, _ in read.values())
    if is_whole and any(isinstance(cell, str) and _PADDED.match(cell) for cell in source.distinct[0]):
        return "category"
    return kind


def _is_plain_numbers(source: Source, gaps: Sequence[str]) -> bool:
    """Whether Arrow text is plainly numbers, and neither zero-padded codes nor months such as 03.2021."""
    import pyarrow.compute as pc

    values = cast_text(source, "number", ".", gaps)
    if values is None or all(map(is_period, filter(None, source.text.slice(0, _GLANCE).to_pylist()))):
        return False
    is_whole = np.array_equal(values, values.round(), equal_nan=True)
    return not (is_whole and pc.match_substring_regex(source.text, _PADDED.pattern).true_count)


def _sample(source: Source, counts: np.ndarray | None, gaps: Sequence[str], size: int) -> Sample:
    """Up to `size` different cells, evenly spread among those that count."""
    different, totals, words = source.distinct[0], source.totals(counts), {*NUMBER_GAPS, *gaps}
    used = np.flatnonzero(totals)
    if source.array is not None:  # among objects, each NaN is a different cell
        used = np.array(
            [i for i in used.tolist() if not isinstance(different[i], float) or not isnan(different[i])], int
        )
    spread = used[np.linspace(0, len(used) - 1, min(size, len(used))).astype(int)]
    return {different[i]: totals[i] for i in spread if not is_gap(different[i], words)}


def _readable(sample: Sample, kind: str) -> dict[Any, Cell]:
    """Return the cells that are of this kind under some convention, with their values and units."""
    likely = [cell for cell in sample if not isinstance(cell, str) or _MAY_READ.search(cell)]
    read = [read_anyhow(cell, kind) for cell in likely]
    read = unify(read) if kind == "number" else read
    return {cell: result for cell, result in zip(likely, read, strict=True) if result}


def _in_a_usual_unit(read: dict[Any, Cell]) -> dict[Any, Cell]:
    """Drop the numbers whose unit is really part of a label, as in 1st, 2nd and 3rd, or 12A and 14C."""
    units = Counter(unit for _, unit in read.values() if unit)
    is_quantity = len(read) >= _GLANCE and len(units) <= _MOST_UNITS and not _all_match(_CODE, read)
    if len(units) < 2 or is_quantity:
        return read
    commonest = max(sorted(units), key=units.__getitem__)
    return {cell: result for cell, result in read.items() if result[1] in (commonest, "", None)}


def _are_codes(read: dict[Any, Cell], sample: Sample) -> bool:
    """Whether whole numbers stand among codes: many such as "PC 17599", or a repeated one such as "207a"."""
    whole = {cell for cell in read if str(cell).strip().isdigit()}
    if not whole or _is_scaled(read):
        return False
    others = [str(cell).strip() for cell in sample if cell not in whole]
    n_lettered = sum(bool(_LETTERED.fullmatch(text)) for text in others)
    if 10 * (len(whole) + n_lettered) >= 9 * len(sample) and n_lettered > max(2, len(sample) / 10):
        return True
    has_repeats = any(count >= 2 for cell, count in sample.items() if cell not in whole)
    return has_repeats and 3 * len(sample) <= sum(sample.values()) and _all_match(_ONE_LETTER, others)


def _are_choices(read: dict[Any, Cell], sample: Sample, mixing: Mixing) -> bool:
    """Whether the cells are a short list of labels, though some or all of them could be `read`."""
    is_short, is_repeated = len(sample) <= _FEW, 3 * len(sample) <= sum(sample.values())
    strays = [cell for cell in sample if cell not in read]
    if len({unit for _, unit in read.values()} - {None}) > 1:
        strays += [cell for cell, (_, unit) in read.items() if unit]
    if not strays:  # Mar-2018 and Apr-2018 name two batches, and 800m and 5k two races
        are_periods = bool(read) and all(isinstance(cell, str) and is_period(cell) for cell in read)
        return is_short and is_repeated and (are_periods or (_is_scaled(read) and _all_match(_CODE, read)))
    if is_short and mixing == "any":  # 0, 1, 2 and 3+
        return True
    are_meant = all(sample[cell] >= 2 or re.match(r"\W*\d", str(cell)) for cell in strays)
    return are_meant and is_repeated and (is_short or len(sample) <= min(2 * _FEW, 10 * len(strays)))


def _is_scaled(read: dict[Any, Cell]) -> bool:
    return any(unit == SCALED for _, unit in read.values())


def _all_match(pattern: re.Pattern[str], cells: Iterable[Any]) -> bool:
    return all(pattern.fullmatch(str(cell)) for cell in cells)
