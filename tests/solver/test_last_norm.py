"""A user's norm on the last layer, against the two built-in norms and against closed forms."""

import numpy as np
import pytest

from normnet import effective_noise, norms, r_max, solve


def shrink_columns(W, t):
    return W * (1 - t / np.linalg.norm(W, axis=0).clip(1e-300)).clip(0)


def shrink_singular_values(W, t):
    left, values, right = np.linalg.svd(W, full_matrices=False)
    return left * (values - t).clip(0) @ right


BUILT_IN = {
    "connection": norms.Norm(norms.l1_norm, lambda W, t: W - W.clip(-t, t), lambda Z: np.abs(Z).max()),
    "node": norms.Norm(norms.group_norm, shrink_columns, lambda Z: np.linalg.norm(Z, axis=0).max()),
}
NUCLEAR = norms.Norm(lambda W: np.linalg.norm(W, "nuc"), shrink_singular_values, norms.operator_norm)
QUICK = {"max_iter": 900, "restarts": 1, "random_state": 0}


def table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 3))
    return X, np.maximum(X[:, :2], 0) @ [[2, 1, -1], [0, 1, 1]] + 0.1 * rng.normal(size=(80, 3))


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize(("hidden", "activation"), [((), "relu"), ((6,), "relu"), ((6,), "tanh")])
def test_it_repeats_the_built_in_norms(name, hidden, activation):
    # The last name of the list is the other norm, which `last_norm` must replace.
    (X, y), (other,) = table(), BUILT_IN.keys() - {name}
    options = {"r": 3.0, "hidden": hidden, "activation": activation, **QUICK}
    own = solve(X, y, penalty=[name] * len(hidden) + [other], last_norm=BUILT_IN[name], **options)
    assert own.objective == pytest.approx(solve(X, y, penalty=name, **options).objective, rel=0.02)


@pytest.mark.parametrize(("name", "hidden"), [("connection", (3,)), ("node", ())])
def test_it_repeats_their_effective_noise(name, hidden):
    own = effective_noise(*table(), penalty=name, last_norm=BUILT_IN[name], hidden=hidden)
    assert own == pytest.approx(effective_noise(*table(), penalty=name, hidden=hidden), rel=0.01)


def test_the_nuclear_norm_gives_reduced_rank_regression():
    X, y = table()
    X = np.linalg.qr(X)[0]
    fit = solve(X, y, r=6.0, last_norm=NUCLEAR, hidden=())
    np.testing.assert_allclose(fit.network.weights[0], shrink_singular_values(y.T @ X, 3.0), atol=1e-6)
    assert fit.converged and np.linalg.matrix_rank(fit.network.weights[0], 1e-9) == 2
    assert r_max(X, y, last_norm=NUCLEAR, hidden=()) == pytest.approx(2 * np.linalg.norm(y.T @ X, 2))


def test_a_network_meets_the_constraint_and_the_conditions_of_a_minimum():
    (X, y), options = table(), {"last_norm": NUCLEAR, "hidden": (3,)}
    fit = solve(X, y, r=5.0, **options, **QUICK)
    (first, last), residuals = fit.network.weights, y - fit.network(X)
    assert norms.l1_norm(first) == pytest.approx(1)
    assert fit.objective == pytest.approx(np.sum(residuals**2) + 5 * NUCLEAR.value(last))
    assert 2 * NUCLEAR.dual(residuals.T @ np.maximum(X @ first.T, 0)) == pytest.approx(5, rel=0.02)
    r = r_max(X, y, **options)
    below, above = (solve(X, y, r=k * r, **options, **QUICK).network(X) for k in (0.9, 1.05))
    assert below.any() and not above.any()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"last_norm": "nuclear"}, "must be a normnet.norms.Norm"),
        ({"penalty": "path"}, "penalty must be 'connection', 'node'"),
        ({"last_norm": NUCLEAR._replace(prox=lambda W, t: W.T)}, r"shape \(3, 32\) into \(32, 3\)"),
        ({"last_norm": NUCLEAR._replace(dual=norms.l1_norm)}, "do not belong to one norm"),
        ({"last_norm": NUCLEAR._replace(value=norms.l1_norm)}, "do not belong to one norm"),
    ],
)
def test_a_bad_norm_is_named(change, cause):
    with pytest.raises(ValueError, match=cause):
        solve(*table(), r=1.0, **{"last_norm": NUCLEAR, **change})
