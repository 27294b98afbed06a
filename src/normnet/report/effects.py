"""Pictures of each column's effect on the mean prediction."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from normnet.model import LabelledRows, Predictor
from normnet.report.dependence import NAMED_LEVELS, Dependence, Effect
from normnet.report.style import GREY, INK, SERIES, axes, figure_of, label, legend, percent_ticks, short_ticks
from normnet.report.summary import as_saved, main_effects

_NARROW_LEVELS = 16  # a category with more labels than this gets a wide picture
_SHARED_SCALE = 4  # on the scale of an effect that is more times larger, this one would look flat
_LOG_RANGE = 5  # rates that differ by a larger factor get a logarithmic axis
_SKEWED = 0.15  # so does a positive column, if half of its rows lie in this share of its range
_UNSORTED_LEVELS = 8  # more levels than this are put in the order of their effects


def is_wide(effect: Effect) -> bool:
    """Whether the effect has too many labels for a picture of the usual width."""
    return _NARROW_LEVELS < len(effect.labels or ()) <= NAMED_LEVELS and not effect.is_cycle


def draw_effect(predictor: Predictor, effect: Effect, ax: Axes, beside: Sequence[Effect] = ()) -> None:
    """Draw an effect with its band and rug, on a scale that also fits those `beside` it of a like size."""
    names = ["" if len(effect.shown) == 1 else output_name(predictor, j) for j in effect.shown]
    # A class keeps its colour in every picture, if there are colours enough.
    has_own_colors = len(effect.shown) > 1 and effect.mean.shape[1] <= len(SERIES)
    colors = [SERIES[j if has_own_colors else i] for i, j in enumerate(effect.shown)]
    draw_curves(effect, names, colors, ax, predictor.classes is not None)
    like = _sharing(effect, beside or [effect])
    ends = np.array([_extent(x) for x in like])
    low, high = ends.min(), ends.max()
    means = np.concatenate([x.mean[:, x.shown].ravel() for x in like])
    is_log = predictor.family.link.takes_exposure and low > 0 and means.max() > _LOG_RANGE * means.min()
    if is_log:
        ax.set_yscale("log")
        _log_ticks(ax.yaxis)
        low, high = np.log([low, high])
    if low < high:
        limits = np.array([low, high]) + np.array([-0.14, 0.08]) * (high - low)  # with room for the rug
        ax.set_ylim(*(np.exp(limits) if is_log else limits))
    if not is_log:
        (short_ticks if predictor.classes is None else percent_ticks)(ax.yaxis)


def _sharing(effect: Effect, effects: Sequence[Effect]) -> list[Effect]:
    """Those of the effects that share this one's scale. The tallest sets the first scale, and so on."""
    least = max(map(_height, effects)) / _SHARED_SCALE
    if _height(effect) >= least:
        return [x for x in effects if _height(x) >= least]
    return _sharing(effect, [x for x in effects if _height(x) < least])


def _extent(effect: Effect) -> tuple[float, float]:
    """The range of the curves and of most of the band, whose widest stretch would flatten them."""
    mean, low, high = (x[:, effect.shown] for x in (effect.mean, effect.low, effect.high))
    if np.isnan(low).all():
        return mean.min(), mean.max()
    widths = np.fmax.reduce(high - low, axis=1)
    shares = (1 if effect.labels is None else effect.rug + 1e-9) * ~np.isnan(
        widths
    )  # a rare level has little say
    reach = 2 * np.quantile(np.nan_to_num(widths), 0.5, weights=shares, method="inverted_cdf")
    ends = np.array([np.nanmin(low), np.nanmax(high)]).clip(mean.min() - reach, mean.max() + reach)
    return min(mean.min(), ends[0]), max(mean.max(), ends[1])


def _height(effect: Effect) -> float:
    low, high = _extent(effect)
    return high - low


def _log_ticks(axis: Any) -> None:
    decades = np.ptp(np.log10(np.maximum(axis.get_view_interval(), 1e-300)))
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 2 else (1,), numticks=7))
    axis.set(minor_locator=NullLocator(), major_formatter=FuncFormatter(lambda x, _: f"{x:,g}"))


def output_name(predictor: Predictor, j: int) -> str:
    """The name of a class, a quantile or an output, for a legend."""
    if predictor.classes is not None:
        return label(predictor.classes[j], 14)
    levels = getattr(predictor.family, "levels", None)
    return f"quantile {levels[j]:g}" if levels else f"output {j + 1}"


