"""Modules to the core's networks, and back."""

import warnings

import numpy as np
import torch
from torch import Tensor, nn

from normnet.network import Network, PlainNetwork, ResidualNetwork
from normnet.torch.modules import ACTIVATIONS, ResidualMLP, chain_of

_PROBE_ROWS = 64


def to_network(module: nn.Module) -> Network:
    """The module's function in evaluation mode as a network, biases included, for `normnet.norms`.

    The outputs of the two are compared on random rows. An unsupported layer is refused by name.

    >>> to_network(nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1)))
    PlainNetwork(3-8-1, tanh, 41 weights)
    """
    first = chain_of(module).layers[0].weight
    rows = torch.from_numpy(np.random.default_rng(0).normal(size=(_PROBE_ROWS, first.shape[1]))).to(first)
    outputs = _array(_evaluate(module, rows))
    layers, activation = chain_of(module)  # again, since a pruned layer refreshes its weights when it runs
    weights = [_array(layer.weight) for layer in layers]
    biases = [None if layer.bias is None else _array(layer.bias) for layer in layers]
    if isinstance(module, ResidualMLP):
        network: Network = ResidualNetwork(weights[0], weights[1:-1:2], weights[2:-1:2], weights[-1], biases)
    else:
        network = PlainNetwork(weights, biases, activation)
    _check_same(network(_array(rows)), outputs, torch.finfo(first.dtype).eps)
    return network


def to_module(
    network: Network, *, dtype: torch.dtype = torch.float64, device: torch.device | str | None = None
) -> nn.Module:
    """The network as an `nn.Sequential` or a `ResidualMLP`, with its own copy of the weights."""
    # Built on the meta device, it draws no random numbers; torch warns about a layer without units.
    with torch.device("meta"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Initializing zero-element tensors")
        module = _skeleton(network)
    for linear, layer in zip(_linears(module), network.layers, strict=True):
        linear.weight = nn.Parameter(torch.tensor(layer.weight, dtype=dtype, device=device))
        linear.bias = nn.Parameter(torch.tensor(layer.bias, dtype=dtype, device=device))
    return module


def compact(module: nn.Module) -> tuple[nn.Module, Tensor]:
    """A new module without the dead units and inputs, and the indices of the inputs that it takes.

    `smaller(x[:, kept])` equals `module(x)` in evaluation mode, on the same device and in the same dtype.
    """
    network, kept = to_network(module).compact()
    layers = chain_of(module).layers
    smaller = to_module(network, dtype=layers[0].weight.dtype, device=layers[0].weight.device)
    for linear, layer in zip(_linears(smaller), layers, strict=True):
        if layer.bias is None:
            linear.register_parameter("bias", None)
    return smaller.train(module.training), torch.as_tensor(kept, device=layers[0].weight.device)


def _skeleton(network: Network) -> nn.Module:
    if isinstance(network, ResidualNetwork):
        return ResidualMLP(network.n_inputs, len(network.V), network.hidden, network.n_outputs)
    module = nn.Sequential()
    for layer in network.layers:
        module.append(nn.Linear(*layer.weight.shape[::-1]))
        if layer.activated:
            module.append(ACTIVATIONS[network.activation]())
    return module


def _linears(module: nn.Module) -> list[nn.Module]:
    """A skeleton's linear layers, in the order that they are applied."""
    if isinstance(module, ResidualMLP):
        return [module.V, *(x for block in zip(module.W, module.U, strict=True) for x in block), module.u]
    return list(module.children())[::2]


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()


def _evaluate(module: nn.Module, rows: Tensor) -> Tensor:
    modes = {part: part.training for part in module.modules()}
    try:
        with torch.no_grad(), torch.autocast(rows.device.type, enabled=False):
            return module.eval()(rows.clone())  # an in-place activation may come first
    finally:
        for part, training in modes.items():
            part.training = training


def _check_same(expected: np.ndarray, outputs: np.ndarray, eps: float) -> None:
    # A third of the dtype's digits leaves room for depth, and for a GPU's shortened products.
    tolerance = eps ** (1 / 3) * np.abs(expected).max(initial=0.0)
    if outputs.size != expected.size or not np.allclose(outputs.ravel(), expected.ravel(), 0, tolerance):
        raise ValueError("the module's outputs differ from what its layers compute: does a hook change them?")
