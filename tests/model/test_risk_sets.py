"""The partial likelihood, its Poisson form, the baseline and the concordance, against plain loops."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sksurv.metrics import concordance_index_censored
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv

from normnet.model.survival import Baseline, Concordance, Outcomes, RiskSets, read_outcomes


def draw(seed, n=40):
    """Tied times, tied scores and unequal weights. In turn there is no entry, entry, and entry and strata."""
    rng = np.random.default_rng(seed)
    time = rng.integers(0, 9, n)
    y = np.column_stack([time, rng.random(n) < 0.6, time - rng.integers(1, 6, n), rng.integers(0, 3, n)])
    return 1.0 * y[:, : 2 + seed % 3], rng.normal(size=n).round(1), rng.uniform(0.2, 3, n)


def at_risk(y):
    """Flags [i, j]: whether row j is at risk, in row i's stratum, at row i's time; and has its event then."""
    time, event, entry, stratum = Outcomes.of(y)
    risks = (entry < time[:, None]) & (time >= time[:, None]) & (stratum == stratum[:, None])
    return risks, risks & (time == time[:, None]) & (event == 1)


def efron_loss(y, scores, weights):
    hazards, total, (risks, ties) = weights * np.exp(scores), -(weights * y[:, 1]) @ scores, at_risk(y)
    for i in np.flatnonzero(y[:, 1]):
        gone = ties[i, :i].sum() / ties[i].sum()
        total += weights[ties[i]].mean() * np.log(hazards[risks[i]].sum() - gone * hazards[ties[i]].sum())
    return total / weights.sum()


@pytest.mark.parametrize("seed", range(6))
def test_the_loss_is_efrons_and_has_the_poisson_gradient_and_the_hessian(seed):
    y, scores, weights = draw(seed)
    risk_sets, expected = RiskSets(y, weights), efron_loss(y, scores, weights)
    assert [risk_sets.loss(scores), risk_sets.loss(scores + 5000)] == pytest.approx([expected] * 2)

    def gradient(at):
        return weights * (np.exp(at + risk_sets.log_exposure(at)) - y[:, 1])

    steps = 1e-6 * np.eye(len(y))
    slopes = [(risk_sets.loss(scores + step) - risk_sets.loss(scores - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(gradient(scores) / weights.sum(), slopes, atol=1e-8)
    hessian = [(gradient(scores + step) - gradient(scores - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(risk_sets.hessian_times(scores, np.eye(len(y))), hessian, atol=1e-7)


@pytest.mark.parametrize("seed", [1, 2])
def test_small_hazards_are_not_lost_beside_huge_ones_that_are_not_yet_at_risk(seed):
    y, scores, weights = draw(seed)
    scores = scores + 40 * (y[:, -1] > 1)
    risk_sets = RiskSets(y, weights)
    assert risk_sets.loss(scores) == pytest.approx(efron_loss(y, scores, weights))
    assert weights @ np.exp(scores + risk_sets.log_exposure(scores)) == pytest.approx(weights @ y[:, 1])


@pytest.mark.parametrize("seed", range(12))
def test_concordance_counts_every_pair(seed):
    y, scores, weights = draw(seed, 12 + 9 * seed)
    (risks, ties), event = at_risk(y), y[:, 1] == 1
    pairs, right = (
        event[:, None] & risks & ~ties,
        (scores[:, None] > scores) + 0.5 * (scores[:, None] == scores),
    )
    concordance = Concordance(y, scores)
    assert concordance(weights) == pytest.approx(
        np.average(right, weights=pairs * np.outer(weights, weights))
    )
    assert Concordance(y, 0 * scores)(weights) == pytest.approx(0.5)
    if y.shape[1] == 2:
        assert concordance(np.ones(len(y))) == pytest.approx(
            concordance_index_censored(event, y[:, 0], scores)[0]
        )


def test_kaplan_meier():
    y = draw(0)[0]
    times, expected = kaplan_meier_estimator(y[:, 1] == 1, y[:, 0])
    risk_sets = RiskSets(y, np.ones(len(y)))
    np.testing.assert_allclose(risk_sets.kaplan_meier(), expected[np.isin(times, risk_sets.times)])


def test_a_long_baseline_is_thinned_within_its_stated_error():
    times = np.arange(1.0, 50_001)
    whole = Baseline(times, np.log(np.cumsum(1 / times[::-1])))
    thin, scores = whole.thinned(1024), np.array([-2.0, 0, 3, 8])
    excess = thin.survival(scores, times) - whole.survival(scores, times)
    assert len(thin.times) <= 1024
    assert excess.min() >= 0
    assert excess.max() <= np.ptp(whole.log_hazards) / 1023 / np.e


def test_every_form_of_the_target_reads_alike():
    time, event = [3.0, 0, 2], [True, False, True]
    forms = [
        Surv.from_arrays(event, time, name_event="Status", name_time="Survival_in_days"),
        {"time": time, "event": [1, 0, 1]},
        pd.DataFrame({"event": pd.array(event, "boolean"), "time": time}),
        pl.DataFrame({"days": time, "died": event}),
    ]
    for y in forms:
        np.testing.assert_array_equal(read_outcomes(y), np.column_stack([time, event]))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ({"time": [1, -2], "event": [1, 0]}, "cannot be negative, but row 1"),
        ({"time": [1, np.nan], "event": [1, 0]}, "finite number, but row 1"),
        ({"time": [1, 2], "event": [1, 2]}, "censored, but row 1 .* has 2"),
        ({"time": [1, 2], "event": ["dead", "alive"]}, "event must hold a number"),
        ({"time": np.array([1, 2], "m8[D]"), "event": [1, 0]}, "count of days"),
        ({"time": [1, 2], "event": [1]}, "one time and one event per row"),
        ({"time": [1, 2], "event": [1, 0], "start": [0, 1]}, r"unknown fields \['start'"),
        ({"time": [1, 2], "event": [1, 0], "entry": [0, 2]}, "entry must come before its time, but row 1"),
        ({"time": [1, 2], "event": [1, 0], "entry": [0, np.nan]}, "entry must be a finite number"),
        ({"a": [1, 2], "b": [1, 0]}, "has the columns"),
        (np.ones((3, 2)), "plain ndarray"),
    ],
)
def test_a_bad_target_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        read_outcomes(y)
