"""The report's measurements and curves for censored times."""

from dataclasses import replace

import numpy as np
import pytest
from sksurv.metrics import concordance_index_censored
from sksurv.nonparametric import kaplan_meier_estimator

from normnet import PlainNetwork, Predictor
from normnet.model import Baseline, LabelledRows
from normnet.model.families import Cox
from normnet.model.survival import Strata, as_records
from normnet.report.evaluation import Outcome, outcome_of
from normnet.report.measuring import measure
from normnet.report.survival import risk_groups

TIMES = np.linspace(0.005, 3, 600)
TRUTH = Predictor.of_network(PlainNetwork([[[1.0]]]), family=Cox(), baseline=Baseline(TIMES, np.log(TIMES)))


def draw(seed, n):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 1))
    death, end = rng.exponential(np.exp(-X[:, 0])), rng.uniform(0, 3, n)
    return LabelledRows.of(X, as_records(np.minimum(death, end), death <= end))


def test_the_concordance_has_the_standard_error_of_new_samples():
    rows = draw(0, 200)
    measured = measure(outcome_of(TRUTH, rows), "rows").metrics[0]
    others = [draw(seed, 200) for seed in range(60)]
    values = [concordance_index_censored(x.y["event"], x.y["time"], x.table.raw(0))[0] for x in others]
    assert measured.model == pytest.approx(values[0])
    assert measured.model_se == pytest.approx(np.std(values), rel=0.35)


def test_each_group_has_its_kaplan_meier_curve_and_the_true_model_follows_it():
    rows = draw(0, 3000)
    folds = [
        outcome_of(replace(TRUTH, baseline=replace(TRUTH.baseline)), rows.take(np.arange(k, len(rows), 2)))
        for k in range(2)
    ]
    groups = risk_groups(Outcome.join(folds))
    assert [x.n_rows for x in groups] == [1000] * 3
    y, low = rows.y[np.argsort(rows.table.raw(0))[:1000]], groups[0]
    times, curve, ends = kaplan_meier_estimator(y["event"], y["time"], conf_type="log-log")
    at = np.searchsorted(times, low.times[5:], side="right") - 1
    np.testing.assert_allclose(
        [low.observed[5:], low.low[5:], low.high[5:]], [curve[at], *ends[:, at]], atol=1e-4
    )
    assert max(np.abs(x.predicted - x.observed)[:150].max() for x in groups) < 0.06


def test_the_true_model_follows_the_curves_under_delayed_entry_and_strata_too():
    rng, n = np.random.default_rng(0), 6000
    X = np.column_stack([rng.normal(size=n), rng.integers(0, 2, n)])
    entry, death = rng.uniform(-0.3, 1, n).clip(0), rng.exponential(np.exp(-X[:, 0]) / (1 + 3 * X[:, 1]))
    rows = LabelledRows.of(X, as_records(death.clip(max=3), death < 3, entry)).take(
        np.flatnonzero(death > entry)
    )
    steps = np.tile(TIMES, 2), np.log([TIMES, 4 * TIMES]).ravel(), np.repeat([0, 1], len(TIMES))
    baseline = Baseline(*steps, Strata.learn(rows.table, [1]))
    truth = Predictor.of_network(PlainNetwork([[[1.0, 0]]]), family=Cox(), baseline=baseline)
    assert max(np.abs(x.predicted - x.observed).max() for x in risk_groups(outcome_of(truth, rows))) < 0.06
