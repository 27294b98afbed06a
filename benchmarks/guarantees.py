"""Whether the guarantees hold, how tight they are and what they cost: tables of docs/benchmarks.md."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from common import fastest, table, timed
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from normnet import NormNetClassifier, NormNetRegressor
from normnet.certify import calibrate, certify

POPULATION = 20_000  # samples are drawn from so many rows with replacement, so every risk is known exactly
HOLD_OUT_DRAWS, OTHER_DRAWS = 500, 40
QUICK = {"alpha": 1e-3, "hidden": (8,), "random_state": 0}  # for the hundreds of fits
Row = tuple[str, ...]


def population(noise: str) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (POPULATION, 5))
    signal = X[:, 0] + np.abs(X[:, 1])
    noises = {
        "Gaussian": 0.3 * rng.normal(size=POPULATION),
        "Cauchy": 0.1 * rng.standard_cauchy(POPULATION),
        "rare outliers": 100.0 * (rng.random(POPULATION) < 0.02),
        "bounded": rng.uniform(-0.5, 0.5, POPULATION),
    }
    if noise == "labels":
        return X, signal + 0.3 * rng.logistic(size=POPULATION) > 0.5
    return X, signal + noises[noise]


def estimator(y: np.ndarray) -> Any:
    return NormNetClassifier(**QUICK) if y.dtype == bool else NormNetRegressor(loss="huber", **QUICK)


def risk(certificate: Any, X: np.ndarray, y: np.ndarray) -> float:
    predictions = certificate.model.predict(X)
    if y.dtype == bool:
        return float(np.mean(predictions != y))
    return float(np.mean(np.minimum(((predictions - y) / certificate.loss.scale) ** 2, 1)))


def failures(bounds: Any, risks: Any) -> Row:
    failed = np.less(bounds, risks)
    return f"{failed.mean():.1%} of {len(failed):,}", f"{np.median(risks):.3f}", f"{np.median(bounds):.3f}"


def hold_out_validity() -> Iterator[Row]:
    rng = np.random.default_rng(1)
    for noise, n in [
        ("Gaussian", 1000),
        ("Cauchy", 10),
        ("rare outliers", 200),
        ("labels", 10),
        ("labels", 300),
    ]:
        X, y = population(noise)
        predictor = estimator(y).fit(X[:500], y[:500]).predictor_
        methods, cap = (
            (["binomial", "betting"], None) if noise == "labels" else (["betting", "kl", "bernstein"], 1)
        )
        for method in methods:
            draws = rng.integers(POPULATION, size=(HOLD_OUT_DRAWS, n))
            found = [certify(predictor, X[rows], y[rows], method=method, cap=cap) for rows in draws]
            yield method, noise, f"{n:,}", *failures([c.bound for c in found], risk(found[0], X, y))


def training_validity() -> Iterator[Row]:
    rng = np.random.default_rng(2)
    ranges = {"x_range": (-1, 1), "y_range": (-1.5, 2.5)}
    for noise, n, given in [
        ("Cauchy", 20, {"occam": {"cap": 1}}),
        ("Cauchy", 500, {"occam": {"cap": 1}}),
        ("labels", 200, {"occam": {}}),
        ("bounded", 2000, {"norm": ranges, "theorem": ranges}),
    ]:
        X, y = population(noise)
        draws = rng.integers(POPULATION, size=(OTHER_DRAWS, n))
        fits = [(estimator(y).fit(X[rows], y[rows]), rows) for rows in draws]
        for method, arguments in given.items():
            found = [model.certify(X[rows], y[rows], method=method, **arguments) for model, rows in fits]
            yield method, noise, f"{n:,}", *failures([c.bound for c in found], [risk(c, X, y) for c in found])


def coverage() -> Iterator[Row]:
    rng = np.random.default_rng(3)
    for noise, n, asked in [
        ("Cauchy", 19, 0.95),
        ("Cauchy", 20, 0.95),
        ("Cauchy", 500, 0.9),
        ("labels", 500, 0.9),
    ]:
        X, y = population(noise)
        predictor, covered = estimator(y).fit(X[:500], y[:500]).predictor_, []
        for rows in rng.integers(POPULATION, size=(HOLD_OUT_DRAWS, n)):
            calibration, new = calibrate(predictor, X[rows], y[rows]), rng.integers(POPULATION, size=2000)
            if noise == "labels":
                covered.append(calibration.predict_set(X[new], asked)[np.arange(2000), y[new] * 1].mean())
            else:
                covered.append(inside(calibration.predict_interval(X[new], asked), y[new]).mean())
        error = np.std(covered) / np.sqrt(len(covered))
        yield noise, f"{n:,}", f"{asked:.0%}", f"{np.mean(covered):.2%} ± {error:.2%}"


def inside(ends: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (ends[:, 0] <= y) & (y <= ends[:, 1])


def hold_out_figures(name: str, task: Any, rows: int) -> Iterator[Row]:
    """Holds `rows` of the training rows out."""
    X, X_new, y, y_new = train_test_split(task.X, task.y, test_size=rows, random_state=0)
    model = NormNetRegressor(random_state=0).fit(X, y)
    cap = y.std()
    c = model.certify(X_new, y_new, cap=cap)
    seconds = fastest(lambda: model.certify(X_new, y_new, cap=cap), 50)
    predicting = fastest(lambda: model.predict(X_new), 50)
    yield f"`{name}`, {rows:,} held-out rows: bound / observed loss", f"{c.bound / c.empirical:.2f}"
    yield "... its time, and one `predict`'s", f"{1000 * seconds:.2f} ms, {1000 * predicting:.2f} ms"


def occam_figures(name: str, model: Any, X: np.ndarray, y: np.ndarray) -> Iterator[Row]:
    fitting = timed(model.fit, X, y)[1]
    cap = None if isinstance(model, NormNetClassifier) else y.std()
    c, seconds = timed(lambda: model.certify(X, y, method="occam", cap=cap))
    figures = f"{c.bound:.3f}, {c.empirical:.3f}, {c.baseline:.3f}"
    yield f"{name}, Occam on {len(y):,} rows: bound, observed, constant", figures
    yield (
        "... bound / constant, bits, weights",
        f"{c.bound / c.baseline:.2f}, {c.bits:,}, {c.model.network.n_weights}",
    )
    yield "... its time, and one `fit`'s", f"{seconds:.2f} s, {fitting:.2f} s"


def fifths(task: Any) -> Iterator[Row]:
    """Half of the test rows calibrate and half check, over 20 halvings."""
    model, found = NormNetRegressor(random_state=0).fit(task.X, task.y), []
    for seed in range(20):
        X, X_new, y, y_new = train_test_split(task.X_test, task.y_test, test_size=0.5, random_state=seed)
        hits = inside(model.calibrate(X, y).predict_interval(X_new, 0.9), y_new)
        orders = np.argsort(model.predict(X_new)), np.argsort(y_new)
        found.append([[hits[rows].mean() for rows in np.array_split(order, 5)] for order in orders])
    for by, shares in zip(("predicted", "actual"), np.mean(found, axis=0), strict=True):
        yield (
            f"`california`, 90% intervals: coverage by fifth of {by} price",
            ", ".join(f"{x:.0%}" for x in shares),
        )


def real_tables(suite: Any) -> Iterator[Row]:
    cancer = load_breast_cancer(return_X_y=True)
    yield from hold_out_figures("kin8nm", suite.load("kin8nm"), 1000)
    task = suite.load("kin8nm")
    yield from occam_figures("`kin8nm`", NormNetRegressor(random_state=0), task.X, task.y)
    yield from occam_figures("Breast cancer", NormNetClassifier(random_state=0), *cancer)
    yield from fifths(suite.load("california"))


def measure(suite: Any) -> str:
    with threadpool_limits(1):
        failed = table(
            ("Method", "Noise", "Rows", "Failed", "Median risk", "Median bound"),
            [*hold_out_validity(), *training_validity()],
        )
        covered = table(("Noise", "Calibration rows", "Asked", "Covered"), coverage())
        real = table(("Figure", "Value"), real_tables(suite))
    return f"**Failures**\n\n{failed}\n\n**Coverage**\n\n{covered}\n\n**Real tables**\n\n{real}"
