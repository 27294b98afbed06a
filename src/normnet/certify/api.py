"""Certify a predictor, a bare network or an array of losses."""

from typing import Any

from normnet.certify.calibration import Calibration
from normnet.certify.certificate import Certificate
from normnet.certify.training import TrainingRows
from normnet.network import Network
from normnet.predictor import Predictor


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
    raise NotImplementedError


def calibrate(
    model: Predictor | Network, X: Any, y: Any, *, groups: Any = None, training: TrainingRows | None = None
) -> Calibration:
    raise NotImplementedError
