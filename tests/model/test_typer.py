"""Each way of holding or writing a column gives the right values, or an error that names the column."""

import subprocess
import sys
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import make_scorer

import normnet
from normnet.model import Table, UnseenLevelWarning
from normnet.model.kinds import learn_columns

NAN = np.nan
HOLDERS = {
    "dict": lambda cells: {"x": cells},
    "array": lambda cells: np.array(cells, object)[:, None],
    "pandas": lambda cells: pd.DataFrame({"x": cells}),
    "pandas objects": lambda cells: pd.DataFrame({"x": pd.Series(cells, dtype=object)}),
    "polars": lambda cells: pl.DataFrame({"x": cells}),
    "arrow": lambda cells: pa.table({"x": pa.chunked_array([pa.array(cells)[:1], pa.array(cells)[1:]])}),
}


def learn(X, weights=None, y=None):
    table = Table(X if hasattr(X, "shape") or isinstance(X, dict) else {"x": X})
    return learn_columns(table, np.ones(table.shape[0]) if weights is None else weights, y)[0]


def read(column, X):
    table = Table(X if hasattr(X, "shape") or isinstance(X, dict) else {"x": X})
    return table.values([column], [0])[:, 0]


def seconds(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


def linear(**options):
    return normnet.NormNetRegressor(alpha=1e-3, hidden=(), random_state=0, **options)


NUMBERS = {
    "thousands": (["1,234", "845", None], [1234, 845, NAN]),
    "decimal commas": (["1.234,5", "2,25", "n/a"], [1234.5, 2.25, NAN]),
    "money": (["$3.50", " $1,200.00 ", "-$4", "0"], [3.5, 1200, -4, 0]),
    "accounts": (["$(4,533.75)", " $-   ", "($2.00)", "$  7.10"], [-4533.75, 0, -2, 7.1]),
    "euro accounts": (["(1.200,50 €)", "- €", "(3,00) €"], [-1200.5, 0, -3]),
    "percent": (["(12.5)%", "(2%)", "50 %"], [-0.125, -0.02, 0.5]),
    "suffixes": (["60.58K", "671M", "2.7B", "950"], [60580, 671e6, 2.7e9, 950]),
    "suffix with a sign": (["€1.5M", "€20M", "€0"], [1.5e6, 2e7, 0]),
    "thousands after hundreds": (["950", "1.2k", "30k"], [950, 1200, 30_000]),
    "millions after thousands": (["801,332", "1.2M", "30M"], [801_332, 1.2e6, 3e7]),
    "scales in words": (["$1.5 million", "$2 Billion", "$40"], [1.5e6, 2e9, 40]),
    "prices without cents": (["1.250,-", "99,-", "12,50", "-3,-"], [1250, 99, 12.5, -3]),
    "rupees": (["Rs. 1,20,000", "Rs. 845"], [120_000, 845]),
    "pesos": (["₱1,200.50", "(₱3)", "7.5"], [1200.5, -3, 7.5]),
    "rand": (["R 1 200.50", "R 3.00"], [1200.5, 3]),
    "wages": (["$12.50/hr", "$9/hr"], [12.5, 9]),
    "other percents": (["%12,5", "50\uff05"], [0.125, 0.5]),
    "a unit's spellings": (["1 year", "2 years", "3 Years", "Null"], [1, 2, 3, NAN]),
    "race times": (["56:10", "1:08:10", "19:05"], [3370, 4090, 1145]),
    "lap times": (["1:23.5", "0:59.25"], [83.5, 59.25]),
    "overtime": (["120:30", "-0:15"], [433_800, -900]),
    "clocks": (["08:30", "09:00:15", "7 pm", "7.30 pm"], [30600, 32415, 68400, 70200]),
    "kelvins": (["273.1K", "300K"], [273.1, 300]),
    "dotted clock": (["18.00.00", "09.03.04"], [64800, 32584]),
    "printed durations": (["1 days 02:00:00", "0 days 00:00:30"], [93600, 30]),
    "truth": (["true", "FALSE", ""], [1, 0, NAN]),
    "few numbers": (["1", "2", "1", "2"], [1, 2, 1, 2]),
    "times": ([time(1, 0, 5), None, time(23, 59)], [3605, NAN, 86340]),
    "durations": ([timedelta(days=1, seconds=2), None], [86402, NAN]),
    "decimals": ([Decimal("1.5"), None], [1.5, NAN]),
    "booleans": ([True, None, False], [1, NAN, 0]),
}
DAYS = [seconds(2021, 3, 3), seconds(2020, 8, 1), seconds(2020, 1, 2)]
TIMES = ["Mon Mar 15 14:30:00 2021", "15MAR2021:14:30:00", "March 15, 2021 at 2:30 p.m.", "14:30 15/03/2021"]
TIMES += ["15/03/2021  14h30", "20210315T143000"]
DATES = {
    "day first": (["31/01/2020", "01/02/2020", None], [seconds(2020, 1, 31), seconds(2020, 2, 1), NAN]),
    "month first": (["01/31/2020", "01/02/2020"], [seconds(2020, 1, 31), seconds(2020, 1, 2)]),
    "dotted": (["10.03.04", "11.03.04"], [seconds(2004, 3, 10), seconds(2004, 3, 11)]),
    "dotted, month first": (["01.31.2020", "01.02.2020"], [seconds(2020, 1, 31), seconds(2020, 1, 2)]),
    "year first": (["99-12-31", "01-02-03"], [seconds(1999, 12, 31), seconds(2001, 2, 3)]),
    "other languages": (["3. März 2021", "1er août 2020", "2 de enero de 2020"], DAYS),
    "months": (["Mar-21", "2020 Aug", "0000-00-00"], [seconds(2021, 3, 1), seconds(2020, 8, 1), NAN]),
    "dotted months": (["03.2021", "10.2020"], [seconds(2021, 3, 1), seconds(2020, 10, 1)]),
    "quarters": (["2021Q1", "Q3 2020"], [seconds(2021, 1, 1), seconds(2020, 7, 1)]),
    "times anywhere": (TIMES, [seconds(2021, 3, 15, 14, 30)] * len(TIMES)),
    "named zones": (["2020-01-01 09:00 CET", "Wed Jan 01 03:00:00 EST 2020"], [seconds(2020, 1, 1, 8)] * 2),
    "dotted time": (["13/03/2004 18.30.00"], [seconds(2004, 3, 13, 18, 30)]),
    "iso with a dotted time": (["2004-03-13 18.30.00"], [seconds(2004, 3, 13, 18, 30)]),
    "zoned text": (["2020-01-01T09:00+09:00"], [seconds(2020, 1, 1)]),
    "dates": ([date(2020, 1, 31), None], [seconds(2020, 1, 31), NAN]),
    "zoned": ([datetime(2020, 1, 1, 5, tzinfo=UTC), None], [seconds(2020, 1, 1, 5), NAN]),
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_every_library_gives_the_same_values(hold):
    for kind, cases in [("number", NUMBERS), ("date", DATES)]:
        for name, (cells, expected) in cases.items():
            column = learn(hold(cells))
            assert column.kind == kind, name
            np.testing.assert_allclose(read(column, hold(cells)), expected, rtol=1e-14, err_msg=name)
            for cell, value in zip(cells, expected, strict=True):  # a row alone reads as it did among others
                np.testing.assert_allclose(read(column, hold([cell])), [value], rtol=1e-14, err_msg=name)


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize(
    "labels",
    [
        ["00501", "02134", "90210"],
        ["0", "1", "2", "3+"],
        ["12A", "14C", "3F"],
        ["1st", "2nd", "3rd"],
        ["+", "-"],
        ["Jan-2018", "Feb-2018", "Mar-2018"],
        ["2003-04", "2004-05"],
        [*map(str, range(100, 140)), "136a"],
        ["800m", "1500m", "5k"],
        [f"{k} {street} Road" for k in range(1, 6) for street in ("Oak", "Elm", "Ash", "Fir", "Yew")],
        [*map(str, range(2, 11)), "J", "Q", "K", "A"],
        [*map(str, range(113800, 113830)), *(f"PC {k}" for k in range(17590, 17600))],
    ],
)
def test_codes_are_categories(hold, labels):
    column = learn(hold(labels * 4))
    assert (column.kind, column.levels) == ("category", tuple(sorted(labels)))
    assert [column.levels[int(k)] for k in read(column, hold(labels))] == labels


def test_many_months_are_dates_and_short_years_are_read_day_first():
    assert (
        learn([f"{month}-{year}" for month in ("Jan", "Jul") for year in range(2010, 2017)] * 4).kind
        == "date"
    )
    days = [f"{k:02}/01/24" for k in range(1, 32)]
    assert read(learn(days), days).tolist() == [seconds(2024, 1, k) for k in range(1, 32)]


def test_a_few_labels_among_many_different_nans_are_a_category():
    cells = np.array([float("nan") for _ in range(2000)], object)
    cells[[1, 2]] = "turbo"
    assert learn({"x": cells}).levels == ("turbo",)


def test_masked_cells_wide_integers_bytes_and_durations():
    for X in ({"x": np.ma.array([1, 2], mask=[1, 0])}, pl.DataFrame({"x": [None, 2]}, {"x": pl.Int128})):
        np.testing.assert_array_equal(read(learn(X), X), [NAN, 2])
    words = np.ma.array([["a"], ["b"]] * 2, mask=[[1], [0]] * 2)
    np.testing.assert_array_equal(read(learn(words), words), [NAN, 0] * 2)
    assert read(learn({"x": np.array([b"a", b"b"] * 2)}), ["B", b"a"]).tolist() == [1, 0]
    terms = learn({"x": pd.Categorical(pd.to_timedelta([1, 2] * 2, "D"))})
    assert read(terms, [timedelta(2), timedelta(1)]).tolist() == [1, 0]
    names = learn(["O'Neil", "Yes"] * 2)
    assert read(names, ["O\u2019NEIL", "O'Ne\u00adil\u200e", True, "\uff39es"]).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("unit", [1e-9, np.float32(0.1), 1, 3e7])
def test_a_table_of_counts_keeps_the_levels_that_it_lists_twice(unit):
    for counts in ([2, 3, 5, 7], [1, 900, 40, 7000], [1, 1, 1, 1]):
        assert learn(["a", "b"] * 2, unit * np.array(counts, np.float32)).levels == ("a", "b")
    assert learn(["a", "b", "c"], unit * np.array([1, 22, 7], np.float32)).levels == ("b", "c")


def test_one_word_among_a_few_numbers_makes_labels():
    assert learn(["4", "6", "8"] * 3 + ["rotary"]).levels == ("4", "6", "8")


def test_the_types_of_pandas_and_arrow():
    days = pd.DataFrame({"x": pd.PeriodIndex(["2020-01-31", None], freq="D")})
    for X in (days, pa.Table.from_pandas(days)):
        np.testing.assert_array_equal(read(learn(X), X), [seconds(2020, 1, 31), NAN])
    for dtype in ("Int64", "Float32", "boolean", "int8[pyarrow]", "string", pd.SparseDtype(float)):
        X = pd.DataFrame({"x": pd.Series([1, None, 0], dtype=object).astype(dtype)})
        np.testing.assert_array_equal(read(learn(X), X), [1, NAN, 0], err_msg=str(dtype))
    assert learn({"x": pd.Categorical([1, 2] * 2)}).levels == ("1", "2")
    assert learn({"x": pd.date_range("2020", periods=2, tz="UTC")}).zoned
    names = [str(uuid.UUID(int=k)) for k in (1, 2)]
    for levels, cells in [
        (("a", "b"), pa.array(["a", None, "b"] * 2).dictionary_encode()),
        (("a", "b"), pa.array(["a", None, "b"] * 2).dictionary_encode(null_encoding="encode")),
        (("a", "b"), pa.array(["a", None, "b"] * 2, pa.string_view())),
        (("1", "2"), pa.array([1, None, 2] * 2).dictionary_encode()),
        (tuple(names), pa.array([uuid.UUID(names[0]).bytes, None, uuid.UUID(names[1]).bytes] * 2, pa.uuid())),
    ]:
        column = learn(pa.table({"x": cells}))
        assert column.levels == levels
        np.testing.assert_array_equal(read(column, pa.table({"x": cells})), [0, NAN, 1] * 2)


def test_a_label_is_the_same_in_any_spelling_or_type():
    town = learn(["New York", "new york", "New York", "NEW\u00a0YORK ", "Köln", "Köln"])
    assert town.levels == ("Köln", "New York")
    np.testing.assert_array_equal(
        read(town, [" new  YORK", "KO\u0308LN", "York", "N/A", " "]), [1, 0, -1, NAN, NAN]
    )
    flag = learn(pd.DataFrame({"x": pd.Categorical([True, False] * 2)}))
    for cells in ([1, 0], [1.0, 0.0], ["true", "FALSE"], ["1", "0"]):
        assert read(flag, cells).tolist() == [1, 0]
    for first, second in [(np.float32, np.float64), (np.float64, np.float32)]:
        dose = learn(pd.DataFrame({"x": pd.Categorical(np.array([0.1, 1 / 3] * 2, first))}))
        assert read(dose, np.array([[0.1], [1 / 3], [0.2]], second)).tolist() == [0, 1, -1]
    assert read(learn(["00501", "02134"] * 2), [2134, 501]).tolist() == [1, 0]


def test_a_categorical_of_dates_matches_at_any_resolution():
    days = np.array(["2020-01-01", "2020-06-01"] * 2, "datetime64[s]")
    column = learn(pd.DataFrame({"x": pd.Categorical(days)}))
    for cells in (days.astype("M8[ns]"), days.astype("M8[D]").tolist(), days.astype("M8[D]").astype(str)):
        for X in (pd.DataFrame({"x": cells}), pd.DataFrame({"x": pd.Categorical(cells)})):
            assert read(column, X).tolist() == [0, 1, 0, 1]


def test_spellings_stay_apart_only_if_the_target_tells_them_apart():
    rng = np.random.default_rng(0)
    effects = {"AA": 0, "Aa": 1, "aa": 2, "York": 1, "YORK": 1, "york ": 1}
    cells = rng.choice(list(effects), 600, p=[0.15, 0.15, 0.15, 0.25, 0.15, 0.15]).tolist()
    y = np.array([effects[cell] for cell in cells]) + rng.normal(size=600)
    for target in (y, y > 1):
        column = learn(cells, y=target * 1.0)
        assert column.levels == ("AA", "Aa", "York", "aa")
    assert read(column, ["Aa ", "aA", "yORK"]).tolist() == [1, -1, 2]
    assert learn(["m", "M"] * 9).levels == ("M", "m")  # merged, the column would say nothing


def test_na_is_a_code_among_codes_whose_gaps_are_blank():
    assert learn(["NA", "EU", "AS", None] * 2).levels == ("AS", "EU", "NA")
    assert learn(["NA", "red", "blue", None] * 2).levels == ("blue", "red")


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from("abcdefgh"), st.integers(0, 3)), max_size=12), st.floats(1e-6, 1e6))
def test_levels_follow_repeated_rows_and_ignore_the_unit_of_weights(rows, unit):
    cells, counts = zip(("z", 1), *rows, strict=True)
    repeated = np.repeat(cells, counts).tolist()
    expected = tuple(sorted({cell for cell in repeated if repeated.count(cell) > 1}))
    assert learn(list(cells), unit * np.array(counts)).levels == learn(repeated).levels == expected


