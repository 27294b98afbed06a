"""Joining networks into one, and taking the linear part out again."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

from normnet.network import PlainNetwork, ResidualNetwork, add_networks, split_linear
from normnet.network.rescale import rescale_units

X = np.random.default_rng(0).normal(size=(40, 4))


def random_network(rng, hidden, outputs=2, activation="relu"):
    sizes = [4, *hidden, outputs]
    weights = [rng.normal(size=(after, before)) for before, after in pairwise(sizes)]
    return PlainNetwork(weights, [rng.normal(size=size) for size in sizes[1:]], activation)


@pytest.mark.parametrize("activation", ["relu", "leaky_relu"])
@pytest.mark.parametrize("shapes", [[(), ()], [(), (3,)], [(5, 3), (), (2,), (4, 2), ()], [(2, 2, 2), ()]])
def test_a_sum_computes_its_parts_and_splits_into_them(activation, shapes):
    rng = np.random.default_rng(1)
    parts = [random_network(rng, hidden, 2, activation) for hidden in shapes]
    coefficients = rng.normal(size=len(parts))
    total = add_networks(parts, coefficients)
    assert_allclose(total(X), sum(c * part(X) for c, part in zip(coefficients, parts, strict=True)))
    rescaled = rescale_units(total, [rng.uniform(0.1, 9, width) for width in total.hidden])
    slopes = sum(c * part.weights[0] for c, part in zip(coefficients, parts, strict=True) if not part.hidden)
    for network in (total, rescaled):
        linear, rest = split_linear(network)
        assert_allclose(linear.weights[0], slopes)
        assert_allclose(linear(X) + rest(X), total(X))
        assert sum(rest.hidden[:1]) == sum(sum(hidden[:1]) for hidden in shapes)


def test_any_network_splits():
    rng = np.random.default_rng(2)
    residual = ResidualNetwork(*(rng.normal(size=shape) for shape in [(3, 4), (2, 5, 3), (2, 3, 5), 3]))
    absolute = PlainNetwork([[[1, 0, 0, 0], [-1, 0, 0, 0]], [[1, 1]]])
    empty = PlainNetwork([np.zeros((0, 4)), np.zeros((0, 0)), np.zeros((1, 0))], [None, None, [3]])
    for network in (residual, absolute, empty, random_network(rng, (3, 3), 1, "tanh")):
        linear, rest = split_linear(network)
        assert not linear.weights[0].any()
        assert_allclose(linear(X) + rest(X), network(X))


def test_parts_without_a_coefficient_are_left_out():
    rng = np.random.default_rng(3)
    assert add_networks([random_network(rng, ()), random_network(rng, (3,))], [1, 0]).hidden == ()


def test_parts_that_cannot_be_joined_are_refused():
    rng = np.random.default_rng(4)
    smooth = random_network(rng, (3,), 2, "tanh")
    assert_allclose(add_networks([smooth, smooth])(X), 2 * smooth(X))
    with pytest.raises(ValueError, match="equally deep"):
        add_networks([smooth, random_network(rng, ())])
    with pytest.raises(ValueError, match="one activation"):
        add_networks([smooth, random_network(rng, (3,))])
    with pytest.raises(ValueError, match="inputs and outputs"):
        add_networks([smooth, random_network(rng, (3,), 1, "tanh")])
