"""The compiled loop behind Shapley values: a sparse ReLU network's outputs as one column changes at a time.

Only the units that read the changed column are updated, and then only the units that those feed. The last
axis of every array runs over the explained rows, so that each innermost loop is a vector operation.
"""

from functools import partial

import numpy as np

from normnet.solver.compiled import entry


@partial(entry, announce=False)
def walk(
    order: np.ndarray,
    sign: float,
    terms: tuple[np.ndarray, np.ndarray],
    reads: tuple[np.ndarray, np.ndarray],
    feeds: tuple[np.ndarray, np.ndarray, np.ndarray],
    last: np.ndarray,
    slopes: tuple[float, float],
    sums: tuple[np.ndarray, np.ndarray, np.ndarray],
    outputs: np.ndarray,
) -> None:
    """Change the columns in `order` but the last, and add the outputs after each to `outputs[step + 1]`.

    `reads` lists the first-layer units of each column as (starts, units). For each entry of that list,
    `terms` holds what the column adds to the unit: in the rows (entries, rows), and in the background row
    (entries,). `sign` is 1 to change from the background row's to the rows', and -1 to change back.
    `feeds` holds the second layer's edges by source as (starts, targets, weights), and `last` is the output
    matrix. `slopes` are the two layers' slopes below zero. `sums` holds the two layers' sums at the start,
    which are overwritten, and one spare row.
    """
    (own, background), (read_starts, units), (feed_starts, targets, weights) = terms, reads, feeds
    (first, second, change), n = sums, own.shape[1]
    for step in range(len(order) - 1):
        for read in range(read_starts[order[step]], read_starts[order[step] + 1]):
            unit, other = units[read], background[read]
            z, term = first[unit], own[read]
            for i in range(n):
                before = z[i]
                after = before + sign * (term[i] - other)
                z[i] = after
                change[i] = max(after, slopes[0] * after) - max(before, slopes[0] * before)
            for edge in range(feed_starts[unit], feed_starts[unit + 1]):
                z, weight = second[targets[edge]], weights[edge]
                for i in range(n):
                    z[i] += weight * change[i]
        for k in range(last.shape[0]):
            total = outputs[step + 1, k]
            for unit in range(last.shape[1]):
                z, weight = second[unit], last[k, unit]
                if weight != 0:
                    for i in range(n):
                        total[i] += weight * max(z[i], slopes[1] * z[i])
