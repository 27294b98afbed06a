"""Extremely randomised regression trees (Geurts, Ernst and Wehenkel, 2006), compiled.

A node draws one threshold for each input, and splits at the best of a random share of them. Its rows are read
once for all the inputs, so the inner loops are vector operations.
"""

from typing import NamedTuple

import numpy as np

from normnet.solver.compiled import entry, inner
from normnet.solver.rows import kernel_array
from normnet.solver.simd import broadcast, if_above, lanes, load, padded, splat, store

_MOST_DEPTH = 20
_BLOCK = 256  # rows that descend a tree together, so that their loads overlap


class Tree(NamedTuple):
    """A node's rows go to `left` or, above its threshold, to `left + 1`. A leaf leads to itself."""

    input: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    value: np.ndarray  # (nodes, outputs)


def grow_tree(
    Z: np.ndarray, targets: np.ndarray, weights: np.ndarray, leaf: int, share: float, rng: np.random.Generator
) -> Tree:
    """A tree on the rows of positive weight. A node of over `leaf` rows tries a `share` of the inputs."""
    Z, rows = kernel_array(Z, np.float32), np.flatnonzero(weights).astype(np.int32)
    size, sums = (
        2 * len(rows),
        kernel_array(np.column_stack([weights, weights[:, None] * targets]), np.float32),
    )
    tree = Tree(
        np.zeros(size, np.int32),
        np.full(size, np.inf, np.float32),
        np.arange(size, dtype=np.int32),
        np.zeros((size, targets.shape[1]), np.float32),
    )
    spans, scratch = np.zeros((size, 3), np.int32), np.zeros((2, padded(Z.shape[1], Z.dtype)), np.float32)
    draws, total = rng.random(4096 + scratch.size, np.float32), np.zeros(sums.shape[1], np.float32)
    count = _grow(Z, sums, rows, leaf, share, draws, tree, spans, scratch, total)
    return Tree(*(field[:count].copy() for field in tree))


def predict_forest(trees: list[Tree], Z: np.ndarray) -> np.ndarray:
    """The trees' mean value (rows, outputs) for each row of Z."""
    total, nodes = np.zeros((len(Z), trees[0].value.shape[1]), np.float32), np.zeros(_BLOCK, np.int32)
    for tree in trees:
        _add_values(tree, Z, total, nodes)
    return total / len(trees)


def _grow_tree(
    Z: np.ndarray,
    sums: np.ndarray,
    rows: np.ndarray,
    leaf: int,
    share: float,
    draws: np.ndarray,
    tree: Tree,
    spans: np.ndarray,
    scratch: np.ndarray,
    total: np.ndarray,
) -> int:
    """Fill the tree breadth first, and return its count of nodes. `spans` holds start, stop and depth."""
    spans[0, 1], count, node = len(rows), 1, -1
    while node + 1 < count:
        node += 1
        start, stop, depth = spans[node, 0], spans[node, 1], spans[node, 2]
        own = rows[start:stop]
        for k in range(len(total)):
            added = 0.0
            for row in own:
                added += sums[np.uint32(row), k]
            total[k] = added
        for k in range(1, len(total)):
            tree.value[node, k - 1] = total[k] / total[0]
        if len(own) <= leaf or depth == _MOST_DEPTH:
            continue
        best = _best_split(Z, sums, own, share, draws[node * 61 % 4096 :], scratch, total)
        if best < 0:
            continue
        threshold, middle = scratch[0, best], 0
        for i in range(len(own)):
            row = own[i]
            own[i], own[np.uint32(middle)] = own[np.uint32(middle)], row
            middle += Z[np.uint32(row), np.uint32(best)] <= threshold
        if 0 < middle < len(own):
            tree.input[node], tree.threshold[node], tree.left[node] = best, threshold, count
            spans[count, 0], spans[count, 1], spans[count, 2] = start, start + middle, depth + 1
            spans[count + 1, 0], spans[count + 1, 1], spans[count + 1, 2] = start + middle, stop, depth + 1
            count += 2
    return count


@inner
def _best_split(
    Z: np.ndarray,
    sums: np.ndarray,
    rows: np.ndarray,
    share: float,
    draws: np.ndarray,
    scratch: np.ndarray,
    total: np.ndarray,
) -> int:
    """The input whose threshold, left in `scratch[0]`, lowers the squared error most, or else -1."""
    (d, count), cuts, gains = (Z.shape[1], len(total)), scratch[0], scratch[1]
    zero, whole = splat(Z, 0.0), broadcast(total, 0)
    for j in range(0, d, lanes(Z)):
        low = high = load(Z, np.int64(rows[0]) * d + j, d - j)
        for row in rows:
            z = load(Z, np.int64(row) * d + j, d - j)
            low, high = if_above(low, z, z, low), if_above(z, high, z, high)
        cut, gain, weight = low + load(draws, j) * (high - low), zero, zero
        for k in range(1, count):
            weight = above = zero
            for row in rows:
                z, at = load(Z, np.int64(row) * d + j, d - j), np.int64(row) * count
                weight = if_above(z, cut, weight + broadcast(sums, at), weight)
                above = if_above(z, cut, above + broadcast(sums, at + k), above)
            excess = above - weight * broadcast(total, k) / whole
            gain = gain + excess * excess
        # An input that is not drawn still serves if no drawn one varies.
        gain = if_above(splat(Z, share), load(draws, len(cuts) + j), gain, gain * splat(Z, 1e-9))
        balance = weight * (whole - weight)
        store(cuts, j, cut)
        store(gains, j, if_above(balance, zero, gain / balance, zero))
    best, most = -1, np.float32(0)
    for j in range(d):
        best, most = (j, gains[j]) if gains[j] > most else (best, most)
    return best


def _add_tree(tree: Tree, Z: np.ndarray, total: np.ndarray, nodes: np.ndarray) -> None:
    for start in range(0, len(Z), _BLOCK):
        size, moved = min(_BLOCK, len(Z) - start), True
        for i in range(size):
            nodes[i] = 0
        while moved:
            moved = False
            for i in range(size):
                node = np.uint32(nodes[i])
                nodes[i] = tree.left[node] + (
                    Z[np.uint64(start + i), np.uint32(tree.input[node])] > tree.threshold[node]
                )
                moved |= nodes[i] != node
        for i in range(size):
            for k in range(total.shape[1]):
                total[start + i, k] += tree.value[nodes[i], k]


_grow, _add_values = entry(_grow_tree, announce=False), entry(_add_tree, announce=False)
