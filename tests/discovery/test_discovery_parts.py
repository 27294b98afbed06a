"""The tests, the lasso and the list, against independent calculations."""

import numpy as np
import pytest
from scipy.stats import chi2
from sklearn.linear_model import Lasso

from normnet.discovery import Discovery
from normnet.discovery.bases import polynomials, standardised
from normnet.discovery.conditioning import scaled_lasso
from normnet.discovery.statistics import Residuals, chi_square_tail
from normnet.effects.variance import membership


@pytest.mark.parametrize("count", [1, 2, 6, 40])
@pytest.mark.parametrize("chance", [0.9, 0.4, 0.01, 1e-8])
def test_equal_weights_give_the_chi_square_tail(count, chance):
    assert chi_square_tail(3 * chi2.isf(chance, count), np.full(count, 3.0)) == pytest.approx(
        chance, rel=0.06
    )


def test_unequal_weights_give_the_simulated_tail():
    weights = np.arange(1.0, 7) ** -1.5
    sums = np.random.default_rng(0).chisquare(1, (200_000, 6)) @ weights
    for chance in (0.5, 0.05, 0.005):
        assert chi_square_tail(np.quantile(sums, 1 - chance), weights) == pytest.approx(chance, rel=0.12)


@pytest.mark.parametrize("seed", range(3))
def test_the_scaled_lasso_is_scikit_learns_lasso_at_its_own_residuals(seed):
    rng = np.random.default_rng(seed)
    shares, X = rng.dirichlet(np.full(200, 5)), rng.normal(size=(200, 9)) + rng.normal(size=(200, 1))
    X, y = standardised(X, shares), standardised(X[:, :1] - X[:, 1:2] + rng.normal(size=(200, 1)), shares)
    ours = scaled_lasso(X, y, shares, 0.1)[:, 0]
    alpha = 0.1 * np.sqrt(shares @ (y[:, 0] - X @ ours) ** 2)
    np.testing.assert_allclose(ours, Lasso(alpha, tol=1e-10).fit(X, y[:, 0], shares).coef_, atol=1e-3)


@pytest.mark.parametrize(("n_values", "count"), [(1, 0), (2, 1), (4, 3), (50, 6)])
def test_polynomials_are_orthonormal_and_stop_at_the_values(n_values, count):
    shares = np.random.default_rng(0).dirichlet(np.ones(100))
    basis = polynomials(np.arange(100.0) % n_values, shares, 6)
    np.testing.assert_allclose((basis.T * shares) @ basis, np.eye(count), atol=1e-8)


@pytest.mark.parametrize("kind", ["uneven noise", "rare class", "groups"])
def test_p_values_of_noise_are_rarely_small(kind):
    rng, shares, p_values = np.random.default_rng(0), np.full(300, 1 / 300), []
    groups = np.arange(300) // 6 if kind == "groups" else None
    for _ in range(300):
        x, r = rng.normal(size=(300, 2)), rng.normal(size=(300, 1))
        if kind == "uneven noise":
            r *= np.abs(x[:, :1])
        elif kind == "rare class":
            x, r = 1.0 * (x > 1.5), 1.0 * (r > 1.6)
        else:
            x, r = x[groups], r[groups]
        x, noise = (
            x - x.mean(axis=0),
            Residuals(r - r.mean(), np.ones((300, 1)), shares, membership(groups), 1),
        )
        p_values.append([noise.joint(x), noise.each(x)[0], noise.along(x[:, :1])])
    assert (np.mean(np.array(p_values) < 0.05, axis=0) < 0.085).all()


@pytest.mark.parametrize("seed", range(5))
def test_the_list_is_benjamini_and_hochbergs_on_the_tested_clusters(seed):
    p = np.random.default_rng(seed).random(12) ** 4
    clusters = np.array([*range(12), 0, 0, 3, 12])
    result = Discovery(
        np.append(p, 1)[clusters], clusters, clusters < 12, ("x",) * 16, 0.1, "regression", 50, None, False
    )
    cut = max([x for k, x in enumerate(sorted(p), 1) if x <= 0.1 * k / 12], default=-1)
    assert result.support.tolist() == (result.p_values <= cut).tolist()
    assert len(result.discoveries) == np.sum(p <= cut)
