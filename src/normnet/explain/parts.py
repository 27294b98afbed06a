"""A predictor's scores, split into an effect of each column alone and a network of the columns together."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from normnet.model import Predictor, dense
from normnet.model.encoders import FirstLayer
from normnet.network import Layer, split_linear
from normnet.network.arrays import NUMPY
from normnet.network.chain import forward

_CACHED = 1 << 17  # numbers in one block's sums


class Parts:
    """scores = finish(intercept + the sum of `additive` + network(the sum of `first_layer`)).

    Both sums run over columns, so changing one column changes one term. `interacting` lists the columns that
    the network reads, as indices into `predictor.columns`.
    """

    def __init__(self, predictor: Predictor) -> None:
        linear, self.rest = split_linear(predictor.network, predictor.features.bounds)
        self.predictor, self.n_outputs = predictor, predictor.network.n_outputs
        self.intercept = linear.biases[0] * predictor.y_scale + predictor.y_center
        self.bias, self.n_units = self.rest.biases[0], len(self.rest.biases[0])
        self.is_sorted = predictor.family.link.sorts and self.n_outputs > 1
        self._additive = _by_column(predictor, linear.weights[0] * predictor.y_scale[:, None])
        self._first_layer = _by_column(predictor, self.rest.weights[0])
        self.interacting = np.array(list(self._first_layer), np.int64)

    @property
    def reads(self) -> np.ndarray:
        """Flags (interacting, units) for the first-layer units that read each interacting column."""
        units, inputs = np.nonzero(self.rest.weights[0])
        flags = np.zeros((len(self.interacting), self.n_units), bool)
        flags[np.searchsorted(self.interacting, self.predictor.features.source[inputs]), units] = True
        return flags

    def additive(self, values: np.ndarray) -> np.ndarray:
        """Each column's own effect on the scores: (columns, rows, outputs)."""
        effects = np.zeros((values.shape[1], len(values), self.n_outputs))
        for k, term in self._additive.items():
            effects[k] = term(NUMPY, values[:, [k]])
        return effects

    def first_layer(self, values: np.ndarray) -> np.ndarray:
        """Each interacting column's term in the first layer's sums: (interacting, rows, units)."""
        terms = np.empty((len(self.interacting), len(values), self.n_units))
        for i, (k, term) in enumerate(self._first_layer.items()):
            terms[i] = term(NUMPY, values[:, [k]])
        return terms

    def marginal_shifts(self, rows: np.ndarray, marginals: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        """How far the rows' mean score moves if one column takes these values and shares in place of its own.

        The result is (columns, outputs).
        """
        additive, terms = self.additive(rows), self.first_layer(rows)
        lines, sums = self.intercept + additive.sum(axis=0), self.bias + terms.sum(axis=0)
        network, shifts = self.network(sums.copy()), np.zeros((len(additive), self.n_outputs))
        before, step = (
            self.finish(lines + network).mean(axis=0),
            max(1, _CACHED // max(sums.size, lines.size)),
        )
        for k, (values, shares) in enumerate(marginals):
            for start in range(0, len(values), step):
                cells = values[start : start + step, None]
                scores = np.tile(lines - additive[k], (len(cells), 1, 1))
                if k in self._additive:
                    scores += self._additive[k](NUMPY, cells)[:, None]
                if k in self._first_layer:
                    others = sums - terms[self.interacting.searchsorted(k)]
                    scores += self.network(others + self._first_layer[k](NUMPY, cells)[:, None])
                else:
                    scores += network
                shifts[k] += shares[start : start + step] @ (self.finish(scores).mean(axis=1) - before)
        return shifts

    def network(self, sums: np.ndarray) -> np.ndarray:
        """The network's part of the scores (..., outputs), from first-layer sums that it overwrites."""
        rows = sums.reshape(prod(sums.shape[:-1]), self.n_units)
        *_, outputs = forward(NUMPY, self.rest.layers, self.rest.activation, rows)
        return (outputs * self.predictor.y_scale).reshape(*sums.shape[:-1], self.n_outputs)

    def finish(self, scores: np.ndarray) -> np.ndarray:
        """Scores held within the predictor's limits, and put in order if they are quantiles."""
        scores = scores.clip(self.predictor.y_low, self.predictor.y_high)
        return np.sort(scores, axis=-1) if self.is_sorted else scores

    @property
    def has_finish(self) -> bool:
        """Whether `finish` can change any score."""
        return self.is_sorted or bool(np.isfinite([self.predictor.y_low, self.predictor.y_high]).any())

    def blocks(self, values: Any) -> Iterator[np.ndarray]:
        """Dense or sparse rows as dense blocks, small enough for their terms to be held in memory."""
        per_row = len(self.interacting) * self.n_units + 8 * values.shape[1] * self.n_outputs
        step = int(np.clip((1 << 23) // max(per_row, 1), 64, 8192))
        for start in range(0, values.shape[0], step):
            yield dense(values[start : start + step])


def _by_column(predictor: Predictor, weight: np.ndarray) -> dict[int, FirstLayer]:
    """For each column that has a weight, the function from its cells (rows, 1) to its part of the product."""
    inputs, source = np.flatnonzero(weight.any(axis=0)), predictor.features.source
    inputs = inputs[np.argsort(source[inputs], kind="stable")]
    columns, starts = np.unique(source[inputs], return_index=True)
    terms = {}
    for k, own in zip(columns.tolist(), np.split(inputs, starts)[1:], strict=True):
        features = replace(predictor.features.take(own), source=np.zeros(len(own), np.int64))
        layer = Layer(weight[:, own], np.zeros(len(weight)), activated=False, skip=False)
        terms[k] = FirstLayer([predictor.columns[k]], features, layer)
    return terms
