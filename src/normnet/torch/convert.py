"""Conversions between PyTorch modules and normnet's networks."""

import warnings
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from normnet.network import Network, PlainNetwork, ResidualNetwork, activation_of
from normnet.torch.modules import ACTIVATIONS, ResidualMLP, chain_of, linear_layers

_PROBE_ROWS = 64


def to_network(module: nn.Module) -> Network:
    """Copy a module into a float64 network, for `normnet.norms` and `normnet.certify`.

    The outputs of the two are compared on random rows. An unsupported layer is refused by name.

    Parameters
    ----------
    module : torch.nn.Module
        A `ResidualMLP`, an `nn.Linear`, or an `nn.Sequential` of linear layers and activations.

    Returns
    -------
    Network
        The function that the module computes in evaluation mode, biases included.

    Examples
    --------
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
    """Copy a network into a PyTorch module.

    Parameters
    ----------
    network : Network
        A plain or residual network, such as an estimator's `network_`.
    dtype : torch.dtype, default torch.float64
        The type of the module's weights.
    device : torch.device or str, optional
        The device to put them on.

    Returns
    -------
    torch.nn.Module
        An `nn.Sequential` or a `ResidualMLP`, with its own copy of the weights.

    Examples
    --------
    >>> module = to_module(PlainNetwork([[[2, 1]]]), dtype=torch.float32)
    >>> module(torch.tensor([[3.0, 4.0]])).item()
    10.0
    """
    # Built on the meta device, it draws no random numbers; torch warns about a layer without units.
    with torch.device("meta"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Initializing zero-element tensors")
        module = _skeleton(network)
    for linear, layer in zip(linear_layers(module), network.layers, strict=True):
        linear.weight = nn.Parameter(torch.tensor(layer.weight, dtype=dtype, device=device))
        linear.bias = nn.Parameter(torch.tensor(layer.bias, dtype=dtype, device=device))
    return module


def compact(module: nn.Module) -> tuple[nn.Module, Tensor]:
    """Return a copy of a module without its dead units and unused inputs.

    Parameters
    ----------
    module : torch.nn.Module
        A `ResidualMLP`, an `nn.Linear`, or an `nn.Sequential` of linear layers and activations.

    Returns
    -------
    smaller : torch.nn.Module
        The new module, on the same device and in the same dtype.
    kept : Tensor
        The indices of the inputs that it takes: `smaller(x[:, kept])` equals `module(x)` in evaluation mode.

    Examples
    --------
    >>> smaller, kept = compact(to_module(PlainNetwork([[[2, 0, 1], [0, 5, 0]], [[1, 0]]])))
    >>> kept.tolist()
    [0, 2]
    """
    network, kept = to_network(module).compact()
    layers = chain_of(module).layers
    smaller = to_module(network, dtype=layers[0].weight.dtype, device=layers[0].weight.device)
    for linear, layer in zip(linear_layers(smaller), layers, strict=True):
        if layer.bias is None:
            linear.register_parameter("bias", None)
    return smaller.train(module.training), torch.as_tensor(kept, device=layers[0].weight.device)


def _skeleton(network: Network) -> nn.Module:
    """Return a module with the network's shape, whose weights are still to be set."""
    if isinstance(network, ResidualNetwork):
        return ResidualMLP(network.n_inputs, len(network.V), network.hidden, network.n_outputs)
    module = nn.Sequential()
    for k, layer in enumerate(network.layers):
        module.append(nn.Linear(*layer.weight.shape[::-1]))
        if layer.activated:
            module.append(ACTIVATIONS[activation_of(network.activation, k)]())
    return module


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()


def _evaluate(module: nn.Module, rows: Tensor) -> Tensor:
    """Return the module's outputs in evaluation mode and without autocast, leaving its mode as it was."""
    modes = {part: part.training for part in module.modules()}
    # Even turning autocast off is an error on a device that lacks it, as "mps" does in PyTorch 2.4.
    device = rows.device.type
    has_autocast = torch.amp.is_autocast_available(device)
    try:
        with torch.no_grad(), torch.autocast(device, enabled=False) if has_autocast else nullcontext():
            return module.eval()(rows.clone())  # an in-place activation may come first
    finally:
        for part, training in modes.items():
            part.training = training


def _check_same(expected: np.ndarray, outputs: np.ndarray, eps: float) -> None:
    """Raise an error unless the outputs agree up to the rounding of a dtype with this `eps`."""
    # A third of the dtype's digits leaves room for depth, and for a GPU's reduced-precision products.
    tolerance = eps ** (1 / 3) * np.abs(expected).max(initial=0.0)
    if outputs.size != expected.size or not np.allclose(outputs.ravel(), expected.ravel(), 0, tolerance):
        raise ValueError("the module's outputs differ from what its layers compute: does a hook change them?")
