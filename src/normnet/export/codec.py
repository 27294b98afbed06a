"""Values as JSON plus named arrays, and back. docs/exports.md specifies the encoding."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import fields
from importlib import import_module
from typing import Any

import numpy as np

from normnet.network import PlainNetwork, ResidualNetwork

# All that a file can ask to be built, and the part of normnet that has it. These names, and their
# fields' names, are in users' files: never rename one, and give each new field a default.
_RECORDS = {
    "BoundedLoss": "certify",
    "Calibration": "certify",
    "Certificate": "certify",
    "Column": "model",
    "Features": "model",
    "NotSaved": "export",
    "Path": "model",
    "PlainNetwork": "network",
    "Predictor": "model",
    "Ranking": "certify",
    "ResidualNetwork": "network",
    "Sketch": "certify",
    "TrainingRows": "certify",
}


class Encoder:
    """Turns values into JSON, collecting their `tensors` and `records`. Equal ones are kept once."""

    def __init__(self) -> None:
        self.tensors: dict[str, np.ndarray] = {}
        self.records: list[dict[str, Any]] = []
        self._tensor_names: dict[tuple[Any, ...], str] = {}
        self._record_numbers: dict[str, int] = {}

    def encode(self, value: Any, name: str = "") -> Any:
        """`name` says where the value sits, and so names its tensors."""
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray):
            return self._array(value, name)
        if isinstance(value, list | tuple):
            items = [self.encode(item, f"{name}.{i}") for i, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, Mapping):
            return {"dict": [self.encode([*pair], f"{name}.{i}") for i, pair in enumerate(value.items())]}
        return self._record(value, name)

    def _array(self, array: np.ndarray, name: str) -> Any:
        if array.dtype.kind in "biuf":
            array = np.array(array, array.dtype.newbyteorder("<"), order="C")
            key = (array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).digest())
            name = self._tensor_names.setdefault(key, name)
            self.tensors[name] = array
            return {"tensor": name}
        items = array.astype(str) if array.dtype.kind in "MS" else array
        dtype = "O" if array.dtype.kind == "T" else array.dtype.str
        return {"array": [dtype, array.shape, self.encode(items.ravel().tolist(), name)]}

    def _record(self, value: Any, name: str) -> Any:
        kind = type(value).__name__
        if kind not in _RECORDS or type(value) is not _record_type(kind):
            raise TypeError(f"a model file holds only data, but {name} is a {kind}")
        given = {key: self.encode(item, f"{name}.{key}") for key, item in _arguments(value).items()}
        record = {"type": kind, "fields": given}
        number = self._record_numbers.setdefault(json.dumps(record), len(self.records))
        if number == len(self.records):
            self.records.append(record)
        return {"record": number}


class Decoder:
    """The inverse of `Encoder`. It calls nothing but the constructors of the record types."""

    def __init__(self, tensors: Mapping[str, np.ndarray], records: list[dict[str, Any]]) -> None:
        self._tensors = tensors
        self._records: list[Any] = []
        for record in records:  # each refers only to earlier ones
            given = {key: self.decode(item) for key, item in record["fields"].items()}
            self._records.append(_record_type(record["type"])(**given))

    def decode(self, node: Any) -> Any:
        match node:
            case list():
                return [self.decode(item) for item in node]
            case {"record": number}:
                return self._records[number]
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"float": text}:
                return float(text)
            case {"tensor": name}:
                return self._tensors[name].copy()
            case {"array": [dtype, shape, items]}:
                return np.fromiter(self.decode(items), object, len(items)).astype(dtype).reshape(shape)
            case dict():
                raise ValueError(f"unknown kind of value: {list(node)}")
        return node


def _record_type(kind: str) -> Any:
    return getattr(import_module(f"normnet.{_RECORDS[kind]}"), kind)


def _arguments(value: Any) -> dict[str, Any]:
    """What the value's constructor needs to build it again."""
    if isinstance(value, PlainNetwork):
        return {"weights": value.weights, "biases": value.biases, "activation": value.activation}
    if isinstance(value, ResidualNetwork):
        return {"V": value.V, "W": value.W, "U": value.U, "u": value.u, "biases": value.biases}
    return {field.name: getattr(value, field.name) for field in fields(value) if field.init}
