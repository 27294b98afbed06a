"""A raw table made ready for fitting, and fitted networks turned back into predictors."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from normnet.fit.design import Design, learn_design
from normnet.fit.settings import Settings
from normnet.fit.target import Target, learn_target
from normnet.model import Column, Predictor, Table
from normnet.model.kinds import learn_columns
from normnet.network import Network
from normnet.solver.canonical import Canonical, canonical
from normnet.solver.problem import Problem

_PROBE_CELLS, _SMALL = 1 << 22, 1 << 20


@dataclass(frozen=True, eq=False)
class View:
    """Inputs and targets in one scaling."""

    design: Design
    target: Target
    derived: dict[tuple[bytes, int], Design] = field(default_factory=dict)  # the folds share them


@dataclass(frozen=True, eq=False)
class Data:
    """The training rows, in canonical order. A fold is the same data with other weights."""

    settings: Settings
    columns: tuple[Column, ...]
    by_name: bool
    flat: bool
    rows: Canonical
    weights: np.ndarray
    groups: np.ndarray | None
    scaled: View  # selection always works on standardised data
    fitted: View  # the same, unless `standardize` is off
    probe: Any  # the values of a few rows, to measure importances on

    def weighted(self, weights: np.ndarray) -> Self:
        return replace(self, weights=weights)

    @cached_property
    def n(self) -> int:
        return int(np.count_nonzero(self.weights))

    def units(self, rows: Any = np.s_[:]) -> np.ndarray:
        """For these rows, their groups numbered from 0; without groups, each row is one."""
        labels = np.arange(len(self.weights)) if self.groups is None else self.groups
        return np.unique(labels[rows], return_inverse=True)[1]

    @property
    def n_effective(self) -> float:
        """As many rows of equal weight would give a mean the same variance."""
        share = self.weights / self.weights.sum()
        return float(1 / (share @ share))

    @property
    def classifies(self) -> bool:
        return "classes" in self.scaled.target.output

    @cached_property
    def n_independent(self) -> int:
        """The rows that take part or, with groups, their groups."""
        return self.n if self.groups is None else len(np.unique(self.groups[self.weights > 0]))

    @cached_property
    def usable(self) -> np.ndarray:
        """The columns that vary and are not excluded."""
        varying = np.unique(self.scaled.design.features.source)
        return varying[np.isfinite(self.settings.factor[varying])]

    def design(self, columns: np.ndarray, knots: int = 0, scaled: bool = False) -> Design:
        view, key = self.scaled if scaled else self.fitted, (columns.tobytes(), knots)
        if key not in view.derived:
            inputs = np.flatnonzero(np.isin(view.design.features.source, columns))
            view.derived[key] = view.design.take(inputs).with_knots(knots)
        return view.derived[key]

    def problem(self, design: Design, scaled: bool = False) -> Problem:
        target, source = (self.scaled if scaled else self.fitted).target, design.features.source
        group = np.unique(self.settings.group[source], return_inverse=True)[1]
        return Problem(
            design.rows, target.values, self.weights, target.loss, self.settings.factor[source], group
        )

    def predictor(self, design: Design, network: Network, temperature: float = 1.0) -> Predictor:
        """Compacted. It still lists the forced columns, and the whole of each group that it uses."""
        network, inputs = network.compact()
        if not len(inputs):  # units that only biases feed add up to an intercept
            biases = [*[None] * (len(network.layers) - 1), network(np.empty(0))]
            network = network.with_parameters([0 * weight for weight in network.weights], biases).compact()[0]
        features = design.features.take(inputs)
        listed = np.flatnonzero(self.settings.companions(features.source))
        features = replace(features, source=np.searchsorted(listed, features.source))
        output = {"y_scale": 1 / temperature, "flat": self.flat, **self.fitted.target.output}
        columns = tuple(self.columns[j] for j in listed)
        return Predictor(columns, features, network, len(self.columns), self.by_name, **output)


class Task(NamedTuple):
    """What the caller passed to `fit`, checked."""

    table: Table
    y: np.ndarray  # numbers, as a vector or a column per output; with `classes`, indices among them
    classes: np.ndarray | None
    weights: np.ndarray
    emphasis: np.ndarray  # per row: its class's weight, which unlike `weights` is no evidence of more rows
    groups: np.ndarray | None

    @property
    def n_outputs(self) -> int:
        if self.classes is None:
            return self.y.size // len(self.y)
        return len(self.classes) if len(self.classes) > 2 else 1


def prepare(task: Task, settings: Settings) -> Data:
    table, y, classes, weights, emphasis, groups = task
    weights = weights * (emphasis > 0)
    columns = learn_columns(table, weights, y)
    values = table.values(columns, list(range(len(columns))))
    if hasattr(values, "tocsr") and np.prod(values.shape) <= max(_SMALL, 3 * values.nnz):
        values = values.toarray()  # it takes little or no more room, and can then have knots
    rows = canonical(values, y, weights, groups)
    rows = rows._replace(share=rows.share * emphasis[rows.row])
    source, weights = rows.source, rows.weights()
    targets = y[source].reshape(len(source), -1)

    def view(standardize: bool, dtype: Any) -> View:
        target = learn_target(targets, weights, settings.loss, classes, standardize)
        target = target._replace(values=np.array(target.values, dtype, order="C"))
        return View(learn_design(values, columns, source, weights, standardize, dtype), target)

    fitted = view(
        settings.standardize, np.float32 if settings.standardize and not settings.exact else np.float64
    )
    scaled = fitted if settings.standardize else view(True, np.float32)
    probe = values[source[: int(np.clip(_PROBE_CELLS // len(columns), 64, 512))]]
    by_name, groups = table.names is not None, None if groups is None else groups[source]
    return Data(settings, columns, by_name, y.ndim == 1, rows, weights, groups, scaled, fitted, probe)
