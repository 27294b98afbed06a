import numpy as np
import pandas as pd
import pytest

from normnet import NormNetRegressor
from normnet.fit.selection.elimination import eliminate


def test_columns_are_kept_by_the_variance_that_they_explain(prepared, rng):
    # The wave is steep, but explains half as much as the line or as either half of the product.
    X = rng.normal(size=(400, 6))
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] + 0.3 * rng.normal(size=400)
    data = prepared(X, y)
    assert eliminate(data, data.usable, 3).tolist() == [0, 1, 3]


@pytest.mark.filterwarnings("ignore:the model is a constant")
def test_a_limit_on_columns_does_not_make_noise_look_like_signal(rng):
    X, y = rng.normal(size=(1200, 1000)), rng.normal(size=1200)
    for seed in range(3):
        rows = np.s_[60 * seed : 60 * seed + 150]
        model = NormNetRegressor(max_features=30, random_state=seed).fit(X[rows], y[rows])
        assert model.score(X[300:], y[300:]) > -0.1
        assert model.path_.errors.min() > 0.85 * model.path_.errors[-1]


def test_a_limit_on_columns_is_used_up_where_many_weak_ones_matter(rng):
    signal = rng.normal(size=1100)
    X = rng.normal(size=(1100, 2000))
    X[:, :200] += 0.5 * signal[:, None]
    model = NormNetRegressor(max_features=80, random_state=0).fit(X[:100], signal[:100])
    assert 50 < model.get_support().sum() <= 80
    assert model.score(X[100:], signal[100:]) > 0.85


def test_a_fine_curve_and_a_long_category_outrank_a_weaker_line(prepared, rng):
    X = pd.DataFrame(rng.uniform(-1, 1, (4000, 3)), columns=["line", "wave", "idle"])
    codes = rng.integers(400, size=4000)
    y = X.line + 2 * np.sin(12 * X.wave) + 2 * rng.normal(size=400)[codes] + 0.3 * rng.normal(size=4000)
    data = prepared(X.assign(town=[f"t{k}" for k in codes]), y)
    assert eliminate(data, data.usable, 2).tolist() == [1, 3]
