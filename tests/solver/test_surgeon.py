"""The surgeon, against least squares that is solved afresh for every candidate removal."""

import numpy as np
import pytest

from normnet.solver.surgeon import Surgeon


@pytest.fixture
def regression():
    """Nine correlated inputs and a target."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 9)) @ (np.eye(9) + 0.5 * rng.normal(size=(9, 9)))
    return X, X @ rng.normal(size=9) + rng.normal(size=60)


def refitted(X, y, kept):
    theta = np.zeros(X.shape[1])
    theta[kept] = np.linalg.lstsq(X[:, kept], y)[0]
    return theta


def by_brute_force(X, y, sizes, prices, surplus):
    kept = list(range(X.shape[1]))

    def loss(columns):
        return np.square(y - X @ refitted(X, y, columns)).sum()

    while surplus > 0 and prices[kept].any():
        rises = {j: (loss([k for k in kept if k != j]) - loss(kept)) / prices[j] for j in kept if prices[j]}
        kept.remove(cheapest := min(rises, key=rises.get))
        surplus -= sizes[cheapest]
    return refitted(X, y, kept)


@pytest.mark.parametrize("surplus", [0, 1, 4, 7.5, 100])
@pytest.mark.parametrize(
    ("sizes", "prices"), [([1] * 9, [1] * 9), ([1, 3, 2, 1, 1, 2, 3, 1, 1], [0, 3, 2, 9, 1, 0.1, 3, 1, 0])]
)
def test_it_is_backward_elimination(regression, sizes, prices, surplus):
    (X, y), sizes, prices = regression, np.array(sizes, float), np.array(prices, float)
    found = Surgeon(refitted(X, y, list(range(9))), np.linalg.inv(X.T @ X)).remove(sizes, prices, surplus)
    expected = by_brute_force(X, y, sizes, prices, surplus)
    assert np.array_equal(found == 0, expected == 0)
    assert found == pytest.approx(expected, abs=1e-8)


def test_a_near_copy_takes_over_the_weight_of_its_twin():
    rng = np.random.default_rng(0)
    x, other = rng.normal(size=(2, 200))
    X = np.column_stack([x, x + 1e-3 * rng.normal(size=200), other])
    found = Surgeon(np.array([5, 5, 0.1]), np.linalg.inv(X.T @ X)).remove(np.ones(3), np.ones(3), 1)
    assert np.sort(found) == pytest.approx([0, 0.1, 10], abs=0.01)
