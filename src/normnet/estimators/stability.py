"""Stability selection: how often each column is chosen on random halves of the rows."""

import warnings
from typing import Any

import numpy as np
from joblib import delayed
from sklearn.base import clone

from normnet.estimators.base import NormNet, group_codes
from normnet.model import Table
from normnet.model.families import Cox


def stability_selection(
    estimator: NormNet,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    offset: Any = None,
    n_draws: int = 20,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> np.ndarray:
    """For each column, the share of `n_draws` fits that use it, each on half of the rows or groups.

    Draws come in complementary pairs, and a classifier's halves are balanced by class. The frequencies
    describe this estimator on this table; they are not probabilities that a column matters. By default
    `random_state` is the estimator's. `sample_weight`, `groups` and `offset` are as for `fit`.
    """
    from normnet.solver import checks
    from normnet.solver.parallel import run_jobs

    checks.check_number("n_draws", n_draws, 1, whole=True)
    weights = checks.check_weights(sample_weight, Table.of(X).shape[0])
    target, classes, _ = estimator._read_target(y, weights)
    codes = group_codes(groups, len(weights))
    unit = np.arange(len(weights)) if codes is None else codes
    stratum = np.zeros(unit.max() + 1)
    if classes is not None:
        stratum[unit] = target
    elif isinstance(estimator._family(), Cox):
        stratum[unit] = target[:, 1]
    seed = estimator.get_params()["random_state"] if random_state is None else random_state
    rng, jobs = np.random.default_rng(checks.draw_seed(seed)), []
    for draw in range(n_draws):
        if draw % 2 == 0:
            half = np.argsort(np.lexsort((rng.random(len(stratum)), stratum))) % 2
        model = clone(estimator).set_params(random_state=int(rng.integers(2**31)), n_jobs=1, verbose=False)
        jobs.append(delayed(_support)(model, X, y, weights * (half[unit] == draw % 2), groups, offset))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the model is a constant")
        return np.mean(run_jobs(jobs, n_jobs), axis=0)


def _support(model: NormNet, X: Any, y: Any, weights: np.ndarray, groups: Any, offset: Any) -> np.ndarray:
    return model.fit(X, y, weights, groups, offset).get_support()
