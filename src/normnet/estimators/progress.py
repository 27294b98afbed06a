"""A progress bar for long fits."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_PATIENCE = 1.5  # seconds before the bar appears


@contextmanager
def progress(verbose: Any) -> Iterator[Callable[[str, float], None]]:
    """Show a progress bar, and yield a function that takes the current step and the share done.

    With `verbose="auto"`, the bar is shown only on a terminal.
    """
    if not (verbose in ("auto", None) or isinstance(verbose, int)):
        raise ValueError(f"verbose must be 'auto', True or False, not {verbose!r}")
    if not (sys.stderr and sys.stderr.isatty() if verbose == "auto" else verbose):
        yield lambda what, share: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), "normnet: {task.description}", BarColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=verbose == "auto", redirect_stdout=False)
    task = bar.add_task("", total=1)
    timer = threading.Timer(_PATIENCE if verbose == "auto" else 0, bar.start)
    timer.start()
    try:
        yield lambda what, share: bar.update(task, description=what, completed=share)
        bar.update(task, description="done", completed=1)
    finally:
        timer.cancel()
        timer.join()
        bar.stop()