def draw_curves(effect: Effect, names: list[str], colors: Sequence[str], ax: Axes, is_share: bool) -> None:
    """Draw the outputs `effect.shown` against the column, under the given names."""
    lines = (_draw_scale if effect.labels is None else _draw_levels)(effect, colors, ax)
    if effect.labels is None and np.isnan(effect.grid[-1]):
        ax.set_title("dotted: if missing", loc="right", y=0.88, size=8, color=INK)
    if any(names):
        across = len(names) if sum(map(len, names)) <= 24 else 2
        legend(ax, lines, names, loc="lower left", bbox_to_anchor=(0, 1), ncols=across, handlelength=0.9)
    (percent_ticks if is_share else short_ticks)(ax.yaxis)
    ax.grid(axis="y", color=GREY, alpha=0.2)


def _draw_scale(effect: Effect, colors: Sequence[str], ax: Axes) -> list[Any]:
    is_date, filled, lines = effect.column.kind == "date", ~np.isnan(effect.grid), []
    x, rug = (v.astype("datetime64[s]") if is_date else v for v in (effect.grid[filled], effect.rug))
    for j, color in zip(effect.shown, colors, strict=True):
        lines += ax.plot(x, effect.mean[filled, j], color=color, linewidth=1.5)
        ax.fill_between(
            x, effect.low[filled, j], effect.high[filled, j], color=color, alpha=0.22, linewidth=0
        )
        if not filled.all():
            ax.axhline(effect.mean[-1, j], color=color, linestyle=":", linewidth=1)
    ax.vlines(rug, 0, 0.035, transform=ax.get_xaxis_transform(), color=INK, alpha=0.4, linewidth=0.6)
    if is_date:
        ax.set_xmargin(0)  # tables use 9999-12-31 for "never", and Matplotlib has no later date
        locator = AutoDateLocator(minticks=2, maxticks=5)
        ax.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    ax.autoscale_view()
    span = np.ptp(effect.grid[filled])
    if not is_date and x[0] > 0 and np.median(rug) - x[0] < _SKEWED * span and x[-1] > _LOG_RANGE * x[0]:
        ax.set_xscale("log")
        _log_ticks(ax.xaxis)
    elif not is_date:
        short_ticks(ax.xaxis, 5, integer=bool((effect.grid[filled] % 1 == 0).all()))
    return lines


