"""The partial likelihood, its Poisson form, the baseline and the concordance, against plain loops."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sksurv.metrics import concordance_index_censored
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv

from normnet.model.survival import Baseline, Concordance, RiskSets, read_outcomes


def draw(seed, n=40):
    """Tied times, tied scores and unequal weights."""
    rng = np.random.default_rng(seed)
    y = np.column_stack([rng.integers(0, 9, n), rng.random(n) < 0.6]).astype(float)
    return y, rng.normal(size=n).round(1), rng.uniform(0.2, 3, n)


@pytest.mark.parametrize("seed", range(5))
def test_the_loss_is_efrons_and_has_the_poisson_gradient(seed):
    y, scores, weights = draw(seed)
    hazards, total = weights * np.exp(scores), -(weights * y[:, 1]) @ scores
    for time in np.unique(y[y[:, 1] == 1, 0]):
        tied = (y[:, 0] == time) & (y[:, 1] == 1)
        for k in range(tied.sum()):
            left = hazards[y[:, 0] >= time].sum() - k / tied.sum() * hazards[tied].sum()
            total += weights[tied].mean() * np.log(left)
    risk_sets = RiskSets(y, weights)
    assert risk_sets.loss(scores) == pytest.approx(total / weights.sum())
    assert risk_sets.loss(scores + 5000) == pytest.approx(total / weights.sum())
    steps = 1e-6 * np.eye(len(y))
    slopes = [(risk_sets.loss(scores + step) - risk_sets.loss(scores - step)) / 2e-6 for step in steps]
    poisson = weights * (np.exp(scores + risk_sets.log_exposure(scores)) - y[:, 1]) / weights.sum()
    np.testing.assert_allclose(poisson, slopes, atol=1e-8)


@pytest.mark.parametrize("seed", range(10))
def test_concordance_counts_every_pair(seed):
    y, scores, weights = draw(seed, 12 + 9 * seed)
    time, event = y[:, 0], y[:, 1] == 1
    pairs = event[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~event))
    right = (scores[:, None] > scores) + 0.5 * (scores[:, None] == scores)
    concordance = Concordance(y, scores)
    assert concordance(weights) == pytest.approx(
        np.average(right, weights=pairs * np.outer(weights, weights))
    )
    assert concordance(np.ones(len(y))) == pytest.approx(concordance_index_censored(event, time, scores)[0])
    assert Concordance(y, 0 * scores)(weights) == pytest.approx(0.5)


def test_kaplan_meier():
    y = draw(0)[0]
    times, expected = kaplan_meier_estimator(y[:, 1] == 1, y[:, 0])
    risk_sets = RiskSets(y, np.ones(len(y)))
    np.testing.assert_allclose(risk_sets.kaplan_meier(), expected[np.isin(times, risk_sets.times)])


def test_a_long_baseline_is_thinned_within_its_stated_error():
    times = np.arange(1.0, 50_001)
    whole = Baseline(times, np.log(np.cumsum(1 / times[::-1])))
    thin, scores = Baseline.of(times, whole.log_hazards), np.array([-2.0, 0, 3, 8])
    excess = thin.survival(scores, times) - whole.survival(scores, times)
    assert len(thin.times) <= 1024
    assert excess.min() >= 0
    assert excess.max() <= np.ptp(whole.log_hazards) / 1023 / np.e


def test_every_form_of_the_target_reads_alike():
    time, event = [3.0, 0, 2], [True, False, True]
    forms = [
        Surv.from_arrays(event, time, name_event="Status", name_time="Survival_in_days"),
        {"time": time, "event": [1, 0, 1]},
        pd.DataFrame({"event": pd.array(event, "boolean"), "id": list("abc"), "time": time}),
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
        ({"a": [1, 2], "b": [1, 0]}, "has the columns"),
        (np.ones((3, 2)), "plain ndarray"),
    ],
)
def test_a_bad_target_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        read_outcomes(y)
