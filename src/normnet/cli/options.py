"""The commands' options, as fields. This imports nothing heavy, since `--help` loads it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

_REMEMBERED = "Default: the one that `fit` was given."


def takes(metavar: str, help: str, *flags: str, **limits: Any) -> Any:
    """An option with a value. Its flag is its field's name, unless `flags` are given."""
    return Option(*flags, metavar=metavar, help=help, **limits)


Remembered = Annotated[str | None, takes("COLUMN", _REMEMBERED)]
GroupPattern = Annotated[str | None, takes("REGEX", "The part of --group that names the group.")]
Event = Annotated[str | None, takes("COLUMN[=VALUE]", "1 where the target's time ends in the event, else 0.")]
At = Annotated[float | None, takes("TIME", "Measure risks over this much follow-up. Default: the median.")]
Report = Annotated[Path | None, takes("FILE", "Write an HTML page about it.")]
Onnx = Annotated[Path | None, takes("FILE", "Export the model to ONNX.")]


@dataclass
class FileOptions:
    """How a table file is written, for when that cannot be detected."""

    separator: Annotated[str | None, takes("CHAR", "Between cells, or 'tab'. Default: detected.")] = None
    encoding: Annotated[str | None, takes("NAME", "Such as cp1251. Default: detected.")] = None
    sheet: Annotated[str | None, takes("NAME", "Of a workbook. Default: detected.")] = None
    decimal: Annotated[Literal[".", ","] | None, Option(help="The decimal mark, if 1,234 is unclear.")] = None
    dates: Annotated[Literal["dmy", "mdy", "ymd"] | None, Option(help="The order in 01/02/24.")] = None
    missing: Annotated[Sequence[str], takes("TEXT", "A cell that means a gap. Repeatable.")] = ()
    skip_rows: Annotated[Sequence[int], takes("N", "Leave row N out. Repeatable.", "--skip-row", min=1)] = ()

    def __post_init__(self) -> None:
        self.separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(self.separator or "", self.separator)
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"--separator must be one character, 'tab' or 'space', not {self.separator!r}")


@dataclass(frozen=True)
class Roles:
    """What each column is for, and the loss that the target gets."""

    target: Annotated[str, takes("COLUMN", "The column to predict.", "--target", "-t")]
    task: Annotated[Literal["regression", "classification"] | None, Option(help="Default: detected.")] = None
    positive: Annotated[str | None, takes("CLASS", "What results are about. Default: the rarer.")] = None
    drop: Annotated[Sequence[str], takes("COLUMN", "Leave a column out. Repeatable, or a,b,c.")] = ()
    categories: Annotated[Sequence[str], takes("COLUMN", "Read it as labels. Repeatable.", "--category")] = ()
    group: Annotated[str | None, takes("COLUMN", "Rows with one value here belong together.")] = None
    group_pattern: GroupPattern = None
    loss: Annotated[str | None, takes("NAME", "Such as huber, poisson, gamma, tweedie or quantile.")] = None
    power: Annotated[float | None, takes("P", "Of the Tweedie loss, 1 to 2. Default: 1.5.")] = None
    quantiles: Annotated[Sequence[str], takes("LEVEL", "Predict a quantile, or a,b,c.", "--quantile")] = ()
    exposure: Annotated[str | None, takes("COLUMN", "Multiplies the prediction, as years at risk do.")] = None
    offset: Annotated[str | None, takes("COLUMN", "Is added to the score, on the link's scale.")] = None
    weight: Annotated[str | None, takes("COLUMN", "Each row's weight.")] = None
    event: Event = None
    entry: Annotated[str | None, takes("COLUMN", "The time after which the row is at risk.")] = None
    strata: Annotated[Sequence[str], takes("COLUMN", "A baseline hazard per label. Repeatable.")] = ()
    increasing: Annotated[Sequence[str], takes("COLUMN", "Predictions never fall as it rises.")] = ()
    decreasing: Annotated[Sequence[str], takes("COLUMN", "Predictions never rise as it rises.")] = ()
    time: Annotated[
        str | None, takes("COLUMN", "Test on the latest rows; or 'none'. Default: a date that orders them.")
    ] = None


@dataclass(frozen=True)
class Learning:
    """The estimator's parameters."""

    additive: Annotated[bool, Option("--additive", help="A curve per column, and no interactions.")] = False
    max_features: Annotated[int | None, takes("N", "Use at most N columns.", min=1)] = None
    max_weights: Annotated[int | None, takes("N", "Use at most N weights.", min=1)] = None
    effort: Annotated[float, takes("X", "Scales the work: 0.25 is faster, and 4 a little more accurate.")] = (
        1.0
    )
    seed: Annotated[int, takes("N", "The same seed gives the same result.", min=0, max=2**32 - 1)] = 0
    jobs: Annotated[int | None, takes("N", "Threads. Default: one per core.", min=1)] = None

    def parameters(self) -> dict[str, Any]:
        return {
            "hidden": () if self.additive else "auto",
            "max_features": self.max_features,
            "max_weights": self.max_weights,
            "effort": self.effort,
            "random_state": self.seed,
            "n_jobs": self.jobs or -1,
        }


@dataclass(frozen=True)
class Testing:
    """How the error is measured and bounded."""

    holdout: Annotated[float | None, takes("SHARE", "Of rows to test on. Default: 0.2.")] = None
    all_rows: Annotated[bool, Option("--all-rows", help="Train on every row, and cross-validate.")] = False
    cap: Annotated[float | None, takes("SIZE", "In the bound, larger errors count as this.")] = None
    y_range: Annotated[tuple[float, float] | None, takes("LOW HIGH", "Its limits, in place of --cap.")] = None
    at: At = None


@dataclass(frozen=True)
class Outputs:
    """The files that `fit` writes."""

    model: Annotated[Path | None, takes("FILE", "Save the model.", "--out", "-o")] = None
    report: Report = None
    onnx: Onnx = None
    effects: Annotated[
        Path | None, takes("FILE", "Write the effects, or with --additive the tariff: CSV or xlsx.")
    ] = None


@dataclass(frozen=True)
class Labels:
    """The columns that `evaluate` measures against."""

    targets: Annotated[Sequence[str], takes("COLUMN", _REMEMBERED, "--target", "-t")] = ()
    event: Event = None
    entry: Remembered = None
    weight: Remembered = None
    group: Remembered = None
    group_pattern: GroupPattern = None


@dataclass(frozen=True)
class Curves:
    """What `predict` reads from each row's survival curve."""

    times: Annotated[Sequence[float], takes("TIME", "Add the chance of no event by then.", "--at")] = ()
    levels: Annotated[
        Sequence[float], takes("LEVEL", "Add the time to the event; 0.5 is the median.", "--quantile")
    ] = ()
    horizons: Annotated[
        Sequence[float], takes("TIME", "Add the mean time without the event, up to then.", "--mean-until")
    ] = ()
    given: Annotated[str | None, takes("COLUMN", "The time already reached without the event.")] = None


@dataclass(frozen=True)
class Results:
    """What `predict` writes for each row."""

    ids: Annotated[Sequence[str], takes("COLUMN", "Copy a column. Repeatable.", "--id")] = ()
    coverage: Annotated[float | None, takes("SHARE", "Of intervals (default: 0.9), or of class sets.")] = None
    threshold: Annotated[float | None, takes("CHANCE", "Predict the positive class from here up.")] = None
    n_reasons: Annotated[int | None, takes("N", "Add each row's N main reasons.", "--explain")] = None
    curves: Curves = Curves()
