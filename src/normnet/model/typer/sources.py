"""One column of any table library, encoded so that each different cell is read only once."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self
from uuid import UUID

import numpy as np

from normnet.model import cells

_PLAIN_NUMBERS = {float, int, bool, type(None), np.float64, np.float32, np.int64, np.bool_}


@dataclass(eq=False)
class Source:
    """A column's cells, held in one of three ways: `array`, Arrow `text`, or `coded`."""

    name: str
    array: np.ndarray | None = None
    text: Any = None
    coded: tuple[list[Any], np.ndarray] | None = None  # the different cells, and each row's index or -1
    is_categorical: bool = False  # whether the column's own type says so
    is_zoned: bool = False  # whether `array` holds zoned times, in UTC
    is_ordered: bool = False  # whether its type says that the different cells of `coded` are in order
    parsed: dict[Any, Any] = field(default_factory=dict)  # `parsing.parse` keeps its results here

    @classmethod
    def of(cls, name: str, column: Any) -> "Source":
        """Return the source for a pandas or polars series, an Arrow array, or anything that NumPy takes."""
        if isinstance(column, Source):
            return column
        if hasattr(column, "factorize"):
            return _from_pandas(name, column)
        if hasattr(column, "to_arrow") and str(column.dtype) != "Object":
            column = (column.cast(float) if str(column.dtype).endswith("Int128") else column).to_arrow()
        if hasattr(column, "dictionary_encode"):
            return _from_arrow(name, column)
        array = unmasked(column)
        if array.dtype.kind in "UT" or (array.dtype.kind == "S" and not isinstance(column, np.ndarray)):
            array = np.asarray(column, dtype=object)  # hashing is faster than sorting, and NaN stays NaN
        return cls(name, array)

    def __len__(self) -> int:
        if self.coded is not None:
            return len(self.coded[1])
        return len(self.text if self.array is None else self.array)

    def take(self, rows: np.ndarray) -> Self:
        """The cells at these positions."""
        array = None if self.array is None else self.array[rows]
        text = None if self.text is None else self.text.take(rows)
        coded = None if self.coded is None else (self.coded[0], self.coded[1][rows])
        return type(self)(self.name, array, text, coded, self.is_categorical, self.is_zoned, self.is_ordered)

    def encoded(self) -> "Source":
        """The same cells, held as `coded`, so that parts of them need not be encoded again."""
        if self.is_ordered:  # it is coded, and keeps the labels that no row has
            return self
        different, codes = self.distinct
        return Source(self.name, coded=(different[:-1], codes), is_categorical=self.is_categorical)

    @cached_property
    def typed(self) -> np.ndarray | None:
        """The cells if they are all plain numbers, datetime64 or timedelta64."""
        array = self.array
        if array is None:
            return None
        if array.ndim != 1:
            raise TypeError(f"{self.name!r} holds several values in each cell")
        if array.dtype.kind == "c":
            raise ValueError(f"Complex data not supported, as in column {self.name!r}")
        if array.dtype.kind == "O" and all(
            set(map(type, part)) <= _PLAIN_NUMBERS for part in (array[:9], array)
        ):
            array = array.astype(np.float64)
        return cells.with_quiet_gaps(array) if array.dtype.kind in "biufmM" else None

    @cached_property
    def distinct(self) -> tuple[list[Any], np.ndarray]:
        """The different cells and then None, and each row's index among them. A gap's index may be -1."""
        if self.array is not None:
            different, codes = cells.distinct(self.array, self.name)
            return [*different, None], codes
        if self.coded is None:
            different, codes = _decode(self.text.dictionary_encode())
            return [*different, None], codes
        different, codes = self.coded
        used = np.zeros(len(different) + 1, bool)
        used[codes] = used[-1] = True
        if not used.all():  # a categorical type may list levels that no row has
            different, codes = [different[i] for i in np.flatnonzero(used[:-1])], (used.cumsum() - 1)[codes]
        return [*different, None], codes

    def totals(self, weights: np.ndarray | None = None) -> np.ndarray:
        """The number of rows, or their weight, for each of the `distinct` cells."""
        different, codes = self.distinct
        return np.bincount(np.where(codes < 0, len(different) - 1, codes), weights, len(different))

    def cell(self, row: int) -> Any:
        different, codes = self.distinct
        return different[codes[row]]


