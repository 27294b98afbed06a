"""The penalties as differentiable functions of a module, on its own device and in its own dtype.

The names mean what they mean to `normnet.solve`, and the values are those of `normnet.norms`: a bias is a
weight on a constant input, and the output's bias is free.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from normnet.network.chain import path_masses
from normnet.norms import norm_per_layer
from normnet.solver.penalties.penalty import COMPLEXITIES, PATHS, PRODUCT, SUM, Penalty
from normnet.torch.modules import Chain, ModuleOps, ResidualMLP, chain_of


def penalty(module: nn.Module, name: str | Sequence[str] = "path", *, constraint: str = "each") -> Tensor:
    """Return a named penalty of a module, to add to a loss.

    Gradients alone give no exact zeros, but `proximal_step` does. With tanh, "connection" and "node" are the
    last layer's norm, and `proximal_step` constrains the other layers.

    Parameters
    ----------
    module : torch.nn.Module
        A `ResidualMLP`, an `nn.Linear`, or an `nn.Sequential` of linear layers and activations.
    name : str or sequence of str, default "path"
        "path", "weighted_path", "connection", "connection_product", "connection_sum" or "node"; or a list
        with "connection" or "node" for each linear layer. docs/torch.md defines them.
    constraint : {"each", "sum"}, default "each"
        For "connection" and "node", whether each inner layer's norm is at most 1, or their sum is.

    Returns
    -------
    Tensor
        A differentiable scalar.

    Examples
    --------
    >>> from normnet import PlainNetwork
    >>> from normnet.torch import to_module
    >>> module = to_module(PlainNetwork([[[3, -1], [-4, 0]], [[1, -4]]]))
    >>> [penalty(module, name).item() for name in ("path", "connection", "connection_sum", "node")]
    [20.0, 40.0, 13.0, 30.0]
    """
    chain, kind = resolve(module, name, constraint)
    return value(kind, chain, sizes(matrices(chain), kind.grouped))


def path_norm(module: nn.Module) -> Tensor:
    """Return the sum over all of a module's paths of the product of their absolute weights.

    Parameters
    ----------
    module : torch.nn.Module
        A `ResidualMLP`, an `nn.Linear`, or an `nn.Sequential` of linear layers and activations.

    Returns
    -------
    Tensor
        A differentiable scalar.

    Examples
    --------
    >>> from normnet import PlainNetwork
    >>> from normnet.torch import to_module
    >>> module = to_module(PlainNetwork([[[3, -1], [-4, 0]], [[1, -4]]]))
    >>> path_norm(module).item()
    20.0
    """
    return penalty(module, "path")


def weighted_path_norm(module: nn.Module) -> Tensor:
    """Return a module's path norm with a factor of 3 for every activation that a path passes.

    Parameters
    ----------
    module : torch.nn.Module
        A `ResidualMLP`, an `nn.Linear`, or an `nn.Sequential` of linear layers and activations.

    Returns
    -------
    Tensor
        A differentiable scalar.

    Examples
    --------
    >>> from normnet import PlainNetwork
    >>> from normnet.torch import to_module
    >>> module = to_module(PlainNetwork([[[3, -1], [-4, 0]], [[1, -4]]]))
    >>> weighted_path_norm(module).item()
    60.0
    """
    return penalty(module, "weighted_path")


def layer_norms(module: nn.Module, norm: str | Sequence[str] = "connection") -> Tensor:
    """Return the norm of each of a module's linear layers.

    Parameters
    ----------
    module : torch.nn.Module
        A `ResidualMLP`, an `nn.Linear`, or an `nn.Sequential` of linear layers and activations.
    norm : {"connection", "node"} or sequence of them, default "connection"
        The l1 norm or the sum of the columns' 2-norms, for all layers or for each.

    Returns
    -------
    Tensor of shape (n_layers,)
        The differentiable norms.

    Examples
    --------
    >>> from normnet import PlainNetwork
    >>> from normnet.torch import to_module
    >>> module = to_module(PlainNetwork([[[3, -1], [-4, 0]], [[1, -4]]]))
    >>> layer_norms(module).tolist()
    [8.0, 5.0]
    """
    chain = chain_of(module)
    grouped = [name == "node" for name in norm_per_layer(norm, len(chain.layers))]
    return torch.stack([size.sum() for size in sizes(matrices(chain), grouped)])


def resolve(module: nn.Module, name: str | Sequence[str], constraint: str) -> tuple[Chain, Penalty]:
    """Return the module's layers, and the solver's definition of the named penalty for them."""
    chain = chain_of(module)
    architecture = "residual" if isinstance(module, ResidualMLP) else "plain"
    kind = Penalty.named(name, len(chain.layers), architecture, chain.activation, constraint)
    if kind.form in COMPLEXITIES:
        raise ValueError(f"normnet.torch does not have penalty {name!r}; `solve` and the estimators do")
    # The solver uses the sum's value at balanced layers. A module is unbalanced, so it takes the plain sum.
    return chain, Penalty(SUM, kind.grouped) if name == "connection_sum" else kind


def penalised(chain: Chain) -> list[list[Tensor]]:
    """Return each layer's penalised tensors: its weight, and its bias unless that is the intercept."""
    inner = [[x.weight] if x.bias is None else [x.weight, x.bias] for x in chain.layers[:-1]]
    return [*inner, [chain.layers[-1].weight]]


def matrices(chain: Chain) -> list[Tensor]:
    """Return each layer's weight, with its penalised bias as one more column."""
    return [torch.column_stack(tensors) for tensors in penalised(chain)]


def sizes(layers: Sequence[Tensor], grouped: Sequence[bool]) -> list[Tensor]:
    """Return each matrix's column 2-norms if it is grouped, and otherwise its absolute entries."""
    return [
        torch.linalg.vector_norm(matrix, dim=0) if is_grouped else matrix.abs()
        for matrix, is_grouped in zip(layers, grouped, strict=True)
    ]


def value(kind: Penalty, chain: Chain, layer_sizes: Sequence[Tensor]) -> Tensor:
    """Return the penalty from the `sizes`. It is smooth in them, so its gradient exists at zero too."""
    if kind.form == PATHS:
        return _path_norm(chain, layer_sizes, kind.gain)
    norms = torch.stack([size.sum() for size in layer_sizes])
    if kind.form == PRODUCT:
        return kind.scale * norms.prod()
    if kind.form == SUM:
        return kind.scale * norms.sum()
    return kind.scale * norms[-1]


class _MassOps(ModuleOps):
    """The back end for a vector of path masses."""

    def linear(self, x: Tensor, weight: Any, bias: Any) -> Tensor:
        return (weight * x).sum(1) + bias  # not a matrix product, which autocast would run in half precision


def _path_norm(chain: Chain, absolute: Sequence[Tensor], gain: float) -> Tensor:
    """Return the path norm from the absolute matrices, with a factor of `gain` for each activation."""
    layers: list[Any] = []
    for layer, matrix in zip(chain.layers, absolute, strict=True):
        n_inputs = layer.weight.shape[1]  # a penalised bias is one more column
        layers.append(layer._replace(weight=matrix[:, :n_inputs], bias=matrix[:, n_inputs:].sum(1)))
    sources = absolute[0].new_ones(chain.layers[0].weight.shape[1])
    return path_masses(_MassOps(), layers, gain, sources)[-1].sum()
