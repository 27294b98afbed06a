"""Arrays, sparse matrices and data frames behind one face, read as float64 columns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Literal

import numpy as np

from normnet.model import cells

UNSEEN = -1.0  # the value of a category that is not among a column's levels


@dataclass(frozen=True)
class Column:
    """An input column: its name, its place in the training table, and how its cells become numbers.

    A number is itself (a boolean is 0 or 1), a date is its seconds since 1970 in UTC, and a category
    is its index in `levels`, or -1 if it is not there. A missing cell is NaN.
    """

    name: str
    position: int
    kind: Literal["number", "category", "date"] = "number"
    levels: tuple[str, ...] = ()

    @cached_property
    def _codes(self) -> dict[str | None, float]:
        return {None: np.nan, **{level: float(code) for code, level in enumerate(self.levels)}}

    def read(self, raw: np.ndarray) -> np.ndarray:
        """The column's cells as float64."""
        if self.kind == "number" and raw.dtype.kind in "biuf":
            return raw.astype(np.float64, copy=False)
        if raw.dtype.kind == {"date": "M", "number": "m"}.get(self.kind):
            return cells.as_seconds(raw)
        different, inverse = cells.distinct(raw, self.name)
        values = np.empty(len(different))
        for i, cell in enumerate(different):
            try:
                values[i] = self._read_cell(cell)
            except (TypeError, ValueError):
                row = int(np.argmax(inverse == i))
                raise ValueError(
                    f"column {self.name!r} holds {self.kind}s, but row {row} (from 0) is {cell!r}"
                ) from None
        return values[inverse]

    def _read_cell(self, cell: Any) -> float:
        if self.kind == "category":
            return self._codes.get(cells.label(cell), UNSEEN)
        return cells.number(cell) if self.kind == "number" else cells.seconds(cell)


class Table:
    """The caller's data, never changed: a 2-d array, a sparse matrix, a frame or a dict of columns."""

    def __init__(self, X: Any) -> None:
        self.names: list[str] | None = None
        self.is_sparse = hasattr(X, "tocsr")
        self._frame: Any = None
        if getattr(getattr(X, "dtype", None), "names", None):
            X = {name: X[name] for name in X.dtype.names}
        if isinstance(X, dict) and not self.is_sparse:
            self._data: Any = [np.asarray(column) for column in X.values()]
            lengths = sorted({len(column) for column in self._data})
            if len(lengths) > 1:
                raise ValueError(f"the columns differ in length: {lengths}")
            self.names, self.shape = [str(name) for name in X], (sum(lengths), len(X))
        elif hasattr(X, "columns"):
            self._open_frame(X)
        else:
            self._data = _as_matrix(X)
            self.shape = self._data.shape

    @classmethod
    def of(cls, X: Any) -> "Table":
        return X if isinstance(X, Table) else cls(X)

    def _open_frame(self, X: Any) -> None:
        import narwhals as nw

        if hasattr(X, "collect_schema") and not hasattr(X, "shape"):
            raise ValueError("X is a lazy frame: collect it first")
        try:
            self._frame = nw.from_native(X, eager_only=True)
        except nw.exceptions.DuplicateError:
            repeated = [name for name, count in Counter(X.columns).items() if count > 1]
            raise ValueError(f"column names must differ, but {repeated} are repeated") from None
        self._keys, self.shape = self._frame.columns, self._frame.shape
        if list(self._keys) != list(range(self.shape[1])):  # pandas' default labels name nothing
            self.names = [str(key) for key in self._keys]

    @property
    def is_numeric_matrix(self) -> bool:
        return self._frame is None and not isinstance(self._data, list) and self._data.dtype.kind in "biuf"

    def declares_category(self, j: int) -> bool:
        """Whether the frame's own type for column j is categorical."""
        return self._frame is not None and str(self._series(j).dtype).startswith(("Categorical", "Enum"))

    def _series(self, j: int) -> Any:
        return self._frame.get_column(self._keys[j])

    def raw(self, j: int) -> np.ndarray:
        """Column j as it is, in a 1-d array."""
        if self._frame is not None:
            return np.asarray(self._series(j).to_numpy())
        if isinstance(self._data, list):
            return self._data[j]
        return self._data[:, [j]].toarray().ravel() if self.is_sparse else self._data[:, j]

    def locate(self, columns: Sequence[Column], by_name: bool, n_trained: int) -> list[int]:
        """Where each column is: by name if both sides have names, else by its place in training."""
        if by_name and self.names is not None:
            places = {name: j for j, name in enumerate(self.names)}
            absent = [column.name for column in columns if column.name not in places]
            if absent:
                near = get_close_matches(absent[0], self.names, n=3)
                hint = f"; the nearest to {absent[0]!r}: {near}" if near else ""
                raise ValueError(f"the model needs columns that are missing: {absent[:20]}{hint}")
            return [places[column.name] for column in columns]
        if self.shape[1] != n_trained:
            raise ValueError(
                f"X has {self.shape[1]} features, but normnet is expecting {n_trained} features as input"
            )
        return [column.position for column in columns]

    def values(self, columns: Sequence[Column], places: list[int]) -> Any:
        """The columns at `places` as numbers (n, len(columns)): CSR if the table is sparse. May be a view."""
        if self.is_numeric_matrix and all(column.kind == "number" for column in columns):
            whole = len(places) == self.shape[1] and places == list(range(len(places)))
            values = self._data if whole else self._data[:, places]
        else:
            values = np.empty((self.shape[0], len(columns)), order="F")
            for k, (column, j) in enumerate(zip(columns, places, strict=True)):
                values[:, k] = column.read(self.raw(j))
        infinite = np.isinf(values.data if hasattr(values, "tocsr") else values)
        if infinite.any():
            k = (values.indices[infinite] if hasattr(values, "tocsr") else np.nonzero(infinite)[1])[0]
            raise ValueError(f"column {columns[k].name!r} holds infinity; use NaN for a missing value")
        return values


def dense(values: Any) -> np.ndarray:
    """Dense or sparse numbers as a float64 array, which may be the argument itself."""
    return np.asarray(values.toarray() if hasattr(values, "toarray") else values, np.float64)


def _as_matrix(X: Any) -> Any:
    if not hasattr(X, "tocsr"):
        matrix = np.ma.filled(X.astype(float), np.nan) if np.ma.isMaskedArray(X) else np.asarray(X)
        if matrix.dtype.kind in "US" and not isinstance(X, np.ndarray):
            matrix = np.asarray(X, dtype=object)  # a list of mixed rows keeps its numbers
    else:
        matrix = X
    if matrix.ndim != 2:
        raise ValueError(
            f"X must be a table with 2 dimensions, not shape {matrix.shape}. Reshape your data "
            "with X.reshape(-1, 1) for one column or X.reshape(1, -1) for one row"
        )
    if matrix.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if hasattr(matrix, "tocsr"):
        matrix = matrix.tocsr()
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
    return matrix
