"""`normnet predict`: a block of rows at a time, so that a file may be larger than memory."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from normnet.certify.calibration import prediction_sets
from normnet.cli import terminal
from normnet.cli.files import Block, ColumnReader, Sheet, open_sheet
from normnet.cli.files.columns import for_files
from normnet.cli.files.sheet import STREAMED
from normnet.cli.files.writers import check_format, write_blocks, write_json
from normnet.cli.options import FileOptions, Results
from normnet.cli.paths import check_outputs, reading
from normnet.cli.roles import RoleColumns, offset_columns
from normnet.cli.surprises import Surprises
from normnet.cli.survival import check_prediction, survival_columns
from normnet.export import SavedModel, read_model
from normnet.model import Column, Predictor, Table
from normnet.report.reasons import Reasons
from normnet.report.words import listed, nearest, plural
from normnet.solver.predicting import respond

_COVERAGE = 0.9
_MOST_NUMBERS = 1 << 19  # in one block of results, however many classes there are


def run(
    model: Path,
    table: Path,
    options: FileOptions,
    asked: Results,
    offset_names: Mapping[str, str | None],
    out: Path | None,
    as_json: bool,
) -> None:
    out = None if str(out) == "-" else out
    check_outputs([out], [model, table])
    check_format(out)
    saved, notes = read_model(model, with_path=False), list[str]()
    check_prediction(saved.predictor, asked.times, asked.coverage)
    _check_threshold(saved.predictor, asked.threshold)
    coverage, warnings = _coverage(saved, asked.coverage)
    spelling, offsets = saved.notes.get("spelling", {}), offset_columns(saved.notes, offset_names)
    _check_offsets(saved.predictor, offsets)
    columns = tuple(for_files(column, options) for column in saved.predictor.columns)
    predictor = replace(saved.predictor, columns=columns)
    saved, surprises = (
        replace(saved, predictor=predictor),
        Surprises(predictor, saved.notes.get("ranges", {})),
    )
    reasons = None if asked.n_reasons is None else Reasons(saved, asked.n_reasons)
    with reading(table, notes) as file:
        wanted = [*(column.name for column in (*predictor.table_columns, *offsets.values())), *asked.ids]
        unnamed = None if predictor.by_name else [f"x{j}" for j in range(predictor.n_columns)]
        sheet = open_sheet(file, options, wanted, notes.append, STREAMED, unnamed)
        reader = ColumnReader(sheet, options, spelling.get("separator", sheet.separator) == sheet.separator)
        offsets = {role: _found(sheet, role, for_files(x, options)) for role, x in offsets.items()}
        asked = replace(asked, ids=sheet.find_all(asked.ids), coverage=coverage)
        blocks = _predictions(saved, sheet, reader, asked, offsets, surprises, reasons)
        if predictor.classes is not None and len(predictor.classes) == 2:
            blocks = _with_count(
                blocks, predictor.classes.tolist()[saved.positive], asked.threshold, warnings
            )

        def result() -> dict[str, Any]:
            return {**surprises.counts(), "coverage": coverage, "notes": [*notes, *warnings]}

        if as_json and out is None:
            return write_json(blocks, result)
        write_blocks(blocks if out is None else _with_progress(blocks, surprises), out)
    if as_json:
        return print(terminal.as_json(result()))
    for line in (*notes, *surprises.sentences(), *warnings):
        terminal.warn(line)
    if out is not None:
        noun = "intervals" if predictor.classes is None else "sets"
        intervals = f", with {100 * coverage:g}% {noun}," if coverage else ""
        terminal.warn(f"Wrote {plural(surprises.n_rows, 'prediction')}{intervals} to {out}.")


def _check_threshold(predictor: Predictor, threshold: float | None) -> None:
    if threshold is None:
        return
    if predictor.classes is None or len(predictor.classes) != 2:
        raise ValueError("--threshold is for a model of two classes")
    if not 0 < threshold < 1:
        raise ValueError(f"--threshold is a probability between 0 and 1, such as 0.1, not {threshold:g}")


def _with_count(
    blocks: Iterator[pa.Table], positive: Any, threshold: float | None, notes: list[str]
) -> Iterator[pa.Table]:
    """Pass the blocks on, and then note how many rows are predicted to be of the positive class."""
    count = 0
    for block in blocks:
        count += int(np.sum(block["prediction"].to_numpy() == positive))
        yield block
    rule = "is over 0.5; --threshold changes that" if threshold is None else f"is {threshold:g} or more"
    notes.append(f"Predicted {positive} in {plural(count, 'row')}, where its probability {rule}.")


def _check_offsets(predictor: Predictor, offsets: Mapping[str, Column]) -> None:
    if predictor.has_offset and not offsets:
        raise ValueError("the model was fitted with an offset: name its column with --offset or --exposure")
    if offsets and not predictor.has_offset:
        raise ValueError("the model was fitted without an offset, so it takes no --offset or --exposure")
    if "exposure" in offsets and not predictor.family.link.takes_exposure:
        raise ValueError("--exposure is for a model with a log link; give this one's offset with --offset")


def _found(sheet: Sheet, role: str, column: Column) -> Column:
    """The exposure or offset column, under the name that this file has for it."""
    name = sheet.match(column.name)
    if name is None:
        raise ValueError(
            f"it has no column {column.name!r}, which the model needs as its {role}; --{role} names another"
        )
    return replace(column, name=name)


def _with_progress(blocks: Iterator[pa.Table], surprises: Surprises) -> Iterator[pa.Table]:
    with terminal.working("Predicting") as update:
        for block in blocks:
            update(f"Predicted {plural(surprises.n_rows, 'row')}")
            yield block


def _coverage(saved: SavedModel, asked: float | None) -> tuple[float | None, list[str]]:
    """The coverage of the intervals or sets to write, if any, and what to say about them."""
    if asked is not None and not 0 < asked < 1:
        raise ValueError(f"--coverage is a share between 0 and 1, such as 0.9, not {asked:g}")
    if saved.calibration is None:
        if asked is not None:
            raise ValueError(
                "--coverage needs a model calibrated on held-out rows: fit it without --all-rows"
            )
        return None, []
    if asked is None and saved.predictor.classes is not None:
        return None, []
    coverage = asked or _COVERAGE
    calibration = saved.calibration
    is_plain = not calibration.heuristic and calibration.n_groups is None
    if is_plain and calibration.model.classes is None and not calibration.is_vacuous(coverage):
        return coverage, []
    return coverage, list(calibration.sentences(coverage))


def _locate(predictor: Predictor, sheet: Sheet, ids: list[str]) -> dict[str, Column]:
    """The model's columns, by their names in the file."""
    others = [name for name in sheet.names if name not in ids]
    # A model of an array calls its columns x0, x1, ... A file that has x1 but no x0 may count from 1, so its
    # names cannot be trusted to mean the same columns.
    if predictor.by_name or sheet.match("x0") or set(others) == {x.name for x in predictor.table_columns}:
        return _by_name(predictor, sheet)
    names = sheet.names if len(sheet.names) == predictor.n_columns else others
    if len(names) != predictor.n_columns:
        raise ValueError(
            f"it has {plural(len(names), 'column')}, but the model was fitted on {predictor.n_columns} "
            "without names; give exactly those in order, or name them x0, x1, ..."
        )
    sheet.note("The model's columns have no names, so they were taken in order.")
    return {names[column.position]: column for column in predictor.table_columns}


