"""One interface to arrays, sparse matrices and data frames, which reads them as float64 columns."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import pairwise
from typing import Any

import numpy as np

from normnet.model.cells import with_quiet_gaps
from normnet.model.typer.column import Column
from normnet.model.typer.labels import UNSEEN
from normnet.model.typer.reader import Reader
from normnet.model.typer.sources import Source, unmasked
from normnet.model.words import has_words
from normnet.wording import nearest

__all__ = ["UNSEEN", "Column", "Table", "UnseenLevelWarning", "dense", "expects_levels", "warn_of_unseen"]


class UnseenLevelWarning(UserWarning):
    """A category holds labels that the model did not learn."""


class Table:
    """The caller's data, never changed: a 2-d array, a sparse matrix, a frame or a dict of columns.

    `rules`, if given, settle each column's kind and spelling, as far as the cells alone tell them.
    """

    def __init__(self, X: Any, rules: Sequence[Column] | None = None) -> None:
        self.names: list[str] | None = None
        self.rules = rules
        self.learnt: tuple[Column, ...] | None = None  # set only by `with_learnt`
        self.is_sparse = hasattr(X, "tocsr")
        self.matrix: Any = None  # the data, unless it is a frame or a dict
        self._frame: Any = None
        self._keys: Sequence[Any] = ()
        self._sources: dict[int, Source] = {}
        if getattr(getattr(X, "dtype", None), "names", None):
            X = {name: X[name] for name in X.dtype.names}
        if isinstance(X, dict) and not self.is_sparse:
            self._sources = {j: Source.of(str(name), X[name]) for j, name in enumerate(X)}
            lengths = sorted({len(source) for source in self._sources.values()})
            if len(lengths) > 1:
                raise ValueError(f"the columns differ in length: {lengths}")
            self.names, self.shape = [str(name) for name in X], (sum(lengths), len(X))
        elif hasattr(X, "columns"):
            self._open_frame(X)
        else:
            self.matrix = _as_matrix(X)
            self.shape = self.matrix.shape

    @classmethod
    def of(cls, X: Any) -> "Table":
        return X if isinstance(X, Table) else cls(X)

    def with_learnt(self, columns: tuple[Column, ...]) -> "Table":
        """The same cells, for which `learn_columns` returns these columns."""
        table = copy(self)
        table.learnt = columns
        return table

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
        self.names = [str(key) for key in self._keys]

    @property
    def is_numeric_matrix(self) -> bool:
        return self.matrix is not None and self.matrix.dtype.kind in "biuf"

    def source(self, j: int, keep: bool = True) -> Source:
        """Column j's cells. If they are kept, the column is encoded and parsed only once."""
        if j in self._sources:
            return self._sources[j]
        if self._frame is not None:
            column = self._frame.get_column(self._keys[j]).to_native()
        else:
            column = self.matrix[:, [j]].toarray().ravel() if self.is_sparse else self.matrix[:, j]
        source = Source.of(self.names[j] if self.names else f"x{j}", column)
        return source if self.is_sparse or not keep else self._sources.setdefault(j, source)

    def take(self, rows: np.ndarray) -> "Table":
        """The rows at these positions, as a table of separate columns."""
        sources = [self.source(j).take(rows) for j in range(self.shape[1])]
        return Table({source.name: source for source in sources}, self.rules)

    def widened(self, columns: tuple[Column, ...], parent: np.ndarray) -> "Table":
        """The table as these learnt columns, of which number j is read from this one's column `parent[j]`."""
        table = Table({j: self.source(place) for j, place in enumerate(parent.tolist())})
        table.names, table.learnt = self.names and [column.name for column in columns], columns
        return table

    def raw(self, j: int) -> np.ndarray:
        """Column j as it is, in a 1-d array. Zoned times are in UTC."""
        source = self.source(j)
        if source.array is not None:
            return source.array
        different, codes = source.distinct
        return np.fromiter(different, object, len(different))[codes]

    def locate(self, columns: Sequence[Column], by_name: bool, n_trained: int) -> list[int]:
        """Where each column is: by name if both sides have names, else by its place in training."""
        if self._frame is not None and list(self._keys) == list(range(self.shape[1])):
            # pandas' default labels are names only to a model whose own names are such numbers.
            by_name = by_name and all(column.header.isdigit() for column in columns)
        if by_name and self.names is not None:
            places = {name: j for j, name in enumerate(self.names)}
            absent = list(dict.fromkeys(x.header for x in columns if x.header not in places))
            if absent:
                hint = nearest(absent[0], self.names)
                raise ValueError(f"the model needs columns that are missing: {absent[:20]}{hint}")
            return [places[column.header] for column in columns]
        if self.shape[1] != n_trained:
            raise ValueError(
                f"X has {self.shape[1]} features, but normnet is expecting {n_trained} features as input"
            )
        return [column.position for column in columns]

    def values(self, columns: Sequence[Column], places: list[int]) -> Any:
        """The columns at `places` as numbers (n, len(columns)): CSR if the table is sparse. May be a view."""
        if not self.is_numeric_matrix or any(x.kind != "number" or x.gaps or x.word for x in columns):
            return self._read(columns, places)
        whole = len(places) == self.shape[1] and places == list(range(len(places)))
        values: Any = self.matrix if whole else self.matrix[:, places]
        stored = values.data if self.is_sparse else values
        if np.isfinite(stored).all():
            return values
        if (infinite := np.isinf(stored)).any():
            k = (values.indices[infinite] if hasattr(values, "tocsr") else np.nonzero(infinite)[1]).item(0)
            raise ValueError(f"column {columns[k].name!r} holds infinity; use NaN for a missing value")
        stored = with_quiet_gaps(stored)
        return (
            type(values)((stored, values.indices, values.indptr), values.shape) if self.is_sparse else stored
        )

    def _read(self, columns: Sequence[Column], places: list[int]) -> np.ndarray:
        own: list[int] = []
        words: dict[Source, list[int]] = defaultdict(list)
        for k, (column, j) in enumerate(zip(columns, places, strict=True)):
            (words[self.source(j)] if column.word else own).append(k)
        parsed = np.empty((self.shape[0], len(own)), order="F")
        Reader().read([columns[k] for k in own], [self.source(places[k]) for k in own], parsed)
        if not words:
            return parsed
        values = np.empty((self.shape[0], len(columns)), order="F")
        values[:, own] = parsed
        for source, which in words.items():
            values.T[which] = has_words(source, [columns[k] for k in which])
        return values


