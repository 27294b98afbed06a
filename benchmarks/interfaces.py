"""Time each feature on a small and a large table, from Python and from the command line."""

import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
from common import by_columns, table, timed
from pyarrow.csv import write_csv
from pyarrow.parquet import write_table as write_parquet

import normnet
from normnet import report

SMALL, LARGE, MANY = 1000, 20_000, 1_000_000  # rows: the last are only predicted
# A child's peak memory counts what its parent held at the fork, so a small process starts and measures it.
PROBE = """
import os, resource, subprocess, sys, time
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def draw(n_rows, seed=0):
    """Numbers, one of them with gaps, and a category; y is Friedman's function plus the category's effect."""
    rng = np.random.default_rng(seed)
    x, town = rng.random((n_rows, 10)).round(6), rng.integers(0, 5, n_rows)
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    x[rng.random(n_rows) < 0.01, 4] = np.nan
    towns = np.array(["Bath", "Cork", "Graz", "Lyon", "Oslo"], object)
    X = pd.DataFrame(x).add_prefix("x").assign(town=towns[town])
    return X, (y + town + rng.normal(size=n_rows)).round(4)


def with_text(X, y):
    """A column of twelve words from 2,000, of which the ten commonest add to y."""
    words = (2000 * np.random.default_rng(0).random((len(y), 12)) ** 3).astype(int)
    vocabulary = np.array(list(map("".join, product("bcdfghklmnprstvz", "aeiou", "lmnrs", "aeiou"))))
    return X.assign(note=list(map(" ".join, vocabulary[words]))), y + (words < 10).sum(axis=1)


def follow_up(y):
    """Times with delayed entry and censoring, whose hazard rises with y."""
    rng = np.random.default_rng(0)
    entry, wait = rng.random(len(y)), rng.exponential(np.exp(-(y - y.mean()) / y.std()))
    return pd.DataFrame({"entry": entry, "time": entry + wait.clip(1e-3, 2), "event": wait < 2})


def write(name, frame):
    if name.endswith(".sav"):
        pyreadstat.write_sav(frame, name)
    else:
        (write_csv if name.endswith(".csv") else write_parquet)(pa.Table.from_pandas(frame), name)


def command(arguments):
    """The wall seconds and the peak megabytes of `normnet` as a whole process, on one core."""
    words = [sys.executable, "-c", PROBE, sys.executable, "-m", "normnet", *arguments.split()]
    seconds, memory = map(float, subprocess.check_output(words).split())
    return f"{seconds:.3g} s, {memory * 1024 / 1e6:,.0f} MB"


def commands(n_rows):
    (X, y), (X_new, y_new) = draw(n_rows), draw(n_rows, seed=1)
    notes, noted = with_text(X, y)
    write("train.csv", X.assign(y=y))
    write("notes.csv", notes.assign(y=noted))
    write("cohort.csv", X.join(follow_up(y)))
    for name in ("new.csv", "new.sav"):
        write(name, X_new.assign(y=y_new))
    cohort = "cohort.csv --target time --event event --entry entry --strata town"
    jobs = {
        "`--help`": "--help",
        "`fit --report --effects`": "fit train.csv -t y -o m.normnet --report m.html --effects effects.csv",
        "`fit`, with a text column": "fit notes.csv -t y -o notes.normnet",
        "`fit --event --entry --strata`": f"fit {cohort} -o cohort.normnet",
        "`inspect`": "inspect m.normnet",
        "`predict`, CSV": "predict m.normnet new.csv -o out.csv",
        "`predict`, SPSS": "predict m.normnet new.sav -o out.csv",
        "`predict --explain 3`": "predict m.normnet new.csv -o out.csv --explain 3",
        "`evaluate`": "evaluate m.normnet new.csv",
    }
    return {title: command(arguments) for title, arguments in jobs.items()}


def streamed(n_rows):
    """Uses the model that `commands` left in the folder."""
    (X, y), rows = draw(n_rows, seed=2), []
    for suffix in ("csv", "parquet"):
        write(name := f"many.{suffix}", X.assign(y=y))
        jobs = f"predict m.normnet {name} -o out.{suffix}", f"evaluate m.normnet {name}"
        rows.append([f"`.{suffix}`, {os.path.getsize(name) / 1e6:,.0f} MB", *map(command, jobs)])
    return table([f"{n_rows:,} rows", "`predict`", "`evaluate`"], rows)


def library(n_rows):
    (X, y), (X_new, y_new) = draw(n_rows), draw(n_rows, seed=1)
    notes, noted = with_text(X, y)
    model, reader = normnet.NormNetRegressor(random_state=0), normnet.NormNetRegressor(random_state=0)
    cohort, outcomes = normnet.NormNetSurvival(strata="town", random_state=0), follow_up(y)
    jobs = {
        "`fit`": lambda: model.fit(X, y),
        "`calibrate` and `certify`": lambda: model.calibrate(X_new, y_new).certify(X_new, y_new, cap=5.0),
        "`effects`": lambda: model.effects(X, y),
        "`interactions`": lambda: model.interactions(X),
        "`drift`": lambda: model.drift(X_new),
        "`evaluate`": lambda: report.evaluate(model, X_new, y_new),
        "`write_report`": lambda: report.write_report(model, "m.html", X_new, y_new),
        "`save`": lambda: model.save("m.normnet"),
        "`load`": lambda: normnet.load("m.normnet"),
        "`to_onnx`": lambda: model.to_onnx("m.onnx"),
        "`to_torch`": model.to_torch,
        "`formula`": model.formula,
        "Text: `fit`": lambda: reader.fit(notes, noted),
        "Text: `predict`": lambda: reader.predict(notes),
        "Survival with entry and strata: `fit`": lambda: cohort.fit(X, outcomes),
        "Survival: `effects`": lambda: cohort.effects(X, outcomes),
        "Survival: `predict_survival`": lambda: cohort.predict_survival(X_new, [1, 2]),
    }
    seconds = {name: timed(job)[1] for name, job in jobs.items()}
    return seconds | {"Weights": model.n_weights_, "Model file, kB": os.path.getsize("m.normnet") // 1000}


def measure(sizes=(SMALL, LARGE), many=MANY):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        library(200)  # so that no timing includes an import
        python = by_columns("From Python, CPU seconds", {f"{n:,} rows": library(n) for n in sizes})
        shell = by_columns("Whole process", {f"{n:,} rows": commands(n) for n in sizes})
        return f"{python}\n\n{shell}\n\n{streamed(many)}"
