"""A model file back into a fitted estimator."""

import numpy as np

from normnet.estimators.models import NormNetClassifier, NormNetRegressor
from normnet.estimators.persistence import SAVED_AS
from normnet.export import FilePath, read_model


def load(file: FilePath) -> NormNetRegressor | NormNetClassifier:
    """The fitted estimator that `save` or `normnet fit` wrote. Loading runs none of the file as code.

    Raises `normnet.export.ModelFileError`, a `ValueError`, for a file that is truncated, altered,
    from a newer normnet, or not a model.
    """
    saved = read_model(file)
    model = (NormNetRegressor if saved.predictor.classes is None else NormNetClassifier)(**saved.params)
    state = {name: getattr(saved, field) for name, field in SAVED_AS.items()}
    if saved.feature_names is not None:
        state["feature_names_in_"] = np.array(saved.feature_names, dtype=object)
    state |= {"n_features_in_": saved.predictor.n_columns, "notes_": saved.notes or None}
    model.__dict__.update({name: value for name, value in state.items() if value is not None})
    return model
