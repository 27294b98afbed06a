"""A bound on a predictor's risk, with all that is needed to read it."""

from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context
from math import inf
from typing import NamedTuple, Self

import numpy as np

from normnet.certify.loss import BoundedLoss
from normnet.model import Predictor
from normnet.wording import paragraphs

_METHODS = {
    "betting": "a betting bound on {} held out",
    "kl": "the kl bound on {} held out",
    "bernstein": "the empirical Bernstein bound on {} held out",
    "binomial": "the exact binomial bound on {} held out",
    "occam": "Occam's bound on {}, with none held out",
    "norm": "a path-norm bound on {}, with none held out",
    "theorem": "the weighted path norm bound (Theorem 2.11) on {}, with none held out",
}


class Figures(NamedTuple):
    """The fields of a `Certificate` that change with the loss."""

    bound: float
    empirical: float
    baseline: float
    baseline_bound: float
    method: str
    loss: BoundedLoss
    plain_error: float
    capped_share: float


@dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    """A bound on a predictor's expected loss, as `certify` returns it. `print` gives it in sentences.

    With probability 1 - `delta` over the certified rows, the expected `loss` of `model` is at most `bound`.
    If `is_stand_in`, `model` is not the fitted model, and no figure but `fitted_empirical` is about that.

    Attributes
    ----------
    bound, empirical, baseline : float
        Mean losses in [0, 1], which `in_units` converts: the bound, the loss of `model` on the certified
        rows, and that of a constant fitted there. With groups, each is a mean of the groups' means.
    baseline_bound : float or None
        What the same hold-out bound gives for that constant.
    headline : Certificate
        The certificate on the log loss, deviance or pinball loss that the model was fitted for, if there is
        one, and otherwise this one. It is printed first.
    model : Predictor
        The predictor that the bound is about.
    method : str
        The bound that was used.
    loss : BoundedLoss
        The loss that is bounded.
    delta : float
        The probability that the bound fails.
    n_rows, n_groups : int
        The size of the certified sample. `n_groups` is None without groups.
    plain_error, capped_share : float
        The observed figure with no cap, and the share of rows whose error reached the cap.
    assumptions : tuple of str
        What the bound assumes, in sentences.
    change : str
        How `model` differs from the predictor that was passed in. It is empty if it does not.
    code, code_version, bits
        For Occam's bound: the word that `decode` turns into `model`, the code's version and the length.
    norm, rows_needed : float or None
        For a norm-based bound: the path norm, and the rows (or groups) at which it would beat `baseline`.
    fitted_empirical : float or None
        For a stand-in: the fitted model's own loss on the certified rows, which nothing bounds.
    max_weight : float or None
        The declared largest sample weight. If there is one, every mean is weighted.

    Examples
    --------
    >>> from normnet import PlainNetwork
    >>> from normnet.certify import certify
    >>> certificate = certify(PlainNetwork([[[1.0]]]), np.zeros((100, 1)), [-1, 1] * 50, cap=2, method="kl")
    >>> round(certificate.empirical, 2), round(certificate.bound, 2)
    (0.25, 0.36)
    """

    bound: float
    empirical: float
    baseline: float
    model: Predictor
    method: str
    loss: BoundedLoss
    delta: float
    n_rows: int
    n_groups: int | None
    plain_error: float
    capped_share: float
    assumptions: tuple[str, ...]
    change: str = ""
    code: np.ndarray | None = None
    code_version: int | None = None
    bits: int | None = None
    norm: float | None = None
    rows_needed: float | None = None
    fitted_empirical: float | None = None
    max_weight: float | None = None
    baseline_bound: float | None = None
    fitted: Figures | None = None

    @property
    def headline(self) -> Self:
        return self if self.fitted is None else replace(self, fitted=None, **self.fitted._asdict())

    @property
    def is_stand_in(self) -> bool:
        """Whether `model` is a smaller model with other predictions than the one that was passed in."""
        return self.method == "occam"

    @property
    def title(self) -> str:
        """A heading for `sentences`, which says whose guarantee it is."""
        return "Guarantee for a smaller stand-in, not the fitted model" if self.is_stand_in else "Guarantee"

    def is_about(self, predictor: Predictor) -> bool:
        """Return whether the bound may be shown as `predictor`'s, the model that it is kept with."""
        return not self.is_stand_in or self.model is predictor

    @property
    def is_informative(self) -> bool:
        """Whether the bound is below the constant's observed loss."""
        return self.bound < self.baseline

    def in_units(self, mean_loss: float) -> float:
        """Return a mean loss as an error rate, a root mean square in y's units, or a fitted loss."""
        return self.loss.in_units(mean_loss)

    @property
    def sentences(self) -> tuple[str, ...]:
        """The claim and its context in plain words, without the `assumptions`."""
        if self.is_stand_in:
            return (self._claim(), self._stand_in(), self._observed(), *self._verdict(), self._source())
        if self.fitted is not None:
            nothing = f"A bound on the {self.loss.name} would not favour the model over a constant."
            also = self._claim().replace("With", "Separately, with", 1)
            return (*self.headline.sentences, also if self.is_informative else nothing)
        subject = [f"This is about `certificate.model`: {self.change}."] if self.change else []
        if self.baseline_bound is not None and self.bound >= max(self.baseline, self.baseline_bound):
            return (*self._verdict(), self._claim(), self._observed(), *subject, self._source())
        return (self._claim(), self._observed(), *self._verdict(), *subject, self._source())

    def __str__(self) -> str:
        assumed = paragraphs(self.assumptions, "- ")
        return "\n".join([*paragraphs(self.sentences), "It assumes that:", *assumed])

    def __repr__(self) -> str:
        figures = f"bound={self.bound:.4g}, empirical={self.empirical:.4g}, baseline={self.baseline:.4g}"
        about = " for a stand-in and not the fitted model" if self.is_stand_in else ""
        loss = self.loss.kind if self.max_weight is None else f"weighted {self.loss.kind}"
        return f"Certificate({self.method}{about}, {loss} loss, {figures}, delta={self.delta:g})"

    def show(self, mean_loss: float, round_up: bool = False) -> str:
        """Return a mean loss as `sentences` write it."""
        is_rate = self.loss.kind == "error"
        value = self.in_units(mean_loss) * (100 if is_rate else 1)
        if round_up:
            value = float(Context(3, ROUND_CEILING).create_decimal(repr(value)))
        return figure(value) + ("%" if is_rate else "")

    def _claim(self) -> str:
        where = "on new rows" if self.n_groups is None else "on new groups (each counting equally)"
        if self.max_weight is not None:
            where = "on new rows (each counting as its weight)"
            if self.n_groups is not None:
                where = "on new groups (each counting as its mean weight)"
        if self.is_stand_in:
            where = f"of a smaller stand-in (not the fitted model) {where}"
        cap = figure(self.loss.scale, 6)
        measure = {
            "error": f"the error rate {where}",
            "capped": f"the capped root mean squared error {where}, where an error above "
            f"{cap} counts as {cap},",
            "range": f"the root mean squared error {where}",
            "fitted": f"the {self.loss.name} {where}, where a row's loss above {cap} counts as {cap},",
        }[self.loss.kind]
        if self.model.network.n_outputs > 1:
            measure = measure.replace("squared error", "squared error (summed over the outputs)")
        confidence = f"{100 * (1 - self.delta):.12g}%"
        claim = f"With {confidence} confidence, {measure} is at most {self.show(self.bound, True)}"
        if self.baseline_bound is None:
            return f"{claim}."
        return f"{claim}; for a constant, the same bound is {self.show(self.baseline_bound, True)}."

    def _stand_in(self) -> str:
        size = f"weights: {self.model.network.n_weights:,}; columns: {len(self.model.columns):,}"
        said = (
            f"The stand-in is `certificate.model` ({size}). The fitted model predicts differently and has "
            "no bound here, so its error on new rows may be higher."
        )
        if self.fitted_empirical is None:
            return said
        return f"{said} Its own was {self.show(self.fitted_empirical)} on the certified rows."

    def _observed(self) -> str:
        subject = "The stand-in's" if self.is_stand_in else "It"
        seen = f"{subject} was {self.show(self.empirical)} on the certified rows, against "
        seen += f"{self.show(self.baseline)} for a constant fitted to those rows."
        if self.loss.kind in ("error", "range"):
            return seen
        if not self.capped_share:
            return f"{seen} None of them reached the cap."
        return (
            f"{seen} Without the cap, which {figure(100 * self.capped_share)}% of the rows reached, it was "
            f"{figure(self.plain_error)}, and has no bound."
        )

    def _verdict(self) -> list[str]:
        if self.is_informative:
            return []
        if self.baseline_bound is not None and self.bound < self.baseline_bound:
            return ["It takes more rows to bring the bound below the constant's observed figure."]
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
    """Return a number as text to so many significant digits, with no exponent for everyday sizes."""
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.12g}" if 1 <= abs(rounded) < 1e12 else f"{rounded:.{digits}g}"
