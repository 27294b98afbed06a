"""Saving a predictor to a model file, and exporting it to ONNX, PyTorch, SQL or a formula.

The PyTorch module is in `normnet.export.pytorch`, which importing this package does not load.
"""

from normnet.export.equations import formula
from normnet.export.onnx_model import onnx_inputs, to_onnx
from normnet.export.sql import to_sql
from normnet.storage import (
    FORMAT_VERSION,
    FilePath,
    ModelFileError,
    NotSaved,
    SavedModel,
    atomic_write,
    read_model,
    write_model,
)

__all__ = [
    "FORMAT_VERSION",
    "FilePath",
    "ModelFileError",
    "NotSaved",
    "SavedModel",
    "atomic_write",
    "formula",
    "onnx_inputs",
    "read_model",
    "to_onnx",
    "to_sql",
    "write_model",
]
