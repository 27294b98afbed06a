"""The compiled forward pass gives NumPy's predictions, and only a large batch takes it."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from normnet import NormNetClassifier, PlainNetwork, Predictor
from normnet.solver import inference


@pytest.mark.parametrize("tables", [True, False])
def test_every_network_agrees_with_numpy(predictor, table, monkeypatch, tables):
    monkeypatch.setattr(inference, "_gets_table", lambda weights: tables and weights.any())
    if "tanh" in predictor.network.activation:
        assert not inference.is_faster(predictor)
        return
    values = predictor.read(table)
    expected = predictor.network(predictor.features(values))
    assert_allclose(inference.network_outputs(predictor, values), expected, 1e-12, 1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8])
def test_a_rows_prediction_does_not_depend_on_its_batch(monkeypatch, dtype):
    rng, model, calls = np.random.default_rng(0), NormNetClassifier(), []
    network = PlainNetwork([rng.normal(size=(7, 5)), rng.normal(size=(3, 7))], activation="leaky_relu")
    model.predictor_ = Predictor.of_network(network, link="softmax", classes=np.array(list("abc")))
    X, kernel = (3 * rng.normal(size=(60_001, 5))).astype(dtype), inference.network_outputs
    monkeypatch.setattr(inference, "network_outputs", lambda *given: calls.append(1) or kernel(*given))
    assert_allclose(model.predict_proba(X), model.predictor_.predict_proba(X), rtol=0, atol=1e-12)
    assert np.array_equal(model.predict(X)[-9:], model.predict(X[-9:]))
    assert len(calls) == 2


def test_a_few_rows_need_no_numba(tmp_path):
    model = NormNetClassifier()
    model.predictor_ = Predictor.of_network(
        PlainNetwork([[[1.0]]]), link="logistic", classes=np.array([0, 1])
    )
    model.save(tmp_path / "m")
    code = (
        "import sys, normnet; normnet.load(sys.argv[1]).predict([[1]] * 999); print('numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "m"], text=True).strip() == "False"
