"""Whether time orders a table's rows, and splits that test on later rows than they train on."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from normnet.cli.options import FileOptions
from normnet.model import cells
from normnet.model.typer.guessing import infer_kind
from normnet.model.typer.parsing import CONVENTIONS, RARE_CONVENTIONS, parse
from normnet.model.typer.sources import Source

_FEWEST_TIMES = 3  # one each to train, validate and test on
_DATE_NAME = re.compile(r"(?<![a-z])(date|datetime|timestamp)(?![a-z])", re.IGNORECASE)
_IN_ORDER = 0.9  # of the steps between rows; the rest allow for late entries, or a series per shop
_CORRELATION = 0.95  # between a row's place and its time's rank, which also shows an order


class Timeline(NamedTuple):
    name: str
    times: np.ndarray  # each row's, as a number; -inf for a gap, so that such a row is only trained on
    is_named: bool  # by --time


def find_timeline(
    columns: Mapping[str, Source], named: str | None, options: FileOptions, has_groups: bool
) -> Timeline | None:
    """The `named` column, or the first date column that orders the rows."""
    for name in columns if named is None else [named]:
        for times in _readings(columns[name], options, named is not None):
            known = times[~np.isnan(times)]
            if len(np.unique(known)) >= _FEWEST_TIMES and (
                named or _is_ordered(known, len(times), has_groups)
            ):
                return Timeline(name, np.where(np.isnan(times), -np.inf, times), named is not None)
    if named is not None:
        raise ValueError(
            f"--time {named!r} must hold dates or numbers, and at least {_FEWEST_TIMES} different"
        )
    return None


def _readings(source: Source, options: FileOptions, takes_numbers: bool) -> Iterator[np.ndarray]:
    """The column's times. Text such as 01/02/2024 gives each way to read it."""
    if source.typed is not None and source.typed.dtype.kind == "M":
        yield cells.as_seconds(source.typed)
        return
    source = replace(source, is_categorical=False)  # labels such as Mar-2018 order the rows too
    kind = infer_kind(source, gaps=options.missing, mixing="none")
    if kind == "category":
        return
    conventions = (*CONVENTIONS[kind], *RARE_CONVENTIONS[kind])
    for convention in [options.dates] if options.dates and kind == "date" else conventions:
        parsed = parse(source, kind, convention, options.missing, None)
        if parsed and (kind == "date" or takes_numbers or _is_numbered_date(source.name, parsed.values)):
            yield parsed.values


def _is_numbered_date(name: str, numbers: np.ndarray) -> bool:
    """Whether numbers stand for dates, by the column's name or by looking like 20240131."""
    if _DATE_NAME.search(name):
        return True
    known = numbers[~np.isnan(numbers)]
    if not len(known) or known.min() < 1900_01_01 or known.max() > 2100_12_31:
        return False
    return bool(np.isin(known % 100, range(1, 32)).all() and np.isin(known // 100 % 100, range(1, 13)).all())


def _is_ordered(known: np.ndarray, n_rows: int, has_groups: bool) -> bool:
    if 2 * len(known) < n_rows:
        return False
    steps = np.sign(np.diff(known))
    runs_one_way = np.abs(steps.sum()) / np.count_nonzero(steps)
    # Visits sorted within each patient say nothing of time, where whole patients are held out.
    if runs_one_way == 1 or (runs_one_way >= 2 * _IN_ORDER - 1 and not has_groups):
        return True
    ranks = np.searchsorted(np.sort(known), known)
    return bool(abs(np.corrcoef(ranks, np.arange(len(known)))[0, 1]) >= _CORRELATION)


def forward_splits(
    times: np.ndarray, groups: Any, starts: list[float]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Pairs of earlier rows and the rows that follow them, cut where these shares of the rows have passed.

    Rows of one time stay together. A group that goes on past a cut is left out of the earlier rows, unless
    most rows would go with it, as when every shop trades throughout.
    """
    moments, counts = np.unique(times, return_counts=True)
    if len(moments) < 2:
        return []
    passed = counts.cumsum()[:-1] / len(times)
    cuts = np.unique([moments[1 + np.abs(passed - share).argmin()] for share in starts])
    codes = None if groups is None else cells.distinct(groups)[1]
    splits = []
    for start, end in pairwise([*cuts, np.inf]):
        earlier, later = np.flatnonzero(times < start), np.flatnonzero((times >= start) & (times < end))
        if codes is not None:
            apart = earlier[~np.isin(codes[earlier], codes[later])]
            earlier = apart if 2 * len(apart) > len(earlier) and np.ptp(codes[apart]) else earlier
        splits.append((earlier, later))
    return splits
