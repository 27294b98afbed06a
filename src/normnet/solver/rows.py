"""Training rows, and the first layer, which reads them: dense or CSR, with knots expanded batch by batch."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from normnet.solver.blas import gemm
from normnet.solver.compiled import inner


class Rows(NamedTuple):
    """The network's inputs are the stored columns `picked` (all columns of CSR rows), then the pieces.

    Piece j is clip(stored[source[j]] * gain + shift, low, high), with those four in `pieces[j]`.
    A gain of 0 marks a category's dummy: high where the stored code equals shift, and low elsewhere.
    """

    dense: np.ndarray  # (n, stored columns); (n, 0) for CSR rows
    picked: np.ndarray
    source: np.ndarray
    pieces: np.ndarray
    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray  # empty for dense rows

    @classmethod
    def of(cls, X: Any, dtype: Any) -> "Rows":
        """From a dense or CSR matrix. Compiled code is specialised on array flags, so they are fixed here."""

        def fixed(values: Any, kind: Any) -> np.ndarray:
            return np.require(values, kind, ["C", "W", "A", "E"])

        sparse = hasattr(X, "tocsr")
        if sparse and X.nnz >= 2**31:
            raise ValueError(f"X stores {X.nnz:,} values, and the limit for a sparse matrix is {2**31 - 1:,}")
        dense = np.empty((X.shape[0], 0)) if sparse else X
        data, indices, indptr = (X.data, X.indices, X.indptr) if sparse else ((), (), ())
        knots = np.empty(0, np.int32), np.empty((0, 4), dtype)
        csr = fixed(data, dtype), fixed(indices, np.int32), fixed(indptr, np.int32)
        return cls(fixed(dense, dtype), np.arange(X.shape[1], dtype=np.int32), *knots, *csr)

    @property
    def n_inputs(self) -> int:
        return len(self.picked) + len(self.source)

    @property
    def is_sparse(self) -> bool:
        return len(self.indptr) > 0

    def _csr(self) -> Any:
        return csr_array((self.data, self.indices, self.indptr), (len(self.dense), len(self.picked)))

    def matrix(self, which: Any = np.s_[:]) -> Any:
        """The inputs of these rows, as a dense or CSR matrix."""
        if self.is_sparse:
            return self._csr()[which]
        stored = self.dense[which]
        direct = stored if len(self.picked) == stored.shape[1] else stored[:, self.picked]
        if not len(self.source):
            return direct
        x, (gain, shift, low, high) = stored[:, self.source], self.pieces.T
        pieces = np.where(gain == 0, np.where(x == shift, high, low), np.clip(x * gain + shift, low, high))
        return np.hstack([direct, pieces])

    def take(self, inputs: np.ndarray) -> "Rows":
        """The same rows with only these inputs, given in increasing order. Dense rows are not copied."""
        if len(inputs) == self.n_inputs:
            return self
        if self.is_sparse:
            return Rows.of(self._csr()[:, inputs], self.data.dtype)
        stored, pieces = (
            inputs[inputs < len(self.picked)],
            inputs[inputs >= len(self.picked)] - len(self.picked),
        )
        return self._replace(
            picked=self.picked[stored], source=self.source[pieces], pieces=self.pieces[pieces]
        )


@inner
def first_forward(
    rows: Rows, batch: np.ndarray, theta: np.ndarray, width: int, inputs: np.ndarray, out: np.ndarray
) -> None:
    """out (width, batch) = the first layer's sums. `inputs` keeps what `first_backward` needs."""
    size, stored, n_pieces = len(batch), len(rows.picked) + 1, len(rows.source)
    if len(rows.indptr):
        _sparse_forward(rows, batch, theta, width, inputs, out)
        return
    _gather(rows, batch, inputs)
    gemm(out, theta, True, inputs, True, (width, stored, size), False)
    if n_pieces:
        pieces = inputs[size * stored :]
        _expand(rows, batch, pieces)
        gemm(out, theta[stored * width :], True, pieces, False, (width, n_pieces, size), True)


@inner
def first_backward(
    rows: Rows,
    batch: np.ndarray,
    delta: np.ndarray,
    width: int,
    inputs: np.ndarray,
    grad: np.ndarray,
    add: bool,
) -> None:
    size, stored, n_pieces = len(batch), len(rows.picked) + 1, len(rows.source)
    if len(rows.indptr):
        if not add:
            for i in range(stored * width):
                grad[i] = 0
        _sparse_backward(rows, batch, delta, width, inputs, grad)
        return
    gemm(grad, inputs, True, delta, True, (stored, size, width), add)
    if n_pieces:
        gemm(
            grad[stored * width :], inputs[size * stored :], False, delta, True, (n_pieces, size, width), add
        )


@inner
def _gather(rows: Rows, batch: np.ndarray, inputs: np.ndarray) -> None:
    """inputs (batch, 1 + picked), each row led by the constant."""
    picked, d = rows.picked, len(rows.picked)
    for i in range(len(batch)):
        row, into = rows.dense[batch[i]], inputs[i * (d + 1) + 1 :]
        inputs[i * (d + 1)] = 1
        if d == len(row):
            for j in range(d):
                into[j] = row[j]
        else:
            for j in range(d):
                into[j] = row[np.uint32(picked[j])]


@inner
def _expand(rows: Rows, batch: np.ndarray, pieces: np.ndarray) -> None:
    """pieces (pieces, batch). One more row after them holds the current source column."""
    size, source = len(batch), rows.source
    x = pieces[len(source) * size :]
    for j in range(len(source)):
        if j == 0 or source[j] != source[j - 1]:
            for i in range(size):
                x[i] = rows.dense[batch[i], source[j]]
        gain, shift, low, high = rows.pieces[j, 0], rows.pieces[j, 1], rows.pieces[j, 2], rows.pieces[j, 3]
        into = pieces[j * size :]
        if gain == 0:
            for i in range(size):
                into[i] = high if x[i] == shift else low
        else:
            for i in range(size):
                into[i] = min(max(x[i] * gain + shift, low), high)


@inner
def _sparse_forward(
    rows: Rows, batch: np.ndarray, theta: np.ndarray, width: int, sums: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(batch)):
        for h in range(width):
            sums[h] = theta[h]
        for p in range(rows.indptr[batch[i]], rows.indptr[batch[i] + 1]):
            x, weights = rows.data[p], theta[(rows.indices[p] + 1) * width :]
            for h in range(width):
                sums[h] += x * weights[h]
        for h in range(width):
            out[h * len(batch) + i] = sums[h]


@inner
def _sparse_backward(
    rows: Rows, batch: np.ndarray, delta: np.ndarray, width: int, own: np.ndarray, grad: np.ndarray
) -> None:
    for i in range(len(batch)):
        for h in range(width):
            own[h] = delta[h * len(batch) + i]
            grad[h] += own[h]
        for p in range(rows.indptr[batch[i]], rows.indptr[batch[i] + 1]):
            x, into = rows.data[p], grad[(rows.indices[p] + 1) * width :]
            for h in range(width):
                into[h] += x * own[h]
