"""The path: ever smaller models after the chosen one, each validated on the folds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from joblib import delayed

from normnet.fit import policy, pruning
from normnet.fit.additive import Additive
from normnet.fit.data import Data
from normnet.fit.elimination import keep_strongest
from normnet.fit.importance import Probe
from normnet.fit.parts import Part, as_predictor, recentred, weighted_sum
from normnet.fit.plan import Fitted, Plan, Validated
from normnet.fit.training import Fit
from normnet.fit.validation import Point, snapshot
from normnet.model import Path, Predictor
from normnet.solver.parallel import run_jobs

Step = tuple[float, int | None]  # an alpha, and the most columns that the model may keep


class _Stop(NamedTuple):
    """The leading network after one step, and the columns that the model still has there."""

    point: Point
    columns: np.ndarray


def make_path(data: Data, plan: Plan, fitted: Fitted) -> Path:
    """The chosen model, and the leading network as it is trained on at other alphas and on fewer columns.

    The networks of the folds take the same steps, which gives each point's validation error. Where the
    model's additive part validates better on a point's columns, it joins the network or replaces it.
    """
    settings, validated, sides = data.settings, plan.validated, _steps(data, plan, fitted)
    jobs = [delayed(_on_all_rows)(fitted, sides)]
    if validated:
        n_folds = len(validated.validation.folds)
        jobs += [delayed(_on_fold)(validated, k, fitted, sides) for k in range(n_folds)]
    stops, *on_folds = run_jobs(jobs, settings.n_jobs)
    predictors, errors = [], []
    for i, stop in enumerate(stops):
        share, error = 0.0, (np.nan, np.nan)
        if validated:
            share, error = _best_share(validated, [own[i] for own in on_folds], fitted.additive is not None)
        predictors.append(_predictor(data, fitted, stop, share))
        errors.append(error)
    best = len(sides[0])
    predictors.insert(best, fitted.predictor)
    errors.insert(best, validated.error if validated else (np.nan, np.nan))
    alphas = np.array([alpha for alpha, _ in [*sides[0][::-1], (plan.alpha, None), *sides[1]]])
    kept = list(range(len(alphas)))
    if settings.alphas is None:  # a point that is no smaller than the one before it has nothing to offer
        sizes = [x.n_weights for x in predictors]
        kept = [i for i in kept if i == 0 or sizes[i] < min(sizes[:i])]
    probe, chosen = Probe.of(data), tuple(predictors[i] for i in kept)
    importances = np.array([probe.importances(predictor) for predictor in chosen])
    means, standard_errors = np.array(errors)[kept].T
    return Path(alphas[kept], chosen, importances, means, _metric(data), best, standard_errors)


def _steps(data: Data, plan: Plan, fitted: Fitted) -> tuple[list[Step], list[Step]]:
    """The steps to denser and to sparser models: along the user's grid, or down to one column."""
    grid, alpha = data.settings.alphas, plan.alpha
    if grid is not None:
        return [(x, None) for x in grid[grid < alpha][::-1]], [(x, None) for x in grid[grid > alpha]]
    most = len(np.intersect1d(fitted.lead.source, np.flatnonzero(fitted.predictor.support)))
    if fitted.additive is not None:
        most = int(fitted.predictor.support.sum())
    if not most:
        return [], []
    spaced = np.geomspace(most, max(1, len(data.with_groups())), policy.PATH_POINTS).round().astype(int)
    start = alpha or 1e-6 * policy.alpha_unit(data, plan.members[0])
    counts = dict.fromkeys(spaced.tolist())
    return [], [(start * policy.PATH_ALPHA ** (i + 1.5), count) for i, count in enumerate(counts)]


def _walk(start: Fit, steps: Sequence[Step], variances: np.ndarray) -> Iterator[tuple[Fit, np.ndarray]]:
    """Warm starts one after another, with the columns that are left. They get less training than the model.

    `variances` are those of the columns' effects in the additive part.
    """
    data, columns = start.data, start.data.usable
    fit = start.copy(effort=policy.steps(data) / start.member.steps, size=data.settings.max_weights)
    for alpha, count in steps:
        if count is not None:
            left = np.bincount(columns, variances[columns], len(variances))
            columns = keep_strongest(data, fit.trainer, fit.source, count, left)
        fit.train(alpha, policy.PATH_STEPS, hold=0.3, rate=0.5)
        if fit.member.size is not None:
            fit.finish()
        yield fit, columns


