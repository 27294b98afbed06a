"""A small additive model of how large the errors are, below and above the prediction.

It decides only how well intervals adapt. Their coverage holds whatever it learns.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from normnet.model import Column, Features, Predictor
from normnet.model.labelled import n_targets
from normnet.network import PlainNetwork
from normnet.network.arrays import NUMPY, Matrix, Ops

_MAX_COLUMNS = 200  # candidates, besides the prediction itself
_MAX_TERMS = 8  # columns in each of the two additive models
_ROWS_PER_PIECE = 100
_MAX_RATIO = 6.0  # an error counts as at most this many widths, so that outliers do not set them
_TAIL = (0.5, 2.5)  # errors of these many widths are near the ends of the usual intervals
_DAMPING = 0.8
_RIDGE, _SMOOTHING = 1.0, 10.0  # in rows' worth of evidence
_MAX_LOG_WIDTH = 3.0  # widths stay within exp(3) = 20 times the mean error, either way
_MEANS = 2.0 ** np.arange(-24, 41)  # knots at which the logarithm of a predicted mean is exact


def widths(width: Predictor, values: Matrix, response: Matrix, ops: Ops = NUMPY) -> list[Matrix]:
    """Return the unit of error below and above each prediction: the two halves of `width`'s outputs."""
    positions = np.array([column.position for column in width.columns], dtype=np.int64)
    units = width.response(width.scores(width_inputs(positions, values, response, ops), ops=ops), ops)
    return [ops.take(units, half) for half in np.split(np.arange(width.network.n_outputs), 2)]


def width_inputs(positions: np.ndarray, values: Matrix, response: Matrix, ops: Ops = NUMPY) -> Matrix:
    """Return the columns `positions`, in rising order, of the matrix [response | values]."""
    outputs = response.shape[1]
    chosen = ops.take(values, positions[positions >= outputs] - outputs)
    return ops.concat([ops.take(response, positions[positions < outputs]), chosen])


