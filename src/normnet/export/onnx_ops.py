"""The array operations as ONNX nodes, with numbers in float64 and indices in int64."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from normnet.export.outputs import NEUTRAL
from normnet.network.arrays import Knots, Ops

if TYPE_CHECKING:
    from normnet.export.onnx_graph import Graph

_OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "minimum": "Min",
    "maximum": "Max",
    "exp": "Exp",
    "tanh": "Tanh",
    "equal": "Equal",
    "less_equal": "LessOrEqual",
    "or": "Or",
    "is_missing": "IsNaN",
    "where": "Where",
}


@dataclass(frozen=True)
class Value:
    """A matrix in the graph. One without columns has no node, since not every runtime can compute it."""

    name: str
    width: int

    @property
    def shape(self) -> tuple[None, int]:
        return None, self.width


_EMPTY = Value("", 0)


class OnnxOps(Ops):
    """Adds its nodes to `graph`, in which `zeros` names a column of zeros as long as the table."""

    def __init__(self, graph: "Graph", zeros: str) -> None:
        self._graph, self._zeros = graph, zeros

    def apply(self, function: str, *operands: Any) -> Value:
        widths = [x.width if isinstance(x, Value) else np.size(x) for x in operands]
        if not min(widths):
            return _EMPTY
        if function in NEUTRAL and np.all(operands[1] == NEUTRAL[function]):
            return operands[0]
        names: list[Any] = [x.name if isinstance(x, Value) else x for x in operands]
        if function == "wrap":
            return Value(self._wrap(*names), max(widths))
        if function == "indicator":
            return Value(self._graph.as_double(self._graph("Equal", *names)), max(widths))
        return Value(self._graph(_OPERATORS[function], *names), max(widths))

    def reduce(self, function: str, x: Value) -> Value:
        if function == "sum":
            return Value(self._graph("ReduceSum", x.name, np.array([1])), 1)
        if function == "max":
            return Value(self._graph("ReduceMax", x.name, axes=[1]), 1)
        return Value(self._graph("ArgMax", x.name, axis=1), 1)

    def take(self, x: Value, columns: np.ndarray) -> Value:
        return Value(self._graph("Gather", x.name, columns, axis=1), len(columns)) if len(columns) else _EMPTY

    def concat(self, parts: Sequence[Value]) -> Value:
        names = [part.name for part in parts if part.width]
        return Value(self._graph("Concat", *names, axis=1), sum(x.width for x in parts)) if names else _EMPTY

    def linear(self, x: Value, weight: np.ndarray, bias: np.ndarray) -> Value:
        if not len(bias):
            return _EMPTY
        product = self._graph("MatMul", x.name, weight.T) if x.width else self._zeros
        return Value(self._graph("Add", product, bias), len(bias))

    def search(self, knots: Knots, x: Value) -> Value:
        """A binary search of all the lists at once."""
        graph, last = self._graph, knots.starts[1:] - 1
        table, index = graph.constant(knots.values), graph.constant(knots.starts[:-1])
        for power in reversed(range(int(np.diff(knots.starts).max()).bit_length())):
            further = graph("Min", graph("Add", index, np.int64(1 << power)), last)
            index = graph("Where", graph("Less", x.name, graph("Gather", table, further)), index, further)
        return Value(index, x.width)

    def lookup(self, table: np.ndarray, index: Value) -> Value:
        return Value(self._graph("Gather", table, index.name), index.width) if index.width else _EMPTY

    def _wrap(self, x: str, period: np.ndarray) -> str:
        graph, divisor = self._graph, np.where(period > 0, period, 1.0)
        rest = graph("Mod", x, divisor, fmod=1)
        # It has the sign of x, so a date before 1970 needs one period more.
        rest = graph("Where", graph("Less", rest, 0.0), graph("Add", rest, divisor), rest)
        return graph("Where", period > 0, rest, x)
