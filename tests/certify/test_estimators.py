import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import NotFittedError

import normnet
from normnet import NormNetClassifier, NormNetRegressor
from normnet.certify import certify
from normnet.report.summary import describe

QUICK = {"alpha": 1e-3, "hidden": (8,), "random_state": 0}


def shops(seed, n):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"size": rng.normal(size=n), "shop": rng.choice(list("abc"), n), "junk": rng.random(n)})
    y = 3 * X["size"].abs() + 2 * (X["shop"] == "b") + 0.3 * rng.normal(size=n)
    X.loc[::17, "size"] = np.nan
    return X, y


@pytest.fixture(scope="module")
def fitted():
    return NormNetRegressor(**QUICK).fit(*shops(0, 1000))


@pytest.fixture
def model(fitted):
    return copy.copy(fitted)


def test_a_raw_table_gets_a_bound_and_intervals_that_hold(model):
    c, (X, y) = model.certify(*shops(1, 500), cap=2), shops(2, 20_000)
    assert c.model is model.predictor_
    assert np.minimum((model.predict(X) - y) ** 2 / 4, 1).mean() < c.bound < 0.3 * c.baseline
    low, high = model.calibrate(*shops(3, 1500)).predict_interval(X, coverage=0.9).T
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.9, abs=0.03)


def test_training_rows_serve_occam_but_not_as_a_hold_out(model):
    X, y = shops(0, 1000)
    for use in (lambda: model.certify(X, y, cap=2), lambda: model.at(0).calibrate(X[:50], y[:50])):
        with pytest.raises(ValueError, match="training rows"):
            use()
    c, (X_new, y_new) = model.certify(X, y, method="occam", cap=2), shops(2, 20_000)
    assert np.minimum((c.model.predict(X_new) - y_new) ** 2 / 4, 1).mean() < c.bound < 0.7 * c.baseline


def test_guarantees_never_survive_a_change_of_predictor(model):
    X, y = shops(1, 100)

    def assign(m):
        m.predictor_ = m.predictor_.compact()
        return m

    for change in (lambda m: m.at(0), lambda m: m.fit(*shops(4, 100)), assign):
        model.calibrate(X, y).certify(X, y, cap=2)
        changed = change(model)
        assert not hasattr(changed, "certificate_")
        with pytest.raises(NotFittedError, match="calibrate"):
            changed.predict_interval(X)


def test_saved_and_pickled_models_keep_their_guarantees_and_guards(model, tmp_path):
    X, y = shops(1, 400)
    model.calibrate(X, y).certify(*shops(0, 1000), method="occam", cap=2)
    model.save(tmp_path / "m.normnet")
    used = list(model.get_feature_names_out())
    for back in (normnet.load(tmp_path / "m.normnet"), pickle.loads(pickle.dumps(model))):
        assert str(back.certificate_) == str(model.certificate_)
        assert np.array_equal(back.predict_interval(X[used]), model.predict_interval(X))
        with pytest.raises(ValueError, match="training rows"):
            back.certify(shops(0, 1000)[0][used], shops(0, 1000)[1], cap=2)


def test_rows_that_the_stand_in_was_refitted_on_are_no_hold_out_for_it(model, tmp_path):
    X, y = shops(1, 400)
    model.certify(X, y, method="occam", cap=2)
    model.save(tmp_path / "m.normnet")
    for back in (model, normnet.load(tmp_path / "m.normnet"), pickle.loads(pickle.dumps(model))):
        stand_in = back.certificate_.model
        back.certify(X, y, cap=2)  # the fitted model never saw them
        with pytest.raises(ValueError, match="stand-in was refitted"):
            certify(stand_in, X[:100], y[:100], cap=2)
        back.predictor_ = stand_in
        with pytest.raises(ValueError, match="stand-in was refitted"):
            back.calibrate(X, y)
        assert back.certify(*shops(2, 300), cap=2).is_informative


def test_an_occam_bound_is_never_shown_as_the_fitted_models(model):
    X, y = shops(0, 1000)
    c = model.certify(X, y, method="occam", cap=2)
    assert c.fitted_empirical == pytest.approx(np.minimum((model.predict(X) - y) ** 2 / 4, 1).mean())
    for text in (c.title, repr(c), *c.sentences[:3]):
        assert "stand-in" in text
    summary = describe(model.to_saved())
    assert (summary.guarantee, summary.stand_in_guarantee.sentences) == (None, c.sentences)
    model.predictor_ = c.model
    assert describe(model.to_saved()).guarantee.bound == c.in_units(c.bound)


def test_occam_on_breast_cancer():
    X, y = load_breast_cancer(return_X_y=True)
    labels = np.array(["malignant", "benign"])[y]
    c = NormNetClassifier(**QUICK).fit(X, labels).certify(X, labels, method="occam")
    assert c.empirical == pytest.approx(np.mean(c.model.predict(X) != labels))
    assert c.bound <= 0.22


def test_memorised_subjects_get_no_bound_below_chance():
    rng, subject = np.random.default_rng(0), np.repeat(np.arange(72), 15)
    X = rng.normal(size=(72, 20))[subject] + 0.05 * rng.normal(size=(1080, 20))
    y, old = rng.integers(2, size=72)[subject], subject < 48
    model = NormNetClassifier(**QUICK).fit(X[old], y[old], groups=subject[old])
    held_out = model.certify(X[~old], y[~old], groups=subject[~old])
    occam = model.certify(X[old], y[old], groups=subject[old], method="occam")
    assert (held_out.n_groups, occam.n_groups) == (24, 48)
    assert min(held_out.bound, occam.bound) > 0.5
    assert model.calibrate(X[~old], y[~old], groups=subject[~old]).predict_set(X, 0.99).all()


def test_each_task_has_its_own_method_and_needs_a_fit():
    assert not hasattr(NormNetClassifier(), "predict_interval")
    assert not hasattr(NormNetRegressor(), "predict_set")
    with pytest.raises(NotFittedError):
        NormNetRegressor().certify([[0]], [0], cap=1)
