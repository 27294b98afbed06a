"""What the members of a teacher are fitted to: one set of columns, and the additive model of them."""

from dataclasses import dataclass, field

import numpy as np

from normnet.fit import policy
from normnet.fit.additive import Additive
from normnet.fit.data import Data
from normnet.fit.data.design import Design


@dataclass(frozen=True, eq=False)
class Inputs:
    """The training rows of one fold, or all rows, with the `columns` that members may read."""

    data: Data
    columns: np.ndarray
    additive: Additive | None  # of these columns, for every fold
    fold: int = 0
    designs: dict[tuple[bytes, int], Design] = field(default_factory=dict)  # those made; folds share them

    @classmethod
    def of(cls, folds: list[Data], columns: list[np.ndarray]) -> list["Inputs"]:
        """The inputs of each fold, from its own columns."""
        additive = Additive.of(folds, columns, policy.additive_knots(folds[0], columns[0]))
        designs: dict[tuple[bytes, int], Design] = {}
        return [cls(data, columns[k], additive, k, designs) for k, data in enumerate(folds)]

    @property
    def additive_scores(self) -> np.ndarray:
        """The additive model's scores for all rows, with their offsets."""
        assert self.additive is not None
        return self.additive.fit.scores[:, self.fold]

    def design(self, knots: int) -> Design:
        """A network's inputs. Beside an additive part, they leave the rare levels and long tails to it."""
        data, columns = self.data, self._strongest()
        if (key := (columns.tobytes(), knots)) not in self.designs:
            is_beside = data.settings.has_additive_part
            levels, fence = (policy.network_levels(data), policy.FENCE) if is_beside else (None, 0.0)
            self.designs[key] = data.fitted.encoding.design(columns, knots, levels, fence)
        return self.designs[key]

    def _strongest(self) -> np.ndarray:
        """The columns or, of very many, the forced ones and those with the largest additive effects."""
        columns, settings = self.columns, self.data.settings
        if len(columns) <= policy.NETWORK_COLUMNS or settings.hidden == () or self.additive is None:
            return columns
        sizes = np.where(settings.factor == 0, np.inf, self.additive.variances(self.fold))[columns]
        return np.sort(columns[np.argsort(-sizes, kind="stable")[: policy.NETWORK_COLUMNS]])


def coordinates(design: Design, rows: slice | np.ndarray) -> np.ndarray:
    """These rows as points for measuring distances and growing trees: (rows, coordinates) in float32.

    A number is half its standard score and half its rank, and a level or a gap is an indicator.
    """
    features, layout = design.features, design.rows
    if layout.is_sparse:
        return layout.direct(rows)[:, : len(features) - len(design.ramps)].toarray().astype(np.float32)
    n_direct, parts = len(layout.picked), [np.array(layout.direct(rows), np.float32)]
    positions, first = (
        layout.positions[rows],
        n_direct + np.searchsorted(layout.table, np.arange(len(layout.tables))),
    )
    for (stored, n_cells, interpolates), piece in zip(layout.tables, first, strict=True):
        position = positions[:, stored, None]
        if not interpolates:
            parts.append(2 * (position == np.arange(n_cells)).astype(np.float32))
            continue
        rank = ((position / n_cells - 0.5) * 12**0.5).astype(np.float32)
        if features.period[piece]:
            parts.append(rank)
        else:
            line = np.argmax(features.source[:n_direct] == features.source[piece])
            parts[0][:, line] = (parts[0][:, line] + rank[:, 0]) / 2
    return np.hstack(parts)


def local_rows(design: Design) -> int:
    """How many rows' coordinates may be held at once."""
    return policy.LOCAL_CELLS // max(coordinates(design, np.s_[:1]).size, 16)
