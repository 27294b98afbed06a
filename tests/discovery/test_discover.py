"""`normnet.discover` as a user calls it."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import normnet


def columns(seed, n=400, d=8):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, d)), rng.normal(size=n), rng


def found(result):
    return {result.feature_names[j] for j in np.flatnonzero(result.support)}


def test_curves_and_a_pure_product_are_found():
    X, noise, _ = columns(0)
    result = normnet.discover(X, np.abs(X[:, 0]) + np.sin(3 * X[:, 1]) + X[:, 2] * X[:, 3] + noise, fdr=0.001)
    assert found(result) == {"x0", "x1", "x2", "x3"}
    assert result.clusters.tolist() == list(range(8))
    assert "asymptotic" in str(result)


def test_a_product_of_three_columns_is_found():
    X, noise, _ = columns(1, 1000, 5)
    assert found(normnet.discover(X, X[:, :3].prod(axis=1) + noise / 5, fdr=0.001)) == {"x0", "x1", "x2"}


def test_a_stand_in_for_a_strong_effect_is_not_found():
    X, noise, _ = columns(2, 1000)
    X[:, 1] = X[:, 0] + 0.7 * X[:, 1]
    X[:, 2] += X[:, 0] ** 2
    assert found(normnet.discover(X, 3 * X[:, 0] + 2 * X[:, 0] ** 2 + noise, fdr=0.01)) == {"x0"}


def test_categories_dates_and_gaps():
    X, noise, rng = columns(3, 600, 3)
    frame = pd.DataFrame(
        {
            "gappy": np.where(rng.random(600) < 0.2, np.nan, X[:, 0]),
            "colour": rng.choice(["red", "green", "blue", None], 600),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 600), "D"),
            "idle": X[:, 1],
            "shape": rng.choice(list("abcdefgh"), 600),
            "same": 1.0,
            "id": [f"row {i}" for i in range(600)],
        }
    )
    y = 1.0 * frame["gappy"].isna() + (frame["colour"] == "red") + (frame["day"].dt.day_of_week > 4) + noise
    result = normnet.discover(frame, y, fdr=0.001)
    assert found(result) == {"gappy", "colour", "day"}
    assert result.tested.tolist() == [True] * 5 + [False] * 2
    assert result.p_values[5:].tolist() == [1, 1]
    assert "like an ID: same and id" in str(result)


def test_copies_recodings_and_dummies_are_tested_as_one():
    X, noise, rng = columns(4)
    town, kind = rng.integers(0, 12, 400), rng.integers(0, 3, 400)
    frame = pd.DataFrame(
        {
            "a": X[:, 0],
            "near a": X[:, 0] + X[:, 1] / 20,
            "exp a": np.exp(X[:, 0]),
            "town": [f"t{x}" for x in town],
            "region": [f"r{x % 3}" for x in town],
            **{f"kind {k}": 1.0 * (kind == k) for k in range(3)},
            "related": X[:, 0] + X[:, 2],
        }
    )
    result = normnet.discover(frame, X[:, 0] + (town % 3 == 0) + (kind == 1) + noise, fdr=0.001)
    assert result.clusters.tolist() == [0, 0, 0, 1, 1, 2, 2, 2, 3]
    assert result.support.tolist() == [True] * 8 + [False]
    assert "Discovered 3 of 4 clusters of 9 columns" in str(result)


def test_a_long_chain_of_near_copies_is_not_one_cluster():
    X, noise, _ = columns(5, d=120)
    for j in range(1, 120):
        X[:, j] = 0.96 * X[:, j - 1] + 0.28 * X[:, j]
    assert 3 < normnet.discover(X, noise).clusters.max() < 40


@pytest.mark.parametrize("labels", [["no", "yes"], ["a", "b", "c"]])
def test_classes(labels):
    X, _, rng = columns(6)
    scores = np.column_stack([np.ones(400), 2 * X[:, 0] ** 2 - 1, 2 * X[:, 1]])[:, : len(labels)]
    y = np.array(labels)[np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)]
    result = normnet.discover(X, y, fdr=0.001)
    assert result.task == "classification"
    assert found(result) == {f"x{j}" for j in range(len(labels) - 1)}


def test_groups_prevent_discoveries_from_shared_noise():
    X, noise, rng = columns(7, 30, 10)
    groups = np.repeat(np.arange(30), 15)
    X, y = X[groups] + rng.normal(size=(450, 10)) / 2, noise[groups] + rng.normal(size=450) / 5
    assert normnet.discover(X, y).support.any()
    assert not normnet.discover(X, y, groups=groups).support.any()


def test_order_copies_units_and_rows_of_weight_zero_change_nothing():
    X, noise, rng = columns(8, 200, 5)
    y, weights = X[:, 0] / 3 + noise, rng.integers(0, 3, 200)
    expected = normnet.discover(X, y, sample_weight=7.0 * weights).p_values
    rows = rng.permutation(np.repeat(np.arange(200), weights))
    np.testing.assert_allclose(normnet.discover(X[rows], y[rows], n_jobs=2).p_values, expected, rtol=1e-3)


def test_a_weight_is_not_counted_as_more_rows():
    X = np.array([[a, b, c] for a in (0, 1) for b in (0, 1) for c in (0, 1)] * 2, float)
    y = np.repeat([0, 1], 8)
    assert not normnet.discover(X, y, sample_weight=np.where(X[:, 0] == y, 300, 100)).support.any()


def test_sparse_rows_several_outputs_and_one_column():
    X, noise, rng = columns(9)
    X *= rng.random(X.shape) < 0.3
    y = np.column_stack([2 * X[:, 0] + noise, 2 * X[:, 1] + rng.normal(size=400)])
    assert found(normnet.discover(csr_array(X), y, fdr=0.001)) == {"x0", "x1"}
    assert normnet.discover(X[:, :1], y[:, 0]).support.tolist() == [True]
    assert normnet.discover(np.ones((400, 2)), noise).support.tolist() == [False, False]


def test_one_wild_target_hides_nothing():
    X, noise, _ = columns(10)
    y = X[:, 0] + noise
    y[0] = 1e9
    assert found(normnet.discover(X, y, fdr=0.001)) == {"x0"}


def test_a_name_cannot_command_the_terminal():
    X, noise, _ = columns(11, 100, 2)
    assert "\x1b" not in str(normnet.discover({"a\x1b[2J": X[:, 0], "b": X[:, 1]}, X[:, 0] + noise / 9))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fdr": 10}, "between 0 and 1"),
        ({"fdr": "0.1"}, "fdr"),
        ({"y": None}, "needs a target"),
        ({"y": np.ones(40)}, "same value"),
        ({"y": np.arange(39.0)}, "39"),
        ({"y": np.append(np.arange(39.0), np.nan)}, "NaN"),
        ({"groups": np.arange(40) % 3}, "at least 10 groups, but there are 3"),
        ({"task": "ranking"}, "task"),
        ({"sample_weight": -np.ones(40)}, "weight"),
    ],
)
def test_bad_input_is_named(change, message):
    X, noise, _ = columns(12, 40, 2)
    with pytest.raises((ValueError, TypeError), match=message):
        normnet.discover(**{"X": X, "y": noise, **change})


def test_a_noisy_product_of_the_true_columns_is_not_found():
    X, noise, _ = columns(13, 500)
    X[:, 2] = X[:, 0] * X[:, 1] + 0.7 * X[:, 2]
    assert found(normnet.discover(X, X[:, 0] * X[:, 1] + noise / 2, fdr=0.01)) == {"x0", "x1"}


def test_a_number_that_follows_a_category_of_many_levels_is_not_found():
    X, noise, rng = columns(14, 1000, 2)
    town, effects = rng.integers(0, 100, 1000), rng.normal(size=100)
    table = {"town": [f"t{x}" for x in town], "follower": effects[town] + X[:, 0], "idle": X[:, 1]}
    assert found(normnet.discover(table, effects[town] + noise, fdr=0.01)) == {"town"}


def test_stand_ins_for_many_weak_causes_are_not_found():
    X, noise, _ = columns(15, 300, 34)
    total = X[:, :30].sum(axis=1) / 30**0.5
    X[:, 30:] = total[:, None] + 0.7 * X[:, 30:]
    assert normnet.discover(X, 2 * total + total**2 / 2 + noise).p_values[30:].min() > 0.01


@pytest.mark.parametrize(
    "rule",
    [
        lambda a, b: a > 0.4,
        lambda a, b: (a > 0) & (b < 0.3),
        lambda a, b: np.sin(5 * a) > 0,
        lambda a, b: (a > 0.5) ^ (b > -0.3),
        lambda a, b: np.hypot(a, b) < 1.2,
    ],
)
def test_a_flag_that_follows_a_rule_is_found_only_if_it_acts_by_itself(rule):
    X, noise, rng = columns(16, 800, 4)
    holds = rule(X[:, 0], X[:, 1])
    X[:, 2] = holds ^ (rng.random(800) < 0.05)
    assert normnet.discover(X, 3 * holds + noise / 3).p_values[2] > 0.01
    assert normnet.discover(X, 3 * X[:, 2] + noise / 3).p_values[2] < 0.001


@pytest.mark.parametrize("shape", [lambda X: np.floor(2 * X[:, 0]), lambda X: (X[:, :8] > 0.5).sum(axis=1)])
def test_a_noisy_reading_of_many_steps_is_not_found(shape):
    X, noise, _ = columns(17, 1000, 9)
    X[:, 8] += shape(X)
    assert normnet.discover(X, shape(X) + noise / 5).p_values[8] > 0.01
