"""On the table that was trained on, an export agrees with `predict`, whatever type a database gives it."""

from datetime import date, time
from decimal import Decimal

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from normnet import PlainNetwork, Predictor
from normnet.export import SavedModel, read_model, to_onnx, to_sql, write_model
from normnet.model import Features, Table
from normnet.model.kinds import learn_columns

DAYS = ["2020-01-31", "2020-02-01", "1969-07-20"]
TOWNS = ["Örebro", "ÖREBRO", "O\u0308rebro", "St John's", "st  john\u2019s\t", "Oslo", "oslo ", " NA", "NA"]
# The cells in training, the type that a database may give them, and their text in it if that differs.
CATEGORIES = {
    "spellings": (TOWNS, "TEXT", None),
    "many spellings": ([f"{town}{k}" for town in TOWNS for k in range(6)], "TEXT", None),
    "yes and no": (["Yes", "No", None], "BOOLEAN", ["true", "false", None]),
    "letters": (["Y", "N"], "BOOLEAN", ["true", "false"]),
    "booleans": ([True, False], "INTEGER", ["1", "0"]),
    "mixed": ([True, False, "unknown"], "TEXT", ["1", "0", "unknown"]),
    "padded": (["007", "010", "123"], "INTEGER", None),
    "whole": ([7, 10, 1200], "DECIMAL(9, 2)", None),
    "long": ([2**60, 2**60 + 1], "BIGINT", None),
    "cents": ([Decimal("1.50"), Decimal("2.00"), Decimal("10.25")], "DECIMAL(18, 3)", None),
    "fractions": ([1 / 3, 1e-5, 0.1, 1e20], "FLOAT8", None),
    "singles": (np.float32([0.1, 0.7]), "FLOAT4", None),
    "commas": (["1,5", "2,25"], "FLOAT8", ["1.5", "2.25"]),
    "dates": ([*map(date.fromisoformat, DAYS)], "TIMESTAMP", [f"{day} 00:00:00" for day in DAYS]),
    "midnights": (pd.to_datetime(DAYS), "DATE", DAYS),
    "slashes": (["01/31/2020", "02/01/2020", "07/20/1969"], "DATE", DAYS),
    "moments": (pd.to_datetime(["2020-01-31 12:30:00.25", "2020-01-31 12:30:00.00"]), "TIMESTAMP", None),
    "zoned": (pd.to_datetime(DAYS).tz_localize("Asia/Tokyo"), "TIMESTAMPTZ", None),
    "times": (["09:30", "18:00"], "TIME", None),
    "durations": (pd.to_timedelta(["1h", "1D", "49h"]), "INTERVAL", None),
}
QUANTITIES = {
    "gap words": (["1.5", "NA", " 2 ", "?", "None", "", "3"], "TEXT", None),
    "truth": (["TRUE", "false", None], "TEXT", None),
    "money": (["$1,234.50", "$5", "-$1,000,000"], "TEXT", None),
    "percent": (["12.5%", "7 %"], "TEXT", None),
    "decimal commas": (["1.234,5", "2,25", "7"], "TEXT", None),
    "typed commas": (["1,234", "2,25"], "DECIMAL(9, 3)", ["1.234", "2.25"]),
    "accounts": ([" $(1,200.50)", " $-   ", "$5 ", "-$7", "12", "$3.5K"], "TEXT", None),
    "suffixes": (["950", "1.2K", "(3.5M)", "2 million", "-.5k"], "TEXT", None),
    "marks": (["1 234,5", "1\u00a0000", "12,-", "\u22127", "3-"], "TEXT", None),
    "units": (["12 kg", "7Kg", "-1e-3 kg"], "TEXT", None),
    "half days": (["8:30 pm", "12:05 AM", "12:00:01 PM", "1 days 02:00:00"], "TEXT", None),
    "race times": (["56:10", "1:08:10"], "TEXT", None),
    "month names": (["31 Jan 2024", "March 3rd, 1999 12:30 am", "Mar-2018", "2024Q3"], "TEXT", None),
    "short years": (["1/31/24", "12-25-69 6:30 PM", "2024/2/29 18:00:05.25"], "TEXT", None),
    "named zones": (["1 Mar 2020 00:30 EST", "2020-03-01 12:30:00+01:00"], "TEXT", None),
    "nanoseconds": (pd.to_timedelta(["1s", "49h"]).as_unit("ns"), "BIGINT", [10**9, 176_400 * 10**9]),
    "microseconds": (pd.to_timedelta(["1s", "9min"]).as_unit("us"), "BIGINT", [10**6, 540 * 10**6]),
    "seconds": (pd.to_timedelta(["1s", "9min"]).as_unit("us"), "BIGINT", [1, 540]),
    "clock": ([time(9, 30), time(18, 0, 5)], "TIME", None),
    "date text": ([*DAYS, "2020-03-01T12:30:00", "NA"], "TEXT", None),
    "day first": (["13/02/2020", "1/2/2020", "01/2/2020 18:30", "3/11/2020"], "TEXT", None),
    "month first": (["02/13/2020", "1/2/2020", "11/3/2020"], "TEXT", None),
    "dots": (["01.02.2020", "03.04.2020"], "TEXT", None),
    "zoned text": (["2020-03-01T12:30:00Z", "2020-03-01 12:30:00-03:00"], "TEXT", None),
}


