"""Calibration, Brier, Gini, cut-offs and segments against other libraries, and the checks of promises."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lifelines import CoxPHFitter, KaplanMeierFitter
from scipy.special import expit
from sklearn import metrics
from sksurv.metrics import brier_score

from normnet import NormNetSurvival, PlainNetwork, Predictor
from normnet.certify import calibrate, certify
from normnet.model import Baseline
from normnet.model.families import Cox, Gamma, Poisson, Squared, Tweedie
from normnet.model.survival import as_records
from normnet.report import evaluate
from normnet.storage import SavedModel

TIMES = np.linspace(0.005, 3, 600)


def line(slope, bias=0.0, **given):
    return Predictor.of_network(PlainNetwork([[[slope]]], [[bias]]), **given)


def cox(slope):
    return line(slope, family=Cox(), baseline=Baseline(TIMES, np.log(TIMES)))


def cohort(rng, n):
    x = rng.normal(size=n)
    death, end = rng.exponential(np.exp(-x)), rng.uniform(0, 3, n)
    return x, as_records(np.minimum(death, end), death <= end)


@pytest.mark.parametrize(
    ("family", "theirs"),
    [
        (Squared(), sm.families.Gaussian()),
        (Poisson(), sm.families.Poisson()),
        (Gamma(), sm.families.Gamma(sm.families.links.Log())),
        (Tweedie(1.5), sm.families.Tweedie(var_power=1.5)),
        (None, sm.families.Binomial()),
    ],
)
@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
def test_the_calibration_slope_and_intercept_are_those_of_statsmodels(family, theirs):
    rng, groups = np.random.default_rng(0), np.arange(1500) // 5
    x, offset, w = rng.normal(size=1500), rng.normal(0, 0.3, 1500), rng.integers(1, 4, 300)[groups]
    truth = 0.6 * x + offset + rng.normal(0, 0.5, 300)[groups]
    y = rng.gamma(3, np.exp(truth) / 3) if family else 1 * (rng.random(1500) < expit(truth))
    kind = {"family": family} if family else {"link": "logistic", "classes": np.array([0, 1])}
    model = line(1.0, -0.5, has_offset=True, **kind)
    errors = evaluate(model, x[:, None], y, groups=groups, sample_weight=w, offset=offset).errors
    designs = {"slope": (np.column_stack([x, x**0]), offset), "intercept": (x**0, offset + x - 0.5)}
    for name, (design, known) in designs.items():
        glm = sm.GLM(y, design, theirs, offset=known, var_weights=w)
        fit, ours = (
            glm.fit(tol=1e-12, cov_type="cluster", cov_kwds={"groups": groups}),
            errors[f"calibration {name}"],
        )
        assert ours.model == pytest.approx(fit.params[0], abs=1e-5)
        assert ours.model_se == pytest.approx(fit.bse[0], rel=0.3)
    assert np.isnan(errors["calibration slope"].constant)


def test_the_figures_follow_the_positive_class_and_cut_offs_are_scikit_learns():
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=2000), rng.exponential(size=2000)
    model, y = (
        line(1.0, 2.0, link="logistic", classes=np.array(["bad", "good"])),
        rng.random(2000) < expit(-x - 1.5),
    )
    given = {"X": x[:, None], "y": np.where(y, "bad", "good"), "sample_weight": w}
    bad, good = (evaluate(model, **given, positive=name).errors for name in model.classes)
    assert bad["calibration intercept"].model == pytest.approx(-good["calibration intercept"].model)
    assert bad["calibration intercept"].model > 0.3 and len(bad.cut_offs) > 8
    for cut in bad.cut_offs:
        flags = expit(-x - 2) >= cut.threshold
        oracles = [f(y, flags, sample_weight=w) for f in (metrics.precision_score, metrics.recall_score)]
        assert [cut.precision, cut.recall, cut.flagged] == pytest.approx([*oracles, w @ flags / w.sum()])
    cut = next(cut for cut in bad.cut_offs if cut.threshold == 0.2)
    flags = expit(-x - 2) >= 0.2
    mean = sm.WLS(y[flags] * 1.0, np.ones(flags.sum()), w[flags]).fit(cov_type="HC1")
    assert cut.precision_se == pytest.approx(mean.bse[0])
    with pytest.raises(ValueError, match="must be 'bad' or 'good'"):
        evaluate(model, **given, positive="late")


def test_classes_that_separate_or_are_absent_have_no_calibration_slope():
    model, X = line(1.0, link="logistic", classes=np.array([0, 1])), np.linspace(-2, 2, 40)[:, None]
    assert np.isnan(evaluate(model, X, 1 * (X[:, 0] > 0)).errors["calibration slope"].model)
    absent = evaluate(model, X, np.zeros(40, int)).errors
    assert np.isnan([absent["calibration intercept"].model, absent["calibration slope"].model]).all()


def test_the_gini_index_and_observed_against_expected_by_column():
    rng = np.random.default_rng(0)
    x, exposure, w = rng.integers(0, 4, 3000) * 1.0, rng.uniform(0.1, 1, 3000), rng.integers(1, 3, 3000)
    model, y = (
        line(0.3, family=Poisson(), has_offset=True),
        rng.poisson(exposure * np.exp(0.3 * x + (x == 2))),
    )
    errors = evaluate(model, x[:, None], y, sample_weight=w, offset=np.log(exposure)).errors
    frame = pd.DataFrame({"exposure": exposure, "y": y, "expected": exposure * np.exp(0.3 * x)})
    totals = frame.mul(w, axis=0).groupby(x).sum()
    lorenz = np.vstack([np.zeros(3), totals.cumsum() / totals.sum()])
    assert errors["Gini index"].model == pytest.approx(1 - 2 * metrics.auc(lorenz[:, 0], lorenz[:, 1]))
    assert errors["Gini index"].constant == pytest.approx(0, abs=1e-12)
    segments = errors.by_column["x0"]
    np.testing.assert_allclose([(s.exposure, s.observed, s.expected) for s in segments], totals)
    own = frame[x == 2]
    ratio = sm.WLS(own["y"] / own["expected"], np.ones(len(own)), w[x == 2] * own["expected"]).fit(
        cov_type="HC1"
    )
    assert segments[2].value == "2"
    assert [segments[2].ratio, segments[2].ratio_se] == pytest.approx(
        [ratio.params.iloc[0], ratio.bse.iloc[0]]
    )


def test_survival_metrics_are_those_of_scikit_survival_and_lifelines():
    x, y = cohort(np.random.default_rng(0), 900)
    model, frame = cox(1.5), pd.DataFrame({"score": 1.5 * x, "time": y["time"], "event": y["event"]})
    errors, survival = evaluate(model, x[:, None], y, at=1).errors, model.baseline.survival(1.5 * x, [1.0])
    assert errors["Brier score"].model == pytest.approx(brier_score(y, y, survival, [1.0])[1][0])
    fit = CoxPHFitter().fit(frame, "time", "event")
    assert errors["calibration slope"].model == pytest.approx(fit.params_["score"], abs=1e-4)
    assert errors["calibration slope"].model_se == pytest.approx(fit.standard_errors_["score"], rel=0.3)
    risk = 1 - KaplanMeierFitter().fit(y["time"], y["event"]).predict(1.0)
    assert errors["observed / expected risk"].model == pytest.approx(risk / (1 - survival.mean()))
    assert errors["Brier score"].constant == pytest.approx(risk * (1 - risk))
    low = np.argsort(x)[: errors.bins[0].n_rows]
    assert errors.bins[0].observed == pytest.approx(
        1 - KaplanMeierFitter().fit(y["time"][low], y["event"][low]).predict(1.0)
    )
    assert errors.bins[0].model == pytest.approx(1 - survival[low].mean())
    assert evaluate(model, x[:, None], y).errors.time == pytest.approx(np.median(y["time"]), abs=0.01)


def test_risks_with_ties_and_weights_and_beyond_the_follow_up():
    rng = np.random.default_rng(0)
    (x, y), w = cohort(rng, 300), rng.integers(1, 4, 300)
    y["time"] = np.ceil(4 * y["time"]).clip(max=4) / 4  # the study ends at the very time that is asked for
    weighted = evaluate(cox(1.0), x[:, None], y, sample_weight=w, at=1).errors
    repeated = evaluate(cox(1.0), np.repeat(x, w)[:, None], np.repeat(y, w), at=1).errors
    risk = 1 - KaplanMeierFitter().fit(y["time"], y["event"], weights=w).predict(1.0)
    assert weighted["Brier score"].constant == pytest.approx(risk * (1 - risk))
    assert weighted["Brier score"].model == pytest.approx(repeated["Brier score"].model)
    assert np.isnan(evaluate(cox(1.0), x[:, None], y, at=2).errors["Brier score"].model)
    with pytest.raises(ValueError, match="only for a survival model"):
        evaluate(line(1.0), x[:, None], x, at=1)


def test_with_late_entry_and_strata_risks_run_from_each_rows_entry():
    def draw(seed, sites):
        rng, n = np.random.default_rng(seed), 3000
        x, site, entry = rng.normal(size=n), rng.integers(sites, size=n), rng.uniform(0, 2, n)
        # The cumulative hazard is rate * age**2, so those who enter later are at more risk.
        rate, end = np.exp(x + site) / 4, entry + rng.uniform(0, 2, n)
        death = np.sqrt(entry**2 + rng.exponential(size=n) / rate)
        risk, had_event = 1 - np.exp(-rate * ((entry + 0.5) ** 2 - entry**2)), death <= entry + 0.5
        X = pd.DataFrame({"x": x, "site": np.array(["a", "b", "c"])[site]})
        return X, as_records(np.minimum(death, end), death <= end, entry), np.square(had_event - risk)

    X, y, _ = draw(0, 2)
    model = NormNetSurvival(hidden=(), knots=0, alpha=1e-4, strata="site").fit(X, y)
    new, later, squares = draw(1, 3)  # the model has no risks for the third site
    errors = evaluate(model, new, later, train=(X, y), at=0.5).errors
    brier, ratio = errors["Brier score"], errors["observed / expected risk"]
    assert [brier.model, brier.linear] == pytest.approx([squares[new["site"] != "c"].mean()] * 2, abs=0.008)
    assert abs(ratio.model - 1) < 3 * ratio.model_se
    assert sum(x.n_rows for x in errors.bins) == sum(new["site"] != "c")
    frame = pd.DataFrame(later).assign(score=model.predict(new), site=new["site"])
    fit = CoxPHFitter().fit(frame, "time", "event", entry_col="entry", strata="site")
    assert errors["calibration slope"].model == pytest.approx(fit.params_["score"], abs=1e-4)


def test_risks_say_where_they_start_and_which_rows_they_cannot_measure():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=200), "site": rng.choice(["a", "b"], 200)})
    entry = rng.uniform(40, 70, 200)
    y = as_records(entry + rng.exponential(5 * np.exp(-X.x)), rng.random(200) < 0.7, entry)
    model = NormNetSurvival(hidden=(), knots=0, strata="site", random_state=0).fit(X, y)
    found = evaluate(model, X, y, at=2)
    assert found.errors.binned == "risk within 2 of entry" and len(found.notes) == 1
    assert found.notes[0].startswith("Validation Cox deviance")
    assert "no entry" in evaluate(model, X, as_records(y["time"], y["event"])).notes[1]
    assert "leave out 30 rows" in evaluate(model, X.assign(site=["c"] * 30 + ["a"] * 170), y).notes[1]
    lost = as_records(y["time"], y["event"] & (y["time"] - entry < 9), entry)
    assert "as long as 900" in evaluate(model, X, lost, at=900).notes[1]


def test_the_brier_score_has_the_standard_error_of_new_samples():
    rng = np.random.default_rng(0)
    draws = [cohort(rng, 300) for _ in range(40)]
    scores = [brier_score(y, y, cox(1.0).baseline.survival(x, [1.0]), [1.0])[1][0] for x, y in draws]
    ours = [evaluate(cox(1.0), x[:, None], y, at=1).errors["Brier score"].model_se for x, y in draws[:3]]
    assert np.mean(ours) == pytest.approx(np.std(scores), rel=0.3)


def test_promises_hold_on_like_rows_and_fail_on_noisier_ones():
    rng, model = np.random.default_rng(0), line(1.0)

    def draw(n, noise=1.0):
        X = rng.normal(size=(n, 1))
        return X, X[:, 0] + rng.normal(0, noise, n)

    held = []
    for _ in range(12):  # few calibration rows, so that their own luck moves the coverage
        X, y = draw(60)
        saved = SavedModel(model, certificate=certify(model, X, y, cap=3), calibration=calibrate(model, X, y))
        held.append([x.held for x in evaluate(saved, *draw(2000)).verdicts])
    assert np.sum(held) >= 23
    X, y = draw(2000, 2.5)
    found = evaluate(saved, X, y)
    assert found.guarantee.observed == pytest.approx(np.sqrt(np.mean(np.minimum(abs(y - X[:, 0]), 3) ** 2)))
    low, high = saved.calibration.predict_interval(X).T
    assert found.intervals.observed == pytest.approx(np.mean((low <= y) & (y <= high)))
    assert [x.held for x in found.verdicts] == [False, False] and "The guarantee FAILED" in str(found)
    assert evaluate(saved, X[:2], X[:2, 0] + 2.2).guarantee.held is None
    one_subject = evaluate(saved, X[:60], y[:60], groups=np.zeros(60))  # is too little to go by
    assert [x.held for x in one_subject.verdicts] == [None, True]
    assert evaluate(replace(saved, certificate=None), X, y).guarantee is None
