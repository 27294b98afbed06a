"""Independent jobs through joblib: on threads by default, or on whichever backend the caller set."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from joblib import Parallel
from threadpoolctl import ThreadpoolController

from normnet.solver.trainer import watch

_lock = threading.Lock()
_holders: list[Any] = []


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Small products gain nothing from BLAS's threads, and results must not depend on their number.

    The limit is the whole process's, so overlapping fits share it and the last to end lifts it.
    """
    with _lock:
        _holders.append(_holders[0] if _holders else _controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            limiter = _holders.pop()
            if not _holders:
                limiter.restore_original_limits()


class _Stop(threading.Event):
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


def run_jobs(jobs: Sequence[Any], n_jobs: int | None) -> list[Any]:
    """The results of `joblib.delayed` calls, in order. An interrupt stops the threads too."""
    if len(jobs) < 2:
        return [function(*arguments, **keywords) for function, arguments, keywords in jobs]
    stop = _Stop()
    try:
        return Parallel(n_jobs, prefer="threads")((_watched, (stop, *job), {}) for job in jobs)
    finally:
        stop.set()
