import numpy as np
import pytest
from scipy import sparse, stats

from normnet import PlainNetwork, Predictor
from normnet.certify import calibrate, conformal_rank, cv_plus_coverage
from normnet.model import Column, Features

SUM = Predictor.of_network(PlainNetwork([[[1.0, 0.1]]]))


def covered(ends, y):
    return (ends[..., 0] <= y) & (y <= ends[..., 1])


def test_known_values():
    assert cv_plus_coverage(1000, 10, 0.9) == pytest.approx(0.782178, abs=1e-6)
    assert conformal_rank(100, 0.9) == 91
    assert conformal_rank(100, 0.9, delta=0.05) == 96
    assert conformal_rank(99, 0.55) == 55  # 100 * 0.55 rounds to above 55
    assert conformal_rank(19, 1 - 0.05) == 19
    assert conformal_rank(20, 0.9, delta=0.05) == 21


@pytest.mark.parametrize(
    ("n", "radius"), [(5, np.inf), (18, np.inf), (19, 19), (20, 20), (39, 38), (139, 133)]
)
def test_few_rows_give_the_order_statistic_or_infinity(n, radius):
    errors = np.arange(1, n + 1) * (-1) ** np.arange(n)
    ends = calibrate(SUM, np.zeros((n, 2)), errors).predict_interval([[3, 0]], 0.95)
    assert ends == pytest.approx(np.array([[3 - radius, 3 + radius]]))


def test_learning_widths_never_makes_an_interval_infinite(rng):
    X, y = rng.normal(size=(200, 2)), rng.normal(size=200)
    calibration = calibrate(SUM, X, y)
    assert np.isfinite(calibration.predict_interval(X, 0.995)).all()
    assert np.isinf(calibration.predict_interval(X, 0.996)).all()


def true_coverage(calibration, X, scale, **given):
    ends = calibration.predict_interval(X, **given) - SUM.predict(X)[:, None]
    return np.diff(stats.cauchy.cdf(ends / scale[:, None])).mean()


@pytest.mark.parametrize(("n", "coverage", "draws"), [(19, 0.95, 600), (20, 0.95, 600), (249, 0.8, 150)])
def test_coverage_is_as_stated_with_heavy_and_uneven_noise(rng, n, coverage, draws):
    found = []
    for _ in range(draws):
        X = rng.normal(size=(n + 300, 2))
        scale = np.exp(X[:, 1])
        calibration = calibrate(SUM, X[:n], SUM.predict(X[:n]) + scale[:n] * rng.standard_cauchy(n))
        found.append(true_coverage(calibration, X[n:], scale[n:], coverage=coverage))
    assert np.mean(found) == pytest.approx(coverage, abs=0.009)


def test_delta_makes_coverage_hold_for_most_calibration_sets(rng):
    X = np.zeros((100, 2))
    fits = [calibrate(SUM, X, rng.standard_cauchy(100)) for _ in range(300)]
    short = [[true_coverage(c, X[:1], np.ones(1), delta=delta) < 0.9 for c in fits] for delta in (None, 0.05)]
    assert np.mean(short[1]) <= 0.05 < 0.3 < np.mean(short[0])


@pytest.mark.parametrize("column", [0, 1])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_widths_follow_the_errors(rng, column, store):
    X = rng.uniform(-1, 1, (22_000, 2))
    y = SUM.predict(X) + (0.2 + np.abs(X[:, column])) * rng.normal(size=len(X))
    hits = covered(calibrate(SUM, store(X[:2000]), y[:2000]).predict_interval(store(X[2000:])), y[2000:])
    for fifth in np.split(np.argsort(X[2000:, column]), 5):
        assert 0.85 < hits[fifth].mean() < 0.95


