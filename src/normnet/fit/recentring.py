"""The last shift of a model's intercept, and the least rate that it predicts under a log link."""

from dataclasses import replace

import numpy as np

from normnet.fit import policy
from normnet.fit.data import Data
from normnet.model import Predictor


def recentred(data: Data, predictor: Predictor) -> Predictor:
    """With the intercept at which the predictions are at their level on the training rows.

    Pruning and stacking move it a little, and a class's rate or a portfolio's total should be right. A
    quantile only ever moves outwards, since new rows pass it at least as often as the training rows do.
    """
    target, family = data.fitted.target, predictor.family
    if family.is_censored or (family.link.has_unit and not family.quantiles):
        return predictor
    scores = data.outputs(predictor) * (predictor.y_scale if family.has_labels else 1)
    offsets = np.broadcast_to(0.0, scores.shape) if target.offsets is None else target.offsets
    scores += offsets
    least = np.full(scores.shape[1], -np.inf)
    if family.link.takes_exposure and data.settings.teaches:
        outputs = zip(target.values.T, scores.T, offsets.T, strict=True)
        least = np.array([_least_score(*own, data.weights) for own in outputs])
    if family.quantiles:
        shift = family.best_constant(target.values, data.weights, scores)
        shift = np.where(shift * (np.array(family.quantiles) - 0.5) >= 0, shift, 0)
    else:
        shift = _shift_to_total(data, predictor, scores, least + offsets) / predictor.y_scale
    if family.link.takes_exposure:
        # A few rows that are predicted far too high can make up the total, and must not drag the rest down.
        best = family.best_constant(target.values, data.weights, np.maximum(scores + shift, least + offsets))
        shift += np.maximum(0, best - policy.MOST_INTERCEPT_DROP)
        # Unless training rows pass the limit, a falling trend may go on beyond them.
        is_passed = (scores - offsets).min(axis=0) + shift < least
        predictor = replace(predictor, y_low=np.where(is_passed, least + predictor.y_center, -np.inf))
    network = predictor.network
    biases = [*network.biases[:-1], network.biases[-1] + shift]
    return replace(predictor, network=network.with_parameters(network.weights, biases))


def _least_score(y: np.ndarray, scores: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> float:
    """The log rate of a few events in the whole table, or -inf unless some targets are 0 and some are not.

    In a region whose rows are all 0 the best score is minus infinity, though events may only be rare there.
    """
    total = weights @ y
    if y.all() or not total:
        return -np.inf
    log_rates = scores - offsets
    unseen = policy.UNSEEN_EVENTS * _event_size(y, scores, log_rates, weights) + 1e-300
    unseen = unseen * total / (unseen + total)  # always less than the total, however few the events
    # A misfit inflates an event's size, so the limit stays within what the rows of lowest rate have shown.
    rank = np.unique(log_rates, return_inverse=True)[1]
    observed, exposure = (np.bincount(rank, weights * x).cumsum() for x in (y, np.exp(offsets)))
    lowest_observed = np.min(observed[observed > 0] / exposure[observed > 0])
    return float(np.log(min(unseen / exposure[-1], lowest_observed)))


def _event_size(y: np.ndarray, scores: np.ndarray, log_rates: np.ndarray, weights: np.ndarray) -> float:
    """The median squared residual over its target, among the positive rows with the lowest rates.

    That is about the whole of a rare claim, and of the order of 1 for a Poisson count, however large.
    """
    is_event = weights * y > 0
    low = is_event & (log_rates <= np.sort(log_rates[is_event])[: policy.SIZING_EVENTS][-1])
    return float(np.median(weights[low] * np.square(y[low] - np.exp(scores[low])) / y[low]))


def _shift_to_total(data: Data, predictor: Predictor, scores: np.ndarray, least: np.ndarray) -> np.ndarray:
    link, observed = predictor.family.link, data.weights @ data.fitted.target.values
    # Labels that the model separates say nothing about its intercept, so there near is enough.
    shift, tolerance = np.zeros(scores.shape[1]), 0.003 if data.classifies else 1e-9
    for _ in range(30):
        expected = link.mean(np.maximum(scores + shift, least))
        if np.all(np.abs(observed - data.weights @ expected) <= tolerance * observed):
            break
        shift += link.step_to_total(observed, expected, data.weights)
    return shift
