"""`--event`, `--entry` and `--strata`, and what `predict` reads from the curves."""

import json

import numpy as np
import pandas as pd
import pytest

import normnet

FIT = ("fit", "trial.csv", "--target", "months")


@pytest.fixture
def trial(tmp_path):
    rng, n = np.random.default_rng(0), 300
    frame = pd.DataFrame({"dose": rng.normal(size=n).round(3), "arm": rng.choice(["a", "b"], n)})
    death, end = rng.exponential(12 * np.exp(-frame["dose"])), rng.uniform(0, 36, n)
    frame["months"], frame["died"] = np.minimum(death, end).round(1), (death <= end).astype(int)
    frame.to_csv(tmp_path / "trial.csv", index=False)
    return frame


def test_fit_report_inspect_and_predict(cli, trial, tmp_path):
    result = json.loads(cli(*FIT, "--event", "died", "--out", "m", "--report", "r.html", "--json").out)
    assert (result["task"], result["n_columns"], result["roles"]) == ("survival", 2, {"event": "died"})
    concordance = result["errors"]["metrics"][0]
    assert 0.6 < concordance["model"] < 0.9
    assert 0.01 < concordance["linear_se"] < 0.1
    page = (tmp_path / "r.html").read_text()
    assert "Survival by risk group" in page
    assert "linear Cox model" in page
    assert "A survival model of months" in cli("inspect", "m").out
    cli("predict", "m", "trial.csv", "--at", 6, "--at", 12.5, "--explain", 1, "--out", "p.csv")
    found, model = pd.read_csv("p.csv"), normnet.load("m")
    np.testing.assert_allclose(found["prediction"], model.predict(trial))
    np.testing.assert_allclose(
        found[["survival_6", "survival_12.5"]], model.predict_survival(trial, [6, 12.5])
    )
    assert "multiplies the hazard" in found["reason_1"][0]
    assert "censoring hides" in cli("predict", "m", "trial.csv", "--coverage", 0.9, status=1).err


@pytest.mark.parametrize(
    ("words", "event"),
    [
        ((0, 1), "died"),
        (("no", "yes"), "died"),
        (("yes", "no"), "died=no"),
        ((1, 2), "died=2"),
        (("alive", "Dead"), "died=dead"),
    ],
)
def test_each_coding_of_the_event_is_read(cli, trial, words, event):
    coded = trial.assign(died=np.array(words, object)[trial["died"]])
    coded.loc[:2, "months"] = None
    coded.to_csv("trial.csv", index=False)
    told = cli("select", *FIT[1:], "--event", event).out
    assert f"with {trial['died'][3:].sum()} events in 297 rows" in told
    assert "Left out 3 rows with no months" in told
    assert "dose" in told


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda x: x.assign(died=x["died"] + 1), [], "died=2"),
        (lambda x: x.assign(died=0), [], "no events"),
        (lambda x: x.assign(months=x["months"] - 1), [], "'months' is negative"),
        (lambda x: x.assign(died=x["died"].replace(0, None)), [], "the event 'died' is missing"),
        (lambda x: x, ["--loss", "gamma"], "takes no --loss"),
        (lambda x: x, ["--cap", 2], "takes no --cap"),
        (
            lambda x: x.assign(start=1),
            ["--entry", "start"],
            "the entry 'start' is not before the time 'months'",
        ),
        (lambda x: x.assign(arm=x["arm"][1:]), ["--strata", "arm"], "the stratum 'arm' is missing in row 2"),
        (lambda x: x, ["--strata", "died"], "which has another role"),
    ],
)
def test_bad_input_is_refused(cli, trial, change, options, message):
    change(trial).to_csv("trial.csv", index=False)
    assert message in cli(*FIT, "--event", "died", *options, status=1).err


def test_entry_and_strata_reach_the_model_the_curves_and_the_evaluation(cli, trial):
    trial = trial.assign(start=np.arange(300) % 4, site=np.arange(300) % 3).query("start < months")
    trial.to_csv("trial.csv", index=False)
    roles = ("--event", "died", "--entry", "start", "--strata", "site")
    result = json.loads(cli(*FIT, *roles, "--out", "m", "--report", "r.html", "--json").out)
    assert result["roles"] == {"entry": "start", "event": "died", "strata": ["site"]}
    asked = ("--at", 6, "--quantile", 0.5, "--mean-until", 12, "--given", "start")
    cli("predict", "m", "trial.csv", *asked, "--out", "p.csv")
    model, given = normnet.load("m"), trial["start"]
    expected = {
        "survival_6": model.predict_survival(trial, 6, given=given)[:, 0],
        "time_0.5": model.predict_time(trial, given=given),
        "mean_until_12": model.predict_restricted_mean(trial, 12, given=given),
    }
    np.testing.assert_allclose(pd.read_csv("p.csv")[list(expected)].fillna(np.inf), pd.DataFrame(expected))
    measured = json.loads(cli("evaluate", "m", "trial.csv", "--report", "e.html", "--json").out)
    y = {"time": trial["months"], "event": trial["died"], "entry": given}
    assert measured["errors"]["metrics"][0]["model"] == pytest.approx(model.score(trial, y))
    assert "H0['site' is '2']" in cli("inspect", "m", "--formula").out

    trial.assign(site=trial["site"].replace(2, 7)).to_csv("new.csv", index=False)
    assert "row 5 is in the stratum site = '7'" in cli("predict", "m", "new.csv", "--at", 6, status=1).err
    assert cli("predict", "m", "new.csv").out == cli("predict", "m", "trial.csv").out
    assert "name the event's column" in cli(*FIT, "--strata", "site", status=1).err