def test_survey_weights_make_no_levels_of_an_id_and_thousands_of_levels_are_kept():
    names = [f"s{k}" for k in range(5000)]
    assert learn(names, np.random.default_rng(0).uniform(1, 900, 5000)).levels == ()
    assert len(learn(names * 2).levels) == 5000


def test_a_zone_on_one_side_only_is_an_error():
    zoned = pd.Series(pd.date_range("2024-01-01", periods=3, freq="h", tz="Asia/Tokyo"))
    forms = [lambda x: x, lambda x: x.astype(str), lambda x: x.astype(object)]
    for form in forms:
        with_zone, without = (pd.DataFrame({"at": form(x)}) for x in (zoned, zoned.dt.tz_localize(None)))
        for old, new in [(with_zone, without), (without, with_zone)]:
            with pytest.raises(ValueError, match=r"'at' has times with(out)? a time zone"):
                read(learn(old), new)
        elsewhere = pl.from_pandas(pd.DataFrame({"at": zoned.dt.tz_convert("America/Lima")}))
        assert read(learn(with_zone), elsewhere)[0] == seconds(2023, 12, 31, 15)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (["01/02/2024", "03/04/2024"], None, "'x' holds dates such as '01/02/2024'.*day or the month"),
        ([*map(str, range(20)), "ask", "tbc"], None, r"'x' holds numbers, but row 20 .*'ask'.*\[21\]"),
        ([f"{k}.5 {unit}" for k in range(20) for unit in ("kg", "lb")], None, "not written like"),
        (
            [
                "2024-01-01T10:00Z",
                "2024-01-02T10:00Z",
                "2024-01-03 10:00",
                *(f"2024-02-{k}T10:00Z" for k in range(10, 25)),
            ],
            None,
            "row 2.*not written like",
        ),
        ([f"24-01-{k:02}" for k in range(1, 32)], None, "could start with the day or the year"),
        (["845", "1.234", "210", "12.500", "377"], None, "'1.234', whose point could mark thousands"),
        ([f"{k}.5 {unit}" for k in range(20) for unit in ("mW", "MW")], None, "not written like"),
        ([1.0, 2.0], np.array([[1]], "m8[D]"), "'hours:minutes', but the model learnt bare numbers"),
        (["5%", "7%"], ["5"], "bare numbers, but the model learnt numbers in '%'"),
        (["5M", "7M"], ["2B"], "the model learnt numbers in 'M'"),
        ([1.5, 2.5], [date(2020, 1, 1)], "is not a number"),
        ([date(2020, 1, 1)], [45306], "is not a date"),
    ],
)
def test_what_is_unclear_is_refused(old, new, cause):
    with pytest.raises(ValueError, match=cause):
        read(learn(old), new)


