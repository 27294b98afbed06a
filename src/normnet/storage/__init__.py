"""The model file. docs/model-file.md describes its format. Importing this needs NumPy and safetensors alone.

`schema` says how each field is stored, and `upgrade` holds what differs in the earlier formats.
"""

from normnet.storage.atomic import FilePath, atomic_write
from normnet.storage.container import FORMAT_VERSION, ModelFileError
from normnet.storage.model_file import read_model, write_model
from normnet.storage.saved_model import SavedModel
from normnet.storage.values import NotSaved, is_storable

__all__ = [
    "FORMAT_VERSION",
    "FilePath",
    "ModelFileError",
    "NotSaved",
    "SavedModel",
    "atomic_write",
    "is_storable",
    "read_model",
    "write_model",
]
