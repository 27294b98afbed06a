"""The commands, and one line for every error. Each command imports its work when it runs."""

import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import is_dataclass, replace
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any, Literal, NoReturn, get_args, get_origin

import typer
from typer import Argument, Option

from normnet import __version__
from normnet.cli import terminal
from normnet.cli.options import (
    At,
    FileOptions,
    Labels,
    Learning,
    Onnx,
    Outputs,
    Remembered,
    Report,
    Results,
    Roles,
    Testing,
    takes,
)

_INTERRUPTED = 130  # the shell's status for Ctrl-C, which Typer also returns
_FALSE_ALARM = 0.05

# Plain help, since loading Rich would double the time to show it.
app = typer.Typer(
    add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]}
)

Table = Annotated[Path, Argument(help="CSV, Parquet, Excel, SPSS, Stata or SAS; - is standard input.")]
Model = Annotated[Path, Argument(help="A file from `normnet fit --out` or `model.save`.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def command(*left_out: str) -> Callable[[Any], Any]:
    """Register a command. A parameter that is a dataclass stands for its fields, except those left out."""

    def options(owner: Any) -> Iterator[Parameter]:
        for x in signature(owner).parameters.values():
            if is_dataclass(x.annotation):
                yield from options(x.annotation)
            elif x.name not in left_out:
                kind, option = get_args(x.annotation)
                if get_origin(kind) is Sequence:  # Typer takes only lists
                    x = x.replace(
                        annotation=Annotated[GenericAlias(list, get_args(kind)) | None, option], default=None
                    )
                yield x.replace(kind=Parameter.KEYWORD_ONLY)

    def call(owner: Any, given: dict[str, Any]) -> Any:
        own = {
            name: call(x.annotation, given) if is_dataclass(x.annotation) else given.get(name)
            for name, x in signature(owner).parameters.items()
        }
        return owner(**{name: value for name, value in own.items() if value is not None})

    def register(function: Any) -> Any:
        flat: Any = wraps(function)(lambda **given: call(function, given))
        flat.__signature__ = Signature(list(options(function)))
        flat.__annotations__ = {x.name: x.annotation for x in options(function)}
        return app.command()(flat)

    return register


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


@command()
def fit(
    table: Table,
    roles: Roles,
    outputs: Outputs,
    testing: Testing,
    learning: Learning,
    options: FileOptions,
    as_json: Json = False,
) -> None:
    """Fit a model, and measure it on rows that it never saw."""
    from normnet.cli import fitting

    fitting.run(table, options, roles, testing, learning.parameters(), outputs, as_json)


@command()
def predict(
    model: Model,
    table: Table,
    asked: Results,
    options: FileOptions,
    out: Annotated[
        Path | None, takes("FILE", "CSV, TSV, xlsx or Parquet. Default: print CSV.", "--out", "-o")
    ] = None,
    exposure: Remembered = None,
    offset: Remembered = None,
    as_json: Json = False,
) -> None:
    """Predict each row, with an interval or class probabilities."""
    from normnet.cli import predicting

    predicting.run(model, table, options, asked, {"exposure": exposure, "offset": offset}, out, as_json)


@command()
def evaluate(
    model: Model,
    table: Table,
    labels: Labels,
    options: FileOptions,
    report: Report = None,
    exposure: Remembered = None,
    offset: Remembered = None,
    at: At = None,
    as_json: Json = False,
) -> None:
    """Measure a saved model on new rows with known targets, and name the columns that have moved."""
    from normnet.cli import evaluating

    offsets = {"exposure": exposure, "offset": offset}
    evaluating.run(model, table, options, labels, offsets, at, report, as_json)


@command("increasing", "decreasing", "time", "additive", "max_weights")
def select(
    table: Table,
    roles: Roles,
    learning: Learning,
    options: FileOptions,
    false_alarm: Annotated[float, takes("CHANCE", "Of selecting from pure noise.")] = _FALSE_ALARM,
    fdr: Annotated[float | None, takes("SHARE", "Test each column at this false discovery rate.")] = None,
    stability: Annotated[bool, Option("--stability", help="Add how often subsamples select each.")] = False,
    as_json: Json = False,
) -> None:
    """Find the columns that matter, also those that only act together."""
    from normnet.cli import selecting

    roles, params = replace(roles, time="none"), learning.parameters()
    if fdr is None:
        return selecting.run(
            table, options, roles, {**params, "false_alarm": false_alarm}, stability, as_json
        )
    if stability or learning.max_features is not None or false_alarm != _FALSE_ALARM:
        raise ValueError("--fdr cannot be used with --false-alarm, --stability or --max-features")
    if roles.quantiles or {roles.loss, roles.power, roles.exposure, roles.offset, roles.event} != {None}:
        raise ValueError(
            "--fdr cannot be used with --loss, --power, --quantile, --exposure, --offset or --event"
        )
    selecting.discover(table, options, roles, fdr, learning.seed, params["n_jobs"], as_json)


@command()
def inspect(
    model: Model,
    formula: Annotated[bool, Option("--formula", help="Print the formula, however long.")] = False,
    onnx: Onnx = None,
    sql: Annotated[Path | None, takes("FILE", "Export the model as an SQL query.")] = None,
    table: Annotated[str, takes("NAME", "The table that the query reads.")] = "data",
    ids: Annotated[Sequence[str], takes("COLUMN", "A column that it keeps.", "--id")] = (),
    dialect: Annotated[Literal["duckdb", "sqlite", "postgres"], Option(help="Its SQL engine.")] = "duckdb",
    as_json: Json = False,
) -> None:
    """Show what a saved model is, or export it."""
    from normnet.cli import inspecting

    inspecting.run(model, formula, onnx, inspecting.Query(sql, table, list(ids), dialect), as_json)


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
