"""A small builder of ONNX graphs: values are names, and arrays or numbers become constants."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np

from normnet import __version__
from normnet.export.outputs import unused_name
from normnet.extras import needs_extra

with needs_extra("onnx"):
    import onnx
    from onnx import helper, numpy_helper

# Old enough for runtimes from 2022 on. The IR version is the one that came with these operator sets.
_OPSETS = {"": 17, "ai.onnx.ml": 2}
_IR_VERSION = 8

Shape = Sequence[int | str]


class Graph:
    """`reserved` holds the names of the inputs to come, which no other value may take."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._taken, self._numbers = set(reserved), count()
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, dtype: Any, shape: Shape, about: str, default: Any = None) -> str:
        """Declare an input under a reserved name, and give that name."""
        self._inputs.append(_declared(name, dtype, shape, about))
        if default is not None:
            self._constants.append(numpy_helper.from_array(np.asarray(default, dtype), name))
        return name

    def output(self, value: str, name: str, dtype: Any, shape: Shape, about: str) -> None:
        name = self._unused(name)
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(_declared(name, dtype, shape, about))

    def __call__(self, operator: str, *operands: Any, domain: str = "", **attributes: Any) -> str:
        """Add a node, and give the name of its result."""
        names = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        result = self._unused(f"{operator}_{next(self._numbers)}")
        self._nodes.append(helper.make_node(operator, names, [result], domain=domain, **attributes))
        return result

    def constant(self, values: Any) -> str:
        name = self._unused(f"constant_{next(self._numbers)}")
        self._constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def as_double(self, value: str) -> str:
        return self("Cast", value, to=onnx.TensorProto.DOUBLE)

    def model(self, metadata: dict[str, str]) -> onnx.ModelProto:
        graph = helper.make_graph(self._nodes, "normnet", self._inputs, self._outputs, self._constants)
        domains = {node.domain for node in self._nodes}
        model = helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items() if opset[0] in domains],
            ir_version=_IR_VERSION,
            producer_name="normnet",
            producer_version=__version__,
        )
        helper.set_model_props(model, metadata)
        onnx.checker.check_model(model, full_check=True)
        return model

    def _unused(self, name: str) -> str:
        name = unused_name(name, self._taken)
        self._taken.add(name)
        return name


def _declared(name: str, dtype: Any, shape: Shape, about: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape, about)
