"""From a teacher to ever smaller students."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from joblib import delayed

from normnet.fit import policy
from normnet.fit.parts import Part
from normnet.fit.plan import Plan
from normnet.fit.student.additive import additive_student
from normnet.fit.student.lesson import Lesson
from normnet.fit.student.pruning import shrinking, trim
from normnet.fit.student.student import Student
from normnet.fit.teacher import Teacher
from normnet.fit.training import Training, requested_shape
from normnet.solver.parallel import run_jobs


class Step(NamedTuple):
    """A model on the way down, and how much more loss than the teacher it has."""

    part: Part
    alpha: float
    divergence: float


def distil(teacher: Teacher, plan: Plan) -> list[Step]:
    """Students of falling sizes, trained on the teacher's scores of real and synthetic rows.

    A student is an additive part and a network, or as much of that as the teacher needs and the user allows.
    Few weights can go further without the network, so the additive part is also pruned by itself.
    """
    data, blend = teacher.inputs.data, teacher.synthetic_rows()
    lesson, model = Lesson.of(data, blend, teacher.outputs(blend)), teacher.inputs.additive
    if model is None or not data.settings.has_additive_part:
        return _all_steps(Student(lesson, None, _network(teacher, plan, lesson)), plan)
    additive = additive_student(lesson, model)
    if plan.is_additive:
        return _all_steps(additive, plan)
    both = additive.beside(_network(teacher, plan, lesson), max(plan.additive_share, policy.LEAST_SHARE))
    jobs = [delayed(_all_steps)(additive, plan), delayed(_learn)(both, plan)]
    alone, steps, alpha = run_jobs(jobs, data.settings.n_jobs, in_place=True)[0], list[Step](), 0.0
    for step in steps_of(both, plan.alpha):
        if alone and alone[0].divergence <= step.divergence:
            break
        steps.append(step)
        alone, alpha = [x for x in alone if x.part.size < policy.NEAR_RUNG * step.part.size], step.alpha
    return steps + [x._replace(alpha=x.alpha + alpha) for x in alone]


def _all_steps(student: Student, plan: Plan) -> list[Step]:
    _learn(student, plan)
    return list(steps_of(student, plan.alpha))


def _learn(student: Student, plan: Plan) -> None:
    if network := student.network:
        student.focus(network, network.trainer.problem.order)
        network.converge(plan.alpha)
        network.settle()
    trim(student, plan.alpha, policy.TRIMMED * plan.tolerance, plan.price)


def steps_of(student: Student, alpha: float) -> Iterator[Step]:
    """The student at each size within the user's limit, for as long as it can keep the forced columns."""
    settings = student.lesson.data.settings
    limit, n_forced = settings.max_weights or np.inf, 0
    sizes = [x for x in policy.ladder(policy.RUNGS) if x < policy.NEAR_RUNG * student.size]
    if settings.max_weights is not None:
        sizes = sorted({*sizes, settings.max_weights}, reverse=True)
    for own in shrinking(student, alpha, sizes):
        if (part := student.part()).size <= limit:
            before, n_forced = n_forced, int(np.sum(settings.factor[student.columns] == 0))
            if n_forced < before:
                return
            yield Step(part, own, student.divergence())


def _network(teacher: Teacher, plan: Plan, lesson: Lesson) -> Training:
    """A network of the user's shape and penalty, under the user's constraints.

    If the teacher is mostly its sparse network, the student starts from that, since its few units were hard
    to find. Otherwise a random start does better.
    """
    data, settings, lead = lesson.data, lesson.data.settings, teacher.sparse_lead
    assert lesson.blend is not None
    if lead is not None and settings.has_additive_part and settings.activation == "relu":
        design, start = lesson.blend.design(lead.design).take(lead.inputs), lead.network
    else:
        knots = policy.network_knots(data, plan.columns)
        knots = round(knots * (1 - plan.smooth_share) ** 2) if settings.knots is None else knots
        design, start = lesson.blend.design(teacher.inputs.design(knots)), None
    shape = requested_shape(
        data, design, start.hidden if start else policy.hidden_for(settings, policy.widths(data))
    )
    steps = policy.student_steps(data, _left_by_additive(teacher, lesson) / max(plan.price, 1e-300))
    network = Training.start(design, lesson.problem(design), shape, steps, settings.rng("student"), start)
    network.ridge, network.n_real = settings.training.get("ridge", 0.0), lesson.blend.n_real
    network.constrain(settings.direction, is_warm=start is not None)
    return network


def _left_by_additive(teacher: Teacher, lesson: Lesson) -> float:
    """The loss by which the additive model differs from the teacher on the real rows, or inf without one."""
    assert lesson.blend is not None
    if not lesson.data.settings.has_additive_part:
        return np.inf
    real = lesson.blend.donors[0, : lesson.blend.n_real]
    return lesson.divergence(teacher.inputs.additive_scores[real], np.arange(len(real)))
