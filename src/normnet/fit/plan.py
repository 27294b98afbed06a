"""What tuning decided, and its execution on all rows: the model and the path around it."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from joblib import delayed
from scipy.linalg import block_diag

from normnet.fit.capacity import default_grid
from normnet.fit.data import Data
from normnet.fit.importance import importances
from normnet.fit.settings import Recipe
from normnet.fit.training import Fit, shape_for
from normnet.model import Path, Predictor
from normnet.network import Network
from normnet.solver.losses import NAMES
from normnet.solver.minimise import minimise
from normnet.solver.parallel import run_jobs

_PATH_STEPS = 60  # at least, for each other point of the path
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
        settings, training = data.settings, asdict(self.recipe)
        hidden, knots = training.pop("hidden"), training.pop("knots")
        selection: Any = "all" if len(self.columns) == len(data.usable) else tuple(self.columns.tolist())
        if settings.exact:
            training = dict(settings.training)
            selection = False
        alpha = "theory" if settings.alpha == "theory" else self.alpha  # it also stands for a scaling
        chosen = {"alpha": alpha, "hidden": hidden, "knots": knots, "selection": selection}
        return {**chosen, "training": {**training, "seed": settings.seed}}


def execute(data: Data, plan: Plan) -> tuple[Path, float | None]:
    """The path, and the distance from stationarity if the model was solved to convergence."""
    grid = plan.alphas
    if grid is None or len(grid) == 1:
        grid = default_grid(data, plan.recipe) if data.settings.alphas is None else data.settings.alphas
    alphas = np.union1d(grid, [plan.alpha])
    best = int(np.searchsorted(alphas, plan.alpha))
    fit, distance = _solved(data, plan) if data.settings.exact else (_trained(data, plan), None)
    jobs = [delayed(_continue)(fit, side) for side in (alphas[:best][::-1], alphas[best + 1 :])]
    chosen, denser, sparser = run_jobs(
        [delayed(_finished)(fit.copy(), distance is None), *jobs], data.settings.n_jobs
    )
    predictors, shares = zip(*denser[::-1], chosen, *sparser, strict=True)
    losses = np.full(len(alphas), np.nan)
    if plan.alphas is not None:
        losses[np.searchsorted(alphas, plan.alphas[: len(plan.losses)])] = plan.losses
    errors, metric = _in_users_units(data, losses)
    return Path(alphas, predictors, np.array(shares), errors, metric, best), distance


def _trained(data: Data, plan: Plan) -> Fit:
    recipe = plan.recipe
    if not (recipe.twins and recipe.hidden):
        return _converged(data, plan, recipe, 0)
    # The mean of two networks is one of twice the width, with no more penalty and less variance.
    halves = [replace(recipe, hidden=tuple((width + k) // 2 for width in recipe.hidden)) for k in (0, 1)]
    jobs = [delayed(_converged)(data, plan, half, k) for k, half in enumerate(halves)]
    networks = [twin.trainer.network for twin in run_jobs(jobs, data.settings.n_jobs)]
    fit = Fit.start(data, plan.columns, recipe, _mean(*networks))
    fit.trainer.aim(plan.alpha)
    return fit


def _mean(a: Network, b: Network) -> Network:
    """Two plain networks with hidden layers, side by side."""
    middle = map(block_diag, a.weights[1:-1], b.weights[1:-1])
    weights = [
        np.vstack([a.weights[0], b.weights[0]]),
        *middle,
        np.hstack([a.weights[-1], b.weights[-1]]) / 2,
    ]
    biases = [*map(np.append, a.biases[:-1], b.biases[:-1]), (a.biases[-1] + b.biases[-1]) / 2]
    return a.with_parameters(weights, biases)


def _converged(data: Data, plan: Plan, recipe: Recipe, draw: int) -> Fit:
    fit = Fit.start(data, plan.columns, recipe, draw=draw)
    fit.converge(plan.alpha)
    return fit


def _solved(data: Data, plan: Plan) -> tuple[Fit, float]:
    settings, steps = data.settings, data.settings.training.get("steps")
    problem, shape = data.problem(data.design(plan.columns)), shape_for(data, plan.columns, plan.recipe)
    found = minimise(problem, shape, plan.alpha, settings.seed, steps=steps, n_jobs=settings.n_jobs)
    return Fit.start(data, plan.columns, plan.recipe, found.network), found.stationarity


def _finished(fit: Fit, finish: bool = True) -> tuple[Predictor, np.ndarray]:
    if finish:
        fit.finish()
    predictor = fit.predictor()
    return predictor, importances(predictor, fit.data.probe)


def _continue(start: Fit, alphas: np.ndarray) -> list[tuple[Predictor, np.ndarray]]:
    """Warm starts from the chosen model. They get less training than it did."""
    fit, points = start.copy(), []
    for alpha in alphas:
        fit.train(alpha, _PATH_STEPS / fit.recipe.steps + 0.005, pace=0.6)
        fit.trainer.compact()
        points.append(_finished(fit.copy(effort=0.1, size=fit.data.settings.max_weights)))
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
