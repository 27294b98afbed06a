"""The trial: validate the members on folds, and choose the columns and the members' weights."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from joblib import delayed

from normnet.fit import policy
from normnet.fit.additive import Additive
from normnet.fit.candidates import broad_members, first_members, further_members, networks
from normnet.fit.data import Data
from normnet.fit.data.folds import make_folds
from normnet.fit.members import AdditiveMember, Inputs, Member
from normnet.fit.plan import Plan, Term, Validated, terms_of
from normnet.fit.selection.supports import (
    evident,
    fewer_columns,
    first_alike,
    offered,
    selected,
    trust,
    within_limit,
)
from normnet.fit.stacking import stack
from normnet.fit.validation import Validation
from normnet.solver.parallel import run_jobs


class Result(NamedTuple):
    """A member's out-of-fold scores and its loss, at each strength of its penalty."""

    member: Member
    columns: np.ndarray
    fold_columns: list[np.ndarray]  # as each fold chose them
    scores: list[np.ndarray]
    losses: np.ndarray
    noise: float  # that the strengths were scaled by

    @property
    def best(self) -> np.ndarray:
        return self.scores[len(self.losses) - 1 - int(np.argmin(self.losses[::-1]))]


@dataclass
class Trial:
    """One candidate set of columns, and the members that have been validated on it."""

    validation: Validation
    columns: np.ndarray  # as they are chosen on all rows
    inputs: list[Inputs]  # one for each fold
    results: list[Result] = field(default_factory=list)

    @classmethod
    def of(cls, data: Data, validation: Validation, sets: list[np.ndarray]) -> "Trial":
        """The `sets` are for all rows and then for each fold, which cuts its own to `max_features`."""
        folds = [fold.train for fold in validation.folds]
        columns, *own = map(within_limit, [data, *folds], sets)
        return cls(validation, columns, Inputs.of(folds, own))

    @property
    def additive(self) -> Additive:
        assert self.inputs[0].additive is not None
        return self.inputs[0].additive

    def noise(self) -> float:
        """The size of the least residuals that any model has left so far."""
        validation, data = self.validation, self.validation.data
        additive = np.vstack(
            [x.additive_scores[fold.held_out] for x, fold in zip(self.inputs, validation.folds, strict=True)]
        )
        others = [x.best for x in self.results if data.settings.standardize]
        constant = data.problem(self.additive.design, scaled=True).residuals()
        least = policy.LEAST_NOISE * np.sqrt(np.square(constant).sum(axis=1).mean())
        return max(min(map(validation.noise, [additive, *others])), float(least), 1e-9)


class Stack(NamedTuple):
    """A weighted sum of members, with its out-of-fold scores."""

    results: list[Result]
    weights: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, validation: Validation, results: list[Result]) -> "Stack":
        """The best sum of these members. Without a teacher, the best one stands alone."""
        data, (losses, share) = validation.data, validation.compared([x.best for x in results])
        scores = np.stack([x.best for x in results], axis=2).astype(np.float64)
        weights = np.eye(len(losses))[np.argmin(losses @ share)]
        if data.settings.teaches:
            counts = share / (share @ share) * data.n_independent / data.n
            most_gain = 1 + max(len(x.columns) for x in results) / data.n  # only many columns excuse timidity
            family = data.fitted.target.family
            weights = stack(family, validation.y, validation.constant, scores, counts, most_gain)
        return cls(results, weights, scores @ weights + (1 - weights.sum()) * validation.constant)

    def shrunk(self, validation: Validation, share: float) -> "Stack":
        """With this share of its distance from the best constant."""
        scores = validation.constant + share * (self.scores - validation.constant)
        return Stack(self.results, share * self.weights, scores)


