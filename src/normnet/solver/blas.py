"""Matrix products: SciPy's BLAS, callable from compiled code that stays cacheable."""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from normnet.solver.compiled import inner

# Cached code refers to these by name, so it survives the addresses changing between processes.
for _name in ("sgemm", "dgemm"):
    binding.add_symbol(f"normnet_{_name}", get_cython_function_address("scipy.linalg.cython_blas", _name))


@intrinsic
def gemm(typing: Any, c: Any, a: Any, a_turned: Any, b: Any, b_turned: Any, shape: Any, add: Any) -> Any:
    """c = a b (+ c if `add`) for flat row-major matrices and shape = (rows, inner, columns).

    A matrix that is `turned` is stored transposed.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        c_value, a_value, a_flag, b_value, b_flag, sizes, add_flag = arguments
        int32, char, real = ir.IntType(32), ir.IntType(8), context.get_value_type(c.dtype)
        rows, depth, columns = (builder.trunc(x, int32) for x in cgutils.unpack_tuple(builder, sizes))

        def cell(value: Any) -> Any:
            return cgutils.alloca_once_value(builder, value)

        def data(kind: Any, value: Any) -> Any:
            return context.make_array(kind)(context, builder, value).data

        def stride(size: Any) -> Any:  # BLAS rejects 0, even for an empty matrix
            return cell(builder.select(builder.icmp_signed("<", size, int32(1)), int32(1), size))

        # BLAS is column-major, so it is asked for the transposed product b' a'.
        call = [
            *(cell(builder.select(flag, char(ord("T")), char(ord("N")))) for flag in (b_flag, a_flag)),
            *(cell(columns), cell(rows), cell(depth), cell(real(1))),
            *(data(b, b_value), stride(builder.select(b_flag, depth, columns))),
            *(data(a, a_value), stride(builder.select(a_flag, rows, depth))),
            *(cell(builder.select(add_flag, real(1), real(0))), data(c, c_value), stride(columns)),
        ]
        name = "normnet_sgemm" if c.dtype == types.float32 else "normnet_dgemm"
        kind = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in call])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, name), call)

    flag = types.boolean
    return types.void(c, a, flag, b, flag, types.UniTuple(types.int64, 3), flag), generate


@inner
def product(
    c: np.ndarray, a: np.ndarray, a_turned: bool, b: np.ndarray, b_turned: bool, shape: tuple, add: bool
) -> None:
    """As `gemm`. A single output makes thin products, which take BLAS longer to pack than to compute."""
    rows, depth, columns = shape
    if add or min(rows, depth, columns) != 1:
        gemm(c, a, a_turned, b, b_turned, shape, add)
    elif columns == 1 and not a_turned:
        for i in range(rows):
            row, total = a[i * depth :], c.dtype.type(0)
            for r in range(depth):
                total += row[r] * b[r]
            c[i] = total
    elif columns > 1 and not b_turned:
        for i in range(rows):
            into = c[i * columns :]
            for r in range(depth):
                row, weight = b[r * columns :], a[i + r]
                for j in range(columns):
                    into[j] = weight * row[j] + (into[j] if r else c.dtype.type(0))
    else:
        gemm(c, a, a_turned, b, b_turned, shape, add)
