"""Whether whole numbers are codes, such as a school's or a patient's, going by the target. A heuristic."""

import numpy as np

_LEAST_VALUES = 50  # a number's knots can give fewer values an effect each
_CLEARLY = 6.0  # standard errors by which neighbouring values' targets must differ more than chance allows
_UNORDERED = 0.7  # the share of the variance between the values that their order must leave unexplained


def act_as_codes(values: np.ndarray, y: np.ndarray) -> bool:
    """Whether rows with the same whole number share a target, while rows with neighbouring numbers do not.

    It compares the squared steps between neighbours' mean targets with the variance within a value, and
    with the variance between all values. `y` holds numbers, of which only the ranks matter.
    """
    from scipy.stats import rankdata

    known = ~np.isnan(values)
    different, level, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    k, n = len(different), len(level)
    if k < _LEAST_VALUES or n < 2 * k or (different % 1).any():
        return False
    ranks = rankdata(y[known]) / n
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
