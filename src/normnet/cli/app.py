"""The commands' options, and one line for every error. Each command imports its work when it runs."""

import os
import signal
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn

import typer
from typer import Argument, Option

from normnet import __version__
from normnet.cli import terminal
from normnet.cli.options import Curves, FileOptions, Labels, Outputs, Results, Roles, Testing

_INTERRUPTED = 130  # the shell's status for Ctrl-C, which Typer also returns
_FALSE_ALARM = 0.05

# Plain help, since loading Rich would double the time to show it.
app = typer.Typer(
    add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]}
)

Table = Annotated[Path, Argument(help="A CSV, TSV, Parquet or Excel file; - is standard input.")]
Model = Annotated[Path, Argument(help="A file from `normnet fit --out` or `model.save`.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Report = Annotated[Path | None, Option(metavar="FILE", help="Write an HTML page about it.")]
Remembered = Annotated[str | None, Option(metavar="COLUMN", help="Default: the one that `fit` was given.")]
At = Annotated[
    float | None, Option(metavar="TIME", help="Measure survival by then. Default: the median follow-up.")
]
Onnx = Annotated[Path | None, Option(metavar="FILE", help="Export the model to ONNX.")]

Target = Annotated[str, Option("--target", "-t", metavar="COLUMN", help="The column to predict.")]
Task = Annotated[Literal["regression", "classification"] | None, Option(help="Default: from the target.")]
Positive = Annotated[
    str | None, Option(metavar="CLASS", help="Of two, the class that results are about. Default: the rarer.")
]
Drop = Annotated[list[str] | None, Option(metavar="COLUMN", help="Leave a column out. Repeatable, or a,b,c.")]
Category = Annotated[list[str] | None, Option(metavar="COLUMN", help="Read a column as labels. Repeatable.")]
Group = Annotated[str | None, Option(metavar="COLUMN", help="Rows with one value here belong together.")]
GroupPattern = Annotated[
    str | None, Option(metavar="REGEX", help="The part of --group that names the group.")
]
Loss = Annotated[
    str | None, Option(metavar="NAME", help="Such as huber, poisson, gamma, tweedie or quantile.")
]
Power = Annotated[float | None, Option(metavar="P", help="Of the Tweedie loss, 1 to 2. Default: 1.5.")]
Levels = Annotated[
    list[str] | None, Option(metavar="LEVEL", help="Predict a quantile. Repeatable, or a,b,c.")
]
Exposure = Annotated[
    str | None, Option(metavar="COLUMN", help="Multiplies the prediction, as years at risk do.")
]
Offset = Annotated[str | None, Option(metavar="COLUMN", help="Is added to the score, on the link's scale.")]
Weight = Annotated[str | None, Option(metavar="COLUMN", help="Each row's weight.")]
Event = Annotated[
    str | None, Option(metavar="COLUMN[=VALUE]", help="1 where the target's time ends in the event, else 0.")
]
Entry = Annotated[str | None, Option(metavar="COLUMN", help="The time after which the row is at risk.")]
Strata = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="A baseline hazard per label. Repeatable.")
]
Rising = Annotated[list[str] | None, Option(metavar="COLUMN", help="Predictions never fall as it rises.")]
Falling = Annotated[list[str] | None, Option(metavar="COLUMN", help="Predictions never rise as it rises.")]
MaxFeatures = Annotated[int | None, Option(min=1, metavar="N", help="Use at most N columns.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same result.")]
Jobs = Annotated[int | None, Option(min=1, metavar="N", help="Threads. Default: one per core.")]

