"""A student in training: the sum of an additive part and a network, of which either may be absent."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from normnet.fit.data import Data
from normnet.fit.data.ranks import as_levels
from normnet.fit.parts import Part, joined, with_margins
from normnet.fit.student.lesson import Lesson
from normnet.fit.training import Training
from normnet.model import Features
from normnet.network import ACTIVATIONS, activation_of
from normnet.solver.trainer import Trainer


@dataclass
class Student:
    """Its weights are its terms' weights, one term after the other. A weight that is zero stays zero."""

    lesson: Lesson
    additive: Training | None
    network: Training | None
    additive_diagonal: np.ndarray = field(
        default_factory=lambda: np.zeros(0)
    )  # of the Hessian: (1 + inputs, outputs)
    trends: np.ndarray = field(
        default_factory=lambda: np.zeros((0, 1))
    )  # the first weights, which act past the range

    def __post_init__(self) -> None:
        features = Features.join([term.design.features for term in self.terms])
        ends = [
            np.column_stack([features.source, features.period, end]) for end in (features.low, features.high)
        ]
        knots = np.full((2, len(features)), -1)
        found = np.unique(np.vstack([end[features.is_knot] for end in ends]), axis=0, return_inverse=True)[1]
        knots[:, features.is_knot] = found.reshape(2, -1)
        self._knots = np.split(knots, [len(self.terms[0].design.features)], axis=1)

    @classmethod
    def of_real_targets(cls, data: Data, network: Training) -> Self:
        """A network that goes on learning its real targets, and whose distance is from its present self."""
        return cls(Lesson.real(data, network.trainer.scores(np.arange(len(data.weights)))), None, network)

    def beside(self, network: Training, share: float) -> Self:
        """This share of an additive student, with a network that is to learn the rest."""
        assert self.additive is not None
        additive, constant = self.additive.copy(), self.lesson.data.intercept
        (weights,) = additive.trainer.blocks(additive.trainer.state.theta)
        weights[0], weights[1 + len(self.trends) :] = (
            constant + share * (weights[0] - constant),
            share * weights[1 + len(self.trends) :],
        )
        additive.trainer.problem = replace(additive.trainer.problem, offsets=self.lesson.offsets.copy())
        return replace(self, additive=additive, network=network)

    @property
    def terms(self) -> list[Training]:
        return [term for term in (self.additive, self.network) if term is not None]

    @property
    def theta(self) -> np.ndarray:
        return self.gathered("theta").astype(np.float64)

    def gathered(self, name: str) -> np.ndarray:
        """One of the vectors of the trainers' state, for all the weights."""
        return np.concatenate([getattr(term.trainer.state, name) for term in self.terms])

    def split(self, vector: np.ndarray) -> list[np.ndarray]:
        """Views of a vector like `theta`, one for each term."""
        return np.split(vector, [len(self.terms[0].trainer.state.theta)])[: len(self.terms)]

    def assign(self, theta: np.ndarray) -> None:
        """Adopt these weights, with 0 in place of any that would break a monotone constraint."""
        for term, own in zip(self.terms, self.split(theta), strict=True):
            term.trainer.state.theta[:] = np.where(own * term.trainer.state.sign < 0, 0, own)

    def knots(self) -> list[np.ndarray]:
        """For each term, the numbers (2, inputs) of its inputs' knots, or -1."""
        return [knots[:, term.trainer.inputs] for term, knots in zip(self.terms, self._knots, strict=False)]

    @property
    def size(self) -> int:
        """The weights and knots of `part`, as a predictor counts them."""
        return self.size_of(self.theta)

    def size_of(self, theta: np.ndarray) -> int:
        """The size at these weights, of which none may be dead."""
        blocks = [term.trainer.blocks(own) for term, own in zip(self.terms, self.split(theta), strict=True)]
        read = [own[0][1:].any(axis=1) for own in blocks]
        knots = np.hstack([knots[:, used] for knots, used in zip(self.knots(), read, strict=True)])
        count = np.count_nonzero(theta) + np.count_nonzero(np.unique(knots) >= 0)
        count += self.lesson.scores.shape[1] - sum(np.count_nonzero(own[-1][0]) for own in blocks)
        if len(blocks) > 1 and read[1].any():  # the units that carry the additive part
            count += blocks[0][0][1:].any(axis=0).sum() * len(blocks[1])
        return int(count)

    def alive(self, theta: np.ndarray) -> np.ndarray:
        """These weights, with 0 for those of the network that no longer lead to an output."""
        theta = theta.copy()
        if self.network is not None:
            blocks = self.network.trainer.blocks(self.split(theta)[-1])
            live = self.network.trainer.live_units(blocks)
            for k, block in enumerate(blocks):
                block *= np.outer(np.append(True, live[k]), live[k + 1])
        return theta

    @property
    def columns(self) -> np.ndarray:
        return np.unique(np.concatenate([term.source for term in self.terms]))

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """The scores of these rows of the lesson, with their offsets."""
        return sum((term.outputs(rows) for term in self.terms), self.lesson.offsets[rows])

    def divergence(self) -> float:
        """Its loss beyond the teacher's, on the checked rows and through the trends that it has lost."""
        within = self.lesson.divergence(self.scores(self.lesson.checked), self.lesson.checked)
        if self.additive is None:
            return within
        lost, trainer = self.trends.copy(), self.additive.trainer
        kept = trainer.inputs[trainer.inputs < len(lost)]
        lost[kept] -= trainer.blocks(trainer.state.theta)[0][1 : 1 + len(kept)]
        return within + self.lesson.unit * float(
            np.sum(self.additive_diagonal[1 : 1 + len(lost)] * np.square(lost)) / 2
        )

    def focus(self, term: Training, rows: np.ndarray) -> None:
        """Put the rest of the student into this term's offsets, so that its trainer sees the whole loss."""
        for other in self.terms:
            if other is not term:
                term.offsets[rows] = self.lesson.offsets[rows] + other.outputs(rows)

    def tidy(self) -> None:
        """Freeze every zero, and remove what is left dead. A dead network leaves its intercept behind."""
        for term in self.terms:
            trainer = term.trainer
            if trainer.shape.architecture == "plain":
                _fold_constants(trainer)
            frozen = trainer.state.theta == 0
            trainer.blocks(frozen)[-1][0] = False
            trainer.state.rate_scale[frozen] = 0
            trainer.compact()
        if self.additive and self.network and not len(self.network.source):
            last, only = (
                term.trainer.blocks(term.trainer.state.theta)[-1] for term in (self.network, self.additive)
            )
            only[0] += last[0]
            self.additive.offsets[:] = self.lesson.offsets
            self.network = None

    def part(self) -> Part:
        """The student as one network."""
        data, parts = self.lesson.data, [term.part() for term in self.terms]
        if self.network is not None:
            continued: Any = (
                self.additive.source[self.additive.trainer.inputs < len(self.trends)] if self.additive else []
            )
            parts[-1] = with_margins(data, parts[-1], continued)
        parts = [Part(*as_levels(*part, data.columns)) for part in parts]
        return parts[0] if len(parts) == 1 else joined(*parts)


def _fold_constants(trainer: Trainer) -> None:
    """Move each unit that only its bias feeds into the next layer's bias, where that layer has one."""
    blocks, scales = trainer.blocks(trainer.state.theta), trainer.blocks(trainer.state.rate_scale)
    for k in range(len(blocks) - 1):
        constant = ~blocks[k][1:].any(axis=0)
        if constant.any() and (trainer.shape.penalty.has_hidden_biases or k == len(blocks) - 2):
            values = ACTIVATIONS[activation_of(trainer.shape.activation, k)](blocks[k][0, constant])
            blocks[k + 1][0] += values @ blocks[k + 1][1:][constant]
            blocks[k][0, constant], blocks[k + 1][1:][constant], scales[k + 1][0] = 0, 0, scales[k + 1].max()