def move_width(width: Predictor, old: Predictor, new: Predictor) -> Predictor:
    """Return `width` as a function of the columns that `new` reads, which may differ from those of `old`.

    A number that `new` does not read is held at its median, and a level that it does not know is dropped.
    """
    outputs, features = old.network.n_outputs, width.features
    places = {(column.position, column.kind, column.word): j for j, column in enumerate(new.columns)}
    source = np.array([width.columns[j].position for j in features.source], dtype=np.int64)
    level = features.level.copy()
    for k in np.flatnonzero(source >= outputs):
        column = old.columns[source[k] - outputs]
        j = places.get((column.position, column.kind, column.word))
        if j is not None and level[k] >= 0:
            label = column.levels[level[k]]
            if label in new.columns[j].levels:
                level[k] = new.columns[j].levels.index(label)
            else:
                j = None
        source[k] = -1 if j is None else outputs + j
    kept, weight = source >= 0, width.network.weights[0]
    held = np.where(kept | features.is_flag, 0, features.fill)
    coefficients = np.column_stack([weight[:, kept], width.network.biases[0] + weight @ held])
    features = replace(features, source=source, level=level).take(kept)
    moved = _as_predictor(new, features, coefficients, width.y_center[: len(weight) // 2])
    return replace(moved, y_low=width.y_low, y_high=width.y_high)


def fixed_width(predictor: Predictor) -> Predictor:
    """Return a width that is learnt from no calibration row.

    With a log link it is the family's standard deviation at the predicted mean. Otherwise it is 1, or each
    output's scale in training where there are several.
    """
    outputs = n_targets(predictor)
    varies = outputs > 1 and predictor.family.link.has_unit and predictor.y_scale.all()
    log_scale = np.log(np.abs(predictor.y_scale)) if varies else np.zeros(outputs)
    return _with_family(predictor, Features.of([]), np.zeros((2 * outputs, 1)), log_scale)


def fit_width(predictor: Predictor, values: Any, response: np.ndarray, errors: np.ndarray) -> Predictor:
    """Fit a predictor of the size of `errors`, with an output below and one above each prediction.

    Its logarithm is size(x) -+ skew(x). Both are sums of piecewise-linear functions of a few columns.
    """
    outputs = response.shape[1]
    positions = np.append(np.arange(outputs), outputs + _heaviest_columns(predictor))
    inputs = width_inputs(positions, values, response)
    is_category = [j >= outputs and predictor.columns[j - outputs].kind == "category" for j in positions]
    features = Features.join([_pieces(inputs[:, k], k, is_category[k]) for k in range(len(positions))])
    design = np.column_stack([features(inputs), np.ones(len(inputs))])
    if predictor.family.variance_power:
        errors = errors / widths(fixed_width(predictor), values, response)[0]
    typical = np.abs(errors).clip(max=np.quantile(np.abs(errors), 0.99, axis=0)).mean(axis=0)
    typical[typical == 0] = 1
    fits = [_size_and_skew(design, features.source, column) for column in (errors / typical).T]
    size, skew = np.swapaxes(fits, 0, 1)
    features = Features(**{**features.arrays(), "source": positions[features.source]})
    return _with_family(predictor, features, np.vstack([size - skew, size + skew]), np.log(typical))


def _heaviest_columns(predictor: Predictor) -> np.ndarray:
    """Return the indices of the predictor's columns that have the largest first-layer weights."""
    mass = np.abs(predictor.network.weights[0]).sum(axis=0)
    mass = np.bincount(predictor.features.source, mass, len(predictor.columns))
    return np.sort(np.argsort(-mass, kind="stable")[:_MAX_COLUMNS])


def _pieces(x: np.ndarray, source: int, is_category: bool) -> Features:
    """Return ramps from 0 to 1 between a column's quantiles, or its common levels, and a missing flag."""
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


def _size_and_skew(design: np.ndarray, source: np.ndarray, errors: np.ndarray) -> list[np.ndarray]:
    """Return the coefficients of size and skew, fitted by Fisher scoring with bounded working residuals."""
    size, skew = _Additive(design, source), _Additive(design, source)
    # First the mean absolute error, which every row informs (a gamma model with a log link).
    for _ in range(_MAX_TERMS + 2):
        size.step(np.minimum(np.abs(errors) / np.exp(size.values), _MAX_RATIO) - 1, may_grow=True)
    # Then the large errors, which decide coverage, are evened out over the rows and between the sides.
    for _ in range(_MAX_TERMS):
        ratios = np.abs(errors) / np.exp(size.values + np.sign(errors) * skew.values)
        excess = np.clip(ratios, *_TAIL) - _TAIL[0]
        slope = max(0.3, np.mean(ratios * ((_TAIL[0] < ratios) & (ratios < _TAIL[1]))))
        skew.step(_DAMPING * np.sign(errors) * excess / slope, may_grow=True)
        size.step(_DAMPING * (excess - excess.mean()) / slope, may_grow=False)
    return [size.coefficients, _DAMPING * skew.coefficients]


class _Additive:
    """A ridge fit on the pieces of the chosen columns. The prediction is always one of them."""

    def __init__(self, design: np.ndarray, source: np.ndarray) -> None:
        self._design, self._source, self._chosen = design, source, [0]
        self.coefficients, self.values = np.zeros(design.shape[1]), np.zeros(len(design))
        self._is_full = False

    def step(self, residual: np.ndarray, may_grow: bool) -> None:
        """Refit to the current values plus `residual`, after adding a column if `may_grow`."""
        if may_grow and not self._is_full:
            added = self._next_column(residual - residual.mean())
            self._chosen += added
            self._is_full = len(self._chosen) == _MAX_TERMS or (not added and bool(self.values.any()))
        kept = np.append(np.isin(self._source, self._chosen), True)
        inputs, source = self._design[:, kept], self._source[kept[:-1]]
        # Neighbouring pieces are pulled to one slope, and all of them towards none. The constant is free.
        differences = np.diff(np.eye(len(source), len(source) + 1), axis=0)[np.diff(source) == 0]
        penalty = (
            np.diag(np.append(np.full(len(source), _RIDGE), 0)) + _SMOOTHING * differences.T @ differences
        )
        target = self.values + residual
        self.coefficients[kept] = np.linalg.solve(inputs.T @ inputs + penalty, inputs.T @ target)
        self.values = (inputs @ self.coefficients[kept]).clip(-_MAX_LOG_WIDTH, _MAX_LOG_WIDTH)

    def _next_column(self, residual: np.ndarray) -> list[int]:
        """Return a list of the column that explains most of the residual, or [] if noise could do as well."""
        others = np.setdiff1d(self._source, self._chosen).tolist()
        if not others or not residual.var():
            return []
        gains = []
        for column in others:
            pieces = self._design[:, np.flatnonzero(self._source == column)]
            pieces = pieces - pieces.mean(axis=0)
            along = pieces.T @ residual
            explained = along @ np.linalg.solve(pieces.T @ pieces + np.eye(len(along)), along)
            gains.append(explained / residual.var() - 2 * len(along))
        best = int(np.argmax(gains))
        return [others[best]] if gains[best] > 2 * np.log(len(others)) + 2 else []


def _with_family(
    of: Predictor, features: Features, coefficients: np.ndarray, log_scale: np.ndarray
) -> Predictor:
    """Return `_as_predictor`'s width, times mean ** (power / 2) if `of` has a log link."""
    if not of.family.variance_power:
        return _as_predictor(of, features, coefficients, log_scale)
    outputs, logs = len(log_scale), of.family.variance_power / 2 * np.log(_MEANS)
    low, high = np.tile(_MEANS[:-1], outputs), np.tile(_MEANS[1:], outputs)
    source = np.repeat(np.arange(outputs), len(_MEANS) - 1)
    ramps = Features.of(source, low=low, high=high, center=low, scale=high - low)
    rises = np.tile(np.kron(np.eye(outputs), np.diff(logs)), (2, 1))
    coefficients = np.column_stack([rises, coefficients[:, :-1], coefficients[:, -1] + logs[0]])
    width = _as_predictor(of, Features.join([ramps, features]), coefficients, log_scale)
    return replace(width, y_low=width.y_low + logs[0], y_high=width.y_high + logs[-1])


def _as_predictor(
    of: Predictor, features: Features, coefficients: np.ndarray, log_scale: np.ndarray
) -> Predictor:
    """Return the width as a predictor whose table is the predictions of `of`, and then its columns."""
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
