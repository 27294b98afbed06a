"""How often the target falls below each predicted quantile, for low and high predictions."""

import numpy as np
from matplotlib.axes import Axes

from normnet.report.evaluation import Outcome
from normnet.report.measuring import equal_groups
from normnet.report.style import SERIES, legend, percent_ticks, short_ticks

_GROUPS = 5
_ROWS_PER_GROUP = 40  # the fewest rows in a group, so that a small hold-out has fewer groups


def shares_below(outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
    """Each group's mean prediction, and its share of targets at or below each quantile (groups, levels)."""
    weights, predicted = outcome.weights, outcome.predicted
    figures = np.column_stack([predicted.mean(axis=1), outcome.actual <= predicted])
    count = int(np.clip(np.count_nonzero(weights) // _ROWS_PER_GROUP, 1, _GROUPS))
    groups = equal_groups(figures[:, 0], weights, count)
    means = np.array([np.average(figures[rows], axis=0, weights=weights[rows]) for rows in groups])
    return means[:, 0], means[:, 1:]


def draw_shares_below(outcome: Outcome, ax: Axes) -> None:
    """Draw `shares_below` for each quantile, beside a dashed line at its level."""
    (middles, shares), levels, lines = shares_below(outcome), outcome.family.quantiles, []
    for j, level in enumerate(levels):
        color = SERIES[j % len(SERIES)]
        lines += ax.plot(middles, shares[:, j], "o-", color=color, markersize=4)
        ax.axhline(level, color=color, linestyle="--", linewidth=0.8)
    names = [f"{level:g}" for level in levels]
    legend(ax, lines, names, loc="lower left", bbox_to_anchor=(0, 1), ncols=5, handlelength=1.2)
    ax.set(xlabel="mean prediction", ylabel="share of targets at or below the quantile", ylim=(-0.03, 1.03))
    percent_ticks(ax.yaxis)
    short_ticks(ax.xaxis)
