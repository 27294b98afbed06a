"""Certificates from the network's path norm, on the rows that it was fitted to.

They hold for all ReLU networks on the declared box at once. So the whole predictor must be one such network:
scaling folds into the first layer, and a clip or a knot is a difference of ReLU units in a layer before it.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

import numpy as np

from normnet import bounds
from normnet.certify.certificate import Certificate
from normnet.certify.loss import BoundedLoss, is_from_rows, is_round, losses_of
from normnet.certify.request import Request
from normnet.certify.training import numeric_columns
from normnet.model import Features, Predictor, Table
from normnet.model.table import stored_by_column
from normnet.network import Network
from normnet.network.activations import activation_names
from normnet.norms import weighted_path_norm

Gap = Callable[..., float]  # risk minus observed loss, given n=


def certify_by_norm(request: Request, method: str, x_range: Any) -> Certificate:
    """Return the certificate of `method`, "norm" or "theorem", for inputs that are clipped to `x_range`."""
    predictor, sample = request.predictor.compact(), request.sample
    _check_covered(predictor, request.loss)
    assert request.loss.y_range is not None
    _check_declared("y_range", request.loss.y_range, sample.y)
    box = _box(predictor, x_range)
    _check_inputs(predictor, box, predictor.read(sample.table))
    if not isinstance(x_range, dict):
        _check_shared_ends([end for end in x_range if np.ndim(end) == 0], sample.table)
    # The model's own limits on y came from the rows, so the declared ones replace them.
    low, high = request.loss.y_range
    options = []
    for features in _confined(predictor.features, box):
        model = replace(predictor, features=features, y_low=low, y_high=high)
        errors = request.errors(model)
        empirical = sample.mean(losses_of(errors))
        for norm, gap in _gaps(model, box, method, request.risk):
            options.append((empirical + gap(n=sample.n_units), empirical, norm, gap, model, errors))
    bound, empirical, norm, gap, model, errors = min(options, key=lambda option: option[0])
    assumptions = [
        f"The {predictor.n_columns} columns, x_range and y_range were fixed before the rows were seen: "
        "nothing upstream was fitted to these rows, and the columns in use are never missing.",
        *request.repeats(),
    ]
    change = "the model with its inputs clipped to x_range, and its predictions to y_range"
    certificate = request.certificate(method, bound, model, errors, assumptions, change=change, norm=norm)
    return replace(certificate, rows_needed=_rows_needed(gap, certificate.baseline - empirical))


def _check_covered(predictor: Predictor, loss: BoundedLoss) -> None:
    """Raise `ValueError` if the proof does not cover this predictor or loss."""
    features = predictor.features
    derived = features.source[(features.period > 0) | (features.level >= 0) | features.is_flag]
    names = sorted({predictor.columns[j].name for j in derived})
    names += [x.name for x in predictor.columns if x.kind == "category" and x.name not in names]
    others = sorted(set(activation_names(predictor.network.activation)) - {"relu"})
    causes = {
        "a classifier's error rate": predictor.classes is not None,
        "the capped loss (declare y_range instead)": loss.kind == "capped",
        "a log link": predictor.family.link.takes_exposure,
        "several outputs": predictor.network.n_outputs > 1,
        f"the {' or '.join(others)} activation": bool(others),
        f"the categories, date parts or missing flags made from {names[:10]}": bool(names),
    }
    for cause, applies in causes.items():
        if applies:
            raise ValueError(f"the norm-based bounds do not cover {cause}; use method='occam' or a hold-out")


def _box(predictor: Predictor, x_range: Any) -> np.ndarray:
    """Return the lower and upper ends of `x_range`, in shape (2, columns in use)."""
    usage = f"(low, high), each a number or one per column ({predictor.n_columns}), or {{name: (low, high)}}"
    if x_range is None:
        raise ValueError(f"a norm-based bound needs x_range, known without looking at these rows: {usage}")
    try:
        if isinstance(x_range, dict):
            box = np.array([x_range[x.name] for x in predictor.columns], float).reshape(-1, 2).T
        else:
            low, high = x_range
            ends = [np.broadcast_to(np.asarray(end, float), predictor.n_columns) for end in (low, high)]
            box = np.array(ends)[:, [x.position for x in predictor.columns]]
    except KeyError as error:
        raise ValueError(f"x_range has no entry for column {error}") from None
    except (TypeError, ValueError):
        raise ValueError(f"x_range must be {usage}") from None
    if box.shape[1] != len(predictor.columns) or not (np.isfinite(box).all() and (box[0] < box[1]).all()):
        raise ValueError("x_range needs finite ends, with low < high")
    return box


def _check_inputs(predictor: Predictor, box: np.ndarray, values: Any) -> None:
    for column, ends, x in zip(predictor.columns, box.T, stored_by_column(values), strict=True):
        if np.isnan(x).any():
            raise ValueError(f"the norm-based bounds do not cover missing values, as in {column.name!r}")
        _check_declared(f"x_range for {column.name!r}", ends, x)


def _check_shared_ends(ends: list[float], table: Table) -> None:
    """Raise `ValueError` if an end shared by all columns was read off any column, used or not."""
    if not all(map(is_round, ends)):
        columns = numeric_columns(table, range(table.shape[1]))
        values = table.values(columns, [x.position for x in columns])
        _check_declared("x_range", ends, values.data if hasattr(values, "tocsr") else values)


def _check_declared(name: str, ends: Any, values: np.ndarray) -> None:
    if is_from_rows(ends, values):
        raise ValueError(
            f"{name} was taken from the very rows being certified, which voids the bound: "
            "declare it, or take it from other rows"
        )


def _confined(features: Features, box: np.ndarray) -> list[Features]:
    """Return the features of inputs clipped to the box, with and without their own narrower clips."""
    low, high = box[:, features.source]
    own = [end.clip(features.low, features.high) for end in (low, high)]
    wide = [np.where(features.is_knot, kept, end) for kept, end in zip(own, (low, high), strict=True)]
    return [
        replace(features, low=a, high=b) for a, b in ([own] if np.array_equal(own, wide) else [own, wide])
    ]


def _gaps(model: Predictor, box: np.ndarray, method: str, delta: float) -> list[tuple[float, Gap]]:
    """Return pairs of a norm and its generalisation gap. All hold at once with probability 1 - `delta`."""
    d = model.n_columns + 1  # before selection, and with the constant

    def norm(factor: int, origin: np.ndarray) -> float:
        return weighted_path_norm(fold(model, box, origin, factor), factor, collapsed=True, intercept=True)

    if method == "theorem":
        weighted = norm(3, box[0])  # the theorem's inputs lie in [0, 1]
        return [(weighted, partial(bounds.a_posteriori_gap, weighted, d=d, delta=delta))]
    # Half of delta goes to the norm whose psi holds at any depth, and the rest is spread over the depths.
    depth = len(model.network.hidden) + 1  # one more for the knots
    doubled, plain = norm(2, box.mean(axis=0)), norm(1, box.mean(axis=0))
    share = delta / (2 * depth * (depth + 1))
    return [
        (doubled, partial(bounds.sharp_gap, doubled, bounds.sharp_psi(d), delta=delta / 2)),
        (plain, partial(bounds.sharp_gap, plain, bounds.sharp_psi(d, depth), delta=share)),
    ]


def fold(model: Predictor, box: np.ndarray, origin: np.ndarray, factor: float) -> Network:
    """Return a network that has the path norm of the whole `model`, preprocessing included.

    The model is taken as a map from t = (x - origin) / (top - origin) to y rescaled to [0, 1].
    `factor` is the norm's weight for each ReLU.
    Paths only multiply, so scaling each input by its own feature's path norm counts the knots' layer exactly.
    """
    features = model.features
    (bottom, top), origin = box[:, features.source], origin[features.source]
    reach = top - origin
    varies = features.low < features.high

    def hinge(knot: np.ndarray) -> np.ndarray:
        """Return the norm of relu(x - knot) = relu(reach t + origin - knot)."""
        return factor * (reach + np.abs(origin - knot))

    # clip(x, low, high) = (low + relu(x - low), or just x if low is the box's end) - relu(x - high)
    starts_inside = (features.low > bottom) | ~varies
    mass = np.where(starts_inside, hinge(features.low), reach) + (features.high < top) * hinge(features.high)
    offset = (np.where(starts_inside, features.low, origin) - features.center) / features.scale
    weights, biases = model.network.weights, model.network.biases
    biases[0] = biases[0] + weights[0] @ offset
    weights[0] = weights[0] * varies * mass / np.abs(features.scale)
    span = model.y_high - model.y_low
    biases[-1] = (biases[-1] * model.y_scale + model.y_center - model.y_low) / span
    weights[-1] = weights[-1] * model.y_scale / span
    return model.network.with_parameters(weights, biases)


def _rows_needed(gap: Gap, room: float) -> float:
    """Return the least n at which the gap, which falls as 1 / sqrt(n), is below `room`."""
    ratio = gap(n=1) / room if room > 0 else inf
    return float(np.floor(ratio * ratio)) + 1
