"""Pruning a network in training, on small networks whose paths can be counted by hand."""

import numpy as np
import pytest

from normnet.fit import pruning
from normnet.fit.settings import Member
from normnet.fit.training import Fit
from normnet.network import PlainNetwork


@pytest.fixture
def start(prepared, rng):
    """A function from a network of three inputs to its `Fit`, where y = |x0| + x1 + noise."""
    X = rng.normal(size=(400, 3))
    data = prepared(X, np.abs(X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=400))

    def build(network=None, **fields):
        member = Member(network.hidden if network else (16,), steps=600, **fields)
        return Fit.start(data, data.scaled.encoding.design(data.usable), member, rng, network)

    return build


def test_a_weights_path_mass_sums_the_paths_through_it(start):
    trainer = start(PlainNetwork([[[3, -1, 0], [-4, 0, 2]], [[1, -5]]], [[0.5, 0], [7]])).trainer
    first, last = trainer.blocks(pruning.path_masses(trainer))
    np.testing.assert_allclose(first, [[0.5, 0], [3, 20], [1, 0], [0, 10]], rtol=1e-6)
    np.testing.assert_allclose(last, [[np.inf], [4.5], [30]], rtol=1e-6)


def test_dropping_removes_dead_units_and_inputs_and_folds_constant_ones(start):
    network = PlainNetwork([[[1, 1, 0], [0, 0, 0], [0, 0, 3]], [[2, 4, 0]]], [[0, 0.5, 1], [1]])
    trainer = start(network).trainer
    before = trainer.scores()
    pruning.drop(trainer)
    assert trainer.sizes == [2, 1, 1] and list(trainer.inputs) == [0, 1]
    np.testing.assert_allclose(trainer.scores(), before, atol=1e-5)


def test_a_dropped_weight_stays_zero_in_training(start):
    fit = start(PlainNetwork([[[1, 0, 1], [-1, 1, 1]], [[1, 1]]], [[0.1, 0.1], [0]]))
    pruning.drop(fit.trainer)
    fit.train(0.0, 0.2)
    first = fit.trainer.network.weights[0]
    assert first[0, 1] == 0 and first[0, 2] != 1


def test_parallel_units_merge_without_changing_the_function(start):
    network = PlainNetwork([[[1, 2, 0], [3, 6, 0], [-1, -2, 0]], [[2, -1, 1]]], [[1, 3, -1], [0]])
    trainer = start(network).trainer
    before = trainer.scores()
    pruning.merge_parallel_units(trainer)
    assert trainer.sizes[1] == 2  # the opposite unit is another function
    np.testing.assert_allclose(trainer.scores(), before, atol=1e-4)


def test_pruning_by_saliency_keeps_to_its_allowance(start):
    fit = start()
    fit.converge(1e-5)
    count, loss, scores = fit.n_weights, fit.trainer.evaluate()[0], fit.trainer.scores()
    pruning.drop_least_salient(fit.trainer, 0.05)
    assert fit.n_weights < count
    assert np.mean(np.square(fit.trainer.scores() - scores)) / 2 <= 0.05 * loss * 1.001


def test_pruning_to_a_size_keeps_the_columns_that_matter(start):
    fit = start(size=14)
    fit.converge(1e-3)
    fit.finish()
    predictor = fit.predictor()
    assert predictor.n_weights <= 14 and list(predictor.support) == [True, True, False]
    X = np.random.default_rng(1).normal(size=(500, 3))
    assert np.std(predictor.predict(X) - np.abs(X[:, 0]) - X[:, 1]) < 0.2