def unmasked(data: Any) -> np.ndarray:
    """Anything that NumPy takes as an array, with gaps in place of a masked array's hidden cells."""
    if not np.ma.isMaskedArray(data):
        return np.asarray(data)
    if data.dtype.kind in "biuf":
        return np.ma.filled(data.astype(float), np.nan)
    gap = data.dtype.type("NaT") if data.dtype.kind in "mM" else np.array(None)
    return np.where(np.ma.getmaskarray(data), gap, np.ma.getdata(data))


def _from_pandas(name: str, series: Any) -> Source:
    import pandas as pd

    series = series if hasattr(series, "iloc") else pd.Series(series)  # an index, or a bare Categorical
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return Source(name, series.to_numpy())
    if dtype.name == "category":
        values = series.array
        coded = cells.as_list(np.asarray(values.categories)), values.codes.astype(np.intp)
        return Source(name, coded=coded, is_categorical=True, is_ordered=bool(dtype.ordered))
    if getattr(dtype, "tz", None) is not None:
        return Source(name, series.dt.tz_convert(None).to_numpy(), is_zoned=True)
    if (dtype.kind in "biuf" and hasattr(series.array, "__arrow_array__")) or _is_in_arrow(dtype):
        return _from_arrow(name, series.array.__arrow_array__())
    if dtype.kind in "biuf":  # a sparse column
        return Source(name, np.asarray(series))
    if getattr(dtype, "storage", "") == "python":
        return Source(name, np.asarray(series))
    codes, different = series.factorize()
    return Source(name, coded=(list(different), codes))


def _is_in_arrow(dtype: Any) -> bool:
    return str(getattr(dtype, "storage", "")).startswith("pyarrow")


def _from_arrow(name: str, array: Any) -> Source:
    import pyarrow as pa

    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    array = getattr(array, "storage", array) if str(array.type) == "extension<arrow.uuid>" else array
    kind = array.type
    if pa.types.is_dictionary(kind):
        return Source(name, coded=_decode(array), is_categorical=True, is_ordered=kind.ordered)
    if pa.types.is_nested(kind):
        raise ValueError(f"column {name!r} holds {kind}, not numbers, dates or text; leave it out")
    if "string" in str(kind):
        return Source(name, text=array.cast(pa.large_string()) if pa.types.is_string_view(kind) else array)
    if "binary" in str(kind) or pa.types.is_time(kind):
        return Source(name, coded=_decode(array.dictionary_encode()))
    if isinstance(kind, pa.BaseExtensionType):  # such as pandas' periods
        return Source(name, np.asarray(array.to_pandas(), dtype=object))
    if pa.types.is_decimal(kind) or pa.types.is_null(kind):
        array = array.cast(pa.float64(), safe=False)
    return Source(name, array.to_numpy(zero_copy_only=False), is_zoned=bool(getattr(kind, "tz", None)))


def _decode(encoded: Any) -> tuple[list[Any], np.ndarray]:
    """An Arrow dictionary array's values, and each row's index among them or -1."""
    values, kind = encoded.dictionary, str(encoded.dictionary.type)
    if kind == "fixed_size_binary[16]":
        different = [cell and str(UUID(bytes=cell)) for cell in values.to_pylist()]
    elif "view" in kind or "tz=" in kind:
        different = values.to_pylist()
    else:
        different = cells.as_list(values.to_numpy(zero_copy_only=False))
    codes = encoded.indices.cast("int64")
    return different, (codes.fill_null(-1) if codes.null_count else codes).to_numpy()
