"""The trees and the kernel, against scikit-learn's kernel ridge regression and against known means."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge

from normnet.fit import policy
from normnet.fit.members import Inputs, KernelMember, TreesMember
from normnet.fit.members.inputs import coordinates
from normnet.fit.synthetic import Blend


def scores_of(member, data, rng):
    """The member's scores of all the rows, those without weight too, once it is fitted."""
    every = Blend.of(np.arange(len(data.weights)), np.zeros((3, 0), np.int64), len(data.columns), rng)
    return member.fit(Inputs.of([data], [data.usable])[0], rng)(every)


@pytest.fixture
def half_trained(rng, prepared):
    """300 rows of a wave in two of eight columns, of which the last 150 have no weight."""
    X = rng.normal(size=(300, 8))
    data = prepared(X, np.sin(X[:, 0] + X[:, 1]), effort=8)
    return data.weighted(data.weights * (np.arange(300) < 150))


def test_with_every_row_a_centre_the_kernel_member_is_kernel_ridge(rng, half_trained, monkeypatch):
    monkeypatch.setattr(policy, "METRIC_ROUNDS", 0)
    data, y = half_trained, half_trained.fitted.target.values
    points = coordinates(Inputs(data, data.usable, None).design(0), np.s_[:])
    width = 2 * np.median(np.linalg.norm(np.diff(points[:150], axis=0), axis=1))
    kernel = np.exp(-cdist(points, points[:150]) / width)
    exact = KernelRidge(alpha=0.1, kernel="precomputed").fit(kernel[:150], y[:150] - data.intercept)
    expected = data.intercept + exact.predict(kernel)
    assert scores_of(KernelMember(ridge=0.1), data, rng) == pytest.approx(expected, abs=0.03)


def test_the_learnt_metric_sets_idle_columns_aside(rng, half_trained, monkeypatch):
    def error():
        return np.std(
            (scores_of(KernelMember(), half_trained, rng) - half_trained.fitted.target.values)[150:]
        )

    learnt = error()
    monkeypatch.setattr(policy, "METRIC_ROUNDS", 0)
    assert learnt < 0.6 * error()


@pytest.mark.parametrize("member", [TreesMember(), KernelMember()], ids=lambda x: x.kind)
def test_a_cells_rate_is_its_count_over_its_exposure(rng, prepared, member):
    cell, exposure = rng.integers(2, size=(400, 2)), rng.lognormal(size=400)
    counts = rng.poisson(exposure * np.where(cell[:, 0] == cell[:, 1], 6, 2)).astype(float)
    data = prepared(cell.astype(float), counts, offset=np.log(exposure), loss="poisson", effort=4)
    target, code = data.fitted.target, (cell @ [1, 2])[data.rows.source]
    expected = np.exp(scores_of(member, data, rng) + target.offsets)[:, 0]
    assert np.bincount(code, expected) == pytest.approx(np.bincount(code, target.values[:, 0]), rel=0.03)
