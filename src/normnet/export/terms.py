"""A weighted sum of a predictor's inputs, as terms in its columns' own names and units."""

import keyword
import math
import re
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from normnet.model import Column, Features

_DAY = 86_400.0
_FAR = 1e4  # a centre this many spreads from zero stays in its term, or the constant would be unreadable
_ROUNDING = 1e-7  # relative to a column's weights, a smaller coefficient is a rounding error
_OWN_NAMES = re.compile(
    r"[hs]\d+(_\d+)?|(y|offset)\d*|score|log_odds|P|clip|days|has|missing|exp|tanh|(leaky_)?relu"
)


class Term(NamedTuple):
    """coefficient * (the value of `text` - center). That value varies by about `spread`."""

    coefficient: float
    text: str
    center: float = 0.0
    spread: float = 1.0


class ColumnTerms:
    """One column's part in several sums, in which each slope of a number and each level stands once.

    `features` are the column's inputs, and `weights` (sums, inputs) their weights in each sum.

    Attributes
    ----------
    terms : list of list of Term
        For each sum, the column's terms.
    constants : ndarray
        For each sum, what the column adds where every term is at its centre.
    notes : list of str
        The limits of the column's numbers, and what stands in for a gap.
    """

    def __init__(self, column: Column, features: Features, weights: np.ndarray, digits: int) -> None:
        self._column, self._name, self._digits = column, quoted_name(column.name), digits
        self.terms: list[list[Term]] = [[] for _ in weights]
        self.notes: list[str] = []
        self._least = _ROUNDING * np.abs(weights).max(axis=1)
        self.constants = weights @ _inputs_at(features, [-1.0 if column.kind == "category" else 0.0])[0]
        if column.word:
            has_word = weights @ _inputs_at(features, [1.0])[0]
            self._add(has_word - self.constants, f"has({quoted_name(column.parent)}, {column.word!r})")
            return
        if column.kind == "category":
            self._add_levels(features, weights)
        else:
            self._add_curves(features, weights)
        self._add(weights @ features.fill - self.constants, f"missing({self._name})")

    def _add(self, coefficients: np.ndarray, text: str) -> None:
        for k in np.flatnonzero(np.abs(coefficients) > self._least):
            self.terms[k].append(Term(coefficients[k], text))

    def _add_levels(self, features: Features, weights: np.ndarray) -> None:
        dummies = np.flatnonzero(features.level >= 0)
        (off, on), codes = features.take(dummies).dummy_values(), features.level[dummies]
        effects = np.zeros((len(self._column.levels), len(weights)))
        np.add.at(effects, codes, (weights[:, dummies] * (on - off)).T)
        for code in np.unique(codes):
            self._add(effects[code], f"({self._name} == {self._column.levels[code]!r})")

    def _add_curves(self, features: Features, weights: np.ndarray) -> None:
        """Add a curve of the number itself, and one of its place in each period."""
        flags = features.is_flag
        self.constants = weights[:, flags] @ _inputs_at(features.take(flags), [0.0])[0]
        periods = np.unique(features.period[~flags])
        for period in periods:
            own = ~flags & (features.period == period)
            self._add_curve(features.take(own), weights[:, own], is_alone=len(periods) == 1 and not period)

    def _add_curve(self, pieces: Features, weights: np.ndarray, is_alone: bool) -> None:
        """Add a term for each stretch with one slope. If `is_alone`, a note can limit the column itself."""
        unit, digits = _DAY if self._column.kind == "date" else 1.0, self._digits
        text = f"days({self._name})" if self._column.kind == "date" else self._name
        if pieces.period[0]:
            text = f"({text} % {pieces.period[0] / unit:.12g})"
        knots, typical = np.union1d(pieces.low, pieces.high), _stand_in(pieces, weights)
        self.constants += weights @ _inputs_at(pieces, [typical])[0]
        covers = (pieces.low[:, None] <= knots[:-1]) & (knots[1:] <= pieces.high[:, None])
        slopes = (weights / pieces.scale) @ covers * unit
        knots, typical, spread = knots / unit, typical / unit, np.abs(pieces.scale).max() / unit
        widths = np.minimum(np.diff(knots), spread)
        nearest = np.minimum(np.append(widths, spread), np.append(spread, widths))
        ends = [number_text(knot, digits, width) for knot, width in zip(knots, nearest, strict=True)]
        limits, shares = "", {}
        if is_alone:
            lines = np.count_nonzero(weights[:, pieces.is_knot], axis=1) == 0
            shares = _straightened(slopes, lines, int(knots[1:-1].searchsorted(typical)), digits)
        for k, row in enumerate(slopes):
            for start, stop, slope in _stretches(row, digits, self._least[k] / spread):
                width, piece = (
                    min(knots[stop] - knots[start], spread),
                    f"clip({text}, {ends[start]}, {ends[stop]})",
                )
                if stop - start == len(row) and (is_alone or np.isinf(knots[[0, -1]]).all()):
                    piece, limits = text, "".join(kept_within(knots[0], knots[-1], spread, digits, ", and "))
                center = float(np.clip(typical, float(ends[start]), float(ends[stop])))
                self.terms[k].append(_near_zero(Term(slope, piece, center, width)))
        self.notes.append(f"{text} is {limits}{number_text(typical, digits, nearest.min())} if missing")
        for stretch, share in shares.items():
            side = f"above {ends[stretch]}" if stretch else f"below {ends[1]}"
            self.notes.append(f"{text} counts {number_text(share, digits)} of its distance {side}")


