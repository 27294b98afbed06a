"""Make a network in training smaller. A weight that was removed stays zero."""

import numpy as np

from normnet.network import ACTIVATIONS
from normnet.solver.trainer import Trainer

_PARALLEL = 0.99  # the cosine above which two units do the same job


def carried(trainer: Trainer) -> np.ndarray:
    """The path mass through each parameter; infinite for the intercept, which must stay."""
    mass = np.abs(trainer.state.theta) * trainer.path_slopes()
    blocks, forced = trainer.blocks(mass), 1 + np.flatnonzero(trainer.problem.factor == 0)
    if blocks[0].size:  # a forced input keeps its main path to the last
        blocks[0][forced, blocks[0][forced].argmax(axis=1)] = mass.max()
    blocks[-1][0] = np.inf
    return mass


def drop(trainer: Trainer, parameters: np.ndarray | None = None) -> None:
    """Set these to zero, freeze every zero, and remove what that leaves dead."""
    state = trainer.state
    if parameters is not None:
        state.theta[parameters] = 0
    if trainer.shape.architecture == "plain":
        _fold_constants(trainer)
    frozen = state.theta == 0
    trainer.blocks(frozen)[-1][0] = False
    state.pace[frozen] = 0
    trainer.compact()


def _fold_constants(trainer: Trainer) -> None:
    """A unit that only its bias feeds is a part of the next layer's bias, where that layer has one."""
    blocks, paces, shape = (
        trainer.blocks(trainer.state.theta),
        trainer.blocks(trainer.state.pace),
        trainer.shape,
    )
    for k in range(len(blocks) - 1):
        constant = ~blocks[k][1:].any(axis=0) & (blocks[k][0] != 0)
        if constant.any() and (shape.penalty.has_hidden_biases or k == len(blocks) - 2):
            values = ACTIVATIONS[shape.activation](blocks[k][0, constant])
            blocks[k + 1][0] += values @ blocks[k + 1][1:][constant]
            blocks[k][0, constant], paces[k + 1][0] = 0, paces[k + 1].max()


def merge_parallel_units(trainer: Trainer) -> None:
    """The path norm lets one job spread over many light units, which pruning would then drop together."""
    if trainer.shape.architecture != "plain" or trainer.shape.activation == "tanh":
        return
    blocks, paces = trainer.blocks(trainer.state.theta), trainer.blocks(trainer.state.pace)
    for k in range(len(blocks) - 1):
        # In units of its learning rate, each input counts alike whatever its scale.
        incoming = blocks[k] / np.maximum(paces[k].max(axis=1, keepdims=True, initial=0), 1e-30)
        outgoing, pace = blocks[k + 1][1:], paces[k + 1][1:]
        lengths = np.linalg.norm(incoming, axis=0)
        products = incoming.T @ incoming
        free = lengths > 0
        for unit in np.argsort(-lengths * np.abs(outgoing).sum(axis=1)):
            alike = free & (products[unit] > _PARALLEL * lengths[unit] * lengths)
            if free[unit] and alike.sum() > 1:
                merged = products[unit, alike] @ outgoing[alike] / products[unit, unit]
                pace[unit], outgoing[alike] = pace[alike].max(axis=0), 0
                outgoing[unit] = merged
                free &= ~alike
    drop(trainer)
