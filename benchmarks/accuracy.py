"""Error and time on the suite's real tables, beside the peers. Times are CPU seconds on one thread."""

from functools import cache

import numpy as np
from common import stored, table, timed
from threadpoolctl import threadpool_limits

from normnet import NormNetClassifier, NormNetRegressor

SPLITS = 3
LARGE = ("california", "protein", "isolet")  # split 0 alone
LASSONET = ("concrete",)  # LassoNetCV takes about a minute on each small table
MAX_FEATURES = {"isolet": 50, "allaml": 100, "tox171": 100}


@cache
def ours(suite, name, split, **options):
    task = suite.load(name, split)
    model = (NormNetClassifier if task.classify else NormNetRegressor)(random_state=0, **options)
    with threadpool_limits(1):
        seconds = timed(model.fit, task.X, task.y)[1]
    guess, support = model.predict(task.X_test), set(model.get_support(indices=True).tolist())
    error = np.mean(guess != task.y_test) if task.classify else np.sqrt(np.mean((guess - task.y_test) ** 2))
    found = {"error": float(error), "cpu_s": seconds, "weights": model.n_weights_, "columns": len(support)}
    return {**found, "exact": support == task.support}


@stored(ignore=["peers"])
def theirs(peers, peer, name, split):
    return peers.run(peer, name, split)


def mean(runs, key="error"):
    return float(np.mean([run[key] for run in runs]))


def splits_of(name):
    return range(1 if name in LARGE else SPLITS)


def real_tables(suite, peers):
    rows = []
    budgets = [(name, {"max_features": count}) for name, count in MAX_FEATURES.items()]
    for name, options in [*((name, {}) for name in (*suite.REGRESSION, *suite.CLASSIFICATION)), *budgets]:
        mine = [ours(suite, name, split, **options) for split in splits_of(name)]
        trees = mean(theirs(peers, "lightgbm", name, split) for split in splits_of(name))
        label = name + "".join(f", `{key}={value}`" for key, value in options.items())
        columns = f"{mean(mine, 'columns'):,.0f} of {suite.load(name).X.shape[1]:,}"
        size = round(mean(mine, "weights"))
        rows.append([label, len(mine), mean(mine), trees, size, columns, mean(mine, "cpu_s")])
    return table(["Task", "Splits", "normnet", "LightGBM", "Weights", "Columns", "normnet, s"], rows)


def lassonet(suite, peers):
    rows = []
    for name in LASSONET:
        mine, peer = ours(suite, name, 0), theirs(peers, "lassonet", name, 0)
        tiny = ours(suite, name, 0, max_weights=100)
        rows.append([name, mine["error"], tiny["error"], peer["error"], mine["cpu_s"], peer["cpu_s"]])
    return table(["Task", "normnet", "`max_weights=100`", "LassoNetCV", "normnet, s", "LassoNetCV, s"], rows)


def depth(suite):
    rows = []
    for blocks in (4, 100):
        fixed = {"alpha": 1e-5, "knots": False, "selection": "all", "hidden": (16,) * blocks}
        run = ours(suite, "kin8nm", 0, architecture="residual", penalty="weighted_path", **fixed)
        rows.append([blocks, run["error"], run["weights"], run["cpu_s"]])
    return table(["Blocks of 16", "RMSE", "Weights", "Seconds"], rows)
