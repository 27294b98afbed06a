"""An ordered category is fitted as a curve of its rank, and kept as an effect for each of its labels."""

from collections.abc import Sequence

import numpy as np

from normnet.model import Column, Features
from normnet.network import Network


def as_levels(
    features: Features, network: Network, columns: Sequence[Column], among: np.ndarray | bool = True
) -> tuple[Features, Network]:
    """The same function, with dummies in place of the inputs `among` these that read a category's rank.

    A label that is not among the levels then counts as a gap does.
    """
    is_category = np.array([columns[j].kind == "category" for j in features.source], bool)
    is_rank = is_category & (features.level < 0) & ~features.is_flag & among
    if not is_rank.any():
        return features, network
    (weight, *weights), (bias, *biases) = network.weights, network.biases
    parts, blocks = [features.take(~is_rank)], [weight[:, ~is_rank]]
    for j in np.unique(features.source[is_rank]):
        own, ranks = is_rank & (features.source == j), np.arange(len(columns[j].levels))
        values = features.take(own)(np.broadcast_to(ranks[:, None], (len(ranks), j + 1)).astype(np.float64))
        rises = values - features.fill[own]
        parts.append(Features.of(np.full(len(ranks), j), level=ranks))
        blocks.append(weight[:, own] @ np.where(np.abs(rises) > 1e-12, rises, 0).T)
        bias = bias + weight[:, own] @ features.fill[own]
    return Features.join(parts), network.with_parameters([np.hstack(blocks), *weights], [bias, *biases])
