"""Predicting that hands a large batch to the compiled forward pass."""

import sys
from typing import Any

import numpy as np

from normnet.model import Predictor
from normnet.model.compact import CompactValues

# NumPy predicts so many rows in about the time that it takes to load the kernel, or Numba and the kernel.
_ROWS_TO_LOAD_KERNEL, _ROWS_TO_LOAD_NUMBA = 20_000, 100_000
_ROWS_TO_CALL_KERNEL = 4000  # and these in the time that it takes to lay out a model for the kernel


def response(predictor: Predictor, X: Any, offset: Any = None) -> np.ndarray:
    """Return predictions (n, outputs) or probabilities (n, classes) for a table, by the faster route."""
    return respond(predictor, predictor.read(X, compact=True), offset)


def respond(predictor: Predictor, values: Any, offset: Any = None, n_rows: int = 0) -> np.ndarray:
    """The same for the numbers that `read` gives. They may be one block of at least `n_rows` rows."""
    enough, n = _ROWS_TO_LOAD_KERNEL if "numba" in sys.modules else _ROWS_TO_LOAD_NUMBA, values.shape[0]
    if max(n, n_rows) >= enough and n >= _ROWS_TO_CALL_KERNEL and not hasattr(values, "tocsr"):
        from normnet.solver import inference

        if inference.is_faster(predictor):
            offset = predictor.read_offset(offset, n)
            outputs = inference.network_outputs(predictor, values)
            return predictor.response(predictor.scores_from(outputs, offset))
    values = values[:] if isinstance(values, CompactValues) else values
    return predictor.response(predictor.scores(values, offset))
