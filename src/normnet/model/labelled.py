"""Labelled rows: a table with each row's target, weight, group and offset."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from normnet.checks import check_weights
from normnet.model import cells
from normnet.model.families import Family
from normnet.model.kinds import learn_columns
from normnet.model.predictor import Predictor
from normnet.model.survival import Strata, is_censored, read_outcomes, records_of
from normnet.model.table import Table
from normnet.model.typer.labels import Matcher, label_of


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """The rows that are fitted, certified or reported on.

    `of` takes them from a caller, and leaves y as it was given. Fitting, and `coded`, turn y into numbers
    or into indices among `classes`. The units, which are drawn independently, are the groups if there are
    any, and else the rows.
    """

    table: Table
    y: Any = None
    weights: np.ndarray | None = None  # the caller's sample weights
    groups: np.ndarray | None = None  # each row's index in `group_names`
    group_names: tuple[str, ...] = ()  # sorted, so that the indices do not depend on the order of the rows
    offset: np.ndarray | None = None  # on the link's scale
    classes: np.ndarray | None = None  # set only where y holds indices, with -1 for any other label
    class_weights: np.ndarray | None = None  # per row; fitting applies them once it has found the copies
    strata: Strata | None = None  # while a survival model is fitted, what the last column of y indexes

    @classmethod
    def of(
        cls, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None, offset: Any = None
    ) -> Self:
        """Read the arguments of `fit`, or raise `ValueError` with what is wrong in them."""
        table = Table.of(X)
        n = table.shape[0]
        if n == 0:
            raise ValueError("X has no rows")
        if is_censored(y) and not isinstance(y, np.ndarray):  # records keep the names, and have rows
            y = records_of(y)
        index, names = (None, ()) if groups is None else read_groups(groups, n)
        if offset is not None:
            offset = _per_row("offset", np.full(n, offset) if np.ndim(offset) == 0 else offset, n)
        y = None if y is None else _per_row("y", y, n)
        weights = None if sample_weight is None else check_weights(sample_weight, n)
        return cls(table, y, weights, index, names, offset)

    def __len__(self) -> int:
        return self.table.shape[0]

    def take(self, which: np.ndarray) -> Self:
        """Return the rows at these positions. A table that was `typed` is no longer so."""
        names = ("y", "weights", "groups", "offset", "class_weights")
        parts = {name: values[which] for name in names if (values := getattr(self, name)) is not None}
        if self.groups is not None:
            present, parts["groups"] = np.unique(parts["groups"], return_inverse=True)
            parts["group_names"] = tuple(self.group_names[g] for g in present)
        return replace(self, table=self.table.take(which), **parts)

    def arguments(self) -> dict[str, Any]:
        """Return the keyword arguments that give these rows to `fit`, `certify` and the like."""
        y = self.y if self.classes is None else self.classes[self.y]
        given = {"y": y, "sample_weight": self.weights, "groups": self.group_labels, "offset": self.offset}
        return {"X": self.table, **{name: x for name, x in given.items() if x is not None}}

    def for_refit(self, predictor: Predictor) -> dict[str, Any]:
        """Like `arguments`, with classes as indices, so that a new model has them in the same order."""
        return (self if predictor.classes is None else replace(self, y=self.coded(predictor).y)).arguments()

    def typed(self, quantities: Any = ()) -> Self:
        """Return the rows with their columns learnt from them, so that no later step learns them again.

        The numbers in the columns at the positions `quantities` are never taken for codes.
        """
        if is_censored(self.y):
            y = read_outcomes(self.y)
        else:
            y = self.y if self.y.dtype.kind in "biuf" else np.unique(self.y, return_inverse=True)[1]
        weights = self.row_weights * (1 if self.class_weights is None else self.class_weights > 0)
        columns = learn_columns(self.table, weights, y.astype(np.float64), self.groups, quantities)
        return replace(self, table=self.table.with_learnt(columns))

    def coded(self, predictor: Predictor) -> Self:
        """Return the rows with y as the predictor's numbers (rows, outputs), or its classes' indices."""
        if predictor.family.is_censored:
            return replace(self, y=read_outcomes(self.y, predictor.read_strata(self.table, allow_new=True)))
        if self.y is None:
            raise ValueError(f"y needs an entry for each of the {len(self)} rows, but it is None")
        if predictor.classes is None:
            return replace(self, y=_numbers(self.y, n_targets(predictor)))
        return replace(self, y=_class_indices(self.y, predictor.classes), classes=predictor.classes)

    def family_targets(self, n_outputs: int) -> np.ndarray:
        """Return the coded y as a family takes it, with an indicator for each class that has a score."""
        if self.classes is None:
            return self.y
        return 1.0 * (self.y[:, None] == np.arange(len(self.classes))[-n_outputs:])

    def n_outputs(self, family: Family | None) -> int:
        """Return the number of scores that a model of this family gives each row. y must be coded."""
        if self.classes is None:
            assert family is not None
            return family.n_scores(self.y.size // len(self.y))
        return len(self.classes) if len(self.classes) > 2 else 1

    def rarer_class(self) -> int:
        """Return 0 if y holds two classes' indices and the first has less weight, and else 1."""
        totals = np.bincount(self.y, self.weights, minlength=2)
        return int(len(totals) > 2 or totals[1] <= totals[0])

    @property
    def row_weights(self) -> np.ndarray:
        """Each row's weight, which is 1 if none were given."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def group_labels(self) -> np.ndarray | None:
        """Each row's group, by name."""
        return None if self.groups is None else np.array(self.group_names, object)[self.groups]

    @property
    def n_rows(self) -> int:
        return len(self)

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


def n_targets(predictor: Predictor) -> int:
    """Return how many columns a regression's y has: one for all quantiles, or else one per output."""
    return predictor.family.n_targets(predictor.network.n_outputs)


def group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the mean of `values` in each group."""
    return np.bincount(groups, values) / np.bincount(groups)


def group_shares(groups: np.ndarray) -> np.ndarray:
    """Return 1 over the size of each row's group."""
    _, index, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return 1 / sizes[index]


def read_groups(groups: Any, n_rows: int) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return each row's index among the groups, and their sorted names."""
    different, inverse = cells.distinct(_vector("groups", _per_row("groups", groups, n_rows)), "groups")
    names = [cells.label(cell) for cell in different]
    if None in names:
        raise ValueError(f"groups is missing in row {np.argmax(inverse == names.index(None))} (from 0)")
    merged, index = np.unique(np.array(names, object), return_inverse=True)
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


def _numbers(y: np.ndarray, n_columns: int) -> np.ndarray:
    try:
        columns = np.column_stack([y[name] for name in y.dtype.names]) if y.dtype.names else y
        numbers = columns.astype(np.float64).reshape(len(y), -1)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold numbers for a regression: {error}") from None
    if numbers.shape[1] != n_columns:
        raise ValueError(f"y has {numbers.shape[1]} columns, but the model predicts {n_columns}")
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
    alike = Matcher([label_of(cell) for cell in classes], ()).codes(different)
    found = np.array(
        [known.get(x, k) for x, k in zip(different, np.nan_to_num(alike, nan=-1), strict=True)], int
    )
    if (found < 0).all():
        raise ValueError(f"no label of y, such as {different[0]!r}, is among the classes {classes[:20]}")
    return found[inverse]
