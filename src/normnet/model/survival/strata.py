"""Strata: sets of rows that each have a baseline hazard of their own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from normnet.model.table import Column, Table
from normnet.model.typer.labels import label_of


@dataclass(frozen=True, eq=False)
class Strata:
    """The combinations of some columns' labels that training saw."""

    columns: tuple[Column, ...]
    codes: np.ndarray  # (strata, columns): each stratum's index in each column's levels

    @classmethod
    def learn(cls, table: Table, places: Sequence[int]) -> Self:
        """Return the strata of the table's columns at these places. Every label counts, however rare."""
        columns = []
        for j in places:
            levels = sorted({label_of(cell) for cell in table.source(j).distinct[0]})
            name = f"x{j}" if table.names is None else table.names[j]
            columns.append(Column(name, j, "category", tuple(str(x) for x in levels if x.strip())))
        codes = _codes(table, tuple(columns), places)
        return cls(tuple(columns), codes[np.unique(_numbered(codes), return_index=True)[1]])

    def find(self, table: Table, places: Sequence[int], allow_new: bool = False) -> np.ndarray:
        """Return each row's stratum. If `allow_new`, those that training lacked are numbered on."""
        known = len(self.codes)
        numbers = _numbered(np.vstack([self.codes, _codes(table, self.columns, places)]))
        index = np.full(numbers.max() + 1, -1)
        index[numbers[:known]] = np.arange(known)
        found = index[numbers[known:]]
        if (found >= 0).all():
            return found
        if allow_new:
            return np.where(found >= 0, found, known + self.learn(table, places).find(table, places))
        row = int(np.argmin(found))
        labels = [
            f"{x.name} = {table.source(j).cell(row)!r}" for x, j in zip(self.columns, places, strict=True)
        ]
        raise ValueError(
            f"row {row} (from 0) is in the stratum {', '.join(labels)}, which training never saw, so the "
            "model has no baseline hazard for it"
        )

    def name(self, stratum: int) -> str:
        """Return a stratum in words, such as "site = 'Oslo'"."""
        pairs = zip(self.columns, self.codes[stratum], strict=True)
        return ", ".join(f"{column.name} = {column.levels[code]!r}" for column, code in pairs)


def _codes(table: Table, columns: tuple[Column, ...], places: Sequence[int]) -> np.ndarray:
    values = table.values(columns, list(places))
    if np.isnan(values).any():
        row, k = np.argwhere(np.isnan(values))[0]
        raise ValueError(f"the stratum {columns[k].name!r} is missing in row {row} (from 0)")
    return values.astype(np.int64)


def _numbered(codes: np.ndarray) -> np.ndarray:
    """A number for each row, from 0, that equal rows share."""
    numbers = np.zeros(len(codes), np.int64)
    for column in codes.T + 1:  # an unseen label is -1
        numbers = np.unique(numbers * (column.max() + 1) + column, return_inverse=True)[1]
    return numbers
