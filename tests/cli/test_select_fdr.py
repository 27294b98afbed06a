"""`normnet select --fdr`."""

import json

import numpy as np
import pandas as pd
import pytest


def write_table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 5)), columns=list("abcde"))
    frame["twin"], frame["y"] = frame["a"], frame["a"] + np.abs(frame["b"]) + rng.normal(0, 0.5, 300)
    frame.to_csv("t.csv", index=False)


def test_it_lists_clusters_and_states_its_assumptions(cli):
    write_table()
    text = cli("select", "t.csv", "-t", "y", "--fdr", "0.001").out
    assert "a and twin (at least one of these" in text
    assert "asymptotic" in text
    told = json.loads(cli("select", "t.csv", "-t", "y", "--fdr", "0.001", "--json").out)
    assert sorted(told["selected"]) == ["a", "b", "twin"]
    assert [x["cluster"] for x in told["columns"]] == [0, 1, 2, 3, 4, 0]


@pytest.mark.parametrize(
    ("options", "message"), [(["10"], "between 0 and 1"), (["0.1", "--stability"], "--stability")]
)
def test_bad_options_are_named(cli, options, message):
    write_table()
    assert message in cli("select", "t.csv", "-t", "y", "--fdr", *options, status=1).err
