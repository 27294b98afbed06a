"""Validation losses of candidates, gathered fold by fold, and the choice among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from joblib import delayed

from normnet.fit.folds import Fold
from normnet.fit.settings import Recipe
from normnet.fit.supports import Selection, Supports
from normnet.fit.training import Fit
from normnet.solver.losses import HUBER, LOGISTIC, SOFTMAX
from normnet.solver.parallel import run_jobs

TEMPERATURES = np.array([0.5, 0.63, 0.8, 1.0, 1.25, 1.6, 2.0])
_FIRST, _LATER = 0.4, 0.1  # shares of a recipe's steps, for the first alpha of a path and each later one
_TURNED = 1.08  # a path ends once its loss is this far above its best, and rising
_CLEARLY = 2.0  # standard errors behind the best, at which a candidate gets no more folds
_ALIKE = (0.002, 0.01)  # losses within half a standard error are alike, but within these shares of the best
_WORST_ROW = 10.0  # a cap on a row's log loss, so that one row of an unseen class decides nothing
_WORST_HUBER = 2.0  # nor do outliers, which no candidate fits, make all candidates look alike


class Candidate(NamedTuple):
    selection: Selection
    recipe: Recipe


class Trace(NamedTuple):
    """One candidate's path on one fold."""

    losses: np.ndarray  # (alphas reached, temperatures, validation rows)
    sizes: np.ndarray  # (alphas reached, 2): columns and weights


@dataclass(frozen=True)
class Choice:
    candidate: Candidate
    index: int  # of its alpha
    temperature: float
    loss: float
    error: float  # the standard error of `loss` less the best loss
    size: tuple[float, float]
    curve: np.ndarray  # the candidate's mean loss at each alpha that it reached


def trace(fold: Fold, columns: np.ndarray, recipe: Recipe, alphas: np.ndarray, calibrate: bool) -> Trace:
    fit = Fit.start(fold.train, columns, recipe)
    losses, sizes, means = [], [], []
    weights = fold.validation.weights[fold.validation.weights > 0]
    for i, alpha in enumerate(alphas):
        fit.train(alpha, _LATER if i else _FIRST * (1 + (len(alphas) == 1)), pace=0.7 if i else 1.0)
        fit.trainer.compact()
        point = fit
        if recipe.relaxed or recipe.size is not None:
            point = fit.copy(effort=0.5)
            point.finish()
        losses.append(_losses(point, fold, calibrate))
        means.append(np.average(losses[-1], axis=1, weights=weights[: losses[-1].shape[1]]).min())
        sizes.append((point.n_columns, np.count_nonzero(np.abs(point.trainer.state.theta) > 0.01)))
        if len(means) > 1 and means[-1] > max(means[-2], min(means) + (_TURNED - 1) * abs(min(means))):
            break
    return Trace(np.array(losses), np.array(sizes))


def _losses(fit: Fit, fold: Fold, calibrate: bool) -> np.ndarray:
    """(temperatures, rows). A scorer gives one number for the whole fold."""
    scorer = fold.train.settings.scorer
    if scorer is not None:
        return np.array([[-scorer(fit.predictor(), fold.rows)]])
    problem = fit.trainer.problem.weighted(fold.validation.weights)
    record = fit.trainer.record(problem)
    if problem.loss.kind not in (LOGISTIC, SOFTMAX):
        return np.minimum(record.losses, _WORST_HUBER if problem.loss.kind == HUBER else np.inf)[None]
    if not calibrate:
        return np.minimum(record.losses, _WORST_ROW)[None]
    scores, truth = record.outputs, problem.targets[problem.order]
    if problem.loss.kind == LOGISTIC:
        scores, truth = np.hstack([0 * scores, scores]), np.hstack([1 - truth, truth])
    scores = (scores - scores.max(axis=1, keepdims=True)) / TEMPERATURES[:, None, None].astype(scores.dtype)
    return np.minimum(np.log(np.exp(scores).sum(axis=2)) - (scores * truth).sum(axis=2), _WORST_ROW)


