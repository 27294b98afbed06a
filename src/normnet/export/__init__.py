"""A predictor on its way out: the model file, ONNX, PyTorch and a formula."""

from normnet.export.atomic import FilePath, atomic_write
from normnet.export.container import FORMAT_VERSION, ModelFileError
from normnet.export.model_file import NotSaved, SavedModel, read_model, write_model

__all__ = [
    "FORMAT_VERSION",
    "FilePath",
    "ModelFileError",
    "NotSaved",
    "SavedModel",
    "atomic_write",
    "read_model",
    "write_model",
]