def _inputs_at(features: Features, values: list[float] | np.ndarray) -> np.ndarray:
    """One column's inputs (values, inputs), for values that are already within their period."""
    plain = replace(features, source=np.zeros(len(features)), period=np.zeros(len(features)))
    return plain(np.reshape(values, (-1, 1)))


def _stand_in(pieces: Features, weights: np.ndarray) -> float:
    """The number that stands in for a gap: the one that the widest input takes a gap for.

    A curve that only one sum reads takes instead, if there is one, the number at which it equals its value
    for a gap. The gap then needs no term of its own.
    """
    fills, widths = pieces.fill * pieces.scale + pieces.center, pieces.high - pieces.low
    margin = np.minimum(fills - pieces.low, pieces.high - fills)  # none for a trend beyond the training range
    widest = np.lexsort((widths, margin > _ROUNDING * np.abs(pieces.scale)))[-1]
    typical = float(np.clip(fills[widest], pieces.low.min(), pieces.high.max()))
    rows = weights[weights.any(axis=1)]
    if len(rows) != 1 or len(pieces) == 1:
        return typical
    points = np.unique([*pieces.low, *pieces.high, typical])
    points = points[np.isfinite(points)]
    excess = (_inputs_at(pieces, points) - pieces.fill) @ rows[0]
    k = np.flatnonzero((excess[:-1] * excess[1:] <= 0) & (excess[:-1] != excess[1:]))
    roots = points[k] + np.diff(points)[k] * excess[k] / (excess[k] - excess[k + 1])
    return float(min(roots, key=lambda root: abs(root - typical), default=typical))


def _bends(slopes: np.ndarray, digits: int) -> list[int]:
    """Where each run of slopes starts. Those in one run differ by less than the digits could show."""
    starts = [0]
    for k, slope in enumerate(slopes.tolist()):
        if not math.isclose(slope, slopes[starts[-1]], rel_tol=5 * 10.0**-digits):
            starts.append(k)
    return starts


def _stretches(slopes: np.ndarray, digits: int, least: float) -> list[tuple[int, int, float]]:
    """The start, stop and slope of few stretches that add up to the slopes. A slope up to `least` is none.

    Where one slope comes back, as around a step in a line, it is written once and the rest is added to it.
    """
    starts = _bends(slopes, digits)
    runs = zip(starts, [*starts[1:], len(slopes)], slopes[starts], strict=True)
    found = [run for run in runs if abs(run[2]) > least]
    ways = [found]
    for _, _, line in found:
        rest = [x for x in found if len(_bends(np.array([line, x[2]]), digits)) > 1]
        if all(before[1] == after[0] for before, after in pairwise(found)):
            ways.append([(found[0][0], found[-1][1], line), *((a, b, slope - line) for a, b, slope in rest)])
    return min(ways, key=len)


def _straightened(slopes: np.ndarray, lines: np.ndarray, inner: int, digits: int) -> dict[int, float]:
    """Give a line's slope to the stretches that continue it, and return the share of it that each had.

    A trend goes on past the training range at a slope of its own. A note can say so, if only one sum has it.
    `lines` flags the sums that read no knot.
    """
    for row in (slopes[k] for k in np.flatnonzero(lines & (slopes[:, inner] != 0))):
        others = [k for k in range(len(row)) if len(_bends(row[[inner, k]], digits)) > 1]
        are_ends = set(others) <= {0, len(row) - 1} and row[others].all()
        if others and are_ends and np.count_nonzero(slopes[:, others].any(axis=1)) == 1:
            shares = {k: row[k] / row[inner] for k in others}
            row[:] = row[inner]
            return shares
    return {}


def _near_zero(term: Term) -> Term:
    """The term, measured from a round origin if it lies far from zero, as a timestamp does."""
    if abs(term.center) <= _FAR * term.spread:
        return term
    origin = float(number_text(term.center, 1, term.spread))
    text = f"({term.text} {'-' if origin > 0 else '+'} {number_text(abs(origin), 1, term.spread)})"
    return term._replace(text=text, center=term.center - origin)


def kept_within(low: float, high: float, spread: float, digits: int, ending: str = "") -> list[str]:
    """The words for a pair of limits, or nothing if both are infinite."""
    if np.isinf(low) and np.isinf(high):
        return []
    return [f"kept within [{number_text(low, digits, spread)}, {number_text(high, digits, spread)}]{ending}"]


def number_text(value: float, digits: int, spread: float = 0.0) -> str:
    """`digits` significant digits, and more where the value is large beside the `spread` that matters."""
    if spread and abs(spread) < abs(value) < math.inf:
        digits += math.floor(math.log10(abs(value))) - math.floor(math.log10(abs(spread)))
    return repr(float(f"{value:.{min(digits, 17)}g}") + 0.0).removesuffix(".0")


def quoted_name(name: str) -> str:
    """The name as it is if it cannot be misread, and otherwise in backticks with control codes escaped."""
    if name.isidentifier() and not keyword.iskeyword(name) and not _OWN_NAMES.fullmatch(name):
        return name
    escaped = "".join(c if c.isprintable() else repr(c)[1:-1] for c in name)
    return "`" + escaped.replace("`", r"\`") + "`"
