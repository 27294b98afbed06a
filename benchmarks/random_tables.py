"""Random tables with a known truth, and whether a default fit of one is as good as it should be.

A table crosses a loss with kinds of column, shapes of effect and a way of sampling. Its rows come in three
parts: for training, for the guarantees, and many new ones to measure on.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import ndtr, softmax
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance

import normnet

POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}
LEVELS = {"quantile": [0.9], "quantiles": [0.05, 0.5, 0.95]}
CLASSES = {"two classes": 2, "rare class": 2, "three classes": 3}
LOSSES = ["squared", "huber", *POWERS, *LEVELS, *CLASSES, "survival"]
SAMPLINGS = ["plain", "offset", "groups", "weights", "cells", "idle rows", "gaps", "stacked"]
N_HELD, N_NEW, GROUP = 400, 10_000, 4
HORIZON = 2.0  # survival is judged at this time; censoring starts after it


def _levels(rng, z, count):
    """Labels of unequal frequency, each with an effect of its own."""
    codes = (count * ndtr(z) ** 2).astype(int).clip(max=count - 1)
    return np.char.add("level ", codes.astype(str)), rng.normal(size=count)[codes]


def _dates(rng, z):
    days = (ndtr(z) * rng.uniform(500, 2000)).astype(int)
    return np.datetime64("2018-01-01") + days, days / 500 + np.sin(2 * np.pi * days / 365.25)


# Each turns a normal score into a column as a user holds it, and the quantity that its effect depends on.
COLUMNS = {
    "bell": lambda rng, z: (50 + 10 * z, z),
    "share": lambda rng, z: (x := ndtr(z).round(2), x),
    "heavy tails": lambda rng, z: (stats.t.ppf(ndtr(z), 2), z),
    "income": lambda rng, z: (np.exp(10 + 1.2 * z), z),
    "spend": lambda rng, z: (x := np.exp(3 + z).round() * (z > 0.3), np.log1p(x)),
    "dose": lambda rng, z: (x := 10.0 ** (5 * ndtr(z)).astype(int), np.log(x)),
    "visits": lambda rng, z: (x := np.exp(0.3 + 0.7 * z).astype(int), x),
    "date": _dates,
    "postcode": lambda rng, z: _levels(rng, z, 40),
    "rating": lambda rng, z: (x := (1 + 5 * ndtr(z)).astype(int), x),
    "flag": lambda rng, z: (x := z > rng.uniform(0, 1.5), x),
    "region": lambda rng, z: _levels(rng, z, 4),
}
COARSE = ["rating", "flag", "region"]
SHAPES = [
    lambda u: u,
    lambda u: -u,
    lambda u: np.minimum(u, 0.5),
    lambda u: np.log1p(np.exp(3 * u)),
    lambda u: np.square(u + 0.3),
    lambda u: np.floor(u),
    lambda u: 1.0 * (u > 0.3),
    lambda u: np.sin(2.5 * u),
    lambda u: np.exp(-2 * np.square(u - 0.3)),
]
PAIRS = [np.multiply, np.maximum, lambda u, v: (u > 0) * (v < 0.5), lambda u, v: np.abs(u - v)]


@dataclass
class Table:
    loss: str
    sampling: str
    X: pd.DataFrame
    y: np.ndarray
    truth: np.ndarray  # what a perfect model predicts: (rows, outputs)
    causes: np.ndarray  # whether each column acts
    given: dict  # sample_weight, groups or offset, for every row
    n: int  # training rows

    def __str__(self):
        return f"{self.loss}, {self.sampling}, {self.n} x {self.X.shape[1]}"

    def rows(self, part, *names):
        """The keyword arguments X and y of "train", "held" or "new", with those of `names` that it has."""
        first, last = {"train": (0, self.n), "held": (self.n, self.n + N_HELD), "new": (-N_NEW, None)}[part]
        rows = np.arange(len(self.y))[first:last]
        rows = np.tile(rows, 3) if (part, self.sampling) == ("train", "stacked") else rows
        given = {name: x[rows] for name, x in self.given.items() if name in names}
        return {"X": self.X.iloc[rows], "y": self.y[rows], **given}


def _unit(x):
    x = np.asarray(x, float)
    return ((x - x.mean()) / (x.std() or 1)).clip(-3, 3)


def draw(seed, most_rows=5000, signal=None):
    """The table of this seed. Consecutive seeds go through every loss with every way of sampling."""
    rng, loss, sampling = np.random.default_rng(seed), LOSSES[seed % 11], SAMPLINGS[seed % 8]
    n = GROUP * int(np.exp(rng.uniform(np.log(120), np.log(most_rows))) / GROUP)
    total, width = n + N_HELD + N_NEW, rng.integers(2, 5) if sampling == "cells" else rng.integers(3, 20)
    groups = np.arange(total) // (GROUP if sampling == "groups" else 1)
    angle = rng.uniform(0, 0.8)  # the columns share a factor, which is constant within a group
    normals = np.sin(angle) * rng.normal(size=total)[groups] + np.cos(angle) * rng.normal(size=(width, total))
    kinds = rng.choice(COARSE if sampling == "cells" else list(COLUMNS), width)
    cells, amounts = zip(
        *(COLUMNS[kind](rng, z) for kind, z in zip(kinds, normals, strict=True)), strict=True
    )
    X = pd.DataFrame({f"{kind} {j}": x for j, (kind, x) in enumerate(zip(kinds, cells, strict=True))})

    acting = rng.permutation(width)[: rng.integers(1, min(width, 6) + 1)]
    u = np.array([_unit(amounts[j]) for j in acting])
    terms = [SHAPES[rng.integers(len(SHAPES))](x) for x in u]
    terms += [PAIRS[rng.integers(len(PAIRS))](*u[k : k + 2]) for k in range(len(u) - 1) if rng.random() < 0.3]
    score = _unit(rng.uniform(0.3, 1, len(terms)) @ [_unit(term) for term in terms])
    if sampling == "idle rows":  # many rows are one and the same
        idle = rng.random(total) < rng.uniform(0.05, 0.4)
        X, score = X.iloc[np.where(idle, 0, np.arange(total))], np.where(idle, rng.normal(), score)
    if sampling == "gaps":
        X = X.mask(rng.random(X.shape) < 0.07).infer_objects()
    score = score * (rng.choice([0.2, 0.6, 1.0]) if signal is None else signal)

    given, follows = {}, 0.7 * normals[-1] + 0.4 * rng.normal(size=total)
    if sampling == "groups":
        given["groups"], score = groups, score + 0.4 * rng.normal(size=total)[groups]
    if sampling == "offset":
        given["offset"], score = follows, score + follows
    if sampling == "weights":
        given["sample_weight"] = np.exp(follows.clip(-2, 2))
    if loss == "three classes" and given.pop("offset", None) is not None:
        given["offset"] = follows[:, None] * [0, 2, -1]
    y, truth = _target(rng, loss, score, given.get("sample_weight", 1.0))
    return Table(loss, sampling, X, y, truth.reshape(total, -1), np.isin(np.arange(width), acting), given, n)


def _target(rng, loss, score, precision):
    n = len(score)
    if loss in CLASSES:
        slopes = [0, 2, -1] if loss == "three classes" else [0, 1]
        chances = softmax(score[:, None] * slopes - (loss == "rare class") * np.array(slopes) * 2.5, axis=1)
        return np.argmax(np.log(chances) + rng.gumbel(size=chances.shape), axis=1), chances
    if loss == "survival":
        rate, end = 0.3 * np.exp(score), HORIZON + rng.choice([0.5, 3]) * rng.integers(1, 3, n)
        time = rng.exponential(1 / rate)
        time = np.ceil(time) if rng.random() < 0.5 else time
        y = np.rec.fromarrays([time <= end, np.minimum(time, end)], names=["event", "time"])
        return y, np.exp(-HORIZON * rate)
    if loss in POWERS:
        mean = np.exp(score) * rng.choice([0.3, 4])
        if loss == "gamma":
            return rng.gamma(2 * precision, mean / 2 / precision) + 1e-9, mean
        counts = rng.poisson(mean * precision)
        return (counts if loss == "poisson" else rng.gamma(2 * counts, 0.5)) / precision, mean
    spread = rng.choice([0.2, 0.8]) / np.sqrt(precision)
    if loss in LEVELS:
        spread = spread * np.exp(0.2 * score)
        quantiles = score[:, None] + spread[:, None] * stats.norm.ppf(LEVELS[loss])
        return score + spread * rng.normal(size=n), quantiles
    return score + spread * rng.standard_t(3 if loss == "huber" else 30, n), score


def fit(table, **options):
    if table.loss in CLASSES:
        model = normnet.NormNetClassifier()
    elif table.loss == "survival":
        model = normnet.NormNetSurvival()
    elif table.loss in LEVELS:
        model = normnet.NormNetRegressor(loss="quantile", quantile=LEVELS[table.loss])
    else:
        model = normnet.NormNetRegressor(loss=table.loss)
    return model.set_params(random_state=0, n_jobs=1, **options).fit(**table.rows("train", *table.given))


def predict(model, table):
    """The new rows' predictions, as in `truth`."""
    rows = table.rows("new", "offset")
    del rows["y"]
    if table.loss == "survival":
        return model.predict_survival(**rows, times=[HORIZON])
    return (model.predict_proba if table.loss in CLASSES else model.predict)(**rows).reshape(N_NEW, -1)


