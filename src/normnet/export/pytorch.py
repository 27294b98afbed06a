"""A predictor as a PyTorch module, and the array operations on tensors that it runs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from normnet.export.outputs import with_gaps
from normnet.extras import needs_extra
from normnet.model import Predictor, dense
from normnet.network.chain import forward
from normnet.torch import to_module
from normnet.torch.modules import ModuleOps, linear_layers

with needs_extra("torch"):
    import torch
    from torch import Tensor, nn

_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "add": torch.add,
    "subtract": torch.subtract,
    "multiply": torch.multiply,
    "divide": torch.divide,
    "minimum": lambda x, limit: x.clamp(max=limit),  # at a tie, torch.minimum would halve the gradient
    "maximum": lambda x, limit: x.clamp(min=limit),
    "wrap": lambda x, period: torch.where(period > 0, x.remainder(torch.where(period > 0, period, 1.0)), x),
    "exp": torch.exp,
    "indicator": lambda x, level: (x == level).to(x.dtype),
    "equal": torch.eq,
    "is_missing": torch.isnan,
    "where": torch.where,
}


class TorchOps(ModuleOps):
    """The back end for tensors. Constants take the device and the float type of `like`."""

    def __init__(self, like: Tensor) -> None:
        self._dtype, self._device = like.dtype, like.device

    def tensor(self, x: Any) -> Tensor:
        """A tensor as it is, or a constant as a tensor."""
        if isinstance(x, Tensor):
            return x
        array = np.asarray(x)
        return torch.tensor(
            array, dtype=self._dtype if array.dtype.kind == "f" else None, device=self._device
        )

    def apply(self, function: str, *operands: Any) -> Tensor:
        return _FUNCTIONS[function](*map(self.tensor, operands))

    def reduce(self, function: str, x: Tensor) -> Tensor:
        return getattr(x, "amax" if function == "max" else function)(dim=1, keepdim=True)

    def take(self, x: Tensor, columns: np.ndarray) -> Tensor:
        return x[:, self.tensor(columns)]

    def concat(self, parts: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(parts), dim=1)


class PredictorModule(nn.Module):
    """An `nn.Module` from raw columns to predictions, or to class probabilities in the order of `classes`.

    Call it with any table that `predict` takes, or with a tensor that has a column per training column (or
    just those in `columns`) and NaN for a gap. A model that was fitted with an offset takes it second.
    It is float64, so that a timestamp keeps its seconds; `.float()` and `.to(device)` work as usual.

    Parameters
    ----------
    predictor : Predictor

    Attributes
    ----------
    network : nn.Module
        The bare network, with its own copy of the weights. These are the only parameters.
    columns : tuple of Column
        The columns that it reads.
    classes : array or None
        A classifier's labels.

    Examples
    --------
    >>> from normnet import PlainNetwork
    >>> PredictorModule(Predictor.of_network(PlainNetwork([[[2, -1]]])))(torch.ones(1, 2)).tolist()
    [1.0]
    """

    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.columns, self.classes, self.link = predictor.columns, predictor.classes, predictor.link
        self.n_columns, self.flat, self._predictor = predictor.n_columns, predictor.flat, predictor
        self.network = to_module(predictor.network)
        # The predictor's own tables would not follow the weights in training, so a category with many levels
        # is looked up in the weights themselves. That needs one dummy per level.
        features = predictor.features
        groups = [encoder.inputs for encoder in predictor.first_layer.encoders]
        self._dummies = [x for x in groups if len(np.unique(features.level[x])) == len(x) > 1]
        self._others = np.setdiff1d(np.arange(len(features)), np.concatenate([[-1], *self._dummies]))

    def encode(self, X: Any) -> Tensor:
        """A table's `columns` as a tensor: a category is its index (-1 if unseen), a date its seconds."""
        return torch.from_numpy(dense(self._predictor.read(X)).copy()).to(self._like)

    def features(self, X: Any) -> Tensor:
        """The inputs of `network`."""
        return self._predictor.features.transform(TorchOps(self._like), self._values(X))

    def scores(self, X: Any, offset: Any = None) -> Tensor:
        """The outputs (n, outputs) before the link: a classifier's logits."""
        ops, values, network = TorchOps(self._like), self._values(X), self._predictor.network
        modules: list[Any] = linear_layers(self.network)
        layers = [x._replace(weight=module) for x, module in zip(network.layers, modules, strict=True)]
        *_, outputs = forward(ops, layers, network.activation, self._first_layer(ops, modules[0], values))
        return self._predictor.scores_from(outputs, self._offset(offset, values.shape[0]), ops)

    def forward(self, X: Any, offset: Any = None) -> Tensor:
        response = self._predictor.response(self.scores(X, offset), TorchOps(self._like))
        return response[:, 0] if self.flat and self.classes is None else response

    @property
    def _like(self) -> Tensor:
        return next(self.network.parameters())

    def _first_layer(self, ops: TorchOps, layer: nn.Linear, values: Tensor) -> Tensor:
        features = self._predictor.features
        if not self._dummies:
            return layer(features.transform(ops, values))
        layer(values.new_zeros(0, len(features)))  # a pruned layer refreshes its weights when it runs
        inputs = features.take(self._others).transform(ops, values)
        z = nn.functional.linear(inputs, ops.take(layer.weight, self._others), layer.bias)
        for group in self._dummies:
            dummies, weight = features.take(group), ops.take(layer.weight, group)
            off, on = map(ops.tensor, dummies.dummy_values())
            # A row of the table for each dummy, then one for any other level, and one for a gap.
            other, gap = weight @ off, weight @ ops.tensor(dummies.fill)
            table = torch.vstack([other + (weight * (on - off)).T, other, gap])
            row_of_code = np.full(dummies.level.max() + 2, len(group))
            row_of_code[dummies.level] = np.arange(len(group))
            code = values[:, int(dummies.source[0])]
            row = ops.tensor(row_of_code)[code.nan_to_num(-1).clamp(-1, len(row_of_code) - 1).long()]
            z = z + table[torch.where(code.isnan(), len(group) + 1, row)]
        return z

    def _offset(self, offset: Any, n_rows: int) -> Tensor | np.ndarray | None:
        if not isinstance(offset, Tensor):
            return self._predictor.read_offset(offset, n_rows)
        # Only the shape is checked, since reading a tensor's values would stop it being traced.
        self._predictor.read_offset(np.zeros(offset.shape), n_rows)
        return (offset[:, None] if offset.ndim == 1 else offset).to(self._like.dtype)

    def _values(self, X: Any) -> Tensor:
        if not isinstance(X, Tensor):
            return self.encode(X)
        if texts := [column.parent for column in self.columns if column.word]:
            if X.ndim != 2 or X.shape[1] != len(self.columns):
                raise ValueError(
                    f"the model reads the words of {texts[0]!r}: pass a table, or what `encode` gives"
                )
        elif X.ndim != 2 or X.shape[1] not in (self.n_columns, len(self.columns)):
            raise ValueError(
                f"the model takes rows of all {self.n_columns} training columns, or of the "
                f"{len(self.columns)} that it uses, not shape {tuple(X.shape)}"
            )
        elif X.shape[1] == self.n_columns:
            X = X[:, [column.position for column in self.columns]]
        return with_gaps(TorchOps(self._like), self.columns, X.to(self._like.dtype))
