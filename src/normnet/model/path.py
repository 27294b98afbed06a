"""The path of ever smaller models, as an estimator reports it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from normnet.model.predictor import Predictor


@dataclass(frozen=True, eq=False)
class Path:
    """A fitted estimator's `path_`: an entry for each model, from the largest to the smallest.

    Each model has about half the weights of the one before. With `alphas`, there is one for each value.

    Attributes
    ----------
    alphas : ndarray
        The penalty's strength at each point.
    predictors : tuple of Predictor
        The models, compacted and fitted to all training rows. The estimator's `at` returns one for use.
    importances : ndarray of shape (points, input columns)
        Each model's `feature_importances_`.
    errors, standard_errors : ndarray
        Estimates of the error on new rows, or NaN without validation. A pruned model's is the validation
        error of the model that it stems from, plus the loss by which it differs from that one. With
        `alphas` or `scoring`, each point is validated itself.
    metric : str
        What `errors` holds, such as "RMSE", "log loss" or "minus the score".
    best : int
        The point that `fit` chose.
    n_weights, n_features : ndarray
        The numbers of weights and of input columns that each model uses.
    """

    alphas: np.ndarray
    predictors: tuple[Predictor, ...]
    importances: np.ndarray
    errors: np.ndarray
    metric: str
    best: int
    standard_errors: Any = None

    def __post_init__(self) -> None:
        if self.standard_errors is None:
            object.__setattr__(self, "standard_errors", np.full(len(self.alphas), np.nan))

    def __len__(self) -> int:
        return len(self.alphas)

    @property
    def n_weights(self) -> np.ndarray:
        return np.array([predictor.n_weights for predictor in self.predictors])

    @property
    def n_features(self) -> np.ndarray:
        return np.array([len(predictor.table_columns) for predictor in self.predictors])
