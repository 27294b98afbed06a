"""Run the benchmarks, and write each table between its markers in docs/. Use an otherwise idle machine."""

import argparse
import os
import sys
import traceback
import warnings
from importlib import import_module

from common import load_kernels, open_suite, publish, timed

# Each part's module, its function, and how many of (suite, peers) that takes. A function returns
# the Markdown for the marker of its part's name, or a dict of Markdown by marker.
PARTS = {
    "ordinary": ("comparison", "measure", 0),
    "effort": ("effort", "measure", 0),
    "cliffs": ("cliffs", "measure", 0),
    "wide": ("wide", "measure", 0),
    "text": ("text", "measure", 0),
    "suite": ("accuracy", "real_tables", 2),
    "lassonet": ("accuracy", "lassonet", 2),
    "depth": ("accuracy", "depth", 1),
    "planted": ("selection", "planted", 1),
    "null": ("selection", "null", 1),
    "discoveries": ("discovery", "planted_effects", 0),
    "no-discoveries": ("discovery", "global_null", 0),
    "discovery-times": ("discovery", "times", 0),
    "families": ("families", "measure", 0),
    "monotone": ("families", "monotone", 0),
    "smoothness": ("smoothness", "measure", 0),
    "survival": ("survival", "accuracy", 0),
    "survival-large": ("survival", "large", 0),
    "step": ("step", "measure", 0),
    "large": ("scale", "large", 0),
    "parquet": ("parquet", "measure", 0),
    "cores": ("scale", "cores", 0),
    "start-up": ("scale", "start_up", 0),
    "predicting": ("scale", "predicting", 0),
    "reading": ("reading", "measure", 0),
    "holdouts": ("holdouts", "measure", 0),
    "interfaces": ("interfaces", "measure", 0),
    "sql": ("queries", "measure", 0),
    "effects": ("effects", "coverage", 0),
    "explanations": ("explanations", "measure", 0),
    "guarantees": ("guarantees", "measure", 1),
    "promises": ("promises", "measure", 0),
    "simulation": ("simulation", "measure", 0),
}


def cpu_seconds():
    """Of this process and its finished children."""
    return sum(os.times()[:4])


def run(part, suite):
    module, function, needs = PARTS[part]
    result = getattr(import_module(module), function)(*suite[:needs])
    for marker, text in (result if isinstance(result, dict) else {part: result}).items():
        publish(marker, text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"by default all that can run, of: {', '.join(PARTS)}")
    parser.add_argument("--suite", help="the folder with suite.py, peers.py and data/, which some parts need")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    possible = [part for part, (_, _, needs) in PARTS.items() if arguments.suite or not needs]
    if impossible := set(arguments.parts) - set(possible):
        parser.error(f"--suite is needed for: {', '.join(impossible)}")
    suite = open_suite(arguments.suite) if arguments.suite else ()
    warnings.simplefilter("ignore")
    load_kernels()
    failed = []
    for part in arguments.parts or possible:
        try:
            print(
                f"\n{part} took {timed(run, part, suite, clock=cpu_seconds)[1]:.0f} CPU seconds", flush=True
            )
        except Exception:  # the other parts are still worth measuring
            traceback.print_exc()
            failed.append(part)
    if failed:
        sys.exit(f"these parts failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
