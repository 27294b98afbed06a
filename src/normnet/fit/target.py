"""The target as the kernel sees it, and the way back to the user's units."""

from typing import Any, NamedTuple

import numpy as np

from normnet.solver.losses import Loss

HUBER_WIDTH = 0.5  # in robust standard deviations of y
_PILE = 0.02  # so large a share of the rows at y's least or greatest value marks it as a hard limit


class Target(NamedTuple):
    values: np.ndarray  # (n, outputs)
    loss: Loss
    output: dict[str, Any]  # the `Predictor` fields that map the network's outputs back


def learn_target(
    y: np.ndarray, weights: np.ndarray, loss: str, classes: np.ndarray | None, scale: bool
) -> Target:
    """y is (n, outputs); with `classes`, it holds each row's index among them."""
    if classes is not None:
        link = "logistic" if len(classes) == 2 else "softmax"
        indicators = y == np.arange(len(classes))[link == "logistic" :]
        return Target(indicators, Loss.named(link), {"link": link, "classes": classes})
    center = np.average(y, axis=0, weights=weights)
    if loss == "poisson":
        size = np.where((center > 0) & scale, center, 1.0)
        return Target(y / size, Loss.named(loss), {"link": "log", "y_center": np.log(size)})
    if not scale:
        return Target(y, Loss.named(loss, HUBER_WIDTH), {})
    span = np.ptp(y, axis=0)
    unit = np.where(span > 0, span, 1.0)  # squares of a huge y would overflow
    spread = unit * np.sqrt(np.average(np.square((y - center) / unit), axis=0, weights=weights))
    if loss == "huber":
        low, center, high = np.quantile(y, [0.25, 0.5, 0.75], axis=0, weights=weights, method="inverted_cdf")
        spread = np.where(high > low, (high - low) / 1.349, spread)  # 1.349: a normal's quartile range
    center, spread = np.where(span > 0, center, y[0]), np.where(span > 0, spread, 1.0)
    output = {"y_center": center, "y_scale": spread}
    for name, limit, side in (("y_low", y.min(axis=0), -1), ("y_high", y.max(axis=0), 1)):
        piled = (y == limit).sum(axis=0) >= max(5, _PILE * len(y))
        output[name] = np.where(piled, limit, side * np.inf)
    values = np.clip((y - center) / spread, -1e4, 1e4)  # only Huber's scale can be exceeded so far
    return Target(values, Loss.named(loss, HUBER_WIDTH), output)
