"""`predict` gives what the library gives, whatever the file, and leaves no half-written output."""

import errno
import io
import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import normnet
from normnet import PlainNetwork, Predictor
from normnet.certify import calibrate
from normnet.cli import scoring
from normnet.export import SavedModel, write_model
from normnet.model import Column, Features

NORMNET = [sys.executable, "-m", "normnet"]


def parse(text):
    return pd.read_csv(io.StringIO(text), dtype={"id": str})


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(scoring, "STREAMED", 2000)


def test_reasons_are_the_librarys_largest_values(cli, houses, small_blocks):
    found = parse(cli("predict", houses.model, houses.table, "--explain", "2").out)
    values = normnet.load(houses.model).explain(houses.frame).values
    np.testing.assert_allclose(found["reason_1_effect"].abs(), np.abs(values).max(axis=1), atol=1e-9)
    assert found["reason_2"].str.contains("the prediction").all() and "reason_3" not in found


def test_predictions_and_intervals_are_the_librarys_in_row_order(cli, houses, small_blocks):
    model, found = (
        normnet.load(houses.model),
        parse(cli("predict", houses.model, houses.table, "--id", "id").out),
    )
    assert list(found) == ["id", "prediction", "lower", "upper"]
    assert found["id"].tolist() == houses.frame["id"].tolist()
    np.testing.assert_allclose(found["prediction"], model.predict(houses.frame), rtol=1e-12)
    np.testing.assert_allclose(found[["lower", "upper"]], model.predict_interval(houses.frame), rtol=1e-12)


def test_every_format_in_and_out_agrees(cli, houses):
    expected, frame = parse(cli("predict", houses.model, houses.table).out), houses.frame
    german = frame[frame.columns[::-1]].rename(columns=str.upper)
    german.to_csv("t.csv", sep=";", decimal=",", date_format="%d.%m.%Y", encoding="cp1252", index=False)
    frame.to_excel("t.xlsx", startrow=2)
    frame.astype({"town": "category"}).to_parquet("t.parquet")
    for table in ("t.csv", "t.xlsx", "t.parquet"):
        pd.testing.assert_frame_equal(parse(cli("predict", houses.model, table).out), expected)
    for out, read in {"p.parquet": pd.read_parquet, "p.tsv": pd.read_table, "p.csv": pd.read_csv}.items():
        assert cli("predict", houses.model, houses.table, "--out", out).out == ""
        pd.testing.assert_frame_equal(read(out), expected)
    told = json.loads(cli("predict", houses.model, houses.table, "--json").out)
    pd.testing.assert_frame_equal(pd.DataFrame(told["predictions"]), expected)


def test_surprises_are_counted(cli, houses):
    new = houses.frame[:4].assign(area=[90, 1e6, -5, None], town=["Oslo", "Oslo", "rome", "Rome"], noise=0)
    new.assign(survey=1, sold="2021-01-01").to_csv("new.csv", index=False)
    told = json.loads(cli("predict", houses.model, "new.csv", "--json", "--out", "p.csv").out)
    assert (told["unseen"], told["out_of_range"], told["missing"]) == ({"town": 2}, {"area": 2}, {"area": 1})
    assert "2 rows of town (such as 'Oslo')" in cli("predict", houses.model, "new.csv").err


def test_too_few_calibration_rows_give_infinite_intervals_and_say_so(cli, houses):
    printed = cli("predict", houses.model, houses.table, "--coverage", 0.999)
    assert np.isposinf(parse(printed.out)["upper"]).all() and "Too few rows" in printed.err


def test_a_missing_column_is_named_with_the_nearest(cli, houses):
    houses.frame.rename(columns={"area": "aera"}).to_csv("new.csv", index=False)
    assert "'area'; did you mean 'aera'" in cli("predict", houses.model, "new.csv", status=1).err


def test_a_model_of_an_array_takes_columns_in_order(cli):
    write_model(SavedModel(Predictor.of_network(PlainNetwork([[[1, 10], [2, 20]]]))), "m.normnet")
    for header in ("", "a,b\n", "0,1\n", "x0,x1\n", "x1,x2\n"):
        Path("t.csv").write_text(header + "1,2\n3,4\n")
        found = parse(cli("predict", "m.normnet", "t.csv").out)
        assert found.to_dict("list") == {"prediction_1": [21, 43], "prediction_2": [42, 86]}
    Path("t.csv").write_text("x1,x2,y\n1,2,3\n")
    assert "fitted on 2" in cli("predict", "m.normnet", "t.csv", status=1).err
    assert "calibrated" in cli("predict", "m.normnet", "t.csv", "--coverage", 0.9, status=1).err


def test_a_model_of_no_columns_predicts_every_row(cli, houses):
    constant = Predictor.of_network(PlainNetwork([[[0.0]]], [[7.0]]), by_name=True).compact()
    write_model(SavedModel(constant), "m.normnet")
    assert parse(cli("predict", "m.normnet", houses.table).out)["prediction"].tolist() == [7] * 400


