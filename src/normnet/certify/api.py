"""Certify a predictor, a bare network or an array of losses."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from normnet.certify.certificate import Certificate, Figures
from normnet.certify.holdout import certify_held_out
from normnet.certify.inequalities import HOLD_OUT_BOUNDS, unit_losses
from normnet.certify.loss import BoundedLoss, has_own_loss, is_from_rows
from normnet.certify.request import Request
from normnet.certify.sample import as_predictor
from normnet.certify.training import TrainingRows, check_rows
from normnet.checks import check_number, check_probability
from normnet.model import LabelledRows, Predictor
from normnet.model.labelled import group_means, read_groups
from normnet.network import Network

_HELD_OUT = ("holdout", *HOLD_OUT_BOUNDS)
_BY_NORM = ("norm", "theorem")
METHODS = (*_HELD_OUT, "occam", *_BY_NORM)


def certify(
    model: Predictor | Network,
    X: Any,
    y: Any,
    *,
    method: str = "holdout",
    delta: float = 0.05,
    y_range: Any = None,
    cap: float | None = None,
    x_range: Any = None,
    groups: Any = None,
    candidates: int = 1,
    sample_weight: Any = None,
    max_weight: float | None = None,
    offset: Any = None,
    training: TrainingRows | None = None,
    alternatives: tuple[Predictor, ...] = (),
) -> Certificate:
    """Bound a model's expected loss on new rows, with probability 1 - `delta` over the rows X, y.

    Parameters
    ----------
    model : Predictor or network
        A bare network is a regression on the columns of X.
    X, y : table and targets
        Rows that played no part in making the model, or the training rows if `method` says so.
    method : str, default "holdout"
        On held-out rows: "betting", "kl", "bernstein" or "binomial". "holdout" is "binomial" for a
        classifier without groups or weights, and otherwise "betting". On the training rows: "occam" (which
        is about a smaller stand-in), "norm", or "theorem" (the residual paper's Theorem 2.11).
    delta : float, default 0.05
        The probability that the bound fails.
    y_range : (float, float), optional
        The limits that y can never leave. A regression of the squared or Huber loss needs this or `cap`.
    cap : float, optional
        The size above which an error counts no more.
    x_range : tuple or dict, optional
        For "norm" and "theorem": (low, high), each a number or one per column, or {name: (low, high)}.
    groups : array-like, optional
        A label per row. Groups are then the independent draws, and the bound is on their mean loss.
    candidates : int, default 1
        How many certificates (models, methods, caps) are tried on these rows. Each gets that share of
        `delta`, so the best of them is valid.
    sample_weight : array-like, optional
        A weight per row. The bound is then on the weighted mean loss, and needs `max_weight`.
    max_weight : float, optional
        The largest weight that any row can have, known without looking at these rows.
    offset : array-like, optional
        The rows' offsets, on the link's scale, if the model was fitted with one.
    training : TrainingRows, optional
        What the fit remembered, so that its rows are refused as a hold-out.
    alternatives : tuple of Predictor, optional
        More predictors of the same table for Occam's search to start from.

    Returns
    -------
    Certificate

    Examples
    --------
    >>> from normnet import PlainNetwork
    >>> certificate = certify(PlainNetwork([[[2.0]]]), [[0], [1]] * 50, [1, 1] * 50, cap=4)
    >>> certificate.in_units(certificate.empirical)
    1.0
    """
    if method not in METHODS:
        raise ValueError(f"method must be one of {list(METHODS)}, not {method!r}")
    if x_range is not None and method not in _BY_NORM:
        raise ValueError(f"x_range is for the methods {list(_BY_NORM)}, not {method!r}")
    predictor = as_predictor(model)
    fitted = None
    if method in _HELD_OUT and training is not None and training.loss_cap and has_own_loss(predictor.family):
        fitted = BoundedLoss("fitted", training.loss_cap, family=predictor.family)
    if fitted is None or y_range is not None or cap is not None:
        _check_family(predictor, method, y_range)
    loss = BoundedLoss.of(predictor, y_range, cap, fitted)
    sample = LabelledRows.of(X, y, sample_weight, groups).coded(predictor)
    if max_weight is None and sample.weights is not None and np.ptp(sample.weights) == 0:
        sample = replace(sample, weights=None)  # only the ratios of weights matter
    if sample.weights is not None and method in _BY_NORM:
        raise ValueError("the norm-based bounds do not cover sample_weight; use method='occam' or a hold-out")
    max_weight = _largest_weight(max_weight, sample.weights)
    delta, candidates = (
        check_probability("delta", delta),
        int(check_number("candidates", candidates, 1, whole=True)),
    )
    request = Request(predictor, sample, loss, delta, candidates, max_weight, offset)
    loss.check_targets(sample.y)
    check_rows(predictor, sample, training, held_out=method in _HELD_OUT)
    if method in _HELD_OUT:
        certificate = certify_held_out(request, method, training)
        if fitted is None or loss is fitted:
            return certificate
        request = replace(request, predictor=certificate.model, loss=fitted)
        other = certify_held_out(request, "betting" if method == "binomial" else method, training)
        return replace(certificate, fitted=Figures(*(getattr(other, name) for name in Figures._fields)))
    # Imported here, so that a process that only predicts does not pay for them.
    if method == "occam":
        from normnet.certify.occam.search import certify_by_occam

        return certify_by_occam(request, alternatives)
    from normnet.certify.norm_based import certify_by_norm

    return certify_by_norm(request, method, x_range)


def risk_bound(
    losses: Any, *, method: str = "betting", delta: float = 0.05, groups: Any = None, candidates: int = 1
) -> float:
    """Bound the expected loss of any model from its losses on held-out rows.

    Parameters
    ----------
    losses : array-like
        A loss in [0, 1] for each row.
    method : {"betting", "kl", "bernstein", "binomial"}, default "betting"
        The bound to use.
    delta, groups, candidates
        As in `certify`.

    Returns
    -------
    float

    Examples
    --------
    >>> round(risk_bound([0] * 100, method="binomial"), 3)
    0.03
    """
    if method not in HOLD_OUT_BOUNDS:
        raise ValueError(f"method must be one of {list(HOLD_OUT_BOUNDS)}, not {method!r}")
    z = unit_losses(losses)
    if groups is not None:
        index, names = read_groups(groups, len(z))
        if method == "binomial" and len(names) < len(z):
            raise ValueError("a group's mean loss is not 0 or 1, as the binomial bound needs")
        z = group_means(z, index)
    return HOLD_OUT_BOUNDS[method](
        z, check_probability("delta", delta) / int(check_number("candidates", candidates, 1, whole=True))
    )


def _check_family(predictor: Predictor, method: str, y_range: Any) -> None:
    """Raise `ValueError` if no proof covers this method for a model with quantiles or an offset."""
    if len(predictor.family.quantiles) > 1:
        raise ValueError(
            "a cap or y_range bounds the error of one prediction, and this model gives several quantiles; "
            "certify held-out rows without either for their pinball loss, or calibrate intervals"
        )
    if method not in _HELD_OUT:
        if predictor.family.quantiles:
            raise ValueError(
                f"method {method!r} is about the squared error of a model of the mean, and not about a "
                "quantile: certify or calibrate on held-out rows"
            )
        if predictor.has_offset:
            raise ValueError(
                f"method {method!r} covers only functions of the columns, and an offset is not one: "
                "certify on held-out rows"
            )
    if predictor.has_offset and y_range is not None and predictor.classes is None:
        raise ValueError("an offset can take a prediction outside any y_range: use cap= instead")


def _largest_weight(max_weight: Any, weights: np.ndarray | None) -> float | None:
    """Return the checked `max_weight`, or None if there are no weights."""
    if weights is None:
        if max_weight is not None:
            raise ValueError("max_weight is the limit of sample_weight, which was not given")
        return None
    if max_weight is None:
        raise ValueError(
            "sample_weight needs max_weight=, the largest weight that any row can have: without a limit, "
            "a row too rare to have been seen could outweigh all the others"
        )
    if not isinstance(max_weight, Real) or not weights.max() <= float(max_weight) < np.inf:
        raise ValueError(
            f"max_weight must be a finite number that no weight exceeds, but it is {max_weight!r} and "
            f"sample_weight reaches {weights.max():g}"
        )
    if is_from_rows([float(max_weight)], weights):
        raise ValueError(
            "max_weight was taken from the very rows being certified, which voids the bound: "
            "declare a limit that no row's weight can exceed"
        )
    return float(max_weight)
