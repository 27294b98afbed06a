"""One of two classes is the subject of every command: the rarer one, or --positive."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import normnet

FIT = ["fit", "t.csv", "-t", "status", "-o", "m.normnet"]


@pytest.fixture
def loans(cli, monkeypatch):
    """One loan in six is bad, the class that sorts first. Its log odds are debt + score - 2."""
    real = normnet.NormNetClassifier.fit
    quick = {"hidden": (), "knots": 0, "alpha": 1e-3}
    monkeypatch.setattr(normnet.NormNetClassifier, "fit", lambda x, **kw: real(x.set_params(**quick), **kw))
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1500, 2)).round(2), columns=["debt", "score"])
    frame["status"] = np.where(rng.random(1500) < expit(frame["debt"] + frame["score"] - 2), "bad", "good")
    frame.to_csv("t.csv", index=False)
    return frame


def predicted(cli, *options):
    return pd.read_csv(io.StringIO(cli("predict", "m.normnet", "t.csv", *options).out))


def test_the_threshold_and_the_reasons_are_about_the_rarer_class(cli, loans):
    assert "about the class bad" in " ".join(cli(*FIT, "--drop", "score").out.split())
    found = predicted(cli, "--threshold", 0.2, "--explain", 1)
    assert ((found["prediction"] == "bad") == (found["probability_bad"] >= 0.2)).all()
    worst = found.iloc[loans["debt"].argmax()]
    assert "raises the log odds of bad" in worst["reason_1"] and worst["reason_1_effect"] > 0
    assert "P('bad') = 1 /" in cli("inspect", "m.normnet").out
    model = normnet.load("m.normnet")
    assert model.classes_.tolist() == ["bad", "good"]
    saved = model.to_saved().about_positive()
    np.testing.assert_allclose(saved.predict_proba(loans)[:, 1], found["probability_bad"])


def test_python_remembers_the_class_of_less_weight(loans):
    X, y = loans[["debt"]], loans["status"]
    assert normnet.NormNetClassifier().fit(X=X, y=y).to_saved().positive == 0
    assert normnet.NormNetClassifier().fit(X=X, y=y, sample_weight=1 + 20 * (y == "bad")).positive_index_ == 1


@pytest.mark.parametrize("option", ["--increasing", "--decreasing", "--offset"])
def test_a_direction_that_could_mean_either_class_needs_positive(cli, loans, option):
    assert "--positive bad or --positive good" in cli(*FIT, option, "debt", status=1).err


@pytest.mark.parametrize(("option", "positive"), [("--increasing", "BAD"), ("--decreasing", "good")])
def test_a_direction_is_that_of_the_positive_class(cli, loans, option, positive):
    cli(*FIT, option, "debt", "--positive", positive, "--drop", "score")
    assert np.corrcoef(predicted(cli)["probability_bad"], loans["debt"])[0, 1] > 0.8


def test_an_offset_adds_to_the_log_odds_of_the_positive_class_in_every_reader(cli, loans):
    errors = json.loads(cli(*FIT, "--offset", "score", "--positive", "bad", "--json").out)["errors"]
    assert errors["linear"] == pytest.approx(errors["model"], abs=0.02)
    chances = predicted(cli)["probability_bad"]
    assert np.abs(chances - expit(loans["debt"] + loans["score"] - 2)).mean() < 0.02
    model = normnet.load("m.normnet")
    k = model.classes_.tolist().index("bad")
    np.testing.assert_allclose(model.predict_proba(loans, loans["score"])[:, k], chances)


def test_options_that_do_not_suit_the_target_are_refused(cli, loans, houses):
    assert "must be bad or good, not 'late'" in cli(*FIT, "--positive", "late", status=1).err
    assert "the task is regression" in cli("fit", "t.csv", "-t", "debt", "--positive", "1", status=1).err
    assert "two classes" in cli("predict", houses.model, houses.table, "--threshold", 0.1, status=1).err
