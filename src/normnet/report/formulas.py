"""How each metric is computed, as a function of the rows' weights."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from normnet.model.families import Family
from normnet.model.survival import Concordance, RiskSets
from normnet.report.follow_up import FollowUp

_TINY = 1e-15  # stands in for a probability or an expected count of 0, whose logarithm is infinite
_CONVERGED = 1e-3  # the longest Newton step that may be left; where classes separate, it never gets so short

# A metric's value as a function of the rows' weights. Standard errors come from varying the weights.
Statistic = Callable[[np.ndarray], float]


class Observed(NamedTuple):
    """What happened in each row. A class is a row of indicators, all 0 if the model never learnt it."""

    y: np.ndarray  # (rows, outputs or classes)
    family: Family
    weights: np.ndarray
    offset: np.ndarray  # (rows, 1), and 0 if the model has none
    subject: int  # the output or class that one-sided metrics are about
    follow_up: FollowUp | None  # for survival, whose predictions are a score and then the risk in this time


def _mean_of(values: np.ndarray, counted: Any = 1.0) -> Statistic:
    """The weighted mean of one value per row, over the rows where `counted` is 1."""
    counted = np.broadcast_to(counted, values.shape).astype(np.float64)
    values = values * counted
    return lambda weights: (weights @ values) / (weights @ counted)


def rmse(observed: Observed, predicted: np.ndarray) -> Statistic:
    mean_square = _mean_of(np.square(predicted - observed.y).mean(axis=1))
    return lambda weights: np.sqrt(mean_square(weights))


def mae(observed: Observed, predicted: np.ndarray) -> Statistic:
    return _mean_of(np.abs(predicted - observed.y).mean(axis=1))


def r2(observed: Observed, predicted: np.ndarray) -> Statistic:
    y, squares = observed.y - observed.y.mean(axis=0), np.square(predicted - observed.y)
    y_squares = np.square(y)

    def statistic(weights: np.ndarray) -> float:
        spread = weights @ y_squares - np.square(weights @ y) / weights.sum()
        return np.mean(1 - (weights @ squares) / spread)

    return statistic


def deviance(observed: Observed, predicted: np.ndarray) -> Statistic:
    return _mean_of(2 * observed.family.loss(observed.y, np.log(np.maximum(predicted, _TINY))))


def observed_over_expected(observed: Observed, predicted: np.ndarray) -> Statistic:
    actual, expected = observed.y.sum(axis=1), predicted.sum(axis=1)
    return lambda weights: (weights @ actual) / (weights @ expected)


def pinball(observed: Observed, predicted: np.ndarray) -> Statistic:
    return _mean_of(observed.family.error(observed.family.loss(observed.y, predicted)))


def share_below(observed: Observed, predicted: np.ndarray) -> Statistic:
    return _mean_of((observed.y <= predicted).mean(axis=1))


def log_loss(observed: Observed, chances: np.ndarray) -> Statistic:
    of_the_truth = (observed.y * chances).sum(axis=1)
    return _mean_of(-np.log(np.maximum(of_the_truth, _TINY)), observed.y.any(axis=1))


def error_rate(observed: Observed, chances: np.ndarray) -> Statistic:
    return _mean_of(1.0 - observed.y[np.arange(len(chances)), chances.argmax(axis=1)])


def area_under_roc(hits: np.ndarray, others: np.ndarray) -> float:
    return others @ (np.cumsum(hits) - hits / 2) / (hits.sum() * others.sum())


def average_precision(hits: np.ndarray, others: np.ndarray) -> float:
    found = np.cumsum(hits)
    return hits @ (found / np.maximum(found + np.cumsum(others), 1e-300)) / hits.sum()


def ranking(area: Callable[[np.ndarray, np.ndarray], float]) -> Any:
    """A metric of how well each class's probability ranks its rows above the rest, averaged over classes.

    `area` takes the weight of the class's rows and of the others at each different probability, from the
    highest down. Of two classes only the subject is scored.
    """

    def prepare(observed: Observed, chances: np.ndarray) -> Statistic:
        y = observed.y
        classes = [k for k in range(y.shape[1]) if 0 < y[:, k].sum() < len(y)]
        if y.shape[1] == 2 and classes:
            classes = [observed.subject]
        ranks = {k: np.unique(-chances[:, k], return_inverse=True)[1] for k in classes}
        bins = [(2 * rank + (y[:, k] == 0), 2 * rank.max() + 2) for k, rank in ranks.items()]

        def statistic(weights: np.ndarray) -> float:
            areas = [area(*np.bincount(where, weights, size).reshape(-1, 2).T) for where, size in bins]
            defined = [value for value in areas if np.isfinite(value)]
            return float(np.mean(defined)) if defined else np.nan

        return statistic

    return prepare


def gini(observed: Observed, predicted: np.ndarray) -> Statistic:
    exposure, actual = np.exp(observed.offset[:, 0]), observed.y.sum(axis=1)
    rank = np.unique(-rates(predicted.sum(axis=1), exposure), return_inverse=True)[1]
    return lambda w: 2 * area_under_roc(np.bincount(rank, w * actual), np.bincount(rank, w * exposure)) - 1


def slope(observed: Observed, predicted: np.ndarray) -> Statistic:
    y, scores = _on_link_scale(observed, predicted)
    own = scores - observed.offset
    centre = np.average(own, weights=observed.weights, axis=0)
    spread = np.sqrt(np.average(np.square(own - centre), weights=observed.weights, axis=0)).item()
    if not spread > 1e-9 * abs(scores).max():
        return lambda _: np.nan
    x, family = (own - centre) / spread, observed.family
    if family.link.has_unit:
        terms = np.column_stack([x, x * x, y - scores, x * (y - scores)])

        def least_squares(weights: np.ndarray) -> float:
            mean, square, residual, product = weights @ terms / weights.sum()
            return 1 + (product - mean * residual) / (square - mean**2) / spread

        return least_squares
    design = x if family.is_censored else np.column_stack([x, np.ones(len(x))])  # a baseline is an intercept
    change = _refitted(family, y, design, scores, observed.weights)
    return lambda weights: 1 + change(weights) / spread


def intercept(observed: Observed, predicted: np.ndarray) -> Statistic:
    y, scores = _on_link_scale(observed, predicted)
    if observed.family.link.has_unit:
        return _mean_of((y - scores)[:, 0])
    return _refitted(observed.family, y, np.ones_like(scores), scores, observed.weights)


def _refitted(
    family: Family, y: np.ndarray, design: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> Statistic:
    """The first coefficient of a design that is added to the scores. Other weights move it by one step."""
    from normnet.effects.objective import Objective, Point, newton

    def invert(point: Point) -> np.ndarray:
        return np.linalg.pinv(point.information(design))

    objective, ridge = Objective(family, y, weights, is_expected=False), np.zeros(design.shape[1])
    start, tolerance = invert(objective.at(scores[:, 0])), 1e-14 * weights.sum()
    best, point = newton(objective, design, scores[:, 0], start, invert, ridge, tolerance)
    pulls = point.influence(design) @ (inverse := invert(point))
    if np.linalg.matrix_rank(inverse) < len(best) or abs(pulls.sum(axis=0)).max() > _CONVERGED:
        return lambda _: np.nan
    step = _mean_of(weights.sum() * pulls[:, 0] / np.where(weights > 0, weights, 1))
    return lambda weights: best[0] - step(weights)


def _on_link_scale(observed: Observed, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The subject's targets and scores, as the family takes them."""
    family, own = observed.family, predicted[:, [observed.subject]]
    if family.has_labels:
        own = own.clip(_TINY, 1 - _TINY)
    y = observed.y if family.is_censored else observed.y[:, [observed.subject]]
    return y, np.nan_to_num(family.link.forward(own), neginf=np.log(_TINY))


def brier(observed: Observed, predicted: np.ndarray) -> Statistic:
    follow_up: Any = observed.follow_up
    squares = np.square(follow_up.had_event - predicted[:, 1])
    return lambda weights: follow_up.mean(squares, weights)


def risk_ratio(observed: Observed, predicted: np.ndarray) -> Statistic:
    follow_up: Any = observed.follow_up
    expected = _mean_of(predicted[:, 1], follow_up.counted)
    return lambda weights: follow_up.mean(follow_up.had_event, weights) / expected(weights)


def rates(expected: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Predictions per unit of exposure, in single precision so that equal rates stay equal."""
    return (expected / exposure).astype(np.float32)


def concordance(observed: Observed, scores: np.ndarray) -> Statistic:
    return Concordance(observed.y, scores[:, 0])


def likelihood_gain(observed: Observed, scores: np.ndarray) -> Statistic:
    y = observed.y

    def statistic(weights: np.ndarray) -> float:
        if not weights @ y[:, 1]:
            return np.nan
        risk_sets = RiskSets(y, weights)
        gain = risk_sets.loss(np.zeros(len(y))) - risk_sets.loss(scores[:, 0])
        return gain * weights.sum() / (weights @ y[:, 1])

    return statistic
