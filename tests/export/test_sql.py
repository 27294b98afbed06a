"""The query gives what `predict` gives, on real engines."""

import sqlite3
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from normnet import NormNetRegressor, PlainNetwork, Predictor
from normnet.certify import calibrate
from normnet.export import to_sql
from normnet.model import Column, Features

pytestmark = pytest.mark.filterwarnings("ignore:column .* has unseen levels")

ODD = ["it's", 'say "hi"', "a\\", "{0}", "x'); DROP TABLE t; --", "/* é\n", "%s ? :a $1", "[1]`"]


def categories(counts):
    """A linear model with a column of each count of levels."""
    columns = tuple(Column(f"c{j}", j, "category", tuple(map(str, range(n)))) for j, n in enumerate(counts))
    features = Features.join(
        [Features.of([j] * n, level=np.arange(n), fill=0.5) for j, n in enumerate(counts)]
    )
    weights = np.random.default_rng(0).normal(size=len(features))
    return Predictor(columns, features, PlainNetwork([weights]), len(columns), by_name=True)


def test_raw_columns_give_the_same_answers(predictor, table, answer, dialect, run_sql):
    results = run_sql(to_sql(predictor, "t", keep=["unused"], dialect=dialect), table)
    assert results.pop("unused").fillna("").tolist() == table["unused"].fillna("").tolist()
    if predictor.classes is not None:
        assert results.pop("prediction").tolist() == predictor.predict(table).tolist()
        assert list(results) == [f"probability_{label}" for label in predictor.classes]
    assert_allclose(results, answer(predictor, table).reshape(results.shape), 1e-11, 1e-11)


@pytest.mark.parametrize(("output", "n_rows"), [("one", 400), ("several", 400), ("one", 5)])
def test_intervals_match_the_calibration(build, table, dialect, run_sql, output, n_rows):
    predictor, rng = build("relu", output), np.random.default_rng(0)
    exact = predictor.predict(table)
    noise = (rng.normal(size=exact.T.shape) * np.exp(table["prediction"].fillna(0).to_numpy())).T
    calibration = calibrate(predictor, table[:n_rows], (exact + noise)[:n_rows])
    results = run_sql(to_sql(predictor, "t", dialect=dialect, calibration=calibration, coverage=0.88), table)
    ends = np.stack([results.filter(like="lower"), results.filter(like="upper")], -1)
    assert_allclose(ends, calibration.predict_interval(table, 0.88).reshape(ends.shape), 1e-11, 1e-9)


@pytest.mark.parametrize("coverage", [0.3, 0.999])
def test_prediction_sets_match_the_calibration(build, table, dialect, run_sql, coverage):
    predictor = build(output="labels")
    calibration = calibrate(predictor, table[:200], np.random.default_rng(0).choice(predictor.classes, 200))
    query = to_sql(predictor, "t", dialect=dialect, calibration=calibration, coverage=coverage)
    flags = run_sql(query, table[200:])[["in_set_a", "in_set_b", "in_set_ç"]]
    assert np.array_equal(flags.astype(bool), calibration.predict_set(table[200:], coverage))


@pytest.mark.parametrize("copies", [1, 3], ids=["cases", "join"])
def test_names_and_labels_stay_text(dialect, run_sql, copies):
    levels = tuple(text * k for text in ODD for k in range(1, copies + 1))
    columns = tuple(Column(name, j, "category", levels) for j, name in enumerate(ODD[:4]))
    features = Features.of(np.arange(4).repeat(len(levels)), level=np.tile(np.arange(len(levels)), 4))
    rng = np.random.default_rng(0)
    network = PlainNetwork([rng.normal(size=(3, len(features)))])
    predictor = Predictor(columns, features, network, 4, True, "softmax", classes=np.array(ODD[2:5]))
    frame = pd.DataFrame({name: rng.choice(levels, 50) for name in [*ODD, "Prediction", "v1"]})
    for name in ("a.b' --", "normnet_0"):
        results = run_sql(to_sql(predictor, name, keep=list(frame), dialect=dialect), frame, name)
        assert results[list(frame)].to_numpy().tolist() == frame.to_numpy().tolist()
        assert results["prediction_"].tolist() == predictor.predict(frame).tolist()


