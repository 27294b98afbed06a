"""Tables give what the inputs that they replace would give."""

import tracemalloc

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from normnet import PlainNetwork, Predictor
from normnet.model import Column, Features
from normnet.network.arrays import NUMPY
from normnet.solver.inference import network_outputs


def additive(columns, features, rng):
    return Predictor(columns, features, PlainNetwork([rng.normal(size=(1, len(features)))]), len(columns))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(3, 40))
def test_overlapping_pieces_of_any_width(seed, count):
    rng = np.random.default_rng(seed)
    ends = np.unique(np.append(0, rng.choice([-1, 1], 30) * 10 ** rng.uniform(-9, 9, 30)))
    low, high = np.sort([rng.choice(ends, 2, replace=False) for _ in range(count)]).T
    fields = {"low": low, "high": high, "center": low, "scale": high - low, "fill": rng.random(count)}
    predictor = additive((Column("x", 0),), Features.of([0] * count, is_knot=True, **fields), rng)
    assert len(predictor.first_layer.encoders) == 1
    values = np.concatenate([ends, (ends[1:] + ends[:-1]) / 2, [np.nan, -1e300, 1e300]])[:, None]
    expected = predictor.network(predictor.features(values))
    for rows in (values, sparse.csr_array(values)):
        assert_allclose(predictor.scores(rows), expected, atol=1e-12)
    assert_allclose(predictor.first_layer(NUMPY, values), expected, atol=1e-12)
    assert_allclose(network_outputs(predictor, values), expected, atol=1e-12)


def test_one_row_searches_all_the_tables_at_once():
    rng, low = np.random.default_rng(0), np.tile(np.arange(-3.0, 3), 4)
    features = Features.of(np.arange(4).repeat(6), low=low, high=low + 1, fill=0.3, is_knot=True)
    predictor = additive(tuple(Column(f"x{j}", j) for j in range(4)), features, rng)
    for row in rng.choice([np.nan, -9, -3, -0.0, 0.5, 3, 9], (30, 1, 4)):
        assert_allclose(predictor.first_layer(NUMPY, row), predictor.network(features(row)), atol=1e-12)


def test_a_table_holds_only_the_units_that_it_feeds():
    weight = np.zeros((9, 21))
    weight[:, 0], weight[[2, 7], 1:] = 1, 2
    features = Features.of([0] + [1] * 20, level=range(-1, 20))
    columns = (Column("x", 0), Column("c", 1, "category", tuple("abcdefghijklmnopqrst")))
    (encoder,) = Predictor(columns, features, PlainNetwork([weight, np.ones(9)]), 2).first_layer.encoders
    assert encoder.units.tolist() == [2, 7] and encoder.values.shape[1] == 2


def test_memory_does_not_grow_with_rows_times_levels():
    rng, n = np.random.default_rng(0), 50_000
    columns = (Column("c", 0, "category", tuple(map(str, range(n)))),)
    predictor = additive(columns, Features.of([0] * n, level=np.arange(n)), rng)
    codes = rng.integers(0, n, 100_000)
    tracemalloc.start()
    scores = predictor.compact().scores(codes[:, None].astype(float))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(scores[:, 0], predictor.network.weights[0][0, codes])
    assert peak < 50e6 and predictor.first_layer.direct.source.size == 0
