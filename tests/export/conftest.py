"""Hand-built predictors that use every column operation, and a table with everything awkward in it."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest

from normnet import PlainNetwork, Predictor, ResidualNetwork
from normnet.model import Column, Features

DAY = 86_400.0
COLUMNS = (
    Column("floor area", 0),
    Column("stamp", 2),
    Column("town", 3, "category", ("Oslo", "São Paulo", "7")),
    Column("sold", 4, "date"),
    Column("prediction", 5),  # also the name of an ONNX output
)
FEATURES = Features.join(
    [
        Features.of([0], low=20.0, high=95.5, center=61.3, scale=14.2, fill=0.1),
        Features.of(
            [0, 0], low=[40, 55], high=[55, 80], center=[51, 63], scale=[5, 9], fill=0.3, is_knot=True
        ),
        Features.of([0], low=0.0, high=0.0, center=0.2, scale=0.4, fill=2.0),
        Features.of([1], low=1.7e9 - 9, high=1.7e9 + 9, center=1.7e9 + 0.37, scale=3.1),
        Features.of([2, 2, 2], level=[0, 1, 2], center=0.3, scale=0.5, fill=[-0.6, -0.6, 0.2]),
        Features.of([2], low=0.0, high=0.0, fill=1.0),
        Features.of([3], center=1e8, scale=3e8),
        Features.of([3, 3], period=[DAY, 7 * DAY], center=[DAY / 2, 3 * DAY], scale=[DAY / 3, 2 * DAY]),
        Features.of([4]),
    ]
)
NETWORKS = {
    "relu": ((6, 4), "relu"),
    "leaky": ((5,), "leaky_relu"),
    "tanh": ((5, 3), "tanh"),
    "mixed": ((5, 4, 3), ("leaky_relu", "tanh", "relu")),
    "mixed slopes": ((5, 4), ("relu", "leaky_relu")),
    "linear": ((), "relu"),
    "no units": ((3, 0), "relu"),
    "residual": ((3, 0, 2), None),
    "empty": ((0,), "relu"),
}
OUTPUTS = {
    "one": (1, {"y_center": 1e6, "y_scale": 40.0, "y_low": 1e6 - 60, "y_high": 1e6 + 90}),
    "column": (1, {"flat": False}),
    "several": (3, {"flat": False, "y_scale": [1.0, 1e-3, 1e3], "y_high": [np.inf, 1e-3, np.inf]}),
    "counts": (1, {"link": "log", "y_scale": 0.3, "y_high": 3.0}),
    "binary": (1, {"link": "logistic", "classes": np.array([False, True])}),
    "labels": (3, {"link": "softmax", "classes": np.array(["a", "b", "ç"], dtype=object)}),
}


def random_network(rng, n_inputs, hidden, n_outputs, activation):
    """A residual network if there is no activation."""
    inner = hidden if activation else [4, *(width for block in hidden for width in (block, 4))]
    widths = [n_inputs, *inner, n_outputs]
    shapes = list(zip(widths[1:], widths[:-1], strict=True))
    weights = [rng.normal(size=shape) * (rng.random(shape) < 0.8) / 2 for shape in shapes]
    biases = [rng.normal(size=len(weight)) / 2 for weight in weights]
    if activation:
        return PlainNetwork(weights, biases, activation)
    return ResidualNetwork(weights[0], weights[1:-1:2], weights[2:-1:2], weights[-1], biases)


@pytest.fixture(scope="session")
def build():
    def build(network="relu", output="one", seed=0):
        (hidden, activation), (n_outputs, given) = NETWORKS[network], OUTPUTS[output]
        columns, features = ((), Features.of([])) if network == "empty" else (COLUMNS, FEATURES)
        net = random_network(np.random.default_rng(seed), len(features), hidden, n_outputs, activation)
        return Predictor(columns, features, net, n_columns=6, by_name=True, **given)

    return build


CASES = [(name, "one") for name in NETWORKS] + [("relu", name) for name in OUTPUTS if name != "one"]


@pytest.fixture(params=[*CASES, ("empty", "labels"), ("residual", "several")], ids="-".join)
def predictor(request, build):
    return build(*request.param)


@pytest.fixture(scope="session")
def table():
    """Gaps in every column, an unseen category, values out of range, and dates either side of 1970."""
    rng, n = np.random.default_rng(1), 400
    frame = pd.DataFrame(
        {
            "floor area": rng.normal(60, 25, n),
            "unused": rng.choice(["p", "q"], n),
            "stamp": 1.7e9 + rng.normal(0, 4, n),
            "town": rng.choice(["Oslo", "São Paulo", "7", "never seen"], n),
            "sold": pd.to_datetime(rng.integers(-5e8, 5e8, n), unit="s"),
            "prediction": rng.normal(size=n),
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.1)


@pytest.fixture(scope="session")
def answer():
    """What an export should give: probabilities for a classifier, and otherwise predictions."""
    return lambda predictor, X: (
        predictor.predict(X) if predictor.classes is None else predictor.predict_proba(X)
    )


@pytest.fixture(scope="session")
def postgres():
    """A connection to a new PostgreSQL server, which listens only on a socket in its temporary folder."""
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    control = shutil.which("pg_ctl", path=os.pathsep.join([*debian, os.environ["PATH"]]))
    if control is None:
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PG")]:
            patch.delenv(name)  # they could point to another server
        if user:
            shutil.chown(folder, user)

        def run(*arguments):
            subprocess.run([control, "-s", "-D", "data", *arguments], cwd=folder, user=user, check=True)

        run("init", "-o", "--no-sync --auth=trust --username=tester --encoding=UTF8 --locale=C")
        run("start", "-l", "log", "-o", f"-k {folder} -c listen_addresses= -c fsync=off -c jit=off")
        try:
            with closing(psycopg.connect(host=folder, user="tester", dbname="postgres")) as connection:
                yield connection
        finally:
            run("stop", "-m", "immediate")


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def dialect(request):
    return request.param


@pytest.fixture
def database(dialect, request):
    """An empty database. Its session's time zone is not UTC."""
    if dialect == "sqlite":
        with closing(sqlite3.connect(":memory:")) as connection:
            yield connection
    elif dialect == "duckdb":
        with duckdb.connect(config={"threads": 1}) as connection:
            yield connection.execute("SET TimeZone = 'America/New_York'")
    else:
        connection = request.getfixturevalue("postgres")
        with connection.transaction(force_rollback=True):
            connection.execute("SET LOCAL TimeZone = 'America/New_York'")
            yield connection


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def copy_to_postgres(frame, name, connection):
    types = {"b": "boolean", "i": "int8", "f": "float8", "M": "timestamp", "m": "interval"}
    columns = []
    for header, cells in frame.items():
        dtype = cells.cat.categories.dtype if cells.dtype == "category" else cells.dtype
        zone = "tz" if getattr(dtype, "tz", None) else ""
        columns.append(f"{quoted(header)} {types.get(dtype.kind, 'text')}{zone}")
    connection.execute(f"CREATE TABLE {quoted(name)} ({', '.join(columns)})")
    with connection.cursor().copy(f"COPY {quoted(name)} FROM STDIN") as copy:
        for row in frame.astype(object).where(frame.notna(), None).to_numpy().tolist():
            copy.write_row(row)


@pytest.fixture
def run_sql(dialect, database):
    """Runs a query, on the frame as a table if one is given."""

    def run(query, frame=None, name="t"):
        if frame is not None:
            database.execute(f"DROP TABLE IF EXISTS {quoted(name)}")
            if dialect == "duckdb":
                database.execute(f"CREATE TABLE {quoted(name)} AS FROM frame")
            elif dialect == "sqlite":
                frame.to_sql(name, database, index=False)
            else:
                copy_to_postgres(frame, name, database)
        cursor = database.execute(query)
        return pd.DataFrame(cursor.fetchall(), columns=[column[0] for column in cursor.description])

    return run
