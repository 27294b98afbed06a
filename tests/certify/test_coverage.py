"""Coverage by class, floors, candidates, groups, weights and moved calibrations."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from normnet import PlainNetwork, Predictor
from normnet.certify import TrainingRows, calibrate
from normnet.model import Column, Features

LINE = Predictor.of_network(PlainNetwork([[[1.0]]]))
RARE = Predictor.of_network(
    PlainNetwork([[[1.0]]], [[-3.3]]), link="logistic", classes=np.array(["common", "rare"])
)


def rare_rows(rng, n):
    X = rng.normal(size=(n, 1))
    return X, (rng.random(n) < RARE.predict_proba(X)[:, 1]).astype(int)


def coverage_by_class(calibration, X, y, **given):
    hits = calibration.predict_set(X, **given)[np.arange(len(y)), y]
    return np.bincount(y, hits) / np.bincount(y)


def test_sets_cover_each_class(rng):
    new, found = rare_rows(rng, 10_000), []
    for _ in range(120):
        X, y = rare_rows(rng, 1200)
        calibration = calibrate(RARE, X, RARE.classes[y])
        found.append([coverage_by_class(calibration, *new, delta=delta) for delta in (None, 0.1)])
    on_average, for_most = np.swapaxes(found, 0, 1)
    assert 0.885 < on_average[:, 1].mean() < 0.93
    assert on_average[:, 0].mean() > 0.9
    assert np.mean(for_most.min(axis=1) < 0.9) <= 0.1 < np.mean(on_average.min(axis=1) < 0.9)


@pytest.mark.parametrize(("n_rare", "always"), [(0, True), (8, True), (9, False)])
def test_a_class_with_too_few_rows_is_in_every_set(n_rare, always):
    y = ["rare"] * n_rare + ["common"] * 100
    calibration = calibrate(RARE, np.zeros((len(y), 1)), y)
    assert calibration.predict_set([[-9.0], [9.0]]).tolist() == [[True, always], [False, True]]
    assert ("too few calibration rows: rare" in calibration.sentences()[-1]) == always
    assert not calibration.is_vacuous()


def test_a_calibration_without_class_rankings_covers_on_average(rng):
    X, y = rare_rows(rng, 3000)
    pooled = replace(calibrate(RARE, X, RARE.classes[y]), by_class=())
    assert coverage_by_class(pooled, X, y)[1] < 0.1
    assert "on average over the classes" in pooled.sentences()[0]


def test_with_groups_a_class_counts_its_groups_and_not_its_rows():
    y, groups = ["rare"] * 80 + ["common"] * 100, np.append(np.arange(80) // 10, 8 + np.arange(100))
    assert calibrate(RARE, np.zeros((180, 1)), y, groups=groups).thresholds()[1] == np.inf
    assert calibrate(RARE, np.zeros((180, 1)), y).thresholds()[1] < np.inf


def non_negative_training(rng, model=LINE):
    return TrainingRows.of(model, rng.random((30, 1)), rng.random(30))


@pytest.mark.parametrize("n", [3, 50, 400])
def test_no_interval_starts_below_0_if_no_training_target_did(rng, n):
    X = rng.random((n, 1))
    calibration = calibrate(LINE, X, rng.poisson(X[:, 0]), training=non_negative_training(rng))
    assert calibration.predict_interval([[-50.0], [0.0], [1.0]]).min() == 0
    signed = TrainingRows.of(LINE, rng.random((30, 1)), rng.normal(size=30))
    assert calibrate(LINE, X, rng.poisson(X[:, 0]), training=signed).predict_interval([[0.0]]).min() < 0


def test_each_output_has_its_own_floor(rng):
    model = Predictor.of_network(PlainNetwork([np.zeros((2, 1))]))
    X, y = rng.random((100, 1)), rng.random((100, 2)) - [0, 0.5]
    ends = calibrate(model, X[50:], y[50:], training=TrainingRows.of(model, X[:50], y[:50]))
    lower = ends.predict_interval(X[:1])[0, :, 0]
    assert lower[1] < lower[0] == 0


@pytest.mark.parametrize(("n", "mean"), [(99, 1.5), (99, 0.5), (200, 1.5)])
def test_negative_calibration_rows_count_as_misses(rng, n, mean):
    training, X, found = non_negative_training(rng), np.full((n, 1), mean), []
    for _ in range(300 if n < 150 else 80):
        calibration = calibrate(LINE, X, rng.normal(mean, size=n), training=training)
        found.append(np.diff(stats.norm.cdf(calibration.predict_interval(X[:1]) - mean)))
    assert np.mean(found) > 0.892


def test_candidates_repair_the_coverage_of_the_narrowest_of_several_models(rng):
    """Each model's errors are independent of the others', the worst case."""
    found = []
    for _ in range(60):
        errors = rng.normal(size=(10, 99))
        for candidates, delta in [(1, None), (10, None), (1, 0.1), (10, 0.1)]:
            fits = [calibrate(LINE, np.zeros((99, 1)), e, candidates=candidates) for e in errors]
            found.append(2 * stats.norm.cdf(min(c.margin(0.8, delta).radius for c in fits)) - 1)
    naive, repaired, naive_delta, repaired_delta = np.reshape(found, (-1, 4)).T
    assert naive.mean() < 0.77 < 0.8 < repaired.mean()
    assert np.mean(repaired_delta < 0.8) <= 0.12 < 0.3 < np.mean(naive_delta < 0.8)


def test_candidates_divide_the_miss_rate_exactly():
    calibration = calibrate(LINE, np.zeros((29, 1)), np.arange(1, 30), candidates=3)
    assert calibration.margin(0.9).radius == pytest.approx(29)
    with pytest.raises(ValueError, match="candidates"):
        calibrate(LINE, [[0]], [0], candidates=0)


@pytest.mark.parametrize("model", [LINE, RARE])
def test_groups_report_the_coverage_by_rows(rng, model):
    groups = np.append(np.arange(100), np.repeat([100, 101], 50))
    X = np.where(groups < 100, rng.normal(size=200), 9.0)[:, None]
    y = np.zeros(200) if model is LINE else np.array(["common"] * 200)
    calibration = calibrate(model, X, y, groups=groups)
    if model is LINE:
        hits = calibration.predict_interval(X).prod(axis=1) <= 0
    else:
        hits = calibration.predict_set(X)[:, 0]
    assert calibration.coverage_by_rows() == hits.mean() <= 0.5
    said = " ".join(calibration.sentences())
    assert "a row of a new group" in said
    assert f"{hits.mean():.0%} on the calibration rows" in said


def test_weights_drop_rows_of_weight_0_and_count_the_others_alike(rng):
    X, y, weights = rng.normal(size=(100, 1)), rng.normal(size=100), rng.integers(3, size=100)
    weighted = calibrate(LINE, X, y, sample_weight=weights)
    assert weighted.margin().radius == calibrate(LINE, X[weights > 0], y[weights > 0]).margin().radius
    assert "sample weights" in " ".join(weighted.sentences())


def test_a_heuristic_says_so_and_moves_to_a_model_of_other_columns_and_levels(rng):
    def model(*columns, level):
        features = Features.of(np.arange(len(columns)), level=level)
        return Predictor(columns, features, PlainNetwork([np.zeros((1, len(columns)))]), 3, True)

    shop = Column("shop", 1, "category", ("b", "c"))
    old = model(Column("age", 0), shop, level=[-1, 0])
    new = model(Column("age", 0), replace(shop, levels=("a", "b", "c")), Column("size", 2), level=[-1, 0, -1])
    narrow = model(replace(shop, levels=("a", "b", "c")), level=[0])
    X = {"age": rng.random(2000), "shop": rng.choice(["b", "c"], 2000).astype(object), "size": np.ones(2000)}
    y = rng.normal(size=2000) * (1 + 4 * (X["shop"] == "b")) * (1 + 2 * X["age"])
    calibration = calibrate(old, X, y, heuristic="The rows are ordered in time.")
    ends = calibration.predict_interval(X)
    assert calibration.moved_to(new).predict_interval(X) == pytest.approx(ends, rel=0.1)
    at_median = calibration.predict_interval({**X, "age": np.full(2000, 0.5)})
    assert calibration.moved_to(narrow).predict_interval(X) == pytest.approx(at_median, rel=0.15)
    assert "heuristic" in repr(calibration.moved_to(new))
    assert "ordered in time" in calibration.sentences()[1]
    assert "at least" not in str(calibration)
    with pytest.raises(ValueError, match="heuristic="):
        calibrate(old, X, y).moved_to(new)


def test_a_heuristic_has_no_floor_if_the_latest_rows_are_negative(rng):
    given = {"training": non_negative_training(rng), "heuristic": "The rows are ordered in time."}
    ends = calibrate(LINE, np.zeros((50, 1)), -rng.random(50), **given).predict_interval([[0.0]])
    assert -1 < ends[0, 0] < -0.5
