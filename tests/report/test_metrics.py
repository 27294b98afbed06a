"""Metrics against scikit-learn, and standard errors and bands against simulation."""

import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from sklearn import metrics

from normnet import PlainNetwork, Predictor
from normnet.cli.terminal import as_json
from normnet.model import LabelledRows
from normnet.model.families import FAMILIES, Quantile, Tweedie
from normnet.report import comparison
from normnet.report.dependence import Dependence
from normnet.report.errors import Errors
from normnet.report.evaluation import Outcome, outcome_of
from normnet.report.measuring import measure
from normnet.report.metrics import STANDARDS
from normnet.report.pictures import PICTURES
from normnet.report.quantiles import shares_below
from normnet.storage import SavedModel


def line(slopes, bias=0.0, **given):
    slopes = np.atleast_2d(slopes)
    return Predictor.of_network(PlainNetwork([slopes], [np.full(len(slopes), bias)]), **given)


def measured(predictor, *rows, **given):
    errors = measure(outcome_of(predictor, LabelledRows.of(*rows, **given)), "")
    return errors, {x.name: x for x in errors.metrics}


@pytest.fixture
def draws():
    rng = np.random.default_rng(0)
    return rng, rng.normal(size=(600, 1)).round(1), rng.exponential(size=600)


def test_every_family_has_its_standards():
    assert set(STANDARDS) == set(FAMILIES)
    assert {name for x in STANDARDS.values() for name in x.pictures} <= set(PICTURES)


def test_a_regression_and_its_quantiles(draws):
    rng, X, w = draws
    x, y = X[:, 0], X[:, 0] + rng.normal(size=600)
    _, got = measured(line(1.0), X, y, sample_weight=w)
    oracles = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    assert [m.model for m in got.values()][:3] == pytest.approx([f(y, x, sample_weight=w) for f in oracles])
    assert got["R2"].constant == pytest.approx(0, abs=1e-12)
    _, got = measured(line(1.0, 1.28, family=Quantile((0.9,))), X, y)
    assert got["pinball loss"].model == pytest.approx(metrics.mean_pinball_loss(y, x + 1.28, alpha=0.9))
    assert got["share below"].model == np.mean(y <= x + 1.28)


def test_a_rare_class_is_judged_by_its_log_loss(draws):
    rng, X, w = draws
    predictor = line(1.2, -4.0, link="logistic", classes=np.array(["no", "yes"]))
    p = predictor.predict_proba(X)[:, 1]
    y = rng.random(600) < p
    errors, got = measured(predictor, X, np.where(y, "yes", "no"), sample_weight=w)
    oracles = metrics.log_loss, metrics.roc_auc_score, metrics.average_precision_score
    assert [m.model for m in got.values()][:3] == pytest.approx([f(y, p, sample_weight=w) for f in oracles])
    assert errors.metric == "error rate" and errors.model == errors.constant
    assert got["AUC"].constant == pytest.approx(0.5)
    assert "log loss is" in comparison.headline(errors) and "no better" not in comparison.headline(errors)
    assert sum(x.n_rows for x in errors.bins) == 600 and errors.binned == "probability of yes"
    inflated, _ = measured(line(1.2, link="logistic", classes=predictor.classes), X, np.where(y, "yes", "no"))
    assert "ranks the rows better than chance" in comparison.headline(inflated)
    assert as_json(asdict(Errors(**json.loads(as_json(asdict(errors)))))) == as_json(asdict(errors))


def test_several_classes_also_when_a_fold_lacks_one(draws):
    rng, X, _ = draws
    three = line([[-1.0], [0.0], [1.0]], link="softmax", classes=np.array(["a", "b", "c"]))
    p = three.predict_proba(X)
    y = three.classes[(p.cumsum(axis=1) < rng.random((600, 1))).sum(axis=1)]
    _, got = measured(three, X, y)
    assert got["log loss"].model == pytest.approx(metrics.log_loss(y, p))
    assert got["AUC"].model == pytest.approx(metrics.roc_auc_score(y, p, multi_class="ovr"))
    two = line(2.0, link="logistic", classes=np.array(["a", "c"]))
    joined = Outcome.join([outcome_of(two, LabelledRows.of(X, y)), outcome_of(three, LabelledRows.of(X, y))])
    assert measure(joined, "").model == pytest.approx(np.mean([two.predict(X) != y, three.predict(X) != y]))


