"""What is tried on a table, and how much work it gets.

Effort follows the table's size in small steps, and the same members are tried at every size.
The constants were chosen on the tables that docs/benchmarks.md names.
"""

from dataclasses import replace

import numpy as np

from normnet.fit.data import Data
from normnet.fit.settings import Member, Settings
from normnet.model.families import Events

# Validation. A fold's standard error falls with its rows, so a larger table uses fewer of the folds.
FOLDS = 5
ONE_FOLD_ROWS = 12_000  # a table of n rows validates on sqrt(this / n) folds, rounded up
MOST_VALIDATION_ROWS = 30_000  # in a fold; more would not change a choice
FIRST_ALPHA = 0.4  # the share of a member's steps that a fold takes at the first alpha of the grid
NEXT_ALPHA = 0.13  # and at each later one, from a warm start
TURNED = 1.04  # a fold stops along the grid once its loss is this far above its best, and rising
# Fewer columns win if they lose under so many standard errors, kept between these shares of the loss.
ALIKE_ERRORS, ALIKE, MOST_ALIKE = 1.5, (0.002, 0.008), 0.03
EMPTY_ERRORS = 1.0  # any model must beat the constant by so many standard errors
SURVIVAL_ALIKE = 0.02  # most of the events' loss is chance, so there the limit is a share of the model's gain
# A support gets no network if its additive model is so many standard errors behind that on all columns.
CLEAR_LOSS_ERRORS = 3.0
CLOSE_CALL = 1 / 3  # a support with at least this share of the columns must win again with a better member
NO_LOG_LOSS, NO_LOSS = 0.005, 1e-10  # smaller losses (or shares of the constant's) are all as good as none
LEAST_WEIGHT = 0.08  # a member with a smaller share of the stack is left out

# Alpha, in units of noise / sqrt(rows). Labels are always noisy, so they skip the grid's first value.
ALPHAS = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
LEAST_NOISE = 0.02  # as a share of the constant's residuals: less is beyond a network's precision
NOISY_ALPHA = 0.4  # a member that validates best below this is limited more by its training than by noise
LOWER = 0.6  # on all rows and in a sum, such a member gets down to this share of its alpha
LONGER, LONGER_POWER = 3.0, 0.2  # and up to so many times its steps, as this power of its distance below

# Inputs. The pieces of all columns share a budget, so that a step's cost is bounded.
NETWORK_KNOTS, NETWORK_PIECES, ROWS_PER_NETWORK_KNOT = 48, 900, 55
ADDITIVE_KNOTS, ADDITIVE_PIECES, ROWS_PER_ADDITIVE_KNOT = 40, 3000, 12
FEW_KNOTS, ROWS_PER_FIRST_KNOT = 12, 15  # the first knots gain most, so they need fewer rows
SKEWED_KNOTS = 4  # selection needs a few where a straight line would see only the outliers
FENCE = 1.0  # beside knots, a network's line stops so many interquartile ranges beyond the quartiles
NETWORK_COLUMNS = 1000  # of a wider table a network reads those with the largest additive effects
NETWORK_LEVELS, ROWS_PER_LEVEL = 64, 60  # a category's commonest levels interact; the rest are only additive

# Training.
VISITS = 1450  # a network sees so many rows times sqrt(rows): more rows support a finer fit in fewer passes
STEADY_ROWS = 5000  # from about here on the passes fall more slowly, since fine structure begins to show
MOST_STEPS = 25_000  # beyond which a network of these widths gains little
RATE = 0.036
RIDGE, WIDE = 10.0, 5.0  # the ridge term times the rows, which it reaches at so many columns per row
COPIES = 5  # networks in the final sum, shared out by the members' weights
COLUMNS_PER_UNIT = 3  # that a first-layer unit starts with, so that it can find a sharp, local effect
SELECTION_COLUMNS, LEAST_SELECTION = 50, 0.5  # with fewer columns selection takes fewer steps, to this share
MAJORITY = 0.6  # of the folds, beyond which their choice of a column holds for the model too

# The sparse member, for tables where few columns matter.
SPARSE_ALPHA = 0.2
SPARSE_RATE = 0.6  # of another member's learning rate, at which units can die before they find their column
SPARSE_STEPS = (2.5, 14.0)  # its least and most steps, in those of another member
PRICE_OF_A_WEIGHT = 3.0  # in deviance: above Akaike's 2, since the weights were searched for

# Pruning may cost about these shares of the loss, before training mends most of it.
NETWORK_PRUNING = 0.012
PRECISE_ROWS, LEAST_PRUNING = 40_000, 0.25  # from about so many rows that share falls, to this part of it
ADDITIVE_PRUNING = 0.002

