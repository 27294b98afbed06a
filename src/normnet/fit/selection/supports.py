"""The candidate sets of columns, from the fewest to all of them."""

import numpy as np
from scipy.special import gammaln

from normnet.fit import policy
from normnet.fit.additive import Additive
from normnet.fit.data import Data
from normnet.fit.selection.concave import concave_selection, universal_threshold
from normnet.fit.selection.elimination import eliminate
from normnet.fit.validation import Validation, dispersion


def offered(data: Data) -> np.ndarray:
    """The columns to choose from."""
    given = data.settings.columns
    return data.usable if given is None else data.with_groups(given)


def within_limit(data: Data, columns: np.ndarray) -> np.ndarray:
    """These columns, or the best `max_features` of them."""
    limit = data.settings.max_features
    return columns if limit is None else eliminate(data, columns, limit)


def selected(data: Data) -> list[np.ndarray]:
    """The columns that a concave penalty keeps, and those with their runners-up; none if selection is off."""
    if not data.settings.selects or data.settings.columns is not None:
        return []
    found = concave_selection(data, universal_threshold(data), policy.selection_effort(data))
    return [found.columns, found.with_runners_up]


def evident(validation: Validation, additive: Additive) -> np.ndarray:
    """The forced columns, and those for which the folds' additive models have clear evidence.

    Held-out losses are a blunt test of a weak effect. The evidence is discounted by how much smaller the
    noise looks in a model's own rows than in the held-out ones.
    """
    target, evidence = validation.data.scaled.target, []
    for k, fold in enumerate(validation.folds):
        rows = np.flatnonzero(fold.train.weights)[: policy.MOST_VALIDATION_ROWS]
        own, new = (
            dispersion(target.family, target.values[x], additive.fit.scores[x, k], weights)
            for x, weights in ((rows, fold.train.weights[rows]), (fold.held_out, fold.weights))
        )
        evidence.append(additive.evidence(k) * np.clip(own / max(new, 1e-300), 1e-300, 1))
    clear = np.log(len(offered(validation.data))) + policy.CLEAR_EVIDENCE
    return validation.data.with_groups(np.flatnonzero(np.mean(evidence, axis=0) > clear))


def fewer_columns(
    data: Data, sets: list[np.ndarray], sure: np.ndarray, every: np.ndarray
) -> list[np.ndarray]:
    """The nested sets with the `sure` columns added, if they still leave out enough of `every`."""
    supports = [every]
    for columns in reversed(sets):
        columns = data.with_groups(np.union1d(columns, sure))
        if 0 < len(columns) <= policy.FEWER_COLUMNS * len(supports[0]):
            supports.insert(0, columns)
    return supports[:-1]


def first_alike(
    data: Data, validation: Validation, scores: list[np.ndarray], sizes: list[int], n_sure: int
) -> int:
    """The one rule for the support: the first of these models that validates about as well as the best.

    They read ever more columns, and each pays for the choice of its `sizes[i]` columns.
    """
    losses, share = validation.compared([*scores, validation.constant])
    means, constant = losses[:-1] @ share, losses[-1] @ share
    unit = validation.dispersion(scores[int(means.argmin())]) / data.n_effective
    means += unit * _naming(data, np.array(sizes), n_sure)
    best = int(means.argmin())
    errors = np.array([validation.standard_error(own - losses[best], share) for own in losses[:-1]])
    material = policy.ALIKE_GAIN * np.sqrt(means[best] * max(constant - means[best], 0))
    allowed = np.clip(policy.ALIKE_ERRORS * errors, policy.NEGLIGIBLE * material, material)
    return int(np.argmax(means <= means[best] + np.maximum(allowed, policy.NO_LOSS * constant)))


def trust(data: Data, validation: Validation, scores: np.ndarray, size: int) -> float:
    """The share of a model's gain over a constant that is beyond what tuning could gain by chance.

    The model is shrunk to that share, so that a doubtful one does little harm whether it is real or not.
    """
    (own, constant), share = validation.compared([scores, validation.constant])
    unit = validation.dispersion(scores) / data.n_effective  # the loss of one log likelihood
    gain = (constant - own) @ share - unit * _naming(data, np.array(size), 0)
    repeats = data.n**2 / (data.n_independent * len(validation.rows))  # of each independent, held-out row
    error = validation.standard_error(constant - own, share)
    chance = min(policy.EMPTY_ERRORS * error, policy.EMPTY_EVIDENCE * unit * repeats)
    chance = max(chance, policy.NO_LOSS * (constant @ share))
    return float(1 - chance / gain) if gain > chance else 0.0


def _naming(data: Data, sizes: np.ndarray, n_sure: int) -> np.ndarray:
    """The log likelihood of naming a set among all of its size. The sure columns would be in any.

    Selection saw the held-out rows too, and this is about the most that it gains on them by chance.
    """
    d, free = len(offered(data)) - n_sure, np.maximum(sizes - n_sure, 0)
    return gammaln(d + 1) - gammaln(free + 1) - gammaln(d - free + 1)