def _by_name(predictor: Predictor, sheet: Sheet) -> dict[str, Column]:
    found = {sheet.match(column.name): column for column in predictor.table_columns}
    absent = [column.name for column in predictor.table_columns if sheet.match(column.name) is None]
    if len(absent) == 1 or (absent and len(sheet.names) == 1):
        sheet.find(absent[0])  # raises, with its own hint
    if absent:
        spare = [name for name in sheet.names if name not in found]
        raise ValueError(
            f"it lacks {listed(map(repr, absent))}, which the model needs{nearest(absent[0], spare)}"
        )
    if len(found) < len(predictor.table_columns):
        raise ValueError("the model has columns whose names differ only in case or spacing, and it lacks one")
    return {name: column for name, column in found.items() if name is not None}


def _predictions(
    saved: SavedModel,
    sheet: Sheet,
    reader: ColumnReader,
    asked: Results,
    offsets: dict[str, Column],
    surprises: Surprises,
    reasons: Reasons | None,
) -> Iterator[pa.Table]:
    ids, coverage = asked.ids, asked.coverage
    offset_rules = {column.name: column for column in offsets.values()}
    columns = _locate(saved.predictor, sheet, [*ids, *offset_rules])
    predictor = replace(saved.predictor, by_name=True)
    step = max(1, _MOST_NUMBERS // (3 * predictor.network.n_outputs))
    levels = {level for column in predictor.columns for level in column.levels}
    blocks = sheet.blocks(list(dict.fromkeys([*columns, *offset_rules, *ids])), levels)
    for block in blocks:
        try:
            typed = reader.typed(block, columns)
            offset_cells = reader.typed(block, offset_rules) if offsets else {}
        except ValueError:
            _name_all_strays(sheet, reader, blocks, offset_rules | columns)
            raise
        numbers = RoleColumns.read(offsets, offset_cells, block.rows)
        for i in range(0, len(block.rows), step):
            part = np.arange(i, min(i + step, len(block.rows)))
            raw = {name: source.take(part) for name, source in typed.items()}
            X = Table(raw or {"": part})  # a model of no columns still counts the rows
            values = predictor.read(X)
            surprises.count(raw, values, block.rows[part])
            offset = numbers.take(part).offset
            response = respond(predictor, values, offset, surprises.n_rows)
            if predictor.classes is None:
                results = _numbers(saved, values, response, coverage)
            else:
                results = _labels(saved, response, coverage, asked.threshold)
            results |= survival_columns(predictor, response, asked.times)
            if reasons:
                results |= reasons(values, response)
            if clash := set(ids).intersection(results):
                raise ValueError(f"--id {min(clash)!r} has the name of a column of results")
            yield pa.table({**{name: _id_cells(block, name).slice(i, step) for name in ids}, **results})
    sheet.strays.check()
    if not surprises.n_rows:
        raise ValueError("it has no rows below the names of its columns")


def _name_all_strays(
    sheet: Sheet, reader: ColumnReader, blocks: Iterator[Block], columns: dict[str, Column]
) -> None:
    """After one stray row, read on to the end, so that the error names them all."""
    if sheet.strays.count:
        for block in blocks:
            with suppress(ValueError):
                reader.typed(block, columns)
        sheet.strays.check()


def _id_cells(block: Block, name: str) -> pa.Array:
    """An --id column as the file has it, but for UUIDs and dictionaries, which become plain cells."""
    source = block.cells[name]
    if source.coded is None:
        return block.arrays[name] if source.text is None else source.text
    different, codes = source.distinct
    texts = pa.array([None if cell is None else str(cell) for cell in different], pa.string())
    return texts.take(codes % len(different))


def _numbers(
    saved: SavedModel, values: np.ndarray, response: np.ndarray, coverage: float | None
) -> dict[str, Any]:
    """The columns of a regression's results. Several quantiles share one interval, which comes last."""
    matrices = {"prediction": response}
    if saved.calibration and coverage:
        ends = saved.calibration.interval(values, response, coverage).reshape(len(response), -1, 2)
        matrices.update(lower=ends[..., 0], upper=ends[..., 1])
    several = {name: x for name, x in matrices.items() if x.shape[1] > 1}
    results = {f"{name}_{j + 1}": x[:, j] for j in range(response.shape[1]) for name, x in several.items()}
    return results | {name: x[:, 0] for name, x in matrices.items() if name not in several}


def _labels(
    saved: SavedModel, chances: np.ndarray, coverage: float | None, threshold: float | None
) -> dict[str, Any]:
    classes = np.asarray(saved.predictor.classes)
    names = classes.astype(str)
    k = saved.positive
    predicted = (
        chances.argmax(axis=1) if threshold is None else np.where(chances[:, k] >= threshold, k, 1 - k)
    )
    results = {"prediction": pa.array(classes.tolist()).take(predicted)}
    results.update({f"probability_{name}": column for name, column in zip(names, chances.T, strict=True)})
    if saved.calibration and coverage:
        flags = prediction_sets(chances, saved.calibration.thresholds(coverage))
        sets, which = np.unique(flags, axis=0, return_inverse=True)
        results["set"] = pa.array(["|".join(names[members]) for members in sets]).take(which.ravel())
    return results
