"""Delayed entry, strata, columns that change over time and tied times, against R and known truths."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sksurv.metrics import as_integrated_brier_score_scorer, integrated_brier_score

import normnet
from normnet import NormNetSurvival
from normnet.model import LabelledRows
from normnet.model.survival import RiskSets, as_records

FOLDER = Path(__file__).parent / "cohort"
COHORT, R = pd.read_csv(FOLDER / "cohort.csv"), pd.read_csv(FOLDER / "coxph.csv", index_col=0)
CASES = {"ties": [], "entry": [], "strata": ["site"], "all": ["site", "sex"]}


def classical(case):
    X = COHORT[["x", "z", *CASES[case]]]
    y = COHORT[["time", "event", *(["entry"] if case in ("entry", "all") else [])]]
    weights = COHORT["weight"] if case == "all" else None
    return NormNetSurvival(0, hidden=(), strata=CASES[case]).fit(X, y, weights), X, y, weights


@pytest.fixture(scope="module")
def stratified():
    return classical("all")


@pytest.mark.parametrize("case", CASES)
def test_the_classical_model_is_that_of_r(case):
    (model, X, y, weights), first = classical(case), COHORT[:3]
    rows, inputs, scores = (
        LabelledRows.of(X, y, weights).coded(model.predictor_),
        X[["x", "z"]],
        model.predict(X),
    )
    risk_sets = RiskSets(rows.y, rows.row_weights)
    found = {
        "coefficient": np.linalg.lstsq(inputs - inputs.mean(), scores - scores.mean())[0],
        "concordance": model.score(X, y, weights),
        "survival": model.predict_survival(first, [2, 5, 9]),
        "quartile": model.predict_time(first, 0.25),
        "mean": model.predict_restricted_mean(first, 8.5),
        "residual": -risk_sets.score_residuals(scores, inputs.to_numpy())[:6, 0],
        "variance": np.linalg.inv(inputs.T @ risk_sets.hessian_times(scores, inputs.to_numpy())),
    }
    for name, values in found.items():
        np.testing.assert_allclose(np.ravel(values), R.loc[name, case], atol=1e-7, rtol=1e-7, err_msg=name)


def test_cutting_each_subject_into_spells_changes_nothing(stratified):
    model, X, y, weights = stratified
    cut = (y["entry"] + y["time"]) / 2
    spells = pd.concat([y.assign(time=cut, event=0), y.assign(entry=cut)])
    X2, weights2 = pd.concat([X, X]), np.tile(weights, 2)
    again = clone(model).fit(X2, spells, weights2, groups=X2.index)
    np.testing.assert_allclose(
        again.predict_survival(X, [3, 7]), model.predict_survival(X, [3, 7]), atol=1e-7
    )
    assert model.score(X2, spells, weights2) == pytest.approx(model.score(X, y, weights))


def test_having_lived_so_far_rescales_the_curve_its_median_and_its_area(stratified):
    model, X, y, _ = stratified
    times, given = np.arange(y["time"].max() + 1), y["entry"].to_numpy()
    curves, later = model.predict_survival(X, times), model.predict_survival(X, times, given=given)
    np.testing.assert_allclose(later, np.minimum(curves / curves[np.arange(len(X)), given, None], 1))
    medians = np.where(later[:, -1] <= 0.5, (later > 0.5).sum(axis=1), np.inf)
    np.testing.assert_array_equal(model.predict_time(X, given=given), medians)
    np.testing.assert_allclose(model.predict_restricted_mean(X, 12, given=given), later[:, :12].sum(axis=1))
    assert np.isinf(model.predict_time(X, given=1000)).all()


def test_strata_are_saved_and_one_that_is_new_or_missing_is_named(stratified, tmp_path):
    model, X, y, _ = stratified
    model.save(tmp_path / "m")
    loaded = normnet.load(tmp_path / "m")
    respelt = X.assign(sex=X["sex"] * 1.0)[::-1]
    np.testing.assert_array_equal(loaded.predict_survival(respelt, 4)[::-1], model.predict_survival(X, 4))
    assert model.get_feature_names_out().tolist() == ["x", "z"]
    for bad, message in [
        (X.assign(site="d"), "stratum site = 'd', sex = ., which training never saw"),
        (X.assign(sex=np.nan), "stratum 'sex' is missing in row 0"),
        (X.drop(columns="site"), "missing: .'site'"),
    ]:
        with pytest.raises(ValueError, match=message):
            loaded.predict_time(bad)
    assert loaded.score(X.replace({"site": {"a": "d", "b": "e"}}), y) == model.score(X, y)
    with pytest.raises(ValueError, match=r"site = 'a', sex = ., which training never saw"):
        clone(model).fit(X, y, X["site"] != "a").predict_survival(X, 4)
    with pytest.raises(ValueError, match="strata names 'sit'"):
        NormNetSurvival(strata="sit").fit(X, y)
    with pytest.raises(ValueError, match="still at risk in its stratum"):
        NormNetSurvival(strata="id").fit(X.assign(id=X.index), y)


def test_the_formula_gives_the_curves(stratified):
    model, X, _, _ = stratified
    text, row = model.formula(digits=9).replace("\n    ", " "), X.iloc[0]
    score = eval(re.search("log_relative_hazard = (.*)", text)[1], dict(row))
    steps = eval(re.search(rf"H0\['site' is '{row.site}', 'sex' is '{row.sex}'\] = (.*)", text)[1])
    assert "survival(t) = exp(-H0(t) * exp(log_relative_hazard))" in text
    expected = model.predict_survival(X[:1], list(steps))[0]
    np.testing.assert_allclose(np.exp(-np.exp(score) * np.array(list(steps.values()))), expected, atol=1e-7)


def test_scikit_survivals_scorers_read_the_curves():
    X, y, times = COHORT[["x", "z", "site"]], as_records(COHORT["time"], COHORT["event"]), np.arange(2.0, 9)
    scorer = as_integrated_brier_score_scorer(NormNetSurvival(0, hidden=(), strata="site"), times).fit(X, y)
    model = scorer.estimator_
    assert -scorer.score(X, y) == pytest.approx(
        integrated_brier_score(y, y, model.predict_survival(X, times), times)
    )
    curve, array = (
        model.predict_survival_function(X)[1],
        model.predict_survival_function(X, return_array=True),
    )
    np.testing.assert_array_equal(curve.y, array[1, np.isin(model.unique_times_, curve.x)])
    assert curve(0) == 1


def test_a_scorer_gets_a_dict_target_offsets_and_strata():
    def brier(model, X, y):
        return -np.mean((model.predict_survival(X, 1)[:, 0] - ((y["time"] > 1) | (y["event"] == 0))) ** 2)

    y = {name: COHORT[name].tolist() for name in ("time", "event")}
    model = NormNetSurvival(hidden=(), alphas=[0.1, 0.01], strata="site", scoring=brier, random_state=0)
    model.fit(COHORT[["x", "site"]], y, offset=-0.7 * COHORT["z"])
    assert 0 < model.path_.errors[model.path_.best] < 0.1


def test_a_target_with_other_names_still_fits():
    y = pd.DataFrame({"died": COHORT["event"] == 1, "days": COHORT["time"], "entry": COHORT["entry"]})
    model = NormNetSurvival(0, hidden=()).fit(COHORT[["x", "z"]], y)
    assert model.score(COHORT, y) == pytest.approx(R.loc["concordance", "entry"])


@pytest.mark.parametrize("settings", [{"hidden": (), "alpha": 0}, {}])
def test_under_heavy_ties_the_mean_curve_is_the_observed_one(settings):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2))
    years = np.ceil(rng.exponential(np.exp(-1.2 * X[:, 0])))
    model = NormNetSurvival(random_state=0, **settings).fit(
        X, {"time": years.clip(max=3), "event": years <= 3}
    )
    observed = (years[:, None] > [1, 2, 3]).mean(axis=0)
    np.testing.assert_allclose(model.predict_survival(X, [1, 2, 3]).mean(axis=0), observed, atol=0.02)


def test_the_default_finds_effects_of_columns_that_follow_the_strata_and_the_time():
    """The dose is mostly set by the site. Treatment starts at some time, and the hazard rises with time."""
    rng, n = np.random.default_rng(0), 1500
    site, start = rng.integers(0, 5, n), rng.uniform(0.6, 1, n)
    dose = 2 * site + rng.normal(0, 0.5, n)
    rate, budget = np.exp(dose - 2.3 * site), rng.exponential(size=n)
    before = rate * start**2
    time = np.sqrt(np.where(budget < before, budget / rate, start**2 + (budget - before) / (rate / np.e)))
    spells = pd.DataFrame(
        {"site": site, "dose": dose, "treated": 0, "entry": 0, "time": time.clip(max=start)}
    )
    treated = spells.assign(treated=1, entry=start, time=time, event=True)[time > start]
    spells = pd.concat([spells.assign(event=time <= start), treated])
    X, y = spells[["site", "dose", "treated"]], spells[["entry", "time", "event"]]
    model = NormNetSurvival(strata="site", random_state=0).fit(X, y, groups=X.index)

    def effect(low, high):
        return np.mean(model.predict(X.assign(**high)) - model.predict(X.assign(**low)))

    assert effect({"dose": X["dose"] - 0.25}, {"dose": X["dose"] + 0.25}) == pytest.approx(0.5, abs=0.12)
    assert effect({"treated": 0}, {"treated": 1}) == pytest.approx(-1, abs=0.35)


@pytest.mark.parametrize("n_strata", [6, 500])
def test_only_differences_within_strata_are_credited(n_strata):
    """Age differs little within a stratum, as in matched sets, and the region not at all."""
    rng, stratum = np.random.default_rng(2), np.arange(1500) % n_strata
    age, dose = rng.normal(0, 0.3, 1500), rng.normal(size=1500)
    X = pd.DataFrame({"set": stratum, "age": stratum % 7 + age, "region": stratum % 3 * 1.0, "dose": dose})
    y = {"time": rng.exponential(np.exp(-age - 0.5 * dose)), "event": np.ones(1500)}
    model = NormNetSurvival(strata="set", random_state=0).fit(X, y)
    errors = pd.Series(model.predict(X) - age - 0.5 * dose)
    assert np.std(errors - errors.groupby(stratum).transform("mean")) < 0.2
    assert np.abs(model.predict(X.assign(region=2.0)) - model.predict(X.assign(region=0.0))).mean() < 0.15


def test_a_column_that_orders_the_events_perfectly_keeps_its_order():
    X = np.random.default_rng(0).normal(size=(600, 4))
    y = as_records(np.exp(X[:, 0]), np.ones(600))
    assert NormNetSurvival(random_state=0).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.98
