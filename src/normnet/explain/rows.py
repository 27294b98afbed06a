"""The weights and offsets that come with rows, checked; and samples of rows."""

from typing import Any

import numpy as np

from normnet.checks import check_weights
from normnet.model import Predictor


def weights_and_offset(
    predictor: Predictor, n_rows: int, sample_weight: Any, offset: Any
) -> tuple[np.ndarray, np.ndarray]:
    """The rows' weights, and their offset as a matrix, which is 0 for a model without one.

    A row of zero exposure says nothing about a model, so it gets a weight and an offset of 0.
    """
    weights, offset = check_weights(sample_weight, n_rows), predictor.read_offset(offset, n_rows)
    if offset is None:
        return weights, np.zeros((n_rows, 1))
    is_exposed = np.isfinite(offset).all(axis=1)
    return weights * is_exposed, np.where(is_exposed[:, None], offset, 0.0)


def scores_without_offset(predictor: Predictor, values: Any) -> np.ndarray:
    """The predictor's scores for rows as it reads them, before any offset is added."""
    return predictor.scores(values, 0.0 if predictor.has_offset else None)


def sample_rows(weights: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `most` of the rows that have weight, in a fixed random order, and weights that sum to 1."""
    if not len(weights):
        raise ValueError("X has no rows")
    rows = np.random.default_rng(0).permutation(np.flatnonzero(weights))[:most]
    return rows, weights[rows] / weights[rows].sum()
