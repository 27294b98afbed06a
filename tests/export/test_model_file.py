import hashlib
import json
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from normnet.export import ModelFileError, SavedModel, read_model, write_model
from normnet.model import Path, Predictor
from normnet.storage import schema
from normnet.storage.container import unpack
from normnet.storage.kinds import DICTIONARY, ListOf


def round_trip(value, kind=DICTIONARY):
    return kind.from_document(unpack(kind.to_bytes(value)))


def predictor_of(document):
    return document["shared"]["predictors"][document["content"]["predictor"]]


@pytest.fixture
def file(build, tmp_path):
    write_model(SavedModel(build()), tmp_path / "m.normnet")
    return tmp_path / "m.normnet"


def rewrite(file, change, resign=False):
    """Change the JSON or the tensors with safetensors itself, and redo the checksum as the docs say."""
    with safetensors.safe_open(file, "numpy") as opened:
        document = json.loads(opened.metadata()["normnet"])
    tensors = safetensors.numpy.load(file.read_bytes())
    change(document, tensors)
    if resign:
        document["sha256"] = "0" * 64
    data = safetensors.numpy.save(tensors, {"normnet": json.dumps(document)})
    file.write_bytes(data.replace(b"0" * 64, hashlib.sha256(data).hexdigest().encode(), 1))


def test_predictions_are_identical(predictor, table, answer, tmp_path):
    write_model(SavedModel(predictor), tmp_path / "m")
    loaded = read_model(tmp_path / "m").predictor
    np.testing.assert_array_equal(answer(loaded, table), answer(predictor, table), strict=True)
    np.testing.assert_array_equal(loaded.predict(table), predictor.predict(table), strict=True)


def test_a_new_process_predicts_with_only_numpy_and_safetensors(file, build):
    row = {
        "floor area": [50.0],
        "stamp": [1.7e9],
        "town": ["Oslo"],
        "sold": ["2001-02-03"],
        "prediction": [1],
    }
    script = f"""
import sys
before = set(sys.modules)
import normnet.certify
from normnet.export import read_model
print(read_model(sys.argv[1]).predictor.predict({row})[0].hex())
print(*sorted({{name.partition(".")[0] for name in set(sys.modules) - before}} - sys.stdlib_module_names))
"""
    value, imported = subprocess.check_output([sys.executable, "-c", script, file], text=True).splitlines()
    assert value == build().predict(row)[0].hex()
    assert [name for name in imported.split() if "cython" not in name and name != "__mp_main__"] == [
        "normnet",
        "numpy",
        "safetensors",
    ]


def test_the_path_is_kept_exactly_or_skipped(build, table, tmp_path):
    points = (build(), build(seed=1), build("empty"))
    path = Path(np.array([0.1, 1, 10]), points, np.eye(3, 6), np.array([1, np.nan, 2]), "RMSE", 1)
    write_model(SavedModel(points[1], path=path), tmp_path / "m")
    loaded = read_model(tmp_path / "m").path
    assert schema.PATH.to_bytes(loaded) == schema.PATH.to_bytes(path)
    assert [p.predict(table).tolist() for p in loaded.predictors] == [
        p.predict(table).tolist() for p in points
    ]
    assert read_model(tmp_path / "m", with_path=False).path is None


def test_equal_predictors_are_stored_once_and_load_as_one(build):
    kind = ListOf(schema.kind_of(Predictor))
    assert len(kind.to_bytes([build(), build()])) < len(kind.to_bytes([build()])) + 40
    first, second, other = round_trip([build(), build(), build(seed=1)], kind)
    assert first is second and first is not other


@pytest.mark.parametrize("shape", [(255,), (16, 16), (256, 256), (600, 500)])
def test_a_mostly_zero_array_costs_only_its_other_entries(shape):
    rng = np.random.default_rng(0)
    array = rng.normal(size=shape) * (rng.random(shape) < 0.02)  # half of the zeros are -0.0
    array.flat[[0, -1]] = np.nan, -np.inf
    assert len(DICTIONARY.to_bytes({"x": array.T})) < 12 * np.count_nonzero(array) + 500
    np.testing.assert_array_equal(round_trip({"x": array.T})["x"], array.T, strict=True)


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters())
tags = st.sampled_from(["tuple", "dict", "not_saved", "sparse", "tensor", "float", "0" * 64])
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(tags | st.integers(), inner),
    max_leaves=8,
)


