"""Search for the single unit whose values have the largest inner product with a given vector.

One search gives r_max (the vector is y), the effective noise (noise, or permuted draws), the unit to add
(residuals) and a Rademacher estimate (random signs). It is local, so its values are lower bounds.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from normnet.network import ACTIVATIONS, Activation, activation_of, derivative

_CELLS = 1 << 22  # in the largest temporary array


class Units(NamedTuple):
    """For each vector u: the best w found in the unit ball, and the size of sum_i u_i f(w . x_i)."""

    values: np.ndarray  # (vectors,)
    weights: np.ndarray  # (vectors, inputs)


def with_constant(X: Any, constant: bool = True) -> Any:
    """Return dense or CSR rows with a last column of ones, if `constant`."""
    if not constant:
        return X
    ones = np.ones((X.shape[0], 1), X.dtype)
    if hasattr(X, "tocsr"):
        from scipy.sparse import hstack

        return hstack([X, ones], format="csr")
    return np.hstack([X, ones])


def dual_norm(sums: np.ndarray, euclidean: bool) -> np.ndarray:
    """Return the 2-norm over the last axis if `euclidean`, and else the largest absolute value."""
    return np.sqrt(np.square(sums).sum(axis=-1)) if euclidean else np.abs(sums).max(axis=-1)


def best_units(
    X: Any,
    vectors: np.ndarray,
    *,
    activation: Activation = "relu",
    depth: int = 1,
    euclidean: bool = False,
    l2_ball: bool = False,
    starts: int = 4,
    steps: int = 20,
    random_starts: int = 0,
    rng: np.random.Generator | None = None,
) -> Units:
    """Return the best unit for each of `vectors` (count, n, outputs). X is dense or CSR (n, inputs).

    Every signed input is screened with two matrix products. The best `starts` of them, and any random
    starts, are then refined by `steps` of projected ascent. The unit passes through `depth` activations;
    at depth 0 it is linear and the answer is exact. `euclidean` takes the 2-norm over the outputs in place of
    the largest. `l2_ball` searches |w|_2 <= 1 in place of |w|_1 <= 1, from the best linear unit as well.
    """
    (count, n, m), d = vectors.shape, X.shape[1]
    flat = vectors.transpose(1, 0, 2).reshape(n, count * m).astype(X.dtype)
    sums = [_activated(sign * X, activation, depth).T @ flat for sign in (1, -1)]
    screened = dual_norm(np.vstack(sums).reshape(2 * d, count, m), euclidean).T
    starts = min(starts if depth and steps else 1, 2 * d)
    chosen = np.argpartition(-screened, starts - 1, axis=1)[:, :starts]
    drawn = (rng or np.random.default_rng(0)).laplace(size=(random_starts if depth else 0, d))
    drawn /= np.abs(drawn).sum(axis=1, keepdims=True)
    values, weights = np.empty(count), np.empty((count, d))
    stride = max(1, _CELLS // ((starts + len(drawn)) * max(n, d)))
    for first in range(0, count, stride):
        part = np.s_[first : first + stride]
        w = np.zeros((len(chosen[part]), starts + len(drawn), d), X.dtype)
        np.put_along_axis(
            w[:, :starts], chosen[part, :, None] % d, np.where(chosen[part, :, None] < d, 1, -1), 2
        )
        w[:, starts:] = drawn
        u = vectors[part].astype(X.dtype)
        if l2_ball:
            linear = _best_linear(X, u)
            w = _onto_l2_sphere(np.concatenate([w, linear, -linear], axis=1))
        project = _onto_l2_sphere if l2_ball else _onto_l1_sphere
        values[part], weights[part] = _ascend(
            X, u, w, activation, depth, euclidean, steps if depth else 0, project
        )
    return Units(values, weights)


def unit_values(X: Any, w: np.ndarray, activation: Activation, depth: int) -> np.ndarray:
    """Return the value on each row of the unit with weights w, after `depth` activations."""
    return _activated(X @ w, activation, depth)


def _activated(z: Any, activation: Activation, depth: int) -> Any:
    """Apply the first `depth` layers' activations to z in place, and return it."""
    cells = z.data if hasattr(z, "tocsr") else z
    for k in range(depth):
        ACTIVATIONS[activation_of(activation, k)](cells)
    return z


def _ascend(
    X: Any,
    u: np.ndarray,
    w: np.ndarray,
    activation: Activation,
    depth: int,
    euclidean: bool,
    steps: int,
    project: Callable[[np.ndarray], np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """Run projected ascent from the starts w (count, tries, inputs). Return the best values and w."""
    count, tries, d = w.shape
    best, best_w, every = np.full(count, -1.0), np.zeros((count, d)), np.arange(count)
    for step in range(steps + 1):
        h = (w.reshape(-1, d) @ X.T).reshape(count, tries, -1)
        slope = np.ones_like(h)
        for k in range(depth):
            name = activation_of(activation, k)
            h = ACTIVATIONS[name](h)
            slope *= derivative(name, h)
        sums = h @ u
        values = dual_norm(sums, euclidean)
        top = values.argmax(axis=1)
        better = values[every, top] > best
        best[better], best_w[better] = values[every, top][better], w[every, top][better]
        if step == steps:
            break
        if not euclidean:
            sums = sums * (np.abs(sums) == values[..., None])
        slope *= sums @ u.transpose(0, 2, 1)
        gradient = slope.reshape(count * tries, -1) @ X
        length = 0.7 * (0.1 / steps) ** (step / steps)  # long steps explore, short ones settle on a kink
        gradient *= length / (np.abs(gradient).max(axis=1, keepdims=True) + 1e-30)
        w = project(w.reshape(-1, d) + gradient).reshape(w.shape)
    return best, best_w


def _best_linear(X: Any, u: np.ndarray) -> np.ndarray:
    """Return X^T u (count, 1, inputs) for the output of each vector where that is longest."""
    count, n, m = u.shape
    sums = (u.transpose(0, 2, 1).reshape(count * m, n) @ X).reshape(count, m, -1)
    return sums[np.arange(count), np.square(sums).sum(axis=2).argmax(axis=1), None]


def _onto_l2_sphere(w: np.ndarray) -> np.ndarray:
    return w / (np.linalg.norm(w, axis=-1, keepdims=True) + 1e-30)


def _onto_l1_sphere(w: np.ndarray) -> np.ndarray:
    """Project rows onto the l1 ball, and stretch those inside it to its surface."""
    sizes = -np.sort(-np.abs(w), axis=1)
    cut = ((sizes.cumsum(axis=1) - 1) / np.arange(1, w.shape[1] + 1, dtype=w.dtype)).max(
        axis=1, keepdims=True
    )
    cut = np.maximum(cut, 0)
    w = w - np.clip(w, -cut, cut)
    return w / (np.abs(w).sum(axis=1, keepdims=True) + 1e-30)
