"""Numbers, arrays, lists and dictionaries as JSON plus named tensors, and back."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

_SPARSE_OVERHEAD = 128  # bytes of header that a sparse array's second tensor costs


@dataclass(frozen=True)
class NotSaved:
    """Stands for a parameter that was code, such as a splitter or a scorer. Set it again before refitting.

    Attributes
    ----------
    was : str
        What the parameter was.

    Examples
    --------
    >>> NotSaved("KFold")
    NotSaved(was='KFold')
    """

    was: str


class ValueWriter:
    """Turns values into JSON, and collects their arrays in `tensors`. Equal arrays are kept once."""

    def __init__(self) -> None:
        self.tensors: dict[str, np.ndarray] = {}
        self._names: dict[tuple[Any, ...], str] = {}

    def encode(self, value: Any) -> Any:
        """Return the value as JSON, or raise `TypeError` if it is not data."""
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray):
            return self._numbers(value) if value.dtype.kind in "biuf" else self._objects(value)
        if isinstance(value, list | tuple):
            items = [self.encode(item) for item in value]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, Mapping):
            return {"dict": [self.encode(list(pair)) for pair in value.items()]}
        if isinstance(value, NotSaved):
            return {"not_saved": value.was}
        raise TypeError(f"a model file holds only data, but this is a {type(value).__name__}")

    def _numbers(self, array: np.ndarray) -> dict[str, Any]:
        """Encode a numeric array whole, or as its non-zero entries if they take fewer bytes."""
        index_type = np.min_scalar_type(array.size)
        sparse_bytes = np.count_nonzero(array) * (index_type.itemsize + array.itemsize) + _SPARSE_OVERHEAD
        if sparse_bytes >= array.nbytes:
            return {"tensor": self._tensor(array)}
        flat = array.ravel()
        positions = np.flatnonzero(flat)
        names = self._tensor(positions.astype(index_type)), self._tensor(flat[positions])
        return {"sparse": [list(array.shape), *names]}

    def _objects(self, array: np.ndarray) -> dict[str, Any]:
        items = array.astype(str) if array.dtype.kind in "MS" else array
        dtype = "O" if array.dtype.kind == "T" else array.dtype.str
        return {"array": [dtype, list(array.shape), self.encode(items.ravel().tolist())]}

    def _tensor(self, array: np.ndarray) -> str:
        """Store the array unless an equal one is stored already, and return its name."""
        array = np.array(array, array.dtype.newbyteorder("<"), order="C")
        key = (array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).digest())
        name = self._names.setdefault(key, str(len(self._names)))
        self.tensors[name] = array
        return name


class ValueReader:
    """Turns the JSON that `ValueWriter` gave back into values."""

    def __init__(self, tensors: Mapping[str, np.ndarray]) -> None:
        self._tensors = tensors

    def decode(self, node: Any) -> Any:
        """Return the value that the JSON stands for."""
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        match node:
            case {"tensor": name}:
                return self._tensors[name].copy()
            case {"sparse": [shape, positions, entries]}:
                array = np.zeros(shape, self._tensors[entries].dtype)
                array.reshape(-1)[self._tensors[positions]] = self._tensors[entries]
                return array
            case {"array": [dtype, shape, items]}:
                return np.fromiter(self.decode(items), object, len(items)).astype(dtype).reshape(shape)
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"float": text}:
                return float(text)
            case {"not_saved": was}:
                return NotSaved(was)
        raise ValueError(f"unknown kind of value: {list(node)}")


def is_storable(value: Any) -> bool:
    """Return whether a model file can hold the value among its parameters or notes."""
    try:
        ValueWriter().encode(value)
    except TypeError:
        return False
    return True
