"""A smooth stand-in for the certified loss, and how it bends along each weight."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from normnet.certify.loss import BoundedLoss
from normnet.model import Predictor
from normnet.network import ACTIVATIONS, LEAK, Network

_LOG_LOSS_SCALE = 0.3  # errors are roughly this share of the log loss, for a calibrated classifier


@dataclass(frozen=True, eq=False)
class Objective:
    """The rows that the search looks at."""

    task: Predictor  # only its link is used
    loss: BoundedLoss
    y: np.ndarray
    weights: np.ndarray  # they sum to 1
    n_units: int  # in the whole sample, which sets the price of a bit

    def observed(self, scores: np.ndarray) -> float:
        return min(1.0, float(self.weights @ self.loss(self.task.response(scores), self.y)))

    def smooth(self, scores: np.ndarray) -> float:
        """tanh(e^2 / cap^2) in place of the capped loss; the log loss in place of the error rate."""
        response = self.task.response(scores)
        if self.loss.kind == "error":
            return -_LOG_LOSS_SCALE * float(self.weights @ np.log((response * self._one_hot).sum(1) + 1e-9))
        return float(self.weights @ np.tanh(self.loss.errors(response, self.y).clip(max=9) ** 2))

    def slopes(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's gradient in its scores, and a vector v with E v v^T its Gauss-Newton curvature.

        Random signs stand in for a pass per output. With one output they change nothing.
        """
        response = self.task.response(scores)
        if self.loss.kind == "error":
            weights = _LOG_LOSS_SCALE * self.weights[:, None]
            if self.task.link == "logistic":
                chance = response[:, 1:]
                return weights * (chance - self._one_hot[:, 1:]), np.sqrt(weights * chance * (1 - chance))
            probe = np.sqrt(response) * self._signs
            probe -= response * probe.sum(axis=1, keepdims=True)
            return weights * (response - self._one_hot), np.sqrt(weights) * probe
        errors = (response - self.y).clip(-9 * self.loss.scale, 9 * self.loss.scale) / self.loss.scale
        weights = 2 * self.weights[:, None] * (1 - np.tanh((errors**2).sum(axis=1, keepdims=True)) ** 2)
        stretch = np.where(weights > 0, response if self.task.link == "log" else 1, 0) / self.loss.scale
        return weights * errors * stretch, np.sqrt(weights) * stretch * self._signs

    @cached_property
    def _one_hot(self) -> np.ndarray:
        assert self.task.classes is not None
        return self.y[:, None] == np.arange(len(self.task.classes))

    @cached_property
    def _signs(self) -> np.ndarray:
        return np.random.default_rng(0).choice([-1.0, 1.0], (len(self.y), self.task.network.n_outputs))


def matrices(network: Network) -> list[np.ndarray]:
    """Each layer's weights, with its bias as the last column."""
    return [np.column_stack([layer.weight, layer.bias]) for layer in network.layers]


def from_matrices(like: Network, joined: list[np.ndarray]) -> Network:
    return like.with_parameters([x[:, :-1] for x in joined], [x[:, -1] for x in joined])


class Pass(NamedTuple):
    """A network's values on some rows: each layer's input, and last the scores."""

    network: Network
    values: list[np.ndarray]

    @classmethod
    def of(cls, network: Network, design: np.ndarray) -> "Pass":
        values = [design]
        for weight, bias, activated, skip in network.layers:
            z = values[-1] @ weight.T + bias + (values[-2] if skip else 0)
            values.append(ACTIVATIONS[network.activation](z) if activated else z)
        return cls(network, values)

    @property
    def scores(self) -> np.ndarray:
        return self.values[-1]

    def inputs(self) -> list[np.ndarray]:
        """What each of the `matrices` multiplies."""
        return [np.column_stack([h, np.ones(len(h))]) for h in self.values[:-1]]

    def backward(self, at_scores: np.ndarray) -> list[np.ndarray]:
        """Each row's slopes in each layer's outputs before their activation, given those in its scores."""
        layers, slopes = self.network.layers, [at_scores]
        for k in reversed(range(1, len(layers))):
            slope = slopes[-1] @ layers[k].weight
            if k + 1 < len(layers) and layers[k + 1].skip:
                slope += slopes[-2]
            slopes.append(
                slope * self._activation_slope(self.values[k]) if layers[k - 1].activated else slope
            )
        return slopes[::-1]

    def _activation_slope(self, h: np.ndarray) -> np.ndarray:
        if self.network.activation == "tanh":
            return 1 - h * h
        return h > 0 if self.network.activation == "relu" else np.where(h > 0, 1, LEAK)

    def diagonal(self, objective: Objective) -> list[np.ndarray]:
        """The curvature along each entry of the `matrices`, its input taken about its mean.

        The bias can make up for the mean of any change, so only the rest does harm.
        """
        probes = self.backward(objective.slopes(self.scores)[1])
        spreads = [np.column_stack([(h - h.mean(axis=0)) ** 2, np.ones(len(h))]) for h in self.values[:-1]]
        return [(probe**2).T @ spread for probe, spread in zip(probes, spreads, strict=True)]
