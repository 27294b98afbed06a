"""A student's derivatives against finite differences, and its size and function against its predictor's."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from normnet.fit.members import AdditiveMember
from normnet.fit.parts import as_predictor
from normnet.fit.plan import Plan, Term
from normnet.fit.student import curvature
from normnet.fit.student.additive import additive_student
from normnet.fit.student.lesson import Lesson
from normnet.fit.student.pruning import _merge_parallel_units, shrinking
from normnet.fit.teacher import Teacher
from normnet.fit.training import Training
from normnet.solver.problem import make_shape

N = 300


@pytest.fixture
def taught(rng, prepared):
    """A function from a kind of target to an additive teacher, and a student that starts as its copy."""
    X = pd.DataFrame(
        {"wave": rng.normal(size=N), "gappy": rng.random(N), "label": rng.choice(list("abc"), N)}
    )
    y = np.sin(2 * X["wave"]) + 2 * X["gappy"] + (X["label"] == "a") - 1.3 + 0.4 * rng.normal(size=N)
    X.loc[:30, "gappy"] = np.nan
    targets = {"number": y, "two classes": y > 0, "three classes": np.digitize(y, [-0.5, 0.5])}

    def build(kind):
        data = prepared(X, targets[kind], rng.uniform(0.5, 2, N))
        teacher = Teacher.fit(data, Plan(data.usable, (Term(AdditiveMember()),), 0.0))
        blend = teacher.synthetic_rows()
        lesson = Lesson.of(data, blend, teacher.outputs(blend))
        return teacher, additive_student(lesson, teacher.inputs.additive)

    return build


def with_network(teacher, student, activation, knots=0):
    """The student plus a small network of random weights."""
    lesson, rng = student.lesson, np.random.default_rng(0)
    design, shape = (
        lesson.blend.design(teacher.inputs.design(knots)),
        make_shape((4, 3), "path", "plain", activation, 1),
    )
    student = replace(student, network=Training.start(design, lesson.problem(design), shape, 200, rng))
    theta = student.theta
    student.split(theta)[1][:] = 0.5 * rng.normal(size=len(student.network.trainer.state.theta))
    student.assign(theta)
    return student


def differences(student, function, step=0.01):
    """The function's central difference in each of the student's weights."""
    theta, found = student.theta, []
    for move in step * np.eye(len(theta)):
        ends = []
        for point in (theta + move, theta - move):
            student.assign(point)
            ends.append(np.float64(function()))
        found.append((ends[0] - ends[1]) / (2 * step))
    student.assign(theta)
    return np.array(found)


def loss(kind, scores, teachers):
    """Each row's expected loss if the teacher is right, up to a constant."""
    if kind == "number":
        return np.square(scores - teachers).sum(axis=1) / 2
    if kind == "two classes":
        return (np.logaddexp(0, scores) - expit(teachers) * scores).sum(axis=1)
    return np.logaddexp.reduce(scores, axis=1) - (softmax(teachers, axis=1) * scores).sum(axis=1)


def bend(kind, scores):
    """Each row's Hessian of that loss, at these scores."""
    if kind == "number":
        return np.ones((len(scores), 1, 1))
    p = (expit(scores) if kind == "two classes" else softmax(scores, axis=1))[:, :, None]
    return p * (np.eye(p.shape[1]) - p.transpose(0, 2, 1))


KINDS = ["number", "two classes", "three classes"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_gradient(taught, kind):
    student, rows = with_network(*taught(kind), "tanh"), np.arange(100, 600)
    teachers, weights = student.lesson.scores[rows].astype(float), student.lesson.weights[rows]
    expected = differences(
        student, lambda: np.average(loss(kind, student.scores(rows), teachers), weights=weights)
    )
    assert curvature.gradient(student, rows) == pytest.approx(expected, rel=0.01, abs=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_the_hessian_and_its_diagonal(taught, kind):
    student = with_network(*taught(kind), "tanh")
    lesson, rows = student.lesson, student.network.trainer.problem.order
    slopes, shares = differences(student, lambda: student.scores(rows)), lesson.weights[rows]

    def hessian_at(scores):
        bent = np.einsum("irk,rkl->irl", slopes, bend(kind, scores) * (shares / shares.sum())[:, None, None])
        return np.tensordot(bent, slopes, ([1, 2], [1, 2]))

    expected = hessian_at(student.scores(rows))
    free = expected.diagonal() > 1e-6  # no row of the lesson lies where a trend acts
    expected = expected[free][:, free]
    sizes = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    errors = np.abs(np.tril(curvature.hessian(student, free, rows) - expected) / sizes)
    # With one score a random sign is an exact probe. With several it is right only on average.
    assert np.quantile(errors, 0.95) < 0.05 if kind == "three classes" else errors.max() < 0.005
    ratios = curvature.diagonal(student)[free] / hessian_at(lesson.scores[rows]).diagonal()[free]
    assert np.median(ratios) == pytest.approx(1, abs=0.25) and ratios.min() > 0.4 and ratios.max() < 2.5


@pytest.mark.parametrize("kind", ["number", "three classes"])
def test_hinges_give_the_function_of_the_ramps(rng, taught, kind):
    teacher, student = taught(kind)
    new = np.column_stack([rng.uniform(-9, 9, 500), rng.uniform(-1, 2, 500), rng.integers(3, size=500)])
    new[:50, 1] = new[40:60, 0] = np.nan
    additive, (hinges, network) = teacher.inputs.additive, student.part()
    expected = sum(part.network(part.features(new)) for part in (additive.part(0), additive.beyond(0)))
    assert network(hinges(new)) == pytest.approx(expected, abs=1e-3)
    assert hinges.is_knot.sum() > len(np.unique(hinges.high[hinges.is_knot]))  # they share their ends


@pytest.mark.parametrize("kind", ["number", "three classes"])
def test_at_every_size_the_predictor_has_the_students_weights_and_scores(taught, kind):
    student, sizes = with_network(*taught(kind), "relu", knots=3), []
    data, real = student.lesson.data, np.arange(N)
    for _ in shrinking(student, 1e-4, [80, 50, 30, 18, 10, 6, 1]):
        predictor = as_predictor(data, student.part())
        unmoved = np.count_nonzero(predictor.network.biases[-1] == 0)
        assert student.size == student.part().size == predictor.n_weights + unmoved
        assert data.outputs(predictor) == pytest.approx(student.scores(real), abs=2e-3)
        sizes.append(student.size)
    assert len(sizes) > 5 and (np.diff(sizes) < 0).all() and sizes[-1] == student.lesson.scores.shape[1]


@pytest.mark.parametrize(
    ("bias", "second_slope", "second_output", "units_left"),
    [(0.5, 2, 1, 1), (100, -2, 1, 2), (0.5, 2, -1, 2)],
    ids=["multiples", "alike only in their biases", "pulling apart"],
)
def test_only_units_with_one_job_are_merged(taught, bias, second_slope, second_output, units_left):
    trainer = with_network(*taught("number"), "relu").network.trainer
    trainer.state.theta[:], trainer.state.rate_scale[:] = 0, 1
    incoming, outgoing = trainer.blocks(trainer.state.theta)[:2]
    incoming[:2, :2] = [[bias, 2 * bias], [1, second_slope]]
    outgoing[1:3, 0] = 1, second_output
    _merge_parallel_units(trainer)
    assert np.count_nonzero(outgoing) == units_left
    assert incoming[1] @ outgoing[1:, 0] == pytest.approx(1 + second_slope * second_output)
