"""The saved background follows the training table, and holds none of its rows."""

import numpy as np
import pytest
from scipy import sparse

import normnet
from normnet import NormNetRegressor, PlainNetwork, Predictor
from normnet.explain import explain
from normnet.model import Background, Column, Features, Table


def summary_of(X, weights=None):
    predictor = Predictor.of_network(PlainNetwork([np.ones((1, X.shape[1]))]))
    background = Background.of(predictor, (), Table(X), np.ones(X.shape[0]) if weights is None else weights)
    return background and background.read(predictor)


@pytest.mark.parametrize("n", [5, 23, 160, 2000])
def test_it_keeps_the_means_and_no_cell_of_any_row(n):
    X = np.random.default_rng(n).lognormal(size=(n, 4))
    rows = summary_of(X)
    assert len(rows) == min(32, n // 5)
    np.testing.assert_allclose(rows.mean(axis=0), X.mean(axis=0))
    assert np.abs(rows[:, None] - X).min() > 1e-9
    np.testing.assert_allclose(summary_of(sparse.csr_matrix(X)), rows)


def test_it_keeps_correlations_gaps_and_weights():
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 2000))
    rows = summary_of(np.column_stack([a, 0.1 * b - a, np.where(c > 0, b, np.nan)]))
    assert np.corrcoef(rows[:, 0], rows[:, 1])[0, 1] < -0.9
    assert np.isnan(rows[:, 2]).sum() == round(32 * np.mean(c <= 0))
    weights = np.where(a > 0, 3.0, 0.5)
    assert summary_of(a[:, None], weights).mean() == pytest.approx(np.average(a, weights=weights))


def test_a_heavy_row_or_a_tiny_table_is_not_given_away():
    X = np.random.default_rng(0).normal(size=(200, 3))
    assert np.abs(summary_of(X, np.r_[1e6, np.ones(199)]) - X[0]).min() > 1e-9
    assert summary_of(X[:4]) is None


def test_it_is_saved_and_serves_every_point_of_the_path(tmp_path):
    rng = np.random.default_rng(0)
    X = {"town": rng.choice(["a", "b", "c"], 320, p=[0.5, 0.25, 0.25]), "x": rng.normal(size=320)}
    y = X["x"] + 2 * (X["town"] == "b") + rng.normal(size=320)
    NormNetRegressor(hidden=(), random_state=0).fit(X, y).save(tmp_path / "m")
    model = normnet.load(tmp_path / "m")
    assert model.path_.standard_errors.shape == model.path_.errors.shape
    for predictor in model.path_.predictors:
        mean = predictor.scores(model.background_.read(predictor)).mean()
        assert mean == pytest.approx(predictor.predict(X).mean(), abs=0.08)


@pytest.mark.parametrize("is_hidden", [False, True])
def test_rare_levels_gaps_and_values_count_in_the_base_value(is_hidden):
    rng, n = np.random.default_rng(0), 20_000
    X = {
        "plan": rng.choice(["gold", "plain", "vip"], n, p=[0.001, 0.987, 0.012]),
        "x": np.where(rng.random(n) < 0.005, np.nan, rng.normal(size=n)),
        "claims": rng.choice([0, 1, 2], n, p=[0.98, 0.016, 0.004]),
    }
    columns = Column("plan", 0, "category", ("gold", "plain", "vip")), Column("x", 1), Column("claims", 2)
    inputs = {"level": [0, 2, -1, -1, -1], "low": [0, 0, 0, 2.5, 1], "high": [1, 1, 0, 9, 2]}
    features = Features.of([0, 0, 1, 1, 2], center=[0, 0, 0, 2.5, 1], fill=[0, 0, 1, 0, 0], **inputs)
    weights = [[[500, 100, 200, 300, 100]], *[[[1]]] * is_hidden]
    predictor = Predictor(columns, features, PlainNetwork(weights), 3, by_name=True)
    e = explain(predictor, X, Background.of(predictor, (), Table(X), np.ones(n)))
    np.testing.assert_allclose(e.base_values + e.values.sum(axis=1), predictor.predict(X), atol=1e-9)
    assert np.abs(e.values.mean(axis=0)).max() < 0.05 < predictor.predict(X).mean() / 50