def fitted(cells, is_category):
    """A table of the cells, and a model of it whose prediction tells all values and gaps apart."""
    frame = pd.DataFrame({"x": pd.Series(cells).repeat(2).reset_index(drop=True)})
    if is_category and frame["x"][0] not in TOWNS:
        frame = frame.astype("category")
    (column,) = learn_columns(Table(frame), np.ones(len(frame)))
    assert (column.kind == "category") == is_category
    n = len(column.levels) or 1
    features = Features.of([0] * n, level=np.arange(n) if is_category else -1, fill=-0.3)
    return frame, Predictor((column,), features, PlainNetwork([1.0 + np.arange(n)]), 1, by_name=True)


@pytest.mark.parametrize("case", [*CATEGORIES, *QUANTITIES])
def test_sql_agrees(case, dialect, database, run_sql):
    cells, kind, texts = (CATEGORIES | QUANTITIES)[case]
    frame, predictor = fitted(cells, case in CATEGORIES)
    texts = ["NULL" if x is None else "'" + str(x).replace("'", "''") + "'" for x in texts or cells]
    if kind == "BOOLEAN":
        texts = [text.strip("'") for text in texts]
    database.execute(f"CREATE TABLE t (x {kind})")
    database.execute(f"INSERT INTO t VALUES ({'), ('.join(texts)})")
    results = run_sql(to_sql(predictor, "t", dialect=dialect))
    assert_allclose(results["prediction"], predictor.predict(frame)[::2], rtol=1e-12)


@pytest.mark.parametrize("case", CATEGORIES)
def test_onnx_agrees_after_saving(case, tmp_path):
    frame, predictor = fitted(CATEGORIES[case][0], True)
    write_model(SavedModel(predictor), tmp_path / "m")
    graph = to_onnx(read_model(tmp_path / "m").predictor).SerializeToString()
    session = onnxruntime.InferenceSession(graph)
    for cells in (frame["x"].astype(object), frame["x"].astype(str)):
        assert_allclose(session.run(None, {"x": cells.to_numpy(object)})[0], predictor.predict(frame))


def test_sql_ignores_case_and_padding_as_predict_does(dialect, run_sql):
    predictor, new = fitted(["Oslo", "Bergen"], True)[1], pd.DataFrame({"x": [" OSLO", "bergen ", " NA "]})
    results = run_sql(to_sql(predictor, "t", dialect=dialect), new)
    assert_allclose(results["prediction"], predictor.predict(new))
