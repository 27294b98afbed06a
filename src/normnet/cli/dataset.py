"""A file's rows, ready to learn from: typed columns, the target and its task, and the groups."""

import re
from collections import Counter
from dataclasses import dataclass
from math import isclose
from pathlib import Path
from typing import Any

import numpy as np

import normnet
from normnet.cli import terminal
from normnet.cli.files import Block, ColumnReader, Spelling, open_sheet
from normnet.cli.files.spellings import BOOLEAN
from normnet.cli.options import FileOptions, Roles
from normnet.cli.paths import reading
from normnet.model import Table, cells
from normnet.report.evaluation import Rows
from normnet.report.words import listed, plural

_MOST_CODES = 10  # a target with no more whole numbers than this is taken for classes
_FEWEST = 10  # rows or groups: with fewer, nothing is left to tune and test on
_ROUNDING = 1e-4  # how far a printed total may be from the sum of its printed parts
_STEM = r"^(.+)[-_./#][^-_./#]+$"  # of "309_1", a mouse's first measurement, it takes "309"


class _TypedTable(Table):
    """Columns whose kinds are settled: text is a category, whatever it looks like."""

    def declares_category(self, j: int) -> bool:
        return self.raw(j).dtype.kind == "O"


@dataclass(frozen=True)
class Dataset:
    columns: dict[str, np.ndarray]
    target: str
    y: np.ndarray
    groups: np.ndarray | None
    task: str
    spelling: Spelling
    notes: list[str]  # how it was read, in sentences

    def rows(self, which: np.ndarray | slice = np.s_[:]) -> Rows:
        table = _TypedTable({name: values[which] for name, values in self.columns.items()})
        return Rows(table, self.y[which], None if self.groups is None else self.groups[which])

    @property
    def units(self) -> np.ndarray:
        """Each row's index among the things that were drawn independently: groups, or else rows."""
        return np.arange(len(self.y)) if self.groups is None else cells.distinct(self.groups)[1]

    def estimator(self, params: dict[str, Any]) -> Any:
        return (normnet.NormNetRegressor if self.task == "regression" else normnet.NormNetClassifier)(
            **params
        )


def load(path: Path, options: FileOptions, roles: Roles) -> Dataset:
    notes: list[str] = []
    with reading(path, notes) as file, terminal.working(f"Reading {path}"):
        sheet = open_sheet(
            file, options, list(filter(None, [roles.target, roles.group, *roles.drop])), notes.append
        )
        target, group = sheet.find(roles.target), roles.group and sheet.find(roles.group)
        dropped = {*sheet.find_all(roles.drop), group}
        if target in dropped:
            raise ValueError(f"the target {target!r} cannot also be dropped or be the group")
        inputs = [name for name in sheet.names if name not in dropped and name != target]
        if not inputs:
            raise ValueError(f"it has no column to predict {target!r} from")
        labels = set(sheet.find_all(roles.categories))
        if roles.task == "classification":
            labels.add(target)
        block = sheet.whole([target, *inputs, *filter(None, [group])])
        reader = ColumnReader(sheet, options)
        columns = reader.infer(block, {*labels, group})
        y = columns.pop(target)
        known = ~_is_gap(y)
        if not known.all():
            notes.append(f"Left out {plural(int((~known).sum()), 'row')} with no {target}.")
            columns = {name: values[known] for name, values in columns.items()}
        found: list[str] = []
        y, task = _target(target, y[known], _Source(block, known, reader.spelling()), roles.task, found)
        groups = _groups(columns, group, roles.group_pattern, block.rows[known], found)
    opening = f"Read {plural(len(y), 'row')} and {plural(len(columns), 'column')} to predict {target} from."
    return Dataset(
        columns, target, y, groups, task, reader.spelling(), [opening, *notes, *_kinds(columns), *found]
    )


def _is_gap(values: np.ndarray) -> np.ndarray:
    return np.array([cell is None for cell in values]) if values.dtype.kind == "O" else np.isnan(values)


def _kinds(columns: dict[str, np.ndarray]) -> list[str]:
    names = {
        "Read as categories": [name for name, values in columns.items() if values.dtype.kind == "O"],
        "Read as dates": [name for name, values in columns.items() if values.dtype.kind == "M"],
        "Empty in every row": [name for name, values in columns.items() if _is_gap(values).all()],
    }
    return [f"{heading}: {listed(names[heading])}." for heading in names if names[heading]]


@dataclass(frozen=True)
class _Source:
    """Where the rows with a target came from."""

    block: Block
    known: np.ndarray
    spelling: Spelling


