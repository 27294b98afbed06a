"""A predictor as an ONNX model that takes raw columns. docs/exports.md lists its inputs and outputs."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np

from normnet.export import onnx_predictor
from normnet.model import Column, Predictor, dense
from normnet.model.table import UNSEEN
from normnet.storage import FilePath, atomic_write

if TYPE_CHECKING:
    import onnx

    from normnet.certify import Calibration
    from normnet.export.onnx_graph import Graph

_ROWS = "rows"
_MATRIX = "X"
_COUNT = "n_rows"
_ABOUT = {
    "number": "a number; NaN if missing",
    "date": "seconds since 1970-01-01 UTC; NaN if missing",
    "category": "a category's text; empty if missing",
}
# An ONNX string cannot be absent, and onnxruntime turns Python's missing values into their text.
_GAPS = ("", " ", "nan", "None", "<NA>")


def to_onnx(
    predictor: Predictor,
    file: FilePath | None = None,
    *,
    calibration: "Calibration | None" = None,
    coverage: float = 0.9,
    delta: float | None = None,
) -> "onnx.ModelProto":
    """The predictor as a checked ONNX model, also written to `file` if one is given.

    With a `calibration` it gives intervals or prediction sets too, at that `coverage` and `delta`.
    """
    from normnet.export.onnx_graph import Graph

    graph = Graph([_MATRIX, _COUNT, *map(_input_name, predictor.columns)])
    values, zeros = _read(graph, predictor)
    scores = onnx_predictor.scores(graph, predictor, values, np.arange(len(predictor.columns)), zeros)
    response = onnx_predictor.response(graph, predictor, scores)
    metadata = {"columns": json.dumps([column.name for column in predictor.columns])}
    if predictor.classes is None:
        _output(graph, predictor, response, "prediction", "the predicted target")
    else:
        labels = _labels(predictor.classes)
        _class_outputs(graph, response, labels)
        metadata["classes"] = json.dumps(labels.tolist())
    if calibration is not None:
        metadata["coverage"] = str(coverage)
        metadata["coverage_note"] = " ".join(calibration.sentences(coverage, delta))
        if predictor.classes is not None:
            _set_output(graph, response, calibration.thresholds(coverage, delta), len(labels))
        else:
            _interval_outputs(graph, predictor, *calibration.margin(coverage, delta), values, response, zeros)
    model = graph.model(metadata)
    if file is not None:
        with atomic_write(file) as stream:
            stream.write(model.SerializeToString())
    return model


def onnx_inputs(predictor: Predictor, X: Any) -> dict[str, np.ndarray]:
    """Any table that `predict` takes, as the inputs of the predictor's ONNX model. It needs only NumPy."""
    values = dense(predictor.read(X))
    if _takes_matrix(predictor):
        matrix = np.zeros((len(values), predictor.n_columns))
        matrix[:, [column.position for column in predictor.columns]] = values
        return {_MATRIX: matrix}
    if not predictor.columns:
        return {_COUNT: np.array([len(values)], np.int64)}
    return {
        _input_name(column): _texts(column, x) if column.kind == "category" else np.ascontiguousarray(x)
        for column, x in zip(predictor.columns, values.T, strict=True)
    }


def _texts(column: Column, codes: np.ndarray) -> np.ndarray:
    unseen = "?" * (1 + max(map(len, column.levels), default=0))  # longer than any level
    texts = np.array([*column.levels, "", unseen], dtype=object)
    return texts[np.nan_to_num(codes, nan=len(column.levels)).astype(np.int64)]


def _takes_matrix(predictor: Predictor) -> bool:
    return not predictor.by_name and all(column.kind == "number" for column in predictor.columns)


def _input_name(column: Column) -> str:
    return column.name or f"unnamed_{column.position}"  # to ONNX an empty name means no value


