"""A certificate leads with the loss that was fitted, beside a constant's on the same footing."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss, mean_pinball_loss, mean_tweedie_deviance

import normnet
from normnet.certify import betting_bound

LINEAR = {"hidden": (), "knots": 0, "alpha": 1e-4}
OLD, NEW = np.s_[:2000], np.s_[2000:]


def test_a_rare_event_is_bounded_by_its_log_loss(rng, tmp_path):
    X = rng.normal(size=(12_000, 2))
    y = rng.random(12_000) < expit(X[:, 0] - 3.5)
    model = normnet.NormNetClassifier(**LINEAR).fit(X[OLD], y[OLD])
    c, chances = model.certify(X[NEW], y[NEW]), model.predict_proba(X[NEW])
    assert c.loss.name == "error rate" and not c.is_informative
    assert "log loss" in c.sentences[0] and "error rate on new rows" not in " ".join(c.sentences)
    h = c.headline
    losses = np.minimum(-np.log(np.where(y[NEW], chances[:, 1], chances[:, 0])) / h.loss.scale, 1)
    assert h.bound == pytest.approx(betting_bound(losses)) and h.bound < h.baseline_bound
    assert h.plain_error == pytest.approx(log_loss(y[NEW], chances))
    assert h.in_units(h.baseline) == pytest.approx(log_loss(y[NEW], np.full(10_000, y[NEW].mean())))
    model.save(tmp_path / "m")
    assert normnet.load(tmp_path / "m").certificate_.sentences == c.sentences


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("tweedie", 1.5)])
def test_claims_are_bounded_by_their_deviance_with_the_exposure(rng, loss, power):
    X, years = rng.normal(size=(6000, 2)), rng.uniform(0.1, 1, 6000)
    y = rng.poisson(0.2 * years * np.exp(X[:, 0]))
    model = normnet.NormNetRegressor(loss=loss, **LINEAR).fit(X[OLD], y[OLD], offset=np.log(years[OLD]))
    X, y, years = X[NEW], y[NEW], years[NEW]
    c = model.certify(X, y, offset=np.log(years))
    predicted = model.predict(X, offset=np.log(years))
    assert c.plain_error == pytest.approx(mean_tweedie_deviance(y, predicted, power=power))
    constants = np.geomspace(0.2, 0.5, 50)[:, None] * years
    best = min(mean_tweedie_deviance(y, constant, power=power) for constant in constants)
    assert 0.93 * best < c.in_units(c.baseline) <= best and c.is_informative
    capped = model.certify(X, y, offset=np.log(years), cap=1)
    assert capped.loss.name == "capped RMSE" and capped.sentences[0] == c.sentences[0]


@pytest.mark.parametrize("levels", [[0.9], [0.1, 0.5, 0.9]])
def test_quantiles_are_bounded_by_their_pinball_loss(rng, levels):
    X = rng.normal(size=(3000, 1))
    y = X[:, 0] + rng.normal(size=3000)
    model = normnet.NormNetRegressor(loss="quantile", quantile=levels, **LINEAR).fit(X[OLD], y[OLD])
    guesses, c = model.predict(X[NEW]).reshape(1000, -1).T, model.certify(X[NEW], y[NEW])
    losses = [mean_pinball_loss(y[NEW], x, alpha=level) for x, level in zip(guesses, levels, strict=True)]
    assert c.plain_error == pytest.approx(np.mean(losses)) and c.is_informative


def test_a_bound_no_better_than_a_constants_is_not_the_first_sentence(rng):
    X = rng.normal(size=(2400, 1))
    model = normnet.NormNetClassifier(**LINEAR).fit(X[OLD], X[OLD, 0] + rng.normal(size=2000) > 0)
    assert model.certify(X[NEW], rng.random(400) < 0.5).sentences[0].startswith("The bound says nothing")


def test_grouped_sets_promise_no_coverage_of_a_class_by_rows(rng):
    groups, is_outbreak = np.repeat(np.arange(400), 10), np.repeat(rng.random(400) < 0.05, 10)
    y = is_outbreak | (np.arange(4000) % 10 == 0)
    X = (np.where(y & ~is_outbreak, 2, -2) + rng.normal(size=4000))[:, None]
    model = normnet.NormNetClassifier(**LINEAR).fit(X[OLD], y[OLD])
    said = " ".join(model.calibrate(X[NEW], y[NEW], groups=groups[NEW]).calibration_.sentences())
    covered = model.predict_set(X[NEW])[y[NEW], 1].mean()
    assert covered < 0.8 and "for each class" not in said and f"the lowest was {covered:.0%}" in said
