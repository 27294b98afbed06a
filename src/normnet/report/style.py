"""What the pictures share: colours, axes, and labels that stay plain text."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from normnet.wording import printable

# Okabe and Ito's colours, which most colour-blind readers can tell apart.
BLUE, ORANGE, GREY, INK = "#0072b2", "#d55e00", "#8a939e", "#1f2933"
SERIES = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", INK, GREY)


def axes(ax: Axes | None, width: float = 5.0, height: float = 3.6) -> Axes:
    """The caller's axes, or those of a new pyplot figure, with a quiet frame."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(width, height), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelcolor=INK, labelsize=9)
    return ax


def figure_of(ax: Axes) -> Figure:
    """The whole figure that the axes are in."""
    figure = ax.get_figure()
    assert figure is not None
    return figure.figure


def label(text: Any, limit: int = 30) -> str:
    """A user's text for Matplotlib: not too long, and never read as mathematics."""
    shown = printable(str(text))
    if len(shown) > limit:
        shown = f"{shown[: limit - 9]}…{shown[-8:]}"  # long names often differ only at the end
    return shown.replace("$", r"\$")


def legend(ax: Axes, handles: list[Any], names: list[str], **options: Any) -> None:
    """A small legend without a frame. Names that start with an underscore are shown too."""
    ax.legend(handles, names, frameon=False, fontsize=8, borderaxespad=0.1, columnspacing=1.0, **options)


def percent_ticks(axis: Any) -> None:
    """Few ticks, as percentages from 0 to 100."""
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda x, _: f"{100 * x:z.3g}%" if -1e-9 < x < 1 + 1e-9 else ""))


def short_ticks(axis: Any, most: int = 5, integer: bool = False) -> None:
    """Few ticks, as 250k and 1.5M, unless only the last digits tell them apart."""
    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 2.5, 5, 10], integer=integer))
    low, high = axis.get_view_interval()
    size = max(abs(low), abs(high))
    if 1e4 <= size < 1e12 and high - low > size / 20:
        unit, suffix = next(x for x in ((1e9, "bn"), (1e6, "M"), (1e3, "k")) if size >= x[0])
        axis.set_major_formatter(
            FuncFormatter(lambda value, _: f"{value / unit:g}{suffix}" if value else "0")
        )
