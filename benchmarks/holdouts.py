"""How often the command line's bounds and intervals fail, on tables whose rows are not plain draws."""

import io
import json
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout

import numpy as np
import pandas as pd
from common import table, with_error

from normnet.cli.app import run

CAP = 2.0


def numbers(rng, n, noise=1.0):
    frame = pd.DataFrame(rng.normal(size=(n, 4)), columns=list("abcd"))
    return frame.assign(y=frame.a.abs() + frame.b * frame.c + noise * rng.normal(size=n))


def repeated(rng):
    return pd.concat([numbers(rng, 150)] * 5), numbers(rng, 4000), []


def grouped(rng):
    """Subjects have their own offset and noise, and the noisy ones have more rows."""

    def draw(count):
        is_large = rng.random(count) < 0.1
        subject = np.repeat(np.arange(count), np.where(is_large, 20, 2))
        frame = numbers(rng, len(subject), np.where(is_large, 2.0, 0.5)[subject])
        return frame.assign(subject=subject, y=frame.y + 0.5 * rng.normal(size=count)[subject])

    return draw(200), draw(1500), ["--group", "subject"]


def rare_class(rng):
    def draw(n):
        frame = numbers(rng, n)
        return frame.assign(y=np.where(rng.random(n) < 1 / (1 + np.exp(3 - frame.a)), "rare", "usual"))

    return draw(1500), draw(8000), []


def command(*words):
    with redirect_stdout(io.StringIO()) as printed, redirect_stderr(io.StringIO()) as said:
        if run(list(words)):
            raise RuntimeError(said.getvalue())
    return json.loads(printed.getvalue())


def trial(make, seed):
    """Whether the bound fails on fresh rows, and the 90% coverage: as promised, and over all rows."""
    train, new, options = make(np.random.default_rng(seed))
    train.to_csv("train.csv", index=False)
    new.to_csv("new.csv", index=False)
    is_regression = train.y.dtype.kind == "f"
    if is_regression:
        options = [*options, "--cap", str(CAP)]
    told = command(
        "fit", "train.csv", "-t", "y", "-o", "m", "--json", "--jobs", "1", "--seed", str(seed), *options
    )
    command("predict", "m", "new.csv", "-o", "p.csv", "--coverage", "0.9", "--json")
    found, y = pd.read_csv("p.csv"), new.y.to_numpy()
    if is_regression:
        units = new.get("subject", new.index).to_numpy()
        error = np.sqrt(((found.prediction - y).abs().clip(upper=CAP) ** 2).groupby(units).mean().mean())
        covered = (found.lower <= y) & (y <= found.upper)
        promised = covered.groupby(units).mean().mean()
    else:
        error = np.mean(found.prediction != y)
        covered = pd.Series(
            [label in members.split("|") for label, members in zip(y, found.set, strict=True)]
        )
        promised = covered[y == "rare"].mean()
    return error > told["guarantee"]["bound"], promised, covered.mean()


def measure(runs=12):
    tables = {
        "Every row five times": (repeated, "a new row"),
        "Groups of 2 or 20 rows": (grouped, "a row of a new group"),
        "A class of 7%": (rare_class, "a row of the rare class"),
    }
    rows = []
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, (make, promise) in tables.items():
            failed, promised, by_rows = np.transpose([trial(make, seed) for seed in range(runs)])
            coverage = f"{with_error(promised)} for {promise}"
            rows.append([name, f"{failed.sum():.0f} of {runs}", coverage, f"{by_rows.mean():.1%}"])
    return table(["Table", "The 95% bound failed", "Coverage at 90%", "Over all rows"], rows)
