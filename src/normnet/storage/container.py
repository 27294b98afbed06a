"""A JSON header and named tensors as the bytes of one safetensors file, with a checksum."""

import hashlib
import json
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from normnet import __version__

FORMAT_VERSION = 3
_BLANK = "0" * 64  # stands in for the checksum while it is computed
_DAMAGED = "is damaged: it was cut short or altered after it was saved"
_FOREIGN = "is not a normnet model file"


class ModelFileError(ValueError):
    """Raised for a file that is not a model, is damaged, or comes from a newer normnet."""


class Document(NamedTuple):
    """A model file's data: a JSON object, which includes the format's `version`, and its tensors."""

    header: dict[str, Any]
    tensors: dict[str, np.ndarray]


def pack(document: Document) -> bytes:
    """Return the bytes of the file that holds the document."""
    # The checksum comes first, so that no text of the user's is mistaken for it.
    text = json.dumps({"sha256": _BLANK, **document.header}, separators=(",", ":"), allow_nan=False)
    data = safetensors.numpy.save(document.tensors, {"normnet": text})
    return data.replace(_BLANK.encode(), hashlib.sha256(data).hexdigest().encode(), 1)


def unpack(data: bytes) -> Document:
    """Return the document in a file's bytes, after checking its version and checksum.

    The message of a `ModelFileError` is written to follow the file's name.
    """
    header = _header(data)
    version, checksum = header["version"], ascii(header.pop("sha256", None)).strip("'")
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"has format version {version}, newer than the version {FORMAT_VERSION} that normnet "
            f"{__version__} reads: upgrade normnet"
        )
    if hashlib.sha256(data.replace(checksum.encode(), _BLANK.encode(), 1)).hexdigest() != checksum:
        raise ModelFileError(f"{_DAMAGED} (its checksum does not match)")
    return Document(header, safetensors.numpy.load(data))


def check_opening(opening: bytes) -> None:
    """Refuse another kind of file from its first nine bytes, before all of it is read."""
    if not opening:
        raise ModelFileError(f"{_FOREIGN}: it is empty")
    if opening[8:9] != b"{":
        raise ModelFileError(f"{_FOREIGN}, or is damaged at its start")


def _header(data: bytes) -> dict[str, Any]:
    # safetensors gives the metadata of a named file only, so read it here: its length, then JSON.
    try:
        outer = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        header = json.loads(outer["__metadata__"]["normnet"])
        if isinstance(header["version"], int) and header["version"] >= 1:
            return header
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        pass
    raise ModelFileError(_DAMAGED if b'"normnet"' in data[:64] else f"{_FOREIGN}, or is damaged at its start")
