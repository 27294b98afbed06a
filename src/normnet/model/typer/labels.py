"""Which spellings are one label: learning a category's levels, and matching new cells to them."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np

from normnet.model import cells
from normnet.model.typer.sources import Source
from normnet.model.typer.spellings import GAPS, fold, respace

UNSEEN = -1.0  # the value of a category that is not among a column's levels
MAX_LEVELS = 100_000  # the commonest are kept; the rest count as unseen

_WHOLE = re.compile(r"(-?)0*(\d+?)(?:\.0+|,00?)?")
_FRACTION = re.compile(r"-?\d{1,9}(?:\.\d+|,\d\d?|,\d{4,})|-?\d(?:\.\d+)?e-\d\d")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_NO_AND_YES = ({"0", "1"}, {"n", "y"})  # as keys, which sort in that order
# Curly quotes and dashes become plain, and soft hyphens, zero-width spaces and direction marks go.
TYPOGRAPHY = str.maketrans(
    "\u2018\u2019\u201c\u201d\u2010\u2011\u2013\u2014\u2212",
    "''\"\"-----",
    "\u00ad\u200b\u200e\u200f\u2060\ufeff",
)
_TESTED_ROWS = 5  # a rarer spelling is too rare to show that it means something else
_FALSE_SPLIT = 0.002  # about the chance of keeping apart spellings that mean the same


def label_of(cell: Any) -> str:
    """A cell's text as a label, which is empty for a gap."""
    if isinstance(cell, np.timedelta64 | timedelta) and not cells.is_missing(cell):
        cell = timedelta(seconds=cells.duration(cell))  # each library prints it its own way
    if isinstance(cell, bytes):
        cell = cell.decode(errors="backslashreplace")
    return cell if isinstance(cell, str) else cells.label(cell) or ""


def label_key(label: str) -> str:
    """What all spellings of a label share. 1, 1.0, 01 and true agree, as does a date at any resolution."""
    text = fold(label if label.isascii() else normalize("NFKC", label.translate(TYPOGRAPHY)))
    if text[:1] not in "-0123456789":
        return _TRUTH.get(text, text)
    if whole := _WHOLE.fullmatch(text):
        return whole[1] + whole[2]
    if _FRACTION.fullmatch(text) and abs(value := float(text.replace(",", "."))) < 1e5:
        return str(np.float32(value))
    if _ISO_DATE.match(text):
        with suppress(ValueError):
            return f"\0{cells.seconds(text.upper())}"
    return text


class Matcher:
    """Finds a cell's index among the levels: as it is spelt, or else as the one level that it resembles."""

    def __init__(self, levels: Sequence[str], gaps: Collection[str]) -> None:
        self._levels, self._gaps = levels, {*GAPS, *gaps}
        self._codes = dict(zip(levels, map(float, range(len(levels))), strict=True))

    @cached_property
    def _loose(self) -> list[tuple[Any, dict[str, float]]]:
        tables = []
        for key in (respace, fold, label_key):
            codes: dict[str, float] = {}
            for code, text in enumerate(map(key, self._levels)):
                codes[text] = UNSEEN if text in codes else code  # as with AA and Aa, spelling matters
            tables.append((key, codes))
        return tables

    def codes(self, different: list[Any]) -> np.ndarray:
        """Each cell's index, UNSEEN, or NaN for a gap."""
        known = self._codes
        return np.array([known[cell] if cell in known else self._code(cell) for cell in different])

    def _code(self, cell: Any) -> float:
        label = label_of(cell)
        if label in self._codes:
            return self._codes[label]
        if respace(label) in self._gaps:
            return self._loose[0][1].get(respace(label), np.nan)
        for key, codes in self._loose if self._levels else ():
            if (code := codes.get(key(label))) is not None:
                return code
        return UNSEEN


