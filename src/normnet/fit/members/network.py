"""A network under the penalty: good at interactions and, with knots, at thresholds and skewed columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from normnet.fit import policy
from normnet.fit.data import Data
from normnet.fit.data.design import Design
from normnet.fit.data.folds import Fold
from normnet.fit.members.additive import additive_scorer
from normnet.fit.members.inputs import Inputs
from normnet.fit.members.member import Scorer
from normnet.fit.student.pruning import prune_by_criterion
from normnet.fit.synthetic import Blend
from normnet.fit.training import Training, requested_shape
from normnet.model.families import Squared
from normnet.network import Network
from normnet.solver.problem import Problem, Shape, make_shape
from normnet.solver.trainer import Trainer


@dataclass(frozen=True, eq=False)
class FittedNetwork:
    """A teacher's network, which reads these `inputs` of its design, and any model that it is added to."""

    design: Design
    inputs: np.ndarray
    network: Network
    base: Scorer | None
    is_sparse: bool

    def __call__(self, blend: Blend) -> np.ndarray:
        rows, n = blend.design(self.design).rows.take(self.inputs), len(blend)
        blank = Problem.of(rows, np.zeros((n, self.network.n_outputs)), np.ones(n), Squared())
        outputs = Trainer(
            blank, teachers_shape(self.network.hidden), self.network, np.random.default_rng(0)
        ).scores()
        return outputs if self.base is None else outputs + self.base(blend)


def teachers_shape(hidden: tuple[int, ...]) -> Shape:
    return make_shape(tuple(max(width, 1) for width in hidden), "path", "plain", "relu", 1)


