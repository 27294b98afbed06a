"""Functions of the other columns that are removed exactly from both the target and a cluster.

A test is biased by whatever its two regressions both miss. Shrinkage misses many weak effects, and smooth
curves miss a step, so a cluster that looks significant is tested again without them.
"""

from copy import copy
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array
from scipy.special import chdtri, ndtr
from scipy.stats import false_discovery_control
from sklearn.tree import DecisionTreeRegressor

from normnet.discovery.bases import DEGREE, Bases, polynomials, standardised
from normnet.discovery.local import Neighbours, likeness, local_means, subsets

_RIDGE = 1e-8  # lets functions repeat each other
_MOST_LINES = 2000  # removed at once; the time grows with their cube
_LINE_FDR = 0.8  # the false discovery rate at which lines are taken as controls
_CURVE_FDR = 0.5  # the same for curves
_TREE_COLUMNS = 4  # inputs that a tree may split on
_TREE_ROWS = 10_000  # on which those inputs are chosen
_LEAVES, _LEAF_ROWS = 12, 8
_SPLIT_CHI2 = 14.0  # that a split must reach, which the best split of noise rarely does
_STEPS_PER_COLUMN = 3  # that the target's own thresholds may take
_MISSED_Z = 4.0  # at which near rows show a shape of the target that the controls miss
_FOLLOWED_Z = 1.5  # at which the cluster counts as having that shape too
_SHARED_STEPS_P = 1e-4  # the p-value at which the target counts as taking the same steps as the cluster
_EXTRA_TREES = 3  # that look for more steps, if the first found any


class Projection:
    """Weighted least squares on a constant and on blocks of functions, which are added one at a time."""

    def __init__(self, shares: np.ndarray, sums: csr_array | None) -> None:
        self.shares, self.sums = shares, sums
        self.blocks: tuple[tuple[np.ndarray, tuple[np.ndarray, bool]], ...] = ()
        self.n_fitted = 1.0  # degrees of freedom, in rows

    def add(self, functions: np.ndarray, gram: np.ndarray | None = None) -> Self:
        """Remove these too. Only a first block, if it is standardised, may come with its Gram matrix."""
        if not functions.size:
            return self
        if gram is None:
            functions = standardised(self.off(standardised(functions, self.shares)), self.shares, 1e-3)
            gram = (functions.T * self.shares) @ functions
        self.blocks += ((functions, cho_factor(gram + _RIDGE * np.eye(len(gram)))),)
        self.n_fitted += self._degrees_of_freedom(functions, gram)
        return self

    def _degrees_of_freedom(self, functions: np.ndarray, gram: np.ndarray) -> float:
        """The rows that these functions use up. One that is constant within groups uses a whole group's."""
        if self.sums is None:
            return float(np.trace(gram))
        totals = self.sums @ (functions * self.shares[:, None])
        between = np.sum(np.square(totals) / (self.sums @ self.shares)[:, None])
        return max(float(np.trace(gram)), between * len(self.shares) / len(totals))

    def off(self, Y: np.ndarray) -> np.ndarray:
        """The residuals of Y's columns."""
        Y = Y - self.shares @ Y
        for functions, factor in self.blocks:
            Y = Y - functions @ cho_solve(factor, functions.T @ (Y * self.shares[:, None]))
        return Y


