import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from normnet import PlainNetwork, Predictor
from normnet.certify import TrainingRows, betting_bound, certify, kl_bound

LINE = Predictor.of_network(PlainNetwork([[[2.0]]]))
SIGN = Predictor.of_network(PlainNetwork([[[1.0]]]), link="logistic", classes=np.array(["no", "yes"]))


def line(rng, n):
    X = rng.normal(size=(n, 1))
    return X, 2 * X[:, 0] + rng.standard_t(2, n)


def test_capped_figures_and_their_sentences(rng):
    X, y = line(rng, 500)
    errors = y - 2 * X[:, 0]
    c = certify(LINE.network, X, y, cap=3)
    losses = np.minimum(errors**2 / 9, 1)
    assert (c.method, c.n_rows, c.n_groups) == ("betting", 500, None)
    assert c.bound == pytest.approx(betting_bound(losses))
    assert c.empirical == pytest.approx(losses.mean())
    assert c.plain_error == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert c.capped_share == np.mean(abs(errors) >= 3)
    claim, observed = c.sentences[:2]
    assert "capped" in claim
    assert 0 <= float(claim.split(";")[0].split()[-1]) - 3 * np.sqrt(c.bound) < 0.01  # rounded up
    assert f"{c.plain_error:.3g}" in observed
    assert f"{100 * c.capped_share:.3g}% of the rows" in observed
    for unseen in ("time", "upstream", "several tries"):
        assert unseen in " ".join(str(c).split())


def test_the_baseline_is_the_mean_under_the_same_cap(rng):
    y = rng.exponential(size=500) * (rng.random(500) < 0.1)
    c = certify(LINE, np.zeros((500, 1)), y, cap=0.5)
    losses = np.minimum((y - y.mean()) ** 2 / 0.25, 1)
    assert (c.baseline, c.baseline_bound) == pytest.approx((losses.mean(), betting_bound(losses)))


def test_a_range_certifies_the_clipped_predictor(rng):
    X, y = line(rng, 300)
    y = y.clip(-2, 2)
    c = certify(LINE, X, y, y_range=(-2, 2), method="kl")
    assert np.array_equal(c.model.predict(X), LINE.predict(X).clip(-2, 2))
    assert c.bound == pytest.approx(kl_bound((c.model.predict(X) - y) ** 2 / 16))
    assert c.baseline == pytest.approx(y.var() / 16)
    assert "clipped" in c.change
    assert certify(c.model, X, y, y_range=(-2, 2)).model is c.model


def test_a_range_clips_a_log_link_too(rng):
    counts = Predictor.of_network(LINE.network, link="log")
    X = rng.normal(size=(50, 1))
    model = certify(counts, X, np.ones(50), y_range=(0, 3)).model
    assert model.predict(X) == pytest.approx(counts.predict(X).clip(0, 3))


def test_several_outputs_share_one_cap(rng, random_network):
    network, X = random_network("relu", 2, 3), rng.normal(size=(80, 2))
    errors = rng.normal(size=(80, 3))
    c = certify(network, X, network(X) + errors, cap=2)
    assert c.empirical == pytest.approx(np.minimum((errors**2).sum(axis=1) / 4, 1).mean())


def test_a_classifier_gets_the_exact_bound_and_a_new_label_is_an_error():
    X, y = np.array([[1.0]] * 30 + [[-1.0]] * 10), ["yes"] * 28 + ["no"] * 11 + ["maybe"]
    c = certify(SIGN, X, y)
    assert (c.method, c.empirical, c.baseline) == ("binomial", pytest.approx(3 / 40), pytest.approx(0.3))
    assert c.bound == pytest.approx(stats.beta.ppf(0.95, 4, 37))


def test_groups_count_once_each_whatever_their_size():
    X, y, groups = np.ones((104, 1)), ["yes"] * 100 + ["no"] * 4, ["a"] * 100 + list("bcde")
    c = certify(SIGN, X, y, groups=groups, method="kl")
    assert (c.n_groups, c.empirical) == (5, pytest.approx(0.8))
    assert c.bound == pytest.approx(kl_bound([0, 1, 1, 1, 1]))
    assert "5 groups" in str(c)


def test_grouped_bounds_hold_where_counting_rows_would_fail(rng):
    groups, risk = np.repeat(np.arange(12), 15), 0.3
    draws = [np.where(rng.random(12) < risk, "no", "yes")[groups] for _ in range(200)]
    by_row = np.mean([certify(SIGN, np.ones((180, 1)), y).bound < risk for y in draws])
    by_group = np.mean([certify(SIGN, np.ones((180, 1)), y, groups=groups).bound < risk for y in draws])
    assert by_group <= 0.05 < by_row


def test_candidates_share_delta(rng):
    X, y = line(rng, 100)
    assert certify(LINE, X, y, cap=2, candidates=10).bound == certify(LINE, X, y, cap=2, delta=0.005).bound


