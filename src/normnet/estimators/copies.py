"""Which rows are copies of each other."""

import numpy as np

from normnet.model import Table
from normnet.model.kinds import learn_columns
from normnet.solver.canonical import canonical


def copies(table: Table, y: np.ndarray) -> np.ndarray:
    """A number for each row, in order of first appearance, which copies share by the estimators' own rule.

    `y` holds numbers. A column that only numbers the rows does not tell copies apart.
    """
    n_rows = len(y)
    columns = learn_columns(table, np.ones(n_rows))
    values = table.values(columns, list(range(len(columns))))
    is_counter = np.array([x.kind == "number" and _is_counter(values[:, x.position]) for x in columns])
    if is_counter.any() and not is_counter.all():
        values = values[:, ~is_counter]
    merged = canonical(values, y, np.ones(n_rows), None)
    first = np.full(n_rows, n_rows)
    np.minimum.at(first, merged.slot, merged.row)
    units = np.empty(n_rows, np.int64)
    units[merged.row] = first[merged.slot]
    return np.unique(units, return_inverse=True)[1]


def _is_counter(values: np.ndarray) -> bool:
    """Whether these are whole numbers that all differ and fill most of their range."""
    return (
        np.ptp(values) < 2 * len(values) and not (values % 1).any() and len(np.unique(values)) == len(values)
    )
