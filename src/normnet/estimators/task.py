"""Whether a target of numbers is a quantity or a set of class codes."""

import numpy as np

from normnet.estimators.copies import copies
from normnet.model import Table
from normnet.model.kinds import learn_columns

_MOST_CODES = 100  # more whole numbers than this are a quantity
_ROWS_PER_CODE = 3  # a target with fewer rows than this for each value is a quantity too
# The size of the trial fits, which take a part of a second.
_MOST_ROWS = 1500
_MOST_COLUMNS = 200
_MOST_LEVELS = 30
_KERNEL_FEATURES = 200
_PENALTIES = np.geomspace(1, 1e4, 9).tolist()
# The most extra loss that the ordered reading may have and still win, as a share of the unordered one's gain
# or loss.
_EXTRA_LOSS_SHARE = 0.15
# Classes hardly overlap if they leave less than this share of the target's entropy unexplained.
_SEPARATED_ENTROPY = 0.15


def choose_task(table: Table, y: np.ndarray) -> tuple[str, str]:
    """Return "regression" or "classification", and the reason, which completes "since ..."."""
    values = np.unique(y)
    if len(values) <= 2:
        return "classification", "the target takes two values"
    if (values % 1).any():
        return "regression", "the target has fractions"
    # A copy would give its row's target away to the trial, which favours classes.
    rows = np.unique(copies(table, y), return_index=True)[1]
    if len(values) > min(_MOST_CODES, len(rows) / _ROWS_PER_CODE):
        return "regression", "the target takes many values"
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]
    if _order_carries_the_signal(_inputs(table, rows), np.unique(y[rows], return_inverse=True)[1]):
        return "regression", "its whole numbers are predicted about as well in order as apart"
    return "classification", "its whole numbers are predicted better as separate classes"


def _inputs(table: Table, rows: np.ndarray) -> np.ndarray:
    """Return these rows as centred numbers: clipped values, flags for gaps and the commonest dummies."""
    parts = [np.zeros(len(rows))]
    for column in learn_columns(table, np.ones(table.shape[0])):
        x = table.values([column], [column.position])[rows, 0]
        known = x[~np.isnan(x)]
        if 0 < len(known) < len(x):
            parts.append(np.isnan(x) * 1.0)
        if column.kind == "category":
            levels, counts = np.unique(known, return_counts=True)
            parts += [(x == level) * 2.0 for level in levels[np.argsort(-counts)[:_MOST_LEVELS]]]
        elif len(known) and np.ptp(known):
            x = np.nan_to_num(x, nan=np.median(known))
            x = np.clip(x, *np.quantile(known, [0.005, 0.995]))
            parts.append(x / (x.std() or np.inf))
    inputs = np.column_stack(parts)
    return inputs - inputs.mean(axis=0)


def _order_carries_the_signal(X: np.ndarray, ranks: np.ndarray) -> bool:
    """Whether one score that rises with the rank predicts it about as well as a score for each value.

    Both are leave-one-out ridge predictions, turned into probabilities by a logistic model of few parameters.
    """
    from sklearn.kernel_approximation import Nystroem

    n, count = len(ranks), ranks.max() + 1
    dummies = np.eye(count)[ranks]
    shares = dummies.mean(axis=0)
    if X.shape[1] > _MOST_COLUMNS:
        relevance = sum(
            ((dummies.T @ x) ** 2 / shares[:, None]).sum(axis=0) for x in (X, abs(X) - abs(X).mean(0))
        )
        X = X[:, np.argsort(-relevance)[:_MOST_COLUMNS]]
    kernel = Nystroem(
        gamma=1 / max(2 * X.var(axis=0).sum(), 1e-9), n_components=min(_KERNEL_FEATURES, n), random_state=0
    )
    X = np.hstack([X, np.abs(X) / 2, 4 * kernel.fit_transform(X)])
    order = (np.arange(count) - ranks.mean()) / (ranks.std() or 1)
    rising, each = _leave_one_out(X, order[ranks, None]), _leave_one_out(X, dummies - shares)
    spread = np.sqrt(shares * (1 - shares))
    terms = [rising * order, np.tanh(rising) * order, rising * order**2]
    if count > 4 and shares.argmax() == 0:  # counts often have a cause of their own for being zero
        terms.append(each * (np.arange(count) == 0))
    ordered = _log_loss(terms, dummies)
    unordered = _log_loss([each, each / spread, each / shares, rising * order], dummies)
    entropy = float(-shares @ np.log(shares))
    noise = 4 / n  # about what spare parameters gain by chance
    if unordered > _SEPARATED_ENTROPY * entropy:
        return ordered - unordered <= _EXTRA_LOSS_SHARE * min(entropy - unordered, unordered) + noise
    # Classes that hardly overlap can be fitted in any order. A true order is also the simpler thing to fit.
    missed = np.mean((rising[:, 0] - order[ranks]) ** 2)
    missed_apart = np.sum((each + shares - dummies) ** 2) / np.sum((shares - dummies) ** 2)
    return bool(count > 3 and missed < missed_apart / 3 and ordered < unordered + 0.05 * entropy)


def _leave_one_out(X: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each row's ridge prediction from the other rows, at the best penalty. The targets are centred."""
    from sklearn.linear_model import RidgeCV

    ridge = RidgeCV(_PENALTIES, fit_intercept=False, scoring="neg_mean_squared_error", store_cv_results=True)
    ridge.fit(X - X.mean(axis=0), targets)
    return ridge.cv_results_.reshape(*targets.shape, -1)[..., _PENALTIES.index(ridge.alpha_)]


def _log_loss(terms: list[np.ndarray], dummies: np.ndarray) -> float:
    """The least mean log loss of logits that are an intercept per class plus a positive sum of the terms."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    stacked = np.stack([term / (term.std() or 1) for term in terms], axis=-1)
    n, count, k = stacked.shape

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(stacked @ parameters[:k] + parameters[k:], axis=1)
        excess = (np.exp(logs) - dummies) / n
        return -np.sum(logs * dummies) / n, np.append(np.tensordot(excess, stacked, 2), excess.sum(axis=0))

    start = np.append(np.zeros(k), np.log(dummies.mean(axis=0)))
    bounds = [(0, None)] * k + [(None, None)] * count
    return float(
        minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 100}).fun
    )
