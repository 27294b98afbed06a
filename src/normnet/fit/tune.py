"""From a raw table to a tuned model and its path."""

from collections.abc import Callable
from typing import Any, NamedTuple

from normnet.fit import survival
from normnet.fit.at_noise import at_noise_level
from normnet.fit.crossvalidation import cross_validate
from normnet.fit.data import prepare
from normnet.fit.path import make_path
from normnet.fit.plan import Plan, execute
from normnet.fit.policy import hidden_for
from normnet.fit.settings import Settings
from normnet.fit.supports import offered, within_limit
from normnet.fit.theory import by_theory, in_theorems_units
from normnet.model import LabelledRows, Path, Table
from normnet.solver.memory import check_memory
from normnet.solver.minimise import BYTES_PER_PARAMETER
from normnet.solver.parallel import one_blas_thread


class Tuned(NamedTuple):
    path: Path
    parameters: dict[str, Any]
    stationarity: float | None  # where the model was solved to convergence


def tune(task: LabelledRows, settings: Settings, report: Callable[[str, float], None]) -> Tuned:
    """`report` is told what is under way, and roughly what share of the work is done."""
    _check_room(task.table, task.n_outputs(settings.family), settings)
    with one_blas_thread():
        report("reading the table", 0.0)
        is_censored = settings.family is not None and settings.family.is_censored
        data = (survival.prepare if is_censored else prepare)(task, settings)
        if settings.members:
            plan = Plan(within_limit(data, offered(data)), settings.members, float(settings.alpha))
        elif settings.alpha == "theory":
            data = in_theorems_units(data)
            plan = by_theory(data)
        else:
            plan = (at_noise_level if settings.alpha == "noise" else cross_validate)(data, report)
        report("fitting all rows", 0.55)
        if isinstance(data, survival.SurvivalData):
            data, fitted = survival.execute(data, plan)
        else:
            fitted = execute(data, plan)
        report("fitting the path", 0.9)
        path = make_path(data, plan, fitted)
        if isinstance(data, survival.SurvivalData):
            path = survival.finish_path(data, path)
    return Tuned(path, plan.parameters(data), fitted.stationarity)


def _check_room(table: Table, n_outputs: int, settings: Settings) -> None:
    (n, d), knots = table.shape, settings.knots or 0
    hidden = hidden_for(settings, max([(32,), *(x.hidden for x in settings.members)], key=sum))
    size = settings.shape(hidden, 32).n_parameters(d * (1 + knots), n_outputs)
    rows = n * (
        100 + 40 * n_outputs + (0 if table.is_sparse else 4 * d if table.is_numeric_matrix else 12 * d)
    )
    check_memory(
        rows + BYTES_PER_PARAMETER * size, f"fitting {n:,} rows with a network of {size:,} parameters"
    )
