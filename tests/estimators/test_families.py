"""Offsets, the gamma, Tweedie and quantile losses, and monotone constraints, through the whole product."""

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import sklearn
import torch
from sklearn.linear_model import QuantileRegressor, TweedieRegressor
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import normnet
from normnet import NormNetClassifier, NormNetRegressor
from normnet.report import write_report

LINEAR = {"hidden": (), "knots": 0, "selection": False, "random_state": 0}
LOSSES = {
    "squared": {},
    "poisson": {"loss": "poisson"},
    "gamma": {"loss": "gamma"},
    "tweedie": {"loss": "tweedie", "power": 1.3},
    "quantiles": {"loss": "quantile", "quantile": [0.1, 0.5, 0.9]},
}


def draw(loss, n=400, seed=0):
    """A table, a target that suits the loss and depends on a and b, and an offset."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "noise"])
    offset = rng.normal(size=n)
    score = (0.6 * X["a"] - 0.4 * X["b"]).to_numpy() + offset
    if loss == "gamma":
        return X, rng.gamma(4, np.exp(score)), offset
    if loss in ("poisson", "tweedie"):
        return X, rng.poisson(2 * np.exp(score)) * (1 if loss == "poisson" else 37.5), offset
    return X, score + 0.3 * rng.normal(size=n), offset


def exported(model, X, offset=None):
    """The predictions of ONNX, PyTorch and SQL, each as a matrix."""
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    module, extra = model.to_torch(), () if offset is None else (torch.tensor(offset),)
    rows = duckdb.connect().register("t", X.assign(offset=offset)).sql(model.to_sql("t")).df()
    results = [
        session.run(["prediction"], model.onnx_inputs(X, offset))[0],
        module(torch.tensor(X.to_numpy()), *extra).detach().numpy(),
        rows.filter(like="prediction").to_numpy(),
    ]
    return [x.reshape(len(X), -1) for x in results]


@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss_with_an_offset_gets_the_whole_product(loss, regressor, tmp_path):
    (X, y, offset), (new, y_new, new_offset) = draw(loss), draw(loss, seed=1)
    model = regressor(**LOSSES[loss]).fit(X, y, offset=offset)
    predicted = model.predict(new, offset=new_offset)
    assert model.score(new, y_new, offset=new_offset) > model.score(new, y_new, offset=0.0) + 0.2
    middle = model.predict(new, offset=0.0).reshape(len(new), -1).mean(axis=1)
    effect = np.log(middle) if model.predictor_.link == "log" else middle
    assert np.std(effect - (0.6 * new["a"] - 0.4 * new["b"])) < 0.15
    with pytest.raises(ValueError, match="needs `offset=`"):
        model.predict(new)
    for point in map(model.at, range(len(model.path_))):
        if model.predictor_.link == "log":
            assert point.predict(X, offset=offset).sum() == pytest.approx(y.sum(), rel=1e-5)
        elif loss == "quantiles":
            assert (np.diff(point.predict(50 * new, offset=new_offset), axis=1) >= 0).all()

    replay = regressor(**LOSSES[loss], **model.best_params_).fit(X, y, offset=offset)
    np.testing.assert_array_equal(replay.predict(new, offset=new_offset), predicted)
    for result in exported(model, new, new_offset):
        np.testing.assert_allclose(result, predicted.reshape(len(new), -1), rtol=1e-4, atol=1e-4)
    assert "offset" in model.formula()
    e = model.explain(new[:20], offset=new_offset[:20])
    scores = (e.base_values + e.values.sum(axis=1)).reshape(20, -1)
    np.testing.assert_allclose(model.predictor_.response(scores), predicted[:20].reshape(20, -1), atol=1e-6)

    model.calibrate(new, y_new, offset=new_offset).save(tmp_path / "m")
    third, y_third, third_offset = draw(loss, 2000, seed=2)
    low, high = normnet.load(tmp_path / "m").predict_interval(third, offset=third_offset).T
    assert np.mean((low <= y_third) & (y_third <= high)) > 0.85
    if loss == "quantiles":
        with pytest.raises(ValueError, match="several quantiles"):
            model.certify(new, y_new, cap=1, offset=new_offset)
    else:
        assert model.certify(new, y_new, cap=float(y.std()), offset=new_offset).is_informative


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("mode", [{"alpha": "noise"}, {"alpha": 1e-3, "max_weights": 15, "max_features": 2}])
def test_the_other_modes_find_the_columns(loss, mode, regressor):
    X, y, offset = draw(loss)
    model = regressor(**LOSSES[loss], **mode).fit(X.assign(noise=offset), y, offset=offset)
    assert list(model.get_feature_names_out()) == ["a", "b"]
    assert model.n_weights_ <= mode.get("max_weights", np.inf)


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("tweedie", 1.3), ("gamma", 2)])
def test_exact_mode_is_scikit_learns_glm(loss, power):
    X, y, offset = draw(loss)
    ours = NormNetRegressor(0.0, **LINEAR, **LOSSES[loss]).fit(X, y, offset=offset)
    exposure = np.exp(offset)
    theirs = TweedieRegressor(power=power, link="log", alpha=0, tol=1e-10, solver="newton-cholesky")
    theirs.fit(X, y / exposure, sample_weight=exposure ** (2 - power))
    np.testing.assert_allclose(ours.predict(X, offset=0.0), theirs.predict(X), rtol=1e-4)


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_exact_mode_is_quantile_regression():
    X, y, _ = draw("quantiles")
    ours = NormNetRegressor(0.0, loss="quantile", quantile=0.8, **LINEAR).fit(X, y)
    theirs = QuantileRegressor(quantile=0.8, alpha=0).fit(X, y)
    losses = [mean_pinball_loss(y, model.predict(X), alpha=0.8) for model in (ours, theirs)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)


def test_the_report_of_a_tweedie_model_with_an_offset(regressor, tmp_path):
    (X, y, offset), (new, y_new, new_offset) = draw("tweedie"), draw("tweedie", seed=1)
    model = regressor(alpha=1e-3, loss="tweedie", **LINEAR).fit(X, y, offset=offset)
    write_report(model, tmp_path / "r.html", new, y_new, offset=new_offset, train=(X, y, None, None, offset))
    assert "deviance" in (tmp_path / "r.html").read_text("utf-8")


def test_a_zero_exposure_without_a_claim_is_a_removed_row(regressor):
    X, y, offset = draw("poisson")
    y[:50], offset[:50] = 0, -np.inf
    model = regressor(alpha=1e-3, loss="poisson", **LINEAR)
    with_them = model.fit(X, y, offset=offset).predict(X, offset=offset)
    np.testing.assert_array_equal(with_them, model.fit(X[50:], y[50:], offset=offset[50:]).predict(X, offset))
    y[3] = 1
    with pytest.raises(ValueError, match=r"row 3 .* zero exposure"):
        model.fit(X, y, offset=offset)


def test_an_exposure_in_place_of_its_logarithm_is_refused(regressor):
    X, y, offset = draw("poisson")
    with pytest.raises(ValueError, match="logarithm of the exposure"):
        regressor(loss="poisson").fit(X, y, offset=365 * np.exp(offset))


def test_searches_scorers_and_stability_selection_get_the_offset(regressor):
    X, y, offset = draw("poisson")
    search = GridSearchCV(regressor(loss="poisson", **LINEAR), {"alpha": [1e-3, 0.3]}, cv=2)
    with sklearn.config_context(enable_metadata_routing=True):
        assert search.fit(X, y, offset=offset).best_params_ == {"alpha": 1e-3}
        pipeline = make_pipeline("passthrough", search.best_estimator_)
        assert cross_val_score(pipeline, X, y, cv=2, params={"offset": offset}).min() > 0.5
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        search.set_params(error_score="raise").fit(X, y, offset=offset)
    scored = regressor(loss="poisson", hidden=(), scoring="neg_mean_poisson_deviance")
    assert scored.fit(X, y, offset=offset).path_.errors.min() < 1.3  # without the offset it is above 3
    labels = NormNetClassifier(hidden=(), scoring="roc_auc", random_state=0).fit(X, y > 2, offset=2 * offset)
    assert labels.score(X, y > 2, offset=2 * offset) > 0.8
    model = regressor(alpha="noise", loss="poisson", hidden=())
    shares = normnet.stability_selection(model, X.assign(noise=offset), y, offset=offset, n_draws=2)
    assert shares.tolist() == [1, 1, 0]


SHAPES = [
    {},
    {"alpha": "noise"},
    {"max_weights": 30},
    {"loss": "gamma", "activation": "leaky_relu"},
    {"loss": "quantile", "hidden": (8, 8, 8), "activation": "tanh", "alpha": 1e-4},
    {"architecture": "residual", "penalty": "weighted_path", "alpha": 1e-4},
    {"hidden": (), "knots": 0, "selection": False, "standardize": False, "alpha": 0.0},
    *({"penalty": x, "alpha": 1e-4, "hidden": (12, 6)} for x in ("connection", "connection_sum", "node")),
    {"penalty": "connection_product", "alpha": 1e-5, "hidden": (12,)},
    *({"penalty": x, "alpha": 1e-4, "hidden": (12, 6)} for x in ("spectral", "variational")),
]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_constraint_holds_for_every_row_against_the_data(shape):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 3)), columns=["a", "b", "c"])
    y = np.exp(0.5 * (X["a"] + np.sin(3 * X["a"]) - X["b"] * X["c"] - np.abs(X["b"] + 1))).to_numpy()
    X.loc[:3, "a"], X.loc[4:20, "b"] = 500, np.nan
    model = NormNetRegressor(monotonic_cst={"a": 1, "b": -1}, random_state=0, **shape).fit(X, y)
    rows = pd.DataFrame(rng.standard_cauchy((2000, 3)), columns=X.columns)
    higher = rows + rng.lognormal(-1, 3, (2000, 3)) * [1, -1, 0] * rng.integers(2, size=(2000, 3))
    for point in map(model.at, range(len(model.path_))):
        before = point.predict(rows)
        assert (point.predict(higher) >= before - 1e-9 * (1 + np.abs(before))).all()
    if not shape:
        for before, after in zip(exported(model, rows), exported(model, higher), strict=True):
            assert (after >= before - 1e-4 * (1 + np.abs(before))).all()


def test_a_constrained_column_still_interacts(classifier, regressor):
    X = np.random.default_rng(0).uniform(-1, 1, (1500, 2))
    y = X[:, 0] * np.abs(X[:, 1])  # no additive model has an R² above 0.75
    assert regressor(monotonic_cst=[1, 0]).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.95
    model = classifier(monotonic_cst=[1, 0]).fit(X, np.sin(4 * X[:, 0]) > X[:, 1])
    assert (model.predict_proba(X + np.array([0.1, 0])) - model.predict_proba(X))[:, 1].min() >= -1e-12


@pytest.mark.parametrize(
    ("parameters", "y", "message"),
    [
        ({"loss": "poisson"}, [1, -2, 3, 4], "holds -2"),
        ({"loss": "gamma"}, [1, 0, 3, 4], "needs y > 0"),
        ({"loss": "tweedie", "power": 2.5}, None, "power must be from 1"),
        ({"loss": "quantile", "quantile": [0.9, 0.1]}, None, "increasing list"),
        ({"loss": "quantile"}, np.ones((4, 2)), "one target"),
        ({"monotonic_cst": {"town": 1}}, None, "a category"),
        ({"monotonic_cst": {"are": 1}}, None, "did you mean 'area'"),
        ({"monotonic_cst": {"area": 2}}, None, "must be 1"),
        ({"monotonic_cst": [1]}, None, "each of 2 columns"),
        ({"monotonic_cst": [1, 0]}, np.ones((4, 2)), "one score"),
        ({"monotonic_cst": [1, 0], "alpha": "theory", "noise_level": 1}, None, "no theorem"),
    ],
)
def test_bad_input_is_refused(parameters, y, message):
    X = {"area": [1, 2, 3, 4], "town": ["a", "b", "a", "b"]}
    with pytest.raises(ValueError, match=message):
        NormNetRegressor(**parameters).fit(X, [1, 2, 3, 4] if y is None else y)


def costs_that_level_off(n, seed):
    """A long-tailed column whose effect a straight line overshoots by far, gamma costs, and their means."""
    rng = np.random.default_rng(seed)
    x = rng.lognormal(3, 1, n).round() * (rng.random(n) < 0.3)
    x[:2] = 600, 1800
    mean = np.exp(0.8 * np.log1p(x.clip(max=100)))
    return x[:, None], rng.gamma(2, mean / 2), mean


@pytest.mark.parametrize("seed", range(4))
def test_a_far_value_gets_a_plausible_cost(regressor, seed):
    X, y, mean = costs_that_level_off(5000, seed)
    predicted = regressor(loss="gamma", hidden=()).fit(X, y).predict(X)
    assert (predicted / mean).max() < 10
    assert np.median(predicted / mean) == pytest.approx(1, abs=0.1)


def test_rows_that_a_line_overshoots_do_not_drag_the_other_costs_down(regressor):
    X, y, _ = costs_that_level_off(2000, 0)
    predicted = regressor(loss="gamma", hidden=(), knots=0, alpha=1e-4).fit(X, y).predict(X)
    assert predicted.sum() > 2 * y.sum()
    assert np.mean(y / predicted) == pytest.approx(1, abs=0.11)  # it is 1 at the least deviance