def test_widths_follow_categories_and_gaps(rng):
    columns = (Column("shop", 0, "category", ("a", "b", "c")), Column("age", 1))
    model = Predictor(columns, Features.of([0, 1], level=[0, -1]), PlainNetwork([[[1e-3, 1e-3]]]), 2, True)
    shop, age = rng.choice(list("abc"), 2000).astype(object), rng.normal(size=2000)
    age[rng.random(2000) < 0.3] = np.nan
    y = rng.normal(size=2000) * (1 + 4 * (shop == "b")) * (1 + 2 * np.isnan(age))
    new = {"shop": np.array(["a", "b", "a", "unseen"], object), "age": [0, 0, np.nan, 1e9]}
    width = np.diff(calibrate(model, {"shop": shop, "age": age}, y).predict_interval(new))[:, 0]
    assert width[1:3] / width[0] == pytest.approx([5, 3], rel=0.3)
    assert np.isfinite(width[3])


def test_ties_are_covered(rng):
    for center in rng.normal(size=30) * 100:
        model = Predictor.of_network(PlainNetwork([np.zeros((1, 0))], [[center]]))
        calibration = calibrate(model, np.zeros((300, 0)), np.full(300, 0.7))
        assert covered(calibration.predict_interval(np.zeros((1, 0))), 0.7)


def test_several_outputs_are_covered_at_once(rng, random_network):
    network, X = random_network("relu", 2, 3), rng.normal(size=(9000, 2))
    y = network(X) + rng.normal(size=(9000, 3)) * [1, 10, 100]
    ends = calibrate(network, X[:3000], y[:3000]).predict_interval(X[3000:])
    hits = covered(ends, y[3000:])
    assert ends.shape == (6000, 3, 2)
    assert hits.all(axis=1).mean() == pytest.approx(0.9, abs=0.025)
    assert hits.mean(axis=0) == pytest.approx([0.965] * 3, abs=0.025)


@pytest.mark.parametrize(("n_groups", "finite"), [(18, False), (19, True)])
def test_groups_count_in_place_of_rows(rng, n_groups, finite):
    groups = np.repeat(np.arange(n_groups), rng.integers(3, 30, n_groups))
    calibration = calibrate(SUM, np.zeros((len(groups), 2)), rng.normal(size=len(groups)), groups=groups)
    assert np.isfinite(calibration.predict_interval([[0, 0]], 0.95)).all() == finite


def test_a_new_group_is_covered_though_large_groups_are_easy(rng):
    found = []
    for _ in range(300):
        is_hard = rng.random(30) < 0.5
        groups = np.repeat(np.arange(30), np.where(is_hard, 1, 20))
        y = rng.normal(size=30)[groups] * np.where(is_hard, 10, 1)[groups]
        radius = calibrate(SUM, np.zeros((len(y), 2)), y, groups=groups).margin(0.8)[1]
        found.append(np.mean(2 * stats.norm.cdf(radius / np.array([1, 10])) - 1))
    assert 0.79 < np.mean(found) < 0.83


def test_many_rows_are_thinned_upwards_to_a_bounded_size(rng):
    errors = rng.random(100_000)
    plain = calibrate(SUM, np.zeros((len(errors), 2)), errors).plain
    assert len(plain.scores) <= 2000
    for coverage in (0.5, 0.9, 0.987654, 0.99995):
        exact = np.sort(errors)[conformal_rank(len(errors), coverage) - 1]
        assert exact <= plain.radius(coverage, None, False) <= exact + min(0.002, 0.3 * (1 - coverage))


def test_sets_cover_and_are_never_empty(rng):
    network = PlainNetwork([rng.normal(size=(4, 2))])
    model = Predictor.of_network(network, link="softmax", classes=np.array(list("abcd")))
    X = rng.normal(size=(8000, 2))
    labels = (network(X) + rng.gumbel(size=(8000, 4))).argmax(axis=1)
    calibration = calibrate(model, X[:2000], model.classes[labels[:2000]])
    sets = calibration.predict_set(X[2000:], 0.9)
    assert sets[np.arange(6000), labels[2000:]].mean() == pytest.approx(0.9, abs=0.02)
    assert calibration.predict_set(X, 0.1).sum(axis=1).min() == 1
    assert calibrate(model, X[:5], model.classes[labels[:5]]).predict_set(X, 0.95).all()
    with pytest.raises(ValueError, match="predict_set"):
        calibration.predict_interval(X)
    with pytest.raises(ValueError, match="coverage"):
        calibration.predict_set(X, 90)
