"""Ridge regression on the direct inputs, solved exactly: the additive solver's preconditioner for them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg import lapack

_LARGEST = 1500  # a larger matrix takes longer to factorise than the steps that it would save
_FLAT = 1e9  # a prior so much wider than a lone column's standard error, squared, hardly shrinks
_CELLS = 1 << 23  # of a tall matrix that are sampled
_BLOCK = 1024  # columns of a wide matrix that are centred at a time


class Ridge:
    """Solves (X' diag(curvature) X + diag(1 / variance)) u = g, for prior variances that change.

    It factorises whichever of X'X and XX' is smaller. If that is large, or larger than a sparse X, it uses
    the diagonal alone, and conjugate gradients do the rest. The intercept is X's implicit first column.
    """

    def __init__(self, X: Any, curvature: np.ndarray) -> None:
        self._total, rows = curvature.sum(), np.flatnonzero(curvature)
        self._gram = self._wide = None
        self._mean = np.zeros(X.shape[1])
        is_sparse = hasattr(X, "tocsr")
        if min(len(rows), X.shape[1]) > _LARGEST or (is_sparse and X.shape[1] ** 2 > X.nnz):
            self.diagonal = curvature @ (X * X)
        elif is_sparse:
            self._mean = curvature @ X / self._total
            self._gram = (X.T @ (X * curvature[:, None])).toarray()
            self._gram -= self._total * np.outer(self._mean, self._mean)
            self.diagonal = self._gram.diagonal().clip(0)
        elif X.shape[1] > len(rows):
            self._wide, self._relative = _Centred(X, curvature), np.zeros(0)
            self._mean, self.diagonal = self._wide.mean, self._wide.squares()
        else:
            rows = rows[: max(_CELLS // max(X.shape[1], 1), 8 * X.shape[1])]
            share, Z = curvature[rows] / curvature[rows].sum(), X[rows].astype(np.float64)
            self._mean = share @ Z
            Z -= self._mean
            Z *= np.sqrt(self._total * share)[:, None]
            self._gram = Z.T @ Z
            self.diagonal = self._gram.diagonal()

    @property
    def cost(self) -> int:
        """The multiplications that a change of `relative` takes."""
        return 0 if self._wide is None else len(self._mean) * len(self._wide.rows) ** 2

    def set_prior(self, relative: np.ndarray, scale: float) -> np.ndarray:
        """Set the variances to `relative * scale`, and return each coefficient's degrees of freedom."""
        self._variance = variance = relative * scale
        alone = self.diagonal * variance
        if self._gram is not None:
            root = np.sqrt(variance)
            self._inverse_root = _inverse_root(self._gram * root * root[:, None])
            return 1 - np.square(self._inverse_root).sum(axis=0)
        if self._wide is None:
            return alone / (1 + alone)
        changed = not np.array_equal(relative, self._relative)
        if changed:
            self._relative, self._kernel = relative, self._wide.kernel(relative)
            self._kernel[np.diag_indices(len(self._kernel))] *= 1 + 1e-5  # beyond the products' rounding
        self._inverse_root = _inverse_root(self._kernel * scale)
        freedom = len(self._kernel) - np.square(self._inverse_root).sum()
        if changed:  # the total is exact for every scale; its split is estimated from random projections
            probes = np.random.default_rng(0).standard_normal((64, len(self._kernel))) @ self._inverse_root
            self._split = relative * np.square(self._wide.transposed_times(probes.T)).sum(axis=1)
        return np.minimum(freedom * self._split / max(self._split.sum(), 1e-300), 1)

    def least_squares(self, slopes: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The slopes without any penalty, and their variances per unit of noise; None if X is wide or large.

        `gradient` is the loss's at the given `slopes`, with the intercept's first.
        """
        if self._gram is None:
            return None
        root = np.sqrt(_FLAT * (self.diagonal > 1e-9 * self._total) / (self.diagonal + 1e-100))[:, None]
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
        elif self._wide is None:
            slopes = variance * centred / (1 + self.diagonal[:, None] * variance)
        else:
            dual = self._inverse_root @ self._wide.times(variance * centred)
            slopes = variance * (centred - self._wide.transposed_times(self._inverse_root.T @ dual))
        return np.vstack([gradient[0] / self._total - self._mean @ slopes, slopes])


class _Centred:
    """The rows of X that have curvature, centred and times its root. X is shared, and not copied."""

    def __init__(self, X: np.ndarray, curvature: np.ndarray) -> None:
        self._X, self.rows = X, np.flatnonzero(curvature)
        self._root = np.sqrt(curvature[self.rows]).astype(X.dtype)[:, None]
        self.mean = (curvature / curvature.sum()).astype(X.dtype) @ X

    def _blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        for start in range(0, len(self.mean), _BLOCK):
            columns = np.s_[start : start + _BLOCK]
            yield columns, (self._X[self.rows, columns] - self.mean[columns]) * self._root

    def squares(self) -> np.ndarray:
        """Each column's sum of squares."""
        return np.concatenate([np.einsum("ij,ij->j", block, block) for _, block in self._blocks()])

    def kernel(self, variances: np.ndarray) -> np.ndarray:
        """The rows' inner products, in which each column counts by its variance."""
        kernel = np.zeros((len(self.rows), len(self.rows)))
        for columns, block in self._blocks():
            block *= np.sqrt(variances[columns]).astype(block.dtype)
            kernel += block @ block.T
        return kernel

    def times(self, vectors: np.ndarray) -> np.ndarray:
        vectors = vectors.astype(self._X.dtype)
        return self._root * ((self._X @ vectors)[self.rows] - self.mean @ vectors)

    def transposed_times(self, vectors: np.ndarray) -> np.ndarray:
        spread = np.zeros((len(self._X), vectors.shape[1]), self._X.dtype)
        spread[self.rows] = self._root * vectors
        return (spread.T @ self._X).T - np.outer(self.mean, spread.sum(axis=0))


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    """The inverse of the lower Cholesky factor of `matrix` + I. `matrix` is overwritten."""
    if not len(matrix):
        return matrix
    diagonal = np.diag_indices(len(matrix))
    matrix[diagonal] = 1 + matrix[diagonal] * (1 + 1e-12)  # collinear columns stay invertible at any variance
    return lapack.dtrtri(lapack.dpotrf(matrix, lower=True)[0], lower=True)[0]
