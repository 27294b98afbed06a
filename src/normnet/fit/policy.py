"""The policy: what is tried on a table, and how much work it gets.

Work follows the table's size and the user's `effort` in small steps, and the same members are tried at every
size. The constants were chosen on the development tables that docs/benchmarks.md names.
"""

import numpy as np

from normnet.fit.data import Data
from normnet.fit.settings import Settings

# Validation. A fold's standard error falls with its rows, so a larger table uses fewer of the folds.
FOLDS = 5
ONE_FOLD_ROWS = 12_000  # a table of n rows validates on sqrt(this / n) folds, rounded up
TRIAL_ROWS = 150_000  # of a longer table, the members are tried on so many informative rows,
TRIAL_ROWS_PER_INPUT = 50  # and so many more for each input or level
MOST_VALIDATION_ROWS = 30_000  # in a fold; more would not change a choice
OUTLIER_LOSS = 100.0  # a row counts less once every model's loss on it is so many times the usual
WORST_LOG_LOSS = 10.0  # so that one row of a class that its fold never saw decides nothing
FIRST_ALPHA_STEPS = 0.4  # the share of a network's steps that a fold takes at the first alpha of the grid
NEXT_ALPHA_STEPS = 0.09  # and at each later one, from a warm start
TURNED = 1.025  # a fold stops along the grid once its loss is this far above its best, and rising

# The support.
SELECTION_COLUMNS = 50  # with fewer columns selection takes fewer steps,
LEAST_SELECTION = 0.5  # down to this share
CLEAR_EVIDENCE = 2.0  # the log Bayes factor, beyond log(columns), at which a column is sure to be offered
FEWER_COLUMNS = 0.75  # a set is worth a trial if it has at most this share of the next one's columns
ALIKE_ERRORS = 1.5  # fewer columns win unless more validate better by so many standard errors,
ALIKE_GAIN = 0.012  # or by this share of the geometric mean of the loss and the gain over a constant
NEGLIGIBLE = 0.15  # times that share never counts, however sure it is
EMPTY_ERRORS = 1.25  # tuning can beat the constant by so many standard errors by chance,
EMPTY_EVIDENCE = 2.5  # but by no more than this log likelihood of the held-out rows
NO_LOSS = 1e-10  # smaller shares of the constant's loss are all as good as none

# Stacking.
EQUAL_WEIGHTS = 30.0  # the prior's precision of each member's weight about an equal share,
UNIT_SUM = 40.0  # and of their sum about 1
LEAST_WEIGHT = 0.05  # a member with a smaller share of the teacher is left out

# Alpha, in units of noise / sqrt(rows).
ALPHAS = (0.003, 0.012, 0.045, 0.16, 0.6, 2.2)  # labels are always noisy, so they skip the first
LEAST_NOISE = 0.02  # as a share of the constant's residuals: less is beyond a network's precision
NOISY_ALPHA = 0.4  # a network that validates best below this is limited more by its training than by noise
LEAST_ALPHA_SHARE = 0.6  # on all rows and in a teacher, such a network gets down to this share of its alpha,
MOST_EXTRA_STEPS = 3.0  # and up to so many times its steps
RELAXED_ALPHA = 0.1  # the share of alpha that a network is refitted with, once it is pruned on real targets

# Inputs.
NETWORK_KNOTS = 48  # for each number, at most
NETWORK_PIECES = 600  # for all numbers together, so that a step's cost is bounded
ROWS_PER_NETWORK_KNOT = 130
ADDITIVE_KNOTS = 40
ADDITIVE_PIECES = 3000
ROWS_PER_ADDITIVE_KNOT = 12
FIRST_KNOTS = 12  # gain most,
ROWS_PER_FIRST_KNOT = 15  # so they need fewer rows
SKEWED_KNOTS = 4  # selection needs a few where a straight line would see only the outliers
ADDITIVE_PRUNING = 0.002  # the share of the loss that dropping an additive model's spare knots may cost
FENCE = 1.0  # beside knots, a network's line stops so many interquartile ranges beyond the quartiles
MARGIN = 1.0  # without knots, it goes on for so many standard deviations past the training range
NETWORK_COLUMNS = 1000  # of a wider table a network reads those with the largest additive effects
NETWORK_LEVELS = 64  # a category's commonest levels interact, and the rest are only additive
ROWS_PER_LEVEL = 60  # that interacts

