"""An unpenalised linear model's effects, against statsmodels and lifelines."""

import lifelines
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit

from normnet import NormNetClassifier, NormNetRegressor, NormNetSurvival

N, LINEAR = 300, {"hidden": (), "alpha": 0}
rng = np.random.default_rng(0)
X = pd.DataFrame({"age": rng.normal(50, 10, N), "idle": rng.lognormal(size=N)})
X["zone"] = rng.choice(["a", "b", "c"], N, p=[0.5, 0.3, 0.2])
DESIGN = pd.get_dummies(X, drop_first=True, dtype=float)
SCORE = (DESIGN @ [0.03, 0, 0.5, -0.4]).to_numpy() - 1.5
OFFSET, WEIGHTS, GROUPS = rng.normal(0, 0.5, N), rng.uniform(0.2, 3, N), rng.integers(0, 25, N)
UNIT_STEPS = {"at": {"age": [41], "idle": [2]}, "reference": {"age": 40, "idle": 1}}
DESIGNS = {"plain": {}, "weights": {"sample_weight": WEIGHTS}, "groups": {"groups": GROUPS}}
DESIGNS["both"] = DESIGNS["weights"] | DESIGNS["groups"]
# Each kind's estimator, its target, its offset, and its family in statsmodels.
KINDS = {
    "logistic": (NormNetClassifier(), 1 * (rng.random(N) < expit(SCORE)), None, "Binomial"),
    "poisson": (NormNetRegressor(loss="poisson"), rng.poisson(np.exp(SCORE + OFFSET)), OFFSET, "Poisson"),
    "gamma": (NormNetRegressor(loss="gamma"), rng.gamma(2, 500 * np.exp(SCORE)), None, "Gamma"),
}


def coefficients(model, y, level=0.95, **given):
    """The effect and the interval of one unit of each column of DESIGN, checked against the model's own."""
    table = model.set_params(**LINEAR).fit(X, y, **given).effects(X, y, level=level, **UNIT_STEPS, **given)
    found = np.array([(*row[3:6], own) for row, own in zip(table.rows, table.model_effects, strict=True)])
    found = found[found[:, 1] < found[:, 2]]
    np.testing.assert_allclose(found[:, 3], found[:, 0], atol=2e-4)
    return found[:, :3]


def expected(model, design, level=0.95, **options):
    """statsmodels' estimates and intervals. For its sandwich, a weighted row is a cluster of its own."""
    if design:
        clusters = {"groups": design.get("groups", np.arange(N)), "df_correction": "groups" in design}
        options |= {"cov_type": "cluster", "cov_kwds": clusters, "use_t": True}
    fit = model.fit(**options)
    return np.column_stack([fit.params, fit.conf_int(1 - level)])[1:]


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_least_squares(design):
    y = 1000 * (SCORE + np.random.default_rng(1).normal(size=N))
    theirs = expected(sm.WLS(y, sm.add_constant(DESIGN), design.get("sample_weight", 1.0)), design, 0.9)
    np.testing.assert_allclose(coefficients(NormNetRegressor(), y, 0.9, **design), theirs, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
@pytest.mark.parametrize("kind", KINDS)
def test_generalised_linear_models(kind, design):
    model, y, offset, name = KINDS[kind]
    family = getattr(sm.families, name)(*[sm.families.links.Log()] * (name == "Gamma"))
    glm = sm.GLM(y, sm.add_constant(DESIGN), family, offset, var_weights=design.get("sample_weight"))
    theirs = expected(glm, design, tol=1e-12)
    np.testing.assert_allclose(coefficients(model, y, offset=offset, **design), theirs, atol=1e-6)


@pytest.mark.parametrize("design", [{}, DESIGNS["groups"]], ids=["plain", "groups"])
def test_three_classes(design):
    y = np.digitize(SCORE + np.random.default_rng(3).logistic(size=N), [-0.7, 0.7])
    fit = sm.MNLogit(y, sm.add_constant(DESIGN).to_numpy()).fit(disp=0)
    half = stats.norm.ppf(0.975) * fit.bse.T.ravel()
    if design:
        sums = pd.DataFrame(fit.model.score_obs(fit.params.T.ravel())).groupby(GROUPS).sum().to_numpy()
        variances = np.square(sums @ fit.cov_params()).sum(axis=0) * 25 / 24 * (N - 1) / (N - 10)
        half = stats.t.ppf(0.975, 24) * np.sqrt(variances)
    theirs = fit.params.T.reshape(2, 5, 1) + half.reshape(2, 5, 1) * [0, -1, 1]
    by_column = [theirs[k, j] for column in ([1], [2], [3, 4]) for k in (0, 1) for j in column]
    np.testing.assert_allclose(coefficients(NormNetClassifier(), y, **design), by_column, atol=1e-6)


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_cox(design):
    draws = np.random.default_rng(2)
    death, end = draws.exponential(np.exp(-SCORE)), draws.exponential(2, N)
    y = pd.DataFrame({"time": np.minimum(death, end), "event": death < end})
    if not design:  # lifelines' sandwich ignores ties, so only its usual variance is tried with them
        y["time"] = np.ceil(5 * y.time)
    columns = {"weights_col": "sample_weight", "cluster_col": "groups"}
    options = {option: name for option, name in columns.items() if name in design}
    fit = lifelines.CoxPHFitter().fit(
        DESIGN.assign(**y, **design),
        "time",
        "event",
        robust=bool(design),
        fit_options={"precision": 1e-12},
        **options,
    )
    half = stats.norm.ppf(0.975) * fit.standard_errors_
    if design:  # lifelines has no correction for a small sample
        units = 25 if "groups" in design else N
        freedom = units - 1 if "groups" in design else N - 4
        half = (
            stats.t.ppf(0.975, freedom)
            * fit.standard_errors_
            * np.sqrt(units / (units - 1) * (N - 1) / (N - 4))
        )
    theirs = np.column_stack([fit.params_, fit.params_ - half, fit.params_ + half])
    np.testing.assert_allclose(coefficients(NormNetSurvival(), y, **design), theirs, atol=1e-4)
