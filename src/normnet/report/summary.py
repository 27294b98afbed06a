"""A model's summary as data and sentences, shared by the terminal, `--json`, the page and the notebook."""

from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from normnet.certify import Certificate
from normnet.export import SavedModel, formula
from normnet.model import LabelledRows, Path, Predictor, cells
from normnet.network import ResidualNetwork
from normnet.network.activations import activation_names
from normnet.report import comparison
from normnet.report.errors import Errors
from normnet.report.findings import Survey, only_gaps
from normnet.wording import listed, number, plural

_FORMULA_WEIGHTS = 60  # a larger model's formula is more than anyone reads
_REMARKED = 300  # the most important columns, which are each compared with every other
_FEW = 5  # columns that between them can give a target away


@dataclass(frozen=True)
class UsedColumn:
    name: str
    kind: str
    importance: float
    remark: str = ""
    words: list[str] = field(default_factory=list)  # of a text, the most important first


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
    loss: str  # what `bound`, `observed` and `constant` measure
    fitted: "Guarantee | None" = None  # on the loss that the model was fitted for, if that is another


@dataclass(frozen=True)
class Summary:
    """What a model is and how it did. `dataclasses.asdict` gives the object that `--json` prints."""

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
    guarantee: Guarantee | None  # about this model
    n_calibration_rows: int | None
    loss: str = "squared"  # the family's name
    stand_in_guarantee: Guarantee | None = None  # about a smaller model, and never about this one
    coverage: tuple[str, ...] = ()  # sentences on what the intervals or prediction sets promise
    errors: Errors | None = None
    giveaways: list[str] = field(default_factory=list)
    headline: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "headline", comparison.headline(self.errors) if self.errors else "")

    def with_remarks(self, remarks: dict[str, str]) -> "Summary":
        columns = [replace(x, remark=x.remark or remarks.get(x.name, "")) for x in self.columns]
        return replace(self, columns=columns)

    def as_notes(self) -> dict[str, Any]:
        """The parts that need the rows, and so are saved with the model for `describe` to read."""
        return {
            # A segment may hold a single row, whose target a model file should not give away.
            "errors": self.errors and asdict(replace(self.errors, by_column={})),
            "remarks": {column.name: column.remark for column in self.columns if column.remark},
            "giveaways": self.giveaways,
        }

    def size(self) -> str:
        """The network's weights and layers, as a phrase."""
        widths = [width for width in self.hidden if width]
        if not self.columns:
            return "a constant"
        if not widths:
            return f"{plural(self.n_weights, 'weight')} and no hidden layer"
        layers = plural(len(widths), "residual block" if self.architecture == "residual" else "hidden layer")
        units = listed(map(str, widths)) if len(widths) <= 4 else f"up to {max(widths)}"
        noun = "unit" if widths == [1] else "units"
        return f"{plural(self.n_weights, 'weight')}, {layers} of {units} {noun}"

    def warning(self) -> str:
        """Sentences on the columns that may give the target away, or nothing."""
        if not self.giveaways:
            return ""
        return (
            f"{listed(self.giveaways)} may give {self.target or 'the target'} away. A column that is "
            "worked out from the target, or is not known before it, makes a model look better than it is."
        )


def as_saved(model: Any) -> SavedModel:
    """A fitted estimator, a saved model or a predictor, as the data that the pictures and summaries read."""
    if isinstance(model, SavedModel):
        return model
    if isinstance(model, Predictor):
        return SavedModel(model)
    if not hasattr(model, "to_saved"):
        raise TypeError(f"expected a fitted normnet estimator, not {type(model).__name__}")
    return model.to_saved()


def with_positive(saved: SavedModel, label: Any) -> SavedModel:
    """The model with this class as its subject or, for None, the class of its figures at fit time."""
    classes, at_fit = saved.predictor.classes, errors_at_fit(saved)
    if label is None and (label := at_fit and at_fit.positive) is None:
        return saved
    if classes is None or len(classes) != 2:
        raise ValueError("`positive` is for a model of two classes")
    labels = [cells.label(x) for x in classes]
    if cells.label(label) not in labels:
        raise ValueError(f"`positive` must be {labels[0]!r} or {labels[1]!r}, not {label!r}")
    return replace(saved, positive=labels.index(cells.label(label)))


def errors_at_fit(saved: SavedModel) -> Errors | None:
    """What `normnet fit` measured, if it made the model."""
    errors = saved.notes.get("summary", {}).get("errors")
    return Errors(**errors) if errors else None


