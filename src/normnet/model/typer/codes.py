"""Whether whole numbers are codes, such as a school's or a patient's, going by the target. A heuristic."""

from functools import cached_property

import numpy as np

_LEAST_VALUES = 50  # a number's knots can give fewer values an effect each
_CLEARLY = 6.0  # standard errors by which neighbouring values' targets must differ more than chance allows
_UNORDERED = 0.7  # the share of the variance between the values that their order must leave unexplained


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

        It compares the squared steps between neighbours' mean targets with the variance within a value, and
        with the variance between all values.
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
    unordered = (steps.mean() - within) / (2 * precision.mean())
    between = (counts @ np.square(means - ranks.mean()) - (k - 1) * within) / n
    return bool(unordered > _UNORDERED * between)
