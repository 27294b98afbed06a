"""How strongly the rows say that each term of an additive model is needed."""

import numpy as np

from normnet.solver.additive_state import AdditiveState
from normnet.solver.curve_prior import SIZE_CHANCES, SIZES

_DRAWS = 48  # of random signs, which measure how alike a group's rows are in each input to about 20%


def log_bayes_factors(state: AdditiveState, groups: np.ndarray | None) -> np.ndarray:
    """Each term's log Bayes factor (1 + inputs, folds) at its first input, and -inf elsewhere.

    The other terms are held as fitted. The prior of the term's size is a fixed mixture of wide range.
    """
    z, starts, term, information = state.z_scores(), state.starts, state.term, state.information
    totals = np.add.reduceat(information, starts)[term] + 1e-300
    # Only the differences between levels count, and an effect is spread over them all.
    root = np.sqrt(information)[:, :, None] * state.is_level[:, None, None]
    z -= root * np.add.reduceat(root * z, starts)[term] / totals[:, :, None]
    counts = np.bincount(term)[term, None]
    shape = np.where(state.is_level[:, None], np.sqrt(counts) * information / totals, 1.0)
    if state.curve_prior is not None:
        state.curve_prior.basis.scatter(state.curve_prior.basis.spectrum[:, :, None] ** 0.75, shape)
    squares = np.square(z).sum(axis=2) / (1 if groups is None else _design_effects(state, groups))
    total = -np.inf
    for size, chance in zip(SIZES, SIZE_CHANCES, strict=True):
        variance = size * shape
        each = squares * variance / (1 + variance) - state.n_scores * state.not_shared * np.log1p(variance)
        total = np.logaddexp(total, np.add.reduceat(each, starts) / 2 + np.log(chance))
    evidence = np.full(information.shape, -np.inf)
    evidence[starts] = total
    return evidence


def _design_effects(state: AdditiveState, groups: np.ndarray) -> np.ndarray:
    """How many times larger each z-score's variance is, because the rows of a group share an effect.

    That effect's variance is taken at the constant model. The fitted one may have absorbed it.
    """
    _, unit = np.unique(groups, return_inverse=True)
    effects, rng = np.ones(state.information.shape), np.random.default_rng(0)
    signs = rng.choice(np.array([-1, 1], np.float32), (unit.max() + 1, _DRAWS))
    for f, dispersion in enumerate(state.dispersion):
        slopes, curvature = (x[:, f].astype(np.float64) for x in state.at_constant)
        pairs = [
            sum(np.square(np.bincount(unit, column)).sum() - column @ column for column in x.T)
            for x in (slopes, curvature)
        ]
        if min(pairs) <= 0:
            continue
        weights = state.curvature[:, f].mean(axis=1)
        sums = state.from_inputs(state.sums(weights[:, None] * signs[unit]))
        alone = state.information[:, f] * (weights @ weights) / weights.sum() * state.not_shared[:, 0]
        shared = np.maximum(np.square(sums).mean(axis=1) - alone, 0) * pairs[0] / pairs[1]
        effects[:, f] += shared / (dispersion * state.information[:, f] * state.not_shared[:, 0] + 1e-300)
    return effects
