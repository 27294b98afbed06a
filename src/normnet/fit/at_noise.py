"""alpha="noise": set the penalty at the estimated effective noise, with no validation."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from joblib import delayed

from normnet.fit import policy, screening
from normnet.fit.data import Data
from normnet.fit.noise import critical_strengths
from normnet.fit.permutation import permutation_test
from normnet.fit.plan import Plan, inputs_of, trained
from normnet.fit.selection import CONVEX_SHARE, concave_selection, universal_threshold
from normnet.fit.settings import Member
from normnet.fit.supports import offered, within_limit
from normnet.fit.training import Fit, design_for, shape_for
from normnet.solver.parallel import run_jobs
from normnet.solver.search import with_constant

# One ReLU unit of an input has 0.58 of its spread, but the network can also use the input whole.
_MARGIN = 1 / 0.58


def at_noise_level(data: Data, report: Callable[[str, float], None]) -> Plan:
    """The plan for alpha="noise". docs/modes.md describes its steps."""
    settings, columns = data.settings, offered(data)
    member = policy.constrained(data, Member((48,), 0, policy.steps(data)))
    nothing = data.with_groups()
    report("testing whether anything matters", 0.05)
    unit, others = policy.alpha_unit(data, member), np.setdiff1d(columns, nothing)
    if not len(others):
        return Plan(nothing, (member,), CONVEX_SHARE * universal_threshold(data) * unit)
    verdict = permutation_test(data, others, nothing)
    if not verdict.significant:
        # The forced columns' fit must not be shrunk as if they were noise.
        return Plan(nothing, (member,), verdict.noise * unit * (CONVEX_SHARE if len(nothing) else 1))
    if not settings.selects or settings.columns is not None:
        columns = within_limit(data, columns)
        return Plan(columns, (member,), _bootstrap(data, columns, member))
    report("choosing columns", 0.2)
    threshold = max(_MARGIN * verdict.noise / verdict.spread, universal_threshold(data, np.inf))
    # The threshold allows for the worst case. Where the test leaves no doubt, something must be named.
    for share in (1.0, 0.7, 0.5, 0.35) if verdict.decisive else (1.0,):
        columns, _, strength = concave_selection(data, share * threshold)
        if len(columns) > len(nothing):
            break
    columns, alpha = within_limit(data, columns), CONVEX_SHARE * strength * unit
    report("choosing the size", 0.6)
    return Plan(columns, (_best_member(data, columns, alpha),), alpha)


def _best_member(data: Data, columns: np.ndarray, alpha: float) -> Member:
    """Linear, smooth or with knots: whichever keeps most columns, and then has the least criterion."""
    smooth = policy.sparse_member(data, len(columns))
    kinds = (
        replace(smooth, hidden=()),
        smooth,
        replace(smooth, knots=policy.network_knots(data, columns) // 2),
    )
    options = list(dict.fromkeys(policy.constrained(data, kind) for kind in kinds))
    scores = run_jobs(
        [delayed(_score)(data, Plan(columns, (x,), alpha)) for x in options], data.settings.n_jobs
    )
    return options[scores.index(min(scores))]


def _score(data: Data, plan: Plan) -> tuple[int, float]:
    fit = trained(data, plan, 0, 0, *inputs_of(data, plan, 0, None))
    return -fit.n_columns, fit.criterion()


def _bootstrap(data: Data, columns: np.ndarray, member: Member) -> float:
    """Lederer and Vogt's rule: lower alpha while it exceeds the effective noise of its own residuals."""
    settings, design = data.settings, design_for(data, columns, member)
    problem, shape = data.problem(design), shape_for(data, design, member)
    rows = screening.rows_of(problem)
    X, weights = with_constant(problem.rows.matrix(rows)), problem.unit_weights[rows, None]
    unit = data.units(rows)
    multipliers = settings.rng(5).standard_normal((100, unit.max() + 1, 1))[:, unit]

    def noise(residuals: np.ndarray) -> float:
        vectors = multipliers * (residuals[: len(rows)] * weights)
        strengths = critical_strengths(
            X, vectors - vectors.mean(axis=1, keepdims=True), shape, starts=1, steps=4
        )
        return float(np.quantile(strengths, 1 - settings.false_alarm) / (2 * np.sqrt(len(rows) * data.n)))

    alpha = noise(problem.residuals())
    for _ in range(20):
        fit = Fit.start(data, design, member, settings.rng(6, 0, 0))
        fit.converge(0.8 * alpha)
        if noise(fit.trainer.residuals()) > 0.8 * alpha:
            break
        alpha *= 0.8
    return alpha
