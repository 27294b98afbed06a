"""Kaplan-Meier curves by risk group, beside the curves that a survival model predicts."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from normnet.explain.rows import sample_rows
from normnet.model.survival import Outcomes, RiskSets
from normnet.model.survival.outcomes import FROM_THE_START
from normnet.report.evaluation import Outcome
from normnet.report.measuring import equal_groups
from normnet.report.style import BLUE, GREY, ORANGE, legend, percent_ticks, short_ticks

_GROUPS = {
    1: {"all rows": BLUE},
    2: {"low risk": BLUE, "high risk": ORANGE},
    3: {"low risk": BLUE, "medium risk": GREY, "high risk": ORANGE},
}
_TIMES = 300  # at which the curves are drawn
_AVERAGED_ROWS = 2000
_Z = 1.96


class GroupCurves(NamedTuple):
    """One risk group's share without an event, at each of `times`."""

    n_rows: int
    times: np.ndarray
    observed: np.ndarray
    low: np.ndarray  # with `high`, a 95% pointwise interval
    high: np.ndarray
    predicted: np.ndarray


def risk_groups(outcome: Outcome) -> list[GroupCurves]:
    """The curves of each third of the rows, from the lowest hazard up. Equal scores stay together."""
    return [_curves(outcome, rows) for rows in equal_groups(outcome.predicted[:, 0], outcome.weights, 3)]


def _curves(outcome: Outcome, rows: np.ndarray) -> GroupCurves:
    y, weights = outcome.actual[rows, :3], outcome.weights[rows] / outcome.weights[rows].max()
    risk_sets = RiskSets(y, weights)  # of all the strata together
    times = np.linspace(max(Outcomes.of(y).entry.min(), 0), y[:, 0].max(), _TIMES)
    steps = np.searchsorted(risk_sets.times, times, side="right")
    observed = np.append(1, risk_sets.kaplan_meier())[steps]
    # Greenwood's variance, with the effective number at risk under weights, on the scale log(-log(survival)).
    at_risk = risk_sets.at_risk(weights)
    hazard, n_effective = risk_sets.event_weights / at_risk, at_risk**2 / risk_sets.at_risk(weights**2)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        variance = np.append(0, np.cumsum(hazard / (1 - hazard) / n_effective))[steps]
        power = np.exp(_Z * np.sqrt(variance) / -np.log(observed))
        low, high = observed**power, observed ** (1 / power)
    return GroupCurves(len(rows), times, observed, low, high, _predicted(outcome, rows, times))


def _predicted(outcome: Outcome, rows: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The curve that Kaplan and Meier's would follow if the model were right.

    From each time to the next, it falls by the mean risk of the rows that are then at risk. Rows of different
    folds have different baselines.
    """
    if outcome.baselines is None:
        return np.full(len(times), np.nan)
    chosen, weights = sample_rows(outcome.weights[rows], _AVERAGED_ROWS)
    baselines, scores = outcome.baselines[rows[chosen]], outcome.predicted[rows[chosen], 0]
    time, _, entry, stratum = Outcomes.of(outcome.actual[rows[chosen]])
    curves = np.ones((len(chosen), 1 + len(times)))
    for baseline in set(baselines):
        own = baselines == baseline
        curves[own, 1:] = baseline.survival(scores[own], times, stratum[own], entry[own])
    starts, before, after = np.append(FROM_THE_START, times[:-1]), curves[:, :-1], curves[:, 1:]
    at_risk = (entry[:, None] < times) & (time[:, None] > starts) & (before > 0) & ~np.isnan(after)
    risks = 1 - np.divide(after, before, out=np.ones_like(after), where=at_risk)
    return np.cumprod(1 - weights @ risks / np.maximum(weights @ at_risk, 1e-300))


def draw_risk_groups(outcome: Outcome, ax: Axes) -> None:
    """Draw each risk group's Kaplan-Meier curve with its interval, and its predicted curve."""
    groups, lines, names = risk_groups(outcome), [], []
    for x, (name, color) in zip(groups, _GROUPS[len(groups)].items(), strict=True):
        lines += ax.step(x.times, x.observed, where="post", color=color, linewidth=1.8)
        if outcome.groups is None:  # Greenwood's formula takes the rows to be independent
            ax.fill_between(x.times, x.low, x.high, step="post", color=color, alpha=0.13, linewidth=0)
        ax.plot(x.times, x.predicted, "--", color=color, linewidth=1.1)
        names.append(f"{name} ({x.n_rows:,})")
    legend(ax, lines, names, loc="best")
    ax.set(xlabel="time", ylabel="share without the event", ylim=(0, 1.02))
    ax.set_xlim(left=min(x.times[0] for x in groups))
    percent_ticks(ax.yaxis)
    short_ticks(ax.xaxis)
