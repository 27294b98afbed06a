"""Certify a predictor, a bare network or an array of losses."""

from typing import Any

from normnet.certify.certificate import Certificate
from normnet.certify.checks import count, probability, unit_losses
from normnet.certify.holdout import certify_held_out
from normnet.certify.inequalities import HOLD_OUT_BOUNDS
from normnet.certify.loss import BoundedLoss
from normnet.certify.request import Request
from normnet.certify.sample import Sample, as_predictor, group_means, read_groups
from normnet.certify.training import TrainingRows
from normnet.model import Predictor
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
    training: TrainingRows | None = None,
    alternatives: tuple[Predictor, ...] = (),
) -> Certificate:
    """Bound the expected loss on new rows, with probability 1 - `delta` over the rows X, y.

    Parameters
    ----------
    model : a predictor, or a bare network as a regression on X's columns.
    method : on held-out rows, "betting", "kl", "bernstein" or "binomial"; "holdout" is "binomial" for a
        classifier without groups, else "betting". On the training rows, "occam" (about a compressed
        model), "norm", or "theorem" (the residual paper's Theorem 2.11).
    y_range, cap : a regression needs one: the (low, high) that y can never leave, or the size at which an
        error stops counting.
    x_range : for "norm" and "theorem": (low, high), each a number or one per column, or {name: (low, high)}.
    groups : a label per row. Groups are then the independent draws, and the bound is on their mean loss.
    candidates : how many certificates (models, methods, caps) are tried on these rows. Each gets that share
        of `delta`, so the best of them is valid.
    sample_weight : always refused; these bounds are for unweighted draws.
    training : what the fit remembered, to refuse its rows as a hold-out.
    alternatives : more predictors of the same table for Occam's search to start from.
    """
    if method not in METHODS:
        raise ValueError(f"method must be one of {list(METHODS)}, not {method!r}")
    if sample_weight is not None:
        raise ValueError("weighted rows are not independent draws, so no bound here takes sample_weight")
    if x_range is not None and method not in _BY_NORM:
        raise ValueError(f"x_range is for the methods {list(_BY_NORM)}, not {method!r}")
    predictor = as_predictor(model)
    loss, sample = BoundedLoss.of(predictor, y_range, cap), Sample.of(predictor, X, y, groups)
    request = Request(predictor, sample, loss, probability("delta", delta), count("candidates", candidates))
    loss.check_targets(sample.y)
    if training is not None:
        training.check(predictor, sample, held_out=method in _HELD_OUT)
    if method in _HELD_OUT:
        return certify_held_out(request, method, training)
    # Imported here, so that a process that only predicts does not pay for them.
    if method == "occam":
        from normnet.certify.occam.search import certify_by_occam

        return certify_by_occam(request, alternatives)
    from normnet.certify.norm_based import certify_by_norm

    return certify_by_norm(request, method, x_range)


def risk_bound(
    losses: Any, *, method: str = "betting", delta: float = 0.05, groups: Any = None, candidates: int = 1
) -> float:
    """Bound the mean of any model's held-out `losses`, which lie in [0, 1]. The rest is as in `certify`."""
    if method not in HOLD_OUT_BOUNDS:
        raise ValueError(f"method must be one of {list(HOLD_OUT_BOUNDS)}, not {method!r}")
    z = unit_losses(losses)
    if groups is not None:
        index, names = read_groups(groups, len(z))
        if method == "binomial" and len(names) < len(z):
            raise ValueError("a group's mean loss is not 0 or 1, as the binomial bound needs")
        z = group_means(z, index)
    return HOLD_OUT_BOUNDS[method](z, probability("delta", delta) / count("candidates", candidates))
