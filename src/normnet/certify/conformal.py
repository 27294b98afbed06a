"""Split conformal calibration on held-out rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from normnet.certify.calibration import Calibration, band
from normnet.certify.inequalities import shuffled
from normnet.certify.ranking import Ranking
from normnet.certify.sample import as_predictor
from normnet.certify.training import TrainingRows, check_rows
from normnet.certify.width import fit_width, fixed_width, widths
from normnet.checks import check_number, check_probability
from normnet.model import LabelledRows, Predictor
from normnet.model.labelled import group_shares, n_targets
from normnet.network import Network

# Widths are learnt from this many rows or groups on. With fewer, setting some aside to learn them costs more
# than it gains.
_ADAPTIVE_FROM = 150
_WIDTH_SHARE = 0.5
_MAX_WIDTH_ROWS = 5000
_ROUNDING = 1e-14  # added to scores, or rounding could push a new row that ties with one outside


def calibrate(
    model: Predictor | Network,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    candidates: int = 1,
    sample_weight: Any = None,
    offset: Any = None,
    training: TrainingRows | None = None,
    heuristic: str = "",
) -> Calibration:
    """Calibrate intervals or prediction sets on rows that played no part in making `model`.

    Parameters
    ----------
    model : Predictor or network
        A bare network is a regression on the columns of X.
    X, y : table and targets
        The held-out rows.
    groups : array-like, optional
        A label per row. Coverage is then for a row of a new group, each group counting alike.
    candidates : int, default 1
        How many models are compared on these rows. Each gets that share of the miss rate, or of `delta`
        where one is given, so that the chosen model's coverage holds.
    sample_weight : array-like, optional
        Rows of weight 0 are left out. The others count alike, since coverage is for one new row.
    offset : array-like, optional
        The rows' offsets, on the link's scale, if the model was fitted with one.
    training : TrainingRows, optional
        What the fit remembered. Its rows are refused, and if none of its targets was negative, no interval
        starts below 0.
    heuristic : str, optional
        A sentence that says why no guarantee holds, such as that the rows are ordered in time. The
        calibration then claims none, and `Calibration.moved_to` can put it around a refitted model.

    Returns
    -------
    Calibration

    Examples
    --------
    >>> from normnet import PlainNetwork
    >>> calibrate(PlainNetwork([[[1.0]]]), np.zeros((19, 1)), np.arange(19))
    Calibration(19 rows)
    """
    predictor, candidates = as_predictor(model), int(check_number("candidates", candidates, 1, whole=True))
    sample = LabelledRows.of(X, y, sample_weight, groups).coded(predictor)
    values = predictor.read(sample.table)
    check_rows(predictor, sample, training, held_out=True)
    response = predictor.response(predictor.scores(values, offset))
    y, index = sample.y, sample.groups
    if sample.weights is not None:
        kept = np.flatnonzero(sample.weights)
        values, response, y = values[kept], response[kept], y[kept]
        index = None if index is None else np.unique(index[kept], return_inverse=True)[1]
    if predictor.classes is not None:
        calibration = _for_sets(predictor, response, y, index)
    else:
        floor = _floor(predictor, training)
        # These rows will train the refitted model, so a negative target among them removes the floor.
        if heuristic:
            floor[y.min(axis=0) < 0] = -np.inf
        calibration = _for_intervals(predictor, values, response, y, index, floor)
    is_weighted = sample.weights is not None or (training is not None and training.is_weighted)
    return replace(calibration, candidates=candidates, is_weighted=is_weighted, heuristic=heuristic)


def cv_plus_coverage(n: int, folds: int, coverage: float = 0.9) -> float:
    """Return the coverage that is proved for CV+ intervals (Barber et al.), such as MAPIE's.

    It is so far below what was asked for that `calibrate` holds rows out instead.

    Parameters
    ----------
    n, folds : int
        The number of rows, and of equal folds. All tuning must happen inside each fold.
    coverage : float, default 0.9
        The coverage that was asked for.

    Returns
    -------
    float

    Examples
    --------
    >>> round(cv_plus_coverage(1000, 10, 0.9), 2)
    0.78
    """
    if not 2 <= folds <= n:
        raise ValueError(f"folds must be from 2 to n = {n}, not {folds}")
    slack = min(2 * (1 - 1 / folds) / (n / folds + 1), (1 - folds / n) / (folds + 1))
    return max(0.0, 2 * check_probability("coverage", coverage) - 1 - slack)


def _for_sets(
    predictor: Predictor, chances: np.ndarray, y: np.ndarray, groups: np.ndarray | None
) -> Calibration:
    """Rank the scores of all rows, and of each class's rows apart."""
    scores = 1 - chances[np.arange(len(y)), y] + _ROUNDING
    scores[chances.argmax(axis=1) == y] = 0  # the likeliest label is in every set
    scores[y < 0] = np.inf

    def rank(rows: np.ndarray) -> Ranking:
        return Ranking.of(scores[rows], _shares(groups, rows))

    order = np.argsort(y, kind="stable")
    by_class = np.split(order, np.searchsorted(y[order], np.arange(chances.shape[1])))[1:]
    plain = rank(order)
    n_groups = None if groups is None else plain.n
    return Calibration(predictor, plain, None, len(y), n_groups, by_class=tuple(map(rank, by_class)))