def learn_levels(
    source: Source, counts: np.ndarray, gaps: Collection[str], y: np.ndarray | None
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The labels that occur at least twice, each in its commonest spelling, and their other spellings.

    Row i counts `counts[i]` times. Spellings of one label stay apart if the target `y` differs between them,
    or if the column has no other label. A label seen once could only memorise its row, so an ID column has
    no levels. An ordered type keeps all its labels, in their order, since each borrows from its neighbours.
    """
    if declared := _declared_order(source, gaps):
        return declared, ()
    labels = list(map(label_of, source.distinct[0]))
    totals = source.totals(counts)
    used, spaced, keys = np.flatnonzero(totals), list(map(respace, labels)), list(map(label_key, labels))
    gaps = {"", *gaps} if source.is_categorical else _gap_words(spaced, totals) | set(gaps)
    totals[np.fromiter(map(gaps.__contains__, spaced), bool, len(spaced))] = 0
    spelling = np.arange(len(labels))  # for each different cell, the one whose spelling it takes

    def merge(alike: list[list[int]], is_tested: bool = True) -> None:
        """Give each set's rows to its first cell, unless the target tells the set's cells apart."""
        if is_tested and alike and y is not None:
            alike = _with_one_target(alike, spelling[source.distinct[1]], counts, y)
        for first, *others in alike:
            totals[first], totals[others] = totals[first] + totals[others].sum(), 0
            spelling[others] = first
        spelling[:] = spelling[spelling]  # cells that had taken one of the others' spellings follow it

    merge(_alike(labels, totals, labels), is_tested=False)  # cells of different types, such as 1 and "1"
    merge(_alike(spaced, totals, labels))
    alike = _alike(keys, totals, labels)
    # Spellings stay apart if merging them would leave the column with only one label.
    if [len(members) for members in alike] != [np.count_nonzero(totals)]:
        merge(alike)
    common = sorted(np.flatnonzero(totals >= 2 - 1e-9).tolist(), key=labels.__getitem__)
    for answers in (common, np.flatnonzero(totals).tolist()):  # yes is a level even if it is seen once
        if common and len(answers) == 2 and {keys[i] for i in answers} in _NO_AND_YES:
            common = sorted(answers, key=keys.__getitem__)
    if len(common) > MAX_LEVELS:
        common = [common[i] for i in np.sort(np.argsort(-totals[common], kind="stable")[:MAX_LEVELS])]
    levels, known = tuple(str(labels[i]) for i in common), {keys[i] for i in common}
    spellings = {str(labels[i]) for i in used.tolist() if keys[i] in known or spaced[i] in gaps}
    return levels, tuple(sorted(spellings.difference(levels, gaps)))


def is_ordered(source: Source, levels: Sequence[str], gaps: Collection[str]) -> bool:
    """Whether the levels that `learn_levels` found run from low to high."""
    is_answer = len(levels) == 2 and set(map(label_key, levels)) in _NO_AND_YES
    return is_answer or bool(_declared_order(source, gaps))


def _declared_order(source: Source, gaps: Collection[str]) -> tuple[str, ...]:
    """The labels of an ordered type, and none for any other."""
    if not source.is_ordered or source.coded is None or len(source.coded[0]) > MAX_LEVELS:
        return ()
    return tuple(dict.fromkeys(x for x in map(label_of, source.coded[0]) if respace(x) not in {"", *gaps}))


def _gap_words(labels: list[str], totals: np.ndarray) -> set[str]:
    """The usual words for a gap. Among two-letter codes whose gaps are blank, NA is a code."""
    if "NA" in labels:
        present = {label for label, total in zip(labels, totals, strict=True) if total}
        if "" in present and len(present) > 3 and all(re.fullmatch("([A-Z]{2})?", x) for x in present):
            return {""}
    return set(GAPS)


def _alike(keys: list[str], totals: np.ndarray, labels: list[str]) -> list[list[int]]:
    """The sets of two or more cells in use that share a key, the commonest of each first."""
    if len(set(keys)) == len(keys):
        return []
    members = defaultdict(list)
    for i in np.flatnonzero(totals).tolist():
        members[keys[i]].append(i)
    return [sorted(x, key=lambda i: (-totals[i], labels[i])) for x in members.values() if len(x) > 1]


def _with_one_target(
    alike: list[list[int]], spelling: np.ndarray, counts: np.ndarray, y: np.ndarray
) -> list[list[int]]:
    """Return the sets of spellings between which a chi-squared test finds no difference in the target."""
    from scipy.special import chdtrc

    tests = np.zeros((len(alike), 2))
    for output in y.reshape(len(y), -1).T:
        values = np.unique(output[counts > 0])
        edges = values[1:] if len(values) <= 12 else np.quantile(values, [0.25, 0.5, 0.75])
        observed = np.zeros((spelling.max() + 1, len(edges) + 1))
        np.add.at(observed, (spelling, np.searchsorted(edges, output, side="right")), counts)
        tests += [_dependence(observed[members]) for members in alike]
    statistics, freedom = tests.T
    same = chdtrc(freedom.clip(1), statistics) > _FALSE_SPLIT / len(alike)
    # Many small differences together show a column of case-sensitive codes.
    if chdtrc(max(freedom[same].sum(), 1), statistics[same].sum()) < _FALSE_SPLIT:
        return []
    return [members for members, is_same in zip(alike, same, strict=True) if is_same]


def _dependence(observed: np.ndarray) -> tuple[float, int]:
    """A contingency table's test statistic and its degrees of freedom."""
    observed = observed[observed.sum(axis=1) >= _TESTED_ROWS]
    observed = observed[:, observed.any(axis=0)]
    if min(observed.shape) < 2:
        return 0.0, 0
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
    pearson = ((observed - expected) ** 2 / expected).sum()
    likelihood = 2 * (observed * np.log(np.where(observed > 0, observed / expected, 1))).sum()
    # Each overstates the evidence in a different kind of sparse table.
    return min(pearson, likelihood), (observed.shape[0] - 1) * (observed.shape[1] - 1)
