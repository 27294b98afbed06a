"""Which rows belong together, by a column of labels."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from normnet.cli import terminal
from normnet.model import cells
from normnet.model.typer.labels import label_key
from normnet.model.typer.sources import Source
from normnet.wording import plural

_FEWEST = 10  # subjects that a pattern of names must show; half as many groups are enough to fit on
_STEM = r"^(.+)[-_./#][^-_./#]+$"  # takes "309" from "309_1", the first measurement of subject 309


def suspected_groups(categories: Mapping[str, Source]) -> list[str]:
    """A sentence for each column that looks like the names of repeated measurements."""
    return [
        f"{name} looks like repeated measurements of {len(set(stems))} subjects, which gives the "
        f"target away to a test that splits them. If so, pass {terminal.option('--group', [name])}."
        for name, source in categories.items()
        if len(source.distinct[0]) > len(source) and (stems := _stems(source.distinct[0][:-1])) is not None
    ]


def read_groups(
    labels: np.ndarray,
    name: str,
    pattern: str | None,
    rows: np.ndarray,
    notes: list[str],
    fewest: int = _FEWEST // 2,
) -> np.ndarray:
    """Each row's group, from the column's labels. `rows` are the rows' numbers in the file."""
    how, is_gap = "", np.equal(labels, np.array(None))
    if is_gap.any():
        raise ValueError(f"row {rows[is_gap.argmax()]}, column {name!r}: every row needs its group")
    if pattern is not None:
        labels = _parts(labels, pattern, name, rows)
    elif (stems := _stems(labels)) is not None:
        how = f" Every {name} is different, so its stem names the group: {stems[0]!r} for {labels[0]!r}."
        labels = stems
    different, codes = cells.distinct(labels)
    spelt: dict[str, str] = {}  # P7 and p7 are one patient
    labels = np.array([spelt.setdefault(label_key(label), label) for label in different], object)[codes]
    count = len(spelt)
    if count < fewest:
        raise ValueError(f"column {name!r} makes {plural(count, 'group')}; it takes at least {fewest}")
    if count == len(labels):
        how = " Each is one row, so --group changes nothing; --group-pattern takes a part of the name."
    notes.append(f"Rows are kept together in {count:,} groups by {name}.{how}")
    return labels


def _stems(labels: Sequence[Any] | np.ndarray) -> np.ndarray | None:
    """Return each label without its ending, if all differ only by an ending that counts repeats."""
    if len(set(labels)) < len(labels):
        return None
    matches = [re.match(_STEM, label if isinstance(label, str) else "") for label in labels]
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
