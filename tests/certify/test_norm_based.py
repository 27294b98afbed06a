from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from normnet import PlainNetwork, Predictor, bounds, norms
from normnet.certify import certify
from normnet.certify.norm_based import fold
from normnet.model import Column, Features

RANGES = {"x_range": (-1, 1), "y_range": (0, 1)}
HALF = Predictor.of_network(PlainNetwork([[[0.25] + [0] * 8]], [[0.5]])).compact()


def half(rng, n):
    X = rng.uniform(-1, 1, (n, 9))
    return X, 0.5 + 0.25 * X[:, 0] + rng.uniform(-0.1, 0.1, n)


def test_a_line_by_hand_with_d_counted_before_selection(rng):
    X, y = half(rng, 20_000)
    c = certify(HALF, X, y, method="norm", **RANGES)
    gap = 4 * np.sqrt(2 * np.log(40) / 20_000) + np.sqrt(np.log(2 / 0.025) / 40_000)
    assert (c.norm, c.bound) == pytest.approx((0.75, c.empirical + gap))
    theorem = certify(HALF, X, y, method="theorem", **RANGES)  # on [0, 1], it is 0.25 + 0.5 t
    assert theorem.bound == pytest.approx(c.empirical + bounds.a_posteriori_gap(0.75, n=20_000, d=10))


def test_units_do_not_change_the_bound(rng):
    X, y = half(rng, 5000)
    moved = replace(HALF, features=Features.of([0], center=1000, scale=50), y_center=7, y_scale=30)
    c = certify(moved, 1000 + 50 * X, 7 + 30 * y, method="norm", x_range={"x0": (950, 1050)}, y_range=(7, 37))
    assert c.bound == pytest.approx(certify(HALF, X, y, method="norm", **RANGES).bound)


@pytest.mark.parametrize("factor", [1, 2, 3])
def test_folding_counts_the_paths_of_the_network_written_out(rng, random_network, factor):
    low, high = np.array([2.0, 3, 11, 12]), np.array([3.0, 5, 19, 14])
    source, center, scale = np.array([0, 0, 1, 1]), rng.normal(size=4), rng.uniform(1, 2, 4)
    network, box = random_network("relu", 4), np.array([[0.0, 10], [6, 20]])
    features = Features.of(source, low=low, high=high, center=center, scale=scale)
    model = Predictor((Column("a", 0), Column("b", 1)), features, network, 2, y_center=3, y_scale=2)
    middle, reach = box.mean(axis=0), np.ptp(box, axis=0) / 2
    # By hand: a ReLU at each end of each clip, then the network, then y from [-50, 50] to [0, 1].
    knots = np.tile(np.eye(2)[source] * reach, (2, 1)), np.tile(middle[source], 2) - np.append(low, high)
    (W0, W1, W2), (b0, b1, b2) = network.weights, network.biases
    whole = PlainNetwork(
        [knots[0], np.hstack([W0 / scale, -W0 / scale]), W1, W2 / 50],
        [knots[1], b0 + W0 @ ((low - center) / scale), b1, (2 * b2 + 53) / 100],
    )
    t = rng.uniform(-1, 1, (50, 2))
    assert whole(t)[:, 0] == pytest.approx((model.predict(middle + reach * t) + 50) / 100)
    folded = fold(replace(model, y_low=-50, y_high=50), box, middle, factor)
    measured = [norms.weighted_path_norm(x, factor, intercept=True) for x in (folded, whole)]
    assert measured[0] == pytest.approx(measured[1])


@pytest.mark.parametrize("kind", ["linear", "relu", "residual"])
def test_the_norm_is_at_least_the_largest_prediction(rng, random_network, kind):
    for _ in range(20):
        ends = np.sort(rng.uniform(-2, 2, (2, 3)), axis=0)
        features = Features.of([0, 1, 2], low=ends[0], high=ends[1], center=1, scale=0.1, is_knot=True)
        model = replace(Predictor.of_network(random_network(kind, 3)), features=features)
        X = rng.uniform(-3, 3, (100, 3))
        c = certify(model, X, np.zeros(100), method="norm", **RANGES)
        assert c.norm >= np.abs(model.predict(X.clip(-1, 1))).max()
        assert c.model.predict(X) == pytest.approx(model.predict(X.clip(-1, 1)).clip(0, 1))


def test_a_vacuous_bound_says_how_many_rows_would_do(rng):
    X, y = half(rng, 500)
    c = certify(HALF, X, y, method="norm", **RANGES)
    assert "says nothing" in str(c)
    assert f"{float(f'{c.rows_needed:.3g}'):,.0f}" in str(c)
    gap = c.bound - c.empirical
    assert c.empirical + gap * np.sqrt(500 / c.rows_needed) == pytest.approx(c.baseline, rel=1e-4)
    assert certify(HALF, X, 1 - y, method="norm", **RANGES).rows_needed == np.inf


def test_groups_are_the_draws(rng):
    X, y = half(rng, 400)
    rows = np.repeat(np.arange(400), 5)
    c = certify(HALF, X[rows], y[rows], groups=rows, method="norm", **RANGES)
    assert c.bound == pytest.approx(certify(HALF, X, y, method="norm", **RANGES).bound)


@pytest.mark.parametrize("method", ["norm", "theorem"])
def test_what_the_proof_does_not_cover_is_refused(rng, random_network, method):
    X, y = half(rng, 50)
    labelled = replace(HALF, link="logistic", classes=np.array([0, 1]))
    for given, cause in [
        ({"x_range": None}, "needs x_range"),
        ({"x_range": (X.min(axis=0), X.max(axis=0))}, "very rows"),
        ({"x_range": (0, np.inf)}, "finite"),
        ({"x_range": ([0, 0], [1, 1])}, "one per column"),
        ({"x_range": {"x1": (0, 1)}}, "no entry for column 'x0'"),
        ({"y_range": (y.min(), y.max())}, "very rows"),
        ({"y_range": None, "cap": 1}, "capped loss"),
        ({"X": np.where(X > 0.5, np.nan, X)}, "missing values"),
        ({"model": random_network("tanh", 9)}, "tanh"),
        ({"model": random_network("relu", 9, 2), "y": np.column_stack([y, y])}, "several outputs"),
        ({"model": replace(HALF, link="log")}, "log link"),
        ({"model": replace(HALF, features=Features.of([0], period=7))}, "date parts.*x0"),
        ({"model": labelled, "y": y > 0.5, "y_range": None}, "classifier"),
    ]:
        with pytest.raises(ValueError, match=cause):
            certify(**{"model": HALF, "X": X, "y": y, "method": method, **RANGES, **given})


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_the_whole_tables_extremes_are_refused_though_an_unused_column_holds_them(rng, store):
    X, network = rng.normal(size=(200, 3)) * [1, 10, 10], PlainNetwork([[[1.0, 0, 0]]])
    given = {"method": "norm", "y_range": (-10, 10)}
    with pytest.raises(ValueError, match="very rows"):
        certify(network, store(X), X[:, 0], x_range=(X.min(), X.max()), **given)
    assert certify(network, store(X), X[:, 0], x_range=(-30 * np.pi, 30 * np.pi), **given).norm > 0
