"""The time that typing a frame's columns takes, at fit and at predict, beside LightGBM's prediction."""

import numpy as np
import pandas as pd
import polars as pl
from common import fastest, table

import normnet
from normnet.model import Table
from normnet.model.kinds import learn_columns


def mixed(n, rng):
    """50 columns: 25 of numbers, 18 of text with up to 1,000 levels, 4 categoricals, 2 of dates and an ID."""
    columns = {f"number {j}": rng.normal(size=n) for j in range(25)}
    for j, count in enumerate(np.geomspace(2, 1000, 18).astype(int)):
        columns[f"text {j}"] = np.array([f"Level {k}" for k in range(count)])[rng.integers(count, size=n)]
    columns |= {f"grade {j}": pd.Categorical(rng.choice(list("abcdef"), n)) for j in range(4)}
    columns |= {f"day {j}": np.datetime64("2020-01-01") + rng.integers(900, size=n) for j in range(2)}
    return pd.DataFrame({**columns, "id": [f"row-{k}" for k in range(n)]})


def with_text_as(frame, dtype):
    return frame.astype({name: dtype for name in frame if name.startswith(("text", "id"))})


def type_and_read(frame):
    source = Table(frame)
    columns = learn_columns(source, np.ones(len(frame)), np.arange(len(frame)) % 7)
    return source.values(columns, list(range(len(columns))))


def measure():
    from lightgbm import LGBMRegressor

    rng, rows = np.random.default_rng(0), []
    small, large = mixed(6000, rng), mixed(300_000, rng).iloc[:, 20:38]
    texts = [name for name in large if name.startswith("text")]
    y = large["number 20"] + sum(large[name].str[-1].astype(int) for name in texts)
    model = normnet.NormNetRegressor(alpha=1e-3, hidden=(8,), selection=False, random_state=0)
    model.fit(large[:6000], y[:6000])
    coded = large.astype(dict.fromkeys(texts, "category"))
    rival = LGBMRegressor(n_jobs=1, verbose=-1).fit(coded[:6000], y[:6000])
    theirs = fastest(lambda: rival.predict(coded), 2)
    holders = {
        "pandas, text": lambda x: with_text_as(x, "string[pyarrow]"),
        "pandas, objects": lambda x: with_text_as(x, object),
        "pandas, categoricals": lambda x: with_text_as(x, "category"),
        "polars": pl.from_pandas,
    }
    for name, hold in holders.items():
        first, second = hold(small), hold(large)
        typing = fastest(lambda frame=first: type_and_read(frame))
        reading = fastest(lambda frame=second: model.predictor_.read(frame), 3)
        ours = fastest(lambda frame=second: model.predict(frame), 3)
        rows.append([name, 1000 * typing, reading, ours, theirs])
    header = [
        "Frame",
        "Typing 6,000 x 50 (ms)",
        "Reading 300,000 x 18 (s)",
        "Predicting them (s)",
        "LightGBM (s)",
    ]
    return table(header, rows)
