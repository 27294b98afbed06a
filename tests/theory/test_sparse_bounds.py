import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import sparse
from sklearn.linear_model import Lasso

from normnet import PlainNetwork, bounds, norms

seeds = given(seed=st.integers(0, 2**32))
quick = settings(max_examples=40, deadline=None, derandomize=True)
ROWS, NOISE = np.array([[1, -2], [1, 0], [1, 1], [1, 3]]), np.array([1, -1, -1, 1])


def last_hidden(network, X):
    reader = np.eye(network.hidden[-1])
    return network.with_parameters([*network.weights[:-1], reader])(X)


def test_worked_bounds_on_the_effective_noise(extreme_units):
    assert 2 * np.abs(NOISE @ extreme_units(ROWS)).max() == approx(4)
    assert bounds.effective_noise_ceiling(ROWS, NOISE) == 10
    assert bounds.effective_noise_bound(ROWS, 1, depth=1) == approx(23.841549)
    assert bounds.effective_noise_bound(sparse.csr_array(ROWS[:, 1:]), 1, depth=1, bias=True) == approx(
        23.841549
    )
    several = {
        p: bounds.effective_noise_bound(ROWS, 1, depth=1, outputs=4, penalty=p) for p in norms.LAYER_NORMS
    }
    assert several["node"] == 2 * several["connection"] == approx(4 * np.sqrt(28 * np.log(640)))


def test_worked_rates():
    lg = np.log(2 * 2 * 4 * 31)  # 2 outputs, 4 rows, 2*3 + 3*5 + 5*2 weights
    for penalty, size, outputs in (("connection", 3.75 * 2, 1), ("node", 4.5 * 2 * 5, 2)):
        shape = {"hidden": (3, 5), "outputs": 2, "penalty": penalty}
        noise = np.sqrt(outputs * 4 * size * lg**3)
        assert bounds.effective_noise_rate(ROWS, **shape).order == approx(noise)
        assert bounds.risk_rate(ROWS, 7, **shape).order == approx(noise * 7 / 4)
        assert bounds.entropy_rate(ROWS, 2, **shape).order == approx(size / 4 * np.log(31 * 4 / size + 2))


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("noise", ["gaussian", "symmetric", "centered"])
def test_the_exact_effective_noise_rarely_exceeds_its_bound(extreme_units, noise, intercept):
    rng = np.random.default_rng(0)
    X, shape = rng.normal(1, 1, (40, 2)), (2000, 40)
    u = {  # a variable within an interval of length 2 meets the moment condition with sigma = 1
        "gaussian": rng.normal(size=shape),
        "symmetric": rng.choice([-1, 1], shape),
        "centered": rng.choice([-0.6, 1.4], shape, p=[0.7, 0.3]),
    }[noise]
    exact = 2 * np.abs((u - intercept * u.mean(axis=1, keepdims=True)) @ extreme_units(X)).max(axis=1)
    for delta in (0.01, 0.5):
        bound = bounds.effective_noise_bound(X, 1, depth=1, delta=delta, noise=noise, intercept=intercept)
        assert np.mean(exact > bound) <= delta


@quick
@seeds
def test_no_feasible_network_correlates_beyond_the_ceiling(draws, seed):
    draw = draws(seed)
    network = draw.feasible([2, *(draw.size() for _ in range(draw.size())), 1], norms.group_norm)
    X, u = draw.matrix(3, 2), draw.matrix(3, 2)
    correlations = 2 * u.T @ last_hidden(network, X)
    assert np.abs(correlations).max() <= bounds.effective_noise_ceiling(X, u) + 1e-12
    dual = np.linalg.norm(correlations, axis=0).max()
    assert dual <= bounds.effective_noise_ceiling(X, u, penalty="node") + 1e-12


@quick
@seeds
def test_oracle_inequality_for_the_lasso_which_is_solved_exactly(draws, seed):
    draw, n = draws(seed), 20
    X, truth, u = draw.matrix(n, 6), draw.matrix(6, zeros=0.6), draw.rng.normal(size=n)
    intercept = bool(seed % 2)
    signal = X @ truth + 3 * intercept
    r = 2 * np.abs((u - intercept * u.mean()) @ X).max()
    lasso = Lasso(r / (2 * n), fit_intercept=intercept, tol=1e-12).fit(X, signal + u)
    error = bounds.prediction_error(PlainNetwork([lasso.coef_], [[lasso.intercept_]]), X, signal)
    assert error <= bounds.oracle_bound(np.abs(truth).sum(), r=r, n=n, mean_noise=intercept * u.mean()) + 1e-9


