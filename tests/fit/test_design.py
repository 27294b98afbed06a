"""A network's inputs: the kernel must train on the numbers that the predictor will later compute."""

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import make_interp_spline

from normnet.fit.parts import Part, joined
from normnet.model import dense
from normnet.network import PlainNetwork


@pytest.fixture
def data(prepared, rng):
    n = 400
    X = pd.DataFrame(
        {
            "skewed": rng.lognormal(size=n),
            "gaps": np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)),
            "wild": np.where(np.arange(n) < 3, 1e6, rng.normal(size=n)),
            "city": rng.choice(list("abcdef"), n, p=[0.4, 0.3, 0.15, 0.05, 0.05, 0.05]),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(2000, size=n), "D"),
            "constant": 1.0,
        }
    )
    return prepared(X, rng.normal(size=n))


def training_rows(data):
    return data.values[data.rows.source]


@pytest.mark.parametrize(("knots", "levels", "fence"), [(0, None, 0), (7, None, 0), (7, 2, 1.0)])
def test_the_kernels_inputs_are_the_predictors(data, knots, levels, fence):
    design = data.scaled.encoding.design(data.usable, knots, levels, fence)
    np.testing.assert_allclose(design.rows.matrix(), dense(design.features(training_rows(data))), atol=1e-3)
    some = design.take(np.arange(0, len(design.features), 3))
    np.testing.assert_array_equal(some.rows.matrix(), design.rows.matrix()[:, ::3])


def test_a_design_reads_only_its_columns_and_none_that_is_constant(data):
    assert list(data.usable) == [0, 1, 2, 3, 4]
    assert set(data.scaled.encoding.design(np.array([1, 3]), 5).features.source) == {1, 3}


def test_the_commonest_levels_keep_their_dummies(data):
    levels = data.scaled.encoding.design(np.array([3]), 0, 2).features.level
    assert {data.columns[3].levels[k] for k in levels} == {"a", "b"}


def test_ramps_span_the_linear_splines_on_their_knots(data, rng):
    design = data.scaled.encoding.design(np.array([0]), 6)
    ramps = design.features.take(design.ramps)
    knots = np.append(ramps.low, ramps.high[-1])
    x = training_rows(data)[:, 0].clip(knots[0], knots[-1])
    spline = make_interp_spline(knots, rng.normal(size=len(knots)), k=1)(x)
    basis = np.column_stack([np.ones(len(x)), design.rows.matrix()[:, design.ramps]])
    np.testing.assert_allclose(basis @ np.linalg.lstsq(basis, spline)[0], spline, atol=1e-4)


def test_a_line_is_standardised_under_the_rows_weights(prepared, rng):
    x, weights = rng.normal(5, 3, size=(300, 1)), rng.exponential(size=300)
    data = prepared(x, rng.normal(size=300), weights)
    mean = np.average(x[:, 0], weights=weights)
    expected = (x - mean) / np.sqrt(np.average((x[:, 0] - mean) ** 2, weights=weights))
    found = data.scaled.encoding.design(data.usable).rows.matrix()
    np.testing.assert_allclose(found, expected[data.rows.source], atol=1e-5)


def test_a_few_wild_cells_do_not_squeeze_the_rest(data):
    line = data.scaled.encoding.design(np.array([2])).rows.matrix()[:, 0]
    assert line[training_rows(data)[:, 2] < 1e6].std() == pytest.approx(1, abs=0.1)


def test_parts_on_unlike_inputs_sum_to_one_network(data, rng):
    def part(columns, knots, hidden):
        features = data.scaled.encoding.design(np.array(columns), knots).features
        sizes = [len(features), *hidden, 1]
        weights = [rng.normal(size=shape) for shape in zip(sizes[1:], sizes, strict=False)]
        return Part(features, PlainNetwork(weights, [rng.normal(size=size) for size in sizes[1:]]))

    def scores(part):
        return part.network(part.features(training_rows(data)))

    linear, deep = part([0, 1, 4], 5, []), part([0, 3], 5, [4, 3])
    total = joined(linear, deep)
    np.testing.assert_allclose(scores(total), scores(linear) + scores(deep), atol=1e-9)
    assert len(total.features) < len(linear.features) + len(deep.features)  # shared inputs are kept once
    assert total.network.n_weights == linear.network.n_weights + deep.network.n_weights + 2
