"""Raw table in, predictions out."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from normnet.model.features import Features
from normnet.model.table import Column, Table
from normnet.network import Network, frozen

_BLOCK = 1 << 15  # numbers in the widest layer of one block of rows: it stays in the cache
LOG_MAX = 700.0  # exp overflows float64 above 709


@dataclass(frozen=True, eq=False)
class Predictor:
    """An immutable model: columns -> `features` -> `network` -> scores -> `link`.

    scores = clip(network(features) * y_scale + y_center, y_low, y_high), one per output. The link is
    "identity", "log" (the prediction is exp(score)), "logistic" (one score: the log odds of classes[1])
    or "softmax" (a score per class).
    """

    columns: tuple[Column, ...]  # those it reads; `features.source` indexes this tuple
    features: Features
    network: Network
    n_columns: int  # in the training table
    by_name: bool = False  # whether the training table had column names
    link: Literal["identity", "log", "logistic", "softmax"] = "identity"
    y_center: Any = 0.0
    y_scale: Any = 1.0
    y_low: Any = -np.inf
    y_high: Any = np.inf
    classes: np.ndarray | None = None
    flat: bool = True  # whether a regression target was a vector, not a matrix
    refitted_on: tuple[Any, ...] = ()  # Occam's stand-in: `TrainingRows` that are no hold-out for it

    def __post_init__(self) -> None:
        if len(self.features) != self.network.n_inputs:
            raise ValueError(f"{len(self.features)} features cannot feed {self.network!r}")
        for name in ("y_center", "y_scale", "y_low", "y_high"):
            per_output = np.broadcast_to(getattr(self, name), self.network.n_outputs)
            object.__setattr__(self, name, frozen(per_output))
        if self.classes is not None:
            object.__setattr__(self, "classes", frozen(self.classes, np.asarray(self.classes).dtype))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @classmethod
    def of_network(cls, network: Network, **given: Any) -> Self:
        """A bare network as a predictor of an array's columns."""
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

    @cached_property
    def n_weights(self) -> int:
        """Every non-zero weight and bias, and every knot."""
        return self.network.n_weights + self.features.n_knots()

    @property
    def support(self) -> np.ndarray:
        """A flag per column of the training table: whether this predictor reads it."""
        mask = np.zeros(self.n_columns, bool)
        mask[[column.position for column in self.columns]] = True
        return mask

    def read(self, X: Any) -> Any:
        """The columns that it needs, as numbers (see `Column`)."""
        table = Table.of(X)
        return table.values(self.columns, table.locate(self.columns, self.by_name, self.n_columns))

    def scores(self, values: Any) -> np.ndarray:
        """Scores (n, outputs) for the numbers that `read` gives."""
        n = values.shape[0]
        sparse = hasattr(values, "tocsr")
        widest = max(1, self.features.n_dense if sparse else len(self.features), *self.network.hidden)
        step = max(16 if widest > 4096 else 2048 if sparse else 512, _BLOCK // widest)
        scores = np.empty((n, self.network.n_outputs))
        for i in range(0, n, step):
            scores[i : i + step] = self.network(self.features(values[i : i + step]))
        scores *= self.y_scale
        scores += self.y_center
        return np.minimum(np.maximum(scores, self.y_low, out=scores), self.y_high, out=scores)

    def response(self, scores: np.ndarray) -> np.ndarray:
        """The link applied: predictions (n, outputs), or probabilities (n, classes)."""
        if self.link == "identity":
            return scores
        if self.link == "log":
            return np.exp(np.minimum(scores, LOG_MAX))
        if self.link == "logistic":
            scores = np.hstack([np.zeros_like(scores), scores])
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def decide(self, response: np.ndarray) -> np.ndarray:
        """The likeliest labels, or predictions in the training target's shape."""
        if self.classes is not None:
            return self.classes[response.argmax(axis=1)]
        return response[:, 0] if self.flat else response

    def predict(self, X: Any) -> np.ndarray:
        return self.decide(self.response(self.scores(self.read(X))))

    def predict_proba(self, X: Any) -> np.ndarray:
        if self.classes is None:
            raise ValueError("this predictor is a regression, so it has no class probabilities")
        return self.response(self.scores(self.read(X)))
