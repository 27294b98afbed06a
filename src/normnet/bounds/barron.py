"""Upper bounds on a target's Barron norm, from a representation of it.

The norm is the least sqrt(E a(w)^2) over f(x) = E a(w) relu(w . x), with w on the l1 sphere. The inputs lie
in [0, 1]^d and include a constant.
"""

import numpy as np
from numpy.typing import ArrayLike

from normnet.bounds.checks import at_least
from normnet.network import PlainNetwork
from normnet.network.constructions import two_layer_parts
from normnet.norms import l1_norm


def barron_norm_bound(network: PlainNetwork) -> float:
    """sum_j |a_j| |b_j|_1 for f = sum_j a_j relu(b_j . x), intercept included.

    It is attained by the distribution that draws each unit in proportion to its term.
    """
    outer, inner, intercept = two_layer_parts(network)
    return float(np.abs(outer) @ np.abs(inner).sum(axis=1) + abs(intercept))


def spectral_norm_bound(amplitudes: ArrayLike, frequencies: ArrayLike) -> float:
    """A bound on Definition 2.2's gamma for f = sum_j amplitude_j cos(frequency_j . x + phase_j)."""
    sizes = np.abs(np.atleast_2d(np.asarray(frequencies, dtype=np.float64))).sum(axis=1)
    heights = np.abs(np.atleast_1d(amplitudes))
    if heights.shape != sizes.shape:
        raise ValueError(f"{len(heights)} amplitudes need as many rows of frequencies, not {len(sizes)}")
    return float(heights @ sizes**2)


def barron_from_spectral(gamma: float, value: float, gradient: ArrayLike) -> float:
    """Corollary 2.3, corrected: 1.5 gamma + |f(0)| + |grad f(0)|_1, given that `value` and `gradient`."""
    at_least(0, gamma=gamma)
    return 1.5 * gamma + abs(value) + l1_norm(gradient)
