"""Upper bounds on a weighted mean loss, E[w z] / E[w], for losses z and weights w that lie in [0, 1].

The weighted mean is q exactly when the mean of q + w (z - q) is q, and that variable lies in [0, 1].
So each bound returns the least q from which an unweighted test rejects that mean.
"""

from math import log

import numpy as np

from normnet.certify.inequalities import FEW_RUNS, MAX_BET, kl, least, shuffled


def weighted_occam_bound(empirical: float, mean_weight: float, n: int, bits: float, delta: float) -> float:
    """Return `occam_bound` for an observed weighted mean loss, on n rows of this mean weight."""
    divergence = (bits * log(2) - log(delta)) / n
    return least(lambda q: kl(q - mean_weight * (q - empirical), q) > divergence, empirical)


def weighted_kl_bound(losses: np.ndarray, weights: np.ndarray, delta: float) -> float:
    """Return Hoeffding's relative-entropy bound on the weighted mean of held-out losses."""
    empirical = min(1.0, float(np.average(losses, weights=weights)))
    return weighted_occam_bound(empirical, float(weights.mean()), len(losses), 0, delta)


def weighted_betting_bound(losses: np.ndarray, weights: np.ndarray, delta: float) -> float:
    """Return the betting bound on the weighted mean of held-out losses, which may come sorted."""
    products = losses * weights
    order = shuffled(products)
    z, w, goal = losses[order], weights[order], -log(delta)
    # The bets of `bet_in_order`, from the weighted mean and variance of the earlier rows.
    means = (0.5 * w[0] + (w * z).cumsum()) / np.maximum(w[0] + w.cumsum(), 1e-300)
    variances = (0.25 + np.square(w * (z - means)).cumsum()) / np.arange(2, len(z) + 2)
    stakes = w * np.minimum(MAX_BET, np.sqrt(2 * goal / len(z) / np.append(0.25, variances[:-1])))
    empirical = min(1.0, float(np.average(losses, weights=weights)))
    bound = least(lambda q: np.log1p(stakes * (q - z)).cumsum().max() >= goal, empirical)
    if np.count_nonzero(np.diff(products)) < FEW_RUNS:  # too few checksums to seed a random order
        return max(bound, weighted_kl_bound(losses, weights, delta))
    return bound


WEIGHTED_BOUNDS = {"betting": weighted_betting_bound, "kl": weighted_kl_bound}
