"""Change one size of a table in small steps, and find the largest jump in error and in time.

Neighbours share their random draws: the larger table is the smaller one with more rows, columns or levels.
"""

import numpy as np
import pandas as pd
from common import error_of, table, timed
from contenders import normnet
from threadpoolctl import threadpool_limits

TEST_ROWS = 4000


def normal(stream, n, d=1):
    """Normal draws for the test rows and then n more. A cell's value depends on neither n nor d."""
    columns = [np.random.default_rng([stream, j]).standard_normal(TEST_ROWS + n) for j in range(d)]
    return np.column_stack(columns)


def smooth(X):
    return 2 * np.sin(2 * X[:, 0]) + 1.5 * X[:, 1] * X[:, 2] + 2 * np.abs(X[:, 3]) - 1.6


def more_rows(n):
    X = normal(0, n, 10)
    return X, smooth(X)


def more_columns(d):
    """Every column has a linear effect, and together they always have the same variance."""
    X = normal(0, 300, d)
    return X, 2 * X.sum(axis=1) / np.sqrt(d)


def more_noise_columns(d):
    X = normal(0, 1000, 4 + d)
    return X, smooth(X)


def more_steps(d):
    X = normal(0, 2000, d)
    return X, 2 * np.greater(X, np.cos(np.arange(d))).sum(axis=1)


def more_levels(count):
    X = normal(0, 3000, 4)
    codes = (count * np.random.default_rng(1).random(len(X))).astype(int)
    effects = np.where(np.arange(count) % 2, 1.0, -1.0)
    return pd.DataFrame(X).add_prefix("x").assign(level=[f"L{k}" for k in codes]), smooth(X) + effects[codes]


def ladder(least, most, step):
    """Whole numbers from `least` to `most`, each about `step` times the one before."""
    count = 1 + round(np.log(most / least) / np.log(step))
    return np.unique(np.geomspace(least, most, count).round().astype(int)).tolist()


# Each is (a design that returns X and the signal, its sizes, whether the signal is a log odds).
SWEEPS = {
    "Rows": (more_rows, ladder(100, 8000, 1.2), False),
    "Rows, with labels": (more_rows, ladder(100, 8000, 1.2), True),
    "Weak columns, in 300 rows": (more_columns, ladder(5, 1200, 1.2), False),
    "Noise columns, in 1,000 rows": (more_noise_columns, ladder(1, 1200, 1.3), False),
    "Step effects, in 2,000 rows": (more_steps, ladder(4, 70, 1.15), False),
    "Levels, in 3,000 rows": (more_levels, ladder(2, 2000, 1.3), False),
}


def error_and_time(design, size, classify):
    X, signal = design(size)
    rng, n = np.random.default_rng(2), len(signal)
    y = (signal + rng.logistic(size=n) > 0).astype(int) if classify else signal + rng.standard_normal(n)
    model = normnet(X, classify)
    with threadpool_limits(1):
        seconds = timed(model.fit, X[TEST_ROWS:], y[TEST_ROWS:])[1]
    return error_of(model, X[:TEST_ROWS], y[:TEST_ROWS], classify), seconds


def jumps(sizes, values):
    """The median change between neighbours, up or down, and the largest with its place."""
    changes = np.exp(np.abs(np.diff(np.log(values)))) - 1
    k = int(changes.argmax())
    place = f"{values[k]:.3g} at {sizes[k]:,}, {values[k + 1]:.3g} at {sizes[k + 1]:,}"
    return f"{np.median(changes):.0%}", f"{changes[k]:.0%} ({place})"


def measure():
    rows = []
    for name, (design, sizes, classify) in SWEEPS.items():
        errors, seconds = np.transpose([error_and_time(design, size, classify) for size in sizes])
        extent = f"{sizes[0]:,} to {sizes[-1]:,} in {len(sizes) - 1} steps"
        rows.append([name, extent, *jumps(sizes, errors), *jumps(sizes, seconds)])
    return table(
        ["What grows", "Range", "Error: median jump", "largest", "Seconds: median jump", "largest"], rows
    )
