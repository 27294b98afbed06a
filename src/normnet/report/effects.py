"""Each column's effect: the mean prediction as that column is varied and the others stay as they are."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from normnet.model import Column, Predictor, dense
from normnet.report.findings import only_gaps
from normnet.report.style import GREY, SERIES, axes, figure_of, label, short_ticks
from normnet.report.summary import as_saved, used_columns
from normnet.report.words import nearest

_ROWS, _GRID, _LEVELS = 200, 40, 10


class Effect(NamedTuple):
    """Each array but `grid` is (values, outputs)."""

    column: Column
    grid: np.ndarray  # the column's values; NaN stands for a gap
    labels: list[str] | None  # for the values, unless they are a scale
    mean: np.ndarray
    low: np.ndarray  # with `high`: the band that holds the shapes of 80% of the rows' own curves
    high: np.ndarray


def effects_of(predictor: Predictor, X: Any, names: Sequence[str]) -> list[Effect]:
    """The named columns' effects, on a sample of X's rows."""
    values, known = predictor.read(X), [column.name for column in predictor.columns]
    sample = dense(values[np.sort(np.random.default_rng(0).permutation(values.shape[0])[:_ROWS])])
    effects = []
    for name in names:
        if name not in known:
            raise ValueError(f"the model does not use a column {name!r}{nearest(name, known)}")
        k = known.index(name)
        grid, labels = _grid(predictor.columns[k], dense(values[:, [k]]).ravel(), only_gaps(predictor)[k])
        effects.append(
            Effect(predictor.columns[k], grid, labels, *_curves(predictor, sample.copy(), k, grid))
        )
    return effects


def _curves(predictor: Predictor, rows: np.ndarray, k: int, grid: np.ndarray) -> tuple[np.ndarray, ...]:
    def predict(value: float) -> np.ndarray:
        rows[:, k] = value
        return predictor.response(predictor.scores(rows))

    curves = np.array([predict(value) for value in grid])
    # Each row's curve is moved to the mean's level, so that only interactions spread them.
    low, high = np.quantile(curves - curves.mean(axis=0) + curves.mean(axis=(0, 1)), [0.1, 0.9], axis=1)
    if predictor.classes is not None:
        low, high = low.clip(0, 1), high.clip(0, 1)
    return curves.mean(axis=1), low, high


def _grid(column: Column, cells: np.ndarray, is_only_gaps: bool) -> tuple[np.ndarray, list[str] | None]:
    seen, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    if is_only_gaps or not len(seen):
        return np.array([seen[0] if len(seen) else 0, np.nan]), ["filled", "gap"]
    if column.kind == "category":
        codes = seen[np.argsort(-counts, kind="stable")[:_LEVELS]]
        return codes, [column.levels[int(code)] if code >= 0 else "(any other)" for code in codes]
    if len(seen) <= 2 and column.kind == "number":
        return seen, [f"{value:g}" for value in seen]
    if len(seen) <= _GRID:
        return seen, None
    # Quantiles follow the rows, and even steps fill the stretches between them.
    quantiles = np.nanquantile(cells, np.linspace(0.01, 0.99, _GRID))
    return np.union1d(quantiles, np.linspace(quantiles[0], quantiles[-1], _GRID // 2)), None


def draw_effect(predictor: Predictor, effect: Effect, ax: Axes, beside: Sequence[Effect] = ()) -> None:
    """On a scale that also fits the effects `beside` it, so that a small effect looks small."""
    series, labels = _series(predictor, effect), effect.labels
    is_date = effect.column.kind == "date" and labels is None
    x = np.arange(len(labels)) if labels else effect.grid.astype("datetime64[s]") if is_date else effect.grid
    has_own_colors = effect.mean.shape[1] <= len(SERIES)  # then a class keeps its colour in every picture
    for i, (j, title) in enumerate(series.items()):
        color = SERIES[j if has_own_colors and len(series) > 1 else i]
        ax.plot(x, effect.mean[:, j], "o" if labels else "-", color=color, linewidth=2, label=title)
        if len(series) == 1 and labels:
            ax.vlines(x, effect.low[:, j], effect.high[:, j], color=color, alpha=0.18, linewidth=9)
        elif len(series) == 1:
            ax.fill_between(x, effect.low[:, j], effect.high[:, j], color=color, alpha=0.15, linewidth=0)
    if len(series) > 1:
        # Labels given apart from their lines may start with an underscore.
        legend: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderaxespad": 0, "handlelength": 0.8}
        ax.legend(ax.lines, list(series.values()), frameon=False, fontsize=8, **legend)
    for other in beside:
        heights = other.mean if len(series) > 1 else np.array([other.low, other.mean, other.high])[..., -1]
        ax.update_datalim([(0, heights.min()), (0, heights.max())], updatex=False)
    if is_date:
        ax.set_xmargin(0)  # tables use 9999-12-31 for "never", and Matplotlib has no later date
    ax.autoscale_view()
    _label_axes(ax, labels, is_date, predictor.classes is not None)


def _series(predictor: Predictor, effect: Effect) -> dict[int, str]:
    """The outputs to draw, and their names: the four that move most."""
    classes = predictor.classes
    if classes is not None and len(classes) == 2:
        return {1: ""}
    moved = sorted(np.argsort(-np.ptp(effect.mean, axis=0), kind="stable")[:4].tolist())
    return {j: f"output {j + 1}" if classes is None else label(classes[j], 14) for j in moved}


def _label_axes(ax: Axes, labels: list[str] | None, is_date: bool, is_probability: bool) -> None:
    if labels:
        is_tight = len(labels) * max(map(len, labels)) > 26
        slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_tight else {}
        ax.set_xticks(range(len(labels)), [label(text, 16) for text in labels], **slant)
        ax.set_xlim(-0.5, len(labels) - 0.5)
    elif is_date:
        locator = AutoDateLocator(minticks=2, maxticks=5)
        ax.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    else:
        short_ticks(ax.xaxis, 4)
    short_ticks(ax.yaxis)
    if is_probability:
        ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.3g}%"))
    ax.grid(axis="y", color=GREY, alpha=0.2)


def effect_measure(predictor: Predictor) -> str:
    if predictor.classes is None:
        return "mean prediction"
    return "mean probability" + (f" of {predictor.classes[1]}" if len(predictor.classes) == 2 else "")


def plot_effect(model: Any, X: Any, column: str, ax: Axes | None = None) -> Figure:
    """The mean prediction over rows of X as one column is varied (its partial dependence).

    The band holds the shapes of 80% of the rows' own curves: it is wide where the column interacts with
    others, and is not a confidence interval.
    """
    predictor = as_saved(model).predictor
    (effect,) = effects_of(predictor, X, [column])
    ax = axes(ax)
    draw_effect(predictor, effect, ax)
    ax.set(xlabel=label(column), ylabel=label(effect_measure(predictor), 40))
    return figure_of(ax)


def plot_effects(model: Any, X: Any, top: int = 9) -> Figure:
    """`plot_effect` for each of the `top` most important columns, on one scale, in a new pyplot figure."""
    from matplotlib import pyplot

    saved = as_saved(model)
    effects = effects_of(saved.predictor, X, [column.name for column in used_columns(saved)[:top]])
    across = min(3, max(len(effects), 1))
    down = max(-(-len(effects) // across), 1)
    figure = pyplot.figure(figsize=(3.4 * across + 0.3, 2.6 * down), layout="constrained")
    for i, effect in enumerate(effects):
        ax = axes(figure.add_subplot(down, across, i + 1))
        draw_effect(saved.predictor, effect, ax, effects)
        ax.set_xlabel(label(effect.column.name))
    figure.supylabel(label(effect_measure(saved.predictor), 40) if effects else "no column is used", size=10)
    return figure