def expects_levels(columns: Sequence[Column]) -> np.ndarray:
    """Flags for the categories in which a new label is a surprise. It is not where the words are read too."""
    texts = {column.position for column in columns if column.word}
    return np.array([x.kind == "category" and x.position not in texts for x in columns], bool)


def warn_of_unseen(table: Table, columns: Sequence[Column], places: list[int], values: Any) -> None:
    """Warn, by column, of the labels in `values` that are not among the levels."""
    for k in np.flatnonzero(expects_levels(columns)).tolist():
        column, j = columns[k], places[k]
        if column.levels and (unseen := values[:, k] == UNSEEN).any():
            example = table.source(j).take(np.array([unseen.argmax()])).cell(0)
            message = (
                f"column {column.name!r} has unseen levels (new, or too rare in training) in "
                f"{unseen.sum():,} of {len(unseen):,} rows, such as {example!r}"
            )
            warnings.warn(message, UnseenLevelWarning, stacklevel=5)


def dense(values: Any) -> np.ndarray:
    """Dense or sparse numbers as a float64 array, which may be the argument itself."""
    return np.asarray(values.toarray() if hasattr(values, "toarray") else values, np.float64)


def stored_by_column(values: Any) -> Iterator[np.ndarray]:
    """Each column's cells. Those of a sparse matrix lack the zeros that it does not store."""
    if not hasattr(values, "tocsc"):
        return iter(values.T)
    values = values.tocsc()
    return (values.data[start:end] for start, end in pairwise(values.indptr))


def _as_matrix(X: Any) -> Any:
    if not hasattr(X, "tocsr"):
        matrix = unmasked(X)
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
