"""The contents of a code word, which are integers and text, and their conversion to a `Predictor`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import frexp, inf, ldexp
from typing import Any, Literal, NamedTuple

import numpy as np

from normnet.model import Column, Features, Predictor
from normnet.network import Network, PlainNetwork, ResidualNetwork

FINE = 4  # clips and fills lie on a grid this much finer than their input's scale
WORD = "\0\0"  # a word is coded as a level with this prefix, which no label has
CAP_BITS = 7


@dataclass(frozen=True, eq=False)
class Schema:
    """The table's header and the task. These are known before any row is seen, so they cost no bits.

    Attributes
    ----------
    n_columns : int
        The number of columns in the table.
    names : sequence or mapping of str, optional
        The columns' names by position, if the table has names.
    classes : array-like, optional
        A classifier's labels, in the model's order.
    n_outputs : int, default 1
        The number of scores, which is 1 for two classes with one score.
    flat : bool, default True
        Whether a regression's target is a vector.
    formats : mapping of int to Column, optional
        By position, how a column's text is read: its decimal mark, date order, unit, zone and gap words.

    Examples
    --------
    >>> Schema(n_columns=2, names=["area", "town"]).n_outputs
    1
    """

    n_columns: int
    names: Sequence[str] | Mapping[int, str] | None = None
    classes: Any = None
    n_outputs: int = 1
    flat: bool = True
    formats: Mapping[int, Column] | None = None

    def column(self, position: int, kind: Any, levels: tuple[str, ...]) -> Column:
        """Return the column at `position`, with the kind and levels that a code word gives it."""
        name = f"x{position}" if self.names is None else self.names[position]
        like = (self.formats or {}).get(position, Column(name, position))
        return replace(like, name=name, kind=kind, levels=levels)


class Input(NamedTuple):
    """One input of the network, computed from the column x at `position`.

    It is the flag of a missing cell, or the dummy of a category's `level`, or else clip((x mod period) /
    2^exponent - center, low / FINE, high / FINE), which is fill / FINE if x is missing.
    """

    position: int
    kind: Literal["number", "category", "date"] = "number"
    is_flag: bool = False
    level: str = ""
    period: int = 0
    exponent: int = 0
    center: int = 0
    low: int | None = None
    high: int | None = None
    fill: int = 0

    @property
    def word(self) -> str:
        """The word that the input looks for in a text, if its level is `WORD` and then that word."""
        return self.level.removeprefix(WORD) if self.level.startswith(WORD) else ""


class CodedLayer(NamedTuple):
    """A layer in integers: its weights are weight * 2^(exponent + shift), its biases bias * 2^exponent."""

    weight: np.ndarray
    bias: np.ndarray
    exponent: int
    shift: int


class Blueprint(NamedTuple):
    """A whole predictor in integers and text, which is what a code word holds.

    Attributes
    ----------
    inputs : tuple of Input
        The network's inputs, in the order of their columns.
    layers : tuple of CodedLayer
        The network's layers.
    is_residual : bool
        Whether the layers are those of a residual network.
    activation : str or tuple of str
        A plain network's activation, or each hidden layer's if they differ.
    has_log_link : bool
        Whether a regression predicts the exponential of its score.
    cap : float
        The cap on a regression's error, from `coded_cap`. It is in the word, so it may depend on the rows.

    Examples
    --------
    >>> layer = CodedLayer(np.array([[3]]), np.array([1]), exponent=0, shift=0)
    >>> Blueprint((Input(position=1),), (layer,)).predictor(Schema(n_columns=2)).predict([[0, 2]])
    array([7.])
    """

    inputs: tuple[Input, ...]
    layers: tuple[CodedLayer, ...]
    is_residual: bool = False
    activation: str | tuple[str, ...] = "relu"
    has_log_link: bool = False
    cap: float = 1.0

    def network(self) -> Network:
        """Return the network that the layers describe."""
        weights = [np.ldexp(x.weight.astype(float), x.exponent + x.shift) for x in self.layers]
        biases = [np.ldexp(x.bias.astype(float), x.exponent) for x in self.layers]
        if self.is_residual:
            return ResidualNetwork(weights[0], weights[1:-1:2], weights[2:-1:2], weights[-1], biases)
        return PlainNetwork(weights, biases, self.activation)

    def predictor(self, schema: Schema) -> Predictor:
        """Return the predictor, preprocessing included, for the table and task of `schema`."""
        link: Any = "log" if self.has_log_link else "identity"
        if schema.classes is not None:
            link = "logistic" if schema.n_outputs == 1 else "softmax"
        columns, features = preprocessing(self.inputs, schema)
        return Predictor(
            columns,
            features,
            self.network(),
            schema.n_columns,
            by_name=schema.names is not None,
            link=link,
            classes=schema.classes,
            flat=schema.flat,
        )


def layer_role(k: int, n_layers: int) -> str:
    """Return the role of layer k. Layers of one role, such as all the W of the blocks, share statistics."""
    return "last" if k == n_layers - 1 else "first" if k == 0 else ("even", "odd")[k % 2]


def coded_cap(cap: float) -> float:
    """Return the cap rounded down to CAP_BITS significant bits.

    A lower cap can only raise min(e^2 / cap^2, 1), so a bound at the rounded cap holds at the given one.
    """
    fraction, exponent = frexp(cap)
    return ldexp(int(ldexp(fraction, CAP_BITS)), exponent - CAP_BITS)


def preprocessing(inputs: Sequence[Input], schema: Schema) -> tuple[tuple[Column, ...], Features]:
    """Return the columns and features of a predictor that has these inputs."""
    kinds = {(x.position, x.word): x.kind for x in inputs}
    levels: dict[int, list[str]] = {x.position: [] for x in inputs}
    sources = {key: j for j, key in enumerate(kinds)}
    rows = []
    for x in inputs:
        level, scale = -1, ldexp(1, x.exponent)
        low = -inf if x.low is None else (x.center + x.low / FINE) * scale
        high = inf if x.high is None else (x.center + x.high / FINE) * scale
        if x.kind == "category" and not (x.is_flag or x.word):
            level = len(levels[x.position])
            levels[x.position].append(x.level)
        low, high, fill = (0, 0, 1) if x.is_flag else (low, high, x.fill / FINE)
        is_knot = x.low is not None and x.high is not None
        source = sources[x.position, x.word]
        rows.append((source, x.period, level, low, high, x.center * scale, scale, fill, is_knot))
    own = [(schema.column(j, kind, tuple(levels[j])), word) for (j, word), kind in kinds.items()]
    columns = tuple(column.for_word(word) if word else column for column, word in own)
    return columns, Features(*np.array(rows, dtype=np.float64).reshape(-1, 9).T)
