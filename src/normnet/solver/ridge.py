"""Ridge regression on the direct inputs, solved exactly: the additive solver's preconditioner for them."""

from typing import Any

import numpy as np
from scipy.linalg import lapack

_LARGEST = 1500  # a larger matrix takes longer to factorise than the steps that it would save
_FLAT = 1e9  # a prior so much wider than a lone column's standard error, squared, hardly shrinks
_CELLS = 1 << 23  # of a tall matrix that are sampled


class Ridge:
    """Solves (X' diag(curvature) X + diag(1 / variance)) u = g, for prior variances that change.

    It factorises whichever of X'X and XX' is smaller. If both are large, or X is sparse, it uses the
    diagonal alone, and conjugate gradients do the rest. The intercept is X's implicit first column.
    """

    def __init__(self, X: Any, curvature: np.ndarray) -> None:
        self._total, rows = curvature.sum(), np.flatnonzero(curvature)
        self._gram = self._rows = None
        self._mean = np.zeros(X.shape[1])
        if hasattr(X, "tocsr") or min(len(rows), X.shape[1]) > _LARGEST:
            self._diagonal = curvature @ (X * X)
            return
        rows = rows[: max(_CELLS // max(X.shape[1], 1), 8 * min(X.shape[1], _LARGEST))]
        share = curvature[rows] / curvature[rows].sum()
        wide = X.shape[1] > len(rows)
        Z = X[rows].astype(X.dtype if wide else np.float64, copy=False)
        self._mean = share.astype(Z.dtype) @ Z
        Z -= self._mean
        Z *= np.sqrt(self._total * share)[:, None]
        self._diagonal = np.einsum("ij,ij->j", Z, Z)
        self._rows, self._gram = (Z, None) if wide else (None, Z.T @ Z)
        self._relative = np.zeros(0)

    @property
    def cost(self) -> int:
        """The multiplications that a change of `relative` takes."""
        return 0 if self._rows is None else self._rows.size * len(self._rows)

    def set_prior(self, relative: np.ndarray, scale: float) -> np.ndarray:
        """Set the variances to `relative * scale`, and return each coefficient's degrees of freedom."""
        self._variance = variance = relative * scale
        alone = self._diagonal * variance
        if self._gram is not None:
            root = np.sqrt(variance)
            self._inverse_root = _inverse_root(self._gram * root * root[:, None])
            return 1 - np.square(self._inverse_root).sum(axis=0)
        if self._rows is None:
            return alone / (1 + alone)
        changed = not np.array_equal(relative, self._relative)
        if changed:
            scaled = self._rows * np.sqrt(relative).astype(self._rows.dtype)
            self._relative, self._kernel = relative, (scaled @ scaled.T).astype(np.float64)
            self._kernel[np.diag_indices(len(scaled))] *= 1 + 1e-5  # beyond the products' rounding
        self._inverse_root = _inverse_root(self._kernel * scale)
        freedom = len(self._kernel) - np.square(self._inverse_root).sum()
        if changed:  # the total is exact for every scale; its split is estimated from random projections
            probes = np.random.default_rng(0).standard_normal((64, len(self._kernel))) @ self._inverse_root
            self._split = relative * np.square(probes.astype(self._rows.dtype) @ self._rows).sum(axis=0)
        return np.minimum(freedom * self._split / max(self._split.sum(), 1e-300), 1)

    def least_squares(self, slopes: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The slopes without any penalty, and their variances per unit of noise; None if X is wide or large.

        `gradient` is the loss's at the given `slopes`, with the intercept's first.
        """
        if self._gram is None:
            return None
        root = np.sqrt(_FLAT * (self._diagonal > 1e-9 * self._total) / (self._diagonal + 1e-100))[:, None]
        inverse_root = _inverse_root(self._gram * root * root.T) * root.T
        moments = self._gram @ slopes - (gradient[1:] - self._mean[:, None] * gradient[0])
        return inverse_root.T @ (inverse_root @ moments), np.square(inverse_root).sum(axis=0)

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        """u for each column of `gradient`, whose first row is the intercept's."""
        variance = self._variance[:, None]
        centred = gradient[1:] - self._mean[:, None] * gradient[0]
        if self._gram is not None:
            root = np.sqrt(variance)
            slopes = root * (self._inverse_root.T @ (self._inverse_root @ (root * centred)))
        elif self._rows is None:
            slopes = variance * centred / (1 + self._diagonal[:, None] * variance)
        else:
            dual = self._inverse_root @ (self._rows @ (variance * centred).astype(self._rows.dtype))
            slopes = variance * (
                centred - self._rows.T @ (self._inverse_root.T @ dual).astype(self._rows.dtype)
            )
        return np.vstack([gradient[0] / self._total - self._mean @ slopes, slopes])


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    """The inverse of the lower Cholesky factor of `matrix` + I. `matrix` is overwritten."""
    if not len(matrix):
        return matrix
    diagonal = np.diag_indices(len(matrix))
    matrix[diagonal] = 1 + matrix[diagonal] * (1 + 1e-12)  # collinear columns stay invertible at any variance
    return lapack.dtrtri(lapack.dpotrf(matrix, lower=True)[0], lower=True)[0]
