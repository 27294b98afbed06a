"""Split conformal calibration on held-out rows."""

from typing import Any

import numpy as np

from normnet.certify.calibration import Calibration, Ranking, widths
from normnet.certify.checks import probability
from normnet.certify.inequalities import shuffled
from normnet.certify.sample import Sample, as_predictor
from normnet.certify.training import TrainingRows
from normnet.certify.width import constant_width, fit_width
from normnet.model import Predictor
from normnet.network import Network

_ADAPTIVE_FROM = 150  # units; with fewer, giving some up to learn widths costs more than it gains
_WIDTH_SHARE = 0.5
_MAX_WIDTH_ROWS = 5000
_ROUNDING = 1e-14  # added to scores, or rounding could push a new row that ties with one outside
_KEPT_SCORES = 1000  # evenly spaced, so that thinning adds at most 0.1% of coverage


def calibrate(
    model: Predictor | Network, X: Any, y: Any, *, groups: Any = None, training: TrainingRows | None = None
) -> Calibration:
    """Calibrate intervals or sets on rows that played no part in making `model`.

    With `groups`, coverage is for a row of a new group. With `training`, training rows are refused.
    """
    predictor = as_predictor(model)
    sample = Sample.of(predictor, X, y, groups)
    values = predictor.read(sample.table)
    if training is not None:
        training.check(predictor, sample, held_out=True)
    response = predictor.response(predictor.scores(values))
    if predictor.classes is not None:
        chances = response[np.arange(sample.n_rows), sample.y]
        scores = np.where(sample.y < 0, np.inf, 1 - chances + _ROUNDING)
        plain, scaled = _rank(scores, sample.weights, None), None
    else:
        errors = sample.y - response
        plain = _rank_errors(constant_width(predictor), values, response, errors, sample.weights)
        scaled = _adapt(predictor, sample, values, response) if sample.n_units >= _ADAPTIVE_FROM else None
    return Calibration(predictor, plain, scaled, sample.n_rows, sample.n_groups)


def cv_plus_coverage(n: int, folds: int, coverage: float = 0.9) -> float:
    """What CV+ intervals (Barber et al.), such as MAPIE's, are proved to cover when asked for `coverage`.

    It needs equal folds, with all tuning inside each. That it is so far below `coverage` is why
    `calibrate` holds rows out instead.
    """
    if not 2 <= folds <= n:
        raise ValueError(f"folds must be from 2 to n = {n}, not {folds}")
    slack = min(2 * (1 - 1 / folds) / (n / folds + 1), (1 - folds / n) / (folds + 1))
    return max(0.0, 2 * probability("coverage", coverage) - 1 - slack)


def _adapt(predictor: Predictor, sample: Sample, values: Any, response: np.ndarray) -> Ranking:
    """Learn widths on some units and score the others: a width that saw a row would flatter its score."""
    errors = sample.y - response
    order = shuffled(sample.per_unit(sample.y[:, 0]))
    teaches = order < min(_WIDTH_SHARE * len(order), _MAX_WIDTH_ROWS)
    teaches = teaches if sample.groups is None else teaches[sample.groups]
    first, rest = np.flatnonzero(teaches), np.flatnonzero(~teaches)
    first = first[:: -(-len(first) // _MAX_WIDTH_ROWS)]
    width = fit_width(predictor, values[first], response[first], errors[first])
    return _rank_errors(width, values[rest], response[rest], errors[rest], sample.weights[rest])


def _rank_errors(
    width: Predictor, values: Any, response: np.ndarray, errors: np.ndarray, weights: np.ndarray
) -> Ranking:
    below, above = widths(width, values, response)
    sizes = np.abs(errors) + _ROUNDING * (np.abs(errors) + np.abs(response))
    return _rank((sizes / np.where(errors < 0, below, above)).max(axis=1), weights, width)


def _rank(scores: np.ndarray, weights: np.ndarray, width: Predictor | None) -> Ranking:
    """Rows count as their share of their group: Lee, Barber and Willett's hierarchical conformal rule."""
    order = np.argsort(scores)
    ranks = np.cumsum(weights[order]).round(6)  # so that 3 thirds make a whole group
    n = round(ranks[-1])
    ranks[-1] = n
    kept = np.arange(len(ranks))
    if len(ranks) > 2 * _KEPT_SCORES:
        # The top scores are spaced ever closer, for coverages such as 99.99%.
        missed = np.append(np.linspace(0, n, _KEPT_SCORES + 1), np.geomspace(1, n, _KEPT_SCORES // 2).round())
        kept = np.unique(np.searchsorted(ranks, n - missed))
    return Ranking(scores[order][kept], ranks[kept], n, width)