# Networks.
VISITS = 1450  # a network sees so many rows times sqrt(rows): more rows support a finer fit in fewer passes
STEADY_ROWS = 5000  # from about here on the passes fall more slowly, since fine structure begins to show
MOST_STEPS = 25_000  # beyond which a network of these widths gains little
RATE = 0.036  # Adam's, at most
RIDGE = 10.0  # the ridge term times the rows,
WIDE = 5.0  # which it reaches at so many columns per row
TEACHER_STEPS = 0.7  # of a network's steps: beside other members, more gain nothing
COPIES = 3  # networks in the teacher, shared out by the members' weights
COLUMNS_PER_UNIT = 3  # that a first-layer unit starts with, so that it can find a sharp, local effect

# The sparse network.
FEW_COLUMNS = 0.5  # it is tried on a set that has at most this share of the columns
SPARSE_ALPHA = 0.2
SPARSE_RATE = 0.6  # of another network's learning rate, at which units can die before they find their column
SPARSE_STEPS = (2.5, 14.0)  # its least and most steps, in those of another network
SPARSE_PRICE = 3.0  # of a weight, in deviance: above Akaike's 2, since the weights were searched for
SPARSE_PATIENCE = 20.0  # how much worse that criterion may get before pruning stops

# Trees and the kernel.
LOCAL_CELLS = 1 << 20  # rows times coordinates that these members are fitted to, at most
BLOCK_ROWS = 2048  # that they score at a time
LOCAL_SHRINKAGE = 0.01  # towards the constant, which keeps their probabilities and rates off zero
TREES = 20  # in one forest
FORESTS = 5  # in the teacher, shared out by weight
LEAF_ROWS = 3  # a node with more informative rows than this is split
TRIED_INPUTS = 0.8  # the share of the coordinates that a node chooses among
KERNEL_CENTRES = 150  # for each unit of effort above 1: with fewer than some hundreds it adds nothing
MOST_CENTRES = 2000  # since their cost is cubic
ROWS_PER_CENTRE = 10  # that the kernel is fitted to
KERNEL_RIDGES = (0.02, 0.1, 0.5, 2.5)  # in units of one row's weight
METRIC_ROUNDS = 2  # of learning the kernel's metric

# The lesson.
LESSON_ROWS = 220  # times sqrt(rows): real and synthetic rows together
LESSON_CELLS = 1 << 24  # rows times columns, at most, which bounds the memory
CHECKED_ROWS = (
    2000  # synthetic rows that the student never sees, where its distance from the teacher is found
)
NEIGHBOURS = 20  # a synthetic row crosses a row with one of about so many nearest to it,
MOST_CANDIDATES = 400  # which is the nearest of at most so many random rows,
STRAY_CELLS = 0.02  # and takes this share of its cells from any row

# The student.
STUDENT_STEPS = 4.5  # in those of a teacher's network
AMPLE_WORTH = 20_000  # with less to learn it takes fewer, and with more it takes more,
STUDENT_RANGE = (0.2, 1.3)  # within these multiples
STUDENT_ALPHA = 0.0025  # small, since the teacher's scores have no noise
LEAST_SHARE = 0.05  # of the additive model that it starts with, since a weight of 0 would stay 0
TREND_REACH = 0.1  # a trend is worth what it gains on one row that lies this share of the span past the range
ODDS_PER_ROW = 20  # no odds are more extreme than this times the rows
UNSEEN_EVENTS = 4  # the least rate is that of up to so many events in the whole table,
SIZING_EVENTS = 10  # whose size is the median of so many with the lowest rates
MOST_INTERCEPT_DROP = 0.1  # below its best value, to make a log link's predictions add up to the total

