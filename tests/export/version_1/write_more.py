"""Wrote the other version 1 files, and all that each of the files here must go on answering.

Run it only with normnet 0.1.0. If the test of these files fails, fix the reader and leave them as they are.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import KFold

import normnet
from normnet import NormNetClassifier, NormNetRegressor
from normnet.certify.occam import Schema, decode

HERE = Path(__file__).parent
# Irregular numbers in [-1, 1] that do not depend on NumPy's random streams.
NUMBERS = ((np.arange(1200) ** 3 % 2003 - 1001) / 1001).reshape(240, 5)
X, NOISE = NUMBERS[:, :4], NUMBERS[:, 4]
Y = 3 * np.abs(X[:, 0]) + X[:, 1] + 0.3 * NOISE
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(d=np.where(X[:, 3] > 0, "Oslo", "Tromsø"))
GROUPS = np.arange(240) // 4
TRAIN, NEW = np.s_[:120], np.s_[120:]
TABLES = {
    "poisson": (X, np.rint(np.exp(Y / 2))),
    "outputs": (X, np.column_stack([Y, 100 * X[:, 2]])),
    "sparse": (sparse.csr_array(X * (np.abs(X) > 0.5)), X[:, 1] + 0.3 * NOISE > 0),
    "empty": (X, Y),
    "groups": (FRAME, Y),
    "command_line": (FRAME, Y),
}
CERTIFICATE = (
    *("bound", "empirical", "baseline", "method", "delta", "n_rows", "n_groups", "plain_error"),
    *("capped_share", "assumptions", "change", "bits", "norm", "rows_needed"),
)


def fit(name):
    table, y = TABLES[name]
    train, new = (table[TRAIN], y[TRAIN]), (table[NEW], y[NEW])
    small = {"hidden": (4,), "alphas": [0.1, 0.01, 0.001], "random_state": 0}
    if name == "poisson":
        model = NormNetRegressor(loss="poisson", **small).fit(*train).calibrate(*new)
        model.certify(*train, method="occam", cap=2)
    elif name == "outputs":
        model = NormNetRegressor(activation="tanh", penalty="node", cv=KFold(2), **small).fit(*train)
        model.calibrate(*new).certify(*new, y_range=(-100, 100))
    elif name == "sparse":
        model = NormNetClassifier(class_weight={True: 2.0, False: 1.0}, **small).fit(*train)
        model.calibrate(*new).certify(*new)
    elif name == "empty":
        model = NormNetRegressor(alpha=1e3, hidden=(4,), random_state=0).fit(*train)
    else:
        model = NormNetRegressor(feature_groups=[["a", "b"]], **small).fit(*train, groups=GROUPS[TRAIN])
        model.calibrate(*new, groups=GROUPS[NEW]).certify(*new, groups=GROUPS[NEW], cap=1)
    return model


def rows(name):
    """A few rows for the model of that name to predict."""
    if name in TABLES:
        return TABLES[name][0][-3:]
    return json.loads((HERE / "expected.json").read_text())["rows"]


def answers(name, folder=HERE):
    """All that the file of that name says, through the documented interface."""
    model, new = normnet.load(folder / f"{name}.normnet"), rows(name)
    is_classifier = hasattr(model, "classes_")
    predict = "predict_proba" if is_classifier else "predict"
    found = {
        "type": type(model).__name__,
        "predict": model.predict(new),
        predict: getattr(model, predict)(new),
    }
    for attribute in ("alpha_", "n_weights_", "n_features_in_", "feature_importances_", "feature_names_in_"):
        found[attribute] = getattr(model, attribute, None)
    found["notes"] = getattr(model, "notes_", None)
    found["params"] = {key: repr(value) for key, value in model.get_params().items()}
    found["best_params"] = {key: repr(value) for key, value in model.best_params_.items()}
    path = model.path_
    found["path"] = {key: getattr(path, key) for key in ("alphas", "errors", "metric", "best", "n_weights")}
    ends = [model.at(0), model.at(len(path) - 1)]
    found["path ends"] = [[getattr(point, predict)(new), point.feature_importances_] for point in ends]
    if hasattr(model, "calibration_"):
        found["coverage"] = (model.predict_set if is_classifier else model.predict_interval)(new, 0.8)
    if hasattr(model, "certificate_"):
        certificate = model.certificate_
        found["certificate"] = {key: getattr(certificate, key) for key in CERTIFICATE}
        found["bound in units"] = certificate.in_units(certificate.bound)
        found["certified"] = getattr(certificate.model, predict)(new)
        if certificate.code is not None:
            names, classes = found["feature_names_in_"], getattr(model, "classes_", None)
            schema = Schema(model.n_features_in_, names, classes, certificate.model.network.n_outputs)
            found["decoded"] = getattr(decode(certificate.code, schema), predict)(new)
    return json.loads(json.dumps(found, default=lambda array: array.tolist()))


def main():
    assert normnet.export.FORMAT_VERSION == 1
    for name in TABLES.keys() - {"command_line"}:
        fit(name).save(HERE / f"{name}.normnet")
    with tempfile.TemporaryDirectory() as folder:
        FRAME.assign(y=Y).to_csv(Path(folder) / "table.csv", sep=";", decimal=",", index=False)
        command = ["fit", "table.csv", "--target", "y", "--out", HERE.resolve() / "command_line.normnet"]
        subprocess.run([sys.executable, "-m", "normnet", *command], cwd=folder, check=True)
    lines = [f'"{name}": {json.dumps(answers(name))}' for name in ("regressor", "classifier", *TABLES)]
    (HERE / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
