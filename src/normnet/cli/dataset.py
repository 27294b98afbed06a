"""A file's rows, ready to learn from: typed columns, the target and its task, the groups and the time."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

import normnet
from normnet.cli import terminal
from normnet.cli.files import ColumnReader, Sheet, open_sheet
from normnet.cli.groups import read_groups, suspected_groups
from normnet.cli.options import FileOptions, Roles
from normnet.cli.paths import reading
from normnet.cli.positive import Positive
from normnet.cli.roles import (
    RoleColumns,
    directions,
    informative_rows,
    labels_of,
    loss_parameters,
    per_row_names,
    sentences,
)
from normnet.cli.survival import Event
from normnet.cli.suspects import missing_codes, refuse_totals
from normnet.cli.timeline import Timeline, find_timeline
from normnet.estimators.task import choose_task
from normnet.model import Column, LabelledRows, Table, cells
from normnet.model.survival import Strata
from normnet.model.typer.sources import Source
from normnet.model.typer.spellings import BOOLEAN, fold
from normnet.report.words import listed, plural

_FEWEST = 10  # with fewer rows, nothing is left to tune and test on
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
        return self.rows(which).typed([x.position for x in self.rules if x.name in self.directions])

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
            data = replace(data, y=_as_classes(self.y, self.target))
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
        return replace(
            data, notes=[*self.notes, *_column_notes(rows.table, self.rules), " ".join(told)]
        ), rows

    def estimator(self, params: dict[str, Any]) -> Any:
        kind = getattr(normnet, _ESTIMATORS[str(self.task)])
        strata = {"strata": self.strata} if self.strata else {}
        return kind(**params, **self.loss, **strata, monotonic_cst=self.directions or None)

    def fit(self, rows: LabelledRows, params: dict[str, Any]) -> Any:
        """Return an estimator with these parameters, fitted to some of the rows."""
        estimator = self.estimator(params)
        return (
            estimator.fit(**rows.arguments()) if self.positive is None else self.positive.fit(estimator, rows)
        )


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
    target, group = sheet.find(roles.target), sheet.find(roles.group) if roles.group else None
    time = None if roles.time in (None, "none") else sheet.find(str(roles.time))
    event = None if roles.event is None else Event.find(sheet, roles.event)
    per_row = per_row_names(sheet, roles, target, event)
    strata = list(sheet.find_all(roles.strata))
    if clash := {target, *per_row.values()}.intersection(strata):
        raise ValueError(f"--strata names {min(clash)!r}, which has another role")
    dropped = {*sheet.find_all(roles.drop), group, *per_row.values()}.difference(strata)
    if target in dropped or target == time:
        raise ValueError(f"the target {target!r} cannot also be dropped or be the group or the time")
    if roles.group_pattern is not None and group is None:
        raise ValueError("--group-pattern needs --group")
    inputs = [name for name in sheet.names if name not in dropped and name != target]
    if len(inputs) == len(strata):
        raise ValueError(f"it has no column to predict {target!r} from")
    signs = directions(sheet, roles, [name for name in inputs if name not in strata])
    labels = {*sheet.find_all(roles.categories), group, *strata}
    if roles.task == "classification":
        labels.add(target)
    for name in (*signs, *per_row.values(), time, group, target if roles.task == "regression" else None):
        sheet.value_labels.pop(name or "", None)  # these are read by their codes

    needed = list(dict.fromkeys([target, *inputs, *per_row.values(), *filter(None, [group, time])]))
    # A date orders the rows even if it is dropped, or is a row index without a name.
    spare = (
        [name for name in sheet.places if name not in needed and sheet.may_hold_dates(name)]
        if roles.time is None
        else []
    )
    block = sheet.whole([*needed, *spare])
    used = block._replace(cells={name: block.cells[name] for name in needed})
    rules, typed = ColumnReader(sheet, options).infer(used, labels, target)
    y, known = _target(rules[target], typed[target], block.cells[target], roles.task, sheet)
    if len(known) < len(block.rows):
        sheet.note(f"Left out {plural(len(block.rows) - len(known), 'row')} with no {target}.")
        typed = {name: source.take(known) for name, source in typed.items()}
    for name in signs:
        if rules[name].kind == "category":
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
        if len(kept) < _FEWEST:
            raise ValueError(f"{zero} is zero in all but {plural(len(kept), 'row')}; it takes {_FEWEST}")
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


def _target(
    column: Column, typed: Source, raw: Source, task: str | None, sheet: Sheet
) -> tuple[np.ndarray, np.ndarray]:
    """The known targets, as numbers or as labels, and the positions of their rows."""
    name = column.name
    if column.kind == "date":
        raise ValueError(f"the target {name!r} holds dates; predict a number, such as a count of days")
    if typed.array is None:
        y = labels_of(typed, column)
        known = np.flatnonzero(np.not_equal(y, np.array(None)))
        y = _one_spelling(y[known], sheet)
    else:
        known = np.flatnonzero(~np.isnan(typed.array))
        y = typed.array[known]
    if len(y) < _FEWEST:
        raise ValueError(f"only {plural(len(y), 'row')} with a {name!r}; it takes at least {_FEWEST}")
    if (y == y[0]).all():
        raise ValueError(f"the target {name!r} is {cells.label(y[0])!r} in every row: nothing can be learnt")
    if task == "regression" and y.dtype.kind == "O":
        raise ValueError(f"a regression needs numbers, but the target {name!r} holds text such as {y[0]!r}")
    is_boolean = column.unit == BOOLEAN or (raw.typed is not None and isinstance(raw.cell(known[0]), bool))
    if is_boolean and task is None:  # predictions spell the classes as the file does
        words = [str(raw.cell(known[np.argmax(y == value)])) for value in (0, 1)]
        y = np.array(words, object)[y.astype(int)]
    return y, known


def _as_classes(y: np.ndarray, target: str) -> np.ndarray:
    """The targets as labels, or as integers if every label is one."""
    different, codes = cells.distinct(y)
    if 2 * len(different) > len(y):
        count = f"{len(different):,} classes in {len(y):,} rows"
        raise ValueError(f"the target {target!r} has {count}, too many to learn")
    classes = np.array(list(map(cells.label, different)), object)
    are_integers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", label) for label in classes)
    return (classes.astype(np.int64) if are_integers else classes)[codes]


def _one_spelling(labels: np.ndarray, sheet: Sheet) -> np.ndarray:
    """Classes in their commonest case. Short codes such as AA and Aa stay apart, unless one is rare."""
    different, codes = cells.distinct(labels)
    counts = Counter(dict(zip(different, np.bincount(codes).tolist(), strict=True)))
    keys = {label: re.sub(r"^(-?\d+)[.,]0$", r"\1", fold(label)) for label in different}  # 1.0 is 1
    commonest = {keys[label]: label for label, _ in reversed(counts.most_common())}
    has_words = any(len(key) > 2 and key.upper() != key for key in commonest) and len(commonest) > 1
    spelt = {}
    for label, count in counts.items():
        usual = commonest[keys[label]]
        if usual != label and (has_words or fold(usual) != fold(label) or 10 * count < counts[usual]):
            spelt[label] = usual
    if spelt:
        sheet.note(f"Read the class {listed(f'{old!r} as {new!r}' for old, new in spelt.items())}.")
    return np.array([spelt.get(label, label) for label in different], object)[codes]
