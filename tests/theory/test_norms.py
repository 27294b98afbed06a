import subprocess
import sys
from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import sparse

from normnet import PlainNetwork, ResidualNetwork, norms

seeds = given(seed=st.integers(0, 2**32))
quick = settings(max_examples=40, deadline=None, derandomize=True)


def paths_into(network, k, unit, factor):
    """The weight of every single path that ends at a unit of layer k."""
    if k < 0:
        return [1.0]
    weight, bias, activated, skip = network.layers[k]
    paths = [abs(bias[unit])]
    for source, w in enumerate(weight[unit]):
        paths += [abs(w) * p for p in paths_into(network, k - 1, source, factor)]
    if skip:
        paths += paths_into(network, k - 2, unit, factor)
    return [factor * p for p in paths] if activated else paths


def enumerated(network, factor):
    last = len(network.layers) - 1
    return sum(sum(paths_into(network, last, unit, factor)) for unit in range(network.n_outputs))


def test_worked_plain_networks(shallow, deep):
    assert shallow([[1, 1], [-1, 2]]).ravel().tolist() == [2, -16]
    assert norms.layer_norms(shallow).tolist() == [8, 5]
    assert norms.layer_norms(shallow, "node").tolist() == [6, 5]
    assert [norms.row_group_norm(w) for w in shallow.weights] == approx([7.162278, 4.123106])
    assert norms.path_norm(shallow) == 20
    assert norms.spectral_complexity(shallow) == approx(70.769752)
    assert norms.variational_norm(shallow) == approx(10 + 3 * np.sqrt(20))

    assert deep([[1, 1], [-1, 2]]).ravel().tolist() == [4, 16]
    assert norms.layer_norms(deep).tolist() == [8, 5, 3]
    assert norms.layer_norms(deep, "node") == approx([6, 3.828427, 3])
    assert norms.layer_norms(deep, ["node", "connection", "node"]) == approx([6, 5, 3])
    assert norms.path_norm(deep) == 32
    assert norms.spectral_complexity(deep) == approx(219.641605)
    assert norms.variational_norm(deep) == approx(39.808542)


def test_worked_residual_network(residual):
    assert residual([[1, 0], [1, 0.5], [1, 1]]).ravel().tolist() == [20, 4.5, 1]
    assert norms.weighted_path_norm(residual) == 557
    assert (norms.weighted_path_norm(residual, 2), norms.path_norm(residual)) == (277, 93)
    assert [norms.weighted_path_norm(residual, k, collapsed=True) for k in (3, 2, 1)] == [307, 157, 55]
    assert np.concatenate(norms.neuron_path_norms(residual)) == approx([12, 129])


def test_worked_gradient_of_the_weighted_path_norm(residual):
    # The norm is affine in each absolute weight, so a unit step gives the derivative exactly.
    expected = [[[142, 142], [131, 131]], [351, 117], [300, 168], [180, 156], [129, 258], [15, 271]]
    for k, slopes in enumerate(expected):
        for entry, slope in enumerate(np.ravel(slopes)):
            weights = [np.abs(w) for w in residual.weights]
            weights[k].flat[entry] += 1
            assert norms.weighted_path_norm(residual.with_parameters(weights)) == 557 + slope


@quick
@seeds
def test_path_norms_equal_the_sum_over_enumerated_paths(draws, seed):
    draw = draws(seed)
    for network in (draw.plain(), draw.residual()):
        for factor in (1, 2, 3):
            total = enumerated(network, factor)
            assert norms.weighted_path_norm(network, factor, intercept=True) == approx(total)
            assert np.exp(norms.log_weighted_path_norm(network, factor, intercept=True)) == approx(total)
        assert norms.path_norm(network) == approx(enumerated(network, 1) - np.abs(network.biases[-1]).sum())
        hidden = [k for k, layer in enumerate(network.layers) if layer.activated]
        for k, units in zip(hidden, norms.neuron_path_norms(network), strict=True):
            assert units == approx([sum(paths_into(network, k, j, 3)) for j in range(len(units))])