# Pruning.
TRIMMED = 0.2  # the share of the tolerance that dropping the negligible weights at once may cost
RUNGS = 4  # sizes in each power of ten that a student is pruned to, so that each is about half the last
SPARSE_RUNGS = 7  # the sparse network's best size is a narrow one
NEAR_RUNG = 0.8  # a rung above this share of the first size is skipped
UNDERSHOOT = 0.1  # a unit goes whole only if that ends within this share of the rung, while others can go
ALPHA_GROWTH = 0.2  # alpha rises as this power of the fall in size
PARALLEL = 0.99  # the cosine above which two units do the same job
MENDING_STEPS = 0.12  # the share of a network's steps that it takes again after each round
REAL_RATE = 0.4  # of the learning rate, for those steps on real targets, which are noisy
SURGERY_WEIGHTS = 600  # up to so many, the others are refitted as each one is removed, at a cubic cost
SURGERY_ROWS = (1500, 4000)  # that the Hessian is measured on: the least and the most,
ROWS_PER_WEIGHT = 10  # and between those
NEWTON_STEPS = 8  # the most that follow a cut
NEWTON_LENGTHS = 8  # the most that one step tries, each shorter than the last
NEWTON_GAIN = 0.05  # the share of the divergence that a step must remove for another to follow
DESCENT_ROWS = 2  # times as many give the gradient of the Newton step
DAMPING = 0.2  # of a network's weights, in which the loss is far from quadratic
LINEAR_DAMPING = 1e-4
LEAST_DIAGONAL = 0.5  # of an additive weight's curvature on all rows, whatever the sample gives

# The path.
PRICE_OF_A_WEIGHT = 0.05  # in log likelihood: the model keeps the weights that are worth more,
WEIGHTS_PER_COLUMN = 5  # and the columns that are worth so many weights times log(columns),
ALIKE_LOSS = 0.015  # but it gives up at most this share of the loss
PATH_END = 10  # the path ends at so many weights


def scaled(data: Data, amount: float, power: float = 0.5) -> float:
    """An amount of work at the user's effort. Two that multiply, such as copies and steps, share it."""
    return amount * data.settings.effort**power


