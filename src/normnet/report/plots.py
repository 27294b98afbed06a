"""Pictures of a model's importances, and of its predictions against what happened."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from normnet.model import LabelledRows
from normnet.report.evaluation import Outcome, outcome_of
from normnet.report.metrics import rarer_class
from normnet.report.quantiles import draw_shares_below
from normnet.report.style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    axes,
    figure_of,
    label,
    legend,
    percent_ticks,
    short_ticks,
)
from normnet.report.summary import as_saved, used_columns
from normnet.report.survival import draw_risk_groups

_POINTS = 2000  # more would only hide each other
_CLASSES = 15
_Z = 1.96


def plot_importances(model: Any, top: int = 20, ax: Axes | None = None) -> Figure:
    """Draw bars of `feature_importances_` for the columns that the model uses.

    Parameters
    ----------
    model : fitted estimator
    top : int, default 20
        The most columns to draw.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from normnet import NormNetRegressor
    >>> X = np.random.default_rng(0).normal(size=(50, 2))
    >>> model = NormNetRegressor(alpha=0.01, hidden=()).fit(X, X.sum(axis=1))
    >>> plot_importances(model).savefig("importances.png")
    """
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


def plot_predictions(
    model: Any, X: Any, y: Any, ax: Axes | None = None, *, sample_weight: Any = None, offset: Any = None
) -> Figure:
    """Draw predicted against actual: a scatter for a regression, and counts of each pair for a classifier.

    For a survival model it draws Kaplan-Meier curves by risk group, beside the predicted curves.

    Parameters
    ----------
    model : fitted estimator
    X, y : table and array-like
        Rows that `fit` never saw.
    ax : matplotlib.axes.Axes, optional
    sample_weight, offset : array-like, optional
        As for `fit`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from normnet import PlainNetwork, Predictor
    >>> model = Predictor.of_network(PlainNetwork([[[1, 1]], [[1]]]))
    >>> X = np.random.default_rng(0).normal(size=(50, 2))
    >>> plot_predictions(model, X, X.sum(axis=1)).savefig("predictions.png")
    """
    outcome = outcome_of(as_saved(model).predictor, LabelledRows.of(X, y, sample_weight, None, offset))
    ax = axes(ax, 4.6, 4.2)
    if outcome.family.is_censored:
        draw_risk_groups(outcome, ax)
    else:
        (_scatter if outcome.classes is None else _confusion)(outcome, ax)
    return figure_of(ax)


def plot_calibration(
    model: Any,
    X: Any,
    y: Any,
    ax: Axes | None = None,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
) -> Figure:
    """Draw observed against expected by decile of the prediction, for classes, counts or costs.

    Parameters
    ----------
    model : fitted estimator
    X, y : table and array-like
        Rows that `fit` never saw.
    ax : matplotlib.axes.Axes, optional
    groups, sample_weight, offset : array-like, optional
        As for `fit`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from normnet import PlainNetwork, Predictor
    >>> model = Predictor.of_network(PlainNetwork([[[1, 1]], [[1]]]), link="log")
    >>> X = np.random.default_rng(0).normal(size=(50, 2))
    >>> plot_calibration(model, X, np.arange(50) % 4).savefig("calibration.png")
    """
    outcome = outcome_of(as_saved(model).predictor, LabelledRows.of(X, y, sample_weight, groups, offset))
    if outcome.standards.bins is None:
        raise ValueError("calibration is drawn for classes, counts and costs; use plot_predictions")
    ax = axes(ax, 4.6, 4.2)
    (_deciles if outcome.classes is None else _calibration)(outcome, ax)
    return figure_of(ax)


def _calibration(outcome: Outcome, ax: Axes) -> None:
    rivals = {"this model": (outcome, BLUE)}
    if outcome.linear is not None:
        rivals["a linear model"] = (replace(outcome, predicted=outcome.linear), ORANGE)
    lines, reach = [], []
    for rival, color in rivals.values():
        bins, what = rival.bins()
        expected, observed, se, n = np.array([(x.model, x.observed, x.observed_se, x.n_rows) for x in bins]).T
        is_ours = rival is outcome
        style: Any = {"linewidth": 1.8, "markersize": 5} if is_ours else {"linewidth": 1, "markersize": 3}
        lines += ax.plot(expected, observed, "o-", color=color, zorder=2 + is_ours, **style)
        reach += [expected, observed]
        if is_ours:
            reach += _wilson(observed, se, n)
            ax.vlines(expected, *reach[-2:], color=color, alpha=0.45, linewidth=1.2)
    ends = [np.concatenate(reach).min(), np.concatenate(reach).max()]
    ax.plot(ends, ends, color=INK, linewidth=0.8, zorder=1)
    legend(ax, lines, list(rivals), loc="upper left")
    ax.set(xlabel=label(f"predicted {what}", 48), ylabel="observed share, with 95% interval")
    percent_ticks(ax.xaxis)
    percent_ticks(ax.yaxis)


def _wilson(share: np.ndarray, se: np.ndarray, n_rows: np.ndarray) -> list[np.ndarray]:
    """The ends of Wilson's 95% interval, for as many independent rows as the standard error implies."""
    n = np.divide(share * (1 - share), se**2, out=n_rows.copy(), where=se > 1e-9)
    k = _Z**2 / n
    middle, half = (share + k / 2) / (1 + k), np.sqrt(k * share * (1 - share) + k**2 / 4) / (1 + k)
    return [middle - half, middle + half]


