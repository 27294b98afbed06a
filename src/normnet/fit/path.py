"""The path: ever smaller models after the chosen one, each validated on the folds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from joblib import delayed

from normnet.fit import policy, pruning
from normnet.fit.data import Data
from normnet.fit.elimination import keep_strongest
from normnet.fit.folds import Fold
from normnet.fit.importance import Probe
from normnet.fit.parts import recentred
from normnet.fit.plan import Fitted, Plan
from normnet.fit.training import Fit
from normnet.fit.validation import Point, snapshot
from normnet.model import Path, Predictor
from normnet.solver.parallel import run_jobs

Step = tuple[float, int | None]  # an alpha, and the most columns that the network may keep


def make_path(data: Data, plan: Plan, fitted: Fitted) -> Path:
    """The chosen model, and the leading network as it is trained on at other alphas and on fewer columns.

    The networks of the folds take the same steps, which gives each point's validation error.
    """
    settings, validated = data.settings, plan.validated
    sides = _steps(data, plan, fitted)
    jobs = [delayed(_predictors)(fitted, side) for side in sides]
    folds = validated.validation.folds if validated else ()
    for k, fold in enumerate(folds):
        assert validated is not None
        jobs.append(delayed(_points)(fold, fitted.lead, validated.points[validated.best][k], sides))
    denser, sparser, *traces = run_jobs(jobs, settings.n_jobs)
    alphas = [alpha for alpha, _ in [*sides[0][::-1], (plan.alpha, None), *sides[1]]]
    predictors = [*denser[::-1], fitted.predictor, *sparser]
    errors = np.full((len(alphas), 2), np.nan)
    if validated:
        errors[:] = [
            validated.error if None in row else validated.validation.error(row)
            for row in zip(*traces, strict=True)
        ]
    kept, best = list(range(len(alphas))), len(denser)
    if settings.alphas is None:  # a point that is no smaller than the one before it has nothing to offer
        sizes = [x.n_weights for x in predictors]
        kept = [i for i in kept if i == 0 or sizes[i] < min(sizes[:i])]
    probe = Probe.of(data)
    shares = np.array([probe.importances(predictors[i]) for i in kept])
    chosen = tuple(predictors[i] for i in kept)
    return Path(np.array(alphas)[kept], chosen, shares, errors[kept, 0], _metric(data), best, errors[kept, 1])


def _steps(data: Data, plan: Plan, fitted: Fitted) -> tuple[list[Step], list[Step]]:
    """The steps to denser and to sparser models: along the user's grid, or down to one column."""
    grid, alpha = data.settings.alphas, plan.alpha
    if grid is not None:
        return [(x, None) for x in grid[grid < alpha][::-1]], [(x, None) for x in grid[grid > alpha]]
    most = len(np.intersect1d(fitted.lead.source, np.flatnonzero(fitted.predictor.support)))
    if not most:
        return [], []
    spaced = np.geomspace(most, max(1, len(data.with_groups())), policy.PATH_POINTS).round().astype(int)
    counts = [most, *dict.fromkeys(spaced.tolist())]  # the first step only drops the other members
    start = alpha or 1e-6 * policy.alpha_unit(data, plan.members[0])
    return [], [(start * policy.PATH_ALPHA ** (i + 1), count) for i, count in enumerate(counts)]


def _walk(start: Fit, steps: Sequence[Step]) -> Iterator[Fit]:
    """Warm starts, one after another. They get less training than the model did."""
    fit = start.copy(
        effort=policy.steps(start.data) / start.member.steps, size=start.data.settings.max_weights
    )
    for alpha, count in steps:
        if count is not None:
            keep_strongest(fit.data, fit.trainer, fit.source, count)
        fit.train(alpha, policy.PATH_STEPS, hold=0.3, rate=0.5)
        if fit.member.size is not None:
            fit.finish()
        yield fit


def _predictors(fitted: Fitted, steps: Sequence[Step]) -> list[Predictor]:
    lead = fitted.lead.copy()
    if steps and steps[0][1] is not None:
        lead.trainer.keep_inputs(fitted.predictor.support[lead.source])
    predictors = []
    for fit in _walk(lead, steps):
        pruning.drop_least_salient(fit.trainer, policy.NETWORK_PRUNING)  # too little to repeat on the folds
        predictors.append(fit.predictor())
    return predictors if lead.data.settings.exact else [recentred(lead.data, x) for x in predictors]


def _points(fold: Fold, lead: Fit, chosen: Point, sides: Sequence[Sequence[Step]]) -> list[Point | None]:
    """The fold's point for every step, in the order of the path, with None for the chosen model."""
    assert chosen.inputs is not None
    member, rng = replace(lead.member, temperature=1.0), fold.train.settings.rng(7, fold.number)
    start = Fit.start(fold.train, chosen.inputs(), member, rng, chosen.part().network)
    denser, sparser = ([snapshot(fit, fold) for fit in _walk(start, side)] for side in sides)
    return [*denser[::-1], None, *sparser]


def _metric(data: Data) -> str:
    target = data.fitted.target
    if data.settings.scorer is not None:
        return "minus the score"
    if target.family.metric == "RMSE" and target.values.shape[1] > 1:
        return "RMSE of the scaled outputs"
    return target.family.metric
