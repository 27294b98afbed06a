"""Certificates of a weighted mean loss."""

import numpy as np
import pytest
from scipy import optimize, special

from normnet import PlainNetwork, Predictor
from normnet.certify import TrainingRows, betting_bound, certify, kl_bound
from normnet.certify.weighted import WEIGHTED_BOUNDS, weighted_betting_bound, weighted_kl_bound

LINE = Predictor.of_network(PlainNetwork([[[1.0]]]))


def test_equal_weights_give_the_unweighted_bounds(rng):
    z, ones = rng.random(200) ** 3, np.ones(200)
    assert weighted_betting_bound(z, ones, 0.05) == pytest.approx(betting_bound(z), rel=1e-5)
    assert weighted_kl_bound(z, ones, 0.05) == pytest.approx(kl_bound(z))
    X = np.zeros((200, 1))
    assert certify(LINE, X, z, cap=1, sample_weight=7 * ones).bound == certify(LINE, X, z, cap=1).bound


def test_the_kl_bound_inverts_the_test_of_the_shifted_losses(rng):
    z, w = rng.random(300), rng.random(300)

    def excess(q):
        p = np.mean(q + w * (z - q))
        return 300 * (special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q)) - np.log(20)

    root = optimize.brentq(excess, np.average(z, weights=w), 0.999)
    assert weighted_kl_bound(z, w, 0.05) == pytest.approx(root)


@pytest.mark.parametrize("method", WEIGHTED_BOUNDS)
@pytest.mark.parametrize(("n", "heavy"), [(30, 0.03), (300, 0.03), (300, 0.5)])
def test_bounds_hold_when_rare_heavy_rows_carry_the_loss(rng, method, n, heavy):
    risk = (heavy * 0.6 + (1 - heavy) * 0.02 * 0.1) / (heavy + (1 - heavy) * 0.02)
    bounds = []
    for _ in range(300):
        is_heavy = rng.random(n) < heavy
        z = 1.0 * (rng.random(n) < np.where(is_heavy, 0.6, 0.1))
        bounds.append(WEIGHTED_BOUNDS[method](z, np.where(is_heavy, 1, 0.02), 0.1))
    assert np.mean(np.less(bounds, risk)) <= 0.1
    assert np.median(bounds) < risk + 3 / np.sqrt(n * heavy)


@pytest.mark.parametrize("method", ["holdout", "kl", "occam"])
@pytest.mark.parametrize("grouped", [False, True])
def test_a_weighted_certificate_is_about_the_weighted_mean_in_any_unit(rng, method, grouped):
    X, w = rng.normal(size=(1200, 1)), rng.integers(4, size=1200)
    y, groups = X[:, 0] + 0.1 * w * rng.normal(size=1200), np.arange(1200) // 2 if grouped else None
    given = {"cap": 1, "method": method, "groups": groups}
    c = certify(LINE, X, y, sample_weight=w, max_weight=3, **given)
    assert c.empirical == pytest.approx(np.average(np.minimum((c.model.predict(X) - y) ** 2, 1), weights=w))
    assert 0.01 * (1 + 8 + 27) / 6 < c.bound < 0.6 * c.baseline
    rescaled = certify(LINE, X, y, sample_weight=w / 1024, max_weight=3 / 1024, **given)
    assert rescaled.bound == pytest.approx(c.bound)
    assert "weight" in c.sentences[0]
    assert "never above 3" in " ".join(c.assumptions)


def test_the_rows_of_a_weighted_fit_get_an_occam_bound_with_their_weights(rng):
    X, w = rng.normal(size=(500, 1)), rng.random(500)
    training = TrainingRows.of(LINE, X, X[:, 0], w)
    c = certify(LINE, X, X[:, 0], cap=1, method="occam", sample_weight=w, max_weight=1, training=training)
    assert c.is_informative


def test_each_misuse_of_weights_is_refused_with_its_cause(rng):
    w = rng.random(20)
    for given, cause in [
        ({}, "needs max_weight"),
        ({"max_weight": 0.5}, "no weight exceeds"),
        ({"max_weight": w.max()}, "very rows"),
        ({"max_weight": 1, "sample_weight": None}, "was not given"),
        ({"max_weight": 1, "sample_weight": -w}, "not negative"),
        ({"max_weight": 1, "sample_weight": w[:5]}, "sample_weight has 5"),
        ({"max_weight": 1, "method": "bernstein"}, "takes no sample_weight"),
        ({"max_weight": 1, "method": "norm"}, "do not cover sample_weight"),
    ]:
        with pytest.raises(ValueError, match=cause):
            certify(LINE, np.zeros((20, 1)), rng.random(20), cap=1, **{"sample_weight": w, **given})
