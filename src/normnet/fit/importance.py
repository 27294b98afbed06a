"""How much each column moves the predictions."""

from typing import Any, NamedTuple, Self

import numpy as np

from normnet.fit.data import Data
from normnet.model import Predictor, dense
from normnet.network.arrays import NUMPY
from normnet.network.chain import forward

_ROWS, _CELLS = 512, 1 << 21  # of the sample, and fewer of a wide table


class Probe(NamedTuple):
    """A weighted sample of the training rows, in which rare values are sure to be found."""

    values: Any
    weights: np.ndarray  # they add up to 1

    @classmethod
    def of(cls, data: Data) -> Self:
        """Rows are drawn in proportion to their weight and to their most unusual value's squared z-score."""
        size = int(np.clip(_CELLS // len(data.columns), 64, _ROWS))
        rows, chances = np.arange(data.n), np.ones(data.n)
        if data.n > size:
            leverage = data.weights * data.scaled.encoding.leverage()
            chances = np.minimum(size * leverage / leverage.sum(), 1)
            order = np.argsort(chances, kind="stable")
            rows = order[np.diff(np.floor(np.cumsum(chances[order]) + 0.5), prepend=0) > 0]
        weights = data.weights[rows] / chances[rows]
        return cls(data.values[data.rows.source[rows]], weights / weights.sum())

    def importances(self, predictor: Predictor) -> np.ndarray:
        """Each column's share of the root mean square of (gradient x centred input), summed over its inputs.

        For a linear model that is |coefficient| x standard deviation.
        """
        features, network = predictor.features, predictor.network
        shares, positions = (
            np.zeros(predictor.n_columns),
            np.array([x.position for x in predictor.columns], int),
        )
        if not len(features):
            return shares
        values = self.values[:, positions]
        # The dummies of levels that the sample lacks are constant in it.
        varies = features.level < 0
        for j in np.unique(features.source[~varies]):
            varies |= (features.source == j) & np.isin(features.level, values[:, j])
        first, present = network.layers[0], features.take(varies)
        inputs = dense(present(values))
        constant = first.bias + first.weight[:, ~varies] @ dense(features.take(~varies)(values[:1]))[0]
        sums = inputs @ first.weight[:, varies].T + constant
        activations = [inputs, *forward(NUMPY, network.layers, network.activation, sums)]
        # Random signs add the outputs' effects in quadrature, in one backward pass.
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(inputs), network.n_outputs))
        effects = (network.backward(activations, signs)[0] @ first.weight[:, varies]) * (
            inputs - self.weights @ inputs
        )
        order = np.argsort(present.source, kind="stable")
        used, starts = np.unique(present.source[order], return_index=True)
        sizes = np.zeros(len(positions))
        if len(used):
            sizes[used] = np.sqrt(np.square(np.add.reduceat(effects.T[order], starts)) @ self.weights)
        # A column in use never scores exactly 0, even if none of these rows shows its effect.
        in_use = np.unique(features.source)
        shares[positions[in_use]] = np.maximum(sizes[in_use], 1e-12 * (sizes.max() or 1.0))
        return shares / shares.sum()
