"""The student's additive part, in inputs of which any can be dropped: a curve is a sum of hinges."""

from dataclasses import replace

import numpy as np

from normnet.fit import policy
from normnet.fit.additive import Additive
from normnet.fit.data.design import Design
from normnet.fit.parts import Part
from normnet.fit.student.curvature import measured_diagonal
from normnet.fit.student.lesson import Lesson
from normnet.fit.student.student import Student
from normnet.fit.training import Training
from normnet.model import Features
from normnet.network import PlainNetwork
from normnet.solver.problem import make_shape
from normnet.solver.rows import Rows

_CELLS = 1 << 16  # computed at a time


def additive_student(lesson: Lesson, additive: Additive) -> Student:
    """A linear model that starts as the teacher's additive model, and continues its trends.

    No row of the lesson lies beyond the training range, so a trend gets the curvature of one real row there.
    """
    data, trends, scaling = lesson.data, additive.beyond(0), lesson.data.scaled.encoding.scaling
    within = _as_hinges(additive.part(0), data.settings.direction)
    features = Features.join([trends.features, within.features])
    slopes = np.hstack([trends.network.weights[0], within.network.weights[0]])
    order = np.lexsort((features.source * (features.level >= 0), features.level >= 0))
    design, start = (
        _design(lesson, features.take(order)),
        PlainNetwork([slopes[:, order]], within.network.biases),
    )
    shape, rng = make_shape((), "path", "plain", "relu", 1), data.settings.rng("additive part")
    training = Training.start(design, lesson.problem(design), shape, policy.steps(data), rng, start)
    training.constrain(data.settings.direction, is_warm=True)

    reach = np.maximum(scaling.scale, policy.TREND_REACH * (scaling.above - scaling.below)[:, -1])
    curvature = (
        np.square(reach[trends.features.source] / trends.features.scale)
        * np.square(lesson.probes).mean()
        / data.n
    )
    diagonal = training.trainer.blocks(measured_diagonal(training, lesson))[0].astype(np.float64)
    diagonal[1 : 1 + len(curvature)] += curvature[:, None]
    return Student(lesson, training, None, diagonal, trends.network.weights[0].T)


def _as_hinges(part: Part, direction: np.ndarray) -> Part:
    """The same function, with each run of ramps as a line and hinges that reach to its nearer end.

    Dropping a hinge straightens the curve, where dropping a ramp would flatten a piece of it. A monotone
    column keeps its ramps, whose signs are its constraint.
    """
    ramps, slopes = part.features, part.network.weights[0] / part.features.scale
    is_free = ramps.is_knot & (direction[ramps.source] == 0) & (ramps.center == ramps.low)
    goes_on = is_free[:-1] & is_free[1:] & (ramps.high[:-1] == ramps.low[1:])
    goes_on &= (np.diff(ramps.source) == 0) & (np.diff(ramps.period) == 0)
    low, high, if_missing, changes = (
        ramps.low.copy(),
        ramps.high.copy(),
        ramps.fill * ramps.scale,
        slopes.copy(),
    )
    for run in np.split(np.arange(len(ramps)), np.flatnonzero(~goes_on) + 1):
        if len(run) > 1:
            bottom, top, total = low[run[0]], high[run[-1]], if_missing[run].cumsum()
            middle = int(np.searchsorted(high[run], (bottom + top) / 2))  # this ramp becomes the line
            lower, upper = run[:middle], run[middle + 1 :]
            changes[:, lower] -= slopes[:, lower + 1]
            changes[:, upper] -= slopes[:, upper - 1]
            low[run[: middle + 1]], high[run[middle:]] = bottom, top
            if_missing[run] = np.concatenate([total[:middle], total[-1:], total[-1] - total[middle:-1]])
    center, scale = np.where(is_free, low, ramps.center), np.where(is_free, high - low, ramps.scale)
    hinges = replace(ramps, low=low, high=high, center=center, scale=scale, fill=if_missing / scale)
    return Part(hinges, part.network.with_parameters([changes * scale], part.network.biases))


def _design(lesson: Lesson, features: Features) -> Design:
    """These inputs for the lesson's rows. Dummies come last, by column, and are looked up in tables."""
    data, blend = lesson.data, lesson.blend
    assert blend is not None
    columns, source = np.unique(features.source, return_inverse=True)
    values, own = (
        blend.cells(data.values, columns, columns, data.rows.source),
        replace(features, source=source),
    )
    if hasattr(values, "tocsr"):
        return Design(features, Rows.of(own(values), np.float32))
    direct, dummies = own.take(own.level < 0), own.take(own.level >= 0)
    dense, step = np.empty((len(values), len(direct)), np.float32), max(16, _CELLS // max(len(direct), 1))
    for i in range(0, len(values), step):
        dense[i : i + step] = direct(values[i : i + step])
    categories, n_cells = np.unique(dummies.source, return_counts=True)
    positions = np.empty((len(values), len(categories)), np.float32)
    for t, j in enumerate(categories):
        levels = dummies.level[dummies.source == j]
        cell = np.searchsorted(levels, values[:, j]).clip(max=len(levels) - 1)
        positions[:, t] = np.where(levels[cell] == values[:, j], cell, len(levels))
    off, on = dummies.dummy_values()
    rows = Rows.of(dense, np.float32).with_tables(positions, n_cells, np.zeros_like(n_cells), off, on - off)
    return Design(features, rows)
