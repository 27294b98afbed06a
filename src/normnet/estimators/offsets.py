"""The offsets that `fit` is given, checked against the targets."""

from typing import Any

import numpy as np

from normnet.model.families import Family, Logistic
from normnet.model.predictor import offset_matrix

_NEGLIGIBLE = 30.0  # an exposure whose logarithm is so far below the least other one stands in for zero


def read_offsets(
    offset: Any, y: np.ndarray, weights: np.ndarray, family: Family | None, n_outputs: int
) -> tuple[np.ndarray | None, np.ndarray]:
    """Return finite offsets (rows, 1 or outputs), and the weights with 0 for the rows of zero exposure.

    Under a log link an offset of -inf is a zero exposure, which says nothing if nothing was observed.
    """
    if offset is None:
        return None, weights
    family = family or Logistic()
    offsets = offset_matrix(offset, len(weights), family.n_targets(n_outputs), family.link)
    unexposed = offsets == -np.inf
    if not unexposed.any():
        return offsets, weights
    observed = y.reshape(len(y), -1)
    impossible = unexposed & (observed > 0) & (weights[:, None] > 0)
    if impossible.any():
        row, k = np.argwhere(impossible)[0]
        raise ValueError(
            f"row {row} (from 0) has a zero exposure (an offset of -inf) but y = {observed[row, k]:g}, "
            "which no rate explains: correct its exposure, or leave it out"
        )
    return np.maximum(offsets, offsets[~unexposed].min() - _NEGLIGIBLE), weights * ~unexposed.all(axis=1)
