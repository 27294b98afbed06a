"""Independent jobs through joblib: on threads by default, or on whichever backend the caller set."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from multiprocessing.pool import ThreadPool
from typing import Any

from joblib import Parallel
from threadpoolctl import ThreadpoolController

from normnet.solver.trainer import watch


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _limit_from_this_thread() -> ExitStack:
    """Hold BLAS to one thread until this thread closes the stack that is returned.

    It does nothing if BLAS has one thread already, or if another thread's limit is in force: threadpoolctl
    3.8 then ignores this one, but would still restore a stale value at the end.
    """
    stack, blas = ExitStack(), _blas()
    before = [library.num_threads for library in blas.lib_controllers]
    if any(count != 1 for count in before):
        stack.enter_context(blas.limit(limits=1))
        if before == [library.num_threads for library in blas.lib_controllers]:
            stack.close()
    return stack


class _SharedLimit:
    """The limit that overlapping fits share. The first to start sets it, and the last to end lifts it.

    Only the thread that set OpenBLAS's limit can lift it, so a thread of its own does both. That is no
    `ThreadPoolExecutor`, which refuses all work once the main thread has returned.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._owner = ThreadPool(1)
                self._limit = self._owner.apply(_limit_from_this_thread)
            self._users += 1

    def __exit__(self, *error: Any) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._owner.apply(self._limit.close)
                self._owner.close()
                self._owner.join()


_shared_limit = _SharedLimit()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread, and restore the caller's limits afterwards.

    Small products gain nothing from BLAS's threads, and results must not depend on their number. The second
    limit acts inside a caller's own limits, and on a BLAS whose limit is per thread.
    """
    with _shared_limit, _limit_from_this_thread():
        yield


class _Stop(threading.Event):
    """Tells the jobs on other threads that their caller was interrupted."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()  # in another process it is never set; joblib ends those workers itself


def _watched(stop: _Stop, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    outer = getattr(watch, "stop", None)
    watch.stop = outer or stop
    try:
        with one_blas_thread():
            return function(*arguments, **keywords)
    finally:
        watch.stop = outer


def run_jobs(
    jobs: Sequence[Any], n_jobs: int | None, costs: Sequence[float] | None = None, in_place: bool = False
) -> list[Any]:
    """Run `joblib.delayed` calls and return their results in order. An interrupt stops the threads too.

    The jobs with the greatest `costs` start first, so that no long one is left to run alone. Jobs that
    change their arguments `in_place` stay on threads, whatever the backend.
    """
    if len(jobs) < 2:
        return [function(*arguments, **keywords) for function, arguments, keywords in jobs]
    stop, order = _Stop(), sorted(range(len(jobs)), key=lambda i: -costs[i] if costs else 0)
    try:
        parallel = Parallel(n_jobs, prefer="threads", require="sharedmem" if in_place else None)
        results = parallel((_watched, (stop, *jobs[i]), {}) for i in order)
    finally:
        stop.set()
    return [result for _, result in sorted(zip(order, results, strict=True), key=lambda pair: pair[0])]
