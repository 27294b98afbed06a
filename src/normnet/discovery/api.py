"""`discover`: check the caller's data, prepare it as a fit would, and test its columns."""

from dataclasses import replace
from typing import Any

import numpy as np

from normnet import checks
from normnet.discovery.columns import weigh_columns
from normnet.discovery.outcome import FOLDS
from normnet.discovery.result import Discovery
from normnet.estimators import NormNetClassifier, NormNetRegressor
from normnet.estimators.parameters import read_settings
from normnet.estimators.progress import progress
from normnet.estimators.task import choose_task
from normnet.fit.data import Data, prepare
from normnet.model import Table
from normnet.model.survival import is_censored
from normnet.solver.parallel import one_blas_thread

_FEWEST = 2 * FOLDS  # independent rows or groups
_TAIL = 0.005  # of a numeric target's different values, at each end, that are clipped
_MOST_CELLS = 200_000_000  # of a sparse matrix, whose columns are made dense


def discover(
    X: Any,
    y: Any,
    fdr: float = 0.1,
    groups: Any = None,
    random_state: Any = 0,
    *,
    sample_weight: Any = None,
    task: str | None = None,
    n_jobs: int | None = None,
    verbose: Any = "auto",
) -> Discovery:
    """Test each column for any effect on y, and list the columns at a false discovery rate.

    A column is tested for what it adds to all the others: a line, a curve, a product with another column, or
    whatever a network learns of it. Near copies form a cluster, which is tested and counted as one. The
    level is asymptotic; printing the result shows what it rests on, and docs/discovery.md has the method.

    Parameters
    ----------
    X : array, sparse matrix, frame or dict of columns
        As for the estimators: numbers, text and dates, with gaps.
    y : array of shape (rows,), or (rows, outputs) for numbers
        Numbers or class labels.
    fdr : float, default=0.1
        The share of false entries that the list may hold on average.
    groups : array of shape (rows,), default=None
        Labels of rows that belong together, such as one patient's. Only the groups need be independent.
    random_state : int, Generator or None, default=0
        Seeds the folds and the networks. Choose it before you look at the result, because the rate does not
        hold for the best of several seeds.
    sample_weight : array of shape (rows,), default=None
        Each row's importance or precision. Its unit does not matter, and a row of weight 0 is left out. A
        weight does not count as more rows, so expand a table of counts into its cases.
    task : "regression", "classification" or None, default=None
        By default text, booleans and two values are classes, and other whole numbers are read in the way
        that predicts them better.
    n_jobs : int, default=None
        Workers for the networks. The result does not depend on it.
    verbose : bool or "auto", default="auto"
        "auto" shows a progress bar for a long run on a terminal.

    Returns
    -------
    Discovery
        With `support`, `p_values`, `q_values` and `clusters`, each with an entry per column of X.

    Examples
    --------
    >>> import numpy as np, normnet
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 8))
    >>> y = X[:, 0] ** 2 + X[:, 1] * X[:, 2] + rng.normal(size=300)
    >>> np.flatnonzero(normnet.discover(X, y, fdr=0.01).support).tolist()
    [0, 1, 2]
    """
    if not 0 < checks.check_number("fdr", fdr) < 1:
        raise ValueError(f"fdr is a share between 0 and 1, such as 0.1, not {fdr!r}")
    if y is None:
        raise ValueError("discover needs a target, but y is None")
    if is_censored(y):
        raise ValueError(
            'discover has no test for censored times; NormNetSurvival(alpha="noise") selects columns'
        )
    table = Table.of(X)
    checks.check_size(table.shape)
    if table.is_sparse and table.shape[0] * table.shape[1] > _MOST_CELLS:
        raise ValueError(
            f"discover makes a sparse matrix dense, and {table.shape[0]:,} x {table.shape[1]:,} is above its "
            f"limit of {_MOST_CELLS:,} cells: drop the rarest columns first"
        )
    weights = checks.check_weights(sample_weight, table.shape[0])
    with one_blas_thread(), progress(verbose) as report:
        task = _task(table, y, weights) if task is None else task
        checks.check_choice("task", task, ("regression", "classification"))
        kind = NormNetRegressor if task == "regression" else NormNetClassifier
        data = _prepare(kind(random_state=random_state, n_jobs=n_jobs), table, y, weights, groups)
        p_values, first = np.ones(table.shape[1]), np.arange(table.shape[1])
        if len(data.usable):
            clusters, p_values[data.usable] = weigh_columns(data, report)
            _, starts, place = np.unique(clusters, return_index=True, return_inverse=True)
            first[data.usable] = data.usable[starts[place]]
    return Discovery(
        p_values=p_values,
        clusters=np.unique(first, return_inverse=True)[1],
        tested=np.isin(np.arange(table.shape[1]), data.usable),
        feature_names=tuple(column.name for column in data.columns),
        fdr=float(fdr),
        task=task,
        n_rows=len(np.unique(data.rows.source)),
        n_groups=None if groups is None else data.n_independent,
        is_weighted=bool(np.ptp(weights[weights > 0]) > 0),
    )


def _task(table: Table, y: Any, weights: np.ndarray) -> str:
    values = np.asarray(y)
    if values.dtype.kind in "mM":
        raise ValueError("y holds dates or durations; pass numbers, such as a count of days")
    is_numeric = values.dtype.kind in "iufc" or (
        values.dtype.kind == "O" and all(isinstance(x, int | float | np.number) for x in values.flat)
    )
    if not is_numeric or str(getattr(y, "dtype", "")).lower().startswith("categor"):
        return "classification"
    numbers, rows = checks.check_targets(y, len(weights)), np.flatnonzero(weights)
    if numbers.shape[1] > 1 or np.ptp(numbers[rows]) == 0 or (numbers[rows] % 1).any():
        return "regression"
    return choose_task(table.take(rows), numbers[rows, 0])[0]


def _prepare(estimator: Any, table: Table, y: Any, weights: np.ndarray, groups: Any) -> Data:
    """The rows as the estimator would fit them, with wild targets clipped and the folds' count set."""
    task = estimator._read_rows(table, y, weights, groups, None)
    if task.classes is None:
        target = np.column_stack([_clipped(x, weights) for x in task.y.reshape(len(task), -1).T])
        if not np.ptp(target[weights > 0], axis=0).any():
            raise ValueError("y has the same value in every row, so no column can be tested")
        task = replace(task, y=target)
    family = estimator._family()
    settings = read_settings(estimator.get_params(), table, family, task.n_outputs(family))
    data = prepare(task, replace(settings, splits=FOLDS))
    if groups is None and len(np.unique(data.rows.source)) < data.n:
        data = replace(data, groups=data.rows.source)  # a row that was split by its weight is still one row
    if data.n_independent < _FEWEST:
        units = "different rows" if groups is None else "groups"
        raise ValueError(f"discover needs at least {_FEWEST} {units}, but there are {data.n_independent}")
    return data


def _clipped(y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """y with its few most extreme values pulled in. What is independent of y is independent of this too."""
    values = np.unique(y[weights > 0])
    count = int(np.ceil(_TAIL * len(values))) if len(values) > _FEWEST else 0
    return y.clip(values[count], values[-1 - count])
