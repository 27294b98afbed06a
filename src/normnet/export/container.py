"""A dict of values as the bytes of one safetensors file, with a version and a checksum."""

import hashlib
import json
from typing import Any

import safetensors.numpy

from normnet import __version__
from normnet.export.codec import Decoder, Encoder

FORMAT_VERSION = 1
_BLANK = "0" * 64  # stands in for the checksum while it is computed
_DAMAGED = "is damaged: it was cut short or altered after it was saved"
_FOREIGN = "is not a normnet model file"


class ModelFileError(ValueError):
    """The file is not a model, is damaged, or comes from a newer normnet."""


def pack(values: dict[str, Any]) -> bytes:
    encoder = Encoder()
    encoded = {name: encoder.encode(value, name) for name, value in values.items()}
    document = {
        "sha256": _BLANK,  # first, so that no text of the user's is mistaken for it
        "version": FORMAT_VERSION,
        "written_by": __version__,
        "values": encoded,
        "records": encoder.records,
    }
    text = json.dumps(document, separators=(",", ":"), allow_nan=False)
    data = safetensors.numpy.save(encoder.tensors, {"normnet": text})
    return data.replace(_BLANK.encode(), hashlib.sha256(data).hexdigest().encode(), 1)


def unpack(data: bytes) -> dict[str, Any]:
    """The values, or a `ModelFileError` whose message continues the file's name."""
    document = _document(data)
    version, checksum = document["version"], ascii(document.get("sha256")).strip("'")
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"has format version {version}, newer than the version {FORMAT_VERSION} that normnet "
            f"{__version__} reads: upgrade normnet"
        )
    if hashlib.sha256(data.replace(checksum.encode(), _BLANK.encode(), 1)).hexdigest() != checksum:
        raise ModelFileError(f"{_DAMAGED} (its checksum does not match)")
    decoder = Decoder(safetensors.numpy.load(data), document["records"])
    return {name: decoder.decode(node) for name, node in document["values"].items()}


def check_opening(opening: bytes) -> None:
    """Refuse another kind of file from its first bytes, before all of it is read."""
    if not opening:
        raise ModelFileError(f"{_FOREIGN}: it is empty")
    if opening[8:9] != b"{":
        raise ModelFileError(f"{_FOREIGN}, or is damaged at its start")


def _document(data: bytes) -> dict[str, Any]:
    # safetensors gives the metadata of a named file only, so read the header: its length, then JSON.
    try:
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        document = json.loads(header["__metadata__"]["normnet"])
        if isinstance(document["version"], int):
            return document
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        pass
    raise ModelFileError(_DAMAGED if b'"normnet"' in data[:64] else f"{_FOREIGN}, or is damaged at its start")
