"""The two papers' architectures."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from normnet.network.chain import Network

Biases = Sequence[ArrayLike | None] | None


class PlainNetwork(Network):
    """An immutable feed-forward network, g(x) = T_l f_l(... f_1(T_0 x + b_0) ...) + b_l.

    Calling it maps rows of shape (n, inputs) to outputs of shape (n, outputs).

    Parameters
    ----------
    weights : sequence of array-like
        The (outputs, inputs) matrices T_0 to T_l. A single matrix is a linear model.
    biases : sequence of array-like or None, optional
        A vector for each matrix, in the order that they are applied. None stands for zeros.
    activation : {"relu", "leaky_relu", "tanh"} or sequence of them, default "relu"
        The activation of all hidden layers, or of each.

    Attributes
    ----------
    weights, biases : list of ndarray
        The read-only matrices and biases.
    activation : str or tuple of str
        One name if all hidden layers share it, and otherwise a name for each.
    hidden : tuple of int
        The number of units in each hidden layer.
    n_inputs, n_outputs, n_weights : int
        The numbers of inputs, of outputs, and of non-zero weights and biases.

    Examples
    --------
    >>> PlainNetwork([[[3, -1], [-4, 0]], [[1, -4]]])([[1, 1]])
    array([[2.]])
    """

    def __init__(
        self, weights: Sequence[ArrayLike], biases: Biases = None, activation: str | Sequence[str] = "relu"
    ) -> None:
        roles = [(k < len(weights) - 1, False) for k in range(len(weights))]
        super().__init__(weights, biases, roles, activation)

    def with_parameters(self, weights: Sequence[ArrayLike], biases: Biases = None) -> Self:
        return type(self)(weights, biases, self.activation)


def residual_roles(n_blocks: int) -> list[tuple[bool, bool]]:
    """Return `Layer`'s flags (activated, skip) for the matrices V, W_1, U_1, ..., W_L, U_L and u."""
    return [(False, False), *[(True, False), (False, True)] * n_blocks, (False, False)]


class ResidualNetwork(Network):
    """An immutable residual network: h_0 = V x, h_l = h_{l-1} + U_l relu(W_l h_{l-1}), f = u . h_L.

    Calling it maps rows of shape (n, inputs) to outputs of shape (n, outputs).

    Parameters
    ----------
    V : array-like of shape (skip_width, inputs)
        The matrix from the inputs to the skip stream.
    W : sequence of array-like of shape (units, skip_width)
        Each block's matrix from the skip stream to its units.
    U : sequence of array-like of shape (skip_width, units)
        Each block's matrix from its units back to the skip stream.
    u : array-like of shape (skip_width,) or (outputs, skip_width)
        The output weights.
    biases : sequence of array-like or None, optional
        A vector for each matrix, in the order that they are applied. None stands for zeros.

    Attributes
    ----------
    weights, biases : list of ndarray
        The read-only matrices and biases, in the order V, W_1, U_1, ..., W_L, U_L, u.
    hidden : tuple of int
        The number of units in each block.
    n_inputs, n_outputs, n_weights : int
        The numbers of inputs, of outputs, and of non-zero weights and biases.

    Examples
    --------
    >>> ResidualNetwork(V=[[1]], W=[[[-1]]], U=[[[2]]], u=[1])([[-3], [3]]).ravel()
    array([3., 3.])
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
        super().__init__([V, *blocks, u], biases, residual_roles(len(W)), "relu")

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
        """The output weights, with a row for each output."""
        return self.layers[-1].weight