def plan_by_validation(data: Data, report: Callable[[str, float], None]) -> Plan:
    """The plan for alpha="cv", or for a given alpha with other choices left open."""
    report("choosing columns", 0.05)
    settings = data.settings
    every = offered(data)[:0] if settings.teaches and data.is_constant else offered(data)
    has_choice = settings.alpha == "cv" or (settings.selects and settings.columns is None)
    has_choice = has_choice or bool(further_members(data, every))
    sample = data.head(policy.trial_rows(data))
    folds = make_folds(sample) if has_choice and len(every) else []
    if not folds:
        return _unvalidated(data, within_limit(data, every))
    validation = Validation(folds)
    trial_of = delayed(partial(Trial.of, data, validation))
    sets, whole = run_jobs([delayed(selected)(data), trial_of([every] * (1 + len(folds)))], settings.n_jobs)
    sure = evident(validation, whole.additive)
    jobs = [trial_of(x) for x in fewer_columns(data, [fold.train for fold in folds], sets, sure, every)]
    trials = [*run_jobs(jobs, settings.n_jobs), whole]

    report("validating the members", 0.2)
    noise = min(trial.noise() for trial in trials)
    _validate([(trial, x) for trial in trials for x in first_members(sample, trial.columns)], noise)
    best = trials[_narrowest(validation, [Stack.of(validation, trial.results) for trial in trials])]
    joins = best is not whole and settings.teaches and settings.max_features is None
    further = [(best, x) for x in further_members(sample, best.columns)]
    _validate(further + [(whole, x) for x in broad_members(sample, every) if joins], noise)

    stacks = [Stack.of(validation, best.results)]
    if joins:
        stacks.append(Stack.of(validation, best.results + whole.results))
    found = stacks[_narrowest(validation, stacks)]
    share = trust(sample, validation, found.scores) if settings.teaches and not len(sure) else 1.0
    plan = _plan(data, sample, validation, found.shrunk(validation, share) if share < 1 else found)
    # Shrinking has paid for the doubt. At the full price, pruning would charge for it again.
    return replace(plan, price=share * plan.price)


def _narrowest(validation: Validation, stacks: list[Stack]) -> int:
    return first_alike(validation, [x.scores for x in stacks], [len(x.results) for x in stacks])


def _validate(entries: list[tuple[Trial, Member]], noise: float) -> None:
    """Validate each member on its trial's folds, at strengths scaled by the noise, and record it there."""
    if not entries:
        return
    validation = entries[0][0].validation
    folds, count = validation.folds, len(validation.folds)
    # The sparse network has one alpha, which must suit the least noise that any member has left.
    noises = [
        max(trial.noise(), noise / 10) if getattr(x, "sparse", False) else noise for trial, x in entries
    ]
    jobs = [
        delayed(member.validate)(inputs, fold, own)
        for (trial, member), own in zip(entries, noises, strict=True)
        for inputs, fold in zip(trial.inputs, folds, strict=True)
    ]
    found = run_jobs(jobs, validation.data.settings.n_jobs, [x.cost for _, x in entries for _ in folds])
    for i, (trial, member) in enumerate(entries):
        scores = [np.vstack(parts) for parts in zip(*found[i * count : (i + 1) * count], strict=False)]
        losses, share = validation.compared(scores)
        means, own = np.nan_to_num(losses @ share, nan=np.inf), [x.columns for x in trial.inputs]
        trial.results.append(Result(member, trial.columns, own, scores, means, noises[i]))


def _plan(data: Data, sample: Data, validation: Validation, found: Stack) -> Plan:
    kept = [(x, float(weight)) for x, weight in zip(found.results, found.weights, strict=True) if weight]
    members = [x.member.tuned(data, sample, x.losses, x.noise, weight) for x, weight in kept]
    columns, terms = terms_of(members, [x.columns for x, _ in kept])
    by_fold = [[x.fold_columns[k] for x, _ in kept] for k in range(len(validation.folds))]
    if not data.settings.teaches:
        validated = Validated(validation, found.scores, kept[0][0].scores, by_fold)
        plan = Plan(columns, terms, 0.0, validated=validated)
        return replace(plan, alpha=plan.network.alpha)
    family, shift = data.fitted.target.family, np.zeros(1)
    if family.is_robust and terms:  # such a fit clings to its own rows, so only new ones show its level
        shift = family.best_constant(validation.y, validation.weights, found.scores)
    scores = found.scores + shift
    (losses,), share = validation.compared([scores])
    shape = data.settings.shape(policy.hidden_for(data.settings, policy.widths(data)))
    return Plan(
        columns,
        terms,
        alpha=float(policy.STUDENT_ALPHA * shape.relative_alpha * validation.noise(scores) / np.sqrt(data.n)),
        price=policy.scaled(data, policy.PRICE_OF_A_WEIGHT, -0.5)
        * validation.dispersion(scores)
        / data.n_trimmed,
        tolerance=policy.scaled(data, policy.ALIKE_LOSS, -0.5) * float(losses @ share),
        shift=tuple(shift.tolist()),
        validated=Validated(validation, scores, [], by_fold),
    )


def _unvalidated(data: Data, columns: np.ndarray) -> Plan:
    """The plan where there is nothing to choose, or too few rows to hold any out."""
    if data.settings.teaches:
        return Plan(columns, (Term(AdditiveMember()),) if len(columns) else (), 0.0)
    network = networks(data, columns)[0]
    alphas = network.alphas(data, 1.0)
    return Plan.of_network(columns, replace(network, alpha=float(alphas[len(alphas) // 2])))