def _draw_levels(effect: Effect, colors: Sequence[str], ax: Axes) -> list[Any]:
    n, lines = len(effect.grid), []
    order = np.arange(n)
    if n > _UNSORTED_LEVELS and not (effect.is_cycle or effect.column.ordered):
        order = np.argsort(effect.mean[:, effect.shown[0]], kind="stable")
    labels = np.array(effect.labels, object)[order]
    if n > NAMED_LEVELS:
        for j, color in zip(effect.shown, colors, strict=True):
            lines += ax.plot(effect.mean[order, j], ".", color=color, markersize=3, rasterized=True)
        ax.set_xticks([0, n / 2, n - 1], [label(labels[0], 12), f"all {n:,} levels", label(labels[-1], 12)])
        return lines
    size = 5 if n * len(colors) <= 24 else 3.5
    for i, (j, color) in enumerate(zip(effect.shown, colors, strict=True)):
        x = np.arange(n) + 0.17 * (i - (len(colors) - 1) / 2)
        lines += ax.plot(
            x, effect.mean[order, j], "o-" if effect.is_cycle else "o", color=color, markersize=size
        )
        ax.vlines(x, effect.low[order, j], effect.high[order, j], color=color, alpha=0.28, linewidth=2 * size)
    ax.use_sticky_edges = False  # or the bars would end the axis at 0
    heights = 0.07 * effect.rug[order] / effect.rug.max()
    ax.bar(range(n), heights, 0.5, transform=ax.get_xaxis_transform(), color=GREY, alpha=0.5)
    texts = [label(text, 18) for text in labels]
    slant: dict[str, Any] = {}
    if effect.is_cycle:
        texts = [
            text[:3].rstrip(":") if n <= _UNSORTED_LEVELS or i % (n // 6) == 0 else ""
            for i, text in enumerate(texts)
        ]
    elif n * max(map(len, texts)) > 26:
        slant = {"rotation": 35 if n <= _UNSORTED_LEVELS else 90, "rotation_mode": "anchor", "ha": "right"}
        slant |= {"va": "top" if n <= _UNSORTED_LEVELS else "center", "size": 8}
    ax.set_xticks(range(n), texts, **slant)
    ax.set_xlim(-0.5, n - 0.5)
    return lines


def plot_effect(
    model: Any,
    X: Any,
    column: str,
    ax: Axes | None = None,
    *,
    y: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
) -> Figure:
    """Draw the mean prediction over the rows of X as one column is varied: its partial dependence.

    Parameters
    ----------
    model : fitted estimator
    X : table
        Typical rows, such as the training rows.
    column : str
        A date's own name gives its trend, and a name such as "sold (weekday)" one of its cycles.
    ax : matplotlib.axes.Axes, optional
    y : array-like, optional
        With the rows' targets, the band is an approximate 95% pointwise confidence band. Without them it
        holds 80% of the rows' own curves, and is wide where the column interacts. A caption says which.
    groups, sample_weight, offset : array-like, optional
        As for `fit`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from normnet import PlainNetwork, Predictor
    >>> line, X = Predictor.of_network(PlainNetwork([[[2.0]]])), np.arange(50.0)[:, None]
    >>> plot_effect(line, X, "x0", Figure().add_subplot()).axes[0].get_xlabel()
    'x0'
    """
    saved = as_saved(model)
    dependence = Dependence(saved, LabelledRows.of(X, y, sample_weight, groups, offset))
    effect = dependence.effect(column)
    ax = axes(ax, 9 if is_wide(effect) else 5)
    draw_effect(saved.predictor, effect, ax)
    ax.set(xlabel=label(effect.title), ylabel=label(dependence.measure(_target(saved, y)), 40))
    if np.isfinite(effect.low).any():
        below: Any = {"xycoords": ax.xaxis.label, "textcoords": "offset points", "ha": "center", "va": "top"}
        ax.annotate(f"Shading: {dependence.band}", (0.5, 0), (0, -4), size=7.5, color=INK, **below)
    return figure_of(ax)


def plot_effects(
    model: Any,
    X: Any,
    top: int = 9,
    *,
    y: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
) -> Figure:
    """Draw `plot_effect` for each of the most important columns, in a new pyplot figure.

    Effects of a like size share their scale.

    Parameters
    ----------
    model : fitted estimator
    X : table
    top : int, default 9
        How many columns to draw.
    y, groups, sample_weight, offset : array-like, optional
        As for `plot_effect`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from normnet import PlainNetwork, Predictor
    >>> model = Predictor.of_network(PlainNetwork([[[1, 1]], [[1]]]))
    >>> X = np.random.default_rng(0).normal(size=(50, 2))
    >>> plot_effects(model, X).savefig("effects.png")
    """
    from matplotlib import pyplot

    saved = as_saved(model)
    dependence = Dependence(saved, LabelledRows.of(X, y, sample_weight, groups, offset))
    effects = dependence.effects(main_effects(saved)[:top])
    narrow, wide = [x for x in effects if not is_wide(x)], [x for x in effects if is_wide(x)]
    across = 3 if wide else min(3, max(len(narrow), 1))
    narrow_rows = -(-len(narrow) // across)
    down = max(narrow_rows + len(wide), 1)
    figure = pyplot.figure(figsize=(max(3.4 * across + 0.3, 5), 2.7 * down + 0.3), layout="constrained")
    grid = figure.add_gridspec(down, across)
    places = [*(grid[i] for i in range(len(narrow))), *(grid[i, :] for i in range(narrow_rows, down))]
    for effect, place in zip([*narrow, *wide], places, strict=False):
        ax = axes(figure.add_subplot(place))
        draw_effect(saved.predictor, effect, ax, effects)
        ax.set_xlabel(label(effect.title))
    measure = label(dependence.measure(_target(saved, y)), 40)
    figure.supylabel(measure if effects else "no column is used", size=10)
    if effects:
        figure.supxlabel(f"Shading: {dependence.band}", size=8)
    return figure


def _target(saved: Any, y: Any) -> Any:
    return getattr(y, "name", None) or saved.notes.get("target")
