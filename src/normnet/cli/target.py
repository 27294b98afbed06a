"""A file's target, as numbers or as classes."""

import re
from collections import Counter

import numpy as np

from normnet.cli.files import Sheet
from normnet.cli.roles import labels_of
from normnet.model import Column, cells
from normnet.model.typer.sources import Source
from normnet.model.typer.spellings import BOOLEAN, fold
from normnet.wording import listed, plural

FEWEST_ROWS = 10  # with fewer, nothing is left to tune and test on


def read_target(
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
    if len(y) < FEWEST_ROWS:
        raise ValueError(f"only {plural(len(y), 'row')} with a {name!r}; it takes at least {FEWEST_ROWS}")
    if (y == y[0]).all():
        raise ValueError(f"the target {name!r} is {cells.label(y[0])!r} in every row: nothing can be learnt")
    if task == "regression" and y.dtype.kind == "O":
        raise ValueError(f"a regression needs numbers, but the target {name!r} holds text such as {y[0]!r}")
    is_boolean = column.unit == BOOLEAN or (raw.typed is not None and isinstance(raw.cell(known[0]), bool))
    if is_boolean and task is None:  # predictions spell the classes as the file does
        words = [str(raw.cell(known[np.argmax(y == value)])) for value in (0, 1)]
        y = np.array(words, object)[y.astype(int)]
    return y, known


def as_classes(y: np.ndarray, target: str) -> np.ndarray:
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
