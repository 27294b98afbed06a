"""Shapley values: their error against full enumeration, and their time."""

from functools import partial
from math import factorial

import numpy as np
from common import table, timed

from normnet import NormNetRegressor

ROWS, CHECKED, COLUMNS = 2000, 10, 12
TARGETS = {
    "additive": lambda X: np.abs(X).sum(axis=1),
    "four pairs": lambda X: (X[:, :4] * X[:, 4:8]).sum(axis=1) + X[:, 8:].sum(axis=1),
    "all 12 together": lambda X: (
        np.abs(X.sum(axis=1)) + 2 * np.abs(X[:, ::2].sum(axis=1) - X[:, 1::2].sum(axis=1))
    ),
}


def enumerated(predict, X, background):
    d = X.shape[1]
    masks = (np.arange(2**d)[:, None] >> np.arange(d) & 1).astype(bool)
    shares = np.array([factorial(k) * factorial(d - 1 - k) / factorial(d) for k in range(d)])
    values = np.empty(X.shape)
    for i, x in enumerate(X):
        worth = predict(np.where(masks[:, None], x, background).reshape(-1, d)).reshape(2**d, -1).mean(axis=1)
        for j in range(d):
            lacking = np.flatnonzero(~masks[:, j])
            values[i, j] = shares[masks[lacking].sum(axis=1)] @ (worth[lacking + 2**j] - worth[lacking])
    return values


def shap_at(error, predict, X, background, truth):
    """The error and seconds per row of shap, with the fewest permutations that reach `error`."""
    import shap

    masker = shap.maskers.Independent(background, max_samples=len(background))
    explainer = shap.explainers.Permutation(predict, masker, seed=0)
    explainer(X[:1], silent=True)  # it compiles on the first call
    for permutations in np.unique(np.geomspace(1, 512, 19).round().astype(int)):
        evaluations = int(permutations * (2 * X.shape[1] + 1))
        result, seconds = timed(lambda n=evaluations: explainer(X, max_evals=n, silent=True))
        reached = np.linalg.norm(result.values - truth) / np.linalg.norm(truth)
        if reached <= max(error, 1e-9):
            break
    return reached, seconds / len(X)


def measure():
    rng, rows = np.random.default_rng(0), []
    for name, target in TARGETS.items():
        X, new = rng.normal(size=(3000, COLUMNS)), rng.normal(size=(ROWS, COLUMNS))
        model = NormNetRegressor(random_state=0).fit(X, target(X) + rng.normal(0, 0.3, len(X)))
        model.explain(new)  # compiling is not timed
        background = X[: len(model.background_.values)]
        explanation, seconds = timed(partial(model.explain, new, background=background))
        truth = enumerated(model.predict, new[:CHECKED], background)
        error = np.linalg.norm(explanation.values[:CHECKED] - truth) / np.linalg.norm(truth)
        theirs, per_row = shap_at(error, model.predict, new[:CHECKED], background, truth)
        speed_up = f"{per_row * ROWS / seconds:,.0f}"
        rows.append(
            [name, model.n_weights_, f"{error:.1%}", seconds, f"{theirs:.1%}", per_row * ROWS, speed_up]
        )
    header = ["Target", "Weights", "Error", f"{ROWS:,} rows, s", "shap's error", "shap, s", "Times faster"]
    return table(header, rows)
