"""With scikit-learn, MAPIE, threads, processes and a Dask cluster."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info

import normnet
from normnet import NormNetClassifier, NormNetRegressor, solve, stability_selection


@pytest.mark.filterwarnings("ignore:the model is a constant")
@parametrize_with_checks([NormNetRegressor(), NormNetClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_meta_estimators(regressor, table):
    from mapie.regression import SplitConformalRegressor

    X, y = table
    model = regressor(alpha="noise")
    pipeline = make_pipeline(
        StandardScaler(), TransformedTargetRegressor(model, transformer=StandardScaler())
    )
    grid = {"transformedtargetregressor__regressor__max_features": [1, 2]}
    search = GridSearchCV(pipeline, grid, cv=GroupKFold(2)).fit(X, y, groups=np.arange(300) // 3)
    assert list(search.best_params_.values()) == [2]
    assert SelectFromModel(model).fit(X, y).transform(X).shape == (300, 2)
    model.fit(X[:150], y[:150])
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    bands = SplitConformalRegressor(model).conformalize(X[150:], y[150:]).predict_interval(X)[1]
    assert 0.7 < np.mean(bands[:, 1] - bands[:, 0]) < 1.4


def test_one_seed_gives_one_model_however_it_is_run(regressor, table):
    X, y = table[0], table[1] + np.abs(table[0][:, 2])
    state, pools = np.random.get_state()[1].copy(), threadpool_info()  # noqa: NPY002
    model = regressor().fit(X, y)
    expected = model.predict(X)
    with ThreadPoolExecutor(2) as pool:
        others = list(pool.map(lambda n_jobs: regressor(n_jobs=n_jobs).fit(X, y), [None, 2]))
    for other in (*others, model.fit(X[:50], -y[:50]).fit(X, y)):
        assert np.array_equal(other.predict(X), expected)
    regressor(random_state=None).fit(X, y)
    assert np.array_equal(np.random.get_state()[1], state)  # noqa: NPY002
    assert all(pool in threadpool_info() for pool in pools)


def test_a_dask_cluster_gives_the_serial_result_even_if_a_worker_dies(regressor, table):
    from distributed import Client, LocalCluster

    X, y = table[0], table[1] + np.abs(table[0][:, 2])

    def work(n_jobs):
        frequencies = stability_selection(regressor(alpha="noise"), X, y, n_draws=6, n_jobs=n_jobs)
        objective = solve(X, y, hidden=(4,), r=5.0, restarts=3, n_jobs=n_jobs, random_state=0).objective
        return [*regressor(n_jobs=n_jobs).fit(X, y).predict(X), *frequencies, objective]

    def kill_a_busy_worker(cluster, pids):
        while not (
            busy := [address for address, w in list(cluster.scheduler.workers.items()) if w.processing]
        ):
            time.sleep(0.01)
        os.kill(pids[busy[0]], signal.SIGKILL)

    expected = work(1)
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        pids = client.run(os.getpid)
        killer = threading.Thread(target=kill_a_busy_worker, args=(cluster, pids), daemon=True)
        killer.start()
        with joblib.parallel_config(backend="dask"):
            assert work(-1) == expected
        assert set(client.run(os.getpid).values()) != set(pids.values())


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_interrupt_ends_the_fit_and_its_threads(n_jobs):
    code = f"""
import os, signal, threading, numpy as np, normnet
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).normal(size=(500, 5))
normnet.NormNetRegressor().fit(X[:20], X[:20, 0])
threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    normnet.NormNetRegressor(hidden=(256, 256), training={{"steps": 10**6}}, n_jobs={n_jobs}).fit(X, X[:, 0])
except KeyboardInterrupt:
    for thread in set(threading.enumerate()) - {{threading.current_thread()}}:
        thread.join()
    print("stopped")
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True, timeout=120).strip() == "stopped"


def test_two_first_fits_at_once_with_nowhere_to_cache_beside_the_source(tmp_path):
    """A file in place of each __pycache__ stops even root from writing there."""
    package = shutil.copytree(
        Path(normnet.__file__).parent, tmp_path / "normnet", ignore=lambda *_: ["__pycache__"]
    )
    for source in list(package.rglob("__init__.py")):
        (source.parent / "__pycache__").touch()
    code = "import normnet, numpy; X = numpy.random.default_rng(0).normal(size=(300, 8)); "
    code += "print(normnet.NormNetRegressor(random_state=0).fit(X, abs(X[:, 0])).score(X, abs(X[:, 0])))"
    env = {
        **os.environ,
        "PYTHONPATH": str(tmp_path),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "HOME": str(tmp_path),
    }
    env.pop("NUMBA_CACHE_DIR", None)

    def run(_):
        return subprocess.run(
            [sys.executable, "-c", code], env=env, capture_output=True, text=True, check=True
        )

    with ThreadPoolExecutor(2) as pool:
        first = list(pool.map(run, range(2)))
    later = run(2)
    assert [result.stdout for result in first] == [later.stdout] * 2 and float(later.stdout) > 0.99
    assert any("compiling" in result.stderr for result in first) and "compiling" not in later.stderr
