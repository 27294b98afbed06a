"""Write a real table that scikit-learn ships to a CSV file, and run `normnet fit` on it."""

import csv
import shlex
import subprocess
import sys
from pathlib import Path

from sklearn.datasets import load_breast_cancer

FOLDER = Path("build/demo")


def write_table(path: Path) -> None:
    """569 breast tumours: 30 measurements of their cells' nuclei, and the diagnosis."""
    data = load_breast_cancer()
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow([*data.feature_names, "diagnosis"])
        writer.writerows([*row, data.target_names[k]] for row, k in zip(data.data, data.target, strict=True))


def normnet(*arguments: object) -> None:
    words = list(map(str, arguments))
    print(f"\n$ normnet {shlex.join(words)}", flush=True)
    if status := subprocess.run([sys.executable, "-m", "normnet", *words]).returncode:
        sys.exit(status)


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    table, model = FOLDER / "tumours.csv", FOLDER / "tumours.normnet"
    write_table(table)
    normnet("fit", table, "--target", "diagnosis", "--out", model, "--report", FOLDER / "tumours.html")
    normnet("predict", model, table, "--out", FOLDER / "predictions.csv")
