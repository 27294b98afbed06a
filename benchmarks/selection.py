"""Exact support on the suite's planted tasks, and false alarms on pure noise."""

import numpy as np
from accuracy import mean, ours
from common import table

from normnet import NormNetClassifier, NormNetRegressor

DRAWS, CV_DRAWS, NULL_DRAWS = 10, 5, 40
TASKS = ("friedman", "absdiff", "teacher", "wide", "pairs16", "pairs24")


def planted(suite):
    rows = []
    for name in TASKS:
        rows.append([name])
        for options, draws in (({"alpha": "noise"}, DRAWS), ({}, CV_DRAWS)):
            runs = [ours(suite, name, draw, **options) for draw in range(draws)]
            rows[-1] += [
                f"{sum(run['exact'] for run in runs)} of {draws}",
                np.median([run["error"] for run in runs]),
                mean(runs, "cpu_s"),
            ]
    return table(["Task", '`alpha="noise"`: exact', "error", "s", "Default: exact", "error", "s"], rows)


def null(suite):
    kinds = {
        "the suite's `null`": lambda X, y, rng: (X, y),
        "heavy-tailed noise (t, 2 degrees)": lambda X, y, rng: (X, rng.standard_t(2, len(y))),
        "columns correlated 0.8": lambda X, y, rng: (X + 2 * rng.standard_normal((len(y), 1)), y),
        "binary columns, 2 to 50% ones": lambda X, y, rng: (np.linspace(0, 2, X.shape[1]) < X, y),
        "random labels": lambda X, y, rng: (X, y > 0),
    }
    rows = []
    for name, change in kinds.items():
        empty = 0
        for draw in range(NULL_DRAWS):
            task = suite.load("null", draw)
            X, y = change(task.X, task.y, np.random.default_rng([1, draw]))
            model = (NormNetClassifier if y.dtype == bool else NormNetRegressor)("noise", random_state=draw)
            empty += not model.fit(X, y).get_support().any()
        rows.append([name, f"{empty} of {NULL_DRAWS}"])
    return table(["Pure noise, 500 x 200", "Nothing selected"], rows)
