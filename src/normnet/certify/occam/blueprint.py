"""A whole predictor in integers and text: all that the code word holds, and how it becomes a `Predictor`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import frexp, inf, ldexp
from typing import Any, Literal, NamedTuple

import numpy as np

from normnet.model import Column, Features, Predictor
from normnet.network import Network, PlainNetwork, ResidualNetwork

FINE = 4  # clips and fills lie on a grid this much finer than their input's scale
CAP_BITS = 7


@dataclass(frozen=True, eq=False)
class Schema:
    """What is known before any row is seen, and so is not charged: the table's header and the task."""

    n_columns: int
    names: Sequence[str] | Mapping[int, str] | None = None  # by position; None if the table has none
    classes: Any = None  # the labels, in the model's order; None for a regression
    n_outputs: int = 1  # 1 for two classes with one score
    flat: bool = True  # whether a regression target is a vector


class Input(NamedTuple):
    """A network input: the flag of a missing cell, the dummy of a category's `level`, or else

    clip((x mod period) / 2^exponent - center, low / FINE, high / FINE), or fill / FINE if x is missing.
    """

    position: int
    kind: Literal["number", "category", "date"] = "number"
    is_flag: bool = False
    level: str = ""
    period: int = 0
    exponent: int = 0
    center: int = 0
    low: int | None = None
    high: int | None = None
    fill: int = 0


class CodedLayer(NamedTuple):
    """The layer's weights are weight * 2^(exponent + shift), and its biases are bias * 2^exponent."""

    weight: np.ndarray
    bias: np.ndarray
    exponent: int
    shift: int


class Blueprint(NamedTuple):
    inputs: tuple[Input, ...]  # in order of position
    layers: tuple[CodedLayer, ...]
    is_residual: bool = False
    activation: str = "relu"
    has_log_link: bool = False
    cap: float = 1.0  # a regression's loss, from `coded_cap`: being in the word, it may depend on the rows

    def network(self) -> Network:
        weights = [np.ldexp(x.weight.astype(float), x.exponent + x.shift) for x in self.layers]
        biases = [np.ldexp(x.bias.astype(float), x.exponent) for x in self.layers]
        if self.is_residual:
            return ResidualNetwork(weights[0], weights[1:-1:2], weights[2:-1:2], weights[-1], biases)
        return PlainNetwork(weights, biases, self.activation)

    def predictor(self, schema: Schema) -> Predictor:
        link: Any = "log" if self.has_log_link else "identity"
        if schema.classes is not None:
            link = "logistic" if schema.n_outputs == 1 else "softmax"
        columns, features = preprocessing(self.inputs, schema)
        return Predictor(
            columns,
            features,
            self.network(),
            schema.n_columns,
            by_name=schema.names is not None,
            link=link,
            classes=schema.classes,
            flat=schema.flat,
        )


def layer_role(k: int, n_layers: int) -> str:
    """Layers of one role are taken to be alike: a residual network's many W, and its many U."""
    return "last" if k == n_layers - 1 else "first" if k == 0 else ("even", "odd")[k % 2]


def coded_cap(cap: float) -> float:
    """The cap rounded down to CAP_BITS. A lower cap only raises min(e^2 / cap^2, 1), so its bound holds."""
    fraction, exponent = frexp(cap)
    return ldexp(int(ldexp(fraction, CAP_BITS)), exponent - CAP_BITS)


def preprocessing(inputs: Sequence[Input], schema: Schema) -> tuple[tuple[Column, ...], Features]:
    kinds = {x.position: x.kind for x in inputs}
    levels: dict[int, list[str]] = {position: [] for position in kinds}
    sources = {position: j for j, position in enumerate(kinds)}
    rows = []
    for x in inputs:
        level, scale = -1, ldexp(1, x.exponent)
        low = -inf if x.low is None else (x.center + x.low / FINE) * scale
        high = inf if x.high is None else (x.center + x.high / FINE) * scale
        if x.kind == "category" and not x.is_flag:
            level = len(levels[x.position])
            levels[x.position].append(x.level)
        low, high, fill = (0, 0, 1) if x.is_flag else (low, high, x.fill / FINE)
        is_knot = x.low is not None and x.high is not None
        rows.append((sources[x.position], x.period, level, low, high, x.center * scale, scale, fill, is_knot))
    columns = tuple(
        Column(f"x{j}" if schema.names is None else schema.names[j], j, kind, tuple(levels[j]))
        for j, kind in kinds.items()
    )
    return columns, Features(*np.array(rows, dtype=np.float64).reshape(-1, 9).T)
