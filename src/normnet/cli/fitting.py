"""`normnet fit`: hold rows out, fit, measure, certify, and write the model that all this describes."""

from dataclasses import asdict
from importlib import import_module
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from normnet.certify import BoundedLoss
from normnet.cli import summaries, terminal
from normnet.cli.dataset import Dataset, load
from normnet.cli.options import FileOptions, Outputs, Roles, Testing
from normnet.cli.paths import check_outputs
from normnet.export import atomic_write
from normnet.model import Predictor
from normnet.report.evaluation import Outcome, Rows, compare
from normnet.report.summary import Summary, summarize
from normnet.report.words import listed, plural

_HOLDOUT, _MOST_HELD_OUT = 0.2, 20_000  # more rows than that would hardly sharpen the figures
_FEW_HELD_OUT = 30
_FOLDS = 5


class Fitted(NamedTuple):
    model: Any
    train: Rows
    outcome: Outcome
    measured_on: str
    notes: list[str]


def run(
    table: Path,
    options: FileOptions,
    roles: Roles,
    testing: Testing,
    params: dict[str, Any],
    outputs: Outputs,
    as_json: bool,
) -> None:
    _check_request(testing, outputs)
    check_outputs(list(vars(outputs).values()), [table])
    data = load(table, options, roles)
    _check_target(data, testing)
    tell = (lambda _: None) if as_json else terminal.show
    tell(terminal.paragraphs(data.notes))

    fitted = fit_all_rows(data, params) if testing.all_rows else fit_and_hold_out(data, testing, params)
    model, errors = fitted.model, fitted.outcome.errors(fitted.measured_on)
    summary = summarize(model.to_saved(), fitted.train, data.target, errors)
    model.notes_ = {
        "target": data.target,
        "spelling": asdict(data.spelling),
        "ranges": _ranges(model.predictor_, fitted.train),
        "summary": summaries.as_notes(summary),
    }
    notes = (*data.notes, *fitted.notes)
    try:
        _write(fitted, summary, notes, outputs)  # before printing, which a closed pipe can end
    finally:
        tell([*terminal.paragraphs(fitted.notes), *summaries.model_lines(summary)])
    written = {kind: str(path) for kind, path in vars(outputs).items() if path}
    tell(["", *([f"Wrote {listed(written.values())}."] if written else []), *_unsaved(outputs)])
    if as_json:
        print(terminal.as_json({**asdict(summary), "n_rows": len(data.y), "notes": notes, "files": written}))


def _unsaved(outputs: Outputs) -> list[str]:
    return [] if outputs.model else ["The model was not saved; --out FILE saves it."]


def _check_request(testing: Testing, outputs: Outputs) -> None:
    if testing.all_rows and testing != Testing(all_rows=True):
        raise ValueError(
            "--all-rows holds nothing out to certify on, so it takes no --holdout, --cap or --y-range"
        )
    if testing.holdout is not None and not 0 < testing.holdout < 1:
        raise ValueError(
            f"--holdout is a share between 0 and 1, not {testing.holdout:g}; see also --all-rows"
        )
    if testing.cap is not None and testing.y_range is not None:
        raise ValueError("give --cap or --y-range, not both")
    if testing.cap is not None and not 0 < testing.cap < inf:
        raise ValueError(f"--cap must be a positive number, not {testing.cap:g}")
    if testing.y_range is not None and not -inf < testing.y_range[0] < testing.y_range[1] < inf:
        raise ValueError("--y-range takes two finite numbers, the lower first")
    if outputs.onnx:
        import_module("normnet.export.onnx_graph")  # without the extra, fail now and not after the fit


def _check_target(data: Dataset, testing: Testing) -> None:
    if data.task == "classification" and (testing.cap is not None or testing.y_range is not None):
        raise ValueError("--cap and --y-range are for a regression; pass --task regression if this is one")
    if testing.y_range and not testing.y_range[0] <= data.y.min() <= data.y.max() <= testing.y_range[1]:
        raise ValueError(
            f"{data.target} runs from {data.y.min():g} to {data.y.max():g}, outside --y-range; "
            "give limits that it can never leave, or use --cap"
        )


