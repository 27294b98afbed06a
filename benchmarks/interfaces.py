"""Time the command line as whole processes, and saving, loading, the report and the exports."""

import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pyarrow as pa
from common import fastest, table
from pyarrow.csv import write_csv
from pyarrow.parquet import write_table as write_parquet

import normnet

# A child's peak memory counts what its parent held at the fork, so a small process starts and measures it.
PROBE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def draw(n_rows, n_numbers, seed=0):
    """Numbers, one of them with gaps, and a category; y is Friedman's function plus the category's effect."""
    rng = np.random.default_rng(seed)
    x, town = rng.random((n_rows, n_numbers)).round(6), rng.integers(0, 5, n_rows)
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    x[rng.random(n_rows) < 0.01, 4] = np.nan
    towns = np.array(["Bath", "Cork", "Graz", "Lyon", "Oslo"], object)
    X = {**{f"x{j}": x[:, j] for j in range(n_numbers)}, "town": towns[town]}
    return X, y + town + rng.normal(size=n_rows)


def write_rows(name, n_rows):
    X, y = draw(n_rows, 10, seed=n_rows)
    columns = {"id": np.arange(n_rows), **X, "y": y.round(4)}
    rows = pa.table({key: pa.array(values, from_pandas=True) for key, values in columns.items()})
    (write_csv if name.endswith(".csv") else write_parquet)(rows, name)


def command(arguments, repeats):
    """The least seconds and the most megabytes of `normnet` as a whole process."""
    words = [sys.executable, "-c", PROBE, sys.executable, "-m", "normnet", *arguments.split()]
    seconds, memory = np.array([subprocess.check_output(words).split() for _ in range(repeats)], float).T
    return seconds.min(), round(memory.max() * (1 if sys.platform == "darwin" else 1024) / 1e6)


def command_line(many):
    write_rows("train.csv", 5000)
    fit = "fit train.csv --target y --drop id --out m.normnet --report m.html"
    rows = [
        ["`--help`", *command("--help", 7)],
        ["`fit` with a report, 5,000 rows", *command(fit, 2)],
        ["`inspect`", *command("inspect m.normnet", 5)],
    ]
    for n_rows, kind, repeats in ((1000, "CSV", 5), (many, "CSV", 1), (many, "Parquet", 1)):
        write_rows(name := f"new.{kind.lower()}", n_rows)
        title = f"`predict`, {n_rows:,} rows of {kind} ({os.path.getsize(name) / 1e6:,.1f} MB)"
        predict = f"predict m.normnet {name} --id id --out out{Path(name).suffix}"
        rows.append([title, *command(predict, repeats)])
    return table(["Whole process", "Seconds", "Peak memory (MB)"], rows)


def library_times(n_rows, n_numbers, **params):
    (X, y), (X_new, y_new) = draw(n_rows, n_numbers), draw(1000, n_numbers, seed=1)
    model = normnet.NormNetRegressor(random_state=0, verbose=False, **params).fit(X, y)
    model.calibrate(X_new, y_new).certify(X_new, y_new, cap=5.0)
    jobs = {
        "`save`": lambda: model.save("m.normnet"),
        "`load`": lambda: normnet.load("m.normnet"),
        "`write_report`": lambda: normnet.report.write_report(model, "m.html", X_new, y_new),
        "`to_onnx`": lambda: model.to_onnx("m.onnx"),
        "`to_torch`": model.to_torch,
        "`formula`": model.formula,
    }
    times = {f"{name} (ms)": 1000 * fastest(job, 3) for name, job in jobs.items()}
    kilobytes = round(os.path.getsize("m.normnet") / 1e3)
    return {"Columns": n_numbers + 1, "Weights": model.n_weights_, "Model file (kB)": kilobytes, **times}


def library():
    small = library_times(1000, 10)
    large = library_times(2000, 500, alpha=1e-6, hidden=(128, 64), selection=False)
    return table(["From Python", "Small model", "Large model"], [[x, small[x], large[x]] for x in small])


def measure(many=5_000_000):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        return f"{command_line(many)}\n\n{library()}"
