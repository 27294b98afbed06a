"""How often the intervals of `effects` and the report's bands hold the true effect."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
from common import table
from scipy import stats
from scipy.special import expit, softmax

from normnet import NormNetClassifier, NormNetRegressor, NormNetSurvival
from normnet.model import LabelledRows
from normnet.report.dependence import Dependence

ROWS = 600
ZONES = {"a": 0.0, "b": 0.4, "c": -0.3, "d": 0.0, "e": 0.6}
# For each design: its groups, and whether its rows have weights.
DESIGNS = {"Plain": (None, False), "Weights": (None, True), "10 groups": (10, False), "50 groups": (50, True)}
CORRELATION = 0.3  # of the noise within a group, as a Gaussian copula's, so that each row keeps its own law
MODELS = {"default": {}, "additive": {"hidden": ()}}


def true_score(X, interacts):
    """A wave, a line, a parabola, a step, levels and a weak arm. `proxy` and `idle` have no effect."""
    curves = 0.7 * np.sin(1.5 * X.wave) + 0.4 * X.line + 0.2 * X.bowl**2 + 0.6 * (X.step > 0.3)
    rest = X.zone.map(ZONES) + 0.15 * X.arm + 0.3 * X.site + 0.4 * X.line * X.arm * interacts
    return (curves + rest).to_numpy() - 1


def censored(u, score, rng):
    event, end = -np.log(u) * np.exp(-score), rng.exponential(2, len(u))
    return pd.DataFrame({"time": np.minimum(event, end), "event": event <= end})


def three_classes(u, score, rng):
    return (u[:, None] > softmax(score[:, None] * [0, 1, -0.5], axis=1).cumsum(axis=1)).sum(axis=1)


def claims(u, score, rng):
    """Tweedie's law of power 1.5: a Poisson count of exponential costs."""
    root = np.exp(score / 2)
    return rng.gamma(stats.poisson.ppf(u, root), root)


# Each target's estimator, its parameters, and its draw from uniform noise and the true score.
TARGETS = {
    "Squared": (NormNetRegressor, {}, lambda u, s, rng: s + stats.norm.ppf(u)),
    "Huber": (NormNetRegressor, {"loss": "huber"}, lambda u, s, rng: 50 * (s + stats.t.ppf(u, 2.5))),
    "Quantile 0.9": (
        NormNetRegressor,
        {"loss": "quantile", "quantile": 0.9},
        lambda u, s, rng: s + (stats.expon.ppf(u) - stats.expon.ppf(0.9)) * np.exp(s / 4) / 2,
    ),
    "Poisson": (NormNetRegressor, {"loss": "poisson"}, lambda u, s, rng: stats.poisson.ppf(u, np.exp(s))),
    "Gamma": (NormNetRegressor, {"loss": "gamma"}, lambda u, s, rng: np.exp(s) * stats.expon.ppf(u)),
    "Tweedie": (NormNetRegressor, {"loss": "tweedie"}, claims),
    "Two classes": (NormNetClassifier, {}, lambda u, s, rng: u < expit(s)),
    "Three classes": (NormNetClassifier, {}, three_classes),
    "Survival": (NormNetSurvival, {}, censored),
}
MULTIPLES = {("Huber", None): 50, ("Three classes", 2): -0.5}  # of the true score, in an output


def draw(target, design, interacts, seed, n=ROWS):
    """The arguments of `fit`. With groups, `site` is constant within each."""
    rng, (n_groups, has_weights) = np.random.default_rng(seed), DESIGNS[design]
    X = pd.DataFrame(
        rng.normal(size=(n, 7)), columns=["wave", "line", "bowl", "step", "proxy", "idle", "site"]
    )
    X["line"] = 0.6 * X.wave + 0.8 * X.line
    X["proxy"] = 0.8 * X.line + 0.6 * X.proxy
    X["arm"] = 1.0 * (rng.random(n) < expit(X.bowl))
    X["zone"] = rng.choice(list(ZONES), n, p=[0.4, 0.25, 0.2, 0.1, 0.05])
    noise, given = rng.normal(size=n), {}
    if n_groups:
        groups = given["groups"] = rng.choice(n_groups, n, p=rng.dirichlet(np.full(n_groups, 5.0)))
        X["site"] = rng.normal(size=n_groups)[groups]
        noise = np.sqrt(1 - CORRELATION) * noise + np.sqrt(CORRELATION) * rng.normal(size=n_groups)[groups]
    if has_weights:
        given["sample_weight"] = rng.lognormal(0, 0.7, n)
    return {"X": X, "y": TARGETS[target][2](stats.norm.cdf(noise), true_score(X, interacts), rng), **given}


