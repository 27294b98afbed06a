"""The kinds of field that the schema is built from. Each writes a value as JSON and reads it back."""

import inspect
import json
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from operator import index
from typing import Any

import numpy as np

from normnet import __version__
from normnet.model.families import FAMILIES
from normnet.storage.container import FORMAT_VERSION, Document, pack, unpack
from normnet.storage.upgrade import from_format_1, upgrade_part
from normnet.storage.values import ValueReader, ValueWriter


class Writer(ValueWriter):
    """The state of one document while it is written: its tensors and its lists of shared parts."""

    def __init__(self) -> None:
        super().__init__()
        self.shared: dict[str, list[Any]] = {}
        self.number_of_json: dict[tuple[str, str], int] = {}
        self.number_of_object: dict[int, tuple[int, Any]] = {}  # holds the object, so its id is not reused


class Reader(ValueReader):
    """The state of one document while it is read: its tensors and the shared parts built so far."""

    def __init__(self, document: Document) -> None:
        super().__init__(document.tensors)
        self.shared: dict[str, list[Any]] = document.header["shared"]
        self.is_older = document.header["version"] < FORMAT_VERSION
        self.built: dict[tuple[str, int], Any] = {}


class Kind(ABC):
    """One way of storing a value."""

    @abstractmethod
    def write(self, value: Any, writer: Writer) -> Any:
        """Return the value as JSON."""

    @abstractmethod
    def read(self, node: Any, reader: Reader) -> Any:
        """Return the value that the JSON stands for, or raise an error if it is of another kind."""

    def to_bytes(self, value: Any) -> bytes:
        """Return a whole file whose content is the value."""
        writer = Writer()
        content = self.write(value, writer)
        header = {"version": FORMAT_VERSION, "written_by": __version__, "content": content}
        return pack(Document(header | {"shared": writer.shared}, writer.tensors))

    def from_document(self, document: Document) -> Any:
        """Return the content of a document."""
        return self.read(document.header["content"], Reader(document))


def open_document(data: bytes) -> Document:
    """Return the document in a file's bytes, in today's layout. Its parts are upgraded as they are read."""
    document = unpack(data)
    return from_format_1(document) if document.header["version"] == 1 else document


@dataclass(frozen=True)
class Value(Kind):
    """A plain value. It is passed through `convert`, if there is one, and must then be of `types`."""

    name: str
    types: type | tuple[type, ...]
    convert: Callable[[Any], Any] | None = None

    def write(self, value: Any, writer: Writer) -> Any:
        return writer.encode(self._checked(value if self.convert is None else self.convert(value)))

    def read(self, node: Any, reader: Reader) -> Any:
        return self._checked(reader.decode(node))

    def _checked(self, value: Any) -> Any:
        if not isinstance(value, self.types):
            raise TypeError(f"expected {self.name}, but this is a {type(value).__name__}")
        return value


TEXT = Value("text", str)
FLAG = Value("true or false", bool, bool)
INTEGER = Value("an integer", int, index)
NUMBER = Value("a number", (int, float), float)
ARRAY = Value("an array", np.ndarray, np.asarray)
DICTIONARY = Value("a dictionary", Mapping)  # of any data
DATA = Value("data", object)


@dataclass(frozen=True)
class Nullable(Kind):
    """A value of `kind`, or None."""

    kind: Kind

    def write(self, value: Any, writer: Writer) -> Any:
        return None if value is None else self.kind.write(value, writer)

    def read(self, node: Any, reader: Reader) -> Any:
        return None if node is None else self.kind.read(node, reader)


@dataclass(frozen=True)
class ListOf(Kind):
    """A sequence of values of `kind`. It is read as a tuple."""

    kind: Kind

    def write(self, value: Any, writer: Writer) -> Any:
        return [self.kind.write(item, writer) for item in value]

    def read(self, node: Any, reader: Reader) -> Any:
        if not isinstance(node, list):
            raise TypeError("expected a list")
        return tuple(self.kind.read(item, reader) for item in node)


