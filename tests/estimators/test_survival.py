"""`NormNetSurvival`, against scikit-survival and the conditions of its own optimum."""

import sqlite3

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from sksurv.linear_model import CoxPHSurvivalAnalysis

import normnet
from normnet import NormNetSurvival
from normnet.model.survival import RiskSets, as_records, read_outcomes

CLASSICAL = {"hidden": (), "alpha": 0}


def censored(log_hazard, rng):
    """Whole-numbered times, so that many are tied."""
    death, end = rng.exponential(np.exp(-log_hazard)), rng.uniform(0, 3, len(log_hazard))
    return as_records(np.ceil(20 * np.minimum(death, end)), death <= end)


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(500, 4)), columns=["dose", "age", "noise", "more noise"])
    truth = (X["dose"] + 1.5 * X["age"].abs() - 1).to_numpy()
    return X, censored(truth, rng), truth


@pytest.fixture(scope="module")
def model(trial):
    return NormNetSurvival(random_state=0).fit(*trial[:2])


@pytest.mark.parametrize("more", [{}, {"alpha": 1e-10, "knots": 0, "selection": False}])
def test_without_a_penalty_it_is_the_classical_cox_model(trial, more):
    X, y = (pd.concat([trial[0], trial[0][:80]]), np.append(trial[1], trial[1][:80]))  # with copies
    theirs = CoxPHSurvivalAnalysis(ties="efron", tol=1e-12).fit(X, y)
    far = X * [1, 10, 1, 1e-3] + [0, 2000, 0, 0]
    ours, expected = NormNetSurvival(**CLASSICAL | more).fit(far, y), theirs.predict(X)
    np.testing.assert_allclose(ours.predict(far), expected - expected.mean(), atol=1e-5)
    assert ours.score(far, y) == pytest.approx(theirs.score(X, y))


def test_weights_offsets_and_the_penalty_meet_the_lassos_conditions(trial):
    (X, y, _), rng, alpha = trial, np.random.default_rng(1), 0.08
    weights, offset = rng.uniform(0.2, 3, 500), rng.normal(40, 0.5, 500)
    model = NormNetSurvival(alpha, hidden=(), knots=0, selection=False, standardize=False)
    scores = model.fit(X, y, weights, offset=offset).predict(X, offset=offset)
    risk_sets = RiskSets(read_outcomes(y), weights)
    slopes = np.array(
        [(risk_sets.loss(scores + 1e-7 * x) - risk_sets.loss(scores)) / 1e-7 for x in X.T.values]
    )
    signs = np.sign(np.linalg.lstsq(np.c_[X, np.ones(500)], scores - offset)[0][:4].round(9))
    assert 0 < np.count_nonzero(signs) < 4
    np.testing.assert_allclose(slopes[signs != 0], -alpha * signs[signs != 0], atol=1e-5)
    assert (np.abs(slopes[signs == 0]) <= alpha).all()
    with pytest.raises(ValueError, match="needs `offset=`"):
        model.predict_survival(X, [1])


def test_a_whole_weight_is_a_repeated_row(trial):
    X, y, _ = trial
    counts = np.random.default_rng(0).integers(0, 4, 500)
    rows = np.random.default_rng(1).permutation(np.repeat(np.arange(500), counts))
    weighted = NormNetSurvival(**CLASSICAL).fit(X, y, counts / 7)
    repeated = NormNetSurvival(**CLASSICAL).fit(X.iloc[rows], y[rows])
    np.testing.assert_allclose(
        weighted.predict_survival(X, [9]), repeated.predict_survival(X, [9]), atol=1e-6
    )


def test_the_default_learns_a_curve_on_the_right_scale_and_replays(trial, model):
    X, y, truth = trial
    assert np.std(model.predict(X) - truth) < 0.35 * truth.std()
    curves = model.predict_survival(X, [0, 10, 20, 1e9])
    assert np.abs(curves[:, 1] - np.exp(-0.5 * np.exp(truth))).mean() < 0.06
    assert (curves[:, 0] == 1).all()
    assert (np.diff(curves) <= 0).all()
    again = clone(model).set_params(**model.best_params_).fit(X, y)
    np.testing.assert_array_equal(again.predict_survival(X, [10]), curves[:, 1:2])
    assert abs(model.at(-1).predict_survival(X, 10).mean() - curves[:, 1].mean()) < 0.03


