"""The policy's effort changes in small steps, and the user's parameters bind it."""

from dataclasses import replace

import numpy as np
import pytest

from normnet.fit import policy


@pytest.fixture
def data(prepared, rng):
    return prepared(rng.normal(size=(3000, 4)), rng.normal(size=3000))


def with_rows(data, n):
    """The same data, as the policy would see it with n rows."""
    resized = replace(data)
    vars(resized).update(n=n, n_independent=n)
    return resized


def efforts(data):
    member = policy.smooth_member(data)
    return {
        "rows seen": member.steps * policy.batch_size(data.n, 1, 1),
        "learning rate": policy.learning_rate(data.n, 10),
        "alpha": policy.alpha_grid(data, member, 1.0)[0],
        "network knots": policy.network_knots(data, data.usable),
        "additive knots": policy.additive_knots(data, data.usable),
        "levels": policy.network_levels(data),
    }


def test_two_percent_more_rows_change_no_effort_much(data):
    sizes = np.unique(np.geomspace(150, 1e7, 560).astype(int))
    table = [efforts(with_rows(data, n)) for n in sizes]
    for name in table[0]:
        jumps = np.abs(np.diff(np.log([row[name] for row in table])))
        assert jumps.max() < 0.15, f"{name} jumps after {sizes[jumps.argmax()]} rows"


def test_more_rows_get_more_work_but_less_per_row(data):
    sizes = 10 ** np.arange(2, 8)
    seen = np.array([efforts(with_rows(data, n))["rows seen"] for n in sizes])
    assert (np.diff(seen) > 0).all() and (np.diff(seen / sizes) < 0).all()


@pytest.mark.parametrize("n", [2, 3, 10, 1000, 10**5, 10**7])
def test_every_size_has_a_fold_to_validate_on(data, n):
    parts, used = policy.n_folds(with_rows(data, n))
    assert 1 <= used <= parts <= n and parts >= 2


def test_every_member_takes_what_the_user_fixed(prepared, rng):
    options = {"hidden": (7, 3), "knots": 5, "max_weights": 40, "training": {"steps": 11}}
    data = prepared(rng.normal(size=(500, 4)), rng.normal(size=500), **options)
    members = [policy.smooth_member(data), *policy.further_members(data, data.usable, True)]
    assert {(x.hidden, x.knots, x.size, x.steps, x.kind) for x in members} == {((7, 3), 5, 40, 11, "network")}
