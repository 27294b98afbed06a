"""A raw table made ready for fitting."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from normnet.fit.data.design import Design, Encoding, learn_encoding
from normnet.fit.data.target import Target, learn_target
from normnet.fit.settings import Settings
from normnet.model import Column, LabelledRows, Predictor
from normnet.model.kinds import learn_columns
from normnet.solver import inference
from normnet.solver.canonical import Canonical, canonical
from normnet.solver.problem import Problem


class View(NamedTuple):
    """Inputs and targets in one scaling."""

    encoding: Encoding
    target: Target

    def head(self, n: int) -> "View":
        encoding, (values, _, _, offsets, _) = self
        encoding = replace(encoding, rows=encoding.rows.head(n), order=encoding.order[:n], _lookups={})
        return View(
            encoding,
            self.target._replace(values=values[:n], offsets=None if offsets is None else offsets[:n]),
        )


@dataclass(frozen=True, eq=False)
class Data:
    """The training rows, in canonical order. A fold is the same data with other weights."""

    settings: Settings
    columns: tuple[Column, ...]
    values: Any  # the caller's rows as numbers
    rows: Canonical  # which of them each canonical row is
    weights: np.ndarray
    groups: np.ndarray | None
    scaled: View  # selection always works on standardised data
    fitted: View  # the same, unless `standardize` is off
    output: dict[str, Any] = field(default_factory=dict)  # `Predictor` fields that the task fixes

    def weighted(self, weights: np.ndarray) -> Self:
        return replace(self, weights=weights)

    def head(self, n: int) -> Self:
        """The first n rows, which are a random sample, without a copy."""
        if n >= len(self.weights):
            return self
        scaled = self.scaled.head(n)
        return replace(
            self,
            rows=Canonical(*(field[self.rows.slot < n] for field in self.rows)),
            weights=self.weights[:n],
            groups=None if self.groups is None else self.groups[:n],
            scaled=scaled,
            fitted=scaled if self.fitted is self.scaled else self.fitted.head(n),
        )

    @cached_property
    def n(self) -> int:
        """The count of rows that take part."""
        return int(np.count_nonzero(self.weights))

    def units(self, rows: Any = np.s_[:]) -> np.ndarray:
        """For these rows, their groups numbered from 0; without groups, each row is one."""
        labels = np.arange(len(self.weights)) if self.groups is None else self.groups
        return np.unique(labels[rows], return_inverse=True)[1]

    @property
    def n_effective(self) -> float:
        """As many rows of equal weight would give a mean the same variance."""
        return _effective_rows(self.weights)

    @cached_property
    def n_trimmed(self) -> float:
        """`n_effective` with no row above 1 / sqrt(n) of the weight, so that a few cannot mute the rest."""
        heavy = np.arange(np.sqrt(self.n))  # how many rows might be trimmed
        rest = np.sort(self.weights).cumsum()[::-1][: len(heavy)]
        cap = np.min(rest / (np.sqrt(self.n) - heavy))
        return _effective_rows(np.minimum(self.weights, cap))

    @cached_property
    def n_independent(self) -> int:
        """The count of rows that take part or, with groups, of their groups."""
        return self.n if self.groups is None else len(np.unique(self.groups[self.weights > 0]))

    @property
    def n_informative(self) -> float:
        """The independent rows, less for a far quantile or where most targets are one value."""
        y = self.scaled.target.values[self.weights > 0]
        others = 1 - (y == np.median(y, axis=0)).all(axis=1).mean()
        tail = min((min(level, 1 - level) for level in self.scaled.target.family.quantiles), default=1.0)
        return max(1.0, self.n_independent * min(1.0, 4 * others, 4 * tail))

    @cached_property
    def intercept(self) -> np.ndarray:
        """The best constant score."""
        target = self.fitted.target
        return target.family.best_constant(
            target.values, self.weights, 0.0 if target.offsets is None else target.offsets
        )

    @property
    def is_constant(self) -> bool:
        """Whether the best constant fits every row."""
        target = self.fitted.target
        return target.offsets is None and not np.ptp(target.values, axis=0).any()

    @property
    def classifies(self) -> bool:
        return "classes" in self.scaled.target.output

    @cached_property
    def usable(self) -> np.ndarray:
        """The columns that vary and are not excluded."""
        varying = self.scaled.encoding.columns
        return varying[np.isfinite(self.settings.factor[varying])]

    def with_groups(self, columns: Any = ()) -> np.ndarray:
        """The usable ones among these columns, the rest of their groups, and the forced columns."""
        return self.usable[self.settings.with_groups(columns)[self.usable]]

    def outputs(self, predictor: Predictor) -> np.ndarray:
        """The outputs of the predictor's network for these rows, before any scaling, limit or offset."""
        values = self.values[:, [column.position for column in predictor.columns]]
        if isinstance(values, np.ndarray) and inference.is_faster(predictor):
            return inference.network_outputs(predictor, values)[self.rows.source]
        bare = replace(predictor, y_center=0.0, y_scale=1.0, y_low=-np.inf, y_high=np.inf, has_offset=False)
        return bare.scores(values)[self.rows.source]

    def alone(self) -> Self:
        """A fold's training rows as a table of their own. Only survival data needs a change."""
        return self

    def given_only(self, columns: np.ndarray) -> Self:
        """The rows for testing whether any other column matters. Only survival data needs a change."""
        return self

    def problem(self, design: Design, scaled: bool = False) -> Problem:
        """The task of fitting these rows from the design's inputs."""
        target, source = (self.scaled if scaled else self.fitted).target, design.features.source
        group = np.unique(self.settings.group[source], return_inverse=True)[1]
        factor = self.settings.factor[source]
        return Problem(design.rows, target.values, self.weights, target.family, factor, group, target.offsets)


