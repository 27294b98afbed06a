import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from scipy import sparse

from normnet import PlainNetwork, Predictor
from normnet.certify import calibrate
from normnet.export import onnx_inputs, to_onnx
from normnet.model import Column, Features


def run(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return dict(zip([x.name for x in session.get_outputs()], session.run(None, inputs), strict=True))


def by_hand(table, model):
    """The inputs as the docs describe them, without normnet's help."""
    columns = {name: table[name].to_numpy() for name in ("floor area", "stamp", "prediction")}
    columns["town"] = table["town"].fillna("").to_numpy(dtype=object)
    columns["sold"] = (table["sold"] - np.datetime64(0, "s")).dt.total_seconds().to_numpy()
    return {x.name: columns[x.name] for x in model.graph.input if x.name != "n_rows"}


def test_raw_columns_give_the_same_answers(predictor, table):
    model = to_onnx(predictor)
    outputs = run(model, by_hand(table, model))
    rows = table if predictor.columns else table[:1]  # `n_rows` is 1 unless given
    predicted = outputs["prediction_" if predictor.columns else "prediction"]
    if predictor.classes is None:
        np.testing.assert_allclose(predicted, predictor.predict(rows), rtol=1e-13, atol=1e-12, strict=True)
    else:
        assert predicted.tolist() == predictor.predict(rows).tolist()
        np.testing.assert_allclose(outputs["probabilities"], predictor.predict_proba(rows), atol=1e-12)
        metadata = {entry.key: entry.value for entry in model.metadata_props}
        assert json.loads(metadata["classes"]) == predictor.classes.tolist()


@pytest.mark.parametrize("n_rows", [0, 1, 400])
def test_onnx_inputs_reads_a_table(build, table, n_rows):
    predictor, rows = build(), table[:n_rows]
    outputs = run(to_onnx(predictor), onnx_inputs(predictor, rows))
    np.testing.assert_allclose(outputs["prediction_"], predictor.predict(rows), rtol=1e-13, strict=True)


def test_a_category_may_arrive_as_pandas_holds_it(build, table):
    predictor = build()
    model, rows = to_onnx(predictor), table[:4].astype({"town": object})
    rows["town"] = np.array([None, np.nan, 7.0, 7], dtype=object)
    outputs = run(model, by_hand(rows, model) | {"town": rows["town"].to_numpy()})
    np.testing.assert_allclose(outputs["prediction_"], predictor.predict(rows), rtol=1e-13)


def test_a_level_spelt_like_a_gap_is_that_level():
    column = Column("", 0, "category", ("None", "nan"))
    features = Features.of([0, 0], level=[0, 1], fill=5.0)
    predictor = Predictor((column,), features, PlainNetwork([[[1, 2]]]), 1, by_name=True)
    texts = np.array(["None", "nan", "", "other"], dtype=object)
    assert run(to_onnx(predictor), {"unnamed_0": texts})["prediction"].tolist() == [1, 2, 15, 0]


@pytest.mark.parametrize("weights", [[[0, 2.0, 0, -1.0]], [[0.0] * 4]], ids=["two columns", "empty"])
def test_a_model_of_an_array_takes_the_whole_array(weights):
    predictor = Predictor.of_network(PlainNetwork([weights], [[3.0]])).compact()
    X = np.random.default_rng(0).normal(size=(9, 4))
    X[:, 0], X[2, 1] = np.inf, np.nan
    for inputs in ({"X": X}, onnx_inputs(predictor, sparse.csr_array(X))):
        np.testing.assert_allclose(
            run(to_onnx(predictor), inputs)["prediction"], predictor.predict(X), strict=True
        )


@pytest.mark.parametrize(
    ("network", "output", "n_rows"),
    [
        ("relu", "one", 400),
        ("relu", "several", 400),
        ("relu", "one", 40),
        ("relu", "one", 5),
        ("empty", "one", 400),
    ],
)
def test_intervals_match_the_calibration(build, table, network, output, n_rows):
    predictor, rng = build(network, output), np.random.default_rng(0)
    exact = predictor.predict(table)
    noise = (rng.normal(size=exact.T.shape) * np.exp(table["prediction"].fillna(0).to_numpy())).T
    calibration = calibrate(predictor, table[:n_rows], (exact + noise)[:n_rows])
    outputs = run(to_onnx(predictor, calibration=calibration, coverage=0.88), onnx_inputs(predictor, table))
    expected = calibration.predict_interval(table, 0.88)
    assert np.isinf(expected[..., 1]).all() == (n_rows == 5)
    np.testing.assert_allclose(
        np.stack([outputs["lower"], outputs["upper"]], -1), expected, 1e-12, 1e-10, strict=True
    )


@pytest.mark.parametrize("output", ["binary", "labels"])
@pytest.mark.parametrize("coverage", [0.1, 0.9, 0.999])
def test_prediction_sets_match_the_calibration(build, table, output, coverage):
    predictor = build(output=output)
    labels = np.random.default_rng(0).choice(predictor.classes, 200)
    calibration = calibrate(predictor, table[:200], labels)
    model = to_onnx(predictor, calibration=calibration, coverage=coverage)
    outputs = run(model, onnx_inputs(predictor, table[200:]))
    np.testing.assert_array_equal(outputs["prediction_set"], calibration.predict_set(table[200:], coverage))


@pytest.mark.parametrize("classes", [np.array([3, 9], np.int8), np.array([0.5, 2]), np.array([1, 4], object)])
def test_numeric_labels_stay_numbers(build, table, classes):
    predictor = replace(build(output="binary"), classes=classes)
    outputs = run(to_onnx(predictor), onnx_inputs(predictor, table))
    assert outputs["prediction_"].tolist() == predictor.predict(table).tolist()


def test_the_file_holds_the_model(build, tmp_path):
    model = to_onnx(build(), tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").read_bytes() == model.SerializeToString()
