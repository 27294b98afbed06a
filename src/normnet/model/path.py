"""The regularisation path, as an estimator reports it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from normnet.model.predictor import Predictor


@dataclass(frozen=True, eq=False)
class Path:
    """One entry per value of alpha, from the densest model to the sparsest."""

    alphas: np.ndarray
    predictors: tuple[Predictor, ...]  # compacted, and fitted to all training rows
    importances: np.ndarray  # (points, input columns), as `feature_importances_`
    errors: np.ndarray  # validation error; NaN where none was measured
    metric: str  # what `errors` holds, such as "RMSE" or "log loss"
    best: int  # the point that the estimator returned
    standard_errors: Any = None  # an array: that of each of `errors`, or NaN where none was measured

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
        return np.array([len(predictor.columns) for predictor in self.predictors])
