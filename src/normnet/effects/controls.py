"""The terms that every effect is adjusted for: as many as the rows can carry."""

import numpy as np

from normnet.effects.objective import Objective
from normnet.effects.variables import Basis, Variable

# A spline has this many terms times the cube root of the independent rows. That is more than would predict
# best, so that its bias is small beside the interval.
_SPLINE_TERMS, _MOST_SPLINE_TERMS = 0.85, 9
_ROWS_PER_LINE = 4  # the informative rows that a term needs, if it is a line or a level
_ROWS_PER_CURVE = 10
_MOST_TERMS = 1500
_MOST_PRODUCTS = 4e10  # rows times squared terms, which is the work of one Hessian


class Controls:
    """A design for some `rows` of the variables: an intercept, all lines and levels, and then curves.

    Where not all terms fit, the earlier variables come first. If `is_linear`, all fit, and none is a curve.
    """

    def __init__(
        self,
        variables: list[Variable],
        objective: Objective,
        n_informative: int,
        rows: np.ndarray | slice,
        groups: np.ndarray | None,
        is_linear: bool,
    ) -> None:
        self.rows, self._groups, self._is_linear, self._n = rows, groups, is_linear, n_informative
        self._most = int(min(_MOST_TERMS, np.sqrt(_MOST_PRODUCTS / len(objective.y))))
        bases, counts = self._chosen(variables)
        self.design, self._places, start = np.zeros((len(objective.y), 1 + sum(counts)), order="F"), {}, 1
        self.has_intercept = not objective.family.is_censored  # a baseline hazard takes its place
        self.design[:, 0] = self.has_intercept
        for (variable, basis), count in zip(bases.items(), counts, strict=True):
            self.design[:, start : start + count] = basis.terms(variable.cells[rows])[:, :count]
            self._places[variable], start = (basis, np.s_[start : start + count]), start + count

    def find(self, variable: Variable) -> tuple[Basis, slice]:
        """A variable's basis, and the columns of the design that hold its first terms, if any do."""
        return self._places.get(variable) or (self._basis(variable), np.s_[0:0])

    def _basis(self, variable: Variable) -> Basis:
        if self._is_linear:
            return variable.basis(None, None)
        n = self._n
        if self._groups is not None:  # rows of one group that share their value are one observation of it
            n = min(n, len(np.unique(np.nan_to_num(variable.cells[self.rows]) + 1j * self._groups)))
        return variable.basis(
            int(np.clip(_SPLINE_TERMS * np.cbrt(n), 1, _MOST_SPLINE_TERMS)), self._most // 2
        )

    def _chosen(self, variables: list[Variable]) -> tuple[dict[Variable, Basis], list[int]]:
        """The variables that get terms, with their bases and how many terms each gets."""
        bases, counts = {}, []
        room = np.inf if self._is_linear else min(self._n // _ROWS_PER_LINE, self._most)
        for k, variable in enumerate(variables):
            if room <= 0:
                break
            if not variable.varies:
                continue
            bases[variable] = self._basis(variable)
            saved = min(len(variables) - k - 1, room / 2)  # so that one large category crowds out no lines
            counts.append(int(min(bases[variable].n_plain, np.ceil(room - saved))))
            room -= counts[-1]
        room = min(self._n // _ROWS_PER_CURVE, self._most) - sum(counts)
        for k, basis in enumerate(bases.values()):
            if basis.n_terms - counts[k] <= room:
                room, counts[k] = room - (basis.n_terms - counts[k]), basis.n_terms
        return bases, counts
