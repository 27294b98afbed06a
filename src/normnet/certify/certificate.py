"""A bound on a predictor's risk, with all that is needed to read it."""

from dataclasses import dataclass
from decimal import ROUND_CEILING, Context
from math import inf, sqrt
from textwrap import fill

import numpy as np

from normnet.certify.loss import BoundedLoss
from normnet.model import Predictor

_METHODS = {
    "betting": "a betting bound on {} held out",
    "kl": "the kl bound on {} held out",
    "bernstein": "the empirical Bernstein bound on {} held out",
    "binomial": "the exact binomial bound on {} held out",
    "occam": "Occam's bound on {}, with none held out",
    "norm": "a path-norm bound on {}, with none held out",
    "theorem": "the weighted path norm bound (Theorem 2.11) on {}, with none held out",
}


@dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    """With probability 1 - `delta` over the rows, the expected `loss` of `model` is at most `bound`.

    `bound`, `empirical` and `baseline` are mean losses in [0, 1]; `in_units` converts them to y's units.
    With groups, every mean is over groups of the mean within each. `print` gives it in sentences.
    """

    bound: float
    empirical: float  # the loss observed on the certified rows
    baseline: float  # the loss there of the best constant prediction
    model: Predictor
    method: str
    loss: BoundedLoss
    delta: float
    n_rows: int
    n_groups: int | None
    plain_error: float  # observed: the root mean squared error with no cap, or the error rate
    capped_share: float  # of rows whose error reached the cap
    assumptions: tuple[str, ...]
    change: str = ""  # how `model` differs from the predictor that was passed in; empty if it does not
    code: np.ndarray | None = None  # Occam: the bits that `decode` turns back into `model`
    bits: int | None = None  # Occam: its length, which is all that is charged
    norm: float | None = None  # norm-based: the path norm in the declared box
    rows_needed: float | None = None  # norm-based: rows (or groups) at which it would beat `baseline`
    code_version: int | None = None  # Occam: the version of the code, which `decode` takes

    @property
    def is_informative(self) -> bool:
        """Whether the bound is below the best constant's observed loss."""
        return self.bound < self.baseline

    def in_units(self, mean_loss: float) -> float:
        """A mean loss as an error rate, or as a root mean square in y's units (capped, if the loss is)."""
        return mean_loss if self.loss.kind == "error" else self.loss.scale * sqrt(mean_loss)

    @property
    def sentences(self) -> tuple[str, ...]:
        """The claim and its context in plain words, without the `assumptions`."""
        subject = [f"This is about `certificate.model`: {self.change}."] if self.change else []
        return (self._claim(), self._observed(), *self._verdict(), *subject, self._source())

    def __str__(self) -> str:
        assumed = [fill(x, 100, initial_indent="- ", subsequent_indent="  ") for x in self.assumptions]
        return "\n".join([*(fill(x, 100) for x in self.sentences), "It assumes that:", *assumed])

    def __repr__(self) -> str:
        figures = f"bound={self.bound:.4g}, empirical={self.empirical:.4g}, baseline={self.baseline:.4g}"
        return f"Certificate({self.method}, {self.loss.kind} loss, {figures}, delta={self.delta:g})"

    def _show(self, mean_loss: float, round_up: bool = False) -> str:
        is_rate = self.loss.kind == "error"
        value = self.in_units(mean_loss) * (100 if is_rate else 1)
        if round_up:
            value = float(Context(3, ROUND_CEILING).create_decimal(repr(value)))
        return figure(value) + ("%" if is_rate else "")

    def _claim(self) -> str:
        where = "on new rows" if self.n_groups is None else "on new groups (each counting equally)"
        cap = figure(self.loss.scale, 6)
        measure = {
            "error": f"the error rate {where}",
            "capped": f"the capped root mean squared error {where}, where an error above "
            f"{cap} counts as {cap},",
            "range": f"the root mean squared error {where}",
        }[self.loss.kind]
        if self.loss.kind != "error" and self.model.network.n_outputs > 1:
            measure = measure.replace("squared error", "squared error (summed over the outputs)")
        confidence = f"{100 * (1 - self.delta):.12g}%"
        return f"With {confidence} confidence, {measure} is at most {self._show(self.bound, True)}."

    def _observed(self) -> str:
        seen = f"It was {self._show(self.empirical)} on the certified rows, against "
        seen += f"{self._show(self.baseline)} for the best constant prediction on those rows."
        if self.loss.kind != "capped":
            return seen
        return (
            f"{seen} The plain root mean squared error, which has no bound, was {figure(self.plain_error)}; "
            f"{figure(100 * self.capped_share)}% of the rows reached the cap."
        )

    def _verdict(self) -> list[str]:
        if self.is_informative:
            return []
        verdict = "The bound says nothing"
        verdict += " that favours the model over a constant" if self.bound < 1 else ""
        if self.rows_needed is None:
            return [f"{verdict}."]
        if self.rows_needed == inf:
            return [f"{verdict}, and no number of rows would change that at this loss and norm."]
        units = "rows" if self.n_groups is None else "groups"
        needed = f"{figure(self.rows_needed)} {units}"
        return [f"{verdict}. At this loss and norm, beating a constant would take about {needed}."]

    def _source(self) -> str:
        rows = f"{self.n_rows:,} rows"
        units = rows if self.n_groups is None else f"{self.n_groups:,} groups ({rows})"
        size = "" if self.bits is None else f", charging {self.bits:,} bits"
        size += "" if self.norm is None else f", at a norm of {figure(self.norm)}"
        return f"It comes from {_METHODS[self.method].format(units)}{size}."


def figure(value: float, digits: int = 3) -> str:
    """To so many significant digits, with no exponent for everyday sizes."""
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.12g}" if 1 <= abs(rounded) < 1e12 else f"{rounded:.{digits}g}"
