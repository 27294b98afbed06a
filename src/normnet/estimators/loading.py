"""A model file back into a fitted estimator."""

from typing import Any

import numpy as np

from normnet.estimators.models import NormNetClassifier, NormNetRegressor
from normnet.estimators.persistence import SAVED_AS
from normnet.estimators.survival import NormNetSurvival
from normnet.storage import FilePath, read_model


def load(file: FilePath) -> NormNetRegressor | NormNetClassifier | NormNetSurvival:
    """Read a model file of this or any earlier release as a fitted estimator, running none of it as code.

    Parameters
    ----------
    file : str or path
        A file that an estimator's `save` or `normnet fit` wrote.

    Returns
    -------
    estimator
        An estimator of the kind that was saved, with its parameters and fitted attributes.

    Raises
    ------
    normnet.export.ModelFileError
        A `ValueError`, if the file is truncated, altered, from a newer normnet, or not a model.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(50, 2))
    >>> model = NormNetRegressor(alpha=0.01, hidden=(), random_state=0).fit(X, X[:, 0])
    >>> model.save("line.normnet")
    >>> np.array_equal(load("line.normnet").predict(X), model.predict(X))
    True
    """
    saved = read_model(file)
    kind: Any = NormNetRegressor if saved.predictor.classes is None else NormNetClassifier
    if saved.predictor.family.is_censored:
        kind = NormNetSurvival
    model = kind(**saved.params)
    state = {name: getattr(saved, field) for name, field in SAVED_AS.items()}
    if saved.feature_names is not None:
        state["feature_names_in_"] = np.array(saved.feature_names, dtype=object)
    if saved.predictor.classes is None:
        del state["positive_index_"]
    state |= {"n_features_in_": saved.predictor.n_columns, "notes_": saved.notes or None}
    model.__dict__.update({name: value for name, value in state.items() if value is not None})
    return model
