"""Networks and predictors as immutable values."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from normnet import NormNetRegressor, PlainNetwork, Predictor, ResidualNetwork
from normnet.model import hash_rows


def test_worked_examples():
    plain = PlainNetwork([[[3, -1], [-4, 0]], [[1, 2], [0, -2]], [[2, -1]]])
    assert plain([[1, 1], [-1, 2]]).ravel().tolist() == [4, 16]
    residual = ResidualNetwork([[1, -2], [0, 1]], [[[1, 1]], [[2, -1]]], [[[1], [-1]], [[0], [2]]], [1, 2])
    assert residual([[1, 0], [1, 0.5], [1, 1]]).ravel().tolist() == [20, 4.5, 1]


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from(["relu", "leaky_relu", "tanh", "residual"]), st.floats(0, 0.8))
def test_compaction_keeps_the_function_and_is_complete(seed, kind, density):
    rng = np.random.default_rng(seed)

    def draw(*shape):
        return rng.normal(size=shape) * (rng.random(shape) < density)

    if kind == "residual":
        network = ResidualNetwork(draw(4, 5), draw(2, 3, 4), draw(2, 4, 3), draw(2, 4))
    else:
        network = PlainNetwork([draw(4, 5), draw(3, 4), draw(2, 3)], None, kind)
    network = network.with_parameters(network.weights, [draw(len(bias)) for bias in network.biases])
    X, (small, inputs) = rng.normal(size=(20, 5)), network.compact()
    np.testing.assert_allclose(small(X[:, inputs]), network(X), atol=1e-12)
    np.testing.assert_allclose(Predictor.of_network(network).compact().predict(X), network(X), atol=1e-12)
    assert all(mask.all() for mask in small.live_units())


def test_nothing_can_be_changed_in_place():
    source = np.ones((1, 2))
    predictor = Predictor.of_network(PlainNetwork([source]))
    source[:] = 5
    for value in (predictor, pickle.loads(pickle.dumps(predictor))):
        assert value.predict([[1, 1]]) == 2
        for array in (value.network.weights[0], value.features.center, value.y_scale):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0
        with pytest.raises(AttributeError):
            value.network.activation = "tanh"


def test_mismatched_matrices_are_named():
    with pytest.raises(ValueError, match="matrix 1 takes 3 inputs but matrix 0 gives 2"):
        PlainNetwork([np.ones((2, 4)), np.ones((1, 3))])


def test_row_hashes_ignore_storage_and_see_order():
    X = np.random.default_rng(0).integers(-1, 2, size=(200, 6)).astype(float)
    assert np.array_equal(hash_rows(X), hash_rows(sparse.csr_array(X)))
    assert np.array_equal(hash_rows(X), hash_rows(X[:, :2].astype(int), X[:, 2:]))
    assert len(np.unique(hash_rows(X))) == len(np.unique(X, axis=0))


def test_predicting_imports_neither_scikit_learn_nor_numba():
    code = "import sys, normnet; normnet.Predictor, normnet.norms; "
    code += "print({'sklearn', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, lambda X: {"a": X[:, 0], "b": X[:, 1]}])
def test_the_na_of_r_is_an_ordinary_gap(form):
    X = np.random.default_rng(0).normal(size=(60, 2))
    X.view(np.uint64)[[3, -1], [0, 1]] = 0x7FF00000000007A2  # a signalling NaN
    before, y = X.tobytes(), np.where(np.isnan(X[:, 0]), 0, X[:, 0])
    fits = [NormNetRegressor(hidden=(), random_state=0) for _ in range(2)]
    tables = form(X), form(np.where(np.isnan(X), np.nan, X))
    with_na, with_nan = (
        model.fit(table, y).predict(table) for model, table in zip(fits, tables, strict=True)
    )
    assert np.array_equal(with_na, with_nan) and X.tobytes() == before
    assert np.array_equal(fits[0].column_reasons_, fits[1].column_reasons_)
