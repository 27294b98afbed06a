"""The additive member: a line and a curve for each number, and an effect for each level."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from normnet.fit import policy
from normnet.fit.additive.curves import Curve, find_curves
from normnet.fit.additive.extrapolation import continuation
from normnet.fit.data import Data
from normnet.fit.data.design import Design
from normnet.fit.data.ranks import as_levels
from normnet.fit.parts import Part
from normnet.model import Features
from normnet.network import PlainNetwork
from normnet.solver.additive import AdditiveFit, fit_additive
from normnet.solver.curve_basis import Curves
from normnet.solver.linear import InputMatrix

_SIGNAL_PRUNING = 0.005  # the share of the effects' own variance that pruning may drop, however noisy y is
_SAMPLE = 5000  # rows that the sizes of effects are measured on


@dataclass(frozen=True, eq=False)
class Additive:
    """Additive models of the same inputs, one for each fold, on the standardised data."""

    data: Data
    design: Design
    fit: AdditiveFit
    curves: Curves

    @classmethod
    def of(cls, folds: Sequence[Data], columns: Sequence[np.ndarray], knots: int) -> "Additive":
        """Fit each fold's rows on its own columns."""
        data = folds[0]
        design = data.scaled.encoding.design(np.unique(np.concatenate(columns)), knots, ranks=True)
        features = design.features
        weights = np.column_stack([fold.weights * (fold.n_trimmed / fold.weights.sum()) for fold in folds])
        allowed = np.column_stack([np.isin(features.source, own) for own in columns])
        problem = data.problem(design, scaled=True).weighted(weights.sum(axis=1))
        curves, signs = find_curves(design), design.signs(data.settings.direction)
        fit = fit_additive(problem, weights, allowed, curves, signs, data.groups)
        if signs.any():
            fit = fit._replace(coefficients=_with_signs(features, curves, fit.coefficients, signs))
        return cls(data, design, fit, curves)

    def _curves(self, coefficients: np.ndarray) -> list[tuple[np.ndarray, Curve]]:
        """Each curve's inputs, and what they add up to."""
        curves = []
        for places, shares in zip(self.curves.places, self.fit.knot_shares, strict=True):
            inputs = places[places > 0] - 1
            ramps = self.design.features.take(inputs)
            curves.append((inputs, Curve.of(ramps, coefficients[1 + inputs], shares[: len(inputs) + 1])))
        return curves

    def evidence(self, fold: int) -> np.ndarray:
        """For each column, the log Bayes factor of an effect against none, or -inf if it was not offered.

        It asks whether any of the column's terms (line, gaps, curve, levels) matters, with the other columns'
        effects held as fitted, so that copies of a column all get credit. Under the model's assumptions, a
        column without an effect exceeds c with a chance of at most about exp(-c).
        """
        evidence, source = self.fit.evidence[1:, fold], self.design.features.source
        either, count = (
            np.bincount(source, x, len(self.data.columns))
            for x in (np.logaddexp(0, evidence), evidence > -np.inf)
        )
        # The mean over all the non-empty sets of its terms, of the product of their Bayes factors.
        with np.errstate(divide="ignore"):
            return either + np.log(-np.expm1(-either)) - np.log(np.maximum(2.0**count - 1, 1))

    def variances(self, fold: int) -> np.ndarray:
        """Roughly the variance of each of the table's columns' effect."""
        features, coefficients = self.design.features, self.fit.coefficients[:, fold]
        variances = np.bincount(features.source, self._input_variances(coefficients), len(self.data.columns))
        for inputs, curve in self._curves(coefficients):
            variances[features.source[inputs[0]]] += curve.variance
        return variances

    def _input_variances(self, coefficients: np.ndarray) -> np.ndarray:
        """The variance of each direct input's and each dummy's own effect, and 0 for a ramp."""
        rows = self.design.rows
        X = rows.direct(
            np.s_[:] if rows.is_sparse else np.s_[: max(_SAMPLE, 10**7 // max(len(rows.picked), 1))]
        )
        spreads = np.append((X * X).sum(axis=0) / X.shape[0], -rows.low * (rows.height + rows.low))
        spreads[self.design.ramps] = 0
        return spreads * np.square(coefficients[1:]).mean(axis=1)

    def part(self, fold: int, weight: float = 1.0) -> Part:
        """One fold's model with few inputs: small effects are dropped, and curves lose spare knots.

        A smaller `weight` in the model allows more pruning. The part levels off at the range's ends.
        """
        features, settings = self.design.features, self.data.settings
        coefficients = self.fit.coefficients[:, fold]
        sizes, curves = self._input_variances(coefficients), self._curves(coefficients)
        signal = sizes.sum() + sum(curve.variance for _, curve in curves)
        budget = (
            min(policy.ADDITIVE_PRUNING * self._noise(fold), _SIGNAL_PRUNING * signal) / max(weight, 0.1) ** 2
        )
        # Half of the budget goes on curves, and half on whole columns and then single inputs.
        simple = [(inputs, curve.simplified(budget / 2 / len(curves))) for inputs, curve in curves]
        curved = [features.source[inputs[0]] for inputs, curve in simple if len(curve.knots) > 1]
        protected = np.isin(features.source, curved) | (settings.factor[features.source] == 0)
        order = np.argsort(sizes, kind="stable")
        order = order[~protected[order]]
        kept = np.ones(len(sizes), bool)
        kept[order[np.cumsum(sizes[order]) <= budget / 2]] = False
        kept[self.design.ramps] = False
        parts = [features.take(kept), *(curve.features() for _, curve in simple)]
        slopes = np.vstack([coefficients[1:][kept], *(curve.rises for _, curve in simple)])
        intercept = coefficients[0] + sum(curve.heights[0] for _, curve in simple)
        features, network = Features.join(parts), PlainNetwork([slopes.T], [intercept], settings.activation)
        # A monotone category keeps its ramps, so that further training can keep their signs.
        return Part(
            *as_levels(features, network, self.data.columns, settings.direction[features.source] == 0)
        )

    def _noise(self, fold: int) -> float:
        """The variance per output of a change in the scores that would double the loss."""
        target = self.data.scaled.target
        y, scores = (
            target.values[:_SAMPLE].astype(np.float64),
            self.fit.scores[:_SAMPLE, fold].astype(np.float64),
        )
        return (
            2 * target.family.loss(y, scores).sum() / (target.family.derivatives(y, scores)[1].sum() + 1e-300)
        )

    def beyond(self, fold: int, columns: np.ndarray | None = None) -> Part:
        """What continues the trends of all or of these columns past the training range. It is 0 within."""
        scaling, link = self.data.scaled.encoding.scaling, self.data.scaled.target.family.link
        features, slopes = continuation(self.design, self.curves, self.fit, fold, scaling, link.has_unit)
        kept = np.isin(features.source, features.source if columns is None else columns)
        network = PlainNetwork([slopes[kept].T], None, self.data.settings.activation)
        return Part(features.take(kept), network)


def _scores(design: Design, coefficients: np.ndarray) -> np.ndarray:
    """(1 + inputs, folds, outputs) to (rows, folds, outputs)."""
    flat = coefficients.reshape(len(coefficients), -1)
    return InputMatrix(design.rows, flat.shape[1]).times(flat).reshape(-1, *coefficients.shape[1:])


def _with_signs(
    features: Features, curves: Curves, coefficients: np.ndarray, signs: np.ndarray
) -> np.ndarray:
    """The same monotone model with every input in its direction: a curve takes over its column's line."""
    signs, coefficients = np.append(0, signs), coefficients.copy()
    for k in np.flatnonzero(signs[curves.places[:, 0]]):
        is_ramp, is_line = curves.places[k] > 0, curves.lines[k] > 0
        places, lines = curves.places[k, is_ramp], curves.lines[k, is_line]
        rises = (curves.rises[k] / curves.height[k, :, None])[np.ix_(is_ramp, is_line)]
        own = features.take(lines - 1)
        starts = (own.low - own.center) / own.scale - curves.low[k, is_ramp] @ rises
        coefficients[places] += np.tensordot(rises, coefficients[lines], 1)
        coefficients[0] += np.tensordot(starts, coefficients[lines], 1)
        coefficients[lines] = 0
    coefficients[signs[:, None, None] * coefficients < 0] = 0  # rounding
    return coefficients
