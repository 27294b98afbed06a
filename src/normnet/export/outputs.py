"""What an export computes, in any back end, and the conventions that the exports share."""

from collections.abc import Container, Sequence
from itertools import zip_longest

import numpy as np

from normnet.certify.calibration import Calibration, prediction_sets
from normnet.model import Column, Predictor
from normnet.model.typer.reader import gap_numbers
from normnet.network.arrays import Matrix, Ops

# For each elementwise function, the second operand that changes nothing, so that an export can skip it.
NEUTRAL: dict[str, float] = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1, "wrap": 0}
NEUTRAL |= {"minimum": np.inf, "maximum": -np.inf}


def outputs(
    ops: Ops,
    predictor: Predictor,
    values: Matrix,
    offset: Matrix | None,
    calibration: Calibration | None,
    coverage: float,
    delta: float | None,
) -> dict[str, Matrix]:
    """Each result by its name, for the back end's matrices of `Predictor.read` and of the offset.

    A regression has "prediction", and with a calibration "lower" and "upper". A classifier has "prediction"
    (one column of labels) and "probabilities", and with a calibration "prediction_set".
    """
    values = with_gaps(ops, predictor.columns, values)
    response = predictor.response(predictor.scores(values, offset, ops), ops)
    if predictor.classes is None:
        results = {"prediction": response}
        if calibration is not None:
            results["lower"], results["upper"] = calibration.margin(coverage, delta).ends(
                values, response, ops
            )
        return results
    likeliest = ops.lookup(class_labels(predictor.classes), ops.reduce("argmax", response))
    results = {"prediction": likeliest, "probabilities": response}
    if calibration is not None:
        results["prediction_set"] = prediction_sets(response, calibration.thresholds(coverage, delta), ops)
    return results


def class_labels(classes: np.ndarray) -> np.ndarray:
    """The classes in a type that every export has: boolean, int64, float64 or text."""
    labels = np.array(classes.tolist())
    return labels if labels.dtype.kind in "biuf" else np.array([*map(str, classes)], dtype=object)


def with_gaps(ops: Ops, columns: Sequence[Column], values: Matrix) -> Matrix:
    """The values, with a gap in place of each number that stands for one in its column, such as -999."""
    for numbers in zip_longest(*map(gap_numbers, columns), fillvalue=np.nan):
        values = ops.apply("where", ops.apply("equal", values, np.array(numbers, np.float64)), np.nan, values)
    return values


def unused_name(name: str, taken: Container[str]) -> str:
    """The name with as many trailing underscores as make it differ from those taken."""
    while name in taken:
        name += "_"
    return name
