"""Held-out rows are really held out: copies stay together, and a dated table is tested on its future."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_wine

import normnet
from normnet.cli.dataset import load
from normnet.cli.holdout import hold_out, outer_folds
from normnet.cli.options import FileOptions, Roles
from normnet.estimators.task import choose_task
from normnet.model import Table


@pytest.fixture
def walk():
    rng = np.random.default_rng(0)
    days = pd.date_range("2020-01-01", periods=200)
    return pd.DataFrame({"day": days, "x": rng.normal(size=200), "y": np.cumsum(rng.normal(size=200))})


@pytest.fixture
def dataset(tmp_path):
    def dataset(frame, **roles):
        frame.to_csv(tmp_path / "t.csv", index=False)
        return load(tmp_path / "t.csv", FileOptions(), Roles("y", **roles))

    return dataset


def test_copies_stay_on_one_side_and_count_once(cli, dataset, walk, quick_fits):
    data = dataset(pd.concat([walk[["x", "y"]][:50]] * 4).assign(id=[f"r{k}" for k in range(200)]))
    for split in [hold_out(data, None, 0), *outer_folds(data, 0)]:
        assert not set(data.y[split.train]) & set(data.y[split.test])
        assert (len(split.train), len(split.test), len(set(data.y[split.test]))) == (160, 10, 10)
    cli("fit", "t.csv", "-t", "y", "-o", "m.normnet")
    assert normnet.load("m.normnet").certificate_.n_rows == 10


def test_a_row_number_does_not_tell_copies_apart(dataset, walk):
    data = dataset(pd.concat([walk[["x", "y"]][:50]] * 4).assign(id=range(1, 201)))
    split = hold_out(data, None, 0)
    assert len(split.test) == 10 and not set(data.y[split.train]) & set(data.y[split.test])


def test_a_group_is_the_same_in_another_spelling(dataset, walk):
    names = [form.format(k) for k in range(50) for form in ("P{}", "p{} ", "{}", "{}.0")]
    assert len(set(dataset(walk.assign(patient=names), group="patient").groups)) == 100


def test_copies_do_not_turn_counts_into_classes(dataset, walk):
    counts = walk[["x"]].assign(z=walk["y"], y=np.random.default_rng(0).poisson(np.exp(walk["x"] / 2)))
    assert dataset(pd.concat([counts] * 5)).settled()[0].task == "regression"


def test_rows_that_repeat_by_chance_are_split_one_by_one(dataset):
    rng = np.random.default_rng(0)
    data = dataset(pd.DataFrame(rng.integers(2, size=(200, 3)), columns=["a", "b", "y"]))
    assert len(hold_out(data, None, 0).test) == 40


@pytest.mark.parametrize(
    ("change", "roles"),
    [
        (lambda x: x, {}),
        (lambda x: x[::-1], {}),
        (lambda x: x.assign(day=x["day"].dt.strftime("%Y%m%d")), {}),
        (
            lambda x: x.drop(columns="day").assign(sale_date=range(43831, 44031)),
            {},
        ),  # a spreadsheet's serials
        (lambda x: x.assign(day=x["day"].dt.strftime("%d/%m/%Y")), {"drop": ["day"]}),
        (lambda x: x.rename(columns={"day": ""}), {}),
        (lambda x: x.assign(day=range(43831, 44031)), {}),
        (lambda x: x.assign(day=["unknown", *x["day"][1:].astype(str)]), {"drop": ["day"]}),
        (lambda x: x.assign(day=x["day"].dt.strftime("%Y%m%d12")), {}),
        (lambda x: x.assign(day=np.repeat(["Jan-20", "Feb-20", "Mar-20", "Apr-20", "May-20"], 40)), {}),
        (lambda x: x.drop(columns="day").assign(Year=2020, Month=np.arange(200) // 20 + 1), {}),
        (lambda x: x.drop(columns="day").assign(createdAt=1.6e9 + np.arange(200)), {}),
        (lambda x: x.assign(day=[f"{k:03}" for k in range(200)]), {"time": "day"}),
        (lambda x: pd.concat([x[0::2], x[1::2]]), {}),  # a series per shop
        (lambda x: x.sample(frac=1, random_state=0), {"time": "day"}),
        (lambda x: x.assign(day=range(200)).sample(frac=1, random_state=0), {"time": "day", "drop": ["day"]}),
    ],
)
def test_the_latest_rows_are_held_out(dataset, walk, change, roles):
    data = dataset(change(walk), **roles)
    np.testing.assert_allclose(np.sort(data.y[hold_out(data, None, 0).test]), np.sort(walk["y"][160:]))
    times = data.timeline.times
    assert all(times[fold.train].max() < times[fold.test].min() for fold in outer_folds(data, 0))


def test_time_that_does_not_order_the_rows_is_left_alone(dataset, walk):
    assert dataset(walk.sample(frac=1, random_state=0)).timeline is None
    assert dataset(walk.assign(day=range(200))).timeline is None
    assert dataset(walk, time="none").timeline is None
    with pytest.raises(ValueError, match="--time 'x' must hold dates or numbers"):
        dataset(walk.assign(x="a"), time="x")


def test_a_moment_and_a_short_lived_group_are_never_split(dataset, walk):
    data = dataset(walk.assign(day=walk["day"].dt.to_period("M").dt.start_time))
    train, test = hold_out(data, None, 0)
    assert data.timeline.times[train].max() < data.timeline.times[test].min()
    data = dataset(walk.assign(visit=[f"v{k // 7}" for k in range(200)]), group="visit")
    train, test = hold_out(data, None, 0)
    assert len(test) == 40 and not set(data.groups[train]) & set(data.groups[test])


def test_a_dated_table_is_tuned_forwards_refitted_and_not_guaranteed(cli, walk, quick_fits):
    walk.to_csv("t.csv", index=False)
    told = json.loads(cli("fit", "t.csv", "-t", "y", "-o", "m.normnet", "--report", "r.html", "--json").out)
    assert (told["guarantee"], told["time"], told["errors"]["n_rows"]) == (None, "day", 40)
    first, last = quick_fits[0], quick_fits[-1]
    assert (len(first["y"]), len(last["y"])) == (160, 200)
    assert all(train.max() < test.min() for call in (first, last) for train, test in call["params"]["cv"])
    printed = cli("predict", "m.normnet", "t.csv")
    found = pd.read_csv(io.StringIO(printed.out))
    assert (found["lower"] < found["prediction"]).all() and np.isfinite(found["upper"]).all()
    for text in (printed.err, cli("inspect", "m.normnet").out, Path("r.html").read_text("utf-8")):
        assert "heuristic" in text
    assert json.loads(cli("fit", "t.csv", "-t", "y", "--time", "none", "--json").out)["guarantee"]


def test_a_dated_classification_has_sets_unless_a_class_is_new(cli, walk, quick_fits):
    walk.assign(y=np.where(walk["x"] > 0, "up", "down")).to_csv("t.csv", index=False)
    cli("fit", "t.csv", "-t", "y", "-o", "m.normnet")
    assert "heuristic" in cli("predict", "m.normnet", "t.csv", "--coverage", 0.8).err
    walk.assign(y=[*["up", "down"] * 95, *["new"] * 10]).to_csv("t.csv", index=False)
    assert "no prediction sets" in cli("fit", "t.csv", "-t", "y").out


def test_with_groups_the_coverage_is_said_to_be_for_a_new_group(cli, walk, quick_fits):
    walk.assign(day=[f"g{k // 2}" for k in range(200)]).to_csv("t.csv", index=False)
    fitted = cli("fit", "t.csv", "-t", "y", "--group", "day", "-o", "m.normnet").out
    for text in (fitted, cli("predict", "m.normnet", "t.csv").err, cli("inspect", "m.normnet", "--json").out):
        assert all(words in " ".join(text.split()) for words in ("a row of a new group", "Coverage by rows"))


def test_whole_numbers_are_a_regression_when_their_order_carries_the_signal():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 5))
    a, b = X.T[:2]
    rating = np.clip(np.round(3 + a + 0.5 * rng.normal(size=500)), 1, 5)
    counts = [rng.poisson(np.exp(0.4 * a)), rng.poisson(1.5 * np.abs(a)), rng.poisson(3, 500) * (b > 0)]
    for y in [*counts, rating, np.round(a + b)]:
        assert choose_task(Table(X), y * 1.0)[0] == "regression"
    digits, shuffled = load_digits(), np.array([0, 3, 1, 5, 2, 4])[rating.astype(int)]
    codes = [(digits.data[:400], digits.target[:400]), load_wine(return_X_y=True), (X, shuffled)]
    for inputs, y in [*codes, (X, 2 * (a > 0) + (b > 0))]:
        assert choose_task(Table(inputs), y * 1.0)[0] == "classification"


@pytest.mark.parametrize("n_times", [3, 8])
@pytest.mark.parametrize(
    ("change", "roles"),
    [
        (lambda x: x, {}),
        (lambda x: x.drop(columns="shop"), {}),
        (lambda x: x, {"group": "shop"}),
        (lambda x: x.sample(frac=0.8, random_state=0), {}),
        (lambda x: x.assign(year=x["day"].dt.year).drop(columns="day"), {}),
    ],
)
def test_a_short_panel_is_tested_on_its_last_dates(dataset, n_times, change, roles):
    days = np.tile(pd.date_range("2010", periods=n_times, freq="YS"), 80)
    shops, y = np.repeat([f"s{k}" for k in range(80)], n_times), np.random.default_rng(0).random(len(days))
    data = dataset(change(pd.DataFrame({"shop": shops, "day": days, "x": y, "y": y})), **roles)
    train, test = hold_out(data, None, 0)
    assert data.timeline.times[train].max() < data.timeline.times[test].min()


@pytest.mark.parametrize("kept", [0.4, 1])
def test_a_panel_may_have_two_keys_gaps_and_a_repeated_row(dataset, kept):
    keys = [[f"s{k}" for k in range(30)], list("abc"), range(2010, 2018)]
    table = pd.MultiIndex.from_product(keys, names=["shop", "product", "year"]).to_frame(index=False)
    table = pd.concat([table, table[:2]]).sample(frac=kept, random_state=0)
    table["y"] = np.random.default_rng(0).random(len(table))
    assert dataset(table).timeline.name == "year"
    assert dataset(table.assign(year=np.random.default_rng(0).permutation(table.year))).timeline is None


def test_a_table_sorted_by_a_year_is_no_panel(dataset, walk):
    assert dataset(walk.drop(columns="day").assign(year_built=1950 + np.arange(200) // 10)).timeline is None


def test_the_bound_is_the_worse_of_counting_copies_once_and_each(cli, quick_fits):
    rng = np.random.default_rng(0)
    x, is_odd = rng.normal(size=1000), np.arange(1000) < 100
    table = pd.DataFrame({"x": x, "z": rng.normal(size=1000), "y": np.where((x > 0) ^ is_odd, "a", "b")})
    pd.concat([table, *[table[is_odd]] * 3]).to_csv("t.csv", index=False)
    guarantee = json.loads(cli("fit", "t.csv", "-t", "y", "--json").out)["guarantee"]
    assert guarantee["bound"] > 2 * guarantee["observed"] and guarantee["fitted"]["loss"] == "log loss"
