"""A model as a sum of parts: joining them into one network, and turning that into a predictor."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from normnet.fit import policy
from normnet.fit.data import Data
from normnet.fit.data.ranks import as_levels
from normnet.model import Features, Predictor
from normnet.network import Network, PlainNetwork
from normnet.network.sums import add_networks


class Part(NamedTuple):
    """A network on inputs of its own. `features.source` is each column's place in the table."""

    features: Features
    network: Network

    @property
    def size(self) -> int:
        """Its weights and knots, with every intercept, which may yet be moved off 0."""
        return self.network.n_weights + self.features.n_knots() + int(np.sum(self.network.biases[-1] == 0))


def constant_part(intercept: np.ndarray) -> Part:
    return Part(Features.of([]), PlainNetwork([np.zeros((len(intercept), 0))], [intercept]))


def with_margins(data: Data, part: Part, continued: Any) -> Part:
    """With each straight line going on a little past the training range, as new rows do.

    A column with pieces levels off, since its line is only part of its slope. So do the `continued` columns,
    whose trend something else carries.
    """
    features, scaling = part.features, data.scaled.encoding.scaling
    source = features.source
    is_line = (
        (features.level < 0) & ~features.is_flag & ~np.isin(source, [*source[features.is_knot], *continued])
    )
    margin = policy.MARGIN * scaling.scale[source] * is_line
    low = features.low - margin * (features.low == scaling.below[source, -1])
    high = features.high + margin * (features.high == scaling.above[source, -1])
    return Part(replace(features, low=low, high=high), part.network)


def joined(linear: Part, deep: Part) -> Part:
    """One part that is the sum of a linear one and one with hidden layers. Equal inputs are kept once."""
    features = Features.join([linear.features, deep.features])
    table = np.column_stack(list(features.arrays().values()))
    _, first, place = np.unique(table, axis=0, return_index=True, return_inverse=True)
    networks, places = [], np.split(place.ravel(), [len(linear.features)])
    for network, own in zip((_carried(linear, deep.network), deep.network), places, strict=True):
        weight = np.zeros((len(first), len(network.weights[0])))
        np.add.at(weight, own, network.weights[0].T)
        networks.append(PlainNetwork([weight.T, *network.weights[1:]], network.biases, network.activation))
    return Part(features.take(first), add_networks(networks))


def _carried(linear: Part, like: Network) -> Network:
    """A linear part as a network of that depth, with one unit in each layer for each output that varies.

    The inputs are bounded, so a bias keeps these units on their linear side, and each weight is needed once.
    """
    (slopes,), (intercept,) = linear.network.weights, linear.network.biases
    used, bounds = slopes.any(axis=1), linear.features.bounds
    least = np.minimum(slopes * bounds[0], slopes * bounds[1]).sum(axis=1)
    lift = 1.01 * np.abs(least) + 0.01  # the margin allows for rounding in single precision
    relays = [np.eye(used.sum())] * (len(like.hidden) - 1)
    weights = [slopes[used], *relays, np.eye(len(slopes))[:, used]]
    return PlainNetwork(
        weights, [lift[used], *[None] * len(relays), intercept - lift * used], like.activation
    )


def as_predictor(data: Data, part: Part, temperature: float = 1.0) -> Predictor:
    """The part, compacted. It still lists the forced columns, and the whole of each group that it uses."""
    part = Part(*as_levels(*part, data.columns))
    network, inputs = part.network.compact()
    if not len(inputs):  # units that only biases feed add up to an intercept
        biases = [*[None] * (len(network.layers) - 1), network(np.empty(0))]
        network = network.with_parameters([0 * weight for weight in network.weights], biases).compact()[0]
    # Adding 0 turns -0.0 into 0.0, as saving does.
    network = network.with_parameters([weight + 0.0 for weight in network.weights], network.biases)
    features, target = part.features.take(inputs), data.fitted.target
    listed = np.flatnonzero(data.settings.with_groups(features.source))
    features = replace(features, source=np.searchsorted(listed, features.source))
    output = {"y_scale": 1 / temperature, "family": target.family, **data.output, **target.output}
    return Predictor(tuple(data.columns[j] for j in listed), features, network, len(data.columns), **output)


def limited(data: Data, predictor: Predictor) -> Predictor:
    """With no probability smaller than the rows can show."""
    if not (data.classifies and data.settings.teaches):
        return predictor
    # Weights or offsets can make a class rarer than one row, so the best constant's odds are always allowed.
    most = max(np.log(data.n), np.ptp(np.append(data.intercept, 0))) + np.log(policy.ODDS_PER_ROW)
    if predictor.family.link.is_relative:
        return replace(predictor, least_probability=float(np.exp(-most)))
    return replace(predictor, y_low=-most, y_high=most)
