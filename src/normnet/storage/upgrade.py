"""What differs in the earlier formats, as data. A field that they merely lack takes its default.

Format 2 has today's layout. A format 1 header has `values`, and a list of `records` that each give a `type`
and its `fields`. A value `{"record": i}` stands for record i, and a record refers only to earlier ones.
"""

import zlib
from typing import Any

import numpy as np

from normnet.storage.container import Document, pack, unpack

_SHARED = {"Column": "columns", "Predictor": "predictors"}
_FREE_DATA = ("params", "best_params", "notes")
_UNCHANGED = (
    *("BoundedLoss", "Calibration", "Features", "NotSaved", "Path"),
    *("Predictor", "Ranking", "Sketch", "TrainingRows"),
)
_DROPPED = {"column": {"exact"}}  # by part, the keys that format 3 no longer has


def upgrade_part(name: str, old: dict[str, Any]) -> dict[str, Any]:
    """Return a part of an earlier format as format 3 has it. `name` is its heading in docs/model-file.md."""
    return {key: node for key, node in old.items() if key not in _DROPPED.get(name, ())}


def _as_part(kind: str, old: dict[str, Any], spelling: dict[str, Any]) -> dict[str, Any]:
    """Return a format 1 record's fields, with those that format 2 added and whose default does not suit."""
    match kind:
        case "Column":
            return old | _column_spelling(old, spelling)
        case "PlainNetwork" | "ResidualNetwork":
            return old | {"architecture": kind.removesuffix("Network").lower()}
        case "Certificate":
            return old | {"code_version": None if old["code"] is None else 1}
    if kind not in _UNCHANGED:
        raise ValueError(f"format 1 has no record of type {kind!r}")
    return old


def from_format_1(document: Document, spelling: dict[str, Any] | None = None) -> Document:
    """Return the format 2 document that holds the same model as a format 1 document.

    The tensors stay as they are, but for the path's own file, which is upgraded by this function too.
    `spelling` is what the command line noted of its training file. By default it comes from the notes.
    """
    records, values, tensors = document.header["records"], document.header["values"], dict(document.tensors)
    spelling = spelling or _entries(_entries(values.get("notes")).get("spelling"))
    if spelling and (name := (values.get("path") or {}).get("tensor")):  # or else, when the path is opened
        path = from_format_1(unpack(zlib.decompress(tensors[name].tobytes())), spelling)
        tensors[name] = np.frombuffer(zlib.compress(pack(path), 1), np.uint8)
    shared: dict[str, list[Any]] = {name: [] for name in _SHARED.values()}
    parts: list[Any] = []  # what stands for each record in format 2
    for record in records:
        kind = record["type"]
        part = _as_part(kind, {key: _field(node, parts) for key, node in record["fields"].items()}, spelling)
        if kind in _SHARED:
            entries = shared[_SHARED[kind]]
            parts.append(len(entries))
            entries.append(part)
        else:
            parts.append(part)
    fields = {
        key: _free_data(node, records) if key in _FREE_DATA else _field(node, parts)
        for key, node in values.items()
    }
    content = fields["path"] if list(fields) == ["path"] else fields
    header = {"version": 2, "written_by": document.header["written_by"], "content": content, "shared": shared}
    return Document(header, tensors)


def _entries(node: Any) -> dict[Any, Any]:
    """Return a stored dictionary's entries that have a text key, or none if the node is no dictionary."""
    pairs = node.get("dict", []) if isinstance(node, dict) else []
    return {key: value for key, value in pairs if isinstance(key, str)}


def _column_spelling(column: dict[str, Any], spelling: dict[str, Any]) -> dict[str, Any]:
    """Return a column's share of the spelling, which format 1 kept in the notes for the whole table."""
    return {
        "convention": _entries(spelling.get("conventions")).get(column["kind"], ""),
        "unit": _entries(spelling.get("units")).get(column["name"], ""),
        "gaps": _field(spelling.get("missing", []), []),
    }


def _field(node: Any, parts: list[Any]) -> Any:
    """Return a field of the schema with its records replaced by their parts, and its tuples by lists."""
    match node:
        case {"record": number}:
            return parts[number]
        case {"tuple": items} | [*items]:
            return [_field(item, parts) for item in items]
    return node


def _free_data(node: Any, records: list[Any]) -> Any:
    """Return parameters or notes without records: any but the marker becomes a dictionary of its fields."""
    match node:
        case {"record": number} if records[number]["type"] == "NotSaved":
            return {"not_saved": records[number]["fields"]["was"]}
        case {"record": number}:
            return _free_data({"dict": [list(pair) for pair in records[number]["fields"].items()]}, records)
        case dict():
            return {tag: _free_data(item, records) for tag, item in node.items()}
        case list():
            return [_free_data(item, records) for item in node]
    return node
