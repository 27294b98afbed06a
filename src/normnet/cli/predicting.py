"""`normnet predict`: a block of rows at a time, so that a file may be larger than memory."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from normnet.certify.calibration import prediction_sets
from normnet.cli import terminal
from normnet.cli.files import Block
from normnet.cli.files.writers import check_format, write_blocks, write_json
from normnet.cli.options import FileOptions, Results
from normnet.cli.paths import check_outputs, reading
from normnet.cli.roles import RoleColumns, offset_columns
from normnet.cli.scoring import ModelReader, check_offsets
from normnet.cli.surprises import Surprises
from normnet.cli.survival import check_prediction, survival_columns
from normnet.export import SavedModel, read_model
from normnet.model import Predictor
from normnet.solver.predicting import respond
from normnet.wording import plural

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
    check_prediction(saved.predictor, curves := asked.curves, asked.coverage)
    if not (curves.times or curves.levels or curves.horizons):  # so the file needs no strata
        saved = replace(saved, predictor=replace(saved.predictor, baseline=None))
    _check_threshold(saved.predictor, asked.threshold)
    coverage, warnings = _coverage(saved, asked.coverage)
    predictor, offsets = saved.predictor, offset_columns(saved.notes, offset_names)
    check_offsets(predictor, offsets)
    offsets |= offset_columns({}, {"given": curves.given})
    surprises = Surprises(saved)
    reasons = None
    if asked.n_reasons is not None:
        from normnet.report.reasons import Reasons  # it loads SciPy, which plain predictions do without

        reasons = Reasons(saved, asked.n_reasons)
    with reading(table, notes) as file:
        reader = ModelReader(saved, file, options, offsets, asked.ids, notes)
        asked = replace(asked, ids=reader.sheet.find_all(asked.ids), coverage=coverage)
        blocks = _predictions(reader, asked, surprises, reasons)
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


def _predictions(
    reader: ModelReader, asked: Results, surprises: Surprises, reasons: Callable[..., Any] | None
) -> Iterator[pa.Table]:
    saved, predictor, ids, coverage = reader.saved, reader.saved.predictor, asked.ids, asked.coverage
    step = max(1, _MOST_NUMBERS // (3 * predictor.network.n_outputs))
    for block in reader.blocks({column.name: column for column in reader.offsets.values()}, ids):
        numbers = RoleColumns.read(reader.offsets, block.others, block.rows)
        for i in range(0, len(block.rows), step):
            part = np.arange(i, min(i + step, len(block.rows)))
            table = block.table(part)
            values = predictor.read(table)
            surprises.count(table, values, block.rows[part])
            offset = numbers.take(part).offset
            response = respond(predictor, values, offset, surprises.n_rows)
            if predictor.classes is None:
                results = _numbers(saved, values, response, coverage)
            else:
                results = _labels(saved, response, coverage, asked.threshold)
            given = numbers.take(part).values.get("given")
            results |= survival_columns(
                predictor, table, block.rows[part], response[:, 0], asked.curves, given
            )
            if reasons:
                results |= reasons(values, response)
            if clash := set(ids).intersection(results):
                raise ValueError(f"--id {min(clash)!r} has the name of a column of results")
            yield pa.table({**{name: _id_cells(block.raw, name).slice(i, step) for name in ids}, **results})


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
