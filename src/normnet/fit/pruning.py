"""Make a network in training smaller. A weight that was removed stays zero."""

import numpy as np

from normnet.network import ACTIVATIONS, activation_of, is_homogeneous
from normnet.solver.trainer import Trainer

_SAMPLE = 512  # rows that the effect of pruning is measured on
_PARALLEL = 0.99  # the cosine above which two units do the same job


def path_masses(trainer: Trainer) -> np.ndarray:
    """The path mass through each parameter; infinite for those that must stay."""
    return _protected(trainer, np.abs(trainer.state.theta) * trainer.path_slopes())


def saliencies(trainer: Trainer) -> np.ndarray:
    """For each parameter, a number in proportion to the rise in loss if it alone were zero.

    Adam's mean squared gradient is the loss's curvature times the noise's variance, over the batch size.
    """
    return _protected(trainer, np.square(trainer.state.theta) * trainer.state.square)


def drop_least_salient(trainer: Trainer, allowed: float) -> None:
    """Drop as many of the least salient weights as move the scores little, by bisection on a sample.

    The move may cost the share `allowed` of the loss or of the network's gain, whichever is smaller. A
    constant move is free, since the intercept takes it up.
    """
    problem, theta = trainer.problem, trainer.state.theta
    rows, sizes = problem.order[:_SAMPLE], saliencies(trainer)
    order = np.flatnonzero((theta != 0) & np.isfinite(sizes))
    order = order[np.argsort(sizes[order])]
    y, before, whole = problem.targets[rows], trainer.scores(rows), theta.copy()
    curvature = problem.family.derivatives(y, before)[1] * problem.unit_weights[rows, None] + 1e-12

    def cost(move: np.ndarray) -> tuple[float, np.ndarray]:
        shift = np.average(move, axis=0, weights=curvature)
        return float(np.sum(curvature * np.square(move - shift)) / (2 * len(rows))), shift

    gain = cost(before if problem.offsets is None else before - problem.offsets[rows])[0]
    budget = allowed * min(gain, float(problem.family.loss(y, before).mean()))
    low, high, shift = 0, len(order) + 1, np.zeros(before.shape[1])
    while high - low > 1 + (len(order) - low) // 20:
        middle = (low + high) // 2
        theta[order[low:middle]] = 0
        found = cost(trainer.scores(rows) - before)
        if found[0] <= budget:
            low, shift = middle, found[1]
        else:
            theta[order[low:middle]], high = whole[order[low:middle]], middle
    trainer.blocks(theta)[-1][0] -= shift
    drop(trainer)


def _protected(trainer: Trainer, sizes: np.ndarray) -> np.ndarray:
    """The sizes, with the intercept's infinite and each forced input's main weight as large as any."""
    blocks, forced = trainer.blocks(sizes), 1 + np.flatnonzero(trainer.problem.factor == 0)
    if blocks[0].size:
        blocks[0][forced, blocks[0][forced].argmax(axis=1)] = sizes.max()
    blocks[-1][0] = np.inf
    return sizes


def drop(trainer: Trainer, parameters: np.ndarray | None = None) -> None:
    """Set these to zero, freeze every zero, and remove what that leaves dead."""
    state = trainer.state
    if parameters is not None:
        state.theta[parameters] = 0
    if trainer.shape.architecture == "plain":
        _fold_constants(trainer)
    frozen = state.theta == 0
    trainer.blocks(frozen)[-1][0] = False
    state.rate_scale[frozen] = 0
    trainer.compact()


def _fold_constants(trainer: Trainer) -> None:
    """Move each unit that only its bias feeds into the next layer's bias, where that layer has one."""
    blocks, scales, shape = (
        trainer.blocks(trainer.state.theta),
        trainer.blocks(trainer.state.rate_scale),
        trainer.shape,
    )
    for k in range(len(blocks) - 1):
        constant = ~blocks[k][1:].any(axis=0) & (blocks[k][0] != 0)
        if constant.any() and (shape.penalty.has_hidden_biases or k == len(blocks) - 2):
            values = ACTIVATIONS[activation_of(shape.activation, k)](blocks[k][0, constant])
            blocks[k + 1][0] += values @ blocks[k + 1][1:][constant]
            blocks[k][0, constant], scales[k + 1][0] = 0, scales[k + 1].max()


def merge_parallel_units(trainer: Trainer) -> None:
    """Merge units that compute nearly the same. The path norm lets one job spread over many light units."""
    if (
        trainer.shape.architecture != "plain"
        or not is_homogeneous(trainer.shape.activation)
        or trainer.state.sign.any()
    ):
        return
    blocks, scales = trainer.blocks(trainer.state.theta), trainer.blocks(trainer.state.rate_scale)
    for k in range(len(blocks) - 1):
        # In units of its learning rate, each input counts alike whatever its scale.
        incoming = blocks[k] / np.maximum(scales[k].max(axis=1, keepdims=True, initial=0), 1e-30)
        outgoing, scale = blocks[k + 1][1:], scales[k + 1][1:]
        lengths = np.linalg.norm(incoming, axis=0)
        products = incoming.T @ incoming
        free = lengths > 0
        for unit in np.argsort(-lengths * np.abs(outgoing).sum(axis=1)):
            alike = free & (products[unit] > _PARALLEL * lengths[unit] * lengths)
            if free[unit] and alike.sum() > 1:
                merged = products[unit, alike] @ outgoing[alike] / products[unit, unit]
                scale[unit], outgoing[alike] = scale[alike].max(axis=0), 0
                outgoing[unit] = merged
                free &= ~alike
    drop(trainer)
