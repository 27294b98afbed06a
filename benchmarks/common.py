"""What the benchmarks share: the task suite, the cache, clocks, Markdown tables and their place in docs/."""

import fcntl
import importlib
import re
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from joblib import Memory

ROOT = Path(__file__).resolve().parents[1]
CACHE = ROOT / "build" / "comparison"
# A decorator for the peers' results, which take most of the time and do not change with normnet.
stored = Memory(CACHE, verbose=0).cache


def open_suite(folder):
    """The modules `suite` (the tasks) and `peers` (the other libraries at their defaults)."""
    if not (Path(folder) / "suite.py").exists():
        sys.exit(f"no suite.py in {folder}: pass the benchmark suite's folder as --suite")
    sys.dont_write_bytecode = True
    sys.path.append(str(Path(folder).resolve()))  # last, so that its files hide none of ours
    return importlib.import_module("suite"), importlib.import_module("peers")


def load_kernels():
    """Fit normnet once to each kind of target, so that no timing includes loading or compiling code."""
    from normnet import NormNetClassifier, NormNetRegressor

    X = np.random.default_rng(0).normal(size=(200, 3))
    y = X[:, 0] * X[:, 1] + X[:, 2]
    NormNetRegressor(random_state=0).fit(X, y)
    NormNetClassifier(random_state=0).fit(X, y > 0)


def timed(function, *arguments, clock=time.process_time):
    start = clock()
    result = function(*arguments)
    return result, clock() - start


def fastest(function, repeats=7):
    """The least wall time of several calls: the one that the machine disturbed least."""
    return min(timed(function, clock=time.perf_counter)[1] for _ in range(repeats))


def apart(function, *arguments):
    """Call a function in a new process, so that the peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn"), warnings.simplefilter, ("ignore",)) as pool:
        return pool.submit(function, *arguments).result()


def peak_megabytes():
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e6


def loss(predicted, y, classify):
    """Log loss, with probabilities floored at 1e-7, or RMSE. Two classes may give the second's alone."""
    if not classify:
        return float(np.sqrt(np.square(predicted.ravel() - y).mean()))
    if predicted.ndim == 1:
        predicted = np.column_stack([1 - predicted, predicted])
    return float(-np.log(np.maximum(predicted[np.arange(len(y)), y], 1e-7)).mean())


def error_of(model, X, y, classify):
    return loss(model.predict_proba(X) if classify else model.predict(X), y, classify)


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def with_error(shares):
    """The mean of the shares, and its standard error."""
    return f"{np.mean(shares):.1%} ± {np.std(shares, ddof=1) / np.sqrt(len(shares)):.1%}"


def rounded(value):
    return f"{value:.0f}" if value >= 10 else f"{value:.2g}"


def summarised(ratios, worst=max, unit=""):
    """A cell with the geometric mean, the median and the worst of the ratios by table. None is unknown."""
    known = {name: ratio for name, ratio in ratios.items() if ratio is not None}
    if not known:
        return ""
    name, values = worst(known, key=known.get), list(known.values())
    mean, median, extreme = (
        rounded(x) + unit if unit else f"{x:.3f}"
        for x in (geometric_mean(values), np.median(values), known[name])
    )
    text = f"{mean} / {median} ({extreme}, `{name}`)"
    return text if len(known) == len(ratios) else f"{text}, on {len(known)} of {len(ratios)}"


def table(header, rows):
    def cell(value):
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
        return f"{value:,}" if isinstance(value, int) else str(value)

    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(cell, line)) + " |" for line in lines)


def by_columns(corner, columns):
    """A table from a dict of columns, each a dict of cells by row label. An empty row is left out."""
    labels = dict.fromkeys(label for cells in columns.values() for label in cells)
    rows = [[label, *(cells.get(label, "") for cells in columns.values())] for label in labels]
    return table([corner, *columns], [row for row in rows if any(cell != "" for cell in row[1:])])


def publish(marker, text):
    """Print the text, and write it between `<!-- marker -->` and `<!-- /marker -->` in the docs."""
    print(f"\n## {marker}\n\n{text}", flush=True)
    place = re.compile(rf"(?<=<!-- {marker} -->\n).*?(?=<!-- /{marker} -->)", re.DOTALL)
    with open(ROOT / "docs" / "benchmarks.md", "r+", encoding="utf-8") as page:
        fcntl.flock(page, fcntl.LOCK_EX)  # several runs may publish at once
        found = place.search(old := page.read())
        if not found:
            raise LookupError(f"{page.name} has no marker {marker}")
        page.seek(0)
        page.write(f"{old[: found.start()]}{text.strip()}\n{old[found.end() :]}")
        page.truncate()
