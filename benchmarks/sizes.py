"""Curves of error against size. A curve is a list of (numbers in the model, validation error, test error)."""

import numpy as np
from common import error_of, loss
from contenders import dummies_and_numbers
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.model_selection import train_test_split

BUDGETS = (15, 30, 100, 300, 1000, 3000)  # a path stops at about a dozen weights
# LightGBM's leaves per tree and learning rate. A few trees need a high rate, and many a low one.
TREE_SETTINGS = ((2, 1.0), (2, 0.4), (4, 0.8), (4, 0.25), (8, 0.5), (8, 0.12), (16, 0.3), (31, 0.12))
LASSO_SHARES = np.geomspace(0.7, 1e-3, 16)  # of the least penalty that keeps every coefficient at 0


def constant(X, y, X_test, y_test, classify):
    """The point that stands in where a curve has no model within a budget."""
    model = (DummyClassifier if classify else DummyRegressor)().fit(X, y)
    return 0, np.inf, error_of(model, X_test, y_test, classify)


def within(curve, budget):
    """The test error of the point that validates best among those within the budget."""
    return min((point for point in curve if point[0] <= budget), key=lambda point: point[1])[2]


def of_path(path, X_test, y_test, classify):
    points = zip(path.predictors, path.errors, strict=True)
    return [(int(x.n_weights), float(error), error_of(x, X_test, y_test, classify)) for x, error in points]


def of_ebm(model):
    """The count of an EBM's scores, one per bin or cell and output, and of the cuts between its bins."""
    cuts = sum(len(bins) for column in model.bins_ for bins in column if not isinstance(bins, dict))
    return int(cuts + sum(map(np.count_nonzero, model.term_scores_)))


def validation_split(X, y, classify):
    return train_test_split(X, y, test_size=0.2, random_state=0, stratify=y if classify else None)


def cut_lightgbm(X, y, X_test, y_test, classify):
    """For each budget, the setting and rounds that validate best, refitted to all rows.

    A tree's numbers are its thresholds and its leaves. A split on a set of levels counts as one.
    """
    import lightgbm

    n_classes = y.max() + 1 if classify else 1
    outputs = n_classes if n_classes > 2 else 1
    objective = "multiclass" if outputs > 1 else "binary" if classify else "l2"
    fixed = {"objective": objective, "num_class": outputs, "num_threads": 1, "verbose": -1}
    fixed["lambda_l2"] = 1.0  # without it, a high rate can diverge on labels
    X_fit, X_valid, y_fit, y_valid = validation_split(X, y, classify)
    fit, whole = lightgbm.Dataset(X_fit, y_fit), lightgbm.Dataset(X, y)
    valid, tried = fit.create_valid(X_valid, y_valid), []
    for leaves, rate in TREE_SETTINGS:
        settings, history = fixed | {"num_leaves": leaves, "learning_rate": rate}, {}
        per_round = outputs * (2 * leaves - 1)
        callbacks = [lightgbm.record_evaluation(history), lightgbm.early_stopping(20, verbose=False)]
        lightgbm.train(settings, fit, max(1, BUDGETS[-1] // per_round), [valid], callbacks=callbacks)
        (errors,) = history["valid_0"].values()
        tried += [(error, int(k * per_round), k, leaves, rate) for k, error in enumerate(errors, 1)]
    curve = []
    for best in {min((x for x in tried if x[1] <= budget), default=None) for budget in BUDGETS} - {None}:
        error, size, rounds, leaves, rate = best
        model = lightgbm.train(fixed | {"num_leaves": leaves, "learning_rate": rate}, whole, rounds)
        curve.append((size, float(error), loss(model.predict(X_test, num_threads=1), y_test, classify)))
    return sorted(curve)


def lasso(X, y, X_test, y_test, classify):
    """The lasso's path on all rows, with the validation errors of the same path on four fifths of them."""
    inputs = dummies_and_numbers(min_frequency=5)
    X, X_test = inputs.fit_transform(X), inputs.transform(X_test)
    X_fit, X_valid, y_fit, y_valid = validation_split(X, y, classify)
    targets = np.eye(y.max() + 1)[y] if classify else y
    largest = np.abs(X.T @ (targets - targets.mean(axis=0))).max() / len(y)
    if not classify:
        part = Lasso(warm_start=True, precompute=True)
    else:
        solver = "saga" if y.max() > 1 else "liblinear"
        part = LogisticRegression(l1_ratio=1, solver=solver, tol=3e-3, warm_start=True, random_state=0)
    whole, curve = clone(part), []
    for alpha in largest * LASSO_SHARES:
        for model, rows, target in ((part, X_fit, y_fit), (whole, X, y)):
            model.set_params(**{"C": 1 / (alpha * len(target))} if classify else {"alpha": alpha})
            model.fit(rows, target)
        size = int(np.count_nonzero(whole.coef_) + np.size(whole.intercept_))
        errors = error_of(part, X_valid, y_valid, classify), error_of(whole, X_test, y_test, classify)
        curve.append((size, *errors))
        if np.argmin([point[1] for point in curve]) < len(curve) - 3:  # it has turned, and only overfits now
            break
    return curve


# Each peer's name in print, and the function that gives its curve.
CURVES = {"lightgbm-cut": ("LightGBM, cut", cut_lightgbm), "lasso": ("Lasso", lasso)}
