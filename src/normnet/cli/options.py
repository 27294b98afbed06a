"""What the user asked for, as plain values. This imports nothing heavy, since `--help` loads it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class FileOptions:
    """The options that say how a table file is written, for when that cannot be detected."""

    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    decimal: str | None = None  # "." or ","
    dates: str | None = None  # "dmy", "mdy" or "ymd"
    missing: Sequence[str] = ()  # more words that mean a gap
    skip_rows: Sequence[int] = ()  # counted from 1, as a spreadsheet shows them


@dataclass(frozen=True)
class Roles:
    """What each column is for, and the loss that the target gets."""

    target: str
    task: str | None = None
    drop: Sequence[str] = ()
    categories: Sequence[str] = ()
    group: str | None = None
    group_pattern: str | None = None
    time: str | None = None  # a column, or "none"; by default, a date that orders the rows
    loss: str | None = None
    power: float | None = None
    quantiles: Sequence[str] = ()  # each a level, or several with commas
    exposure: str | None = None
    offset: str | None = None
    weight: str | None = None
    event: str | None = None  # COLUMN or COLUMN=VALUE; the target is then a censored time
    entry: str | None = None
    strata: Sequence[str] = ()
    increasing: Sequence[str] = ()
    decreasing: Sequence[str] = ()
    positive: str | None = None  # one of two classes; by default, the rarer


@dataclass(frozen=True)
class Testing:
    """How the error is measured and bounded."""

    holdout: float | None = None
    all_rows: bool = False
    cap: float | None = None
    y_range: tuple[float, float] | None = None
    at: float | None = None  # the time that a survival model's risks are measured at


@dataclass(frozen=True)
class Labels:
    """The columns that `evaluate` measures against. Each defaults to the one that `fit` was given."""

    targets: Sequence[str] = ()
    event: str | None = None
    weight: str | None = None
    group: str | None = None
    group_pattern: str | None = None
    entry: str | None = None


@dataclass(frozen=True)
class Curves:
    """What `predict` reads from each row's survival curve."""

    times: Sequence[float] = ()
    levels: Sequence[float] = ()  # of quantiles
    horizons: Sequence[float] = ()  # of restricted means
    given: str | None = None  # the column with the time that the row has reached


@dataclass(frozen=True)
class Results:
    """What `predict` writes for each row."""

    ids: Sequence[str] = ()  # columns to copy
    coverage: float | None = None
    threshold: float | None = None
    curves: Curves = Curves()
    n_reasons: int | None = None


@dataclass(frozen=True)
class Outputs:
    model: Path | None = None
    report: Path | None = None
    onnx: Path | None = None
    effects: Path | None = None
