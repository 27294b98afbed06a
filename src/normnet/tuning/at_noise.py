"""alpha="noise": set the penalty at the estimated effective noise, with no validation."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from joblib import delayed

from normnet.losses import LOGISTIC, SOFTMAX
from normnet.solver.parallel import run_jobs
from normnet.solver.search import with_constant
from normnet.tuning import capacity, screening
from normnet.tuning.data import Data
from normnet.tuning.noise import critical_strengths
from normnet.tuning.permutation import permutation_test
from normnet.tuning.plan import Plan
from normnet.tuning.selection import CONVEX_SHARE, concave_selection, least_threshold, with_companions
from normnet.tuning.settings import Recipe
from normnet.tuning.supports import offered, within_limit
from normnet.tuning.training import Fit, nothing_learnt, shape_for

# One ReLU unit of an input has 0.58 of its spread, but the network can also use the input whole.
_MARGIN = 1 / 0.58
_PRICE = 3.0  # of a weight in deviance: above Akaike's 2, since the weights were searched for


def at_noise_level(data: Data, report: Callable[[str, float], None]) -> Plan:
    settings, columns = data.settings, offered(data)
    recipe = capacity.allowed(data, Recipe((48,), 0, capacity.steps_for(data.n) * 2 // 3))
    nothing = with_companions(data, np.empty(0, np.int64))
    if not len(columns):
        return Plan(nothing, recipe, 0.0)
    report("testing whether anything matters", 0.05)
    verdict = permutation_test(data, columns)
    unit = capacity.alpha_unit(data, recipe)
    if not verdict.significant:
        return Plan(nothing, recipe, verdict.noise * unit)
    if not settings.selects or settings.columns is not None:
        columns = within_limit(data, columns)
        return Plan(columns, recipe, _bootstrap(data, columns, recipe))
    report("choosing columns", 0.2)
    threshold = max(_MARGIN * verdict.noise / verdict.spread, least_threshold(data))
    columns, _, strength = concave_selection(data, threshold)
    columns, alpha = within_limit(data, columns), CONVEX_SHARE * strength * unit
    report("choosing the size", 0.6)
    options = dict.fromkeys([recipe, capacity.allowed(data, replace(recipe, knots=8 * (len(columns) <= 16)))])
    sized = run_jobs(
        [delayed(_best_size)(data, columns, option, alpha) for option in options], settings.n_jobs
    )
    return Plan(columns, min(sized, key=lambda pair: pair[0])[1], alpha)


def _best_size(data: Data, columns: np.ndarray, recipe: Recipe, alpha: float) -> tuple[float, Recipe]:
    """Prune while an information criterion improves and every selected column stays. A heuristic."""
    fit = Fit.start(data, columns, recipe)
    fit.converge(alpha)
    fit.trim()
    limit, scored = data.settings.max_weights or np.inf, []
    for size in fit.prune(alpha, 1):
        predictor = fit.predictor()
        if size > limit:
            continue
        loss, n, k = fit.trainer.evaluate()[0], data.n * fit.trainer.sizes[-1], predictor.n_weights
        labels = fit.trainer.problem.loss.kind in (LOGISTIC, SOFTMAX)
        deviance = 2 * data.n * loss if labels else n * np.log(loss + 1e-12)
        score = deviance + _PRICE * k * n / max(n - k - 1, 1)
        scored.append((len(columns) - len(predictor.columns), score, size))
        if len(scored) > 1 and scored[-1][:2] > (min(scored)[0], min(scored)[1] + 20):
            break
    lost, score, size = min(scored)
    return score + 1e9 * lost, replace(recipe, size=size)


def _bootstrap(data: Data, columns: np.ndarray, recipe: Recipe) -> float:
    """Lederer and Vogt's rule: lower alpha while it exceeds the effective noise of its own residuals."""
    settings, shape = data.settings, shape_for(data, columns, recipe)
    fit = Fit.start(data, columns, recipe)
    problem = fit.trainer.problem
    rows = problem.order[: screening.ROWS]
    X, weights = with_constant(problem.rows.matrix(rows)), problem.unit_weights[rows, None]
    unit = (
        np.arange(len(rows)) if data.groups is None else np.unique(data.groups[rows], return_inverse=True)[1]
    )
    multipliers = settings.rng(5).standard_normal((100, unit.max() + 1, 1))[:, unit]

    def noise(residuals: np.ndarray) -> float:
        vectors = multipliers * (residuals[: len(rows)] * weights)
        strengths = critical_strengths(
            X, vectors - vectors.mean(axis=1, keepdims=True), shape, starts=1, steps=4
        )
        return float(np.quantile(strengths, 1 - settings.false_alarm) / (2 * np.sqrt(len(rows) * data.n)))

    alpha = noise(nothing_learnt(problem))
    for _ in range(20):
        fit = Fit.start(data, columns, recipe)
        fit.converge(0.8 * alpha)
        if noise(fit.trainer.record().residuals) > 0.8 * alpha:
            break
        alpha *= 0.8
    return alpha
