"""The time to write a default model as SQL, and for DuckDB and SQLite to run it."""

import sqlite3

import duckdb
import numpy as np
import pandas as pd
from common import fastest, table

import normnet


def houses(n):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, 10))).add_prefix("x")
    town = rng.integers(0, 200, n)
    y = np.sin(3 * X["x0"]) + X["x1"] * X["x2"] + np.abs(X["x3"]) + np.cos(town) + rng.normal(0, 0.3, n)
    return X.assign(town=[f"town {k}" for k in town]), y.to_numpy()


def measure():
    X, y = houses(20_000)
    model = normnet.NormNetRegressor(random_state=0).fit(X[:5000], y[:5000])
    duck, lite = duckdb.connect(config={"threads": 1}), sqlite3.connect(":memory:")
    for name, rows in {"small": X[:100], "large": X}.items():
        duck.from_df(rows).create(name)
        rows.to_sql(name, lite, index=False)
    results = []
    for dialect, database in {"duckdb": duck, "sqlite": lite}.items():
        writing = fastest(lambda d=dialect: model.to_sql("small", dialect=d), 3)
        queries = [model.to_sql(name, dialect=dialect) for name in ("small", "large")]
        running = [fastest(lambda q=q, db=database: db.execute(q).fetchall(), 1) for q in queries]
        gap = np.ravel(database.execute(queries[0]).fetchall()) - model.predict(X[:100])
        results.append(
            [dialect, model.n_weights_, len(queries[0]) // 1000, writing, *running, abs(gap).max() / y.std()]
        )
    header = [
        "Engine",
        "Weights",
        "Query, kB",
        "`to_sql`, s",
        "100 rows, s",
        "20,000 rows, s",
        "Error / spread",
    ]
    return table(header, results)
