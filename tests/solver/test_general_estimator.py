"""The spectral and variational penalties and mixed activations, against SciPy's optimisers."""

import numpy as np
import pytest
from scipy import optimize

from normnet import NormNetClassifier, NormNetRegressor, PlainNetwork, load, norms, r_max, solve

NORMS = {"spectral": norms.spectral_complexity, "variational": norms.variational_norm}
EXACT = {"standardize": False, "knots": False, "selection": False}


def table(n=60):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 2))
    return X, np.maximum(X[:, 0] + X[:, 1], 0) - np.maximum(X[:, 0] - X[:, 1], 0) + 0.1 * rng.normal(size=n)


@pytest.mark.parametrize(
    ("penalty", "hidden", "activation"),
    [
        ("spectral", (2,), "relu"),
        ("variational", (2,), "relu"),
        ("spectral", (2, 2), ["relu", "leaky_relu"]),
        ("path", (2, 1), ["relu", "tanh"]),
    ],
)
def test_a_general_optimiser_finds_nothing_better(penalty, hidden, activation):
    (X, y), norm = table(), NORMS.get(penalty, norms.path_norm)
    options = {"penalty": penalty, "hidden": hidden, "activation": activation, "max_iter": 1200}
    fit = solve(X, y, r=1.0, random_state=0, **options)
    shapes = [weight.shape for weight in fit.network.weights]

    def objective(flat):
        parts = np.split(flat, np.cumsum([np.prod(shape) for shape in shapes])[:-1])
        network = PlainNetwork(list(map(np.reshape, parts, shapes)), activation=activation)
        return np.sum((y - network(X)[:, 0]) ** 2) + norm(network)

    own = np.concatenate([weight.ravel() for weight in fit.network.weights])
    assert fit.objective == pytest.approx(objective(own))
    starts = [own, *np.random.default_rng(0).normal(size=(3, len(own)))]
    best = min(optimize.minimize(objective, x, method="BFGS", options={"maxiter": 40}).fun for x in starts)
    assert fit.objective <= best * 1.005


def test_a_linear_model_under_the_spectral_penalty_has_its_closed_form():
    X, y = table()
    X = np.linalg.qr(X)[0]
    fit, free = solve(X, y, r=2.0, penalty="spectral", hidden=()), X.T @ y
    np.testing.assert_allclose(fit.network.weights[0][0], free * (1 - 1 / np.linalg.norm(free)), atol=1e-6)
    assert fit.converged
    assert r_max(X, y, penalty="spectral", hidden=()) == pytest.approx(2 * np.linalg.norm(free))


@pytest.mark.parametrize("penalty", NORMS)
def test_r_max_is_where_the_fit_becomes_zero(penalty):
    X, y = table()
    options = {"penalty": penalty, "hidden": (3,), "intercept": True, "random_state": 0}
    r = r_max(X, y, **options)
    below, above = (solve(X, y, r=k * r, restarts=1, max_iter=600, **options).network for k in (0.9, 1.15))
    assert below.live_units()[0].any() and not above.live_units()[0].any()


@pytest.mark.parametrize("penalty", NORMS)
def test_the_exact_estimator_minimises_the_objective_of_solve(penalty):
    X, y = table()
    options = {"penalty": penalty, "hidden": (3,), "random_state": 0}
    model = NormNetRegressor(alpha=0.01, training={"steps": 900}, **EXACT, **options).fit(X, y)
    fit = solve(X, y, r=2 * len(y) * 0.01, bias=True, intercept=True, max_iter=900, **options)
    found = np.sum((y - model.predict(X)) ** 2) + 2 * len(y) * 0.01 * NORMS[penalty](model.network_)
    assert found == pytest.approx(fit.objective, rel=0.01)


@pytest.mark.parametrize("penalty", NORMS)
def test_tuned_estimators_learn(penalty):
    X, y = table(400)
    options = {"penalty": penalty, "hidden": (8,), "knots": False, "cv": 2, "random_state": 0}
    model = NormNetRegressor(training={"steps": 300}, **options).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.95
    classifier = NormNetClassifier(alpha=1e-3, training={"steps": 300}, **options).fit(X[:300], y[:300] > 0.3)
    assert classifier.score(X[300:], y[300:] > 0.3) > 0.85
    with pytest.raises(ValueError, match="alpha='theory'"):
        NormNetRegressor(alpha="theory", noise_level=0.1, penalty=penalty).fit(X, y)


def test_an_estimator_keeps_each_layers_activation(tmp_path):
    X, y = table(200)
    options = {"alpha": 1e-3, "knots": False, "training": {"steps": 300}, "random_state": 0}
    model = NormNetRegressor(activation=["tanh", "relu"], **options).fit(X, y)
    (first, second, last), biases = model.network_.weights, model.network_.biases
    expected = np.maximum(np.tanh(X @ first.T + biases[0]) @ second.T + biases[1], 0) @ last.T + biases[2]
    np.testing.assert_allclose(model.network_(X), expected)
    assert model.score(X, y) > 0.9
    model.save(tmp_path / "model.normnet")
    again = load(tmp_path / "model.normnet")
    assert again.network_.activation == ("tanh", "relu")
    np.testing.assert_array_equal(again.predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"activation": ["relu", "tanh"], "hidden": (4,)}, "names 2 hidden layers, but the network has 1"),
        ({"activation": ["relu", "gelu"], "hidden": (4, 4)}, "activation must be"),
        ({"activation": None}, "activation must be"),
        ({"activation": ["relu", "tanh"], "hidden": (4, 4), "architecture": "residual"}, "takes activation"),
        ({"penalty": "spectral", "architecture": "residual"}, "residual network takes"),
    ],
)
def test_bad_input_is_named(change, cause):
    with pytest.raises(ValueError, match=cause):
        solve(*table(), r=1.0, **change)
    with pytest.raises(ValueError, match=cause):
        NormNetRegressor(**change).fit(*table())