def _deciles(outcome: Outcome, ax: Axes) -> None:
    bins, what = outcome.bins()
    x, observed, se = np.arange(1, len(bins) + 1), *np.array([(x.observed, x.observed_se) for x in bins]).T
    drawn = {"observed, with 95% interval": ax.plot(x, observed, "o", color=INK, markersize=5, zorder=3)[0]}
    ax.vlines(x, np.maximum(observed - _Z * se, 0), observed + _Z * se, color=INK, alpha=0.45, linewidth=1.2)
    rivals = [
        ("this model", "model", BLUE),
        ("a linear model", "linear", ORANGE),
        ("a constant", "constant", GREY),
    ]
    for name, field, color in rivals:
        if field != "linear" or outcome.linear is not None:
            width = 2 if field == "model" else 1
            drawn[name] = ax.plot(x, [getattr(b, field) for b in bins], ".-", color=color, linewidth=width)[0]
    legend(ax, list(drawn.values()), list(drawn), loc="upper left")
    ax.set(xlabel=f"{'decile' if len(bins) == 10 else 'group'} of the predicted {what}", ylabel=what)
    ax.xaxis.set_major_locator(MaxNLocator(10, integer=True))
    ax.set_ylim(bottom=0)
    short_ticks(ax.yaxis)


def _roc(outcome: Outcome, ax: Axes) -> None:
    indicators, drawn = outcome.observed.y, {}
    k = rarer_class(indicators)
    rivals = [("this model", outcome.predicted, BLUE), ("a linear model", outcome.linear, ORANGE)]
    for name, chances, color in rivals:
        if chances is None:
            continue
        rank = np.unique(-chances[:, k], return_inverse=True)[1]
        sums = [
            np.bincount(rank + 1, outcome.weights * x).cumsum()
            for x in (1 - indicators[:, k], indicators[:, k])
        ]
        x, y = (found / (found[-1] or 1) for found in sums)
        style: Any = {"linewidth": 2, "zorder": 3} if color == BLUE else {"linewidth": 1}
        drawn[name] = ax.plot(x, y, color=color, **style)[0]
    drawn["a constant"] = ax.plot([0, 1], [0, 1], color=GREY, linewidth=1)[0]
    legend(ax, list(drawn.values()), list(drawn), loc="lower right")
    positive = label((outcome.classes or ())[k], 18)
    ax.set(xlabel="false positive rate", ylabel=f"true positive rate, for {positive}")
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
