"""`normnet evaluate` gives Python's figures, for any family and however the file is cut into blocks."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import normnet
from normnet.cli import scoring, terminal
from normnet.report import evaluate

QUICK = {"hidden": (), "knots": 0, "alpha": 1e-3}


def result(cli, *arguments):
    return json.loads(cli("evaluate", *arguments, "--json").out)


def same(found, expected):
    """Whether two JSON values agree, up to rounding."""
    if isinstance(expected, dict):
        return all(same(found[key], x) for key, x in expected.items())
    if isinstance(expected, list):
        return all(same(*pair) for pair in zip(found, expected, strict=True))
    return found == (pytest.approx(expected, rel=1e-5, abs=1e-7) if isinstance(expected, float) else expected)


@pytest.fixture
def small_blocks(monkeypatch):
    sizes = []

    def blocks(self, *arguments, real=scoring.ModelReader.blocks):
        for block in real(self, *arguments):
            sizes.append(len(block.rows))
            yield block

    monkeypatch.setattr(scoring, "STREAMED", 4096)
    monkeypatch.setattr(scoring.ModelReader, "blocks", blocks)
    return sizes


def people(seed, n=600):
    rng = np.random.default_rng(seed)
    x, years = rng.normal(size=n).round(3), rng.uniform(0.2, 1, n).round(2)
    frame = pd.DataFrame({"x": x, "zone": rng.choice(["north", "south"], n), "years": years})
    death, end = rng.exponential(np.exp(-x)), rng.uniform(0, 3, n)
    return frame.assign(
        amount=(x + rng.normal(size=n)).round(3),
        claims=rng.poisson(years * np.exp(x / 2 + (frame["zone"] == "north"))),
        status=np.where(x + rng.logistic(size=n) > 2, "bad", "good"),
        grade=np.array(list("abc"))[np.digitize(x + rng.normal(size=n), [-1, 1])],
        time=np.minimum(death, end).round(4),
        fate=np.where(death <= end, "dead", "alive"),
        w=rng.integers(1, 4, n),
        family=np.arange(n) // 3 + 1000 * seed,
    )


CASES = {
    "outputs": ("Regressor", {}, lambda f: f[["amount", "claims"]], ["-t", "amount,claims"]),
    "quantiles": ("Regressor", {"loss": "quantile", "quantile": [0.1, 0.9]}, "amount", []),
    "pricing": ("Regressor", {"loss": "poisson"}, "claims", ["--exposure", "years"]),
    "two": ("Classifier", {}, "status", []),
    "three": ("Classifier", {}, "grade", []),
    "survival": (
        "Survival",
        {},
        lambda f: {"time": f["time"], "event": f["fate"] == "dead"},
        ["-t", "time", "--event", "fate=dead"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_model_from_python_gets_pythons_figures_over_many_blocks(cli, small_blocks, case):
    kind, params, target, options = CASES[case]

    def given(frame):
        y = target(frame) if callable(target) else frame[target]
        offset = {"offset": np.log(frame["years"])} if case == "pricing" else {}
        return {"X": frame[["x", "zone"]], "y": y, **offset}

    model = getattr(normnet, f"NormNet{kind}")(**QUICK, **params).fit(**given(people(0)))
    if case != "survival":
        model.calibrate(**given(people(1)))
    model.save("m.normnet")
    new = people(2).sort_values(["fate", "status"]).assign(x=lambda f: f["x"] + 1)  # some blocks lack events
    new.to_csv("new.csv", index=False)
    options = [*options, *([] if callable(target) else ["-t", target]), "--weight", "w", "--group", "family"]
    found = result(cli, "m.normnet", "new.csv", *options)
    expected = evaluate(model, **given(new), sample_weight=new["w"], groups=new["family"])
    assert len(small_blocks) > 3 and found["n_rows"] == 600
    assert found["drift"] == model.drift(new) and list(found["drift"]) == ["x"]
    assert same(found["errors"], json.loads(terminal.as_json(asdict(expected.errors))))
    assert case == "survival" or same(found["intervals"], asdict(expected.intervals))


def test_next_months_file_is_set_beside_the_fit_and_its_promises_are_judged(cli, houses, small_blocks):
    rng, new = np.random.default_rng(1), houses.frame.copy()
    new["area"] = (new["area"] * 1.5 + rng.random(400)).round(2)
    new.loc[:9, "price"] = np.nan
    new.to_csv("new.csv", index=False)
    found = result(cli, houses.model, "new.csv", "--report", "new.html")
    assert found["n_rows"] == 390 and "Left out 10 rows with no price." in found["notes"]
    assert found["errors_at_fit"]["model"] == houses.result["errors"]["model"]
    assert (found["guarantee"]["held"], found["intervals"]["held"]) == (False, False)
    assert found["guarantee"]["promised"] == houses.result["guarantee"]["bound"]
    assert list(found["drift"]) == ["area"] and found["changes"]["area"].startswith("above 14")
    text, page = cli("evaluate", houses.model, "new.csv").out, Path("new.html").read_text("utf-8")
    for words in ("The guarantee FAILED", "t fit time", found["changes"]["area"]):
        assert words in text and words in page
    assert json.loads(cli("predict", houses.model, "new.csv", "--json").out)["drift"] == found["drift"]
    assert found["changes"]["area"] in cli("predict", houses.model, "new.csv").err


def test_the_training_file_is_recognised_and_has_not_moved(cli, houses):
    found = result(cli, houses.model, houses.table)
    assert "include training rows" in found["errors"]["measured_on"] and found["drift"] == {}
    assert "moved" not in cli("predict", houses.model, houses.table).err


def test_a_survival_model_remembers_its_event_its_groups_and_its_time(cli, monkeypatch):
    real = normnet.NormNetSurvival.fit
    monkeypatch.setattr(normnet.NormNetSurvival, "fit", lambda x, **kw: real(x.set_params(**QUICK), **kw))
    for seed in (0, 1):
        people(seed)[["x", "time", "fate", "family"]].to_csv(f"{seed}.csv", index=False)
    cli("fit", "0.csv", "-t", "time", "--event", "fate=dead", "--group", "family", "--at", 0.75, "-o", "m")
    found = result(cli, "m", "1.csv", "--report", "r.html")
    assert found["errors"]["time"] == 0.75 and "200 groups by family" in found["notes"][0]
    assert "n/a" in next(x for x in cli("evaluate", "m", "1.csv", "--at", 1).out.split("\n") if "Brier" in x)
    people(1).assign(fate="alive").to_csv("1.csv", index=False)
    assert "there are no events" in cli("evaluate", "m", "1.csv", status=1).err


def test_bad_input_gets_an_error_that_names_the_cause(cli, houses):
    frame = houses.frame
    files = {
        "no column 'price'": frame.drop(columns="price"),
        "no column 'area'": frame.drop(columns="area"),
        "no row has a price": frame.assign(price=np.nan),
        "no rows below": frame[:0],
        "row 5, column 'price': 'sold'": frame.assign(price=[1, 2, 3, "sold", *range(396)]),
    }
    for message, table in files.items():
        table.to_csv("t.csv", index=False)
        assert message in cli("evaluate", houses.model, "t.csv", status=1).err
    options = {
        "only for a survival model": ["--at", 5],
        "--event is for a survival model": ["--event", "town"],
        "predicts 1 column, but --target names 2": ["-t", "price,noise"],
        "fitted without an offset": ["--offset", "noise"],
        "would replace another": ["--report", houses.table],
        "is negative": ["--weight", "noise"],
    }
    for message, given in options.items():
        assert message in cli("evaluate", houses.model, houses.table, *given, status=1).err
    normnet.NormNetRegressor(**QUICK).fit(frame[["area"]], frame["price"]).save("m")
    assert "name that column with --target" in cli("evaluate", "m", houses.table, status=1).err


def test_a_model_of_an_earlier_release_is_measured_and_says_that_it_has_no_summaries(cli, request):
    model = request.config.rootpath / "tests/export/version_1/command_line.normnet"
    saved = normnet.export.read_model(model)
    cells = {"number": [1.5, 2, 3], "date": ["2020-01-31"] * 3}
    frame = pd.DataFrame({x.name: cells.get(x.kind) or [x.levels[0]] * 3 for x in saved.predictor.columns})
    classes = saved.predictor.classes
    frame[saved.notes["target"]] = [1, 2, 3] if classes is None else classes[[0, 1, 1]]
    frame.to_csv("t.csv", index=False)
    found = result(cli, model, "t.csv", "--report", "r.html")
    assert found["drift"] is None and "no summaries" in found["notes"][-1]
    assert found["errors_at_fit"]["n_rows"] > 0 and found["n_rows"] == 3
    assert "no summaries" in cli("predict", model, "t.csv").err


def test_the_saved_ranges_are_round_and_no_rows_cells(cli):
    x = np.random.default_rng(0).normal(50, 10, 200)
    pd.DataFrame({"x": x, "y": 2 * x + np.cos(100 * x)}).to_csv("line.csv", index=False)
    cli("fit", "line.csv", "--target", "y", "--additive", "--out", "line.normnet")
    low, high = normnet.load("line.normnet").notes_["ranges"]["x"]
    assert low % 1 == high % 1 == 0 and 10 < low < np.quantile(x, 0.02) and np.quantile(x, 0.98) < high < 90