class Controls:
    """Finds the functions of other columns that a cluster and the target could both follow."""

    def __init__(self, bases: Bases, y: np.ndarray, sums: csr_array | None, strongest: np.ndarray) -> None:
        self.bases, self.y, self.sums, self.n = bases, y, sums, bases.data.n_effective
        self.lines, self.column = bases.lines()
        is_small = len(self.lines) <= _MOST_LINES
        self.gram = (self.lines * bases.shares) @ self.lines.T if is_small else None
        # Curves and products of the target's `strongest` columns, which lower its noise.
        curves = [bases.of(j).functions[:, 1:].T.astype(np.float32) for j in strongest]
        pairs = strongest[np.array(np.triu_indices(len(strongest), 1))]
        self.effects = np.vstack([*curves, bases.main[bases.starts[pairs]].prod(axis=0)])
        self.owners = np.hstack([np.tile(np.repeat(strongest, [len(x) for x in curves]), (2, 1)), pairs])
        self.strongest, self.neighbours = strongest[~bases.is_category[strongest]], Neighbours()
        self.thresholds, self.stepped = self._thresholds()

    def _thresholds(self) -> tuple[np.ndarray, np.ndarray]:
        """The target's significant steps (rows, steps) in its strongest numbers, and each one's column."""
        bases, shares = self.bases, self.bases.shares
        lines = self.lines[np.isin(self.column, self.strongest)]
        fitted = Projection(shares, None).add(lines.T.astype(np.float64))
        values = [bases.line(j) for j in self.strongest]
        orders = [np.argsort(x, kind="stable") for x in values]
        steps, columns = [np.empty((len(shares), 0))], []
        for _ in range(_STEPS_PER_COLUMN):
            for j, x, order in zip(self.strongest, values, orders, strict=True):
                residuals = standardised(fitted.off(self.y), shares)[order]
                line, below = standardised(x[:, None], shares)[order, 0], shares[order].cumsum()
                # A step's variance beside the column's line, and its covariance with the residuals.
                own = below * (1 - below) - np.square((shares[order] * line).cumsum())
                gains = np.square((shares[order, None] * residuals).cumsum(axis=0)).max(axis=1)
                gains = (gains / np.maximum(own, _LEAF_ROWS / len(x)))[:-1] * (np.diff(x[order]) > 0)
                if self.n * gains.max() > _SPLIT_CHI2:
                    steps.append(1.0 * (x[:, None] > x[order[gains.argmax()]]))
                    columns.append(j)
                    fitted.add(steps[-1])
        return np.hstack(steps), np.array(columns, np.int64)

    def of(
        self, cluster: np.ndarray, x: np.ndarray, inputs: np.ndarray, more: np.ndarray
    ) -> list[tuple[Projection, np.ndarray]]:
        """The checks for a cluster whose first function is `x`, given `inputs` in which to look for steps.

        Each is a set of controls, and any inputs in which to compare near rows. The first removes `more` too.
        """
        bases, shares, y, n = self.bases, self.bases.shares, self.y, self.n
        # Take every line if rows are plentiful. As they get scarce, take only the correlated ones.
        is_other = ~np.isin(self.column, cluster)
        chosen = self._related(self.lines, is_other, np.hstack([x, y]), _LINE_FDR, n - is_other.sum(), n / 2)
        gram = None if self.gram is None else self.gram[np.ix_(chosen, chosen)]
        controls = Projection(shares, self.sums).add(self.lines[chosen].T.astype(np.float64), gram)

        index = standardised(x - controls.off(x), shares)[:, 0]  # weak effects may act through their sum
        inputs, before, lines = np.column_stack([inputs, index]), controls.off(y), copy(controls)
        steps, followed = self._steps(inputs, controls.off(x))
        left = shares @ np.square(controls.add(steps).off(y))
        gain = n * np.max((shares @ np.square(before) - left) / (left + _RIDGE))
        if steps.size and gain > chdtri(steps.shape[1], _SHARED_STEPS_P):
            controls.add(self._steps(inputs, before)[0])
            followed = self.neighbours.closest(subsets(followed, range(1, _TREE_COLUMNS + 1)), before)[0]
        else:
            followed = followed[:, :0]

        controls.add(polynomials(index, shares, DEGREE // 2))
        controls.add(self.thresholds[:, ~np.isin(self.stepped, cluster)])
        for pool, owners, target in ((bases.main, bases.column[None], x), (self.effects, self.owners, y)):
            is_other = np.isin(owners, cluster).sum(axis=0) == 0
            controls.add(pool[self._related(pool, is_other, controls.off(target), _CURVE_FDR, 0, n / 8)].T)
        for _ in range(_EXTRA_TREES if steps.size else 0):
            controls.add(self._steps(inputs, controls.off(x))[0])
        controls.add(more)
        if not followed.size:
            return [(controls, self._missed(cluster, controls.off(x), controls.off(y)))]
        # Curves that are fitted across an edge leave the same slopes in both residuals, on either side of it.
        return [(controls, followed), (lines, followed)]

    def _missed(self, cluster: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """One or two strong columns in which both residuals still have the same shape, or none."""
        inputs = self.bases.main[self.bases.starts[self.strongest[~np.isin(self.strongest, cluster)]]].T
        choices = subsets(inputs, [1]) + subsets(inputs[:, :_TREE_COLUMNS], [2])
        points, z = self.neighbours.closest(choices, y)
        shapes = (local_means(points) @ y).T if z > _MISSED_Z else []
        return points if any(abs(likeness(x[:, 0], own)) > _FOLLOWED_Z for own in shapes) else points[:, :0]

    def _related(
        self, pool: np.ndarray, allowed: np.ndarray, Y: np.ndarray, rate: float, least: float, most: float
    ) -> np.ndarray:
        """The allowed rows of `pool` that correlate with Y at this false discovery rate, or the closest."""
        shares = self.bases.shares
        weighted = standardised(Y, shares) * shares[:, None]
        z = np.abs(pool @ weighted.astype(pool.dtype))[allowed] / np.linalg.norm(shares)
        found = (false_discovery_control(2 * ndtr(-z)) <= rate).any(axis=1).sum() if len(z) > 1 else len(z)
        count = int(min(max(found, least), most, _MOST_LINES))
        return np.flatnonzero(allowed)[np.sort(np.argsort(-z.max(axis=1), kind="stable")[:count])]

    def _steps(self, inputs: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The leaves of a tree of Y's significant steps, and the inputs that it splits on."""
        shares = self.bases.shares
        tree = DecisionTreeRegressor(max_leaf_nodes=_LEAVES, min_samples_leaf=_LEAF_ROWS, random_state=0)
        Y = Y / (np.sqrt(np.max(shares @ np.square(Y))) + 1e-12)
        gains = tree.fit(inputs[:_TREE_ROWS], Y[:_TREE_ROWS], shares[:_TREE_ROWS]).feature_importances_
        inputs = inputs[:, np.argsort(-gains, kind="stable")[:_TREE_COLUMNS]]
        tree.set_params(min_impurity_decrease=_SPLIT_CHI2 / self.n / Y.shape[1])  # a mean over outputs
        leaves = tree.fit(inputs, Y, shares).apply(inputs)
        return 1.0 * (leaves[:, None] == np.unique(leaves)[1:]), inputs[:, tree.feature_importances_ > 0]
