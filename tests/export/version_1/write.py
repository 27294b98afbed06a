"""Wrote the version 1 model files beside it, and what they must go on predicting.

Once a release has shipped these files stay as they are: if their test fails, fix the reader.
"""

import json
from pathlib import Path

import numpy as np

from normnet import NormNetClassifier, NormNetRegressor

HERE = Path(__file__).parent
ROWS = {
    "area": [55.0, None, 1e6, 120.0],
    "town": ["Oslo", "Tromsø", None, "Bergen"],
    "sold": ["2020-03-01", "2021-07-15T12:30:00", "2020-11-30", None],
    "door": [7, 12, 1, 80],
}


def houses(n, rng):
    area, town, day = rng.uniform(30, 150, n), rng.choice(["Oslo", "Bergen"], n), rng.integers(0, 700, n)
    price = 4 * np.abs(area - 70) + 90 * (town == "Oslo") + 0.2 * day + rng.normal(0, 0.1 * area)
    area[rng.random(n) < 0.05] = np.nan
    sold = np.datetime64("2020-01-01") + day
    return {"area": area, "town": town.astype(object), "sold": sold, "door": rng.integers(1, 99, n)}, price


def main():
    rng = np.random.default_rng(0)
    (X, price), (X_new, price_new) = houses(300, rng), houses(400, rng)
    band, band_new = (
        np.array(["low", "mid", "high"])[np.digitize(p, [180, 280])] for p in (price, price_new)
    )

    regressor = NormNetRegressor(hidden=(6,), random_state=0).fit(X, price).calibrate(X_new, price_new)
    regressor.certify(X_new, price_new, cap=100)
    regressor.notes_ = {"target": "price"}
    residual = {"architecture": "residual", "penalty": "weighted_path", "hidden": (2, 2)}
    classifier = NormNetClassifier(alpha=1e-3, random_state=0, **residual).fit(X, band)
    classifier.calibrate(X_new, band_new).certify(X, band, method="occam")

    expected = {"rows": ROWS}
    for name, model, methods in [
        ("regressor", regressor, ["predict", "predict_interval"]),
        ("classifier", classifier, ["predict_proba", "predict_set"]),
    ]:
        model.save(HERE / f"{name}.normnet")
        answers = {method: getattr(model, method)(ROWS).tolist() for method in methods}
        expected[name] = {
            "answers": answers,
            "bound": model.certificate_.bound,
            "n_weights": model.n_weights_,
        }
    (HERE / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
