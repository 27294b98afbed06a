"""The spectral complexity (4.7) and the variational norm (4.8), linearised in NumPy.

The kernel then takes proximal steps on the linearised penalty. Only the first layer has a penalised bias,
which counts as a constant input. Matrices here are (inputs, units), as the kernel stores them.
"""

from collections.abc import Sequence

import numpy as np

from normnet.network.arrays import NUMPY
from normnet.network.chain import Layer, path_masses
from normnet.network.packed import blocks
from normnet.solver.penalties.penalty import SPECTRAL, Terms

_LEAST_SHARE = 1e-16  # of the path norm, for a unit's mass: the square root's slope is infinite at 0


def linearise_complexity(theta: np.ndarray, table: np.ndarray, terms: Terms, slope: np.ndarray) -> float:
    """Fill `slope` and `terms.linear` with the penalty's derivatives at `theta`, and return its value."""
    matrices = [matrix.astype(np.float64) for matrix in _penalised(theta, table)]
    if not all(matrix.size for matrix in matrices) or not np.isfinite(theta).all():
        slope[:] = terms.linear[:] = 0
        return 0.0
    factor = np.append(float(len(table) > 1), terms.factor)[:, None]  # a linear model's bias is its intercept
    matrices[0] *= factor
    slope[:] = 0  # of the biases that are not penalised
    if terms.form == SPECTRAL:
        value, slopes, gradients = _spectral(matrices)
        _fill(terms.linear, table, gradients, terms.alpha, factor)
    else:
        value, slopes = _variational([np.abs(matrix) for matrix in matrices])
    _fill(slope, table, slopes, terms.alpha, factor)
    return terms.alpha * value


def _penalised(vector: np.ndarray, table: np.ndarray) -> list[np.ndarray]:
    """Return views of each layer's weights, with the first layer's bias as its first row."""
    first, *others = blocks(vector, table)
    return [first, *(block[1:] for block in others)]


def _fill(vector: np.ndarray, table: np.ndarray, parts: list, alpha: float, factor: np.ndarray) -> None:
    """Write alpha times each layer's derivatives into the vector, with the inputs' penalty factors."""
    for k, (view, part) in enumerate(zip(_penalised(vector, table), parts, strict=True)):
        view[:] = (alpha * factor if k == 0 else alpha) * part


def _spectral(matrices: list[np.ndarray]) -> tuple[float, list, list]:
    """Return the spectral complexity and two derivatives for each layer.

    The first is in the sum of the units' 2-norms, which the proximal step handles exactly. The second is the
    gradient through the operator norm, which is added to the loss's gradient.
    """
    tops = [_top_singular(matrix) for matrix in matrices]
    operator = np.array([value for value, _ in tops])
    group = np.array([np.sqrt(np.square(matrix).sum(axis=0)).sum() for matrix in matrices])
    ratios = np.divide(group, operator, out=np.ones(len(group)), where=operator > 0)
    powers = ratios ** (2 / 3)
    shares, size = powers / powers.sum(), powers.sum() ** 1.5
    slopes, gradients = [], []
    for k, (value, direction) in enumerate(tops):
        others = size * operator[:k].prod() * operator[k + 1 :].prod()
        share = 1.0 if value == 0 or matrices[k].shape[1] == 1 else shares[k]  # then the two norms are equal
        slopes.append(others * share / ratios[k])
        gradients.append(others * (1 - share) * direction)
    return float(size * operator.prod()), slopes, gradients


def _top_singular(matrix: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the largest singular value and its gradient, from the smaller of the two Gram matrices."""
    if matrix.shape[0] < matrix.shape[1]:
        value, gradient = _top_singular(matrix.T)
        return value, gradient.T
    right = np.linalg.eigh(matrix.T @ matrix)[1][:, -1]
    left = matrix @ right
    value = float(np.sqrt(left @ left))
    return value, np.outer(left / (value or 1.0), right)


def _variational(sizes: list[np.ndarray]) -> tuple[float, list]:
    """Return the variational norm, and its derivative in each of the absolute weights `sizes`."""
    forwards, backwards = [size.T for size in sizes], sizes[::-1]
    into = _masses(forwards, [np.ones(len(sizes[0])), *[0.0] * len(sizes)])
    out_of = _masses(backwards, [np.ones(sizes[-1].shape[1]), *[0.0] * len(sizes)])[::-1]
    total = into[-1].sum()
    if total == 0:  # a first path would cost its own mass
        return 0.0, [np.outer(before, after) for before, after in zip(into, out_of[1:], strict=False)]
    through = [a * b for a, b in zip(into[1:], out_of[1:], strict=True)]
    value = np.sqrt(total) * sum(np.sqrt(mass).sum() for mass in through) / len(sizes)
    # The derivative in the mass through each unit. The chain rule then sums it along the paths.
    rates = [0.5 / len(sizes) / np.sqrt(np.maximum(mass / total, _LEAST_SHARE)) for mass in through]
    rates = [np.zeros(len(sizes[0])), *rates[:-1], rates[-1] + value / (2 * total)]
    behind = _masses(forwards, [rate * mass for rate, mass in zip(rates, into, strict=True)])
    ahead = _masses(backwards, [rate * mass for rate, mass in zip(rates, out_of, strict=True)][::-1])[::-1]
    return float(value), [
        np.outer(into[k], ahead[k + 1]) + np.outer(behind[k], out_of[k + 1]) for k in range(len(sizes))
    ]


def _masses(matrices: list[np.ndarray], sources: Sequence) -> list[np.ndarray]:
    """Return the path mass at the inputs and at each layer, where `sources` is the mass that starts there."""
    layers = [
        Layer(matrix, source, False, False) for matrix, source in zip(matrices, sources[1:], strict=True)
    ]
    return [sources[0], *path_masses(NUMPY, layers, 1.0, sources[0])]
