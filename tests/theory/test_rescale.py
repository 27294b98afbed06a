import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.optimize import minimize

from normnet import PlainNetwork
from normnet.network.rescale import balance_layers, normalize_inner, optimal_rescaling, rescale_units
from normnet.norms import layer_norms, path_norm, weighted_path_norm

seeds = given(seed=st.integers(0, 2**32))
quick = settings(max_examples=25, deadline=None, derandomize=True)


def test_worked_optimal_rescalings(shallow, deep):
    for network, product, total, group in ((shallow, 36, 12, 28.238424), (deep, 108, 14.286609, 66.624005)):
        best = layer_norms(optimal_rescaling(network))
        assert (best.prod(), best.sum()) == approx((product, total))
        assert layer_norms(optimal_rescaling(network, "node"), "node").prod() == approx(group)


@quick
@seeds
def test_rescalings_keep_the_function_and_reach_their_norms(draws, seed):
    draw = draws(seed)
    network = draw.plain(biases="ends", activation=draw.rng.choice(["relu", "leaky_relu"]))
    norm = list(draw.rng.choice(["connection", "node"], len(network.layers)))
    X, product = draw.matrix(10, network.n_inputs), layer_norms(network, norm).prod()
    normal, balanced, best = (f(network, norm) for f in (normalize_inner, balance_layers, optimal_rescaling))
    for rescaled in (normal, balanced, best):
        assert rescaled(X) == approx(network(X), abs=1e-9)
    assert layer_norms(normal, norm) == approx([float(product > 0)] * len(network.hidden) + [product])
    assert layer_norms(balanced, norm) == approx([product ** (1 / len(norm))] * len(norm))
    assert layer_norms(balanced, norm).sum() <= layer_norms(network, norm).sum() + 1e-9
    assert layer_norms(best, norm).prod() <= product + 1e-9
    assert path_norm(network) <= layer_norms(best).prod() + 1e-9


@pytest.mark.parametrize("norm", ["connection", "node", ["node", "connection", "node"]])
def test_optimal_rescaling_matches_direct_minimisation(draws, norm):
    network = draws(1).plain([3, 3, 2, 2], "ends", zeros=0)

    def log_product(logs):
        return np.log(layer_norms(rescale_units(network, np.split(np.exp(logs), [3])), norm)).sum()

    direct = np.exp(minimize(log_product, np.zeros(5)).fun)
    assert layer_norms(optimal_rescaling(network, norm), norm).prod() == approx(direct)


@quick
@seeds
def test_one_hidden_layer_has_a_closed_form(draws, seed):
    network = draws(seed).plain([3, 5, 2], "none")
    into, out_of = np.abs(network.weights[0]).sum(axis=1), np.abs(network.weights[1]).sum(axis=0)
    assert layer_norms(optimal_rescaling(network)).prod() == approx(np.sqrt(into * out_of).sum() ** 2)


def test_disjoint_paths_cost_a_power_of_their_number():
    network = PlainNetwork([np.eye(3)] * 3 + [np.ones(3)])
    assert path_norm(network) == 3
    assert layer_norms(optimal_rescaling(network)).prod() == approx(3**4)


@quick
@seeds
def test_path_norms_ignore_the_scale_of_units(draws, seed):
    draw = draws(seed)
    for network in (draw.plain(), draw.residual()):
        rescaled = rescale_units(network, [np.exp(draw.matrix(m)) for m in network.hidden])
        X = draw.matrix(10, network.n_inputs)
        assert rescaled(X) == approx(network(X), abs=1e-9)
        assert weighted_path_norm(rescaled) == approx(weighted_path_norm(network))


def test_what_cannot_be_rescaled_is_refused(shallow, residual):
    with pytest.raises(ValueError, match="tanh"):
        normalize_inner(PlainNetwork(shallow.weights, activation="tanh"))
    with pytest.raises(ValueError, match="biases past the first layer"):
        balance_layers(PlainNetwork([[[1]]] * 3, [None, [1], None]))
    with pytest.raises(TypeError, match="PlainNetwork"):
        optimal_rescaling(residual)
    with pytest.raises(ValueError, match="positive"):
        rescale_units(shallow, [[1, -1]])
