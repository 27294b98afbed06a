import io
import json
from contextlib import redirect_stdout
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import normnet
from normnet.cli.app import run


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def cli(*arguments, status=0):
        capsys.readouterr()
        assert run(list(map(str, arguments))) == status, capsys.readouterr().err
        return capsys.readouterr()

    return cli


@pytest.fixture(scope="session")
def houses(tmp_path_factory):
    """A table of every kind of column, and what `normnet fit` made of it."""
    rng, n = np.random.default_rng(0), 400
    frame = pd.DataFrame(
        {
            "id": [f"{i:04d}" for i in range(n)],
            "area": rng.uniform(30, 150, n).round(1),
            "town": rng.choice(["Köln", "Bath, Avon", "Rome"], n),
            "sold": np.datetime64("2020-01-01") + rng.integers(0, 900, n),
            "survey": np.where(rng.random(n) < 0.3, np.nan, rng.integers(1, 9, n)),
            "noise": rng.normal(size=n).round(4),
        }
    )
    days = (frame["sold"] - frame["sold"].min()).dt.days
    price = (
        4 * abs(frame["area"] - 80) + 90 * (frame["town"] == "Köln") + days / 9 - 70 * frame["survey"].isna()
    )
    frame["price"] = (300 + price + rng.normal(0, 10, n)).round(2)
    folder = tmp_path_factory.mktemp("houses")
    table, model, report, onnx = (folder / f"houses.{x}" for x in ("csv", "normnet", "html", "onnx"))
    frame.to_csv(table, index=False)
    outputs = ["--out", model, "--report", report, "--onnx", onnx]
    with redirect_stdout(io.StringIO()) as printed:
        assert run(list(map(str, ["fit", table, "-t", "price", "--drop", "id", *outputs, "--json"]))) == 0
    result = json.loads(printed.getvalue())
    return SimpleNamespace(frame=frame, table=table, model=model, report=report, onnx=onnx, result=result)


@pytest.fixture
def mice(tmp_path):
    """Forty mice, each measured five times. Genotype and treatment make the class."""
    rng, mouse = np.random.default_rng(0), np.repeat(np.arange(40), 5)
    frame = pd.DataFrame({"sample": [f"{m + 300}_{i % 5 + 1}" for i, m in enumerate(mouse)]})
    frame["protein"] = (rng.normal(size=40)[mouse] + rng.normal(0, 0.01, 200)).round(4)
    frame["genotype"] = np.where(mouse % 2, "control", "trisomic")
    frame["treated"] = mouse // 2 % 2
    frame["class"] = frame["genotype"] + "-" + frame["treated"].astype(str)
    frame.to_csv(tmp_path / "mice.csv", index=False)
    return frame


@pytest.fixture
def quick_fits(monkeypatch):
    """Each fit is a quick linear one. The list gains the rows that each was given."""
    calls = []
    for estimator in (normnet.NormNetRegressor, normnet.NormNetClassifier):

        def fit(self, X, y, groups=None, real=estimator.fit):
            calls.append({"X": X, "y": y, "groups": groups, "params": self.get_params()})
            return real(self.set_params(hidden=(), knots=0, alpha=1e-3), X, y, groups=groups)

        monkeypatch.setattr(estimator, "fit", fit)
    return calls
