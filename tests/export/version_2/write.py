"""Wrote the format 2 files here, and all that each of them must go on answering.

Run it only with normnet 0.2.0. If the test of these files fails, fix the reader and leave them as they are.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import normnet
from normnet import NormNetClassifier, NormNetRegressor, NormNetSurvival

HERE = Path(__file__).parent
# Irregular numbers in [-1, 1] that do not depend on NumPy's random streams.
A, B, C, D, NOISE = ((np.arange(1200) ** 3 % 2003 - 1001) / 1001).reshape(240, 5).T
FRAME = pd.DataFrame(
    {
        "a": A,
        "b": np.where(np.arange(240) % 7 == 0, np.nan, B),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.rint(500 * C), "D"),
        "town": np.array(["Oslo", "Tromsø", "Bergen"])[np.digitize(D, [-0.3, 0.3])],
    }
)
Y = 3 * np.abs(A) + B + C + (D > 0.3) + 0.3 * NOISE
OFFSET = np.log(1 + np.arange(240) % 3)
TRAIN, NEW = np.s_[:120], np.s_[120:]
NAMES = ("default", "classes", "tweedie", "quantiles", "residual", "survival", "command_line", "resaved")


def fit(name):
    small, train, new = {"hidden": (4,), "alphas": [0.1, 0.01], "random_state": 0}, FRAME[TRAIN], FRAME[NEW]
    if name == "default":
        model = NormNetRegressor(random_state=0).fit(train, Y[TRAIN]).calibrate(new, Y[NEW])
        model.certify(new, Y[NEW], cap=2)
    elif name == "classes":
        y = np.array(["low", "mid", "high"])[np.digitize(Y, [1.2, 2.4])]
        model = NormNetClassifier(**small).fit(train, y[TRAIN]).calibrate(new, y[NEW])
        model.certify(new, y[NEW])
    elif name == "tweedie":
        model = NormNetRegressor(loss="tweedie", power=1.3, monotonic_cst={"b": 1}, **small)
        model.fit(train, (Y.clip(0) * np.exp(OFFSET))[TRAIN], offset=OFFSET[TRAIN])
    elif name == "quantiles":
        model = NormNetRegressor(loss="quantile", quantile=[0.1, 0.9], **small).fit(train, Y[TRAIN])
        model.calibrate(new, Y[NEW])
    elif name == "residual":
        model = NormNetRegressor(loss="huber", architecture="residual", penalty="weighted_path", **small)
        model.fit(train, Y[TRAIN], groups=np.arange(120) // 4)
    elif name == "survival":
        time = np.ceil(20 * np.exp(-Y / 2) * (1.01 + NOISE))
        model = NormNetSurvival(**small).fit(FRAME, {"time": time.clip(max=15), "event": time <= 15})
    else:
        model = normnet.load(HERE.parent / "version_1" / "groups.normnet")
    return model


def answers(name, folder=HERE):
    """All that the file of that name says, through the documented interface."""
    model, new = normnet.load(folder / f"{name}.normnet"), FRAME[-3:]
    given = {"offset": OFFSET[-3:]} if model.predictor_.has_offset else {}
    is_classifier = hasattr(model, "classes_")
    predict = "predict_proba" if is_classifier else "predict"
    found = {"type": type(model).__name__, predict: getattr(model, predict)(new, **given)}
    for attribute in ("alpha_", "n_weights_", "feature_importances_", "feature_names_in_", "left_out_"):
        found[attribute] = getattr(model, attribute)
    found["notes"] = getattr(model, "notes_", None)
    found["params"] = {key: repr(value) for key, value in model.get_params().items()}
    found["best_params"] = {key: repr(value) for key, value in model.best_params_.items()}
    path = model.path_
    found["path"] = {key: getattr(path, key) for key in ("alphas", "errors", "metric", "best", "n_weights")}
    found["path ends"] = [getattr(model.at(i), predict)(new, **given) for i in (0, -1)]
    if hasattr(model, "background_"):
        found["background"] = model.background_.values[:2]
    if hasattr(model, "predict_survival"):
        found["curves"] = [x.predict_survival(new, [0.5, 3, 99]) for x in (model, model.at(0))]
    if hasattr(model, "calibration_"):
        found["coverage"] = (model.predict_set if is_classifier else model.predict_interval)(
            new, 0.8, **given
        )
    if hasattr(model, "certificate_"):
        keys = ("bound", "empirical", "baseline", "method", "delta", "n_rows", "n_groups", "assumptions")
        found["certificate"] = {key: getattr(model.certificate_, key) for key in keys}
    return json.loads(json.dumps(found, default=lambda array: array.tolist()))


def main():
    assert normnet.export.FORMAT_VERSION == 2
    for name in sorted(set(NAMES) - {"command_line"}):
        fit(name).save(HERE / f"{name}.normnet")
    with tempfile.TemporaryDirectory() as folder:
        table = FRAME.assign(years=np.exp(OFFSET), n=np.rint(np.exp(Y / 2 + OFFSET)))
        table.to_csv(Path(folder) / "table.csv", sep=";", decimal=",", index=False)
        command = ["fit", "table.csv", "--target", "n", "--exposure", "years", "--max-weights", "20"]
        out = HERE.resolve() / "command_line.normnet"
        subprocess.run([sys.executable, "-m", "normnet", *command, "--out", out], cwd=folder, check=True)
    lines = [f'"{name}": {json.dumps(answers(name))}' for name in NAMES]
    (HERE / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
