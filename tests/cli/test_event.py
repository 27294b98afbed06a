"""`--event` and `predict --at`."""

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
    ],
)
def test_bad_input_is_refused(cli, trial, change, options, message):
    change(trial).to_csv("trial.csv", index=False)
    assert message in cli(*FIT, "--event", "died", *options, status=1).err
