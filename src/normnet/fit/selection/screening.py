"""One-column evidence: how strongly simple functions of each input correlate with given vectors."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from normnet.solver.problem import Problem

WAVES = (3, 4, 5, 6)  # half-periods across the bulk of a standardised column
_CELLS = 1 << 18


def rows_of(problem: Problem) -> np.ndarray:
    """The rows to examine: at most 20,000, and fewer of a wide table, to bound the memory."""
    width = 1 if problem.rows.is_sparse else problem.rows.n_inputs + 1
    return problem.order[: int(np.clip(10**7 // width, 2000, 20_000))]


def evidence(X: Any, vectors: np.ndarray, with_sizes: bool = True) -> np.ndarray:
    """The largest |z-score| for each of `vectors` (count, n, outputs) and each input: (count, inputs).

    Each vector is set against x, |x| and a few waves in x; and, `with_sizes`, its size against |x|, which
    is how a product of two inputs shows in one of them. Sparse inputs are tried as they are.
    """
    count, n, m = vectors.shape
    signed = _unit_columns(vectors.transpose(1, 0, 2).reshape(n, -1).astype(np.float32))
    if hasattr(X, "tocsr"):
        spread = np.sqrt(np.maximum((X * X).sum(axis=0) - np.square(X.sum(axis=0)) / n, 1e-12))
        return _pooled(np.sqrt(n) * (signed.T @ X) / spread, m)
    sizes = _unit_columns(np.abs(signed)) * with_sizes
    best, step = np.zeros((count, X.shape[1]), np.float32), max(16, _CELLS // n)
    for j in range(0, X.shape[1], step):
        x, into = X[:, j : j + step].astype(np.float32), best[:, j : j + step]
        for against, shape, discount in _trials(x, signed, sizes):
            # The vectors are centred, so it is enough to bring the shape near 0, which keeps its precision.
            shifted = shape - shape[0]
            z = (against.T @ shifted) * _inverse_spreads(shifted)
            np.maximum(into, discount * _pooled(z, m), out=into)
    return best


def _pooled(z: np.ndarray, m: int) -> np.ndarray:
    """The length of each m outputs' z-scores, shifted so that in noise it is about as large as one's size."""
    return np.abs(z) if m == 1 else np.linalg.norm(z.reshape(len(z) // m, m, -1), axis=1) - (m**0.5 - 1)


def _trials(
    x: np.ndarray, signed: np.ndarray, sizes: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """The rarer kinds of effect are discounted, so that they cost the common ones little power."""
    yield signed, x, 1.0
    yield signed, (size := np.abs(x)), 1.0
    yield sizes, size, 0.9
    angle = (np.clip(x, -1.8, 1.8) + 1.8) * (np.pi / 3.6)
    for k in WAVES:
        yield signed, np.cos(k * angle), 0.9


def _inverse_spreads(matrix: np.ndarray) -> np.ndarray:
    """1 over each column's standard deviation, or 0 if rounding hides it."""
    squares = np.einsum("ij,ij->j", matrix, matrix) / len(matrix)
    variances = squares - np.square(np.full(len(matrix), 1 / len(matrix), matrix.dtype) @ matrix)
    return (variances > 1e-12 + 1e-5 * squares) / np.sqrt(np.maximum(variances, 1e-30))


def _unit_columns(matrix: np.ndarray) -> np.ndarray:
    centred = matrix - matrix.mean(axis=0)
    lengths = np.sqrt(np.einsum("ij,ij->j", centred, centred))
    centred *= np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 1e-4)
    return centred