@dataclass(frozen=True)
class NetworkMember:
    """In a teacher it is a plain ReLU network under the path norm. Alone, it is what the user asked for."""

    hidden: tuple[int, ...] = ()
    knots: int = 0
    steps: int = 1000
    alpha: float = 0.0
    boosted: bool = False  # it is added to the additive model, and learns what that leaves
    sparse: bool = False  # it is pruned for as long as an information criterion improves
    copies: int = 1
    weight: float = 1.0
    kind: ClassVar[str] = "network"

    @property
    def cost(self) -> float:
        return self.steps * (1.5 if self.knots else 1.0) * (2.0 if self.sparse else 1.0)

    @classmethod
    def for_few_columns(cls, data: Data, n_columns: int) -> Self:
        """One wide layer, pruned hard: where few columns matter, a few units may be all there is to find."""
        longer = np.clip(
            (n_columns / 7) ** 2, *policy.SPARSE_STEPS
        )  # many interacting columns are slow to learn
        return cls((64,), 0, policy.steps(data, longer), sparse=True)

    def validate(self, inputs: Inputs, fold: Fold, noise: float) -> list[np.ndarray]:
        y, family = fold.train.fitted.target.values[fold.held_out], fold.train.fitted.target.family
        scores, losses, own = [], [], []
        for training in self.trace(inputs, fold, noise):
            scores.append(training.trainer.scores(fold.held_out))
            losses.append(family.mean_loss(y, scores[-1], fold.weights))
            own.append(training.trainer.evaluate(cap=policy.CHECKED_ROWS // 2)[0])
            # While the training loss still falls, a rise comes from overfitting, which a larger alpha mends.
            is_turned = len(losses) > 1 and losses[-1] > max(losses[-2], policy.TURNED * min(losses))
            if is_turned and own[-1] > own[-2] and fold.train.settings.alphas is None:
                break
        return scores

    def trace(self, inputs: Inputs, fold: Fold, noise: float) -> Iterator[Training]:
        """The fold's network at each alpha of the grid in turn, from warm starts."""
        training = self.start(inputs, inputs.data.settings.rng("validation", fold.number, self.knots))
        alphas = self.alphas(inputs.data, noise)
        if len(alphas) == 1:
            yield self.finished(inputs.data, training, alphas[0])
            return
        for i, alpha in enumerate(alphas):
            share, hold = (policy.NEXT_ALPHA_STEPS, 0.3) if i else (policy.FIRST_ALPHA_STEPS, 0.75)
            training.train(alpha, share, hold)
            yield training

    def alphas(self, data: Data, noise: float) -> np.ndarray:
        """The values of alpha to validate, in increasing order."""
        settings = data.settings
        if not isinstance(settings.alpha, str):
            return np.array([settings.alpha])
        if settings.alphas is not None:
            return settings.alphas
        grid = policy.ALPHAS if data.scaled.target.family.has_dispersion else policy.ALPHAS[1:]
        return np.array([policy.SPARSE_ALPHA] if self.sparse else grid) * self.alpha_unit(data, noise)

    def alpha_unit(self, data: Data, noise: float) -> float:
        """Roughly the alpha that shrinks this network as noise / sqrt(rows) does under the path norm."""
        unit = noise / np.sqrt(data.n)
        if not data.settings.teaches:
            unit *= data.settings.shape(self.hidden).relative_alpha
        if data.settings.standardize or not len(data.usable):
            return float(unit)
        y_size = np.mean(data.scaled.target.output.get("y_scale", 1.0))
        return float(unit * y_size * np.median(data.scaled.encoding.stored.scale))

    def tuned(self, data: Data, sample: Data, losses: np.ndarray, noise: float, weight: float) -> Self:
        alphas, settings = self.alphas(data, noise)[: len(losses)], data.settings
        alpha = alphas[len(losses) - 1 - int(np.argmin(losses[::-1]))]
        if settings.alpha == "cv" and settings.alphas is None:
            # The mean of the good values, on a log scale, depends less on the draw than the best one does.
            likeness = np.exp((losses.min() - losses) / (0.01 * abs(losses.min()) + 1e-300))
            alpha = np.exp(np.average(np.log(alphas), weights=likeness))
        room = policy.NOISY_ALPHA * self.alpha_unit(data, noise) / max(alpha, 1e-300)
        if not data.fitted.target.family.is_smooth:  # a closer fit would draw a quantile in from its level
            room = 1.0
        longer = np.clip(room**0.2, 1, policy.MOST_EXTRA_STEPS) * self.steps / policy.steps(sample)
        if settings.teaches and not self.sparse:
            alpha *= np.clip(room**-0.3, policy.LEAST_ALPHA_SHARE, 1)
            longer *= policy.TEACHER_STEPS
        copies = policy.copies(data, policy.COPIES, weight) if settings.teaches else 1
        return replace(
            self, alpha=float(alpha), steps=policy.steps(data, longer), copies=copies, weight=weight
        )

    def fit(self, inputs: Inputs, rng: np.random.Generator) -> Scorer:
        training = self.finished(inputs.data, self.start(inputs, rng), self.alpha)
        base = additive_scorer(inputs) if self.boosted else None
        return FittedNetwork(
            training.design, training.trainer.inputs, training.trainer.network, base, self.sparse
        )

    def start(self, inputs: Inputs, rng: np.random.Generator) -> Training:
        """A random network, ready to train on the real targets."""
        data, design = inputs.data, inputs.design(self.knots)
        settings, problem = data.settings, data.problem(design)
        if self.boosted:
            problem = replace(problem, offsets=np.ascontiguousarray(inputs.additive_scores))
        if settings.teaches:
            shape, ridge = teachers_shape(self.hidden), policy.ridge(data, len(inputs.columns))
        else:
            shape, ridge = requested_shape(data, design, self.hidden), 0.0
        training = Training.start(design, problem, shape, self.steps, rng, standardised=settings.standardize)
        training.ridge = settings.training.get("ridge", 0.0 if self.sparse else ridge)
        training.rate = policy.SPARSE_RATE if self.sparse else 1.0
        training.constrain(settings.direction)
        return training

    def finished(self, data: Data, training: Training, alpha: float) -> Training:
        """The network trained at this alpha, and pruned if it is the sparse one."""
        training.converge(alpha)
        return prune_by_criterion(data, training) if self.sparse else training
