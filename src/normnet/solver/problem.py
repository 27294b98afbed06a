"""What is to be fitted, and by which kind of network."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from normnet.checks import check_choice, check_hidden, check_number
from normnet.model.families import Family
from normnet.network import Activation, Network, PlainNetwork, ResidualNetwork
from normnet.network.activations import checked_activation
from normnet.norms import Norm
from normnet.solver.penalties import Penalty
from normnet.solver.penalties.penalty import PATHS, PRODUCT, SPECTRAL, SUM, VARIATIONAL
from normnet.solver.rows import Rows

_SAMPLE = 20_000  # rows that sizes are measured on


@dataclass(frozen=True, eq=False)
class Problem:
    """Rows, targets and a loss. Rows of weight 0 take no part, so folds share one copy of the data."""

    rows: Rows
    targets: np.ndarray  # (n, outputs); a class is a row of indicators
    weights: np.ndarray
    family: Family
    factor: np.ndarray  # per input: multiplies its penalty
    column: np.ndarray  # per input: the column, or group of columns, that it is selected with
    offsets: np.ndarray | None = None  # (n, outputs), added to the network's outputs

    @classmethod
    def of(cls, rows: Rows, targets: np.ndarray, weights: np.ndarray, family: Family) -> Self:
        """Return the problem in which every input is penalised alike and selected by itself."""
        targets = np.array(targets, rows.dense.dtype, order="C")
        return cls(rows, targets, weights, family, np.ones(rows.n_inputs), np.arange(rows.n_inputs))

    @property
    def dtype(self) -> np.dtype:
        return self.targets.dtype

    @cached_property
    def order(self) -> np.ndarray:
        """The numbers of the rows that take part."""
        return np.flatnonzero(self.weights)

    @cached_property
    def unit_weights(self) -> np.ndarray:
        """The weights, with mean 1 over the rows that take part."""
        return (self.weights * (len(self.order) / self.weights.sum())).astype(self.dtype)

    @cached_property
    def intercept(self) -> np.ndarray:
        """The best constant output."""
        return self.family.best_constant(
            self.targets, self.weights, 0.0 if self.offsets is None else self.offsets
        )

    def residuals(self, scores: np.ndarray | None = None) -> np.ndarray:
        """Minus the loss's derivative at these scores of the rows that take part, or at the best constant."""
        targets = self.targets[self.order]
        if scores is None:
            offsets = np.zeros_like(targets) if self.offsets is None else self.offsets[self.order]
            scores = offsets + self.intercept.astype(self.dtype)
        return -self.family.derivatives(targets, scores)[0].astype(self.dtype, copy=False)

    def sizes(self, intercept: bool) -> tuple[np.ndarray, float]:
        """Return the root mean squares of the inputs, and of the targets about the intercept, or 1 for 0."""
        sample = self.order[:_SAMPLE]
        X, share = (
            self.rows.matrix(sample).astype(np.float64),
            self.weights[sample] / self.weights[sample].sum(),
        )
        x_size = np.sqrt(share @ (X * X))
        y_size = np.sqrt(np.mean(share @ np.square(self.targets[sample] - self.intercept * intercept)))
        return np.where(x_size > 0, x_size, 1.0), float(
            y_size
        ) if self.family.link.has_unit and y_size else 1.0

    def take(self, inputs: np.ndarray) -> Self:
        """Return the problem on these inputs only."""
        if len(inputs) == len(self.factor):
            return self
        return replace(
            self, rows=self.rows.take(inputs), factor=self.factor[inputs], column=self.column[inputs]
        )

    def weighted(self, weights: np.ndarray) -> Self:
        return replace(self, weights=weights)


