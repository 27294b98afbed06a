"""Fit normnet and its peers to the ordinary tables, on one thread, and publish the comparison.

Each finished fit adds a line to build/comparison/MODEL.jsonl and is not repeated, so a run can be stopped
and resumed. Several processes can run the same command at once: they share out the fits.
"""

import argparse
import fcntl
import json
import signal
import warnings
from contextlib import contextmanager
from typing import NamedTuple

import comparison_report
import size_report
import sizes
import tables
from common import CACHE, error_of, load_kernels, publish, timed
from contenders import MODELS, encode
from threadpoolctl import threadpool_limits

NAMES = (*MODELS, *sizes.CURVES)
SPLITS, SEEDS = 3, 3
SLOW = ("ebm", "realmlp")  # unless told otherwise, these run on split 0 of the small fresh tables alone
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


def predicting_time(model, X, classify):
    rows = X.sample(PREDICTED_ROWS, replace=True, random_state=0, ignore_index=True)
    predict = model.predict_proba if classify else model.predict
    predict(rows[: PREDICTED_ROWS // 10])  # a process's first large batch loads compiled code
    return timed(predict, rows)[1]


@threadpool_limits.wrap(1)
def run(fit, limit=SLOW_LIMIT):
    """Make one fit. Returns its test error and CPU seconds; the error is None if it ran out of time."""
    X, y, X_test, y_test, classify = tables.load(fit.table, fit.split)
    constant = sizes.constant(X, y, X_test, y_test, classify)
    if fit.model != "normnet":
        X, X_test = encode(X, X_test)
    if fit.model in sizes.CURVES:
        curve, seconds = timed(sizes.CURVES[fit.model][1], X, y, X_test, y_test, classify)
        return {"error": sizes.within(curve, float("inf")), "seconds": seconds, "curve": [*curve, constant]}
    model = MODELS[fit.model][1](X, classify, **{"seed": fit.seed} if fit.model == "normnet" else {})
    try:
        with cpu_limit(limit if fit.model in SLOW else 0):
            seconds = timed(model.fit, X, y)[1]
    except OutOfTime:
        return {"error": None, "seconds": limit}
    result = {"error": error_of(model, X_test, y_test, classify), "seconds": seconds}
    if fit.model == "normnet":
        curve = [*sizes.of_path(model.path_, X_test, y_test, classify), constant]
        result |= {"weights": int(model.n_weights_), "curve": curve, "point": int(model.path_.best)}
    if fit.model == "ebm":
        result["weights"] = sizes.of_ebm(model)
    if fit.model in ("normnet", "lightgbm") and fit.table in tables.PREDICTED and fit.split == fit.seed == 0:
        result["predicting"] = predicting_time(model, X_test, classify)
    return result


def cached():
    """The results so far, by Fit."""
    lines = [line for file in CACHE.glob("*.jsonl") for line in file.read_text().splitlines()]
    return {Fit(*(row[field] for field in Fit._fields)): row for row in map(json.loads, lines)}


def run_missing(fits, limit=SLOW_LIMIT):
    """Make and store each fit that is neither cached nor being made by another process."""
    (CACHE / "locks").mkdir(parents=True, exist_ok=True)
    if any(fit.model == "normnet" for fit in fits):
        load_kernels()
    for fit in fits:
        with open(CACHE / "locks" / "-".join(map(str, fit)), "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            if fit not in cached():
                row = fit._asdict() | run(fit, limit)
                with open(CACHE / f"{fit.model}.jsonl", "a") as file:
                    file.write(f"{json.dumps(row)}\n")
                print(*fit, f"error {row['error']}, {row['seconds']:.2f} s", flush=True)


def plan(models=NAMES, names=None, splits=None, seeds=SEEDS):
    """The fits to make, split by split, so that a run that is cut short still covers every table."""
    fits = []
    for model in models:
        usual = (
            tables.SMALL if model in SLOW else tables.HELD_BACK if model in sizes.CURVES else tables.SOURCES
        )
        own_names, own_splits = names or usual, splits or (1 if model in SLOW else SPLITS)
        fits += [Fit(model, name, split, split) for name in own_names for split in range(own_splits)]
        if model == "normnet":
            main = [name for name in own_names if name in tables.MAIN]
            fits += [Fit(model, name, 0, seed) for name in main for seed in range(1, seeds)]
    # CatBoost takes minutes on each split of `splice`.
    fits = [fit for fit in fits if splits or fit[:2] != ("catboost", "splice") or fit.split == 0]
    return sorted(fits, key=lambda fit: (fit.seed != fit.split, fit.split))


def report():
    """Draw the pictures, and return the tables of the cached fits as Markdown, by their marker."""
    results = comparison_report.Results(cached())
    if not any(results.points(tables.HELD_BACK)):
        raise SystemExit("nothing to compare: fit normnet and catboost to the fresh tables first")
    return comparison_report.write(results) | size_report.write(results)


def measure():
    run_missing(plan())
    return report()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--groups", nargs="+", choices=tables.GROUPS, default=[])
    parser.add_argument("--tables", nargs="+", choices=tables.SOURCES, default=[], metavar="TABLE")
    parser.add_argument("--splits", type=int, help=f"by default {SPLITS}, and 1 for {' and '.join(SLOW)}")
    parser.add_argument("--seeds", type=int, default=SEEDS, help="normnet's, on split 0 of the main tables")
    parser.add_argument("--limit", type=float, default=SLOW_LIMIT, help="CPU seconds per slow fit; 0: none")
    parser.add_argument("--forget", nargs="+", choices=NAMES, default=[], help="first drop their cached fits")
    parser.add_argument("--publish", action="store_true", help="fit nothing: write the cached fits to docs/")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for model in options.forget:
        (CACHE / f"{model}.jsonl").unlink(missing_ok=True)
    if options.publish:
        for marker, text in report().items():
            publish(marker, text)
        return
    names = [*options.tables, *(name for group in options.groups for name in tables.GROUPS[group])]
    run_missing(plan(options.models, names, options.splits, options.seeds), options.limit)


if __name__ == "__main__":
    main()
