"""The kernel's matrix product. At a network's sizes, BLAS spends as long copying as computing."""

import numpy as np

from normnet.solver.compiled import inner
from normnet.solver.simd import broadcast, lanes, load, splat, store


@inner
def matmul(c: np.ndarray, a: np.ndarray, b: np.ndarray, shape: tuple, strides: tuple, add: bool) -> None:
    """c = a b (+ c if `add`) for flat matrices, with shape = (rows, depth, columns).

    `strides` are the distances between c's rows, a's rows, a's columns and b's rows.
    """
    rows, depth, columns = shape
    c_row, a_row, a_column, b_row = strides
    for j in range(0, columns, lanes(c)):
        count = columns - j
        for i in range(0, rows, 8):  # eight independent sums keep the multipliers busy
            # Past the last row, that row is computed again and not stored.
            last = rows - 1
            a0, a1, a2, a3 = (
                i * a_row,
                min(i + 1, last) * a_row,
                min(i + 2, last) * a_row,
                min(i + 3, last) * a_row,
            )
            a4, a5, a6, a7 = (
                min(i + 4, last) * a_row,
                min(i + 5, last) * a_row,
                min(i + 6, last) * a_row,
                min(i + 7, last) * a_row,
            )
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(c, 0.0)
            for k in range(depth):
                row, at = load(b, k * b_row + j, count), k * a_column
                s0 = s0 + broadcast(a, a0 + at) * row
                s1 = s1 + broadcast(a, a1 + at) * row
                s2 = s2 + broadcast(a, a2 + at) * row
                s3 = s3 + broadcast(a, a3 + at) * row
                s4 = s4 + broadcast(a, a4 + at) * row
                s5 = s5 + broadcast(a, a5 + at) * row
                s6 = s6 + broadcast(a, a6 + at) * row
                s7 = s7 + broadcast(a, a7 + at) * row
            sums = (s0, s1, s2, s3, s4, s5, s6, s7)
            for r in range(8):
                if i + r < rows:
                    at = (i + r) * c_row + j
                    store(c, at, sums[r] + load(c, at, count) if add else sums[r], count)


@inner
def add_multiple(y: np.ndarray, at: int, factor: float, x: np.ndarray, start: int, count: int) -> None:
    """y[at : at + count] += factor * x[start : start + count]."""
    times = splat(y, factor)
    for j in range(0, count, lanes(y)):
        store(y, at + j, load(y, at + j, count - j) + times * load(x, start + j, count - j), count - j)
