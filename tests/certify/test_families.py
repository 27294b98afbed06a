"""Guarantees for offsets, log links, quantiles and categories of very many levels."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from normnet import PlainNetwork, Predictor
from normnet.certify import TrainingRows, betting_bound, calibrate, certify
from normnet.export import onnx_inputs, to_onnx
from normnet.model import Column, Features
from normnet.model.families import Gamma, Poisson, Quantile, Tweedie

LINE = PlainNetwork([[[1.0]]])
DRAW = {
    Poisson(): lambda rng, mean: rng.poisson(mean),
    Gamma(): lambda rng, mean: rng.gamma(4, mean / 4),
    Tweedie(1.5): lambda rng, mean: rng.gamma(rng.poisson(2 * mean**0.5), mean**0.5 / 2),
}


def covered(ends, y):
    return (ends[:, 0] <= y) & (y <= ends[:, 1])


def exposed_rows(rng, family, n):
    X, offset = rng.normal(size=(n, 1)), rng.uniform(1, 8, n)
    return X, DRAW[family](rng, np.exp(X[:, 0] + offset)), offset


def quantiles(*heights):
    """Predicts height * x for each of its quantiles."""
    family = Quantile(tuple(np.linspace(0, 1, len(heights) + 2)[1:-1]))
    return Predictor.of_network(PlainNetwork([np.array(heights)[:, None]]), family=family)


@pytest.mark.parametrize("family", DRAW, ids=lambda family: family.name)
@pytest.mark.parametrize(("n", "draws"), [(59, 100), (600, 15)])
def test_log_link_intervals_cover_small_and_large_exposures_alike(rng, family, n, draws):
    model, hits = Predictor.of_network(LINE, family=family, has_offset=True), []
    X_new, y_new, offset_new = exposed_rows(rng, family, 3000)
    for _ in range(draws):
        X, y, offset = exposed_rows(rng, family, n)
        ends = calibrate(model, X, y, offset=offset).predict_interval(X_new, offset=offset_new)
        assert ends.min() >= 0
        hits.append(covered(ends, y_new))
    assert np.mean(hits) == pytest.approx(0.9, abs=0.02)
    for third in np.split(np.argsort(offset_new), 3):
        assert np.mean(hits, axis=0)[third].mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("family", DRAW, ids=lambda family: family.name)
def test_a_hold_out_certificate_uses_the_offset(rng, family):
    model = Predictor.of_network(LINE, family=family, has_offset=True)
    X, y, offset = exposed_rows(rng, family, 500)
    losses = np.minimum((np.exp(X[:, 0] + offset) - y) ** 2 / 200**2, 1)
    c = certify(model, X, y, cap=200, offset=offset)
    assert (c.empirical, c.bound) == pytest.approx((losses.mean(), betting_bound(losses)), rel=0.05)
    for use in (lambda: certify(model, X, y, cap=200), lambda: calibrate(model, X, y)):
        with pytest.raises(ValueError, match="offset"):
            use()


def test_occam_covers_a_gamma_model_without_an_offset(rng):
    X = rng.normal(size=(3000, 1))
    y = rng.gamma(50, np.exp(X[:, 0]) / 50)
    assert certify(Predictor.of_network(LINE, family=Gamma()), X, y, cap=1, method="occam").is_informative


def test_sets_use_the_offset(rng):
    model = Predictor.of_network(LINE, link="logistic", classes=np.arange(2), has_offset=True)
    X, offset = rng.normal(size=(2, 1000, 1))
    y = rng.random(1000) < model.predict_proba(X, offset)[:, 1]
    expected = calibrate(replace(model, has_offset=False), X + offset, y).predict_set(X + offset)
    assert np.array_equal(calibrate(model, X, y, offset=offset).predict_set(X, offset=offset), expected)


@pytest.mark.parametrize("heights", [(-1.645, 0, 1.645), (-0.2, 0.2), (6, -6), (1.3,)])
def test_quantiles_are_moved_out_or_in_to_the_coverage(rng, heights):
    model, x, found = quantiles(*heights), np.linspace(0.1, 2, 300)[:, None], []
    for _ in range(200):
        X = rng.uniform(0.1, 2, (49, 1))
        ends = calibrate(model, X, X[:, 0] * rng.normal(size=49)).predict_interval(x)
        assert ends.shape == (300, 2)
        assert (ends[:, 0] <= ends[:, 1]).all()
        found.append(np.diff(stats.norm.cdf(ends / x)).mean())
    assert np.mean(found) == pytest.approx(0.9, abs=0.01)


def test_true_quantiles_are_left_almost_as_they_are(rng):
    model, X = quantiles(-1.645, 0, 1.645), rng.uniform(0.1, 2, (5000, 1))
    y = X[:, 0] * rng.normal(size=5000)
    training = TrainingRows.of(model, X[:100], y[:100])
    ends = calibrate(model, X[100:], y[100:], training=training).predict_interval(X)
    assert ends == pytest.approx(model.predict(X)[:, [0, 2]], abs=0.05)


@pytest.mark.parametrize("n", [50, 400])
def test_onnx_gives_the_same_intervals(rng, n):
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y, offset = exposed_rows(rng, Gamma(), n)
    for model, target in [(Predictor.of_network(LINE, family=Gamma()), y), (quantiles(-9, 0, 9), offset)]:
        model = replace(model, has_offset=True)
        calibration = calibrate(model, X, target, offset=offset)
        session = onnxruntime.InferenceSession(to_onnx(model, calibration=calibration).SerializeToString())
        ends = np.column_stack(session.run(["lower", "upper"], onnx_inputs(model, X, offset)))
        assert ends == pytest.approx(calibration.predict_interval(X, offset=offset))


def test_what_no_proof_covers_is_refused_with_the_reason(rng):
    X, y = rng.random((30, 1)), rng.random(30)
    with_offset = Predictor.of_network(LINE, has_offset=True)
    for model, given, cause in [
        (with_offset, {"method": "occam", "cap": 1, "offset": 0}, "functions of the columns"),
        (with_offset, {"method": "norm", "y_range": (0, 1), "offset": 0}, "functions of the columns"),
        (with_offset, {"y_range": (0, 1), "offset": 0}, "use cap="),
        (quantiles(1), {"method": "occam", "cap": 1}, "not about a quantile"),
        (quantiles(1), {"method": "theorem", "y_range": (0, 1)}, "not about a quantile"),
        (quantiles(1, 2), {"cap": 1}, "several quantiles"),
        (LINE, {"cap": 1, "offset": y}, "without an offset"),
    ]:
        with pytest.raises(ValueError, match=cause):
            certify(model, X, y, **given)
    assert certify(quantiles(1), X, y, cap=1).bound == certify(LINE, X, y, cap=1).bound


def test_memory_does_not_grow_with_rows_times_levels(rng):
    n, levels = 5000, 50_000  # a dense design would take 2 GB
    names = np.array([f"s{k}" for k in range(levels)], object)
    columns = (Column("x", 0), Column("shop", 1, "category", tuple(names)))
    features = Features.of(np.append(0, np.ones(levels)), level=np.arange(-1, levels))
    # Each level's weight is larger than that of x, which matters far more.
    network = PlainNetwork([np.append(0.1, rng.normal(size=levels))[None]])
    model = Predictor(columns, features, network, 2, True)
    X = {"x": 2000 * rng.normal(size=n), "shop": rng.choice(names, n)}
    y = model.predict(X) + rng.normal(size=n)
    tracemalloc.start()
    try:
        TrainingRows.of(model, X, y)
        hits = covered(calibrate(model, X, y).predict_interval(X), y)
        bounds = [certify(model, X, y, cap=50, method=method) for method in ("holdout", "occam")]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 400e6
    assert hits.mean() > 0.87
    assert all(certificate.is_informative for certificate in bounds)
