"""The first layer, forward and backward: dense inputs, sparse inputs and table lookups.

A column's pieces are summed into one table per step. A row then costs one lookup per column, however many
knots or levels the column has.
"""

import numpy as np

from normnet.solver.batch import Batch
from normnet.solver.compiled import inner
from normnet.solver.matmul import add_multiple, matmul
from normnet.solver.rows import INTERPOLATES, N_CELLS, SOURCE, Rows
from normnet.solver.simd import broadcast, lanes, load, splat, store


@inner
def build_tables(rows: Rows, theta: np.ndarray, width: int, batch: Batch) -> None:
    """Fill `batch.lookup`: first the bias plus the pieces' `low` parts, then each table's rows."""
    lookup, stride, first = batch.lookup, batch.stride[0], len(rows.picked) + 1
    for h in range(0, width, lanes(theta)):
        constant, j, at = load(theta, h, width - h), 0, stride + h
        for t in range(len(rows.tables)):
            total, interpolates = splat(theta, 0.0), rows.tables[t, INTERPOLATES]
            for cell in range(rows.tables[t, N_CELLS] + 2):
                rise = splat(theta, 0.0)
                if j < len(rows.table) and rows.table[j] == t and rows.cell[j] == cell:
                    weights = load(theta, (first + j) * width + h, width - h)
                    constant = constant + broadcast(rows.low, j) * weights
                    rise = broadcast(rows.height, j) * weights
                    j += 1
                store(lookup, at, total if interpolates else rise)
                total, at = total + rise, at + stride
        store(lookup, h, constant)


@inner
def first_forward(rows: Rows, theta: np.ndarray, width: int, batch: Batch) -> None:
    """Write the first layer's sums to the start of `batch.units`. It follows `build_tables`."""
    size, stride, out, lookup = len(batch.rows), batch.stride[0], batch.units, batch.lookup
    for i in range(size):
        for h in range(0, stride, lanes(out)):
            store(out, i * stride + h, load(lookup, h))
    if len(rows.indptr):
        for i in range(size):
            for p in range(rows.indptr[batch.rows[i]], rows.indptr[batch.rows[i] + 1]):
                add_multiple(out, i * stride, rows.data[p], theta, (rows.indices[p] + 1) * width, width)
        return
    d = len(rows.picked)
    matmul(out, batch.inputs, theta[width:], (size, d, width), (stride, d, 1, width), True)
    count, n_ramps = len(rows.tables), _n_interpolating(rows)
    for h in range(0, stride if count else 0, lanes(out)):
        for i in range(size):
            total = load(out, i * stride + h)
            for p in range(np.uint64(i * count), np.uint64(i * count + n_ramps)):
                at = batch.cells[p] + h
                value = load(lookup, at)
                total = total + (value + broadcast(batch.shares, p) * (load(lookup, at + stride) - value))
            for p in range(np.uint64(i * count + n_ramps), np.uint64((i + 1) * count)):
                total = total + load(lookup, batch.cells[p] + h)
            store(out, i * stride + h, total)


@inner
def first_backward(rows: Rows, width: int, batch: Batch, grad: np.ndarray, add: bool) -> None:
    """From the first layer's deltas to the direct inputs' `grad`, and to `batch.lookup_grad`."""
    size, stride, delta, sums = len(batch.rows), batch.stride[0], batch.deltas, batch.lookup_grad
    d = len(rows.picked)
    if len(rows.indptr):
        for i in range(width, width if add else (d + 1) * width):
            grad[i] = 0
        for i in range(size):
            for p in range(rows.indptr[batch.rows[i]], rows.indptr[batch.rows[i] + 1]):
                add_multiple(grad, (rows.indices[p] + 1) * width, rows.data[p], delta, i * stride, width)
        return
    matmul(grad[width:], batch.inputs, delta, (d, size, width), (width, 1, d, stride), add)
    count, n_ramps = len(rows.tables), _n_interpolating(rows)
    for h in range(0, stride if count else 0, lanes(sums)):
        for i in range(size):
            value = load(delta, i * stride + h)
            for p in range(np.uint64(i * count), np.uint64(i * count + n_ramps)):
                at, upper = batch.cells[p] + h, broadcast(batch.shares, p) * value
                store(sums, at + stride, load(sums, at + stride) + upper)
                store(sums, at, load(sums, at) + (value - upper))
            for p in range(np.uint64(i * count + n_ramps), np.uint64((i + 1) * count)):
                at = batch.cells[p] + h
                store(sums, at, load(sums, at) + value)


@inner
def _n_interpolating(rows: Rows) -> int:
    count = 0
    for t in range(len(rows.tables)):
        count += rows.tables[t, INTERPOLATES]
    return count


@inner
def collect_tables(rows: Rows, width: int, batch: Batch, grad: np.ndarray) -> None:
    """Turn `batch.lookup_grad` into the pieces' `grad`, and clear it: the transpose of `build_tables`."""
    sums, stride, first = batch.lookup_grad, batch.stride[0], len(rows.picked) + 1
    for h in range(0, width, lanes(grad)):
        constant, j, at = load(grad, h, width - h), len(rows.table) - 1, len(sums) - stride + h
        for t in range(len(rows.tables) - 1, -1, -1):
            beyond, interpolates = splat(grad, 0.0), rows.tables[t, INTERPOLATES]
            for cell in range(rows.tables[t, N_CELLS] + 1, -1, -1):
                own = load(sums, at)
                if j >= 0 and rows.table[j] == t and rows.cell[j] == cell:
                    slope = broadcast(rows.height, j) * (beyond if interpolates else own)
                    store(grad, (first + j) * width + h, slope + broadcast(rows.low, j) * constant, width - h)
                    j -= 1
                store(sums, at, splat(grad, 0.0))
                beyond, at = beyond + own, at - stride


@inner
def gather(rows: Rows, batch: Batch) -> None:
    """Copy the batch's direct inputs, and find its cells in the tables, for both passes to read."""
    size, d, stored = len(batch.rows), len(rows.picked), rows.dense.shape[1]
    count, stride = len(rows.tables), batch.stride[0]
    for i in range(size):
        row, into = rows.dense[batch.rows[i]], batch.inputs[i * d :]
        if d == stored:
            for j in range(0, d, lanes(into)):
                store(into, j, load(row, j, d - j), d - j)
        else:
            for j in range(d):
                into[j] = row[np.uint32(rows.picked[j])]
    first, positions, cells, shares = 1, rows.positions, batch.cells, batch.shares
    for t in range(count):
        source = np.uint64(rows.tables[t, SOURCE])
        for i in range(size):
            position, p = positions[np.uint64(batch.rows[i]), source], np.uint64(i * count + t)
            cell = np.int32(position)
            cells[p], shares[p] = (first + cell) * stride, position - np.float32(cell)
        first += rows.tables[t, N_CELLS] + 2
