"""A plan is the whole of a fit: `best_params_` replays it, and one that makes no sense is refused."""

import json

import numpy as np
import pytest

from normnet import NormNetRegressor

NETWORK, ADDITIVE = {"hidden": [8], "steps": 200}, {"kind": "additive"}


@pytest.fixture
def table(rng):
    X = rng.normal(size=(400, 6))
    return X, X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] + 0.3 * rng.normal(size=400)


def planned(*members, **options):
    return NormNetRegressor(**{"alpha": 1e-3, "training": {"members": members, "seed": 0}, **options})


def test_a_plan_replays_after_json_on_shuffled_rows_with_weights_in_other_units(table, rng):
    (X, y), weights, order = table, rng.exponential(size=400), rng.permutation(400)
    model = NormNetRegressor(random_state=0).fit(X, y, weights)
    again = NormNetRegressor(**json.loads(json.dumps(model.best_params_)))
    again.fit(X[order], y[order], 1024 * weights[order])
    assert np.array_equal(again.predict(X), model.predict(X))


def test_the_model_is_its_members_weighted_about_the_best_constant(table):
    X, y = table
    additive = planned({**NETWORK, "weight": 0}, ADDITIVE).fit(X, y).predict(X)
    half = planned({**NETWORK, "weight": 0}, {**ADDITIVE, "weight": 0.5}).fit(X, y).predict(X)
    assert np.std(additive) > 0.5
    assert np.std(half - (additive + y.mean()) / 2) < 0.05  # a lighter member is pruned a little more


def test_a_column_that_no_member_reads_has_no_effect_anywhere_on_the_path(table):
    X, y = table
    model = planned({**NETWORK, "columns": [0, 1]}, {**ADDITIVE, "columns": [2, 3]}).fit(X, y)
    changed = X.copy()
    changed[:, 4], changed[:, 5] = 1e9, np.nan
    assert list(model.get_support(indices=True)) == [0, 1, 2, 3]
    for i in range(len(model.path_)):
        assert np.array_equal(model.at(i).predict(changed), model.at(i).predict(X))


def test_a_plan_keeps_to_the_budgets(table):
    assert planned(NETWORK, max_features=2).fit(*table).get_support().sum() <= 2
    assert planned(NETWORK, max_weights=12).fit(*table).n_weights_ <= 12


@pytest.mark.parametrize(
    ("members", "options", "cause"),
    [
        ([], {}, "must be a list of dicts"),
        ([ADDITIVE], {}, "must be a network"),
        ([{"kind": "tree"}], {}, "must be one of"),
        ([{"depth": 3}], {}, "keys among"),
        ([{"weight": -1}], {}, "at least 0"),
        ([{"knots": 10**6}], {}, "at most 1000"),
        ([{"columns": 3}], {}, "list of column numbers"),
        ([{"columns": [6]}], {}, "reads column 6, but X has 6"),
        ([{"temperature": 2}], {}, "only a classifier"),
        ([NETWORK], {"alpha": "cv"}, "alpha, which must be a number"),
        ([NETWORK], {"hidden": (4,)}, "conflicts with hidden"),
        ([NETWORK, ADDITIVE], {"standardize": False}, "standardize=False"),
        ([NETWORK, ADDITIVE], {"activation": "tanh"}, "cannot be a sum"),
        ([{}, ADDITIVE], {"hidden": (), "max_weights": 3}, "cannot be a sum"),
    ],
)
def test_a_plan_that_makes_no_sense_is_refused(table, members, options, cause):
    with pytest.raises(ValueError, match=cause):
        planned(*members, **options).fit(*table)


def test_a_member_beyond_memory_is_refused(table):
    with pytest.raises(MemoryError, match="needs about"):
        planned({"hidden": [10**6, 10**6]}).fit(*table)


def test_the_first_releases_best_params_are_refused_by_the_key_that_is_gone(table):
    old = {"steps": 300, "ridge": 0.0, "twins": True, "relaxed": False, "temperature": 1.0, "size": None}
    options = {"alpha": 1e-3, "hidden": (32, 16), "knots": 0, "selection": (0, 1, 2, 3)}
    with pytest.raises(ValueError, match="twins"):
        NormNetRegressor(**options, training=old).fit(*table)
    del old["twins"]
    assert NormNetRegressor(**options, training=old, random_state=0).fit(*table).score(*table) > 0.5


def test_a_pure_interaction_with_knots_replays(rng):
    X = rng.normal(size=(400, 2))
    y = X[:, 0] * X[:, 1] + 0.1 * rng.normal(size=400)
    model = NormNetRegressor(knots=6, random_state=0).fit(X, y)
    assert np.array_equal(NormNetRegressor(**model.best_params_).fit(X, y).predict(X), model.predict(X))
