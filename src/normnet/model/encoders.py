"""A predictor's first layer, with the many dummies or pieces of a column replaced by a table."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from normnet.model.features import Features
from normnet.model.table import Column
from normnet.network import Layer
from normnet.network.arrays import Knots, Matrix, Ops


def _beats_inputs(weights: np.ndarray) -> bool:
    """Whether a table is faster than one column's inputs, which have these weights (units, inputs).

    Reading it for one unit costs about as much as computing two inputs. So a column that is computed
    directly has a cost that is bounded by the layer's width, whatever its levels.
    """
    return bool(weights.shape[1] > 2 * max(1, weights.any(axis=1).sum()))


@dataclass(frozen=True, eq=False)
class Encoder:
    """What one column's dummies or pieces add to the first-layer units that they feed, as a table.

    Take the column's value x, modulo `period` if that is positive, and keep it within the first and the
    second last knot. With k the last knot that is at most x, the units gain
    `values[k] + slopes[k] * (x - knots[k])`. The last knot stands for a missing x. A category's x is its
    code, and its slopes are zero.
    """

    source: int
    period: float
    inputs: np.ndarray  # the network inputs that the table replaces
    units: np.ndarray
    knots: np.ndarray
    values: np.ndarray  # (knots, units)
    slopes: np.ndarray  # (knots, units)

    @classmethod
    def of(cls, features: Features, weight: np.ndarray, inputs: np.ndarray) -> Self:
        """The table for `inputs`, which are all dummies or all bounded pieces of one column and period."""
        own, units = features.take(inputs), np.flatnonzero(weight[:, inputs].any(axis=1))
        weights = weight[np.ix_(units, inputs)].T
        tabulate = _tabulate_dummies if own.level[0] >= 0 else _tabulate_pieces
        knots, values, slopes = tabulate(own, weights)
        knots = np.append(knots, knots[-1] + abs(knots[-1]) + 1)
        values, slopes = np.vstack([values, own.fill @ weights]), np.vstack([slopes, np.zeros(len(units))])
        return cls(int(own.source[0]), float(own.period[0]), inputs, units, knots, values, slopes)


class Tables:
    """Several encoders stacked, so that one array operation serves all. An output is an encoder's unit."""

    def __init__(self, encoders: Sequence[Encoder]) -> None:
        self.arguments = Features.of(
            [encoder.source for encoder in encoders],
            period=[encoder.period for encoder in encoders],
            low=[encoder.knots[0] for encoder in encoders],
            high=[encoder.knots[-2] for encoder in encoders],
            fill=[encoder.knots[-1] for encoder in encoders],
        )
        lengths = np.array([len(encoder.knots) for encoder in encoders])
        self.knots = Knots(np.concatenate([x.knots for x in encoders]), np.append(0, lengths.cumsum()))
        self.values = np.concatenate([encoder.values.T.ravel() for encoder in encoders])
        self.slopes = np.concatenate([encoder.slopes.T.ravel() for encoder in encoders])
        # For each output: its unit, its encoder, and how far its entries lie from that encoder's knots.
        self.unit = np.concatenate([encoder.units for encoder in encoders])
        self.encoder = np.repeat(np.arange(len(encoders)), [len(encoder.units) for encoder in encoders])
        self.shift = lengths[self.encoder].cumsum() - self.knots.starts[self.encoder + 1]

    def outputs(self, ops: Ops, values: Matrix) -> Matrix:
        """A column per output, for the numbers that `Predictor.read` gives."""
        x = self.arguments.transform(ops, values)
        knot = ops.search(self.knots, x)
        beyond = ops.take(ops.apply("subtract", x, ops.lookup(self.knots.values, knot)), self.encoder)
        entry = ops.apply("add", ops.take(knot, self.encoder), self.shift)
        rise = ops.apply("multiply", ops.lookup(self.slopes, entry), beyond)
        return ops.apply("add", ops.lookup(self.values, entry), rise)


