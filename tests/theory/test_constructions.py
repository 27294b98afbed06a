import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from normnet import PlainNetwork, bounds, norms
from normnet.network.constructions import sample_units, to_deep_plain, to_residual

seeds = given(seed=st.integers(0, 2**32))
quick = settings(max_examples=40, deadline=None, derandomize=True)


@quick
@seeds
def test_residual_construction_is_exact_and_triples_the_path_norm(draws, seed):
    draw = draws(seed)
    network, blocks = draw.plain([draw.size(), draw.size(12), 1]), draw.size(6)
    built, X = to_residual(network, blocks), draw.matrix(20, network.n_inputs)
    assert built(X) == approx(network(X), abs=1e-9)
    assert built.hidden == (np.ceil(network.hidden[0] / blocks),) * blocks
    assert len(built.V) == network.n_inputs + 1
    assert norms.weighted_path_norm(built) == approx(3 * norms.path_norm(network))


@quick
@seeds
def test_plain_construction_is_exact_and_has_the_stated_norms(draws, seed):
    draw = draws(seed)
    network = draw.plain([draw.size(), draw.size(12), 1], draw.rng.choice(["all", "none"]))
    L = draw.size(8, least=2)
    built, X = to_deep_plain(network, L), 3 * draw.rng.random((20, network.n_inputs))
    assert built(X) == approx(network(X), abs=1e-9)
    assert len(built.weights) == L
    a, m = norms.path_norm(network), max(map(len, norms.bias_free_matrices(built)))
    assert norms.path_norm(built) == approx(a)
    assert norms.spectral_complexity(built) <= np.e * np.sqrt(3) * a * L**1.5 * (m + 0.5)
    # Theorem 3.1's network may have a path norm of 4 times the Barron norm.
    for name, norm in (("spectral", norms.spectral_complexity), ("variational", norms.variational_norm)):
        assert norm(built) <= bounds.reference_norm(name, a / 4, width=m, depth=L) + 1e-9


def test_the_case_that_breaks_the_printed_construction():
    network = PlainNetwork([[[0.5], [-0.5]], [[2, 2]]])
    assert to_deep_plain(network, 3)([[1]]).item() == approx(1)


@pytest.mark.parametrize("width", [1, 8, 64])
def test_sampled_units_approximate_at_the_monte_carlo_rate(draws, width):
    draw = draws(0)
    target, X = draw.plain([3, 200, 1]), draw.rng.random((100, 3))
    target = target.with_parameters([target.weights[0], np.abs(target.weights[1])], target.biases)
    samples = [sample_units(target, width, seed) for seed in range(200)]
    barron, y = bounds.barron_norm_bound(target), target(X)
    errors = [bounds.prediction_error(sample, X, y) for sample in samples]
    assert np.mean(errors) <= barron**2 / width == bounds.approximation_bound(barron, width=width) / 16
    assert norms.path_norm(samples[0]) == approx(norms.path_norm(target))
    # Unbiased: the mean of 200 samples is some 200 times closer than one.
    assert np.square(np.mean([sample(X) for sample in samples], axis=0) - y).mean() < np.mean(errors) / 30


def test_a_constant_network_survives_every_construction():
    constant = PlainNetwork([np.zeros((0, 2)), np.zeros((1, 0))], [None, [4]])
    for build in (sample_units, to_residual, to_deep_plain):
        assert build(constant, 3)([[1, 2]]).item() == 4


def test_other_networks_and_sizes_are_refused(shallow, deep):
    with pytest.raises(ValueError, match="one hidden layer and one output"):
        to_residual(deep, 2)
    with pytest.raises(ValueError, match="depth must be a whole number of at least 2"):
        to_deep_plain(shallow, 1)


@quick
@seeds
def test_barron_bound_is_the_path_norm_with_the_intercept(draws, seed):
    network = draws(seed).plain([3, 6, 1])
    assert bounds.barron_norm_bound(network) == approx(norms.path_norm(network, intercept=True))


@quick
@seeds
def test_a_cosine_has_a_representation_within_its_spectral_bound(draws, seed):
    rng = draws(seed).rng
    omega, phase, steps = 3 * rng.normal(size=3), rng.uniform(0, 7), 2000
    gradient = -np.sin(phase) * omega
    # Taylor's formula: a linear part, and a ReLU at each t on either side of 0, weighted by the curvature.
    units, offsets = [np.maximum(gradient, 0), np.maximum(-gradient, 0)], [0, 0]
    outer = [1, -1]
    for side in (1, -1):
        reach = np.maximum(side * omega, 0).sum()
        t = (np.arange(steps) + 0.5) * reach / steps
        units += [side * omega] * steps
        offsets += list(-t)
        outer += list(-np.cos(side * t + phase) * reach / steps)
    network, X = PlainNetwork([units, outer], [offsets, [np.cos(phase)]]), rng.random((20, 3))
    assert network(X).ravel() == approx(np.cos(X @ omega + phase), abs=1e-3)
    gamma = bounds.spectral_norm_bound([1], [omega])
    assert bounds.barron_norm_bound(network) <= bounds.barron_from_spectral(gamma, np.cos(phase), gradient)
