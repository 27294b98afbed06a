"""The network's scores along walks from background rows to explained rows, and back again."""

import numpy as np

from normnet.explain.parts import Parts
from normnet.network import PlainNetwork
from normnet.network.activations import NEGATIVE_SLOPES, activation_of, is_homogeneous

_CACHED = 1 << 15  # numbers in one step's first-layer sums, which then stay in the processor's cache
_LANES = 256  # rows in one call of the compiled loop
_WORTH_LOADING = 10**8  # units that NumPy evaluates in about the time that it takes to load the compiled loop


class Walker:
    """Evaluates walks in NumPy. Once that has cost enough, a ReLU network moves to a compiled loop.

    The two agree to rounding. The second is several times faster, but it has to import Numba.
    """

    def __init__(self, parts: Parts) -> None:
        self.parts, self._work, rest = parts, 0, parts.rest
        self._can_compile = (
            isinstance(rest, PlainNetwork) and is_homogeneous(rest.activation) and len(rest.hidden) <= 2
        )
        self._compiled: _CompiledWalks | None = None

    def block_size(self, n_walks: int, n_rows: int) -> int:
        """Note that these walks are about to be made, and return how many rows to give to each call."""
        self._work += 2 * n_walks * n_rows * len(self.parts.interacting) * self.parts.n_units
        if self._compiled is None and self._can_compile and self._work > _WORTH_LOADING:
            self._compiled = _CompiledWalks(self.parts)
        return _LANES if self._compiled else max(1, _CACHED // (n_walks * self.parts.n_units or 1))

    def __call__(self, ends: np.ndarray, starts: np.ndarray, orders: np.ndarray) -> np.ndarray:
        """The scores (2, walks, steps + 1, rows, outputs) at each coalition, and at its complement.

        `ends` and `starts` are the first-layer terms of the explained rows and of each walk's background row.
        `orders` has each walk's order of the interacting columns.
        """
        parts, (n_walks, n_steps) = self.parts, orders.shape
        first, last = starts.sum(axis=0) + parts.bias, ends.sum(axis=0) + parts.bias
        if self._compiled:
            scores = self._compiled(ends, starts, orders, first, last)
        else:
            scores = np.zeros((2, n_walks, n_steps + 1, len(last), parts.n_outputs))
            sums, both = np.repeat(first[:, None], len(last), axis=1), first[:, None] + last
            for step, columns in enumerate(orders.T[:-1], 1):
                sums += ends[columns]
                sums -= starts[columns, np.arange(n_walks), None]
                scores[:, :, step] = parts.network(sums.copy()), parts.network(both - sums)
        scores[0, :, 0] = scores[1, :, -1] = parts.network(first)[:, None]
        scores[0, :, -1] = scores[1, :, 0] = parts.network(last)
        return scores


class _CompiledWalks:
    """A network of one or two hidden layers as the sparse arrays that `normnet.solver.walks.walk` takes."""

    def __init__(self, parts: Parts) -> None:
        from normnet.solver.walks import walk

        self.walk, self.layers = walk, parts.rest.layers
        weights = parts.rest.weights
        slopes = [NEGATIVE_SLOPES[activation_of(parts.rest.activation, k)] for k in range(len(weights) - 1)]
        # With one hidden layer, the outputs stand in for the second, under a slope of 1.
        is_deep = len(weights) == 3
        self.slopes = (slopes[0], slopes[1] if is_deep else 1.0)
        self.last = (weights[2] if is_deep else np.eye(parts.n_outputs)) * parts.predictor.y_scale[:, None]
        self.columns, units = np.nonzero(parts.reads)
        self.reads = np.searchsorted(self.columns, np.arange(len(parts.reads) + 1)), units.copy()
        sources, targets = np.nonzero(weights[1].T)
        feed_starts = np.searchsorted(sources, np.arange(parts.n_units + 1))
        self.feeds = feed_starts, targets.copy(), weights[1][targets, sources]

    def __call__(
        self, ends: np.ndarray, starts: np.ndarray, orders: np.ndarray, first: np.ndarray, last: np.ndarray
    ) -> np.ndarray:
        """`Walker`'s scores but for the two ends of each walk, where the sums are `first` and `last`."""
        n, units = len(last), self.reads[1]
        own = np.ascontiguousarray(ends[self.columns, :, units])
        background = np.ascontiguousarray(starts[self.columns, :, units].T)
        scores = np.zeros((2, len(orders), orders.shape[1] + 1, len(self.last), n))
        sums = np.empty((first.shape[1], n)), np.empty((self.last.shape[1], n)), np.empty(n)
        from_background, from_rows = self._both_layers(first), self._both_layers(last)
        network = self.reads, self.feeds, self.last, self.slopes
        for k, order in enumerate(orders):
            sums[0][:], sums[1][:] = (layer[:, k, None] for layer in from_background)
            self.walk(order, 1.0, (own, background[k]), *network, sums, scores[0, k])
            sums[0][:], sums[1][:] = from_rows
            self.walk(order, -1.0, (own, background[k]), *network, sums, scores[1, k])
        return scores.swapaxes(3, 4)

    def _both_layers(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first and second layers' sums (units, rows), from the first's (rows, units)."""
        first, layer = np.ascontiguousarray(sums.T), self.layers[1]
        return first, layer.weight @ np.maximum(first, self.slopes[0] * first) + layer.bias[:, None]
