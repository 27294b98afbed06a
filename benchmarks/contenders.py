"""The six models of the comparison, at their defaults, and the encoding that all but normnet need."""

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

CATEGORIES = make_column_selector(dtype_include="category")


def encode(X, X_test):
    """Both frames with dates as seconds, other numbers as floats, and the rest as categoricals."""

    def convert(column):
        if column.dtype.kind == "M":
            return (column - column.min()) / pd.Timedelta(seconds=1)
        if column.dtype.kind in "biuf":
            return column.astype(float)
        return column.astype(str).where(column.notna(), "missing").astype("category")

    columns = pd.concat([X, X_test], ignore_index=True).items()
    whole = pd.DataFrame({name: convert(column) for name, column in columns})
    return whole[: len(X)], whole[len(X) :]


def normnet(X, classify, seed=0, threads=1):
    from normnet import NormNetClassifier, NormNetRegressor

    return (NormNetClassifier if classify else NormNetRegressor)(random_state=seed, n_jobs=threads)


def catboost(X, classify, threads=1):
    from catboost import CatBoostClassifier, CatBoostRegressor

    quiet = {"verbose": False, "allow_writing_files": False}
    kind = CatBoostClassifier if classify else CatBoostRegressor
    return kind(cat_features=CATEGORIES(X), thread_count=threads, **quiet)


def lightgbm(X, classify, threads=1):
    from lightgbm import LGBMClassifier, LGBMRegressor

    return (LGBMClassifier if classify else LGBMRegressor)(n_jobs=threads, verbose=-1)


def ebm(X, classify):
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    return (ExplainableBoostingClassifier if classify else ExplainableBoostingRegressor)(n_jobs=1)


def realmlp(X, classify):
    """RealMLP-TD. It takes no gaps, and its classifier needs two options to aim at log loss."""
    import torch
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    torch.set_num_threads(1)
    network = RealMLP_TD_Regressor
    settings = {"device": "cpu", "n_threads": 1, "random_state": 0}
    if classify:
        network = RealMLP_TD_Classifier
        settings |= {"val_metric_name": "cross_entropy", "use_ls": False}
    filled = ColumnTransformer([("labels", "passthrough", CATEGORIES)], remainder=fill_gaps())
    return make_pipeline(filled.set_output(transform="pandas"), network(**settings))


def linear(X, classify):
    """Ridge or ridge logistic regression, with a validated penalty, on dummies and standardised numbers."""
    inputs = dummies_and_numbers(min_frequency=2)
    if classify:
        strengths = np.geomspace(1e-3, 100, 8)
        return make_pipeline(
            inputs, LogisticRegressionCV(Cs=strengths, cv=3, scoring="neg_log_loss", max_iter=300)
        )
    return make_pipeline(inputs, RidgeCV(np.geomspace(0.01, 10_000, 13)))


def dummies_and_numbers(min_frequency):
    dummies = OneHotEncoder(min_frequency=min_frequency, handle_unknown="ignore", sparse_output=False)
    numbers = make_pipeline(fill_gaps(), StandardScaler())
    return ColumnTransformer([("labels", dummies, CATEGORIES)], remainder=numbers)


def fill_gaps():
    return SimpleImputer(add_indicator=True)


# Each model's name in print, and the function that makes it for a training frame.
MODELS = {
    "normnet": ("normnet", normnet),
    "catboost": ("CatBoost", catboost),
    "lightgbm": ("LightGBM", lightgbm),
    "ebm": ("EBM", ebm),
    "realmlp": ("RealMLP", realmlp),
    "linear": ("Linear", linear),
}
