"""`normnet evaluate`: check a saved model on labelled rows, which are read a block at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from normnet.cli import terminal
from normnet.cli.files import Sheet
from normnet.cli.files.columns import for_files
from normnet.cli.groups import read_groups
from normnet.cli.options import FileOptions, Labels
from normnet.cli.paths import check_outputs, reading
from normnet.cli.roles import RoleColumns, informative_rows, labels_of, offset_columns
from normnet.cli.scoring import ModelReader, TypedBlock, check_offsets
from normnet.cli.survival import Event
from normnet.export import SavedModel, read_model
from normnet.model import Column, LabelledRows, Table
from normnet.model.families import REGRESSION_LOSSES
from normnet.model.labelled import n_targets
from normnet.model.typer.sources import Source
from normnet.report.checking import Checker
from normnet.report.comparison import headline
from normnet.report.evaluation import check_time
from normnet.report.summary import describe
from normnet.wording import listed, paragraphs, plural

_DRAWN_ROWS = 20_000  # the sample that the report's effects are drawn from


def run(
    model: Path,
    table: Path,
    options: FileOptions,
    labels: Labels,
    offset_names: Mapping[str, str | None],
    at: float | None,
    report: Path | None,
    as_json: bool,
) -> None:
    check_outputs([report], [model, table])
    saved, notes = read_model(model), list[str]()
    check_time(at, saved.predictor.family.is_censored)
    offsets = offset_columns(saved.notes, offset_names)
    check_offsets(saved.predictor, offsets)
    targets, sample = _target_names(saved, labels), _Sample(_DRAWN_ROWS)
    with reading(table, notes) as file, terminal.working(f"Reading {table}") as update:
        reader = ModelReader(saved, file, options, offsets, targets, notes)
        roles = _find_roles(reader, targets, labels)
        gathered = _Gathered(reader, roles, sample if report else None)
        for block in reader.blocks(gathered.columns):
            gathered.add(block)
            update(f"Read {plural(reader.n_rows, 'row')}")
        update("Measuring")
        rows, checker = gathered.rows(), gathered.checker
        evaluation, outcome = checker.evaluation(rows, checker.outcome(rows), at)
    target = listed(roles.targets)
    if report:
        from normnet.report.page import write_page

        summary = replace(describe(saved, target), errors=evaluation.errors)
        with terminal.working("Drawing the report"):
            write_page(report, checker.saved, summary, outcome, sample.of(rows), notes, evaluation)
    if as_json:
        found: dict[str, Any] = {
            "target": target,
            "n_rows": len(rows),
            "headline": headline(evaluation.errors),
        }
        found |= asdict(evaluation) | {"drift": evaluation.drift, "notes": [*notes, *evaluation.notes]}
        found["changes"] = {name: move.change for name, move in (found.pop("moves") or {}).items()}
        return print(terminal.as_json(found | {"files": {"report": str(report)} if report else {}}))
    lines = [*paragraphs(notes), *[""] * bool(notes), *str(evaluation).split("\n")]
    terminal.show([*lines, *(["", f"Wrote {report}."] if report else [])])


def _target_names(saved: SavedModel, labels: Labels) -> Sequence[str]:
    if not labels.targets and "target" not in saved.notes:
        raise ValueError("the model does not know the name of its target: name that column with --target")
    if (labels.event or labels.entry) and not saved.predictor.family.is_censored:
        raise ValueError(f"{'--event' if labels.event else '--entry'} is for a survival model")
    return labels.targets or [saved.notes["target"]]


class _Roles(NamedTuple):
    """The file's columns that the model is measured against."""

    targets: list[str]
    numbers: dict[str, Column]  # by their role: exposure, offset, weight or entry
    event: Event | None
    group: str | None
    group_pattern: str | None


