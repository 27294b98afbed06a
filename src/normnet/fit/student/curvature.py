"""The curvature of a student's loss in its weights, in Gauss and Newton's approximation."""

import numpy as np
from scipy.linalg import blas

from normnet.fit import policy
from normnet.fit.student.lesson import Lesson
from normnet.fit.student.student import Student
from normnet.fit.training import Training
from normnet.model import dense
from normnet.solver.kernel import ADAM, BETA_2, FORWARD, GRADIENT, SAMPLE
from normnet.solver.losses import GIVEN

_AVERAGED_STEPS = round(1 / (1 - BETA_2))


def diagonal(student: Student) -> np.ndarray:
    """The Hessian's diagonal at the teacher's scores. The additive part's never changes, so it is kept."""
    parts = [] if student.network is None else [measured_diagonal(student.network, student.lesson)]
    return np.concatenate([_additive_diagonal(student), *parts])


def measured_diagonal(term: Training, lesson: Lesson) -> np.ndarray:
    """One term's diagonal, as Adam's mean square of the gradients that the lesson's probes give."""
    trainer = term.trainer.copy()
    trainer.state.square[:], trainer.loss = 0, trainer.loss._replace(kind=GIVEN)
    trainer.set_penalty(0.0)
    order = trainer.problem.order.copy()
    n_rows = (
        min(len(order), policy.SURGERY_ROWS[1] + len(trainer.state.theta))
        if trainer.shape.hidden
        else len(order)
    )
    batch, sample = (
        8 * -(-n_rows // (8 * _AVERAGED_STEPS)),
        trainer.sample(order)._replace(targets=lesson.probes),
    )
    trainer.run(SAMPLE | FORWARD | GRADIENT | ADAM, np.zeros(_AVERAGED_STEPS), sample, batch)
    return trainer.state.square * (batch / (1 - BETA_2**_AVERAGED_STEPS))


def _additive_diagonal(student: Student) -> np.ndarray:
    if student.additive is None:
        return np.zeros(0)
    return student.additive_diagonal[np.append(0, 1 + student.additive.trainer.inputs)].ravel()


def hessian(student: Student, free: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The lower triangle of the Hessian in the weights that `free` flags, at these rows' own scores."""
    weights, probes = student.lesson.weights[rows], student.lesson.probes_at(student.scores(rows), rows)
    probes = probes * np.sqrt(weights / weights.sum())[:, None].astype(np.float32)
    jacobian, done = np.empty((free.sum(), len(rows)), np.float32), 0
    for term, own in zip(student.terms, student.split(free), strict=True):
        for inputs, deltas, block in zip(*_passes(term, rows, probes), term.trainer.blocks(own), strict=True):
            source, unit = np.nonzero(block)
            np.multiply(inputs[source], deltas[unit], out=jacobian[done : done + len(unit)])
            done += len(unit)
    matrix = blas.ssyrk(1.0, jacobian.T, trans=1, lower=1).astype(np.float64)
    # An input that these rows hardly hold, such as a rare level, keeps the curvature that all rows give it.
    least = policy.LEAST_DIAGONAL * _additive_diagonal(student)
    own = np.arange(np.count_nonzero(free[: len(least)]))
    matrix[own, own] = np.maximum(matrix[own, own], least[free[: len(least)]])
    return matrix


def gradient(student: Student, rows: np.ndarray) -> np.ndarray:
    """The gradient of the mean loss of these rows."""
    for term in student.terms:
        student.focus(term, rows)
        term.trainer.pass_over(rows, FORWARD | GRADIENT)
    return student.gathered("grad") / term.trainer.problem.unit_weights[rows].mean(dtype=np.float64)


def _passes(
    term: Training, rows: np.ndarray, probes: np.ndarray
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Each layer's inputs (1 + inputs, rows), led by a constant, and the probes' gradient in its sums."""
    network, X = term.trainer.network, dense(term.trainer.problem.rows.matrix(rows))
    values = network.activations(X) if len(network.layers) > 1 else [X, probes]
    inputs = [np.vstack([np.ones((1, len(rows)), np.float32), x.T], dtype=np.float32) for x in values[:-1]]
    return inputs, [np.ascontiguousarray(x.T, np.float32) for x in network.backward(values, probes)]
