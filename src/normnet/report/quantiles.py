"""How often the target falls below each predicted quantile, for low and high predictions."""

import numpy as np
from matplotlib.axes import Axes

from normnet.report.evaluation import Outcome
from normnet.report.style import SERIES, legend, percent_ticks, short_ticks

_GROUPS = 5
_ROWS_PER_GROUP = 40  # the fewest rows in a group, so that a small hold-out has fewer groups


def shares_below(outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
    """Each group's mean prediction, and its share of targets at or below each quantile (groups, levels)."""
    rows = outcome.weights > 0
    weights, predicted = outcome.weights[rows], outcome.predicted[rows]
    middle, count = predicted.mean(axis=1), int(np.clip(len(weights) // _ROWS_PER_GROUP, 1, _GROUPS))
    edges = np.quantile(middle, np.arange(1, count) / count, weights=weights, method="inverted_cdf")
    group = np.searchsorted(edges, middle)
    members = (np.unique(group)[:, None] == group) * weights
    members = members / members.sum(axis=1, keepdims=True)
    return members @ middle, members @ (outcome.actual[rows] <= predicted)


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
