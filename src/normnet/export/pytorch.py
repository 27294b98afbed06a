"""A predictor as a PyTorch module."""

from typing import Any

import numpy as np

from normnet.extras import needs_extra
from normnet.model import Predictor, dense
from normnet.model.predictor import LOG_MAX
from normnet.torch import to_module

with needs_extra("torch"):
    import torch
    from torch import Tensor, nn


class PredictorModule(nn.Module):
    """Raw columns to predictions, or to class probabilities in the order of `classes`.

    It takes a tensor with a column per training column (or just those in `columns`) and NaN for a gap, or
    any table that `predict` takes. `network` holds the parameters, and the column operations are buffers.
    It is float64, so that a timestamp keeps its seconds; `.float()` and `.to(device)` work as usual.
    """

    # Buffers: the fields of `Features` and `Predictor` of the same names, and where the `columns` are.
    source: Tensor
    period: Tensor
    level: Tensor
    low: Tensor
    high: Tensor
    center: Tensor
    scale: Tensor
    fill: Tensor
    y_center: Tensor
    y_scale: Tensor
    y_low: Tensor
    y_high: Tensor
    positions: Tensor

    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.columns, self.classes, self.link = predictor.columns, predictor.classes, predictor.link
        self.n_columns, self.flat, self._read = predictor.n_columns, predictor.flat, predictor.read
        self.network = to_module(predictor.network)
        positions = np.array([column.position for column in self.columns], np.int64)
        arrays = vars(predictor) | predictor.features.arrays() | {"positions": positions}
        for name in PredictorModule.__annotations__:
            self.register_buffer(name, torch.tensor(arrays[name]))

    def encode(self, X: Any) -> Tensor:
        """A table's `columns` as a tensor: a category is its index (-1 if unseen), a date its seconds."""
        return torch.from_numpy(dense(self._read(X)).copy()).to(self.center)

    def features(self, X: Any) -> Tensor:
        """The inputs of `network`."""
        x = self._needed(X)[:, self.source].to(self.center.dtype)
        missing = x.isnan()
        x = x.masked_fill(missing, 0.0)  # a NaN would reach the gradients even from an unused branch
        periodic = self.period > 0
        x = torch.where(periodic, x.remainder(torch.where(periodic, self.period, 1.0)), x)
        x = torch.where(self.level >= 0, (x == self.level).to(x.dtype), x)
        return torch.where(missing, self.fill, (x.clamp(self.low, self.high) - self.center) / self.scale)

    def scores(self, X: Any) -> Tensor:
        """The outputs (n, outputs) before the link: a classifier's logits."""
        return (self.network(self.features(X)) * self.y_scale + self.y_center).clamp(self.y_low, self.y_high)

    def forward(self, X: Any) -> Tensor:
        scores = self.scores(X)
        if self.link == "logistic":
            scores = torch.cat([torch.zeros_like(scores), scores], dim=1)
        if self.classes is not None:
            return scores.softmax(dim=1)
        if self.link == "log":
            scores = scores.clamp(max=LOG_MAX).exp()
        return scores[:, 0] if self.flat else scores

    def _needed(self, X: Any) -> Tensor:
        if not isinstance(X, Tensor):
            return self.encode(X)
        if X.ndim == 2 and X.shape[1] == self.n_columns:
            return X[:, self.positions]
        if X.ndim == 2 and X.shape[1] == len(self.columns):
            return X
        raise ValueError(
            f"the model takes rows of all {self.n_columns} training columns, or of the "
            f"{len(self.columns)} that it uses, not shape {tuple(X.shape)}"
        )
