"""Members as validation finds them, and the comparisons between them and between their stacks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from joblib import delayed

from normnet.fit import policy
from normnet.fit.additive import Additive
from normnet.fit.data import Data
from normnet.fit.plan import network_columns
from normnet.fit.settings import Member
from normnet.fit.stacking import stack
from normnet.fit.supports import ALL, SELECTED, WITH_RUNNERS_UP, find_supports
from normnet.fit.training import design_for
from normnet.fit.validation import Point, Validation, trace
from normnet.solver.parallel import run_jobs


class Candidate(NamedTuple):
    """A member on one support, with what validation found."""

    member: Member
    support: int
    scores: np.ndarray  # out of fold, at its best alpha
    alpha: float = 0.0
    alphas: np.ndarray = np.zeros(1)
    best: int = 0  # the place in `alphas` nearest to `alpha`
    points: Sequence[Sequence[Point]] = ()  # for each alpha reached, a point per fold
    score: float = 0.0  # minus the user's score, if there is a scorer


class Stack(NamedTuple):
    support: int
    candidates: list[Candidate]
    weights: np.ndarray
    scores: np.ndarray


class Search:
    """The candidates that have been validated so far. Each fold selects from its own training rows."""

    def __init__(self, data: Data, validation: Validation, supports: set[int]) -> None:
        self.data, self.validation, self.candidates = data, validation, list[Candidate]()
        folds, settings, effort = validation.folds, data.settings, policy.selection_effort(data)
        self.columns = run_jobs(
            [delayed(find_supports)(fold.train, supports, effort) for fold in folds], settings.n_jobs
        )
        self.supports = self._different(sorted(supports))
        jobs = [delayed(self._additive)(support) for support in self.supports]
        self.additives = dict(zip(self.supports, run_jobs(jobs, settings.n_jobs), strict=True))
        scores = {
            support: np.vstack([additive.fit.scores[fold.held_out, k] for k, fold in enumerate(folds)])
            for support, additive in self.additives.items()
        }
        self.supports = [
            x for x in self.supports if not self._loses(scores[x], scores[ALL], policy.CLEAR_LOSS_ERRORS)
        ]
        if settings.has_additive_part:
            self.candidates += [Candidate(Member(kind="additive"), x, scores[x]) for x in self.supports]
        residuals = map(self._residual_size, scores.values())
        widest = self.additives[self.supports[-1]]
        start = widest.data.problem(widest.design, scaled=True).residuals()
        self.noise = max(
            min(residuals), policy.LEAST_NOISE * np.sqrt(np.square(start).sum(axis=1).mean()), 1e-9
        )

    def _different(self, supports: list[int]) -> list[int]:
        """The supports that differ enough to validate: runners-up must add columns, yet leave most out."""
        sizes = {support: sum(len(found[support]) for found in self.columns) for support in supports}
        if WITH_RUNNERS_UP in sizes and not sizes[SELECTED] < sizes[WITH_RUNNERS_UP] <= sizes[ALL] / 3:
            supports.remove(WITH_RUNNERS_UP)
        if SELECTED in sizes and (
            not sizes[SELECTED] or all(np.array_equal(x[SELECTED], x[ALL]) for x in self.columns)
        ):
            supports.remove(SELECTED)
        return supports

    def _additive(self, support: int) -> Additive:
        columns = [found[support] for found in self.columns]
        knots = policy.additive_knots(self.data, np.unique(np.concatenate(columns)))
        return Additive.of([fold.train for fold in self.validation.folds], columns, knots, sampled=True)

    def _residual_size(self, scores: np.ndarray) -> float:
        """The root mean square of the loss's gradient, without its outliers."""
        target, folds = self.data.scaled.target, self.validation.folds
        y = target.values[np.concatenate([fold.held_out for fold in folds])]
        squares = np.square(target.family.derivatives(y, scores)[0], dtype=np.float64).sum(axis=1)
        return float(np.sqrt(self.validation.robust_weights(squares[None]) @ squares))

    def validate(self, entries: list[tuple[Member, int]]) -> None:
        """Add each network member on its support as a candidate."""
        self._add(self._traced(entries))

    def _add(self, candidates: list[Candidate]) -> None:
        self.candidates += [
            x for x in candidates if x.member.kind != "boosted" or self._improves_on_additive(x)
        ]

    def _traced(self, entries: list[tuple[Member, int]]) -> list[Candidate]:
        """Each member at its best alpha, once it has been traced on its support over every fold."""
        folds, jobs = self.validation.folds, []
        entries = [(policy.with_ridge(self.data, x, len(self.columns[0][s])), s) for x, s in entries]
        # The sparse member has one alpha, which must suit the least noise that any member has left.
        least = min(
            [
                self.noise,
                *(self._residual_size(x.scores) for x in self.candidates if self.data.settings.standardize),
            ]
        )
        grids = [
            policy.alpha_grid(self.data, x, max(least, self.noise / 10) if x.sparse else self.noise)
            for x, _ in entries
        ]
        for (member, support), alphas in zip(entries, grids, strict=True):
            additive, designs = self.additives[support], {}
            for k, fold in enumerate(folds):
                columns = network_columns(self.columns[k][support], additive, k)
                if (key := columns.tobytes()) not in designs:  # folds often agree, and can then share one
                    designs[key] = design_for(self.data, columns, member)
                offsets = additive.fit.scores[:, k] if member.kind == "boosted" else None
                jobs.append(delayed(trace)(fold, designs[key], member, alphas, offsets))
        costs = [member.cost for member, _ in entries for _ in folds]
        traces, candidates = run_jobs(jobs, self.data.settings.n_jobs, costs), []
        for i, ((member, support), alphas) in enumerate(zip(entries, grids, strict=True)):
            own = traces[i * len(folds) : (i + 1) * len(folds)]
            # A fold that stopped early stays at its last point, which is already well behind its best.
            points = [[x[min(j, len(x) - 1)] for x in own] for j in range(max(map(len, own)))]
            candidates.append(self._at_best_alpha(member, support, alphas, points))
        return candidates

    def drop_needless_networks(self) -> None:
        """Drop a network that is no better than one on fewer columns.

        The mean of any two networks beats both, which would make the other columns look useful.
        """
        if not self._is_nested:
            return
        networks = [x for x in self.candidates if x.member.kind == "network"]
        needless = [
            x.support
            for x in networks
            if any(y.support < x.support and not self._loses(y.scores, x.scores) for y in networks)
        ]
        self.candidates = [
            x for x in self.candidates if x.member.kind != "network" or x.support not in needless
        ]

    @property
    def _is_nested(self) -> bool:
        """Whether a stack may hold members on smaller supports than its own."""
        return self.data.settings.max_features is None and self.data.settings.can_sum

    def better_support(self, member: Member, support: int) -> int:
        """This support, unless the member on all columns beats all of its members. The loser is dropped.

        A weak column may only show its worth to a better member than the one that chose the support.
        """
        own, on_all = self._traced([(member, support), (member, ALL)])
        rivals = [own, *(x for x in self.candidates if x.support == support)]
        winner = on_all if all(self._loses(x.scores, on_all.scores) for x in rivals) else own
        self._add([winner])
        return winner.support

    def _loses(self, scores: np.ndarray, rival: np.ndarray, standard_errors: float = 0.0) -> bool:
        """Whether the scores' loss is not like the rival's, and is higher by so many standard errors too."""
        validation = self.validation
        losses = np.array([validation.losses(x) for x in (scores, rival)])
        share = validation.robust_weights(losses)
        own, best = losses @ share
        error = validation.standard_error(losses[0] - losses[1], share)
        constant = share @ validation.losses(validation.constant)
        allowed = policy.alike(self.data, np.array(error), best, constant)
        return bool(own - best > max(float(allowed), standard_errors * error))

    def _improves_on_additive(self, boosted: Candidate) -> bool:
        alone = next(
            x for x in self.candidates if x.member.kind == "additive" and x.support == boosted.support
        )
        before, after = (self.validation.weights @ self.validation.losses(x.scores) for x in (alone, boosted))
        return bool(after < (1 - policy.ALIKE[0]) * before)

    def _at_best_alpha(
        self, member: Member, support: int, alphas: np.ndarray, points: list[list[Point]]
    ) -> Candidate:
        validation, settings = self.validation, self.data.settings
        scores = [np.vstack([point.scores for point in row]) for row in points]
        losses = np.array([validation.losses(x) for x in scores])
        means = losses @ validation.robust_weights(losses)
        if settings.scorer is not None and member.kind == "network":
            means = np.array([validation.scorer_losses(row).mean() for row in points])
        if not np.isfinite(means).any():
            raise ValueError("every validation score is NaN or infinite: check `scoring`")
        means = np.nan_to_num(means, nan=np.inf)
        best = len(means) - 1 - int(np.argmin(means[::-1]))
        alpha = alphas[best]
        if settings.alpha == "cv" and settings.alphas is None:
            # The mean of the good values, on a log scale, depends less on the draw than the best one does.
            likeness = np.exp((means[best] - means) / (0.01 * abs(means[best]) + 1e-300))
            alpha = np.exp(np.average(np.log(alphas[: len(means)]), weights=likeness))
        return Candidate(member, support, scores[best], float(alpha), alphas, best, points, means[best])

    def _stack(self, support: int) -> Stack:
        """The best sum of the members on this support and, unless columns are limited, on smaller ones."""
        validation, settings = self.validation, self.data.settings
        pool = [
            x for x in self.candidates if x.support == support or (self._is_nested and x.support < support)
        ]
        losses = np.array([validation.losses(x.scores) for x in pool])
        share = validation.robust_weights(losses)
        scores = np.stack([x.scores for x in pool], axis=2).astype(np.float64)
        if settings.can_sum:
            family = self.data.fitted.target.family
            counts = share / (share @ share) * self.data.n_independent / self.data.n
            weights = stack(
                family, validation.y, validation.constant, scores, counts, settings.has_additive_part
            )
        else:
            weights = np.eye(len(pool))[
                np.argmin([x.score for x in pool] if settings.scorer else losses @ share)
            ]
        return Stack(support, pool, weights, scores @ weights + (1 - weights.sum()) * validation.constant)

    def smallest_good_stack(self) -> Stack:
        """Of the stacks that validate like the best, the one on the fewest columns. That may be none."""
        validation, settings = self.validation, self.data.settings
        stacks = [self._stack(support) for support in self.supports]
        if settings.scorer is not None and not settings.can_sum:
            return min(stacks, key=lambda x: x.candidates[x.weights.argmax()].score)
        may_be_empty = settings.has_additive_part and not len(self.data.with_groups())
        if may_be_empty:
            stacks.insert(0, stacks[0]._replace(weights=0 * stacks[0].weights, scores=validation.constant))
        losses = np.array([validation.losses(x.scores) for x in stacks])
        share = validation.robust_weights(losses)
        means = losses @ share
        best = int(means.argmin())
        errors = np.array([validation.standard_error(own - losses[best], share) for own in losses])
        allowed = policy.alike(self.data, errors, means[best], share @ validation.losses(validation.constant))
        if may_be_empty:
            allowed[0] = max(allowed[0], policy.EMPTY_ERRORS * errors[0])
        return stacks[int(np.argmax(means <= means[best] + allowed))]
