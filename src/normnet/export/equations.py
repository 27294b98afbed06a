"""A predictor as equations in the user's column names and units."""

import keyword
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from normnet.model import Column, Features, Predictor
from normnet.network import LEAK
from normnet.network.activations import activation_names
from normnet.network.arrays import Ops
from normnet.network.chain import forward

_WIDTH = 100
_DAY = 86_400.0
_FAR = 1e4  # a centre this many spreads from zero stays in its term, or the constant would be unreadable
_OWN_NAMES = re.compile(
    r"[hs]\d+(_\d+)?|(y|offset)\d*|score|log_odds|P|clip|days|has|missing|exp|tanh|(leaky_)?relu"
)


class _Term(NamedTuple):
    """Something that a coefficient multiplies. The network sees (its value - center) / scale."""

    text: str
    center: float = 0.0
    scale: float = 1.0


def formula(predictor: Predictor, *, digits: int = 4, target: str | Sequence[str] | None = None) -> str:
    """Write a predictor as equations in its columns' own names and units.

    Parameters
    ----------
    predictor : Predictor
    digits : int, default 4
        The significant digits of each coefficient.
    target : str or sequence of str, optional
        Names for a regression's output or outputs.

    Returns
    -------
    str
        An equation per unit and output, and then the limits and the values for gaps.

    Examples
    --------
    >>> from normnet import PlainNetwork
    >>> print(formula(Predictor.of_network(PlainNetwork([[[3, -1]], [[2]]], [[1], [5]]))))
    h1 = relu(3 * x0 - x1 + 1)
    y = 2 * h1 + 5
    where
      x0 is 0 if missing
      x1 is 0 if missing
    """
    if not isinstance(digits, int | np.integer) or digits < 1:
        raise ValueError(f"digits must be a whole number of at least 1, not {digits!r}")
    predictor = predictor.compact()
    inputs, notes = _inputs(predictor, digits)
    ops, layers = _Equations(digits), predictor.network.layers
    *_, sums = forward(ops, layers, predictor.network.activation, ops.linear(inputs, *layers[0][:2]))
    lines, names = ops.lines, _output_names(predictor, target)
    for k, (name, (weights, terms, bias)) in enumerate(zip(names, sums, strict=True)):
        scale = predictor.y_scale[k]
        constant = bias * scale + predictor.y_center[k]
        parts = _sum(weights * scale, terms, constant, digits, scale)
        offset = "offset" if predictor.n_offsets == 1 else f"offset{k}"
        if predictor.has_offset:
            parts.append(f"+ {offset}")
        lines.append(_equation(name, "exp" if predictor.family.link.takes_exposure else "", parts))
        low, high = predictor.y_low[k], predictor.y_high[k]
        if weights.any() or not low <= constant <= high:
            limited = f"log({name})" if predictor.family.link.takes_exposure else name
            if predictor.has_offset:
                limited += f" - {offset}"
            notes += [f"{limited} is {text}" for text in _limits(low, high, scale, digits)]
    lines += _link_equations(predictor)
    if predictor.family.link.sorts and len(names) > 1:
        notes.append(f"{', '.join(names)} are then sorted, so that the quantiles never cross")
    notes += _definitions(predictor)
    return "\n".join([*lines, "where", *(f"  {note}" for note in notes)] if notes else lines)


def _inputs(predictor: Predictor, digits: int) -> tuple[list[_Term], list[str]]:
    """A term for each network input, and notes on their limits and gaps."""
    features, terms, notes = predictor.features, [], []
    plain = ~(features.is_knot | features.is_flag) & (features.level < 0) & (features.period == 0)
    is_sole = plain & (np.bincount(features.source, plain)[features.source] == 1)
    for j, source in enumerate(features.source):
        term, note = _input(predictor.columns[source], features, j, bool(is_sole[j]), digits)
        terms.append(term)
        notes += [note] if note else []
    return terms, notes


