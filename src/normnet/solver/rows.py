"""The training rows as the kernel reads them: dense numbers and table lookups, or a sparse matrix."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

# Columns of `Rows.tables`: where a table's positions are stored, its count of cells, and its kind.
SOURCE, N_CELLS, INTERPOLATES = range(3)


def kernel_array(values: Any, dtype: Any) -> np.ndarray:
    """An array with the flags that compiled code is specialised on, copied only if it lacks them."""
    return np.require(values, dtype, ["C", "W", "A", "E"])


class Rows(NamedTuple):
    """A network's inputs: the columns `picked` of `dense` (or all columns of CSR rows), then the pieces.

    Piece j belongs to cell `cell[j]` of lookup table `table[j]`. With p the row's position in that table,
    it is low[j] + height[j] * clip(p - cell[j], 0, 1) if the table interpolates (a ramp between two knots),
    and low[j] + height[j] * (p == cell[j]) if not (a category's dummy). Positions run from 0 to the count
    of cells. The tables that interpolate come first, and pieces are sorted by table and cell.
    """

    dense: np.ndarray  # (n, stored columns); (n, 0) for CSR rows
    picked: np.ndarray
    positions: np.ndarray  # (n, stored tables)
    tables: np.ndarray
    table: np.ndarray
    cell: np.ndarray
    low: np.ndarray
    height: np.ndarray
    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray  # empty for dense rows

    @classmethod
    def of(cls, X: Any, dtype: Any) -> "Rows":
        """The columns of a dense or CSR matrix, with no lookup tables."""
        n, sparse = X.shape[0], hasattr(X, "tocsr")
        if sparse and X.nnz >= 2**31:
            raise ValueError(f"X stores {X.nnz:,} values, and the limit for a sparse matrix is {2**31 - 1:,}")
        data, indices, indptr = (X.data, X.indices, X.indptr) if sparse else ((), (), ())
        return cls(
            kernel_array(np.empty((n, 0)) if sparse else X, dtype),
            np.arange(X.shape[1], dtype=np.int32),
            np.empty((n, 0), dtype),
            np.empty((0, 3), np.int64),
            np.empty(0, np.int64),
            np.empty(0, np.int64),
            np.empty(0, dtype),
            np.empty(0, dtype),
            kernel_array(data, dtype),
            kernel_array(indices, np.int32),
            kernel_array(indptr, np.int32),
        )

    def with_tables(self, positions: Any, n_cells: Any, interpolates: Any, low: Any, height: Any) -> "Rows":
        """Return the rows with these lookup tables in place of any others, and a piece for every cell."""
        dtype, source = self.dense.dtype, np.arange(len(n_cells))
        tables = np.column_stack([source, n_cells, interpolates]).astype(np.int64)
        table = np.repeat(source, tables[:, N_CELLS])
        return self._replace(
            positions=kernel_array(positions, dtype),
            tables=tables,
            table=table,
            cell=np.arange(len(table)) - np.searchsorted(table, table),
            low=kernel_array(low, dtype),
            height=kernel_array(height, dtype),
        )

    @property
    def n_inputs(self) -> int:
        return len(self.picked) + len(self.table)

    @property
    def is_sparse(self) -> bool:
        return len(self.indptr) > 0

    @property
    def reads_per_row(self) -> float:
        """How many rows of the first layer's weights one row of data reads, on average."""
        if self.is_sparse:
            return len(self.data) / len(self.dense)
        return len(self.picked) + len(self.tables) + int(self.tables[:, INTERPOLATES].sum())

    def _csr(self) -> Any:
        stored = np.s_[: self.indptr[-1]]
        return csr_array(
            (self.data[stored], self.indices[stored], self.indptr), (len(self.dense), len(self.picked))
        )

    def direct(self, which: Any = np.s_[:]) -> Any:
        """The inputs of these rows that are not pieces, as a dense or CSR matrix."""
        if self.is_sparse:
            return self._csr()[which]
        stored = self.dense[which]
        return stored if len(self.picked) == stored.shape[1] else stored[:, self.picked]

    def matrix(self, which: Any = np.s_[:]) -> Any:
        """All inputs of these rows, as a dense or CSR matrix."""
        if not len(self.table):
            return self.direct(which)
        source, _, interpolates = self.tables[self.table].T
        past = self.positions[which][:, source] - self.cell.astype(self.low.dtype)
        pieces = np.where(interpolates, past.clip(0, 1), past == 0)
        return np.hstack([self.direct(which), self.low + self.height * pieces])

    def head(self, n: int) -> "Rows":
        """The first n rows, without a copy."""
        return self._replace(dense=self.dense[:n], positions=self.positions[:n], indptr=self.indptr[: n + 1])

    def take(self, inputs: np.ndarray) -> "Rows":
        """The same rows with only these inputs, given in increasing order. Dense rows are not copied."""
        if len(inputs) == self.n_inputs:
            return self
        if self.is_sparse:
            return Rows.of(self._csr()[:, inputs], self.data.dtype)
        direct, pieces = np.split(inputs, [np.searchsorted(inputs, len(self.picked))])
        pieces = pieces - len(self.picked)
        used, table = np.unique(self.table[pieces], return_inverse=True)
        return self._replace(
            picked=self.picked[direct],
            tables=self.tables[used],
            table=table,
            cell=self.cell[pieces],
            low=self.low[pieces],
            height=self.height[pieces],
        )
