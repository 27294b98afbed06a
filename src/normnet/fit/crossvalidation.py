"""alpha="cv": choose the columns, the recipe and alpha by validation, one at a time."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from normnet.fit import capacity
from normnet.fit.data import Data
from normnet.fit.folds import make_folds
from normnet.fit.plan import Plan
from normnet.fit.supports import ALL, CONCAVE, GENEROUS, Selection, Supports, offered
from normnet.fit.validation import Candidate, Choice, Race


def cross_validate(data: Data, report: Callable[[str, float], None]) -> Plan:
    settings, n_columns = data.settings, len(offered(data))
    counts = _counts(data, n_columns)
    selections = _selections(data, n_columns, counts)
    recipes = capacity.recipes(data, min(n_columns, settings.max_features or n_columns))
    nothing_to_tune = not isinstance(settings.alpha, str) and len(selections) == len(recipes) == 1
    folds = [] if nothing_to_tune or not n_columns else make_folds(data)
    supports = Supports([*(fold.train for fold in folds), data], counts)
    if not folds:
        alphas = capacity.alpha_grid(data, recipes[0])
        return Plan(supports(0, selections[0]), recipes[0], float(alphas[len(alphas) // 2]))

    calibrate = settings.alpha == "cv" and settings.selects and "temperature" not in settings.training
    race = Race(folds, supports, lambda recipe: capacity.alpha_grid(data, recipe), calibrate)
    report("choosing columns", 0.05)
    probes = [Candidate(s, capacity.probe(data, n_columns, s.method == "concave")) for s in selections]
    first = race.winner(probes)
    columns = supports(len(folds), first.selection)
    report("choosing the network", 0.3)
    recipes = capacity.recipes(data, len(columns), sparse=len(columns) <= n_columns / 2)
    return _plan(data, columns, race.run([Candidate(first.selection, recipe) for recipe in recipes]))


def _counts(data: Data, n_columns: int) -> list[int]:
    """The numbers of columns for elimination to stop at, decreasing."""
    settings = data.settings
    limit = n_columns if settings.max_features is None else min(n_columns, settings.max_features)
    if not settings.selects or settings.columns is not None:
        return [limit] * (limit < n_columns)
    if limit > data.n:
        # As with the lasso, rows limit the columns that a model can name: here two for every three rows.
        limit = max(2 * data.n // 3, int(settings.companions().sum()), 1)
    counts = [limit, *(count for count in (limit // 3, limit // 9) if count >= 12)]
    return [count for count in counts if count < n_columns]


def _selections(data: Data, n_columns: int, counts: list[int]) -> list[Selection]:
    """The first keeps the most columns."""
    settings = data.settings
    limited = n_columns > (settings.max_features or n_columns)
    tuned = settings.selects and settings.columns is None
    return [
        *[ALL] * (not limited and not (tuned and n_columns > data.n and counts != [])),
        *(Selection("elimination", count) for count in counts),
        *[CONCAVE] * tuned,
        *[GENEROUS] * (tuned and n_columns > 16),  # with fewer, all columns are about as generous
    ]


def _plan(data: Data, columns: np.ndarray, best: Choice) -> Plan:
    recipe = best.candidate.recipe
    alphas = capacity.alpha_grid(data, recipe)
    recipe = capacity.for_all_rows(data, replace(recipe, temperature=best.temperature), best.index == 0)
    return Plan(columns, recipe, float(alphas[best.index]), alphas, best.curve)