def _judged(table):
    """The target that predictions are compared with."""
    return 1 * (table.y["time"] > HORIZON) if table.loss == "survival" else table.y


def error(table, guess):
    y, weights = _judged(table)[-N_NEW:], table.rows("new", "sample_weight").get("sample_weight")
    if table.loss in CLASSES:
        return -np.average(np.log(guess[np.arange(N_NEW), y] + 1e-9), weights=weights)
    if table.loss in LEVELS:
        pairs = zip(guess.T, LEVELS[table.loss], strict=True)
        return np.mean([mean_pinball_loss(y, x, alpha=level, sample_weight=weights) for x, level in pairs])
    return mean_tweedie_deviance(y, guess[:, 0], power=POWERS.get(table.loss, 0), sample_weight=weights)


def boosted(table, rounds):
    """Predictions of scikit-learn's boosted trees, which read the offset as one more column."""
    Z = table.X.apply(lambda x: x.astype("int64").where(x.notna()) if x.dtype.kind == "M" else x)
    Z = np.column_stack([pd.get_dummies(Z).astype(float), table.given.get("offset", np.zeros(len(Z)))])
    weights, n = table.given.get("sample_weight", np.ones(len(Z))), table.n
    rows = Z[:n], _judged(table)[:n], weights[:n]
    options = {"max_iter": rounds, "max_depth": 3, "learning_rate": 0.06 if rounds > 1 else 1e-9}
    if table.loss in CLASSES or table.loss == "survival":
        chances = HistGradientBoostingClassifier(**options).fit(*rows).predict_proba(Z[-N_NEW:])
        return chances[:, -table.truth.shape[1] :]
    name = {"poisson": "poisson", "tweedie": "poisson", "gamma": "gamma"}.get(table.loss, "squared_error")
    losses = [{"loss": "quantile", "quantile": x} for x in LEVELS.get(table.loss, [])] or [{"loss": name}]
    models = [HistGradientBoostingRegressor(**options, **loss).fit(*rows) for loss in losses]
    return np.column_stack([model.predict(Z[-N_NEW:]) for model in models])


