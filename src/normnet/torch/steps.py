"""Each optimiser's effective step size: how far it moves a weight per unit of a constant gradient.

A proximal step must use the same step size. With the bare learning rate, Adam would converge to the minimum
of another objective, and keep almost no zeros.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, optim

Settings = dict[str, Any]


def step_sizes(optimizer: optim.Optimizer) -> dict[Tensor, Tensor | float]:
    """Return the step size of the last `optimizer.step()`, for each parameter that it moved."""
    rule = next((rule for kind, rule in _RULES.items() if isinstance(optimizer, kind)), None)
    if rule is None:
        supported = ", ".join(kind.__name__ for kind in _RULES)
        raise ValueError(f"the step sizes of {type(optimizer).__name__} are unknown; use one of {supported}")
    return {
        parameter: rule(group, optimizer.state.get(parameter, {}))
        for group in optimizer.param_groups
        for parameter in group["params"]
        if parameter.requires_grad and (rule is _sgd or optimizer.state.get(parameter))
    }


def _sgd(group: Settings, state: Settings) -> Tensor | float:
    momentum = group["momentum"]
    return group["lr"] * ((1 - group["dampening"]) / (1 - momentum) if momentum else 1)


def _adam(group: Settings, state: Settings) -> Tensor:
    squares = upcast(state["max_exp_avg_sq" if group["amsgrad"] else "exp_avg_sq"])
    return group["lr"] / ((squares / (1 - group["betas"][1] ** state["step"])).sqrt() + group["eps"])


def _rmsprop(group: Settings, state: Settings) -> Tensor:
    squares = upcast(state["square_avg"]) - (upcast(state["grad_avg"]) ** 2 if group["centered"] else 0)
    return group["lr"] / (1 - group["momentum"]) / (squares.clamp(min=0).sqrt() + group["eps"])


def _adagrad(group: Settings, state: Settings) -> Tensor:
    # Its state exists before the first step, with sums of zero.
    rate = (state["step"] > 0) * group["lr"] / (1 + (state["step"] - 1) * group["lr_decay"])
    return rate / (upcast(state["sum"]).sqrt() + group["eps"])


def upcast(tensor: Tensor) -> Tensor:
    """Return the tensor in float32 or wider, since half precision cannot hold an optimiser's epsilon."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


_RULES: dict[type, Callable[[Settings, Settings], Tensor | float]] = {
    optim.SGD: _sgd,
    optim.Adam: _adam,
    optim.AdamW: _adam,
    optim.RMSprop: _rmsprop,
    optim.Adagrad: _adagrad,
}