def intervals(target, model, rows, interacts):
    """For each interval of the table: its column, whether it holds the truth, and its half width."""
    effects, X = model.effects(**rows), rows["X"]

    def mean(column, value):
        return np.average(
            true_score(X.assign(**{column: value}), interacts), weights=rows.get("sample_weight")
        )

    found, bases = [], {name: mean(name, value) for name, value in effects.reference.items()}
    for row in effects.rows:
        if row.value != effects.reference[row.column]:
            multiple = MULTIPLES.get((target, getattr(row, "output", None)), 1)
            truth = multiple * (mean(row.column, row.value) - bases[row.column])
            found.append((row.column, row.lower <= truth <= row.upper, (row.upper - row.lower) / 2))
    return found


def band(target, model, rows, interacts):
    """The share of the points of the report's bands that hold the true mean prediction."""
    dependence, X, covered = Dependence(model.to_saved(), LabelledRows.of(**rows)), rows["X"], []
    predictor, weights = model.predictor_, rows.get("sample_weight")
    level = 0
    if predictor.family.is_censored:  # a hazard is relative, so the truth is put on the model's level
        level = np.average(model.predict(X) - true_score(X, interacts), weights=weights)
    multiples = [0, 1, -0.5] if target == "Three classes" else [MULTIPLES.get((target, None), 1)]
    for name in {"wave", "site"} & set(model.get_feature_names_out()):
        effect = dependence.effect(name)
        for value, low, high in list(zip(effect.grid, effect.low, effect.high, strict=True))[::4]:
            scores = level + true_score(X.assign(**{name: value}), interacts)[:, None] * multiples
            truth = np.average(predictor.response(scores), axis=0, weights=weights)
            covered += list(((low <= truth) & (truth <= high))[~np.isnan(low)])
    return covered


def trial(target, design, kind, seed):
    """One table's intervals and bands. The default model's truth has an interaction."""
    estimator, parameters, _ = TARGETS[target]
    interacts = kind == "default"
    rows = draw(target, design, interacts, seed)
    with warnings.catch_warnings(action="ignore"):
        model = estimator(**parameters, **MODELS[kind], random_state=seed).fit(**rows)
    return intervals(target, model, rows, interacts), band(target, model, rows, interacts)


def coverage(tables=5):
    """The percentages by target, and by design, from so many tables of each target, design and model."""
    found = []
    cases = product(TARGETS, DESIGNS, MODELS, range(tables))
    for seed, (target, design, kind, _) in enumerate(cases, 50_000):
        listed, points = trial(target, design, kind, seed)
        found += [(target, design, kind, column, is_held) for column, is_held, _ in listed]
        found += [(target, design, "bands", "", is_held) for is_held in points]
    return summary(found)


def summary(found):
    frame = pd.DataFrame(found, columns=["Target", "Rows", "kind", "column", "held"])
    is_between = (frame.column == "site") & frame.Rows.str.contains("groups")
    parts = {
        "A column that is constant within groups": is_between,
        "A column with a jump": frame.column == "step",
    }
    by_rows = pd.concat([frame, *(frame[rows].assign(Rows=name) for name, rows in parts.items())])
    shares = [
        x.pivot_table("held", key, "kind", sort=False)[[*MODELS, "bands"]].mul(100).round(1).reset_index()
        for x, key in ((frame, "Target"), (by_rows, "Rows"))
    ]
    heads = ["Default model, %", "Additive model, %", "Bands, %"]
    return "\n\n".join(table([x.columns[0], *heads], x.fillna("").to_numpy().tolist()) for x in shares)