def _find_roles(reader: ModelReader, names: Sequence[str], labels: Labels) -> _Roles:
    """The columns that the options name, or else those that `fit` was given."""
    notes, predictor, sheet = reader.saved.notes, reader.saved.predictor, reader.sheet
    remembered = notes.get("roles", {}) | notes.get("options", {})
    targets, count = sheet.find_all(names), 1 if predictor.family.has_labels else n_targets(predictor)
    if len(targets) != count:
        raise ValueError(f"the model predicts {plural(count, 'column')}, but --target names {len(targets)}")
    numbers, event = dict(reader.offsets), None
    if weight := _optional(sheet, "weight", labels.weight, remembered.get("weight")):
        numbers |= offset_columns(notes, {"weight": weight})
    if entry := labels.entry or remembered.get("entry"):
        numbers |= offset_columns(notes, {"entry": sheet.find(entry)})
    if predictor.family.is_censored:
        if (given := labels.event or remembered.get("event")) is None:
            raise ValueError("the model does not know the name of its event: name that column with --event")
        event = Event.find(sheet, given)._replace(must_occur=False)
    group = _optional(sheet, "group", labels.group, remembered.get("group"))
    if labels.group_pattern and not group:
        raise ValueError("--group-pattern needs --group")
    pattern = labels.group_pattern or (None if labels.group else remembered.get("group_pattern"))
    return _Roles(targets, numbers, event, group, pattern)


class _Gathered:
    """The labels of a file's rows, and a checker that has seen the rows."""

    def __init__(self, reader: ModelReader, roles: _Roles, sample: "_Sample | None") -> None:
        self._reader, self._roles, self._sample = reader, roles, sample
        self.checker, self._predictor = Checker(reader.saved), reader.saved.predictor
        has_labels = self._predictor.family.has_labels
        named = [Column(name, 0, "category" if has_labels else "number") for name in roles.targets]
        named += [Column(x, 0, "category") for x in (roles.group, roles.event and roles.event.name) if x]
        self.columns = {x.name: for_files(x, reader.options) for x in [*named, *roles.numbers.values()]}
        self._parts: list[dict[str, Any]] = []
        self._strata: dict[str, list[np.ndarray]] = {x.name: [] for x in self._predictor.strata_columns}
        self._n_kept = 0

    def add(self, block: TypedBlock) -> None:
        """Count all the block's rows for drift, and measure those that have a target and a weight."""
        values = self._predictor.read(block.table())
        self.checker.drift.count(values)
        kept, y, numbers = self._labelled(block)
        if not len(kept):
            return
        part = {"y": y, "weights": numbers.weights, "offset": numbers.offset, "groups": None, "rows": None}
        if self._roles.group:
            groups = labels_of(block.others[self._roles.group], self.columns[self._roles.group])
            part |= {"groups": groups[kept], "rows": block.rows[kept]}
        table = block.table(kept)
        self.checker.add(LabelledRows(table, y, offset=numbers.offset), values[kept])
        self._parts.append(part)
        self._predictor.read_strata(table, allow_new=True, numbers=block.rows[kept])  # refuses a gap
        for name, cells in self._strata.items():
            cells.append(table.raw(list(block.inputs).index(name)))
        if self._sample:
            self._sample.add(table)
        self._n_kept += len(kept)

    def _labelled(self, block: TypedBlock) -> tuple[np.ndarray, np.ndarray, RoleColumns]:
        """The positions of the block's rows that count, with their targets and the numbers of their roles."""
        family, name = self._predictor.family, self._roles.targets[0]
        if family.has_labels:
            y = labels_of(block.others[name], self.columns[name])
            known = np.flatnonzero(np.not_equal(y, np.array(None)))
        else:
            y = np.column_stack([np.asarray(block.others[name].array) for name in self._roles.targets])
            known = np.flatnonzero(~np.isnan(y).any(axis=1))
        y, rows = y[known], block.rows[known]
        cells = {name: source.take(known) for name, source in block.others.items()}
        numbers = RoleColumns.read(self._roles.numbers, cells, rows)
        if self._roles.event:
            column = self.columns[self._roles.event.name]
            numbers = numbers.with_event(
                self._roles.event, column, labels_of(cells[column.name], column), rows
            )
        loss = {"loss": family.name, "power": family.variance_power}
        lowest = y if family.has_labels else y.min(axis=1)
        is_kept = informative_rows(
            numbers, name, lowest, loss if family.name in REGRESSION_LOSSES else {}, rows
        )
        kept = np.flatnonzero(is_kept)
        y, numbers = y[kept], numbers.take(kept)
        return known[kept], numbers.target(y), numbers

    def rows(self) -> LabelledRows:
        """The labels of all the rows that count. Their table has only the columns of any strata."""
        sheet, target = self._reader.sheet, listed(self._roles.targets)
        if not self._parts:
            raise ValueError(f"no row has a {target} to measure the model on")
        if left_out := self._reader.n_rows - self._n_kept:
            zero = "".join(
                f", or a zero {role}" for role in ("exposure", "weight") if role in self._roles.numbers
            )
            sheet.note(f"Left out {plural(left_out, 'row')} with no {target}{zero}.")
        whole: dict[str, Any] = {
            key: x if x is None else np.concatenate([part[key] for part in self._parts])
            for key, x in self._parts[0].items()
        }
        groups, told = whole["groups"], list[str]()
        if self._roles.group:
            groups = read_groups(
                groups, self._roles.group, self._roles.group_pattern, whole["rows"], told, fewest=1
            )
        if self._roles.event and not whole["y"]["event"].any():
            raise ValueError(
                f"there are no events in {self._roles.event.name!r}; --event COLUMN=VALUE names their value"
            )
        strata = {name: np.concatenate(cells) for name, cells in self._strata.items()}
        rows = LabelledRows.of(
            strata or np.empty((self._n_kept, 0)), whole["y"], whole["weights"], groups, whole["offset"]
        )
        predictor = self._predictor
        if predictor.classes is not None and (unknown := rows.y[rows.coded(predictor).y < 0].tolist()):
            names = listed(map(repr, sorted(set(unknown))), 5)
            told.append(f"An unknown class counts as an error, in {plural(len(unknown), 'row')}: {names}.")
        for line in told:
            sheet.note(line)
        return rows


