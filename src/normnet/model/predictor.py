"""The predictor: a fitted function from a raw table to predictions."""

from collections import deque
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from normnet.model.compact import CompactValues
from normnet.model.encoders import FirstLayer
from normnet.model.families import Family, Squared, with_link
from normnet.model.features import Features
from normnet.model.links import Link
from normnet.model.survival import Baseline
from normnet.model.table import Column, Table, warn_of_unseen
from normnet.network import Network, frozen
from normnet.network.arrays import NUMPY, Matrix, Ops
from normnet.network.chain import forward

_BLOCK = 1 << 15  # numbers in the widest layer of one block of rows: it stays in the cache
# Up to these sizes, multiplying the first layer out is faster than looking it up in tables.
_FEW_ROWS, _FEW_PRODUCTS = 16, 1 << 16
_MANY_ROWS = 20_000  # from which a table of their numbers no longer fits the cache
_WIDE = 4096  # beyond so many numbers per row, the rows of a block are few, to save memory
_MOST_LOG_EXPOSURE = 50.0  # an exposure of 5e21, which no unit gives


@dataclass(frozen=True, eq=False, init=False)
class Predictor:
    """An immutable model that needs only NumPy: columns -> `features` -> `network` -> scores -> `link`.

    The scores, one per output, are `clip(network(features) * y_scale + y_center, y_low, y_high) + offset`.

    Parameters
    ----------
    columns : tuple of Column
        The columns that it reads. `features.source` indexes this tuple. Each word of a text is a column of
        its own, at the text's position, and the most important words come first.
    features : Features
        How each network input derives from its column.
    network : PlainNetwork or ResidualNetwork
    n_columns : int
        The number of columns in the training table.
    by_name : bool, default False
        Whether the training table had column names.
    link : {"identity", "log", "logistic", "softmax"}, optional
        Short for the squared, Poisson, logistic or softmax `family`. It replaces a family of another link.
    y_center, y_scale, y_low, y_high : float or array with an entry per output
        The scores' scaling and limits. By default they change nothing.
    classes : array, optional
        A classifier's labels.
    flat : bool, default True
        Whether a regression predicts a vector and not a matrix.
    refitted_on : tuple of TrainingRows, optional
        For Occam's stand-in, the rows that it was refitted on, which are no hold-out for it.
    family : Family, optional
        The kind of target, from `normnet.model.families`. The default is the squared loss.
    has_offset : bool, default False
        Whether it was fitted with an offset, which every prediction then needs.
    baseline : Baseline, optional
        A survival model's cumulative hazard at a score of 0.
    least_probability : float, default 0
        A class's probability is raised to this, and a row's are then divided by their sum.

    Attributes
    ----------
    link : str
        The family's link: "identity", "log" (the prediction is exp(score)), "logistic" (one score, the log
        odds of `classes[1]`), "softmax" (a score per class) or "sorted" (quantiles, in increasing order).

    Examples
    --------
    >>> from normnet import PlainNetwork
    >>> claims = Predictor.of_network(PlainNetwork([[[0.0]]]), link="log", has_offset=True)
    >>> claims.predict([[1], [2]], offset=np.log([0.5, 2]))
    array([0.5, 2. ])
    """

    columns: tuple[Column, ...]
    features: Features
    network: Network
    n_columns: int
    by_name: bool
    y_center: Any
    y_scale: Any
    y_low: Any
    y_high: Any
    classes: np.ndarray | None
    flat: bool
    refitted_on: tuple[Any, ...]
    family: Family
    has_offset: bool
    baseline: Baseline | None
    least_probability: float

    def __init__(
        self,
        columns: tuple[Column, ...],
        features: Features,
        network: Network,
        n_columns: int,
        by_name: bool = False,
        link: str | None = None,
        y_center: Any = 0.0,
        y_scale: Any = 1.0,
        y_low: Any = -np.inf,
        y_high: Any = np.inf,
        classes: np.ndarray | None = None,
        flat: bool = True,
        refitted_on: tuple[Any, ...] = (),
        family: Family | None = None,
        has_offset: bool = False,
        baseline: Baseline | None = None,
        least_probability: float = 0.0,
    ) -> None:
        if len(features) != network.n_inputs:
            raise ValueError(f"{len(features)} features cannot feed {network!r}")
        family = with_link(family or Squared(), link)
        if classes is not None:
            classes = frozen(classes, np.asarray(classes).dtype)
        y_center, y_scale, y_low, y_high = (
            frozen(np.broadcast_to(x, network.n_outputs)) for x in (y_center, y_scale, y_low, y_high)
        )
        arguments = locals()  # every field is an argument; `link` only chooses the family
        vars(self).update({field.name: arguments[field.name] for field in fields(self)})

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **{field.name: getattr(self, field.name) for field in fields(self)}), ()

    @classmethod
    def of_network(cls, network: Network, **given: Any) -> Self:
        """A bare network as a predictor of an array's columns. `given` holds any other parameters."""
        columns = tuple(Column(f"x{j}", j) for j in range(network.n_inputs))
        given.setdefault("flat", network.n_outputs == 1)
        return cls(columns, Features.of(np.arange(len(columns))), network, len(columns), **given)

    def compact(self) -> Self:
        """The same function without dead units, or the features and columns that only they read."""
        network, kept = self.network.compact()
        features = self.features.take(kept)
        used, source = np.unique(features.source, return_inverse=True)
        columns = tuple(self.columns[j] for j in used)
        return replace(self, columns=columns, features=replace(features, source=source), network=network)

    @property
    def link(self) -> str:
        return self.family.link.name

    @cached_property
    def n_weights(self) -> int:
        """The count of non-zero weights and biases, and of knots."""
        return self.network.n_weights + self.features.n_knots()

    @property
    def support(self) -> np.ndarray:
        """A flag per column of the training table: whether this predictor reads it."""
        mask = np.zeros(self.n_columns, bool)
        mask[[column.position for column in self.columns]] = True
        return mask

    @property
    def table_columns(self) -> tuple[Column, ...]:
        """The columns that a table must have: `columns`, with each text once in place of its words."""
        own = {x.position: x for x in self.columns if not x.word}
        texts = {
            x.position: Column(x.parent, x.position, "category", gaps=x.gaps) for x in self.columns if x.word
        }
        return tuple(column for _, column in sorted((texts | own).items()))

    @cached_property
    def first_layer(self) -> FirstLayer:
        """The features and the network's first layer together, with tables for categories and knots."""
        return FirstLayer(self.columns, self.features, self.network.layers[0])

    @property
    def has_exposure(self) -> bool:
        """Whether its offset is the logarithm of an exposure, which multiplies the prediction."""
        return self.has_offset and self.family.link.takes_exposure

    @property
    def n_offsets(self) -> int:
        """How many offsets an export takes per row: none, one for all quantiles, or one per output."""
        return self.family.n_targets(self.network.n_outputs) if self.has_offset else 0

    def read(self, X: Any, compact: bool = False) -> Any:
        """The columns that it needs, as numbers (see `Column`). `compact` allows `CompactValues`."""
        table = Table.of(X)
        places = table.locate(self.columns, self.by_name, self.n_columns)
        is_compact = compact and not table.is_numeric_matrix and table.shape[0] >= _MANY_ROWS
        values = (
            CompactValues(table, self.columns, places) if is_compact else table.values(self.columns, places)
        )
        if table is not X:  # normnet's own callers pass a Table, and report what they need to
            warn_of_unseen(table, self.columns, places, values)
        return values

    @property
    def strata_columns(self) -> tuple[Column, ...]:
        """The columns that choose a row's baseline. They are not among `columns`."""
        return self.baseline.strata.columns if self.baseline and self.baseline.strata else ()

    def read_strata(self, X: Any, **options: Any) -> np.ndarray | None:
        """Each row's stratum for `baseline`, or None without strata. `options` are `Strata.find`'s."""
        if self.baseline is None or (strata := self.baseline.strata) is None:
            return None
        table = Table.of(X)
        return strata.find(table, table.locate(strata.columns, self.by_name, self.n_columns), **options)

    def read_offset(self, offset: Any, n_rows: int) -> np.ndarray | None:
        """The offset, checked, as a matrix (n_rows, `n_offsets`). It is None for a model without one."""
        if not self.has_offset:
            if offset is not None:
                raise ValueError("this model was fitted without an offset, so it takes none")
            return None
        if offset is None:
            raise ValueError("this model was fitted with an offset, so it needs `offset=` for these rows too")
        return offset_matrix(offset, n_rows, self.n_offsets, self.family.link)

    def scores(self, values: Matrix, offset: Any = None, ops: Ops = NUMPY) -> Matrix:
        """Scores (n, outputs) on the link's scale, for the numbers that `read` gives.

        `offset` is one number for all rows, one per row, or one per row and output. With another back end
        as `ops`, the values, the offset and the result are its matrices.
        """
        if ops is not NUMPY:
            return self.scores_from(self._outputs(values, ops), offset, ops)
        n = values.shape[0]
        offset = self.read_offset(offset, n)
        if max(n, 1) * self.network.layers[0].weight.size <= _FEW_PRODUCTS and n <= _FEW_ROWS:
            return self.scores_from(self.network(self.features(values)), offset)
        step = self._block_rows(hasattr(values, "tocsr"))
        outputs = np.empty((n, self.network.n_outputs))
        for i in range(0, n, step):
            outputs[i : i + step] = self._outputs(values[i : i + step], ops)
        return self.scores_from(outputs, offset)

    def scores_from(self, outputs: Matrix, offset: Matrix | None = None, ops: Ops = NUMPY) -> Matrix:
        """Scores for the network's outputs, and an offset as `read_offset` gives it."""
        scores = ops.apply("add", ops.apply("multiply", outputs, self.y_scale), self.y_center)
        if self._has_limits:
            scores = ops.clip(scores, self.y_low, self.y_high)
        return scores if offset is None else ops.apply("add", scores, offset)

    def response(self, scores: Matrix, ops: Ops = NUMPY) -> Matrix:
        """The inverse link of the scores: predictions (n, outputs), or probabilities (n, classes)."""
        response = self.family.link.inverse(scores, ops)
        if not self.least_probability:
            return response
        response = ops.apply("maximum", response, self.least_probability)
        return ops.apply("divide", response, ops.reduce("sum", response))

    def decide(self, response: np.ndarray) -> np.ndarray:
        """The likeliest labels, or predictions in the training target's shape."""
        if self.classes is not None:
            return self.classes[response.argmax(axis=1)]
        return response[:, 0] if self.flat else response

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """Predictions or labels for a table. A model that was fitted with an offset needs one."""
        return self.decide(self.response(self.scores(self.read(X), offset)))

    def predict_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """A classifier's probabilities (n, classes) for a table."""
        if self.classes is None:
            raise ValueError("this predictor is a regression, so it has no class probabilities")
        return self.response(self.scores(self.read(X), offset))

    @cached_property
    def _has_limits(self) -> bool:
        return bool(np.isfinite(self.y_low).any() or np.isfinite(self.y_high).any())

    def _outputs(self, values: Matrix, ops: Ops) -> Matrix:
        layers = forward(ops, self.network.layers, self.network.activation, self.first_layer(ops, values))
        return deque(layers, maxlen=1).pop()

    def _block_rows(self, sparse: bool) -> int:
        """How many rows to compute at once: enough to repay each call, and few enough for the cache."""
        first = self.first_layer
        n_inputs = first.direct.n_dense if sparse else len(first.direct)
        widest = max(1, n_inputs, first.table_weight.shape[1], *self.network.hidden)
        if widest > _WIDE:
            return 16
        return max(2048 if sparse else 512, _BLOCK // widest)


def offset_matrix(offset: Any, n_rows: int, n_offsets: int, link: Link) -> np.ndarray:
    """Check a number, a vector or a matrix of offsets, and return it as a matrix (n_rows, n_offsets)."""
    try:
        given = np.asarray(offset, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"offset must hold numbers: {error}") from None
    shape = n_rows, n_offsets
    if given.shape not in ((), shape[:1], (n_rows, 1), shape):
        raise ValueError(f"offset has shape {given.shape}, but it needs {shape[:1]} or {shape}")
    matrix = np.broadcast_to(given[:, None] if given.ndim == 1 else given, shape)
    is_valid = matrix < np.inf if link.takes_exposure else np.isfinite(matrix)
    if not is_valid.all():
        row, k = np.argwhere(~is_valid)[0]
        allowed = "finite, or -inf for a zero exposure" if link.takes_exposure else "finite"
        raise ValueError(f"offset must be {allowed}, but row {row} (from 0) is {matrix[row, k]}")
    if link.takes_exposure and matrix.size and matrix.max() > _MOST_LOG_EXPOSURE:
        raise ValueError(
            f"offset reaches {matrix.max():g}, which would multiply a prediction by exp({matrix.max():g}): "
            "pass the logarithm of the exposure, and not the exposure itself"
        )
    return matrix
