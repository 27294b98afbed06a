"""`solve` against scikit-learn, planted networks and the papers' exact relations."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_diabetes, load_iris, make_friedman1
from sklearn.linear_model import Lasso, LogisticRegression, MultiTaskLasso

from normnet import PlainNetwork, ResidualNetwork, effective_noise, norms, r_max, solve
from normnet.network.rescale import optimal_rescaling


def correlated(seed=0, n=80, d=15):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, d)) + rng.normal(size=(n, 1))) * rng.uniform(0.3, 5, d) + 1
    return X, X[:, :3] @ rng.normal(size=(3, 2)) + rng.normal(size=(n, 2))


def two_units(seed=0, n=200):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 5))
    return X, np.maximum(X[:, 0] + X[:, 1], 0) + np.maximum(X[:, 2] - X[:, 3], 0) + 0.1 * rng.normal(size=n)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(("penalty", "peer"), [("connection", Lasso), ("node", MultiTaskLasso)])
@pytest.mark.parametrize(("n", "d"), [(80, 15), (30, 60)])
def test_without_hidden_layers_it_is_the_lasso(penalty, peer, intercept, n, d):
    X, y = correlated(n=n, d=d)
    expected = peer(0.3, fit_intercept=intercept, tol=1e-13, max_iter=10**6).fit(X, y).coef_
    fit = solve(X, y, penalty=penalty, hidden=(), r=2 * n * 0.3, intercept=intercept)
    np.testing.assert_allclose(fit.network.weights[0], expected, atol=1e-5)
    assert np.array_equal(fit.network.weights[0] == 0, expected == 0) and (expected == 0).any()
    assert fit.converged


def test_weights_and_sparse_rows_give_the_weighted_lasso():
    X, y = load_diabetes(return_X_y=True)
    w = np.random.default_rng(0).integers(4, size=len(y))
    fit = solve(sparse.csr_matrix(X), y, hidden=(), r=2 * w.sum() * 0.2, intercept=True, sample_weight=w)
    np.testing.assert_allclose(fit.network.weights[0][0], Lasso(0.2, tol=1e-13).fit(X, y, w).coef_, atol=1e-4)


def test_softmax_matches_l1_logistic_regression():
    X, y = load_iris(return_X_y=True)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    peer = LogisticRegression(C=0.5, l1_ratio=1, solver="saga", tol=1e-9, max_iter=10**5, random_state=0).fit(
        X, y
    )
    fit = solve(X, y, hidden=(), r=4.0, loss="softmax", intercept=True)
    np.testing.assert_allclose(fit.network.weights[0], peer.coef_, atol=1e-4)


@pytest.mark.parametrize("penalty", ["connection", "node", "weighted_path"])
def test_it_does_as_well_as_a_planted_network(penalty):
    wins = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X, sizes = rng.normal(size=(200, 6)), [6, 3, 2, 3, 1] if penalty == "weighted_path" else [6, 3, 1]
        T = [
            rng.normal(size=(b, a)) * (rng.random((b, a)) < (0.5 if a == 6 else 1))
            for a, b in pairwise(sizes)
        ]
        if penalty == "weighted_path":
            planted, r, options = ResidualNetwork(T[0], T[1:2], T[2:3], T[3]), 1e-3, {"skip_width": 3}
        else:
            planted, r, options = optimal_rescaling(PlainNetwork(T), penalty), 1.0, {}
        y = planted(X) + 0.1 * rng.normal(size=(200, 1))

        def objective(network, X=X, y=y, r=r):
            if penalty == "weighted_path":
                return np.mean((y - network(X)) ** 2) + r * norms.weighted_path_norm(network)
            return np.sum((y - network(X)) ** 2) + r * norms.layer_norms(network, penalty).prod()

        fit = solve(X, y, penalty=penalty, hidden=planted.hidden, r=r, random_state=seed, **options)
        assert fit.objective == pytest.approx(objective(fit.network))
        wins += fit.objective <= objective(planted) and fit.converged
    assert wins >= 9


@pytest.mark.parametrize("constraint", ["each", "sum"])
@pytest.mark.parametrize("activation", ["relu", "leaky_relu", "tanh"])
@pytest.mark.parametrize("penalty", ["connection", "node", ["node", "connection", "node"]])
def test_constraints_hold_and_bind(penalty, activation, constraint):
    X, y = two_units(n=100)
    options = {"activation": activation, "constraint": constraint, "bias": True, "intercept": True}
    fit = solve(
        X, y, penalty=penalty, hidden=(5, 3), r=0.5, restarts=1, max_iter=900, random_state=0, **options
    )
    *inner, last = norms.layer_norms(fit.network, penalty)
    np.testing.assert_allclose(inner if constraint == "each" else sum(inner), 1, atol=1e-9)
    assert fit.objective == pytest.approx(np.sum((y - fit.network(X)[:, 0]) ** 2) + 0.5 * last)


def test_the_product_form_is_the_constrained_form():
    X, y = two_units()
    a, b = (
        solve(X, y, penalty=p, hidden=(8,), r=5.0, random_state=0)
        for p in ("connection", "connection_product")
    )
    np.testing.assert_allclose(a.network(X), b.network(X), atol=1e-8)
    assert a.objective == pytest.approx(b.objective)
    assert not a.network.weights[0][:, 4].any()


def test_the_sum_form_is_balanced_and_solves_the_constrained_form():
    X, y = two_units()
    fit = solve(X, y, penalty="connection_sum", hidden=(8,), r=10.0, random_state=0)
    sizes = norms.layer_norms(fit.network, "connection")
    assert sizes[0] == pytest.approx(sizes[1]) and sizes[0] > 0
    assert fit.objective == pytest.approx(np.sum((y - fit.network(X)[:, 0]) ** 2) + 10 * sizes.sum())
    other = solve(X, y, hidden=(8,), r=10 / np.sqrt(sizes.prod()), random_state=0)
    np.testing.assert_allclose(other.network(X), fit.network(X), atol=0.02)


@pytest.mark.parametrize(
    ("penalty", "r", "fitted"),
    [
        ("connection", 0.596968, 0.701516),
        ("connection", 1.98, 0.01),
        ("connection", 2.01, 0),
        ("connection_sum", 0.5, 0.701516),
        ("connection_sum", 0.55, 0),
    ],
)
def test_one_row(penalty, r, fitted):
    fit = solve([[1.0]], [1.0], penalty=penalty, hidden=(1,), r=r, random_state=0)
    assert fit.network([[1.0]])[0, 0] == pytest.approx(fitted, abs=1e-5)


def test_r_max_and_effective_noise_on_worked_examples():
    assert r_max([[1.0]], [1.0]) == pytest.approx(2)
    assert r_max([[1.0]], [1.0], penalty="connection_sum") == pytest.approx(0.544331, abs=1e-6)
    X, u = [[1, -2], [1, 0], [1, 1], [1, 3]], [1, -1, -1, 1]
    assert effective_noise(X, u) == effective_noise(X, u, penalty="node") == pytest.approx(4)
    assert effective_noise(X, u, hidden=()) == 0
    assert effective_noise([[2, 0], [0, 2], [2, 2]], [1, 1, -1]) == pytest.approx(2, abs=0.01)
    X, u = np.array([[1, 0], [0, 1], [1, 1], [-1, 0], [0, -1], [-1, -1]]), [1, 1, -1, -1, -1, 1]
    assert effective_noise(X, u) == pytest.approx(0, abs=1e-9)
    assert effective_noise(X, u, hidden=(4, 4)) >= 0.49


@pytest.mark.parametrize("penalty", ["connection", "node", "path", "weighted_path", "connection_sum"])
def test_r_max_is_where_the_fit_becomes_zero(penalty):
    X, y = two_units(n=100)
    options = {"penalty": penalty, "hidden": (4,), "intercept": True, "random_state": 0}
    r = r_max(X, y, **options)
    below, above = (solve(X, y, r=share * r, **options).network for share in (0.9, 1.15))
    assert below.live_units()[0].any() and not above.live_units()[0].any()


def test_depth_costs_nothing_that_passing_through_would_not():
    X, y = two_units()
    shallow, deep = (solve(X, y, hidden=(8,) * depth, r=10.0, random_state=0) for depth in (1, 5))
    assert deep.objective <= shallow.objective * 1.001


def test_warm_starts_never_lose_and_leave_zero():
    X, y = two_units()
    first = solve(X, y, hidden=(6,), r=5.0, random_state=0)
    assert solve(X, y, r=5.0, init=first.network, random_state=1).objective <= first.objective * (1 + 1e-12)
    zero = PlainNetwork([np.zeros((6, 5)), np.zeros((1, 6))])
    assert solve(X, y, r=5.0, init=zero, random_state=0).objective == pytest.approx(first.objective, rel=0.01)


def test_too_few_steps_are_not_called_converged():
    X, y = two_units()
    fit = solve(X, y, penalty="path", hidden=(8, 8), r=0.1, max_iter=6, random_state=0)
    assert not fit.converged and fit.stationarity > 0.01


@pytest.mark.parametrize(("loss", "cap"), [("clipped", None), ("capped", 0.2)])
def test_clipped_objectives(loss, cap):
    X = np.random.default_rng(0).random((150, 2))
    y = np.clip(3 * X[:, 0] - 1, 0, 1)
    fit = solve(
        X, y, penalty="weighted_path", hidden=(2,), r=0.01, loss=loss, cap=cap, bias=True, random_state=0
    )
    losses = np.minimum((np.clip(fit.network(X)[:, 0], 0, 1) - y) ** 2, (cap or 1) ** 2)
    assert fit.objective == pytest.approx(losses.mean() + 0.01 * norms.weighted_path_norm(fit.network))
    assert losses.mean() < y.var() / 4


@pytest.mark.parametrize(("penalty", "hidden"), [("weighted_path", (2,) * 100), ("path", (8,) * 15)])
def test_very_deep_networks_train(penalty, hidden):
    X, y = make_friedman1(300, 5, random_state=0)
    X, y = 2 * X - 1, (y - y.mean()) / y.std()
    options = {"bias": True, "intercept": True, "restarts": 1, "max_iter": 1200, "random_state": 0}
    fit = solve(X, y, penalty=penalty, hidden=hidden, r=1e-4, **options)
    assert np.mean((fit.network(X)[:, 0] - y) ** 2) < 0.03


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"y": [1, np.nan, 2]}, "y contains NaN"),
        ({"y": [1, np.inf, 2]}, "y contains infinity"),
        ({"y": [1, 2]}, "X has 3 rows, but y has 2"),
        ({"X": np.empty((0, 2)), "y": []}, "empty"),
        ({"X": np.full((3, 2), np.nan)}, "X contains NaN"),
        ({"r": -1}, "r must be"),
        ({"hidden": (0,)}, "hidden"),
        ({"penalty": "ridge"}, "penalty must be"),
        ({"penalty": ["node"] * 5}, "5 layers"),
        ({"penalty": "node", "architecture": "residual"}, "residual network takes"),
        ({"activation": "gelu"}, "activation"),
        ({"loss": "capped"}, "cap"),
        ({"loss": "clipped"}, r"y in \[0, 1\]"),
        ({"sample_weight": [1, -1, 1]}, "negative"),
        ({"init": PlainNetwork([np.ones((1, 7))])}, "init"),
    ],
)
def test_bad_input_is_named(change, cause):
    with pytest.raises(ValueError, match=cause):
        solve(**{"X": np.ones((3, 2)), "y": [1, 2, 3], "r": 1.0, **change})
