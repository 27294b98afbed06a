"""The regression of a cluster's functions on the other columns, which leaves what is the cluster's own."""

from typing import NamedTuple

import numpy as np

from normnet.discovery.bases import DEGREE, Bases, polynomials, standardised
from normnet.solver.compiled import entry

_PENALTY = 1.0  # times the largest correlation that noise would have with any column
_SWEEPS, _TOLERANCE = 200, 1e-4
_LEAST_SPREAD = 0.03  # the least spread that the penalty assumes, so that an exact fit is still penalised
_FACTORS = 6  # of the closest columns, and as many that affect the target, whose products are tried
_LEVEL_MEANS_Z = 3.0  # standard deviations above chance from which a long category's means are removed


def _descend(gram: np.ndarray, slopes: np.ndarray, penalty: float, coefficients: np.ndarray) -> None:
    """The scaled lasso by coordinate descent, for responses of variance 1 and predictors of variance 0 or 1.

    `slopes` (responses, predictors) starts as their correlations, and `coefficients` as zeros. Each
    response's threshold is `penalty` times the spread of its residuals. Both arrays are overwritten.
    """
    for r in range(slopes.shape[0]):
        variance = 1.0
        for _ in range(_SWEEPS):
            threshold, largest = penalty * max(np.sqrt(max(variance, 0.0)), _LEAST_SPREAD), 0.0
            for k in range(slopes.shape[1]):
                free = coefficients[r, k] + slopes[r, k]
                step = np.sign(free) * max(abs(free) - threshold, 0.0) - coefficients[r, k]
                if step != 0:
                    variance += step * (step - 2 * slopes[r, k])
                    coefficients[r, k] += step
                    largest = max(largest, abs(step))
                    for i in range(slopes.shape[1]):
                        slopes[r, i] -= step * gram[k, i]
            if largest < _TOLERANCE:
                break


_compiled_descend = entry(_descend, announce=False)


def scaled_lasso(X: np.ndarray, Y: np.ndarray, shares: np.ndarray, penalty: float) -> np.ndarray:
    """The coefficients (predictors, responses) of standardised Y on standardised X, with rows' `shares`."""
    weighted = X.T * shares
    coefficients = np.zeros((Y.shape[1], X.shape[1]))
    _compiled_descend(weighted @ X, np.ascontiguousarray((weighted @ Y).T), penalty, coefficients)
    return coefficients.T


class Conditioning(NamedTuple):
    """What the other columns say about one cluster."""

    predictors: np.ndarray  # (rows, count), standardised
    columns: np.ndarray  # that each predictor is a function of, or -1 if it has several
    products: np.ndarray  # those predictors that are products of two columns
    categories: list[np.ndarray]  # the codes of the other categories that have more levels than dummies
    expected: np.ndarray  # the prediction of the cluster's first function; all 0 if there is none
    shares: np.ndarray
    penalty: float

    @classmethod
    def of(
        cls, bases: Bases, cluster: np.ndarray, first: np.ndarray, near: np.ndarray, selected: np.ndarray
    ) -> "Conditioning":
        """From the cluster's `first` function, the main functions `near` it, and the target's columns."""
        penalty = _PENALTY * np.sqrt(2 * np.log(max(len(bases), 2)) / bases.data.n_effective)
        closest = np.array(list(dict.fromkeys(bases.column[near].tolist())), np.int64)
        factors = np.union1d(closest[:_FACTORS], selected[~np.isin(selected, cluster)][:_FACTORS])
        products, shares = _products(bases, factors, first), bases.shares
        X = np.hstack([bases.main[near].T, products])
        expected = X @ scaled_lasso(X, first[:, None], shares, penalty)[:, 0]
        # If a column is near a sum of others, then its curves are near curves of that sum.
        curves = polynomials(expected, shares, DEGREE)[:, 1:]
        columns = np.append(bases.column[near], np.full(products.shape[1] + curves.shape[1], -1))
        categories = [codes for k, codes in bases.long_codes.items() if k not in cluster]
        return cls(np.hstack([X, curves]), columns, products, categories, expected, shares, penalty)

    def residuals(self, functions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The standardised functions less their predictions, and the columns that those predictions use."""
        functions = standardised(functions, self.shares)
        coefficients = scaled_lasso(self.predictors, functions, self.shares, self.penalty)
        used = self.columns[coefficients.any(axis=1)]
        residuals = functions - self.predictors @ coefficients
        for codes in self.categories:
            for k in range(residuals.shape[1]):
                residuals[:, k] -= _level_means(residuals[:, k], codes, self.shares)
        return residuals, np.unique(used[used >= 0])

    def donors(self, rows: np.ndarray, count: int) -> np.ndarray:
        """For each of `rows`, `count` others of them where much the same is expected of the cluster.

        The result is (count, rows), and holds places in `rows`.
        """
        order = np.argsort(self.expected[rows], kind="stable")
        shifts = np.array([-1, 1] * count)[:count] * (1 + np.arange(count) // 2)
        places = np.arange(len(rows)) + shifts[:, None]
        places = np.where((places < 0) | (places >= len(rows)), places - 2 * shifts[:, None], places)
        donors = np.empty_like(places)
        donors[:, order] = order[places.clip(0, len(rows) - 1)]
        return donors


def _products(bases: Bases, factors: np.ndarray, first: np.ndarray) -> np.ndarray:
    """The standardised products of two of the `factors` that correlate with `first` more than by chance."""
    lines, shares = bases.main[bases.starts[factors]].astype(np.float64), bases.shares
    covariances = (lines * (shares * first)) @ lines.T
    variances = (np.square(lines) * np.square(shares * first)) @ np.square(lines).T
    chance = 2 * np.log(2 + len(factors) ** 2 / 2)
    left, right = np.nonzero(np.triu(np.square(covariances) > chance * variances, 1))
    return standardised((lines[left] * lines[right]).T, shares)


def _level_means(x: np.ndarray, codes: np.ndarray, shares: np.ndarray) -> np.ndarray | float:
    """For each row, the mean of x in its level; or 0 if those means differ no more than by chance."""
    sums, masses = np.bincount(codes, shares * x), np.bincount(codes, shares)
    by_chance = (shares @ np.square(x)) * np.bincount(codes, np.square(shares)) / masses
    if np.sum(sums**2 / masses - by_chance) <= _LEVEL_MEANS_Z * np.sqrt(2) * np.linalg.norm(by_chance):
        return 0.0
    return (sums / masses)[codes]
