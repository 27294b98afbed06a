"""Thread limits, the kernel's cache and the memory check, on machines unlike the developer's."""

import errno
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numba.core import caching, config
from threadpoolctl import threadpool_info, threadpool_limits

import normnet
from normnet.solver import compiled, kernel, memory
from normnet.solver.parallel import one_blas_thread

ROOT = Path(normnet.__file__).parents[1]


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def on_a_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def threads_under_a_limit(limit):
    with threadpool_limits(limit, "blas"):
        return blas_threads()


def fit():
    normnet.solve(np.eye(3), [1.0, 2.0, 3.0], r=0.1, hidden=())


@pytest.fixture
def three_blas_threads():
    """Start from three threads, which no live thread has set, whatever the environment says."""
    if not blas_threads():
        pytest.skip("threadpoolctl cannot limit this BLAS")
    original = on_a_thread(threadpool_limits, 3, "blas")
    if blas_threads() != {3}:
        pytest.skip("this BLAS has a limit for each thread")
    yield
    on_a_thread(original.restore_original_limits)


@pytest.mark.usefixtures("three_blas_threads")
class TestThreadLimits:
    def test_a_fit_leaves_other_threads_able_to_set_limits(self):
        fit()
        assert blas_threads() == {3}
        assert on_a_thread(threads_under_a_limit, 2) == {2}

    def test_a_callers_limits_come_back_after_a_fit(self):
        with threadpool_limits(2, "blas"):
            with one_blas_thread():
                assert blas_threads() == {1}
            fit()
            on_a_thread(fit)
            assert blas_threads() == {2}
        assert blas_threads() == {3}

    def test_a_fit_that_outlasts_the_callers_limits_does_not_restore_them(self):
        with ThreadPoolExecutor(1) as other:
            with threadpool_limits(2, "blas"):
                other.submit((limit := one_blas_thread()).__enter__).result()
            other.submit(limit.__exit__, None, None, None).result()
        assert blas_threads() == {3}

    def test_the_last_of_two_overlapping_fits_lifts_the_limit(self):
        with ThreadPoolExecutor(1) as other:
            with one_blas_thread():
                other.submit((limit := one_blas_thread()).__enter__).result()
            assert other.submit(blas_threads).result() == {1}
            other.submit(limit.__exit__, None, None, None).result()
            assert blas_threads() == {3}

    def test_fits_on_two_threads(self):
        before = threading.active_count()
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda _: fit(), range(8)))
            assert blas_threads() == {3}
        assert threading.active_count() <= before


@pytest.mark.parametrize(
    "file", ["network/packed", "network/arrays", "solver/simd", "solver/penalties/penalty"]
)
def test_the_checksum_follows_files_of_constants(tmp_path, file):
    shutil.copytree(ROOT / "normnet", tmp_path / "normnet", ignore=shutil.ignore_patterns("__pycache__"))
    before = compiled.checksum("normnet.solver.kernel", tmp_path)
    assert kernel.run.py_func.__qualname__ == f"run_{before}"
    with (tmp_path / "normnet" / f"{file}.py").open("a") as source:
        source.write("LEAK = 0.02\n")
    assert compiled.checksum("normnet.solver.kernel", tmp_path) != before


def test_the_checksum_covers_all_that_the_kernel_can_reach():
    files = compiled.source_files("normnet.solver.kernel")
    for name, module in list(sys.modules.items()):
        if name.startswith("normnet.") and Path(module.__file__) in files:
            homes = {getattr(value, "__module__", None) or "" for value in vars(module).values()}
            assert all(Path(sys.modules[x].__file__) in files for x in homes if x.startswith("normnet."))
    assert ROOT / "normnet/solver/matmul.py" in files


@pytest.mark.parametrize("step", ["_save_index", "_save_data", "_load_index"])
def test_a_cache_that_fails_does_not_stop_compiled_code(monkeypatch, tmp_path, step):
    calls = []

    def full(*arguments):
        calls.append(step)
        raise OSError(errno.ENOSPC, "No space left on device")

    def double(x):
        return 2 * x

    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(caching.IndexDataCacheFile, step, full)
    assert compiled.entry(double, announce=False)(21) == 42 and calls


def cache_hits():
    """Compile or load a function, as a new process would."""

    def double(x):
        return 2 * x

    function = compiled.entry(double, announce=False)
    assert function(21) == 42
    return sum(function.stats.cache_hits.values())


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_the_cache_is_loaded_and_a_damaged_file_is_replaced(monkeypatch, tmp_path, suffix):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    assert [cache_hits(), cache_hits()] == [0, 1]
    (file,) = tmp_path.rglob(f"*.{suffix}")
    whole = file.read_bytes()
    for damaged in (b"", whole[: len(whole) // 2], bytes(len(whole))):
        file.write_bytes(damaged)
        assert [cache_hits(), cache_hits()] == [0, 1]


@pytest.mark.parametrize("options", [{}, {"standardize": False}, {"knots": False, "selection": False}])
def test_a_fit_needs_the_kernel_in_one_float_type(monkeypatch, options):
    run, types = kernel.run, set()
    monkeypatch.setattr(kernel, "run", lambda *given: types.add(given[2].theta.dtype) or run(*given))
    X = np.random.default_rng(0).normal(size=(60, 2))
    normnet.NormNetRegressor(0, loss="tweedie", hidden=(), **options).fit(X, np.exp(X[:, 0]).round())
    assert len(types) <= 1 and len(run.signatures) <= 2


def test_a_thread_can_fit_after_the_main_thread_has_returned():
    program = """
import threading, normnet
def work():
    threading.main_thread().join()
    model = normnet.NormNetRegressor(hidden=(), n_jobs=2).fit([[k] for k in range(40)], range(40))
    print(round(model.predict([[20]])[0]))
threading.Thread(target=work).start()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "20\n", done.stderr


GB = 10**9
VERSION_1 = {
    "memory.limit_in_bytes": 4 * GB,
    "memory.usage_in_bytes": 3 * GB,
    "memory.stat": f"inactive_file 5\ntotal_inactive_file {GB}\ntotal_active_file 0\n",
}
VERSION_2 = {"memory.max": 4 * GB, "memory.current": 3 * GB, "memory.stat": f"anon 7\ninactive_file {GB}\n"}


@pytest.mark.parametrize(
    ("membership", "groups", "free"),
    [
        ("0::/", {".": VERSION_2}, 2),
        ("0::/a/b", {"a": VERSION_2, "a/b": VERSION_2 | {"memory.max": "max"}}, 2),
        ("0::/a", {"a": VERSION_2 | {"memory.max": "max"}, "b": VERSION_2}, 64),
        ("5:cpu:/\n4:memory:/docker/abc\n0::/", {"memory": VERSION_1}, 2),
        ("4:memory:/job", {"memory/job": VERSION_1}, 2),
        ("4:memory:/", {"memory": VERSION_1 | {"memory.limit_in_bytes": 2**63 - 4096}}, 64),
        (None, {}, 64),
    ],
)
def test_the_memory_check_respects_a_containers_limit(monkeypatch, tmp_path, membership, groups, free):
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: SimpleNamespace(available=64 * GB))
    if membership:
        memory.MEMBERSHIP.write_text(membership + "\n")
    for group, files in groups.items():
        (tmp_path / group).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (tmp_path / group / name).write_text(str(content))
    assert memory.available_memory() == free * GB
    with pytest.raises(MemoryError, match=f"but {free}.0 GB are free"):
        normnet.solve(np.eye(3), [1.0, 2.0, 3.0], r=0.1, hidden=(10**5, 10**5))
