"""Every parameter does what it says."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.linear_model import Lasso
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

from normnet import NormNetClassifier, NormNetRegressor, solve

OFF = {"standardize": False, "knots": False, "selection": False}


@pytest.fixture
def curved(table):
    X, y = table
    return X, y + 2 * np.abs(X[:, 2]) + X[:, 3] * X[:, 4]


@pytest.mark.parametrize(
    ("penalty", "architecture", "scale"),
    [
        ("connection", "plain", 600),
        ("node", "plain", 600),
        ("path", "plain", 600),
        ("weighted_path", "residual", 2),
    ],
)
def test_with_the_additions_off_it_is_solve(regressor, table, penalty, architecture, scale):
    X, y = table[0], table[1] + np.abs(table[0][:, 2])
    options = {"penalty": penalty, "architecture": architecture, "hidden": (6,)}
    model = regressor(alpha=0.01, **options, **OFF).fit(X, y)
    fit = solve(X, y, r=scale * 0.01, bias=True, intercept=True, random_state=0, **options)
    np.testing.assert_allclose(model.predict(X), fit.network(X)[:, 0], atol=1e-9)


def test_penalty_factors_give_the_weighted_lasso(regressor, table):
    X, y = table
    factor = np.array([1, 20, 0.1, 1, 1, 1, 1, 1])
    model = regressor(alpha=0.02, hidden=(), penalty_factor=factor, **OFF).fit(X, y)
    peer = Lasso(0.02, tol=1e-12).fit(X / factor, y)
    np.testing.assert_allclose(model.predict(X), peer.predict(X / factor), atol=1e-6)
    assert np.array_equal(model.get_support(), peer.coef_ != 0)


@pytest.mark.parametrize("alpha", ["cv", "noise"])
def test_groups_and_forced_columns(regressor, table, alpha):
    X, y = np.c_[table[0], np.zeros((300, 2))], table[1]
    factor = {5: 0, 6: 3, 7: np.inf}
    model = regressor(alpha=alpha, feature_groups=[[1, 2], [3, 4], [8, 9]], penalty_factor=factor).fit(X, y)
    assert list(model.get_support(indices=True)) == [0, 1, 2, 5]
    assert model.feature_importances_[5] > 0 and np.isfinite(model.predict(X)).all()


@pytest.mark.parametrize("alpha", ["cv", "noise", 1e-3])
@pytest.mark.parametrize("selection", [True, False])
def test_budgets_are_kept_along_the_path(regressor, curved, alpha, selection):
    X, y = curved
    model = regressor(alpha=alpha, selection=selection, max_features=2, max_weights=15).fit(X, y)
    assert list(model.get_support(indices=True)) == [0, 2] and model.score(X, y) > 0.75
    assert model.path_.n_weights.max() <= 15 and model.path_.n_features.max() <= 2


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alpha": "noise"},
        {"max_weights": 30},
        {"max_features": 3},
        {"selection": False},
        OFF,
        {"cv": KFold(3)},
    ],
    ids=str,
)
def test_best_params_replay_the_model(curved, options):
    X, y = curved
    model = NormNetRegressor(random_state=3, **options).fit(X, y)
    again = NormNetRegressor(**{**options, **model.best_params_}).fit(X, y)
    assert np.array_equal(again.predict(X), model.predict(X))


def test_best_params_replay_a_classifier(classifier, curved):
    X, y = curved[0], curved[1] > 1
    model = classifier().fit(X, y)
    assert np.array_equal(
        NormNetClassifier(**model.best_params_).fit(X, y).predict_proba(X), model.predict_proba(X)
    )


def test_the_path(regressor, curved):
    X, y = curved
    model = regressor().fit(X, y).calibrate(X + 0.01, y)
    path = model.path_
    assert path.alphas[path.best] == model.alpha_ and (np.diff(path.alphas) > 0).all()
    assert path.n_weights[0] > path.n_weights[-1] and 0.3 < path.errors[path.best] < 1
    assert np.array_equal(model.at(path.best).predict(X), model.predict(X))
    assert model.at(-1).n_weights_ == path.n_weights[-1] and not hasattr(model.at(0), "calibration_")
    assert hasattr(model, "calibration_")
    with pytest.raises(IndexError, match="points 0 to"):
        model.at(len(path))


@pytest.mark.parametrize("alphas", [[1e-2, 1e-4, 1e-3], [1e-3], [0, 1e-3]])
def test_own_grids(regressor, table, alphas):
    model = regressor(alphas=alphas).fit(*table)
    assert list(model.path_.alphas) == sorted(alphas) and model.score(*table) > 0.98


def test_any_splitter_and_scorer(regressor, classifier, curved):
    X, y = curved
    for cv in (TimeSeriesSplit(3), GroupKFold(3)):
        groups = np.arange(300) // 5 if isinstance(cv, GroupKFold) else None
        model = regressor(cv=cv, scoring="neg_mean_absolute_error").fit(X, y, groups=groups)
        assert 0.2 < model.path_.errors[model.path_.best] < 1.2 and model.score(X, y) > 0.95
    assert classifier(scoring="roc_auc").fit(X, y > 1).score(X, y > 1) > 0.9
    with pytest.warns(UserWarning, match="constant"):
        smallest = regressor(scoring=lambda model, X, y: -model.n_weights_, alphas=[1e-4, 5]).fit(X, y)
    assert smallest.alpha_ == 5


@pytest.mark.parametrize("alpha", ["cv", "noise"])
def test_weights_are_repeats(regressor, frame, alpha):
    X, y = frame
    counts = np.random.default_rng(0).integers(3, size=len(y))
    rows = np.repeat(np.arange(len(y)), counts)
    weighted = regressor(alpha=alpha).fit(X, y, sample_weight=counts)
    assert np.array_equal(
        weighted.predict(X), regressor(alpha=alpha).fit(X.iloc[rows], y.iloc[rows]).predict(X)
    )


def test_class_weights_are_sample_weights(classifier, table):
    X, labels = (
        table[0],
        np.where(table[1] + 3 * np.random.default_rng(1).normal(size=300) > 2, "rare", "common"),
    )
    keyed = classifier(class_weight={"rare": 4}).fit(X, labels)
    weighted = classifier().fit(X, labels, sample_weight=np.where(labels == "rare", 4, 1))
    assert np.array_equal(keyed.predict_proba(X), weighted.predict_proba(X))
    assert classifier(class_weight="balanced").fit(X, labels).predict_proba(X)[:, 1].mean() > 0.4


def test_probabilities_are_near_the_true_ones(classifier):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 10))
    chance = special.expit(2 * X[:, 0] - 2 * np.abs(X[:, 1]) + 1)
    y = rng.random(6000) < chance
    found = classifier().fit(X[:1000], y[:1000]).predict_proba(X[1000:])[:, 1]
    assert log_loss(y[1000:], found) < log_loss(y[1000:], chance[1000:]) + 0.02


def test_huber_shrugs_off_wild_targets(regressor, table):
    X, y = table
    wild = y + 300 * (np.arange(300) % 20 == 0)
    wild[0] = 1e12
    assert regressor(loss="huber").fit(X, wild).score(X, y) > 0.97


def test_poisson_recovers_the_rate(regressor):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 6))
    rate = np.exp(1 + 0.8 * X[:, 0] - 0.5 * np.abs(X[:, 1]))
    model = regressor(loss="poisson").fit(X, rng.poisson(rate))
    assert np.abs(np.log(model.predict(X) / rate)).mean() < 0.1


@pytest.mark.parametrize(
    "option",
    [
        {"alpha": 1e-2},
        {"penalty": "node"},
        {"architecture": "residual"},
        {"hidden": (9,)},
        {"activation": "tanh"},
        {"loss": "huber"},
        {"standardize": False},
        {"knots": 5},
        {"selection": False},
        {"selection": [0, 1]},
        {"max_features": 2},
        {"max_weights": 20},
        {"feature_groups": [[0, 7]]},
        {"penalty_factor": {0: 5}},
        {"alphas": [2e-3]},
        {"training": {"steps": 300}},
        {"random_state": 1},
    ],
    ids=str,
)
def test_no_option_is_ignored(regressor, curved, option):
    X, y = curved
    assert not np.array_equal(regressor(**option).fit(X, y).predict(X), regressor().fit(X, y).predict(X))


def test_false_alarm_and_folds_are_not_ignored(regressor, table):
    strict, lax = (regressor(alpha="noise", false_alarm=level).fit(*table).alpha_ for level in (0.01, 0.3))
    assert strict > lax
    assert regressor(cv=2).fit(*table).path_.errors[0] != regressor(cv=3).fit(*table).path_.errors[0]


def test_options_keyed_by_column_follow_their_keys(regressor, table):
    X, y = pd.DataFrame(table[0][:, :4], columns=list("abcd")), table[1]
    options = {"penalty_factor": pd.Series({"d": 0, "c": 1, "b": np.inf}), "feature_groups": {"c": 1, "a": 1}}
    assert list(regressor(**options).fit(X, y).get_feature_names_out()) == ["a", "c", "d"]


def test_a_scorer_with_a_rare_class(classifier, table):
    X, y = table
    assert classifier(scoring="roc_auc").fit(X, y >= np.sort(y)[-3]).get_support()[0]


@pytest.mark.parametrize("alpha", [3.0, 100.0])
def test_a_huge_alpha_leaves_only_the_intercept(regressor, curved, alpha):
    with pytest.warns(UserWarning, match="constant"):
        assert regressor(alpha=alpha, selection=False, hidden=(16, 8)).fit(*curved).n_weights_ <= 1


def test_trouble_is_reported(regressor, curved):
    with pytest.warns(UserWarning, match="alpha=50 removes them all"):
        regressor(alpha=50.0).fit(*curved)
    with pytest.warns(UserWarning, match="from a stationary point"):
        regressor(alpha=1e-4, hidden=(8, 8), training={"steps": 6}, **OFF).fit(*curved)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ({"alpha": -1}, "alpha must be"),
        ({"alpha": "auto"}, "alpha"),
        ({"alpha": "theory"}, "noise_level"),
        ({"noise_level": 1.0}, "only with alpha='theory'"),
        ({"penalty": "l2"}, "penalty must be"),
        ({"hidden": (3.5,)}, "hidden"),
        ({"loss": "hinge"}, "loss must be"),
        ({"knots": -1}, "knots"),
        ({"selection": ["x"]}, "not a column"),
        ({"max_features": 0}, "max_features"),
        ({"max_features": 1, "penalty_factor": {0: 0, 1: 0}}, "forces 2 columns"),
        ({"penalty_factor": [1, 2]}, "each of 8 columns"),
        ({"feature_groups": [[0, 1], [1, 2]]}, "overlap"),
        ({"alphas": []}, "at least one"),
        ({"cv": 1}, "cv must be"),
        ({"scoring": "best"}, "not a valid scoring"),
        ({"false_alarm": 1}, "false_alarm"),
        ({"training": {"epochs": 3}}, "training must be"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_parameters_are_named_and_the_old_fit_survives(regressor, table, option, cause):
    model = regressor(alpha=0.01, hidden=(), selection="all", knots=0).fit(*table)
    before = model.predict(table[0])
    with pytest.raises(ValueError, match=cause):
        model.set_params(**option).fit(*table)
    assert np.array_equal(model.predict(table[0]), before)


def test_a_request_beyond_memory_is_refused(regressor, table):
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB"):
        regressor(hidden=(10**6, 10**6)).fit(*table)


def test_progress_is_shown_only_when_asked(regressor, table, capsys):
    regressor().fit(*table)
    capsys.readouterr()
    regressor().fit(*table)
    assert capsys.readouterr() == ("", "")
    regressor(verbose=True).fit(*table)
    assert "normnet: done" in capsys.readouterr().err
