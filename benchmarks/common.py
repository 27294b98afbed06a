"""What the benchmarks share: the task suite, clocks, Markdown tables and their place in the docs."""

import importlib
import re
import sys
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]


def open_suite(folder):
    """The modules `suite` (the tasks) and `peers` (the other libraries at their defaults)."""
    if not (Path(folder) / "suite.py").exists():
        sys.exit(f"no suite.py in {folder}: pass the benchmark suite's folder as --suite")
    sys.dont_write_bytecode = True
    sys.path.append(str(Path(folder).resolve()))  # last, so that its files hide none of ours
    return importlib.import_module("suite"), importlib.import_module("peers")


def timed(function, *arguments, clock=time.process_time):
    start = clock()
    result = function(*arguments)
    return result, clock() - start


def fastest(function, repeats=7):
    """The least wall time of several calls: the one that the machine disturbed least."""
    return min(timed(function, clock=time.perf_counter)[1] for _ in range(repeats))


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def table(header, rows):
    def cell(value):
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
        return f"{value:,}" if isinstance(value, int) else str(value)

    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(cell, line)) + " |" for line in lines)


def publish(marker, text):
    """Print the text, and write it between `<!-- marker -->` and `<!-- /marker -->` in the docs."""
    print(f"\n## {marker}\n\n{text}", flush=True)
    place = re.compile(rf"(?<=<!-- {marker} -->\n).*?(?=<!-- /{marker} -->)", re.DOTALL)
    for page in (ROOT / "docs").glob("*.md"):
        if found := place.search(old := page.read_text("utf-8")):
            page.write_text(f"{old[: found.start()]}{text.strip()}\n{old[found.end() :]}", "utf-8")
