"""Which penalty a name stands for, and its form for compiled code."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from normnet.network import Activation, is_homogeneous
from normnet.network.packed import FAN_IN, IN, STOP

NAMES = (
    "path",
    "weighted_path",
    "connection",
    "connection_product",
    "connection_sum",
    "node",
    "spectral",
    "variational",
)

# The forms: a sum over all paths; the spectral complexity; the variational norm; the product or the sum of
# the layers' norms; the last layer's norm, with each inner layer in its unit ball (BALLS) or all of them in
# one (JOINT_BALL).
PATHS, SPECTRAL, VARIATIONAL, PRODUCT, SUM, BALLS, JOINT_BALL = range(7)
COMPLEXITIES = (SPECTRAL, VARIATIONAL)  # the forms that `complexity` linearises, outside the kernel
_FORMS = {
    "path": PATHS,
    "weighted_path": PATHS,
    "spectral": SPECTRAL,
    "variational": VARIATIONAL,
    "connection_product": PRODUCT,
    "connection_sum": SUM,
}


class Terms(NamedTuple):
    """A penalty at given strengths, for one layer table. The last five arrays are scratch space."""

    form: int
    gain: float
    power: float
    alpha: float
    mu: float  # the concave selection term, mu * epsilon * log(1 + mass / epsilon) per column
    epsilon: float
    ridge: float  # times half the sum of squared weights, without the biases
    grouped: np.ndarray  # per layer: whether its norm is the sum of each node's outgoing 2-norm
    factor: np.ndarray  # per input: multiplies its share of the penalty
    column: np.ndarray  # per input: the inputs of one column are selected together
    inward: np.ndarray  # per unit: the mass of the paths that reach it
    outward: np.ndarray  # per unit: the mass of the paths that leave it
    mass: np.ndarray  # per column
    norms: np.ndarray  # per layer
    linear: np.ndarray  # per parameter, or empty: the part of the penalty's gradient that joins the loss's


@dataclass(frozen=True)
class Penalty:
    """A penalty on networks of one depth."""

    form: int
    grouped: tuple[bool, ...]
    gain: float = 1.0  # a path's factor for each activation that it passes
    scale: float = 1.0  # multiplies the strength
    power: float = 1.0  # the exponent of a product of norms
    constraint: str | None = None  # how the paper states it: "each" inner norm at most 1, or their "sum"

    @classmethod
    def named(
        cls,
        name: str | Sequence[str],
        n_layers: int,
        architecture: str,
        activation: Activation,
        constraint: str = "each",
    ) -> Self:
        """Return the penalty that a name, or a list with a name per matrix, stands for on this network."""
        if architecture == "residual" and name not in ("path", "weighted_path"):
            raise ValueError(f"a residual network takes penalty 'path' or 'weighted_path', not {name!r}")
        if constraint not in ("each", "sum"):
            raise ValueError(f"constraint must be 'each' or 'sum', not {constraint!r}")
        if isinstance(name, str) and name in _FORMS:
            if constraint == "sum":
                raise ValueError(f"penalty {name!r} has no constraint, so constraint='sum' does not apply")
            if name == "connection_sum" and is_homogeneous(activation):
                # Layers can be rescaled freely, and at their best the sum of norms is this product.
                return cls(PRODUCT, (False,) * n_layers, scale=float(n_layers), power=1 / n_layers)
            return cls(_FORMS[name], (False,) * n_layers, gain=3.0 if name == "weighted_path" else 1.0)
        grouped = _per_layer(name, n_layers)
        if not is_homogeneous(activation) and n_layers > 1:
            return cls(BALLS if constraint == "each" else JOINT_BALL, grouped, constraint=constraint)
        # Positive homogeneity turns the constraints into a product. Under a joint constraint the best
        # inner norms are 1/l each, which multiplies the last layer's norm by l^l.
        depth = n_layers - 1
        return cls(
            PRODUCT, grouped, scale=float(depth**depth if constraint == "sum" else 1), constraint=constraint
        )

    @property
    def has_hidden_biases(self) -> bool:
        """Whether layers after the first have biases. Only the path norms can penalise those."""
        return self.form == PATHS

    def terms(self, table: np.ndarray, factor: np.ndarray, column: np.ndarray) -> Terms:
        """Return the kernel's form of this penalty, with all strengths at zero."""
        n_units, dtype = table[0, IN] + table[0, FAN_IN] + 1, factor.dtype
        scratch = np.zeros(n_units, dtype), np.zeros(n_units, dtype), np.zeros(column.max(initial=0) + 1)
        grouped = np.array(self.grouped)
        strengths = 0.0, 0.0, 1.0, 0.0
        return Terms(
            self.form,
            self.gain,
            self.power,
            *strengths,
            grouped,
            factor,
            column,
            *scratch,
            np.zeros(len(table)),
            np.zeros(table[-1, STOP] if self.form == SPECTRAL else 0, dtype),
        )


def _per_layer(name: str | Sequence[str], n_layers: int) -> tuple[bool, ...]:
    names = [name] * n_layers if isinstance(name, str) else name
    if not isinstance(names, list | tuple) or any(x not in ("connection", "node") for x in names):
        raise ValueError(f"penalty must be one of {NAMES}, or 'connection' or 'node' per layer, not {name!r}")
    if len(names) != n_layers:
        raise ValueError(f"penalty names {len(names)} layers, but the network has {n_layers} weight matrices")
    return tuple(x == "node" for x in names)
