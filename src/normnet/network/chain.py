"""What both architectures share: a chain of layers, some of which add to a skip stream."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from normnet.network.activations import (
    Activation,
    activation_names,
    activation_of,
    checked_activation,
    derivative,
)
from normnet.network.arrays import NUMPY, Matrix, Ops


def frozen(values: ArrayLike, dtype: DTypeLike = np.float64) -> np.ndarray:
    """A private, read-only copy."""
    array = np.array(values, dtype=dtype, order="C")
    array.flags.writeable = False
    return array


class Layer(NamedTuple):
    """`weight @ h + bias`, plus the previous layer's input if `skip`, then the activation if `activated`."""

    weight: np.ndarray  # (out, in)
    bias: np.ndarray  # (out,), zeros where the layer has none
    activated: bool
    skip: bool


def forward(ops: Ops, layers: Sequence[Layer], activation: Activation, z: Matrix) -> Iterator[Matrix]:
    """Yield each layer's output, given the first layer's `weight @ x + bias` as z. The last is the network's.

    The caller computes z, since a predictor finds most of it in tables.
    """
    before = h = None
    for k, (weight, bias, activated, skip) in enumerate(layers):
        if k:
            z = ops.linear(h, weight, bias)
        if skip:
            z = ops.apply("add", before, z)
        before, h = h, ops.activate(activation_of(activation, k), z) if activated else z
        yield h


def path_masses(ops: Ops, layers: Sequence[Layer], factor: Any, sources: Matrix) -> list[Matrix]:
    """Return, for each layer, the sum over the paths that end at each unit of the product of their weights.

    The layers hold absolute weights and biases, and `sources` is the mass that starts at each input. This
    is the forward pass with each activation replaced by a multiplication by `factor`.
    """
    linear = []
    for weight, bias, activated, skip in layers:
        if activated:
            weight, bias = ops.apply("multiply", weight, factor), ops.apply("multiply", bias, factor)
        linear.append(Layer(weight, bias, False, skip))
    return list(forward(ops, linear, (), ops.linear(sources, linear[0].weight, linear[0].bias)))


