"""`normnet fit`: hold rows out, fit, measure, certify, and write the model that all this describes."""

from dataclasses import asdict, replace
from importlib import import_module
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from normnet.certify import BoundedLoss, calibrate
from normnet.cli import summaries, terminal
from normnet.cli.certifying import guarantee
from normnet.cli.dataset import Dataset, load
from normnet.cli.files.writers import check_format, write_table
from normnet.cli.holdout import Split, hold_out, outer_folds
from normnet.cli.options import FileOptions, Outputs, Roles, Testing
from normnet.cli.paths import check_outputs
from normnet.cli.survival import refuse_beside_event
from normnet.cli.timeline import forward_splits
from normnet.effects.tariff import tariff
from normnet.model import LabelledRows, Predictor
from normnet.report.evaluation import Outcome, check_time, compare
from normnet.report.measuring import measure
from normnet.report.segments import Segmenter
from normnet.report.summary import Summary, summarize
from normnet.wording import listed, paragraphs, plural

_FEW_HELD_OUT = 30
_VALIDATED_FROM = [0.55, 0.7, 0.85]  # the share of the rows, in time order, before each tuning fold
_FORWARD = (
    "They are forward errors of a model trained on earlier rows, and the future may differ from the past."
)


class Fitted(NamedTuple):
    model: Any
    train: LabelledRows
    outcome: Outcome
    tested: np.ndarray  # the positions of the outcome's rows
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
    seed = params["random_state"]
    split = None if testing.all_rows else hold_out(data, testing.holdout, seed)
    data, train = data.settled(None if split is None else split.train)
    _check_target(data, testing)
    tell = (lambda _: None) if as_json else terminal.show
    tell(paragraphs(data.notes))

    if split is None:
        fitted = fit_all_rows(data, train, params)
    else:
        fitted = (fit_forwards if data.timeline else fit_and_hold_out)(data, train, split, testing, params)
    fitted = fitted._replace(outcome=replace(fitted.outcome, at=testing.at))
    model, saved = fitted.model, fitted.model.to_saved()
    segments = Segmenter(saved).add(saved.predictor.read(data.rows(fitted.tested).table)).segments()
    errors = measure(fitted.outcome, fitted.measured_on, segments)
    summary = summarize(saved, fitted.train, data.target, errors)
    model.notes_ = {
        "target": data.target,
        "spelling": {"separator": data.separator, "roles": data.numbers.spellings()},
        "roles": data.roles,
        "options": {"event": roles.event, "group": roles.group, "group_pattern": roles.group_pattern},
        "ranges": _ranges(model.predictor_, fitted.train),
        "value_labels": _value_labels(model.predictor_, data),
        "summary": summary.as_notes(),
    }
    notes = (*data.notes, *fitted.notes)
    try:
        # Write the files before printing, since a closed pipe can end the run.
        _write(fitted, summary, notes, outputs)
    finally:
        tell([*paragraphs(fitted.notes), *summaries.model_lines(summary)])
    written = {kind: str(path) for kind, path in vars(outputs).items() if path}
    tell(["", *([f"Wrote {listed(written.values())}."] if written else []), *_unsaved(outputs)])
    if as_json:
        more = {"n_rows": len(data.y), "time": data.timeline and data.timeline.name, "notes": notes}
        print(terminal.as_json({**asdict(summary), **more, "roles": data.roles, "files": written}))


def _unsaved(outputs: Outputs) -> list[str]:
    return [] if outputs.model else ["The model was not saved; --out FILE saves it."]


def _check_request(testing: Testing, outputs: Outputs) -> None:
    if testing.all_rows and testing != Testing(all_rows=True, at=testing.at):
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
    check_format(outputs.effects, "--effects")
    if outputs.onnx:
        import_module("normnet.export.onnx_graph")  # without the extra, fail now and not after the fit