def _target(
    name: str, y: np.ndarray, source: _Source, task: str | None, notes: list[str]
) -> tuple[np.ndarray, str]:
    if len(y) < _FEWEST:
        raise ValueError(f"only {plural(len(y), 'row')} with a {name!r}; it takes at least {_FEWEST}")
    if y.dtype.kind == "M":
        raise ValueError(
            f"the target {name!r} holds dates; predict a number instead, such as a count of days"
        )
    different, codes = cells.distinct(y)
    if len(different) < 2:
        raise ValueError(
            f"the target {name!r} is {cells.label(y[0])!r} in every row, so there is nothing to learn"
        )
    is_text = y.dtype.kind == "O"
    is_whole = not is_text and bool((y == np.round(y)).all())
    is_codes = len(different) == 2 or (is_whole and len(different) <= min(_MOST_CODES, len(y) // 3))
    chosen = task or ("classification" if is_text or is_codes else "regression")
    why = (
        ""
        if task or is_text
        else f", since the target takes {len(different):,} values (--task overrides that)"
    )
    if chosen == "regression":
        if is_text:
            raise ValueError(
                f"a regression needs numbers, but the target {name!r} holds text such as {y[0]!r}"
            )
        _refuse_totals(name, y, source.block.rows[source.known])
        notes.append(f"Task: regression{why}.")
        return y, chosen
    if 2 * len(different) > len(y):
        raise ValueError(
            f"the target {name!r} has {len(different):,} classes in {len(y):,} rows, too many to learn"
        )
    classes = _classes(name, different, codes, source)
    notes.append(f"Task: classification into {listed(map(str, sorted(classes)))}{why}.")
    return classes[codes], chosen


def _classes(name: str, different: list[Any], codes: np.ndarray, source: _Source) -> np.ndarray:
    """Each different target as predictions should spell it."""
    labels = [cells.label(value) or "" for value in different]
    if source.spelling.units.get(name) == BOOLEAN or str(source.block.cells[name].type) == "bool":
        first_rows = np.flatnonzero(source.known)[np.unique(codes, return_index=True)[1]]
        labels = [str(cell) for cell in source.block.cells[name].take(first_rows).to_pylist()]
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", label) for label in labels):
        return np.array(labels).astype(np.int64)
    return np.array(labels, object)


def _refuse_totals(name: str, y: np.ndarray, rows: np.ndarray) -> None:
    is_total = abs(y[-1]) > 3 * np.abs(y[:-1]).max() and isclose(y[-1], y[:-1].sum(), rel_tol=_ROUNDING)
    if totals := list(map(str, rows[[-1] if is_total else _subtotals(y)])):
        raise ValueError(
            f"row {totals[0]} looks like the total of {name!r} in the rows above it; "
            f"to leave totals out, add {terminal.option('--skip-row', totals)}"
        )


def _subtotals(y: np.ndarray) -> list[int]:
    """Where runs end with their sum, if y is nothing but such runs, and not one run repeated."""
    ends, running, largest = [], 0.0, 0.0
    for i, value in enumerate(y.tolist()):
        if abs(value) > largest and isclose(value, running, rel_tol=_ROUNDING):
            ends.append(i)
            running = largest = 0.0
        else:
            running, largest = running + value, max(largest, abs(value))
    return ends if len(set(y[ends])) > 1 and ends[-1] == len(y) - 1 else []


def _groups(
    columns: dict[str, np.ndarray], name: str | None, pattern: str | None, rows: np.ndarray, notes: list[str]
) -> np.ndarray | None:
    """Takes the group's column out of `columns`. Without one, points out a column that looks like it."""
    if not name:
        if pattern is not None:
            raise ValueError("--group-pattern needs --group")
        notes.extend(
            f"{column} looks like repeated measurements of {len(set(stems))} subjects, which gives the "
            f"target away to a test that splits them. If so, pass {terminal.option('--group', [column])}."
            for column, values in columns.items()
            if (stems := _stems(values)) is not None
        )
        return None
    labels, how = columns.pop(name), ""
    if _is_gap(labels).any():
        raise ValueError(f"row {rows[_is_gap(labels).argmax()]}, column {name!r}: every row needs its group")
    if pattern is not None:
        labels = _parts(labels, pattern, name, rows)
    elif (stems := _stems(labels)) is not None:
        how = f" Every {name} is different, so its stem names the group: {stems[0]!r} for {labels[0]!r}."
        labels = stems
    count = len(set(labels))
    if count < _FEWEST // 2:
        raise ValueError(f"column {name!r} makes {plural(count, 'group')}; it takes at least {_FEWEST // 2}")
    if count == len(labels):
        how = " Each is one row, so --group changes nothing; --group-pattern takes a part of the name."
    notes.append(f"Rows are kept together in {count:,} groups by {name}.{how}")
    return labels


def _stems(labels: np.ndarray) -> np.ndarray | None:
    """For labels that all differ, but only in a last part that counts the repeats: the rest of each."""
    if labels.dtype.kind != "O" or len(set(labels)) < len(labels):
        return None
    matches = [re.match(_STEM, label or "") for label in labels]
    stems = [match[1] for match in matches if match]
    if len(stems) < len(labels) or not _FEWEST <= len(set(stems)) <= len(labels) / 1.5:
        return None
    endings = Counter(label[len(stem) :] for label, stem in zip(labels, stems, strict=True))
    return np.array(stems, object) if 2 * max(endings.values()) >= len(set(stems)) else None


def _parts(labels: np.ndarray, pattern: str, name: str, rows: np.ndarray) -> np.ndarray:
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise ValueError(f"--group-pattern {pattern!r} is not a regular expression: {error}") from None
    parts = [match and match[min(1, compiled.groups)] for match in map(compiled.search, labels)]
    if not all(parts):
        i = [bool(part) for part in parts].index(False)
        raise ValueError(f"row {rows[i]}, column {name!r}: {labels[i]!r} does not match --group-pattern")
    return np.array(parts, object)
