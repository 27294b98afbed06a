"""What tuning decided, and its execution on all rows."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from joblib import delayed

from normnet.fit import policy
from normnet.fit.additive import Additive
from normnet.fit.data import Data
from normnet.fit.design import Design
from normnet.fit.parts import as_predictor, as_term, recentred, shifted, weighted_sum
from normnet.fit.settings import Member
from normnet.fit.training import Fit, design_for, shape_for
from normnet.fit.validation import Point, Validation
from normnet.model import Predictor
from normnet.solver.minimise import minimise
from normnet.solver.parallel import run_jobs

_LEAD_ONLY = 0.4  # of its steps, for a leading network that is not in the model and only starts the path


class Validated(NamedTuple):
    """What validation leaves for the path."""

    validation: Validation
    error: tuple[float, float]  # the model's, and its standard error
    points: Sequence[Sequence[Point]]  # the leading member's, for each alpha reached and each fold
    best: int  # among those alphas
    additive: Additive  # the one with the largest share of the model


@dataclass(frozen=True, eq=False)
class Plan:
    """The model's columns and members. The first member is a network at `alpha`, and leads the path."""

    columns: np.ndarray
    members: tuple[Member, ...]
    alpha: float
    validated: Validated | None = None

    def columns_of(self, member: Member) -> np.ndarray:
        return self.columns if member.columns is None else np.intersect1d(self.columns, member.columns)

    def parameters(self, data: Data) -> dict[str, Any]:
        """The estimator's parameters that repeat this plan."""
        settings, lead = data.settings, self.members[0]
        alpha = "theory" if settings.alpha == "theory" else self.alpha  # it also stands for a scaling
        if settings.exact:
            training = {**settings.training, "seed": settings.seed}
            return {
                "alpha": alpha,
                "hidden": lead.hidden,
                "knots": 0,
                "selection": False,
                "training": training,
            }
        usual = asdict(Member())
        members = [
            {key: x for key, x in asdict(member).items() if x != usual[key]} for member in self.members
        ]
        is_single = len(members) == 1 and lead.copies == 1
        return {
            "alpha": alpha,
            "hidden": lead.hidden if is_single else "auto" if settings.hidden is None else settings.hidden,
            "knots": lead.knots if is_single else "auto" if settings.knots is None else settings.knots,
            "selection": "all" if len(self.columns) == len(data.usable) else tuple(self.columns.tolist()),
            "training": {"members": members, "seed": settings.seed},
        }


class Fitted(NamedTuple):
    predictor: Predictor
    lead: Fit  # the first member's network
    stationarity: float | None = None  # where the model was solved to convergence
    additive: Additive | None = None  # the model's main additive part, if it has one


def network_columns(columns: np.ndarray, additive: Additive, fold: int) -> np.ndarray:
    """The columns that a network reads: of very many, the forced ones and the largest additive effects."""
    if len(columns) <= policy.NETWORK_COLUMNS or additive.data.settings.hidden == ():
        return columns
    strongest = columns[
        np.argsort(-additive.variances(fold)[columns], kind="stable")[: policy.NETWORK_COLUMNS]
    ]
    return np.intersect1d(additive.data.with_groups(strongest), columns)


def execute(data: Data, plan: Plan) -> Fitted:
    """Fit the plan's members to all rows, and sum them. It reads nothing but the plan and the seed."""
    if data.settings.exact:
        return _solved(data, plan)
    members, n_jobs = plan.members, data.settings.n_jobs
    needed = [x for x in members if x.kind != "network" or len(plan.columns_of(x)) > policy.NETWORK_COLUMNS]
    supports = {x.columns: plan.columns_of(x) for x in needed}
    jobs = [
        delayed(Additive.of)([data], [own], policy.additive_knots(data, own)) for own in supports.values()
    ]
    additives = dict(zip(supports, run_jobs(jobs, n_jobs), strict=True))
    copies = [(k, copy) for k, x in enumerate(members) if x.kind != "additive" for copy in range(x.copies)]
    inputs = {k: inputs_of(data, plan, k, additives.get(members[k].columns)) for k in dict(copies)}
    jobs = [delayed(trained)(data, plan, k, copy, *inputs[k]) for k, copy in copies]
    fits = run_jobs(jobs, n_jobs, [members[k].cost for k, _ in copies])

    center = data.intercept
    terms = [
        (as_term(fit.part(), members[k], center), members[k].weight / members[k].copies)
        for (k, _), fit in zip(copies, fits, strict=True)
    ]
    shares = {
        key: sum(x.weight for x in members if x.kind != "network" and x.columns == key) for key in additives
    }
    main = None
    for key, share in shares.items():
        if share:
            terms.append((additives[key].part(0, share), share))
        if share and key == max(shares, key=shares.__getitem__):
            main, rest = additives[key], sum(x.weight for x in members)
            terms.append((shifted(main.beyond(0), center), rest))
    predictor = as_predictor(data, weighted_sum(terms, center), members[0].temperature)
    return Fitted(recentred(data, predictor), fits[0], additive=main)


def inputs_of(data: Data, plan: Plan, k: int, additive: Additive | None) -> tuple[Design, np.ndarray | None]:
    """The design that the copies of the plan's member k share, and their offsets if it is boosted."""
    member, columns, offsets = plan.members[k], plan.columns_of(plan.members[k]), None
    if additive is not None:
        columns = network_columns(columns, additive, 0)
        offsets = additive.fit.scores[:, 0] if member.kind == "boosted" else None
    return design_for(data, columns, member), offsets


def trained(data: Data, plan: Plan, k: int, copy: int, design: Design, offsets: np.ndarray | None) -> Fit:
    """One copy of the plan's member k, which is a network."""
    member = plan.members[k]
    fit = Fit.start(data, design, member, data.settings.rng(6, k, copy), offsets=offsets)
    if not member.weight:
        fit.member = replace(member, steps=max(1, round(_LEAD_ONLY * member.steps)))
    fit.converge(plan.alpha * member.alpha_ratio)
    fit.finish(member.weight / member.copies if member.weight else 1.0)
    fit.member = member
    return fit


def _solved(data: Data, plan: Plan) -> Fitted:
    settings, member = data.settings, plan.members[0]
    design = design_for(data, plan.columns, member)
    problem, shape, steps = (
        data.problem(design),
        shape_for(data, design, member),
        settings.training.get("steps"),
    )
    found = minimise(problem, shape, plan.alpha, settings.seed, steps=steps, n_jobs=settings.n_jobs)
    fit = Fit.start(data, design, member, settings.rng(6), found.network)
    return Fitted(fit.predictor(), fit, found.stationarity)