def test_each_column_keeps_its_own_order_of_day_and_month():
    table = Table({"uk": ["31/01/2020"], "us": ["01/31/2020"]})
    values = Table({"uk": ["13/02/2020"], "us": ["01/02/2020"]}).values(
        learn_columns(table, np.ones(1)), [0, 1]
    )
    assert values.tolist() == [[seconds(2020, 2, 13), seconds(2020, 1, 2)]]


def test_whole_numbers_are_column_names():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)))
    model = linear().fit(X, X[0] - X[1])
    for same in (X[[1, 0]], X.to_numpy(), X.rename(columns=str)[["1", "0"]]):
        np.testing.assert_array_equal(model.predict(same), model.predict(X))
    named = linear().fit(X.set_axis(["a", "b"], axis=1), X[0] - X[1])
    np.testing.assert_array_equal(named.predict(X), model.predict(X))


def test_a_model_names_unseen_levels_and_the_columns_that_it_left_out(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"town": rng.choice(["Leeds", "York"], 80), "fee": [f"${k:,}" for k in range(960, 1040)]}
    )
    X = X.assign(
        one="a",
        none=NAN,
        id=[f"r{k}" for k in range(80)],
        secret=rng.normal(size=80),
        noise=np.arange(80) % 3,
    )
    y = 9.0 * (X["town"] == "York") + np.arange(80) / 9
    linear(penalty_factor={"secret": np.inf}, max_features=2).fit(X, y).save(tmp_path / "m")
    model = normnet.load(tmp_path / "m")
    reasons = {
        "one": "constant",
        "none": "empty",
        "id": "ID-like",
        "secret": "excluded",
        "noise": "not selected",
    }
    assert model.left_out_ == reasons
    with pytest.warns(UnseenLevelWarning, match="'town' has unseen levels.*1 of 2 rows, such as 'Hull'"):
        model.predict({"town": ["york", "Hull"], "fee": [1000, 1001]})
    code = (
        "import sys; from normnet.export import read_model; "
        "print(read_model(sys.argv[1]).predictor.predict({'town': ['YORK'], 'fee': ['$1,000']})[0].round(), "
        "{'sklearn', 'numba', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "m"], text=True).split() == [
        "13.0",
        "set()",
    ]


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
def test_a_matrix_has_reasons_too(hold):
    x = np.arange(30.0)
    model = linear().fit(hold(np.column_stack([x, 0 * x, NAN * x])), x)
    assert model.left_out_ == {"x1": "constant", "x2": "empty"}


def test_a_scorer_without_weights_takes_equal_ones():
    X = np.random.default_rng(0).normal(size=(60, 2))
    scorer = make_scorer(lambda y, guess: -np.abs(y - guess).max())
    model = normnet.NormNetRegressor(hidden=(), scoring=scorer, random_state=0)
    assert model.fit(X, X[:, 0], sample_weight=np.full(60, 3.0)).score(X, X[:, 0]) > 0.95
