"""The pictures of a model's predictions against what happened."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from normnet.report.errors import RIVALS, Segment
from normnet.report.evaluation import Outcome
from normnet.report.formulas import rates
from normnet.report.measuring import bins
from normnet.report.quantiles import draw_shares_below
from normnet.report.style import BLUE, GREY, INK, ORANGE, label, legend, percent_ticks, short_ticks
from normnet.report.survival import draw_risk_groups

_POINTS = 2000  # more would only hide each other
_CLASSES = 15
_Z = 1.96
_LINES: dict[str, Any] = {
    "model": {"color": BLUE, "linewidth": 2, "markersize": 5, "zorder": 3},
    "linear": {"color": ORANGE, "linewidth": 1, "markersize": 3},
    "constant": {"color": GREY, "linewidth": 1, "markersize": 3},
}


def _calibration(outcome: Outcome, ax: Axes) -> None:
    drawn, reach = {}, []
    for rival in [name for name in outcome.rivals if name != "constant"]:
        found, what = bins(outcome, rival)
        figures = [(getattr(x, rival), x.observed, x.observed_se, x.n_rows) for x in found]
        expected, observed, se, n = np.reshape(figures, (-1, 4)).T
        drawn[RIVALS[rival]] = ax.plot(expected, observed, "o-", **_LINES[rival])[0]
        reach += [expected, observed]
        if rival == "model":
            reach += _wilson(observed, se, n)
            ax.vlines(expected, *reach[-2:], color=BLUE, alpha=0.45, linewidth=1.2)
    ends = [np.nanmin(np.concatenate(reach), initial=1), np.nanmax(np.concatenate(reach), initial=0)]
    ax.plot(ends, ends, color=INK, linewidth=0.8, zorder=1)
    legend(ax, list(drawn.values()), list(drawn), loc="upper left")
    ax.set(xlabel=label(f"predicted {what}", 48), ylabel="observed share, with 95% interval")
    percent_ticks(ax.xaxis)
    percent_ticks(ax.yaxis)


def _wilson(share: np.ndarray, se: np.ndarray, n_rows: np.ndarray) -> list[np.ndarray]:
    """The ends of Wilson's 95% interval, for as many independent rows as the standard error implies."""
    share = share.clip(0, 1)
    n = np.divide(share * (1 - share), se**2, out=n_rows.copy(), where=se > 1e-9)
    k = _Z**2 / n
    middle, half = (share + k / 2) / (1 + k), np.sqrt(k * share * (1 - share) + k**2 / 4) / (1 + k)
    return [middle - half, middle + half]


def _deciles(outcome: Outcome, ax: Axes) -> None:
    found, what = bins(outcome)
    x, observed, se = np.arange(1, len(found) + 1), *np.array([(x.observed, x.observed_se) for x in found]).T
    drawn = {"observed, with 95% interval": _estimates(ax, x, observed, se)}
    for rival in outcome.rivals:
        drawn[RIVALS[rival]] = ax.plot(x, [getattr(b, rival) for b in found], ".-", **_LINES[rival])[0]
    legend(ax, list(drawn.values()), list(drawn), loc="upper left")
    ax.set(xlabel=f"{'decile' if len(found) == 10 else 'group'} of the predicted {what}", ylabel=what)
    ax.xaxis.set_major_locator(MaxNLocator(10, integer=True))
    ax.set_ylim(bottom=0)
    short_ticks(ax.yaxis)


def _estimates(ax: Axes, x: np.ndarray, values: np.ndarray, se: np.ndarray) -> Any:
    """Dots with 95% intervals, which are symmetric in the logarithm since counts and costs are skewed."""
    factor = np.exp(_Z * se / np.where(values > 0, values, np.nan))
    ax.vlines(x, values / factor, values * factor, color=INK, alpha=0.45, linewidth=1.2)
    return ax.plot(x, values, "o", color=INK, markersize=4.5, zorder=4)[0]


def draw_segments(segments: Sequence[Segment], ax: Axes) -> None:
    """Draw the observed and the expected rate in each segment of a column."""
    x, exposure = np.arange(len(segments)), np.array([x.exposure for x in segments])
    observed, expected, se = np.array([(x.observed, x.expected, x.ratio_se * x.expected) for x in segments]).T
    _estimates(ax, x, observed / exposure, se / exposure)
    ax.plot(x, expected / exposure, "_", color=BLUE, markersize=min(14, 150 / len(x)), markeredgewidth=2)
    slant: Any = {"rotation": 50, "ha": "right", "rotation_mode": "anchor", "size": min(8, 160 / len(x))}
    ax.set_xticks(x, [label(x.value, 24) for x in segments], **slant)
    ax.set_ylim(0, min(ax.get_ylim()[1], 1.5 * max(np.maximum(observed, expected) / exposure)))
    short_ticks(ax.yaxis)


def _roc(outcome: Outcome, ax: Axes) -> None:
    k, hits = outcome.observed.subject, outcome.observed.y[:, outcome.observed.subject]
    _cumulative(outcome, {name: -x[:, k] for name, x in outcome.rivals.items()}, 1 - hits, hits, ax)
    ax.set(xlabel="false positive rate", ylabel=f"true positive rate, for {label(outcome.positive, 18)}")


