"""What the regressor and the classifier share."""

import warnings
from contextlib import nullcontext
from copy import copy
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, _safe_indexing
from sklearn.utils.validation import check_is_fitted

from normnet.estimators.batches import response
from normnet.estimators.explanations import ExplanationMethods
from normnet.estimators.guarantees import GuaranteeMethods
from normnet.estimators.persistence import ExportMethods
from normnet.estimators.progress import progress
from normnet.model import Background, Path, Predictor, Table, UnseenLevelWarning, cells
from normnet.model.kinds import REASONS, column_reasons
from normnet.network import Network


class NormNet(ExplanationMethods, GuaranteeMethods, ExportMethods, BaseEstimator):
    """Subclasses store the parameters and read the target."""

    path_: Path

    def _store(self, arguments: dict[str, Any]) -> None:
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _read_target(self, y: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        """The target as numbers, the classes if there are any, and each row's class weight."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Tune and fit. `groups` labels rows that belong together, such as one patient's."""
        from normnet.estimators.parameters import read_settings
        from normnet.fit import Task, tune
        from normnet.solver import checks

        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        table, parameters = Table.of(X), self.get_params(deep=False)
        checks.check_size(table.shape)
        weights = checks.check_weights(sample_weight, table.shape[0])
        target, classes, emphasis = self._read_target(y, weights)
        task = Task(table, target, classes, weights, emphasis, group_codes(groups, len(target)))
        settings = replace(
            read_settings(parameters, table, task.n_outputs),
            splits=self._splits(parameters["cv"], target, groups),
            scorer=None if parameters["scoring"] is None else _Scorer(self, X, y, sample_weight),
        )
        # A scorer meets the levels that are too rare in training, which is no news.
        quiet = warnings.catch_warnings(action="ignore", category=UnseenLevelWarning)
        with progress(parameters["verbose"]) as report, quiet if settings.scorer else nullcontext():
            tuned = tune(task, settings, report)
        # Only now, so that a fit that fails leaves the earlier one whole.
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        self.path_, self.best_params_, self.n_features_in_ = tuned.path, tuned.parameters, table.shape[1]
        if table.names is not None:
            self.feature_names_in_ = np.array(table.names, dtype=object)
        is_excluded = np.isinf(settings.factor)
        if settings.columns is not None:
            is_excluded |= ~settings.with_groups(settings.columns)
        self.column_reasons_ = column_reasons(table, weights, is_excluded)
        self._stand_at(tuned.path.best)
        self._remember_training(table, y, sample_weight, groups)
        self.background_ = Background.of(self.predictor_, self.path_.predictors, table, weights)
        self._warn_of_trouble(settings.alpha, tuned.stationarity)
        return self

    def _splits(self, cv: Any, target: np.ndarray, groups: Any) -> Any:
        if cv is None or (isinstance(cv, Integral) and int(cv) >= 2):
            return cv
        if isinstance(cv, str) or not (hasattr(cv, "split") or hasattr(cv, "__iter__")):
            raise ValueError(f"cv must be None, at least 2 folds, a splitter or a list of splits, not {cv!r}")
        every = np.arange(len(target))
        splits = cv.split(every[:, None], target, groups) if hasattr(cv, "split") else cv
        splits = [(every[train], every[validation]) for train, validation in splits]
        if not splits:
            raise ValueError("cv gives no splits")
        return splits

    def _stand_at(self, index: int) -> None:
        self.predictor_, self.alpha_ = self.path_.predictors[index], float(self.path_.alphas[index])
        self.feature_importances_ = self.path_.importances[index].copy()

    def _warn_of_trouble(self, alpha: Any, stationarity: float | None) -> None:
        from normnet.solver.minimise import TOLERANCE

        if stationarity is not None and stationarity > TOLERANCE:
            message = (
                f"the fit stopped {stationarity:.2g} from a stationary point, above the tolerance {TOLERANCE}"
            )
            warnings.warn(f"{message}; raise training={{'steps': ...}}", ConvergenceWarning, stacklevel=3)
        if not len(self.predictor_.features) and alpha != "noise":
            cause = (
                "no column improved validation"
                if alpha == "cv"
                else f"alpha={self.alpha_:.3g} removes them all"
            )
            warnings.warn(f"the model is a constant and uses no column: {cause}", UserWarning, stacklevel=3)

    def at(self, index: int) -> Self:
        """A copy of the model at point `index` of `path_`, without calibration or certificate."""
        check_is_fitted(self)
        if not isinstance(index, Integral) or not -len(self.path_) <= index < len(self.path_):
            raise IndexError(f"the path has points 0 to {len(self.path_) - 1}, not {index!r}")
        other = copy(self)
        other._stand_at(index)
        if other.predictor_ is not self.predictor_:
            other.best_params_ = {"alpha": other.alpha_, "selection": tuple(other.get_support(True).tolist())}
        other._forget_guarantees()
        return other

    def predict(self, X: Any) -> np.ndarray:
        """Predictions in the shape of the training target. A frame needs only the columns that are used."""
        predictor = self._fitted_predictor()
        return predictor.decide(response(predictor, X))

    @property
    def network_(self) -> Network:
        """The compacted network, which maps `predictor_.features` to the scaled target."""
        return self._fitted_predictor().network

    @property
    def n_weights_(self) -> int:
        """Every non-zero weight and bias, and every knot."""
        return self._fitted_predictor().n_weights

    @property
    def left_out_(self) -> dict[str, str]:
        """The columns that the model does not use, by name, each with the reason.

        That is "constant", "empty", "ID-like" (no label occurs twice), "excluded" (by a parameter) or
        "not selected". A model from a file that recorded no reasons says "not used".
        """
        unused = np.flatnonzero(~self.get_support())
        names, reasons = getattr(self, "feature_names_in_", None), getattr(self, "column_reasons_", None)
        return {
            f"x{j}" if names is None else names[j]: "not used" if reasons is None else REASONS[reasons[j]]
            for j in unused
        }

    def get_support(self, indices: bool = False) -> np.ndarray:
        """A flag per input column, true where the model uses it; or the positions of those columns."""
        support = self._fitted_predictor().support
        return np.flatnonzero(support) if indices else support

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that the model uses."""
        columns = self._fitted_predictor().columns
        if input_features is None:
            return np.array([column.name for column in columns], dtype=object)
        names = np.asarray(input_features, dtype=object)
        if len(names) != self.n_features_in_ or (names != getattr(self, "feature_names_in_", names)).any():
            raise ValueError("input_features is not equal to the training table's column names")
        return names[self.get_support()]

    def __sklearn_is_fitted__(self) -> bool:
        return "predictor_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class _Scorer:
    """A scikit-learn scorer as a function of a predictor and of the rows to score it on."""

    def __init__(self, estimator: NormNet, X: Any, y: Any, sample_weight: Any) -> None:
        from sklearn.metrics import get_scorer

        scoring = estimator.get_params()["scoring"]
        if not (isinstance(scoring, str) or callable(scoring)):
            raise ValueError(f"scoring must be None, a scorer's name or a scorer, not {scoring!r}")
        self.scorer, self.blank = get_scorer(scoring), clone(estimator)
        self.X, self.y = X.tocsr() if hasattr(X, "tocsr") else X, y
        # Equal weights change no score, and not every scorer takes any.
        is_weighted = sample_weight is not None and np.ptp(np.asarray(sample_weight, np.float64)) > 0
        self.weights = sample_weight if is_weighted else None

    def __call__(self, predictor: Predictor, rows: np.ndarray) -> float:
        model = copy(self.blank)
        model.predictor_, model.n_features_in_ = predictor, predictor.n_columns
        if isinstance(self.X, dict):
            X = {name: np.asarray(column)[rows] for name, column in self.X.items()}
        else:
            X = _safe_indexing(self.X, rows)
        extra = {} if self.weights is None else {"sample_weight": np.asarray(self.weights)[rows]}
        return float(self.scorer(model, X, _safe_indexing(self.y, rows), **extra))


def group_codes(groups: Any, n: int) -> np.ndarray | None:
    """Numbers for the groups that do not depend on the order of the rows."""
    if groups is None:
        return None
    labels = np.asarray(groups)
    if labels.shape != (n,):
        raise ValueError(f"groups must hold one label for each of {n} rows, not shape {labels.shape}")
    different, inverse = cells.distinct(labels, "groups")
    if any(map(cells.is_missing, different)):
        raise ValueError("groups has a missing label: every row must name its group")
    if len(different) < 2:
        raise ValueError("groups names a single group, so no rows are independent of the rest")
    return np.unique([str(cells.label(label)) for label in different], return_inverse=True)[1][inverse]