def _for_intervals(
    predictor: Predictor,
    values: Any,
    response: np.ndarray,
    y: np.ndarray,
    groups: np.ndarray | None,
    floor: np.ndarray,
) -> Calibration:
    """Rank the errors of all rows at a fixed width and, given enough rows, of half at a learnt one."""
    low, high = band(response, y.shape[1])
    # Between two quantiles the size is negative (Romano, Patterson and Candes's conformalised quantiles).
    sizes = np.maximum(low - y, y - high)
    sizes += _ROUNDING * (np.abs(sizes) + np.maximum(np.abs(low), np.abs(high)))
    sizes[y < floor] = np.inf

    def rank(width: Predictor, rows: np.ndarray) -> Ranking:
        below, above = widths(width, values[rows], response[rows])
        scores = (sizes[rows] / np.where(y[rows] < low[rows], below, above)).max(axis=1)
        return Ranking.of(scores, _shares(groups, rows), width)

    plain, scaled = rank(fixed_width(predictor), np.arange(len(y))), None
    if plain.n >= _ADAPTIVE_FROM and response.shape == y.shape:  # several quantiles adapt by themselves
        first, rest = _halves(y, groups)
        scaled = rank(fit_width(predictor, values[first], response[first], (y - response)[first]), rest)
    return Calibration(predictor, plain, scaled, len(y), None if groups is None else plain.n, floor=floor)


def _halves(y: np.ndarray, groups: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that the width is learnt from, and the rows to score. No group is in both."""
    order = shuffled(y[:, 0] if groups is None else np.bincount(groups, y[:, 0]))
    teaches = order < min(_WIDTH_SHARE * len(order), _MAX_WIDTH_ROWS)
    teaches = teaches if groups is None else teaches[groups]
    first = np.flatnonzero(teaches)
    return first[:: -(-len(first) // _MAX_WIDTH_ROWS)], np.flatnonzero(~teaches)


def _shares(groups: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
    """Return each of these rows' share of its group, counting only these rows."""
    return np.ones(len(rows)) if groups is None else group_shares(groups[rows])


def _floor(predictor: Predictor, training: TrainingRows | None) -> np.ndarray:
    """Return 0 for each output whose training targets were never negative, and -inf for the others."""
    if training is not None and training.y_ends is not None:
        is_non_negative = training.y_ends[0] >= 0
    else:  # without a record of the targets, go by what the predictor can predict
        is_non_negative = (
            predictor.y_low[: n_targets(predictor)] >= 0
        ) | predictor.family.link.takes_exposure
    return np.where(is_non_negative, 0.0, -np.inf)
