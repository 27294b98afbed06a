"""`normnet inspect`: what a saved model is."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from normnet import export
from normnet.cli import roles, summaries, terminal
from normnet.cli.paths import check_outputs
from normnet.report.summary import Summary, describe, short_formula
from normnet.wording import listed, paragraph, plural


class Query(NamedTuple):
    """Where to write an SQL export, if anywhere, and the arguments of `to_sql`."""

    file: Path | None
    table: str
    keep: list[str]
    dialect: str


def run(model: Path, always_formula: bool, onnx: Path | None, query: Query, as_json: bool) -> None:
    check_outputs([onnx, query.file], [model])
    saved = export.read_model(model, with_path=False)
    summary = describe(saved)
    formula = short_formula(saved.about_positive(), summary, always_formula)
    remembered = saved.notes.get("roles", {})
    if onnx:
        export.to_onnx(saved.predictor, onnx, calibration=saved.calibration)
    if query.file:
        options: dict[str, Any] = {"keep": query.keep, "dialect": query.dialect}
        options |= {role: remembered.get(role) for role in ("exposure", "offset")}
        text = export.to_sql(saved.predictor, query.table, calibration=saved.calibration, **options)
        with export.atomic_write(query.file) as stream:
            stream.write(f"{text}\n".encode())
    if as_json:
        print(terminal.as_json({**asdict(summary), "formula": formula, "roles": remembered}))
        return
    opening = " ".join([_opening(summary), *roles.sentences(remembered)])
    lines = [*paragraph(opening), *summaries.model_lines(summary), ""]
    lines += (
        ["Formula:", *(f"  {line}" for line in formula.split("\n"))]
        if formula
        else ["--formula prints it in full."]
    )
    if written := [str(file) for file in (onnx, query.file) if file]:
        lines += ["", f"Wrote {listed(written)}."]
    terminal.show(lines)


def _opening(summary: Summary) -> str:
    of = f" of {summary.target}" if summary.target else ""
    if summary.task == "survival":
        return f"A survival model{of}. Its prediction is the log relative hazard."
    into = f" into {listed(summary.classes)}" if summary.classes else ""
    extra = "prediction sets" if summary.classes else "intervals"
    rows = summary.n_calibration_rows
    calibrated = f"Its {extra} are calibrated on {plural(rows, 'row')}." if rows else f"It has no {extra}."
    loss = "" if summary.classes or summary.loss == "squared" else f", with the {summary.loss} loss"
    return f"A {summary.task}{of}{into}{loss}. {calibrated}"
