"""--loss, --exposure, --offset, --weight, --increasing and --decreasing."""

import io
import json
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import normnet


@pytest.fixture
def claims(tmp_path):
    rng, n = np.random.default_rng(0), 500
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 80, n),
            "power": rng.uniform(40, 200, n).round(),
            "region": rng.choice(["north", "south"], n),
            "years": rng.uniform(0.1, 3, n).round(2),
            "w": rng.integers(1, 4, n),
        }
    )
    frame.loc[0, "years"] = frame.loc[1, "w"] = 0
    frame["n"] = rng.poisson(frame["years"] * np.exp(frame["power"] / 100 - frame["age"] / 40))
    frame.to_csv(tmp_path / "claims.csv", index=False)
    return frame


def read(printed):
    return pd.read_csv(io.StringIO(printed.out))


def test_the_model_remembers_the_roles_of_its_columns(cli, claims):
    roles = ["--exposure", "years", "--weight", "w", "--increasing", "power", "--decreasing", "age"]
    result = json.loads(cli("fit", "claims.csv", "-t", "n", *roles, "-o", "m", "--json").out)
    expected = {"exposure": "years", "weight": "w", "increasing": ["power"], "decreasing": ["age"]}
    assert result["loss"] == "poisson" and result["roles"] == expected
    assert result["n_rows"] == len(claims) - 2 and result["n_columns"] == 3
    model = normnet.load("m")
    assert model.monotonic_cst == {"power": 1, "age": -1}
    with np.errstate(divide="ignore"):
        wanted = model.predict(claims, offset=np.log(claims["years"]))

    predicted = read(cli("predict", "m", "claims.csv", "--explain", 1))
    np.testing.assert_allclose(predicted["prediction"], wanted, rtol=1e-6)
    assert predicted["prediction"][0] == predicted["lower"][0] == 0
    assert "Exposure: years." in " ".join(
        cli("inspect", "m", "--sql", "m.sql", "--table", "claims").out.split()
    )
    queried = duckdb.sql(Path("m.sql").read_text()).df()
    for name in ("prediction", "lower", "upper"):
        np.testing.assert_allclose(queried[name], predicted[name], rtol=1e-5)
    assert model.to_sql("claims") == Path("m.sql").read_text().strip()

    claims.rename(columns={"years": "term"}).to_csv("new.csv", index=False, sep=";", decimal=",")
    assert "'years', which the model needs as its exposure" in cli("predict", "m", "new.csv", status=1).err
    renamed = read(cli("predict", "m", "new.csv", "--exposure", "term"))
    np.testing.assert_allclose(renamed["prediction"], wanted, rtol=1e-6)


def test_a_small_model_of_several_quantiles_shows_its_formula(cli, claims):
    cli("fit", "claims.csv", "-t", "power", "--quantile", "0.1,0.9", "--max-weights", 8, "-o", "m")
    assert "y1 = " in cli("inspect", "m").out


def test_several_quantiles_share_one_interval(cli, claims):
    cli("fit", "claims.csv", "-t", "power", "--quantile", "0.9,0.1", "--offset", "age", "-o", "m")
    predicted = read(cli("predict", "m", "claims.csv"))
    assert list(predicted) == ["prediction_1", "prediction_2", "lower", "upper"]
    wanted = normnet.load("m").predict(claims, offset=claims["age"])
    np.testing.assert_allclose(predicted.iloc[:, :2], wanted, rtol=1e-6)


def test_a_model_from_python_needs_its_offset_named(cli, claims):
    X, is_claim = claims[["age", "power"]], claims["n"] > 0
    model = normnet.NormNetClassifier(1e-3, hidden=(), knots=0, selection=False)
    model.fit(X[:300], is_claim[:300], offset=claims["years"][:300])
    model.calibrate(X[300:], is_claim[300:], offset=claims["years"][300:]).save("m")
    assert "name its column with --offset" in cli("predict", "m", "claims.csv", status=1).err
    assert "log link" in cli("predict", "m", "claims.csv", "--exposure", "years", status=1).err
    predicted = read(cli("predict", "m", "claims.csv", "--offset", "years", "--coverage", 0.8))
    wanted = model.predict_proba(X, offset=claims["years"])[:, 1]
    np.testing.assert_allclose(predicted["probability_True"], wanted, rtol=1e-6)


def test_select_does_not_take_the_exposure_for_an_effect(cli, claims):
    claims["n"] = np.random.default_rng(1).poisson(3 * claims["years"])
    claims.assign(months=12 * claims["years"]).to_csv("claims.csv", index=False)
    assert (
        json.loads(cli("select", "claims.csv", "-t", "n", "--exposure", "years", "--json").out)["selected"]
        == []
    )


@pytest.mark.parametrize(
    ("options", "cell", "message"),
    [
        ("--loss poisson", ("n", -1), "row 7: the poisson loss allows no negative"),
        ("--loss gamma", None, "row 2: the gamma loss allows no zero"),
        ("--exposure years", ("years", 0), "row 7: the exposure 'years' is zero, but 'n' is not"),
        ("--exposure years", ("years", -1), "row 7: the exposure 'years' is negative"),
        ("--weight years", ("years", np.nan), "row 7: the weight 'years' is missing"),
        ("--weight region", None, "must hold numbers"),
        ("--offset n", None, "cannot also be the offset"),
        ("--exposure years --loss huber", None, "needs --loss poisson, gamma or tweedie"),
        ("--exposure years --y-range 0 99", None, "use --cap"),
        ("--loss hinge", None, "--loss must be one of squared, huber"),
        ("--loss poisson --task classification", None, "is for a regression"),
        ("--loss gamma --power 1.3", None, "--power is for --loss tweedie"),
        ("--power 3", None, "--power runs from 1"),
        ("--quantile 90", None, "between 0 and 1"),
        ("--increasing region", None, "'region' is a category"),
        ("--increasing powr", None, "no column 'powr'"),
        ("--increasing age --decreasing age", None, "cannot be both"),
        ("--increasing age --drop age", None, "is dropped"),
        ("--increasing age --task classification", None, "need one score"),
    ],
)
def test_bad_roles_are_refused_before_any_fit(cli, claims, quick_fits, options, cell, message):
    claims.loc[5, "n"] = 2
    if cell:
        claims.loc[5, cell[0]] = cell[1]
    claims.to_csv("claims.csv", index=False)
    assert message in cli("fit", "claims.csv", "-t", "n", *options.split(), status=1).err
    assert not quick_fits
