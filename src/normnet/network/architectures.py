"""The two papers' architectures."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from normnet.network.chain import Network

Biases = Sequence[ArrayLike | None] | None


class PlainNetwork(Network):
    """g(x) = T_l f(... f(T_0 x + b_0) ...) + b_l, with (out x in) matrices. One matrix is a linear model.

    >>> PlainNetwork([[[3, -1], [-4, 0]], [[1, -4]]])([[1, 1]])
    array([[2.]])
    """

    def __init__(self, weights: Sequence[ArrayLike], biases: Biases = None, activation: str = "relu") -> None:
        roles = [(k < len(weights) - 1, False) for k in range(len(weights))]
        super().__init__(weights, biases, roles, activation)

    def with_parameters(self, weights: Sequence[ArrayLike], biases: Biases = None) -> Self:
        return type(self)(weights, biases, self.activation)


class ResidualNetwork(Network):
    """h_0 = V x;  h_l = h_{l-1} + U_l relu(W_l h_{l-1});  f = u . h_L.

    `u` is a vector, or a row per output. `weights` and `biases` run V, W_1, U_1, ..., W_L, U_L, u.
    """

    def __init__(
        self,
        V: ArrayLike,
        W: Sequence[ArrayLike],
        U: Sequence[ArrayLike],
        u: ArrayLike,
        biases: Biases = None,
    ) -> None:
        if len(W) != len(U):
            raise ValueError(f"each block needs a W and a U, but there are {len(W)} and {len(U)}")
        blocks = [matrix for block in zip(W, U, strict=True) for matrix in block]
        roles = [(False, False), *[(True, False), (False, True)] * len(W), (False, False)]
        super().__init__([V, *blocks, u], biases, roles, "relu")

    def with_parameters(self, weights: Sequence[ArrayLike], biases: Biases = None) -> Self:
        return type(self)(weights[0], weights[1:-1:2], weights[2:-1:2], weights[-1], biases)

    @property
    def V(self) -> np.ndarray:
        return self.layers[0].weight

    @property
    def W(self) -> list[np.ndarray]:
        return self.weights[1:-1:2]

    @property
    def U(self) -> list[np.ndarray]:
        return self.weights[2:-1:2]

    @property
    def u(self) -> np.ndarray:
        """A row per output."""
        return self.layers[-1].weight