def test_many_levels_are_joined_and_keep_the_rows_in_order(dialect, run_sql):
    predictor, rng = categories([3000, 20]), np.random.default_rng(1)
    frame = pd.DataFrame({"c0": rng.integers(0, 3100, 5000), "c1": rng.choice([3, 7, 99, np.nan], 5000)})
    query = to_sql(predictor, "t", dialect=dialect)
    assert query.count("LEFT JOIN") == 2
    assert_allclose(run_sql(query, frame)["prediction"], predictor.predict(frame))


def test_an_estimator_reads_every_type(dialect, run_sql):
    rng, n = np.random.default_rng(0), 300
    times = pd.to_datetime(rng.integers(-400, 400, n) * 6, unit="h")
    frame = pd.DataFrame(
        {
            "count": rng.integers(0, 50, n),
            "flag": rng.random(n) < 0.5,
            "declared": pd.Categorical(rng.random(n) < 0.5),
            "time": times,
            "zoned": times[::-1].tz_localize("UTC").tz_convert("Asia/Tokyo"),
        }
    )
    columns = (
        Column("count", 0),
        Column("flag", 1),
        Column("declared", 2, "category", ("False", "True")),
        Column("time", 3, "date"),
        Column("zoned", 4, "date"),
    )
    features = Features.of(range(5), level=[-1, -1, 1, -1, -1], period=[0, 0, 0, 86_400, 86_400])
    model = NormNetRegressor()
    model.predictor_ = Predictor(columns, features, PlainNetwork([[1, 2, 3, 4, 5]]), 5, by_name=True)
    results = run_sql(model.to_sql("t", dialect=dialect), frame)
    assert_allclose(results["prediction"], model.predict(frame), atol=1e-7)


def test_a_number_that_stands_for_a_gap_is_one(dialect, run_sql):
    column = Column("x", 0, gaps=("-999", "unknown"))
    predictor = Predictor((column,), Features.of([0], fill=5), PlainNetwork([[[2]]]), 1, by_name=True)
    frame = pd.DataFrame({"x": [1, -999, np.nan]})
    results = run_sql(to_sql(predictor, "t", dialect=dialect), frame)
    assert results["prediction"].tolist() == predictor.predict(frame).tolist() == [2, 10, 10]


def test_a_row_without_its_offset_gets_no_prediction(dialect, run_sql):
    predictor = Predictor.of_network(PlainNetwork([[[0.0]]]), link="log", has_offset=True)
    frame = pd.DataFrame({"x0": 1, "offset": [0, np.nan, -np.inf]})
    assert_allclose(run_sql(to_sql(predictor, "t", dialect=dialect), frame)["prediction"], [1, np.nan, 0])


def test_long_sums_and_many_classes_fit_the_engines_limits(dialect, run_sql):
    rng = np.random.default_rng(0)
    network = PlainNetwork([rng.normal(size=(1, 1100)), rng.normal(size=(130, 1))])
    predictor = Predictor.of_network(network, link="softmax", classes=np.arange(130))
    X = rng.random((5, 1100)) < 0.5
    results = run_sql(to_sql(predictor, "t", dialect=dialect), pd.DataFrame(X).add_prefix("x"))
    assert_allclose(results.iloc[:, 1:], predictor.predict_proba(X), atol=1e-12)