@dataclass(frozen=True)
class Shape:
    """A kind of network, and its penalty."""

    hidden: tuple[int, ...]
    penalty: Penalty
    architecture: str = "plain"
    activation: Activation = "relu"
    skip_width: int = 0
    bias: bool = True  # a constant input, and under the path norms a bias in every hidden unit
    intercept: bool = True
    last_norm: Norm | None = None  # replaces the last layer's norm in the penalty

    def draw(
        self, problem: Problem, rng: np.random.Generator, x_size: Any = 1.0, y_size: float = 1.0
    ) -> Network:
        """Return a random network for inputs and targets with these root mean squares."""
        sizes = self.sizes(problem.rows.n_inputs, problem.targets.shape[1])
        scales = self.rate_scales(len(sizes) - 1)
        weights = [
            rng.uniform(-1, 1, (fan_out, fan_in)) * (scale / np.sqrt(max(fan_in, 1)))
            for (fan_in, fan_out), (_, scale) in zip(pairwise(sizes), scales, strict=True)
        ]
        biases = [
            rng.uniform(-0.3, 0.3, size) * scale for size, (scale, _) in zip(sizes[1:], scales, strict=True)
        ]
        biases[-1] = problem.intercept * self.intercept
        if self._is_deep_plain:
            # A product of many random layers vanishes, and its path norm does not.
            for weight in weights[1:-1]:
                weight += np.eye(*weight.shape)
        weights[0] /= x_size
        weights[-1] *= y_size
        if len(weights) == 1:
            weights[0] *= 0  # a convex problem needs no symmetry broken
        return self.build(weights, biases)

    @property
    def relative_alpha(self) -> float:
        """Roughly the alpha of this penalty that shrinks as much as alpha = 1 does under the path norm."""
        penalty, depth = self.penalty, len(self.hidden)
        if penalty.form == PATHS:
            return penalty.gain ** -(depth if self.architecture == "plain" else 1)
        if penalty.form == SPECTRAL:
            return (depth + 1) ** -1.5  # a single path has this many times less path norm
        if penalty.form == VARIATIONAL:
            return 0.5 if depth else 1.0  # K equal units multiply the path norm by about sqrt(K) / 2
        if penalty.form == SUM or (penalty.form == PRODUCT and penalty.power < 1):
            return 1.0
        return 10.0**-depth  # K disjoint paths have path norm K, but a product of K^(depth + 1)

    @property
    def _is_deep_plain(self) -> bool:
        return self.architecture == "plain" and len(self.hidden) > 3

    def sizes(self, n_inputs: int, n_outputs: int) -> list[int]:
        """The width of the input and of each layer."""
        if self.architecture == "plain":
            return [n_inputs, *self.hidden, n_outputs]
        blocks = (size for width in self.hidden for size in (width, self.skip_width))
        return [n_inputs, self.skip_width, *blocks, n_outputs]

    def n_parameters(self, n_inputs: int, n_outputs: int) -> int:
        return sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(self.sizes(n_inputs, n_outputs)))

    def rate_scales(self, n_layers: int) -> list[tuple[float, float]]:
        """Each layer's relative learning rate for its bias (0 if it has none) and for its weights."""
        deeper = float(self.bias and self.penalty.has_hidden_biases)
        scales = [(float(self.bias), 1.0)] + [(deeper, 1.0)] * (n_layers - 1)
        if self.architecture == "residual":
            # U starts and stays small enough that the product over all blocks is moderate at any depth.
            scales[2:-1:2] = [(0.0, min(1.0, 2 / max(len(self.hidden), 1)))] * len(self.hidden)
        if self._is_deep_plain:
            scales[1:-1] = [(deeper / n_layers, 1 / n_layers)] * (n_layers - 2)
        return [*scales[:-1], (float(self.intercept), 1.0)]

    def build(self, weights: list[np.ndarray], biases: list[np.ndarray]) -> Network:
        if self.architecture == "plain":
            return PlainNetwork(weights, biases, self.activation)
        return ResidualNetwork(weights[0], weights[1:-1:2], weights[2:-1:2], weights[-1], biases)


def make_shape(
    hidden: Any,
    penalty: Any,
    architecture: str,
    activation: Any,
    skip_width: int,
    constraint: str = "each",
    bias: bool = True,
    intercept: bool = True,
) -> Shape:
    """Check the arguments that describe a network and its penalty, and return them as a `Shape`."""
    check_choice("architecture", architecture, ("plain", "residual"))
    widths = check_hidden(hidden)
    activation = checked_activation(activation, len(widths))
    if architecture == "residual" and activation != "relu":
        raise ValueError(f"a residual network takes activation 'relu', not {activation!r}")
    n_layers = len(widths) + 1 if architecture == "plain" else 2 * len(widths) + 2
    named = Penalty.named(penalty, n_layers, architecture, activation, constraint)
    skip_width = check_number("skip_width", skip_width, 1, whole=True)
    return Shape(widths, named, architecture, activation, skip_width, bool(bias), bool(intercept))
