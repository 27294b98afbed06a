"""The candidate sets of columns, from the fewest to all of them."""

import numpy as np
from joblib import delayed

from normnet.fit import policy
from normnet.fit.additive import Additive
from normnet.fit.data import Data
from normnet.fit.selection.concave import concave_selection, universal_threshold
from normnet.fit.selection.elimination import eliminate
from normnet.fit.validation import Validation, dispersion
from normnet.solver.parallel import run_jobs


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
    rows, effort = data.n_trimmed, policy.selection_effort(data)
    found = concave_selection(data, universal_threshold(data, min(rows, data.n_independent)), effort)
    if data.groups is None or data.n_independent >= rows:
        return [found.columns, found.with_runners_up]
    # A column that varies within groups has nearly the evidence of their rows.
    within = concave_selection(data, universal_threshold(data, rows), effort)
    return [found.columns, np.union1d(found.with_runners_up, within.columns)]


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
    return validation.data.with_groups(np.flatnonzero(np.median(evidence, axis=0) > clear))


def fewer_columns(
    data: Data, folds: list[Data], sets: list[np.ndarray], sure: np.ndarray, every: np.ndarray
) -> list[list[np.ndarray]]:
    """The nested `sets` that leave out enough of `every`, each on all rows and then as each fold finds it.

    A fold selects on its own rows, since the held-out ones would flatter a set that they helped to choose.
    """

    def completed(own: list[np.ndarray]) -> list[np.ndarray]:
        """With the `sure` columns added. The next wider set stands in for an empty one."""
        found = [every]
        for columns in reversed(own):
            columns = data.with_groups(np.union1d(columns, sure))
            found.insert(0, columns if len(columns) else found[0])
        return found[:-1]

    sets, kept, size = completed(sets), list[int](), len(every)
    for i, columns in reversed(list(enumerate(sets))):
        if len(columns) <= policy.FEWER_COLUMNS * size:
            kept, size = [i, *kept], len(columns)
    jobs = [delayed(selected)(fold) for fold in folds if kept]
    by_fold = [completed(own) for own in run_jobs(jobs, data.settings.n_jobs)]
    return [[own[i] for own in (sets, *by_fold)] for i in kept]


def first_alike(validation: Validation, scores: list[np.ndarray], n_members: list[int]) -> int:
    """The one rule for the support: the first of these ever wider sums that is about as good as the best.

    A member's weight was fitted to the held-out rows, so it costs one log likelihood, by Akaike's criterion.
    """
    losses, share = validation.compared([*scores, validation.constant])
    means, constant = losses[:-1] @ share, losses[-1] @ share
    means += np.array(n_members) * validation.dispersion(scores[int(means.argmin())]) / len(validation.rows)
    best = int(means.argmin())
    errors = np.array([validation.standard_error(own - losses[best], share) for own in losses[:-1]])
    material = policy.ALIKE_GAIN * np.sqrt(means[best] * max(constant - means[best], 0))
    allowed = np.clip(policy.ALIKE_ERRORS * errors, policy.NEGLIGIBLE * material, material)
    return int(np.argmax(means <= means[best] + np.maximum(allowed, policy.NO_LOSS * constant)))


def trust(data: Data, validation: Validation, scores: np.ndarray) -> float:
    """The share of a model's gain over a constant that is beyond what tuning could gain by chance.

    The model is shrunk to that share, so that a doubtful one does little harm whether it is real or not.
    """
    (own, constant), share = validation.compared([scores, validation.constant])
    unit = validation.dispersion(scores) / data.n_trimmed  # the loss of one log likelihood
    gain = (constant - own) @ share
    repeats = data.n**2 / (data.n_independent * len(validation.rows))  # of each independent, held-out row
    error = validation.standard_error(constant - own, share)
    chance = min(policy.EMPTY_ERRORS * error, policy.EMPTY_EVIDENCE * unit * repeats)
    chance = max(chance, policy.NO_LOSS * (constant @ share))
    return float(1 - chance / gain) if gain > chance else 0.0
