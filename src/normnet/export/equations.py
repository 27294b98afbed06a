"""A predictor as equations in the user's column names and units."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from normnet.checks import check_number
from normnet.export.terms import ColumnTerms, Term, kept_within, number_text, quoted_name
from normnet.model import Baseline, Predictor
from normnet.network import LEAK, Network, split_linear
from normnet.network.activations import activation_names
from normnet.network.arrays import Ops
from normnet.network.chain import forward

_WIDTH = 100


def formula(predictor: Predictor, *, digits: int = 4, target: str | Sequence[str] | None = None) -> str:
    """Write a predictor as equations in its columns' own names and units.

    Parameters
    ----------
    predictor : Predictor
    digits, target
        As for an estimator's `formula`.

    Returns
    -------
    str
        An equation per unit and output, and then the limits, the values for gaps and any baseline hazard.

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
    check_number("digits", digits, 1, whole=True)
    predictor = predictor.compact()
    linear, rest = split_linear(predictor.network, predictor.features.bounds)
    units, n_inputs = _Units(rest), len(predictor.features)
    outputs = units.outputs
    outputs[:, :n_inputs] += linear.weights[0]
    outputs[:, -1] += linear.biases[0]
    outputs *= predictor.y_scale[:, None]
    outputs[:, -1] += predictor.y_center
    sums = np.vstack([*units.sums, outputs])
    terms, constants, notes = _terms(predictor, sums, units.names, digits)
    lines = [
        _equation(name, function, _signed_parts(terms[k], constants[k], digits))
        for k, (name, function) in enumerate(zip(units.names, units.functions, strict=True))
    ]
    names = _output_names(predictor, target)
    for k, name in enumerate(names):
        own, constant, scale = terms[k - len(names)], constants[k - len(names)], predictor.y_scale[k]
        parts = _signed_parts(own, constant, digits, scale)
        offset = "offset" if predictor.n_offsets == 1 else f"offset{k}"
        if predictor.has_offset:
            parts.append(f"+ {offset}")
        lines.append(_equation(name, "exp" if predictor.family.link.takes_exposure else "", parts))
        low, high = predictor.y_low[k], predictor.y_high[k]
        if own or not low <= constant <= high:
            limited = f"log({name})" if predictor.family.link.takes_exposure else name
            if predictor.has_offset:
                limited += f" - {offset}"
            notes += [f"{limited} is {text}" for text in kept_within(low, high, scale, digits)]
    lines += _link_equations(predictor, names[0])
    if least := predictor.least_probability:
        notes.append(
            f"a probability below {least:.{digits}g} is raised to it, and all are divided by their sum"
        )
    if predictor.family.link.sorts and len(names) > 1:
        notes.append(f"{', '.join(names)} are then sorted, so that the quantiles never cross")
    notes += _definitions(predictor) + _baseline_steps(predictor.baseline, digits)
    return "\n".join([*lines, "where", *(f"  {note}" for note in notes)] if notes else lines)


