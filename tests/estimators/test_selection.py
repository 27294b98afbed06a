"""Which columns are chosen, by validation and at the noise level."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from normnet import bounds, solve, stability_selection


@pytest.mark.parametrize("alpha", ["cv", "noise", 1e-3])
def test_importances_rank_and_dropped_columns_do_nothing(regressor, table, alpha):
    X, y = table
    model = regressor(alpha=alpha).fit(X, y)
    assert list(model.get_feature_names_out()) == ["x0", "x1"]
    np.testing.assert_allclose(model.feature_importances_[:2], [0.75, 0.25], atol=0.04)
    assert not model.feature_importances_[2:].any()
    assert np.array_equal(model.predict(X * np.r_[1, 1, [99] * 6]), model.predict(X))


def test_linear_importances_are_standardised_coefficients(regressor, table):
    X, y = table[0] * np.arange(1, 9), table[1]
    model = regressor(alpha=0.0, hidden=(), knots=False, selection=False).fit(X, y)
    expected = np.abs(LinearRegression().fit(X, y).coef_) * X.std(axis=0)
    np.testing.assert_allclose(model.feature_importances_, expected / expected.sum(), atol=1e-6)


SIGNALS = {
    "product": lambda X: X[:, 0] * X[:, 1] + np.abs(X[:, 2]),
    "wave": lambda X: np.sin(5 * X[:, 0]) + X[:, 1] + (X[:, 2] > 0.5),
}


@pytest.mark.parametrize("alpha", ["cv", "noise"])
@pytest.mark.parametrize("signal", SIGNALS)
def test_columns_without_a_linear_signal_are_found(regressor, alpha, signal):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 40))
    model = regressor(alpha=alpha).fit(X, SIGNALS[signal](X) + 0.2 * rng.normal(size=600))
    assert list(model.get_support(indices=True)) == [0, 1, 2]


@pytest.mark.parametrize("kind", ["heavy", "correlated", "binary", "labels"])
def test_pure_noise_selects_nothing(regressor, classifier, kind):
    alarms = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(120, 20)) + (kind == "correlated") * 2 * rng.normal(size=(120, 1))
        X, y = X > 1 if kind == "binary" else X, rng.standard_t(2, size=120)
        model = (
            classifier(alpha="noise").fit(X, y > 0)
            if kind == "labels"
            else regressor(alpha="noise").fit(X, y)
        )
        alarms += model.get_support().any()
    assert alarms <= 3


def test_the_permutation_test_has_its_level(regressor):
    alarms = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        # With selection off, whatever passes the test is fitted, so alpha is below the noise level.
        X, y = rng.normal(size=(30, 3)), rng.normal(size=30)
        model = regressor(alpha="noise", false_alarm=0.3, selection="all", hidden=(), knots=0).fit(X, y)
        alarms += model.best_params_["selection"] != ()
    assert 18 <= alarms <= 42


def test_weights_and_forced_columns_are_no_evidence_for_others(regressor, classifier):
    alarms = np.zeros(3)
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X, labels, noise = rng.integers(3, size=(300, 3)), rng.random(300) < 0.1, rng.normal(size=300)
        models = (
            classifier(alpha="noise", class_weight={True: 10}).fit(X, labels),
            classifier(alpha="noise").fit(X, labels, sample_weight=np.full(300, 20)),
            regressor(alpha="noise", penalty_factor={0: 0}).fit(X, 2 * X[:, 0] + noise),
        )
        alarms += [model.get_support()[1:].any() for model in models]
    assert alarms.max() <= 2


def subjects(seed, count=40, repeats=10):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(count), repeats)
    X = rng.normal(size=(count, 15))[groups] + 0.2 * rng.normal(size=(len(groups), 15))
    return X, rng.permutation(count)[groups] % 2, groups


def test_random_labels_per_subject_select_nothing(classifier):
    assert classifier(alpha="noise").fit(*subjects(0)[:2]).get_support().any()
    fits = [classifier(alpha="noise").fit(X, y, groups=g) for X, y, g in map(subjects, range(20))]
    assert sum(model.get_support().any() for model in fits) <= 2


@pytest.mark.filterwarnings("ignore:the model is a constant")
def test_folds_keep_subjects_whole(classifier):
    X, y, groups = subjects(0)
    by_row, by_subject = (classifier().fit(X, y, groups=g).path_ for g in (None, groups.astype(str)))
    assert by_row.errors[by_row.best] < 0.2 < 0.5 < by_subject.errors[by_subject.best]


def test_a_signal_within_subjects_is_found(regressor):
    X, level, groups = subjects(0)
    y = 0.3 * level + 5 * (X[:, 3] - np.bincount(groups, X[:, 3])[groups] / 10) + X[:, 3]
    assert regressor(alpha="noise").fit(X, y, groups=groups).get_support()[3]


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": "connection"},
        {"penalty": "connection_product"},
        {"penalty": "connection_sum"},
        {"penalty": "node"},
        {"penalty": ["node", "connection", "connection"]},
        {"penalty": "weighted_path"},
        {"penalty": "weighted_path", "architecture": "residual"},
        {"activation": "leaky_relu"},
        {"activation": "tanh"},
        {"standardize": False},
    ],
    ids=str,
)
@pytest.mark.parametrize("alpha", ["cv", "noise"])
def test_every_penalty_tunes_itself(regressor, table, options, alpha):
    X, y = table[0], 100 * (table[1] + np.abs(table[0][:, 2]))
    model = regressor(alpha=alpha, **options).fit(X[:200], y[:200])
    assert model.get_support()[:3].all() and model.score(X[200:], y[200:]) > 0.97


def test_without_selection_alpha_is_the_lassos_effective_noise(regressor, table):
    X, y = table
    model = regressor(alpha="noise", hidden=(), selection=False, knots=False).fit(X, y)
    noise = np.random.default_rng(0).normal(size=(300, 2000)) * 0.3 / y.std()
    expected = np.quantile(np.abs(((X - X.mean(axis=0)) / X.std(axis=0)).T @ noise).max(axis=0) / 300, 0.95)
    assert model.alpha_ == pytest.approx(expected, rel=0.35)
    assert list(model.get_support(indices=True)) == [0, 1]


def test_theory_for_a_plain_network(regressor, table):
    X, y = table
    model = regressor(alpha="theory", penalty="connection", hidden=(4,), noise_level=0.3).fit(X, y)
    r = 2 * 0.3 * np.linalg.norm(np.c_[X, np.ones(300)], axis=0).max() * np.sqrt(2 * np.log(4 * 9 / 0.05))
    assert model.alpha_ == pytest.approx(r / 600)
    fit = solve(X, y, hidden=(4,), r=r, bias=True, intercept=True, random_state=0)
    np.testing.assert_allclose(model.predict(X), fit.network(X)[:, 0], atol=0.05)


@pytest.mark.parametrize("sigma", [0.0, 0.3])
def test_theory_for_a_residual_network_fits_a_constant(regressor, table, sigma):
    X, y = table
    with pytest.warns(UserWarning, match="constant"):
        model = regressor(
            alpha="theory", architecture="residual", penalty="weighted_path", noise_level=sigma
        ).fit(X, y)
    cap, rho = 1 + sigma / np.ptp(y) * np.sqrt(np.log(300)), bounds.rho(9)
    assert 2 * model.alpha_ == pytest.approx(3 * (4 + 2 * cap / (3 * rho)) * cap * rho / np.sqrt(300))
    np.testing.assert_allclose(model.predict(X), y.mean(), atol=0.01)


def test_stability_selection(regressor, table):
    frequencies = stability_selection(regressor(alpha="noise"), *table, n_draws=6)
    assert list(frequencies[:2]) == [1, 1] and frequencies[2:].max() < 0.5


@pytest.mark.parametrize("alpha", ["cv", "noise"])
def test_a_column_dwarfed_by_another_is_kept(regressor, table, alpha):
    X = table[0]
    y = 1000 * X[:, 0] + X[:, 1] + 0.05 * np.random.default_rng(1).normal(size=300)
    model = regressor(alpha=alpha).fit(X, y)
    assert list(model.get_support(indices=True)) == [0, 1] and np.std(model.predict(X) - y) < 0.3


@pytest.mark.parametrize("given", ["offset", "sample_weight"])
def test_an_exposure_that_follows_a_column_raises_no_alarm(regressor, given):
    def selects(seed, effect):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(200, 3))
        exposure = np.exp(1.5 * X[:, 0])
        counts = rng.poisson(2 * exposure * np.exp(effect * X[:, 1]))
        y, values = (counts, np.log(exposure)) if given == "offset" else (counts / exposure, exposure)
        return regressor(alpha="noise", loss="poisson").fit(X, y, **{given: values}).get_support().any()

    assert sum(selects(seed, 0) for seed in range(40)) <= 4 and selects(0, 0.5)
