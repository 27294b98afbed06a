"""A p-value for each cluster of columns: four generalised covariance tests, joined by Bonferroni's rule."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.stats import false_discovery_control

from normnet.discovery.bases import Bases, standardised
from normnet.discovery.clusters import find_clusters, neighbours
from normnet.discovery.conditioning import Conditioning
from normnet.discovery.controls import Controls, Projection
from normnet.discovery.local import local_contrast
from normnet.discovery.outcome import Outcome
from normnet.discovery.statistics import Residuals
from normnet.effects.variance import membership
from normnet.fit.data import Data

# Each test's share of the level: a line, a smooth curve, a product with another column, a learnt effect.
_TEST_SHARES = np.array([0.1, 0.65, 0.2, 0.05])
_PARTNERS = 100  # columns, with the largest effects of their own, whose products with a cluster are tested
_MEMBERS = 32  # columns of a large cluster, evenly spaced, whose bases are tested
_FUNCTIONS = 48  # a cluster with more functions is reduced to so many principal components
# A small p-value is checked again with stricter controls, if its rank or its q-value could put it on a list.
_RECHECKED_P_VALUE = 0.25
_RECHECKED_RANK = 100
_RECHECKED_Q_VALUE = 0.5
_SUSPECTS = 12  # so many neighbours, and as many strong columns, are searched for step effects
_LEAST_VARIANCE = 1e-6  # a function whose residual has less is only rounding error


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
    tests, order = _Tests(bases, Outcome(data)), np.argsort(clusters, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(clusters[order])) + 1)
    found = np.ones(len(members))
    for i, cluster in enumerate(members):
        report("testing columns", 0.4 + 0.3 * i / len(members))
        found[i] = tests.p_value(cluster, near[cluster], strict=False)
    is_listable = (found.argsort().argsort() < _RECHECKED_RANK) | (
        false_discovery_control(found) <= _RECHECKED_Q_VALUE
    )
    for i in np.flatnonzero(is_listable & (found <= _RECHECKED_P_VALUE)).tolist():
        report("looking for stand-ins", 0.7 + 0.3 * i / len(members))
        found[i] = max(found[i], tests.p_value(members[i], near[members[i]], strict=True))
    return Evidence(clusters, found[np.unique(clusters, return_inverse=True)[1]])


class _Tests:
    """Tests any cluster against the models of the target, which all clusters share."""

    def __init__(self, bases: Bases, outcome: Outcome) -> None:
        self.bases, self.outcome, usable = bases, outcome, bases.data.usable
        self.sums = membership(bases.data.groups)
        self.may_matter = np.isin(usable, outcome.with_runners_up)
        # Main effects order the partners. Unlike a network's choices, they have not seen the products.
        self.partners = np.argsort(-outcome.crossed.sizes[usable], kind="stable")[:_PARTNERS]
        selected = np.flatnonzero(np.isin(usable, outcome.columns))
        self.strongest = selected[np.argsort(-outcome.crossed.sizes[usable[selected]], kind="stable")]
        self.lines = bases.main[bases.starts[self.partners]].T
        self.controls = Controls(
            bases, 1.0 * bases.data.scaled.target.values, self.sums, self.partners[:_SUSPECTS]
        )

    def p_value(self, cluster: np.ndarray, near: np.ndarray, strict: bool) -> float:
        """The four tests' joint p-value for these columns, whose neighbours are `near`."""
        bases, shares, columns = self.bases, self.bases.shares, self.bases.data.usable[cluster]
        functions, variances = self._basis(cluster)
        closest = np.array(list(dict.fromkeys(near.T[near.T >= 0].tolist())), np.int64)[: near.shape[1]]
        given = Conditioning.of(bases, cluster, functions[:, 0], closest, self.strongest)
        own, used = given.residuals(functions)
        expected, target, curvature = self.outcome.without(columns, given.donors)
        # The lasso leaves a trace of each neighbour. Where that neighbour may matter, none must be left.
        traces = [bases.main[bases.starts[k] : bases.starts[k + 1]].T for k in used[self.may_matter[used]]]
        more, learnt = np.hstack([given.products, *traces]), self._learnt_effect(columns, given)
        if strict:
            neighbours = list(dict.fromkeys(bases.column[closest].tolist()))[:_SUSPECTS]
            suspects = np.setdiff1d([*neighbours, *self.partners[:_SUSPECTS]], cluster)
            plain = bases.main[np.isin(bases.column, suspects) & bases.is_plain].T
            checks = self.controls.of(cluster, functions[:, :1], np.hstack([plain, given.products]), more)
            target = self.controls.y  # the models have leant on the cluster, so their residuals follow it
        else:
            checks = [(Projection(shares, self.sums).add(expected).add(more), expected[:, :0])]

        def tested(controls: Projection, points: np.ndarray) -> float:
            residuals, left = controls.off(target), controls.off(own)
            noise = Residuals(residuals, curvature, shares, self.sums, controls.n_fitted)
            contrast = local_contrast(points, residuals)
            left = contrast(left * (shares @ np.square(left) > _LEAST_VARIANCE))
            alone = Projection(shares, None).add(given.expected[:, None]).off(left[:, :1])
            p_values = [
                noise.joint(left[:, :1]),
                noise.joint(left * np.sqrt(variances)),
                self._product_test(noise, cluster, alone),
                noise.along(contrast(controls.off(learnt))),
            ]
            return min(1.0, np.min(p_values / _TEST_SHARES))

        return max(tested(*check) for check in checks)

    def _basis(self, cluster: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cluster's standardised functions, and their prior variances."""
        shares = self.bases.shares
        parts = [self.bases.of(j) for j in cluster[:: -(-len(cluster) // _MEMBERS)]]
        if len(parts) == 1:
            return parts[0].functions, parts[0].variances
        scaled = np.hstack([part.functions * np.sqrt(part.variances) for part in parts])
        variances, axes = np.linalg.eigh((scaled.T * shares) @ scaled)
        kept = np.flatnonzero(variances > _LEAST_VARIANCE * variances[-1])[::-1][:_FUNCTIONS]
        return standardised(scaled @ axes[:, kept], shares), variances[kept]

    def _product_test(self, noise: Residuals, cluster: np.ndarray, line: np.ndarray) -> float:
        """The test of the line's products with other columns. The k-th partner's share falls as 1 / k."""
        others = np.flatnonzero(~np.isin(self.partners, cluster))
        if not len(others):
            return 1.0
        shares = 1 / np.arange(1.0, len(others) + 1)
        return float(np.min(noise.each(line * self.lines[:, others]) * shares.sum() / shares))

    def _learnt_effect(self, columns: np.ndarray, given: Conditioning) -> np.ndarray:
        """The effect that earlier folds learnt, on the later ones, less what other columns predict of it."""
        forward, shares = self.outcome.forward, self.bases.shares
        effect = forward.effect(columns, given.donors)
        for rows in forward.held_out:
            effect[rows] -= effect[rows][given.donors(rows, 8)].mean(axis=0)
        return given.residuals(effect)[0] * np.sqrt(shares @ np.square(effect))
