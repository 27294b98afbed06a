"""The additive model's curves beside mgcv's, on tables whose truth is known. It needs Rscript with mgcv."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from common import geometric_mean, stored, table
from scipy.special import expit

from normnet import NormNetClassifier, NormNetRegressor

DRAWS, N_NEW = 4, 2000
MGCV = """
library(mgcv)
family <- commandArgs(TRUE)[1]
train <- read.csv("train.csv")
terms <- sprintf("s(%s, k = 15)", grep("^x", names(train), value = TRUE))
model <- gam(reformulate(terms, "y"), family, train, offset = offset, method = "REML")
writeLines(format(predict(model, read.csv("new.csv")), digits = 12), "scores.txt")
"""


def four_curves(rng, n):
    """Gu and Wahba's example, which mgcv's manual uses. The last column has no effect."""
    X = rng.random((n, 4))

    def truth(X):
        x = X[:, 2]
        bumps = 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10
        return (2 * np.sin(np.pi * X[:, 0]) + np.exp(2 * X[:, 1]) + bumps - 8) / 4

    return X, truth


def gentle(rng, n):
    """Correlated normal columns, and a skewed one with a logarithmic effect."""
    X = rng.normal(size=(n, 4)) + 0.7 * rng.normal(size=(n, 1))
    X[:, 2] = np.exp(0.7 * X[:, 2])
    return X, lambda X: 0.8 * np.tanh(X[:, 0]) + 0.15 * X[:, 1] ** 2 + 0.5 * np.log(X[:, 2]) - 0.3 * X[:, 3]


def motorcycles(rng, n):
    """A simulated portfolio: the owner's age and the vehicle's, in whole years, and about 2% of claims."""
    ages = np.where(rng.random(n) < 0.3, 16 + rng.gamma(4, 3, n), rng.normal(48, 10, n)).clip(16, 90)
    X = np.column_stack([ages, rng.gamma(1.6, 8, n).clip(0, 60)]).round()
    return X, lambda X: -4.2 + 2.2 * expit((30 - X[:, 0]) / 4) + 1.1 * np.exp(-X[:, 1] / 6)


def steps(rng, n):
    """Real steps, one of them on a curve."""
    X = np.column_stack([rng.integers(18, 80, n), rng.random(n), rng.integers(0, 25, n)])
    return X, lambda X: (X[:, 0] > 64) + np.sin(X[:, 0] / 15) + (X[:, 1] > 0.3) - (X[:, 2] > 9)


CASES = [
    (four_curves, "gaussian", 400),
    (four_curves, "poisson", 1000),
    (four_curves, "binomial", 2000),
    (gentle, "gaussian", 400),
    (gentle, "poisson", 1000),
    (gentle, "binomial", 2000),
    (motorcycles, "poisson", 20_000),
    (steps, "gaussian", 2000),
]


def ours(family, X, y, offset, new):
    if family == "binomial":
        chances = NormNetClassifier(hidden=(), random_state=0).fit(X, y).predict_proba(new)
        return np.log(chances[:, 1] / chances[:, 0])
    if family == "gaussian":
        return NormNetRegressor(hidden=(), random_state=0).fit(X, y).predict(new)
    model = NormNetRegressor(loss="poisson", hidden=(), random_state=0).fit(X, y, offset=offset)
    return np.log(model.predict(new, offset=0.0))


@stored
def mgcv(family, X, y, offset, new):
    with TemporaryDirectory() as folder:
        pd.DataFrame(X).add_prefix("x").assign(y=y, offset=offset).to_csv(Path(folder, "train.csv"))
        pd.DataFrame(new).add_prefix("x").to_csv(Path(folder, "new.csv"))
        Path(folder, "fit.R").write_text(MGCV)
        subprocess.run(["Rscript", "fit.R", family], cwd=folder, check=True, capture_output=True)
        return np.loadtxt(Path(folder, "scores.txt"))


def reversals(curves):
    """How often the curves turn, in all. A level stretch is no turn."""
    rises = [x[np.abs(x) > 1e-7] for x in np.diff(curves)]
    return sum(np.count_nonzero(np.diff(np.sign(x))) for x in rises)


def compare(make, family, n, seed, fit):
    """The error of the scores on new rows, and the reversals of the fitted and of the true curves."""
    rng = np.random.default_rng(seed)
    X, truth = make(rng, n + N_NEW)
    offset = np.log(rng.uniform(0.2, 1.8, n)) * (family == "poisson")
    score = truth(X[:n]) + offset
    y = {
        "gaussian": score + 0.5 * rng.normal(size=n),
        "poisson": 1.0 * rng.poisson(np.exp(score)),
        "binomial": 1 * (rng.random(n) < expit(score)),
    }[family]
    # Each column runs over the middle 98% of its values, with the others at their medians.
    d = X.shape[1]
    grid = np.tile(np.median(X, axis=0), (d, 100, 1))
    grid[np.arange(d), :, np.arange(d)] = np.linspace(*np.quantile(X, [0.01, 0.99], axis=0), 100).T
    grid = grid.reshape(-1, d)
    scores, curves = np.split(fit(family, X[:n], y, offset, np.vstack([X[n:], grid])), [N_NEW])
    error = np.sqrt(np.mean(np.square(scores - truth(X[n:]))))
    return error, reversals(curves.reshape(d, -1)), reversals(truth(grid).reshape(d, -1))


def measure():
    rows, ratios = [], []
    for make, family, n in CASES:
        own, peer = (
            np.mean([compare(make, family, n, seed, fit) for seed in range(DRAWS)], axis=0)
            for fit in (ours, mgcv)
        )
        rows.append([make.__name__.replace("_", " "), family, n, own[0], peer[0], own[1], peer[1], own[2]])
        ratios += [own[0] / peer[0]] * (make is not steps)
    header = ["Truth", "Family", "Rows", "RMSE", "mgcv's", "Reversals", "mgcv's", "The truth's"]
    return (
        f"{table(header, rows)}\n\nOn the smooth truths the error is {geometric_mean(ratios):.2f} of mgcv's."
    )
