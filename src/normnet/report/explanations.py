"""Pictures of one prediction's reasons, and of the pairs of columns that act together."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from normnet.explain import Explanation, Interaction, interactions
from normnet.explain.explanation import cell_texts
from normnet.model import LabelledRows, Predictor
from normnet.report.dependence import Dependence, Effect
from normnet.report.effects import draw_curves, output_name
from normnet.report.style import BLUE, GREY, INK, ORANGE, SERIES, axes, figure_of, label, short_ticks
from normnet.report.summary import as_saved
from normnet.wording import listed, number, percent, plural

_HELD_AT = (0.1, 0.5, 0.9)  # the quantiles at which the second column of a pair is held


def plot_waterfall(
    explanation: Explanation, row: int = 0, *, output: Any = None, top: int = 10, ax: Axes | None = None
) -> Figure:
    """Draw how one row's columns lead from the base value to its prediction, the largest first.

    Parameters
    ----------
    explanation : Explanation
        What an estimator's `explain` returned.
    row : int, default 0
        The row's position.
    output : class label or int, optional
        Which of several classes or outputs to draw. The default is the likeliest class, or the first output.
    top : int, default 10
        The most bars to draw. The smaller values are summed in the last.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from normnet import PlainNetwork
    >>> from normnet.explain import explain
    >>> e = explain(Predictor.of_network(PlainNetwork([[[2.0, -1.0]]])), [[1.0, 1.0]], [[0.0, 4.0]])
    >>> [bar.get_width().item() for bar in plot_waterfall(e, ax=Figure().add_subplot()).axes[0].patches]
    [3.0, 2.0]
    """
    if not isinstance(explanation, Explanation):
        raise TypeError(f"expected the result of model.explain(X), not {type(explanation).__name__}")
    if not isinstance(row, Integral) or not -len(explanation) <= row < len(explanation):
        raise IndexError(f"the explanation has rows 0 to {len(explanation) - 1}, not {row!r}")
    if top < 1:
        raise ValueError(f"top must be at least 1, not {top}")
    predictor, bases = explanation.predictor, np.atleast_1d(explanation.base_values[row])
    values = explanation.terms[row].reshape(-1, len(bases))
    scores = bases + values.sum(axis=0)
    j, sign = _output(predictor, output, scores)
    values, base = sign * values[:, j], sign * bases[j]
    order, columns = np.argsort(-np.abs(values), kind="stable").tolist(), predictor.columns
    named = order if len(order) <= top else order[: top - 1]
    sizes = [values[k] for k in named]
    cells = [cell_texts(columns[k], explanation.cells[row, [k]])[0] for k in named]
    names = [f"{label(columns[k].name, 24)} = {label(x, 20)}" for k, x in zip(named, cells, strict=True)]
    if rest := order[len(named) :]:
        sizes.append(values[rest].sum())
        names.append(plural(len(rest), "other input" if explanation.words else "other column"))
    ax = axes(ax, 6.5, 1.5 + 0.32 * len(sizes))
    _draw_steps(ax, base, np.array(sizes), names)
    scale, result = _scale_and_result(predictor, scores, j, sign)
    ax.set_xlabel(f"{scale}, from a base value of {number(base)}")
    ax.set_title(result, size=10, color=INK)
    return figure_of(ax)


def _output(predictor: Predictor, output: Any, scores: np.ndarray) -> tuple[int, int]:
    """Which score to draw, and its sign: -1 for the first of two classes."""
    if predictor.classes is None:
        if output is not None and output not in range(len(scores)):
            raise ValueError(f"output must be from 0 to {len(scores) - 1}, not {output!r}")
        return output or 0, 1
    names = [str(name) for name in predictor.classes]
    if output is not None and str(output) not in names:
        raise ValueError(f"output must be one of the classes {listed(names)}, not {output!r}")
    if len(scores) == 1:
        return 0, -1 if output is not None and str(output) == names[0] else 1
    return int(scores.argmax()) if output is None else names.index(str(output)), 1


def _scale_and_result(predictor: Predictor, scores: np.ndarray, j: int, sign: int) -> tuple[str, str]:
    """Words for the axis, and for the prediction that the bars lead to."""
    scale, response = predictor.family.link.scale, predictor.response(scores[None])[0]
    if predictor.classes is None:
        return scale, f"Prediction: {number(response[j], 4)}"
    k = j if len(scores) > 1 else int(sign > 0)
    name = label(predictor.classes[k])
    return f"{scale} of {name}", f"Probability of {name}: {percent(response[k])}"


def _draw_steps(ax: Axes, base: float, sizes: np.ndarray, names: list[str]) -> None:
    edges, places = base + np.concatenate([[0], np.cumsum(sizes)]), np.arange(len(sizes))
    ax.barh(places, sizes, 0.66, edges[:-1], color=[BLUE if size > 0 else ORANGE for size in sizes])
    ax.vlines(edges[1:-1], places[:-1], places[1:], color=GREY, linewidth=0.8, zorder=0)
    for place, size, right in zip(places, sizes, np.maximum(edges[:-1], edges[1:]), strict=True):
        text = ("+" if size > 0 else "") + number(size)
        ax.annotate(text, (right, place), (3, 0), textcoords="offset points", va="center", size=8.5)
    ax.axvline(base, color=GREY, linestyle=":", linewidth=1, zorder=0)
    ax.plot(edges[-1], len(sizes) - 0.4, "^", color=INK, clip_on=False)
    span = np.ptp(edges) or 1.0
    ax.set(xlim=(edges.min() - 0.05 * span, edges.max() + 0.2 * span), ylim=(len(sizes) - 0.3, -0.7))
    ax.set_yticks(places, names)
    short_ticks(ax.xaxis)


def plot_interactions(
    model: Any, X: Any, top: int = 8, *, sample_weight: Any = None, offset: Any = None
) -> Figure:
    """Draw the ranking of pairwise interactions, and the three strongest, in a new pyplot figure.

    Parameters
    ----------
    model : fitted estimator
    X : table
        Typical rows, such as the training rows.
    top : int, default 8
        The most pairs to rank.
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
    >>> plot_interactions(model, X).savefig("interactions.png")
    """
    from matplotlib import pyplot

    saved = as_saved(model)
    dependence = Dependence(saved, LabelledRows.of(X, None, sample_weight, None, offset))
    pairs = interactions(dependence.predictor, X, top, sample_weight=sample_weight)
    across, down = (2 if pairs else 1), (2 if len(pairs) > 1 else 1)
    figure = pyplot.figure(figsize=(4.8 * across, 3.3 * down), layout="constrained")
    panels = figure.subfigures(down, across, squeeze=False).ravel()
    _draw_ranking(saved.predictor, pairs, axes(panels[0].add_subplot()))
    for panel, pair in zip(panels[1:], pairs, strict=False):
        draw_interaction(dependence, pair.first, pair.second, axes(panel.add_subplot()))
    return figure


def plot_interaction(
    model: Any,
    X: Any,
    first: str,
    second: str,
    ax: Axes | None = None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
) -> Figure:
    """Draw one column's effect with another held at a low, a middle and a high value, or at common levels.

    Parameters
    ----------
    model : fitted estimator
    X : table
        Typical rows, such as the training rows.
    first, second : str
        The two columns. `first` runs along the axis, unless only `second` is a scale.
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
    >>> plot_interaction(model, X, "x0", "x1").savefig("interaction.png")
    """
    dependence = Dependence(as_saved(model), LabelledRows.of(X, None, sample_weight, None, offset))
    if dependence.place(first) == dependence.place(second):
        raise ValueError(f"an interaction needs two different columns, not {first!r} twice")
    ax = axes(ax)
    draw_interaction(dependence, first, second, ax)
    return figure_of(ax)


def _draw_ranking(predictor: Predictor, pairs: Sequence[Interaction], ax: Axes) -> None:
    ax.barh(range(len(pairs)), [pair.strength for pair in pairs], color=BLUE, height=0.7)
    ax.set_yticks(range(len(pairs)), [f"{label(x.first, 18)} and {label(x.second, 18)}" for x in pairs])
    ax.set_ylim(max(len(pairs), 3) - 0.4, -0.6)
    short_ticks(ax.xaxis, 4)
    scale = predictor.family.link.scale
    ax.set_xlabel(f"strength ({scale})" if pairs else "no two columns interact")


def draw_interaction(dependence: Dependence, first: str, second: str, ax: Axes) -> None:
    """Draw a curve of one column's effect for each of a few values of the other."""
    predictor, k, other = dependence.predictor, dependence.place(first), dependence.place(second)
    if dependence.grid(k)[1] is not None and dependence.grid(other)[1] is None:
        k, other = other, k
    (grid, labels, rug), (held, names) = dependence.grid(k), _held_values(dependence, other)
    varied = [dependence.varied(k, grid, {other: value}) for value in held]
    means = np.stack([x.weights @ dependence.response(x.scores) for x in varied], axis=1)
    # If there are several outputs, draw the one whose curves are least parallel.
    crossing = (means - means.mean(axis=0)).std(axis=1).mean(axis=0)
    j = dependence.positive if predictor.family.link.is_log_odds else int(crossing.argmax())
    curves, no_band = means[..., j], np.full(means.shape[:2], np.nan)
    title, shown, is_cycle = (
        dependence.dates.title(k),
        list(range(len(held))),
        dependence.dates.periods[k] > 0,
    )
    effect = Effect(predictor.columns[k], title, grid, labels, curves, no_band, no_band, shown, rug, is_cycle)
    draw_curves(effect, names, SERIES[: len(held)], ax, predictor.classes is not None)
    key = ax.get_legend()
    assert key is not None
    key.set_title(label(predictor.columns[other].name))
    key.get_title().set_fontsize(9)
    measure = dependence.measure()
    if predictor.network.n_outputs > 1:
        measure += f" of {output_name(predictor, j)}"
    ax.set(xlabel=label(title), ylabel=label(measure, 34))


def _held_values(dependence: Dependence, k: int) -> tuple[np.ndarray, list[str]]:
    """Three quantiles of column k, or its four commonest levels, with their labels."""
    grid, labels, rug = dependence.grid(k)
    if labels is not None:
        common = np.sort(np.argsort(-rug, kind="stable")[:4])
        if dependence.dates.periods[k]:  # a cycle's values are equally common, so go round it evenly
            common = np.unique(np.linspace(0, len(grid) - 1, 4).round().astype(int))
        return grid[common], [label(labels[i], 16) for i in common]
    held = np.unique(np.nanquantile(dependence.values[:, k], _HELD_AT, method="inverted_cdf"))
    if len(held) == 1:
        held = np.unique([np.nanmin(grid), held[0], np.nanmax(grid)])
    column = dependence.predictor.columns[k]
    rounded = np.array([float(f"{x:.3g}") for x in held])
    if column.kind == "number" and np.allclose(rounded, held, rtol=0, atol=np.ptp(held) / 100):
        held = rounded
    return held, [label(text[:10]) for text in cell_texts(column, held)]
