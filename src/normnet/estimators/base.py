"""What the estimators share."""

import warnings
from contextlib import nullcontext
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial, update_wrapper
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, _safe_indexing
from sklearn.utils.validation import check_is_fitted

from normnet import checks
from normnet.estimators.explanations import ExplanationMethods
from normnet.estimators.guarantees import GuaranteeMethods
from normnet.estimators.offsets import read_offsets
from normnet.estimators.persistence import ExportMethods
from normnet.estimators.progress import progress
from normnet.model import Background, LabelledRows, Path, Predictor, Table, UnseenLevelWarning
from normnet.model.families import Family
from normnet.model.histograms import learn_histograms
from normnet.model.kinds import REASONS, column_reasons
from normnet.network import Network
from normnet.solver.predicting import response


@dataclass(repr=False, eq=False)
class SharedParameters:
    """The parameters of every estimator, with their defaults. `docstrings` describes them."""

    alpha: str | float = "cv"
    _: KW_ONLY
    penalty: Any = "path"
    architecture: str = "plain"
    hidden: Any = "auto"
    activation: Any = "relu"
    standardize: bool = True
    knots: Any = "auto"
    selection: Any = True
    max_features: int | None = None
    max_weights: int | None = None
    feature_groups: Any = None
    penalty_factor: Any = None
    monotonic_cst: Any = None
    alphas: Any = None
    cv: Any = None
    scoring: Any = None
    false_alarm: float = 0.05
    effort: float = 1.0
    training: dict[str, Any] | None = None
    n_jobs: int | None = None
    verbose: Any = "auto"
    random_state: Any = None