class _Sample:
    """A uniform sample of the rows so far: those with the lowest random keys."""

    def __init__(self, size: int) -> None:
        self._size, self._rng, self._n_seen = size, np.random.default_rng(0), 0
        self._keys, self._places = np.empty(0), np.empty(0, np.int64)
        self._columns: dict[str, Any] = {}
        self._zoned: set[str] = set()

    def add(self, table: Table) -> None:
        keys = np.append(self._keys, self._rng.random(n := table.shape[0]))
        chosen = np.sort(np.argsort(keys)[: self._size])
        self._keys, self._places = keys[chosen], np.append(self._places, self._n_seen + np.arange(n))[chosen]
        self._n_seen += n
        for j, name in enumerate(table.names or ()):
            cells = table.raw(j)
            self._columns[name] = np.concatenate([self._columns.get(name, cells[:0]), cells])[chosen]
            self._zoned |= {name} if table.source(j).is_zoned else set()

    def of(self, rows: LabelledRows) -> LabelledRows:
        """The sample with its labels, which `rows` has for all the rows."""
        sources = {name: Source(name, x, is_zoned=name in self._zoned) for name, x in self._columns.items()}
        return replace(rows.take(self._places), table=Table(sources))


def _optional(sheet: Sheet, role: str, given: str | None, remembered: str | None) -> str | None:
    """The column that the option names or, if the file has it, the one that `fit` was given."""
    if given is not None:
        return sheet.find(given)
    if remembered is not None and sheet.match(remembered) is None:
        sheet.note(
            f"It has no column {remembered!r}, which was the {role} in training; --{role} names another."
        )
    return remembered and sheet.match(remembered)
