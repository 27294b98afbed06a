"""The column operations, as data: how each network input derives from one raw column."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from normnet.network.arrays import NUMPY, Matrix, Ops


@dataclass(frozen=True, eq=False)
class Features:
    """Parallel arrays with an entry per network input. With x the value in column `source`, the input is

        v = x mod period if period > 0 else x        (a date's place in its day, week or year)
        v = (v == level) if level >= 0 else v        (a category's dummy)
        (clip(v, low, high) - center) / scale, or `fill` where x is missing.

    So a narrow [low, high] makes one piece of a piecewise-linear function, and low == high a missing flag.
    """

    source: np.ndarray
    period: np.ndarray
    level: np.ndarray
    low: np.ndarray
    high: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    fill: np.ndarray
    is_knot: np.ndarray  # the pieces; it changes no value, but their knots count as weights

    def __post_init__(self) -> None:
        for name, values in self.arrays().items():
            dtype = {"source": np.int64, "level": np.int64, "is_knot": bool}.get(name, np.float64)
            array = np.empty(len(self.source), dtype)
            array[:] = values
            array.flags.writeable = False
            object.__setattr__(self, name, array)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self.arrays().values())

    @classmethod
    def of(cls, source: ArrayLike, **given: Any) -> Self:
        """Inputs that equal their source columns, but for the fields given (arrays or scalars)."""
        plain = {"period": 0, "level": -1, "low": -np.inf, "high": np.inf, "center": 0, "scale": 1}
        return cls(**{"source": source, **plain, "fill": 0, "is_knot": False, **given})

    @classmethod
    def join(cls, parts: list["Features"]) -> Self:
        """The inputs of all the parts, in order."""
        columns = zip(*(part.arrays().values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def arrays(self) -> dict[str, np.ndarray]:
        """Each field by its name."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def take(self, which: np.ndarray) -> Self:
        """The inputs that an array of indices or a mask picks."""
        return type(self)(*(values[which] for values in self.arrays().values()))

    def __len__(self) -> int:
        return len(self.source)

    @property
    def is_flag(self) -> np.ndarray:
        """The inputs that tell only whether their column is missing."""
        return self.low == self.high

    @property
    def bounds(self) -> np.ndarray:
        """The least and the greatest value (2, inputs) that each input can take, gaps included."""
        limits = np.array([self.low, self.high])
        limits = np.where(self.level >= 0, np.clip([[0], [1]], self.low, self.high), limits)
        values = np.vstack([(limits - self.center) / self.scale, self.fill])
        return np.array([values.min(axis=0), values.max(axis=0)])

    def n_knots(self, inputs: Any = np.s_[:]) -> int:
        """How many different knots these inputs have; neighbouring pieces share one."""
        pieces = np.arange(len(self))[inputs][self.is_knot[inputs]]
        where = list(zip(self.source[pieces].tolist(), self.period[pieces].tolist(), strict=True))
        return len(
            {knot for end in (self.low, self.high) for knot in zip(where, end[pieces].tolist(), strict=True)}
        )

    def __call__(self, values: Any) -> Any:
        """Inputs (n, len(self)) from `Table.values`. Sparse rows give sparse inputs."""
        if not hasattr(values, "tocsr"):
            return self.transform(NUMPY, values)
        inputs, at_zero = values[:, self.source].astype(np.float64), self._at_zero
        inputs.data = self._apply(NUMPY, inputs.data, inputs.indices) - at_zero[inputs.indices]
        if not at_zero.any():
            return inputs
        n, filled = inputs.shape[0], np.flatnonzero(at_zero)
        parts = np.tile(at_zero[filled], n), np.tile(filled, n), len(filled) * np.arange(n + 1)
        return inputs + type(inputs)(parts, inputs.shape)

    def transform(self, ops: Ops, values: Matrix) -> Matrix:
        """The inputs as a dense matrix of any back end."""
        return self._apply(ops, ops.take(values, self.source))

    def dummy_values(self) -> tuple[np.ndarray, np.ndarray]:
        """For inputs that are dummies: their values at any other level, and at their own."""
        off, on = self._apply(NUMPY, np.stack([self.level - 1.0, self.level]))
        return off, on

    @cached_property
    def _at_zero(self) -> np.ndarray:
        return self._apply(NUMPY, np.zeros(len(self)))

    @cached_property
    def n_dense(self) -> int:
        """How many inputs are not zero where their column is."""
        return int(np.count_nonzero(self._at_zero))

    @cached_property
    def _steps(self) -> tuple[bool, bool, bool]:
        """Whether any input has a period, a level, and a center or scale."""
        is_scaled = self.center.any() or (self.scale != 1).any()
        return bool(self.period.any()), bool((self.level >= 0).any()), bool(is_scaled)

    def _apply(self, ops: Ops, x: Matrix, at: Any = np.s_[:]) -> Matrix:
        """The class's formula. `at` indexes each field so that it lines up with x."""
        has_periods, has_levels, is_scaled = self._steps
        v = ops.apply("wrap", x, self.period[at]) if has_periods else x
        if has_levels:
            level = self.level[at]
            v = ops.apply("where", level >= 0, ops.apply("indicator", v, level.astype(np.float64)), v)
        v = ops.clip(v, self.low[at], self.high[at])
        if is_scaled:
            v = ops.apply("divide", ops.apply("subtract", v, self.center[at]), self.scale[at])
        return ops.apply("where", ops.apply("is_missing", x), self.fill[at], v)
