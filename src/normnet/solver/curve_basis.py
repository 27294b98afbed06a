"""Coordinates for an additive model, in which its coefficients are nearly uncorrelated."""

import numpy as np

from normnet.solver.rows import INTERPOLATES, N_CELLS, SOURCE, Rows

LINE, LEVEL, CURVE = range(3)  # kinds of coefficient; a curve's octaves count on from CURVE
_SAMPLE = 50_000  # rows that the coordinates are found on


class CurveBasis:
    """Replaces each column's ramps by their principal components, once its straight line is taken out.

    The components run from the smoothest to the wiggliest. Vectors have an entry for the intercept and then
    one for each input; direct inputs and dummies keep their own.

    Parameters
    ----------
    rows, weights : the inputs, with every cell of their tables, and the rows' weights.
    line : for each ramp, the direct input that is its column's straight line, or -1.
    rise : for each ramp, its coefficient in the sum of ramps that equals that line.

    Attributes
    ----------
    kind, block : each coordinate's kind, and the direct input or table that it belongs to.
    variance : that of each component over the rows, and 0 for the other coordinates.
    """

    def __init__(self, rows: Rows, weights: np.ndarray, line: np.ndarray, rise: np.ndarray) -> None:
        n_direct = 1 + len(rows.picked)
        tables = np.flatnonzero(rows.tables[:, INTERPOLATES])
        ramps = np.flatnonzero(rows.tables[rows.table, INTERPOLATES])
        counts = rows.tables[tables, N_CELLS]
        self._places = n_direct + ramps
        self._valid = np.arange(counts.max(initial=1)) < counts[:, None]
        self._lines = 1 + line[np.cumsum(counts) - counts]  # without a line this is the intercept, at slope 0

        height, rises = self._padded(rows.height[ramps]), self._padded(rise)
        covariance = self._covariances(rows, tables, weights[:_SAMPLE]) * height[:, :, None] * height[:, None]
        with_line = np.einsum("tjk,tk->tj", covariance, rises)
        slope = with_line / np.maximum((with_line * rises).sum(axis=1, keepdims=True), 1e-300)
        values, vectors = np.linalg.eigh(covariance - with_line[:, :, None] * slope[:, None])
        values = values[:, ::-1] * (values[:, ::-1] > 1e-9)
        self._vectors = vectors[:, :, ::-1] * (values > 0)[:, None]
        self._slopes = -np.einsum("tj,tjk->tk", slope, self._vectors)

        self.block = np.append(np.arange(n_direct), n_direct + rows.table)
        self.kind = np.append(np.full(n_direct, LINE), np.full(len(rows.table), LEVEL))
        self.kind[self._places] = CURVE + np.log2(1 + rows.cell[ramps]).astype(int)
        self.variance = np.zeros(len(self.kind))
        self.variance[self._places] = values[self._valid]

    def _covariances(self, rows: Rows, tables: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the covariances of each table's ramps of height 1, from three sums per cell."""
        size, share = self._valid.shape[1], weights / weights.sum()
        sums = np.zeros((3, len(tables), size + 1))
        for k, source in enumerate(rows.tables[tables, SOURCE]):
            position = rows.positions[: len(share), source]
            cell = position.astype(np.intp)
            inside = position - cell
            for power, terms in enumerate((share, share * inside, share * inside * inside)):
                sums[power, k] = np.bincount(cell, terms, size + 1)
        beyond, cells = 1 - sums[0, :, :size].cumsum(axis=1), np.arange(size)
        mean = beyond + sums[1, :, :size]
        products = mean[:, np.maximum.outer(cells, cells)]  # where a ramp has begun, those before it are 1
        products[:, cells, cells] = beyond + sums[2, :, :size]
        return products - mean[:, :, None] * mean[:, None]

    def _padded(self, per_ramp: np.ndarray) -> np.ndarray:
        """Arrange values per ramp in a row for each table, filled up with zeros."""
        padded = np.zeros((*self._valid.shape, *per_ramp.shape[1:]))
        padded[self._valid] = per_ramp
        return padded

    def to_inputs(self, coordinates: np.ndarray) -> np.ndarray:
        """The inputs' coefficients (1 + inputs, k) that these coordinates stand for."""
        coefficients, components = coordinates.copy(), self._padded(coordinates[self._places])
        coefficients[self._places] = (self._vectors @ components)[self._valid]
        coefficients[self._lines] += (self._slopes[:, None] @ components)[:, 0]
        return coefficients

    def from_inputs(self, gradient: np.ndarray) -> np.ndarray:
        """A gradient in the inputs' coefficients as one in the coordinates: the transpose of `to_inputs`."""
        components = self._vectors.transpose(0, 2, 1) @ self._padded(gradient[self._places])
        components += self._slopes[:, :, None] * gradient[self._lines][:, None]
        gradient[self._places] = components[self._valid]
        return gradient
