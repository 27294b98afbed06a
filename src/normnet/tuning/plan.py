"""What tuning decided, and its execution on all rows: the model and the path around it."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from joblib import delayed

from normnet.losses import NAMES
from normnet.predictor import Path, Predictor
from normnet.solver.minimise import STEPS, minimise
from normnet.solver.papers import default_skip_width
from normnet.solver.parallel import run_jobs
from normnet.tuning.capacity import default_grid
from normnet.tuning.data import Data
from normnet.tuning.importance import importances
from normnet.tuning.settings import Recipe
from normnet.tuning.training import Fit

_PATH_SHARE = 0.03  # of the recipe's steps, for each other point of the path
_METRICS = {"huber": "Huber loss", "poisson": "half deviance", "logistic": "log loss", "softmax": "log loss"}


@dataclass(frozen=True, eq=False)
class Plan:
    columns: np.ndarray
    recipe: Recipe
    alpha: float
    alphas: np.ndarray | None = None  # the path's grid, which holds alpha
    losses: np.ndarray = field(default_factory=lambda: np.empty(0))  # validated, at its first values

    def parameters(self, data: Data) -> dict[str, Any]:
        """The estimator's parameters that repeat this plan."""
        training = asdict(self.recipe)
        hidden, knots, settings = training.pop("hidden"), training.pop("knots"), data.settings
        everything = len(self.columns) == len(data.usable)
        selection = "all" if everything else tuple(self.columns.tolist())
        if everything and not settings.selects:
            selection = False  # type: ignore[assignment]
        chosen = {"alpha": self.alpha, "hidden": hidden, "knots": knots, "selection": selection}
        return {**chosen, "training": {**training, "seed": settings.seed}}


def execute(data: Data, plan: Plan) -> tuple[Path, float | None]:
    """The path, and the distance from stationarity if the model was solved to convergence."""
    grid = plan.alphas
    if grid is None or len(grid) == 1:
        grid = default_grid(data, plan.recipe) if data.settings.alphas is None else data.settings.alphas
    alphas = np.union1d(grid, [plan.alpha])
    best = int(np.searchsorted(alphas, plan.alpha))
    start, chosen, distance = (_solved if data.settings.exact else _trained)(data, plan)
    jobs = [delayed(_continue)(start, side) for side in (alphas[:best][::-1], alphas[best + 1 :])]
    denser, sparser = run_jobs(jobs, data.settings.n_jobs)
    predictors, shares = zip(*denser[::-1], (chosen, importances(chosen, data.probe)), *sparser, strict=True)
    losses = np.full(len(alphas), np.nan)
    if plan.alphas is not None:
        losses[np.searchsorted(alphas, plan.alphas[: len(plan.losses)])] = plan.losses
    errors, metric = _in_users_units(data, losses)
    return Path(alphas, predictors, np.array(shares), errors, metric, best), distance


def _trained(data: Data, plan: Plan) -> tuple[Fit, Predictor, None]:
    fit = Fit.start(data, plan.columns, plan.recipe)
    fit.converge(plan.alpha)
    return fit, _within_size(fit, plan.alpha).predictor(), None


def _within_size(fit: Fit, alpha: float) -> Fit:
    if fit.recipe.size is None:
        return fit
    fit = fit.copy()
    list(fit.prune(alpha, fit.recipe.size))
    return fit


def _solved(data: Data, plan: Plan) -> tuple[Fit, Predictor, float]:
    settings, design = data.settings, data.design(plan.columns)
    problem = data.problem(design)
    shape = settings.shape(
        plan.recipe.hidden, default_skip_width(len(design.features), problem.targets.shape[1])
    )
    found = minimise(
        problem, shape, plan.alpha, settings.seed, steps=max(STEPS, plan.recipe.steps), n_jobs=settings.n_jobs
    )
    fit = Fit.start(data, plan.columns, plan.recipe, shape, found.network)
    return fit, fit.predictor(), found.stationarity


def _continue(start: Fit, alphas: np.ndarray) -> list[tuple[Predictor, np.ndarray]]:
    """Warm starts from the chosen model. They get less training than it did."""
    fit, points = start.copy(), []
    for alpha in alphas:
        fit.train(alpha, _PATH_SHARE, pace=0.6)
        fit.settle(0.0)
        predictor = fit.pruned_at_once().predictor()
        points.append((predictor, importances(predictor, fit.data.probe)))
    return points


def _in_users_units(data: Data, losses: np.ndarray) -> tuple[np.ndarray, str]:
    target = data.fitted.target
    if data.settings.scorer is not None:
        return losses, "minus the score"
    if NAMES[target.loss.kind] in _METRICS:
        return losses, _METRICS[NAMES[target.loss.kind]]
    if target.values.shape[1] > 1:
        return np.sqrt(2 * losses / target.values.shape[1]), "RMSE of the scaled outputs"
    return np.sqrt(2 * losses) * target.output.get("y_scale", 1.0), "RMSE"
