"""Default fits of a few random tables with a known truth. `benchmarks/run.py simulation` fits hundreds."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np

tables = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "random_tables.py")))


def test_every_loss_and_sampling_is_learnt_and_keeps_its_promises():
    complaints, bounds, misses = {}, [], []
    for seed in range(len(tables.LOSSES)):
        table = tables.draw(seed, most_rows=300)
        model = tables.fit(table)
        if complaint := tables.complaint(model, table):
            complaints[str(table)] = complaint
        for name, failed in tables.broken_promises(model, table).items():
            (bounds if name.startswith("bound") else misses).append(failed)
    assert len(complaints) <= 1, complaints
    assert sum(bounds) <= 2 and np.mean(misses) < 0.12


def test_a_model_that_learnt_nothing_is_complained_of():
    table = tables.draw(0, most_rows=1000, signal=1)
    assert "trees" in tables.complaint(tables.fit(table, alpha=100, hidden=()), table)
