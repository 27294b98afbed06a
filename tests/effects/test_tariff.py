"""`normnet fit --additive --effects`: predictions are recomputed from the file alone, as the docs say."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import normnet
from normnet.cli.app import run
from normnet.effects.tariff import tariff
from normnet.model import LabelledRows
from normnet.report import evaluate
from normnet.report.dependence import Dependence
from normnet.report.reasons import Reasons

START = pd.Timestamp("2019-01-01")


def policies(seed, n):
    """A table with a curve, gaps, levels and a date, and its true score."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.uniform(18, 80, n).round(), "zone": rng.choice(["a", "b", "=c"], n)})
    X["sold"] = START + pd.to_timedelta(rng.integers(0, 1500, n), "D")
    X["idle"], X["years"] = rng.normal(size=n).round(3), rng.uniform(0.2, 2, n).round(2)
    days = (X.sold - START).dt.days
    score = 2 * np.exp(-(X.age - 18) / 10) + 0.5 * (X.zone == "b") + 0.8 * (X.sold.dt.dayofweek == 5)
    score += 0.5 * np.cos(2 * np.pi * days / 365.25) + days / 3000
    X.loc[: n // 20, "age"] = np.nan
    return X, score.to_numpy(), rng


def awkward_rows():
    """New rows with values far outside the training ones, times of day, gaps and an unseen level."""
    X, _, rng = policies(1, 300)
    X["age"] *= rng.choice([-50, 0.37, 1, 1.013, 3, 1e4], 300)
    X["sold"] += pd.to_timedelta(rng.integers(-3000 * 24, 3000 * 24, 300), "h")
    X.loc[30:40, "zone"], X.loc[40:50, "zone"], X.loc[45:60, "sold"] = "new", None, pd.NaT
    return X


def recomputed(sheet, X):
    """The sum of the effects for each row, by the rules in docs/effects.md."""
    total = np.zeros(len(X))
    for name, lines in sheet.groupby("column", sort=False):
        kinds = dict(zip(lines.kind, lines.model_effect, strict=True))
        if "exposure" in kinds:
            total += np.log(X[name])
        if "base" in kinds:
            total += kinds["base"]
        if "missing" not in kinds:  # a role, a limit or a dropped column
            continue
        cells = X[name.split(" (")[0]]
        if "other" in kinds:
            levels = lines[lines.kind == "level"]
            effect = cells.map(dict(zip(levels.value, levels.model_effect, strict=True))).fillna(
                kinds["other"]
            )
        else:
            x = (cells - pd.Timestamp(0)) / pd.Timedelta(days=1) if cells.dtype.kind == "M" else cells
            points = lines.dropna(subset="x")
            if "period" in lines and lines.period.notna().any():
                x = x % lines.period.max()
            effect = np.interp(x, points.x, points.model_effect)
            effect += kinds.get("slope below", 0) * np.minimum(x - points.x.min(), 0)
            effect += kinds.get("slope above", 0) * np.maximum(x - points.x.max(), 0)
        total += np.where(cells.isna(), kinds["missing"], effect)
    limits = dict(zip(sheet.kind, sheet.model_effect, strict=True))
    return np.clip(total, limits.get("lowest", -np.inf), limits.get("highest", np.inf))


@pytest.fixture(scope="module")
def claims(tmp_path_factory):
    (X, score, rng), folder = policies(0, 2500), tmp_path_factory.mktemp("tariff")
    X["n"] = rng.poisson(X.years * np.exp(score))
    X.to_csv(folder / "claims.csv", index=False)
    options = ["--exposure", "years", "--additive", "--time", "none", "--out", folder / "m.normnet"]
    assert (
        run(
            list(
                map(str, ["fit", folder / "claims.csv", "-t", "n", *options, "--effects", folder / "t.xlsx"])
            )
        )
        == 0
    )
    return normnet.load(folder / "m.normnet"), pd.read_excel(folder / "t.xlsx"), X


@pytest.mark.filterwarnings("ignore::normnet.model.UnseenLevelWarning")
def test_a_workbook_reproduces_the_predictions(claims):
    (model, sheet, _), X = claims, awkward_rows()
    assert {"sold", "sold (weekday)", "sold (time of year)", "idle"} <= set(sheet.column)
    predicted = model.predict(X, offset=np.log(X.years))
    np.testing.assert_allclose(np.exp(recomputed(sheet, X)), predicted, rtol=1e-9)
    np.testing.assert_allclose(sheet.model_factor, np.exp(sheet.model_effect))
    saturday = sheet[sheet.value == "Saturday"].iloc[0]
    assert 1.9 < saturday.lower_95 < saturday.estimated_factor < saturday.upper_95 < 2.6


def test_a_word_is_priced_and_checked_as_yes_or_no_and_an_empty_text_as_no():
    rng = np.random.default_rng(0)
    is_sport, is_empty = rng.random((2, 400)) < [[0.3], [0.1]]
    X = pd.DataFrame({"car": [f"{'sport' if x else 'van'} {k} n{k}" for k, x in enumerate(is_sport)]})
    X.loc[is_empty, "car"] = None
    y = rng.poisson(np.exp(1.5 * (is_sport & ~is_empty)))
    model = normnet.NormNetRegressor(loss="poisson", hidden=(), random_state=0).fit(X, y)
    sheet = pd.DataFrame(tariff(model.to_saved(), LabelledRows.of(X, y), {}))
    words = sheet[sheet.column.str.startswith("car has")]
    assert set(words.value) == {"no", "yes"}
    score = sheet.model_effect[0] + words.model_effect[words.value == "no"].sum()
    np.testing.assert_allclose(model.predict(X[is_empty]), np.exp(score))
    no, yes = evaluate(model, X, y).errors.by_column["car has 'sport'"]
    assert (yes.value, yes.observed) == (
        "yes",
        y[is_sport & ~is_empty].sum(),
    ) and no.n_rows + yes.n_rows == 400


def test_the_report_and_the_reasons_tell_a_dates_cycles_from_its_trend(claims):
    model, _, X = claims
    saved = model.to_saved()
    rows = LabelledRows.of(X, X.n, offset=np.log(X.years))
    effects = {effect.title: effect for effect in Dependence(saved, rows).effects(["sold"])}
    assert list(effects) == ["sold (trend)", "sold (weekday)", "sold (time of year)"]
    week, year = effects["sold (weekday)"], effects["sold (time of year)"]
    assert week.labels[week.low.argmax()] == "Saturday"
    assert year.labels[year.mean.argmin()] in ("June", "July")
    new = pd.DataFrame(
        {"age": 35, "zone": "a", "idle": 0, "sold": pd.to_datetime(["2021-04-03", "2021-07-06"])}
    )
    values = saved.predictor.read(new)
    reasons = Reasons(saved, 1)(values, model.predict(new, offset=0))["reason_1"]
    assert reasons[0].startswith("sold = 2021-04-03 multiplies")
    assert reasons[0].endswith("mainly by its weekday (Saturday)")
    assert reasons[1].endswith("mainly by its time of year (July)")


@pytest.mark.filterwarnings("ignore::normnet.model.UnseenLevelWarning")
def test_a_score_card_in_csv_is_about_the_subject_class(tmp_path):
    X, score, rng = policies(0, 600)
    X.assign(status=np.where(rng.random(600) < expit(2 * score - 3), "bad", "good")).to_csv(
        tmp_path / "l.csv"
    )
    options = [
        "--additive",
        "--drop",
        "sold",
        "--out",
        tmp_path / "m.normnet",
        "--effects",
        tmp_path / "t.csv",
    ]
    assert run(list(map(str, ["fit", tmp_path / "l.csv", "-t", "status", *options]))) == 0
    sheet, new = pd.read_csv(tmp_path / "t.csv", float_precision="round_trip"), awkward_rows()
    sheet["value"] = sheet.value.str.removeprefix("'")  # which keeps a spreadsheet from running "=c"
    assert sheet.value[0] == "log odds of bad against good"
    chances = normnet.load(tmp_path / "m.normnet").predict_proba(new)[:, 0]
    np.testing.assert_allclose(expit(recomputed(sheet, new)), chances, rtol=1e-9)


@pytest.mark.filterwarnings("ignore::normnet.model.UnseenLevelWarning")
@pytest.mark.parametrize("case", ["floor", "endless line", "quantiles", "classes"])
def test_every_kind_of_additive_model_is_reproduced(case):
    (X, score, rng), new = policies(0, 300), awkward_rows()
    X, y = X[["age", "zone"]], score + rng.normal(0, 0.3, 300)
    model, y = {
        "floor": (normnet.NormNetRegressor(knots=False), np.maximum(y, 1)),
        "endless line": (normnet.NormNetRegressor(standardize=False, knots=False), y),
        "quantiles": (normnet.NormNetRegressor(loss="quantile", quantile=[0.45, 0.55]), y),
        "classes": (normnet.NormNetClassifier(), np.digitize(y, [0.5, 1.3])),
    }[case]
    model.set_params(hidden=(), alpha=0.002, random_state=0).fit(X, y)
    sheet = pd.DataFrame(tariff(model.to_saved(), LabelledRows.of(X, y), {}))
    parts = [part for _, part in sheet.groupby("output")] if "output" in sheet else [sheet]
    sums = np.column_stack([recomputed(part, new) for part in parts])
    if case == "classes":
        np.testing.assert_allclose(softmax(np.pad(sums, ((0, 0), (1, 0))), axis=1), model.predict_proba(new))
    else:
        np.testing.assert_allclose(np.sort(sums).squeeze(), model.predict(new), rtol=1e-9, atol=1e-9)


@pytest.mark.filterwarnings("ignore::normnet.model.UnseenLevelWarning")
def test_a_score_card_of_three_classes_holds_their_least_probability(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (X, score, _), new = policies(0, 400), awkward_rows()
    X[["age", "zone"]].assign(y=np.array(list("uvw"))[np.digitize(score, [0.5, 1.3])]).to_csv("t.csv")
    assert run(["fit", "t.csv", "-t", "y", "--additive", "--out", "m", "--effects", "card.parquet"]) == 0
    sheet = pd.read_parquet("card.parquet")
    sums = np.column_stack([np.zeros(len(new)), *(recomputed(x, new) for _, x in sheet.groupby("output"))])
    chances = np.maximum(softmax(sums, axis=1), sheet.x[sheet.kind == "least probability"].iloc[0])
    np.testing.assert_allclose(chances / chances.sum(axis=1)[:, None], normnet.load("m").predict_proba(new))


def test_a_model_with_interactions_has_estimates_and_no_base():
    rng = np.random.default_rng(0)
    X, network = rng.normal(size=(100, 2)), normnet.PlainNetwork([[[1.0, 1.0]], [[1.0]]])
    saved = normnet.export.SavedModel(normnet.Predictor.of_network(network))
    sheet = pd.DataFrame(tariff(saved, LabelledRows.of(X, network(X) + rng.normal(size=(100, 1))), {}))
    assert set(sheet.kind) == {"point"}
    assert sheet.estimated_effect.notna().all()
    assert (sheet.left_out > 0.1).all()
