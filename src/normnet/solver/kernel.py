"""The compiled entry point of training: proximal Adam steps on a loss plus a penalty, or any part of one."""

import math
from typing import NamedTuple

import numpy as np

from normnet.network.packed import FAN_OUT
from normnet.solver.backprop import backward, forward
from normnet.solver.batch import Batch
from normnet.solver.compiled import entry, inner
from normnet.solver.first_layer import build_tables, collect_tables, gather
from normnet.solver.losses import Loss, differentiate
from normnet.solver.penalties import Terms, add_ridge, linearise, shrink
from normnet.solver.rows import Rows

BETA_1, BETA_2 = 0.9, 0.99  # Adam's decay rates
REFRESH = 4  # steps between linearisations; at 16, selection starts to fail
_FLOOR = 1e-20  # keeps the moments off denormal numbers, which are slow

# What a step does. SAMPLE draws one minibatch, where otherwise it passes over all the sample's rows.
SAMPLE, FORWARD, GRADIENT, LINEARISE, ADAM, SHRINK, PROJECT = (1 << bit for bit in range(7))


class State(NamedTuple):
    """Vectors in the order of `network.packed`."""

    theta: np.ndarray
    rate_scale: np.ndarray  # multiplies the learning rate; 0 freezes a parameter
    mean: np.ndarray  # the direction of descent: Adam's first moment
    square: np.ndarray
    grad: np.ndarray
    step: np.ndarray
    slope: np.ndarray
    sign: np.ndarray  # PROJECT keeps sign * theta at 0 or above


class Sample(NamedTuple):
    """The rows to work on."""

    order: np.ndarray  # their numbers; SAMPLE shuffles it in place
    weights: np.ndarray  # by row number, with mean 1 over `order`
    targets: np.ndarray  # by row number, (n, outputs)
    offsets: np.ndarray  # like `targets`, and added to the outputs; or empty
    random_state: np.ndarray  # the generator's state, and the place in `order`
    scores: np.ndarray  # where FORWARD writes the outputs plus offsets, in the order of `order`; or empty


@entry
def run(
    tasks: int,
    rates: np.ndarray,
    state: State,
    table: np.ndarray,
    activation: np.ndarray,
    loss: Loss,
    terms: Terms,
    rows: Rows,
    sample: Sample,
    batch: Batch,
) -> float:
    """Take one step per learning rate in `rates`. Returns the penalty when it was last linearised."""
    theta, width, penalty = state.theta, table[0, FAN_OUT], 0.0
    for t in range(len(rates)):
        if tasks & (FORWARD | GRADIENT):
            build_tables(rows, theta, width, batch)
            for start in range(0, 1 if tasks & SAMPLE else len(sample.order), len(batch.rows)):
                _next_rows(sample, batch, start, tasks & SAMPLE != 0)
                if not len(rows.indptr):
                    gather(rows, batch)
                if tasks & FORWARD:
                    forward(theta, table, activation, rows, batch)
                _score(loss, sample, batch, start, tasks & GRADIENT != 0)
                if tasks & GRADIENT:
                    backward(theta, table, activation, rows, batch, state.grad, start > 0)
            if tasks & GRADIENT:
                collect_tables(rows, width, batch, state.grad)
        if tasks & LINEARISE and t % REFRESH == 0:
            penalty = linearise(theta, table, terms, state.slope)
        if tasks & ADAM:
            if terms.ridge > 0:
                add_ridge(theta, table, terms, state.grad)
            for i in range(len(terms.linear)):
                state.grad[i] += terms.linear[i]
            _adam(state, rates[t])
        if tasks & SHRINK:
            shrink(theta, table, terms, state.mean, state.step, state.slope)
        if tasks & PROJECT:
            for i in range(len(theta)):
                theta[i] = theta[i] if theta[i] * state.sign[i] >= 0 else theta.dtype.type(0)
    return penalty


@inner
def _next_rows(sample: Sample, batch: Batch, start: int, at_random: bool) -> None:
    """Choose the next rows of a running shuffle, or those from `start` on, padded with rows of weight 0."""
    order, size, n = sample.order, len(batch.rows), len(sample.order)
    bits, place = np.uint64(sample.random_state[0]), sample.random_state[1]
    share = 1.0 / (size if at_random else n)
    for i in range(size):
        if at_random:
            bits = bits * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)  # Knuth's LCG
            other = place + np.int64(((bits >> np.uint64(32)) * np.uint64(n - place)) >> np.uint64(32))
            row = order[other]
            order[other], order[place] = order[place], row
            place = place + 1 if place + 1 < n else 0
        else:
            row = order[min(start + i, n - 1)]
        batch.rows[i] = row
        batch.weights[i] = share * sample.weights[row] if at_random or start + i < n else 0.0
    sample.random_state[0], sample.random_state[1] = np.int64(bits), place


@inner
def _score(loss: Loss, sample: Sample, batch: Batch, start: int, with_deltas: bool) -> None:
    """Add the offsets to the outputs, record them, and set their deltas."""
    for i in range(len(batch.rows)):
        row, at = batch.rows[i], batch.start[-1] + i * batch.stride[-1]
        z = batch.units[at:]
        for j in range(sample.offsets.shape[1]):
            z[j] += sample.offsets[row, j]
        if start + i < len(sample.scores):
            for j in range(sample.scores.shape[1]):
                sample.scores[start + i, j] = z[j]
        if with_deltas:
            differentiate(loss, z, sample.targets[row], batch.weights[i], batch.deltas[at:])


@inner
def _adam(state: State, rate: float) -> None:
    real = state.theta.dtype.type
    fresh, fresh_square, floor, speed = real(1 - BETA_1), real(1 - BETA_2), real(_FLOOR), real(rate)
    grad, mean, square, step, scale = state.grad, state.mean, state.square, state.step, state.rate_scale
    for i in range(len(grad)):
        moved = mean[i] + fresh * (grad[i] - mean[i])
        mean[i] = real(0) if abs(moved) < floor else moved
        square[i] += fresh_square * (grad[i] * grad[i] + floor - square[i])
        step[i] = speed * scale[i] / math.sqrt(square[i])
