"""The two estimators."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import accuracy_score, d2_pinball_score, r2_score
from sklearn.utils import Tags

from normnet import checks
from normnet.estimators.base import NormNet
from normnet.estimators.docstrings import with_shared_docs
from normnet.model import cells
from normnet.model.families import FAMILIES, Family
from normnet.model.survival import is_censored
from normnet.solver.predicting import response


@with_shared_docs
@dataclass(repr=False, eq=False, kw_only=True)
class NormNetRegressor(RegressorMixin, NormNet):
    """A small sparse network for regression, which tunes itself and names the columns that it uses.

    On standardised columns and target each network minimises, like scikit-learn's `Lasso`,

        mean of |y - network(x)|^2 / 2  +  alpha * penalty(network)

    or the same with another `loss`, so `alpha` is glmnet's lambda. X may be an array, a sparse matrix, or a
    pandas or polars frame with text, dates and gaps. Parameters name columns by name or by position.

    Parameters
    ----------
    alpha : {"cv", "noise", "theory"} or float, default "cv"
        The penalty's strength. "cv" predicts best: it validates a large teacher, and trains the network
        on that teacher's scores. The others train on y itself. "noise" sets alpha at the estimated
        effective noise, for few false columns, and "theory" takes the papers' own value.
    loss : {"squared", "huber", "poisson", "gamma", "tweedie", "quantile"}, default "squared"
        "poisson" (counts), "gamma" (positive amounts) and "tweedie" (amounts with zeros) have a log link.
        "huber" is linear beyond half a robust standard deviation of y.
    power : float, default 1.5
        The Tweedie loss's variance power, from 1 (Poisson) to 2 (gamma).
    quantile : float or list of float, default 0.5
        The quantile loss's level. An increasing list gives a column for each, and they never cross.
    noise_level : float, optional
        The noise's standard deviation, which alpha="theory" needs.
    {parameters}

    Attributes
    ----------
    {attributes}
    {guarantees}

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = {"area": rng.uniform(30, 150, 200), "age": rng.uniform(0, 50, 200)}
    >>> price = 3 * X["area"] - X["age"] + rng.normal(0, 5, 200)
    >>> model = NormNetRegressor(monotonic_cst={"area": 1}, random_state=0).fit(X, price)
    >>> model.get_feature_names_out().tolist()
    ['area', 'age']
    >>> model.score(X, price) > 0.95
    True
    """

    loss: str = "squared"
    power: float = 1.5
    quantile: Any = 0.5
    noise_level: float | None = None

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Return R² of the predictions or, for quantiles, D² of the pinball loss. The best is 1.

        Parameters
        ----------
        X, offset
            As for `predict`.
        y : array-like of shape (rows,) or (rows, outputs)
            The true targets.
        sample_weight : array-like of shape (rows,), optional
            The rows' weights in the score.

        Returns
        -------
        float
            The share of the best constant's loss that the model removes, averaged over outputs or levels.
        """
        self._check_offset_was_routed(offset)
        predicted, family = self.predict(X, offset=offset), self.predictor_.family
        if not family.quantiles:
            return float(r2_score(y, predicted, sample_weight=sample_weight))
        pairs = zip(family.quantiles, predicted.reshape(len(predicted), -1).T, strict=True)
        shares = [d2_pinball_score(y, own, sample_weight=sample_weight, alpha=level) for level, own in pairs]
        return float(np.mean(shares))

    def _family(self) -> Family:
        from normnet.estimators.parameters import read_family

        return read_family(self.get_params(deep=False))

    def _read_target(self, y: Any, weights: np.ndarray) -> tuple[np.ndarray, None, np.ndarray]:
        if isinstance(y, np.ndarray) and is_censored(y):
            raise ValueError("y is a record array of times and events, which NormNetSurvival fits")
        target, family = checks.check_targets(y, len(weights)), self._family()
        family.check(target[weights > 0])
        is_flat = np.asarray(y).ndim == 1
        if family.quantiles:
            if target.shape[1] > 1:
                raise ValueError(f"loss 'quantile' takes one target, but y has {target.shape[1]} columns")
            is_flat &= np.ndim(self.quantile) == 0  # a list of levels gives a column each
        return target[:, 0] if is_flat else target, None, np.ones(len(weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.loss != "quantile"
        tags.target_tags.positive_only = any(
            self.loss == name for name, x in FAMILIES.items() if x.link.takes_exposure
        )
        return tags


@with_shared_docs
@dataclass(repr=False, eq=False, kw_only=True)
class NormNetClassifier(ClassifierMixin, NormNet):
    """A small sparse network for classes, which tunes itself and names the columns that it uses.

    On standardised columns each network minimises

        mean cross entropy  +  alpha * penalty(network)

    so `alpha` is glmnet's lambda. X may be an array, a sparse matrix, or a pandas or polars frame with text,
    dates and gaps. Parameters name columns by name or by position. With two classes there is one score, the
    log odds of `classes_[1]`.

    Parameters
    ----------
    alpha : {"cv", "noise"} or float, default "cv"
        The penalty's strength. "cv" predicts best: it validates a large teacher, and trains the network
        on that teacher's scores. The others train on y itself. "noise" sets alpha at the estimated
        effective noise, for few false columns.
    class_weight : "balanced" or dict, optional
        A weight for each label, which multiplies its rows' weights. "balanced" makes the classes equal.
    {parameters}

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    positive_index_ : int
        Of two classes, the index of the one that reports and reasons are about: the rarer in training.
    {attributes}
    {guarantees}

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> model = NormNetClassifier(random_state=0).fit(X, np.where(X[:, 0] > 0, "yes", "no"))
    >>> model.predict([[2, 0, 0], [-2, 0, 0]]).tolist()
    ['yes', 'no']
    """

    __metadata_request__predict_proba: ClassVar = {"offset": True}
    __metadata_request__predict_log_proba: ClassVar = {"offset": True}

    class_weight: Any = None

    @property
    def classes_(self) -> Any:
        """The labels, sorted."""
        return self._fitted_predictor().classes

    def predict_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """Predict each row's class probabilities.

        Parameters
        ----------
        X, offset
            As for `predict`. With two classes an offset adds to the log odds of the second.

        Returns
        -------
        ndarray of shape (rows, classes)
            The columns are in the order of `classes_`.
        """
        return response(self._fitted_predictor(), X, offset)

    def predict_log_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """Predict the logarithms of each row's class probabilities.

        Parameters
        ----------
        X, offset
            As for `predict_proba`.

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, offset=offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Return the share of the rows whose label is predicted correctly.

        Parameters
        ----------
        X, offset
            As for `predict`.
        y : array-like of shape (rows,)
            The true labels.
        sample_weight : array-like of shape (rows,), optional
            The rows' weights in the score.

        Returns
        -------
        float
        """
        self._check_offset_was_routed(offset)
        return float(accuracy_score(y, self.predict(X, offset=offset), sample_weight=sample_weight))

    def _read_target(self, y: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        self._refuse_theory()
        classes, codes = _read_labels(y, len(weights))
        emphasis = _class_weights(self.class_weight, classes, codes, weights)[codes]
        # A class whose rows all have weight 0 was removed with them.
        present = np.bincount(codes, weights * emphasis) > 0
        if present.sum() < 2:
            raise ValueError(
                f"a classifier needs at least 2 classes, but y has {present.sum()} class with any weight"
            )
        return (np.cumsum(present) - 1)[codes], classes[present], emphasis


def _read_labels(y: Any, n: int) -> tuple[np.ndarray, np.ndarray]:
    labels = np.asarray(y)
    checks.check_length("y", labels, n)
    if labels.shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected; it is read as a vector"
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"y should be a 1d array of labels, not shape {labels.shape}")
    if labels.dtype.kind in "fc" and (checks.check_finite("y", labels) % 1).any():
        raise ValueError("Unknown label type: y is continuous. Use NormNetRegressor, or pass labels as text")
    different = cells.distinct(labels)[0]
    if labels.dtype.kind == "O" and any(map(cells.is_missing, different)):
        raise ValueError("y has a missing label (None, NaN or blank): drop those rows or name their class")
    if labels.dtype.kind == "O" and all(isinstance(label, Integral) for label in different):
        labels = np.array(labels.tolist())
    if len(different) > max(100, n / 2):
        raise ValueError(
            f"y has {len(different):,} different labels in {n:,} rows: is it a regression target or an ID?"
        )
    try:
        return np.unique(labels, return_inverse=True)
    except TypeError:
        raise ValueError("y mixes labels of different types, such as text and numbers") from None


def _class_weights(given: Any, classes: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if isinstance(given, str) and given == "balanced":
        totals = np.bincount(codes, weights)
        return np.divide(totals.sum() / np.count_nonzero(totals), totals, out=0 * totals, where=totals > 0)
    if given is not None and not isinstance(given, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict by label, not {given!r}")
    given, labels = given or {}, classes.tolist()
    # A fold may lack a class, so an unknown label is an error only if it could be a misspelt known one.
    if set(given) - set(labels) and set(labels) - set(given):
        raise ValueError(
            f"class_weight names {sorted(set(given) - set(labels), key=str)}, but y's classes are {labels}"
        )
    return np.array(
        [checks.check_number(f"class_weight[{x!r}]", given.get(x, 1.0)) for x in labels], np.float64
    )
