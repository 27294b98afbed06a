"""Pictures of a fitted model. Each draws on `ax`, or on a new pyplot figure, and returns the figure."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter, PercentFormatter

from normnet.report.evaluation import Outcome, Rows, outcome_of
from normnet.report.style import BLUE, GREY, INK, ORANGE, axes, figure_of, label, short_ticks
from normnet.report.summary import as_saved, used_columns

_POINTS = 2000  # more would only hide each other
_CLASSES = 15


def plot_path(model: Any, ax: Axes | None = None) -> Figure:
    """Validation error and the number of weights against alpha, with the chosen point marked."""
    path = as_saved(model).path
    if path is None:
        raise ValueError("this model has no path to draw")
    ax = axes(ax)
    has_errors = bool(np.isfinite(path.errors).any())
    sizes = ax.twinx() if has_errors else ax
    sizes.plot(path.alphas, path.n_weights, "o-", color=ORANGE, markersize=3, linewidth=1.2)
    most = max(path.n_weights.max(), 10)
    if most > 100:
        sizes.set_yscale("symlog", linthresh=10)
    else:
        sizes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    sizes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
    sizes.set_ylim(0, most * (2 if most > 100 else 1.1))
    sizes.set_ylabel("weights", color=ORANGE)
    if has_errors:
        axes(sizes).spines["right"].set(visible=True, color=GREY)
        ax.plot(path.alphas, path.errors, "o-", color=BLUE, markersize=3, linewidth=1.8)
        ax.set_ylabel(f"validation {path.metric}", color=BLUE)
        short_ticks(ax.yaxis)
    positive = path.alphas[path.alphas > 0]
    if len(positive) == len(path):
        ax.set_xscale("log")
        ax.xaxis.set_minor_formatter(NullFormatter())
    elif len(positive):
        ax.set_xscale("symlog", linthresh=positive.min())
    chosen = path.alphas[path.best]
    ax.axvline(chosen, color=INK, linestyle=":", linewidth=1)
    ax.text(chosen, 1.01, "chosen", transform=ax.get_xaxis_transform(), ha="center", va="bottom", size=9)
    ax.set_xlabel("alpha, the pressure to be small")
    return figure_of(ax)


def plot_importances(model: Any, top: int = 20, ax: Axes | None = None) -> Figure:
    """Bars of `feature_importances_` for the `top` columns that the model uses."""
    used = used_columns(as_saved(model))
    shown = used[:top]
    ax = axes(ax, height=1 + 0.26 * max(len(shown), 2))
    ax.barh(range(len(shown)), [column.importance for column in shown], color=BLUE, height=0.7)
    ax.set_yticks(range(len(shown)), [label(column.name) for column in shown])
    ax.invert_yaxis()
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    rest = f" ({len(used) - top:,} more columns not shown)" if len(used) > top else ""
    ax.set_xlabel(f"share of importance{rest}" if used else "the model uses no column")
    return figure_of(ax)


def plot_predictions(model: Any, X: Any, y: Any, ax: Axes | None = None) -> Figure:
    """Predicted against actual: a scatter for a regression, and counts of each pair for a classifier."""
    return plot_outcome(outcome_of(as_saved(model).predictor, Rows(X, y)), ax)


def plot_outcome(outcome: Outcome, ax: Axes | None = None) -> Figure:
    ax = axes(ax, 4.6, 4.2)
    (_scatter if outcome.is_regression else _confusion)(outcome.actual, outcome.predicted, ax)
    ax.set(xlabel="actual", ylabel="predicted")
    return figure_of(ax)


def _scatter(actual: np.ndarray, predicted: np.ndarray, ax: Axes) -> None:
    rows = np.random.default_rng(0).permutation(actual.size)[:_POINTS]
    x, y = actual.ravel()[rows], predicted.ravel()[rows]
    is_crowded = len(rows) > 400
    ax.scatter(x, y, s=7 if is_crowded else 16, color=BLUE, alpha=0.3 if is_crowded else 0.6, linewidths=0)
    ends = [min(x.min(), y.min()), max(x.max(), y.max())]
    ax.plot(ends, ends, color=INK, linewidth=1)
    short_ticks(ax.xaxis)
    short_ticks(ax.yaxis)


def _confusion(actual: np.ndarray, predicted: np.ndarray, ax: Axes) -> None:
    labels, codes = np.unique(np.concatenate([predicted, actual]).astype(str), return_inverse=True)
    names = [label(name, 18) for name in labels]
    if len(labels) > _CLASSES:
        common = np.sort(np.argsort(-np.bincount(codes), kind="stable")[: _CLASSES - 1])
        names = [*(names[k] for k in common), "all others"]
        codes = np.where(np.isin(codes, common), np.searchsorted(common, codes), _CLASSES - 1)
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, tuple(codes.reshape(2, -1)), 1)
    ax.pcolormesh(counts, cmap="Blues", vmin=0, vmax=1.15 * counts.max(), edgecolors="white")
    for i, j in np.argwhere(counts):
        color = "white" if counts[i, j] > 0.6 * counts.max() else INK
        ax.text(j + 0.5, i + 0.5, f"{counts[i, j]:,}", ha="center", va="center", color=color, size=9)
    places = np.arange(len(names)) + 0.5
    is_tight = len(names) * max(map(len, names)) > 36
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_tight else {}
    ax.set_xticks(places, names, **slant)
    ax.set_yticks(places, names)
    ax.invert_yaxis()
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
