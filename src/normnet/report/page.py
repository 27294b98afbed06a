"""One self-contained HTML page about a model, for a reader who knows nothing of networks."""

import io
import warnings
from base64 import b64encode
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib import rc_context, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from normnet import __version__
from normnet.explain import interactions
from normnet.export import FilePath, SavedModel, atomic_write
from normnet.model import LabelledRows
from normnet.report import comparison
from normnet.report.checking import Evaluation, evaluate_rows, training_rows
from normnet.report.dependence import Dependence, Effect
from normnet.report.diagram import plot_network
from normnet.report.drift import NO_MOVES
from normnet.report.effects import draw_effect, is_wide
from normnet.report.evaluation import Outcome
from normnet.report.explanations import draw_interaction
from normnet.report.metrics import METRICS
from normnet.report.path import plot_path
from normnet.report.pictures import PICTURES, draw_segments
from normnet.report.style import axes
from normnet.report.summary import Summary, as_saved, main_effects, short_formula, summarize, with_positive
from normnet.report.templates import fill

_EFFECTS = 9
_PAIRS, _DRAWN_PAIRS = 5, 2
_WEAK = 0.05  # of the spread of the scores: a weaker interaction is not worth a reader's time


def write_report(
    model: Any,
    file: FilePath,
    X: Any,
    y: Any,
    *,
    train: tuple[Any, ...] | None = None,
    target: str | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    positive: Any = None,
    at: float | None = None,
) -> None:
    """Write one HTML page on a fitted estimator: how good it is, its columns and effects, and its guarantee.

    The guarantee and the intervals are those that `certify` and `calibrate` left on the model.

    Parameters
    ----------
    model : fitted estimator
    file : str or path
    X, y : table and array-like
        The rows to measure on, which `fit` should never have seen. If it has, the page says so.
    train : tuple, optional
        The training rows as `(X, y)`, followed if need be by their groups, sample weights and offset. With
        them, the page draws the effects from them, and compares the model with a cross-validated linear one
        of the same loss and preprocessing. Without them it compares with the best constant.
    target : str, optional
        The name of y. The default is `y.name`.
    groups, sample_weight, offset : array-like, optional
        Those of the rows X, as for `fit`.
    positive, at : optional
        As for `evaluate`.

    Examples
    --------
    >>> from normnet import NormNetRegressor
    >>> X = np.random.default_rng(0).normal(size=(100, 1))
    >>> model = NormNetRegressor(alpha=0.01, hidden=()).fit(X[:70], X[:70, 0])
    >>> write_report(model, "line.html", X[70:], X[70:, 0])
    """
    saved, trained = with_positive(as_saved(model), positive), training_rows(train)
    test = LabelledRows.of(X, y, sample_weight, groups, offset)
    evaluation, outcome = evaluate_rows(model, test, trained, positive, at)
    name = target or getattr(y, "name", None) or saved.notes.get("target")
    summary = summarize(saved, trained or test, None if name is None else str(name), evaluation.errors)
    write_page(file, saved, summary, outcome, trained or test, evaluation=evaluation)


def write_page(
    file: FilePath,
    saved: SavedModel,
    summary: Summary,
    outcome: Outcome,
    rows: LabelledRows,
    notes: Sequence[str] = (),
    evaluation: Evaluation | None = None,
) -> None:
    """Write the page. Effects are drawn from `rows`, and `notes` are sentences on how the table was read."""
    predictor, dependence, standards = saved.predictor, Dependence(saved, rows), outcome.standards
    effects = dependence.effects(main_effects(saved)[:_EFFECTS])
    least = _WEAK * np.linalg.norm(dependence.scores.std(axis=0))
    pairs = interactions(dependence.predictor, rows.table, _PAIRS, sample_weight=rows.weights)
    pairs = [pair for pair in pairs if pair.strength >= least]
    tallest = max(len(summary.columns), *summary.hidden, 4)
    draw_network = partial(plot_network, saved, target=summary.target)
    by_column = summary.errors.by_column if summary.errors else {}
    page = fill(
        "page.html",
        summary=summary,
        target=summary.target or ("survival" if summary.task == "survival" else "the target"),
        n_strata=len(predictor.strata_columns),
        notes=notes,
        evaluation=evaluation,
        no_moves=NO_MOVES,
        segment_pictures={
            name: _picture(partial(draw_segments, x), 3.3, 2.9)
            for name, x in list(by_column.items())[:_EFFECTS]
            if len(x) > 1
        },
        version=__version__,
        comparison=comparison,
        metrics=METRICS,
        standards=standards,
        scale=predictor.family.link.scale,
        outcomes=[
            (PICTURES[name], _picture(partial(PICTURES[name].draw, outcome), 3.7, 3.4))
            for name in standards.pictures
        ],
        effects=[(x, is_wide(x), _effect_picture(saved, x, effects)) for x in effects],
        effect_measure=dependence.measure(summary.target),
        band=dependence.band,
        pairs=pairs,
        pair_pictures=[
            (x, _picture(partial(draw_interaction, dependence, x.first, x.second), 4, 3.1))
            for x in pairs[:_DRAWN_PAIRS]
        ],
        network=_picture(draw_network, 8, 1.4 + 0.26 * min(tallest, 16)) if summary.columns else None,
        path=_picture(partial(plot_path, saved), 4.6, 3.9) if saved.path and len(saved.path) > 1 else None,
        formula=short_formula(saved.about_positive(), summary),
        width=_typical_width(saved, dependence),
    )
    with atomic_write(file, "w", encoding="utf-8") as stream:
        stream.write(page)


def _effect_picture(saved: SavedModel, effect: Effect, beside: list[Effect]) -> str:
    size = (9.5, 3.2) if is_wide(effect) else (3.3, 2.5)
    return _picture(partial(draw_effect, saved.predictor, effect, beside=beside), *size)


def _typical_width(saved: SavedModel, rows: Dependence) -> float | None:
    """The median width of the 90% intervals, or None if there are none."""
    if saved.calibration is None or saved.predictor.classes is not None:
        return None
    ends = saved.calibration.interval(rows.values, saved.predictor.response(rows.scores))
    width = float(np.median(np.diff(ends)))
    return width if np.isfinite(width) else None


def _picture(draw: Callable[[Axes], Any], width: float, height: float) -> str:
    """An SVG as a data address. In an <img> it can run nothing, and the browser's fonts draw its text."""
    settings: Any = {
        "svg.fonttype": "none",
        "svg.hashsalt": "normnet",
        "font.sans-serif": ["Arial", "DejaVu Sans"],
    }
    with style.context("default"), rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure, svg = Figure((width, height), layout="constrained"), io.BytesIO()
        draw(axes(figure.add_subplot()))
        figure.savefig(svg, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + b64encode(svg.getvalue()).decode()
