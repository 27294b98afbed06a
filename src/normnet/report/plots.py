"""Pictures of a model's importances, and of its predictions against what happened."""

from dataclasses import replace
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from normnet.model import LabelledRows
from normnet.report.evaluation import outcome_of
from normnet.report.pictures import PICTURES
from normnet.report.style import BLUE, axes, figure_of, label
from normnet.report.summary import as_saved, used_columns, with_positive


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
    >>> import numpy as np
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
    >>> import numpy as np
    >>> from normnet import PlainNetwork, Predictor
    >>> model = Predictor.of_network(PlainNetwork([[[1, 1]], [[1]]]))
    >>> X = np.random.default_rng(0).normal(size=(50, 2))
    >>> plot_predictions(model, X, X.sum(axis=1)).savefig("predictions.png")
    """
    outcome = outcome_of(as_saved(model).predictor, LabelledRows.of(X, y, sample_weight, None, offset))
    ax = axes(ax, 4.6, 4.2)
    name = "kaplan-meier" if outcome.family.is_censored else "confusion" if outcome.classes else "scatter"
    PICTURES[name].draw(outcome, ax)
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
    positive: Any = None,
    at: float | None = None,
) -> Figure:
    """Draw observed against expected by decile of the prediction, for classes, counts, costs or survival.

    Parameters
    ----------
    model : fitted estimator
    X, y : table and array-like
        Rows that `fit` never saw.
    ax : matplotlib.axes.Axes, optional
    groups, sample_weight, offset : array-like, optional
        As for `fit`.
    positive, at : optional
        As for `evaluate`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import numpy as np
    >>> from normnet import PlainNetwork, Predictor
    >>> model = Predictor.of_network(PlainNetwork([[[1, 1]], [[1]]]), link="log")
    >>> X = np.random.default_rng(0).normal(size=(50, 2))
    >>> plot_calibration(model, X, np.arange(50) % 4).savefig("calibration.png")
    """
    saved, rows = (
        with_positive(as_saved(model), positive),
        LabelledRows.of(X, y, sample_weight, groups, offset),
    )
    outcome = outcome_of(saved.predictor, rows, positive=saved.positive)
    if outcome.standards.bins is None:
        raise ValueError("calibration is drawn for classes, counts, costs and survival; use plot_predictions")
    ax = axes(ax, 4.6, 4.2)
    PICTURES["deciles" if outcome.standards.bins == "rate" else "calibration"].draw(
        replace(outcome, at=at), ax
    )
    return figure_of(ax)
