"""Shapley values: their error against full enumeration, their time, and the coverage of effects' bands."""

import subprocess
import sys
import tempfile
import time
from math import factorial
from pathlib import Path

import numpy as np
import pandas as pd
from common import table, timed
from scipy.special import expit

from normnet import NormNetClassifier, NormNetRegressor, report
from normnet.report.dependence import Dependence
from normnet.report.evaluation import Rows

ROWS, CHECKED, COLUMNS = 10_000, 10, 12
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


def command_line(model, X):
    """Wall seconds of `normnet predict`, without and with `--explain 3`."""
    with tempfile.TemporaryDirectory() as folder:
        saved, rows, out = (Path(folder) / name for name in ("m.normnet", "rows.csv", "out.csv"))
        model.save(saved)
        pd.DataFrame(X).add_prefix("x").to_csv(rows, index=False)
        command = [sys.executable, "-m", "normnet", "predict", saved, rows, "--out", out]
        return [
            timed(
                lambda x=extra: subprocess.run(command + x, check=True, capture_output=True),
                clock=time.perf_counter,
            )[1]
            for extra in ([], ["--explain", "3"])
        ]


def measure():
    rng, accuracy, times = np.random.default_rng(0), [], []
    for name, target in TARGETS.items():
        X, new = rng.normal(size=(3000, COLUMNS)), rng.normal(size=(ROWS, COLUMNS))
        model = NormNetRegressor(random_state=0).fit(X, target(X) + rng.normal(0, 0.3, len(X)))
        background = np.zeros((len(model.background_.values), COLUMNS))
        background[:, model.background_.positions] = model.background_.values
        explanation, seconds = timed(model.explain, new)
        truth = enumerated(model.predict, new[:CHECKED], background)
        error = np.linalg.norm(explanation.values[:CHECKED] - truth) / np.linalg.norm(truth)
        theirs, per_row = shap_at(error, model.predict, new[:CHECKED], background, truth)
        speed_up = f"{per_row * ROWS / seconds:,.0f}"
        accuracy.append(
            [name, model.n_weights_, f"{error:.1%}", seconds, f"{theirs:.1%}", per_row * ROWS, speed_up]
        )
        with tempfile.TemporaryDirectory() as folder:
            page = timed(report.write_report, model, Path(folder) / "page.html", new, target(new))[1]
        one_row, pairs = timed(model.explain, new[:1])[1], timed(model.interactions, X)[1]
        times.append(
            [name, one_row, pairs, page, command_line(model, new[:10])[1], *command_line(model, new)]
        )
    first = ["Target", "Weights", "Error", "10,000 rows, s", "shap's error", "shap, s", "Times faster"]
    second = [
        "Target",
        "One row, s",
        "`interactions`, s",
        "`write_report`, s",
        "`predict --explain 3`, 10 rows, s",
    ]
    second += ["`predict`, 10,000 rows, s", "with `--explain 3`, s"]
    return f"{table(first, accuracy)}\n\n{table(second, times)}"


def bands(draws=30):
    """The share of the points of three columns' effects at which the band holds the true effect."""

    def score(X):
        return np.sin(1.5 * X[:, 0]) + 0.5 * X[:, 1] + 0.3 * X[:, 2] ** 2 + 0.4 * X[:, 1] * X[:, 3]

    rng, rows = np.random.default_rng(0), []
    kinds = {
        "a number": (NormNetRegressor(), score, rng.normal),
        "two classes": (NormNetClassifier(), lambda X: expit(score(X)), lambda p: rng.binomial(1, p)),
        "counts": (NormNetRegressor(loss="poisson"), lambda X: np.exp(score(X) / 2), rng.poisson),
    }
    for name, (model, mean, draw) in kinds.items():
        covered = []
        for seed in range(draws):
            X = rng.normal(size=(600, 6))
            X[:, 1] = 0.6 * X[:, 0] + 0.8 * X[:, 1]
            y = draw(mean(X))
            dependence = Dependence(model.set_params(random_state=seed).fit(X, y).to_saved(), Rows(X, y))
            for j in np.flatnonzero(model.get_support()[:3]):
                effect = dependence.effect(f"x{j}")
                truth = np.array([mean(np.where(np.arange(6) == j, x, X)).mean() for x in effect.grid])
                (k,) = effect.shown
                if name == "two classes" and k == 0:
                    truth = 1 - truth
                covered.append(np.mean((effect.low[:, k] <= truth) & (truth <= effect.high[:, k])))
        rows.append([name, f"{np.mean(covered):.0%}"])
    return table(["Target", f"Coverage of the 95% band, over {draws} tables"], rows)


if __name__ == "__main__":
    print(measure(), bands(), sep="\n\n")
