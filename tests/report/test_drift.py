"""Drift is quiet on rows like the training ones, finds real moves, and saves no training row."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import normnet
from normnet import NormNetRegressor, PlainNetwork, Predictor
from normnet.model import Features, Table
from normnet.model.histograms import learn_histograms
from normnet.model.kinds import learn_columns
from normnet.report.drift import Drift, p_of_shares


def table(rng, n, groups=None):
    """Every kind of column. With groups, the last three are the same within each."""
    shared = np.arange(n) if groups is None else groups
    return {
        "size": rng.lognormal(size=n) + 0.5 * rng.normal(size=n)[shared],
        "claims": rng.poisson(0.2, n) * 1.0,
        "shop": "shop " + rng.zipf(1.4, n).clip(max=999).astype(str).astype(object),
        "sold": np.datetime64("2020-01-01") + rng.integers(0, 900, n)[shared],
        "survey": np.where(rng.random(n) < 0.2, np.nan, rng.integers(1, 9, n))[shared],
        "town": rng.choice(["Bath", "Köln", "Rome"], n)[shared],
    }


def summarised(X, weights=None, groups=None):
    """A predictor that reads every column, and its histograms."""
    X = Table(X)
    weights, d = np.ones(X.shape[0]) if weights is None else weights, X.shape[1]
    columns = learn_columns(X, weights)
    predictor = Predictor(columns, Features.of(range(d)), PlainNetwork([np.ones(d)]), d, X.names is not None)
    return predictor, learn_histograms([predictor], X, weights, groups)


def moves(model, X):
    drift = Drift(*model)
    drift.count(model[0].read(Table(X)))
    return drift.moves()


def test_the_p_values_are_close_to_fishers():
    for a, m, b, n in [(3, 3, 10, 1000), (30, 100, 10, 100), (5, 50, 0, 400), (2, 200, 40, 300)]:
        exact = 2 * min(stats.fisher_exact([[a, m - a], [b, n - b]], side)[1] for side in ("less", "greater"))
        assert 0.7 < p_of_shares(a / m, m, b / n, n) / exact < 4


@pytest.mark.parametrize(("n_old", "n_new"), [(25, 3000), (2000, 3), (300, 300)])
def test_rows_like_the_training_ones_are_quiet(n_old, n_new):
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(60):
        old = table(rng, n_old)
        alarms += bool(moves(summarised(old, np.exp(old["claims"])), table(rng, n_new)))
    assert alarms <= 4


@pytest.mark.parametrize(("n_old", "n_new"), [(8, 100), (60, 2)])
def test_new_groups_like_the_training_ones_are_quiet(n_old, n_new):
    rng, alarms, unaware = np.random.default_rng(0), 0, 0
    for _ in range(40):
        old, new = (np.repeat(np.arange(n), rng.integers(2, 40, n)) for n in (n_old, n_new))
        X, later = table(rng, len(old), old), table(rng, len(new), new)
        alarms += bool(moves(summarised(X, groups=old), later))
        unaware += bool(moves(summarised(X), later))
    assert alarms <= 3 and unaware > 20


def test_many_columns_share_the_false_alarms():
    rng = np.random.default_rng(0)
    draws = [moves(summarised(rng.normal(size=(100, 200))), rng.normal(size=(100, 200))) for _ in range(6)]
    assert sum(map(bool, draws)) <= 1


def test_a_table_of_counts_stands_for_its_rows_too():
    x, counts = np.arange(200.0), 1 + 20 * (np.arange(200) < 50)
    model = summarised({"x": x}, counts * 1.0)
    assert not moves(model, {"x": x}) and not moves(model, {"x": np.repeat(x, counts)})
    assert moves(model, {"x": x + 80})


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("size", lambda x: x + 0.6, "of the rows"),
        ("size", lambda x: 1 + (x - 1) * 2, "of the rows"),
        ("size", lambda x: np.where(np.arange(len(x)) % 12, x, np.nan), "missing in 8.5% of the rows"),
        ("claims", lambda x: x * 100, "above"),
        ("survey", np.nan_to_num, "missing in 0.0%"),
        ("sold", lambda x: x + 900, "after 2022-0"),
        ("town", lambda x: np.where(np.arange(len(x)) % 20, x, "Oslo"), "an unseen label in 5.0%"),
        ("town", lambda x: np.where(np.arange(len(x)) % 4, x, "Rome"), "'Rome' in"),
        ("shop", lambda x: np.where(np.arange(len(x)) % 3, x, "new"), "an unseen label"),
    ],
)
def test_a_moved_column_is_named_with_what_changed(name, change, words):
    rng = np.random.default_rng(1)
    model, new = summarised(table(rng, 2000)), table(rng, 400)
    found = moves(model, new | {name: change(new[name])})
    assert list(found) == [name] and words in found[name].change


def test_the_distance_is_the_share_of_rows_that_moved_and_three_rows_can_show_a_unit():
    rng = np.random.default_rng(0)
    model = summarised({"x": rng.normal(10, 1, 50_000)})
    assert moves(model, {"x": rng.normal(11, 1, 50_000)})["x"].distance == pytest.approx(
        2 * stats.norm.cdf(0.5) - 1, abs=0.015
    )
    assert moves(model, {"x": [9000, 10_000, 11_000]})["x"].distance > 0.99
    assert not moves(model, {"x": rng.normal(10.035, 1, 500_000)})  # provable, but negligible


def test_blocks_sparse_rows_and_single_precision_count_alike():
    rng = np.random.default_rng(0)
    old, new = (rng.choice([-0.1, 0, 0, 0.1, 0.7], (600, 3)) for _ in range(2))
    new[:, 1] *= -1
    model = summarised(old)
    assert summarised(sparse.csr_array(old))[1] == model[1]
    blocks = Drift(*model)
    for part in np.array_split(new, 7):
        blocks.count(part)
    assert list(blocks.moves()) == ["x1"]
    assert blocks.moves() == moves(model, sparse.csr_array(new)) == moves(model, new.astype(np.float32))


def test_values_that_differ_by_rounding_are_not_told_apart():
    x = np.tile([0.1, 0.1 + 0.2, 0.3, 0.5], 100)
    assert not moves(summarised({"x": x}), {"x": x.round(6)})


def test_a_very_sparse_matrix_is_summarised_from_a_sample():
    X = sparse.random(20_000, 30, density=0.002, format="csr", random_state=0)
    model, new = summarised(X), X[:500].tolil()
    assert model[1][0].n_rows == 2000 and not moves(model, X)
    new[:40, 3] = 1.0
    assert list(moves(model, new)) == ["x3"]


def test_the_histograms_point_to_no_row_or_group():
    rng, groups = np.random.default_rng(0), np.arange(400) // 10
    X = {
        "pay": np.append(rng.lognormal(size=399), 1e9),
        "prize": np.append(np.zeros(399), 123_456),
        "weight": rng.normal(size=40)[groups],
        "name": np.where(groups == 0, "Ada", np.where(groups % 2, "x", "y")),
    }
    *numbers, name = summarised(X, groups=groups)[1]
    assert name.labels == ("x", "y")
    for histogram in numbers:
        x = X[histogram.name]
        assert not np.isin(histogram.edges, x).any() and max(histogram.edges) < 100
        beyond = [groups[x < histogram.edges[0]], groups[x > histogram.edges[-1]]]
        assert all(len(set(members)) >= 5 or not len(members) for members in beyond)


def test_an_estimator_keeps_its_histograms_in_its_file_and_along_its_path(tmp_path):
    rng = np.random.default_rng(0)
    X, new = (pd.DataFrame(table(rng, 400)).drop(columns="shop") for _ in range(2))
    model = NormNetRegressor(hidden=(), max_features=2, random_state=0).fit(X, X["size"] + X["claims"])
    model.save(tmp_path / "m.normnet")
    assert model.drift(new) == {}
    moved = new.assign(size=new["size"] * 3, survey=0.0)  # the model does not use the survey
    assert list(model.drift(moved)) == ["size"]
    assert normnet.load(tmp_path / "m.normnet").drift(moved) == model.drift(moved)
    assert set(model.at(-1).drift(moved)) <= {"size"}
    with pytest.raises(ValueError, match="no rows"):
        model.drift(new[:0])


def test_a_model_of_an_earlier_release_says_that_it_has_no_summaries(request):
    model = normnet.load(request.config.rootpath / "tests/export/version_1/regressor.normnet")
    with pytest.raises(ValueError, match="no summaries"):
        model.drift(np.zeros((3, model.n_features_in_)))
