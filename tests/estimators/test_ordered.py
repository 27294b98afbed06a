"""Ordered categories and yes/no columns, and monotone quantiles."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import normnet
from normnet import NormNetRegressor

GRADES = ["none", "mild", "moderate", "severe", "critical"]


@pytest.fixture(scope="module")
def patients():
    """The outcome rises with the grade, but for a dip at the third. No row has the last."""
    rng = np.random.default_rng(0)
    rank, smokes, x = rng.integers(0, 4, 300), rng.random(300) < 0.4, rng.normal(size=300)
    X = pd.DataFrame({"grade": pd.Categorical.from_codes(rank, GRADES, ordered=True), "x": x})
    X["smokes"] = np.where(smokes, "Yes", "no")
    return X, np.array([0, 1.5, 1, 3])[rank] + x - smokes + 0.3 * rng.normal(size=300)


def along(model, X, name, values):
    return np.array([model.predict(X.assign(**{name: value})) for value in values])


@pytest.mark.parametrize("options", [{"hidden": ()}, {"hidden": (8,), "alpha": 1e-3}])
def test_an_ordered_or_yes_no_column_can_be_monotone(patients, options, tmp_path):
    X, y = patients
    model = NormNetRegressor(monotonic_cst={"grade": 1, "smokes": -1}, random_state=0, **options).fit(X, y)
    rises = np.diff(along(model, X, "grade", GRADES), axis=0)
    assert rises.min() > -1e-9
    np.testing.assert_allclose(rises.mean(axis=1), [1.25, 0, 1.75, 0], atol=0.25)
    assert np.diff(along(model, X, "smokes", ["no", "Yes"]), axis=0).mean() == pytest.approx(-1, abs=0.2)
    assert "severe" in model.formula()
    model.save(tmp_path / "m.normnet")
    loaded = normnet.load(tmp_path / "m.normnet")
    assert np.array_equal(loaded.predict(X), model.predict(X)) and loaded.predictor_.columns[0].ordered


@pytest.mark.parametrize("library", ["polars", "arrow"])
def test_other_libraries_orders_are_read(patients, library):
    X, y = patients
    enum = pl.Series(list(X.grade), dtype=pl.Enum(GRADES))
    table = pl.DataFrame({"grade": enum}) if library == "polars" else pa.table({"grade": pa.array(X.grade)})
    model = NormNetRegressor(1e-3, hidden=(), monotonic_cst=[1], random_state=0).fit(table, y)
    assert model.predictor_.columns[0].levels == tuple(GRADES)


def test_the_order_helps_where_levels_have_few_rows():
    rng = np.random.default_rng(0)
    rank, labels = rng.integers(0, 30, 150), [f"band {k}" for k in range(30)]
    y, errors = rank / 10 + rng.normal(size=150), []
    for ordered in (True, False):
        X = pd.DataFrame({"band": pd.Categorical.from_codes(rank, labels, ordered=ordered)})
        errors.append(np.std(NormNetRegressor(hidden=(), random_state=0).fit(X, y).predict(X) - rank / 10))
    assert errors[0] < 0.6 * errors[1]


def test_several_quantiles_can_be_monotone(patients):
    X, y = patients
    options = {"loss": "quantile", "quantile": [0.1, 0.9], "monotonic_cst": {"x": 1, "grade": 1}}
    model = NormNetRegressor(random_state=0, **options).fit(X, y)
    for name, values in (("grade", GRADES), ("x", np.linspace(-5, 5, 30))):
        predicted = along(model, X[:20], name, values)
        assert np.diff(predicted, axis=0).min() > -1e-9 and (predicted[-1] - predicted[0]).min() > 2
