"""Decide, once, whether each column holds numbers, dates or categories."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from normnet.model import Column, Table
from normnet.model.typer.labels import learn_levels
from normnet.model.typer.parsing import CONVENTIONS, SCALED, Cell, cast_text, is_gap, read_cell, with_scales
from normnet.model.typer.reader import Reader
from normnet.model.typer.sources import Source
from normnet.model.typer.spellings import NUMBER_GAPS

Kind = Literal["number", "category", "date"]
Mixing = Literal["any", "repeated", "none"]

REASONS = ("not selected", "constant", "empty", "ID-like", "excluded")  # why a model leaves a column out

_GLANCE, _SAMPLE = 20, 400  # different cells that show a column of words, and that tell any other's kind
_FEW = 12  # so few different numbers beside a word such as "3+" are labels
_PADDED = re.compile(r"^\s*0\d+\s*$")
_MAY_READ = re.compile(r"\d|true|false|inf|-", re.IGNORECASE)
_LETTERED = re.compile(r"[A-Z].*\d.*|\d+[A-Z]+")
_CODE = re.compile(r"\d+[A-Za-z]*")


def learn_columns(table: Table, weights: np.ndarray, y: np.ndarray | None = None) -> tuple[Column, ...]:
    """How to read each column, from the rows of positive weight. The weights' unit does not matter.

    The target `y`, as numbers, tells whether labels that differ only in case or spacing mean the same.
    """
    names = table.names or [f"x{j}" for j in range(table.shape[1])]
    if table.is_numeric_matrix:
        return tuple(Column(name, j, unit="") for j, name in enumerate(names))
    sources, counts = [table.source(j) for j in range(len(names))], _as_counts(weights)
    columns = table.rules
    if columns is None:
        columns = [Column(x.name, j, infer_kind(x, counts)) for j, x in enumerate(sources)]
        columns = _with_spellings(columns, sources)
    table.learnt = tuple(
        replace(x, levels=learn_levels(source, counts, x.gaps, y)) if x.kind == "category" else x
        for x, source in zip(columns, sources, strict=True)
    )
    return table.learnt


def _with_spellings(columns: Sequence[Column], sources: list[Source]) -> list[Column]:
    """The columns with the conventions, units and zones that their cells have."""
    parsed = [x for x in columns if x.kind != "category" and sources[x.position].typed is None]
    parsed += [x for x in columns if x.kind == "date" and sources[x.position].typed is not None]
    reader, values = Reader(), np.empty((len(sources[0]), len(parsed)), order="F")
    reader.read(parsed, [sources[column.position] for column in parsed], values)
    return [reader.as_read(column) for column in columns]


def _as_counts(weights: np.ndarray) -> np.ndarray:
    """How many rows each row stands for: one, unless the weights are small multiples of the least."""
    ratios = weights / weights[weights > 0].min()
    if ratios.mean() <= 10 and np.abs(ratios - ratios.round()).max() < 1e-6:
        return ratios.round()
    return (weights > 0).astype(np.float64)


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
    if source.text is not None and (values := cast_text(source, "number", ".", gaps)) is not None:
        import pyarrow.compute as pc

        is_whole = np.array_equal(values, values.round(), equal_nan=True)
        is_code = is_whole and pc.match_substring_regex(source.text, _PADDED.pattern).true_count
        return "category" if is_code else "number"
    different, totals, words = source.distinct[0], source.totals(counts), {*NUMBER_GAPS, *gaps}
    used = np.flatnonzero(totals)

    def sampled(size: int) -> dict[Any, float]:
        spread = used[np.linspace(0, len(used) - 1, min(size, len(used))).astype(int)]
        return {different[i]: totals[i] for i in spread if not is_gap(different[i], words)}

    if (glance := sampled(_GLANCE)) and not _readable(glance, "number") and not _readable(glance, "date"):
        return "category"
    sample = sampled(_SAMPLE)
    # A cell such as 10.03.04 could be a time of day, but is a date if the whole column allows it.
    dates, numbers = _readable(sample, "date"), _readable(sample, "number")
    kind: Kind = "date" if dates and len(dates) >= len(numbers) else "number"
    read = dates if kind == "date" else numbers
    if sample and not _is_mostly(read, sample, mixing):
        return "category"
    if kind == "number" and all(value % 1 == 0 for value, _ in read.values()):
        return "category" if any(isinstance(x, str) and _PADDED.match(x) for x in different) else kind
    return kind


def _readable(sample: dict[Any, float], kind: str) -> dict[Any, Cell]:
    """Those cells that are of this kind under some convention, with their values and units."""
    first, second = CONVENTIONS[kind]
    likely = [cell for cell in sample if not isinstance(cell, str) or _MAY_READ.search(cell)]
    read = [read_cell(cell, kind, first) or read_cell(cell, kind, second) for cell in likely]
    read = with_scales(read) if kind == "number" else read
    return {cell: result for cell, result in zip(likely, read, strict=True) if result}


def _is_mostly(read: dict[Any, Cell], sample: dict[Any, float], mixing: Mixing) -> bool:
    """Whether the cells that could be read outweigh the rest of the sample, whose values count rows."""
    units = Counter(unit for _, unit in read.values() if unit)
    if mixing != "none" and _are_codes(read, sample):
        return False
    # 1st, 2nd and 3rd, or 12A and 14C, are labels and not numbers in several units.
    if len(units) > 1 and (len(read) < 20 or all(_CODE.fullmatch(str(cell)) for cell in read)):
        commonest = max(sorted(units), key=units.__getitem__)
        read = {cell: result for cell, result in read.items() if result[1] in (commonest, "", None)}
    n_rows, strays = sum(sample.values()), [cell for cell in sample if cell not in read]
    if len({unit for _, unit in read.values()} - {None}) > 1:
        strays += [cell for cell, (_, unit) in read.items() if unit]
    if strays and mixing == "any" and len(sample) <= _FEW:
        return False
    is_few = len(sample) <= _FEW or len(sample) <= min(2 * _FEW, 10 * len(strays))
    are_meant = all(sample[cell] >= 2 or re.match(r"\W*\d", str(cell)) for cell in strays)
    if strays and mixing != "none" and is_few and are_meant and 3 * len(sample) <= n_rows:
        return False
    return 2 * len(read) > len(sample) or (
        len(read) > 1 and sum(map(sample.__getitem__, read)) > 0.9 * n_rows
    )


def _are_codes(read: dict[Any, Cell], sample: dict[Any, float]) -> bool:
    """Whether whole numbers stand among many cells such as "PC 17599" or "85123A", as on tickets."""
    whole = [cell for cell, (_, unit) in read.items() if not unit and str(cell).strip().isdigit()]
    lettered = [x for x in map(str, sample) if _LETTERED.fullmatch(x.strip())]
    is_all = 10 * (len(whole) + len(lettered)) >= 9 * len(sample)
    is_scaled = any(unit == SCALED for _, unit in read.values())
    return bool(whole) and is_all and not is_scaled and len(lettered) > max(2, len(sample) / 10)


def column_reasons(table: Table, weights: np.ndarray, is_excluded: np.ndarray) -> np.ndarray:
    """For each column, the index in REASONS of what to say if a model of these rows leaves it out."""
    rows: Any = np.s_[:] if weights.all() else np.flatnonzero(weights)
    if table.is_numeric_matrix:
        reasons = _flatness(table.matrix if weights.all() else table.matrix[rows])
    else:
        columns = table.learnt or learn_columns(table, weights)
        reasons = np.zeros(len(columns), np.uint8)
        for j in range(0, len(columns), 16):  # a few at a time, to bound the memory
            part = columns[j : j + 16]
            reasons[j : j + 16] = _flatness(table.values(part, [x.position for x in part])[rows])
        is_id = np.array([column.kind == "category" and not column.levels for column in columns])
        reasons[is_id & (reasons != REASONS.index("empty"))] = REASONS.index("ID-like")
    reasons[is_excluded] = REASONS.index("excluded")
    return reasons


def _flatness(values: Any) -> np.ndarray:
    """For each column of a dense or sparse matrix, the index in REASONS of "constant" or "empty", or 0."""
    if hasattr(values, "tocsr"):
        low, high = (np.ravel(end(axis=0).toarray()) for end in (values.min, values.max))
        is_empty = np.bincount(values.indices, np.isnan(values.data), values.shape[1]) == values.shape[0]
    else:
        low, high, is_empty = values.min(axis=0), values.max(axis=0), np.isnan(np.fmax.reduce(values))
    return np.select([is_empty, low == high], [REASONS.index("empty"), REASONS.index("constant")]).astype(
        np.uint8
    )
