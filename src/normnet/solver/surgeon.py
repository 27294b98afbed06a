"""Optimal brain surgeon (Hassibi and Stork, 1993): remove weights one by one, refitting the rest."""

import numpy as np


class Surgeon:
    """The least of a quadratic loss as ever more weights are held at zero.

    `theta` starts as the least without that, and `inverse` is the inverse of the Hessian.
    """

    def __init__(self, theta: np.ndarray, inverse: np.ndarray) -> None:
        self.theta, self._inverse, self._variances = theta.copy(), inverse, inverse.diagonal().copy()
        self._downdates, self._removed = np.empty(inverse.shape), list[int]()

    def remove(self, sizes: np.ndarray, prices: np.ndarray, surplus: float) -> np.ndarray:
        """Remove the cheapest weights until their `sizes` add up to `surplus`, and return `theta`.

        Removing weight j is worth a rise in the loss in proportion to `prices[j]`. A price of 0 keeps it.
        """
        theta, removed, prices = self.theta, self._removed, prices.copy()
        prices[removed] = 0
        while surplus > 0:
            worth = prices * self._variances / (np.square(theta) + 1e-100)
            j, k = int(worth.argmax()), len(removed)
            if worth[j] <= 0:
                break
            column = self._inverse[j] - self._downdates[:k, j] @ self._downdates[:k]
            theta -= theta[j] / column[j] * column
            self._downdates[k] = column / np.sqrt(column[j])
            self._variances -= np.square(self._downdates[k])
            prices[j], surplus = 0, surplus - sizes[j]
            removed.append(j)
        theta[removed] = 0
        return theta
