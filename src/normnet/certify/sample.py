"""Labelled rows, read and checked once for every kind of guarantee."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from normnet.model import Predictor, Table, cells
from normnet.model.survival import read_outcomes
from normnet.model.typer.labels import Matcher, label_of
from normnet.network import Network

NOT_FOR_SURVIVAL = (
    "a survival model has no intervals or certificates: both need every row's own error, which censoring "
    "hides. predict_survival gives each row's curve, and the report a standard error for the concordance"
)


def as_predictor(model: Predictor | Network) -> Predictor:
    """Return a predictor as it is, and a bare network as a regression on an array's columns."""
    if isinstance(model, Predictor) and model.family.is_censored:
        raise ValueError(NOT_FOR_SURVIVAL)
    if not isinstance(model, Predictor | Network):
        raise TypeError(f"expected a Predictor or a network, not {type(model).__name__}")
    return Predictor.of_network(model) if isinstance(model, Network) else model


def n_targets(predictor: Predictor) -> int:
    """Return how many columns a regression's y has: one for all quantiles, or else one per output."""
    return predictor.family.n_targets(predictor.network.n_outputs)


@dataclass(frozen=True, eq=False)
class Sample:
    """Labelled rows. Their units, which are drawn independently, are the groups if any, or else the rows."""

    table: Table
    y: np.ndarray  # (rows, outputs) numbers, or each row's class index, -1 for a label never trained on
    groups: np.ndarray | None = None  # each row's index in `group_names`
    group_names: tuple[str, ...] = ()
    weights: np.ndarray | None = None  # the caller's sample weights

    @classmethod
    def of(cls, predictor: Predictor, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Read the caller's rows for `predictor`, or raise `ValueError` with what is wrong in them."""
        table = Table.of(X)
        if table.shape[0] == 0:
            raise ValueError("X has no rows")
        if predictor.family.is_censored:
            y = _per_row("y", read_outcomes(y), table.shape[0])
        elif predictor.classes is None:
            y = _numbers(_per_row("y", y, table.shape[0]), predictor)
        else:
            y = _class_indices(_per_row("y", y, table.shape[0]), predictor.classes)
        index, names = (None, ()) if groups is None else read_groups(groups, len(y))
        return cls(table, y, index, names, read_weights(sample_weight, len(y)))

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @property
    def n_groups(self) -> int | None:
        return len(self.group_names) or None

    @property
    def n_units(self) -> int:
        return self.n_groups or self.n_rows

    @cached_property
    def shares(self) -> np.ndarray:
        """Each row's share of its unit."""
        return np.ones(self.n_rows) if self.groups is None else group_shares(self.groups)

    @cached_property
    def masses(self) -> np.ndarray:
        """Each row's part in `mean`. They add up to 1."""
        masses = self.shares if self.weights is None else self.shares * (self.weights / self.weights.max())
        return masses / masses.sum()

    def per_unit(self, losses: np.ndarray) -> np.ndarray:
        """Return each unit's mean loss, weighted if the rows are."""
        if self.groups is None:
            return losses
        if self.weights is None:
            return group_means(losses, self.groups)
        totals = np.bincount(self.groups, self.weights)
        return np.bincount(self.groups, self.weights * losses) / np.where(totals > 0, totals, 1)

    def mean(self, values: np.ndarray) -> float:
        """Return the mean over units of each unit's mean. A unit counts as its mean weight, if it has one."""
        if self.weights is not None:
            counted = self.masses > 0
            return float(np.average(values[counted], weights=self.masses[counted]))
        return float(self.per_unit(values).mean())


def group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the mean of `values` in each group."""
    return np.bincount(groups, values) / np.bincount(groups)


def group_shares(groups: np.ndarray) -> np.ndarray:
    """Return 1 over the size of each row's group."""
    _, index, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return 1 / sizes[index]


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """Return the checked sample weights, or None if there are none. A single number is every row's weight."""
    if sample_weight is None:
        return None
    if np.asarray(sample_weight).ndim == 0:
        sample_weight = np.full(n_rows, sample_weight)
    weights = _vector("sample_weight", _per_row("sample_weight", sample_weight, n_rows)).astype(np.float64)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError("sample_weight must be finite and not negative, and not all zero")
    return weights


def read_groups(groups: Any, n_rows: int) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return each row's index among the groups, and their names."""
    different, inverse = cells.distinct(_vector("groups", _per_row("groups", groups, n_rows)))
    names = [cells.label(cell) for cell in different]
    if None in names:
        raise ValueError(f"groups is missing in row {np.argmax(inverse == names.index(None))} (from 0)")
    merged, index = cells.distinct(np.array(names, dtype=object))
    return index[inverse], tuple(merged)


def _per_row(name: str, values: Any, n_rows: int) -> np.ndarray:
    array = np.asarray(values.toarray() if hasattr(values, "toarray") else values)
    if array.ndim == 0 or len(array) != n_rows:
        raise ValueError(f"{name} needs an entry for each of the {n_rows} rows, but has shape {array.shape}")
    return array


def _vector(name: str, array: np.ndarray) -> np.ndarray:
    if array.size != len(array):
        raise ValueError(f"{name} must hold one label per row, not shape {array.shape}")
    return array.ravel()


def _numbers(y: np.ndarray, predictor: Predictor) -> np.ndarray:
    try:
        numbers = y.astype(np.float64).reshape(len(y), -1)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold numbers for a regression: {error}") from None
    if numbers.shape[1] != n_targets(predictor):
        raise ValueError(f"y has {numbers.shape[1]} columns, but the model predicts {n_targets(predictor)}")
    bad = ~np.isfinite(numbers).all(axis=1)
    if bad.any():
        raise ValueError(f"y is NaN or infinite in row {np.argmax(bad)} (from 0)")
    return numbers


def _class_indices(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    different, inverse = cells.distinct(_vector("y", y))
    missing = [cells.is_missing(cell) for cell in different]
    if any(missing):
        raise ValueError(f"y is missing in row {np.argmax(inverse == missing.index(True))} (from 0)")
    known = {cell: k for k, cell in enumerate(classes)}
    alike = Matcher([label_of(cell) for cell in classes], (), exact=False).codes(different)
    found = np.array(
        [known.get(x, k) for x, k in zip(different, np.nan_to_num(alike, nan=-1), strict=True)], int
    )
    if (found < 0).all():
        raise ValueError(f"no label of y, such as {different[0]!r}, is among the classes {classes[:20]}")
    return found[inverse]
