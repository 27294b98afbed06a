"""The additive model on tables whose truth is known: its curves, far values, trends and evidence."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls
from scipy.sparse import csr_array
from scipy.special import expit

from normnet import NormNetRegressor
from normnet.fit.additive import Additive
from normnet.fit.parts import Part, as_predictor
from normnet.model import Features
from normnet.network import PlainNetwork


@pytest.fixture
def solved(prepared):
    def solve(X, y, knots=30, **options):
        data = prepared(X, y, **options)
        return Additive.of([data], [data.usable], knots)

    return solve


@pytest.fixture
def fitted(solved):
    def fit(X, y, **options):
        additive = solved(X, y, **options)
        features, (within, beyond) = zip(additive.part(0), additive.beyond(0), strict=True)
        network = PlainNetwork([np.hstack([within.weights[0], beyond.weights[0]])], within.biases)
        return as_predictor(additive.data, Part(Features.join(features), network))

    return fit


def rmse(a, b):
    return np.sqrt(np.mean(np.square(a - b)))


def test_a_smooth_rate_does_not_zigzag(fitted, rng):
    age = rng.integers(18, 80, (20_000, 1))
    counts = 1.0 * rng.poisson(np.exp(-3.5 + 2 * expit((30 - age[:, 0]) / 5)))
    rises = np.diff(np.log(fitted(age, counts, loss="poisson").predict(np.arange(18, 80)[:, None])))
    assert rises.max() < 0.03 and np.count_nonzero(np.diff(np.sign(rises[rises != 0]))) <= 2


def test_a_step_stays_sharp_on_a_smooth_curve(fitted, rng):
    def truth(x):
        return (x > 12) + np.sin(x / 8)

    x, grid = rng.integers(0, 30, 1000), np.arange(30)
    found = fitted(x[:, None], truth(x) + 0.5 * rng.normal(size=1000)).predict(grid[:, None])
    assert np.abs(np.diff(found - truth(grid))).max() < 0.15


def test_large_values_differ_and_stray_ones_move_nothing(fitted, rng):
    doses = np.array([0, 1, 2, 5, 10, 100, 1000])
    X = np.column_stack([rng.choice(doses, 800), rng.normal(size=800)])
    y = np.log1p(X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=800)
    X[:3, 1] = [999_999, 1e13, -5000]
    new = np.column_stack([doses, np.linspace(-2, 2, 7)])
    np.testing.assert_allclose(fitted(X, y).predict(new), np.log1p(doses) + new[:, 1], atol=0.1)


def test_a_column_that_spans_twelve_powers_of_ten_has_a_shape_in_each(rng):
    power = rng.uniform(-12, 0, 1500)
    X, y = 10 ** power[:, None], power + 0.1 * rng.normal(size=1500)
    model = NormNetRegressor(hidden=(), random_state=0).fit(X[:1000], y[:1000])
    assert rmse(model.predict(X[1000:]), power[1000:]) < 0.1


@pytest.mark.parametrize(
    ("shape", "at_20"),
    [(lambda x: np.minimum(x, 6), 6), (lambda x: np.maximum(x, 5), 20), (lambda x: -x, -20)],
    ids=["plateau", "hinge", "line"],
)
def test_a_curve_goes_on_at_the_slope_of_its_end(fitted, rng, shape, at_20):
    x = rng.uniform(0, 10, 600)
    model = fitted(x[:, None], np.round(shape(x) + 0.4 * rng.normal(size=600)))
    assert model.predict([[20]])[0] == pytest.approx(at_20, abs=1)
    assert model.predict([[1e6]])[0] == pytest.approx(model.predict([[50]])[0])


def test_a_short_plateau_does_not_take_the_slope_before_it(fitted, rng):
    for x in rng.uniform(0, 10, (60, 300)):
        model = fitted(x[:, None], np.minimum(x, 8) + 0.3 * rng.normal(size=300))
        assert model.predict([[15]])[0] == pytest.approx(8, abs=0.5)


def test_the_continuation_is_0_within_the_range_and_skips_flags_and_noise(solved, rng):
    X = np.column_stack([rng.normal(size=(500, 2)), rng.random(500) < 0.5])
    features, network = solved(X, X[:, 0] + X[:, 2] + rng.normal(size=500)).beyond(0)
    assert list(features.source) == [0, 0] and not network(features(X)).any()


@pytest.mark.parametrize(("days", "season"), [(480, 10), (600, 5), (730, 5), (180, 0), (420, 0)])
def test_a_season_is_told_from_a_trend(fitted, rng, days, season):
    X, t = pd.DataFrame({"day": pd.date_range("2021-03-01", periods=days + 300)}), np.arange(days + 300)
    trend = t / 50 if season else 20 * np.minimum(t / days, 0.5)
    truth = trend + season * np.sin(2 * np.pi * t / 365.25)
    model = fitted(X[:days], truth[:days] + rng.normal(size=days))
    assert rmse(model.predict(X[days:]), truth[days:]) < 0.8


def test_sparse_rows_get_the_curves_of_dense_ones(fitted, solved, rng):
    X = rng.uniform(-2, 2, (2000, 4)) * (rng.random((2000, 4)) < 0.15)
    truth = np.sin(3 * X).sum(axis=1)
    y = truth + 0.1 * rng.normal(size=2000)
    sparse, dense = (rmse(fitted(form(X), y).predict(form(X)), truth) for form in (csr_array, np.asarray))
    assert sparse < 1.2 * dense < 0.04
    design = solved(csr_array(X), y, knots=8).design
    assert design.rows.is_sparse and len(design.rows.data) < 6 * np.count_nonzero(X)


def test_a_monotone_fit_is_the_best_under_its_constraints(solved, rng):
    """Correlated columns whose own effects break the constraints, against non-negative least squares."""
    X = rng.integers(0, 5, (1500, 3)) + rng.integers(0, 7, (1500, 1))
    y = np.tanh(X[:, 0] - 5) - 0.3 * X[:, 1] + 0.05 * (X[:, 2] - 5.0) ** 2 + 0.2 * rng.normal(size=1500)
    steps = 1.0 * (X[:, :, None] > np.arange(10)).reshape(1500, -1)
    least = nnls(steps - steps.mean(axis=0), y - y.mean())[1] / np.sqrt(1500)
    additive = solved(X, y, monotonic_cst=[1, 1, 1])
    assert additive.fit.coefficients[1:].min() >= 0
    assert rmse(as_predictor(additive.data, additive.part(0)).predict(X), y) < 1.02 * least


@pytest.mark.parametrize(("n", "levels"), [(500, [0.99]), (40, [0.05, 0.5, 0.95])])
def test_quantiles_are_at_their_level_on_new_rows(fitted, rng, n, levels):
    X, below = rng.normal(size=(4, n + 2000, 8)), []
    for x, y in zip(X, 3 * X[:, :, 0] + rng.normal(size=(4, n + 2000)), strict=True):
        found = fitted(x[:n], y[:n], knots=4, loss="quantile", quantile=levels).predict(x[n:])
        below.append((y[n:, None] < found.reshape(2000, -1)).mean(axis=0))
    error = np.sqrt(np.multiply(levels, np.subtract(1, levels)) / (4 * n))
    assert np.all(np.abs(np.mean(below, axis=0) - levels) < 3 * error)


def test_a_region_without_claims_keeps_a_rate(fitted, rng):
    x = rng.lognormal(0, 1.5, 800)
    y = (rng.random(800) < 0.1) * (x < 3) * rng.gamma(2, 500, 800)
    found = fitted(x[:, None], y, loss="tweedie").predict(x[:, None])
    assert found.min() > y.mean() / 5000 and found.mean() == pytest.approx(y.mean(), rel=0.1)


def test_evidence_tells_weak_effects_from_noise(solved, rng):
    X = pd.DataFrame(rng.normal(size=(3000, 20))).add_prefix("x")
    X["zone"], X["car"] = rng.choice(list("abcdef"), (2, 3000))
    y = 0.12 * X.x0 + 0.1 * X.x1**2 + 0.35 * (X.zone == "a") + rng.normal(size=3000)
    evidence = solved(X, y).evidence(0)
    assert list(np.flatnonzero(evidence > 3)) == [0, 1, 20] and np.median(evidence) < 0


def test_evidence_counts_groups_for_a_column_that_is_constant_in_them(solved, rng):
    site = np.repeat(np.arange(40), 30)
    X = np.column_stack([rng.normal(size=(40, 3))[site], rng.normal(size=1200)])
    y = rng.normal(size=40)[site] + 0.25 * X[:, 3] + rng.normal(size=1200)
    by_row, by_site = (solved(X, y, groups=groups).evidence(0) for groups in (None, site))
    assert by_row[:3].max() > 10 and by_site[:3].max() < 3 < by_site[3]


def test_pure_noise_is_shrunk_to_about_nothing(fitted, rng):
    X = rng.normal(size=(5, 300, 30))
    assert np.mean([fitted(x, rng.normal(size=300)).predict(x).var() for x in X]) < 0.015


def test_knots_of_whole_numbers_are_whole(solved, rng):
    x = np.round(rng.lognormal(5, 1, (2000, 1)))
    design = solved(x, rng.normal(size=2000)).design
    assert np.isin(design.features.high[design.ramps], x).all()
