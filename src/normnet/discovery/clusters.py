"""Each column's nearest neighbours, and clusters of columns that cannot be told apart. No target is read."""

from collections.abc import Iterator

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from normnet.discovery.bases import Bases, standardised

_ROWS = 4000  # rows on which neighbours are sought; the canonical order is random
_NEIGHBOURS = 64  # main functions of other columns, among which a column's predictors are chosen
_CELLS = 1 << 23  # correlations held at a time
# Near copies leave under _UNEXPLAINED / sqrt(rows) of each other's variance unexplained, so more rows tell
# closer columns apart. _MOST_UNEXPLAINED is that of a correlation of 0.9.
_UNEXPLAINED, _MOST_UNEXPLAINED = 4.0, 0.19
_MERGING_R2 = 0.5  # the least squared correlation of the first columns of clusters that merge
_TRIED_AS_COPIES = 3  # neighbours that are tried as a column's curved or recoded copy
_EXACT_SUM_RESIDUAL = 1e-4  # the variance that an exact sum may leave unexplained
_LEAST_COEFFICIENT = 0.02  # of a standardised column that counts as a term of that sum


def neighbours(bases: Bases, clusters: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """For each of `columns`, the main functions outside its cluster that resemble its own most.

    The result has a row for each column: indices into `bases.main`, closest first, padded with -1.
    """
    sample = bases.main[:, :_ROWS] * np.sqrt(bases.shares[:_ROWS], dtype=np.float32)
    sample /= np.linalg.norm(sample, axis=1, keepdims=True) + 1e-30
    count, owner = min(_NEIGHBOURS, len(sample)), clusters[bases.column]
    found, step = np.empty((len(columns), count), np.int64), max(1, _CELLS // len(sample))
    sizes = np.diff(bases.starts)[columns]
    for block in np.split(np.arange(len(columns)), np.flatnonzero(np.diff(np.cumsum(sizes) // step)) + 1):
        own = np.isin(bases.column, columns[block])
        likeness = np.abs(sample[own] @ sample.T)
        for i, rows in zip(block, np.split(likeness, np.cumsum(sizes[block])[:-1]), strict=True):
            best = rows.max(axis=0, initial=0)
            best[owner == clusters[columns[i]]] = -1
            top = np.argpartition(-best, count - 1)[:count]
            top = top[np.argsort(-best[top], kind="stable")]
            found[i] = np.where(best[top] < 0, -1, top)
    return found


def find_clusters(bases: Bases, near: np.ndarray) -> np.ndarray:
    """A cluster number for each column, given each one's `neighbours`."""
    limit = min(_MOST_UNEXPLAINED, _UNEXPLAINED / np.sqrt(bases.data.n_effective))
    sets, copies = DisjointSet(range(len(bases))), []
    raw = _raw_numbers(bases)
    for j, functions in enumerate(near):
        functions = functions[functions >= 0]
        if not len(functions) or bases.starts[j] == bases.starts[j + 1]:
            continue
        others = np.array(list(dict.fromkeys(bases.column[functions].tolist())))
        likeness = _line_r2(bases, j, others)
        is_copy = (likeness > 1 - limit) & ~bases.is_category[others] & ~bases.is_category[j]
        copies += [(x, j, k) for x, k in zip(likeness[is_copy], others[is_copy].tolist(), strict=True)]
        if not is_copy.any():
            for k in _columns_that_determine(bases, j, others[:_TRIED_AS_COPIES], limit):
                sets.merge(j, k)
        for k in _exact_terms(raw, j, others[~bases.is_category[others]]):
            sets.merge(j, k)
    # Without the check, a long chain of near copies would join columns that have nothing in common.
    for likeness, j, k in sorted(copies, reverse=True):
        if sets.connected(j, k):
            continue
        if likeness > 1 - limit / 10 or _line_r2(bases, sets[j], np.array([sets[k]]))[0] > _MERGING_R2:
            sets.merge(j, k)
    return np.array([sets[j] for j in range(len(bases))])


def _line_r2(bases: Bases, j: int, others: np.ndarray) -> np.ndarray:
    """The squared correlation of column j's first function with each other column's."""
    return np.square(bases.main[bases.starts[others]] @ (bases.main[bases.starts[j]] * bases.shares))


def _columns_that_determine(bases: Bases, j: int, others: np.ndarray, limit: float) -> Iterator[int]:
    """Those of `others` of which column j is nearly a function, as a region is of a town."""
    own, shares = bases.main[bases.starts[j] : bases.starts[j + 1]].T, bases.shares
    if not bases.is_category[j]:
        own = own[:, :1]
    for k in others.tolist():
        if bases.is_category[k]:
            codes = bases.codes(k)
            mass = np.bincount(codes, shares)
            explained = np.array([np.sum(np.bincount(codes, shares * x) ** 2 / mass) for x in own.T])
            count = len(mass)
        else:
            weighted = own * shares[:, None]
            if (
                np.square(bases.main[bases.starts[k] : bases.starts[k + 1]] @ weighted).sum(axis=0).min()
                < 0.3
            ):
                continue  # spares building the whole basis for a plainly unrelated column
            functions, root = bases.of(k).functions, np.sqrt(shares)[:, None]
            fitted = functions @ np.linalg.lstsq(root * functions, root * own)[0]
            explained, count = shares @ np.square(fitted), 1 + functions.shape[1]
        if np.mean(1 - explained) * len(shares) < limit * (len(shares) - count):
            yield k


def _raw_numbers(bases: Bases) -> np.ndarray:
    """The numbers as they came, at unit length: (columns, rows). A category is all 0."""
    raw = np.zeros((len(bases), min(_ROWS, len(bases.shares))), np.float32)
    equal = np.full(raw.shape[1], 1 / raw.shape[1])
    for j in np.flatnonzero(~bases.is_category).tolist():
        raw[j] = standardised(bases.line(j)[:_ROWS, None], equal)[:, 0] / np.sqrt(len(equal))
    return raw


def _exact_terms(raw: np.ndarray, j: int, others: np.ndarray) -> list[int]:
    """The columns of which column j is an exact weighted sum, as one of a set of dummies is of the rest."""
    # Few enough that no fit is exact by chance, even that of a column with few rows away from its mode.
    unusual = np.count_nonzero(raw[j] != np.median(raw[j]))
    others = others[: min(raw.shape[1] // 4, 4 * unusual)]
    if not len(others):
        return []
    X = raw[others].astype(np.float64)
    products = X @ raw[j]
    coefficients = np.linalg.solve(X @ X.T + 1e-7 * np.eye(len(X)), products)
    if 1 - coefficients @ products > _EXACT_SUM_RESIDUAL:
        return []
    return others[np.abs(coefficients) > _LEAST_COEFFICIENT].tolist()
