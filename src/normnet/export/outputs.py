"""What an export computes, in any back end, and the conventions that the exports share."""

from collections.abc import Container, Sequence
from itertools import zip_longest

import numpy as np

from normnet.certify.calibration import Calibration, prediction_sets
from normnet.model import Column, Predictor
from normnet.model.typer.reader import gap_numbers
from normnet.model.typer.spellings import GAPS
from normnet.network.arrays import Matrix, Ops

_BOOLEANS = {"true": "True", "1": "True", "false": "False", "0": "False"}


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


def level_codes(column: Column) -> dict[str, int]:
    """The code for each label of a category, and the count of levels for each of its words for a gap.

    A level that is an integer or a boolean may arrive as the text of another type, such as "7.0" or "true".
    """
    levels = {level: code for code, level in enumerate(column.levels)}
    gaps = dict.fromkeys([""] if column.exact else [*GAPS, *column.gaps], len(levels))
    floats = {f"{level}.0": code for level, code in levels.items() if level.lstrip("-").isdigit()}
    booleans = {text: levels[level] for text, level in _BOOLEANS.items() if level in levels}
    return gaps | floats | booleans | levels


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