def test_a_cap_from_the_certified_rows_is_proved_at_the_training_scale(rng):
    X_train, y_train = line(rng, 200)
    training = TrainingRows.of(LINE, X_train, y_train)
    X, y = line(rng, 200)
    for factor in (0.7, 1.3):  # the certified rows' spread is below, then above, the training rows'
        y_new = y * factor * y_train.std() / y.std()
        c = certify(LINE, X, y_new, cap=2 * y_new.std(), training=training)
        fixed = certify(LINE, X, y_new, cap=2 * y_train.std(), training=training)
        direct = betting_bound(np.minimum(((y_new - 2 * X[:, 0]) / c.loss.scale) ** 2, 1))
        assert c.bound == pytest.approx(min(1, max(direct, fixed.bound * max(1, factor**-2))))
        assert "converted" in str(c)
        assert "the cap" in fixed.assumptions[-1]
        assert "the cap" not in c.assumptions[-1]
    assert "converted" in str(certify(LINE, X, y, y_range=(y.min(), y.max()), training=training))


@pytest.mark.parametrize("declared_low", [None, -1])
def test_a_round_limit_from_the_certified_rows_is_covered_by_the_training_range(rng, declared_low):
    """Whatever range these rows suggest, the bound is at least the one at the training rows' range."""
    X, trained = np.zeros((60, 1)), np.arange(60) % 21
    training = TrainingRows.of(LINE, X, trained)
    for _ in range(20):
        y = rng.poisson(3, 60)
        low, high = y.min() if declared_low is None else declared_low, y.max()
        c = certify(LINE, X, y, y_range=(low, high), training=training, method="kl")
        width = 20 - (declared_low or 0)
        at_training = width**2 * kl_bound((y / width) ** 2)
        assert c.bound >= min(1, at_training / (high - low) ** 2) - 1e-9
        assert "converted" in str(c)


def test_a_declared_range_that_starts_at_the_rows_minimum_loses_nothing(rng):
    X, y = rng.random((200, 1)), rng.poisson(1, 200)
    training = TrainingRows.of(LINE, X[:100], y[:100])
    bounds = [certify(LINE, X[100:], y[100:], y_range=(0, 50), training=t).bound for t in (training, None)]
    assert bounds[0] == pytest.approx(bounds[1])


def test_a_cap_at_the_rows_maximum_is_converted_however_round(rng):
    X, y = np.zeros((50, 1)), np.arange(50) % 8 + 1
    training = TrainingRows.of(LINE, X, np.arange(50) % 12)
    assert "converted" in str(certify(LINE, X, y, cap=8, training=training))
    assert "converted" in str(certify(LINE, X, y, cap=7, training=training))
    assert "converted" not in str(certify(LINE, X, y, cap=6, training=training))


def test_a_useless_bound_says_so():
    c = certify(LINE, [[0.0]], [5.0], cap=1)
    assert (c.bound, c.is_informative) == (1, False)
    assert "says nothing" in str(c)


def test_each_misuse_is_refused_with_its_cause(rng):
    X, y = line(rng, 20)
    for given_, cause in [
        ({}, "y_range=.* or cap="),
        ({"cap": 1, "y_range": (0, 1)}, "either"),
        ({"cap": 0}, "positive"),
        ({"cap": y.std()}, "very rows"),
        ({"y_range": (-100, y.max())}, "very rows"),
        ({"y_range": (0, 1)}, "outside y_range"),
        ({"y_range": (1, 0)}, "low < high"),
        ({"cap": 1, "sample_weight": np.arange(20)}, "max_weight"),
        ({"cap": 1, "method": "binomial"}, "classifier"),
        ({"cap": 1, "method": "smallest"}, "method must be"),
        ({"cap": 1, "delta": 0}, "delta"),
        ({"cap": 1, "x_range": (0, 1)}, "x_range is for"),
        ({"cap": 1, "groups": [1, 2]}, "groups needs an entry"),
        ({"cap": 1, "groups": [None] * 20}, "groups is missing"),
        ({"cap": 1, "y": y[:5]}, "y needs an entry"),
        ({"cap": 1, "y": np.append(y[1:], np.nan)}, "NaN or infinite in row 19"),
        ({"cap": 1, "X": X[:0], "y": y[:0]}, "no rows"),
        ({"model": SIGN, "y": np.full(20, 7)}, "no label"),
        ({"model": SIGN, "y": ["no"] * 20, "cap": 1}, "classifier"),
    ]:
        with pytest.raises(ValueError, match=cause):
            certify(**{"model": LINE, "X": X, "y": y, **given_})


def test_importing_needs_numpy_alone():
    script = "import sys, normnet.certify; print({'scipy', 'sklearn', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
