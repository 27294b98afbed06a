"""Tables and planted designs from outside the suite, beside LightGBM and a linear model at their defaults."""

import numpy as np
import pandas as pd
from common import table, timed
from lightgbm import LGBMClassifier, LGBMRegressor
from plotnine import data as bundled
from sklearn import datasets
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from normnet import NormNetClassifier, NormNetRegressor

SPLITS, DRAWS = 3, 10


def real_tables():
    for name in ("diabetes", "breast_cancer", "digits"):
        yield name, *getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True), name != "diabetes"
    targets = {
        "diamonds": "price",
        "txhousing": "median",
        "mpg": "hwy",
        "penguins": "sex",
        "midwest": "percollege",
    }
    for name, target in targets.items():
        frame = getattr(bundled, name).dropna(subset=target)
        yield name, frame.drop(columns=target), np.asarray(frame[target]), name == "penguins"


def compare(X, y, classify, split):
    train, test = train_test_split(np.arange(len(y)), test_size=0.25, random_state=split)
    y, text = np.asarray(y), X.select_dtypes(exclude="number").columns
    typed, dummies = X.astype(dict.fromkeys(text, "category")), pd.get_dummies(X, dtype=float)
    linear = LogisticRegression(max_iter=2000) if classify else RidgeCV(np.logspace(-3, 4))
    models = [
        ((NormNetClassifier if classify else NormNetRegressor)(random_state=0), X),
        ((LGBMClassifier if classify else LGBMRegressor)(n_jobs=1, verbose=-1), typed),
        (make_pipeline(SimpleImputer(), StandardScaler(), linear), dummies),
    ]
    errors, seconds = [], []
    for model, rows in models:
        seconds.append(timed(model.fit, rows.iloc[train], y[train])[1])
        guess = model.predict(rows.iloc[test])
        errors.append(np.mean(guess != y[test]) if classify else np.sqrt(np.mean((guess - y[test]) ** 2)))
    return [*errors, models[0][0].get_support().sum(), seconds[0]]


def correlated(rng, n, d, rho):
    X = rng.standard_normal((n, d))
    for j in range(1, d):
        X[:, j] = rho * X[:, j - 1] + np.sqrt(1 - rho**2) * X[:, j]
    return X


# Each is (rows, a draw of X, the signal, whether it is a log odds). Columns 0, 10, 20, ... are the true ones.
DESIGNS = {
    "products, neighbours correlated 0.7": (
        800,
        lambda rng, n: correlated(rng, n, 100, 0.7),
        lambda z: 2 * z[0] * z[1] + 2 * np.sin(2 * z[2]) + z[3],
        False,
    ),
    "steps and logs of skewed columns": (
        600,
        lambda rng, n: np.exp(1.5 * rng.standard_normal((n, 150))),
        lambda z: np.log(z[0]) + 2 * (z[1] > 1) + 2 * np.minimum(z[2], 2) - np.abs(np.log(z[3])),
        False,
    ),
    "labels from a ring and a slope": (
        1500,
        lambda rng, n: rng.standard_normal((n, 80)),
        lambda z: 2 * (z[0] ** 2 + z[1] ** 2 - 2) + 2 * z[2] - 2 * z[3],
        True,
    ),
}


def planted(design, alpha, draw):
    n, draw_rows, signal, classify = design
    rng, true = np.random.default_rng(draw), [0, 10, 20, 30]
    X = draw_rows(rng, n + 2000)
    f = signal(X[:, true].T)
    y = f + rng.logistic(size=len(f)) > 0 if classify else f + rng.standard_normal(len(f))
    model = (NormNetClassifier if classify else NormNetRegressor)(alpha, random_state=0).fit(X[:n], y[:n])
    guess = model.predict(X[n:])
    error = np.mean(guess != (f[n:] > 0)) if classify else np.sqrt(np.mean((guess - f[n:]) ** 2))
    return list(model.get_support(indices=True)) == true, error


def measure():
    real = [
        [
            name,
            f"{X.shape[0]:,} x {X.shape[1]}",
            *np.mean([compare(X, y, classify, s) for s in range(SPLITS)], axis=0),
        ]
        for name, X, y, classify in real_tables()
    ]
    rows = []
    for name, design in DESIGNS.items():
        rows.append([name])
        for alpha in ("noise", "cv"):
            exact, errors = zip(*(planted(design, alpha, draw) for draw in range(DRAWS)), strict=True)
            rows[-1] += [f"{sum(exact)} of {DRAWS}", np.median(errors)]
    header = ["Table", "Size", "normnet", "LightGBM", "Linear", "Columns used", "normnet, s"]
    return (
        table(header, real) + "\n\n" + table(["Design", "noise: exact", "error", "cv: exact", "error"], rows)
    )
