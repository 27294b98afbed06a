"""The array operations in which a prediction is written, and their NumPy back end.

A back end supplies these operations for its own kind of matrix and knows nothing about models. A matrix has
a row per row of data. Constants are NumPy arrays with an entry per column, or plain numbers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

LEAK = 0.01  # leaky ReLU's slope below zero, PyTorch's default

Matrix = Any  # a back end's own type, with the attribute `shape`, whose second entry counts the columns


@dataclass(frozen=True, eq=False)
class Knots:
    """An increasing list of numbers for each column of a matrix, stored one after another."""

    values: np.ndarray
    starts: np.ndarray  # list k is values[starts[k] : starts[k + 1]]

    @cached_property
    def keys(self) -> np.ndarray:
        """Each value as list number + 1j * value. NumPy orders complex numbers by their real part first."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts)) + 1j * self.values


class Ops:
    """The interface of a back end: seven operations to supply, and three that follow from them."""

    def apply(self, function: str, *operands: Any) -> Matrix:
        """An elementwise function named in `ELEMENTWISE`. Constants and single columns are broadcast."""
        raise NotImplementedError

    def reduce(self, function: str, x: Matrix) -> Matrix:
        """The "max", "sum" or first "argmax" of each row, as one column."""
        raise NotImplementedError

    def take(self, x: Matrix, columns: np.ndarray) -> Matrix:
        """The given columns of x, which may repeat."""
        raise NotImplementedError

    def concat(self, parts: Sequence[Matrix]) -> Matrix:
        """The parts side by side."""
        raise NotImplementedError

    def linear(self, x: Matrix, weight: np.ndarray, bias: np.ndarray) -> Matrix:
        """x @ weight.T + bias."""
        raise NotImplementedError

    def search(self, knots: Knots, x: Matrix) -> Matrix:
        """The index in `knots.values` of the last knot of each column's list that is at most x.

        There always is one, and x is never missing.
        """
        raise NotImplementedError

    def lookup(self, table: np.ndarray, index: Matrix) -> Matrix:
        """The entries of a vector at a matrix of indices."""
        raise NotImplementedError

    def clip(self, x: Matrix, low: Any, high: Any) -> Matrix:
        """x kept within limits, which may be infinite."""
        return self.apply("minimum", self.apply("maximum", x, low), high)

    def activate(self, activation: str, z: Matrix) -> Matrix:
        """The activation function of z, which may be overwritten."""
        if activation == "tanh":
            return self.apply("tanh", z)
        return self.apply("maximum", z, 0.0 if activation == "relu" else self.apply("multiply", z, LEAK))

    def sort(self, x: Matrix) -> Matrix:
        """Each row in increasing order, by Batcher's network of exchanges (Knuth's Algorithm 5.2.2M)."""
        columns = [self.take(x, np.array([k])) for k in range(x.shape[1])]
        for i, j in _exchanges(len(columns)):
            pair = columns[i], columns[j]
            columns[i], columns[j] = self.apply("minimum", *pair), self.apply("maximum", *pair)
        return self.concat(columns)


def _exchanges(n: int) -> list[tuple[int, int]]:
    pairs, powers = [], [1 << k for k in reversed(range((n - 1).bit_length()))]
    for p in powers:
        rounds = [(p, 0), *((q - p, p) for q in powers if q > p)]
        for distance, bit in rounds:
            pairs += [(i, i + distance) for i in range(n - distance) if i & p == bit]
    return pairs


def _wrap(x: np.ndarray, period: np.ndarray) -> np.ndarray:
    return np.mod(x, period, out=np.array(x, np.float64), where=period > 0)


ELEMENTWISE: dict[str, Callable[..., np.ndarray]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "minimum": np.minimum,
    "maximum": np.maximum,
    "wrap": _wrap,  # x modulo a constant period, in [0, period]; x itself where the period is 0
    "exp": np.exp,
    "tanh": np.tanh,
    "indicator": lambda x, level: (x == level).astype(np.float64),  # 1 where they are equal, else 0
    "equal": np.equal,
    "less_equal": np.less_equal,
    "or": np.logical_or,
    "is_missing": np.isnan,
    "where": np.where,
}

# Each overwrites its argument.
ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "relu": lambda z: np.maximum(z, 0, out=z),
    "leaky_relu": lambda z: np.maximum(z, LEAK * z, out=z),
    "tanh": lambda z: np.tanh(z, out=z),
}


class NumPyOps(Ops):
    """The back end that computes. `take` and `linear` also accept a SciPy sparse matrix."""

    def apply(self, function: str, *operands: Any) -> np.ndarray:
        return ELEMENTWISE[function](*operands)

    def reduce(self, function: str, x: np.ndarray) -> np.ndarray:
        return getattr(x, function)(axis=1, keepdims=True)

    def take(self, x: Any, columns: np.ndarray) -> np.ndarray:
        if not isinstance(x, np.ndarray):
            return x[:, columns].toarray()
        return x.T[columns].T  # column by column, so that later operations run along contiguous memory

    def concat(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        return np.hstack(parts)

    def linear(self, x: Any, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
        z = x @ weight.T
        z += bias
        return z

    def search(self, knots: Knots, x: np.ndarray) -> np.ndarray:
        n_rows, n_columns = x.shape
        if n_rows < n_columns:  # one search of all the lists spares a call per column
            return knots.keys.searchsorted(np.arange(n_columns) + 1j * x, side="right") - 1
        index = np.empty(x.shape, np.int64, order="F")
        for k in range(n_columns):
            start, stop = knots.starts[k : k + 2]
            index[:, k] = knots.values[start:stop].searchsorted(x[:, k], side="right") + (start - 1)
        return index

    def lookup(self, table: np.ndarray, index: np.ndarray) -> np.ndarray:
        return table.take(index.T).T

    def activate(self, activation: str, z: np.ndarray) -> np.ndarray:
        return ACTIVATIONS[activation](z)

    def sort(self, x: np.ndarray) -> np.ndarray:
        return np.sort(x, axis=1)


NUMPY = NumPyOps()
