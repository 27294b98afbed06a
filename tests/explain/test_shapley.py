"""Shapley values against full enumeration, and what `explain` promises of them."""

from dataclasses import replace
from itertools import pairwise
from math import factorial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import sparse

import normnet
from normnet import NormNetClassifier, NormNetRegressor, PlainNetwork, Predictor, ResidualNetwork, report
from normnet.explain import explain, interactions
from normnet.model.families import Quantile
from normnet.network import add_networks
from normnet.report.reasons import Reasons
from normnet.storage import SavedModel


def enumerated(score, X, background):
    """Shapley values (rows, columns, outputs) from their definition, over every coalition."""
    d = X.shape[1]
    masks = (np.arange(2**d)[:, None] >> np.arange(d) & 1).astype(bool)
    shares = np.array([factorial(k) * factorial(d - 1 - k) / factorial(d) for k in range(d)])
    values = []
    for x in X:
        mixed = np.where(masks[:, None], x, background).reshape(-1, d)
        worth = score(mixed).reshape(2**d, len(background), -1).mean(axis=1)
        lacking = [np.flatnonzero(~masks[:, j]) for j in range(d)]
        values.append(
            [shares[masks[s].sum(axis=1)] @ (worth[s + 2**j] - worth[s]) for j, s in enumerate(lacking)]
        )
    return np.array(values)


def network(rng, d, hidden=(10, 5), outputs=1, activation="relu"):
    sizes = [d, *hidden, outputs]
    weights = [rng.normal(size=(b, a)) / np.sqrt(a) for a, b in pairwise(sizes)]
    return PlainNetwork(weights, [rng.normal(0, 0.3, len(w)) for w in weights], activation)


def error(predictor, X, background, score=None):
    truth = enumerated(score or predictor.scores, X, background)
    e = explain(predictor, X, background)
    total = (e.base_values + e.values.sum(axis=1)).reshape(len(X), -1)
    np.testing.assert_allclose(total, (score or predictor.scores)(X), atol=1e-10)
    return np.linalg.norm(e.values.reshape(truth.shape) - truth) / np.linalg.norm(truth)


def test_a_dozen_interacting_columns_are_within_five_percent():
    rng = np.random.default_rng(0)
    predictor = Predictor.of_network(network(rng, 12, (16, 8)))
    assert error(predictor, *np.split(rng.normal(size=(20, 12)), [8])) < 0.05


@pytest.mark.parametrize("kind", ["tanh", "residual", "limits", "limited line", "quantiles", "many rows"])
def test_other_models_and_backgrounds_are_within_five_percent(kind):
    rng = np.random.default_rng(1)
    plain = add_networks([network(rng, 5, outputs=2), network(rng, 5, (), 2)])
    blocks = [rng.normal(size=(4, 4)) / 2] * 2
    predictor = {
        "mixed": Predictor.of_network(network(rng, 5, activation=("tanh", "relu"))),
        "tanh": Predictor.of_network(network(rng, 5, activation="tanh")),
        "residual": Predictor.of_network(
            ResidualNetwork(rng.normal(size=(4, 5)), blocks, blocks, np.ones(4))
        ),
        "limits": Predictor.of_network(plain, y_scale=3.0, y_center=1.0, y_low=0.0, y_high=4.0),
        "limited line": Predictor.of_network(network(rng, 5, ()), y_low=0.0),
        "quantiles": Predictor.of_network(plain, family=Quantile((0.1, 0.9))),
        "many rows": Predictor.of_network(network(rng, 5)),
    }[kind]
    X, background = rng.normal(size=(10, 5)), rng.normal(size=(2500 if kind == "many rows" else 20, 5))
    assert error(predictor, X, background, predictor.predict if kind == "quantiles" else None) < 0.05


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 5), st.sampled_from([1, 7, 300]))
def test_additive_effects_and_pairs_are_exact(seed, d, n):
    rng = np.random.default_rng(seed)
    hinges = PlainNetwork([np.eye(d), rng.normal(size=(1, d))])
    parts = [network(rng, d, ()), hinges]
    if n < 300:
        parts.append(PlainNetwork([np.eye(1, d) + np.eye(1, d, 1), [[2.0]]]))
    predictor = Predictor.of_network(add_networks(parts))
    assert error(predictor, rng.normal(size=(3, d)), rng.normal(size=(n, d))) < 1e-9