@quick
@seeds
def test_matrix_formula_and_its_split_by_neuron(draws, seed):
    net = draws(seed).residual(biases=False)
    u, V = np.abs(net.u), np.abs(net.V)
    blocks = [np.eye(len(V)) + 3 * np.abs(U) @ np.abs(W) for W, U in zip(net.W, net.U, strict=True)]
    assert norms.weighted_path_norm(net) == approx(reduce(np.matmul, [u, *blocks[::-1], V]).sum())

    stream = V.sum(axis=1)
    for W, U, units in zip(net.W, net.U, norms.neuron_path_norms(net), strict=True):
        assert units == approx(3 * np.abs(W) @ stream)
        stream = stream + np.abs(U) @ units
    assert norms.weighted_path_norm(net) == approx((u @ stream).sum())


def widened(net):
    """The same function with a skip coordinate for the constant, each input and each unit."""
    d, size = net.n_inputs, 1 + net.n_inputs + sum(net.hidden)
    old = np.zeros((len(net.V), size))  # the old stream in terms of the new one
    old[:, 0], old[:, 1 : d + 1] = net.biases[0], net.V
    W, U, start = [], [], d + 1
    for inward, outward in zip(net.layers[1:-1:2], net.layers[2:-1:2], strict=True):
        m = len(inward.weight)
        W.append(inward.weight @ old + np.outer(inward.bias, np.eye(size)[0]))
        U.append(np.eye(size, m, -start))
        old[:, 0] += outward.bias
        old[:, start : start + m] = outward.weight
        start += m
    u = net.u @ old + np.outer(net.biases[-1], np.eye(size)[0])
    return ResidualNetwork(np.eye(size, d, -1), W, U, u, [np.eye(size)[0], *[None] * (2 * len(W) + 1)])


@quick
@seeds
def test_collapsed_norm_is_that_of_an_equivalent_network_and_no_larger(draws, seed):
    draw = draws(seed)
    network = draw.residual()
    wide, X = widened(network), draw.matrix(10, network.n_inputs)
    assert wide(X) == approx(network(X), abs=1e-9)
    collapsed = norms.weighted_path_norm(network, 2, collapsed=True, intercept=True)
    assert collapsed == approx(norms.weighted_path_norm(wide, 2))
    assert np.exp(norms.log_weighted_path_norm(network, 2, collapsed=True, intercept=True)) == approx(
        collapsed
    )
    assert collapsed <= norms.weighted_path_norm(network, 2, intercept=True) + 1e-9


@quick
@seeds
def test_path_norm_bounds_the_function_on_the_cube(draws, seed):
    draw = draws(seed)
    for network in (draw.plain(), draw.plain(activation="tanh"), draw.residual()):
        largest = np.abs(network(draw.rng.choice([-1.0, 1.0], (30, network.n_inputs)))).sum(axis=1).max()
        assert largest <= norms.path_norm(network, collapsed=True, intercept=True) + 1e-9


@quick
@seeds
def test_chain_of_matrix_norms(draws, seed):
    draw = draws(seed)
    T = draw.matrix(draw.size(6), draw.size(6))
    group = norms.group_norm(T)
    chain = [norms.operator_norm(T), np.linalg.norm(T), group, norms.l1_norm(T), np.sqrt(len(T)) * group]
    assert (np.diff(chain) >= -1e-12).all()
    assert np.abs(T).sum(axis=1).max() <= group + 1e-12


@quick
@seeds
def test_spectral_and_variational_norms_against_their_definitions(draws, seed):
    draw = draws(seed)
    net = draw.plain([*(draw.size() for _ in range(draw.size(4))), 1], "none", zeros=0)
    W, L = net.weights, len(net.weights)
    op = np.array([np.linalg.norm(w, 2) for w in W])
    rows = np.array([np.linalg.norm(w, axis=1).sum() for w in W])
    assert norms.spectral_complexity(net) == approx(op.prod() * ((rows / op) ** (2 / 3)).sum() ** 1.5)

    total, path = 0, enumerated(net, 1)
    for k in range(L):
        into = np.array([sum(paths_into(net, k, j, 1)) for j in range(len(W[k]))])
        out_of = reduce(np.matmul, [np.abs(w) for w in W[:k:-1]], np.ones(1))
        assert into @ out_of == approx(path)
        total += np.sqrt(into * out_of).sum()
    assert norms.variational_norm(net) == approx(np.sqrt(path) * total / L)
    assert path - 1e-9 <= norms.variational_norm(net) <= np.sqrt(max(map(len, W))) * path + 1e-9


