"""The penalties as differentiable functions of a module, on its own device and in its own dtype.

The names mean what they mean to `normnet.solve`, and the values are those of `normnet.norms`: a bias is a
weight on a constant input, and the output's bias is free.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from normnet.norms import norm_per_layer
from normnet.solver.penalties.penalty import PATHS, PRODUCT, SUM, Penalty
from normnet.torch.modules import Chain, ResidualMLP, chain_of


def penalty(module: nn.Module, name: str | Sequence[str] = "path", *, constraint: str = "each") -> Tensor:
    """The named penalty, to add to a loss. Gradients alone give no exact zeros; `proximal_step` does.

    With tanh, "connection" and "node" are the last layer's norm, and `proximal_step` constrains the others.

    >>> from normnet import PlainNetwork
    >>> from normnet.torch import to_module
    >>> module = to_module(PlainNetwork([[[3, -1], [-4, 0]], [[1, -4]]]))
    >>> [penalty(module, name).item() for name in ("path", "connection", "connection_sum", "node")]
    [20.0, 40.0, 13.0, 30.0]
    """
    chain, kind = resolve(module, name, constraint)
    return value(kind, chain, sizes(matrices(chain), kind.grouped))


def path_norm(module: nn.Module) -> Tensor:
    """The sum over all paths of the product of their absolute weights."""
    return penalty(module, "path")


def weighted_path_norm(module: nn.Module) -> Tensor:
    """The path norm with a factor of 3 for every activation that a path passes."""
    return penalty(module, "weighted_path")


def layer_norms(module: nn.Module, norm: str | Sequence[str] = "connection") -> Tensor:
    """Each linear layer's "connection" (l1) or "node" (columns' 2-norms) norm."""
    chain = chain_of(module)
    grouped = [name == "node" for name in norm_per_layer(norm, len(chain.layers))]
    return torch.stack([size.sum() for size in sizes(matrices(chain), grouped)])


def resolve(module: nn.Module, name: str | Sequence[str], constraint: str) -> tuple[Chain, Penalty]:
    """The module's layers, and the core's definition of the named penalty for them."""
    chain = chain_of(module)
    architecture = "residual" if isinstance(module, ResidualMLP) else "plain"
    kind = Penalty.named(name, len(chain.layers), architecture, chain.activation, constraint)
    # The solver swaps the sum for its value after balancing the layers, but nobody balances a module's.
    return chain, Penalty(SUM, kind.grouped) if name == "connection_sum" else kind


def penalised(chain: Chain) -> list[list[Tensor]]:
    """For each layer, its weight and then its bias, unless that is absent or is the intercept."""
    inner = [[x.weight] if x.bias is None else [x.weight, x.bias] for x in chain.layers[:-1]]
    return [*inner, [chain.layers[-1].weight]]


def matrices(chain: Chain) -> list[Tensor]:
    """Each layer's weight, with its penalised bias as one more column."""
    return [torch.column_stack(tensors) for tensors in penalised(chain)]


def sizes(layers: Sequence[Tensor], grouped: Sequence[bool]) -> list[Tensor]:
    """What a penalty sees of each matrix: its columns' 2-norms if grouped, else its absolute entries."""
    return [
        torch.linalg.vector_norm(matrix, dim=0) if is_grouped else matrix.abs()
        for matrix, is_grouped in zip(layers, grouped, strict=True)
    ]


def value(kind: Penalty, chain: Chain, layer_sizes: Sequence[Tensor]) -> Tensor:
    """The penalty as a smooth function of the `sizes`, so that its slopes exist at zero too."""
    if kind.form == PATHS:
        return _path_sum(chain, layer_sizes, kind.gain)
    norms = torch.stack([size.sum() for size in layer_sizes])
    return kind.scale * (
        norms.prod() if kind.form == PRODUCT else norms.sum() if kind.form == SUM else norms[-1]
    )


def _path_sum(chain: Chain, absolute: Sequence[Tensor], gain: float) -> Tensor:
    masses = [absolute[0].new_ones(chain.layers[0].weight.shape[1])]
    for layer, matrix in zip(chain.layers, absolute, strict=True):
        # Not a matrix product, which autocast would narrow to half precision.
        mass = (matrix * nn.functional.pad(masses[-1], (0, matrix.shape[1] - len(masses[-1])), value=1)).sum(
            1
        )
        mass = gain * mass if layer.activated else mass
        masses.append(mass + masses[-2] if layer.skip else mass)
    return masses[-1].sum()