def _input(column: Column, features: Features, j: int, is_sole: bool, digits: int) -> tuple[_Term, str]:
    """Return the term for input j, and a note on its limits and gaps.

    If `is_sole`, the column's bare name can stand for this input, and its limits go in the note.
    """
    name, unit = _name(column.name), _DAY if column.kind == "date" else 1.0
    low, high, center, scale, period = (
        getattr(features, field)[j] / unit for field in ("low", "high", "center", "scale", "period")
    )
    fill = features.fill[j]
    if column.word:
        off, on = features.take(np.array([j]))(np.outer([0.0, 1.0], np.ones(features.source[j] + 1)))[:, 0]
        text = f"has({_name(column.parent)}, {column.word!r})"
        return _Term(text, -off / (on - off), 1 / (on - off)) if on != off else _Term("", -off), ""
    if low == high or features.level[j] >= 0:
        return _indicator(column, features, j, digits)
    text = f"days({name})" if column.kind == "date" else name
    if period > 0:
        text = f"({text} % {period:.12g})"
    facts = _limits(low, high, scale, digits) if is_sole else []
    if not is_sole and (np.isfinite(low) or np.isfinite(high)):
        text = f"clip({text}, {_number(low, digits, scale)}, {_number(high, digits, scale)})"
    facts.append(f"{_number(fill * scale + center, digits, scale)} if missing")
    note = f"{text} is {', and '.join(facts)}"
    if abs(center) > _FAR * abs(scale):
        origin = float(_number(center, 1, scale))
        text = f"({text} {'-' if origin > 0 else '+'} {_number(abs(origin), 1, scale)})"
        center -= origin
    return _Term(text, center, scale), note


def _indicator(column: Column, features: Features, j: int, digits: int) -> tuple[_Term, str]:
    """An input with two values, as a term that is 0 or 1: a category's dummy or a missing flag."""
    limits, fill = (features.low[j], features.high[j]), features.fill[j]
    off, on = (np.clip([0.0, 1.0], *limits) - features.center[j]) / features.scale[j]
    if off == on:
        step = fill - off
        # With no step the input is constant, and an infinite scale would lose it.
        return (
            _Term(f"missing({_name(column.name)})", -off / step, 1 / step) if step else _Term("", -off)
        ), ""
    text = f"({_name(column.name)} == {column.levels[features.level[j]]!r})"
    if_missing = round((fill - off) / (on - off), digits + 1)
    note = f"{text} is {_number(if_missing, digits)} if missing" if if_missing else ""
    return _Term(text, -off / (on - off), 1 / (on - off)), note


class _Sum(NamedTuple):
    """sum(weights * terms) + constant, before it has a name."""

    weights: Sequence[float] | np.ndarray
    terms: list[_Term]
    constant: float


class _Equations(Ops):
    """The back end for a network's layers: a matrix is a list of terms or sums. It collects `lines`."""

    def __init__(self, digits: int) -> None:
        self.lines: list[str] = []
        self._digits, self._counts = digits, {"h": 0, "s": 0}

    def linear(self, x: list[Any], weight: np.ndarray, bias: np.ndarray) -> list[_Sum]:
        # In place, so that a skip connection finds the names too.
        x[:] = [item if isinstance(item, _Term) else self._define("s", "", item) for item in x]
        return [_Sum(weights, x, constant) for weights, constant in zip(weight, bias, strict=True)]

    def apply(self, function: str, *operands: Any) -> list[_Term | _Sum]:
        assert function == "add"  # a skip connection, the only elementwise step between layers
        return [
            _Sum([1.0, *z.weights], [carried, *z.terms], z.constant)
            if any(z.weights) or z.constant
            else carried
            for carried, z in zip(*operands, strict=True)
        ]

    def activate(self, activation: str, z: list[_Sum]) -> list[_Term]:
        return [self._define("h", activation, total) for total in z]

    def _define(self, letter: str, function: str, total: _Sum) -> _Term:
        self._counts[letter] += 1
        name = f"{letter}{self._counts[letter]}"
        self.lines.append(_equation(name, function, _sum(*total, self._digits)))
        return _Term(name)


