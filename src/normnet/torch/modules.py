"""The residual module, and any supported module read as the core's chain of layers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeGuard, TypeVar

import torch
from torch import Tensor, nn

from normnet.network import LEAK

M = TypeVar("M", bound=nn.Module)

ACTIVATIONS: dict[str, type[nn.Module]] = {"relu": nn.ReLU, "leaky_relu": nn.LeakyReLU, "tanh": nn.Tanh}
_INERT = (nn.Identity, nn.Dropout, nn.Flatten)  # they leave rows as they are, once training is over


class ResidualMLP(nn.Module):
    """h_0 = V x;  h_l = h_{l-1} + U_l relu(W_l h_{l-1});  f = u h_L, with a block per entry of `hidden`.

    U starts small enough that the weighted path norm stays moderate at any depth.

    >>> ResidualMLP(n_inputs=3, skip_width=8, hidden=[4, 4])(torch.zeros(5, 3)).shape
    torch.Size([5, 1])
    """

    def __init__(
        self, n_inputs: int, skip_width: int, hidden: Sequence[int], n_outputs: int = 1, bias: bool = True
    ) -> None:
        super().__init__()
        self.V = nn.Linear(n_inputs, skip_width, bias)
        self.W = nn.ModuleList(nn.Linear(skip_width, width, bias) for width in hidden)
        self.U = nn.ModuleList(nn.Linear(width, skip_width, bias) for width in hidden)
        self.u = nn.Linear(skip_width, n_outputs, bias)
        with torch.no_grad():
            for U, width in zip(self.U, hidden, strict=True):
                for parameter in U.parameters():
                    # Rows of 3 |U| |W| then sum to about 1 / L, so the product over blocks stays near e.
                    parameter.div_(len(hidden) * max(1, skip_width * width) ** 0.5)

    def forward(self, x: Tensor) -> Tensor:
        h = self.V(x)
        for W, U in zip(self.W, self.U, strict=True):
            h = h + U(torch.relu(W(h)))
        return self.u(h)


class TorchLayer(NamedTuple):
    """The core's `Layer`, holding a module's own tensors, so that gradients reach them."""

    weight: Tensor
    bias: Tensor | None
    activated: bool = False
    skip: bool = False


class Chain(NamedTuple):
    layers: list[TorchLayer]
    activation: str


def chain_of(module: nn.Module) -> Chain:
    """The layers of a `ResidualMLP`, an `nn.Linear` or an `nn.Sequential`, with activations between them."""
    if not isinstance(module, nn.Module):
        raise TypeError(f"expected a torch.nn.Module, not {type(module).__name__}")
    if _is(module, ResidualMLP):
        return _residual_chain(module)
    parts = list(_parts(module, ""))
    linears = [part for part in parts if not isinstance(part, str)]
    activations = sorted({part for part in parts if isinstance(part, str)})
    if not linears:
        raise ValueError("the module has no nn.Linear layer")
    if len(activations) > 1:
        raise ValueError(f"a network has one kind of activation, but the module mixes {activations}")
    layers: list[TorchLayer] = []
    for part in parts:
        is_open = bool(layers) and not layers[-1].activated
        if isinstance(part, str):
            last = layers.pop() if is_open else _identity(layers, linears[0])
            layers.append(last._replace(activated=True))
        else:
            layers.append(_after(layers.pop(), part) if is_open else part)
    if layers[-1].activated:
        layers.append(_identity(layers, linears[0]))
    return Chain(layers, activations[0] if activations else "relu")


def _is(module: nn.Module, kind: type[M]) -> TypeGuard[M]:
    """Whether it is of that kind, and not a subclass that computes something else."""
    return isinstance(module, kind) and type(module).forward is kind.forward


def _residual_chain(module: ResidualMLP) -> Chain:
    layers = [_linear(module.V, "V")]
    for k, (W, U) in enumerate(zip(module.W, module.U, strict=True)):
        layers += [_linear(W, f"W.{k}")._replace(activated=True), _linear(U, f"U.{k}")._replace(skip=True)]
    return Chain([*layers, _linear(module.u, "u")], "relu")


def _parts(module: nn.Module, place: str) -> Iterator[TorchLayer | str]:
    """The linear layers and the activations' names, in order."""
    if _is(module, nn.Sequential):
        for name, child in zip(module._modules, module, strict=True):  # `named_children` skips repeats
            yield from _parts(child, f"{place}.{name}".lstrip("."))
    elif names := [name for name, kind in ACTIVATIONS.items() if _is(module, kind)]:
        if getattr(module, "negative_slope", LEAK) != LEAK:
            raise ValueError(f"layer {place} is {module}, but only the default slope {LEAK} is supported")
        yield names[0]
    elif not any(_is(module, kind) for kind in _INERT):
        yield _linear(module, place)


def _linear(module: nn.Module, place: str) -> TorchLayer:
    if not _is(module, nn.Linear):
        raise ValueError(
            f"{f'layer {place}' if place else 'the module'} is a {type(module).__name__}, which is not "
            "supported. Use a ResidualMLP, or an nn.Sequential of Linear, ReLU, LeakyReLU, Tanh, Dropout, "
            "Flatten and Identity"
        )
    if nn.parameter.is_lazy(module.weight):
        raise ValueError(f"layer {place} is lazy and has no weights yet: call the module once first")
    return TorchLayer(module.weight, module.bias)


def _identity(layers: list[TorchLayer], first: TorchLayer) -> TorchLayer:
    """The layer that an activation implies where no linear one comes before or after it."""
    width = len(layers[-1].weight) if layers else first.weight.shape[1]
    return TorchLayer(torch.eye(width, dtype=first.weight.dtype, device=first.weight.device), None)


def _after(inner: TorchLayer, outer: TorchLayer) -> TorchLayer:
    """Two linear layers in a row, as one."""
    bias = outer.bias if inner.bias is None else nn.functional.linear(inner.bias, outer.weight, outer.bias)
    return TorchLayer(outer.weight @ inner.weight, bias)
