"""The picture of the path: how much error a smaller model costs."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from normnet.model import Path
from normnet.report.style import BLUE, GREY, INK, ORANGE, axes, figure_of, label, short_ticks
from normnet.report.summary import as_reported, as_saved

_LABEL_GAP = 0.05  # of the axis's width. Columns that enter closer together share a label.


def plot_path(model: Any, ax: Axes | None = None) -> Figure:
    """Draw the validation error against the number of weights, for each model on the path.

    The bars are one standard error each way, and the large dot is the chosen model. Each column is named
    above the smallest model that uses it. A path without errors shows the number of columns in their place.

    Parameters
    ----------
    model : fitted estimator
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from normnet import NormNetRegressor
    >>> X = np.random.default_rng(0).normal(size=(50, 2))
    >>> model = NormNetRegressor(alpha=0.01, hidden=()).fit(X, X.sum(axis=1))
    >>> plot_path(model).savefig("path.png")
    """
    path = as_saved(model).path
    if path is None:
        raise ValueError("this model has no path to draw")
    path, ax, sizes = as_reported(path), axes(ax, 5.6, 4.4), path.n_weights.clip(min=1)
    heights, title = path.n_features, "columns used"
    if np.isfinite(path.errors).any():
        heights, title = path.errors, f"validation {path.metric}"
    if np.isfinite(path.standard_errors).any():
        ax.errorbar(sizes, heights, path.standard_errors, fmt="none", color=BLUE, linewidth=0.9, capsize=2)
        title += " ± 1 s.e."
    ax.plot(sizes, heights, "o-", color=BLUE, markersize=3.5, linewidth=1.6)
    ax.plot(sizes[path.best], heights[path.best], "o", color=ORANGE, markersize=8, zorder=3)
    ax.axvline(sizes[path.best], color=ORANGE, linestyle=":", linewidth=1)
    across = f"weights (the chosen model has {path.n_weights[path.best]:,})"
    ax.set(xscale="log", xlabel=across, ylabel=title, xlim=(sizes.min() / 1.5, sizes.max() * 1.5))
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 3) if sizes.max() > 30 * sizes.min() else (1, 2, 5)))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    short_ticks(ax.yaxis, integer=heights.dtype.kind == "i")
    _name_entries(path, sizes, ax)
    return figure_of(ax)


def entries(path: Path) -> dict[int, list[str]]:
    """For each point from the sparsest, the columns that no sparser point uses, the most important first."""
    seen: set[str] = set()
    entering = {}
    for point in reversed(range(len(path))):
        new = [column for column in path.predictors[point].table_columns if column.name not in seen]
        if new:
            entering[point] = [
                x.name for x in sorted(new, key=lambda x: -path.importances[point, x.position])
            ]
            seen.update(entering[point])
    return entering


def _name_entries(path: Path, sizes: np.ndarray, ax: Axes) -> None:
    places = np.log(sizes) / np.ptp(np.log(ax.get_xlim()))
    groups: dict[int, list[str]] = {}
    last = None
    for point, names in entries(path).items():
        if last is None or abs(places[last] - places[point]) >= _LABEL_GAP:
            last = point
        groups.setdefault(last, []).extend(names)
    for point, names in groups.items():
        text = label(", ".join(names), 1000)
        if len(text) > 20:
            text = label(names[0], 16) + (f" +{len(names) - 1:,}" if len(names) > 1 else "")
        ax.axvline(sizes[point], 0.97, 1.02, color=GREY, linewidth=0.8, clip_on=False)
        slant: Any = {"rotation": 60, "rotation_mode": "anchor", "va": "center", "size": 8, "color": INK}
        ax.text(sizes[point], 1.035, text, transform=ax.get_xaxis_transform(), **slant)
