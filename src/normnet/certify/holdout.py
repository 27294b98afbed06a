"""Certificates from rows that played no part in making the predictor."""

import numpy as np

from normnet.certify.certificate import Certificate
from normnet.certify.checks import is_from_rows, is_round
from normnet.certify.inequalities import HOLD_OUT_BOUNDS
from normnet.certify.loss import BoundedLoss, losses_of
from normnet.certify.request import Request
from normnet.certify.training import TrainingRows


def certify_held_out(request: Request, method: str, training: TrainingRows | None) -> Certificate:
    sample, loss = request.sample, request.loss
    is_binary = loss.kind == "error" and sample.n_units == sample.n_rows
    if method == "holdout":
        method = "binomial" if is_binary else "betting"
    if method == "binomial" and not is_binary:
        raise ValueError("the binomial bound is for a classifier without groups; use method='betting'")
    model = loss.confine(request.predictor)
    errors = request.errors(model)

    def prove(errors: np.ndarray) -> float:
        return HOLD_OUT_BOUNDS[method](sample.per_unit(losses_of(errors)), request.risk)

    bound, anchor = prove(errors), _scale_from_training(loss, sample.y, training)
    if anchor is not None:
        # For every c, min(e^2/c^2, 1) <= max(1, anchor^2/c^2) min(e^2/anchor^2, 1), and clipping helps.
        ratio = anchor / loss.scale
        converted = prove(request.errors(request.predictor) / ratio) * max(1.0, ratio) ** 2
        bound = max(bound, converted)  # a declared scale can match the rows' by chance, so both must hold
    assumptions = [
        f"These {request.units} played no part in making the model: not in cleaning, imputing, scaling, "
        "choosing columns, tuning or stopping, here or upstream.",
        _single_use(request, is_converted=anchor is not None),
    ]
    change = "" if model is request.predictor else "the model with its predictions clipped to y's range"
    return request.certificate(method, bound, model, errors, assumptions, change=change)


def _single_use(request: Request, is_converted: bool) -> str:
    scale = {"error": "", "capped": ", the cap", "range": ", y's range"}[request.loss.kind]
    tries = "this is not the best of several tries on them"
    if request.candidates > 1:
        tries = f"at most {request.candidates} such certificates were tried on them"
    fixed = f"and the kind of bound were fixed before these rows were seen, and {tries}."
    if is_converted:
        return (
            f"The model {fixed} The loss's scale visibly came from these rows, so the bound was proved "
            "at the training rows' scale and converted."
        )
    return f"The model{scale} {fixed}"


def _scale_from_training(loss: BoundedLoss, y: np.ndarray, training: TrainingRows | None) -> float | None:
    """If the cap or range visibly came from the certified targets, its like from the training targets.

    A loss that depends on the rows voids a hold-out bound. The bound at a scale that does not converts to it.
    """
    if loss.kind == "capped":
        multiple = None if is_round(loss.scale) else _multiple_of_spread(loss.scale, y)
        if multiple is None:
            return None
        name, anchor = "cap", multiple * (training.y_spread if training else 0)
    elif is_from_rows(loss.y_range, y):
        name, anchor = "y_range", training.y_width * y.shape[1] ** 0.5 if training else 0
    else:
        return None
    if not 0 < anchor < np.inf:
        raise ValueError(
            f"{name} was computed from the very rows being certified, which voids the bound: "
            "declare it, or take it from the training rows"
        )
    return anchor


def _multiple_of_spread(cap: float, y: np.ndarray) -> float | None:
    """The round number that cap / y.std() is, if any, by either convention for a standard deviation."""
    with np.errstate(all="ignore"):
        multiples = cap / y.std() * np.sqrt([1, 1 - 1 / y.size])
    return next((float(f"{m:.2g}") for m in multiples if 0 < m < np.inf and is_round(m, 2)), None)
