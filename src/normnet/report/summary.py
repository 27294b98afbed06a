"""What there is to say about a model, as data. The terminal, `--json` and the page all tell this."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from normnet.export import SavedModel, formula
from normnet.model import Predictor
from normnet.network import ResidualNetwork
from normnet.report.evaluation import Errors, Rows
from normnet.report.findings import Survey, only_gaps
from normnet.report.words import listed, number, percent, plural

_FORMULA_WEIGHTS = 60  # a larger model's formula is more than anyone reads
_REMARKED = 300  # the most important columns, which are each compared with every other
_FEW = 5  # columns that between them can give a target away


@dataclass(frozen=True)
class UsedColumn:
    name: str
    kind: str
    importance: float
    remark: str = ""


@dataclass(frozen=True)
class Guarantee:
    """A certificate, with its figures in the target's units or as error rates."""

    bound: float
    observed: float
    constant: float
    confidence: float
    sentences: tuple[str, ...]
    assumptions: tuple[str, ...]
    title: str  # a heading that says whose guarantee it is


@dataclass(frozen=True)
class Summary:
    target: str | None
    task: str
    classes: list[str] | None
    n_columns: int
    columns: list[UsedColumn]  # most important first
    architecture: str
    hidden: tuple[int, ...]
    activation: str
    n_weights: int
    alpha: float | None
    guarantee: Guarantee | None
    n_calibration_rows: int | None
    errors: Errors | None = None
    giveaways: list[str] = field(default_factory=list)
    stand_in_guarantee: Guarantee | None = None  # Occam's bound, which is not about this model
    coverage: tuple[str, ...] = ()  # what the 90% intervals or sets promise

    def with_remarks(self, remarks: dict[str, str]) -> "Summary":
        columns = [replace(x, remark=x.remark or remarks.get(x.name, "")) for x in self.columns]
        return replace(self, columns=columns)

    def error_text(self, error: float) -> str:
        return number(error) if self.classes is None else percent(error)

    def comparison(self) -> list[tuple[str, float]]:
        if self.errors is None:
            return []
        constant = "the average" if self.classes is None else "the commonest class"
        rivals = [("this model", self.errors.model), ("a linear model", self.errors.linear)]
        rivals.append((f"a constant ({constant})", self.errors.constant))
        return [(name, error) for name, error in rivals if error is not None]

    def verdict(self) -> str:
        """One sentence on the comparison."""
        if self.errors is None:
            return ""
        if self.errors.model >= 0.98 * self.errors.constant:
            return "On these rows it does no better than a constant."
        parts = [f"{_change(self.errors.model, self.errors.constant)} a constant's"]
        if self.errors.linear is not None:
            parts.append(f"{_change(self.errors.model, self.errors.linear)} a linear model's")
        return f"Its error is {' and '.join(parts)}."

    def size(self) -> str:
        widths = [width for width in self.hidden if width]
        if not self.columns:
            return "a constant"
        if not widths:
            return f"{plural(self.n_weights, 'weight')} and no hidden layer"
        layers = plural(len(widths), "residual block" if self.architecture == "residual" else "hidden layer")
        units = listed(map(str, widths)) if len(widths) <= 4 else f"up to {max(widths)}"
        return f"{plural(self.n_weights, 'weight')}, {layers} of {units} unit{'s' * (widths != [1])}"

    def warning(self) -> str:
        if not self.giveaways:
            return ""
        return (
            f"{listed(self.giveaways)} may give {self.target or 'the target'} away. A column that is "
            "worked out from the target, or is not known before it, makes a model look better than it is."
        )


def _change(error: float, rival: float) -> str:
    if abs(error - rival) <= 0.02 * rival:
        return "about the same as"
    if rival == 0:
        return "above"
    return f"{abs(error / rival - 1):.0%} {'below' if error < rival else 'above'}"


def as_saved(model: Any) -> SavedModel:
    """A fitted estimator, a saved model or a predictor, as the data that the pictures and summaries read."""
    if isinstance(model, SavedModel):
        return model
    if isinstance(model, Predictor):
        return SavedModel(model)
    if not hasattr(model, "to_saved"):
        raise TypeError(
            f"expected a fitted NormNetRegressor or NormNetClassifier, not {type(model).__name__}"
        )
    return model.to_saved()


def used_columns(saved: SavedModel) -> list[UsedColumn]:
    predictor = saved.predictor
    importances = np.zeros(predictor.n_columns) if saved.importances is None else saved.importances
    columns = [
        UsedColumn(
            x.name,
            x.kind,
            float(importances[x.position]),
            "used only for its gaps" * flag,
        )
        for x, flag in zip(predictor.columns, only_gaps(predictor).tolist(), strict=True)
    ]
    return sorted(columns, key=lambda column: -column.importance)


def describe(saved: SavedModel, target: str | None = None) -> Summary:
    """What the model says of itself, with no data at hand."""
    predictor, network = saved.predictor, saved.predictor.network
    return Summary(
        target=target,
        task="regression" if predictor.classes is None else "classification",
        classes=None if predictor.classes is None else [str(name) for name in predictor.classes],
        n_columns=predictor.n_columns,
        columns=used_columns(saved),
        architecture="residual" if isinstance(network, ResidualNetwork) else "plain",
        hidden=network.hidden,
        activation=network.activation,
        n_weights=predictor.n_weights,
        alpha=saved.alpha,
        guarantee=_guarantee(saved, is_own=True),
        stand_in_guarantee=_guarantee(saved, is_own=False),
        coverage=saved.calibration.sentences() if saved.calibration else (),
        n_calibration_rows=saved.calibration.n_rows if saved.calibration else None,
    )


def _guarantee(saved: SavedModel, is_own: bool) -> Guarantee | None:
    certificate = saved.certificate
    if certificate is None or certificate.is_about(saved.predictor) != is_own:
        return None
    bound, observed, constant = map(
        certificate.in_units, (certificate.bound, certificate.empirical, certificate.baseline)
    )
    return Guarantee(
        bound,
        observed,
        constant,
        1 - certificate.delta,
        certificate.sentences,
        certificate.assumptions,
        certificate.title,
    )


def short_formula(predictor: Predictor, summary: Summary, however_long: bool = False) -> str | None:
    if summary.n_weights > _FORMULA_WEIGHTS and not however_long:
        return None
    return formula(predictor, target=summary.target if summary.classes is None else None)


def summarize(saved: SavedModel, rows: Rows, target: str | None, errors: Errors | None = None) -> Summary:
    """`describe`, with the measured errors and what the rows show about the columns."""
    survey = Survey(saved.predictor, rows)
    summary = describe(saved, target)
    summary = summary.with_remarks(survey.remarks({x.name for x in summary.columns[:_REMARKED]}))
    return replace(summary, errors=errors, giveaways=survey.giveaways() or _too_good(summary, errors))


def _too_good(summary: Summary, errors: Errors | None) -> list[str]:
    """The few columns behind an almost perfect result, as when a total is fitted from its parts."""
    if errors is None or errors.n_rows < (20 if summary.classes is None else 100):
        return []
    best = min(errors.model, errors.model if errors.linear is None else errors.linear)
    main = [column for column in summary.columns if column.importance >= 0.01]
    return [column.name for column in main] if best < 0.005 * errors.constant and len(main) <= _FEW else []