class Part(Kind):
    """A JSON object with exactly the keys of `fields`, which is read as an instance of `cls`.

    `name` is its heading in docs/model-file.md. A key is also the name of the attribute and constructor
    argument that it stores. A file of an earlier format may lack a key whose argument has a default.
    """

    def __init__(self, name: str, cls: type, fields: dict[str, Kind]) -> None:
        self.name, self.cls, self.fields = name, cls, fields
        parameters = inspect.signature(cls).parameters
        self._required = {key for key, x in parameters.items() if x.default is x.empty}

    def write(self, value: Any, writer: Writer) -> Any:
        if not isinstance(value, self.cls):
            raise TypeError(f"expected a {self.name}, but this is a {type(value).__name__}")
        node = {}
        for key, kind in self.fields.items():
            try:
                node[key] = kind.write(getattr(value, key), writer)
            except TypeError as error:
                raise TypeError(f"{key}: {error}") from None
        return node

    def read(self, node: Any, reader: Reader) -> Any:
        if not isinstance(node, dict):
            raise TypeError(f"expected a {self.name}")
        if reader.is_older:
            node = upgrade_part(self.name, node)
        if missing := (self._required if reader.is_older else self.fields.keys()) - node.keys():
            raise ValueError(f"its {self.name} lacks {sorted(missing)}")
        if unknown := node.keys() - self.fields.keys():
            raise ValueError(f"its {self.name} has the unknown keys {sorted(unknown)}")
        arguments = {}
        for key, item in node.items():
            try:
                arguments[key] = self.fields[key].read(item, reader)
            except TypeError as error:
                raise TypeError(f"{key}: {error}") from None
        return self.cls(**arguments)


class _Family(Kind):
    """A family's `name` and its parameters, so that a new family needs no line in the schema."""

    def write(self, value: Any, writer: Writer) -> Any:
        parameters = {key: np.asarray(item).tolist() for key, item in asdict(value).items()}
        return {"name": value.name, **parameters}

    def read(self, node: Any, reader: Reader) -> Any:
        parameters = {
            key: tuple(item) if isinstance(item, list) else item for key, item in dict(node).items()
        }
        name = parameters.pop("name", None)
        if name not in FAMILIES:
            raise ValueError(f"its family {name!r} is none of {list(FAMILIES)}")
        return FAMILIES[str(name)](**parameters)


FAMILY = _Family()


@dataclass(frozen=True)
class OneOf(Kind):
    """One of several parts, with an extra `key` that says which."""

    key: str
    parts: dict[str, Part]

    def write(self, value: Any, writer: Writer) -> Any:
        for label, part in self.parts.items():
            if type(value) is part.cls:
                return {self.key: label, **part.write(value, writer)}
        raise TypeError(f"expected one of {list(self.parts)}, but this is a {type(value).__name__}")

    def read(self, node: Any, reader: Reader) -> Any:
        rest = dict(node)
        return self.parts[rest.pop(self.key)].read(rest, reader)


@dataclass(frozen=True)
class Shared(Kind):
    """A part that is stored as its index in the document's list `name`. Equal ones load as one object."""

    name: str
    part: Kind

    def write(self, value: Any, writer: Writer) -> Any:
        if id(value) not in writer.number_of_object:
            node, entries = self.part.write(value, writer), writer.shared.setdefault(self.name, [])
            number = writer.number_of_json.setdefault((self.name, json.dumps(node)), len(entries))
            if number == len(entries):
                entries.append(node)
            writer.number_of_object[id(value)] = number, value
        return writer.number_of_object[id(value)][0]

    def read(self, node: Any, reader: Reader) -> Any:
        entries = reader.shared.get(self.name, [])
        if not isinstance(node, int) or not 0 <= node < len(entries):
            raise TypeError(f"expected the index of one of its {len(entries)} {self.name}")
        if (self.name, node) not in reader.built:
            reader.built[self.name, node] = self.part.read(entries[node], reader)
        return reader.built[self.name, node]


@dataclass(frozen=True)
class Compressed(Kind):
    """A value of `kind` in a compressed file of its own, held as bytes. A reader can skip it at no cost."""

    kind: Kind

    def write(self, value: Any, writer: Writer) -> Any:
        return writer.encode(np.frombuffer(zlib.compress(self.kind.to_bytes(value)), np.uint8))

    def read(self, node: Any, reader: Reader) -> Any:
        return self.kind.from_document(open_document(zlib.decompress(ARRAY.read(node, reader))))
