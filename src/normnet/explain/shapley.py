"""Interventional Shapley values: exact for the additive part, and sampled to a tolerance for the rest.

A walk starts at a background row and gives the columns the explained row's values one at a time, in a random
order. Each column is credited with the change that it makes. Every background row has an order of its own,
which is also walked in reverse, and that makes interactions of two columns exact. A round is one such pair of
walks from each background row. Rounds are added until their spread shows that a row's error is small.

A saved background is too short for rare values. Each column's values are therefore shifted by what its full
distribution adds to the mean score, which is exact for the column's own effect.
"""

from typing import Any, NamedTuple

import numpy as np

from normnet.explain.parts import Parts
from normnet.explain.rows import scores_without_offset
from normnet.explain.walks import Walker
from normnet.model import Background, Predictor, dense

_TOLERANCE = 0.03  # a row's standard error, relative to the norm of its sampled values
# A norm counts as at least this share of the norm of all the values, or of the scores' spread.
_NEGLIGIBLE = 0.2
_LEAST_ROUNDS, _MOST_ROUNDS = 4, 128  # fewer rounds often agree by chance
_LEAST_WALKS = 32  # in one round; the rows of a smaller background are each walked several times
_PER_ROUND = 128  # background rows in one round; a larger background is walked in turns
_POOL = 16 * _PER_ROUND  # background rows that are ever walked from; the rest enter by the control variate
_HELD = 1 << 20  # scores of coalitions that are held at once


class _Terms(NamedTuple):
    """Some rows, as the terms that their columns add to the model's sums."""

    additive: np.ndarray  # (columns, rows, outputs)
    first_layer: np.ndarray  # (interacting columns, rows, units)

    def take(self, rows: Any) -> "_Terms":
        return _Terms(self.additive[:, rows], self.first_layer[:, rows])

    @property
    def n_rows(self) -> int:
        return self.additive.shape[1]


