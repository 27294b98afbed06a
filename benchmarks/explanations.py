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
from scipy.stats import norm

from normnet import NormNetClassifier, NormNetRegressor, NormNetSurvival, report
from normnet.model import LabelledRows
from normnet.report.dependence import Dependence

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


def models():
    """Each target's name, default model, training rows and new rows."""
    rng = np.random.default_rng(0)
    for name, target in TARGETS.items():
        X, new = rng.normal(size=(3000, COLUMNS)), rng.normal(size=(ROWS, COLUMNS))
        model = NormNetRegressor(random_state=0).fit(X, target(X) + rng.normal(0, 0.3, len(X)))
        model.explain(new[:2000])  # compiling is not timed
        yield name, model, X, new


def accuracy():
    rows = []
    for name, model, _, new in models():
        background = np.zeros((len(model.background_.values), COLUMNS))
        background[:, model.background_.positions] = model.background_.values
        explanation, seconds = timed(model.explain, new)
        truth = enumerated(model.predict, new[:CHECKED], background)
        error = np.linalg.norm(explanation.values[:CHECKED] - truth) / np.linalg.norm(truth)
        theirs, per_row = shap_at(error, model.predict, new[:CHECKED], background, truth)
        speed_up = f"{per_row * ROWS / seconds:,.0f}"
        rows.append(
            [name, model.n_weights_, f"{error:.1%}", seconds, f"{theirs:.1%}", per_row * ROWS, speed_up]
        )
    header = ["Target", "Weights", "Error", "10,000 rows, s", "shap's error", "shap, s", "Times faster"]
    return table(header, rows)


def times():
    rows = []
    for name, model, X, new in models():
        with tempfile.TemporaryDirectory() as folder:
            page = timed(report.write_report, model, Path(folder) / "page.html", new, TARGETS[name](new))[1]
        one_row, pairs = timed(model.explain, new[:1])[1], timed(model.interactions, X)[1]
        rows.append([name, one_row, pairs, page, command_line(model, new[:10])[1], *command_line(model, new)])
    in_python = ["One row, s", "`interactions`, s", "`write_report`, s"]
    commands = ["`predict --explain 3`, 10 rows, s", "`predict`, 10,000 rows, s", "with `--explain 3`, s"]
    return table(["Target", *in_python, *commands], rows)


def true_score(X):
    return np.sin(1.5 * X[:, 0]) + 0.5 * X[:, 1] + 0.3 * X[:, 2] ** 2 + 0.4 * X[:, 1] * X[:, 3]


def true_mean(X):
    return np.exp(true_score(X) / 2)


def censored(rng, score):
    event, end = rng.exponential(np.exp(-score)), rng.exponential(2, len(score))
    return pd.DataFrame({"time": np.minimum(event, end), "event": event <= end})


# Each kind of target's estimator, its true effect's measure, and a draw of the target from that.
KINDS = {
    "a number": (NormNetRegressor(), true_score, lambda rng, x: rng.normal(x)),
    "two classes": (NormNetClassifier(), lambda X: expit(true_score(X)), lambda rng, x: rng.binomial(1, x)),
    "counts": (NormNetRegressor(loss="poisson"), true_mean, lambda rng, x: rng.poisson(x)),
    "costs": (NormNetRegressor(loss="gamma"), true_mean, lambda rng, x: rng.gamma(2, x / 2)),
    "a quantile": (
        NormNetRegressor(loss="quantile", quantile=0.8),
        true_score,
        lambda rng, x: rng.normal(x - norm.ppf(0.8)),
    ),
    "survival": (NormNetSurvival(), true_score, censored),
}


def fitted(kind, seed):
    (model, mean, draw), rng = KINDS[kind], np.random.default_rng(seed)
    X = rng.normal(size=(600, 6))
    X[:, 1] = 0.6 * X[:, 0] + 0.8 * X[:, 1]
    y = draw(rng, mean(X))
    return model.set_params(random_state=seed).fit(X, y).to_saved(), LabelledRows.of(X, y)


def coverage(kind, saved, rows):
    """The share of the points of three columns' effects at which the band holds the true effect."""
    dependence, mean, X, covered = Dependence(saved, rows), KINDS[kind][1], rows.table, []
    # A hazard is relative, so the truth is put on the model's level.
    level = dependence.scores.mean() - mean(X).mean() if kind == "survival" else 0
    for column in saved.predictor.columns:
        if column.position < 3:
            effect, is_varied = dependence.effect(column.name), np.arange(6) == column.position
            truth = level + np.array([mean(np.where(is_varied, x, X)).mean() for x in effect.grid])
            (k,) = effect.shown
            if kind == "two classes" and k == 0:
                truth = 1 - truth
            covered.append(np.mean((effect.low[:, k] <= truth) & (truth <= effect.high[:, k])))
    return np.mean(covered)


def bands(seeds=range(1000, 1020)):
    rows = []
    for kind in KINDS:
        shares = 100 * np.array([coverage(kind, *fitted(kind, seed)) for seed in seeds])
        rows.append([kind, f"{shares.mean():.0f} ± {shares.std(ddof=1) / np.sqrt(len(seeds)):.0f}"])
    return table(["Target", f"Coverage in percent, over {len(seeds)} tables"], rows)


if __name__ == "__main__":
    print(accuracy(), times(), bands(), sep="\n\n")
