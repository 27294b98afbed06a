"""Run the benchmarks, and write each table between its markers in docs/. Use an otherwise idle machine."""

import argparse
import re
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
from common import open_suite

import normnet

DOCS = Path(__file__).parent.parent / "docs"
# Each part's module, its function, and how many of (suite, peers) that takes.
PARTS = {
    "regression": ("accuracy", "regression", 2),
    "classification": ("accuracy", "classification", 2),
    "lassonet": ("accuracy", "lassonet", 2),
    "depth": ("accuracy", "depth", 1),
    "planted": ("selection", "planted", 2),
    "null": ("selection", "null", 1),
    "discoveries": ("discovery", "planted_effects", 0),
    "no-discoveries": ("discovery", "global_null", 0),
    "discovery-times": ("discovery", "times", 0),
    "fresh": ("fresh", "measure", 0),
    "families": ("families", "measure", 0),
    "monotone": ("families", "monotone", 0),
    "step": ("step", "measure", 0),
    "large": ("scale", "large", 0),
    "cores": ("scale", "cores", 0),
    "start-up": ("scale", "start_up", 0),
    "predicting": ("scale", "predicting", 0),
    "reading": ("reading", "measure", 0),
    "holdouts": ("holdouts", "measure", 0),
    "interfaces": ("interfaces", "measure", 0),
    "sql": ("queries", "measure", 0),
    "bands": ("explanations", "bands", 0),
    "explanations": ("explanations", "measure", 0),
    "guarantees": ("guarantees", "measure", 1),
    "promises": ("promises", "measure", 0),
}


def publish(part, text):
    place = re.compile(rf"(?<=<!-- {part} -->\n).*?(?=<!-- /{part} -->)", re.DOTALL)
    for page in DOCS.glob("*.md"):
        if found := place.search(old := page.read_text()):
            page.write_text(f"{old[: found.start()]}{text.strip()}\n{old[found.end() :]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"by default all of: {', '.join(PARTS)}")
    parser.add_argument("--suite", default="../shared", help="the folder with suite.py, peers.py and data/")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    warnings.simplefilter("ignore")
    normnet.NormNetRegressor().fit(np.arange(20.0)[:, None], np.arange(20.0))  # compiling is timed apart
    for part in arguments.parts or PARTS:
        module, function, needs = PARTS[part]
        text = getattr(import_module(module), function)(
            *(open_suite(arguments.suite)[:needs] if needs else ())
        )
        print(f"\n## {part}\n\n{text}", flush=True)
        publish(part, text)


if __name__ == "__main__":
    main()
