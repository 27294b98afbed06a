"""The scikit-learn estimators. Importing them does not import Numba: only `fit` does."""

from normnet.estimators.loading import load
from normnet.estimators.models import NormNetClassifier, NormNetRegressor
from normnet.estimators.stability import stability_selection
from normnet.estimators.survival import NormNetSurvival

__all__ = ["NormNetClassifier", "NormNetRegressor", "NormNetSurvival", "load", "stability_selection"]