def _check_target(data: Dataset, testing: Testing) -> None:
    check_time(testing.at, data.task == "survival")
    if data.task == "survival":
        refuse_beside_event({"--cap": testing.cap, "--y-range": testing.y_range})
    if data.task == "classification" and (testing.cap is not None or testing.y_range is not None):
        raise ValueError("--cap and --y-range are for a regression; pass --task regression if this is one")
    if _has_several_quantiles(data) and (testing.cap is not None or testing.y_range is not None):
        raise ValueError("several quantiles have no error to bound, so they take no --cap or --y-range")
    if testing.y_range and data.numbers.offset is not None:
        raise ValueError("an exposure or offset can take a prediction outside any --y-range: use --cap")
    if testing.y_range and not testing.y_range[0] <= data.y.min() <= data.y.max() <= testing.y_range[1]:
        raise ValueError(
            f"{data.target} runs from {data.y.min():g} to {data.y.max():g}, outside --y-range; "
            "give limits that it can never leave, or use --cap"
        )


def _has_several_quantiles(data: Dataset) -> bool:
    return isinstance(data.loss.get("quantile"), list)


def fit_and_hold_out(
    data: Dataset, train: LabelledRows, split: Split, testing: Testing, params: dict[str, Any]
) -> Fitted:
    """Train on some rows, and measure, certify and calibrate that very model on the others."""
    test = data.rows(split.test)
    model = _confined(_fit(data, train, params, split.train), testing)
    if data.task != "survival":
        guarantee(model, train, test, data.rows(np.delete(np.arange(len(data.y)), split.train)), testing)

    units = "" if test.groups is None else f" ({plural(test.n_units, 'whole group')})"
    notes = [f"Trained on {plural(len(train.y), 'row')}, and held out {len(test.y):,}{units}."]
    if n_copies := len(data.y) - len(train.y) - len(test.y):
        notes.append(
            f"Copies of a row stay together, and count once when held out: {n_copies:,} were set aside. "
            "The figures are for a new row that is no copy."
        )
    if data.task == "survival":
        notes.append("There is no guarantee and no interval, since censoring hides some rows' errors.")
    elif test.weights is not None:
        notes.append("The measured errors are weighted. The guarantee counts every row alike.")
    if test.n_units < _FEW_HELD_OUT:
        notes.append("So few give only a rough error; --all-rows gives a steadier one, but no guarantee.")
    if data.task == "classification" and (absent := set(test.y.tolist()).difference(train.y.tolist())):
        notes.append(
            f"No training row is of class {listed(map(str, sorted(absent)))}, so it is never predicted."
        )
    outcome = _compared(model, test, train)
    return Fitted(model, train, outcome, split.test, f"{plural(len(test.y), 'held-out row')}{units}", notes)


def fit_forwards(
    data: Dataset, train: LabelledRows, split: Split, testing: Testing, params: dict[str, Any]
) -> Fitted:
    """Measure a model of the earlier rows on the latest ones, and then refit on them all."""
    test = data.rows(split.test)
    earlier = _confined(_fit(data, train, params, split.train), testing)
    outcome = _compared(earlier, test, train)
    terminal.step("Refitting with the latest rows")
    rows = data.training_rows()
    model = _confined(_fit(data, rows, params), testing)
    notes = [
        *_time_notes(data),
        f"Measured a model of {plural(len(train.y), 'earlier row')} on the latest {len(test.y):,}, and then "
        "refitted it on every row. The future is not drawn like the past, so there is no guarantee.",
    ]
    if testing.cap is not None:
        notes.append("Without a guarantee, --cap has no effect.")
    if set(train.group_names) & set(test.group_names):
        notes.append("The groups go on through time, so the error is for later rows of known groups.")
    if data.task == "classification" and set(train.y.tolist()) != set(data.y.tolist()):
        notes.append("A class first occurs in the latest rows, so there are no prediction sets.")
    elif data.task != "survival":
        floor = None if data.task == "classification" or data.y.min() < 0 else np.zeros(1)
        calibration = calibrate(
            earlier.predictor_, test.table, test.y, offset=test.offset, heuristic=_FORWARD
        )
        model.calibration_ = replace(calibration, floor=floor).moved_to(model.predictor_)
    how = f"the latest {plural(len(test.y), 'row')}, before the refit that includes them"
    return Fitted(model, rows, outcome, split.test, how, notes)


