"""Fit normnet and five peers to the ordinary tables, on one thread, and publish the comparison.

Each finished fit adds a line to build/comparison/MODEL.jsonl and is not repeated, so a run can be stopped
and resumed. Several processes can run the same command at once: they share out the fits.
"""

import argparse
import fcntl
import json
import signal
import warnings
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import comparison_report
import numpy as np
import tables
from common import ROOT, publish, timed
from contenders import MODELS, encode
from threadpoolctl import threadpool_limits

CACHE = ROOT / "build" / "comparison"
SPLITS, SEEDS = 3, 5
SLOW = ("ebm", "realmlp")  # unless told otherwise, these run on split 0 of the main tables alone
SLOW_LIMIT = 120  # CPU seconds, after which one of their fits is recorded as unfinished
PREDICTED_ROWS = 300_000


class Fit(NamedTuple):
    model: str
    table: str
    split: int
    seed: int  # normnet's random_state. It is the split's number, except where seeds are compared


class OutOfTime(BaseException):
    """Not an Exception, so that a library's own handlers let it through."""


@contextmanager
def cpu_limit(seconds):
    """Raise OutOfTime once the block has used so many CPU seconds. 0 sets no limit."""

    def stop(*_):
        raise OutOfTime

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


@cache
def load_kernels(classify):
    """Fit normnet once, untimed. Compiling and loading its kernels is measured in the start-up table."""
    X, y, *_ = tables.load("german" if classify else "saratoga")
    MODELS["normnet"][1](X, classify).fit(X[:300], y[:300])


def error_of(model, X, y, classify):
    """Log loss, with probabilities floored at 1e-7, or RMSE."""
    if classify:
        chances = np.take_along_axis(model.predict_proba(X), y[:, None], axis=1)
        return float(-np.log(np.maximum(chances, 1e-7)).mean())
    return float(np.sqrt(np.square(model.predict(X).ravel() - y).mean()))


def predicting_time(model, X, classify):
    rows = X.sample(PREDICTED_ROWS, replace=True, random_state=0, ignore_index=True)
    predict = model.predict_proba if classify else model.predict
    predict(rows[: PREDICTED_ROWS // 10])  # a process's first large batch loads compiled code
    return timed(predict, rows)[1]


def run(fit, limit=SLOW_LIMIT):
    """Make one fit. Returns its test error and CPU seconds; the error is None if it ran out of time."""
    X, y, X_test, y_test, classify = tables.load(fit.table, fit.split)
    make = MODELS[fit.model][1]
    if fit.model == "normnet":
        load_kernels(classify)
        model = make(X, classify, fit.seed)
    else:
        X, X_test = encode(X, X_test)
        model = make(X, classify)
    with threadpool_limits(1):
        try:
            with cpu_limit(limit if fit.model in SLOW else 0):
                seconds = timed(model.fit, X, y)[1]
        except OutOfTime:
            return {"error": None, "seconds": limit}
        result = {"error": error_of(model, X_test, y_test, classify), "seconds": seconds}
        if fit.model == "normnet":
            result["weights"] = int(model.n_weights_)
        if fit.model in ("normnet", "lightgbm") and fit.table in tables.MAIN and fit.split == fit.seed == 0:
            result["predicting"] = predicting_time(model, X_test, classify)
    return result


def cached():
    """The results so far, by Fit."""
    lines = [line for file in CACHE.glob("*.jsonl") for line in file.read_text().splitlines()]
    return {Fit(*(row[field] for field in Fit._fields)): row for row in map(json.loads, lines)}


def run_missing(fits, limit=SLOW_LIMIT):
    """Make and store each fit that is neither cached nor being made by another process."""
    (CACHE / "locks").mkdir(parents=True, exist_ok=True)
    for fit in fits:
        with open(CACHE / "locks" / "-".join(map(str, fit)), "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            if fit not in cached():
                line = json.dumps(fit._asdict() | run(fit, limit))
                with open(CACHE / f"{fit.model}.jsonl", "a") as file:
                    file.write(f"{line}\n")
                print(line, flush=True)


def plan(models=tuple(MODELS), names=None, splits=None, seeds=SEEDS):
    """The fits to make, split by split, so that a run that is cut short still covers every table."""
    fits = []
    for model in models:
        own_names = names or (tables.MAIN if model in SLOW else tables.SOURCES)
        own_splits = splits or (1 if model in SLOW else SPLITS)
        fits += [Fit(model, name, split, split) for name in own_names for split in range(own_splits)]
        if model == "normnet":
            main = [name for name in own_names if name in tables.MAIN]
            fits += [Fit(model, name, 0, seed) for name in main for seed in range(1, seeds)]
    return sorted(fits, key=lambda fit: (fit.seed != fit.split, fit.split))


def measure():
    run_missing(plan())
    return comparison_report.write(cached())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--groups", nargs="+", choices=tables.GROUPS, default=[])
    parser.add_argument("--tables", nargs="+", choices=tables.SOURCES, default=[], metavar="TABLE")
    parser.add_argument("--splits", type=int, help=f"by default {SPLITS}, and 1 for {' and '.join(SLOW)}")
    parser.add_argument("--seeds", type=int, default=SEEDS, help="normnet's, on split 0 of the main tables")
    parser.add_argument("--limit", type=float, default=SLOW_LIMIT, help="CPU seconds per slow fit; 0: none")
    parser.add_argument(
        "--forget", nargs="+", choices=MODELS, default=[], help="first drop their cached fits"
    )
    parser.add_argument("--publish", action="store_true", help="fit nothing: write the cached fits to docs/")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for model in options.forget:
        (CACHE / f"{model}.jsonl").unlink(missing_ok=True)
    if options.publish:
        for marker, text in comparison_report.write(cached()).items():
            publish(marker, text)
        return
    names = [*options.tables, *(name for group in options.groups for name in tables.GROUPS[group])]
    run_missing(plan(options.models, names, options.splits, options.seeds), options.limit)
    print(f"\n{comparison_report.Results(cached()).summary()}")


if __name__ == "__main__":
    main()
