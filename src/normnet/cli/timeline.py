"""Whether time orders a table's rows, and splits that test on later rows than they train on."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from normnet.cli.options import FileOptions
from normnet.model import cells
from normnet.model.typer.guessing import infer_kind
from normnet.model.typer.parsing import CONVENTIONS, RARE_CONVENTIONS, parse
from normnet.model.typer.sources import Source
from normnet.model.typer.spellings import fold

_FEWEST_TIMES = 3  # one each to train, validate and test on
_FEWEST_UNITS = 2  # rows at each time of a panel, on average
_CHANCE_PAIRS = 15.0  # of rows with the same unit and time, that chance must predict before their lack counts
_RARER = 10.0  # times fewer such pairs than chance predicts make a panel
_DATE_WORDS = {"date", "datetime", "timestamp"}  # numbers under such a name are dates
# Under these names, only Unix times and a spreadsheet's serial days are dates.
_TIME_WORDS = {"time", "ts", "epoch", "unix", "created", "at", "day", "week", "month", "period"}
_MONTHS_IN = {"month": 1, "quarter": 3}
_DIGIT_FORMATS = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
# The share of the steps between rows that must go one way. The rest allow for late entries, or for a separate
# series for each shop.
_IN_ORDER = 0.9
_CLEARLY = 4.0  # in a long table a smaller share will do, if it exceeds this many times 1 / sqrt(steps)
_SHORT_SERIES = 0.25  # the least excess of one direction; series of three times each have 1/3
# A correlation this high between the row number and the time's rank also shows an order.
_CORRELATION = 0.95


class Timeline(NamedTuple):
    name: str
    times: np.ndarray  # each row's, as a number; -inf for a gap, so that such a row is only trained on
    is_named: bool  # whether --time named the column


def find_timeline(
    columns: Mapping[str, Source], named: str | None, options: FileOptions, has_groups: bool
) -> Timeline | None:
    """The `named` column, or the first date column that orders the rows or makes them a panel."""
    columns = {**columns, **_year_and_month(columns)}
    for name in columns if named is None else [named]:
        for times in _readings(columns[name], options, named is not None):
            known = times[~np.isnan(times)]
            if len(np.unique(known)) < _FEWEST_TIMES:
                continue
            is_ordered = not _is_years(name, known) and _is_ordered(known, len(times), has_groups)
            if named or is_ordered or _is_panel(times, columns):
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
    kind = "date" if infer_kind(source, gaps=options.missing, mixing="none") == "date" else "number"
    conventions = [*CONVENTIONS[kind], *RARE_CONVENTIONS[kind]]
    if options.dates and kind == "date":
        conventions.insert(0, options.dates)
    fitting = [parsed for x in conventions if (parsed := parse(source, kind, x, options.missing, None))]
    if kind == "date" and not fitting:  # a dropped column's stray cells must not hide the order of the rest
        tried = filter(None, (parse(source, kind, x, options.missing, None, True) for x in conventions))
        fitting = [min(tried, key=lambda parsed: np.isnan(parsed.values).sum())]
    for parsed in fitting:
        if kind == "date" or takes_numbers or _is_numbered_date(source.name, parsed.values):
            yield parsed.values


def _is_years(name: str, known: np.ndarray) -> bool:
    """Whether these are years. A table may well be sorted by a year of birth, so only a panel's count."""
    is_named = re.search("year|yr", name.lower())
    return bool(is_named and 1800 <= known.min() <= known.max() <= 2100 and not (known % 1).any())


def _is_panel(times: np.ndarray, columns: Mapping[str, Source]) -> bool:
    """Whether units recur over time, but hardly ever at the same time, in any order of rows.

    One column may name the units, or all the text columns together, as a shop and a product do.
    """
    moments, moment = np.unique(times, return_inverse=True)
    if len(times) < _FEWEST_UNITS * len(moments):
        return False
    units = {name: source.distinct[1].astype(np.int64) for name, source in columns.items()}
    joint = 0 * moment
    for name, source in columns.items():
        if source.typed is None and _n_pairs(units[name] * len(moments) + moment) < _n_pairs(units[name]):
            joint = np.unique(units[name] * len(times) + joint, return_inverse=True)[1]
    share = _n_pairs(moment) / _n_pairs(0 * moment)
    return any(
        share * _n_pairs(unit) >= max(_CHANCE_PAIRS, _RARER * _n_pairs(unit * len(moments) + moment))
        for unit in (*units.values(), joint)
    )


def _n_pairs(keys: np.ndarray) -> float:
    counts = np.unique(keys, return_counts=True)[1]
    return float(counts @ (counts - 1)) / 2


def _is_numbered_date(name: str, numbers: np.ndarray) -> bool:
    """Whether numbers stand for dates, by the column's name or by looking like 20240131 or 202401."""
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
    known = numbers[~np.isnan(numbers)]
    if not len(known):
        return False
    is_serial = 25_569 <= known.min() <= known.max() <= 62_093  # the years 1970 to 2069
    if (
        _is_years(name, known)
        or words & _DATE_WORDS
        or (words & _TIME_WORDS and (is_serial or known.min() > 1e8))
    ):
        return True
    try:
        texts = [f"{x:.15g}" for x in known[:: len(known) // 200 + 1]]
        years = [datetime.strptime(x, _DIGIT_FORMATS[len(x)]).year for x in texts]
    except (KeyError, ValueError):
        return False
    return min(years) >= 1900 and max(years) <= 2100


def _year_and_month(columns: Mapping[str, Source]) -> dict[str, Source]:
    """The dates that a column of years makes with one of months or quarters, if the table has both."""
    names = {fold(name): name for name, source in columns.items() if source.typed is not None}
    part = next((x for x in _MONTHS_IN if x in names), None)
    if "year" not in names or part is None:
        return {}
    year, place = (np.asarray(columns[names[x]].typed, float) for x in ("year", part))
    months = (12 * (year - 1970) + _MONTHS_IN[part] * (place - 1)).astype("datetime64[M]")
    return {f"{names['year']} and {names[part]}": Source("", months.astype("datetime64[s]"))}


def _is_ordered(known: np.ndarray, n_rows: int, has_groups: bool) -> bool:
    if 2 * len(known) < n_rows:
        return False
    steps = np.sign(np.diff(known))
    runs_one_way = np.abs(steps.sum()) / np.count_nonzero(steps)
    # Visits sorted within each patient say nothing of time, where whole patients are held out.
    least = np.clip(_CLEARLY / np.sqrt(np.count_nonzero(steps)), _SHORT_SERIES, 2 * _IN_ORDER - 1)
    if runs_one_way == 1 or (runs_one_way >= least and not has_groups):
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
