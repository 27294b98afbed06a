"""A model as a sum of parts: joining them into one network, and turning that into a predictor."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from normnet.fit.data import Data
from normnet.fit.ranks import as_levels
from normnet.fit.settings import Member
from normnet.model import Features, Predictor
from normnet.network import Network, PlainNetwork
from normnet.network.sums import add_networks


class Part(NamedTuple):
    """A network on inputs of its own. `features.source` is each column's place in the table."""

    features: Features
    network: Network


def constant_part(intercept: np.ndarray) -> Part:
    return Part(Features.of([]), PlainNetwork([np.zeros((len(intercept), 0))], [intercept]))


def _affine(part: Part, factor: float, shift: np.ndarray) -> Part:
    """The part times `factor`, plus `shift`."""
    weights, biases = part.network.weights, part.network.biases
    weights[-1], biases[-1] = factor * weights[-1], factor * biases[-1] + shift
    return Part(part.features, part.network.with_parameters(weights, biases))


def shifted(part: Part, shift: np.ndarray) -> Part:
    return _affine(part, 1.0, shift)


def as_term(part: Part, member: Member, center: np.ndarray) -> Part:
    """A member's network as a term of `weighted_sum`. A boosted one's outputs lie about 0, not `center`."""
    return shifted(part, center) if member.kind == "boosted" else part


def weighted_sum(terms: Sequence[tuple[Part, float]], center: np.ndarray) -> Part:
    """One part that computes center + the sum of weight * (part - center). Equal inputs are kept once."""
    parts, weights = [part for part, weight in terms if weight], [weight for _, weight in terms if weight]
    if not parts:
        return constant_part(center)
    if len(parts) == 1:
        return _affine(parts[0], weights[0], (1 - weights[0]) * center)
    parts.append(constant_part(center))
    joined = Features.join([part.features for part in parts])
    _, first, place = np.unique(
        np.column_stack(list(joined.arrays().values())), axis=0, return_index=True, return_inverse=True
    )
    networks, start = [], 0
    for features, network in parts:
        weight = np.zeros((len(network.weights[0]), len(first)))
        weight[:, place.ravel()[start : start + len(features)]] = network.weights[0]
        networks.append(PlainNetwork([weight, *network.weights[1:]], network.biases, network.activation))
        start += len(features)
    return Part(joined.take(first), add_networks(networks, [*weights, 1 - sum(weights)]))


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


def recentred(data: Data, predictor: Predictor) -> Predictor:
    """With the intercept at which the predictions add up to the training targets, under a link.

    Pruning and stacking move it a little, and a class's rate or a portfolio's total should be right.
    """
    target, link = data.fitted.target, predictor.family.link
    if link.has_unit or predictor.family.is_censored:
        return predictor
    bare = replace(predictor, y_center=0.0, has_offset=False)
    scores = bare.scores(data.values[:, [column.position for column in predictor.columns]])[data.rows.source]
    if target.offsets is not None:
        scores += target.offsets
    observed, shift = data.weights @ target.values, np.zeros(scores.shape[1])
    # Labels that the model separates say nothing about its intercept, so there near is enough.
    tolerance = 0.003 if target.family.has_labels else 1e-9
    for _ in range(30):
        expected = link.mean(scores + shift)
        if np.all(np.abs(observed - data.weights @ expected) <= tolerance * observed):
            break
        shift += link.step_to_total(observed, expected, data.weights)
    network = predictor.network
    biases = [*network.biases[:-1], network.biases[-1] + shift / predictor.y_scale]
    return replace(predictor, network=network.with_parameters(network.weights, biases))
