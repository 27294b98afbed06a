"""The members' weights, against general-purpose optimisers on so many rows that no prior matters."""

import numpy as np
import pytest
from scipy.optimize import minimize, nnls
from scipy.special import expit, log_softmax, softmax

from normnet.fit.stacking import stack
from normnet.model.families import Logistic, Poisson, Softmax, Squared

N = 20_000


def test_least_squares_weights_are_non_negative_least_squares(rng):
    scores, counts = rng.normal(size=(N, 1, 3)), rng.exponential(size=N)
    base = np.full((N, 1), 2.0)
    y = base + scores @ [0.6, 0.3, -0.4] + 0.5 * rng.normal(size=(N, 1))
    y[counts > 2] += scores[counts > 2, :, 1]  # so that the rows' weights matter
    root = np.sqrt(counts)[:, None]
    expected = nnls(root * scores[:, 0], (root * (y - base))[:, 0])[0]
    found = stack(Squared(), y, base, base[:, :, None] + scores, counts)
    assert found == pytest.approx(expected, abs=0.01)
    assert found[2] == 0


@pytest.mark.parametrize("family", [Logistic(), Poisson(), Softmax()], ids=lambda x: x.name)
def test_weights_under_a_link_maximise_the_likelihood(rng, family):
    n_outputs = 3 if family.name == "softmax" else 1
    moves, base = rng.normal(size=(N, n_outputs, 2)), rng.normal(0, 0.3, (N, n_outputs))
    truth = base + moves @ [0.7, 0.4]
    y, log_likelihood = {
        "logistic": lambda: (rng.random(truth.shape) < expit(truth), lambda z: y * z - np.logaddexp(0, z)),
        "poisson": lambda: (rng.poisson(np.exp(truth)), lambda z: y * z - np.exp(z)),
        "softmax": lambda: (rng.multinomial(1, softmax(truth, axis=1)), lambda z: y * log_softmax(z, axis=1)),
    }[family.name]()
    expected = minimize(lambda w: -log_likelihood(base + moves @ w).mean(), [0.5, 0.5]).x
    found = stack(family, 1.0 * y, base, base[:, :, None] + moves, np.ones(N))
    assert found == pytest.approx(expected, abs=0.01)


def test_equal_members_share_equally(rng):
    signal = rng.normal(size=(500, 1))
    y = signal + rng.normal(size=(500, 1))
    first, second = stack(Squared(), y, 0 * y, np.dstack([signal, signal]), np.ones(500))
    assert first == pytest.approx(second) and first > 0.4


def test_a_timid_member_is_scaled_up(rng):
    signal = rng.normal(size=(N, 1))
    y = signal + rng.normal(size=(N, 1))
    assert stack(Squared(), y, 0 * y, signal[:, :, None] / 5, np.ones(N)) == pytest.approx([5], rel=0.03)


def test_a_timid_member_is_scaled_up_no_further_than_allowed(rng):
    signal = rng.normal(size=(40, 1))
    y, scores = signal + 0.1 * rng.normal(size=(40, 1)), signal[:, :, None] / 500
    assert stack(Squared(), y, 0 * y, scores, np.ones(40), most_gain=1.5) < 2


def test_the_targets_unit_changes_nothing(rng):
    scores = rng.normal(size=(200, 1, 3))
    y = scores @ [0.5, 0.3, 0.2] + rng.normal(size=(200, 1))
    small, large = (stack(Squared(), c * y, 0 * y, c * scores, np.ones(200)) for c in (1e-3, 1e3))
    assert small == pytest.approx(large, rel=1e-6)
