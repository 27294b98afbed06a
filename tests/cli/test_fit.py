"""`fit`, `select` and `inspect`, as a user calls them."""

import json
import shlex
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import normnet
from normnet.cli.dataset import load
from normnet.cli.options import FileOptions, Roles
from normnet.solver import kernel


@pytest.mark.parametrize("target", ["price", "town"])
def test_fit_needs_the_kernel_in_one_precision_only(cli, houses, monkeypatch, target):
    precisions, run = set(), kernel.run

    def recorded(tasks, rates, state, *others):
        precisions.add(state.theta.dtype.name)
        return run(tasks, rates, state, *others)

    monkeypatch.setattr(kernel, "run", recorded)
    cli("fit", houses.table, "-t", target, "--drop", "id")
    assert precisions == {"float32"}


def test_fit_beats_both_baselines_and_names_its_columns(houses):
    errors, guarantee = houses.result["errors"], houses.result["guarantee"]
    assert errors["n_rows"] == 80
    assert 8 < errors["model"] < 20 < errors["linear"] < errors["constant"]
    assert guarantee["observed"] < guarantee["bound"] < guarantee["constant"]
    remarks = {column["name"]: column["remark"] for column in houses.result["columns"]}
    assert remarks.keys() >= {"area", "town", "sold", "survey"}
    assert remarks["survey"].endswith("only for its gaps") and remarks["area"] == ""
    assert houses.result["giveaways"] == []


def test_the_saved_model_is_the_one_described(houses):
    model = normnet.load(houses.model)
    assert model.n_weights_ == houses.result["n_weights"]
    assert model.certificate_.model is model.predictor_ is model.calibration_.model
    assert model.certificate_.plain_error == pytest.approx(houses.result["errors"]["model"])
    exported = onnxruntime.InferenceSession(houses.onnx).run(None, model.onnx_inputs(houses.frame))[0]
    np.testing.assert_allclose(exported, model.predict(houses.frame))
    assert "Predicting price" in houses.report.read_text("utf-8")


def test_inspect_tells_what_fit_did(cli, houses):
    told = json.loads(cli("inspect", houses.model, "--json", "--formula", "--onnx", "again.onnx").out)
    assert told.pop("formula").count("price =") == 1
    assert told == {key: houses.result[key] for key in told}
    assert Path("again.onnx").read_bytes() == houses.onnx.read_bytes()
    text = cli("inspect", houses.model).out
    assert all(
        part in text for part in ("a linear model", "a constant", "only for its gaps", "95% confidence")
    )


def test_inspect_drops_figures_that_are_about_another_point_of_the_path(cli, houses):
    model = normnet.load(houses.model)
    model.at(0 if model.path_.best else -1).save("other.normnet")
    told = json.loads(cli("inspect", "other.normnet", "--json").out)
    assert (told["target"], told["errors"], told["guarantee"]) == ("price", None, None)
    assert "summary" not in normnet.load("other.normnet").notes_
    assert "summary" in model.notes_


def test_subtotals_are_refused(cli):
    lines = [f"{town},{k * n}" for k, town in enumerate("ABC", 1) for n in (1.5, 2.25, 4, 7.75)]
    Path("t.csv").write_text("\n".join(["town,sales", *lines, "Grand Total,46.5"]))
    printed = cli("fit", "t.csv", "-t", "sales", status=1)
    assert "add --skip-row 5 --skip-row 9 --skip-row 13" in printed.err


def test_an_empty_column_is_named(cli, houses, quick_fits):
    houses.frame.assign(area=None).to_csv("t.csv", index=False)
    assert "Empty in every row: area." in cli("fit", "t.csv", "-t", "price").out


