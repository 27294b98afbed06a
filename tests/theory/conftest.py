from itertools import combinations, pairwise

import numpy as np
import pytest

from normnet import PlainNetwork, ResidualNetwork


class Draw:
    """Random small networks and data from one seed."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def size(self, most=3, least=1):
        return int(self.rng.integers(least, most + 1))

    def matrix(self, *shape, zeros=0.2):
        return self.rng.normal(size=shape) * (self.rng.random(shape) >= zeros)

    def plain(self, widths=None, biases="all", zeros=0.2, activation="relu"):
        """`biases` is "all", "none", or "ends" for a constant input and an intercept."""
        widths = widths or [self.size() for _ in range(self.size(5, least=2))]
        weights = [self.matrix(b, a, zeros=zeros) for a, b in pairwise(widths)]
        wanted = {"all": range(len(weights)), "ends": (0, len(weights) - 1), "none": ()}[biases]
        offsets = [self.matrix(len(w), zeros=zeros) if k in wanted else None for k, w in enumerate(weights)]
        return PlainNetwork(weights, offsets, activation)

    def residual(self, biases=True, inputs=None, outputs=None):
        stream, widths = self.size(), [self.size(2) for _ in range(self.size(3, least=0))]
        network = ResidualNetwork(
            self.matrix(stream, inputs or self.size()),
            [self.matrix(m, stream) for m in widths],
            [self.matrix(stream, m) for m in widths],
            self.matrix(outputs or self.size(2), stream),
        )
        offsets = [self.matrix(len(w)) for w in network.weights] if biases else None
        return network.with_parameters(network.weights, offsets)

    def feasible(self, widths, norm, activation="relu"):
        """A network without biases whose inner layers have norm 1, often in just a few entries."""
        *inner, last = self.plain(widths, "none", zeros=0).weights
        inner = [w ** (2 * self.size(4) - 1) for w in inner]
        return PlainNetwork([*(w / norm(w) for w in inner), last], activation=activation)


@pytest.fixture(scope="session")
def draws():
    return Draw


@pytest.fixture(scope="session")
def extreme_units():
    """For rows X, the values of every ReLU unit of l1 norm 1 that can maximise a correlation.

    The correlation is piecewise linear in w, so it peaks where d - 1 of x_i . w = 0 and w_k = 0 meet.
    """

    def values(X):
        X = np.asarray(X, dtype=float)
        d = X.shape[1]
        planes = np.array(list(combinations(np.vstack([X, np.eye(d)]), d - 1)))
        w = np.linalg.svd(planes)[2][:, -1]
        w /= np.abs(w).sum(axis=1, keepdims=True)
        return np.maximum(X @ np.vstack([w, -w]).T, 0)

    return values


@pytest.fixture
def shallow():
    return PlainNetwork([[[3, -1], [-4, 0]], [[1, -4]]])


@pytest.fixture
def deep():
    return PlainNetwork([[[3, -1], [-4, 0]], [[1, 2], [0, -2]], [[2, -1]]])


@pytest.fixture
def residual():
    return ResidualNetwork([[1, -2], [0, 1]], [[[1, 1]], [[2, -1]]], [[[1], [-1]], [[0], [2]]], [1, 2])
