"""The additive member, against classical fits where its learnt penalties should hardly shrink."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor

from normnet.fit.additive import Additive
from normnet.fit.data.folds import make_folds
from normnet.fit.parts import as_predictor
from normnet.solver.ridge import Ridge


def fitted(data, knots=0):
    return as_predictor(data, Additive.of([data], [data.usable], knots).part(0))


def rmse(a, b):
    return np.sqrt(np.mean(np.square(a - b)))


@pytest.mark.parametrize("shape", [(40, 5), (12, 30)], ids=["tall", "wide"])
def test_ridge_solves_its_normal_equations(rng, shape):
    n, d = shape
    X, curvature, variance = rng.normal(1, 1, shape), rng.exponential(size=n), rng.exponential(size=d)
    with_ones, gradient = np.column_stack([np.ones(n), X]), rng.normal(size=(d + 1, 2))
    gram = with_ones.T @ (curvature[:, None] * with_ones)
    hessian = gram + np.diag([0, *1 / (0.7 * variance)])
    ridge = Ridge(X, curvature)
    freedom = ridge.set_prior(variance, 0.7)
    np.testing.assert_allclose(ridge.solve(gradient), np.linalg.solve(hessian, gradient), atol=2e-3)
    assert 1 + freedom.sum() == pytest.approx(np.trace(np.linalg.solve(hessian, gram)), rel=0.01)


def test_strong_lines_are_those_of_weighted_least_squares(prepared, rng):
    X, weights = rng.normal(size=(1000, 3)), rng.exponential(size=1000)
    y = X @ [3, -2, 1] + X[:, 0] * (weights > 1) + 0.3 * rng.normal(size=1000)
    expected = LinearRegression().fit(X, y, weights).predict(X)
    assert rmse(fitted(prepared(X, y, weights)).predict(X), expected) < 0.02


def test_a_difference_of_near_copies_is_found(prepared, rng):
    sales = rng.normal(size=300)
    X = np.column_stack([sales, sales + 0.01 * rng.normal(size=300), rng.normal(size=(300, 4))])
    y = X[:, 0] - X[:, 1]
    assert rmse(fitted(prepared(X, y), 8).predict(X), y) < 0.01 * y.std()


def test_classes_get_logistic_regression(prepared, rng):
    X = rng.normal(size=(4000, 2))
    y = rng.random(4000) < expit(X @ [1.5, -1] - 1)
    expected = LogisticRegression(C=1e9).fit(X, y).predict_proba(X)
    assert rmse(fitted(prepared(X, y)).predict_proba(X), expected) < 0.005


def test_counts_with_an_offset_get_poisson_regression(prepared, rng):
    X = rng.normal(size=(4000, 2))
    exposure = np.exp(X[:, 0] + rng.normal(size=4000))
    y = 1.0 * rng.poisson(exposure * np.exp(X @ [0.5, -0.4]))
    expected = PoissonRegressor(alpha=0, tol=1e-8).fit(X, y / exposure, exposure).predict(X)
    found = fitted(prepared(X, y, offset=np.log(exposure), loss="poisson")).predict(X, offset=0.0)
    assert rmse(np.log(found), np.log(expected)) < 0.01


def test_levels_are_shrunk_as_by_a_random_effect(prepared, rng):
    level = np.repeat(np.arange(300), 4)
    y = rng.normal(size=300)[level] + 2 * rng.normal(size=1200)
    X = pd.DataFrame({"level": pd.Categorical(level)})
    means = y.reshape(300, 4).mean(axis=1)
    # The one-way analysis of variance gives the share of a level's mean that is signal.
    share = 1 - y.reshape(300, 4).var(axis=1, ddof=1).mean() / 4 / means.var(ddof=1)
    expected = y.mean() + share * (means - y.mean())
    assert rmse(fitted(prepared(X, y)).predict(X), expected[level]) < 0.1 * expected.std()


def test_a_curve_is_learnt_beside_a_line(prepared, rng):
    X = rng.uniform(-2, 2, (2000, 2))
    truth = np.sin(3 * X[:, 0]) + X[:, 1]
    predictor = fitted(prepared(X, truth + 0.2 * rng.normal(size=2000)), 30)
    assert rmse(predictor.predict(X), truth) < 0.05


def test_a_fold_learns_nothing_from_its_validation_rows_or_from_columns_that_it_lacks(prepared, rng):
    X = rng.normal(size=(300, 3))
    data = prepared(X, np.abs(X[:, 0]) + X.sum(axis=1) + rng.normal(size=300))
    folds = make_folds(data)[:2]

    def solve():
        return Additive.of([fold.train for fold in folds], [np.array([0, 1]), np.array([0, 2])], 6)

    before = solve()
    data.scaled.target.values[folds[0].held_out] += 3 * rng.normal(size=(len(folds[0].held_out), 1))
    after = solve()
    # The folds stop together, so one may move another within the solver's tolerance.
    assert rmse(before.fit.scores[:, 0], after.fit.scores[:, 0]) < 0.01
    assert rmse(before.fit.scores[:, 1], after.fit.scores[:, 1]) > 0.05
    assert not before.fit.coefficients[1:, 0][before.design.features.source == 2].any()


def test_two_clocks_do_not_cancel_to_make_a_kink(prepared, rng):
    # The second runs a little slower after 0, so their difference is the kink that a curve can fit too.
    t = rng.uniform(-1, 1, 2000)
    X = np.column_stack([t, t - 1e-3 * np.maximum(t, 0)])
    data = prepared(X, np.abs(t) + 0.3 * rng.normal(size=2000))
    assert Additive.of([data], [data.usable], 16).variances(0).max() < 5
