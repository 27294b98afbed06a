"""A file's rows, ready to learn from: typed columns, the target and its task, the groups and the time."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

import normnet
from normnet.cli import terminal
from normnet.cli.files import ColumnReader, Sheet, open_sheet
from normnet.cli.groups import read_groups, suspected_groups
from normnet.cli.names import Names
from normnet.cli.options import FileOptions, Roles
from normnet.cli.paths import reading
from normnet.cli.positive import Positive
from normnet.cli.roles import (
    RoleColumns,
    informative_rows,
    labels_of,
    loss_parameters,
    sentences,
)
from normnet.cli.suspects import missing_codes, refuse_totals
from normnet.cli.target import FEWEST_ROWS, as_classes, read_target
from normnet.cli.timeline import Timeline, find_timeline
from normnet.estimators.task import choose_task
from normnet.model import Column, LabelledRows, Table
from normnet.model.survival import Strata
from normnet.model.typer.labels import is_ordered, learn_levels
from normnet.model.typer.sources import Source
from normnet.wording import listed, plural

_ESTIMATORS = {
    "regression": "NormNetRegressor",
    "classification": "NormNetClassifier",
    "survival": "NormNetSurvival",
}


@dataclass(frozen=True)
class Dataset:
    columns: dict[str, Source]
    rules: tuple[Column, ...]  # how each of the columns was read
    target: str
    y: np.ndarray  # for survival, the times
    row_numbers: np.ndarray  # in the file
    groups: np.ndarray | None
    timeline: Timeline | None
    task: str | None  # None until `settled` has looked at a target of numbers
    separator: str | None
    notes: list[str]  # how it was read, in sentences
    numbers: RoleColumns
    loss: dict[str, Any]  # the regressor's parameters that name its loss
    directions: dict[str, int]  # of the columns that may act only one way
    named_positive: str | None  # by --positive
    strata: list[str]  # among the columns
    value_labels: dict[str, dict[str, str]]  # the file's, by column and then by code
    positive: Positive | None = None  # set by `settled`, where there are two classes

    @cached_property
    def _all_rows(self) -> LabelledRows:
        y = self.numbers.target(self.y)
        table = Table(self.columns, self.rules)
        return LabelledRows.of(table, y, self.numbers.weights, self.groups, self.numbers.offset)

    def rows(self, which: np.ndarray | None = None) -> LabelledRows:
        """The rows at these positions, or all of them."""
        return self._all_rows if which is None else self._all_rows.take(which)

    def training_rows(self, which: np.ndarray | None = None) -> LabelledRows:
        """Like `rows`, with the columns learnt from those rows as the estimator would learn them."""
        quantities = {*self.directions, self.timeline and self.timeline.name}
        return self.rows(which).typed([x.position for x in self.rules if x.name in quantities])

    @property
    def roles(self) -> dict[str, Any]:
        """The columns that have a role, by that role, as the model remembers them."""
        roles: dict[str, Any] = {role: column.name for role, column in self.numbers.rules.items()}
        if self.strata:
            roles["strata"] = self.strata
        for name, sign in self.directions.items():
            roles.setdefault("increasing" if sign > 0 else "decreasing", []).append(name)
        return roles | ({} if self.positive is None else {"positive": self.positive.label})

    def settled(self, train: np.ndarray | None = None) -> tuple[Self, LabelledRows]:
        """Return the data with its task settled, and its training rows. Only those at `train` have a say."""
        rows = self.training_rows(train)
        task, why = "survival" if self.numbers.events is not None else self.task, ""
        if task is None:
            task, reason = choose_task(rows.table, rows.y)
            other = "classification" if task == "regression" else "regression"
            why = f", since {reason} (--task {other} overrides that)"
        data = replace(self, task=task)
        if task == "classification":
            data = replace(data, y=as_classes(self.y, self.target))
            rows, classes = replace(rows, y=data.y if train is None else data.y[train]), np.unique(data.y)
            has_direction = bool(self.directions) or rows.offset is not None
            if len(classes) == 2:
                positive = Positive.choose(classes, rows, self.named_positive, has_direction)
                data = replace(data, positive=positive)
            elif has_direction:
                raise ValueError(
                    f"--increasing, --decreasing and --offset need one score, but the target {self.target!r} "
                    f"has {len(classes):,} classes with a score each{why}"
                )
            what = f"classification into {listed(map(str, classes))}"
        elif task == "regression":
            refuse_totals(self.target, self.y, self.row_numbers)
            what = f"regression with the {self.loss['loss']} loss" if self.loss else "regression"
        else:
            n_events = int(np.sum(self.numbers.values["event"]))
            what = f"survival, with {plural(n_events, 'event')} in {plural(len(self.y), 'row')}"
        if self.named_positive is not None and data.positive is None:
            raise ValueError(f"--positive names one of two classes, but the task is {what}{why}")
        told = [f"Task: {what}{why}.", *sentences(data.roles)]
        if data.positive and not self.named_positive:
            told.append(f"{data.positive.label} is the rarer class; --positive can name the other.")
        notes = [*self.notes, *_column_notes(rows.table, self.rules), " ".join(told)]
        return replace(data, notes=notes), rows

    def fit(self, rows: LabelledRows, params: dict[str, Any]) -> Any:
        """Return an estimator with these parameters, fitted to some of the rows."""
        kind = getattr(normnet, _ESTIMATORS[str(self.task)])
        strata = {"strata": self.strata} if self.strata else {}
        estimator = kind(**params, **self.loss, **strata, monotonic_cst=self.directions or None)
        return self.positive.fit(estimator, rows) if self.positive else estimator.fit(**rows.arguments())


def load(path: Path, options: FileOptions, roles: Roles) -> Dataset:
    """Read a file's rows that have a target."""
    notes, loss = list[str](), loss_parameters(roles)
    if loss or roles.event is not None:  # the target must hold numbers
        roles = replace(roles, task="regression")
    with reading(path, notes) as file, terminal.working(f"Reading {path}"):
        wanted = list(filter(None, [roles.target, roles.group, *roles.drop]))
        data = _read(open_sheet(file, options, wanted, notes.append), options, roles, loss)
    size = f"{plural(len(data.y), 'row')} and {plural(len(data.columns), 'column')}"
    return replace(data, notes=[f"Read {size} to predict {data.target} from.", *notes, *data.notes])


