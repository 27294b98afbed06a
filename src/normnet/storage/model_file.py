"""Writing and reading a model file."""

import os
import zlib

from safetensors import SafetensorError

from normnet.storage.atomic import FilePath, atomic_write
from normnet.storage.container import ModelFileError, check_opening
from normnet.storage.kinds import open_document
from normnet.storage.saved_model import SavedModel
from normnet.storage.schema import MODEL

# What wrong contents under a right checksum can raise.
_INVALID = (LookupError, TypeError, ValueError, AttributeError, RecursionError, SafetensorError, zlib.error)


def write_model(model: SavedModel, file: FilePath) -> None:
    """Write a model to one file. If writing fails, an earlier file of that name stays as it was.

    Parameters
    ----------
    model : SavedModel
        What to save. An estimator's `to_saved` gives one.
    file : str or path
        Where to save it.

    Raises
    ------
    TypeError
        If the parameters or notes hold something that is not data.

    Examples
    --------
    >>> from normnet import PlainNetwork, Predictor
    >>> write_model(SavedModel(Predictor.of_network(PlainNetwork([[[2, 1]]]))), "line.normnet")
    """
    data = MODEL.to_bytes(model)
    with atomic_write(file) as stream:
        stream.write(data)


def read_model(file: FilePath, *, with_path: bool = True) -> SavedModel:
    """Read a model file of this or any earlier release, running none of it as code.

    Parameters
    ----------
    file : str or path
        A file that `write_model`, an estimator's `save` or `normnet fit` wrote.
    with_path : bool, default True
        Whether to read the regularisation path. Predicting does not need it, and skipping it is faster.

    Returns
    -------
    SavedModel
        The file's contents. Its `predictor` predicts with NumPy alone.

    Raises
    ------
    ModelFileError
        If the file is truncated, altered, from a newer normnet, or not a model.

    Examples
    --------
    >>> from normnet import PlainNetwork, Predictor
    >>> write_model(SavedModel(Predictor.of_network(PlainNetwork([[[2, 1]]]))), "line.normnet")
    >>> read_model("line.normnet").predictor.predict([[3, 4]])
    array([10.])
    """
    name = repr(os.fspath(file))
    try:
        with open(file, "rb") as stream:
            opening = stream.read(9)
            check_opening(opening)
            document = open_document(opening + stream.read())
        if not with_path:
            document.header["content"]["path"] = None
        return MODEL.from_document(document)
    except ModelFileError as error:
        raise ModelFileError(f"{name} {error}") from None
    except _INVALID as error:
        raise ModelFileError(f"{name} does not hold a valid normnet model: {error!r}") from error
