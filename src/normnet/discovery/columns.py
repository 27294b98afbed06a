"""A p-value for each cluster of columns: four generalised covariance tests, joined by Bonferroni's rule."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from normnet.discovery.bases import Bases, standardised
from normnet.discovery.clusters import find_clusters, neighbours
from normnet.discovery.conditioning import Conditioning
from normnet.discovery.outcome import Outcome
from normnet.discovery.statistics import Residuals, group_sums
from normnet.fit.data import Data

# Each test's share of the level: a line, a smooth curve, a product with another column, a learnt effect.
_SHARES = np.array([0.1, 0.65, 0.2, 0.05])
_PARTNERS = 100  # columns, with the largest effects of their own, whose products with a cluster are tested
_MEMBERS = 32  # columns of a large cluster, evenly spaced, whose bases are tested
_FUNCTIONS = 48  # a cluster with more functions is reduced to so many principal components
_OWN = 1e-6  # the least variance of a function's own part that is more than rounding


class Evidence(NamedTuple):
    """Arrays with an entry for each usable column."""

    clusters: np.ndarray
    p_values: np.ndarray


def weigh_columns(data: Data, report: Callable[[str, float], None]) -> Evidence:
    """Cluster the usable columns, fit the target, and test each cluster."""
    report("finding near copies", 0.02)
    bases = Bases(data)
    every = np.arange(len(bases))
    near = neighbours(bases, every, every)
    clusters = find_clusters(bases, near)
    if len(joined := np.flatnonzero(np.bincount(clusters)[clusters] > 1)):
        near[joined] = neighbours(bases, clusters, joined)
    report("fitting the target", 0.15)
    tests, p_values = _Tests(bases, Outcome(data)), np.ones(len(bases))
    order = np.argsort(clusters, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(clusters[order])) + 1)
    for i, cluster in enumerate(members):
        report("testing columns", 0.5 + 0.5 * i / len(members))
        p_values[cluster] = min(1.0, np.min(tests.of(cluster, near[cluster]) / _SHARES))
    return Evidence(clusters, p_values)


class _Tests:
    def __init__(self, bases: Bases, outcome: Outcome) -> None:
        self.bases, self.outcome, usable = bases, outcome, bases.data.usable
        self.sums = group_sums(bases.data.groups)
        self.may_matter = np.isin(usable, outcome.with_runners_up)
        # Main effects order the partners. Unlike a network's choices, they have not seen the products.
        self.partners = np.argsort(-outcome.crossed.sizes[usable], kind="stable")[:_PARTNERS]
        selected = np.flatnonzero(np.isin(usable, outcome.columns))
        self.strongest = selected[np.argsort(-outcome.crossed.sizes[usable[selected]], kind="stable")]
        self.lines = bases.main[bases.starts[self.partners]].T

    def of(self, cluster: np.ndarray, near: np.ndarray) -> np.ndarray:
        """The four tests' p-values for these columns, whose neighbours are `near`."""
        bases, shares, columns = self.bases, self.bases.shares, self.bases.data.usable[cluster]
        functions, variances = self._basis(cluster)
        closest = np.array(list(dict.fromkeys(near.T[near.T >= 0].tolist())), np.int64)[: near.shape[1]]
        given = Conditioning.of(bases, cluster, functions[:, 0], closest, self.strongest)
        own, used = given.residuals(functions)
        expected, residuals, curvature = self.outcome.without(columns, given.donors)

        # The lasso leaves a trace of each neighbour. Where that neighbour may matter, none must be left.
        suspects = [bases.main[bases.starts[k] : bases.starts[k + 1]].T for k in used[self.may_matter[used]]]
        controls = _Projection(np.hstack([expected, given.products, *suspects]), shares)
        noise = Residuals(controls.off(residuals), curvature, shares, self.sums, controls.rank)
        own = controls.off(own)
        own *= shares @ np.square(own) > _OWN
        line = noise.joint(own[:, :1])
        curve = noise.joint(own * np.sqrt(variances))
        alone = _Projection(given.expected[:, None], shares).off(own[:, :1])
        products = self._products(noise, cluster, alone)
        return np.array([line, curve, products, self._learnt(noise, columns, given, controls)])

    def _basis(self, cluster: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cluster's standardised functions, and their prior variances."""
        shares = self.bases.shares
        parts = [self.bases.of(j) for j in cluster[:: -(-len(cluster) // _MEMBERS)]]
        if len(parts) == 1:
            return parts[0].functions, parts[0].variances
        scaled = np.hstack([part.functions * np.sqrt(part.variances) for part in parts])
        variances, axes = np.linalg.eigh((scaled.T * shares) @ scaled)
        kept = np.flatnonzero(variances > _OWN * variances[-1])[::-1][:_FUNCTIONS]
        return standardised(scaled @ axes[:, kept], shares), variances[kept]

    def _products(self, noise: Residuals, cluster: np.ndarray, line: np.ndarray) -> float:
        """The test of the line's products with other columns. The k-th partner's share falls as 1 / k."""
        others = np.flatnonzero(~np.isin(self.partners, cluster))
        if not len(others):
            return 1.0
        shares = 1 / np.arange(1.0, len(others) + 1)
        return float(np.min(noise.each(line * self.lines[:, others]) * shares.sum() / shares))

    def _learnt(
        self, noise: Residuals, columns: np.ndarray, given: Conditioning, controls: "_Projection"
    ) -> float:
        """The test of the effect that was learnt from earlier folds, on the later ones."""
        forward, shares = self.outcome.forward, self.bases.shares
        effect = forward.effect(columns, given.donors)
        for rows in forward.held_out:
            effect[rows] -= effect[rows][given.donors(rows, 8)].mean(axis=0)
        return noise.along(controls.off(given.residuals(effect)[0] * np.sqrt(shares @ np.square(effect))))


class _Projection:
    """Weighted least squares on a constant and some functions."""

    def __init__(self, functions: np.ndarray, shares: np.ndarray) -> None:
        X = np.column_stack([np.ones(len(shares)), standardised(functions, shares)])
        sizes, axes = np.linalg.eigh((X.T * shares) @ X)
        kept = sizes > 1e-8
        self.basis, self.shares, self.rank = (
            X @ (axes[:, kept] / np.sqrt(sizes[kept])),
            shares,
            int(kept.sum()),
        )

    def off(self, Y: np.ndarray) -> np.ndarray:
        """The residuals of Y's columns."""
        return Y - self.basis @ (self.basis.T @ (Y * self.shares[:, None]))