def test_sqlite_reads_no_word_as_zero_and_no_absent_column_as_a_word():
    predictor = Predictor.of_network(PlainNetwork([[[1.0]]]))
    query = to_sql(replace(predictor, features=Features.of([0], fill=7)), "t", dialect="sqlite")
    cursor = sqlite3.connect(":memory:").execute("CREATE TABLE t(x0)")
    cursor.execute("INSERT INTO t VALUES ('1.5'), (''), (NULL)")
    assert cursor.execute(query).fetchall() == [(1.5,), (7,), (7,)]
    cursor.execute("INSERT INTO t VALUES ('Mar-2018')")
    with pytest.raises(sqlite3.OperationalError, match="expected a number, not Mar-2018"):
        cursor.execute(query).fetchall()
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        cursor.execute("ALTER TABLE t RENAME x0 TO other").execute(query)
    cursor.connection.close()


@pytest.mark.parametrize("text", ["2020", "12:30", "now", "01/02/03"])
def test_other_text_is_not_taken_for_a_date(dialect, run_sql, text):
    predictor = replace(Predictor.of_network(PlainNetwork([[[1.0]]])), columns=(Column("x0", 0, "date"),))
    with pytest.raises(Exception, match=f"expected an ISO 8601 date, not {text}"):
        run_sql(to_sql(predictor, "t", dialect=dialect), pd.DataFrame({"x0": ["2020-01-01", text]}))


@pytest.mark.parametrize("n_levels", [4, 40], ids=["cases", "join"])
def test_a_collation_joins_no_labels(dialect, database, run_sql, n_levels):
    levels = tuple(f"{case}{k}" for k in range(n_levels // 2) for case in ("Ab", "AB"))
    predictor = replace(categories([n_levels]), columns=(Column("c0", 0, "category", levels),))
    if dialect == "postgres":
        database.execute(
            "CREATE COLLATION nocase (provider=icu, locale='und-u-ks-level2', deterministic=false)"
        )
    database.execute("CREATE TABLE t (c0 TEXT COLLATE NOCASE)")
    database.execute("INSERT INTO t VALUES " + ", ".join(f"('{level}')" for level in levels))
    assert_allclose(
        run_sql(to_sql(predictor, "t", dialect=dialect))["prediction"], predictor.predict({"c0": levels})
    )


def test_long_class_labels_get_names_of_their_own(dialect, run_sql):
    classes = np.array(["é" * 40 + end for end in "abc"])
    predictor = Predictor.of_network(PlainNetwork([[[1], [2], [3]]]), link="softmax", classes=classes)
    results = run_sql(to_sql(predictor, "t", dialect=dialect), pd.DataFrame({"x0": [1.0]}))
    assert results.columns.is_unique and results["prediction"][0] == classes[2]
    assert_allclose(results.iloc[:, 1:], predictor.predict_proba([[1]]))
    with pytest.raises(ValueError, match="postgres cannot tell the columns"):
        to_sql(predictor, "t", keep=classes.tolist(), dialect="postgres")


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_a_deep_chain_of_units_can_be_parsed(dialect, run_sql, activation):
    predictor = Predictor.of_network(PlainNetwork([[[1.1]]] * 40, [[0.1]] * 40, activation))
    results = run_sql(to_sql(predictor, "t", dialect=dialect), pd.DataFrame({"x0": [-1, 0.5]}))
    assert_allclose(results["prediction"], predictor.predict([[-1], [0.5]]))


def test_a_model_past_an_engines_limits_is_refused():
    with pytest.raises(ValueError, match=r"1,700 values in one step, but postgres allows 1,600.*max_weights"):
        to_sql(Predictor.of_network(PlainNetwork([np.ones(1700)])), "t", dialect="postgres")
    with pytest.raises(ValueError, match=r"64 joins.*max_weights"):
        to_sql(categories([20] * 64), "t", dialect="sqlite")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"dialect": "oracle"}, "dialect must be"),
        ({"table": ""}, "not empty"),
        ({"table": "a\0"}, "NUL"),
        ({"keep": ["C0"]}, "cannot tell the columns 'c0' and 'C0' apart"),
        ({"offset": "years"}, "without an offset"),
    ],
)
def test_bad_arguments_are_named(given, message):
    with pytest.raises(ValueError, match=message):
        to_sql(categories([2]), **{"table": "t", **given})
