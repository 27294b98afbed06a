"""The network itself, with named inputs and signed, weighted edges."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.linalg import block_diag

from normnet.effects.cycles import cycle_name
from normnet.model import Predictor
from normnet.network import Layer, Network, PlainNetwork, split_linear
from normnet.network.chain import path_masses
from normnet.norms.paths import LogSizes
from normnet.report.style import BLUE, GREY, INK, ORANGE, axes, figure_of, label
from normnet.report.summary import as_saved

_SIGNS = {"positive": BLUE, "negative": ORANGE, "rises and falls": GREY}
_EDGES = 60  # drawn between two layers


class Wiring(NamedTuple):
    """For each layer an (out x in) matrix of signs (0: both) and one of flows, which sums to 1."""

    inputs: list[str]
    signs: list[np.ndarray]
    flows: list[np.ndarray]


def wiring(predictor: Predictor) -> Wiring:
    """The network's input names, and the sign and flow of each edge.

    An edge's flow is its share of the paths from inputs to outputs, where a path weighs the product of its
    weights' sizes. Unlike a bare weight, that does not change when a unit is rescaled.
    """
    layers = predictor.network.layers
    inputs, first_signs, first_sizes = _merge_pieces(predictor)
    sizes = [first_sizes, *(np.abs(layer.weight) for layer in layers[1:])]
    # Logarithms, since a deep residual network's path sums overflow.
    logs, skips = [LogSizes().absolute(size) for size in sizes], [layer.skip for layer in layers]
    into = _log_masses(logs, skips)
    # Walked backwards, a skip connection ends one layer sooner.
    out_of = _log_masses([log.T for log in logs[::-1]], [False, *skips[:0:-1]])[::-1]
    flows = [_shares(out_of[k + 1][:, None] + log + into[k]) for k, log in enumerate(logs)]
    return Wiring(inputs, [first_signs, *(np.sign(layer.weight) for layer in layers[1:])], flows)


def _log_masses(logs: Sequence[np.ndarray], skips: Sequence[bool]) -> list[np.ndarray]:
    """The log of the path mass at the inputs and at each layer, given the logs of the absolute weights."""
    layers = [Layer(x, np.full(len(x), -np.inf), False, skip) for x, skip in zip(logs, skips, strict=True)]
    sources = np.zeros(logs[0].shape[1])
    return [sources, *path_masses(LogSizes(), layers, 0.0, sources)]


def _with_plain_sums(predictor: Predictor) -> tuple[Predictor, int]:
    """The wiring to draw, and how many nodes at the start of each hidden layer are plain sums.

    A network passes its additive part on through units that never bend, or through mirrored pairs, which
    would show every column with both signs. Here one node stands for each output's part.
    """
    network = predictor.network
    if not isinstance(network, PlainNetwork) or not network.hidden:
        return predictor, 0
    linear, rest = split_linear(network, predictor.features.bounds)
    used = np.count_nonzero(linear.weights[0], axis=1) > 0
    if not used.any():
        return predictor, 0
    first, *middle, last = rest.weights
    weights = [
        np.vstack([linear.weights[0][used], first]),
        *(block_diag(np.eye(used.sum()), weight) for weight in middle),
        np.hstack([np.eye(len(used))[:, used], last]),
    ]
    return replace(predictor, network=PlainNetwork(weights)), int(used.sum())


def _shares(logs: np.ndarray) -> np.ndarray:
    total = np.logaddexp.reduce(logs, axis=None)
    return np.exp(logs - total) if np.isfinite(total) else np.zeros_like(logs)


def _input_name(predictor: Predictor, j: int) -> str:
    features = predictor.features
    column = predictor.columns[features.source[j]]
    if features.low[j] == features.high[j]:
        return f"{column.name}: gap"
    if features.level[j] >= 0:
        return f"{column.name} = {column.levels[features.level[j]]}"
    if features.period[j] > 0:
        return f"{column.name}: {cycle_name(features.period[j])}"
    return column.name


def _merge_pieces(predictor: Predictor) -> tuple[list[str], np.ndarray, np.ndarray]:
    """One input for all the pieces of a column. Its edge is as large as their sum varies over the knots."""
    features, weight = predictor.features, predictor.network.weights[0]
    members: dict[str, list[int]] = {}
    for j in range(len(features)):
        members.setdefault(_input_name(predictor, j), []).append(j)
    signs, sizes = np.zeros((2, len(weight), len(members)))
    for k, group in enumerate(members.values()):
        if not features.is_knot[group].any():
            total = weight[:, group].sum(axis=1)
            signs[:, k], sizes[:, k] = np.sign(total), np.abs(total)
            continue
        pieces = features.take(np.array(group))
        knots = np.union1d(pieces.low[pieces.is_knot], pieces.high[pieces.is_knot])
        knots = knots[np.isfinite(knots), None]
        curves = (knots.clip(pieces.low, pieces.high) / pieces.scale) @ weight[:, group].T
        rise, travel = curves[-1] - curves[0], np.abs(np.diff(curves, axis=0)).sum(axis=0)
        signs[:, k], sizes[:, k] = np.sign(rise) * (np.abs(rise) >= travel / 2), curves.std(axis=0)
    return list(members), signs, sizes


def _strongest(flows: list[np.ndarray], most: Sequence[int]) -> list[np.ndarray]:
    """The nodes to draw in each layer, ordered to sit near their sources, so that few edges cross."""
    through = [flows[0].sum(axis=0), *(flow.sum(axis=1) for flow in flows)]
    shown = [np.argsort(-mass, kind="stable")[:n] for mass, n in zip(through, most, strict=True)]
    for k in reversed(range(1, len(flows))):
        # Each drawn node's main source comes first, so that none seems to have no input.
        into = flows[k][shown[k + 1]]
        is_main = ((into == into.max(axis=1, keepdims=True, initial=0)) & (into > 0)).any(axis=0)
        shown[k] = np.lexsort((-through[k], ~is_main))[: most[k]]
    for k, flow in enumerate(flows[:-1]):
        shown[k + 1] = shown[k + 1][through[k + 1][shown[k + 1]] > 0]  # a unit with only a bias has no edge
        pull = flow[np.ix_(shown[k + 1], shown[k])] ** 2
        shown[k + 1] = shown[k + 1][np.argsort(pull @ np.arange(pull.shape[1]) / (pull.sum(axis=1) + 1e-300))]
    return [*shown[:-1], np.sort(shown[-1])]


def _output_names(predictor: Predictor, target: str | None) -> list[str]:
    if predictor.classes is not None:
        return [str(name) for name in predictor.classes[-predictor.network.n_outputs :]]
    if predictor.family.is_censored:
        return ["hazard"]  # and not the time, which a positive weight shortens
    if levels := predictor.family.quantiles:
        return [f"quantile {level:g}" for level in levels]
    n = predictor.network.n_outputs
    return [(target or "prediction") + (f" {j + 1}" if n > 1 else "") for j in range(n)]


def plot_network(
    model: Any,
    ax: Axes | None = None,
    *,
    target: str | None = None,
    max_inputs: int = 16,
    max_units: int = 12,
) -> Figure:
    """Draw a network from left to right, or the strongest parts of a large one.

    Blue edges are positive and orange ones negative. Width shows how much of the paths' weight they carry.

    Parameters
    ----------
    model : fitted estimator, Predictor, PlainNetwork or ResidualNetwork
    ax : matplotlib.axes.Axes, optional
    target : str, optional
        The name of a regression's output.
    max_inputs, max_units : int, default 16 and 12
        The most inputs to draw, and the most units of each layer.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from normnet import PlainNetwork
    >>> plot_network(PlainNetwork([[[3, -1], [-4, 0]], [[1, -4]]])).savefig("network.png")
    """
    if isinstance(model, Network):
        model = Predictor.of_network(model)
    predictor = as_saved(model).about_positive()
    merged, n_sums = _with_plain_sums(predictor)
    inputs, signs, flows = wiring(merged)
    shown = _strongest(flows, [max_inputs, *[max_units] * len(flows)])
    tallest = max(3, *map(len, shown))
    ax = axes(ax, 7.5, 1.2 + 0.3 * tallest)
    heights = [_heights(len(nodes), tallest) for nodes in shown]
    drawn = set()
    for k, (sign, flow) in enumerate(zip(signs, flows, strict=True)):
        between = np.ix_(shown[k + 1], shown[k])
        drawn |= _draw_edges(ax, k, heights, sign[between], flow[between])
    is_sum = [(nodes < n_sums) & (0 < k < len(flows)) for k, nodes in enumerate(shown)]
    _draw_nodes(ax, heights, is_sum, len(inputs), predictor.network, tallest)
    outputs = _output_names(predictor, target)
    for k, names, side in ((0, inputs, -1), (len(flows), outputs, 1)):
        place: Any = {"textcoords": "offset points", "ha": "left" if side > 0 else "right", "va": "center"}
        for j, y in zip(shown[k], heights[k], strict=True):
            ax.annotate(label(names[j], 34), (k, y), (10 * side, 0), color=INK, size=9.5, **place)
    keys = [
        Line2D([], [], color=color, lw=2.5, label=name) for name, color in _SIGNS.items() if name in drawn
    ]
    if any(map(np.any, is_sum)):
        keys.append(Line2D([], [], color=INK, marker="s", mfc="white", ls="", label="a plain sum"))
    if keys:
        ax.legend(
            handles=keys, ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False, fontsize=9
        )
    ax.set(xlim=(-0.04 * len(flows), 1.04 * len(flows)), ylim=(-tallest / 2 - 0.9, tallest / 2))
    ax.set_axis_off()
    return figure_of(ax)


def _heights(n: int, tallest: int) -> np.ndarray:
    return ((n - 1) / 2 - np.arange(n)) * min(2.0, (tallest - 1) / max(n - 1, 1))


def _draw_edges(ax: Axes, k: int, heights: list[np.ndarray], signs: np.ndarray, flow: np.ndarray) -> set[str]:
    """Draws the strongest edges, and each node's strongest. Returns the kinds that were drawn."""
    if not flow.any():
        return set()
    least = np.sort(flow, axis=None)[-_EDGES:][0]
    kept = (flow >= least) | (flow == flow.max(axis=0)) | (flow == flow.max(axis=1, keepdims=True))
    to, start = np.nonzero(kept & (flow > 0))
    order = np.argsort(flow[to, start])
    to, start = to[order], start[order]
    t = np.linspace(0, 1, 16)
    y = heights[k][start, None] + (heights[k + 1][to] - heights[k][start])[:, None] * (3 - 2 * t) * t * t
    strength = (flow[to, start] / flow.max()) ** 0.9
    kinds = [{1: "positive", -1: "negative", 0: "rises and falls"}[sign] for sign in signs[to, start]]
    colors = to_rgba_array([_SIGNS[kind] for kind in kinds], alpha=0.45 + 0.45 * strength)
    curves = np.stack([np.broadcast_to(k + t, y.shape), y], axis=-1)
    ax.add_collection(LineCollection(list(curves), colors=colors, linewidths=0.7 + 4 * strength))
    return set(kinds)


