"""The compiled forest, against scikit-learn's and against a walk in plain Python."""

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor

from normnet.solver.forest import grow_tree, predict_forest


def rules(rng, n):
    Z = rng.normal(size=(n, 6)).astype(np.float32)
    Z[:, 5] = Z[:, 5] > 0
    return Z, np.column_stack([(Z[:, 0] > 0) * (Z[:, 1] > 0) + Z[:, 5], np.sin(2 * Z[:, 2])])


def leaf_of(tree, z):
    node = 0
    while tree.left[node] != node:
        node = tree.left[node] + (z[tree.input[node]] > tree.threshold[node])
    return node


def test_a_forest_predicts_the_mean_of_its_leaves():
    rng = np.random.default_rng(0)
    (Z, y), new = rules(rng, 200), rules(rng, 300)[0]  # more new rows than descend together
    trees = [grow_tree(Z, y, np.ones(200), 3, 0.5, rng) for _ in range(3)]
    expected = np.mean([[tree.value[leaf_of(tree, z)] for z in new] for tree in trees], axis=0)
    assert predict_forest(trees, new) == pytest.approx(expected, abs=1e-5)


def test_a_leaf_holds_the_weighted_mean_of_a_few_rows():
    rng = np.random.default_rng(0)
    Z, y = rules(rng, 200)
    weights = rng.exponential(size=200) * (np.arange(200) >= 50)
    y[:50] = 1000
    tree = grow_tree(Z, y, weights, 5, 0.5, rng)
    leaves = np.array([leaf_of(tree, z) for z in Z[50:]])
    assert set(leaves) == set(np.flatnonzero(tree.left == np.arange(len(tree.left))))
    for leaf in set(leaves):
        rows = 50 + np.flatnonzero(leaves == leaf)
        assert len(rows) <= 5
        assert tree.value[leaf] == pytest.approx(np.average(y[rows], axis=0, weights=weights[rows]), abs=1e-5)


def test_it_errs_as_scikit_learns_extra_trees_do():
    rng = np.random.default_rng(0)
    (Z, y), (new, truth) = rules(rng, 600), rules(rng, 2000)
    y += 0.2 * rng.normal(size=y.shape)
    own = predict_forest([grow_tree(Z, y, np.ones(600), 4, 0.5, rng) for _ in range(50)], new)
    peer = ExtraTreesRegressor(50, min_samples_split=5, max_features=0.5, random_state=0).fit(Z, y)
    errors = [np.sqrt(np.square(guess - truth).mean()) for guess in (own, peer.predict(new))]
    assert errors[0] == pytest.approx(errors[1], rel=0.12)


@pytest.mark.parametrize("n", [1, 20])
def test_rows_that_cannot_be_told_apart_are_one_leaf(n):
    Z, y = np.ones((n, 2), np.float32), np.arange(n, dtype=float)[:, None]
    tree = grow_tree(Z, y, np.ones(n), 1, 0.5, np.random.default_rng(0))
    assert len(tree.left) == 1 and predict_forest([tree], Z) == pytest.approx(y.mean())
