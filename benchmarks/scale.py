"""Large tables, two cores, start-up and prediction. Each fit runs in a process of its own."""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
from common import apart, fastest, load_kernels, peak_megabytes, table, timed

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


def fit(n, d, density, n_jobs):
    X, f, y = make(n, d, density)
    load_kernels()
    model = normnet.NormNetRegressor(random_state=0, n_jobs=n_jobs)
    seconds, peak = timed(model.fit, X, y, clock=time.perf_counter)[1], peak_megabytes()
    size = X.nbytes if density is None else X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
    error = float(np.std(model.predict(X[:20_000]) - f[:20_000]) / f.std())
    return seconds, peak, (3 * size + 500e6) / 1e6, error, int(model.get_support().sum()), model.n_weights_


def large():
    sizes = [(100_000, 100, None), (1_000_000, 100, None), (500, 3000, None), (500, 30_000, None)]
    sizes.append((100_000, 50_000, 0.001))
    rows = [
        [f"{n:,} x {d:,}" + ", 0.1% dense" * bool(density), *apart(fit, n, d, density, 2)]
        for n, d, density in sizes
    ]
    return table(
        ["Table", "Seconds", "Peak MB", "3 x input + 500 MB", "Error / spread", "Columns", "Weights"], rows
    )


def cores():
    rows = []
    for n in (1000, 5000, 20_000, 100_000):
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

        rows = [["First process, compiling", fastest(run, 1)], ["Later process", fastest(run, 2)]]
    return table(["Import and fit the diabetes table", "Seconds"], rows)


def predicting():
    import pandas as pd
    from lightgbm import LGBMRegressor
    from sklearn.neural_network import MLPRegressor
    from threadpoolctl import threadpool_limits

    X, _, y = make(300_000, 10)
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
                for t in (X[:1], frame[:1], X)
            ]
            rows.append(
                [name, getattr(model, "n_weights_", ""), seconds[0] * 1e6, seconds[1] * 1e6, *seconds[2:]]
            )
    header = ["Model", "Weights", "Array row, µs", "Frame row, µs", "300,000 rows, s"]
    return table(header, rows)
