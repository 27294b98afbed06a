"""Functions of the other columns that are removed exactly from both the target and a cluster.

A test is biased by whatever its two regressions both miss. Shrinkage misses many weak effects, and smooth
curves miss a step, so a cluster that looks significant is tested again without them.
"""

from collections.abc import Callable
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from scipy.special import chdtri, ndtr
from scipy.stats import false_discovery_control, rankdata
from sklearn.tree import DecisionTreeRegressor

from normnet.discovery.bases import DEGREE, Bases, polynomials, standardised

_RIDGE = 1e-8  # lets functions repeat each other
_MOST_LINES = 2000  # removed at once; the time grows with their cube
_LINE_FDR = 0.8  # the false discovery rate at which lines are taken as controls
_CURVE_FDR = 0.5  # the same for curves
_TREE_COLUMNS = 4  # inputs that a tree may split on
_TREE_ROWS = 10_000  # on which those inputs are chosen
_LEAVES, _LEAF_ROWS = 12, 8
_SPLIT_CHI2 = 14.0  # that a split must reach, which the best split of noise rarely does
_NEAREST_ROWS = 10  # that a row is compared with
_NOISY_RATIO = 2.0  # times the typical local variance, beyond which a row counts less
_SHARED_STEPS_P = 1e-4  # the p-value at which the target counts as taking the same steps as the cluster
_EXTRA_TREES = 3  # that look for more steps, if the first found any


class Projection:
    """Weighted least squares on a constant and on blocks of functions, which are added one at a time."""

    def __init__(self, shares: np.ndarray, sums: csr_array | None) -> None:
        self.shares, self.sums = shares, sums
        self.blocks: list[tuple[np.ndarray, tuple[np.ndarray, bool]]] = []
        self.n_fitted = 1.0  # degrees of freedom, in rows

    def add(self, functions: np.ndarray, gram: np.ndarray | None = None) -> Self:
        """Remove these too. Only a first block, if it is standardised, may come with its Gram matrix."""
        if not functions.size:
            return self
        if gram is None:
            functions = standardised(self.off(standardised(functions, self.shares)), self.shares, 1e-3)
            gram = (functions.T * self.shares) @ functions
        self.blocks.append((functions, cho_factor(gram + _RIDGE * np.eye(len(gram)))))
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

    def of(self, cluster: np.ndarray, x: np.ndarray, inputs: np.ndarray) -> tuple[Projection, np.ndarray]:
        """The controls for a cluster whose first function is `x`, given `inputs` in which to look for steps.

        Also returns the inputs in which x and the target take the same steps, if they do.
        """
        bases, shares, y, n = self.bases, self.bases.shares, self.y, self.n
        # Take every line if rows are plentiful. As they get scarce, take only the correlated ones.
        is_other = ~np.isin(self.column, cluster)
        chosen = self._related(self.lines, is_other, np.hstack([x, y]), _LINE_FDR, n - is_other.sum(), n / 2)
        gram = None if self.gram is None else self.gram[np.ix_(chosen, chosen)]
        controls = Projection(shares, self.sums).add(self.lines[chosen].T.astype(np.float64), gram)

        index = standardised(x - controls.off(x), shares)[:, 0]  # weak effects may act through their sum
        inputs, before = np.column_stack([inputs, index]), controls.off(y)
        steps, followed = self._steps(inputs, controls.off(x))
        left = shares @ np.square(controls.add(steps).off(y))
        gain = n * np.max((shares @ np.square(before) - left) / (left + _RIDGE))
        if steps.size and gain > chdtri(steps.shape[1], _SHARED_STEPS_P):
            controls.add(self._steps(inputs, before)[0])
        else:
            followed = followed[:, :0]

        controls.add(polynomials(index, shares, DEGREE // 2))
        for pool, owners, target in ((bases.main, bases.column[None], x), (self.effects, self.owners, y)):
            is_other = np.isin(owners, cluster).sum(axis=0) == 0
            controls.add(pool[self._related(pool, is_other, controls.off(target), _CURVE_FDR, 0, n / 8)].T)
        for _ in range(_EXTRA_TREES if steps.size else 0):
            controls.add(self._steps(inputs, controls.off(x))[0])
        return controls, followed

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
        tree.set_params(
            min_impurity_decrease=_SPLIT_CHI2 / self.n / Y.shape[1]
        )  # gains are means over outputs
        leaves = tree.fit(inputs, Y, shares).apply(inputs)
        return 1.0 * (leaves[:, None] == np.unique(leaves)[1:]), inputs[:, tree.feature_importances_ > 0]


def local_contrast(points: np.ndarray, residuals: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A map of tested functions to ones that compare each row only with its nearest rows among `points`.

    That removes what is smooth there. Rows whose neighbours' residuals are large count less, since an edge
    that no control has found passes between them.
    """
    n, count = len(points), min(_NEAREST_ROWS, len(points) - 1)
    if not points.size:
        return lambda functions: functions
    points = rankdata(points, axis=0) + np.random.default_rng(0).random(points.shape)  # breaks ties
    nearest = KDTree(points).query(points, count + 1)[1][:, 1:]
    means = csr_array((np.full(n * count, 1 / count), nearest.ravel(), count * np.arange(n + 1)), (n, n))
    sizes = means @ np.square(residuals - means @ residuals).sum(axis=1)
    typical = _NOISY_RATIO * np.median(sizes) + 0.1 * sizes.mean() + 1e-300
    weights = 1 / np.maximum(1, sizes / typical)[:, None] ** 2

    def contrast(functions: np.ndarray) -> np.ndarray:
        local = weights * (functions - means @ functions)
        return local - means.T @ local

    return contrast
