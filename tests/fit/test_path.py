"""Each point of the path is a model worth using."""

import numpy as np
import pandas as pd
import pytest

from normnet import NormNetRegressor


def test_a_point_errs_by_what_its_missing_columns_explained(rng):
    n, effects = 4000, 2 * rng.normal(size=100)
    level, (a, b) = rng.integers(100, size=n), rng.normal(size=(2, n))
    X = pd.DataFrame({"level": pd.Categorical(level), "a": a, "b": b})
    terms = np.column_stack([effects[level], np.sign(a), 0.4 * b])
    y = terms.sum(axis=1) + 0.3 * rng.normal(size=n)
    model = NormNetRegressor(random_state=0).fit(X[:2000], y[:2000])
    assert set(model.path_.n_features) == {1, 2, 3}
    for i, (count, validated) in enumerate(zip(model.path_.n_features, model.path_.errors, strict=True)):
        least = np.sqrt(terms[:, count:].var(axis=0).sum() + 0.3**2)  # the columns leave from the last
        error = np.sqrt(np.mean(np.square(model.at(i).predict(X[2000:]) - y[2000:])))
        assert error == pytest.approx(least, rel=0.25)
        assert validated == pytest.approx(error, rel=0.15)
