"""The column operations, as data: how each network input derives from one raw column."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike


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
        columns = zip(*(part.arrays().values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def take(self, which: np.ndarray) -> Self:
        return type(self)(*(values[which] for values in self.arrays().values()))

    def __len__(self) -> int:
        return len(self.source)

    @property
    def is_flag(self) -> np.ndarray:
        """The inputs that tell only whether their column is missing."""
        return self.low == self.high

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
            # Transposed, each operation runs along contiguous memory.
            return self._apply(values.T[self.source], np.s_[:, None]).T
        inputs, at_zero = values[:, self.source].astype(np.float64), self._at_zero
        inputs.data = self._apply(inputs.data, inputs.indices) - at_zero[inputs.indices]
        if not at_zero.any():
            return inputs
        n, filled = inputs.shape[0], np.flatnonzero(at_zero)
        parts = np.tile(at_zero[filled], n), np.tile(filled, n), len(filled) * np.arange(n + 1)
        return inputs + type(inputs)(parts, inputs.shape)

    @cached_property
    def _at_zero(self) -> np.ndarray:
        return self._apply(np.zeros(len(self)), np.s_[:])

    @cached_property
    def n_dense(self) -> int:
        """How many inputs are not zero where their column is."""
        return int(np.count_nonzero(self._at_zero))

    @cached_property
    def _kinds(self) -> tuple[bool, bool]:
        return bool(self.period.any()), bool((self.level >= 0).any())

    def _apply(self, x: np.ndarray, at: Any) -> np.ndarray:
        """`at` indexes each field so that it lines up with x, which is overwritten."""
        x = x.astype(np.float64, copy=False)
        missing = np.isnan(x)
        has_periods, has_levels = self._kinds
        if has_periods:
            np.mod(x, self.period[at], out=x, where=self.period[at] > 0)
        if has_levels:
            np.copyto(x, x == self.level[at], where=self.level[at] >= 0)
        np.minimum(np.maximum(x, self.low[at], out=x), self.high[at], out=x)
        x -= self.center[at]
        x /= self.scale[at]
        if missing.any():
            np.copyto(x, self.fill[at], where=missing)
        return x
