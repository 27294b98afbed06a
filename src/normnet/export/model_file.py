"""The model file: all that a fitted estimator knows, as data. It needs only NumPy and safetensors."""

import os
import zlib
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import SafetensorError

from normnet.export.atomic import FilePath, atomic_write
from normnet.export.container import ModelFileError, check_opening, pack, unpack
from normnet.model import Path, Predictor

if TYPE_CHECKING:
    from normnet.certify import Calibration, Certificate, TrainingRows


@dataclass(frozen=True)
class NotSaved:
    """Stands for a parameter that was code, such as a splitter or a scorer. Set it again before refitting."""

    was: str


@dataclass(frozen=True, eq=False)
class SavedModel:
    """What a model file holds. Only `predictor` is needed to predict."""

    predictor: Predictor
    params: dict[str, Any] = field(default_factory=dict)  # the estimator's constructor arguments
    alpha: float | None = None
    best_params: dict[str, Any] = field(default_factory=dict)
    feature_names: tuple[str, ...] | None = None  # of every training column, if they had names
    importances: np.ndarray | None = None  # one per training column
    path: Path | None = None
    calibration: "Calibration | None" = None
    certificate: "Certificate | None" = None
    training_rows: "TrainingRows | None" = None
    notes: dict[str, Any] = field(default_factory=dict)  # free JSON, such as the command line's


def write_model(model: SavedModel, file: FilePath) -> None:
    """Write the model to one file, atomically."""
    values = {entry.name: getattr(model, entry.name) for entry in fields(model)}
    if model.path is not None:
        # The path is many sparse networks much like each other, so it deflates well.
        values["path"] = np.frombuffer(zlib.compress(pack({"path": model.path})), np.uint8)
    data = pack(values)
    with atomic_write(file) as stream:
        stream.write(data)


def read_model(file: FilePath, *, with_path: bool = True) -> SavedModel:
    """Read a model file, running none of it as code. `with_path=False` skips the path, and is faster.

    Raises `ModelFileError` for a file that is truncated, altered, newer, or not a model.
    """
    name = repr(os.fspath(file))
    try:
        with open(file, "rb") as stream:
            opening = stream.read(9)
            check_opening(opening)
            values = unpack(opening + stream.read())
        deflated = values.pop("path")
        if with_path and deflated is not None:
            values["path"] = unpack(zlib.decompress(deflated))["path"]
        if not isinstance(values["predictor"], Predictor):
            raise TypeError("its predictor is not one")
        return SavedModel(**values)
    except ModelFileError as error:
        raise ModelFileError(f"{name} {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError, SafetensorError, zlib.error) as error:
        raise ModelFileError(f"{name} does not hold a valid normnet model: {error!r}") from error
