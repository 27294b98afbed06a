from itertools import product

import numpy as np
import pytest
from pytest import approx
from scipy import sparse

import normnet


@pytest.mark.parametrize("factor", [1, 3])
def test_estimate_agrees_with_enumerating_every_sign_and_unit(extreme_units, factor):
    X = np.column_stack([np.random.default_rng(0).uniform(-1, 1, (10, 2)), np.ones(10)])
    signs = np.array(list(product([-1, 1], repeat=10)))
    exact = 5 * np.abs(signs @ np.hstack([X, extreme_units(X) / factor])).max(axis=1).mean() / 10
    mean, error = normnet.rademacher_complexity(X, 5, factor=factor, draws=3000, random_state=0)
    assert mean == approx(exact, abs=3 * error)
    assert error < 0.01 * exact


def test_estimate_lies_just_below_the_sharp_bound_on_the_corners_of_the_cube():
    X = np.random.default_rng(0).choice([-1.0, 1.0], (400, 49))
    estimate = normnet.rademacher_complexity(X, factor=2, bias=True, random_state=0).mean
    bound = normnet.bounds.general_rademacher_bound(1, normnet.bounds.sharp_psi(50), n=400)
    assert 0.7 * bound < estimate < bound < normnet.bounds.rademacher_bound(1, n=400, d=50)


def test_sparse_rows_give_the_same_estimate():
    X = sparse.random_array((50, 6), density=0.4, format="csr", rng=0)
    estimates = [normnet.rademacher_complexity(x, draws=20, random_state=1) for x in (X, X.toarray())]
    assert estimates[0] == approx(estimates[1])


def test_one_draw_is_refused():
    with pytest.raises(ValueError, match="draws"):
        normnet.rademacher_complexity(np.eye(3), draws=1)
