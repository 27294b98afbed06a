"""Millions of rows of 20 mixed columns, from a Parquet file, on one thread, beside LightGBM."""

import numpy as np
import pandas as pd
import pyarrow as pa
from common import CACHE, apart, load_kernels, peak_megabytes, stored, table, timed
from contenders import MODELS
from pyarrow.parquet import ParquetWriter
from threadpoolctl import threadpool_limits

SIZES, BLOCK_ROWS, TEST_ROWS = (1_000_000, 10_000_000), 500_000, 20_000
LEVELS = {"grade": 5, "region": 30, "town": 200, "customer": 50_000}


def draw(n, seed):
    """Twelve numbers, two counts, a flag, a date and four categories, with the noise-free signal and y."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, 12))
    X = pd.DataFrame(x).add_prefix("x")
    X["x5"], X["x6"] = np.exp(X.x5), X.x6.mask(rng.random(n) < 0.1)
    X["age"], X["visits"] = rng.integers(18, 90, n), rng.poisson(2, n)
    X["flag"], days = rng.random(n) < 0.3, rng.integers(1500, size=n)
    X["day"] = np.datetime64("2020-01-01") + days
    f = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + np.abs(x[:, 3] - x[:, 4]) + 0.5 * x[:, 5]
    f += X.flag.to_numpy() + 0.5 * np.sin(2 * np.pi * days / 365.25) + 0.5 * (X.age.to_numpy() > 64)
    for name, count in LEVELS.items():
        codes = (count * rng.random(n) ** 2).astype(int)  # the first levels are the commonest
        X[name] = pd.Categorical.from_codes(codes, [f"{name} {k}" for k in range(count)])
        f += np.random.default_rng(count).normal(0, 0.5, count)[codes]
    return X, f, f + 0.5 * rng.standard_normal(n)


def file_of(n):
    path = CACHE / f"mixed-{n}.parquet"
    if not path.exists():
        draws = (draw(min(BLOCK_ROWS, n - start), [1, start]) for start in range(0, n, BLOCK_ROWS))
        blocks = (pa.Table.from_pandas(X.assign(y=y)) for X, _, y in draws)
        first, unfinished = next(blocks), path.with_suffix(".part")
        with ParquetWriter(unfinished, first.schema) as writer:
            writer.write_table(first)
            for block in blocks:
                writer.write_table(block)
        unfinished.rename(path)
    return path


@threadpool_limits.wrap(1)
def fit(name, path):
    """CPU seconds to read and to fit, the peak memory, and the error on new rows."""
    if name == "normnet":
        load_kernels()
    X, reading = timed(pd.read_parquet, path)
    y, (X_test, f, _) = X.pop("y").to_numpy(), draw(TEST_ROWS, 0)
    if name != "normnet":
        for frame in (X, X_test):
            frame["day"] = (frame.day - pd.Timestamp(0)).dt.days
    model, fitting = timed(MODELS[name][1](X, classify=False).fit, X, y)
    peak = peak_megabytes()
    return reading, fitting, peak, float(np.sqrt(np.mean((model.predict(X_test) - f) ** 2)) / f.std())


@stored
def lightgbm(n):
    return apart(fit, "lightgbm", file_of(n))


def measure(sizes=SIZES):
    rows = []
    for n in sizes:
        rows += [[n, "normnet", *apart(fit, "normnet", file_of(n))], [n, "LightGBM", *lightgbm(n)]]
        print(*rows[-2:], flush=True)
    return table(["Rows", "Model", "Reading, s", "Fitting, s", "Peak MB", "Error / spread"], rows)