class _Units(Ops):
    """Runs a network on symbols, and names each unit that needs an equation.

    A matrix has a row for each value: its weights on the inputs and on the named units, and then a constant.
    `sums` holds such a row for each of the `names`, to which one of the `functions` is applied.
    """

    def __init__(self, network: Network) -> None:
        self.names: list[str] = []
        self.functions: list[str] = []
        self.sums: list[np.ndarray] = []
        layers, self._n_inputs = network.layers, network.n_inputs
        self._has_skips = any(layer.skip for layer in layers)
        z = np.zeros((len(layers[0].bias), self._n_inputs + sum(len(x.bias) for x in layers[:-1]) + 1))
        z[:, : self._n_inputs], z[:, -1] = layers[0].weight, layers[0].bias
        self._never_negative = np.arange(z.shape[1]) == z.shape[1] - 1
        *_, self.outputs = forward(self, layers, network.activation, z)

    def linear(self, x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
        if self._has_skips:  # the stream is read again and again, so its sums get names
            self._name(x, np.count_nonzero(x, axis=1) > 1, "s", "")
        z = weight @ x
        z[:, -1] += bias
        return z

    def apply(self, function: str, *operands: Any) -> np.ndarray:
        assert function == "add"  # a skip connection, the only elementwise step between layers
        return operands[0] + operands[1]

    def activate(self, activation: str, z: np.ndarray) -> np.ndarray:
        is_on, is_off = (
            ((z == 0) | ((sign * z > 0) & self._never_negative)).all(axis=1) & (activation == "relu")
            for sign in (1, -1)
        )
        z[is_off] = 0
        self._name(z, ~(is_on | is_off), "h", activation)
        return z

    def _name(self, z: np.ndarray, which: np.ndarray, letter: str, function: str) -> None:
        """Give these rows an equation each, and replace them by their names."""
        count = sum(name[0] == letter for name in self.names)
        for number, i in enumerate(np.flatnonzero(which), count + 1):
            place = self._n_inputs + len(self.names)
            self.names.append(f"{letter}{number}")
            self.functions.append(function)
            self.sums.append(z[i].copy())
            z[i], z[i, place], self._never_negative[place] = 0, 1, function == "relu"


def _terms(
    predictor: Predictor, sums: np.ndarray, units: list[str], digits: int
) -> tuple[list[list[Term]], np.ndarray, list[str]]:
    """Each sum's terms, by column and then by unit; its constant; and the notes on the columns."""
    features, constants, notes = predictor.features, sums[:, -1].copy(), []
    terms: list[list[Term]] = [[] for _ in sums]
    for j, column in enumerate(predictor.columns):
        inputs = np.flatnonzero(features.source == j)
        readers = np.flatnonzero(sums[:, inputs].any(axis=1))
        part = ColumnTerms(column, features.take(inputs), sums[np.ix_(readers, inputs)], digits)
        for k, own in zip(readers, part.terms, strict=True):
            terms[k] += own
        constants[readers] += part.constants
        notes += part.notes
    for k, unit in np.argwhere(sums[:, len(features) : -1]):
        terms[k].append(Term(sums[k, len(features) + unit], units[unit]))
    return terms, constants, notes


def _signed_parts(terms: list[Term], constant: float, digits: int, spread: float = 1.0) -> list[str]:
    """The terms multiplied out, and the constant. `spread` sets its precision if there is no term."""
    parts = []
    for term in terms:
        # The constant is made from the rounded coefficients, so their rounding does not shift the sum.
        coefficient = float(number_text(term.coefficient, digits))
        constant -= coefficient * term.center
        factor = "" if abs(coefficient) == 1 else f"{number_text(abs(coefficient), digits)} * "
        parts.append(f"{'-' if coefficient < 0 else '+'} {factor}{term.text}")
    spread = max((abs(term.coefficient) * term.spread for term in terms), default=spread)
    if abs(constant) > 1e-12 * spread or not parts:
        parts.append(f"{'-' if constant < 0 else '+'} {number_text(abs(constant), digits, spread)}")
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
    return [name if name == "y" else quoted_name(name) for name in names]


def _link_equations(predictor: Predictor, score: str) -> list[str]:
    if predictor.baseline is not None:
        return [f"survival(t) = exp(-H0(t) * exp({score}))"]
    if predictor.classes is None:
        return []
    if predictor.family.link.is_log_odds:
        return [f"P({predictor.classes.tolist()[1]!r}) = 1 / (1 + exp(-log_odds))"]
    return ["P(class) = exp(score(class)) / (the sum of exp(score) over all classes)"]


def _baseline_steps(baseline: Baseline | None, digits: int) -> list[str]:
    """A survival model's cumulative baseline hazard, as an equation for each stratum."""
    if baseline is None:
        return []
    notes = ["H0(t), the baseline's cumulative hazard, starts at 0 and steps up at each {time: to its value}"]
    for k, name in enumerate(baseline.strata.names() if baseline.strata else [""]):
        own = baseline.steps(k)
        pairs = zip(baseline.times[own], np.exp(baseline.log_hazards[own]), strict=True)
        steps = [f"{time:.15g}: {number_text(hazard, digits)}," for time, hazard in pairs] or [""]
        steps[0] = "{" + steps[0]
        notes.append(_equation(f"H0[{name}]" if name else "H0", "", steps).removesuffix(",") + "}")
    return notes


def _definitions(predictor: Predictor) -> list[str]:
    notes = []
    if any(column.kind == "date" for column in predictor.columns):
        notes.append("days() counts from Thursday 1970-01-01, 00:00 UTC")
    if predictor.has_offset and predictor.family.link.takes_exposure:
        notes.append("an offset is the logarithm of the exposure")
    if any(column.word for column in predictor.columns):
        notes.append("has() is 1 if the text holds the word, in any letter case, and else 0")
    if "leaky_relu" in activation_names(predictor.network.activation) and any(predictor.network.hidden):
        notes.append(f"leaky_relu(z) = max(z, {LEAK} * z)")
    return notes