class Network(ABC):
    """An immutable chain of `layers`. Calling it maps rows (n, inputs) to (n, outputs)."""

    layers: tuple[Layer, ...]
    activation: Activation

    def __init__(
        self,
        weights: Sequence[ArrayLike],
        biases: Sequence[ArrayLike | None] | None,
        roles: Sequence[tuple[bool, bool]],
        activation: str | Sequence[str],
    ) -> None:
        activation = checked_activation(activation, sum(activated for activated, _ in roles))
        if len(weights) == 0:
            raise ValueError("a network needs at least one weight matrix")
        if biases is None:
            biases = [None] * len(weights)
        if len(biases) != len(weights):
            raise ValueError(f"{len(weights)} weight matrices need as many biases, not {len(biases)}")
        layers: list[Layer] = []
        for k, (values, offset, role) in enumerate(zip(weights, biases, roles, strict=True)):
            weight = frozen(np.atleast_2d(np.asarray(values)))
            bias = frozen(np.zeros(len(weight)) if offset is None else np.ravel(offset))
            layers.append(Layer(weight, bias, *role))
            _check_last(layers, k)
        vars(self).update(layers=tuple(layers), activation=activation)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("a network is immutable: build a new one with `with_parameters`")

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Unpickled arrays are writeable.
        layers = state["layers"]
        layers = tuple(x._replace(weight=frozen(x.weight), bias=frozen(x.bias)) for x in layers)
        vars(self).update(state, layers=layers)

    @abstractmethod
    def with_parameters(
        self, weights: Sequence[ArrayLike], biases: Sequence[ArrayLike | None] | None = None
    ) -> Self:
        """The same kind of network with other matrices and biases, in the order of `layers`."""

    @property
    def weights(self) -> list[np.ndarray]:
        """The (out, in) matrices, in the order that they are applied."""
        return [layer.weight for layer in self.layers]

    @property
    def biases(self) -> list[np.ndarray]:
        """One vector per matrix. The first acts as a constant input, the last is the intercept."""
        return [layer.bias for layer in self.layers]

    @property
    def n_inputs(self) -> int:
        return self.layers[0].weight.shape[1]

    @property
    def n_outputs(self) -> int:
        return len(self.layers[-1].weight)

    @property
    def hidden(self) -> tuple[int, ...]:
        """The number of units in each hidden layer or block."""
        return tuple(len(layer.weight) for layer in self.layers if layer.activated)

    @property
    def n_weights(self) -> int:
        """The count of non-zero weights and biases."""
        return int(sum(np.count_nonzero(x.weight) + np.count_nonzero(x.bias) for x in self.layers))

    def __call__(self, X: Any) -> np.ndarray:
        """Outputs (n, outputs) for dense or sparse rows; (outputs,) for a single vector."""
        return deque(self._forward(X), maxlen=1).pop()

    def activations(self, X: Any) -> list[np.ndarray]:
        """The forward pass in full: X, then each layer's output. So entry k is the input of layer k."""
        return [X, *self._forward(X)]

    def backward(self, activations: Sequence[np.ndarray], at_outputs: np.ndarray) -> list[np.ndarray]:
        """Backpropagate each row's gradient in the outputs (n, outputs) through the rows' `activations`.

        Returns each row's gradient in each layer's values before their activation, as a matrix (n, units) per
        layer. The gradient in the inputs is the first of these times `weights[0]`.

        >>> from normnet import PlainNetwork
        >>> network = PlainNetwork([[[1.0], [-1.0]], [[2.0, 5.0]]])
        >>> network.backward(network.activations([[3.0]]), np.ones((1, 1)))[0] @ network.weights[0]
        array([[2.]])
        """
        layers, gradients = self.layers, [at_outputs]
        for k in reversed(range(1, len(layers))):
            gradient = gradients[-1] @ layers[k].weight
            if k + 1 < len(layers) and layers[k + 1].skip:
                gradient += gradients[-2]
            if layers[k - 1].activated:
                gradient *= derivative(activation_of(self.activation, k - 1), activations[k])
            gradients.append(gradient)
        return gradients[::-1]

    def _forward(self, X: Any) -> Iterator[np.ndarray]:
        x = X if hasattr(X, "tocsr") else np.asarray(X, dtype=np.float64)
        if x.ndim not in (1, 2) or x.shape[-1] != self.n_inputs:
            raise ValueError(f"the network takes rows of {self.n_inputs} inputs, not shape {x.shape}")
        first = self.layers[0]
        return forward(NUMPY, self.layers, self.activation, NUMPY.linear(x, first.weight, first.bias))

    def live_units(self) -> list[np.ndarray]:
        """A mask for the inputs and for each layer's units: those on a non-zero path to an output."""
        return live_units(self.layers)

    def compact(self) -> tuple[Self, np.ndarray]:
        """The same function without its dead units and inputs, and the indices of the inputs kept."""
        live = self.live_units()
        if all(mask.all() for mask in live):
            return self, np.arange(self.n_inputs)
        weights = [x.weight[live[k + 1]][:, live[k]] for k, x in enumerate(self.layers)]
        biases = [x.bias[live[k + 1]] for k, x in enumerate(self.layers)]
        smaller = self.with_parameters(weights, biases)
        return smaller, np.flatnonzero(live[0])

    def __repr__(self) -> str:
        shape = "-".join(map(str, (self.n_inputs, *self.hidden, self.n_outputs)))
        activations = "-".join(activation_names(self.activation))
        return f"{type(self).__name__}({shape}, {activations}, {self.n_weights} weights)"


def live_units(layers: Sequence[Layer]) -> list[np.ndarray]:
    """`Network.live_units` for bare layers."""
    links = [layer.weight != 0 for layer in layers]
    fed = [np.ones(links[0].shape[1], bool)]
    for layer, link in zip(layers, links, strict=True):
        reached = (link & fed[-1]).any(axis=1) | (layer.bias != 0)
        fed.append(reached | fed[-2] if layer.skip else reached)
    live = [np.zeros(len(mask), bool) for mask in fed[:-1]] + [np.ones(len(fed[-1]), bool)]
    for k in reversed(range(len(links))):
        live[k] = (live[k] | (links[k].T & live[k + 1]).any(axis=1)) & fed[k]
        if layers[k].skip:
            live[k - 1] |= live[k + 1]
    # The skip stream has one width, so a coordinate that is live anywhere stays everywhere.
    stream = {j for k, layer in enumerate(layers) if layer.skip for j in (k - 1, k + 1)}
    shared = np.any([live[k] for k in stream], axis=0) if stream else live[0]
    return [shared if k in stream else mask for k, mask in enumerate(live)]


def _check_last(layers: Sequence[Layer], k: int) -> None:
    weight, bias, _, skip = layers[k]
    if weight.ndim != 2:
        raise ValueError(f"matrix {k} has {weight.ndim} dimensions, not 2")
    if k and weight.shape[1] != len(layers[k - 1].weight):
        raise ValueError(
            f"matrix {k} takes {weight.shape[1]} inputs but matrix {k - 1} gives "
            f"{len(layers[k - 1].weight)}; matrices are (out x in)"
        )
    if skip and len(weight) != layers[k - 1].weight.shape[1]:
        raise ValueError(f"matrix {k} has {len(weight)} rows, which is not the skip stream's width")
    if len(bias) != len(weight):
        raise ValueError(f"bias {k} has {len(bias)} entries for {len(weight)} units")
    if not (np.isfinite(weight).all() and np.isfinite(bias).all()):
        raise ValueError(f"layer {k} holds NaN or infinite numbers")
