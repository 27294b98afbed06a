"""A predictor as an ONNX model that takes raw columns. docs/exports.md lists its inputs and outputs."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np

from normnet.export.labels import Labels
from normnet.export.onnx_ops import OnnxOps, Value
from normnet.export.outputs import class_labels, outputs, unused_name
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
    "word": "1 if the text has the word, and else 0; normnet's onnx_inputs finds it",
    "date": "seconds since 1970-01-01 UTC; NaN if missing",
    "category": "a category's text; empty if missing",
    "prediction": "the predicted target, or the likeliest class",
    "probabilities": "a column per class",
    "prediction_set": "a flag per class",
    "lower": "the interval's lower end",
    "upper": "the interval's upper end",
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
    """Export a predictor as an ONNX model that takes raw columns.

    Parameters
    ----------
    predictor : Predictor
    file : str or path, optional
        Where to write the model too.
    calibration : Calibration, optional
        With one, the model gives intervals or prediction sets too.
    coverage, delta : float
        As for `predict_interval`.

    Returns
    -------
    onnx.ModelProto
        It has passed ONNX's own checker.
    """
    from normnet.export.onnx_graph import Graph

    graph = Graph([_MATRIX, _COUNT, _offset_name(predictor), *map(_input_name, predictor.columns)])
    ops, values = _read(graph, predictor)
    results = outputs(ops, predictor, values, _offset(graph, predictor), calibration, coverage, delta)
    for name, value in results.items():
        _output(graph, predictor, name, value)
    metadata = {"columns": json.dumps([column.name for column in predictor.columns])}
    if predictor.classes is not None:
        metadata["classes"] = json.dumps(class_labels(predictor.classes).tolist())
    if calibration is not None:
        metadata["coverage"] = str(coverage)
        metadata["coverage_note"] = " ".join(calibration.sentences(coverage, delta))
    model = graph.model(metadata)
    if file is not None:
        with atomic_write(file) as stream:
            stream.write(model.SerializeToString())
    return model


def onnx_inputs(predictor: Predictor, X: Any, offset: Any = None) -> dict[str, np.ndarray]:
    """Turn a table, and an offset if the model has one, into the inputs of the predictor's ONNX model.

    Parameters
    ----------
    predictor : Predictor
    X, offset
        As for `predict`.

    Returns
    -------
    dict
        An array for each input's name. Making it needs only NumPy.
    """
    values = dense(predictor.read(X))
    inputs, offsets = _column_inputs(predictor, values), predictor.read_offset(offset, len(values))
    if offsets is not None:
        inputs[_offset_name(predictor)] = np.array(offsets[:, 0] if predictor.n_offsets == 1 else offsets)
    return inputs


def _column_inputs(predictor: Predictor, values: np.ndarray) -> dict[str, np.ndarray]:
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
    return not predictor.by_name and all(x.kind == "number" and not x.word for x in predictor.columns)


def _input_name(column: Column) -> str:
    return column.name or f"unnamed_{column.position}"  # to ONNX an empty name means no value


def _offset_name(predictor: Predictor) -> str:
    return unused_name("offset", {column.name for column in predictor.columns})


def _offset(graph: "Graph", predictor: Predictor) -> Value | None:
    if not predictor.has_offset:
        return None
    width = predictor.n_offsets
    shape: Any = (_ROWS,) if width == 1 else (_ROWS, width)
    x = graph.input(_offset_name(predictor), np.float64, shape, "added to the scores, on the link's scale")
    return Value(graph("Unsqueeze", x, np.array([1])) if width == 1 else x, width)


def _read(graph: "Graph", predictor: Predictor) -> tuple[OnnxOps, Value]:
    """Declare the columns' inputs. Returns the back end, and the matrix that `Predictor.read` would give."""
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
    return OnnxOps(graph, graph("Expand", 0.0, shape)), Value(values or "", len(predictor.columns))


def _column(graph: "Graph", column: Column) -> str:
    dtype = object if column.kind == "category" else np.float64
    x = graph.input(_input_name(column), dtype, (_ROWS,), _ABOUT["word" if column.word else column.kind])
    if column.kind == "category":
        gap, labels = len(column.levels), Labels(column)
        codes = dict.fromkeys([*_GAPS, *labels.gaps], gap) | labels.codes
        lookup = {
            "keys_strings": list(codes),
            "values_int64s": list(codes.values()),
            "default_int64": int(UNSEEN),
        }
        code = graph("LabelEncoder", x, domain="ai.onnx.ml", **lookup)
        x = graph("Where", graph("Equal", code, gap), np.nan, graph.as_double(code))
    return graph("Unsqueeze", x, np.array([1]))


def _output(graph: "Graph", predictor: Predictor, name: str, value: Value) -> None:
    """Declare an output, in the shape that the Python method of that name returns."""
    dtype: Any = bool if name == "prediction_set" else np.float64
    is_vector = predictor.flat or (predictor.family.link.sorts and name != "prediction")
    if predictor.classes is not None:
        is_vector = name == "prediction"
        dtype = class_labels(predictor.classes).dtype if is_vector else dtype
    if is_vector:
        graph.output(graph("Gather", value.name, 0, axis=1), name, dtype, (_ROWS,), _ABOUT[name])
    else:
        graph.output(value.name, name, dtype, (_ROWS, value.width), _ABOUT[name])
