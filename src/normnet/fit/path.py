"""The path: models from the best one down to a few weights, each with an estimate of its error."""

from dataclasses import replace

import numpy as np

from normnet.fit import policy, survival
from normnet.fit.data import Data
from normnet.fit.importance import Probe
from normnet.fit.parts import Part, as_predictor, limited
from normnet.fit.plan import Plan
from normnet.fit.recentring import recentred
from normnet.fit.student.distil import Step
from normnet.model import Path, Predictor


def thinned(data: Data, plan: Plan, steps: list[Step]) -> tuple[list[Step], int]:
    """The steps that the path shows, and the place among them of the one that is chosen.

    A student is chosen where one more weight is no longer worth its price. The path starts at the best
    student, and ends at a few weights.
    """
    if data.settings.alphas is not None:
        return steps, [step.alpha for step in steps].index(plan.alpha)
    sizes, losses = np.array([(step.part.size, step.divergence) for step in steps]).T
    best = chosen = 0
    if data.settings.teaches:
        best = int(losses.argmin())
        columns = np.array([len(np.unique(step.part.features.source)) for step in steps])
        costs = losses + plan.price * (
            sizes + policy.WEIGHTS_PER_COLUMN * np.log(1 + len(data.usable)) * columns
        )
        chosen = int(np.where(losses <= losses[best] + plan.tolerance, costs, np.inf).argmin())
    last = max(int(np.sum(sizes > policy.PATH_END)), chosen + 2)
    kept = [i for i in range(best, min(last + 1, len(steps))) if i <= chosen or len(steps[i].part.features)]
    return [steps[i] for i in kept], chosen - best


def make_path(data: Data, plan: Plan, steps: list[Step], best: int) -> Path:
    """A model's error is that of its teacher on the folds, plus the loss by which it differs from it."""
    predictors, probe = tuple(finished(data, step.part) for step in steps), Probe.of(data)
    errors = np.full((len(steps), 2), np.nan)
    if plan.validated is not None:
        validation, scores, along_grid, _ = plan.validated
        for i, step in enumerate(steps):
            if data.settings.alphas is None or len(steps) == 1 or i == best:
                errors[i] = validation.error(scores, step.divergence)
            elif len(along_grid) == len(steps):
                errors[i] = validation.error(along_grid[i])
    alphas, importances = (
        np.array([step.alpha for step in steps]),
        np.array([probe.importances(x) for x in predictors]),
    )
    return Path(alphas, predictors, importances, errors[:, 0], _metric(data), best, errors[:, 1])


def finished(data: Data, part: Part) -> Predictor:
    """The part as a predictor in the user's units, whose predictions add up to the training targets."""
    predictor = as_predictor(data, part, data.settings.training.get("temperature", 1.0))
    if isinstance(data, survival.SurvivalData):
        return survival.finished(data, predictor)
    return predictor if data.settings.exact else recentred(data, limited(data, predictor))


def scored(path: Path, on_folds: list[tuple[list[int], list[float]]], along_grid: bool) -> Path:
    """The path with the user's score of each fold's model of the nearest size, or of the same alpha."""
    losses = np.array(
        [
            scores
            if along_grid
            else np.take(
                scores, np.abs(np.log(np.divide.outer(path.n_weights + 1, np.add(sizes, 1)))).argmin(axis=1)
            )
            for sizes, scores in on_folds
        ]
    )
    errors = np.nan_to_num(-losses.mean(axis=0), nan=np.inf, posinf=np.inf)
    if not np.isfinite(errors).any():
        raise ValueError("every validation score is NaN or infinite: check `scoring`")
    spread = losses.std(axis=0, ddof=1) / np.sqrt(len(losses)) if len(losses) > 1 else None
    best = len(errors) - 1 - int(np.argmin(errors[::-1]))
    return replace(path, errors=errors, standard_errors=spread, metric="minus the score", best=best)


def _metric(data: Data) -> str:
    target = data.fitted.target
    if target.family.metric == "RMSE" and target.values.shape[1] > 1:
        return "RMSE of the scaled outputs"
    return target.family.metric
