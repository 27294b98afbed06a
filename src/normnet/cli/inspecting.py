"""`normnet inspect`: what a saved model is."""

from dataclasses import asdict
from pathlib import Path

from normnet import export
from normnet.cli import summaries, terminal
from normnet.cli.paths import check_outputs
from normnet.report.summary import Summary, short_formula
from normnet.report.words import listed, plural


def run(model: Path, always_formula: bool, onnx: Path | None, as_json: bool) -> None:
    check_outputs([onnx], [model])
    saved = export.read_model(model, with_path=False)
    summary = summaries.from_file(saved)
    formula = short_formula(saved.predictor, summary, always_formula)
    if onnx:
        export.to_onnx(saved.predictor, onnx, calibration=saved.calibration)
    if as_json:
        print(terminal.as_json({**asdict(summary), "formula": formula}))
        return
    lines = [*terminal.paragraph(_opening(summary)), *summaries.model_lines(summary), ""]
    lines += (
        ["Formula:", *(f"  {line}" for line in formula.split("\n"))]
        if formula
        else ["--formula prints it in full."]
    )
    terminal.show([*lines, *(["", f"Wrote {onnx}."] if onnx else [])])


def _opening(summary: Summary) -> str:
    of = f" of {summary.target}" if summary.target else ""
    into = f" into {listed(summary.classes)}" if summary.classes else ""
    extra = "prediction sets" if summary.classes else "intervals"
    rows = summary.n_calibration_rows
    calibrated = f"Its {extra} are calibrated on {plural(rows, 'row')}." if rows else f"It has no {extra}."
    return f"A {summary.task}{of}{into}. {calibrated}"
