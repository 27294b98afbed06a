"""Predicting for an estimator, which may hand a large batch to the compiled forward pass."""

import sys
from typing import Any

import numpy as np

from normnet.model import Predictor

# NumPy predicts so many rows in about the time that it takes to load the kernel, or Numba and the kernel.
_ROWS_TO_LOAD_KERNEL, _ROWS_TO_LOAD_NUMBA = 20_000, 100_000


def response(predictor: Predictor, X: Any, offset: Any = None) -> np.ndarray:
    """Return predictions (n, outputs) or probabilities (n, classes) for a table, by the faster route."""
    values = predictor.read(X)
    enough = _ROWS_TO_LOAD_KERNEL if "numba" in sys.modules else _ROWS_TO_LOAD_NUMBA
    if values.shape[0] >= enough and isinstance(values, np.ndarray):
        from normnet.solver import inference

        if inference.is_faster(predictor):
            offset = predictor.read_offset(offset, len(values))
            outputs = inference.network_outputs(predictor, values)
            return predictor.response(predictor.scores_from(outputs, offset))
    return predictor.response(predictor.scores(values, offset))
