"""The proximal step that turns a penalty into exact zeros."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from normnet.solver.penalties.penalty import BALLS, JOINT_BALL
from normnet.torch.penalties import matrices, penalised, resolve, sizes, value
from normnet.torch.steps import step_sizes, upcast

_GROUP_ITERATIONS = 10  # a fixed count, so that a GPU never waits for the host; the convergence is quadratic
_BALL_ITERATIONS = 100


class _Block(NamedTuple):
    """A layer's penalised weights and their step sizes. Each column is a group that shrinks as one."""

    weights: Tensor
    steps: Tensor


@torch.no_grad()
def proximal_step(
    module: nn.Module,
    optimizer: torch.optim.Optimizer,
    alpha: float,
    penalty: str | Sequence[str] = "path",
    *,
    constraint: str = "each",
) -> None:
    """Shrink a module's weights in place, so that training minimises your loss + alpha * penalty.

    Call it right after `optimizer.step()`, and do not add the penalty to the loss as well. Each weight, or
    each node's outgoing weights, moves towards zero by the optimiser's own step size times `alpha` times the
    penalty's gradient, and stops at exactly zero.

    Parameters
    ----------
    module : torch.nn.Module
        A `ResidualMLP`, an `nn.Linear`, or an `nn.Sequential` of linear layers and activations.
    optimizer : torch.optim.Optimizer
        The SGD, Adam, AdamW, RMSprop or Adagrad optimiser that has just stepped.
    alpha : float
        The strength of the penalty.
    penalty : str or sequence of str, default "path"
        "path", "weighted_path", "connection", "connection_product", "connection_sum" or "node"; or a list
        with "connection" or "node" for each linear layer. docs/torch.md defines them.
    constraint : {"each", "sum"}, default "each"
        For "connection" and "node", whether each inner layer's norm is at most 1, or their sum is.

    Examples
    --------
    >>> _ = torch.manual_seed(0)
    >>> module, X = nn.Linear(2, 1), torch.randn(200, 2)
    >>> optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
    >>> for _ in range(100):
    ...     optimizer.zero_grad()
    ...     nn.functional.mse_loss(module(X), X[:, :1]).backward()
    ...     optimizer.step()
    ...     proximal_step(module, optimizer, alpha=0.1)
    >>> (module.weight != 0).tolist()
    [[True, False]]
    """
    if not 0 <= alpha < math.inf:
        raise ValueError(f"alpha must be a finite number, at least 0, not {alpha!r}")
    chain, kind = resolve(module, penalty, constraint)
    parameters, layers = penalised(chain), [upcast(matrix) for matrix in matrices(chain)]
    steps = _steps(parameters, optimizer)
    blocks = [
        _Block(matrix, step) if grouped else _Block(matrix.reshape(1, -1), step.reshape(1, -1))
        for matrix, step, grouped in zip(layers, steps, kind.grouped, strict=True)
    ]
    with torch.enable_grad():
        magnitudes = [size.requires_grad_() for size in sizes(layers, kind.grouped)]
        gradients = torch.autograd.grad(
            alpha * value(kind, chain, magnitudes), magnitudes, materialize_grads=True
        )
    strengths = [gradient.reshape(1, -1) for gradient in gradients]
    if kind.form == BALLS:
        strengths[:-1] = [_multiplier([block]) for block in blocks[:-1]]
    elif kind.form == JOINT_BALL:
        strengths[:-1] = [_multiplier(blocks[:-1])] * len(blocks[:-1])
    for (weight, *bias), matrix, block, strength in zip(parameters, layers, blocks, strengths, strict=True):
        shrunk = _shrink(block, strength).reshape(matrix.shape)
        weight.copy_(shrunk[:, : weight.shape[1]])
        if bias:
            bias[0].copy_(shrunk[:, -1])


def _steps(parameters: list[list[Tensor]], optimizer: torch.optim.Optimizer) -> list[Tensor]:
    """Return a step size for each entry of each layer's matrix, or 0 where the optimiser does not move it."""
    tensors = [tensor for layer in parameters for tensor in layer]
    if not all(isinstance(tensor, nn.Parameter) for tensor in tensors) or len(set(tensors)) < len(tensors):
        raise ValueError(
            "a proximal step needs linear layers and activations in turn, a linear layer first and last, "
            "and each weight a parameter of its own: not shared, pruned or parametrised"
        )
    known = step_sizes(optimizer)
    if known.keys().isdisjoint(tensors):
        raise ValueError("the optimiser has moved none of this module's weights: call optimizer.step() first")
    return [
        torch.column_stack([torch.zeros_like(upcast(x)) + known.get(x, 0.0) for x in layer])
        for layer in parameters
    ]


def _shrink(block: _Block, strength: Tensor) -> Tensor:
    """Return, for each column z, the w that minimises sum_i (w_i - z_i)^2 / (2 step_i) + strength * |w|_2.

    With threshold = step * strength, that is w = z t / (t + threshold), where t = |w|_2 solves
    |z / (t + threshold)|_2 = 1, or is 0 if no t does.
    """
    z, threshold = block.weights, block.steps * strength
    if len(z) <= 1:
        return z - z.clamp(-threshold, threshold)
    tiny = torch.finfo(z.dtype).tiny
    # Start below the root, from where Newton's method only rises.
    t = (z.abs() - threshold).amax(dim=0).clamp(min=0)
    for _ in range(_GROUP_ITERATIONS):
        denominator = (t + threshold).clamp(min=tiny)
        squares = (z / denominator) ** 2
        total = squares.sum(dim=0)
        t = t + ((total.sqrt() - 1) * total / (squares / denominator).sum(dim=0).clamp(min=tiny)).clamp(min=0)
    return z * torch.where(threshold > 0, t / (t + threshold), 1.0)


def _multiplier(blocks: list[_Block]) -> Tensor:
    """Return the Lagrange multiplier: the least strength at which the shrunk norms sum to at most 1.

    That sum is convex and decreasing in the strength, so Newton's method converges from below.
    """
    strength = blocks[0].weights.new_zeros(())
    for _ in range(_BALL_ITERATIONS):
        norm, rate = map(sum, zip(*(_norm_and_rate(block, strength) for block in blocks), strict=True))
        if not (norm > 1 + 8 * torch.finfo(strength.dtype).eps and rate > 0):
            break
        higher = strength + (norm - 1) / rate
        if higher == strength:
            break
        strength = higher
    return strength


def _norm_and_rate(block: _Block, strength: Tensor) -> tuple[Tensor, Tensor]:
    """Return the norm after `_shrink`, and minus its derivative in the strength."""
    shrunk = _shrink(block, strength)
    lengths = torch.linalg.vector_norm(shrunk, dim=0)
    alive = lengths > 0
    steps = block.steps[:, alive]
    shares = (shrunk[:, alive] / lengths[alive]) ** 2 * lengths[alive] / (lengths[alive] + steps * strength)
    return lengths.sum(), ((shares * steps).sum(dim=0) / shares.sum(dim=0)).sum()