def _lorenz(outcome: Outcome, ax: Axes) -> None:
    keys = {name: -rates(x.sum(axis=1), outcome.exposure) for name, x in outcome.rivals.items()}
    _cumulative(outcome, keys, outcome.exposure, outcome.actual.sum(axis=1), ax)
    whole = "exposure" if outcome.has_exposure else "rows"
    ax.set(xlabel=f"share of the {whole}, highest rate first", ylabel="share of the observed total")


def _cumulative(
    outcome: Outcome, keys: dict[str, np.ndarray], x: np.ndarray, y: np.ndarray, ax: Axes
) -> None:
    """Draw the running shares of two amounts against each other, in the order of each rival's keys."""
    lines = []
    for rival, key in keys.items():
        rank = np.unique(key, return_inverse=True)[1]
        sums = [np.bincount(rank + 1, outcome.weights * amounts).cumsum() for amounts in (x, y)]
        lines += ax.plot(*(found / (found[-1] or 1) for found in sums), **_LINES[rival])
    legend(ax, lines, [RIVALS[rival] for rival in keys], loc="lower right")
    percent_ticks(ax.xaxis)
    percent_ticks(ax.yaxis)


def _scatter(outcome: Outcome, ax: Axes) -> None:
    predicted = outcome.predicted[outcome.weights > 0]
    actual = np.broadcast_to(outcome.actual[outcome.weights > 0], predicted.shape)
    ax.set(xlabel="actual", ylabel="predicted")
    rows = np.random.default_rng(0).permutation(actual.size)[:_POINTS]
    x, y = actual.ravel()[rows], predicted.ravel()[rows]
    is_crowded = len(rows) > 400
    ax.scatter(x, y, s=7 if is_crowded else 16, color=BLUE, alpha=0.3 if is_crowded else 0.6, linewidths=0)
    ends = [min(x.min(), y.min()), max(x.max(), y.max())]
    ax.plot(ends, ends, color=INK, linewidth=1)
    short_ticks(ax.xaxis)
    short_ticks(ax.yaxis)


def _confusion(outcome: Outcome, ax: Axes) -> None:
    actual, predicted = outcome.actual, np.array(outcome.classes, object)[outcome.predicted.argmax(axis=1)]
    ax.set(xlabel="actual", ylabel="predicted")
    labels, codes = np.unique(np.concatenate([predicted, actual]).astype(str), return_inverse=True)
    names = [label(name, 18) for name in labels]
    if len(labels) > _CLASSES:
        common = np.sort(np.argsort(-np.bincount(codes), kind="stable")[: _CLASSES - 1])
        names = [*(names[k] for k in common), "all others"]
        codes = np.where(np.isin(codes, common), np.searchsorted(common, codes), _CLASSES - 1)
    counts = np.zeros((len(names), len(names)))
    np.add.at(counts, tuple(codes.reshape(2, -1)), outcome.weights)
    ax.pcolormesh(counts, cmap="Blues", vmin=0, vmax=1.15 * counts.max(), edgecolors="white")
    size = 9 if len(names) <= 6 else 7.5
    for i, j in np.argwhere(counts):
        color = "white" if counts[i, j] > 0.6 * counts.max() else INK
        ax.text(j + 0.5, i + 0.5, f"{counts[i, j]:,.0f}", ha="center", va="center", color=color, size=size)
    places = np.arange(len(names)) + 0.5
    is_tight = len(names) * max(map(len, names)) > 36
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_tight else {}
    ax.set_xticks(places, names, **slant)
    ax.set_yticks(places, names)
    ax.invert_yaxis()
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)


class Picture(NamedTuple):
    draw: Callable[[Outcome, Axes], None]
    title: str
    caption: str


# By the names that a family's `Standards` lists.
PICTURES = {
    "scatter": Picture(
        _scatter, "Predicted against actual", "Each dot is a row. A perfect one lies on the line."
    ),
    "quantiles": Picture(
        draw_shares_below,
        "Share below each quantile",
        "The rows are grouped by their prediction. A true quantile stays near its dashed line.",
    ),
    "deciles": Picture(
        _deciles,
        "Observed against expected",
        "The rows are grouped by this model's prediction. A good model's line follows the dots.",
    ),
    "calibration": Picture(
        _calibration,
        "Calibration",
        "The rows are grouped by their predicted probability. True probabilities lie on the diagonal.",
    ),
    "roc": Picture(_roc, "ROC curve", "It shows what each threshold finds. The area under it is the AUC."),
    "lorenz": Picture(
        _lorenz, "Lorenz curve", "Twice the area between the curve and the diagonal is the Gini index."
    ),
    "kaplan-meier": Picture(
        draw_risk_groups,
        "Survival by risk group",
        "The rows are grouped by their predicted hazard. Solid lines are Kaplan-Meier curves, with 95% "
        "pointwise intervals if the rows are independent. Dashed lines are what "
        "the model predicts for each group.",
    ),
    "confusion": Picture(
        _confusion, "The likeliest class", "The counts on the diagonal are the rows that it gets right."
    ),
}