Separator = Annotated[str | None, Option(metavar="CHAR", help="Between cells, or 'tab'. Default: detected.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="Such as cp1251. Default: detected.")]
SheetName = Annotated[str | None, Option(metavar="NAME", help="Of a workbook. Default: detected.")]
Decimal = Annotated[Literal[".", ","] | None, Option(help="The decimal mark, if 1,234 could be either.")]
Dates = Annotated[Literal["dmy", "mdy", "ymd"] | None, Option(help="The order, if 01/02/24 is unclear.")]
Missing = Annotated[list[str] | None, Option(metavar="TEXT", help="A cell that means a gap. Repeatable.")]
SkipRow = Annotated[list[int] | None, Option(min=1, metavar="N", help="Leave row N out. Repeatable.")]


def _file_options(context: typer.Context) -> FileOptions:
    given = context.params
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(given["separator"], given["separator"])
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise ValueError(f"--separator must be one character, 'tab' or 'space', not {separator!r}")
    spelling = {name: given[name] for name in ("encoding", "sheet", "decimal", "dates")}
    return FileOptions(
        separator, missing=given["missing"] or (), skip_rows=given["skip_row"] or (), **spelling
    )


def _roles(context: typer.Context, time: str | None) -> Roles:
    given = context.params
    single = ("target", "task", "group", "group_pattern", "loss", "power", "exposure", "offset", "weight")
    fields: dict[str, Any] = {name: given[name] for name in (*single, "positive", "event", "entry")}
    fields |= {name: given.get(name) or () for name in ("drop", "increasing", "decreasing", "strata")}
    return Roles(**fields, categories=given["category"] or (), quantiles=given["quantile"] or (), time=time)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"normnet {__version__}")
        raise typer.Exit


@app.callback()
def normnet(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Small neural networks for tables, which tune themselves, name their columns and bound their error.

    \b
      normnet fit houses.csv --target price --out houses.normnet --report houses.html
      normnet predict houses.normnet new.csv --out predictions.csv
      normnet evaluate houses.normnet sold.csv
    """


@app.command()
def fit(
    context: typer.Context,
    table: Table,
    target: Target,
    out: Annotated[Path | None, Option("--out", "-o", metavar="FILE", help="Save the model.")] = None,
    report: Report = None,
    onnx: Onnx = None,
    effects: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the effects, or with --additive the tariff: CSV or xlsx."),
    ] = None,
    additive: Annotated[
        bool, Option("--additive", help="Fit a curve for each column, and no interactions.")
    ] = False,
    task: Task = None,
    positive: Positive = None,
    drop: Drop = None,
    category: Category = None,
    group: Group = None,
    group_pattern: GroupPattern = None,
    loss: Loss = None,
    power: Power = None,
    quantile: Levels = None,
    exposure: Exposure = None,
    offset: Offset = None,
    weight: Weight = None,
    event: Event = None,
    entry: Entry = None,
    strata: Strata = None,
    increasing: Rising = None,
    decreasing: Falling = None,
    time: Annotated[
        str | None,
        Option(
            metavar="COLUMN", help="Test on the latest rows; or 'none'. Default: a date that orders them."
        ),
    ] = None,
    holdout: Annotated[
        float | None, Option(metavar="SHARE", help="Of rows to test on. Default: 0.2.")
    ] = None,
    all_rows: Annotated[
        bool, Option("--all-rows", help="Train on every row; cross-validate the error.")
    ] = False,
    cap: Annotated[
        float | None, Option(metavar="SIZE", help="In the bound, larger errors count as this.")
    ] = None,
    y_range: Annotated[
        tuple[float, float] | None, Option(metavar="LOW HIGH", help="The target's limits; replaces --cap.")
    ] = None,
    at: At = None,
    max_features: MaxFeatures = None,
    max_weights: Annotated[int | None, Option(min=1, metavar="N", help="Use at most N weights.")] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    as_json: Json = False,
    separator: Separator = None,
    encoding: Encoding = None,
    sheet: SheetName = None,
    decimal: Decimal = None,
    dates: Dates = None,
    missing: Missing = None,
    skip_row: SkipRow = None,
) -> None:
    """Fit a model, and measure it on rows that it never saw."""
    from normnet.cli import fitting

    roles = _roles(context, time)
    params = {
        "max_features": max_features,
        "max_weights": max_weights,
        "hidden": () if additive else "auto",
        "random_state": seed,
        "n_jobs": jobs or -1,
    }
    testing, outputs = Testing(holdout, all_rows, cap, y_range, at), Outputs(out, report, onnx, effects)
    fitting.run(table, _file_options(context), roles, testing, params, outputs, as_json)


@app.command()
def predict(
    context: typer.Context,
    model: Model,
    table: Table,
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="FILE", help="CSV, TSV, xlsx or Parquet. Default: print.")
    ] = None,
    ids: Annotated[
        list[str] | None, Option("--id", metavar="COLUMN", help="Copy a column. Repeatable.")
    ] = None,
    coverage: Annotated[
        float | None, Option(metavar="SHARE", help="Of intervals (default: 0.9), or of sets of classes.")
    ] = None,
    threshold: Annotated[
        float | None, Option(metavar="CHANCE", help="Predict the positive class from this probability up.")
    ] = None,
    at: Annotated[
        list[float] | None, Option(metavar="TIME", help="Add the chance of no event by then. Repeatable.")
    ] = None,
    quantile: Annotated[
        list[float] | None, Option(metavar="LEVEL", help="Add the time to the event; 0.5 is the median.")
    ] = None,
    mean_until: Annotated[
        list[float] | None, Option(metavar="TIME", help="Add the mean time without the event, up to then.")
    ] = None,
    given: Annotated[
        str | None, Option(metavar="COLUMN", help="The time that the row has reached without the event.")
    ] = None,
    explain: Annotated[int | None, Option(metavar="N", help="Add each row's N main reasons.")] = None,
    exposure: Remembered = None,
    offset: Remembered = None,
    as_json: Json = False,
    separator: Separator = None,
    encoding: Encoding = None,
    sheet: SheetName = None,
    decimal: Decimal = None,
    dates: Dates = None,
    missing: Missing = None,
    skip_row: SkipRow = None,
) -> None:
    """Predict each row, with an interval or class probabilities."""
    from normnet.cli import predicting

    offsets = {"exposure": exposure, "offset": offset}
    curves = Curves(at or (), quantile or (), mean_until or (), given)
    asked = Results(ids or (), coverage, threshold, curves, explain)
    predicting.run(model, table, _file_options(context), asked, offsets, out, as_json)


@app.command()
def evaluate(
    context: typer.Context,
    model: Model,
    table: Table,
    report: Report = None,
    target: Annotated[
        list[str] | None,
        Option("--target", "-t", metavar="COLUMN", help="Default: the one that `fit` was given."),
    ] = None,
    event: Event = None,
    entry: Remembered = None,
    exposure: Remembered = None,
    offset: Remembered = None,
    weight: Remembered = None,
    group: Remembered = None,
    group_pattern: GroupPattern = None,
    at: At = None,
    as_json: Json = False,
    separator: Separator = None,
    encoding: Encoding = None,
    sheet: SheetName = None,
    decimal: Decimal = None,
    dates: Dates = None,
    missing: Missing = None,
    skip_row: SkipRow = None,
) -> None:
    """Measure a saved model on new rows with known targets, and name the columns that have moved."""
    from normnet.cli import evaluating

    labels = Labels(target or (), event, weight, group, group_pattern, entry)
    offsets = {"exposure": exposure, "offset": offset}
    evaluating.run(model, table, _file_options(context), labels, offsets, at, report, as_json)


@app.command()
def select(
    context: typer.Context,
    table: Table,
    target: Target,
    task: Task = None,
    positive: Positive = None,
    drop: Drop = None,
    category: Category = None,
    group: Group = None,
    group_pattern: GroupPattern = None,
    loss: Loss = None,
    power: Power = None,
    quantile: Levels = None,
    exposure: Exposure = None,
    offset: Offset = None,
    weight: Weight = None,
    event: Event = None,
    entry: Entry = None,
    strata: Strata = None,
    false_alarm: Annotated[
        float, Option(metavar="CHANCE", help="Of selecting from pure noise.")
    ] = _FALSE_ALARM,
    fdr: Annotated[
        float | None, Option(metavar="SHARE", help="Test each column at this false discovery rate.")
    ] = None,
    stability: Annotated[bool, Option("--stability", help="Add how often subsamples select each.")] = False,
    max_features: MaxFeatures = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    as_json: Json = False,
    separator: Separator = None,
    encoding: Encoding = None,
    sheet: SheetName = None,
    decimal: Decimal = None,
    dates: Dates = None,
    missing: Missing = None,
    skip_row: SkipRow = None,
) -> None:
    """Find the columns that matter, also those that only act together."""
    from normnet.cli import selecting

    roles = _roles(context, time="none")
    if fdr is not None:
        if stability or max_features is not None or false_alarm != _FALSE_ALARM:
            raise ValueError("--fdr cannot be used with --false-alarm, --stability or --max-features")
        if loss or quantile or any(given is not None for given in (power, exposure, offset, event)):
            raise ValueError(
                "--fdr cannot be used with --loss, --power, --quantile, --exposure, --offset or --event"
            )
        selecting.discover(table, _file_options(context), roles, fdr, seed, jobs or -1, as_json)
        return
    params = {
        "false_alarm": false_alarm,
        "max_features": max_features,
        "random_state": seed,
        "n_jobs": jobs or -1,
    }
    selecting.run(table, _file_options(context), roles, params, stability, as_json)


@app.command()
def inspect(
    model: Model,
    formula: Annotated[bool, Option("--formula", help="Print the formula, however long.")] = False,
    onnx: Onnx = None,
    sql: Annotated[Path | None, Option(metavar="FILE", help="Export the model as an SQL query.")] = None,
    table: Annotated[str, Option(metavar="NAME", help="The table that the query reads.")] = "data",
    ids: Annotated[list[str] | None, Option("--id", metavar="COLUMN", help="A column that it keeps.")] = None,
    dialect: Annotated[Literal["duckdb", "sqlite", "postgres"], Option(help="Its SQL engine.")] = "duckdb",
    as_json: Json = False,
) -> None:
    """Show what a saved model is, or export it."""
    from normnet.cli import inspecting

    inspecting.run(model, formula, onnx, inspecting.Query(sql, table, ids or [], dialect), as_json)


def run(arguments: list[str]) -> int:
    """Run a command line, and return its exit status."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: terminal.warn(f"Warning: {message}")
            status = app(arguments or ["--help"], "normnet", standalone_mode=False) or 0
    except typer.TyperException as error:
        terminal.warn(f"Error: {' '.join(error.format_message().split())}")
        return error.exit_code
    except KeyboardInterrupt:
        status = _INTERRUPTED
    except Exception as error:
        terminal.warn(f"Error: {_explain(error)}")
        return 1
    if status == _INTERRUPTED:
        terminal.warn("Interrupted.")
    return status


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    message = " ".join(str(error).split("\n"))
    if isinstance(error, MemoryError):
        return f"out of memory. {message}"
    return (
        message
        if isinstance(error, ValueError | OSError | ImportError)
        else f"{type(error).__name__}: {message}"
    )


def main() -> NoReturn:
    # Told to stop, unwind as for Ctrl-C, so that a file being written is cleared away.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    streams: list[Any] = [sys.stdout, sys.stderr]
    for stream in filter(None, streams):  # a closed stream is None
        stream.reconfigure(errors="backslashreplace")  # a name may be beyond the terminal's alphabet
    status = run(sys.argv[1:])
    if status == _INTERRUPTED:
        os._exit(status)  # files are cleared away by now, and a clean exit would wait for training threads
    sys.exit(status)
