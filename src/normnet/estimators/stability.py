"""Stability selection: how often each column is chosen on random halves of the rows."""

import warnings
from typing import Any

import numpy as np
from joblib import delayed
from sklearn.base import clone

from normnet import checks
from normnet.estimators.base import NormNet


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
    """Return how often each column is used by fits to random halves of the rows or groups.

    Draws come in complementary pairs, and a classifier's halves are balanced by class. The frequencies
    describe this estimator on this table; they are not probabilities that a column matters.

    Parameters
    ----------
    estimator : NormNetRegressor, NormNetClassifier or NormNetSurvival
        The model to refit. It is cloned, so it need not be fitted and is not changed.
    X, y, sample_weight, groups, offset
        As for the estimator's `fit`.
    n_draws : int, default 20
        The number of fits.
    n_jobs : int, optional
        The number of joblib workers, or -1 for one per core.
    random_state : int, Generator or RandomState, optional
        Seeds the halves and the fits. By default it is the estimator's.

    Returns
    -------
    ndarray of shape (columns,)
        The share of the fits that use each column.
    """
    from normnet.solver.parallel import run_jobs

    checks.check_number("n_draws", n_draws, 1, whole=True)
    rows = estimator._read_rows(X, y, sample_weight, groups, offset)
    weights, target, classes, codes = rows.row_weights, rows.y, rows.classes, rows.groups
    unit = np.arange(len(weights)) if codes is None else codes
    stratum = np.zeros(unit.max() + 1)
    if classes is not None:
        stratum[unit] = target
    elif (family := estimator._family()) and family.is_censored:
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