@given(values)
@settings(max_examples=60, deadline=None, derandomize=True, database=None)
def test_plain_values_come_back_as_they_were(value):
    assert repr(round_trip({"x": value})["x"]) == repr(value)


@given(
    arrays.arrays(
        st.sampled_from(["?", "i1", "u4", "i8", "f4", "f8", ">f8"]),
        arrays.array_shapes(min_dims=0, min_side=0),
    )
)
@settings(max_examples=40, deadline=None, derandomize=True, database=None)
def test_arrays_come_back_as_they_were(array):
    loaded = round_trip({"x": array.T})["x"]
    np.testing.assert_array_equal(loaded, array.T.astype(array.dtype.newbyteorder("=")), strict=True)


@pytest.mark.parametrize("dtype", ["U4", "O", "S4", "M8[D]"])
def test_labels_keep_their_type(build, dtype, tmp_path):
    classes = np.array(["2001", "2002"]).astype(dtype)
    write_model(SavedModel(replace(build(output="binary"), classes=classes)), tmp_path / "m")
    np.testing.assert_array_equal(read_model(tmp_path / "m").predictor.classes, classes, strict=True)


def test_notes_that_are_not_data_are_refused_before_writing(file, build):
    before = file.read_bytes()
    with pytest.raises(TypeError, match=r"notes.* is a set"):
        write_model(SavedModel(build(), notes={"seen": {1}}), file)
    assert file.read_bytes() == before


def test_a_change_to_any_byte_is_caught(build, tmp_path):
    write_model(SavedModel(build("empty")), tmp_path / "m")
    data = (tmp_path / "m").read_bytes()
    for at in range(len(data)):
        with pytest.raises(ModelFileError):
            unpack(data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :])


@pytest.mark.parametrize("length", [5, 20, 100, 3000, -1])
def test_a_truncated_file_is_called_damaged(file, length):
    file.write_bytes(file.read_bytes()[:length])
    with pytest.raises(ModelFileError, match=r"m\.normnet.* is damaged"):
        read_model(file)


def test_altered_weights_are_caught(file):
    rewrite(file, lambda _, tensors: tensors.update({"0": tensors["0"] + 1}))
    with pytest.raises(ModelFileError, match="checksum"):
        read_model(file)


def test_a_newer_file_asks_for_an_upgrade(file):
    rewrite(file, lambda document, _: document.update(version=4, sha256=None))
    with pytest.raises(ModelFileError, match=r"version 4, newer .* upgrade normnet"):
        read_model(file)


def test_the_documented_checksum_is_the_real_one(file):
    rewrite(file, lambda document, _: document["content"].update(alpha=0.25), resign=True)
    assert read_model(file).alpha == 0.25


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d, _: predictor_of(d)["network"].update(architecture="Table"), "Table"),
        (lambda d, _: predictor_of(d).update(colour="red"), "predictor has the unknown keys.*colour"),
        (lambda d, _: predictor_of(d).pop("flat"), "predictor lacks.*flat"),
        (lambda d, _: predictor_of(d).update(n_columns="6"), "n_columns: expected an integer"),
        (lambda d, _: predictor_of(d).update(columns=3), "columns: expected a list"),
        (lambda d, _: d["content"].update(predictor=-1), "predictor: expected the index"),
        (lambda d, _: d["content"].update(predictor=None), "predictor: expected the index"),
        (lambda d, _: d["content"].update(calibration=[]), "expected a calibration"),
        (lambda d, _: d["content"].update(path={"tensor": "0"}), "decompressing"),
        (lambda d, t: predictor_of(d)["network"]["biases"].reverse(), "bias 0 has"),
    ],
)
def test_a_right_checksum_does_not_excuse_wrong_contents(file, change, cause):
    rewrite(file, change, resign=True)
    with pytest.raises(ModelFileError, match=f"does not hold a valid normnet model.*{cause}"):
        read_model(file)


@pytest.mark.parametrize(
    "data",
    [b"", b"area,price\n1,2\n", pickle.dumps({"a": 1}), safetensors.numpy.save({"w": np.ones(2)})],
    ids=["empty", "csv", "pickle", "other safetensors"],
)
def test_other_files_are_not_models(file, data):
    file.write_bytes(data)
    with pytest.raises(ModelFileError, match="is not a normnet model file"):
        read_model(file)
