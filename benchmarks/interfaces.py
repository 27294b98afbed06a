"""Time the command line as whole processes, and saving, loading, the report and the exports.

    python benchmarks/interfaces.py [--rows 5000000]

Prints Markdown tables. Each time is the median of several runs, after one that warms the caches.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np

import normnet

# A child's peak memory counts what its parent held at the fork, so a small process starts and measures it.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def table(n_rows: int, n_numbers: int, seed: int = 0) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Numbers, one of them with gaps, and a category; y is Friedman's function plus the category's effect."""
    rng = np.random.default_rng(seed)
    x, town = rng.random((n_rows, n_numbers)).round(6), rng.integers(0, 5, n_rows)
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    x[rng.random(n_rows) < 0.01, 4] = np.nan
    towns = np.array(["Bath", "Cork", "Graz", "Lyon", "Oslo"], object)
    return {**{f"x{j}": x[:, j] for j in range(n_numbers)}, "town": towns[town]}, y + town + rng.normal(
        size=n_rows
    )


def write_table(path: Path, n_rows: int) -> None:
    import pyarrow as pa
    from pyarrow.csv import write_csv
    from pyarrow.parquet import write_table as write_parquet

    X, y = table(n_rows, 10, seed=n_rows)
    columns = {"id": np.arange(n_rows), **X, "y": y.round(4)}
    rows = pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
    (write_csv if path.suffix == ".csv" else write_parquet)(rows, path)


def command(*arguments: object, repeats: int) -> tuple[float, float]:
    """Seconds and peak megabytes of `normnet` as a whole process."""
    words = [sys.executable, "-c", MEASURE, sys.executable, "-m", "normnet", *map(str, arguments)]
    runs = [subprocess.check_output(words).split() for _ in range(repeats + (repeats > 1))][-repeats:]
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return statistics.median(float(x[0]) for x in runs), max(int(x[1]) for x in runs) * bytes_per_unit / 1e6


def seconds(job: Callable[[], Any], repeats: int = 3) -> float:
    job()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def command_line(many: int) -> None:
    sizes = {"train.csv": 5000, "few.csv": 1000, "many.csv": many, "many.parquet": many}
    for name, n_rows in sizes.items():
        write_table(Path(name), n_rows)
    fit = ("fit", "train.csv", "--target", "y", "--drop", "id", "--out", "m.normnet", "--report", "m.html")
    jobs = [
        ("`--help`", ("--help",), 9),
        ("`fit` with a report, 5,000 rows", fit, 2),
        ("`inspect`", ("inspect", "m.normnet"), 5),
    ]
    for name, kind in (("few.csv", "CSV"), ("many.csv", "CSV"), ("many.parquet", "Parquet")):
        title = f"`predict`, {sizes[name]:,} rows of {kind} ({os.path.getsize(name) / 1e6:,.1f} MB)"
        predict = ("predict", "m.normnet", name, "--id", "id", "--out", f"out{Path(name).suffix}")
        jobs.append((title, predict, 5 if name == "few.csv" else 1))
    print("| Whole process | Seconds | Peak memory (MB) |\n|---|--:|--:|")
    for title, arguments, repeats in jobs:
        elapsed, megabytes = command(*arguments, repeats=repeats)
        print(f"| {title} | {elapsed:.2f} | {megabytes:.0f} |", flush=True)


def library_times(n_rows: int, n_numbers: int, **params: Any) -> dict[str, str]:
    (X, y), (X_new, y_new) = table(n_rows, n_numbers), table(1000, n_numbers, seed=1)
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
    times = {f"{name} (ms)": f"{1000 * seconds(job):,.1f}" for name, job in jobs.items()}
    size = {
        "Weights": f"{model.n_weights_:,}",
        "Model file (kB)": f"{os.path.getsize('m.normnet') / 1e3:,.0f}",
    }
    return {"Columns": f"{n_numbers + 1:,}", **size, **times}


def library() -> None:
    small, large = (
        library_times(1000, 10),
        library_times(2000, 500, alpha=1e-6, hidden=(128, 64), selection=False),
    )
    print("\n| From Python | Small model | Large model |\n|---|--:|--:|")
    for name in small:
        print(f"| {name} | {small[name]} | {large[name]} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000, help="in the large file to predict")
    many = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        command_line(many)
        library()
