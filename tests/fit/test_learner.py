"""What the default learner promises, on tables whose truth is known."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance, root_mean_squared_error
from sklearn.neural_network import MLPRegressor

from normnet import NormNetClassifier, NormNetRegressor, NormNetSurvival
from normnet.fit import policy


def regressor(**parameters):
    return NormNetRegressor(random_state=0, **parameters)


def interacting(seed, n):
    """A few of ten columns matter, each less than the one before."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 10))
    y = 2 * np.abs(X[:, 0]) + X[:, 1] * X[:, 2] + np.sin(2 * X[:, 3]) + 0.5 * X[:, 4] + 0.3 * X[:, 5]
    return X, y + 0.3 * rng.normal(size=n)


TRAIN, NEW = interacting(0, 800), interacting(1, 4000)


def error(model):
    return root_mean_squared_error(NEW[1], model.predict(NEW[0]))


@pytest.fixture(scope="module")
def model():
    return regressor().fit(*TRAIN)


def test_the_path_halves_down_to_a_few_weights(model):
    path = model.path_
    ratios = path.n_weights[path.best + 1 :] / path.n_weights[path.best : -1]
    assert (np.diff(path.n_weights) < 0).all() and path.n_weights[-1] <= 20
    assert 0.4 < np.median(ratios) < 0.6 and ratios.min() > 0.25
    assert path.n_features[-1] < path.n_features[0]
    assert path.errors[path.best] < 1.02 * path.errors.min()


def test_the_paths_errors_track_those_on_new_rows(model):
    assert model.path_.errors == pytest.approx(
        [error(model.at(i)) for i in range(len(model.path_))], rel=0.25
    )


