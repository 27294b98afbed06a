"""Large tables, two cores, start-up and prediction. Each fit runs in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from common import fastest, table, timed

import normnet


def make(n, d, density=None):
    """Five columns matter in a dense table; 200 in a sparse one, since each is in few rows."""
    rng = np.random.default_rng(0)
    if density is None:
        X = rng.standard_normal((n, d))
        f = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + np.abs(X[:, 3] - X[:, 4])
    else:
        from scipy import sparse

        X = sparse.random_array((n, d), density=density, format="csr", rng=rng)
        sums = X[:, :200] @ rng.normal(0, 4, (200, 2))
        f = sums[:, 0] + np.maximum(sums[:, 1], 0)
    return X, f, f + 0.5 * rng.standard_normal(n)


def make_mixed(n, n_levels):
    """Eight numbers, one skewed and one with gaps, a flag, a date, and categories of 5, 200 and n_levels."""
    import pandas as pd

    rng = np.random.default_rng(0)
    numbers, f, y = make(n, 8)
    X = pd.DataFrame(numbers).add_prefix("x")
    X["x5"], X["x6"] = np.exp(X["x5"]), X["x6"].mask(rng.random(n) < 0.1)
    X["flag"], days = rng.random(n) < 0.3, rng.integers(1500, size=n)
    X["day"] = np.datetime64("2020-01-01") + days
    more = 0.5 * numbers[:, 5] + X["flag"].to_numpy() + 0.5 * np.sin(2 * np.pi * days / 365.25)
    for name, count in {"grade": 5, "town": 200, "customer": n_levels}.items():
        codes = (count * rng.random(n) ** 2).astype(int)  # the first levels are the commonest
        X[name] = np.array([f"{name} {k}" for k in range(count)], object)[codes]
        more += rng.normal(0, 0.5, count)[codes]
    return X, f + more, y + more


def load_kernels():
    normnet.NormNetRegressor().fit(np.arange(20.0)[:, None], np.arange(20.0))


def peak_megabytes():
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e6


def fit(n, d, density, n_jobs):
    X, f, y = make(n, d, density)
    load_kernels()
    model = normnet.NormNetRegressor(random_state=0, n_jobs=n_jobs)
    seconds, peak = timed(model.fit, X, y, clock=time.perf_counter)[1], peak_megabytes()
    size = X.nbytes if density is None else X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
    error = float(np.std(model.predict(X[:20_000]) - f[:20_000]) / f.std())
    return seconds, peak, (3 * size + 500e6) / 1e6, error, int(model.get_support().sum())


def fit_mixed(name, n, n_levels):
    """Seconds on two cores, peak memory, and the error on new rows. A peer's encoding is not timed."""
    from contenders import MODELS, encode

    X, f, y = make_mixed(n + 20_000, n_levels)
    X, X_test = (X[:n], X[n:]) if name == "normnet" else encode(X[:n], X[n:])
    if name == "normnet":
        load_kernels()
    label, make_model = MODELS[name]
    model = make_model(X, classify=False, threads=2)
    seconds, peak = timed(model.fit, X, y[:n], clock=time.perf_counter)[1], peak_megabytes()
    return label, seconds, peak, float(np.sqrt(np.mean((model.predict(X_test) - f[n:]) ** 2)) / f.std())


def apart(function, *arguments):
    """Call one of this file's functions in a new process, so that the peak memory is its own."""
    call = json.dumps([function.__name__, *arguments])
    return json.loads(subprocess.check_output([sys.executable, __file__, call]))


def large():
    sizes = [(100_000, 100, None), (1_000_000, 100, None), (500, 3000, None), (500, 30_000, None)]
    sizes.append((100_000, 50_000, 0.001))
    rows = [
        [f"{n:,} x {d:,}" + ", 0.1% dense" * bool(density), *apart(fit, n, d, density, 2)]
        for n, d, density in sizes
    ]
    return table(
        ["Table", "Seconds", "Peak MB", "3 x input + 500 MB", "Error / spread", "Columns used"], rows
    )


def beside_trees(n=1_000_000, n_levels=50_000):
    """The mixed table beside boosted trees, after normnet alone on a tenth of its levels and of its rows."""
    runs = [("normnet", n, n_levels // 10), ("normnet", n // 10, n_levels)]
    runs += [(name, n, n_levels) for name in ("normnet", "lightgbm", "catboost")]
    rows = [[*run[1:], *apart(fit_mixed, *run)] for run in runs]
    return table(["Rows", "Levels", "Model", "Seconds", "Peak MB", "Error / spread"], rows)


def cores():
    rows = []
    for n in (1000, 5000, 10_000, 100_000):
        one, two = (apart(fit, n, 10, None, n_jobs) for n_jobs in (1, 2))
        rows.append(
            [f"{n:,} x 10", one[0], two[0], f"{one[0] / two[0]:.2f}x", "yes" if one[3] == two[3] else "NO"]
        )
    return table(["Table", "One core, s", "Two cores, s", "Faster by", "Same model"], rows)


def start_up():
    code = "import normnet, sklearn.datasets as d; "
    code += "normnet.NormNetRegressor().fit(*d.load_diabetes(return_X_y=True))"
    with tempfile.TemporaryDirectory() as cache:

        def run():
            subprocess.run(
                [sys.executable, "-c", code], env={**os.environ, "NUMBA_CACHE_DIR": cache}, check=True
            )

        rows = [["First process, compiling", fastest(run, 1)], ["Later process", fastest(run, 3)]]
    return table(["Import and fit the diabetes table", "Seconds"], rows)


def predicting():
    import pandas as pd
    from lightgbm import LGBMRegressor
    from sklearn.neural_network import MLPRegressor
    from threadpoolctl import threadpool_limits

    X, _, y = make(1_000_000, 10)
    frame, sharp = pd.DataFrame(X).add_prefix("x"), y + np.sign(np.sin(3 * X[:, 5:])).sum(axis=1)
    models = {
        "normnet, smooth signal": (normnet.NormNetRegressor(random_state=0), y),
        "normnet, signal that needs knots": (normnet.NormNetRegressor(random_state=0), sharp),
        "MLPRegressor": (MLPRegressor(random_state=0), y),
        "LightGBM": (LGBMRegressor(n_jobs=1, verbose=-1), y),
    }
    rows = []
    with threadpool_limits(1):
        for name, (model, target) in models.items():
            model.fit(frame[:5000], target[:5000])
            seconds = [
                fastest(lambda m=model, t=t: m.predict(t), 3 if len(t) > 1 else 200)
                for t in (X[:1], frame[:1], X[:300_000], X)
            ]
            rows.append(
                [name, getattr(model, "n_weights_", ""), seconds[0] * 1e6, seconds[1] * 1e6, *seconds[2:]]
            )
    header = ["Model", "Weights", "Array row, µs", "Frame row, µs", "300,000 rows, s", "Million rows, s"]
    return table(header, rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    called, *given = json.loads(sys.argv[1])
    print(json.dumps({"fit": fit, "fit_mixed": fit_mixed}[called](*given)))
