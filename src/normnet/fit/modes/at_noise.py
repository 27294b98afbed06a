"""alpha="noise": set the penalty at the estimated effective noise, with no validation."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from joblib import delayed

from normnet.fit import policy
from normnet.fit.data import Data
from normnet.fit.members import Inputs, NetworkMember
from normnet.fit.modes.direct import trained
from normnet.fit.modes.permutation import permutation_test
from normnet.fit.noise import critical_strengths
from normnet.fit.plan import Plan
from normnet.fit.selection import screening
from normnet.fit.selection.concave import CONVEX_SHARE, concave_selection, universal_threshold
from normnet.fit.selection.supports import offered, within_limit
from normnet.fit.student.pruning import criterion
from normnet.solver.parallel import run_jobs
from normnet.solver.search import with_constant

# One ReLU unit of an input has 0.58 of its spread, but the network can also use the input whole.
_MARGIN = 1 / 0.58


def at_noise_level(data: Data, report: Callable[[str, float], None]) -> Plan:
    """The plan for alpha="noise". docs/modes.md describes its steps."""
    settings, columns = data.settings, offered(data)
    network = _constrained(data, NetworkMember((48,), 0, policy.steps(data)))
    nothing = data.with_groups()
    report("testing whether anything matters", 0.05)
    unit, others = network.alpha_unit(data, np.sqrt(data.n)), np.setdiff1d(columns, nothing)
    if not len(others):
        return Plan.of_network(
            nothing, replace(network, alpha=CONVEX_SHARE * universal_threshold(data) * unit)
        )
    verdict = permutation_test(data, others, nothing)
    if not verdict.significant:
        # The forced columns' fit must not be shrunk as if they were noise.
        alpha = verdict.noise * unit * (CONVEX_SHARE if len(nothing) else 1)
        return Plan.of_network(nothing, replace(network, alpha=alpha))
    if not settings.selects or settings.columns is not None:
        columns = within_limit(data, columns)
        return Plan.of_network(columns, replace(network, alpha=_bootstrap(data, columns, network)))
    report("choosing columns", 0.2)
    threshold = max(_MARGIN * verdict.noise / verdict.spread, universal_threshold(data, np.inf))
    # The threshold allows for the worst case. Where the test leaves no doubt, something must be named.
    for share in (1.0, 0.7, 0.5, 0.35) if verdict.decisive else (1.0,):
        columns, _, strength = concave_selection(data, share * threshold)
        if len(columns) > len(nothing):
            break
    columns, alpha = within_limit(data, columns), CONVEX_SHARE * strength * unit
    report("choosing the size", 0.6)
    return Plan.of_network(columns, _best_network(data, columns, alpha))


def _constrained(data: Data, network: NetworkMember) -> NetworkMember:
    """With whatever the user fixed put in its place."""
    knots = network.knots if data.settings.knots is None else data.settings.knots
    return replace(network, hidden=policy.hidden_for(data.settings, network.hidden), knots=knots)


def _best_network(data: Data, columns: np.ndarray, alpha: float) -> NetworkMember:
    """Linear, smooth or with knots: whichever keeps most columns, and then has the least criterion."""
    smooth = replace(NetworkMember.for_few_columns(data, len(columns)), alpha=alpha)
    kinds = (
        replace(smooth, hidden=()),
        smooth,
        replace(smooth, knots=policy.network_knots(data, columns) // 2),
    )
    options = list(dict.fromkeys(_constrained(data, kind) for kind in kinds))
    scores = run_jobs([delayed(_score)(data, columns, x) for x in options], data.settings.n_jobs)
    return options[scores.index(min(scores))]


def _score(data: Data, columns: np.ndarray, network: NetworkMember) -> tuple[int, float]:
    training = trained(data, columns, network)
    return -len(np.unique(training.source)), criterion(data, training)


def _bootstrap(data: Data, columns: np.ndarray, network: NetworkMember) -> float:
    """Lederer and Vogt's rule: lower alpha while it exceeds the effective noise of its own residuals."""
    settings, start = data.settings, network.start(Inputs(data, columns, None), data.settings.rng("network"))
    problem, shape = start.trainer.problem, start.trainer.shape
    rows = screening.rows_of(problem)
    X, weights = with_constant(problem.rows.matrix(rows)), problem.unit_weights[rows, None]
    unit = data.units(rows)
    multipliers = settings.rng("multipliers").standard_normal((100, unit.max() + 1, 1))[:, unit]

    def noise(residuals: np.ndarray) -> float:
        vectors = multipliers * (residuals[: len(rows)] * weights)
        strengths = critical_strengths(
            X, vectors - vectors.mean(axis=1, keepdims=True), shape, starts=1, steps=4
        )
        return float(np.quantile(strengths, 1 - settings.false_alarm) / (2 * np.sqrt(len(rows) * data.n)))

    alpha = noise(problem.residuals())
    for _ in range(20):
        fit = start.copy()
        fit.converge(0.8 * alpha)
        if noise(fit.trainer.residuals()) > 0.8 * alpha:
            break
        alpha *= 0.8
    return alpha
