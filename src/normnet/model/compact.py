"""A large table's numbers, held in little memory until a block of rows is asked for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from normnet.model.table import Column, Table


class CompactValues:
    """Stands for `table.values(columns, places)`, and gives its rows `[start:stop]` or its column `[:, k]`.

    Filling fresh memory with every cell would take longer than predicting does.
    """

    def __init__(self, table: Table, columns: Sequence[Column], places: list[int]) -> None:
        self.shape = table.shape[0], len(columns)
        self._cells: dict[int, np.ndarray] = {}
        self._lookups: dict[int, np.ndarray] = {}  # for a category, the level of each different cell
        for k, (column, j) in enumerate(zip(columns, places, strict=True)):
            source = table.source(j, keep=column.kind != "category")
            if column.kind == "category":
                different, codes = source.distinct
                self._lookups[k] = column.matcher.codes(different)
                self._cells[k] = codes.astype(np.min_scalar_type(-len(different)))
            elif column.kind == "number" and not column.gaps and not column.word:
                typed = source.typed
                if typed is not None and typed.dtype.kind in "biuf" and not np.isinf(typed).any():
                    self._cells[k] = typed
        rest = [k for k in range(len(columns)) if k not in self._cells]
        parsed = table.values([columns[k] for k in rest], [places[k] for k in rest])
        self._cells.update(zip(rest, parsed.T, strict=True))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        if isinstance(index, tuple):
            rows, k = index
            return self._lookups[k].take(self._cells[k][rows]) if k in self._lookups else self._cells[k][rows]
        block = np.empty((len(range(len(self))[index]), self.shape[1]), order="F")
        for k in self._cells:
            block[:, k] = self[index, k]
        return block
