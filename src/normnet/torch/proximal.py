"""The proximal step that turns a penalty into exact zeros."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from normnet.solver.penalties.penalty import BALLS, JOINT_BALL
from normnet.torch.penalties import matrices, penalised, resolve, sizes, value
from normnet.torch.steps import step_sizes, wide

_GROUP_ITERATIONS = 10  # a fixed count, so that a GPU never waits for the host; the convergence is quadratic
_BALL_ITERATIONS = 100


class _Block(NamedTuple):
    """A layer's penalised weights and their step sizes, with a column for each group that leaves together."""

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
    """Call it right after `optimizer.step()` to minimise your loss + alpha * penalty, with exact zeros.

    Do not add the penalty to the loss as well. Each weight, or each node's outgoing weights, shrinks by
    the optimiser's own step size times the penalty's slope. It knows SGD, Adam, AdamW, RMSprop and Adagrad.
    """
    if not 0 <= alpha < math.inf:
        raise ValueError(f"alpha must be a finite number, at least 0, not {alpha!r}")
    chain, kind = resolve(module, penalty, constraint)
    parameters, layers = penalised(chain), [wide(matrix) for matrix in matrices(chain)]
    steps = _steps(parameters, optimizer)
    blocks = [
        _Block(matrix, step) if grouped else _Block(matrix.reshape(1, -1), step.reshape(1, -1))
        for matrix, step, grouped in zip(layers, steps, kind.grouped, strict=True)
    ]
    with torch.enable_grad():
        leaves = [size.requires_grad_() for size in sizes(layers, kind.grouped)]
        slopes = torch.autograd.grad(alpha * value(kind, chain, leaves), leaves, materialize_grads=True)
    prices = [slope.reshape(1, -1) for slope in slopes]
    if kind.form == BALLS:
        prices[:-1] = [_multiplier([block]) for block in blocks[:-1]]
    elif kind.form == JOINT_BALL:
        prices[:-1] = [_multiplier(blocks[:-1])] * len(blocks[:-1])
    for (weight, *bias), matrix, block, price in zip(parameters, layers, blocks, prices, strict=True):
        shrunk = _shrink(block, price).reshape(matrix.shape)
        weight.copy_(shrunk[:, : weight.shape[1]])
        if bias:
            bias[0].copy_(shrunk[:, -1])


def _steps(parameters: list[list[Tensor]], optimizer: torch.optim.Optimizer) -> list[Tensor]:
    """A step size for each entry of each layer's matrix: 0 where the optimiser does not move it."""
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
        torch.column_stack([torch.zeros_like(wide(x)) + known.get(x, 0.0) for x in layer])
        for layer in parameters
    ]


def _shrink(block: _Block, price: Tensor) -> Tensor:
    """For each column z, the w that minimises sum_i (w_i - z_i)^2 / (2 step_i) + price * |w|_2.

    That is w_i = z_i t / (t + cut_i), where t = |w|_2 solves |z / (t + cut)|_2 = 1, or is 0 if none does.
    """
    z, cut = block.weights, block.steps * price
    if len(z) <= 1:
        return z - z.clamp(-cut, cut)
    tiny = torch.finfo(z.dtype).tiny
    t = (z.abs() - cut).amax(dim=0).clamp(min=0)  # below the root, from where Newton's method only rises
    for _ in range(_GROUP_ITERATIONS):
        room = (t + cut).clamp(min=tiny)
        squares = (z / room) ** 2
        total = squares.sum(dim=0)
        t = t + ((total.sqrt() - 1) * total / (squares / room).sum(dim=0).clamp(min=tiny)).clamp(min=0)
    return z * torch.where(cut > 0, t / (t + cut), 1.0)


def _multiplier(blocks: list[_Block]) -> Tensor:
    """The least price at which the blocks' norms sum to at most 1.

    That sum is convex and falling in the price, so Newton's method rises to the answer.
    """
    price = blocks[0].weights.new_zeros(())
    for _ in range(_BALL_ITERATIONS):
        norm, rate = map(sum, zip(*(_norm_and_rate(block, price) for block in blocks), strict=True))
        if not (norm > 1 + 8 * torch.finfo(price.dtype).eps and rate > 0):
            break
        higher = price + (norm - 1) / rate
        if higher == price:
            break
        price = higher
    return price


def _norm_and_rate(block: _Block, price: Tensor) -> tuple[Tensor, Tensor]:
    """The norm after `_shrink`, and how fast it falls with the price, by implicit differentiation."""
    shrunk = _shrink(block, price)
    lengths = torch.linalg.vector_norm(shrunk, dim=0)
    alive = lengths > 0
    steps = block.steps[:, alive]
    shares = (shrunk[:, alive] / lengths[alive]) ** 2 * lengths[alive] / (lengths[alive] + steps * price)
    return lengths.sum(), ((shares * steps).sum(dim=0) / shares.sum(dim=0)).sum()