@quick
@seeds
def test_bias_free_matrices_keep_the_function_and_the_path_norm(draws, seed):
    draw = draws(seed)
    network = draw.plain()
    bare = PlainNetwork(norms.bias_free_matrices(network, intercept=True))
    X = draw.matrix(10, network.n_inputs)
    assert bare(np.column_stack([X, np.ones(10)])[:, : bare.n_inputs]) == approx(network(X), abs=1e-9)
    assert norms.path_norm(bare) == approx(norms.path_norm(network, intercept=True))


def test_a_first_bias_is_an_input_column_and_the_intercept_counts_only_on_request():
    network = PlainNetwork([[[3], [-4]], [[1, -4]]], [[-1, 0], [7]])
    assert norms.layer_norms(network, "node").tolist() == [6, 5]
    assert norms.layer_norms(network, intercept=True).tolist() == [8, 12]
    assert (norms.path_norm(network), norms.path_norm(network, intercept=True)) == (20, 27)
    assert norms.spectral_complexity(network) == approx(70.769752)
    assert norms.variational_norm(network) == approx(23.416408)
    assert norms.path_norm(PlainNetwork([[[2, -3]]], [[7]])) == 5


def test_a_thousand_layers_do_not_overflow_in_log_space():
    residual = ResidualNetwork([[1]], [[[2]]] * 1000, [[[-3]]] * 1000, [1])
    assert norms.log_weighted_path_norm(residual) == approx(1000 * np.log(19))
    assert norms.log_path_norm(residual, collapsed=True) == approx(1000 * np.log(7))
    assert norms.neuron_path_norms(residual, log=True)[-1] == approx(np.log(6) + 999 * np.log(19))
    assert norms.weighted_path_norm(residual) == np.inf
    for scale in (10.0, 0.1):
        plain = PlainNetwork([[[scale]]] * 1000)
        assert norms.log_variational_norm(plain) == approx(1000 * np.log(scale))
        assert norms.log_spectral_complexity(plain) == approx(1000 * np.log(scale) + 1.5 * np.log(1000))


def test_a_layer_outside_the_range_of_floats_does_not_spoil_the_total():
    for first in (1e200, 1e-200):
        chain = PlainNetwork([[[first]]] * 2 + [[[1 / first]]] * 2)
        assert norms.path_norm(chain) == approx(1)
        assert norms.path_norm(PlainNetwork([np.diag([first, 1])] * 2 + [[[0, 5]]])) == approx(5)
    # One branch underflows on the way and the other does not.
    branches = PlainNetwork([np.diag([1e-200, 1])] * 2 + [np.diag([1e200, 1])] * 2 + [[[1, 1]]])
    assert norms.path_norm(branches) == approx(2)


@pytest.mark.parametrize(
    "weights", [[np.zeros((1, 0))], [np.zeros((0, 3)), np.zeros((1, 0))], [np.ones((2, 3)), np.zeros((1, 2))]]
)
def test_every_norm_of_an_empty_network_is_zero(weights):
    network = PlainNetwork(weights)
    for norm in (
        norms.path_norm,
        norms.weighted_path_norm,
        norms.spectral_complexity,
        norms.variational_norm,
    ):
        assert norm(network) == 0
    assert norms.log_path_norm(network) == -np.inf
    assert norms.layer_norms(network, "node").prod() == 0


@pytest.mark.parametrize("container", [np.array, sparse.csr_matrix, sparse.coo_array])
def test_input_norms(container):
    X = np.array([[1, -2], [1, 0], [1, 1], [1, 3]])
    expected = approx(np.sqrt([3.75, 4.5, 14]))
    assert norms.input_norms(container(X)) == expected
    assert norms.input_norms(container(X[:, 1:]), constant=True) == expected


def test_bad_arguments_are_named(shallow, residual):
    with pytest.raises(TypeError, match="plain networks only"):
        norms.spectral_complexity(residual)
    with pytest.raises(TypeError, match="expected a network"):
        norms.path_norm(shallow.weights)
    with pytest.raises(ValueError, match="factor"):
        norms.weighted_path_norm(shallow, -1)
    with pytest.raises(ValueError, match="'connection', 'node' or 2 of them"):
        norms.layer_norms(shallow, ["node"])
    with pytest.raises(ValueError, match="NaN"):
        norms.input_norms([[np.nan]])


def test_norms_and_bounds_need_only_numpy():
    code = "import sys, normnet.bounds; print(*{'numba', 'sklearn', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