def test_a_point_of_the_path_is_as_good_as_max_weights(model):
    point = model.at(int(np.abs(model.path_.n_weights - 60).argmin()))
    assert error(point) == pytest.approx(error(regressor(max_weights=point.n_weights_).fit(*TRAIN)), rel=0.1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_thirty_weights_beat_a_dense_network_of_as_many():
    small = regressor(max_weights=30).fit(*TRAIN)
    dense = [MLPRegressor(hidden_layer_sizes=3, solver="lbfgs", random_state=k).fit(*TRAIN) for k in range(3)]
    assert small.n_weights_ <= 30 and error(small) < min(map(error, dense))  # those have 37


def test_any_point_replays_from_json(model):
    point = model.at(-2)
    again = NormNetRegressor(**json.loads(json.dumps(point.best_params_))).fit(*TRAIN)
    assert np.array_equal(again.predict(NEW[0]), point.predict(NEW[0]))


def test_the_plan_of_an_earlier_release_is_refused_with_the_way_forward():
    with pytest.raises(ValueError, match="fit again"):
        regressor(alpha=0.01, training={"members": [{"kind": "additive"}], "seed": 0}).fit(*TRAIN)


def test_the_saved_model_holds_no_training_row(model, tmp_path):
    model.save(tmp_path / "model.normnet")
    saved = (tmp_path / "model.normnet").read_bytes()
    held = [[x.tobytes() in saved or np.float32(x).tobytes() in saved for x in row] for row in TRAIN[0][:200]]
    assert np.sum(held, axis=1).max() <= 2  # a knot or the end of a range is some row's value


@pytest.mark.parametrize("effort", [0, -1, np.inf, np.nan, "high", None])
def test_effort_must_be_a_positive_number(effort):
    with pytest.raises(ValueError, match="effort"):
        regressor(effort=effort).fit(*TRAIN)


def test_little_effort_gives_a_rougher_model(model):
    assert error(model) < error(regressor(effort=0.02).fit(*TRAIN)) < 0.6 * NEW[1].std()


def test_best_params_carry_the_effort(rng):
    X = rng.normal(size=(150, 2))
    y = np.sin(2 * X[:, 0] * X[:, 1])
    fitted = regressor(effort=3).fit(X, y)
    assert np.array_equal(NormNetRegressor(**fitted.best_params_).fit(X, y).predict(X), fitted.predict(X))


def test_a_trend_outlasts_the_pruning(rng):
    X = rng.normal(size=(300, 3))
    fitted = regressor().fit(X, X @ [1, 2, 0] + 0.3 * rng.normal(size=300))
    assert fitted.predict([[6, 0, 0], [-6, 0, 0], [0, -6, 0]]) == pytest.approx([6, -6, -12], rel=0.1)


def test_a_very_skewed_column_is_pruned_gracefully(rng):
    X = np.column_stack([rng.lognormal(0, 3, 400), rng.normal(size=400)])
    y = np.log(X[:, 0]) / 3 + X[:, 1] + 0.2 * rng.normal(size=400)
    fitted = regressor(hidden=()).fit(X, y)
    assert min(fitted.at(i).score(X, y) for i in range(len(fitted.path_))) > 0.4


def test_a_faint_but_sure_factor_is_kept():
    for seed in range(4):
        rng, n = np.random.default_rng(seed), 12_000
        region = rng.integers(4, size=(n, 4))
        X = pd.DataFrame(np.array(list("nesw"))[region], columns=list("abcd"))
        rate = 0.2 * np.exp(0.29 * (region[:, 2] < 2))  # seven and a half standard errors
        fitted = regressor(loss="poisson", hidden=()).fit(X, rng.poisson(rate))
        assert "c" in fitted.get_feature_names_out()


@pytest.mark.filterwarnings("ignore:the model is a constant")
def test_noise_seldom_keeps_a_column(rng):
    tables = [(rng.exponential(size=(150, 20)), rng.normal(size=150)) for _ in range(6)]
    assert sum(regressor().fit(*table).get_support().sum() for table in tables) <= 4


def test_rare_heavy_claims_are_fitted_about_as_well_as_by_their_true_glm(rng):
    X = rng.normal(size=(23_000, 8))
    mean = np.exp(1.2 * (X[:, 0] > 0) + 0.6 * X[:, 1])
    y = (rng.random(len(X)) < 0.04 * mean) * rng.lognormal(6, 1, len(X))
    true = np.column_stack([X[:, 0] > 0, X[:, 1]])
    own = regressor(loss="tweedie").fit(X[:3000], y[:3000]).predict(X[3000:])
    glm = TweedieRegressor(power=1.5, alpha=0).fit(true[:3000], y[:3000]).predict(true[3000:])
    own, glm, flat = (mean_tweedie_deviance(y[3000:], x, power=1.5) for x in (own, glm, 0 * glm + y.mean()))
    assert own < (glm + flat) / 2


def test_a_region_without_events_keeps_a_rate_that_the_rows_can_show(rng):
    X = rng.uniform(size=(120, 2))
    y = (X[:, 0] > 0.2) * rng.gamma(8, 500, 120)
    predicted = regressor(loss="tweedie").fit(X, y).predict(X)
    assert np.median(predicted[X[:, 0] < 0.15]) < 0.1 * y.mean()
    assert predicted.min() >= y[y > 0].min() / len(y)


def test_a_cell_whose_rare_claims_were_not_seen_is_not_priced_near_zero(rng):
    zone = np.repeat(list("abc"), 200)
    y = (zone != "a") * (rng.random(600) < 0.1) * rng.gamma(2, 500, 600)
    predicted = regressor(loss="tweedie").fit(zone[:, None], y).predict(zone[:, None])
    one_claim = y[y > 0].mean() / 200
    assert one_claim / 2 < predicted[0] < 4 * one_claim
    assert predicted.sum() == pytest.approx(y.sum())


def test_large_counts_elsewhere_do_not_lift_a_cell_of_zeros(rng):
    is_open = np.arange(140) % 7 > 0
    y = is_open * rng.poisson(500, 140)
    assert regressor(loss="poisson").fit(is_open[:, None], y).predict([[False]])[0] < 3


@pytest.mark.parametrize(
    "y",
    [
        [2018, 666, 276, 101, 43, 18, 6, 0, 1, 0, 0, 2],
        [101_359, 41_294, 11_826, 6324, 1561, 631, 149, 71, 28, 10, 4, 0, 0, 0],
    ],
)
def test_the_noise_of_large_counts_does_not_lift_the_end_of_a_short_decay(y):
    X = np.arange(len(y))[:, None]
    assert regressor(loss="poisson").fit(X, y).predict(X)[-1] < 3


@pytest.mark.filterwarnings("ignore:the model is a constant")
def test_a_doubtful_model_is_shrunk_so_far_that_it_does_little_harm():
    rng = np.random.default_rng(13)  # a draw of pure noise on which tuning gains by chance
    X, y = rng.normal(size=(300, 30)), rng.normal(size=300)
    assert NormNetRegressor(random_state=13).fit(X, y).predict(rng.normal(size=(2000, 30))).std() < 0.17


@pytest.mark.parametrize("cuts", [[0.5], [-0.6, 0.2, 1]])
def test_no_probability_is_beyond_the_evidence(rng, cuts):
    X = rng.normal(size=(3400, 3))
    fitted = NormNetClassifier(random_state=0).fit(X[:400], np.digitize(X[:400, 0] - X[:400, 1], cuts))
    assert fitted.predict_proba(X[400:]).min() > 1e-9
    assert fitted.score(X[400:], np.digitize(X[400:, 0] - X[400:, 1], cuts)) > 0.95


def test_a_sparse_matrix_gets_curves(rng):
    X = sparse.random_array((2500, 40), density=0.1, format="csr", rng=rng)
    truth = np.sin(9 * X[:, :3].toarray()).sum(axis=1)
    fitted = regressor().fit(X[:1500], truth[:1500] + 0.1 * rng.normal(size=1500))
    assert root_mean_squared_error(truth[1500:], fitted.predict(X[1500:])) < 0.2 * truth.std()


@pytest.mark.parametrize("kind", ["counts", "survival"])
def test_a_long_table_is_tried_on_a_sample_and_fitted_whole(rng, monkeypatch, kind):
    monkeypatch.setattr(policy, "TRIAL_ROWS", 200)
    X, offset = rng.normal(size=(3000, 3)), rng.normal(size=3000) / 2
    score = X[:, 0] / 2 + np.abs(X[:, 1]) / 2
    if kind == "counts":
        model = NormNetRegressor(loss="poisson", random_state=0)
        found = np.log(
            model.fit(X, rng.poisson(np.exp(1 + offset + score)), offset=offset).predict(X, offset=0)
        )
    else:
        y = {"time": rng.exponential(np.exp(-score)), "event": rng.random(3000) < 0.8}
        found = NormNetSurvival(random_state=0).fit(X, y).predict(X)
    assert np.std(found - score) < 0.1


@pytest.mark.parametrize("seed", range(3))
def test_ten_columns_among_thousands_are_found_and_their_error_is_not_flattered(seed):
    rng = np.random.default_rng(seed)
    signal, X = rng.normal(size=1200), rng.normal(size=(1200, 2000))
    X[:, :10] += 0.7 * signal[:, None]
    y = signal + 0.3 * rng.normal(size=1200)
    model = NormNetRegressor(random_state=0).fit(X[:200], y[:200])
    support = model.get_support(indices=True)
    assert np.sum(support < 10) >= 9 and len(support) <= 15
    error = np.sqrt(np.mean((model.predict(X[200:]) - y[200:]) ** 2))
    assert model.path_.errors[model.path_.best] == pytest.approx(error, rel=0.15)


@pytest.mark.parametrize("heavy", [1e3, 1e5])
def test_one_very_precise_row_does_not_mute_the_others(rng, heavy):
    X, weights = rng.normal(size=(1500, 6)), np.append(heavy, np.ones(499))
    truth = X[:, :3].sum(axis=1)
    y = truth[:500] + rng.normal(size=500) / np.sqrt(weights)
    model = regressor().fit(X[:500], y, sample_weight=weights)
    assert root_mean_squared_error(truth[500:], model.predict(X[500:])) < 0.3


def test_columns_that_vary_within_a_few_groups_are_selected(rng):
    X = rng.normal(size=(1000, 20))
    y = X[:, 0] * X[:, 1] + 0.5 * rng.normal(size=1000)
    assert regressor().fit(X, y, groups=np.arange(1000) % 5).get_support(indices=True).tolist() == [0, 1]


def test_scoring_does_not_use_columns_that_the_held_out_rows_chose(rng):
    X = rng.normal(size=(2100, 1000))
    y = 0.3 * X[:, :30].sum(axis=1) + 1.5 * X[:, 30] + rng.normal(size=2100)
    model = regressor(max_features=20, scoring="neg_root_mean_squared_error").fit(X[:100], y[:100])
    assert model.path_.errors.min() > 0.82 * root_mean_squared_error(y[100:], model.predict(X[100:]))


def test_small_students_of_a_confident_teacher_are_refitted(rng):
    X = rng.normal(size=(3600, 6))
    y = np.digitize(X[:, 0], np.linspace(-1.5, 1.5, 5))
    model = NormNetClassifier(random_state=0).fit(X[:600], y[:600])
    smallest = model.at(-1).predict_proba(X[600:])[np.arange(3000), y[600:]]
    assert max(-np.log(smallest).mean(), model.path_.errors.max()) < 1.1 * np.log(6)
