import numpy as np
import pandas as pd
import pytest

from normnet import NormNetClassifier, NormNetRegressor


@pytest.fixture
def regressor():
    return lambda **parameters: NormNetRegressor(**{"random_state": 0, **parameters})


@pytest.fixture
def classifier():
    return lambda **parameters: NormNetClassifier(**{"random_state": 0, **parameters})


@pytest.fixture
def table():
    """y = 3 x0 + x1 + noise, among eight columns."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 8))
    return X, 3 * X[:, 0] + X[:, 1] + 0.3 * rng.normal(size=300)


@pytest.fixture
def frame():
    rng, n = np.random.default_rng(0), 500
    X = pd.DataFrame(
        {
            "size": rng.lognormal(size=n),
            "city": rng.choice(["Oslo", "Lima", "Pune"], n),
            "new": rng.random(n) < 0.5,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(700, size=n), "D"),
            "test": np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n)),
            "noise": rng.normal(size=n),
            "team": pd.Categorical(rng.integers(4, size=n)),
        }
    )
    y = (
        np.log(X["size"])
        + 2 * (X["city"] == "Lima")
        + X["new"]
        + 2 * (X["day"].dt.day_of_week > 4)
        + 2 * X["test"].isna()
    )
    return X, y + 0.2 * rng.normal(size=n)