def test_the_file_the_exports_and_the_explanation_agree(trial, model, tmp_path):
    X, expected = trial[0], model.predict(trial[0])
    model.save(tmp_path / "m")
    loaded = normnet.load(tmp_path / "m")
    assert type(loaded) is NormNetSurvival
    np.testing.assert_array_equal(loaded.at(-1).predict_survival(X, 9), model.at(-1).predict_survival(X, 9))
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    np.testing.assert_allclose(session.run(None, model.onnx_inputs(X))[0], expected, atol=1e-4)
    module = model.to_torch()
    np.testing.assert_allclose(module(torch.tensor(model.predictor_.read(X))).detach(), expected, atol=1e-4)
    database = sqlite3.connect(":memory:")
    X.to_sql("trial", database)
    found = database.execute(model.to_sql("trial", dialect="sqlite")).fetchall()
    database.close()
    np.testing.assert_allclose(np.ravel(found), expected, atol=1e-9)
    assert "log_relative_hazard =" in model.formula()
    e = model.explain(X[:20])
    np.testing.assert_allclose(e.base_values + e.values.sum(axis=1), expected[:20])


def test_constraints_and_budgets_hold(trial):
    X, y, _ = trial
    model = NormNetSurvival(monotonic_cst={"age": 1}, max_features=2, max_weights=15, random_state=0).fit(
        X, y
    )
    assert model.n_weights_ <= 15
    assert model.get_support().sum() <= 2
    assert (
        np.diff([model.predict(X.assign(age=age)) for age in np.linspace(-9, 9, 30)], axis=0) >= -1e-9
    ).all()


def test_noise_mode_names_what_matters_and_seldom_anything_else(trial):
    X, y, _ = trial
    assert list(NormNetSurvival("noise", random_state=0).fit(X, y).get_feature_names_out()) == ["dose", "age"]
    model = NormNetSurvival("noise", hidden=(), random_state=0)
    shuffled = (y[np.random.default_rng(seed).permutation(500)[:80]] for seed in range(12))
    assert sum(model.fit(X[:80], other).get_support().any() for other in shuffled) <= 2


def test_it_works_in_searches_scorers_and_stability_selection(trial):
    X, y, _ = trial
    linear = NormNetSurvival(hidden=(), knots=0, selection=False, random_state=0)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), linear), {"normnetsurvival__alpha": [0.3, 0.01]}, cv=2
    )
    assert search.fit(X, pd.DataFrame(y)).best_score_ > 0.6

    def brier(model, X, y):
        return -np.mean((model.predict_survival(X, 1)[:, 0] - ~(y["event"] & (y["time"] == 1))) ** 2)

    scored = clone(linear).set_params(scoring=brier, cv=StratifiedKFold(2)).fit(X, y)
    assert 0 < scored.path_.errors[scored.path_.best] < 0.25
    shares = normnet.stability_selection(linear.set_params(alpha=0.15), X, y, n_draws=4)
    assert shares[0] == 1
    assert shares[2] == 0


def test_refusals_say_why(trial, model):
    X, y, _ = trial
    for refused in (model.certify, model.calibrate, model.predict_interval):
        with pytest.raises(ValueError, match="which censoring hides"):
            refused(X, y)
    with pytest.raises(ValueError, match="none negative"):
        model.predict_survival(X, [-1])
    with pytest.raises(ValueError, match="concordance is undefined"):
        model.score(X[~y["event"]], y[~y["event"]])
    with pytest.raises(ValueError, match="no events"):
        NormNetSurvival().fit(X, y, sample_weight=~y["event"])
    with pytest.raises(ValueError, match="no order to learn"):
        NormNetSurvival().fit(X, as_records(np.ones(500), np.ones(500)))
    with pytest.raises(ValueError, match="X has 500 rows, but y has 9"):
        NormNetSurvival().fit(X, y[:9])
    with pytest.raises(ValueError, match="for regression"):
        NormNetSurvival("theory").fit(X, y)
    with pytest.raises(ValueError, match="which NormNetSurvival fits"):
        normnet.NormNetRegressor().fit(X, y)
    with pytest.raises(ValueError, match="no test for censored times"):
        normnet.discover(X, pd.DataFrame(y))


class OfNumbers(NormNetSurvival):
    """scikit-learn's checks pass plain numbers as y, which this reads as the times of events."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, self._events(y), sample_weight)

    def score(self, X, y, sample_weight=None):
        return super().score(X, self._events(y), sample_weight)

    def _events(self, y):
        return None if y is None else {"time": (x := np.abs(np.asarray(y).ravel())), "event": np.ones(len(x))}


@pytest.mark.filterwarnings("ignore:the model is a constant")
@parametrize_with_checks([OfNumbers(0.01, hidden=(), knots=0)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
