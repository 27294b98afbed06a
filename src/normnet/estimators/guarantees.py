"""The estimators' certificates, intervals and prediction sets: `normnet.certify` on `predictor_`."""

from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from normnet.certify import Calibration, Certificate, TrainingRows, calibrate, certify
from normnet.model import Path, Predictor


def _is(kind: str) -> Any:
    return available_if(lambda model: model.__sklearn_tags__().estimator_type == kind)


class GuaranteeMethods:
    """`certificate_` and `calibration_` exist from `certify` and `calibrate` until the predictor changes."""

    predictor_: Predictor
    path_: Path
    training_rows_: TrainingRows
    certificate_: Certificate
    calibration_: Calibration

    def certify(
        self,
        X: Any,
        y: Any,
        *,
        method: str = "holdout",
        delta: float = 0.05,
        y_range: Any = None,
        cap: float | None = None,
        x_range: Any = None,
        groups: Any = None,
        candidates: int = 1,
        sample_weight: Any = None,
        max_weight: float | None = None,
    ) -> Certificate:
        """Bound the error on new rows with confidence 1 - `delta`, and keep the result as `certificate_`.

        A regressor needs `y_range` or `cap`. The default method needs rows that `fit` never saw; "occam",
        "norm" and "theorem" take the training rows. `normnet.certify.certify` describes each argument.
        """
        check_is_fitted(self, "predictor_")
        self.certificate_ = certify(
            self.predictor_,
            X,
            y,
            method=method,
            delta=delta,
            y_range=y_range,
            cap=cap,
            x_range=x_range,
            groups=groups,
            candidates=candidates,
            sample_weight=sample_weight,
            max_weight=max_weight,
            training=getattr(self, "training_rows_", None),
            alternatives=self.path_.predictors if hasattr(self, "path_") else (),
        )
        return self.certificate_

    def calibrate(
        self, X: Any, y: Any, *, groups: Any = None, candidates: int = 1, sample_weight: Any = None
    ) -> Self:
        """Prepare `predict_interval` or `predict_set` on rows that `fit` never saw."""
        check_is_fitted(self, "predictor_")
        training = getattr(self, "training_rows_", None)
        self.calibration_ = calibrate(
            self.predictor_,
            X,
            y,
            groups=groups,
            candidates=candidates,
            sample_weight=sample_weight,
            training=training,
        )
        return self

    @_is("regressor")
    def predict_interval(self, X: Any, coverage: float = 0.9, delta: float | None = None) -> np.ndarray:
        """Ends (n, 2) that hold a new row's y with probability at least `coverage`.

        That is an average over calibration sets; with `delta`, it holds for all but that share of them.
        The ends are infinite if there were too few calibration rows. A matrix y gives (n, outputs, 2).
        """
        return self._calibration().predict_interval(X, coverage, delta)

    @_is("classifier")
    def predict_set(self, X: Any, coverage: float = 0.9, delta: float | None = None) -> np.ndarray:
        """Flags (n, classes), in the order of `classes_`, that hold a new row's label as often as
        `predict_interval` holds a number."""
        return self._calibration().predict_set(X, coverage, delta)

    def _calibration(self) -> Calibration:
        check_is_fitted(self, "predictor_")
        if not hasattr(self, "calibration_"):
            raise NotFittedError("this model is not calibrated: call calibrate(X, y) on held-out rows first")
        return self.calibration_

    def _remember_training(self, table: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        self.training_rows_ = TrainingRows.of(self.predictor_, table, y, sample_weight, groups)

    def _forget_guarantees(self) -> None:
        for name in ("certificate_", "calibration_"):
            vars(self).pop(name, None)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "predictor_" and vars(self).get(name, value) is not value:
            certificate = vars(self).get("certificate_")
            self._forget_guarantees()
            if certificate is not None and certificate.model is value:
                self.certificate_ = certificate
        super().__setattr__(name, value)
