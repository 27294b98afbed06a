"""SPSS, Stata and SAS files give what the same table gives as CSV, with their labels and declared gaps."""

import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import normnet
from normnet.cli.dataset import load
from normnet.cli.options import FileOptions, Roles

LABELS = {
    "town": {1: "Köln", 2: "Bath", 3: "Rome"},
    "age": {90: "90 or over"},
    "died": {1: "Alive", 2: "Dead"},
}


@pytest.fixture
def table(cli):
    """Returns the table as a CSV file holds it, and saves it in each format. Stata's is written by pandas."""
    rng, n = np.random.default_rng(0), 90
    coded = pd.DataFrame(
        {"id": 10**7 + np.arange(n), "town": rng.integers(1, 4, n), "died": 1 + np.arange(n) % 2}
    )
    coded["age"], coded["seen"] = (
        rng.integers(85, 91, n) * 1.0,
        pd.Timestamp("2020") + pd.to_timedelta(rng.permutation(n), "D"),
    )
    coded["y"] = 5 * (coded["town"] == 2) + coded["age"] + rng.normal(size=n).round(2)
    is_gap = np.arange(n) % 9 == 0
    spss = coded.assign(age=coded["age"].mask(is_gap, 999))
    declared = {"variable_value_labels": LABELS, "missing_ranges": {"age": [{"lo": 998, "hi": 999}]}}
    pyreadstat.write_sav(spss, "t.sav", **declared)
    pyreadstat.write_sav(spss, "t.zsav", compress=True, **declared)
    coded["age"] = coded["age"].mask(is_gap)
    coded.to_stata("t.dta", write_index=False, value_labels=LABELS, version=118)
    plain = coded.assign(town=coded["town"].map(LABELS["town"]), died=coded["died"].map(LABELS["died"]))
    pyreadstat.write_xport(plain, "t.xpt")
    pyreadstat.write_sas7bdat(plain, "t.sas7bdat")
    plain.to_csv("t.csv", index=False)
    coded.astype({"town": float}).to_csv("codes.csv", index=False)
    return plain


@pytest.mark.parametrize("name", ["t.sav", "t.zsav", "t.dta", "t.xpt", "t.sas7bdat"])
def test_each_format_gives_the_model_and_the_predictions_of_the_csv_file(cli, table, quick_fits, name):
    Path("no_suffix").write_bytes(Path(name).read_bytes())
    found = []
    for fitted, new in [("t.csv", "t.csv"), (name, "t.csv"), ("t.csv", "no_suffix"), ("t.sav", "codes.csv")]:
        cli("fit", fitted, "-t", "y", "--drop", "id", "-o", "m.normnet")
        found.append(cli("predict", "m.normnet", new, "--id", "id").out.replace('"', ""))
    assert len(set(found)) == 1
    assert np.corrcoef(pd.read_csv(io.StringIO(found[0]))["prediction"], table["y"])[0, 1] > 0.8


@pytest.mark.parametrize("roles", [[], ["--increasing", "grade"]])
def test_a_later_csv_file_may_hold_the_codes_or_the_labels_of_values_and_of_gaps(cli, roles):
    rng = np.random.default_rng(0)
    coded = pd.DataFrame({"kids": rng.choice([0, 1, 2, 3, 98], 120), "grade": rng.choice([1, 2, 3, 9], 120)})
    coded["y"] = coded["kids"] % 97 + coded["grade"] % 7 + rng.normal(0, 0.1, 120)
    labels = {"kids": {3: "three or more"}, "grade": {1: "low", 2: "fair", 3: "high", 9: "Refused"}}
    gaps = {"kids": [{"lo": 97, "hi": 99}], "grade": [9]}
    pyreadstat.write_sav(coded, "t.sav", variable_value_labels=labels, missing_ranges=gaps)
    coded.to_csv("codes.csv", index=False)
    coded.replace(labels).to_csv("labels.csv", index=False)
    cli("fit", "t.sav", "-t", "y", "--additive", *roles, "-o", "m.normnet")
    assert len(normnet.load("m.normnet").get_feature_names_out()) == 2
    assert len({cli("predict", "m.normnet", x).out for x in ("t.sav", "codes.csv", "labels.csv")}) == 1


def test_a_role_that_needs_numbers_reads_the_codes(table):
    def read(target, **roles):
        return load(Path("t.sav"), FileOptions(), Roles(target, **roles))

    assert set(read("town").y) == {"Köln", "Bath", "Rome"}
    assert set(read("town", task="regression").y) == {1, 2, 3}
    for event in ("died=dead", "died=2"):
        assert (read("y", event=event).rows().y["event"] == (table["died"] == "Dead")).all()


@pytest.mark.parametrize("roles", [["-t", "died"], ["-t", "y", "--event", "died=Dead"]])
def test_evaluate_reads_labelled_classes_and_events(cli, table, roles):
    cli("fit", "t.sav", *roles, "--drop", "id,seen", "--max-features", 1, "-o", "m.normnet")
    found = [json.loads(cli("evaluate", "m.normnet", name, "--json").out) for name in ("t.sav", "t.csv")]
    assert found[0]["errors"] == found[1]["errors"] and found[0]["n_rows"] == len(table)


def test_an_ordinal_column_keeps_the_order_of_its_codes(cli):
    pain = np.tile([3, 1, 2, 4, np.nan], 12)
    frame, names = (
        pd.DataFrame({"pain": pain, "y": np.nan_to_num(pain) + np.cos(np.arange(60))}),
        ["none", "mild", "bad", "awful"],
    )
    labels = {"pain": dict(enumerate(names, 1))}
    pyreadstat.write_sav(frame, "o.sav", variable_value_labels=labels, variable_measure={"pain": "ordinal"})
    cli("fit", "o.sav", "-t", "y", "--additive", "-o", "m.normnet")
    (column,) = normnet.load("m.normnet").predictor_.columns
    assert column.ordered and list(column.levels) == names
    predicted = pd.read_csv(io.StringIO(cli("predict", "m.normnet", "o.sav").out))["prediction"]
    assert predicted[:4].argsort().tolist() == [1, 2, 0, 3]


def test_dates_are_read_whatever_their_display_format(cli):
    days = pd.to_datetime(["2020-04-01", None, "1955-10-01"] * 4)
    frame = pd.DataFrame({"day": days, "month": days, "quarter": days, "y": np.arange(12) / 2})
    frame.to_stata(
        "periods.dta", write_index=False, convert_dates={"day": "td", "month": "tm", "quarter": "tq"}
    )
    counted = frame[["y"]].assign(day=(days - pd.Timestamp("1960")).days)
    pyreadstat.write_dta(counted, "own.dta", variable_format={"day": "%tdDD/NN/CCYY"})
    for name in ("periods.dta", "own.dta"):
        for source in load(Path(name), FileOptions(), Roles("y")).columns.values():
            np.testing.assert_array_equal(source.array, days)


def test_errors_name_the_format(cli, table, monkeypatch):
    Path("cut.dta").write_bytes(Path("t.dta").read_bytes()[:-3000])
    assert "cannot be read as a Stata file" in cli("select", "cut.dta", "-t", "y", status=1).err
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    said = cli("select", "t.sav", "-t", "y", status=1).err
    assert "it is an SPSS file" in said and "pip install 'normnet[pyreadstat]'" in said