def _draw_order(data: Dataset, seed: int) -> np.ndarray:
    """Each row's place when the units are shuffled. It ignores the target, as the bounds require."""
    units = data.units
    return np.random.default_rng(seed).permutation(units.max() + 1)[units]


def fit_and_hold_out(data: Dataset, testing: Testing, params: dict[str, Any]) -> Fitted:
    order = _draw_order(data, params["random_state"])
    n_units = int(order.max()) + 1
    wanted = testing.holdout * n_units if testing.holdout else min(_HOLDOUT * n_units, _MOST_HELD_OUT)
    n_held = int(np.clip(round(wanted), 1, n_units - 2))
    train, test = data.rows(order >= n_held), data.rows(order < n_held)
    model = _fit(data, params, train)
    _guarantee(model, train, test, testing)
    units = "" if data.groups is None else f" ({plural(n_held, 'whole group')})"
    notes = [f"Trained on {plural(len(train.y), 'row')}, and held out {len(test.y):,}{units}."]
    if n_held < _FEW_HELD_OUT:
        notes.append("So few give only a rough error; --all-rows gives a steadier one, but no guarantee.")
    if data.task == "classification" and (absent := set(test.y.tolist()).difference(train.y.tolist())):
        notes.append(
            f"No training row is of class {listed(map(str, sorted(absent)))}, so it is never predicted."
        )
    with terminal.working("Fitting a linear model to compare with"):
        outcome = compare(model, test, train)
    return Fitted(model, train, outcome, f"{plural(len(test.y), 'held-out row')}{units}", notes)


def _guarantee(model: Any, train: Rows, test: Rows, testing: Testing) -> None:
    loss: dict[str, Any] = {}
    if testing.y_range:
        loss = {"y_range": testing.y_range}
        # The bound is about predictions clipped to the range, so those are what is measured and saved.
        model.predictor_ = BoundedLoss.of(model.predictor_, testing.y_range, None).confine(model.predictor_)
    elif model.predictor_.classes is None:
        loss = {"cap": testing.cap or float(f"{train.y.std() or 1:.2g}")}
    model.certify(test.X, test.y, groups=test.groups, **loss)
    model.calibrate(test.X, test.y, groups=test.groups)


def fit_all_rows(data: Dataset, params: dict[str, Any]) -> Fitted:
    """The error is that of the whole procedure, tuning included, repeated without each fold."""
    folds, outcomes = _draw_order(data, params["random_state"]) % _FOLDS, []
    for fold in range(_FOLDS):
        terminal.step(f"Cross-validating: fold {fold + 1} of {_FOLDS}")
        train = data.rows(folds != fold)
        outcomes.append(compare(_fit(data, params, train), data.rows(folds == fold), train))
    whole = "" if data.groups is None else " of whole groups"
    how = f"{plural(len(data.y), 'row')}, by nested {_FOLDS}-fold cross-validation{whole}"
    note = "Trained on every row. None is left over for a guarantee or for intervals."
    return Fitted(_fit(data, params, data.rows()), data.rows(), Outcome.join(outcomes), how, [note])


def _fit(data: Dataset, params: dict[str, Any], rows: Rows) -> Any:
    if data.task == "classification" and (rows.y == rows.y[0]).all():
        raise ValueError(
            f"once rows are held out, all that remain are of class {rows.y[0]}; the others are too rare"
        )
    return data.estimator(params).fit(rows.X, rows.y, groups=rows.groups)


def _ranges(predictor: Predictor, train: Rows) -> dict[str, list[float]]:
    values = zip(predictor.columns, predictor.read(train.X).T, strict=True)
    return {x.name: [float(np.nanmin(v)), float(np.nanmax(v))] for x, v in values if x.kind != "category"}


def _write(fitted: Fitted, summary: Summary, notes: tuple[str, ...], outputs: Outputs) -> None:
    """The model first: it took longest."""
    if outputs.model:
        fitted.model.save(outputs.model)
    if outputs.onnx:
        fitted.model.to_onnx(outputs.onnx)
    if outputs.report:
        from normnet.report.page import render

        with terminal.working("Drawing the report"):
            page = render(fitted.model.to_saved(), summary, fitted.outcome, fitted.train.X, notes)
        with atomic_write(outputs.report, "w", encoding="utf-8") as stream:
            stream.write(page)