def _draw_nodes(
    ax: Axes,
    heights: list[np.ndarray],
    is_sum: list[np.ndarray],
    n_inputs: int,
    network: Network,
    tallest: int,
) -> None:
    is_deep, totals = len(heights) > 7, [n_inputs, *(len(layer.bias) for layer in network.layers)]
    nouns = ["input", *("unit" if layer.activated else "sum" for layer in network.layers[:-1]), "output"]
    for k, (y, total, noun) in enumerate(zip(heights, totals, nouns, strict=True)):
        is_end = k in (0, len(heights) - 1)
        size = 70 if is_end or not is_deep else 400 / len(heights)
        look: Any = {"c": INK if is_end else "white", "edgecolors": INK, "zorder": 3, "clip_on": False}
        for marker, some in (("o", y[~is_sum[k]]), ("s", y[is_sum[k]])):
            ax.scatter([k] * len(some), some, size, marker=marker, **look)
        if is_end or not is_deep:
            n_drawn = len(y) + is_sum[k].sum()  # a plain sum takes two units
            count = f"{n_drawn} of {total:,}" if n_drawn < total else str(total)
            caption = f"{count} {noun}{'' if total == 1 else 's'}"
            ax.text(k, -tallest / 2 - 0.3, caption, ha="center", va="top", color=GREY, size=9)
    for k, layer in enumerate(network.layers):
        if layer.skip:  # the stream also passes the block unchanged
            t = np.linspace(-1, 1, 20)
            ax.plot(k + t, tallest / 2 - 0.05 - 0.3 * t**4, color=GREY, linestyle="--", linewidth=1)
