"""Out-of-fold predictions of the members, and the losses by which they are compared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from normnet.fit import policy
from normnet.fit.data import Data
from normnet.fit.design import Design
from normnet.fit.folds import Fold
from normnet.fit.parts import Part, as_predictor
from normnet.fit.settings import Member
from normnet.fit.training import Fit
from normnet.network import Network

_OUTLIER = 100.0  # a row counts less once even the best member's loss on it is so many times the usual
_WORST_LOG_LOSS = 10.0  # so that one row of a class that its fold never saw decides nothing


class Point(NamedTuple):
    """A model as fitted to one fold's training rows. Few are needed again, so they are built on demand."""

    scores: np.ndarray  # on the fold's validation rows, with their offsets
    part: Callable[[], Part]
    inputs: Callable[[], Design] | None = None  # a network's, so that its training can go on


def snapshot(fit: Fit, rows: np.ndarray) -> Point:
    """The network as it is now, with its scores on these rows."""
    trainer = fit.trainer
    inputs = partial(fit.design.take, trainer.inputs)
    return Point(trainer.scores(rows), partial(_part, inputs, trainer.frozen()), inputs)


def _part(inputs: Callable[[], Design], network: Callable[[], Network]) -> Part:
    return Part(inputs().features, network())


def trace(
    fold: Fold, design: Design, member: Member, alphas: np.ndarray, offsets: np.ndarray | None
) -> list[Point]:
    """Train on the fold from the least alpha up, until the validation loss has turned."""
    data = fold.train
    fit = Fit.start(data, design, member, data.settings.rng(3, fold.number, member.knots), offsets=offsets)
    validation, points, losses = Validation([fold]), [], []
    for i, alpha in enumerate(alphas):
        if len(alphas) == 1:
            fit.converge(alpha)
        else:
            fit.train(alpha, policy.NEXT_ALPHA if i else policy.FIRST_ALPHA, hold=0.3 if i else 0.75)
        finished = fit
        if member.relaxed or member.sparse or member.size is not None:
            finished = fit.copy(effort=0.5 if len(alphas) > 1 else 1.0)
            finished.finish()
        points.append(snapshot(finished, fold.held_out))
        losses.append(validation.weights @ validation.losses(points[-1].scores))
        if i and losses[-1] > max(losses[-2], policy.TURNED * min(losses)) and data.settings.scorer is None:
            break
    return points


@dataclass(frozen=True, eq=False)
class Validation:
    """The validation rows of all the folds, one after another."""

    folds: Sequence[Fold]

    @property
    def data(self) -> Data:
        return self.folds[0].train

    @cached_property
    def y(self) -> np.ndarray:
        return self.data.fitted.target.values[np.concatenate([fold.held_out for fold in self.folds])].astype(
            np.float64
        )

    @cached_property
    def weights(self) -> np.ndarray:
        """The rows' weights, which add up to 1."""
        weights = np.concatenate([fold.weights for fold in self.folds])
        return weights / weights.sum()

    @cached_property
    def constant(self) -> np.ndarray:
        """The scores of each fold's best constant."""
        offsets = self.data.fitted.target.offsets
        return np.vstack(
            [
                fold.train.intercept
                + (np.zeros((len(fold.held_out), 1)) if offsets is None else offsets[fold.held_out])
                for fold in self.folds
            ]
        )

    def losses(self, scores: np.ndarray) -> np.ndarray:
        """Each row's loss."""
        losses = self.data.fitted.target.family.loss(self.y, scores.astype(np.float64))
        return np.minimum(losses, _WORST_LOG_LOSS) if self.data.classifies else losses

    def robust_weights(self, losses: np.ndarray) -> np.ndarray:
        """The rows' weights for comparing models with these `losses` (models, rows), less for outliers."""
        least = losses.min(axis=0)
        usual = np.sort(least)[: max(1, len(least) - 1 - len(least) // 100)].mean()
        weights = self.weights
        if usual > 0 and not self.data.classifies:
            excess = np.maximum(1, least / (_OUTLIER * usual))
            weights = weights / np.maximum(np.sqrt(excess), excess / 10)  # a far outlier counts for nothing
        return weights / weights.sum()

    def standard_error(self, values: np.ndarray, weights: np.ndarray) -> float:
        """Of the weighted mean of a value per row. With groups, their rows count together."""
        deviations = weights * (values - weights @ values)
        if self.data.groups is not None:
            rows = np.concatenate([fold.held_out for fold in self.folds])
            deviations = np.bincount(self.data.groups[rows], deviations)
        return float(np.linalg.norm(deviations))

    def scorer_losses(self, points: Sequence[Point]) -> np.ndarray:
        """Minus the user's score of each fold's model."""
        scorer = self.data.settings.scorer
        assert scorer is not None
        pairs = zip(self.folds, points, strict=True)
        return np.array([-scorer(as_predictor(fold.train, x.part()), fold.rows) for fold, x in pairs])

    def error(self, points: Sequence[Point]) -> tuple[float, float]:
        """The error, in the user's units, of a model with a point for each fold, and its standard error."""
        target = self.data.fitted.target
        if self.data.settings.scorer is not None:
            losses = self.scorer_losses(points)
            return losses.mean(), losses.std(ddof=1) / np.sqrt(len(losses)) if len(losses) > 1 else np.nan
        losses = self.losses(np.vstack([point.scores for point in points]))
        if target.family.metric == "RMSE":
            losses /= self.y.shape[1]
        mean = self.weights @ losses
        error, above = target.error_unit * target.family.error(
            mean + np.array([0, self.standard_error(losses, self.weights)])
        )
        return error, above - error
