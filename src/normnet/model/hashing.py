"""Row hashes that are the same on every machine and for dense and sparse storage."""

from typing import Any

import numpy as np

_BLOCK = 1 << 13  # cells hashed at a time, to stay in the cache


def scramble(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser: a bijection of uint64 that keeps 0."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def hash_rows(*blocks: Any) -> np.ndarray:
    """One uint64 per row of the numeric matrices or vectors, set side by side. Equal rows hash alike."""
    total, start = np.zeros(blocks[0].shape[0], np.uint64), 1
    for block in blocks:
        block = block[:, None] if block.ndim == 1 else block
        n, d = block.shape
        keys = scramble(np.arange(start, start + d, dtype=np.uint64)) | np.uint64(1)
        start += d
        sparse = hasattr(block, "tocsr")
        block, step = block.tocsr() if sparse else block, 4096 if sparse else max(1, _BLOCK // max(d, 1))
        for i in range(0, n, step):
            rows = block[i : i + step]
            if sparse:
                sums = np.cumsum(np.append(np.uint64(0), _hash_cells(rows.data, keys[rows.indices])))
                total[i : i + step] += np.diff(sums[rows.indptr])
            else:
                total[i : i + step] += _hash_cells(rows, keys).sum(axis=1, dtype=np.uint64)
    return total


def _hash_cells(values: np.ndarray, keys: np.ndarray) -> np.ndarray:
    cells = values.astype(np.float64) + 0.0  # -0.0 becomes 0.0
    cells[np.isnan(cells)] = np.nan  # NaN has many bit patterns
    return scramble(scramble(cells.view(np.uint64)) * keys)
