"""The estimators' `save` and exports."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from normnet.export import FilePath, NotSaved, SavedModel, write_model
from normnet.export.codec import Encoder
from normnet.predictor import Predictor

# The field of `SavedModel` that keeps each fitted attribute.
SAVED_AS = {
    "predictor_": "predictor",
    "alpha_": "alpha",
    "best_params_": "best_params",
    "feature_names_in_": "feature_names",
    "feature_importances_": "importances",
    "path_": "path",
    "calibration_": "calibration",
    "certificate_": "certificate",
    "training_rows_": "training_rows",
    "notes_": "notes",
}


class ExportMethods:
    """Saving and exporting, for a fitted estimator."""

    predictor_: Predictor
    get_params: Callable[..., dict[str, Any]]

    def save(self, file: FilePath) -> None:
        """Write the fitted model to one file, atomically and without pickle. `normnet.load` reads it."""
        write_model(self.to_saved(), file)

    def to_saved(self) -> SavedModel:
        """The fitted model as the plain data that `save` writes. Its `notes` are `notes_`, if that is set."""
        check_is_fitted(self, "predictor_")
        state = {field: vars(self)[name] for name, field in SAVED_AS.items() if name in vars(self)}
        if "feature_names" in state:
            state["feature_names"] = tuple(state["feature_names"])
        params = {name: _as_data(name, value) for name, value in self.get_params(deep=False).items()}
        return SavedModel(params=params, **state)


def _as_data(name: str, value: Any) -> Any:
    """The parameter if it is data, and otherwise a marker that says what it was."""
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # fitting moved it on, so it would not repeat the fit anyway
    if name == "cv" and isinstance(value, Iterable) and not isinstance(value, str):
        return NotSaved("a list of splits")  # they are as long as the training table
    try:
        Encoder().encode(value)
    except TypeError:
        return NotSaved(getattr(value, "__name__", type(value).__name__))
    return value
