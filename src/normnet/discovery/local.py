"""Comparing each row only with its nearest rows, in the few inputs where the target has some shape."""

from collections.abc import Callable, Iterable
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from scipy.stats import rankdata

_NEAREST_ROWS = 10  # that a row is compared with
_NOISY_RATIO = 2.0  # times the typical local variance, beyond which a row counts less
_ROWS = 2000  # on which inputs are chosen; the canonical order is random


class Neighbours:
    """Finds the inputs in which near rows have the most similar residuals."""

    def __init__(self) -> None:
        self._means: dict[int, csr_array] = {}  # most inputs are tried for many clusters

    def closest(self, choices: Iterable[np.ndarray], residuals: np.ndarray) -> tuple[np.ndarray, float]:
        """The best of these sets of inputs, and the z-score of the likeness between near rows in it."""
        sample, scored = residuals[:_ROWS], []
        for points in choices:
            if (key := hash(points[:_ROWS].tobytes())) not in self._means:
                self._means[key] = local_means(points[:_ROWS])
            scored.append((points, likeness(sample, self._means[key] @ sample)))
        return max(scored, key=lambda x: x[1], default=(residuals[:, :0], 0.0))


def subsets(inputs: np.ndarray, sizes: Iterable[int]) -> list[np.ndarray]:
    """Every set of so many of the inputs (rows, inputs)."""
    return [inputs[:, x] for size in sizes for x in combinations(range(inputs.shape[1]), size)]


def likeness(a: np.ndarray, b: np.ndarray) -> float:
    """The correlation of two centred arrays, times the root of their rows."""
    return float(np.sum(a * b) * np.sqrt(len(a) / (np.sum(a * a) * np.sum(b * b) + 1e-300)))


def local_means(points: np.ndarray) -> csr_array:
    """The matrix that gives each row the mean of its nearest other rows."""
    n, count = len(points), min(_NEAREST_ROWS, len(points) - 1)
    points = rankdata(points, axis=0) + np.random.default_rng(0).random(points.shape)  # breaks ties
    nearest = KDTree(points).query(points, count + 1)[1][:, 1:]
    return csr_array((np.full(n * count, 1 / count), nearest.ravel(), count * np.arange(n + 1)), (n, n))


def local_contrast(points: np.ndarray, residuals: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A map of tested functions to ones that compare each row only with its nearest rows among `points`.

    That removes what is smooth there. Rows whose neighbours' residuals disagree count less, since an edge
    that no control has found passes between them.
    """
    if not points.size:
        return lambda functions: functions
    means = local_means(points)
    sizes = np.sum(means @ np.square(residuals) - np.square(means @ residuals), axis=1)
    typical = _NOISY_RATIO * np.median(sizes) + 0.1 * sizes.mean() + 1e-300
    weights = 1 / np.maximum(1, sizes / typical)[:, None] ** 2

    def contrast(functions: np.ndarray) -> np.ndarray:
        local = weights * (functions - means @ functions)
        return local - means.T @ local

    return contrast
