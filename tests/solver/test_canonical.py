"""Independent rows count one by one however much they agree, and copies count once."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import normnet
from normnet.solver.canonical import canonical

N = 2000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def n_cases(X, y, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    return len(canonical(X if hasattr(X, "tocsr") else 1.0 * X, 1.0 * y, 1.0 * weights, None).source)


def codes(rng, *levels, n=N):
    return np.column_stack([rng.integers(count, size=n) for count in levels])


def claims(rng, *levels):
    X = codes(rng, *levels)
    return X, (rng.random(N) < 0.03 + 0.3 * (X[:, 0] == 0)) * rng.gamma(2, 500, N)


def censored(rng):
    X = codes(rng, 2)
    time = rng.exponential(2 + 3 * X[:, 0])
    return X, np.column_stack([time.clip(max=1), time < 1])


def idle(rng, share, zones, is_noisy):
    is_active = rng.random(N) > share
    X = np.column_stack([rng.lognormal(size=(N, 20)) * is_active[:, None], codes(rng, zones)])
    return X, rng.random(N) < 0.4 if is_noisy else is_active * rng.lognormal(size=N)


def lookup(rng, count, attributes):
    key = rng.integers(count, size=N)
    return np.column_stack([np.arange(count), codes(rng, 5, 7, 9, n=count)[:, :attributes]])[key], np.sin(key)


def no_event_in_one_arm(rng):
    return np.repeat([[0], [1]], 100, axis=0), np.arange(200) < 7


INDEPENDENT = {
    "claims in few cells": lambda rng: claims(rng, 4, 3),
    "claims in many cells": lambda rng: claims(rng, 6, 5, 4, 4),
    "censored on the last day": censored,
    "idle rows with either outcome": lambda rng: idle(rng, 0.3, 1, True),
    "a few idle rows": lambda rng: idle(rng, 0.02, 1, False),
    "idle rows in each zone": lambda rng: idle(rng, 0.4, 25, False),
    "a survey": lambda rng: (codes(rng, 5, 5, 2, 3), rng.integers(5, size=N)),
    "rare flags": lambda rng: (rng.random((N, 30)) < 0.02, rng.random(N) < 0.2),
    "parity": lambda rng: (X := codes(rng, 2, 2, 2, 2, 2), X.sum(axis=1) % 2),
    "a lone code": lambda rng: lookup(rng, 500, 0),
    "a price list": lambda rng: lookup(rng, 100, 3),
    "doses with fractions": lambda rng: (X := codes(rng, 8) / 7.5, rng.random(N) < X[:, 0] ** 4),
    "measurements of sites": lambda rng: (
        rng.normal(size=(25, 3))[codes(rng, 25)[:, 0]],
        rng.random(N) < 0.02,
    ),
    "no event in one arm": no_event_in_one_arm,
}
ORIGINALS = {
    "measurements": lambda rng: (rng.normal(size=(200, 5)), rng.random(200) < 0.1),
    "one measurement": lambda rng: (rng.normal(size=(200, 1)), rng.random(200) < 0.1),
    "rounded": lambda rng: (rng.normal(size=(200, 6)).round(1), rng.random(200) < 0.1),
    "many answers": lambda rng: (codes(rng, *[5] * 12, n=200), rng.random(200) < 0.1),
    "cells with a measured y": lambda rng: (codes(rng, 6, 6, 6, n=200), rng.normal(size=200)),
    "two arms with a measured y": lambda rng: (codes(rng, 2, n=200), rng.normal(size=200)),
}


@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_rows_are_cases(rng, name):
    X, y = INDEPENDENT[name](rng)
    assert n_cases(X, y) >= 0.97 * len(y)
    assert n_cases(csr_array(1.0 * X), y) == n_cases(X, y)


@pytest.mark.parametrize("name", ORIGINALS)
def test_copies_are_one_case(rng, name):
    X, y = ORIGINALS[name](rng)
    stacked, resampled = np.tile(np.arange(200), 12), rng.integers(200, size=600)
    oversampled = np.append(np.arange(200), rng.choice(np.argsort(y)[-20:], 300))
    for rows in (stacked, resampled, oversampled):
        assert n_cases(X[rows], y[rows]) == len(set(rows))


def test_a_stacked_survey_has_the_cases_of_one(rng):
    X, y = INDEPENDENT["a survey"](rng)
    assert n_cases(np.tile(X, (3, 1)), np.tile(y, 3)) == N


@pytest.mark.parametrize("unit", [1, 1 / 365, 1e6])
@pytest.mark.parametrize("n", [60, 5000])
def test_a_table_of_counts_has_as_many_cases_as_it_counts(rng, n, unit):
    table, counts = np.unique(codes(rng, 2, 3, 2, n=n), axis=0, return_counts=True)
    assert n_cases(table[:, :2], table[:, 2], unit * counts) == n


def test_other_weights_add_no_cases(rng):
    grid = np.unique(codes(rng, 4, 4, 4), axis=0)
    exposure = rng.integers(3, 900, 64)
    assert n_cases(grid, rng.poisson(0.01 * exposure) / exposure, exposure) == 64
    assert n_cases(codes(rng, 5, 5, 5, 5, n=30), rng.random(30) < 0.5, rng.integers(1, 900, 30)) == 30
    soft = rng.integers(1, 100, 300)
    X, y = np.tile(rng.normal(size=(300, 3)), (2, 1)), np.repeat([0, 1], 300)
    assert n_cases(X, y, np.append(soft, 100 - soft)) == 600


def test_the_order_of_weighted_rows_changes_nothing(rng):
    X, y = claims(rng, 4, 3)
    table, weights = np.column_stack([X, y]), rng.choice([0, 0.5, 1, 3], N)
    first, second = (
        np.column_stack([table[rows][found.source], found.weights()])
        for rows in (np.arange(N), rng.permutation(N))
        for found in [canonical(table[rows, :2], y[rows], weights[rows], None)]
    )
    assert np.array_equal(first, second) and first[:, -1].sum() == weights.sum()


def test_a_trial_that_ends_on_one_day_finds_its_hazard_ratio(rng):
    X, y = censored(rng)
    model = normnet.NormNetSurvival(hidden=(), random_state=0).fit(X, {"time": y[:, 0], "event": y[:, 1] > 0})
    assert np.diff(model.predict([[0], [1]]))[0] == pytest.approx(np.log(2 / 5), abs=0.25)


def test_discover_finds_the_factor_of_claims_that_are_mostly_zero(rng):
    assert normnet.discover(*claims(rng, 4, 3)).p_values[0] < 1e-6
