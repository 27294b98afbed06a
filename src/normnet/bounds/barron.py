"""Upper bounds on a target's Barron norm, from a representation of it.

The norm is the least sqrt(E a(w)^2) over f(x) = E a(w) relu(w . x), with w on the l1 sphere. The inputs lie
in [0, 1]^d and include a constant.
"""

import numpy as np
from numpy.typing import ArrayLike

from normnet.checks import at_least
from normnet.network import PlainNetwork
from normnet.network.constructions import two_layer_parts
from normnet.norms import l1_norm


def barron_norm_bound(network: PlainNetwork) -> float:
    """Bound the Barron norm of the function that a two-layer network computes.

    The bound comes from the distribution that draws each unit in proportion to its term in the sum.

    Parameters
    ----------
    network : PlainNetwork
        A ReLU network with one hidden layer and one output.

    Returns
    -------
    float
        sum_j |a_j| |b_j|_1 for f = sum_j a_j relu(b_j . x), with the biases and the intercept included.

    Examples
    --------
    >>> barron_norm_bound(PlainNetwork([[[3, -1], [-4, 0]], [[1, -4]]]))
    20.0
    """
    outer, inner, intercept = two_layer_parts(network)
    return float(np.abs(outer) @ np.abs(inner).sum(axis=1) + abs(intercept))


def spectral_norm_bound(amplitudes: ArrayLike, frequencies: ArrayLike) -> float:
    """Bound the spectral norm (Definition 2.2) of f = sum_j amplitude_j cos(frequency_j . x + phase_j).

    Parameters
    ----------
    amplitudes : array-like of shape (n_terms,)
        The amplitude of each cosine.
    frequencies : array-like of shape (n_terms, d)
        The frequency vector of each cosine.

    Returns
    -------
    float

    Examples
    --------
    >>> spectral_norm_bound([0.5], [[1, 2]])
    4.5
    """
    sizes = np.abs(np.atleast_2d(np.asarray(frequencies, dtype=np.float64))).sum(axis=1)
    heights = np.abs(np.atleast_1d(amplitudes))
    if heights.shape != sizes.shape:
        raise ValueError(f"{len(heights)} amplitudes need as many rows of frequencies, not {len(sizes)}")
    return float(heights @ sizes**2)


def barron_from_spectral(gamma: float, value: float, gradient: ArrayLike) -> float:
    """Bound a function's Barron norm by its spectral norm (Corollary 2.3, corrected).

    Parameters
    ----------
    gamma : float
        The spectral norm.
    value : float
        The function's value at 0.
    gradient : array-like of shape (d,)
        Its gradient at 0.

    Returns
    -------
    float
        1.5 gamma + |f(0)| + |grad f(0)|_1.

    Examples
    --------
    >>> barron_from_spectral(2.0, value=1.0, gradient=[0.5, -0.5])
    5.0
    """
    at_least(0, gamma=gamma)
    return 1.5 * gamma + abs(value) + l1_norm(gradient)
