"""The estimators' `save` and exports."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from normnet import export
from normnet.model import Predictor
from normnet.storage import FilePath, NotSaved, SavedModel, is_storable, write_model

if TYPE_CHECKING:
    import onnx

    from normnet.export.pytorch import PredictorModule

# The field of `SavedModel` that keeps each fitted attribute.
SAVED_AS = {
    "predictor_": "predictor",
    "alpha_": "alpha",
    "best_params_": "best_params",
    "feature_names_in_": "feature_names",
    "feature_importances_": "importances",
    "column_reasons_": "column_reasons",
    "path_": "path",
    "calibration_": "calibration",
    "certificate_": "certificate",
    "training_rows_": "training_rows",
    "positive_index_": "positive",
    "notes_": "notes",
    "background_": "background",
    "histograms_": "histograms",
}


class ExportMethods:
    """Saving and exporting, for a fitted estimator."""

    predictor_: Predictor
    notes_: dict[str, Any]
    get_params: Callable[..., dict[str, Any]]

    def save(self, file: FilePath) -> None:
        """Write the fitted model to one file, atomically and without pickle. `normnet.load` reads it.

        Parameters
        ----------
        file : str or path
            Where to save it. If saving fails, an earlier file of that name stays as it was.
        """
        write_model(self.to_saved(), file)

    def to_saved(self) -> SavedModel:
        """Return the fitted model as the plain data that `save` writes.

        Returns
        -------
        SavedModel
            The parameters and fitted attributes. Its `notes` are `notes_`, if that is set.
        """
        self._fitted_predictor()
        state = {field: getattr(self, name) for name, field in SAVED_AS.items() if hasattr(self, name)}
        if "feature_names" in state:
            state["feature_names"] = tuple(state["feature_names"])
        params = {name: _as_data(name, value) for name, value in self.get_params(deep=False).items()}
        return SavedModel(params=params, **state)

    def to_onnx(
        self, file: FilePath | None = None, *, coverage: float | None = None, delta: float | None = None
    ) -> "onnx.ModelProto":
        """Export the model to ONNX, from raw columns to predictions.

        Parameters
        ----------
        file : str or path, optional
            Where to write it too.
        coverage, delta : float, optional
            As for `predict_interval`. After `calibrate`, the export gives intervals or prediction sets too,
            at a coverage of 0.9 unless another is given.

        Returns
        -------
        onnx.ModelProto
        """
        return export.to_onnx(self._fitted_predictor(), file, **self._calibrated_at(coverage, delta))

    def onnx_inputs(self, X: Any, offset: Any = None) -> dict[str, np.ndarray]:
        """Turn a table into the inputs of the model that `to_onnx` gives.

        Parameters
        ----------
        X, offset
            As for `predict`.

        Returns
        -------
        dict
            An array for each input's name.
        """
        return export.onnx_inputs(self._fitted_predictor(), X, offset)

    def to_sql(
        self,
        table: str | Sequence[str],
        *,
        keep: str | Sequence[str] = (),
        dialect: str = "duckdb",
        offset: str | Sequence[str] | None = None,
        exposure: str | None = None,
        coverage: float | None = None,
        delta: float | None = None,
    ) -> str:
        """Export the model as one SELECT from a table's typed columns to its predictions.

        Parameters
        ----------
        table : str or sequence of str
            The name of the table or view, or its parts, such as ("sales", "houses").
        keep : sequence of str, optional
            Columns to return beside the predictions, such as a key.
        dialect : {"duckdb", "sqlite", "postgres"}, default "duckdb"
        offset : str or sequence of str, default "offset"
            For a model that was fitted with an offset, the column that holds it, or one for each output.
        exposure : str, optional
            Under a log link, a column whose logarithm is the offset, or is added to the column `offset`.
            If neither is given, a model from `normnet fit` reads the columns that it was fitted with.
        coverage, delta : float, optional
            As for `to_onnx`.

        Returns
        -------
        str
            The query. It returns the kept columns, "prediction", and any probabilities, intervals or sets.

        Examples
        --------
        >>> from normnet import NormNetRegressor
        >>> model = NormNetRegressor(hidden=(), alpha=0.01).fit({"area": [1, 2, 3, 4]}, [2, 4, 6, 8])
        >>> query = model.to_sql("houses", keep=["id"], dialect="sqlite")
        """
        predictor, calibrated = self._fitted_predictor(), self._calibrated_at(coverage, delta)
        if offset is None and exposure is None:
            roles = getattr(self, "notes_", {}).get("roles", {})
            offset, exposure = roles.get("offset"), roles.get("exposure")
        return export.to_sql(
            predictor, table, keep=keep, dialect=dialect, offset=offset, exposure=exposure, **calibrated
        )

    def to_torch(self) -> "PredictorModule":
        """Export the model to PyTorch, with its own copy of the weights.

        Returns
        -------
        PredictorModule
            An `nn.Module` from raw columns to predictions or class probabilities.
        """
        from normnet.export.pytorch import PredictorModule

        return PredictorModule(self._fitted_predictor()).eval()

    def formula(self, *, digits: int = 4, target: str | Sequence[str] | None = None) -> str:
        """Write the model as equations in the columns' own names and units.

        Parameters
        ----------
        digits : int, default 4
            The significant digits of each coefficient.
        target : str or sequence of str, optional
            Names for a regression's output or outputs.

        Returns
        -------
        str
            A line per unit and output. Fit with `max_weights` for a short one.
        """
        return export.formula(self._fitted_predictor(), digits=digits, target=target)

    def _calibrated_at(self, coverage: float | None, delta: float | None) -> dict[str, Any]:
        """Return the arguments that give an export its intervals or prediction sets."""
        calibration = getattr(self, "calibration_", None)
        if calibration is None and (coverage is not None or delta is not None):
            raise ValueError("intervals and prediction sets need `calibrate(X, y)` before the export")
        return {"calibration": calibration, "coverage": 0.9 if coverage is None else coverage, "delta": delta}

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "predictor_" and "notes_" in vars(self) and vars(self).get(name) is not value:
            # The summary's errors were measured on the earlier predictor. The rest is about the table.
            self.notes_ = {key: note for key, note in self.notes_.items() if key != "summary"}
        super().__setattr__(name, value)

    def _fitted_predictor(self) -> Predictor:
        if not hasattr(self, "predictor_"):  # the check takes longer than predicting a row
            check_is_fitted(self, "predictor_")
        return self.predictor_


def _as_data(name: str, value: Any) -> Any:
    """Return the parameter if it is data, and otherwise a marker that says what it was."""
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # fitting moved it on, so it would not repeat the fit anyway
    if name == "cv" and isinstance(value, Iterable) and not isinstance(value, str):
        return NotSaved("a list of splits")  # they are as long as the training table
    if not is_storable(value):
        return NotSaved(getattr(value, "__name__", type(value).__name__))
    return value
