"""A smooth surrogate for the certified loss, and its gradient and curvature in a network's weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from normnet.certify.loss import BoundedLoss
from normnet.model import Predictor
from normnet.network import Network
from normnet.norms.matrices import with_bias_columns

_LOG_LOSS_SCALE = 0.3  # errors are roughly this share of the log loss, for a calibrated classifier


@dataclass(frozen=True, eq=False)
class Objective:
    """The loss on the rows that the search uses."""

    task: Predictor  # only its link is used
    loss: BoundedLoss
    y: np.ndarray
    weights: np.ndarray  # they sum to 1
    n_units: int  # in the whole sample, which sets how much a bit adds to the bound

    def observed(self, scores: np.ndarray) -> float:
        """Return the mean certified loss of these scores."""
        return min(1.0, float(self.weights @ self.loss(self.task.response(scores), self.y)))

    def smooth(self, scores: np.ndarray) -> float:
        """Return the mean surrogate: tanh(e^2 / cap^2) for the capped loss, or the log loss for errors."""
        response = self.task.response(scores)
        if self.loss.kind == "error":
            return -_LOG_LOSS_SCALE * float(self.weights @ np.log((response * self._one_hot).sum(1) + 1e-9))
        return float(self.weights @ np.tanh(self.loss.errors(response, self.y).clip(max=9) ** 2))

    def gradients(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's gradient in its scores, and a probe v whose E v v^T is its Gauss-Newton matrix.

        The probes have random signs, which saves a backward pass per output. With one output they are exact.
        """
        response = self.task.response(scores)
        if self.loss.kind == "error":
            weights = _LOG_LOSS_SCALE * self.weights[:, None]
            if self.task.family.link.is_log_odds:
                chance = response[:, 1:]
                return weights * (chance - self._one_hot[:, 1:]), np.sqrt(weights * chance * (1 - chance))
            probe = np.sqrt(response) * self._signs
            probe -= response * probe.sum(axis=1, keepdims=True)
            return weights * (response - self._one_hot), np.sqrt(weights) * probe
        errors = (response - self.y).clip(-9 * self.loss.scale, 9 * self.loss.scale) / self.loss.scale
        weights = 2 * self.weights[:, None] * (1 - np.tanh((errors**2).sum(axis=1, keepdims=True)) ** 2)
        link_derivative = np.where(weights > 0, self.task.family.link.slope(response), 0) / self.loss.scale
        return weights * errors * link_derivative, np.sqrt(weights) * link_derivative * self._signs

    @cached_property
    def _one_hot(self) -> np.ndarray:
        assert self.task.classes is not None
        return self.y[:, None] == np.arange(len(self.task.classes))

    @cached_property
    def _signs(self) -> np.ndarray:
        return np.random.default_rng(0).choice([-1.0, 1.0], (len(self.y), self.task.network.n_outputs))


def matrices(network: Network) -> list[np.ndarray]:
    """Return each layer's weights, with its bias as the last column."""
    return with_bias_columns(network, intercept=True)


def from_matrices(like: Network, joined: list[np.ndarray]) -> Network:
    """Return the network of `like`'s kind that has these `matrices`."""
    return like.with_parameters([x[:, :-1] for x in joined], [x[:, -1] for x in joined])


class ForwardPass(NamedTuple):
    """A network's values on some rows: each layer's input, followed by the scores."""

    network: Network
    values: list[np.ndarray]

    @classmethod
    def of(cls, network: Network, design: np.ndarray) -> "ForwardPass":
        return cls(network, network.activations(design))

    @property
    def scores(self) -> np.ndarray:
        return self.values[-1]

    def inputs(self) -> list[np.ndarray]:
        """Return what each of the `matrices` multiplies: its layer's input and a column of ones."""
        return [np.column_stack([h, np.ones(len(h))]) for h in self.values[:-1]]

    def backward(self, at_scores: np.ndarray) -> list[np.ndarray]:
        """Return each row's gradient in each layer's pre-activations, given its gradient in the scores."""
        return self.network.backward(self.values, at_scores)

    def diagonal(self, objective: Objective) -> list[np.ndarray]:
        """Return the curvature along each entry of the `matrices`, with the layers' inputs centred.

        They are centred because the bias can compensate for the mean effect of any change.
        """
        probes = self.backward(objective.gradients(self.scores)[1])
        spreads = [np.column_stack([(h - h.mean(axis=0)) ** 2, np.ones(len(h))]) for h in self.values[:-1]]
        return [(probe**2).T @ spread for probe, spread in zip(probes, spreads, strict=True)]
