"""Exact support on the suite's planted tasks, and false alarms on pure noise."""

import numpy as np
from accuracy import mean, ours, theirs
from common import table

from normnet import NormNetClassifier, NormNetRegressor

DRAWS, CV_DRAWS, NULL_DRAWS = 50, 20, 200
TIMED = ("friedman", "absdiff", "teacher", "wide")


def planted(suite, peers):
    rows = []
    for name in (*TIMED, "pairs16", "pairs24"):
        rows.append([name])
        for options, draws in (({"alpha": "noise"}, DRAWS), ({}, CV_DRAWS)):
            runs = [ours(suite, name, draw, **options) for draw in range(draws)]
            rows[-1] += [
                f"{mean(runs, 'exact'):.0%}",
                np.median([run["error"] for run in runs]),
                mean(runs, "cpu_s"),
            ]
        rows[-1].append(
            mean((theirs(peers, "mlp", name, draw) for draw in range(5)), "cpu_s") if name in TIMED else ""
        )
    return table(["Task", "noise: exact", "error", "s", "cv: exact", "error", "s", "MLPRegressor, s"], rows)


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
        rows.append([name, f"{empty / NULL_DRAWS:.1%}"])
    return table(["Pure noise, 500 x 200", f"Nothing selected, of {NULL_DRAWS} draws"], rows)
