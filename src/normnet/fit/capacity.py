"""The recipes and the values of alpha that are worth trying on a table of a given size."""

from dataclasses import replace

import numpy as np

from normnet.fit.data import Data
from normnet.fit.settings import Recipe, Settings
from normnet.fit.training import exchange_rate
from normnet.solver.minimise import steps_for

LARGE = 5000  # rows, from which finer knots and wider layers can pay
_TINY = 40  # rows, below which a network is too noisy a judge of columns
_FEW_COLUMNS = 32  # that a small table can give knots to
_MOST_PIECES = 800  # knots over all columns


def allowed(data: Data, recipe: Recipe) -> Recipe:
    """The recipe with whatever the user fixed put in its place."""
    settings = data.settings
    free = settings.selects and settings.alpha == "cv"
    knots = recipe.knots if settings.knots is None else settings.knots
    recipe = replace(
        recipe,
        hidden=hidden_for(settings, recipe.hidden),
        knots=0 if data.scaled.design.rows.is_sparse else knots,
        ridge=recipe.ridge * free,
        relaxed=recipe.relaxed and free,
        size=settings.max_weights,
    )
    return replace(recipe, **settings.training)


def hidden_for(settings: Settings, suggested: tuple[int, ...]) -> tuple[int, ...]:
    if settings.hidden is not None:
        return settings.hidden
    if not isinstance(settings.penalty, str):
        return (64, *[32] * len(settings.penalty))[: len(settings.penalty) - 1]
    return (16,) * 2 * max(1, len(suggested)) if settings.architecture == "residual" else suggested


def probe(data: Data, n_offered: int, concave: bool) -> Recipe:
    """A quick recipe to judge a selection by. It must be able to use what a weak column has to offer."""
    steps = steps_for(data.n) // 2
    if data.n < _TINY:
        return allowed(data, Recipe((), 0, steps))
    if n_offered <= _FEW_COLUMNS:
        return allowed(data, Recipe((32, 16), 0 if data.classifies else _knots(data, n_offered), steps))
    return allowed(data, Recipe((32, 16), 0, steps) if concave else _ridge(data))


def _ridge(data: Data) -> Recipe:
    width = 32 if len(data.usable) <= 10_000 else 16  # the first layer is then most of the memory
    return Recipe((width,), 0, steps_for(data.n) // 2, ridge=min(1.0 / data.n, 0.01))


def _knots(data: Data, n_columns: int) -> int:
    count = min(16, data.n // 15, _MOST_PIECES // max(n_columns, 1))
    return count if count >= 4 else 0


def recipes(data: Data, n_columns: int, sparse: bool = False) -> list[Recipe]:
    """Linear, smooth, and with knots for sharp one-column structure; with many columns, a ridge too.

    Where a `sparse` truth is likely, a few units with little shrinkage may be all that there is to find.
    """
    n, steps = data.n, steps_for(data.n)
    smooth = (32, 16) if n_columns > 64 else (64, 32) if n >= LARGE else (48, 24)
    found = [Recipe((), 0, steps // 2), Recipe(smooth, 0, steps)]
    if sparse and n_columns <= 64:
        found.append(Recipe((64,), 0, 2 * steps, relaxed=True))
    if data.settings.max_weights is not None:  # few weights go further in one layer
        found += [Recipe((48,), 0, steps), Recipe((48,), 4 * (n_columns <= _FEW_COLUMNS), steps)]
    knots = _knots(data, n_columns)
    if knots and (n_columns <= _FEW_COLUMNS or n >= LARGE):
        found.append(Recipe((48, 24) if n >= LARGE else (40, 20), knots, steps))
    elif knots and len(data.scaled.design.skewed):
        found.append(Recipe((32, 16), 4, steps))
    if n >= LARGE and 48 * n_columns <= _MOST_PIECES:
        found.append(Recipe((48, 24), 48, steps))
    if n_columns > 16 or data.classifies:
        found += [_ridge(data), Recipe((), 0, steps // 2, ridge=min(10.0 / n, 0.1))]
    return list(dict.fromkeys(allowed(data, recipe) for recipe in found))


def for_all_rows(data: Data, recipe: Recipe, underfitted: bool) -> Recipe:
    """The final fit's recipe. It runs longer where that pays, and as twins where the widths are ours."""
    settings = data.settings
    if settings.alpha == "cv" and not settings.exact:
        longer = (1.3 if data.n >= LARGE else 0.9) * (1.5 if underfitted else 1)
        recipe = replace(recipe, steps=round(longer * recipe.steps))
        free = settings.hidden is None and settings.penalty == "path" and settings.architecture == "plain"
        if free and recipe.hidden and recipe.size is None and not recipe.relaxed:
            recipe = replace(recipe, hidden=tuple(2 * width for width in recipe.hidden), twins=True)
    return replace(recipe, **settings.training)


def alpha_grid(data: Data, recipe: Recipe) -> np.ndarray:
    """Increasing by half a decade. Small tables need more of the top end, and large ones of the bottom."""
    settings = data.settings
    if not isinstance(settings.alpha, str):
        return np.array([settings.alpha])
    return settings.alphas if settings.alphas is not None else default_grid(data, recipe)


def default_grid(data: Data, recipe: Recipe) -> np.ndarray:
    lowest = -5.5 if data.n > 20_000 else -5.0 if data.n > 100 else -4.5
    exponents = np.arange(lowest, -0.9 if recipe.hidden else -0.4, 0.5)
    if recipe.relaxed:
        exponents = np.arange(-3.0, -0.9, 0.5)  # only a sparse network gains by it
    if data.settings.max_weights is not None:
        exponents = exponents[1::2]  # each point is pruned, which costs more and matters more than alpha
    return 10.0**exponents * alpha_unit(data, recipe)


def alpha_unit(data: Data, recipe: Recipe) -> float:
    """What alpha = 1 under the path norm on standardised data is worth here."""
    unit = exchange_rate(data.settings.shape(recipe.hidden))
    if data.settings.standardize or not len(data.usable):
        return unit
    y_size = np.mean(data.scaled.target.output.get("y_scale", 1.0))
    return float(unit * y_size * np.median(data.scaled.design.stored.scale))
