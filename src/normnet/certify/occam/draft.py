"""A candidate for a code word, whose preprocessing is already rounded and whose weights are not yet."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from normnet.certify.occam.blueprint import FINE, WORD, Input, Schema, preprocessing
from normnet.model import Features, Predictor
from normnet.network import Network, PlainNetwork, ResidualNetwork

LARGEST = 2.0**52  # integers stay exact as floats up to here
_LEAST_CLIP_EFFECT = 0.2  # in standard deviations; a clip that moves its input less is not worth its bits


@dataclass(frozen=True, eq=False)
class Draft:
    """Rounded inputs, their values on the rows searched, and a network that reads them."""

    inputs: tuple[Input, ...]
    design: np.ndarray  # the inputs' values on the rows searched
    network: Network  # from the design straight to the scores, in the search's unit

    @classmethod
    def of(cls, predictor: Predictor, values: np.ndarray, schema: Schema, unit: float) -> Self:
        """Return a draft of `predictor`'s scores divided by `unit`. `values` is some rows of its columns."""
        old = predictor.features(values)
        rounded = [_round_input(predictor, k, values, old[:, k]) for k in range(old.shape[1])]
        usable = [(x, k) for k, x in enumerate(rounded) if x is not None]
        usable.sort(key=lambda pair: (pair[0].position, pair[0].period))
        # Two dummies of one level could not be told apart, and other duplicates add nothing.
        inputs, kept = tuple(dict(usable)), list(dict(usable).values())
        design = _design(inputs, predictor, values, schema)
        # Each old input is nearly an affine function of its rounded form, which the first layer absorbs.
        centered = design - design.mean(axis=0)
        slope = (centered * old[:, kept]).mean(axis=0) / np.maximum(centered.var(axis=0), 1e-300)
        weights, biases = predictor.network.weights, predictor.network.biases
        at_mean = biases[0] + weights[0] @ old.mean(axis=0)
        weights[0] = weights[0][:, kept] * slope
        biases[0] = at_mean - weights[0] @ design.mean(axis=0)
        weights[-1] = weights[-1] * predictor.y_scale[:, None] / unit
        biases[-1] = (biases[-1] * predictor.y_scale + predictor.y_center) / unit
        return cls(inputs, design, predictor.network).with_network(
            predictor.network.with_parameters(weights, biases)
        )

    def with_network(self, network: Network) -> Self:
        """Return the draft with another network on the same inputs, less any dead units and inputs."""
        network, kept = network.compact()
        if len(kept) == 0:
            network = PlainNetwork([np.zeros((network.n_outputs, 0))], [network(np.zeros(0))])
        elif isinstance(network, ResidualNetwork):
            network = _without_empty_blocks(network)
        return type(self)(tuple(self.inputs[k] for k in kept), self.design[:, kept], network)

    def uncentered(self) -> Self:
        """Return the draft with plain inputs not centered, since one large bias can cost fewer bits."""
        shifts = np.array([x.center * (x.low is x.high is None and x.fill == 0) for x in self.inputs])
        inputs = tuple(
            x._replace(center=x.center - int(by)) for x, by in zip(self.inputs, shifts, strict=True)
        )
        weights, biases = self.network.weights, self.network.biases
        biases[0] = biases[0] - weights[0] @ shifts
        return type(self)(inputs, self.design + shifts, self.network.with_parameters(weights, biases))


def _without_empty_blocks(network: ResidualNetwork) -> ResidualNetwork:
    """Remove each block that has no units, and add its bias to that of the layer before it."""
    weights, biases = network.weights, network.biases
    for k in reversed(range(1, len(weights) - 1, 2)):
        if len(weights[k]) == 0:
            biases[k - 1] = biases[k - 1] + biases[k + 1]
            del weights[k : k + 2], biases[k : k + 2]
    return network.with_parameters(weights, biases)


def _round_input(predictor: Predictor, k: int, values: np.ndarray, old: np.ndarray) -> Input | None:
    """Return the codable input nearest to feature k, whose values are `old`.

    Return None if the feature is constant, or if the code cannot express it.
    """
    feature: dict[str, Any] = {name: array[k] for name, array in predictor.features.arrays().items()}
    column, level = predictor.columns[feature["source"]], feature["level"]
    if not 0 < np.ptp(old) < np.inf:
        return None
    if column.word:
        return Input(column.position, "category", level=WORD + column.word)
    if feature["low"] == feature["high"]:
        return Input(column.position, column.kind, is_flag=True)
    if column.kind == "category" and 0 <= level < len(column.levels):
        return Input(column.position, column.kind, level=column.levels[level])
    if column.kind == "category" or level >= 0:
        return None
    raw, period = values[:, feature["source"]], round(feature["period"])
    raw = np.mod(raw, period) if period else raw
    clipped = old * feature["scale"] + feature["center"]
    spread = old.std() * abs(feature["scale"])
    if not 1e-280 < spread < 1e280 or np.abs(clipped).max() > spread * LARGEST / 16:
        return None
    exponent = round(np.log2(spread))
    center = round(clipped.mean() / 2.0**exponent)

    def on_grid(x: float) -> int:
        return round(FINE * (x / 2.0**exponent - center))

    missing = np.isnan(raw)
    moved = np.where(missing, 0, clipped - raw) / spread
    low = on_grid(feature["low"]) if np.mean(moved.clip(0, 1e9) ** 2) > _LEAST_CLIP_EFFECT**2 else None
    high = on_grid(feature["high"]) if np.mean(moved.clip(-1e9, 0) ** 2) > _LEAST_CLIP_EFFECT**2 else None
    fill = on_grid(clipped[missing][0]) if missing.any() else 0
    return Input(column.position, column.kind, False, "", period, exponent, center, low, high, fill)


def _design(
    inputs: tuple[Input, ...], predictor: Predictor, values: np.ndarray, schema: Schema
) -> np.ndarray:
    """Return the inputs' values, from numbers that were read with `predictor`'s columns and levels."""
    places = {(column.position, column.word): j for j, column in enumerate(predictor.columns)}
    source = [places[x.position, x.word] for x in inputs]
    features: Features = preprocessing(inputs, schema)[1]
    levels = [
        predictor.columns[j].levels.index(x.level) if level >= 0 else -1
        for x, j, level in zip(inputs, source, features.level, strict=True)
    ]
    return np.ascontiguousarray(replace(features, source=np.array(source), level=np.array(levels))(values))
