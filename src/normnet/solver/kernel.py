"""The one compiled entry point: proximal Adam steps on a loss plus a penalty, or any part of one."""

import math
from typing import NamedTuple

import numpy as np

from normnet.network.packed import FAN_OUT, OUT
from normnet.solver.backprop import Batch, backward, forward
from normnet.solver.compiled import entry, inner
from normnet.solver.losses import Loss, differentiate
from normnet.solver.penalties import Terms, add_ridge, linearise, shrink
from normnet.solver.rows import Rows

MOMENTUM, MEMORY = 0.9, 0.99  # Adam's decay rates
_REFRESH = 4  # steps between linearisations; at 16, selection starts to fail
_FLOOR = 1e-20  # keeps the moments off denormal numbers, which are slow

# What a step does. SAMPLE draws one minibatch, where otherwise it passes over all the sample's rows.
SAMPLE, MEASURE, GRADIENT, LINEARISE, ADAM, SHRINK = (1 << bit for bit in range(6))


class State(NamedTuple):
    """Vectors in the order of `network.packed`."""

    theta: np.ndarray
    pace: np.ndarray  # multiplies the learning rate; 0 freezes a parameter
    mean: np.ndarray  # the direction of descent: Adam's first moment
    square: np.ndarray
    grad: np.ndarray
    step: np.ndarray
    slope: np.ndarray


class Sample(NamedTuple):
    """The rows to work on."""

    order: np.ndarray  # their numbers; SAMPLE shuffles it in place
    weights: np.ndarray  # by row number, with mean 1 over `order`
    targets: np.ndarray  # by row number, (n, outputs)
    dice: np.ndarray  # the random state, and the place in `order`
    record: np.ndarray  # where MEASURE writes each row's loss, outputs and loss derivatives; may be empty


@entry
def run(
    tasks: int,
    rates: np.ndarray,
    state: State,
    table: np.ndarray,
    activation: int,
    loss: Loss,
    terms: Terms,
    rows: Rows,
    sample: Sample,
    batch: Batch,
) -> tuple[float, float]:
    """One step per rate. Returns the last mean loss that was measured, and the last penalty."""
    theta, size, n = state.theta, len(batch.rows), len(sample.order)
    mean_loss, penalty = 0.0, 0.0
    for t in range(len(rates)):
        if tasks & (MEASURE | GRADIENT):
            mean_loss = 0.0
            for start in range(0, 1 if tasks & SAMPLE else n, size):
                _load(sample, batch, start, tasks & SAMPLE != 0)
                forward(theta, table, activation, rows, batch)
                mean_loss += _score(table, loss, sample, batch, start, tasks & MEASURE != 0)
                if tasks & GRADIENT:
                    backward(theta, table, activation, rows, batch, state.grad, start > 0)
        if tasks & LINEARISE and t % _REFRESH == 0:
            penalty = linearise(theta, table, terms, state.slope)
        if tasks & ADAM:
            if terms.ridge > 0:
                add_ridge(theta, table, terms, state.grad)
            _adam(state, rates[t])
        if tasks & SHRINK:
            shrink(theta, table, terms, state.mean, state.step, state.slope)
    return mean_loss, penalty


@inner
def _load(sample: Sample, batch: Batch, start: int, at_random: bool) -> None:
    """The next rows of a running shuffle, or those from `start` on, padded with rows of weight 0."""
    order, dice, size, n = sample.order, sample.dice, len(batch.rows), len(sample.order)
    bits, place, share = np.uint64(dice[0]), dice[1], 1.0 / (size if at_random else n)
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
        for j in range(sample.targets.shape[1]):
            batch.targets[j * size + i] = sample.targets[row, j]
    dice[0], dice[1] = np.int64(bits), place


@inner
def _score(table: np.ndarray, loss: Loss, sample: Sample, batch: Batch, start: int, measure: bool) -> float:
    """Set the outputs' deltas, and return the batch's share of the mean loss if it is measured."""
    size, m, first = len(batch.rows), table[-1, FAN_OUT], table[-1, OUT] * len(batch.rows)
    z, delta = batch.units[first : first + m * size], batch.deltas[first : first + m * size]
    differentiate(loss, z, batch.targets, size, delta, batch.losses, measure)
    total = 0.0
    if measure:
        for i in range(size):
            total += batch.weights[i] * batch.losses[i]
        for i in range(min(size, len(sample.record) - start)):
            sample.record[start + i, 0] = batch.losses[i]
            for j in range(m):
                sample.record[start + i, 1 + j] = z[j * size + i]
                sample.record[start + i, 1 + m + j] = delta[j * size + i]
    for j in range(m):
        output = delta[j * size :]
        for i in range(size):
            output[i] *= batch.weights[i]
    return total


@inner
def _adam(state: State, rate: float) -> None:
    real = state.theta.dtype.type
    fresh, fresh_square, floor, speed = real(1 - MOMENTUM), real(1 - MEMORY), real(_FLOOR), real(rate)
    grad, mean, square, step, pace = state.grad, state.mean, state.square, state.step, state.pace
    for i in range(len(grad)):
        moved = mean[i] + fresh * (grad[i] - mean[i])
        mean[i] = real(0) if abs(moved) < floor else moved
        square[i] += fresh_square * (grad[i] * grad[i] + floor - square[i])
        step[i] = speed * pace[i] / math.sqrt(square[i])
