"""Labels from 200 rows of 10,000 columns, beside ridge logistic regression."""

import numpy as np
from common import table, timed
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from normnet import NormNetClassifier

ROWS, TEST_ROWS, COLUMNS, DRAWS = 200, 2000, 10_000, 2
# Each is (the share of columns whose mean differs by class, the distance between the two classes' means
# in noise standard deviations, the loading of twenty factors that all columns share).
DESIGNS = {
    "Every column is weak": (1.0, 6.0, 0.0),
    "Every column is weak, and they are correlated": (1.0, 6.0, 0.1),
    "One column in twenty is weak": (0.05, 6.0, 0.0),
    "One column in a thousand is strong": (0.001, 3.0, 0.0),
}


def draw(share, distance, loading, seed):
    rng, n, count = np.random.default_rng(seed), ROWS + TEST_ROWS, round(share * COLUMNS)
    X, y = rng.standard_normal((n, COLUMNS)), np.arange(n) % 2
    X[:, :count] += np.outer(y, rng.choice([-1, 1], count) * distance / np.sqrt(count))
    if loading:
        X += rng.standard_normal((n, 20)) @ rng.normal(0, loading, (20, COLUMNS))
    return X, y


def trial(design, seed):
    """Both models' shares misclassified, and normnet's columns and CPU seconds."""
    X, y = draw(*design, seed)
    ours = NormNetClassifier(random_state=seed)
    ridge = LogisticRegressionCV(Cs=np.geomspace(1e-4, 10, 6), cv=3, scoring="neg_log_loss")
    models = ours, make_pipeline(StandardScaler(), ridge)
    with threadpool_limits(1):
        seconds = [timed(model.fit, X[:ROWS], y[:ROWS])[1] for model in models]
    errors = [np.mean(model.predict(X[ROWS:]) != y[ROWS:]) for model in models]
    return *errors, ours.get_support().sum(), seconds[0]


def measure():
    means = {x: np.mean([trial(DESIGNS[x], seed) for seed in range(DRAWS)], axis=0) for x in DESIGNS}
    means["**mean**"] = np.mean(list(means.values()), axis=0)
    rows = [
        [name, f"{ours:.1%}", f"{ridge:.1%}", round(columns), seconds]
        for name, (ours, ridge, columns, seconds) in means.items()
    ]
    return table(["Design", "normnet", "Ridge", "Columns used", "normnet, s"], rows)
