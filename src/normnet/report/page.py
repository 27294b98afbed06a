"""One self-contained HTML page about a model, for a reader who knows nothing of networks."""

import io
import warnings
from base64 import b64encode
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from normnet import __version__
from normnet.certify.sample import Sample
from normnet.export import FilePath, SavedModel, atomic_write
from normnet.report import words
from normnet.report.diagram import plot_network
from normnet.report.effects import draw_effect, effect_measure, effects_of
from normnet.report.evaluation import Outcome, Rows, compare, outcome_of
from normnet.report.plots import plot_outcome, plot_path
from normnet.report.style import axes
from normnet.report.summary import Summary, as_saved, short_formula, summarize

_EFFECTS = 9
_COVERAGE = 0.9


def write_report(
    model: Any,
    file: FilePath,
    X: Any,
    y: Any,
    *,
    train: tuple[Any, ...] | None = None,
    target: str | None = None,
) -> None:
    """Write a page on a fitted estimator: how good it is on the rows X, y, its columns and its guarantee.

    X and y should be rows that `fit` never saw; if they are not, the page says so. With `train=(X, y)` or
    `(X, y, groups)`, the training rows, it also fits a linear model to compare with. `target` names y.
    The guarantee and the intervals are those that `certify` and `calibrate` left on the model.
    """
    saved, test = as_saved(model), Rows(X, y)
    trained = None if train is None else Rows(*train)
    outcome = outcome_of(saved.predictor, test) if trained is None else compare(model, test, trained)
    errors = outcome.errors(_origin(saved, test, len(outcome.actual)))
    name = target or getattr(y, "name", None) or saved.notes.get("target")
    summary = summarize(saved, trained or test, None if name is None else str(name), errors)
    page = render(saved, summary, outcome, X)
    with atomic_write(file, "w", encoding="utf-8") as stream:
        stream.write(page)


def _origin(saved: SavedModel, rows: Rows, n: int) -> str:
    count = words.plural(n, "row")
    try:
        if saved.training_rows is not None:
            ungrouped = replace(saved.training_rows, group_hashes=None)
            ungrouped.check(saved.predictor, Sample.of(saved.predictor, rows.X, rows.y), held_out=True)
    except ValueError:
        return f"{count} that include training rows or copies, which flatters the model"
    return f"{count} given as a test"


def render(saved: SavedModel, summary: Summary, outcome: Outcome, X: Any, notes: tuple[str, ...] = ()) -> str:
    """The page's HTML. `notes` are sentences on how the table was read."""
    predictor = saved.predictor
    effects = effects_of(predictor, X, [column.name for column in summary.columns[:_EFFECTS]])
    environment = Environment(
        loader=PackageLoader("normnet.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=words.number, percent=words.percent, plural=words.plural, listed=words.listed
    )
    tallest = max(len(summary.columns), *summary.hidden, 4)
    return environment.get_template("page.html").render(
        summary=summary,
        target=summary.target or "the target",
        notes=notes,
        version=__version__,
        outcome=_picture(partial(plot_outcome, outcome), 4.2, 3.8),
        effects={
            x.column.name: _picture(partial(draw_effect, predictor, x, beside=effects), 3.3, 2.3)
            for x in effects
        },
        effect_measure=effect_measure(predictor),
        network=_picture(
            partial(plot_network, saved, target=summary.target), 8, 1.4 + 0.26 * min(tallest, 16)
        ),
        path=_picture(partial(plot_path, saved), 4.4, 3) if saved.path and len(saved.path) > 1 else None,
        formula=short_formula(predictor, summary),
        width=_typical_width(saved, X),
    )


def _typical_width(saved: SavedModel, X: Any) -> float | None:
    """The median width of the intervals, or None if there are none."""
    if saved.calibration is None or saved.predictor.classes is not None:
        return None
    width = float(np.median(np.diff(saved.calibration.predict_interval(X, _COVERAGE))))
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
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + b64encode(svg.getvalue()).decode()
