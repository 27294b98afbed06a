"""A model's measured errors as plain data, which `--json` prints and a model file keeps."""

from dataclasses import dataclass, field, fields
from math import nan
from typing import Any

RIVALS = {"model": "this model", "linear": "a linear model", "constant": "a constant"}  # by field


@dataclass(frozen=True)
class Measurement:
    """One metric for the model and its baselines, each with a standard error. NaN where undefined."""

    name: str
    model: float
    model_se: float = nan
    linear: float = nan
    linear_se: float = nan
    constant: float = nan
    constant_se: float = nan
    # Of the model's difference from each baseline. The rows are the same, so these are usually smaller.
    linear_difference_se: float = nan
    constant_difference_se: float = nan


@dataclass(frozen=True)
class Bin:
    """Rows with similar predictions: their mean target, and what each model expected it to be.

    For classes these are probabilities. With an offset they are rates, per unit of exposure.
    """

    n_rows: int
    observed: float
    observed_se: float
    model: float
    linear: float
    constant: float


@dataclass(frozen=True)
class CutOff:
    """What happens if every row whose probability is at least `threshold` is flagged."""

    threshold: float
    flagged: float  # the share of all rows
    flagged_se: float
    precision: float
    precision_se: float
    recall: float
    recall_se: float


@dataclass(frozen=True)
class Segment:
    """The rows with one label, or one range of values, in a column: their totals and their ratio."""

    value: str
    n_rows: int
    exposure: float
    observed: float
    expected: float
    ratio: float
    ratio_se: float


@dataclass(frozen=True)
class Errors:
    """How a model and its baselines did on some rows. It can be rebuilt from its own JSON.

    `model`, `linear` and `constant` hold the plain error that `metric` names, such as "RMSE" or "error
    rate". `metrics` has every metric of the family, starting with the one that the headline rests on.
    """

    metric: str
    model: float
    linear: float | None
    constant: float
    n_rows: int
    measured_on: str  # completes "measured on ..."
    metrics: tuple[Measurement, ...] = ()
    bins: tuple[Bin, ...] = ()  # from the lowest predictions to the highest
    binned: str | None = None  # what the bins' figures are, such as "probability of yes"
    positive: str | None = None  # of two classes, the one that the figures are about
    time: float | None = None  # for survival, the time that risks are for
    cut_offs: tuple[CutOff, ...] = ()
    by_column: dict[str, tuple[Segment, ...]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        plain = {"name": self.metric, "model": self.model, "linear": self.linear, "constant": self.constant}
        object.__setattr__(self, "metrics", tuple(_as(Measurement, x) for x in self.metrics or [plain]))
        object.__setattr__(self, "bins", tuple(_as(Bin, x) for x in self.bins))
        object.__setattr__(self, "cut_offs", tuple(_as(CutOff, x) for x in self.cut_offs))
        by_column = {name: tuple(_as(Segment, x) for x in rows) for name, rows in self.by_column.items()}
        object.__setattr__(self, "by_column", by_column)
        what, _, subject = (self.binned or "").partition(" of ")
        if self.positive is None and what == "probability" and subject != "the likeliest class":
            object.__setattr__(self, "positive", subject)  # older model files name it only there

    def __getitem__(self, name: str) -> Measurement:
        """The metric of this name."""
        return {x.name: x for x in self.metrics}[name]


def _as(kind: Any, value: Any) -> Any:
    """A dataclass from itself or from its JSON, in which NaN is null."""
    if isinstance(value, kind):
        return value
    known = {x.name for x in fields(kind)}
    return kind(**{name: nan if x is None else x for name, x in value.items() if name in known})
