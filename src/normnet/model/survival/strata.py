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
    def learn(cls, table: Table, places: Sequence[int], numbers: np.ndarray | None = None) -> Self:
        """Return the strata of the table's columns at these places. Every label counts, however rare.

        `numbers` are the rows' numbers in a file, for an error to name.
        """
        columns = []
        for j in places:
            levels = sorted({label_of(cell) for cell in table.source(j).distinct[0]})
            name = f"x{j}" if table.names is None else table.names[j]
            columns.append(Column(name, j, "category", tuple(str(x) for x in levels if x.strip())))
        codes = _codes(table, tuple(columns), places, numbers)
        return cls(tuple(columns), codes[np.unique(_numbered(codes), return_index=True)[1]])

    def find(
        self, table: Table, places: Sequence[int], allow_new: bool = False, numbers: np.ndarray | None = None
    ) -> np.ndarray:
        """Return each row's stratum. If `allow_new`, those that training lacked are numbered on."""
        known = len(self.codes)
        keys = _numbered(np.vstack([self.codes, _codes(table, self.columns, places, numbers)]))
        index = np.full(keys.max() + 1, -1)
        index[keys[:known]] = np.arange(known)
        found = index[keys[known:]]
        if (found >= 0).all():
            return found
        if allow_new:
            return np.where(found >= 0, found, known + self.learn(table, places).find(table, places))
        row = int(np.argmin(found))
        labels = [
            f"{x.name} = {table.source(j).cell(row)!r}" for x, j in zip(self.columns, places, strict=True)
        ]
        raise ValueError(
            f"{_row(row, numbers)} is in the stratum {', '.join(labels)}, which training never saw, so the "
            "model has no baseline hazard for it"
        )

    def names(self) -> list[str]:
        """Return each stratum in words, such as "'site' is 'Oslo'"."""
        words = [[f"{column.name!r} is {level!r}" for level in column.levels] for column in self.columns]
        return [", ".join(own[code] for own, code in zip(words, codes, strict=True)) for codes in self.codes]


def _codes(
    table: Table, columns: tuple[Column, ...], places: Sequence[int], numbers: np.ndarray | None
) -> np.ndarray:
    values = table.values(columns, list(places))
    if np.isnan(values).any():
        row, k = np.argwhere(np.isnan(values))[0]
        raise ValueError(f"the stratum {columns[k].name!r} is missing in {_row(row, numbers)}")
    return values.astype(np.int64)


def _row(row: int, numbers: np.ndarray | None) -> str:
    return f"row {row} (from 0)" if numbers is None else f"row {numbers[row]}"


def _numbered(codes: np.ndarray) -> np.ndarray:
    """A number for each row, from 0, that equal rows share."""
    numbers = np.zeros(len(codes), np.int64)
    for column in codes.T + 1:  # an unseen label is -1
        numbers = np.unique(numbers * (column.max() + 1) + column, return_inverse=True)[1]
    return numbers
