"""What the papers' experiments share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from numpy.typing import ArrayLike


def curve(
    axes: Axes, x: Sequence[float], y: ArrayLike, label: str, style: str = "o-", **options: Any
) -> None:
    """Draw a curve on log axes, and print it with its slope on them."""
    values = np.asarray(y, dtype=float)
    if not axes.lines:
        print(f"{axes.get_title()}; {axes.get_xlabel()}: {', '.join(map(str, x))}")
    axes.loglog(x, values, style, label=label, **options)
    axes.set_xticks(x, [f"{tick:,}" for tick in x])
    axes.minorticks_off()
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5) if high < 50 * low else (1,)))
    axes.yaxis.set_major_formatter("{x:g}")
    slope = np.polyfit(np.log(x), np.log(values), 1)[0]
    print(f"  {label:44}{''.join(f'{value:10.3g}' for value in values)}   slope {slope:+.2f}")


def shared_legend(figure: Figure, columns: int) -> None:
    """One entry per label, under the panels."""
    handles = {}
    for axes in figure.axes:
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            handles.setdefault(label, handle)
    figure.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=columns)
