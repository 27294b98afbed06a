"""The learner, from a raw table to a model and its path.

1. Try. Offer a few sets of columns. Validate unlike members on folds, keep the smallest set that is about as
   good as the best, and weight the members by their held-out scores. That is the plan.
2. Teach. Fit the plan's members to all rows. Their weighted sum is the teacher, which may be large.
3. Distil. Score the real rows and many synthetic ones with the teacher, and fit one network to those scores
   under the user's penalty and constraints. That is the student, and the teacher is thrown away.
4. Prune the student round by round. The rounds are the path, and the model is the point at which one more
   weight is no longer worth its price.

With a given alpha, "noise" or "theory", the plan is one network. It is trained on the real targets in place
of steps 2 and 3, and is itself the model.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from joblib import delayed

from normnet.fit import policy, survival
from normnet.fit.data import Data, prepare
from normnet.fit.data.folds import Fold
from normnet.fit.modes.at_noise import at_noise_level
from normnet.fit.modes.direct import train_directly
from normnet.fit.modes.theory import by_theory, in_theorems_units
from normnet.fit.parts import constant_part
from normnet.fit.path import finished, make_path, scored, thinned
from normnet.fit.plan import Plan, terms_of
from normnet.fit.selection.supports import offered, within_limit
from normnet.fit.settings import Settings
from normnet.fit.student.distil import Step, distil
from normnet.fit.teacher import Teacher
from normnet.fit.trial import plan_by_validation
from normnet.model import LabelledRows, Path, Table
from normnet.solver.memory import check_memory
from normnet.solver.minimise import BYTES_PER_PARAMETER
from normnet.solver.parallel import one_blas_thread, run_jobs

Report = Callable[[str, float], None]  # is told what is under way, and roughly what share of the work is done


class Tuned(NamedTuple):
    path: Path
    parameters: dict[str, Any]  # that repeat the fit without tuning
    stationarity: float | None  # where the model was solved to convergence


def tune(task: LabelledRows, settings: Settings, report: Report) -> Tuned:
    _check_room(task.table, task.n_outputs(settings.family), settings)
    with one_blas_thread():
        report("reading the table", 0.0)
        is_censored = settings.family is not None and settings.family.is_censored
        data = (survival.prepare if is_censored else prepare)(task, settings)
        if settings.alpha == "theory":
            data = in_theorems_units(data)
        plan = _plan(data, report)
        data, steps, stationarity = _execute(data, plan, report)
        path = make_path(data, plan, *thinned(data, plan, steps))
        point = settings.training.get("point")
        if settings.scorer is not None and plan.validated is not None:
            folds = zip(plan.validated.validation.folds, plan.validated.fold_columns, strict=True)
            jobs = [delayed(_user_scores)(fold, columns, plan) for fold, columns in folds]
            path = scored(path, run_jobs(jobs, settings.n_jobs), settings.alphas is not None)
            point = path.best
        if point is not None:
            path = replace(path, best=min(point, len(path) - 1))
    return Tuned(path, plan.parameters(data, point), stationarity)


def _plan(data: Data, report: Report) -> Plan:
    settings = data.settings
    if settings.teacher is not None:  # from `best_params_`
        given = {
            name: settings.training[name]
            for name in ("price", "tolerance", "shift")
            if name in settings.training
        }
        return Plan(within_limit(data, offered(data)), settings.teacher, float(settings.alpha), **given)
    if settings.alpha == "theory":
        return by_theory(data)
    return (at_noise_level if settings.alpha == "noise" else plan_by_validation)(data, report)


def _execute(data: Data, plan: Plan, report: Report) -> tuple[Data, list[Step], float | None]:
    """The rows as they were fitted, ever smaller models, and an exact solution's distance from stationary.

    It reads nothing but the rows, the plan and the seed, which is why `best_params_` repeats a fit.
    """
    report("fitting all rows", 0.45)
    if not data.settings.teaches:
        return train_directly(data, plan)
    if not plan.terms:
        return data, [Step(constant_part(data.intercept), plan.alpha, 0.0)], None

    def teach(own: Data) -> tuple[Teacher, np.ndarray]:
        teacher = Teacher.fit(own, plan)
        return teacher, teacher.outputs(teacher.real_rows())

    if isinstance(data, survival.SurvivalData):
        data, teacher = survival.settled(data, teach)
    else:
        teacher = Teacher.fit(data, plan)
    report("distilling and pruning", 0.65)
    return data, distil(teacher, plan), None


def _user_scores(fold: Fold, columns: list[np.ndarray], plan: Plan) -> tuple[list[int], list[float]]:
    """The sizes of the plan's models on a fold's own rows and columns, and their scores by `scoring`."""
    every, terms = terms_of(plan.members, columns)
    plan = replace(plan, columns=every, terms=terms)
    data, steps, _ = _execute(fold.train.alone(), plan, lambda *_: None)
    scorer, predictors = data.settings.scorer, [finished(data, x.part) for x in thinned(data, plan, steps)[0]]
    assert scorer is not None
    return [x.n_weights for x in predictors], [scorer(x, fold.rows) for x in predictors]


def _check_room(table: Table, n_outputs: int, settings: Settings) -> None:
    """Refuse a job whose least need of memory, as measured on plain tables, is more than is free."""
    (n, d), hidden = table.shape, policy.hidden_for(settings, (32,))
    size = settings.shape(hidden, 32).n_parameters(d * (1 + (settings.knots or 0)), n_outputs)
    per_cell = 0 if table.is_sparse else 4 if table.is_numeric_matrix else 12
    per_row = (200 if settings.teaches else 100) + 40 * n_outputs + per_cell * d
    job = f"fitting {n:,} rows with a network of {size:,} parameters"
    check_memory(n * per_row + BYTES_PER_PARAMETER * size, job)
