"""Certificates from rows that played no part in making the predictor."""

from math import isclose

import numpy as np

from normnet.certify.certificate import Certificate
from normnet.certify.inequalities import HOLD_OUT_BOUNDS
from normnet.certify.loss import BoundedLoss, is_from_rows, is_round, losses_of
from normnet.certify.request import Request
from normnet.certify.training import TrainingRows
from normnet.certify.weighted import WEIGHTED_BOUNDS


def certify_held_out(request: Request, method: str, training: TrainingRows | None) -> Certificate:
    """Return the certificate that `method` gives on the request's held-out rows."""
    sample, loss, method = request.sample, request.loss, _choose(request, method)
    model = loss.confine(request.predictor)
    errors = request.errors(model)

    def prove(errors: np.ndarray) -> float:
        losses = sample.per_unit(losses_of(errors))
        if request.max_weight is None:
            return HOLD_OUT_BOUNDS[method](losses, request.risk)
        return WEIGHTED_BOUNDS[method](losses, request.unit_weights, request.risk)

    # The given scale stays among those proved, because a declared one can match the rows' by chance.
    bound, scales = prove(errors), _scales_from_training(loss, sample.y, training)
    for scale in scales:
        # For every c, min(e^2/c^2, 1) <= max(1, scale^2/c^2) min(e^2/scale^2, 1), and clipping helps.
        ratio = scale / loss.scale
        bound = max(bound, prove(request.errors(request.predictor) / ratio) * max(1.0, ratio) ** 2)
    assumptions = [
        f"These {request.units} played no part in making the model: not in cleaning, imputing, scaling, "
        "choosing columns, tuning or stopping, here or upstream.",
        _single_use(request, is_converted=bool(scales)),
    ]
    if training is not None and training.has_repeats and sample.groups is None:
        assumptions.append(
            "Rows that repeat, as some training rows do, do so by chance. If they are copies, a random split "
            "puts them on both sides: remove the copies first, or split by them and pass groups=."
        )
    change = "" if model is request.predictor else "the model with its predictions clipped to y's range"
    constant = prove(request.constant_errors)
    return request.certificate(
        method, bound, model, errors, assumptions, change=change, baseline_bound=constant
    )


def _choose(request: Request, method: str) -> str:
    """Return the bound that `method` names, or raise `ValueError` if it does not cover these losses."""
    sample, is_weighted = request.sample, request.max_weight is not None
    is_binary = request.loss.kind == "error" and sample.n_units == sample.n_rows and not is_weighted
    if method == "holdout":
        return "binomial" if is_binary else "betting"
    if is_weighted and method not in WEIGHTED_BOUNDS:
        raise ValueError(f"method {method!r} takes no sample_weight; use one of {list(WEIGHTED_BOUNDS)}")
    if method == "binomial" and not is_binary:
        raise ValueError("the binomial bound is for a classifier without groups; use method='betting'")
    return method


def _single_use(request: Request, is_converted: bool) -> str:
    """Return the assumption that nothing was chosen by looking at the certified rows."""
    scale = {"capped": ", the cap", "range": ", y's range"}.get(request.loss.kind, "")
    tries = "this is not the best of several tries on them"
    if request.candidates > 1:
        tries = f"at most {request.candidates} such certificates were tried on them"
    fixed = f"and the kind of bound were fixed before these rows were seen, and {tries}."
    if not is_converted:
        return f"The model{scale} {fixed}"
    if request.loss.kind == "range":
        return (
            f"The model, any end of y's range that no row reaches, {fixed} An end that a row reaches may "
            "have come from these rows, so the bound was also proved at the training rows' end and converted."
        )
    return (
        f"The model {fixed} The loss's scale visibly came from these rows, so the bound was proved "
        "at the training rows' scale and converted."
    )


def _scales_from_training(loss: BoundedLoss, y: np.ndarray, training: TrainingRows | None) -> set[float]:
    """Return the scales that the training targets give, if the loss's own may have come from `y`.

    A loss that depends on the certified rows voids a hold-out bound. A bound at a scale that does not
    depend on them can be converted to it. Raise `ValueError` if that is needed and no such scale is known.
    """
    if loss.kind in ("error", "fitted"):
        return set()
    if loss.y_range is None:
        name, scales = "cap", _caps_from_training(loss.scale, y, training)
        is_computed = bool(scales) and not is_round(loss.scale)
    else:
        name, is_computed = "y_range", is_from_rows(loss.y_range, y)
        scales = {width * y.shape[1] ** 0.5 for width in _widths_from_training(loss.y_range, y, training)}
    scales = {scale for scale in scales if 0 < scale < np.inf}
    if is_computed and not scales:
        raise ValueError(
            f"{name} was computed from the very rows being certified, which voids the bound: "
            "declare it, or take it from the training rows"
        )
    return scales


def _widths_from_training(
    y_range: tuple[float, float], y: np.ndarray, training: TrainingRows | None
) -> set[float]:
    """Return the widths of `y_range` with one or both ends that `y` reaches moved to the training rows'."""
    (low, high), reached = y_range, (y_range[0] == y.min(), y_range[1] == y.max())
    if training is None or not any(reached):
        return set()
    if training.y_ends is None:
        return {training.y_width}
    widths = set()
    if reached[0]:
        widths.add(high - training.y_ends.min())
    if reached[1]:
        widths.add(training.y_ends.max() - low)
    if all(reached):
        widths.add(training.y_width)
    return widths


def _caps_from_training(cap: float, y: np.ndarray, training: TrainingRows | None) -> set[float]:
    """Return the training rows' value of each statistic of `y` that `cap` equals: 0 if it is unknown."""
    caps = set()
    with np.errstate(all="ignore"):
        # A round multiple of the standard deviation, by either convention.
        for multiple in cap / y.std() * np.sqrt([1, 1 - 1 / y.size]):
            if 0 < multiple < np.inf and is_round(multiple, 2):
                caps.add(float(f"{multiple:.2g}") * (training.y_spread if training else 0))
        if isclose(cap, np.ptp(y)):
            caps.add(training.y_width if training else 0)
    if isclose(cap, np.abs(y).max()):
        caps.add(0 if training is None or training.y_ends is None else np.abs(training.y_ends).max())
    return caps