def fit_all_rows(data: Dataset, rows: LabelledRows, params: dict[str, Any]) -> Fitted:
    """Fit to every row, and measure the error by repeating the whole fit, with its tuning, on each fold."""
    folds, outcomes = outer_folds(data, params["random_state"]), []
    for k, fold in enumerate(folds, 1):
        terminal.step(f"Cross-validating: fold {k} of {len(folds)}")
        train = data.training_rows(fold.train)
        model = _fit(data, train, params, fold.train)
        outcomes.append(_compared(model, data.rows(fold.test), train))
    outcome = Outcome.join(outcomes)
    kind = " forwards in time" if data.timeline else "" if data.groups is None else " of whole groups"
    how = f"{plural(len(outcome.actual), 'row')}, by nested {len(folds)}-fold cross-validation{kind}"
    note = "Trained on every row. None is left over for a guarantee or for intervals."
    tested = np.concatenate([fold.test for fold in folds])
    return Fitted(_fit(data, rows, params), rows, outcome, tested, how, [*_time_notes(data), note])


def _compared(model: Any, test: LabelledRows, train: LabelledRows) -> Outcome:
    with terminal.working("Fitting a linear model to compare with"):
        return compare(model, test, train, model.to_saved().positive)


def _time_notes(data: Dataset) -> list[str]:
    if data.timeline is None or data.timeline.is_named:
        return []
    return [f"{data.timeline.name} orders the rows, so they are split by time; --time none splits at random."]


def _confined(model: Any, testing: Testing) -> Any:
    """The model with its predictions clipped to --y-range, since the figures are about those."""
    if testing.y_range:
        model.predictor_ = BoundedLoss.of(model.predictor_, testing.y_range, None).confine(model.predictor_)
    return model


def _fit(data: Dataset, rows: LabelledRows, params: dict[str, Any], which: np.ndarray | None = None) -> Any:
    """A model of `rows`: those at `which`, or all. If time orders them, it is tuned forwards."""
    if data.task == "classification" and (rows.y == rows.y[0]).all():
        fix = "; if time means nothing here, add --time none" if data.timeline else ""
        raise ValueError(
            f"once rows are held out, all that remain are of class {rows.y[0]}; the others are too rare{fix}"
        )
    if data.task == "survival" and not rows.y["event"].any():
        raise ValueError("once rows are held out, none that remains has an event; the events are too rare")
    if data.timeline is not None:
        times = data.timeline.times if which is None else data.timeline.times[which]
        params = {**params, "cv": forward_splits(times, rows.groups, _VALIDATED_FROM) or None}
    return data.fit(rows, params)


def _ranges(predictor: Predictor, train: LabelledRows) -> dict[str, list[float]]:
    """Round numbers around each column's values, since its very extremes would be single rows' cells."""
    ranges = {}
    for column, values in zip(predictor.columns, predictor.read(train.table).T, strict=True):
        if column.kind != "category":
            low, high = np.nanmin(values), np.nanmax(values)
            step = 10 ** np.floor(np.log10((high / 5 - low / 5) or abs(high) or 1))
            ranges[column.name] = [float(low - low % step), float(high + -high % step)]
    return ranges


def _value_labels(predictor: Predictor, data: Dataset) -> dict[str, dict[str, str]]:
    """The value labels to save with the model: all of a quantity's, and those of a category's levels."""
    numbers = {x.name for x in predictor.table_columns if x.kind == "number"}
    numbers |= {data.target} if predictor.classes is None else set()
    known = {x.name: set(x.levels) for x in (*predictor.table_columns, *predictor.strata_columns)}
    known[data.target] = set(map(str, () if predictor.classes is None else predictor.classes))
    kept = {}
    for name, labels in data.value_labels.items():
        if name in numbers:
            kept[name] = labels
        elif (levels := known.get(name)) and levels.isdisjoint(labels):  # no level can be taken for a code
            kept[name] = {code: x for code, x in labels.items() if x in levels}
    return kept


def _write(fitted: Fitted, summary: Summary, notes: tuple[str, ...], outputs: Outputs) -> None:
    """Write the files that were asked for. The model comes first, since it is the costliest to lose."""
    if outputs.model:
        fitted.model.save(outputs.model)
    if outputs.onnx:
        fitted.model.to_onnx(outputs.onnx)
    if outputs.effects:
        with terminal.working("Estimating the effects"):
            write_table(
                tariff(fitted.model.to_saved(), fitted.train, fitted.model.notes_["roles"]), outputs.effects
            )
    if outputs.report:
        from normnet.report.page import write_page

        with terminal.working("Drawing the report"):
            write_page(outputs.report, fitted.model.to_saved(), summary, fitted.outcome, fitted.train, notes)