def _on_all_rows(fitted: Fitted, sides: Sequence[Sequence[Step]]) -> list[_Stop]:
    """A stop for every step, in the order of the path."""
    lead, support = fitted.lead.copy(), fitted.predictor.support
    if lead.data.settings.alphas is None:
        lead.trainer.keep_inputs(support[lead.source])
    variances = support * (0.0 if fitted.additive is None else fitted.additive.variances(0))

    def stop(fit: Fit, columns: np.ndarray) -> _Stop:
        pruning.drop_least_salient(fit.trainer, policy.NETWORK_PRUNING)  # too little to repeat on the folds
        return _Stop(snapshot(fit, np.empty(0, np.int64)), columns)

    denser, sparser = ([stop(*x) for x in _walk(lead, side, variances)] for side in sides)
    return [*denser[::-1], *sparser]


def _on_fold(validated: Validated, k: int, fitted: Fitted, sides: Sequence[Sequence[Step]]) -> list[_Stop]:
    """The same for fold k, from the network that it validated."""
    fold, chosen = validated.validation.folds[k], validated.points[validated.best][k]
    assert chosen.inputs is not None
    member, rng = replace(fitted.lead.member, temperature=1.0), fold.train.settings.rng(7, fold.number)
    start = Fit.start(fold.train, chosen.inputs(), member, rng, chosen.part().network)
    variances = np.zeros(len(fold.train.columns))
    if fitted.additive is not None:
        variances = validated.additive.variances(k)
    denser, sparser = (
        [_Stop(snapshot(fit, fold.held_out), columns) for fit, columns in _walk(start, side, variances)]
        for side in sides
    )
    return [*denser[::-1], *sparser]


def _best_share(
    validated: Validated, stops: Sequence[_Stop], has_additive: bool
) -> tuple[float, tuple[float, float]]:
    """The additive part's share of one point, given its stop on each fold, and the point's error."""
    validation = validated.validation
    if not has_additive:
        return 0.0, validation.error([stop.point for stop in stops])
    additive = validated.additive.only([stop.columns for stop in stops])
    options = {
        share: [
            Point(
                share * additive.fit.scores[fold.held_out, k] + (1 - share) * stop.point.scores,
                partial(_mixed, fold.train, stop.point, additive, k, share),
            )
            for k, (fold, stop) in enumerate(zip(validation.folds, stops, strict=True))
        ]
        for share in policy.PATH_SHARES
    }
    losses = np.array([validation.losses(np.vstack([x.scores for x in row])) for row in options.values()])
    means = losses @ validation.robust_weights(losses)
    share = policy.PATH_SHARES[int(np.argmax(means - means.min() <= policy.PATH_ALIKE * abs(means.min())))]
    return share, validation.error(options[share])


def _mixed(data: Data, network: Point, additive: Additive, fold: int, share: float) -> Part:
    terms = [(network.part(), 1 - share)] if share < 1 else []
    terms += [(additive.part(fold, share), share)] if share else []
    return weighted_sum(terms, data.intercept)


def _predictor(data: Data, fitted: Fitted, stop: _Stop, share: float) -> Predictor:
    if share and fitted.additive is not None:
        part = _mixed(data, stop.point, fitted.additive.only([stop.columns]), 0, share)
    else:
        part = stop.point.part()
    predictor = as_predictor(data, part, fitted.lead.member.temperature)
    return predictor if data.settings.exact else recentred(data, predictor)


def _metric(data: Data) -> str:
    target = data.fitted.target
    if data.settings.scorer is not None:
        return "minus the score"
    if target.family.metric == "RMSE" and target.values.shape[1] > 1:
        return "RMSE of the scaled outputs"
    return target.family.metric
