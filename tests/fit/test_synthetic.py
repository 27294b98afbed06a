"""Synthetic rows hold only real cells, and a network reads them as it would read a table of those cells."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from normnet.fit import policy
from normnet.fit.synthetic import Blend, neighbours
from normnet.model import dense

N = 300


def crosses(rng, n, n_columns):
    return Blend.of(np.arange(n), rng.integers(n, size=(3, 1000)), n_columns, rng)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_each_cell_comes_from_one_of_the_rows_three_donors(rng, storage):
    matrix, blend, every = np.arange(1.0, 1 + 8 * N).reshape(N, 8), crosses(rng, N, 8), np.arange(8)
    cells = dense(blend.cells(storage(matrix), every, every))
    is_from = cells == matrix[blend.donors]
    assert np.array_equal(cells[:N], matrix) and is_from.any(axis=0).all()
    own = (1 - policy.STRAY_CELLS) / 2
    assert is_from[:, N:].mean(axis=(1, 2)) == pytest.approx([own, own, policy.STRAY_CELLS], abs=0.02)


def test_sparse_and_dense_tables_give_the_same_rows(rng):
    matrix, blend = sparse.random_array((N, 8), density=0.2, format="csr", rng=rng), crosses(rng, N, 8)
    places, order = np.array([6, 1, 3]), rng.permutation(N)
    cells = blend.cells(matrix, places, places, order)
    assert sparse.issparse(cells)
    assert np.array_equal(cells.toarray(), blend.cells(matrix.toarray()[order], places, places))


def mixed(rng):
    return pd.DataFrame(
        {
            "gappy": np.where(rng.random(N) < 0.2, np.nan, rng.normal(size=N)),
            "label": rng.choice(list("abcd"), N),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=N), "D"),
            "skewed": rng.lognormal(0, 2, N),
        }
    )


def mostly_zero(rng):
    return sparse.random_array((N, 6), density=0.25, format="csr", rng=rng)


@pytest.mark.parametrize("table", [mixed, mostly_zero])
def test_all_inputs_of_a_column_describe_the_same_cell(rng, prepared, table):
    data = prepared(table(rng), rng.normal(size=N))
    design, every = data.fitted.encoding.design(data.usable, 4), np.arange(len(data.columns))
    blend = crosses(rng, data.n, len(every))
    cells = dense(blend.cells(data.values, every, every, data.rows.source))
    assert design.features.is_knot.any()
    assert dense(blend.design(design).rows.matrix()) == pytest.approx(design.features(cells), abs=2e-3)


def test_a_neighbour_is_about_one_of_the_nearest_few(rng):
    points, rows = rng.normal(size=(1000, 3)), np.arange(1000)
    distances = cdist(points, points)
    ranks = (distances < distances[rows, neighbours(points, rows, rng), None]).sum(axis=1)
    assert ranks.mean() == pytest.approx(policy.NEIGHBOURS, rel=0.25)
