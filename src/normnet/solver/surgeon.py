"""Optimal brain surgeon (Hassibi and Stork, 1993): remove weights one by one, refitting the rest."""

import numpy as np


def remove_weights(
    theta: np.ndarray, inverse: np.ndarray, sizes: np.ndarray, prices: np.ndarray, surplus: float
) -> np.ndarray:
    """The weights at the least of a quadratic loss, given that some are zero.

    `theta` is the least without that, and `inverse` the inverse of the Hessian. Removing weight j saves
    `sizes[j]`, and is worth a rise in the loss in proportion to `prices[j]`; a price of 0 keeps it. The
    cheapest go until they add up to `surplus`.
    """
    theta, variances, prices = theta.copy(), inverse.diagonal().copy(), prices.copy()
    downdates, removed = np.empty((len(theta), len(theta))), []
    for k in range(len(theta)):
        worth = prices * variances / (np.square(theta) + 1e-100)
        j = int(worth.argmax())
        if worth[j] <= 0 or surplus <= 0:
            break
        column = inverse[j] - downdates[:k, j] @ downdates[:k]
        theta -= theta[j] / column[j] * column
        downdates[k] = column / np.sqrt(column[j])
        variances -= np.square(downdates[k])
        prices[j], surplus = 0, surplus - sizes[j]
        removed.append(j)
    theta[removed] = 0
    return theta
