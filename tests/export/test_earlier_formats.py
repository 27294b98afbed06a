"""Files that normnet 0.1.0 and 0.2.0 wrote open whole, and give the answers that those releases gave."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import normnet
from normnet.certify.occam import Schema, decode
from normnet.export import FORMAT_VERSION, ModelFileError, NotSaved, read_model, write_model
from normnet.storage.container import pack, unpack

FOLDERS = {version: Path(__file__).parent / f"version_{version}" for version in (1, 2)}
FOLDER = FOLDERS[1]
WRITER = runpy.run_path(str(FOLDER / "write_more.py"))
ANSWERS = {1: WRITER["answers"], 2: runpy.run_path(str(FOLDERS[2] / "write.py"))["answers"]}
EXPECTED = {version: json.loads((x / "answers.json").read_text()) for version, x in FOLDERS.items()}


def assert_holds(found, expected, where):
    """Dictionaries may have gained keys, such as new parameters."""
    if isinstance(expected, dict):
        for key in expected:
            assert_holds(found[key], expected[key], f"{where}: {key}")
    elif isinstance(expected, list):
        for item, expected_item in zip(found, expected, strict=True):
            assert_holds(item, expected_item, where)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-10, abs=1e-12, nan_ok=True), where
    else:
        assert found == expected, where


@pytest.mark.parametrize(("version", "name"), [(v, name) for v in EXPECTED for name in EXPECTED[v]])
def test_it_gives_every_answer_that_it_gave_and_again_once_it_is_saved_anew(version, name, tmp_path):
    folder, file = FOLDERS[version], f"{name}.normnet"
    normnet.load(folder / file).save(tmp_path / file)
    for place, written in ((folder, version), (tmp_path, FORMAT_VERSION)):
        assert unpack((place / file).read_bytes()).header["version"] == written
        assert_holds(ANSWERS[version](name, place), EXPECTED[version][name], name)


@pytest.mark.parametrize(("name", "options"), [("poisson", {"cap": 2}), ("sparse", {})])
def test_it_still_knows_its_training_rows(name, options):
    model, (X, y) = normnet.load(FOLDER / f"{name}.normnet"), WRITER["TABLES"][name]
    with pytest.raises(ValueError, match="training rows"):
        model.certify(X[:120], y[:120], **options)
    assert model.certify(X[120:], y[120:], **options).n_rows == 120


def test_it_still_knows_its_training_groups():
    model, (X, y) = normnet.load(FOLDER / "groups.normnet"), WRITER["TABLES"]["groups"]
    with pytest.raises(ValueError, match="also in training"):
        model.certify(X[120:], y[120:], groups=WRITER["GROUPS"][:120], cap=1)


def test_an_occam_word_keeps_its_version(tmp_path):
    write_model(read_model(FOLDER / "poisson.normnet"), tmp_path / "m")
    certificate, X = read_model(tmp_path / "m").certificate, WRITER["X"]
    decoded = decode(certificate.code, Schema(4), certificate.code_version)
    np.testing.assert_array_equal(decoded.predict(X), certificate.model.predict(X))
    assert (certificate.code_version, read_model(FOLDER / "groups.normnet").certificate.code_version) == (
        1,
        None,
    )
    with pytest.raises(ValueError, match="version 1, not 99"):
        decode(certificate.code, Schema(4), version=99)


def test_a_parameter_that_was_code_stays_marked():
    assert normnet.load(FOLDER / "outputs.normnet").cv == NotSaved("KFold")


def test_an_object_in_the_notes_becomes_a_dictionary(tmp_path):
    old = unpack((FOLDER / "groups.normnet").read_bytes())
    old.header["values"]["notes"] = {"dict": [["first", {"record": 0}]]}
    (tmp_path / "m").write_bytes(pack(old))
    column = {"name": "a", "position": 0, "kind": "number", "levels": ()}
    assert read_model(tmp_path / "m").notes == {"first": column}


def test_the_spelling_in_the_notes_moves_to_the_columns_along_the_whole_path(tmp_path):
    old = unpack((FOLDER / "command_line.normnet").read_bytes())
    spelling = dict(old.header["values"]["notes"]["dict"])["spelling"]["dict"]
    spelling += [["units", {"dict": [["a", "$"]]}], ["missing", {"tuple": ["-9"]}]]
    (tmp_path / "m").write_bytes(pack(old))
    saved = read_model(tmp_path / "m")
    for predictor in (saved.predictor, saved.path.predictors[-1]):
        found = [(x.convention, x.unit, x.gaps) for x in predictor.columns]
        assert found == [(",", "$", ("-9",)), (",", "", ("-9",))]


def test_a_damaged_or_invalid_file_is_refused(tmp_path):
    data = (FOLDER / "empty.normnet").read_bytes()
    (tmp_path / "m").write_bytes(data[:-1])
    with pytest.raises(ModelFileError, match="is damaged"):
        read_model(tmp_path / "m")
    old = unpack(data)
    old.header["records"][0]["type"] = "Table"
    (tmp_path / "m").write_bytes(pack(old))
    with pytest.raises(ModelFileError, match="no record of type 'Table'"):
        read_model(tmp_path / "m")