def _read(sheet: Sheet, options: FileOptions, roles: Roles, loss: dict[str, Any]) -> Dataset:
    value_labels = dict(sheet.value_labels)  # the roles remove some
    names = Names.find(sheet, roles)
    target, inputs, strata, group, time, event, per_row, signs, labels = names
    needed = names.needed
    # A date orders the rows even if it is dropped, or is a row index without a name.
    spare = (
        [name for name in sheet.places if name not in needed and sheet.may_hold_dates(name)]
        if roles.time is None
        else []
    )
    block = sheet.whole([*needed, *spare])
    used = block._replace(cells={name: block.cells[name] for name in needed})
    rules, typed = ColumnReader(sheet, options).infer(used, labels, target)
    y, known = read_target(rules[target], typed[target], block.cells[target], roles.task, sheet)
    if len(known) < len(block.rows):
        sheet.note(f"Left out {plural(len(block.rows) - len(known), 'row')} with no {target}.")
        typed = {name: source.take(known) for name, source in typed.items()}
    for name in signs:
        source, gaps = typed[name], rules[name].gaps
        if rules[name].kind == "category":
            levels = learn_levels(source, np.ones(len(source)), gaps, None)[0]
            if not is_ordered(source, levels, gaps):
                raise ValueError(f"--increasing and --decreasing need an order, but {name!r} is a category")
    numeric = {role: rules[name] for role, name in per_row.items() if role != "event"}
    numbers = RoleColumns.read(numeric, typed, block.rows[known])
    if event is not None:
        column, source = rules[event.name], typed[event.name]
        found = labels_of(source, column) if source.array is None else source.array
        numbers = numbers.with_event(event, column, found, block.rows[known])
    kept = np.flatnonzero(informative_rows(numbers, target, y, loss, block.rows[known]))
    if len(kept) < len(y):
        zero = " or ".join(
            dict.fromkeys(name for role, name in per_row.items() if role in ("exposure", "weight"))
        )
        if len(kept) < FEWEST_ROWS:
            raise ValueError(f"{zero} is zero in all but {plural(len(kept), 'row')}; it takes {FEWEST_ROWS}")
        sheet.note(f"Left out {plural(len(y) - len(kept), 'row')} where {zero} is zero.")
        y, known, numbers = y[kept], known[kept], numbers.take(kept)
        typed = {name: source.take(kept) for name, source in typed.items()}

    columns, rows = {name: typed[name] for name in inputs}, block.rows[known]
    if strata:  # only to name the row of any gap
        Strata.learn(Table(columns), [inputs.index(name) for name in strata], rows)
    input_rules = tuple(replace(rules[name], position=j) for j, name in enumerate(inputs))
    groups = None
    arrays: dict[str, Any] = {x: typed[x].array for x in [*inputs, target] if rules[x].kind == "number"}
    notes = missing_codes(arrays)
    if group is None:
        notes += suspected_groups({x: columns[x] for x in inputs if rules[x].kind == "category"})
    else:
        groups = read_groups(labels_of(typed[group], rules[group]), group, roles.group_pattern, rows, notes)
    timeline = None
    if roles.time != "none":
        candidates = typed | {name: block.cells[name].take(known) for name in spare}
        del candidates[target]
        timeline = find_timeline(candidates, time, options, groups is not None)
    task = roles.task or ("classification" if y.dtype.kind == "O" else None)
    return Dataset(
        columns,
        input_rules,
        target,
        y,
        rows,
        groups,
        timeline,
        task,
        sheet.separator,
        notes,
        numbers,
        loss,
        signs,
        roles.positive,
        strata,
        value_labels,
    )


def _column_notes(table: Table, rules: tuple[Column, ...]) -> list[str]:
    learnt = table.learnt or ()
    empty = [x.name for x in learnt if not x.levels and np.isnan(table.values([x], [x.position])).all()]
    codes = [x.name for x, rule in zip(learnt, rules, strict=True) if x.kind != rule.kind]
    ids = [x.name for x in learnt if x.kind == "category" and not x.levels and x.name not in empty]
    names = {
        "Read as categories": [x.name for x in learnt if x.levels and x.name not in codes],
        "Read as codes, since their numbers matter but their order hardly does": codes,
        "Read as dates": [x.name for x in learnt if x.kind == "date"],
        "Empty in every row": empty,
        "Like an ID or free text, with no label that occurs twice": ids,
    }
    return [f"{heading}: {listed(names[heading])}." for heading in names if names[heading]]
