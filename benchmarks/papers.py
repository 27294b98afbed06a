"""Run the experiments that the two papers imply, print their numbers and draw them.

    python benchmarks/papers.py [--out docs/figures] [NAME ...]

All data is simulated from fixed seeds.
"""

import argparse
import time
from pathlib import Path

import matplotlib
import papers_residual
import papers_sparse
from matplotlib.figure import Figure

EXPERIMENTS = {
    "error": papers_sparse.error_against_size,
    "oracle": papers_sparse.oracle_inequality,
    "noise": papers_sparse.effective_noise,
    "sparsity": papers_sparse.two_kinds_of_sparsity,
    "rademacher": papers_residual.rademacher,
    "approximation": papers_residual.approximation,
    "norms": papers_residual.norms_against_depth,
    "estimators": papers_residual.estimators_against_depth,
}
STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.markersize": 4,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of: {', '.join(EXPERIMENTS)}")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs" / "figures")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(EXPERIMENTS):
        parser.error(f"no experiment is called {', '.join(sorted(unknown))}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    matplotlib.rcParams.update(STYLE)
    for name in arguments.names or EXPERIMENTS:
        print(f"\n== {name}")
        start, figure = time.process_time(), Figure(figsize=(9, 3.3), layout="constrained")
        EXPERIMENTS[name](figure)
        figure.savefig(arguments.out / f"papers-{name}.png", dpi=100)
        print(f"({time.process_time() - start:.0f} CPU seconds)")


if __name__ == "__main__":
    main()
