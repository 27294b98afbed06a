"""A column of sentences through the command line."""

import numpy as np
import pandas as pd

import normnet


def test_a_file_of_sentences_is_fitted_reported_and_predicted_by_its_words(cli, tmp_path):
    rng = np.random.default_rng(0)
    is_late = rng.random(240) < 0.3
    fillers = rng.choice(["parcel", "came", "the", "door", "box", "van", "left"], (240, 5))
    notes = [
        " ".join([*row, "Verspätet!" if late else "ok"]) for row, late in zip(fillers, is_late, strict=True)
    ]
    table = pd.DataFrame({"note": notes, "refund": 20 * is_late + rng.normal(size=240)})
    table.to_csv("t.csv", index=False)
    said = cli("fit", "t.csv", "--target", "refund", "--out", "m", "--report", "r.html").out
    assert "Columns used: 1 of 1" in said
    word = normnet.load("m").predictor_.columns[0].word
    assert word in ("verspätet", "!", "ok")
    assert word in said
    assert "note has" in (tmp_path / "r.html").read_text(encoding="utf-8")

    new = pd.DataFrame({"NOTE": ["so VERSPÄTET!", "all ok"]})
    new.to_csv("new.csv", index=False)
    assert "Unseen" not in cli("predict", "m", "new.csv", "--explain", 1, "--out", "p.csv").err
    result = pd.read_csv("p.csv")
    np.testing.assert_allclose(result.prediction, [20, 0], atol=2)
    assert result.reason_1.str.match("note (has|lacks) ").all()