class NormNet(SharedParameters, ExplanationMethods, GuaranteeMethods, ExportMethods, BaseEstimator):
    """The base of the estimators. Subclasses add their own parameters, and read the target."""

    path_: Path

    # A model is wrong without its offsets, so scikit-learn's metadata routing passes them on unasked.
    __metadata_request__fit: ClassVar = {"offset": True}
    __metadata_request__predict: ClassVar = {"offset": True}
    __metadata_request__score: ClassVar = {"offset": True}

    def _refuse_theory(self) -> None:
        if isinstance(self.alpha, str) and self.alpha == "theory":
            raise ValueError(
                "alpha='theory' is for regression: the papers' theorems are about the squared loss"
            )

    def _family(self) -> Family | None:
        """The family that the parameters name. A classifier's follows from its classes, so it is None."""
        return None

    def _read_target(self, y: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        """The target as numbers, the classes if there are any, and each row's class weight."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None) -> Self:
        """Tune the model and fit it. If that fails, an earlier fit stays as it was.

        Parameters
        ----------
        X : table of shape (rows, columns)
            An array, a sparse matrix, a pandas or polars frame, an Arrow table or a dict of columns. It may
            hold text, dates and gaps, and it is never changed.
        y : array-like of shape (rows,) or (rows, outputs)
            The targets. A classifier takes one label per row. Several outputs share one set of columns.
        sample_weight : array-like of shape (rows,), optional
            Relative weights, so that multiplying them all changes nothing. Weight 0 removes a row.
        groups : array-like of shape (rows,), optional
            A label shared by rows that belong together, such as one patient's. No fold splits a group,
            and the permutation test and certificates count groups in place of rows.
        offset : array-like of shape (rows,) or (rows, outputs), optional
            A known term that is added to each row's score, on the link's scale: for counts, the logarithm
            of the exposure. Every prediction then needs its rows' offsets too.

        Returns
        -------
        self
        """
        from normnet.estimators.parameters import read_settings
        from normnet.fit import WordColumns, tune

        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        rows, parameters = self._read_rows(X, y, sample_weight, groups, offset), self.get_params(deep=False)
        table, weights, family = rows.table, rows.row_weights, self._family()
        settings = replace(
            read_settings(parameters, table, family, rows.n_outputs(family)),
            splits=self._splits(self.cv, rows.y, groups),
            scorer=None if self.scoring is None else _Scorer(self, X, y, sample_weight, rows.offset),
        )
        if rows.strata is not None:  # the baselines take these columns' place
            settings.factor[[column.position for column in rows.strata.columns]] = np.inf
        # A network that is solved exactly as it was defined takes its numbers as they are.
        rows = rows.typed(np.flatnonzero((settings.direction != 0) | settings.exact))
        # A scorer predicts training rows whose labels were too rare to be levels. That needs no warning.
        quiet = warnings.catch_warnings(action="ignore", category=UnseenLevelWarning)
        with progress(self.verbose) as report, quiet if settings.scorer else nullcontext():
            words = WordColumns(rows, np.flatnonzero(np.isinf(settings.factor)))
            tuned = tune(words.rows, words.settings(settings), report)
        # The earlier fit is cleared only now, so that a fit that fails leaves it whole.
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        self.path_, self.best_params_ = words.path(tuned.path), words.parameters(tuned.parameters)
        self.n_features_in_ = table.shape[1]
        if table.names is not None:
            self.feature_names_in_ = np.array(table.names, dtype=object)
        is_excluded = np.isinf(settings.factor)
        if settings.columns is not None:
            is_excluded |= ~settings.with_groups(settings.columns)
        self.column_reasons_ = column_reasons(rows.table, weights, is_excluded)
        if rows.classes is not None:
            self.positive_index_ = rows.rarer_class()
        self._stand_at(tuned.path.best)
        self._remember_training(table, y, sample_weight, groups)
        self.background_ = Background.of(self.predictor_, self.path_.predictors, table, weights)
        self.histograms_ = learn_histograms(self.path_.predictors, table, weights, rows.groups)
        self._warn_of_trouble(settings.alpha, tuned.stationarity)
        return self

    def _read_rows(self, X: Any, y: Any, sample_weight: Any, groups: Any, offset: Any) -> LabelledRows:
        """The arguments of `fit`, checked, with y coded and the offsets as a finite matrix."""
        table = Table.of(X)
        checks.check_size(table.shape)
        weights = checks.check_weights(sample_weight, table.shape[0])
        target, classes, emphasis = self._read_target(y, weights)
        rows = replace(LabelledRows.of(table, groups=groups), y=target, classes=classes)
        if rows.n_groups == 1:
            raise ValueError("groups names a single group, so no rows are independent of the rest")
        family = self._family()
        offsets, weights = read_offsets(offset, target, weights, family, rows.n_outputs(family))
        return replace(rows, weights=weights, offset=offsets, class_weights=emphasis)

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

    def _check_offset_was_routed(self, offset: Any) -> None:
        """Say how a search can pass the offset to `score`, since by default it passes it only to `fit`."""
        if offset is None and self._fitted_predictor().has_offset:
            raise ValueError(
                "this model was fitted with an offset, so it needs `offset=` for these rows too. In "
                "scikit-learn's searches, first call sklearn.set_config(enable_metadata_routing=True)"
            )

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
            cause = "no column improved validation"
            if alpha != "cv":
                cause = f"alpha={self.alpha_:.3g} removes them all"
            if self.max_weights is not None:
                cause += f", or none is of use within max_weights={self.max_weights}"
            warnings.warn(f"the model is a constant and uses no column: {cause}", UserWarning, stacklevel=3)

    def at(self, index: int) -> Self:
        """Return a copy of the model at another point of `path_`, without calibration or certificate.

        Parameters
        ----------
        index : int
            The point, from dense to sparse. The fitted model is at `path_.best`.

        Returns
        -------
        estimator
        """
        check_is_fitted(self)
        if not isinstance(index, Integral) or not -len(self.path_) <= index < len(self.path_):
            raise IndexError(f"the path has points 0 to {len(self.path_) - 1}, not {index!r}")
        other = copy(self)
        other._stand_at(index)
        if other.predictor_ is not self.predictor_:
            training = {**self.best_params_.get("training", {}), "point": int(index) % len(self.path_)}
            other.best_params_ = {**self.best_params_, "training": training}
        other._forget_guarantees()
        return other

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """Predict each row's target.

        Parameters
        ----------
        X : table of shape (rows, columns)
            A frame is read by name and needs only the columns in use. An array needs them all.
        offset : array-like of shape (rows,) or (rows, outputs), optional
            The rows' offsets, or one number for all. It is needed if, and only if, `fit` had one.

        Returns
        -------
        ndarray of shape (rows,) or (rows, outputs)
            Predictions in the training target's shape, a column for each level of a list of quantiles, or
            a classifier's likeliest labels.
        """
        predictor = self._fitted_predictor()
        return predictor.decide(response(predictor, X, offset))

    def drift(self, X: Any) -> dict[str, float]:
        """Name the used columns whose distribution in these rows has moved from the training rows'.

        On rows that are drawn like the training ones, it is empty at least 95 times in 100.

        Parameters
        ----------
        X : table of shape (rows, columns)
            As for `predict`.

        Returns
        -------
        dict
            For each such column, the furthest first, the largest change in the share of rows that any range
            of its values or set of its labels holds. That runs from 0.02 to 1.
        """
        from normnet.report.drift import NO_HISTOGRAMS, Drift, distances

        predictor = self._fitted_predictor()
        drift = Drift(predictor, getattr(self, "histograms_", None))
        if not drift.is_measurable:
            raise ValueError(NO_HISTOGRAMS)
        drift.count(predictor.read(Table.of(X)))
        return distances(drift.moves()) or {}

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
        """Return which of the input columns the model uses. A feature group in use is listed whole.

        Parameters
        ----------
        indices : bool, default False
            Whether to return the columns' positions in place of a mask.

        Returns
        -------
        ndarray
            A flag for each input column, or the positions of those in use.
        """
        support = self._fitted_predictor().support
        return np.flatnonzero(support) if indices else support

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns that the model uses.

        Parameters
        ----------
        input_features : array-like of str, optional
            A name for each input column. If the training table had names, they must be the same.

        Returns
        -------
        ndarray of str
            Where there are no names, the columns are called x0, x1 and so on.
        """
        columns = self._fitted_predictor().table_columns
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

    def __init__(
        self, estimator: NormNet, X: Any, y: Any, sample_weight: Any, offsets: np.ndarray | None
    ) -> None:
        from sklearn.metrics import get_scorer

        scoring = estimator.scoring
        if not (isinstance(scoring, str) or callable(scoring)):
            raise ValueError(f"scoring must be None, a scorer's name or a scorer, not {scoring!r}")
        self.scorer, self.blank = get_scorer(scoring), clone(estimator)
        self.X, self.y = X.tocsr() if hasattr(X, "tocsr") else X, y
        # Equal weights change no score, and not every scorer takes any.
        is_weighted = sample_weight is not None and np.ptp(np.asarray(sample_weight, np.float64)) > 0
        self.weights, self.offsets = sample_weight if is_weighted else None, offsets

    def __call__(self, predictor: Predictor, rows: np.ndarray) -> float:
        model = copy(self.blank)
        model.predictor_, model.n_features_in_ = predictor, predictor.n_columns
        if self.offsets is not None:  # a scorer passes only X, so these rows' offsets are bound beforehand
            for name in (name for name in dir(type(model)) if name.startswith(("predict", "score"))):
                if method := getattr(model, name, None):
                    setattr(model, name, update_wrapper(partial(method, offset=self.offsets[rows]), method))
        extra = {} if self.weights is None else {"sample_weight": np.asarray(self.weights)[rows]}
        return float(self.scorer(model, _take(self.X, rows), _take(self.y, rows), **extra))


def _take(data: Any, rows: np.ndarray) -> Any:
    """These rows of a table or a target, in the form that the caller gave it."""
    if isinstance(data, dict):
        return {name: np.asarray(column)[rows] for name, column in data.items()}
    return data.take(rows) if isinstance(data, Table) else _safe_indexing(data, rows)
