"""The additive member: a line and a curve for each number, and an effect for each level."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from normnet.fit import policy
from normnet.fit.curves import Curve
from normnet.fit.data import Data
from normnet.fit.design import Design
from normnet.fit.parts import Part
from normnet.model import Features
from normnet.network import PlainNetwork
from normnet.solver.additive import AdditiveFit, fit_additive
from normnet.solver.linear import InputMatrix
from normnet.solver.rows import SOURCE

_TREND_SPANS = 3.0  # a line goes on for so many more of its spans, after the rest has levelled off
_SIGNAL_PRUNING = 0.005  # the share of the effects' own variance that pruning may drop, however noisy y is
_SAMPLE = 5000  # rows that the sizes of effects are measured on


@dataclass(frozen=True, eq=False)
class Additive:
    """Additive models of the same inputs, one for each fold, on the standardised data."""

    data: Data
    design: Design
    fit: AdditiveFit

    @classmethod
    def of(
        cls, folds: Sequence[Data], columns: Sequence[np.ndarray], knots: int, sampled: bool = False
    ) -> "Additive":
        """Fit each fold's rows on its own columns. If `sampled`, a long table's first rows stand for all."""
        data = folds[0]
        design = data.scaled.encoding.design(np.unique(np.concatenate(columns)), knots)
        features = design.features
        weights = np.column_stack([fold.weights * (fold.n_effective / fold.weights.sum()) for fold in folds])
        allowed = np.column_stack([np.isin(features.source, own) for own in columns])
        ramps = design.ramps
        line = np.where(features.period[ramps] > 0, -1, _line_of(design, features.source[ramps]))
        rise = np.where(line < 0, 0, features.scale[ramps] / features.scale[line])
        problem = data.problem(design, scaled=True).weighted(weights.sum(axis=1))
        n = policy.additive_rows(len(features)) if sampled else len(weights)
        if n >= len(weights) or not weights[:n].any(axis=0).all():
            fit = fit_additive(problem, weights, allowed, line, rise)
        else:
            coefficients = fit_additive(problem.head(n), weights[:n], allowed, line, rise).coefficients
            offsets = 0 if problem.offsets is None else problem.offsets[:, None]
            fit = AdditiveFit(coefficients, _scores(design, coefficients) + offsets)
        additive = cls(data, design, fit)
        return additive._monotone() if data.settings.direction[features.source].any() else additive

    def _curves(self, coefficients: np.ndarray) -> list[tuple[np.ndarray, Curve]]:
        """For each table of ramps: their inputs, and the curve that they make."""
        design, rows, curves = self.design, self.design.rows, []
        ramps = design.ramps
        for inputs in (
            np.split(ramps, np.flatnonzero(np.diff(rows.table[ramps - len(rows.picked)])) + 1)
            if len(ramps)
            else ()
        ):
            table = rows.tables[rows.table[inputs[0] - len(rows.picked)]]
            positions = rows.positions[:_SAMPLE, table[SOURCE]]
            curves.append(
                (inputs, Curve.of(design.features.take(inputs), coefficients[1 + inputs], positions))
            )
        return curves

    def _monotone(self) -> "Additive":
        """With each constrained column's effect replaced by the nearest monotone one."""
        features, coefficients = self.design.features, self.fit.coefficients.copy()
        sign = self.design.signs(self.data.settings.direction)
        for own in coefficients.transpose(1, 0, 2):
            for inputs, curve in self._curves(own):
                if direction := sign[inputs[0]]:
                    line = int(_line_of(self.design, features.source[inputs[0]]))
                    slopes = curve.monotone_slopes(own[1 + line, 0] / features.scale[line], direction)
                    least = direction * np.min(direction * slopes)
                    own[1 + line], own[1 + inputs, 0] = (
                        least * features.scale[line],
                        (slopes - least) * features.scale[inputs],
                    )
            own[1:][sign[:, None] * own[1:] < 0] = 0
        return self._with(coefficients)

    def only(self, columns: Sequence[np.ndarray]) -> "Additive":
        """With the effects of each fold's given columns, and no others. They are not fitted again."""
        kept = np.column_stack(
            [np.append(True, np.isin(self.design.features.source, own)) for own in columns]
        )
        less = self._with(self.fit.coefficients * kept[:, :, None])
        # A sparse matrix's columns are not centred, so the intercept takes the mean of what was dropped.
        shift = (self.fit.scores - less.fit.scores).mean(axis=0)
        less.fit.coefficients[0] += shift
        less.fit.scores[:] += shift
        return less

    def _with(self, coefficients: np.ndarray) -> "Additive":
        change = _scores(self.design, coefficients - self.fit.coefficients)
        return replace(self, fit=AdditiveFit(coefficients, self.fit.scores + change))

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

        A smaller `weight` in the model allows more pruning.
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
        parts = [self._with_trends(features).take(kept), *(curve.features() for _, curve in simple)]
        slopes = np.vstack([coefficients[1:][kept], *(curve.rises for _, curve in simple)])
        intercept = coefficients[0] + sum(curve.heights[0] for _, curve in simple)
        return Part(Features.join(parts), PlainNetwork([slopes.T], [intercept], settings.activation))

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

    def trends(self, part: Part) -> Part:
        """What the part's lines add beyond the training range, and 0 within it."""
        features, (weight, *_) = part.features, part.network.weights
        lines = np.flatnonzero(~(features.is_knot | features.is_flag) & (features.level < 0))
        within = self.design.features.take(_line_of(self.design, features.source[lines]))
        extended = (within.low != features.low[lines]) | (within.high != features.high[lines])
        slopes = weight[:, lines[extended]]
        both = Features.join([features.take(lines[extended]), within.take(extended)])
        return Part(both, PlainNetwork([np.hstack([slopes, -slopes])], None, part.network.activation))

    def _with_trends(self, features: Features) -> Features:
        """With each line's limits moved out, but not on a side where the column has wild values."""
        scaling, source = self.data.scaled.encoding.scaling, features.source
        is_line = np.arange(len(source)) < self.design.n_lines
        reach = _TREND_SPANS * (features.high - features.low) * (not self.design.rows.is_sparse)
        below, above = (
            is_line & (scaling.wild_low == scaling.low)[source],
            is_line & (scaling.wild_high == scaling.high)[source],
        )
        return replace(
            features,
            low=features.low - np.where(below, reach, 0),
            high=features.high + np.where(above, reach, 0),
        )


def _scores(design: Design, coefficients: np.ndarray) -> np.ndarray:
    """(1 + inputs, folds, outputs) to (rows, folds, outputs)."""
    flat = coefficients.reshape(len(coefficients), -1)
    return InputMatrix(design.rows, flat.shape[1]).times(flat).reshape(-1, *coefficients.shape[1:])


def _line_of(design: Design, columns: np.ndarray) -> np.ndarray:
    """The input that is each of these numeric columns' straight line."""
    return np.searchsorted(design.features.source[: design.n_lines], columns)
