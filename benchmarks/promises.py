"""Coverage and failure rates with rare classes, groups and weights."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from common import table, with_error

from normnet import PlainNetwork, Predictor
from normnet.certify import TrainingRows, calibrate, certify

DRAWS, NEW_ROWS = 1000, 4000
LINE = Predictor.of_network(PlainNetwork([[[1.0]]]))
RARE = Predictor.of_network(PlainNetwork([[[1.0]]], [[-3.3]]), link="logistic", classes=np.arange(2))


def covered(calibration: Any, X: Any, y: Any) -> np.ndarray:
    y = np.asarray(y)
    if calibration.model.classes is not None:
        return calibration.predict_set(X)[calibration.model.classes == y[:, None]]
    low, high = calibration.predict_interval(X).T
    return (low <= y) & (y <= high)


def rare_rows(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    X = rng.normal(size=(n, 1))
    return X, (rng.random(n) < RARE.predict_proba(X)[:, 1]).astype(int)


def rare_class(rng: np.random.Generator) -> float:
    X, y = rare_rows(rng, NEW_ROWS)
    return covered(calibrate(RARE, *rare_rows(rng, 2000)), X, y)[y == 1].mean()


def negative_rows(rng: np.random.Generator) -> float:
    training = TrainingRows.of(LINE, np.zeros((9, 1)), np.arange(9))
    X, y = np.full((NEW_ROWS + 99, 1), 2.0), rng.normal(2, size=NEW_ROWS + 99)
    return covered(calibrate(LINE, X[:99], y[:99], training=training), X[99:], y[99:]).mean()


def narrowest_of_ten(rng: np.random.Generator) -> float:
    tried = [calibrate(LINE, np.zeros((120, 1)), rng.normal(size=120), candidates=10) for _ in range(10)]
    best = min(tried, key=lambda calibration: calibration.margin().radius)
    return covered(best, np.zeros((NEW_ROWS, 1)), rng.normal(size=NEW_ROWS)).mean()


def grouped_rows(rng: np.random.Generator, n_groups: int) -> pd.DataFrame:
    """One group in twelve is large and hard."""
    is_hard = rng.random(n_groups) < 1 / 12
    group = np.repeat(np.arange(n_groups), np.where(is_hard, 20, 2))
    x = rng.normal(size=len(group))
    effects = rng.normal(size=n_groups) * np.where(is_hard, 5, 1)
    return pd.DataFrame({"x": x, "group": group, "y": x + effects[group] + 0.3 * rng.normal(size=len(x))})


def unlike_groups(rng: np.random.Generator) -> float:
    old, new = grouped_rows(rng, 60), grouped_rows(rng, 1000)
    calibration = calibrate(LINE, old[["x"]], old.y, groups=old.group)
    return pd.Series(covered(calibration, new[["x"]], new.y)).groupby(new.group).mean().mean()


def weighted_failure(rng: np.random.Generator) -> float:
    """A row of weight w, uniform on [0, 1], has a loss of 1 with probability w / 2. The risk is 1 / 3."""
    w = rng.random(1000)
    y = 1.0 * (rng.random(1000) < w / 2)
    return certify(LINE, np.zeros((1000, 1)), y, cap=1, sample_weight=w, max_weight=1).bound < 1 / 3


def range_failure(rng: np.random.Generator) -> float:
    """The range is read off 30 rounded rows. The bound is about targets clipped to it."""
    X, y = rng.random((NEW_ROWS, 1)), rng.exponential(3, NEW_ROWS).round(1)
    training = TrainingRows.of(LINE, X[30:230], y[30:230])
    ends = y[:30].min(), y[:30].max()
    c = certify(LINE, X[:30], y[:30], y_range=ends, training=training)
    return c.bound < np.mean((c.model.predict(X) - y.clip(*ends)) ** 2) / c.loss.scale**2


def simulate(case: Callable[[np.random.Generator], float]) -> str:
    return with_error([case(np.random.default_rng(seed)) for seed in range(DRAWS)])


def measure() -> str:
    coverages = {
        "A class of 5% of the rows": rare_class,
        "Intervals cut at 0, with 2% of new targets negative": negative_rows,
        "The narrowest of 10 models, with `candidates=10`": narrowest_of_ten,
        "Groups of unlike sizes": unlike_groups,
    }
    failures = {"Weighted rows": weighted_failure, "`y_range` read off the rows": range_failure}
    rows = [[name, DRAWS, simulate(case), ""] for name, case in coverages.items()]
    rows += [[name, DRAWS, "", simulate(case)] for name, case in failures.items()]
    return table(("Case", "Data sets", "Covered (90% asked)", "Bound failed (5% allowed)"), rows)