class FirstLayer:
    """`layer.weight @ features(values) + layer.bias`, at a cost that hardly grows with levels and knots.

    It equals `weight @ direct(values) + bias + table_weight @ tables.outputs(values)`, where `direct` holds
    the inputs that none of the `encoders` replaces. `tables` is None if there is no encoder.
    `gets_table` says, from the weights of one column's inputs, whether an encoder replaces them.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        features: Features,
        layer: Layer,
        gets_table: Callable[[np.ndarray], bool] = _beats_inputs,
    ) -> None:
        self.encoders = [
            Encoder.of(features, layer.weight, inputs)
            for inputs in _groups(columns, features)
            if len(inputs) and gets_table(layer.weight[:, inputs])
        ]
        self.direct, self.weight, self.bias = features, layer.weight, layer.bias
        self.tables, self.table_weight = None, np.zeros((len(layer.bias), 0))
        if self.encoders:
            is_direct = np.ones(len(features), bool)
            is_direct[np.concatenate([encoder.inputs for encoder in self.encoders])] = False
            self.direct, self.weight = features.take(is_direct), layer.weight[:, is_direct]
            self.tables = Tables(self.encoders)
            self.table_weight = (self.tables.unit == np.arange(len(layer.bias))[:, None]).astype(np.float64)
            self._no_bias = np.zeros(len(layer.bias))

    def __call__(self, ops: Ops, values: Matrix) -> Matrix:
        """The units' values before their activation. Sparse rows stay sparse."""
        inputs = self.direct(values) if hasattr(values, "tocsr") else self.direct.transform(ops, values)
        z = ops.linear(inputs, self.weight, self.bias)
        if self.tables is None:
            return z
        looked_up = ops.linear(self.tables.outputs(ops, values), self.table_weight, self._no_bias)
        return ops.apply("add", z, looked_up)


def _groups(columns: Sequence[Column], features: Features) -> Iterator[np.ndarray]:
    """The inputs that one table could replace: a category's dummies, or a column's pieces of one period."""
    is_category = np.array([column.kind == "category" for column in columns], bool)[features.source]
    is_dummy = is_category & (features.level >= 0) & (features.period == 0)
    is_bounded = np.isfinite(features.low) & np.isfinite(features.high) & (features.low < features.high)
    for mask in (is_dummy, features.is_knot & is_bounded & (features.level < 0)):
        inputs = np.flatnonzero(mask)
        inputs = inputs[np.lexsort((features.period[inputs], features.source[inputs]))]
        changes = (np.diff(features.source[inputs]) != 0) | (np.diff(features.period[inputs]) != 0)
        yield from np.split(inputs, np.flatnonzero(changes) + 1)


def _tabulate_dummies(dummies: Features, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A step function of the code, which steps at each level and back after it. An unseen code is -1."""
    knots = np.unique(np.concatenate([[-1.0], dummies.level, dummies.level + 1]))
    off, on = dummies.dummy_values()
    values = np.tile(off @ weights, (len(knots), 1))
    np.add.at(values, knots.searchsorted(dummies.level), (on - off)[:, None] * weights)
    return knots, values, np.zeros(values.shape)


def _tabulate_pieces(pieces: Features, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A piecewise-linear function, with a knot at each end of each piece. The pieces may overlap."""
    knots = np.union1d(pieces.low, pieces.high)
    start, stop = knots.searchsorted(pieces.low), knots.searchsorted(pieces.high)
    slopes = _range_sums(start, stop, weights / pieces.scale[:, None], len(knots))
    first = ((pieces.low - pieces.center) / pieces.scale) @ weights
    return knots, np.vstack([first, slopes[:-1] * np.diff(knots)[:, None]]).cumsum(axis=0), slopes


def _range_sums(start: np.ndarray, stop: np.ndarray, rows: np.ndarray, n: int) -> np.ndarray:
    """For each k below n, the sum of the rows with start <= k < stop, by a segment tree.

    A running sum would be simpler, but a narrow piece's steep slope would leave its rounding error in the
    slope of every wide piece after it.
    """
    total, node = np.zeros((n, rows.shape[1])), np.arange(n)
    while (start < stop).any():
        left, right = (start < stop) & (start % 2 == 1), (start < stop) & (stop % 2 == 1)
        sums = np.zeros((node[-1] + 1, rows.shape[1]))
        np.add.at(sums, start[left], rows[left])
        np.add.at(sums, stop[right] - 1, rows[right])
        total += sums[node]
        start, stop, node = (start + 1) // 2, stop // 2, node // 2
    return total
