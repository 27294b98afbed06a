from itertools import pairwise

import numpy as np
import pytest

from normnet import PlainNetwork, ResidualNetwork


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def random_network(rng):
    def build(kind, inputs, outputs=1):
        def draw(*shape):
            return rng.normal(size=shape) / np.sqrt(shape[-1])

        if kind == "residual":
            W, U = [draw(3, 4), draw(2, 4)], [draw(4, 3), draw(4, 2)]
            biases = [draw(k) for k in (4, 3, 4, 2, 4, outputs)]
            return ResidualNetwork(draw(4, inputs), W, U, draw(outputs, 4), biases)
        widths = [inputs, outputs] if kind == "linear" else [inputs, 5, 3, outputs]
        weights = [draw(b, a) for a, b in pairwise(widths)]
        activation = "relu" if kind == "linear" else kind
        return PlainNetwork(weights, [draw(k) for k in widths[1:]], activation)

    return build