def _sum(
    weights: Sequence[float] | np.ndarray,
    terms: list[_Term],
    constant: float,
    digits: int,
    spread: float = 1.0,
) -> list[str]:
    """The signed parts of sum(weight * (term - center) / scale) + constant, multiplied out.

    `spread` is the sum's natural unit, which sets the constant's precision if nothing varies.
    """
    parts = []
    for weight, term in zip(weights, terms, strict=True):
        if not weight:
            continue
        # The constant is made from the rounded coefficients, so their rounding does not shift the sum.
        coefficient = float(_number(weight / term.scale, digits))
        constant -= coefficient * term.center
        factor = "" if abs(coefficient) == 1 else f"{_number(abs(coefficient), digits)} * "
        if term.text:
            parts.append(f"{'-' if coefficient < 0 else '+'} {factor}{term.text}")
    if constant or not parts:
        spread = float(np.abs(weights).max(initial=0.0)) or spread
        parts.append(f"{'-' if constant < 0 else '+'} {_number(abs(constant), digits, spread)}")
    return [parts[0][0].strip("+") + parts[0][2:], *parts[1:]]


def _equation(name: str, function: str, parts: list[str]) -> str:
    """Wrapped between parts, never inside a column's name."""
    lines = [f"{name} = {function}{'(' if function else ''}{parts[0]}"]
    for part in parts[1:]:
        if len(lines[-1]) + len(part) + 2 > _WIDTH:
            lines.append("   ")
        lines[-1] += f" {part}"
    return "\n".join(lines) + (")" if function else "")


def _output_names(predictor: Predictor, target: str | Sequence[str] | None) -> list[str]:
    n = predictor.network.n_outputs
    if predictor.classes is not None:
        scores = [f"score({label!r})" for label in predictor.classes.tolist()]
        return ["log_odds"] if predictor.family.link.is_log_odds else scores
    if target is None and predictor.family.is_censored:
        return ["log_relative_hazard"]
    if target is None:
        return ["y"] if n == 1 else [f"y{k}" for k in range(n)]
    names = [target] if isinstance(target, str) else list(target)
    if len(names) != n:
        raise ValueError(f"target must name each of the model's {n} outputs, not {target!r}")
    return [name if name == "y" else _name(name) for name in names]


def _link_equations(predictor: Predictor) -> list[str]:
    if predictor.classes is None:
        return []
    if predictor.family.link.is_log_odds:
        return [f"P({predictor.classes.tolist()[1]!r}) = 1 / (1 + exp(-log_odds))"]
    return ["P(class) = exp(score(class)) / (the sum of exp(score) over all classes)"]


def _definitions(predictor: Predictor) -> list[str]:
    notes = []
    if any(column.kind == "date" for column in predictor.columns):
        notes.append("days() counts from Thursday 1970-01-01, 00:00 UTC")
    if any(column.word for column in predictor.columns):
        notes.append("has() is 1 if the text holds the word, in any letter case, and else 0")
    if "leaky_relu" in activation_names(predictor.network.activation) and any(predictor.network.hidden):
        notes.append(f"leaky_relu(z) = max(z, {LEAK} * z)")
    return notes


def _limits(low: float, high: float, spread: float, digits: int) -> list[str]:
    if np.isinf(low) and np.isinf(high):
        return []
    return [f"kept within [{_number(low, digits, spread)}, {_number(high, digits, spread)}]"]


def _number(value: float, digits: int, spread: float = 0.0) -> str:
    """`digits` significant digits, and more where the value is large beside the `spread` that matters."""
    if spread and abs(spread) < abs(value) < math.inf:
        digits += math.floor(math.log10(abs(value))) - math.floor(math.log10(abs(spread)))
    return repr(float(f"{value:.{min(digits, 17)}g}") + 0.0).removesuffix(".0")


def _name(name: str) -> str:
    """The name as it is if it cannot be misread, and otherwise in backticks with control codes escaped."""
    if name.isidentifier() and not keyword.iskeyword(name) and not _OWN_NAMES.fullmatch(name):
        return name
    escaped = "".join(c if c.isprintable() else repr(c)[1:-1] for c in name)
    return "`" + escaped.replace("`", r"\`") + "`"