@pytest.mark.parametrize("seed", range(12))
def test_rules_against_one_background_row_do_not_stop_by_chance(seed):
    rng = np.random.default_rng(seed)
    d = rng.integers(3, 8)
    signs = np.array([rng.permutation([1, 1, rng.choice([1, -1]), *rng.integers(0, 2, d - 3)]) for _ in "ab"])
    rules = PlainNetwork([signs, [[3, 0.5]]], [1 - (signs > 0).sum(axis=1), [0]])
    line = PlainNetwork([np.ones(d) / 4])
    assert error(Predictor.of_network(add_networks([rules, line])), np.ones((1, d)), np.zeros((1, d))) < 0.08


def test_a_rows_values_do_not_depend_on_the_call():
    rng = np.random.default_rng(2)
    predictor = Predictor.of_network(network(rng, 7))
    X, background = rng.normal(size=(2, 40, 7)) * (rng.random((2, 40, 7)) < 0.7)
    whole = explain(predictor, X, background)
    np.testing.assert_array_equal(whole.values, explain(predictor, X, background).values)
    alone = explain(predictor, sparse.csr_matrix(X[[17]]), sparse.csr_matrix(background))
    np.testing.assert_allclose(alone.values, whole[17].values, atol=1e-12)
    assert explain(predictor, X[:0], background).values.shape == (0, 7)


@pytest.mark.parametrize(
    ("hidden", "activation"),
    [((6,), "relu"), ((9, 4), "relu"), ((9, 4), "leaky_relu"), ((9, 4), ("leaky_relu", "relu"))],
)
def test_the_compiled_loop_gives_what_numpy_gives(monkeypatch, hidden, activation):
    rng = np.random.default_rng(3)
    dense = network(rng, 6, hidden, 2, activation)
    pruned = dense.with_parameters([w * (rng.random(w.shape) < 0.6) for w in dense.weights], dense.biases)
    predictor = Predictor.of_network(pruned, y_scale=[2.0, 3.0], y_low=-1.0)
    X, background = rng.normal(size=(2, 30, 6))
    expected = explain(predictor, X, background).values
    monkeypatch.setattr("normnet.explain.walks._WORTH_LOADING", 0)
    np.testing.assert_allclose(explain(predictor, X, background).values, expected, atol=1e-12)


def test_an_offset_goes_into_the_base_value():
    claims = Predictor.of_network(PlainNetwork([[[1.0, -1.0]]]), link="log", has_offset=True)
    X, offset = np.eye(2), np.log([0.5, 2])
    e = explain(claims, X, X, offset=offset)
    np.testing.assert_allclose(np.exp(e.base_values + e.values.sum(axis=1)), claims.predict(X, offset))
    with pytest.raises(ValueError, match="offset"):
        explain(claims, X, X)


@pytest.fixture(scope="module")
def loans():
    rng, n = np.random.default_rng(0), 300
    X = pd.DataFrame({"unused": rng.normal(size=n), "income": rng.lognormal(10, 0.5, n)})
    X["town"] = rng.choice(["a", "b", "c"], n)
    X["opened"] = np.datetime64("2020-01-01") + rng.integers(0, 900, n).astype("timedelta64[D]")
    risk = 3 * (10 - np.log(X["income"])) + 2 * (X["town"] == "b") + (X["opened"] > "2021-06-01")
    X.loc[::7, "income"] = np.nan
    return (
        X,
        risk,
        {"alpha": 0.003, "hidden": (6,), "selection": ["income", "town", "opened"], "random_state": 0},
    )


