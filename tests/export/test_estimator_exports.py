"""Saving and exporting through the estimators."""

import json
import subprocess
import sys
from copy import copy
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import make_scorer, max_error
from sklearn.model_selection import KFold

import normnet
from normnet import NormNetClassifier, NormNetRegressor
from normnet.export import NotSaved

VERSION_1 = Path(__file__).parent / "version_1"
QUICK = {"alpha": 1e-3, "hidden": (8,), "random_state": 0}


@pytest.fixture(scope="module")
def y(table):
    signal = (table["stamp"].fillna(1.7e9) - 1.7e9).abs() + 5 * (table["town"] == "Oslo")
    return signal.to_numpy() + np.random.default_rng(0).normal(size=len(table))


@pytest.fixture(scope="module")
def regressor(table, y):
    model = NormNetRegressor(**QUICK).fit(table[:200], y[:200]).calibrate(table[200:], y[200:])
    model.certify(table[200:], y[200:], cap=3.0)
    return model


@pytest.fixture(scope="module")
def classifier(table, y):
    labels = np.digitize(y, [3, 7]) * 10
    model = NormNetClassifier(class_weight={0: 2.0, 10: 1.0, 20: 1.0}, **QUICK).fit(table[:200], labels[:200])
    return model.calibrate(table[200:], labels[200:])


@pytest.fixture
def reload(tmp_path):
    def reload(model):
        model.save(tmp_path / "m.normnet")
        return normnet.load(tmp_path / "m.normnet")

    return reload


@pytest.mark.parametrize("name", ["regressor", "classifier"])
def test_a_loaded_estimator_is_the_saved_one(request, name, table, reload, tmp_path):
    model = request.getfixturevalue(name)
    loaded = reload(model)
    assert type(loaded) is type(model) and vars(loaded).keys() == vars(model).keys()
    assert (loaded.get_params(), loaded.best_params_) == (model.get_params(), model.best_params_)
    methods = ["predict", "predict_interval" if name == "regressor" else "predict_set"]
    for method in methods:
        np.testing.assert_array_equal(
            getattr(loaded, method)(table), getattr(model, method)(table), strict=True
        )
    for attribute in ("feature_names_in_", "feature_importances_", "n_features_in_", "alpha_", "n_weights_"):
        np.testing.assert_array_equal(getattr(loaded, attribute), getattr(model, attribute), strict=True)
    np.testing.assert_array_equal(loaded.at(0).predict(table), model.at(0).predict(table))
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "m.normnet").read_bytes()


def test_guarantees_survive(regressor, table, y, reload):
    loaded = reload(regressor)
    assert str(loaded.certificate_) == str(regressor.certificate_)
    assert loaded.certificate_.model is loaded.calibration_.model is loaded.predictor_
    with pytest.raises(ValueError, match="training rows"):
        loaded.certify(table[:200], y[:200], cap=3.0)


def test_it_needs_only_the_columns_that_it_uses(regressor, table, reload):
    model = regressor.at(int(np.flatnonzero(np.isin(regressor.path_.n_features, range(1, 6)))[0]))
    used = table[model.get_feature_names_out()[::-1]]
    np.testing.assert_array_equal(reload(model).predict(used), model.predict(table))


@pytest.mark.filterwarnings("ignore:the model is a constant")
def test_a_new_process_predicts_identically_with_the_empty_model_too(tmp_path):
    X = np.random.default_rng(0).normal(size=(100, 3))
    models = [NormNetRegressor(**QUICK | {"alpha": alpha}).fit(X, 5 + X[:, 0] ** 2) for alpha in (1e-3, 1e3)]
    assert [model.get_support().any() for model in models] == [True, False]
    np.save(tmp_path / "X.npy", X)
    for k, model in enumerate(models):
        model.save(tmp_path / str(k))
    script = (
        "import normnet, numpy; numpy.save('y', [normnet.load(k).predict(numpy.load('X.npy')) for k in '01'])"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), [model.predict(X) for model in models])


def test_the_file_does_not_grow_with_the_training_rows(tmp_path):
    sizes = []
    for n in (300, 10_000):
        X = np.random.default_rng(0).normal(size=(n, 3))
        model = NormNetRegressor(alpha=1e-3, hidden=(), knots=0, cv=list(KFold(2).split(X)), random_state=0)
        model.fit(X, X.sum(axis=1), sample_weight=1 + (X[:, 0] > 0)).save(tmp_path / "m")
        sizes.append((tmp_path / "m").stat().st_size)
    assert sizes[1] < 1.1 * sizes[0]


def test_parameters_that_are_code_do_not_stop_a_save(regressor, table, y, reload):
    code = {"cv": KFold(3), "scoring": make_scorer(max_error), "random_state": np.random.RandomState(0)}
    loaded = reload(copy(regressor).set_params(alpha="cv", alphas=np.array([0.1, 0.01]), **code))
    assert (loaded.cv, loaded.random_state, loaded.alphas.tolist()) == (NotSaved("KFold"), None, [0.1, 0.01])
    np.testing.assert_array_equal(reload(loaded).predict(table), regressor.predict(table))
    with pytest.raises(ValueError, match="NotSaved"):
        clone(loaded).fit(table, y)


def test_notes_survive_loading_and_saving(regressor, reload):
    model = copy(regressor)
    model.notes_ = {"columns": [{"decimal": ",", "gaps": None}], "error": 0.25}
    assert reload(reload(model)).notes_ == model.notes_


def test_exports_agree_with_the_estimators(regressor, classifier, table):
    def run(model, **options):
        session = onnxruntime.InferenceSession(model.to_onnx(**options).SerializeToString())
        return session.run(None, model.onnx_inputs(table))

    prediction, *ends = run(regressor, coverage=0.8)
    np.testing.assert_allclose(prediction, regressor.predict(table), atol=1e-10)
    np.testing.assert_allclose(np.column_stack(ends), regressor.predict_interval(table, 0.8), atol=1e-10)
    np.testing.assert_allclose(regressor.to_torch()(table).detach(), prediction, atol=1e-10)
    labels, chances, sets = run(classifier)
    np.testing.assert_array_equal(labels, classifier.predict(table))
    np.testing.assert_array_equal(sets, classifier.predict_set(table))
    np.testing.assert_allclose(classifier.to_torch()(table).detach(), chances, atol=1e-10)
    assert "\nprice = " in regressor.formula(target="price")


def test_an_interval_cannot_be_exported_before_calibration(regressor):
    with pytest.raises(ValueError, match="calibrate"):
        regressor.at(0).to_onnx(coverage=0.8)


@pytest.mark.parametrize("method", ["to_saved", "to_onnx", "to_torch", "formula"])
def test_an_unfitted_estimator_says_so(method):
    with pytest.raises(NotFittedError):
        getattr(NormNetRegressor(), method)()


@pytest.mark.parametrize("name", ["regressor", "classifier"])
def test_version_1_files_still_open(name):
    expected = json.loads((VERSION_1 / "expected.json").read_text())
    model = normnet.load(VERSION_1 / f"{name}.normnet")
    for method, answer in expected[name]["answers"].items():
        np.testing.assert_allclose(getattr(model, method)(expected["rows"]), answer, rtol=1e-10, atol=1e-12)
    assert (model.certificate_.bound, model.n_weights_) == (
        expected[name]["bound"],
        expected[name]["n_weights"],
    )
    assert "confidence" in str(model.certificate_)
