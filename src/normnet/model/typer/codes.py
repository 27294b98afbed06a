"""Whether whole numbers are codes, such as a school's or a patient's, going by the target. A heuristic."""

from functools import cached_property

import numpy as np

_LEAST_VALUES = 50  # a number's knots can give fewer values an effect each
_CLEARLY = 6.0  # standard errors by which neighbouring values' targets must differ more than chance allows
_ORDERED = 0.2  # the most of the variance between the values that their order may predict
_REACHES = (2, 8, 32)  # neighbours on each side that a value's target is predicted from
_UNLIKE_PAIRS = 0.25  # the share of a number's pairs of rows that another column must split to be a witness
_KEPT_COVARIANCE = 1 / 3  # the least share of their targets' covariance that those pairs must still have


class CodeTest:
    """Tests columns against one target `y`, of which only the ranks matter.

    A quantity that is taken for codes loses only what its order explains, which the test keeps small.
    """

    def __init__(self, y: np.ndarray, groups: np.ndarray | None = None) -> None:
        self._y, self._groups = y, groups

    @cached_property
    def _ranks(self) -> np.ndarray:
        _, index, counts = np.unique(self._y, return_inverse=True, return_counts=True)
        return (counts.cumsum() - counts / 2)[index] / len(index)

    def finds_codes(self, values: np.ndarray) -> bool:
        """Whether rows with the same whole number share a target, and rows with neighbouring numbers do not.

        The steps between neighbours' mean targets must be clearly larger than the variance within a value
        explains, and the numbers' order must predict little of those means.
        """
        known = ~np.isnan(values)
        if (values[known] != values[known].round()).any():
            return False
        different, level = np.unique(values[known], return_inverse=True)
        k = len(different)
        if k < _LEAST_VALUES or len(level) < 2 * k:
            return False
        ranks = self._ranks[known]
        if self._groups is not None:  # one patient's rows share a target anyway, so they count once
            pairs, pair = np.unique(self._groups[known] * k + level, return_inverse=True)
            level, ranks = pairs % k, np.bincount(pair, ranks) / np.bincount(pair)
        return len(level) >= 2 * k and _order_hardly_matters(level, ranks)

    def is_explained(self, values: np.ndarray, other: np.ndarray, has_labels: bool) -> bool:
        """Whether another column shows that rows with the same number agree for some other reason.

        Rows of one age may agree only because some are one patient's. Then those that differ in sex do not.
        A shop's floor area needs no labels if the other column `has_labels` for the shops.
        """
        known = ~np.isnan(values)
        level, cell = (np.unique(x[known], return_inverse=True)[1] for x in (values, other))
        both = np.unique(cell * len(level) + level, return_inverse=True)[1]
        ranks = self._ranks[known] - self._ranks[known].mean()
        same, alike, same_other, every = (_pairs(keys, ranks) for keys in (level, both, cell, 0 * cell))
        unlike, unrelated = same - alike, every - same_other - same + alike
        if unlike[1] < _UNLIKE_PAIRS * same[1]:
            return has_labels and alike[1] == same_other[1]
        return unlike[0] / unlike[1] - unrelated[0] / unrelated[1] < _KEPT_COVARIANCE * same[0] / same[1]


def _pairs(keys: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Over the pairs of rows with the same key: the sum of their ranks' products, and their count."""
    return np.array([np.square(np.bincount(keys, x)).sum() - x @ x for x in (ranks, np.ones(len(keys)))])


def _order_hardly_matters(level: np.ndarray, ranks: np.ndarray) -> bool:
    counts = np.bincount(level)
    k, n = len(counts), len(level)
    means = np.bincount(level, ranks) / counts
    within = np.square(ranks - means[level]).sum() / (n - k)
    precision = 1 / (1 / counts[1:] + 1 / counts[:-1])
    steps = precision * np.square(np.diff(means))  # by chance, each is `within` on average
    # The median ignores the few large steps that a threshold makes. That of a chi-squared is 0.455.
    if np.median(steps) / 0.455 <= within * (1 + _CLEARLY * np.sqrt(6 / k + 2 / (n - k))):
        return False
    return _predicted_by_order(means - ranks.mean(), counts) < _ORDERED


def _predicted_by_order(means: np.ndarray, counts: np.ndarray) -> float:
    """The share of the centred means' variance that the other values predict, by a line or a running mean."""
    k = len(means)
    place = np.arange(k) - np.average(np.arange(k), weights=counts)
    leverage = counts * place**2 / (counts @ place**2)
    errors = [(means - place * (counts @ (place * means)) / (counts @ place**2)) / (1 - leverage)]
    for reach in _REACHES:
        others = np.append(np.ones(reach), [0, *np.ones(reach)])
        totals, sizes = (np.convolve(x, others)[reach:-reach] for x in (counts * means, counts))
        errors.append(means - totals / sizes)
    return float(1 - min(counts @ np.square(x) for x in errors) / (counts @ np.square(means)))