# The path. Each point has a share of the columns of the one before it, and a multiple of its alpha.
PATH_POINTS, PATH_ALPHA = 6, 1.7
PATH_STEPS = 0.05  # of a member's steps, for each point
PATH_SHARES = (1.0, 0.0, 0.5)  # of the additive part in a point, from the smallest model to the largest
PATH_ALIKE = 0.02  # the first of them wins whose loss exceeds the least by at most this share


def n_folds(data: Data) -> tuple[int, int]:
    """Into how many parts the rows are split, and on how many of them the members are validated."""
    parts = min(data.n_independent, max(FOLDS, data.n // MOST_VALIDATION_ROWS))
    return parts, min(parts, int(np.ceil(np.sqrt(ONE_FOLD_ROWS / data.n_informative))))


def alike(data: Data, errors: np.ndarray, best: float, constant: float) -> np.ndarray:
    """How much more loss than the `best` counts as no more, for differences with these standard errors.

    Where the best leaves little of the `constant` model's loss, a larger share of that little is immaterial.
    """
    most = min(ALIKE[1] * np.sqrt(constant / max(best, 1e-300)), MOST_ALIKE)
    if isinstance(data.fitted.target.family, Events) and constant - best > most * best:
        most = min(most, SURVIVAL_ALIKE * (constant - best) / best)
    allowed = np.clip(ALIKE_ERRORS * errors, ALIKE[0] * best, max(most, ALIKE[0]) * best)
    return np.maximum(allowed, (NO_LOG_LOSS if data.classifies else NO_LOSS * constant) - best)


def batch_size(n: int, n_inputs: int, reads_per_row: float) -> int:
    """Rows per step. A step updates every input's weights, so it should read about as many."""
    size = max(np.clip(4.5 * n**0.4, 32, 256), min(n_inputs / max(reads_per_row, 1) / 2, n / 8))
    return 8 * round(size / 8)


def steps(data: Data) -> int:
    """Minibatch steps for one network."""
    fine = min(1 + (data.n / STEADY_ROWS) ** 2, 200) ** 0.25
    return _levelled(VISITS * np.sqrt(max(data.n, 100)) * fine / batch_size(data.n, 1, 1))


def _levelled(count: float) -> int:
    """About `count` steps if they are few, and never more than MOST_STEPS."""
    return round(count / np.hypot(1, count / MOST_STEPS))


def selection_effort(data: Data) -> float:
    """The share of its full steps that selection takes. It needs all to find pairs among many columns."""
    return float(np.clip(len(data.usable) / SELECTION_COLUMNS, LEAST_SELECTION, 1))


def learning_rate(n: int, n_inputs: float) -> float:
    """Adam moves every weight alike, so a unit with many inputs needs a lower rate."""
    return RATE * min(1.0, 10 / np.sqrt(max(n_inputs, 1))) * min(1.0, (6000 / n) ** 0.25)


def _knots(data: Data, columns: np.ndarray, most: int, pieces: int, rows_per_knot: int) -> int:
    n_numbers = np.isin(data.scaled.encoding.numbers, columns).sum()
    count = min(
        most,
        max(data.n // rows_per_knot, min(FEW_KNOTS, data.n // ROWS_PER_FIRST_KNOT)),
        pieces // max(n_numbers, 1),
    )
    return int(count) if count > 1 else 0


def additive_knots(data: Data, columns: np.ndarray) -> int:
    fixed = data.settings.knots
    return (
        _knots(data, columns, ADDITIVE_KNOTS, ADDITIVE_PIECES, ROWS_PER_ADDITIVE_KNOT)
        if fixed is None
        else fixed
    )


def additive_rows(n_inputs: int) -> int:
    """The most rows that an additive model is fitted to in validation. More would not change a choice."""
    return 100_000 + 50 * n_inputs


def network_knots(data: Data, columns: np.ndarray) -> int:
    return _knots(data, columns, NETWORK_KNOTS, NETWORK_PIECES, ROWS_PER_NETWORK_KNOT)


def skewed_knots(data: Data, skewed: np.ndarray) -> int:
    return _knots(data, skewed, SKEWED_KNOTS, NETWORK_PIECES, 2)


def network_levels(data: Data) -> int:
    """The dummies of one category that a network reads, where the additive part reads them all."""
    return int(np.clip(data.n // ROWS_PER_LEVEL, 12, NETWORK_LEVELS))


def widths(data: Data) -> tuple[int, int]:
    """Two hidden layers, in whole vectors of 16 units, that grow with the fourth root of the rows."""
    first = 16 * int(np.clip(round(0.36 * data.n**0.25), 2, 6))
    return first, max(32, 16 * (first // 32))


def hidden_for(settings: Settings, suggested: tuple[int, ...]) -> tuple[int, ...]:
    """The suggested widths, unless the user's parameters imply others."""
    if settings.hidden is not None:
        return settings.hidden
    if not isinstance(settings.penalty, str):
        return (64, *[32] * len(settings.penalty))[: len(settings.penalty) - 1]
    if isinstance(settings.activation, list | tuple):
        return (64, *[32] * len(settings.activation))[: len(settings.activation)]
    return (16,) * 2 * max(1, len(suggested)) if settings.architecture == "residual" else suggested


def constrained(data: Data, member: Member) -> Member:
    """The network member with whatever the user fixed put in its place."""
    settings = data.settings
    knots = member.knots if settings.knots is None else settings.knots
    member = replace(
        member,
        hidden=hidden_for(settings, member.hidden),
        knots=knots,
        beside_additive=settings.has_additive_part,
        size=settings.max_weights,
    )
    return replace(member, **settings.training)


def smooth_member(data: Data) -> Member:
    """The network that every candidate set of columns gets: two layers on the columns as they are."""
    return constrained(data, Member(widths(data), 0, steps(data)))


def pruning_allowance(data: Data) -> float:
    """The share of the loss that pruning a network may cost. Many rows leave less error to hide it in."""
    return NETWORK_PRUNING * max(LEAST_PRUNING, 1 / float(np.hypot(1, data.n / PRECISE_ROWS)))


def sparse_member(data: Data, n_columns: int) -> Member:
    """One wide layer, pruned hard: where few columns matter, a few units may be all there is to find."""
    longer = np.clip((n_columns / 7) ** 2, *SPARSE_STEPS)  # many interacting columns take long to learn
    return Member((64,), 0, _levelled(longer * steps(data)), sparse=True)


def further_members(data: Data, columns: np.ndarray, few_matter: bool) -> list[Member]:
    """The networks that the most promising set of columns gets as well."""
    settings, smooth = data.settings, Member(widths(data), 0, steps(data))
    knots = network_knots(data, columns)
    members = [replace(smooth, knots=knots)]
    if settings.has_additive_part:
        members.append(replace(smooth, knots=knots, kind="boosted"))
    else:  # a linear model stands in for the additive part
        members.append(replace(smooth, hidden=(), steps=smooth.steps // 2))
    if few_matter and settings.alpha == "cv" and settings.alphas is None and not settings.exact:
        members.append(sparse_member(data, len(columns)))
    if settings.max_weights is not None:  # few weights go further in one layer
        members += [replace(smooth, hidden=(48,)), replace(smooth, hidden=(48,), knots=min(knots, 4))]
    allowed = dict.fromkeys(constrained(data, member) for member in members)
    return [x for x in allowed if x != smooth_member(data) and (x.hidden or x.kind != "boosted")]


def with_ridge(data: Data, member: Member, n_columns: int) -> Member:
    """The member with a ridge term that grows with its columns per row, if it stands beside an additive part.

    Near one column per row a network fits its rows exactly. It would then go on getting sparser for as long
    as it is trained, and so differ from the one that was validated.
    """
    if not data.settings.has_additive_part or member.sparse or "ridge" in data.settings.training:
        return member
    return replace(
        member, ridge=RIDGE * min(min(n_columns, NETWORK_COLUMNS) / data.n / WIDE, 1) ** 2 / data.n
    )


def alpha_grid(data: Data, member: Member, noise: float) -> np.ndarray:
    """The values of alpha to validate, increasing, where the residuals have the size `noise`."""
    settings = data.settings
    if not isinstance(settings.alpha, str):
        return np.array([settings.alpha])
    if settings.alphas is not None:
        return settings.alphas
    grid = np.array(ALPHAS if data.scaled.target.family.has_dispersion else ALPHAS[1:])
    if member.sparse:
        grid = np.array([SPARSE_ALPHA])
    elif settings.max_weights is not None:
        grid = grid[1::2]  # each point is pruned, which costs more and matters more than alpha
    return grid * noise / np.sqrt(data.n) * alpha_unit(data, member)


def alpha_unit(data: Data, member: Member) -> float:
    """Roughly the alpha that shrinks this member as much as 1 does under the path norm, when standardised."""
    unit = data.settings.shape(member.hidden).relative_alpha
    if data.settings.standardize or not len(data.usable):
        return unit
    y_size = np.mean(data.scaled.target.output.get("y_scale", 1.0))
    return float(unit * y_size * np.median(data.scaled.encoding.stored.scale))


def for_all_rows(
    data: Data, member: Member, alpha: float, noise: float, share: float
) -> tuple[Member, float]:
    """A validated network and its alpha as they are finally fitted. `share` is its part of the stack."""
    settings = data.settings
    room = NOISY_ALPHA * noise / np.sqrt(data.n) * alpha_unit(data, member) / max(alpha, 1e-300)
    if settings.has_additive_part and not member.sparse:
        alpha *= float(np.clip(room**-0.3, LOWER, 1))
    copies = max(1, round(COPIES * share)) if settings.can_sum and member.hidden else 1
    longer = float(np.clip(room**LONGER_POWER, 1, LONGER))
    return replace(
        member, **{"steps": _levelled(longer * member.steps), "copies": copies, **settings.training}
    ), alpha
