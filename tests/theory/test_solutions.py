"""The theorems, on what `solve` returns."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import normnet
from normnet import PlainNetwork, bounds, norms
from normnet.network.rescale import optimal_rescaling


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("penalty", ["connection", "node"])
def test_corollary_one_at_the_exact_effective_noise(extreme_units, penalty, intercept):
    rng, n = np.random.default_rng(0), 200
    truth = PlainNetwork([[[1, 1], [1, -1]], [1, -1]], [None, [2 * intercept]])
    X, u = rng.normal(size=(n, 2)), 0.2 * rng.normal(size=n)
    r = 2 * np.abs((u - intercept * u.mean()) @ extreme_units(X)).max()
    y = truth(X).ravel() + u
    fit = normnet.solve(X, y, r=r, penalty=penalty, hidden=(4,), intercept=intercept, random_state=0)
    norm = norms.layer_norms(optimal_rescaling(truth, penalty), penalty).prod()
    bound = bounds.oracle_bound(norm, r=r, n=n, mean_noise=intercept * u.mean())
    assert bounds.prediction_error(fit.network, X, truth(X)) <= bound < y.var()


def test_the_main_theorems_penalty_fits_zero_and_then_a_constant():
    for n in (500, 5000):
        X = np.random.default_rng(0).random((n, 9))
        r = bounds.penalty_strength(n=n, d=10)
        options = {"penalty": "weighted_path", "loss": "clipped", "bias": True, "random_state": 0}
        fit = normnet.solve(X, X[:, 0], r=r, hidden=(4,), **options)
        assert fit.network(X).ravel() == approx(max(0, X[:, 0].mean() - r / 2), abs=1e-3)


def test_the_experiments_command_draws_its_figure(tmp_path):
    script = Path(__file__).parents[2] / "benchmarks" / "papers.py"
    subprocess.run([sys.executable, script, "--out", tmp_path, "sparsity"], check=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["papers-sparsity.png"]
