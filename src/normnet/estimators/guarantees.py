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
        offset: Any = None,
    ) -> Certificate:
        """Bound the error on new rows with confidence 1 - `delta`, and keep the result as `certificate_`.

        Parameters
        ----------
        X, y : table and targets
            Rows that `fit` never saw, or the training rows for "occam", "norm" and "theorem".
        method : str, default "holdout"
            The bound. That of "occam" is about a smaller stand-in, and not about this model.
        delta : float, default 0.05
            The probability that the bound fails.
        y_range, cap
            The (low, high) that y can never leave, or the size above which an error counts no more. The
            squared and Huber losses need one. Without either, another loss is itself bounded.
        x_range, groups, candidates, sample_weight, max_weight, offset
            As in `normnet.certify.certify`.

        Returns
        -------
        Certificate

        Examples
        --------
        >>> from normnet import NormNetRegressor
        >>> x = np.random.default_rng(0).normal(size=(400, 1))
        >>> model = NormNetRegressor(hidden=(), alpha=1e-3).fit(x[:200], x[:200, 0])
        >>> model.certify(x[200:], x[200:, 0], cap=1).is_informative
        True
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
            offset=offset,
            training=getattr(self, "training_rows_", None),
            alternatives=self.path_.predictors if hasattr(self, "path_") else (),
        )
        return self.certificate_

    def calibrate(
        self,
        X: Any,
        y: Any,
        *,
        groups: Any = None,
        candidates: int = 1,
        sample_weight: Any = None,
        offset: Any = None,
    ) -> Self:
        """Prepare `predict_interval` or `predict_set`, and keep the result as `calibration_`.

        Parameters
        ----------
        X, y : table and targets
            Rows that `fit` never saw.
        groups, candidates, sample_weight, offset
            As in `normnet.certify.calibrate`.

        Returns
        -------
        self

        Examples
        --------
        >>> from normnet import NormNetRegressor
        >>> x = np.random.default_rng(0).normal(size=(400, 1))
        >>> model = NormNetRegressor(hidden=(), alpha=1e-3).fit(x[:200], x[:200, 0])
        >>> model.calibrate(x[200:], x[200:, 0]).predict_interval(x[:3], coverage=0.9).shape
        (3, 2)
        """
        check_is_fitted(self, "predictor_")
        self.calibration_ = calibrate(
            self.predictor_,
            X,
            y,
            groups=groups,
            candidates=candidates,
            sample_weight=sample_weight,
            offset=offset,
            training=getattr(self, "training_rows_", None),
        )
        return self

    @_is("regressor")
    def predict_interval(
        self, X: Any, coverage: float = 0.9, delta: float | None = None, *, offset: Any = None
    ) -> np.ndarray:
        """Return intervals that hold a new row's y with probability at least `coverage`.

        Parameters
        ----------
        X : table
            The new rows. The model must have been calibrated.
        coverage : float, default 0.9
            The share of new rows to cover, on average over calibration sets.
        delta : float, optional
            If given, the coverage is reached for all but this share of calibration sets.
        offset : array-like, optional
            The rows' offsets, if the model was fitted with one.

        Returns
        -------
        ndarray of shape (rows, 2), or (rows, outputs, 2) for a matrix y
            The lower and upper ends. They are unbounded if there were too few calibration rows.
        """
        return self._calibration().predict_interval(X, coverage, delta, offset=offset)

    @_is("classifier")
    def predict_set(
        self, X: Any, coverage: float = 0.9, delta: float | None = None, *, offset: Any = None
    ) -> np.ndarray:
        """Return sets that hold a new row's label with probability at least `coverage`, in each class.

        Parameters
        ----------
        X, coverage, delta, offset
            As in `predict_interval`.

        Returns
        -------
        ndarray of shape (rows, classes)
            A flag for each of `classes_`. A class with too few calibration rows is in every set.
        """
        return self._calibration().predict_set(X, coverage, delta, offset=offset)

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