def test_held_out_rows_do_not_reach_the_model(cli, houses, quick_fits):
    arguments = ["-t", "price", "--drop", "id", "--json"]
    told = json.loads(cli("fit", houses.table, *arguments, "-o", "a.normnet").out)
    held = ~houses.frame["price"].isin(quick_fits[0]["y"])
    y, first = houses.frame["price"], normnet.load("a.normnet")
    assert told["errors"]["constant"] == pytest.approx(
        np.sqrt(np.mean((y[held] - y[~held].mean()) ** 2)), rel=0.01
    )

    changed = houses.frame.copy()
    changed.loc[held, ["area", "price"]] *= 50
    changed.loc[held, "town"] = "Oslo"
    changed.to_csv("changed.csv", index=False)
    cli("fit", "changed.csv", *arguments, "-o", "b.normnet")
    second = normnet.load("b.normnet")
    assert np.array_equal(first.predict(changed), second.predict(changed))
    assert first.certificate_.loss == second.certificate_.loss


def test_options_reach_the_estimator_and_the_certificate(cli, houses, quick_fits):
    options = ["--max-features", 2, "--max-weights", 9, "--seed", 7, "--jobs", 1, "--holdout", 0.5]
    cli("fit", houses.table, "-t", "PRICE", "--drop", "id,noise", *options, "--cap", 25, "-o", "m.normnet")
    wanted = {"max_features": 2, "max_weights": 9, "random_state": 7, "n_jobs": 1}
    assert quick_fits[0]["params"].items() >= wanted.items()
    assert quick_fits[0]["X"].names == ["area", "town", "sold", "survey"]
    certificate = normnet.load("m.normnet").certificate_
    assert (certificate.n_rows, certificate.loss.scale) == (200, 25)


def test_with_a_range_the_saved_model_keeps_to_it(cli, houses, quick_fits):
    cli("fit", houses.table, "-t", "price", "--y-range", 0, 1000, "-o", "m.normnet")
    model = normnet.load("m.normnet")
    assert model.certificate_.model is model.predictor_
    assert (model.predictor_.y_low >= 0).all() and (model.predictor_.y_high <= 1000).all()


def test_groups_are_held_out_whole_and_counted(cli, mice, quick_fits):
    told = cli("fit", "mice.csv", "-t", "class", "--group", "sample", "-o", "m.normnet").out
    assert "40 groups" in told
    assert np.unique(quick_fits[0]["groups"], return_counts=True)[1].tolist() == [5] * 32
    assert "sample" not in quick_fits[0]["X"].names
    model = normnet.load("m.normnet")
    assert model.certificate_.n_groups == model.calibration_.n_groups == 8


def test_all_rows_cross_validates_by_group_and_then_trains_on_everything(cli, mice, quick_fits):
    options = ["--group", "sample", "--group-pattern", r"^(\d+)_", "--all-rows", "--json"]
    told = json.loads(cli("fit", "mice.csv", "-t", "class", *options).out)
    assert (told["errors"]["n_rows"], told["guarantee"]) == (200, None)
    assert len(quick_fits[-1]["y"]) == 200
    left_out = [set(quick_fits[-1]["groups"]) - set(call["groups"]) for call in quick_fits[:-1:2]]
    assert sorted(map(len, left_out)) == [8] * 5 and len(set.union(*left_out)) == 40


def test_give_away_columns_are_named_with_an_option_that_drops_them(cli, mice, quick_fits):
    told = cli("fit", "mice.csv", "-t", "class").out
    assert "--group sample" in told
    option = next(line for line in told.splitlines() if "--drop" in line)
    assert option.split() == ["--drop", "genotype", "--drop", "treated"]
    assert (
        "--drop" not in cli("fit", "mice.csv", "-t", "class", "--group", "sample", *shlex.split(option)).out
    )


def test_random_labels_per_group_select_nothing(cli, mice):
    options = ["--group", "sample", "--drop", "genotype,treated", "--json"]
    assert json.loads(cli("select", "mice.csv", "-t", "class", *options).out)["selected"] == []


