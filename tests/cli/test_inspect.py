"""`inspect` exports a saved model."""

from pathlib import Path

import duckdb
import numpy as np

import normnet


def test_the_query_gives_the_models_predictions(cli, houses):
    assert (
        "Wrote m.sql." in cli("inspect", houses.model, "--sql", "m.sql", "--table", "homes", "--id", "id").out
    )
    with duckdb.connect() as database:
        results = database.register("homes", houses.frame).execute(Path("m.sql").read_text("utf-8")).df()
    assert results["id"].tolist() == houses.frame["id"].tolist()
    np.testing.assert_allclose(results["prediction"], normnet.load(houses.model).predict(houses.frame))
    cli("inspect", houses.model, "--sql", houses.model, status=1)
