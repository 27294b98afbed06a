"""The residual module, and the reading of any supported module as a chain of layers."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeGuard, TypeVar

import torch
from torch import Tensor, nn

from normnet.network import LEAK, Activation, Layer
from normnet.network.activations import checked_activation
from normnet.network.architectures import residual_roles
from normnet.network.arrays import Ops
from normnet.network.chain import forward

M = TypeVar("M", bound=nn.Module)

ACTIVATIONS: dict[str, type[nn.Module]] = {"relu": nn.ReLU, "leaky_relu": nn.LeakyReLU, "tanh": nn.Tanh}
_PASS_THROUGH = (nn.Identity, nn.Dropout, nn.Flatten)  # in evaluation mode, they leave flat rows unchanged


class ModuleOps(Ops):
    """The operations of the forward pass, for tensors and `nn.Linear` layers."""

    def apply(self, function: str, *operands: Any) -> Tensor:
        return getattr(torch, function)(*operands)

    def linear(self, x: Tensor, weight: Any, bias: Any) -> Tensor:
        """`weight` is an `nn.Linear`, which holds the bias too. Calling it runs hooks such as pruning's."""
        return weight(x)

    def activate(self, activation: str, z: Tensor) -> Tensor:
        return getattr(nn.functional, activation)(z)


class ResidualMLP(nn.Module):
    """The residual paper's network: h_0 = V x, h_l = h_{l-1} + U_l relu(W_l h_{l-1}), f = u h_L.

    U starts small enough that the weighted path norm stays moderate at any depth.

    Parameters
    ----------
    n_inputs : int
        The number of inputs.
    skip_width : int
        The width of the skip stream h.
    hidden : sequence of int
        The number of units in each block.
    n_outputs : int, default 1
        The number of outputs.
    bias : bool, default True
        Whether every linear layer has a bias.

    Attributes
    ----------
    V, u : nn.Linear
        The input layer and the output layer.
    W, U : nn.ModuleList
        Each block's first and second linear layer.

    Examples
    --------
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
        """Return the outputs (n, n_outputs) for rows of shape (n, n_inputs)."""
        modules: list[Any] = linear_layers(self)
        roles = residual_roles(len(self.W))
        layers = [Layer(module, module.bias, *role) for module, role in zip(modules, roles, strict=True)]
        *_, outputs = forward(ModuleOps(), layers, "relu", self.V(x))
        return outputs


def linear_layers(module: nn.Module) -> list[nn.Module]:
    """Return in order the linear layers of a `ResidualMLP`, or of a sequence that alternates them."""
    if isinstance(module, ResidualMLP):
        return [module.V, *(x for block in zip(module.W, module.U, strict=True) for x in block), module.u]
    return list(module.children())[::2]


class TorchLayer(NamedTuple):
    """A `normnet.network.Layer` that holds a module's own tensors, so that gradients reach them."""

    weight: Tensor
    bias: Tensor | None
    activated: bool = False
    skip: bool = False


class Chain(NamedTuple):
    """A module's layers in order, and their activation."""

    layers: list[TorchLayer]
    activation: Activation


def chain_of(module: nn.Module) -> Chain:
    """Return a supported module's layers, joining linear layers that have no activation between them."""
    if not isinstance(module, nn.Module):
        raise TypeError(f"expected a torch.nn.Module, not {type(module).__name__}")
    if _is(module, ResidualMLP):
        return _residual_chain(module)
    parts = list(_parts(module, ""))
    linears = [part for part in parts if not isinstance(part, str)]
    activations = [part for part in parts if isinstance(part, str)]
    if not linears:
        raise ValueError("the module has no nn.Linear layer")
    layers: list[TorchLayer] = []
    for part in parts:
        ends_in_linear = bool(layers) and not layers[-1].activated
        if isinstance(part, str):
            last = layers.pop() if ends_in_linear else _identity(layers, linears[0])
            layers.append(last._replace(activated=True))
        else:
            layers.append(_compose(layers.pop(), part) if ends_in_linear else part)
    if layers[-1].activated:
        layers.append(_identity(layers, linears[0]))
    return Chain(layers, checked_activation(activations, len(activations)))


def _is(module: nn.Module, kind: type[M]) -> TypeGuard[M]:
    """Return whether the module is of that kind, and not a subclass with another `forward`."""
    return isinstance(module, kind) and type(module).forward is kind.forward


def _residual_chain(module: ResidualMLP) -> Chain:
    layers = [_linear(module.V, "V")]
    for k, (W, U) in enumerate(zip(module.W, module.U, strict=True)):
        layers += [_linear(W, f"W.{k}")._replace(activated=True), _linear(U, f"U.{k}")._replace(skip=True)]
    return Chain([*layers, _linear(module.u, "u")], "relu")


def _parts(module: nn.Module, place: str) -> Iterator[TorchLayer | str]:
    """Yield the linear layers and the activations' names in order. `place` names the module in errors."""
    if _is(module, nn.Sequential):
        for name, child in zip(module._modules, module, strict=True):  # `named_children` skips repeats
            yield from _parts(child, f"{place}.{name}".lstrip("."))
    elif names := [name for name, kind in ACTIVATIONS.items() if _is(module, kind)]:
        if getattr(module, "negative_slope", LEAK) != LEAK:
            raise ValueError(f"layer {place} is {module}, but only the default slope {LEAK} is supported")
        yield names[0]
    elif not any(_is(module, kind) for kind in _PASS_THROUGH):
        yield _linear(module, place)


def _linear(module: nn.Module, place: str) -> TorchLayer:
    """Return a linear layer's tensors, or raise an error that names any other kind of layer."""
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
    """Return an identity layer, for an activation with no linear layer before it or after it."""
    width = len(layers[-1].weight) if layers else first.weight.shape[1]
    return TorchLayer(torch.eye(width, dtype=first.weight.dtype, device=first.weight.device), None)


def _compose(inner: TorchLayer, outer: TorchLayer) -> TorchLayer:
    """Return the one linear layer that equals `inner` followed by `outer`."""
    bias = outer.bias if inner.bias is None else nn.functional.linear(inner.bias, outer.weight, outer.bias)
    return TorchLayer(outer.weight @ inner.weight, bias)