def n_folds(data: Data) -> tuple[int, int]:
    """Into how many parts the rows are split, and on how many of them the members are validated."""
    parts = min(data.n_independent, max(FOLDS, data.n // MOST_VALIDATION_ROWS))
    return parts, min(parts, int(np.ceil(scaled(data, np.sqrt(ONE_FOLD_ROWS / data.n_informative)))))


def selection_effort(data: Data) -> float:
    """The share of its full steps that selection takes. It needs all to find pairs among many columns."""
    return float(np.clip(len(data.usable) / SELECTION_COLUMNS, min(scaled(data, LEAST_SELECTION), 1), 1))


def batch_size(n: int, n_inputs: int, reads_per_row: float) -> int:
    """Rows per step. A step updates every input's weights, so it should read about as many."""
    size = max(np.clip(4.5 * n**0.4, 32, 256), min(n_inputs / max(reads_per_row, 1) / 2, n / 8))
    return 8 * round(size / 8)


def steps(data: Data, times: float = 1.0) -> int:
    """Minibatch steps for one network, or so many `times` that, unless the user fixed them."""
    fine = min(1 + (data.n / STEADY_ROWS) ** 2, 200) ** 0.25
    count = times * VISITS * np.sqrt(max(data.n, 100)) * fine / batch_size(data.n, 1, 1)
    return data.settings.training.get("steps") or max(
        1, round(scaled(data, count / np.hypot(1, count / MOST_STEPS)))
    )


def student_steps(data: Data, worth: float) -> int:
    """A student's network's steps, if what it has to learn is worth the price of so many weights."""
    return steps(data, STUDENT_STEPS * float(np.clip((worth / AMPLE_WORTH) ** 0.3, *STUDENT_RANGE)))


def ladder(rungs: int) -> list[int]:
    """Falling sizes, with so many `rungs` in each power of ten. Four give 1,000, 550, 300, 175, 100, 55."""
    leading = np.floor(10 ** (np.arange(rungs) / rungs) * 4) / 4
    return sorted({int(x * 10**power) for x in leading for power in range(8)}, reverse=True)


def copies(data: Data, total: int, weight: float) -> int:
    """A member's share of so many fits."""
    return max(1, round(scaled(data, total) * weight))


def learning_rate(n: int, n_inputs: float) -> float:
    """Adam moves every weight alike, so a unit with many inputs needs a lower rate."""
    return RATE * min(1.0, 10 / np.sqrt(max(n_inputs, 1))) * min(1.0, (6000 / n) ** 0.25)


def ridge(data: Data, n_columns: int) -> float:
    """A teacher's network's ridge term, which grows with its columns per row.

    Near one column per row a network fits its rows exactly. It would then go on getting sparser for as long
    as it is trained, and so differ from the one that was validated.
    """
    return RIDGE * min(min(n_columns, NETWORK_COLUMNS) / data.n / WIDE, 1) ** 2 / data.n


def widths(data: Data, is_member: bool = False) -> tuple[int, int]:
    """Two hidden layers, in whole vectors of 16 units, that grow with the fourth root of the rows.

    A teacher's member is one of several, so it can be narrower than the student that must learn them all.
    """
    first = 16 * int(np.clip(round(scaled(data, 0.36 * data.n**0.25, 0.2)) - is_member, 2, 6))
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


def additive_knots(data: Data, columns: np.ndarray) -> int:
    fixed = data.settings.knots
    return (
        _knots(data, columns, ADDITIVE_KNOTS, ADDITIVE_PIECES, ROWS_PER_ADDITIVE_KNOT)
        if fixed is None
        else fixed
    )


def network_knots(data: Data, columns: np.ndarray) -> int:
    fixed = data.settings.knots
    return (
        _knots(data, columns, NETWORK_KNOTS, NETWORK_PIECES, ROWS_PER_NETWORK_KNOT)
        if fixed is None
        else fixed
    )


def skewed_knots(data: Data, skewed: np.ndarray) -> int:
    return _knots(data, skewed, SKEWED_KNOTS, NETWORK_PIECES, 2)


def _knots(data: Data, columns: np.ndarray, most: int, pieces: int, rows_per_knot: int) -> int:
    numbers = np.intersect1d(data.scaled.encoding.numbers, columns)
    n_numbers = sum(not data.columns[j].word for j in numbers)
    by_rows = max(data.n // rows_per_knot, min(FIRST_KNOTS, data.n // ROWS_PER_FIRST_KNOT))
    count = min(most, by_rows, pieces // max(n_numbers, 1))
    return int(count) if count > 1 else 0


def network_levels(data: Data) -> int:
    """The dummies of one category that a network reads, where an additive part reads them all."""
    return int(np.clip(data.n // ROWS_PER_LEVEL, 12, NETWORK_LEVELS))


def trial_rows(data: Data) -> int:
    """The most rows that the members are tried on. More would not change a choice."""
    encoding = data.scaled.encoding
    informative = TRIAL_ROWS + TRIAL_ROWS_PER_INPUT * (len(encoding.rows.picked) + sum(encoding.n_levels))
    return int(scaled(data, informative) * data.n_independent / data.n_informative)


def kernel_centres(data: Data) -> int:
    return int(np.clip(KERNEL_CENTRES * (data.settings.effort - 1), 0, MOST_CENTRES))


def lesson_rows(data: Data, columns: np.ndarray) -> tuple[int, int]:
    """How many real rows the lesson has, and how many synthetic ones."""
    rows = data.scaled.encoding.rows
    room = int(LESSON_CELLS / max(rows.reads_per_row if rows.is_sparse else len(columns), 16))
    wanted = min(int(scaled(data, LESSON_ROWS * np.sqrt(data.n))), room)
    return min(data.n, room), max(wanted - data.n, 0) + min(CHECKED_ROWS, room // 4)


def surgery_rows(n_weights: int) -> int:
    return int(np.clip(ROWS_PER_WEIGHT * n_weights, *SURGERY_ROWS))