def as_reported(path: Path) -> Path:
    """The path with whole deviances, as the tables of metrics have them."""
    if path.metric != "half deviance":
        return path
    name = "Cox deviance" if path.predictors[0].family.is_censored else "deviance"
    return replace(path, errors=2 * path.errors, standard_errors=2 * path.standard_errors, metric=name)


def validation_sentence(saved: SavedModel) -> str:
    """A sentence on the model's validation error, or nothing if its path has none for it."""
    if (path := saved.path) is None:
        return ""
    path = as_reported(path)
    is_here = (path.alphas == saved.alpha) & (path.n_weights == saved.predictor.n_weights)
    for point in np.flatnonzero(is_here & np.isfinite(path.errors)):
        error, se = path.errors[point], path.standard_errors[point]
        doubt = f" ± {number(se, 2)}" if se > 0 else ""
        return f"Validation {path.metric}: {number(error)}{doubt}, on the rows that tuned it."
    return ""


def used_columns(saved: SavedModel) -> list[UsedColumn]:
    """The columns that the model reads, the most important first."""
    predictor = saved.predictor
    importances = np.zeros(predictor.n_columns) if saved.importances is None else saved.importances
    words, remarks = defaultdict(list), {}
    for column, flag in zip(predictor.columns, only_gaps(predictor).tolist(), strict=True):
        if column.word:
            words[column.parent].append(column.word)
        elif flag:
            remarks[column.name] = "used only for its gaps"
    for name, own in words.items():
        remarks[name] = f"{plural(len(own), 'word')}: {listed(map(repr, own), _FEW)}"
    columns = [
        UsedColumn(
            x.name, x.kind, float(importances[x.position]), remarks.get(x.name, ""), words.get(x.name, [])
        )
        for x in predictor.table_columns
    ]
    return sorted(columns, key=lambda column: -column.importance)


def main_effects(saved: SavedModel) -> list[str]:
    """The names of the model's columns and words, in the order in which to draw their effects.

    A text's k-th word counts as having a k-th of its importance, so that words leave room for other columns.
    """
    importances, ranks = {x.name: x.importance for x in used_columns(saved)}, Counter[str]()
    sizes = {}
    for column in saved.predictor.columns:
        ranks[column.header] += 1
        sizes[column.name] = importances[column.header] / ranks[column.header]
    return sorted(sizes, key=lambda name: -sizes[name])


def describe(saved: SavedModel, target: str | None = None) -> Summary:
    """The summary as far as the model knows it, with what `normnet fit` noted."""
    predictor, network = saved.predictor, saved.predictor.network
    noted = saved.notes.get("summary", {})
    return Summary(
        target=target or saved.notes.get("target"),
        task=predictor.family.task,
        classes=None if predictor.classes is None else [str(name) for name in predictor.classes],
        n_columns=predictor.n_columns,
        columns=used_columns(saved),
        architecture="residual" if isinstance(network, ResidualNetwork) else "plain",
        hidden=network.hidden,
        activation=", ".join(activation_names(network.activation)),
        n_weights=predictor.n_weights,
        alpha=saved.alpha,
        guarantee=_guarantee(saved, is_own=True),
        stand_in_guarantee=_guarantee(saved, is_own=False),
        loss=predictor.family.name,
        coverage=saved.calibration.sentences() if saved.calibration else (),
        n_calibration_rows=saved.calibration.n_rows if saved.calibration else None,
        errors=errors_at_fit(saved),
        giveaways=noted.get("giveaways", []),
    ).with_remarks(noted.get("remarks", {}))


def _guarantee(saved: SavedModel, is_own: bool) -> Guarantee | None:
    certificate = saved.certificate
    if certificate is None or certificate.is_about(saved.predictor) != is_own:
        return None
    fitted = certificate.fitted and _figures(certificate.headline)
    return replace(_figures(certificate), fitted=fitted)


def _figures(certificate: Certificate) -> Guarantee:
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
        certificate.loss.name,
    )


def short_formula(predictor: Predictor, summary: Summary, however_long: bool = False) -> str | None:
    """The model's formula, or None if it is too long to read."""
    if summary.n_weights > _FORMULA_WEIGHTS and not however_long:
        return None
    if (
        predictor.baseline
        and (n_steps := len(predictor.baseline.times)) > _FORMULA_WEIGHTS
        and not however_long
    ):
        rest = f"(`normnet inspect --formula` adds the {n_steps:,} steps of the baseline hazard)"
        return f"{formula(replace(predictor, baseline=None))}\n{rest}"
    is_named = summary.task == "regression" and predictor.network.n_outputs == 1
    return formula(predictor, target=summary.target if is_named else None)


def summarize(
    saved: SavedModel, rows: LabelledRows, target: str | None, errors: Errors | None = None
) -> Summary:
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
