"""The picture of the regularisation path."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from normnet.model import Path
from normnet.report.style import BLUE, GREY, INK, ORANGE, axes, figure_of, label, short_ticks
from normnet.report.summary import as_saved

_LABEL_GAP = 0.05  # of the axis's width. Columns that enter closer together share a label.


def plot_path(model: Any, ax: Axes | None = None) -> Figure:
    """Draw the validation error and the number of weights against alpha, and where each column enters.

    The error bars are one standard error each way, where that was measured. A dotted line marks the chosen
    point. Columns are named above the largest alpha at which they are used.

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
    ax = axes(ax, 5.6, 4.4)
    has_errors = bool(np.isfinite(path.errors).any())
    sizes = ax.twinx() if has_errors else ax
    _draw_sizes(path, sizes)
    if has_errors:
        axes(sizes).spines["right"].set(visible=True, color=GREY)
        ax.plot(path.alphas, path.errors, "o-", color=BLUE, markersize=3, linewidth=1.8)
        has_bars = bool(np.isfinite(path.standard_errors).any())
        if has_bars:
            ax.errorbar(
                path.alphas, path.errors, path.standard_errors, fmt="none", color=BLUE, lw=0.9, capsize=2
            )
        ax.set_ylabel(f"validation {path.metric}" + (" ± 1 s.e." if has_bars else ""), color=BLUE)
        short_ticks(ax.yaxis)
    positive = path.alphas[path.alphas > 0]
    if len(positive) == len(path):
        ax.set_xscale("log")
        decades = np.ptp(np.log10(positive))
        ax.xaxis.set_major_locator(
            LogLocator(subs=(1,) if decades > 2.5 else (1, 3) if decades > 1 else (1, 2, 3, 5))
        )
        ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        ax.xaxis.set_minor_formatter(NullFormatter())
    elif len(positive):
        ax.set_xscale("symlog", linthresh=positive.min())
    chosen = path.alphas[path.best]
    ax.axvline(chosen, color=INK, linestyle=":", linewidth=1)
    upright: Any = {"textcoords": "offset points", "rotation": 90, "va": "center", "size": 8}
    ax.annotate("chosen", (chosen, 0.55), (3, 0), xycoords=ax.get_xaxis_transform(), **upright)
    ax.set_xlabel("alpha, the strength of the penalty")
    _name_entries(path, ax)
    return figure_of(ax)


def _draw_sizes(path: Path, ax: Axes) -> None:
    ax.plot(path.alphas, path.n_weights, "o-", color=ORANGE, markersize=3, linewidth=1.2)
    most = max(path.n_weights.max(), 10)
    if most > 100:
        ax.set_yscale("symlog", linthresh=10)
    else:
        ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
    ax.set_ylim(0, most * (2 if most > 100 else 1.1))
    ax.set_ylabel("weights", color=ORANGE)


def entries(path: Path) -> dict[int, list[str]]:
    """For each point from the sparsest, the columns that no sparser point uses, the most important first."""
    seen: set[str] = set()
    entering = {}
    for point in reversed(range(len(path))):
        new = [column for column in path.predictors[point].columns if column.name not in seen]
        if new:
            entering[point] = [
                x.name for x in sorted(new, key=lambda x: -path.importances[point, x.position])
            ]
            seen.update(entering[point])
    return entering


def _name_entries(path: Path, ax: Axes) -> None:
    scale = ax.xaxis.get_transform()
    places = scale.transform(path.alphas) / np.ptp(scale.transform(np.array(ax.get_xlim())))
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
        ax.axvline(path.alphas[point], 0.97, 1.02, color=GREY, linewidth=0.8, clip_on=False)
        slant: Any = {"rotation": 60, "rotation_mode": "anchor", "va": "center", "size": 8, "color": INK}
        ax.text(path.alphas[point], 1.035, text, transform=ax.get_xaxis_transform(), **slant)