class Race:
    """Compares candidates on more and more folds, dropping those that are clearly behind."""

    def __init__(
        self, folds: list[Fold], columns: Supports, alphas: Callable[[Recipe], np.ndarray], calibrate: bool
    ) -> None:
        self.folds, self.columns, self.alphas, self.calibrate = folds, columns, alphas, calibrate
        # How many folds each round has seen. One fold can rule a candidate out only if it is large.
        first = 1 if folds[0].validation.n_independent >= 100 and not folds[0].train.settings.scorer else 2
        self._rounds = sorted({min(count, len(folds)) for count in (first, 2, 4, len(folds))})
        self._traces: dict[tuple[int, bytes, Recipe], Trace] = {}

    def winner(self, candidates: Sequence[Candidate]) -> Candidate:
        """As `run`, but it stops after two rounds, or as soon as only one candidate is left."""
        alive = list(candidates)
        for count in self._rounds[:2]:
            if len(alive) == 1 or len(alive := self._distinct(alive, count)) == 1:
                return alive[0]
            alive, choice = self._round(alive, count)
        return choice.candidate

    def run(self, candidates: Sequence[Candidate]) -> Choice:
        """The smallest model among those that validate like the best, with its alpha."""
        alive = list(candidates)
        for count in self._rounds:
            alive, choice = self._round(self._distinct(alive, count), count)
        return choice

    def _distinct(self, candidates: list[Candidate], count: int) -> list[Candidate]:
        """Of candidates that have chosen the same columns so far, the first stands for all."""
        self.columns.prepare(range(count), [candidate.selection for candidate in candidates])
        first = {tuple(self._key(k, c) for k in range(count)): c for c in reversed(candidates)}
        return [candidate for candidate in dict.fromkeys(candidates) if candidate in first.values()]

    def _round(self, candidates: list[Candidate], count: int) -> tuple[list[Candidate], Choice]:
        """Those that are not clearly behind after `count` folds, and the choice so far."""
        wanted = {self._key(k, c): (k, c) for c in candidates for k in range(count)}
        # Longest first, so that the workers finish together.
        new = sorted((key for key in wanted if key not in self._traces), key=_cost, reverse=True)
        traces = run_jobs([self._job(*wanted[key]) for key in new], self.folds[0].train.settings.n_jobs)
        self._traces.update(zip(new, traces, strict=True))
        choices = self._compare(candidates, count)
        best = min(choice.loss for choice in choices)
        low, high = (share * abs(best) for share in _ALIKE)
        close = {c.candidate for c in choices if c.loss <= best + max(_CLEARLY * c.error, low)}
        alike = [c for c in choices if c.loss <= best + np.clip(c.error / 2, low, high)]
        return [c for c in candidates if c in close], min(alike, key=lambda c: c.size)

    def _key(self, k: int, candidate: Candidate) -> tuple[int, bytes, Recipe]:
        return k, self.columns(k, candidate.selection).tobytes(), candidate.recipe

    def _job(self, k: int, candidate: Candidate) -> tuple:
        columns, recipe = self.columns(k, candidate.selection), candidate.recipe
        return delayed(trace)(self.folds[k], columns, recipe, self.alphas(recipe), self.calibrate)

    def _compare(self, candidates: list[Candidate], count: int) -> list[Choice]:
        """A choice per candidate and alpha, on the first `count` folds."""
        scored = self.folds[0].train.settings.scorer is not None
        parts = [fold.validation.weights[fold.validation.weights > 0] for fold in self.folds[:count]]
        share = np.ones(count) if scored else np.concatenate(parts)
        share = share / share.sum()
        found = []
        for candidate in candidates:
            traces = [self._traces[self._key(k, candidate)] for k in range(count)]
            reached = min(len(t.losses) for t in traces)
            losses = np.concatenate([t.losses[:reached] for t in traces], axis=2)
            sizes = np.mean([t.sizes[:reached] for t in traces], axis=0)
            means = np.nan_to_num(losses @ share, nan=np.inf)
            for i, t in enumerate(means.argmin(axis=1)):
                temperature = float(TEMPERATURES[t]) if means.shape[1] > 1 else 1.0
                choice = Choice(
                    candidate, i, temperature, means[i, t], 0.0, tuple(sizes[i]), means.min(axis=1)
                )
                found.append((choice, losses[i, t]))
        best, best_rows = min(found, key=lambda pair: pair[0].loss)
        if not np.isfinite(best.loss):
            raise ValueError("every validation score is NaN or infinite: check `scoring`")
        return [
            replace(choice, error=float(np.linalg.norm(share * (rows - best_rows - choice.loss + best.loss))))
            for choice, rows in found
        ]


def _cost(key: tuple[int, bytes, Recipe]) -> float:
    _, columns, recipe = key
    widths = (len(columns) // 8 * (1 + recipe.knots), *recipe.hidden, 1)
    return recipe.steps * float(np.dot(widths[:-1], widths[1:]))
