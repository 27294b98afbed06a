"""What a student is fitted to, and how far it is from its teacher."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from normnet.fit import policy
from normnet.fit.data import Data
from normnet.fit.data.design import Design
from normnet.fit.synthetic import Blend
from normnet.model.families import Family, Squared
from normnet.solver.problem import Problem


@dataclass(frozen=True, eq=False)
class Lesson:
    """Rows with a teacher's scores. The student is never trained on the `checked` ones."""

    data: Data
    blend: Blend | None  # None stands for the real rows, where the student learns their real targets
    scores: np.ndarray  # with the offsets
    offsets: np.ndarray
    weights: np.ndarray
    checked: np.ndarray

    @classmethod
    def of(cls, data: Data, blend: Blend, outputs: np.ndarray) -> Self:
        """The lesson in which a teacher gives the blend's rows these outputs."""
        target, stems = data.fitted.target, blend.donors[0]
        offsets = np.zeros_like(outputs) if target.offsets is None else target.offsets[stems]
        if target.family.link.takes_exposure:
            # A cross gets the expected count of its stem, or an unlikely rate would outweigh the rest.
            offsets = offsets + outputs[np.searchsorted(stems[: blend.n_real], stems)] - outputs
        checked = np.arange(len(blend) - min(policy.CHECKED_ROWS, len(blend) - blend.n_real), len(blend))
        return cls(data, blend, outputs + offsets, offsets, data.weights[stems], checked)

    @classmethod
    def real(cls, data: Data, scores: np.ndarray) -> Self:
        """The real rows and targets. Distances are from these scores, which a model of them gave."""
        offsets = data.fitted.target.offsets
        checked = np.flatnonzero(data.weights)[: policy.CHECKED_ROWS]
        return cls(
            data, None, scores, np.zeros_like(scores) if offsets is None else offsets, data.weights, checked
        )

    @cached_property
    def _expected(self) -> tuple[Family, np.ndarray, float]:
        """A family, targets and a factor, whose loss is the real loss's excess if the teacher is right."""
        target = self.data.fitted.target
        if not target.family.is_robust:
            mean = target.family.link.mean(self.scores).astype(self.scores.dtype)
            return target.family, mean, 1.0
        curvature = target.family.derivatives(self._residuals, 0 * self._residuals)[1]
        return Squared(), self.scores, float(curvature.mean())

    @cached_property
    def _residuals(self) -> np.ndarray:
        """The real rows' targets less their scores."""
        y = self.data.fitted.target.values
        y = y if self.blend is None else y[self.blend.donors[0, : self.blend.n_real]]
        return y - self.scores[: len(y)]

    def problem(self, design: Design) -> Problem:
        """The task of learning the lesson from a design of its rows. Its offsets may be changed."""
        problem = replace(self.data.problem(design), offsets=self.offsets.copy())
        if self.blend is None:
            return problem
        (family, targets, _), weights = self._expected, self.weights.copy()
        weights[self.checked] = 0
        return replace(problem, family=family, targets=np.ascontiguousarray(targets), weights=weights)

    @property
    def unit(self) -> float:
        """The real loss that one unit of the problem's loss stands for."""
        return 1.0 if self.blend is None else self._expected[2]

    def divergence(self, scores: np.ndarray, rows: np.ndarray) -> float:
        """The loss of these scores of these rows, beyond the teacher's, if the teacher is right."""
        family, targets, _ = self._expected
        own, best = scores.astype(np.float64), self.scores[rows].astype(np.float64)
        if (real := self.data.fitted.target.family).is_robust:
            # A robust loss is quadratic only nearby, so the distance is tried on real residuals, both ways.
            noise, gap = np.resize(self._residuals, own.shape), own - best
            excess = (real.loss(noise, gap) + real.loss(noise, -gap)) / 2 - real.loss(noise, 0 * gap)
        else:
            y = targets[rows].astype(np.float64)
            excess = family.loss(y, own) - family.loss(y, best)
        return float(np.average(excess, weights=self.weights[rows]))

    @cached_property
    def probes(self) -> np.ndarray:
        """`probes_at` the teacher's scores of every row."""
        return self.probes_at(self.scores, np.s_[:])

    @cached_property
    def _signs(self) -> np.ndarray:
        signs = np.array([-1, 1], self.scores.dtype)
        return self.data.settings.rng("probes").choice(signs, self.scores.shape)

    def probes_at(self, scores: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        """A random vector for each of these rows, whose covariance is its loss's Hessian at these scores."""
        family, targets, unit = self._expected
        targets, signs = targets[rows], self._signs[rows]
        derivatives = family.derivatives(targets, scores)
        diagonal = family.link.mean(scores) if family.link.is_relative else derivatives[1]
        probes = family.hessian_times(targets, derivatives, signs / np.sqrt(diagonal + 1e-20))
        return np.ascontiguousarray(probes * np.sqrt(unit / self.unit), self.scores.dtype)