def prepare(task: LabelledRows, settings: Settings) -> Data:
    """Merge copies of a row, and scale the inputs and the target.

    The task's y is coded, and its offset is a finite matrix (rows, 1 or outputs).
    """
    table, y, classes, groups, offsets = task.table, task.y, task.classes, task.groups, task.offset
    class_weights = np.ones(len(y)) if task.class_weights is None else task.class_weights
    weights = task.row_weights * (class_weights > 0)
    columns = learn_columns(table, weights, y, groups)
    _check_directions(columns, settings.direction)
    values = table.values(columns, list(range(len(columns))))
    if hasattr(values, "tocsr") and np.prod(values.shape) <= 3 * values.nnz:
        values = values.toarray()  # it takes no more room
    rows = canonical(values, y if offsets is None else np.column_stack([y, offsets]), weights, groups)
    rows = rows._replace(share=rows.share * class_weights[rows.row])
    source, weights = rows.source, rows.weights()
    if not settings.exact:  # rounded, so that their unit cannot reach the model through their last bits
        weights = (weights / weights.max()).astype(np.float32).clip(1e-30).astype(np.float64)
    targets, offsets = y[source].reshape(len(source), -1), None if offsets is None else offsets[source]

    def view(standardize: bool, dtype: Any) -> View:
        target = learn_target(targets, offsets, weights, settings.family, classes, standardize)
        target = target._replace(values=np.array(target.values, dtype, order="C"))
        if target.offsets is not None:
            spread = np.broadcast_to(target.offsets, target.values.shape)
            target = target._replace(offsets=np.array(spread, dtype, order="C"))
        is_glm = settings.exact and settings.hidden == ()
        encoding = learn_encoding(
            values, columns, source, weights, standardize, settings.direction, dtype, is_glm
        )
        return View(encoding, target)

    # One type for the whole fit, since the kernel is compiled for each.
    dtype = np.float32 if settings.standardize and not settings.exact else np.float64
    fitted = view(settings.standardize, dtype)
    scaled = fitted if settings.standardize else view(True, dtype)
    flat = y.ndim == 1 and (classes is not None or fitted.target.values.shape[1] == 1)
    output = {"by_name": table.names is not None, "flat": flat, "has_offset": offsets is not None}
    return Data(
        settings,
        columns,
        values,
        rows,
        weights,
        None if groups is None else groups[source],
        scaled,
        fitted,
        output,
    )


def _check_directions(columns: tuple[Column, ...], direction: np.ndarray) -> None:
    for j in np.flatnonzero(direction):
        if columns[j].kind == "category" and not columns[j].ordered:
            raise ValueError(
                f"monotonic_cst names {columns[j].name!r}, a category, whose levels have no order; "
                "give it an ordered categorical type"
            )


def _effective_rows(weights: np.ndarray) -> float:
    """Kish's effective sample size."""
    share = weights / weights.sum()
    return float(1 / (share @ share))