def test_select_finds_an_interaction_and_names_a_twin(cli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 6)), columns=list("abcdef"))
    frame["y"], frame["a2"] = frame["a"] * frame["b"] + rng.normal(0, 0.1, 300), frame["a"]
    frame.to_csv("t.csv", index=False)
    told = json.loads(cli("select", "t.csv", "-t", "y", "--stability", "--json").out)
    assert {name[0] for name in told["selected"]} == {"a", "b"}
    assert all("near-identical to a" in x["remark"] for x in told["columns"] if x["name"] != "b")
    assert told["stability"]["b"] > 0.8 > 0.3 > told["stability"]["f"]


@pytest.mark.parametrize(
    ("cells", "flag", "task", "first"),
    [
        (["yes", "no"], None, "classification", "yes"),
        (["TRUE", "FALSE"], None, "classification", "TRUE"),
        (["3", "1", "2"], "classification", "classification", 3),
        (["3", "1", "2"], "regression", "regression", 3),
        ([str(i) for i in range(12)], None, "regression", 0),
        ([f"0{i}" for i in range(12)], "classification", "classification", "00"),
        (["0.5", "1.5", "2"], None, "regression", 0.5),
    ],
)
def test_the_task_follows_the_target_unless_told(tmp_path, cells, flag, task, first):
    (tmp_path / "t.csv").write_text("x,y\n1,\n" + "".join(f"{i},{y}\n" for i, y in enumerate(cells * 9)))
    data = load(tmp_path / "t.csv", FileOptions(), Roles("y", flag)).settled()[0]
    assert (data.task, data.y[0], len(data.y)) == (task, first, 9 * len(cells))
    assert "Left out 1 row with no y." in data.notes
    assert any(note.startswith(f"Task: {task}") for note in data.notes)


def test_a_row_of_totals_without_a_label_is_refused(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{i},{i}\n" for i in range(20)) + ",190\n")
    with pytest.raises(ValueError, match="--skip-row 22"):
        load(tmp_path / "t.csv", FileOptions(), Roles("y")).settled()[0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-t prize", "did you mean 'price'"),
        ("-t price --drop arae", "did you mean 'area'"),
        ("-t price --drop price", "cannot also be dropped"),
        ("-t sold", "holds dates"),
        ("-t town --task regression", "needs numbers"),
        ("-t town --cap 1", "for a regression"),
        ("-t price --task classification", "too many"),
        ("-t price --y-range 0 1", "outside --y-range"),
        ("-t price --cap 1 --y-range 0 999", "not both"),
        ("-t price --cap 1 --all-rows", "holds nothing out"),
        ("-t price --holdout 20", "between 0 and 1"),
        ("-t price --group town", "3 groups"),
        ("-t price --group survey", "every row needs its group"),
        ("-t price --group id --group-pattern (", "regular expression"),
        ("-t price --out nowhere/m.normnet", "no folder"),
        ("-t price --out m --report m", "would replace"),
        ("-t price --report {table}", "would replace"),
        ("-t price --encoding klingon", "klingon"),
    ],
)
def test_a_mistake_is_one_line_and_comes_before_any_fit(cli, houses, quick_fits, arguments, cause):
    printed = cli("fit", houses.table, *(x.format(table=houses.table) for x in arguments.split()), status=1)
    assert cause in printed.err and printed.err.count("\n") == 1
    assert not quick_fits and not list(Path().iterdir())


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("fit t.csv", 2, "--target"),
        ("fti", 2, "'fit'"),
        ("fit absent.csv -t y", 1, "absent.csv: No such file"),
        ("fit . -t y", 1, "Is a directory"),
        ("inspect absent", 1, "No such file"),
    ],
)
def test_a_wrong_command_is_one_line(cli, arguments, status, cause):
    printed = cli(*arguments.split(), status=status)
    assert cause in printed.err and printed.err.count("\n") == 1


def test_names_cannot_command_the_terminal(cli, houses, quick_fits):
    houses.frame.rename(columns={"town": "\x1b[2J[red]town"}).to_csv("t.csv", index=False)
    told = cli("fit", "t.csv", "-t", "price").out
    assert "\x1b" not in told and r"\x1b[2J[red]town" in told
