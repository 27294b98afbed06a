"""Python and the command line fit the same model to the same rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import normnet
from normnet.cli.dataset import load
from normnet.cli.holdout import hold_out
from normnet.cli.options import FileOptions, Roles
from normnet.model import kinds


@pytest.fixture
def pupils(cli):
    """Each school's code has an effect of its own. The table is saved, and its split is returned with it."""
    rng, n = np.random.default_rng(0), 700
    school = rng.integers(60, size=n)
    frame = pd.DataFrame({"school": np.sort(rng.choice(9000, 60, replace=False))[school] + 1000})
    frame["hours"], frame["sex"] = rng.normal(size=n).round(2), rng.choice(["Girl", "girl", "Boy"], n)
    frame["score"] = (rng.normal(size=60)[school] + frame["hours"] + rng.normal(0, 0.3, n)).round(2)
    frame.to_csv("t.csv", index=False)
    return frame, hold_out(load(Path("t.csv"), FileOptions(), Roles("score")), None, 0)


def test_codes_give_one_model_as_integers_as_text_and_in_a_file(cli, pupils, monkeypatch):
    frame, split = pupils
    with_target, learn_levels = [], kinds.learn_levels
    monkeypatch.setattr(kinds, "learn_levels", lambda *x: with_target.append(x[3]) or learn_levels(*x))
    cli("fit", "t.csv", "-t", "score", "--out", "m.normnet")
    assert [len(y) for y in with_target if y is not None] == [len(split.train)] * 2  # once for each category
    X, y = frame.drop(columns="score"), frame["score"]
    expected = normnet.load("m.normnet").predict(X.iloc[split.test])
    assert np.sqrt(np.mean((expected - y.iloc[split.test]) ** 2)) < 0.45
    for table in (X, X.astype({"school": str})):
        model = normnet.NormNetRegressor(random_state=0).fit(table.iloc[split.train], y.iloc[split.train])
        np.testing.assert_allclose(model.predict(table.iloc[split.test]), expected, atol=1e-9)


def test_held_out_targets_have_no_say_in_the_columns(pupils):
    frame, split = pupils
    is_held = np.isin(np.arange(len(frame)), split.test)
    frame["score"] += 50 * is_held * (frame["sex"] == "girl")  # enough to keep that spelling apart
    frame.to_csv("t.csv", index=False)
    data = load(Path("t.csv"), FileOptions(), Roles("score"))
    assert len(data.settled(split.train)[1].table.learnt[2].levels) == 2
    assert len(data.settled()[1].table.learnt[2].levels) == 3
