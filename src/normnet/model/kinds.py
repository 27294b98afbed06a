"""Decide, once, whether each column holds numbers, dates or categories."""

from collections import Counter
from collections.abc import Callable
from datetime import date
from numbers import Number
from typing import Any

import numpy as np

from normnet.model import Column, Table, cells

MAX_LEVELS = 1024  # the commonest get a dummy each; the rest count as unseen
_FEW = 12  # text with no more different values than this is a category, even if they look like numbers


def learn_columns(table: Table, weights: np.ndarray) -> tuple[Column, ...]:
    names = table.names or [f"x{j}" for j in range(table.shape[1])]
    if table.is_numeric_matrix:
        return tuple(Column(name, j) for j, name in enumerate(names))
    return tuple(_learn(name, j, table, weights) for j, name in enumerate(names))


def _learn(name: str, j: int, table: Table, weights: np.ndarray) -> Column:
    raw, declared = table.raw(j), table.declares_category(j)
    if raw.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, as in column {name!r}")
    if raw.dtype.kind in "biufmM" and not declared:
        return Column(name, j, "date" if raw.dtype.kind == "M" else "number")
    different, inverse = cells.distinct(raw, name)
    totals = np.bincount(inverse, weights, len(different))
    present = {
        c: total for c, total in zip(different, totals, strict=True) if total and not cells.is_missing(c)
    }
    kind: Any = "category" if declared else _kind(name, present)
    if kind != "category":
        return Column(name, j, kind)
    counts: Counter[Any] = Counter()
    for cell, total in present.items():
        counts[cells.label(cell)] += total
    # A level seen once can only memorise its row, so an ID column has none.
    seen_again = 2 * min(1.0, weights[weights > 0].min())
    common = sorted((level for level in counts if counts[level] >= seen_again), key=lambda x: (-counts[x], x))
    return Column(name, j, "category", tuple(sorted(common[:MAX_LEVELS])))


def _kind(name: str, present: dict[Any, float]) -> Any:
    if all(isinstance(cell, Number | np.bool_) for cell in present):
        return "number"
    if all(isinstance(cell, date | np.datetime64) for cell in present):
        return "date"
    for kind, read in (("number", cells.number), ("date", cells.seconds)) if len(present) > _FEW else ():
        strays = [cell for cell in present if not _reads(read, cell)]
        if not strays:
            return kind
        if len(strays) <= max(1, len(present) // 10):
            raise ValueError(
                f"column {name!r} holds {kind}s but also {strays[0]!r}: make such cells missing values, "
                "or give the column a categorical type"
            )
    return "category"


def _reads(read: Callable[[Any], float], cell: Any) -> bool:
    try:
        read(cell)
    except (TypeError, ValueError):
        return False
    return True
