"""Each column's effect: the mean prediction as that column is varied and the others stay as they are."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from normnet.predictor import Column, Predictor
from normnet.report.findings import is_only_gaps
from normnet.report.style import GREY, SERIES, axes, figure_of, label, short_ticks
from normnet.report.summary import as_saved, used_columns
from normnet.report.words import nearest

_ROWS, _GRID, _LEVELS = 200, 40, 10


class Effect(NamedTuple):
    grid: np.ndarray  # the column's values; NaN stands for a gap
    curves: np.ndarray  # (grid, rows, outputs): each row's prediction at each value
    names: list[str] | None  # of the values, if they are labels and not a scale


def effect(predictor: Predictor, values: Any, k: int) -> Effect:
    """The effect of `predictor.columns[k]`, on a sample of the rows that `predictor.read` gave."""
    cells = _dense(values[:, [k]]).ravel()
    grid, names = _grid(predictor.columns[k], cells, is_only_gaps(predictor, k))
    rows = _dense(values[np.sort(np.random.default_rng(0).permutation(len(cells))[:_ROWS])])
    curves = []
    for value in grid:
        rows[:, k] = value
        curves.append(predictor.response(predictor.scores(rows)))
    return Effect(grid, np.array(curves), names)


def _dense(values: Any) -> np.ndarray:
    return np.array(values.toarray() if hasattr(values, "toarray") else values, dtype=np.float64)


def _grid(column: Column, cells: np.ndarray, only_gaps: bool) -> tuple[np.ndarray, list[str] | None]:
    seen, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    if only_gaps or not len(seen):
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


def draw_effect(predictor: Predictor, values: Any, name: str, ax: Axes) -> None:
    names = [column.name for column in predictor.columns]
    if name not in names:
        raise ValueError(f"the model does not use a column {name!r}{nearest(name, names)}")
    k = names.index(name)
    grid, curves, labels = effect(predictor, values, k)
    series = _series(predictor, curves)
    is_date = predictor.columns[k].kind == "date" and labels is None
    x = np.arange(len(grid)) if labels else grid.astype("datetime64[s]") if is_date else grid
    for (output, title), color in zip(series.items(), SERIES, strict=False):
        rows = curves[:, :, output]
        mean = rows.mean(axis=1)
        ax.plot(x, mean, "o" if labels else "-", color=color, linewidth=2, label=title)
        if len(series) == 1:  # each row's curve is moved to the mean's level, so only interactions remain
            low, high = np.quantile(rows - rows.mean(axis=0) + mean.mean(), [0.1, 0.9], axis=1)
            if labels:
                ax.vlines(x, low, high, color=color, alpha=0.18, linewidth=9)
            else:
                ax.fill_between(x, low, high, color=color, alpha=0.15, linewidth=0)
    if len(series) > 1:
        # Labels given apart from their lines may start with an underscore.
        legend: Any = {
            "loc": "upper left",
            "bbox_to_anchor": (1, 1),
            "borderaxespad": 0.2,
            "handlelength": 0.8,
        }
        ax.legend(ax.lines, list(series.values()), frameon=False, fontsize=8, **legend)
    _label_axes(ax, labels, is_date, predictor.classes is not None)


def _series(predictor: Predictor, curves: np.ndarray) -> dict[int, str]:
    """The outputs to draw, and their names: the four that move most."""
    if predictor.classes is not None and len(predictor.classes) == 2:
        return {1: ""}
    names = (
        [f"output {j + 1}" for j in range(curves.shape[2])]
        if predictor.classes is None
        else predictor.classes
    )
    moved = np.argsort(-np.ptp(curves.mean(axis=1), axis=0), kind="stable")[:4]
    return {j: label(names[j], 14) for j in sorted(moved.tolist())}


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
        ax.yaxis.set_major_formatter(PercentFormatter(1))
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
    ax = axes(ax)
    draw_effect(predictor, predictor.read(X), column, ax)
    ax.set(xlabel=label(column), ylabel=label(effect_measure(predictor), 40))
    return figure_of(ax)


def plot_effects(model: Any, X: Any, top: int = 9) -> Figure:
    """`plot_effect` for each of the `top` most important columns, in a new pyplot figure."""
    from matplotlib import pyplot

    saved = as_saved(model)
    columns, values = used_columns(saved)[:top], saved.predictor.read(X)
    across = min(3, max(len(columns), 1))
    down = max(-(-len(columns) // across), 1)
    figure = pyplot.figure(figsize=(3.4 * across + 0.3, 2.6 * down), layout="constrained")
    for i, column in enumerate(columns):
        ax = axes(figure.add_subplot(down, across, i + 1))
        draw_effect(saved.predictor, values, column.name, ax)
        ax.set_xlabel(label(column.name))
    figure.supylabel(label(effect_measure(saved.predictor), 40) if columns else "no column is used", size=10)
    return figure
