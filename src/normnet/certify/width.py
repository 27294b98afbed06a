"""A small additive model of how large the errors are, below and above the prediction.

It decides only how well intervals adapt. Their coverage holds whatever it learns.
"""

from typing import Any

import numpy as np

from normnet.certify.calibration import width_inputs
from normnet.network import PlainNetwork
from normnet.predictor import Column, Features, Predictor

_MAX_COLUMNS = 200  # candidates, besides the prediction itself
_MAX_TERMS = 8  # columns in each of the two additive models
_ROWS_PER_PIECE = 100
_MAX_RATIO = 6.0  # an error counts as at most this many widths, so that outliers do not set them
_MAX_LOG_WIDTH = 3.0  # widths stay within exp(3) = 20 times the mean error, either way


def constant_width(predictor: Predictor) -> Predictor:
    """One width for all rows: 1, or each output's scale in training where there are several."""
    outputs = predictor.network.n_outputs
    varies = outputs > 1 and predictor.link == "identity" and predictor.y_scale.all()
    log_scale = np.log(np.abs(predictor.y_scale)) if varies else np.zeros(outputs)
    return _as_predictor(predictor, Features.of([]), np.zeros((2 * outputs, 1)), log_scale)


def fit_width(predictor: Predictor, values: Any, response: np.ndarray, errors: np.ndarray) -> Predictor:
    """log(width) = size(x) -+ lean(x), each a sum of piecewise-linear functions of a few columns."""
    outputs = response.shape[1]
    positions = np.append(np.arange(outputs), outputs + _heaviest_columns(predictor))
    inputs = width_inputs(positions, values, response)
    is_category = [j >= outputs and predictor.columns[j - outputs].kind == "category" for j in positions]
    features = Features.join([_pieces(inputs[:, k], k, is_category[k]) for k in range(len(positions))])
    design = np.column_stack([features(inputs), np.ones(len(inputs))])
    typical = np.abs(errors).clip(max=np.quantile(np.abs(errors), 0.99, axis=0)).mean(axis=0)
    typical[typical == 0] = 1
    fits = [_size_and_lean(design, features.source, column) for column in (errors / typical).T]
    size, lean = np.swapaxes(fits, 0, 1)
    features = Features(**{**features.arrays(), "source": positions[features.source]})
    return _as_predictor(predictor, features, np.vstack([size - lean, size + lean]), np.log(typical))


def _heaviest_columns(predictor: Predictor) -> np.ndarray:
    mass = np.abs(predictor.network.weights[0]).sum(axis=0)
    mass = np.bincount(predictor.features.source, mass, len(predictor.columns))
    return np.sort(np.argsort(-mass, kind="stable")[:_MAX_COLUMNS])


def _pieces(x: np.ndarray, source: int, is_category: bool) -> Features:
    """Ramps from 0 to 1 between a column's quantiles, or its common levels, and a flag for its gaps."""
    seen = x[~np.isnan(x)]
    parts = [Features.of([source] * (0 < len(seen) < len(x)), low=0, high=0, fill=1)]
    if is_category:
        counts = np.bincount(seen[seen >= 0].astype(np.int64))
        levels = np.argsort(-counts, kind="stable")[: min(8, np.count_nonzero(counts >= 10))]
        parts.append(Features.of([source] * len(levels), level=levels))
    elif len(seen):
        n_pieces = 2 * int(np.clip(np.sqrt(len(seen) / _ROWS_PER_PIECE), 1, 4))
        knots = np.unique(np.quantile(seen, np.linspace(0.005, 0.995, n_pieces + 1)))
        low, high = knots[:-1], knots[1:]
        fill = (np.median(seen).clip(low, high) - low) / (high - low)
        parts.append(
            Features.of([source] * len(low), low=low, high=high, center=low, scale=high - low, fill=fill)
        )
    return Features.join(parts)


def _size_and_lean(design: np.ndarray, source: np.ndarray, errors: np.ndarray) -> list[np.ndarray]:
    """Coefficients of the log mean absolute error, and of the side on which the large errors fall."""
    size, chosen = np.zeros(design.shape[1]), list[int]()
    for _ in range(_MAX_TERMS + 4):
        # Fisher scoring for a gamma model with a log link is least squares on this working target.
        log_width = (design @ size).clip(-_MAX_LOG_WIDTH, _MAX_LOG_WIDTH)
        ratios = (errors * np.exp(-log_width)).clip(-_MAX_RATIO, _MAX_RATIO)
        chosen += _next_column(design, source, chosen, np.abs(ratios) - 1)
        size = _ridge(design, source, chosen, log_width + np.abs(ratios) - 1)
    tails = np.sign(ratios) * np.clip(np.abs(ratios) - 1, 0, 2)
    lean, chosen = np.zeros(design.shape[1]), []
    while added := _next_column(design, source, chosen, tails - design @ lean):
        chosen += added
        lean = _ridge(design, source, chosen, tails)
    return [size, lean]


def _next_column(
    design: np.ndarray, source: np.ndarray, chosen: list[int], residual: np.ndarray
) -> list[int]:
    """The column that explains most of the residual, if that is more than the best of pure noise would."""
    others = np.setdiff1d(source, chosen).tolist()
    residual = residual - residual.mean()
    if not others or len(chosen) >= _MAX_TERMS or not residual.any():
        return []
    gains = []
    for column in others:
        pieces = design[:, np.flatnonzero(source == column)]
        pieces = pieces - pieces.mean(axis=0)
        along = pieces.T @ residual
        explained = along @ np.linalg.solve(pieces.T @ pieces + np.eye(len(along)), along)
        gains.append(explained / residual.var() - 2 * len(along))
    best = int(np.argmax(gains))
    return [others[best]] if gains[best] > 2 * np.log(len(others)) + 2 else []


def _ridge(design: np.ndarray, source: np.ndarray, chosen: list[int], target: np.ndarray) -> np.ndarray:
    kept = np.append(np.isin(source, chosen), True)
    inputs, coefficients = design[:, kept], np.zeros(len(kept))
    penalty = np.diag(np.append(np.ones(inputs.shape[1] - 1), 0))
    coefficients[kept] = np.linalg.solve(inputs.T @ inputs + penalty, inputs.T @ target)
    return coefficients


def _as_predictor(
    of: Predictor, features: Features, coefficients: np.ndarray, log_scale: np.ndarray
) -> Predictor:
    names = [f"prediction {k}" for k in range(of.network.n_outputs)] + [x.name for x in of.columns]
    center = np.tile(log_scale, 2)
    return Predictor(
        tuple(Column(name, j) for j, name in enumerate(names)),
        features,
        PlainNetwork([coefficients[:, :-1]], [coefficients[:, -1]]),
        len(names),
        link="log",
        y_center=center,
        y_low=center - _MAX_LOG_WIDTH,
        y_high=center + _MAX_LOG_WIDTH,
        flat=False,
    ).compact()
