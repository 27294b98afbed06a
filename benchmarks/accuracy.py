"""Error and time on the suite's real tables, beside the peers. Times are CPU seconds on one thread."""

from functools import cache

import numpy as np
from common import ROOT, geometric_mean, table, timed
from joblib import Memory
from threadpoolctl import threadpool_limits

from normnet import NormNetClassifier, NormNetRegressor

SPLITS = range(5)
LARGE = ("kin8nm", "power", "california", "protein")  # RealMLP takes minutes on each, so split 0 alone
LASSONET = ("yacht", "energy", "concrete", "wine", "mice", "friedman", "absdiff")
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


@Memory(ROOT / "build" / "suite", verbose=0).cache(ignore=["peers"])  # the peers take most of the time
def theirs(peers, peer, name, split):
    return peers.run(peer, name, split)


def mean(runs, key="error"):
    return float(np.mean([run[key] for run in runs]))


def regression(suite, peers):
    rows, ratios = [], []
    for name in suite.REGRESSION:
        shared = [0] if name in LARGE else SPLITS
        mine, paired = ([ours(suite, name, s) for s in splits] for splits in (SPLITS, shared))
        trees = mean(theirs(peers, "lightgbm", name, s) for s in SPLITS)
        network = [theirs(peers, "realmlp", name, s) for s in shared]
        speed = mean(network, "cpu_s") / mean(paired, "cpu_s")
        ratios.append((mean(mine) / trees, mean(paired) / mean(network), speed))
        weights = int(np.median([run["weights"] for run in mine]))
        errors = [mean(mine), trees, f"{mean(network):.3g}" + "*" * (name in LARGE)]
        times = [mean(paired, "cpu_s"), mean(network, "cpu_s"), f"{speed:.1f}x"]
        rows.append([name, *errors, *(f"{ratio:.2f}" for ratio in ratios[-1][:2]), weights, *times])
    to_trees, to_network, speed = map(geometric_mean, zip(*ratios, strict=True))
    median = f"median {np.median([row[6] for row in rows]):,.0f}"
    rows.append(
        [
            "**geometric mean**",
            "",
            "",
            "",
            f"{to_trees:.2f}",
            f"{to_network:.2f}",
            median,
            "",
            "",
            f"{speed:.1f}x",
        ]
    )
    header = ["Task", "normnet", "LightGBM", "RealMLP", "/ LightGBM", "/ RealMLP", "Weights"]
    return table([*header, "normnet, s", "RealMLP, s", "Faster by"], rows)


def classification(suite, peers):
    rows = []
    budgets = [(name, {"max_features": count}) for name, count in MAX_FEATURES.items()]
    for name, options in [*((name, {}) for name in suite.CLASSIFICATION), *budgets]:
        mine = [ours(suite, name, s, **options) for s in SPLITS]
        splits = [0] if name == "isolet" else SPLITS  # LightGBM takes a minute on it
        trees = f"{mean(theirs(peers, 'lightgbm', name, s) for s in splits):.3f}" + "*" * (name == "isolet")
        plain = f"{mean(theirs(peers, 'mlp', name, s) for s in SPLITS):.3f}"
        columns = f"{max(run['columns'] for run in mine)} of {suite.load(name).X.shape[1]:,}"
        label = name + "".join(f", `{key}={value}`" for key, value in options.items())
        rows.append([label, f"{mean(mine):.3f}", trees, plain, columns, mean(mine, "cpu_s")])
    return table(["Task", "normnet", "LightGBM", "MLPClassifier", "Columns, at most", "normnet, s"], rows)


def lassonet(suite, peers):
    rows, speeds = [], []
    for name in LASSONET:
        mine, peer = ours(suite, name, 0), theirs(peers, "lassonet", name, 0)
        tiny = ours(suite, name, 0, max_weights=100)["error"] if name in LASSONET[:3] else ""
        speeds.append(peer["cpu_s"] / mine["cpu_s"])
        columns = f"{mine['columns']} / {peer['features']}"
        rows.append(
            [
                name,
                mine["error"],
                peer["error"],
                tiny,
                columns,
                mine["cpu_s"],
                peer["cpu_s"],
                f"{speeds[-1]:.0f}x",
            ]
        )
    rows.append(["**geometric mean**", *[""] * 6, f"{geometric_mean(speeds):.0f}x"])
    header = ["Task", "normnet", "LassoNetCV", "`max_weights=100`", "Columns, ours / theirs"]
    return table([*header, "normnet, s", "LassoNetCV, s", "Faster by"], rows)


def depth(suite):
    rows = []
    for blocks in (4, 100):
        fixed = {"alpha": 1e-5, "knots": False, "selection": "all", "hidden": (16,) * blocks}
        runs = [
            ours(suite, "kin8nm", s, architecture="residual", penalty="weighted_path", **fixed)
            for s in range(3)
        ]
        rows.append([blocks, mean(runs), int(mean(runs, "weights")), mean(runs, "cpu_s")])
    return table(["Blocks of 16", "RMSE", "Weights", "Seconds"], rows)
