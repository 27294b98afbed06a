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


def additive_student(lesson: Lesson, additive: Additive, share: float) -> Student:
    """A linear model that starts at this share of the teacher's additive model, and continues its trends.

    No row of the lesson lies beyond the training range, so
    a trend gets the curvature of one real row a standard deviation past it.
    """
    data, trends = lesson.data, additive.beyond(0)
    within = _as_hinges(additive.part(0), data.settings.direction)
    features = Features.join([trends.features, within.features])
    slopes = np.hstack([trends.network.weights[0], share * within.network.weights[0]])
    intercept = data.intercept + share * (within.network.biases[0] - data.intercept)
    spread = data.scaled.encoding.scaling.scale[trends.features.source] / trends.features.scale
    floor = np.append(
        np.square(spread) * np.square(lesson.probes).mean() / data.n, np.zeros(len(within.features))
    )
    order = np.lexsort((features.source * (features.level >= 0), features.level >= 0))
    design, start = _design(lesson, features.take(order)), PlainNetwork([slopes[:, order]], [intercept])
    shape, rng = make_shape((), "path", "plain", "relu", 1), data.settings.rng("additive part")
    training = Training.start(design, lesson.problem(design), shape, policy.steps(data), rng, start)
    training.constrain(data.settings.direction, is_warm=True)
    diagonal = training.trainer.blocks(measured_diagonal(training, lesson))[0]
    return Student(
        lesson, training, None, diagonal + np.append(0, floor[order])[:, None], len(trends.features)
    )


def _as_hinges(part: Part, direction: np.ndarray) -> Part:
    """The same function, with each run of ramps replaced by hinges that all reach to the run's end.

    Dropping a hinge straightens the curve, where dropping a ramp would flatten a piece of it. A monotone
    column keeps its ramps, whose signs are its constraint.
    """
    ramps, weights = part.features, part.network.weights[0]
    is_free = ramps.is_knot & (direction[ramps.source] == 0) & (ramps.center == ramps.low)
    goes_on = is_free[:-1] & is_free[1:] & (ramps.high[:-1] == ramps.low[1:])
    goes_on &= (np.diff(ramps.source) == 0) & (np.diff(ramps.period) == 0)
    high, rest, slopes = ramps.high.copy(), ramps.fill * ramps.scale, weights / ramps.scale
    for j in np.flatnonzero(goes_on)[::-1]:
        high[j], rest[j] = high[j + 1], rest[j] + rest[j + 1]
    slopes[:, 1:] -= goes_on * slopes[:, :-1]
    scale = np.where(is_free, high - ramps.low, ramps.scale)
    hinges = replace(ramps, high=high, scale=scale, fill=rest / scale)
    return Part(hinges, part.network.with_parameters([slopes * scale], part.network.biases))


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
