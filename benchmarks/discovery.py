"""False share and power of `normnet.discover` on planted nonlinear effects, beside other ways to select."""

from typing import NamedTuple

import numpy as np
from common import stored, table, timed
from scipy.stats import norm, rankdata
from sklearn.datasets import load_breast_cancer, load_diabetes

import normnet

FDR = 0.1
FIRST_SEED = 1000  # the method's constants were chosen on seeds below it
DRAWS, PEER_DRAWS, NULL_DRAWS = 8, 3, 30
SHAPES = (
    lambda x: x,
    np.abs,
    np.square,
    lambda x: np.sin(2 * x),
    lambda x: np.tanh(2 * x),
    lambda x: np.maximum(x, 0),
    lambda x: 1.0 * (x > 0.5),
    lambda x: np.exp(-(x**2)),
)


class Draw(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    truth: np.ndarray
    groups: np.ndarray | None = None
    weights: np.ndarray | None = None


def autoregressive(rng, n, d, correlation):
    X = rng.standard_normal((n, d))
    for j in range(1, d):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    return X


def planted(rng, X, strength, count=8):
    """`count` columns with random shapes, and a product of two more. Sizes span a factor of 4."""
    columns = rng.choice(X.shape[1], count + 2, replace=False)
    z = norm.ppf((rankdata(X[:, columns], axis=0) - 0.5) / len(X)).T
    terms = [SHAPES[k](x) for k, x in zip(rng.permutation(len(SHAPES)), z[:count], strict=False)]
    terms = np.array([*terms, z[-1] * z[-2]])
    sizes = strength / np.sqrt(len(X)) * rng.permutation(np.geomspace(0.5, 2, count + 1))
    signal = (sizes * rng.choice([-1, 1], count + 1) / terms.std(axis=1)) @ terms
    return signal - signal.mean(), np.isin(np.arange(X.shape[1]), columns)


def numbers(rng, X, strength, count=8):
    signal, truth = planted(rng, X, strength, count)
    return Draw(X, signal + rng.standard_normal(len(X)), truth)


def classes(rng, count, strength):
    X = autoregressive(rng, 600, 50, 0.5)
    signal, truth = planted(rng, X, strength)
    scores = signal[:, None] * np.array([0, 1, -0.5])[:count] + rng.gumbel(size=(len(X), count))
    return Draw(X, np.array(list("abc"))[scores.argmax(axis=1)], truth)


def grouped(rng):
    """Half of each column's variance, and of the noise's, is shared by a group of 5 rows."""
    groups = np.repeat(np.arange(120), 5)
    X = (autoregressive(rng, 120, 50, 0.5)[groups] + autoregressive(rng, 600, 50, 0.5)) / np.sqrt(2)
    signal, truth = planted(rng, X, 9)
    noise = (rng.standard_normal(120)[groups] + rng.standard_normal(600)) / np.sqrt(2)
    return Draw(X, signal + noise, truth, groups=groups)


def weighted(rng):
    """Weights that are precisions for half of the noise, and say nothing about the other half."""
    X, weights = autoregressive(rng, 500, 50, 0.5), rng.lognormal(0, 0.7, 500)
    signal, truth = planted(rng, X, 9)
    return Draw(X, signal + np.sqrt(0.5 + 0.5 / weights) * rng.standard_normal(500), truth, weights=weights)


TASKS = {
    "Independent, 500 x 50": lambda rng: numbers(rng, rng.standard_normal((500, 50)), 5.5),
    "AR(1) 0.5, 500 x 50": lambda rng: numbers(rng, autoregressive(rng, 500, 50, 0.5), 5.5),
    "AR(1) 0.8, 500 x 50": lambda rng: numbers(rng, autoregressive(rng, 500, 50, 0.8), 7),
    "AR(1) 0.5, 300 x 400": lambda rng: numbers(rng, autoregressive(rng, 300, 400, 0.5), 8),
    "Breast cancer's columns, 569 x 30": lambda rng: numbers(rng, load_breast_cancer().data, 8, 4),
    "Diabetes's columns, 442 x 10": lambda rng: numbers(rng, load_diabetes().data, 6, 2),
    "Two classes, 600 x 50": lambda rng: classes(rng, 2, 16),
    "Three classes, 600 x 50": lambda rng: classes(rng, 3, 12),
    "120 groups of 5, 50 columns": grouped,
    "Weights, 500 x 50": weighted,
}


def draw(name, seed):
    return TASKS[name](np.random.default_rng([seed, list(TASKS).index(name)]))


def ours(d, seed):
    return normnet.discover(d.X, d.y, FDR, d.groups, seed, sample_weight=d.weights)


def at_noise(d, seed):
    kind = normnet.NormNetClassifier if d.y.dtype.kind == "U" else normnet.NormNetRegressor
    return kind("noise", random_state=seed).fit(d.X, d.y, d.weights, d.groups).get_support()


def score(support, truth, clusters):
    """The false share and the power, counted in clusters. Every method is given the same clusters."""
    listed, true = set(clusters[support]), set(clusters[truth])
    return len(listed - true) / max(len(listed), 1), len(listed & true) / max(len(true), 1)


@stored
def knockoffs(d, seed):
    """hidimstat's Gaussian model-X knockoffs, with the lasso's statistic; None if they fail."""
    from hidimstat import ModelXKnockoff

    test = ModelXKnockoff(random_state=seed)
    try:
        test.fit_importance(d.X, d.y)
    except ValueError:  # on nearly collinear columns it can compute a negative penalty
        return None
    return np.asarray(test.fdr_selection(FDR), bool)


@stored
def conditional_permutations(d, seed):
    """hidimstat's cross-validated conditional feature importance of boosted trees, with its default test."""
    from hidimstat import CFICV
    from scipy.stats import false_discovery_control
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.model_selection import KFold

    model = HistGradientBoostingRegressor(max_depth=3, max_iter=60, min_samples_leaf=10, random_state=seed)
    folds = KFold(5, shuffle=True, random_state=seed)
    test = CFICV(model, folds, n_permutations=10, feature_types="continuous", random_state=seed)
    test.fit_importance(d.X, d.y)
    return false_discovery_control(np.nan_to_num(test.pvalues_, nan=1.0)) <= FDR


def summary(scores):
    """The false share with its standard error, and the power, in percent."""
    if not scores:
        return "not run"
    if None in scores:
        return f"failed in {scores.count(None)} of {len(scores)}"
    false, power = 100 * np.array(scores).T
    return f"{false.mean():.0f} ± {false.std(ddof=1) / np.sqrt(len(false)):.0f} / {power.mean():.0f}"


def compare(name):
    """The table's row for one task."""
    scores = {method: [] for method in (ours, at_noise, knockoffs, conditional_permutations)}
    for k, seed in enumerate(range(FIRST_SEED, FIRST_SEED + DRAWS)):
        d = draw(name, seed)
        found = ours(d, seed)
        supports = {ours: found.support, at_noise: at_noise(d, seed)}
        # The peers' models here take neither labels, groups nor weights.
        if k < PEER_DRAWS and d.y.dtype.kind == "f" and d.groups is None and d.weights is None:
            supports[knockoffs] = knockoffs(d, seed)
            if d.X.shape[1] < len(d.y):
                supports[conditional_permutations] = conditional_permutations(d, seed)
        for method, support in supports.items():
            scores[method].append(None if support is None else score(support, d.truth, found.clusters))
    return [name, *map(summary, scores.values())]


def planted_effects():
    return table(
        ["Columns", "`discover`", '`alpha="noise"`', "Knockoffs", "hidimstat's CFI"], map(compare, TASKS)
    )


def hard_null(rng, kind):
    """300 rows of 20 correlated columns, and a target that none of them affects."""
    X, nothing, noise = autoregressive(rng, 300, 20, 0.5), np.zeros(20, bool), rng.standard_normal(300)
    if kind == "Skewed noise and columns":
        return Draw(np.exp(X), np.exp(1.5 * noise), nothing)
    if kind == "A class of 5%, and columns of 2 to 50% ones":
        return Draw(1.0 * (np.linspace(0, 2, 20) < X), np.where(noise > 1.645, "yes", "no"), nothing)
    if kind == "30 groups that share columns and noise":
        groups = np.arange(300) // 10
        return Draw(X[groups], noise[groups] + rng.standard_normal(300) / 2, nothing, groups=groups)
    return Draw(X, noise, nothing, weights=rng.lognormal(0, 1, 300) if kind == "Uneven weights" else None)


def global_null():
    kinds = (
        "Normal noise",
        "Skewed noise and columns",
        "A class of 5%, and columns of 2 to 50% ones",
        "30 groups that share columns and noise",
        "Uneven weights",
    )
    rows = []
    for k, kind in enumerate(kinds):
        seeds = range(FIRST_SEED, FIRST_SEED + NULL_DRAWS)
        found = [ours(hard_null(np.random.default_rng([seed, k]), kind), seed) for seed in seeds]
        small = np.mean([x.p_values < 0.05 for x in found])
        rows.append([kind, f"{np.mean([x.support.any() for x in found]):.0%}", f"{small:.1%}"])
    return table(["No column matters, 300 x 20", "Lists that are not empty", "p-values under 0.05"], rows)


def times():
    rng, rows = np.random.default_rng(0), []
    for n, d in ((500, 50), (5000, 50), (300, 500)):
        task = numbers(rng, autoregressive(rng, n, d, 0.5), 8)
        rows.append([f"{n:,} x {d:,}", f"{timed(ours, task, 0)[1]:.1f}"])
    return table(["Rows x columns", "CPU seconds"], rows)