def test_a_free_intercept_costs_exactly_the_squared_mean_noise():
    u = np.array([[1.0, 0], [2, -4]])
    fit = PlainNetwork([np.zeros((2, 1))], [u.mean(axis=0)])
    bound = bounds.oracle_bound(0, r=1, n=2, mean_noise=u.mean(axis=0))
    assert bounds.prediction_error(fit, np.ones((2, 1)), np.zeros((2, 2))) == bound == 6.25


@settings(quick, max_examples=100)
@seeds
def test_full_oracle_inequality_for_any_two_feasible_networks(draws, extreme_units, seed):
    draw, n = draws(seed), 4
    norm = norms.l1_norm if seed % 2 else norms.group_norm
    X, signal, u, r = draw.matrix(n, 2), draw.matrix(n), draw.matrix(n), 3 * draw.rng.random()
    fit, other = (draw.feasible([2, draw.size(), 1], norm) for _ in range(2))
    objective = [
        n * bounds.prediction_error(f, X, signal + u) + r * norm(f.weights[-1]) for f in (fit, other)
    ]
    bound = bounds.local_oracle_bound(
        norm(other.weights[-1]),
        r=r,
        n=n,
        effective_noise=2 * np.abs(u @ extreme_units(X)).max(),
        fit_norm=norm(fit.weights[-1]),
        excess_objective=objective[0] - objective[1],
        error=bounds.prediction_error(other, X, signal),
    )
    assert bounds.prediction_error(fit, X, signal) <= bound + 1e-9


@quick
@seeds
def test_lipschitz_bounds(draws, seed):
    draw = draws(seed)
    widths = [draw.size() for _ in range(draw.size(5, least=3))]
    activation = draw.rng.choice(["relu", "leaky_relu", "tanh"])
    first, second = (draw.feasible(widths, norm, activation) for norm in (norms.l1_norm, norms.group_norm))
    X = draw.matrix(20, widths[0])
    difference = last_hidden(first, X) - last_hidden(second, X)
    assert (np.linalg.norm(difference, axis=1) <= bounds.lipschitz_bound(first, second, X) + 1e-12).all()
    assert (np.abs(difference).max(axis=1) <= bounds.sup_lipschitz_bound(first, second, X) + 1e-12).all()


def test_the_counterexample_to_the_printed_sup_norm_bound_attains_both_correct_ones():
    mean, zero, x = PlainNetwork([np.full(4, 0.25), [1]]), PlainNetwork([np.zeros(4), [1]]), np.ones((1, 4))
    assert mean(x).item() == 1 > np.linalg.norm(mean.weights[0])
    assert bounds.sup_lipschitz_bound(mean, zero, x) == bounds.lipschitz_bound(mean, zero, x) == 1


def test_lipschitz_bound_refuses_infeasible_networks(shallow, deep):
    with pytest.raises(ValueError, match="norm at most 1"):
        bounds.lipschitz_bound(shallow, shallow, ROWS)
    with pytest.raises(ValueError, match="one shape"):
        bounds.lipschitz_bound(shallow, deep, ROWS)


@pytest.mark.parametrize("depth", [1, 2, 4])
def test_relations_between_the_forms_on_one_point(depth):
    # With x = y = 1 a chain of width 1 outputs g, the product of its norms, and (3) fits g = 1 - r/2.
    g = np.linspace(0, 1, 200_001)

    def sum_form(r):
        return g[np.argmin((1 - g) ** 2 + r * (depth + 1) * g ** (1 / (depth + 1)))]

    largest = bounds.sum_form_r_max_bound(2, [1], depth=depth)
    assert sum_form(1.001 * largest) == 0 < sum_form(0.999 * largest)
    fit = sum_form(0.8 * largest)
    assert fit == approx(1 - bounds.r_from_sum_form(0.8 * largest, fit, depth=depth) / 2, abs=1e-4)

    r = 0.5 / depth**depth  # inner norms that sum to 1 multiply to at most depth^-depth
    fit = g[np.argmin((1 - g) ** 2 + r * g / (1 / depth) ** depth)]
    assert fit == approx(1 - bounds.r_from_sum_constraint(r, depth=depth) / 2, abs=1e-4)
