"""Learn from the training table how to read each column, and why a model may leave one out."""

from dataclasses import replace
from typing import Any

import numpy as np

from normnet.model.hashing import hash_rows
from normnet.model.table import Column, Table
from normnet.model.typer.codes import CodeTest
from normnet.model.typer.guessing import infer_kind
from normnet.model.typer.labels import is_ordered, learn_levels
from normnet.model.typer.reader import Reader
from normnet.model.typer.sources import Source

REASONS = ("not selected", "constant", "empty", "ID-like", "excluded")  # why a model leaves a column out

_MOST_COPIES = 10  # on average; larger weights are more likely a survey's than counts of rows


def learn_columns(
    table: Table,
    weights: np.ndarray,
    y: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    quantities: Any = (),
) -> tuple[Column, ...]:
    """How to read each column, from the rows of positive weight. The weights' unit does not matter.

    The target `y`, as numbers, tells whether labels that differ only in case or spacing mean the same, and
    whether whole numbers are codes, which those at the positions `quantities` never are.
    """
    if table.learnt is not None:
        return table.learnt
    names = table.names or [f"x{j}" for j in range(table.shape[1])]
    if table.is_numeric_matrix:
        return tuple(Column(name, j, unit="") for j, name in enumerate(names))
    sources, counts = [table.source(j) for j in range(len(names))], as_counts(weights)
    columns = list(table.rules or _rules(sources, counts))
    if y is not None:
        rows: Any = np.s_[:] if counts.all() else np.flatnonzero(counts)
        numbers = [x for x in columns if x.kind == "number" and not x.unit]
        first = y.reshape(len(y), -1)[rows, 0]
        for x in _codes(table, numbers, rows, first, groups):
            if x.position not in quantities and not _is_explained(table, x, columns, rows, CodeTest(first)):
                columns[x.position] = Column(x.name, x.position, "category", gaps=x.gaps)
    for j, x in enumerate(columns):
        if x.kind == "category":
            levels, spellings = learn_levels(sources[j], counts, x.gaps, y)
            ordered = is_ordered(sources[j], levels, x.gaps)
            columns[j] = replace(x, levels=levels, spellings=spellings, ordered=ordered)
    return tuple(columns)


def _codes(table: Table, numbers: list[Column], rows: Any, y: np.ndarray, groups: Any) -> list[Column]:
    """Those of the columns of numbers that act as codes in these rows."""

    def passing(columns: list[Column], units: np.ndarray | None) -> list[Column]:
        test = CodeTest(y, units)
        return [x for x in columns if test.finds_codes(table.values([x], [x.position])[rows, 0])]

    found = passing(numbers, None if groups is None else groups[rows])
    if not found or groups is not None:
        return found
    # Copies of a row share a target too. Rows that agree in their fractions are taken to be copies.
    values = table.values(numbers, [x.position for x in numbers])[rows]
    if not any((x % 1 > 0).any() for x in (y, *values.T)):
        return found
    return passing(found, np.unique(hash_rows(values, y), return_inverse=True)[1])


def _is_explained(table: Table, code: Column, columns: list[Column], rows: Any, test: CodeTest) -> bool:
    """Whether any other column accounts for what made these numbers look like codes."""

    def cells(x: Column) -> np.ndarray:
        if x.kind == "category":
            return table.source(x.position).distinct[1][rows]
        return table.values([x], [x.position])[rows, 0]

    values = cells(code)
    return any(test.is_explained(values, cells(x), x.kind == "category") for x in columns if x is not code)


def _rules(sources: list[Source], counts: np.ndarray) -> list[Column]:
    """Each column's kind, with the convention, unit and zone that its cells have."""
    columns = [Column(x.name, j, infer_kind(x, counts)) for j, x in enumerate(sources)]
    is_plain = [x.typed is not None and x.typed.dtype.kind in "biuf" for x in sources]
    parsed = [x for x in columns if x.kind != "category" and not is_plain[x.position]]
    reader, values = Reader(), np.empty((len(counts), len(parsed)), order="F")
    reader.read(parsed, [sources[column.position] for column in parsed], values)
    return list(map(reader.learnt, columns, sources))


def as_counts(weights: np.ndarray) -> np.ndarray:
    """How many rows each row stands for: one, unless the weights are small multiples of the least.

    So a row of positive weight always counts, and a label in two such rows is always a level.
    """
    ratios = weights / weights[weights > 0].min()
    counts = ratios.round()
    if counts[weights > 0].mean() <= _MOST_COPIES and np.allclose(ratios, counts, rtol=1e-6, atol=0):
        return counts
    return (weights > 0).astype(np.float64)


def column_reasons(table: Table, weights: np.ndarray, is_excluded: np.ndarray) -> np.ndarray:
    """For each column, the index in REASONS of what to say if a model of these rows leaves it out."""
    rows: Any = np.s_[:] if weights.all() else np.flatnonzero(weights)
    if table.is_numeric_matrix:
        reasons = _flatness(table.matrix if weights.all() else table.matrix[rows])
    else:
        columns = learn_columns(table, weights)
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
        low, high, is_empty = values.min(axis=0), values.max(axis=0), np.isnan(values).all(axis=0)
    reasons = np.select([is_empty, low == high], [REASONS.index("empty"), REASONS.index("constant")])
    return reasons.astype(np.uint8)