def test_costs_with_an_exposure(draws):
    rng, X, exposure = draws
    predictor, offset = line(0.5, family=Tweedie(1.5), has_offset=True), np.log(exposure)
    mean = predictor.predict(X, offset)
    y = rng.poisson(mean) * rng.gamma(4, 0.25, 600)
    errors, got = measured(predictor, X, y, offset=offset)
    assert got["deviance"].model == pytest.approx(metrics.mean_tweedie_deviance(y, mean, power=1.5))
    assert got["observed / expected"].model == pytest.approx(y.sum() / mean.sum())
    top = np.argsort(X[:, 0])[-errors.bins[-1].n_rows :]
    expected = [x[top].sum() / exposure[top].sum() for x in (y, mean)]
    assert [errors.bins[-1].observed, errors.bins[-1].model] == pytest.approx(expected)
    assert len(comparison.bin_table(errors).rows) == 11


def test_standard_errors_match_the_spread_between_tests_and_respect_groups():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(60), 5)
    runs = []
    for _ in range(60):
        X = rng.normal(size=(300, 1))
        runs.append(measured(line(1.0), X, X[:, 0] + rng.normal(size=60)[groups], groups=groups)[0].metrics)
    for metric in zip(*runs, strict=True):
        assert np.mean([x.model_se for x in metric]) == pytest.approx(
            np.std([x.model for x in metric]), rel=0.25
        )


@pytest.mark.parametrize("link", ["identity", "logistic"])
def test_the_band_covers_the_true_effect_even_of_a_shrunken_model(link):
    rng, covered = np.random.default_rng(0), []
    classes = np.array([0, 1]) if link == "logistic" else None
    truth = line([1.0, 0.5], link=link, classes=classes)
    for _ in range(40):
        X = rng.normal(size=(400, 2)) @ [[1, 0.6], [0, 0.8]]
        mean = truth.response(truth.scores(X))[:, -1]
        y = mean + rng.normal(size=400) if classes is None else (rng.random(400) < mean).astype(int)
        shrunken = replace(truth, network=PlainNetwork([[[0.6, 0.5]]]))
        effect = Dependence(SavedModel(shrunken), LabelledRows.of(X, y)).effect("x0")
        (j,) = effect.shown
        true = Dependence(SavedModel(truth), LabelledRows.of(X, None)).effect("x0").mean[:, j]
        covered.append(np.mean((effect.low[:, j] <= true) & (true <= effect.high[:, j])))
    assert 0.9 < np.mean(covered) < 0.995


def test_a_column_that_settles_some_rows_does_not_widen_anothers_band():
    rng, n = np.random.default_rng(0), 4000
    X = 1.0 * (rng.random((n, 2)) < 0.5)
    model = line([0.5, -12.0], link="logistic", classes=np.array([0, 1]))
    y = (rng.random(n) < model.response(model.scores(X))[:, 1]).astype(int)
    effect = Dependence(SavedModel(model), LabelledRows.of(X, y)).effect("x0")
    # At each value, a quarter of the rows are open, and they move half of the mean.
    binomial = 2 * 1.96 * np.sqrt(0.25 / (n / 4)) / 2
    assert (effect.high - effect.low)[:, 1] == pytest.approx([binomial] * 2, rel=0.15)


def test_the_band_allows_for_a_curve_that_the_model_missed_in_a_correlated_column():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2)) @ [[1, 0.7], [0, 0.7]]
    y = X[:, 0] + X[:, 1] ** 2 + rng.normal(size=3000)
    effect = Dependence(SavedModel(line([1.0, 0.01])), LabelledRows.of(X, y)).effect("x0")
    true = effect.grid + np.mean(X[:, 1] ** 2)
    assert np.abs((effect.low + effect.high)[:, 0] / 2 - true).max() < 0.4


def test_quantiles_that_are_too_close_together_show_in_their_picture(draws):
    rng, X, _ = draws
    y = X[:, 0] + rng.normal(size=600)
    network = PlainNetwork([[[1.0], [1.0]]], [[-0.1, 0.1]])
    model = Predictor.of_network(network, family=Quantile((0.1, 0.9)))
    middles, shares = shares_below(outcome_of(model, LabelledRows.of(X, y)))
    assert len(middles) == 5
    assert shares.mean(axis=0) == pytest.approx([np.mean(y <= X[:, 0] + b) for b in (-0.1, 0.1)], abs=0.01)