class Shapley:
    """Explains rows against one background. Both are numbers, as `predictor.read` gives them.

    The background may also be a saved `Background` that has all the predictor's columns.
    The orders are fixed, so a row's values are the same in every call and beside any other rows.

    Attributes
    ----------
    base : ndarray of shape (outputs,)
        The background's mean score.
    """

    def __init__(self, predictor: Predictor, background: Any) -> None:
        self.parts = parts = Parts(predictor)
        self._shifts = np.zeros((len(predictor.columns), parts.n_outputs))
        if isinstance(background, Background):
            background, marginals = background.read(predictor), background.read_marginals(predictor)
            self._shifts = parts.marginal_shifts(background, marginals)
        self._walker, n = Walker(parts), background.shape[0]
        scores = self._scores(background)
        self._rows_mean, self._spread = scores.mean(axis=0), np.linalg.norm(scores.std(axis=0))
        self.base = self._rows_mean + self._shifts.sum(axis=0)
        self._additive_mean = sum(parts.additive(block).sum(axis=1) for block in parts.blocks(background)) / n
        self._is_sampled = bool(len(parts.interacting)) or parts.has_finish
        self._control: np.ndarray | None = None
        pooled = np.random.default_rng(0).permutation(n)[:_POOL].repeat(-(-_LEAST_WALKS // n))
        self._pool = self._terms(dense(background[pooled]))
        self._orders: list[np.ndarray] = []
        if self._is_sampled and n > _PER_ROUND:
            # A round misses some background rows. Rough values of all of them correct for that.
            few, orders = self._pool.take(np.s_[:4]), self._order(0)[:4]
            rough = [
                self._walks(self._terms(block), few, orders).sum(axis=1) for block in parts.blocks(background)
            ]
            self._control = self._walks(self._pool, few, orders) - np.sum(rough, axis=0)[:, None] / n

    def __call__(self, values: Any) -> np.ndarray:
        """The Shapley values (rows, the predictor's columns, outputs) of dense or sparse rows."""
        shapley, start = np.zeros((*values.shape, self.parts.n_outputs)), 0
        for block in self.parts.blocks(values) if values.shape[1] else ():
            shapley[start : start + len(block)] = self._of_block(block).transpose(1, 0, 2)
            start += len(block)
        return shapley - self._shifts

    def _scores(self, values: Any) -> np.ndarray:
        return self.parts.finish(scores_without_offset(self.parts.predictor, values))

    def _terms(self, values: np.ndarray) -> _Terms:
        return _Terms(self.parts.additive(values), self.parts.first_layer(values))

    def _of_block(self, values: np.ndarray) -> np.ndarray:
        terms = self._terms(values)
        shapley = terms.additive - self._additive_mean[:, None]
        if not self._is_sampled:
            return shapley
        sampled = self._sample(terms, shapley)
        if self._control is not None:
            # Sampling the background leaves a little of the score unexplained. Share it out by size.
            left = self._scores(values) - self._rows_mean - (shapley + sampled).sum(axis=0)
            sizes = np.abs(sampled) + 1e-9 * np.abs(shapley) + 1e-300
            sampled += left * (sizes / sizes.sum(axis=0))
        return shapley + sampled

    def _sample(self, terms: _Terms, exact: np.ndarray) -> np.ndarray:
        """The mean of as many rounds as each row needs: (columns, rows, outputs)."""
        mean, squares = np.zeros_like(exact), np.zeros(terms.n_rows)
        rows = np.arange(terms.n_rows)
        for count in range(1, _MOST_ROUNDS + 1):
            change = self._round(terms, count - 1) - mean[:, rows]
            mean[:, rows] += change / count
            squares[rows] += _norms(change) ** 2 * (count - 1) / count
            if count < _LEAST_ROUNDS:
                continue
            whole = _norms(exact[:, rows] + mean[:, rows])
            size = np.maximum(
                np.minimum(_norms(mean[:, rows]), whole), _NEGLIGIBLE * whole.clip(self._spread)
            )
            is_rough = squares[rows] / (count * (count - 1)) > (_TOLERANCE * size) ** 2
            if not is_rough.any():
                break
            if not is_rough.all():
                rows, terms = rows[is_rough], terms.take(is_rough)
        return mean

    def _round(self, terms: _Terms, index: int) -> np.ndarray:
        orders = self._order(index)
        if self._control is None:
            return self._walks(terms, self._pool, orders)
        turn = (index * _PER_ROUND + np.arange(_PER_ROUND)) % self._pool.n_rows
        control = self._control[:, turn].mean(axis=1, keepdims=True)
        return self._walks(terms, self._pool.take(turn), orders) + control

    def _order(self, index: int) -> np.ndarray:
        """A round's order of the columns for each background row. Each column comes early and late alike."""
        while len(self._orders) <= index:
            rng = np.random.default_rng(len(self._orders))
            shape = (min(self._pool.n_rows, _PER_ROUND), len(self._pool.additive))
            strata = rng.random(shape).argsort(axis=0)
            self._orders.append((strata + rng.random(shape)).argsort(axis=1))
        return self._orders[index]

    def _walks(self, terms: _Terms, starts: _Terms, orders: np.ndarray) -> np.ndarray:
        """What the walks credit to each column beyond its additive effect: (columns, rows, outputs)."""
        parts, credit = self.parts, np.zeros_like(terms.additive)
        is_read = np.isin(orders, parts.interacting)
        read = np.searchsorted(parts.interacting, orders[is_read]).reshape(len(orders), -1)
        # Where each column comes in each order, among all columns and among those that the network reads.
        places, read_places = orders.argsort(axis=1), read.argsort(axis=1)
        n_read = np.pad(is_read.cumsum(axis=1), ((0, 0), (1, 0)))
        each = np.arange(len(orders))[:, None]
        per_row = (
            len(orders) * (len(credit) if parts.has_finish else len(parts.interacting)) * parts.n_outputs
        )
        step = min(self._walker.block_size(len(orders), terms.n_rows), max(_HELD // per_row, 1))
        for start in range(0, terms.n_rows, step):
            rows = np.s_[start : start + step]
            block = terms.take(rows)
            there, back = self._walker(block.first_layer, starts.first_layer, read)
            gains = np.diff(there - back, axis=1)
            credit[parts.interacting, rows] = gains[each, read_places].mean(axis=0) / 2
            if parts.has_finish and self._may_be_finished(block, starts, there, back):
                moved = self._finish_along(block, starts, orders, there[each, n_read], back[each, n_read])
                credit[:, rows] += np.diff(moved, axis=1)[each, places].mean(axis=0) / 2
        return credit

    def _may_be_finished(self, ends: _Terms, starts: _Terms, there: np.ndarray, back: np.ndarray) -> bool:
        """Whether bounds on the coalitions' scores leave room for `finish` to change one."""
        parts, predictor = self.parts, self.parts.predictor
        low = np.minimum(ends.additive.min(axis=1), starts.additive.min(axis=1)).sum(axis=0)
        high = np.maximum(ends.additive.max(axis=1), starts.additive.max(axis=1)).sum(axis=0)
        low += parts.intercept + min(there.min(), back.min())
        high += parts.intercept + max(there.max(), back.max())
        return parts.is_sorted or bool(((low < predictor.y_low) | (high > predictor.y_high)).any())

    def _finish_along(
        self, ends: _Terms, starts: _Terms, orders: np.ndarray, there: np.ndarray, back: np.ndarray
    ) -> np.ndarray:
        """How far `finish` moves each coalition's scores, less how far it moves those of its complement."""
        parts = self.parts
        steps = ends.additive[orders] - starts.additive[orders, np.arange(len(orders))[:, None], None]
        walked = np.pad(steps.cumsum(axis=1), ((0, 0), (1, 0), (0, 0), (0, 0)))
        there += walked + (parts.intercept + starts.additive.sum(axis=0))[:, None, None]
        back += parts.intercept + ends.additive.sum(axis=0) - walked
        return (parts.finish(there) - there) - (parts.finish(back) - back)


def _norms(values: np.ndarray) -> np.ndarray:
    """The Euclidean norm of each row of (columns, rows, outputs)."""
    return np.sqrt(np.einsum("jik,jik->i", values, values))
