"""The target as the solvers see it, and the way back to the user's units."""

from typing import Any, NamedTuple

import numpy as np

from normnet.model.families import Family, Logistic, Softmax

_NORMAL_QUARTILES = 1.349  # the distance between a normal distribution's quartiles


class Target(NamedTuple):
    values: np.ndarray  # (n, outputs)
    family: Family
    output: dict[str, Any]  # the `Predictor` fields that map the network's outputs back
    offsets: np.ndarray | None = None  # like `values`, on the scale of the network's outputs
    error_unit: float = 1.0  # turns `family.error` into the user's units


def learn_target(
    y: np.ndarray,
    offsets: np.ndarray | None,
    weights: np.ndarray,
    family: Family | None,
    classes: np.ndarray | None,
    standardize: bool,
) -> Target:
    """y is (n, outputs); with `classes`, it holds each row's index among them."""
    if family is None:
        assert classes is not None
        indicators = y == np.arange(len(classes))
        if len(classes) == 2:
            return Target(indicators[:, 1:], Logistic(), {"classes": classes}, offsets)
        return Target(indicators, Softmax(), {"classes": classes}, offsets)
    y = np.broadcast_to(y, (len(y), family.n_scores(y.shape[1])))
    if not standardize:
        return Target(y, family, {}, offsets)
    if family.link.takes_exposure:
        mean = np.average(y, axis=0, weights=weights)
        size = np.where(mean > 0, mean, 1.0)
        middle = 0.0 if offsets is None else np.average(offsets, axis=0, weights=weights)
        centred = None if offsets is None else offsets - middle
        return Target(y / size, family, {"y_center": np.log(size) - middle}, centred, family.error_unit(size))
    return _standardised(y if offsets is None else y - offsets, weights, family, limited=offsets is None)


def _standardised(y: np.ndarray, weights: np.ndarray, family: Family, limited: bool) -> Target:
    """y less its centre and over its spread. If `limited`, predictions stop at 0 if that is y's least."""
    center, span = np.average(y, axis=0, weights=weights), np.ptp(y, axis=0)
    unit = np.where(span > 0, span, 1.0)  # squares of a huge y would overflow
    spread = unit * np.sqrt(np.average(np.square((y - center) / unit), axis=0, weights=weights))
    if family.is_robust:
        low, center, high = np.quantile(y, [0.25, 0.5, 0.75], axis=0, weights=weights, method="inverted_cdf")
        spread = np.where(high > low, (high - low) / _NORMAL_QUARTILES, spread)
    center, spread = np.where(span > 0, center, y[0]), np.where(span > 0, spread, 1.0)
    floor = np.where((y.min(axis=0) == 0) & limited, 0.0, -np.inf)
    output = {"y_center": center, "y_scale": spread, "y_low": floor}
    values = np.clip((y - center) / spread, -1e4, 1e4)  # only a robust scale can be exceeded so far
    return Target(values, family, output, None, family.error_unit(spread))
