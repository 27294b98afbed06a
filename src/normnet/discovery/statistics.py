"""Tests of whether residuals are correlated with given functions of the columns.

Each statistic's variance is estimated twice, and the larger p-value is kept. The sandwich estimate allows
noise of any size in each row, but is far too small where a rare column happens to miss a rare class.
The estimate from a model of the noise's size is safe there.
"""

import numpy as np
from scipy.optimize import brentq, nnls
from scipy.sparse import csr_array
from scipy.special import ndtr

_OUTPUTS = 6  # principal components of the residuals that are tested, where there are many classes
_TINY = 1e-300


def chi_square_tail(statistic: float, weights: np.ndarray) -> float:
    """The chance that a weighted sum of squared standard normals exceeds `statistic`.

    It is the saddlepoint approximation in Barndorff-Nielsen's form, which stays accurate far in the tail.
    """
    largest = weights.max(initial=0)
    if largest <= _TINY or statistic <= 1e-9 * largest:
        return 1.0
    weights, x = weights[weights > 1e-9 * largest] / largest, statistic / largest
    if len(weights) == 1:
        return float(2 * ndtr(-np.sqrt(x)))
    if abs(x / weights.sum() - 1) < 1e-3:
        x = 0.999 * weights.sum()  # the formula is 0 / 0 at the mean
    t = brentq(lambda t: (weights / (1 - 2 * t * weights)).sum() - x, -len(weights) / x, 0.5 - 0.25 / x)
    w = np.sign(t) * np.sqrt(2 * t * x + np.log1p(-2 * t * weights).sum())
    v = t * np.sqrt(2 * np.square(weights / (1 - 2 * t * weights)).sum())
    return float(ndtr(-w - np.log(v / w) / w))


class Residuals:
    """A model's residuals (rows, outputs), with a model of their variances and of their ties within groups.

    `curvature` is proportional to the variance that the loss expects, `sums` adds up each group, and
    `n_fitted` counts the functions that the residuals were projected off.
    """

    def __init__(
        self,
        residuals: np.ndarray,
        curvature: np.ndarray,
        shares: np.ndarray,
        sums: csr_array | None,
        n_fitted: float,
    ) -> None:
        self.shares, self.sums = shares, sums
        self.inflation = len(shares) / max(len(shares) - n_fitted, 1)
        sizes, axes = np.linalg.eigh((residuals.T * shares) @ residuals)
        self.axes = axes[:, sizes >= 1e-9 * sizes[-1]][:, -_OUTPUTS:]
        self.values = residuals @ self.axes
        self.spreads = np.empty(self.values.shape)
        for k, (r, expected) in enumerate(zip(self.values.T, (curvature @ self.axes**2).T, strict=True)):
            # A row's weight may be its precision, or may say nothing about its noise.
            terms = np.column_stack([np.ones(len(r)), expected, expected * (shares.mean() / shares)])
            root = np.sqrt(shares / (expected + expected.mean() + _TINY))
            self.spreads[:, k] = np.sqrt(terms @ nnls(terms * root[:, None], r**2 * root)[0])
        self.correlation = 0.0  # of two rows of one group
        if sums is not None:
            r, s = shares[:, None] * self.values, shares[:, None] * self.spreads
            seen, most = (np.square(sums @ x).sum() - np.square(x).sum() for x in (r, s))
            self.correlation = float(np.clip(seen / most, 0, 1)) if most > _TINY else 0.0

    def _by_group(self, terms: np.ndarray) -> np.ndarray:
        return terms if self.sums is None else self.sums @ terms

    def _modelled(self, terms: np.ndarray) -> np.ndarray:
        """Rows whose products are the covariance of the sum of `terms` times standardised noise."""
        if not self.correlation:
            return terms
        shared = np.sqrt(self.correlation) * self._by_group(terms)
        return np.vstack([np.sqrt(1 - self.correlation) * terms, shared])

    def joint(self, functions: np.ndarray) -> float:
        """The p-value of the sum of the squared covariances of all functions with all outputs."""
        weighted = functions * self.shares[:, None]
        terms = self._by_group((weighted[:, :, None] * self.values[:, None]).reshape(len(weighted), -1))
        statistic = np.square(terms.sum(axis=0)).sum() / self.inflation
        modelled = [_spectrum(self._modelled(weighted * spread[:, None])) for spread in self.spreads.T]
        return max(chi_square_tail(statistic, x) for x in (_spectrum(terms), np.concatenate(modelled)))

    def each(self, functions: np.ndarray) -> np.ndarray:
        """A two-sided p-value for each function, with Bonferroni's correction for the outputs."""
        weighted, z = functions * self.shares[:, None], np.zeros(functions.shape[1])
        for r, spread in zip(self.values.T, self.spreads.T, strict=True):
            terms = self._by_group(weighted * r[:, None])
            variance = np.maximum(_squares(terms), _squares(self._modelled(weighted * spread[:, None])))
            z = np.maximum(z, np.abs(terms.sum(axis=0)) / np.sqrt(self.inflation * variance + _TINY))
        return np.minimum(1, 2 * self.values.shape[1] * ndtr(-z))

    def along(self, direction: np.ndarray) -> float:
        """The one-sided p-value of the residuals' covariance with a direction (rows, outputs)."""
        weighted = (direction @ self.axes) * self.shares[:, None]
        terms = self._by_group((weighted * self.values).sum(axis=1))
        variance = max(terms @ terms, _squares(self._modelled(weighted * self.spreads)).sum())
        return float(ndtr(-terms.sum() / np.sqrt(self.inflation * variance))) if variance > _TINY else 1.0


def _squares(terms: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", terms, terms)


def _spectrum(terms: np.ndarray) -> np.ndarray:
    """The eigenvalues of the terms' sum of outer products."""
    return np.linalg.eigvalsh(terms.T @ terms if len(terms) > terms.shape[1] else terms @ terms.T)