def test_a_fitted_model_explains_itself_after_saving(loans, tmp_path):
    X, risk, options = loans
    model = NormNetRegressor(**options).fit(X, risk)
    model.save(tmp_path / "m")
    e = normnet.load(tmp_path / "m").explain(X[["town", "opened", "income"]])
    np.testing.assert_array_equal(e.values, model.explain(X).values)
    np.testing.assert_allclose(e.base_values + e.values.sum(axis=1), model.predict(X), atol=1e-10)
    assert e.feature_names == list(X) and not e.values[:, 0].any()
    with_all_rows = model.explain(X, background=X).values
    assert np.linalg.norm(e.values - with_all_rows) < 0.15 * np.linalg.norm(with_all_rows)
    del model.background_
    with pytest.raises(ValueError, match="background="):
        model.explain(X)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:shap")
def test_classes_are_explained_and_drawn(loans):
    X, risk, options = loans
    model = NormNetClassifier(**options).fit(X, np.digitize(risk, [0, 2]))
    e = model.explain(X[:5])
    odds = np.exp(e.base_values + e.values.sum(axis=1))
    np.testing.assert_allclose(odds / odds.sum(axis=1, keepdims=True), model.predict_proba(X[:5]))
    ax = report.plot_waterfall(e, 1, output=2, top=2, ax=Figure().add_subplot()).axes[0]
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(e.values[1, :, 2].sum())
    assert ax.get_yticklabels()[-1].get_text() == "2 other columns"
    with pytest.raises(ValueError, match="one of the classes"):
        report.plot_waterfall(e, output="x")
    converted = e.to_shap()
    np.testing.assert_array_equal(converted[1, :, 2].values, e.values[1, :, 2])
    assert list(converted.feature_names) == list(X) and converted.display_data[1, 2] == X["town"][1]


def test_reasons_name_the_largest_values(loans):
    X, risk, options = loans
    model = NormNetClassifier(**options).fit(X, np.where(risk > 1, "refused", "granted"))
    values = model.explain(X).values
    reasons = Reasons(replace(model.to_saved(), positive=1), 5)(
        model.predictor_.read(X), model.predict_proba(X)
    )
    largest = np.abs(values).argmax(axis=1)
    assert reasons["reason_1_column"].tolist() == X.columns[largest].tolist() and "reason_4" not in reasons
    np.testing.assert_allclose(reasons["reason_1_effect"], values[np.arange(len(X)), largest])
    assert any(x.startswith("town = b raises the log odds of refused by ") for x in reasons["reason_1"])
    with pytest.raises(ValueError, match="fit it again"):
        Reasons(SavedModel(model.predictor_), 3)


def test_interactions_are_ranked_by_their_variance():
    # |a + b| - |a - b| is 2ab for signs, so these are 2 x0 x1 and x2 x3, beside an additive x4.
    pair = np.array([[1, 1], [-1, -1], [1, -1], [-1, 1]])
    first = np.vstack([np.kron(np.eye(2), pair) @ np.eye(4, 5), np.eye(5)[4]])
    predictor = Predictor.of_network(PlainNetwork([first, [[1, 1, -1, -1, 0.5, 0.5, -0.5, -0.5, 3]]]))
    X = np.random.default_rng(0).choice([-1.0, 1.0], (2000, 5))
    found = interactions(predictor, X)
    assert [x[:2] for x in found] == [("x0", "x1"), ("x2", "x3")]
    assert [x.strength for x in found] == pytest.approx([2, 1], rel=0.1)
    assert interactions(replace(predictor, network=PlainNetwork([np.ones(5)])), X) == []
    low, high = report.plot_interaction(predictor, X, "x0", "x1", Figure().add_subplot()).axes[0].lines
    assert [np.diff(line.get_ydata())[0] for line in (low, high)] == pytest.approx([-4, 4])
