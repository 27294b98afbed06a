"""A predictor's steps as ONNX nodes, all in float64. None stands for a matrix without columns."""

from typing import TYPE_CHECKING

import numpy as np

from normnet.model import Features, Predictor
from normnet.model.predictor import LOG_MAX
from normnet.network import LEAK, Network

if TYPE_CHECKING:
    from normnet.export.onnx_graph import Graph


def scores(graph: "Graph", predictor: Predictor, values: str | None, places: np.ndarray, zeros: str) -> str:
    """As `Predictor.scores`. Its columns are at `places` in `values`, and `zeros` has shape (rows, 1)."""
    inputs = None
    if len(predictor.features):
        inputs = _features(
            graph, predictor.features, graph("Gather", values, places[predictor.features.source], axis=1)
        )
    outputs = _network(graph, predictor.network, inputs, zeros)
    unscaled = graph("Add", graph("Mul", outputs, predictor.y_scale), predictor.y_center)
    return graph.clip(unscaled, predictor.y_low, predictor.y_high)


def response(graph: "Graph", predictor: Predictor, scores: str) -> str:
    """As `Predictor.response`."""
    if predictor.link == "identity":
        return scores
    if predictor.link == "log":
        return graph("Exp", graph("Min", scores, LOG_MAX))
    if predictor.link == "logistic":
        scores = graph("Mul", scores, np.array([0.0, 1.0]))
    return graph("Softmax", scores, axis=1)


def _features(graph: "Graph", features: Features, x: str) -> str:
    missing = graph("IsNaN", x)
    if features.period.any():
        period = np.where(features.period > 0, features.period, 1.0)
        rest = graph(
            "Mod", x, period, fmod=1
        )  # it has the sign of x, so dates before 1970 need a period more
        rest = graph("Where", graph("Less", rest, 0.0), graph("Add", rest, period), rest)
        x = graph("Where", features.period > 0, rest, x)
    if (features.level >= 0).any():
        dummies = graph.as_double(graph("Equal", x, features.level.astype(np.float64)))
        x = graph("Where", features.level >= 0, dummies, x)
    centred = graph("Sub", graph.clip(x, features.low, features.high), features.center)
    return graph("Where", missing, features.fill, graph("Div", centred, features.scale))


def _network(graph: "Graph", network: Network, h: str | None, zeros: str) -> str | None:
    before = h
    for weight, bias, activated, skip in network.layers:
        z = None
        if len(weight):
            z = graph("Add", zeros if h is None else graph("MatMul", h, weight.T), bias)
            z = graph("Add", z, before) if skip else z
            z = _activate(graph, network.activation, z) if activated else z
        before, h = h, z
    return h


def _activate(graph: "Graph", activation: str, z: str) -> str:
    if activation == "leaky_relu":  # onnxruntime has no LeakyRelu for float64
        return graph("Max", z, graph("Mul", z, LEAK))
    return graph({"relu": "Relu", "tanh": "Tanh"}[activation], z)