def test_a_classifier_gives_probabilities_and_sets_and_its_text_stays_text(cli):
    network = PlainNetwork([[[1.0]]])
    predictor = replace(Predictor.of_network(network), link="logistic", classes=np.array(["-", "=1+1"]))
    calibration = calibrate(predictor, np.ones((60, 1)), ["-", "=1+1"] * 30)
    write_model(SavedModel(predictor, calibration=calibration), "m.normnet")
    Path("t.csv").write_text("id,x0\n@SUM(A1),-9\n-5,0.5\n")
    found = parse(cli("predict", "m.normnet", "t.csv", "--id", "id", "--coverage", 0.9).out)
    assert found["id"].tolist() == ["'@SUM(A1)", "-5"]
    assert found["prediction"].tolist() == ["-", "'=1+1"]
    assert found["set"].tolist() == ["-", "'-|=1+1"]
    np.testing.assert_allclose(found["probability_=1+1"], 1 / (1 + np.exp([9, -0.5])))


def test_a_late_bad_cell_leaves_the_old_output(cli, houses, small_blocks):
    Path("t.csv").write_text(houses.table.read_text("utf-8") + "x,large,Rome,2020-01-01,1,0,0\n", "utf-8")
    Path("p.csv").write_text("old")
    assert "row 402, column 'area'" in cli("predict", houses.model, "t.csv", "-o", "p.csv", status=1).err
    assert sorted(os.listdir()) == ["p.csv", "t.csv"] and Path("p.csv").read_text() == "old"


def test_a_full_disk_leaves_the_old_output(cli, houses, monkeypatch):
    def fsync(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("p.csv").write_text("old")
    monkeypatch.setattr(os, "fsync", fsync)
    printed = cli("predict", houses.model, houses.table, "-o", "p.csv", status=1)
    assert printed.err == "Error: p.csv: No space left on device\n"
    assert os.listdir() == ["p.csv"] and Path("p.csv").read_text() == "old"


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("command", ["predict", "fit"])
def test_ctrl_c_stops_it_and_leaves_the_old_output(houses, tmp_path, command):
    header, rows = houses.table.read_bytes().split(b"\n", 1)
    table, out = tmp_path / "t.csv", tmp_path / "out"
    table.write_bytes(header + b"\n" + rows * (2000 if command == "predict" else 50))
    out.write_text("old")
    arguments = [houses.model, table] if command == "predict" else [table, "-t", "price"]
    with subprocess.Popen(
        [*NORMNET, command, *arguments, "-o", out],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        if command == "fit":
            process.stdout.readline()  # the table has been read
        while command == "predict" and len(os.listdir(tmp_path)) == 2 and process.poll() is None:
            time.sleep(0.005)  # until the draft appears
        process.send_signal(signal.SIGINT)
        _, said = process.communicate(timeout=60)
    assert (process.returncode, said.strip()) == (130, b"Interrupted.")
    assert sorted(os.listdir(tmp_path)) == ["out", "t.csv"] and out.read_text() == "old"


@pytest.mark.parametrize("command", ["--help", "predict", "inspect"])
def test_quick_commands_load_nothing_heavy(houses, command):
    arguments = {"--help": [], "predict": [houses.model, "-"], "inspect": [houses.model]}[command]
    words = [sys.executable, "-X", "importtime", *NORMNET[1:], command, *arguments]
    done = subprocess.run(words, input=houses.table.read_bytes(), capture_output=True, check=True)
    loaded = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.decode().splitlines()}
    assert "typer" in loaded and done.stdout
    assert not loaded & {"sklearn", "scipy", "matplotlib", "numba", *["numpy"] * (command == "--help")}


def test_a_footnote_is_left_out(cli, houses):
    Path("t.csv").write_text(houses.frame[:2].to_csv(index=False) + "Source: a survey,,,,,,\n", "utf-8")
    printed = cli("predict", houses.model, "t.csv")
    assert len(parse(printed.out)) == 2 and "Left out row 4, which is a note" in printed.err


def test_a_last_row_of_the_level_average_is_data(cli):
    grades = np.resize(["Good", "Average", "Poor"], 60)
    model = normnet.NormNetRegressor(alpha=1e-4, random_state=0).fit({"grade": grades}, np.arange(60) % 3)
    model.save("m.normnet")
    Path("t.csv").write_text("grade,n\nGood,1\nAverage,1\n")
    assert parse(cli("predict", "m.normnet", "t.csv", "-o", "-").out)["prediction"].round().tolist() == [0, 1]


@pytest.mark.skipif(os.name == "nt", reason="needs /dev/stdin")
def test_the_file_behind_standard_input_is_not_replaced(houses, tmp_path):
    (table := tmp_path / "t.csv").write_bytes(houses.table.read_bytes())
    with open(table) as stdin:
        words = [*NORMNET, "predict", houses.model, "-", "-o", table]
        done = subprocess.run(words, stdin=stdin, capture_output=True, check=False)
    assert b"would replace" in done.stderr and table.read_bytes() == houses.table.read_bytes()


def test_a_file_is_read_by_the_spelling_that_the_columns_remember(cli):
    flag = Column("flag", 0, "category", ("True", "york"))
    cost = Column("cost", 1, convention=",", unit="$M", gaps=("-9",))
    predictor = Predictor(
        (flag, cost), Features.of([0, 1], fill=7), PlainNetwork([[[100, 1]]]), 2, by_name=True
    )
    write_model(SavedModel(predictor), "m.normnet")
    Path("t.csv").write_text("flag;cost\nYORK;$1.234M\n1;$2M\nNA;-9\n")
    assert parse(cli("predict", "m.normnet", "t.csv").out)["prediction"].tolist() == [1334, 2, 707]
