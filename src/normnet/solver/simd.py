"""Vector registers for compiled code.

Numba's auto-vectoriser needs long loops, and a network's layers are short. These few operations let the
kernel say directly that a row of 16 numbers is one register. LLVM maps them to whatever the processor has.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# Numba keys its cache by these features, so cached code always agrees with the padding that Python adds.
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
VECTOR_BYTES = 64 if "+avx512f" in _FEATURES.split(",") else 32
_INT32 = ir.IntType(32)


def padded(width: Any, dtype: np.dtype) -> Any:
    """`width` rounded up to a whole number of vectors."""
    step = VECTOR_BYTES // dtype.itemsize
    return -(-width // step) * step


def aligned_zeros(lengths: Sequence[int], dtype: np.dtype) -> list[np.ndarray]:
    """Arrays of zeros that each start on a cache line, so that no vector straddles two."""
    block = np.zeros(sum(lengths) + 16 * (len(lengths) + 1), dtype)
    start, arrays = -block.ctypes.data % 64 // dtype.itemsize, []
    for length in map(int, lengths):
        arrays.append(block[start : start + length])
        start += -(-length // 16) * 16
    return arrays


class Vector(types.Type):
    """Numba's type for one register of `dtype`. It supports +, -, * and /."""

    def __init__(self, dtype: Any) -> None:
        self.dtype, self.lanes = dtype, 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype}, {self.lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _define(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def _type(context: Any) -> Any:
        return lambda a, b: a if isinstance(a, Vector) and a == b else None

    @lower_builtin(operation, Vector, Vector)
    def _lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=["contract"])  # a * b + c is one instruction


for _name in "add", "sub", "mul":
    _define(getattr(operator, _name), f"f{_name}")
_define(operator.truediv, "fdiv")


def _repeated(builder: Any, value: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, count)(None))


def _address(context: Any, builder: Any, array: Any, arguments: Any) -> Any:
    """Of entry `arguments[1]` of the array `arguments[0]`. Nothing checks that it is in bounds."""
    return builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])


def _masked(builder: Any, name: str, vector: Vector, count: Any, returns: Any, *operands: Any) -> Any:
    """Call LLVM's masked load or store on the first `count` lanes. None marks the mask's place."""
    lane = ir.VectorType(_INT32, vector.lanes)(list(range(vector.lanes)))
    mask = builder.icmp_signed("<", lane, _repeated(builder, builder.trunc(count, _INT32), vector.lanes))
    values = [mask if operand is None else operand for operand in operands]
    kind = ir.FunctionType(returns, [value.type for value in values])
    name = f"llvm.masked.{name}.v{vector.lanes}f{vector.dtype.bitwidth}.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


@intrinsic
def lanes(typing: Any, array: Any) -> Any:
    """How many of the array's numbers make a vector."""
    return types.int64(array), lambda *_: ir.IntType(64)(Vector(array.dtype).lanes)


@intrinsic
def splat(typing: Any, like: Any, number: Any) -> Any:
    """A vector of the array `like`'s type, with `number` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeated(builder, arguments[1], Vector(like.dtype).lanes)

    return Vector(like.dtype)(like, like.dtype), generate


@intrinsic
def broadcast(typing: Any, array: Any, index: Any) -> Any:
    """A vector with `array[index]` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        number = builder.load(_address(context, builder, array, arguments))
        return _repeated(builder, number, Vector(array.dtype).lanes)

    return Vector(array.dtype)(array, types.int64), generate


@intrinsic
def if_above(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """In each lane, `then` if a > b, and else `otherwise`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return a(a, a, a, a), generate


@intrinsic
def across(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, added in pairs."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = arguments[0]
        while half := value.type.count // 2:
            halves = (ir.VectorType(_INT32, half)(list(range(at, at + half))) for at in (0, half))
            value = builder.fadd(*(builder.shuffle_vector(value, value, part) for part in halves))
        return builder.extract_element(value, _INT32(0))

    return vector.dtype(vector), generate


@intrinsic
def load(typing: Any, array: Any, index: Any, count: Any = None) -> Any:
    """The vector that starts at `array[index]`. With `count`, lanes from that one on are 0 and not read."""
    vector, whole = Vector(array.dtype), not isinstance(count, types.Integer)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = context.get_value_type(vector)
        place = builder.bitcast(_address(context, builder, array, arguments), kind.as_pointer())
        if whole:
            return builder.load(place, align=4)
        return _masked(builder, "load", vector, arguments[2], kind, place, _INT32(4), None, kind(None))

    return vector(array, types.int64, types.Omitted(None) if whole else types.int64), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any, count: Any = None) -> Any:
    """Write a vector from `array[index]` on: all of it, or its first `count` lanes."""
    whole = not isinstance(count, types.Integer)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value = arguments[2]
        place = builder.bitcast(_address(context, builder, array, arguments), value.type.as_pointer())
        if whole:
            builder.store(value, place, align=4)
        else:
            _masked(builder, "store", vector, arguments[3], ir.VoidType(), value, place, _INT32(4), None)

    return types.void(array, types.int64, vector, types.Omitted(None) if whole else types.int64), generate
