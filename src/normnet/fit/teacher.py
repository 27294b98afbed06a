"""The teacher: the plan's members, fitted to all rows and added up. It is thrown away after the lesson."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from joblib import delayed

from normnet.fit import policy
from normnet.fit.data import Data
from normnet.fit.members import Inputs, Scorer
from normnet.fit.members.inputs import coordinates, local_rows
from normnet.fit.members.network import FittedNetwork
from normnet.fit.plan import Plan
from normnet.fit.synthetic import Blend, neighbours
from normnet.solver.parallel import run_jobs


@dataclass(frozen=True, eq=False)
class Teacher:
    inputs: Inputs
    terms: list[tuple[Scorer, float]]  # each copy of each member, with its weight
    shift: np.ndarray
    sparse_lead: FittedNetwork | None  # the sparse network, if it is the heaviest member

    @classmethod
    def fit(cls, data: Data, plan: Plan) -> Self:
        sets = {
            term.columns: plan.columns if term.columns is None else np.intersect1d(plan.columns, term.columns)
            for term in plan.terms
        }
        sets[None], settings = plan.columns, data.settings
        jobs = [delayed(Inputs.of)([data], [columns]) for columns in sets.values()]
        inputs = {key: own for key, (own,) in zip(sets, run_jobs(jobs, settings.n_jobs), strict=True)}
        copies = [(k, copy) for k, member in enumerate(plan.members) for copy in range(member.copies)]
        members = [plan.members[k] for k, _ in copies]
        jobs = [
            delayed(plan.members[k].fit)(inputs[plan.terms[k].columns], settings.rng("member", k, copy))
            for k, copy in copies
        ]
        scorers = run_jobs(jobs, settings.n_jobs, [member.cost for member in members])
        terms = [(scorer, x.weight / x.copies) for scorer, x in zip(scorers, members, strict=True)]
        lead = scorers[int(np.argmax([member.weight for member in members]))]
        sparse_lead = (
            lead if isinstance(lead, FittedNetwork) and lead.is_sparse and len(lead.inputs) else None
        )
        return cls(inputs[None], terms, np.array(plan.shift), sparse_lead)

    def outputs(self, blend: Blend) -> np.ndarray:
        """The scores of these rows, without their offsets."""
        data = self.inputs.data
        scores = run_jobs([delayed(scorer)(blend) for scorer, _ in self.terms], data.settings.n_jobs)
        moves = (weight * (own - data.intercept) for own, (_, weight) in zip(scores, self.terms, strict=True))
        return sum(moves, data.intercept + self.shift).astype(np.float32)

    def real_rows(self) -> Blend:
        data = self.inputs.data
        every, none = np.arange(len(data.weights)), np.zeros((3, 0), np.int64)
        return Blend.of(every, none, len(data.columns), data.settings.rng("lesson"))

    def synthetic_rows(self) -> Blend:
        """The real rows, or a sample of a very large table's, and then crosses between neighbours."""
        data, columns = self.inputs.data, self.inputs.columns
        rng, real = data.settings.rng("lesson"), np.flatnonzero(data.weights)
        n_real, n_crossed = policy.lesson_rows(data, columns)
        design = self.inputs.design(policy.network_knots(data, columns))
        pool = real[: min(n_real, local_rows(design))]
        stems = np.resize(rng.permutation(len(pool)), n_crossed)
        near = pool[neighbours(coordinates(design, pool), stems, rng)]
        crossed = np.array([pool[stems], near, rng.choice(real, n_crossed)])
        return Blend.of(real[:n_real], crossed, len(data.columns), rng)