def complaint(model, table):
    """Why the model is clearly worse than it should be, or None. Any learner fails a rare draw by chance."""
    guess, units = predict(model, table), table.n / (GROUP if table.sampling == "groups" else 1)
    if not np.isfinite(guess).all():
        return "a prediction is not finite"
    if table.loss in LEVELS:
        levels, weights = (
            np.array(LEVELS[table.loss]),
            table.rows("new", "sample_weight").get("sample_weight"),
        )
        below = np.average(table.y[-N_NEW:, None] < guess, axis=0, weights=weights)
        if (np.abs(below - levels) > 0.01 + 4 * np.sqrt(levels * (1 - levels) / units)).any():
            return f"shares of {below.round(3)} lie below the quantiles {levels}"
    peers = boosted(table, 1), boosted(table, min(300, 20 + table.n // 12))
    own, best, constant, trees = (error(table, x) for x in (guess, table.truth[-N_NEW:], *peers))
    # An eighth of what can be learnt, and the noise of ten parameters.
    allowed = (constant - best) / 8 + 10 * max(best, 0.5 * (table.loss in CLASSES)) / units
    if own > min(constant, trees) + allowed:
        return f"loss {own:.4g}; trees {trees:.4g}, constant {constant:.4g}, truth {best:.4g}"
    return None


def broken_promises(model, table):
    """For each guarantee, how much of it failed on the new rows. Over many tables, its level is the limit."""
    if table.loss == "survival":
        return {}
    held, new = table.rows("held", "groups", "offset"), table.rows("new", "offset")
    cap = {"cap": float(table.y[: table.n].std())} if table.loss in ("squared", "huber") else {}
    certificate, y = model.certify(**held, **cap), new.pop("y")
    guess, y_coded = predict(model, table), y if table.loss in CLASSES else y[:, None]
    failed = {
        f"bound on the {x.loss.name}": float(x.loss(guess, y_coded).mean() > x.bound)
        for x in (certificate, certificate.headline)
    }
    model.calibrate(**held)
    if table.loss not in CLASSES:
        low, high = model.predict_interval(**new).T
        return {**failed, "intervals": np.mean((y < low) | (y > high))}
    missed = ~model.predict_set(**new)[np.arange(N_NEW), y]
    failed["sets"] = missed.mean()
    if "groups" not in table.given:
        failed["sets, in the last class"] = missed[y == y.max()].mean()
    return failed