def _read(graph: "Graph", predictor: Predictor) -> tuple[str | None, str]:
    """As `Predictor.read` (None if it reads no column), and a column of zeros as long as the table."""
    table: str | None
    if _takes_matrix(predictor):
        table = graph.input(
            _MATRIX, np.float64, (_ROWS, predictor.n_columns), "the training columns; NaN if missing"
        )
        positions = np.array([column.position for column in predictor.columns], np.int64)
        values = graph("Gather", table, positions, axis=1) if len(positions) else None
    elif predictor.columns:
        table = values = graph("Concat", *(_column(graph, column) for column in predictor.columns), axis=1)
    else:
        table = values = None
    if table is None:
        count = graph.input(_COUNT, np.int64, (1,), "how many rows to give", default=[1])
    else:
        count = graph("Shape", table, end=1)
    shape = graph("Concat", count, np.array([1]), axis=0)
    return values, graph("Expand", 0.0, shape)


def _column(graph: "Graph", column: Column) -> str:
    dtype = object if column.kind == "category" else np.float64
    x = graph.input(_input_name(column), dtype, (_ROWS,), _ABOUT[column.kind])
    if column.kind == "category":
        levels = {level: code for code, level in enumerate(column.levels)}
        as_floats = {f"{level}.0": code for level, code in levels.items() if level.lstrip("-").isdigit()}
        gap = len(levels)
        codes = dict.fromkeys(_GAPS, gap) | as_floats | levels
        lookup = {
            "keys_strings": list(codes),
            "values_int64s": list(codes.values()),
            "default_int64": int(UNSEEN),
        }
        code = graph("LabelEncoder", x, domain="ai.onnx.ml", **lookup)
        x = graph("Where", graph("Equal", code, gap), np.nan, graph.as_double(code))
    return graph("Unsqueeze", x, np.array([1]))


def _output(graph: "Graph", predictor: Predictor, matrix: str, name: str, about: str) -> None:
    """An output in the shape of `predict`."""
    if predictor.flat:
        graph.output(graph("Gather", matrix, 0, axis=1), name, np.float64, (_ROWS,), about)
    else:
        graph.output(matrix, name, np.float64, (_ROWS, predictor.network.n_outputs), about)


def _labels(classes: np.ndarray) -> np.ndarray:
    """The classes in a type that ONNX has: boolean, int64, float64 or text."""
    labels = np.array(classes.tolist())
    return labels if labels.dtype.kind in "biuf" else np.array([*map(str, classes)], dtype=object)


def _class_outputs(graph: "Graph", chances: str, labels: np.ndarray) -> None:
    likeliest = graph("Gather", labels, graph("ArgMax", chances, axis=1, keepdims=0))
    graph.output(likeliest, "prediction", labels.dtype, (_ROWS,), "the likeliest class")
    graph.output(chances, "probabilities", np.float64, (_ROWS, len(labels)), "a column per class")


def _set_output(graph: "Graph", chances: str, thresholds: np.ndarray, n_classes: int) -> None:
    """As `Calibration.predict_set`."""
    likely = graph("LessOrEqual", graph("Sub", 1.0, chances), thresholds)
    likeliest = graph("Equal", graph("ArgMax", chances, axis=1), np.arange(n_classes))
    graph.output(
        graph("Or", likely, likeliest), "prediction_set", bool, (_ROWS, n_classes), "a flag per class"
    )


def _interval_outputs(
    graph: "Graph",
    predictor: Predictor,
    width: Predictor,
    radius: float,
    floor: np.ndarray,
    values: str | None,
    response: str,
    zeros: str,
) -> None:
    """As `Calibration.interval`."""
    both = response if values is None else graph("Concat", response, values, axis=1)
    places = np.array([column.position for column in width.columns], np.int64)
    units = onnx_predictor.response(graph, width, onnx_predictor.scores(graph, width, both, places, zeros))
    halves = np.split(np.arange(width.network.n_outputs), 2)
    for name, operator, half in zip(("lower", "upper"), ("Sub", "Add"), halves, strict=True):
        end = graph(operator, response, graph("Mul", graph("Gather", units, half, axis=1), radius))
        _output(graph, predictor, graph("Max", end, floor), name, f"the interval's {name} end")
