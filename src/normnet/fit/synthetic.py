"""Synthetic rows, each a cross of a real row with one of its neighbours."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from normnet.fit import policy
from normnet.fit.data.design import Design
from normnet.solver.rows import SOURCE, Rows

_PATTERN = 1 << 16  # random choices that all cells look theirs up in, so that no choice need be stored


@dataclass(frozen=True, eq=False)
class Blend:
    """Rows whose every cell is copied from one of three real rows. In a real row, the three are the same."""

    donors: np.ndarray  # (3, rows): the row that it stems from, a neighbour, and any row
    n_real: int  # so many of the first rows are real, and the others stem from these
    row_keys: np.ndarray
    column_keys: np.ndarray
    pattern: np.ndarray  # a cell's donor is the entry at its row's key xor its column's
    _designs: dict[int, tuple[Design, Design]] = field(default_factory=dict)

    @classmethod
    def of(cls, real: np.ndarray, crossed: np.ndarray, n_columns: int, rng: np.random.Generator) -> Self:
        """These real rows, in increasing order, and then a row for each three donors in `crossed`."""
        donors = np.hstack([np.tile(real, (3, 1)), crossed])
        stray = policy.STRAY_CELLS
        pattern = rng.choice(3, _PATTERN, p=[(1 - stray) / 2, (1 - stray) / 2, stray]).astype(np.uint8)
        keys = rng.integers(_PATTERN, size=[donors.shape[1] + n_columns], dtype=np.uint16)
        return cls(donors, len(real), keys[n_columns:], keys[:n_columns], pattern)

    def __len__(self) -> int:
        return self.donors.shape[1]

    def cells(self, matrix: Any, places: np.ndarray, columns: np.ndarray, order: Any = None) -> Any:
        """These rows of `matrix[:, places]`, whose columns derive from the table's `columns`.

        If the matrix's rows are not the real rows in turn, `order` says where each one is.
        """
        donors = self.donors if order is None else order[self.donors]
        if hasattr(matrix, "tocsr"):
            parts = [matrix[rows][:, places] for rows in donors]
            for k, part in enumerate(parts):
                keys = (
                    np.repeat(self.row_keys, np.diff(part.indptr)) ^ self.column_keys[columns][part.indices]
                )
                part.data[self.pattern[keys] != k] = 0
            return parts[0] + parts[1] + parts[2]
        blended, step = (
            np.empty((len(self), len(places)), matrix.dtype),
            max(1, _PATTERN // max(len(places), 1)),
        )
        for i in range(0, len(self), step):
            own = donors[:, i : i + step].T
            choices = self.pattern[self.row_keys[i : i + step, None] ^ self.column_keys[columns]]
            blended[i : i + step] = matrix[np.take_along_axis(own, choices, axis=1), places]
        return blended

    def design(self, real: Design) -> Design:
        """The same inputs, for these rows in place of the real ones."""
        if id(real) not in self._designs:
            self._designs[id(real)] = real, replace(real, rows=self._rows(real))
        return self._designs[id(real)][1]

    def _rows(self, real: Design) -> Rows:
        rows, source = real.rows, real.features.source
        if rows.is_sparse:
            return Rows.of(self.cells(rows.direct(), rows.picked, source), rows.data.dtype)
        n_direct, tables = len(rows.picked), rows.tables.copy()
        first_pieces = n_direct + np.searchsorted(rows.table, np.arange(len(tables)))
        positions = self.cells(rows.positions, tables[:, SOURCE], source[first_pieces])
        tables[:, SOURCE] = np.arange(len(tables))
        dense = self.cells(rows.dense, rows.picked, source[:n_direct])
        return rows._replace(
            dense=dense, picked=np.arange(n_direct, dtype=np.int32), positions=positions, tables=tables
        )


def neighbours(points: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each of these rows of `points`, the nearest of a few random rows: about one of its nearest few."""
    count = int(np.clip(len(points) // policy.NEIGHBOURS, 2, policy.MOST_CANDIDATES))
    halves, found = np.square(points).sum(axis=1) / 2, np.empty(len(rows), np.int64)
    for i in range(0, len(rows), 256):
        candidates = rng.integers(len(points), size=count)
        closeness = points[rows[i : i + 256]] @ points[candidates].T - halves[candidates]
        found[i : i + 256] = candidates[closeness.argmax(axis=1)]
    return found
