"""Everything that a fitted estimator knows, as data."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from normnet.certify import Calibration, Certificate, TrainingRows
from normnet.model import Background, Path, Predictor
from normnet.model.histograms import Histogram


@dataclass(frozen=True, eq=False)
class SavedModel:
    """The contents of a model file. Only `predictor` is needed to predict.

    Attributes
    ----------
    predictor : Predictor
        The function from raw columns to predictions.
    params : dict
        The estimator's constructor arguments.
    alpha : float or None
        The strength of the penalty that was used.
    best_params : dict
        The settings that tuning chose.
    feature_names : tuple of str or None
        The names of all the training columns, if they had names.
    importances : ndarray of shape (n_columns,) or None
        The importance of each training column.
    path : Path or None
        The models along the regularisation path.
    calibration : Calibration or None
        The conformal scores behind intervals and prediction sets.
    certificate : Certificate or None
        The latest bound on the model's error.
    training_rows : TrainingRows or None
        Hashes by which `certify` recognises training rows.
    notes : dict
        Free data, such as the command line's summary.
    column_reasons : ndarray of shape (n_columns,) or None
        For each training column, why it would be left out: an index in `normnet.model.kinds.REASONS`.
    background : Background or None
        The summary of the training rows that explanations compare a row with.
    histograms : tuple of Histogram, or None
        The training columns' distributions, which new rows are compared with to find drift.
    positive : int
        Of two classes, the index of the one that reports and reasons are about.

    Examples
    --------
    >>> from normnet import PlainNetwork, Predictor
    >>> saved = SavedModel(Predictor.of_network(PlainNetwork([[[2, 1]]])), notes={"owner": "Ada"})
    >>> saved.predictor.predict([[3, 4]])
    array([10.])
    """

    predictor: Predictor
    params: dict[str, Any] = field(default_factory=dict)
    alpha: float | None = None
    best_params: dict[str, Any] = field(default_factory=dict)
    feature_names: tuple[str, ...] | None = None
    importances: np.ndarray | None = None
    path: Path | None = None
    calibration: Calibration | None = None
    certificate: Certificate | None = None
    training_rows: TrainingRows | None = None
    notes: dict[str, Any] = field(default_factory=dict)
    background: Background | None = None
    column_reasons: np.ndarray | None = None
    positive: int = 1
    histograms: tuple[Histogram, ...] | None = None

    def about_positive(self) -> Predictor:
        """Return the same model with the positive class's log odds as its score, unless it has an offset."""
        model = self.predictor
        if self.positive == 1 or model.classes is None or model.has_offset:
            return model
        (*weights, last), (*biases, intercept) = model.network.weights, model.network.biases
        network = model.network.with_parameters([*weights, -last], [*biases, -intercept])
        limits = {"y_center": -model.y_center, "y_low": -model.y_high, "y_high": -model.y_low}
        return replace(model, network=network, classes=model.classes[::-1], **limits)
